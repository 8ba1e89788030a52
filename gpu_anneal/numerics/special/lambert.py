"""Lambert's W function, which solves w exp(w) = z.

Halley's method refines a start from one of its expansions: see Corless and others, "On the Lambert
W function" (1996).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeVar

from gpu_anneal.graph.loops import scan
from gpu_anneal.graph.node import Node, apply, constant, equal, exp, where
from gpu_anneal.graph.operations import Kind, Op
from gpu_anneal.numerics.complex_numbers import ONE, Complex, complex_where
from gpu_anneal.numerics.routines import routine

from .polynomials import horner
from .slopes import WithSlopes, holomorphic, special_function

Number = TypeVar("Number", Node, Complex)

BRANCH_POINT = -1 / math.e
# W in powers of p = sqrt(2 e z + 2). For a smaller p, it is better than Halley's method.
_BRANCH_SERIES = (-1.0, 1.0, -1 / 3, 11 / 72, -43 / 540)
_SMALLEST_REFINED = 2e-3
# How far a start from p serves: on the real line, on the principal branch, and on its neighbours.
_REAL_REACH, _PRINCIPAL_REACH, _NEIGHBOUR_REACH = 0.8, 3.6, 1.2
# Below this, z itself is the start on the principal branch.
_SMALL = 0.1
_REAL_STEPS, _COMPLEX_STEPS = 3, 4


def _halley_step(w: Number, z: Number, exponential: Callable[[Number], Number]) -> Number:
    # In two factors, as one could overflow.
    half = exponential(w * -0.5)
    residual, slope = w - z * half * half, w + 1.0
    return w - residual * slope / (slope * slope - (w + 2.0) * residual * 0.5)


def _refined(start: Complex, z: Complex) -> Complex:
    def step(parts: list[Node], _: list[Node]) -> tuple[list[Node], list[Node]]:
        return list(_halley_step(Complex(*parts), z, Complex.exp)), []

    return Complex(*scan(step, list(start), [], _COMPLEX_STEPS)[0])


@special_function
def real_lambert(x: Node) -> WithSlopes:
    """The principal branch, for x above the branch point."""
    p = apply(Op.SQRT, 2 * math.e * (x - BRANCH_POINT))
    series, log = horner(_BRANCH_SERIES, p), apply(Op.LOG1P, x)
    # Winitzki, "Uniform approximations for transcendental functions" (2003).
    w = where(p < _REAL_REACH, series, log * (1.0 - apply(Op.LOG1P, log) / (2.0 + log)))
    for _ in range(_REAL_STEPS):
        w = _halley_step(w, x, exp)
    w = where(p < _SMALLEST_REFINED, series, w)
    return where(x < math.inf, w, x), (1.0 / (x + exp(w)),)


def complex_lambert(z: Complex, branch: int) -> Complex:
    """Any branch, with the cuts of Corless and others."""
    w = Complex(*_on_branch(*z, branch=branch))
    return holomorphic(w, ONE / (z + w.exp()), z)


@routine
def _on_branch(real: Node, imag: Node, *, branch: int) -> tuple[Node, ...]:
    z = Complex(real, imag)
    is_real = equal(z.imag, 0.0) & (z.real < 0.0) & (z.real >= BRANCH_POINT)
    # Branches 1 and -1 each meet the principal one from one side of the real axis.
    is_below = apply(Op.COPYSIGN, 1.0, z.imag) < 0.0
    sides = {0: constant(True, Kind.BOOL), 1: is_below, -1: ~is_below}
    log = z.log()
    log = Complex(log.real, log.imag + math.tau * branch)
    start = log - log.log() + log.log() / log
    if branch not in sides:
        w = _refined(start, z)
    else:
        p = ((z - BRANCH_POINT) * (2 * math.e)).sqrt() * (-1.0 if branch else 1.0)
        is_near = sides[branch] & (abs(p) < (_NEIGHBOUR_REACH if branch else _PRINCIPAL_REACH))
        start = complex_where(is_near, p / (p * (1 / 3) + 1.0) - 1.0, start)
        start = start if branch else complex_where(abs(z) < _SMALL, z, start)
        w = _refined(start, z)
        w = complex_where(is_near & (abs(p) < _SMALLEST_REFINED), horner(_BRANCH_SERIES, p), w)
        w = complex_where(is_real & sides[branch], w.real, w)
    if branch:
        w = complex_where(equal(abs(z), 0.0), -math.inf, w)
    return tuple(complex_where(equal(log.real, math.inf), log, w))
