"""The modified Bessel functions I and K, plain or scaled by exp(-|x|) and exp(x).

Formulas are numbered as in the NIST Digital Library of Mathematical Functions.
"""

from __future__ import annotations

import math
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from gpu_anneal.graph.loops import scan, while_loop
from gpu_anneal.graph.node import Node, apply, constant, data, equal, exp, frozen, where
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.shapes import full

from .bessel import parity
from .polynomials import ChebyshevSeries, horner
from .slopes import AUTOMATIC, WithSlopes, special_function

BesselKind = Literal["I", "K"]

# How far the series around 0 serve.
_REACH = {"I": 8.0, "K": 2.0}
_SERIES_TERMS = {"I": 22, "K": 13}
# The integrand of K is followed until its logarithm has fallen by this much.
_FALL = 37.0
# The trapezoidal rule is exact to rounding with this step, and this many widths of a narrow peak.
_LONGEST_STEP, _STEP_IN_WIDTHS = 0.23, 0.7
# It takes so many points at a time. The cap suffices for the smallest x.
_BLOCK, _TYPICAL_BLOCKS, _MOST_BLOCKS = 8, 4, 400
_FRACTION_DEPTH = 48


@special_function
def of_low_order(x: Node, *, kind: BesselKind, order: int, scaled: bool) -> WithSlopes:
    """I or K of order 0 or 1, by polynomials."""
    size = abs(x) if kind == "I" else x
    zeroth, first = (_low_order(kind, each, size, scaled) for each in (0, 1))
    sign = 1.0 if kind == "I" else -1.0
    # See 10.29.2 and 10.29.3.
    value, slope = (first, sign * zeroth - first / size) if order else (zeroth, sign * first)
    slope = slope - sign * value if scaled else slope
    if kind == "K":
        return where(equal(x, 0.0), math.inf, value), (slope,)
    direction = where(x < 0.0, -1.0, 1.0)
    if order:
        return direction * value, (where(equal(x, 0.0), 0.5, slope),)
    return value, (direction * slope,)


def _low_order(kind: BesselKind, order: int, x: Node, scaled: bool) -> Node:
    terms = range(_SERIES_TERMS[kind])
    series = [1 / (math.factorial(k) * math.factorial(k + order)) for k in terms]
    near = (0.5 * x) ** float(order) * horner(series, 0.25 * x * x)
    if kind == "K":
        smooth = _smooth_part(order)(x * x * _REACH[kind] ** -2) * x ** -float(order)
        near = smooth + (1.0 if order else -1.0) * apply(Op.LOG, x) * near
    inverse = _REACH[kind] / x
    far = _amplitude(kind, order)(inverse) * apply(Op.SQRT, inverse)
    growth = x if kind == "I" else -x
    if scaled:
        return where(x < _REACH[kind], near * exp(-growth), far)
    return where(x < _REACH[kind], near, far * exp(growth))


@cache
def _smooth_part(order: int) -> ChebyshevSeries:
    """K without its logarithm and its pole (10.31.1), in u = (x / reach)^2."""

    def sample(u: np.ndarray) -> np.ndarray:
        x = _REACH["K"] * np.sqrt(u)
        return x**order * (special.kv(order, x) + (-1) ** order * np.log(x) * special.iv(order, x))

    return ChebyshevSeries.fit(sample)


@cache
def _amplitude(kind: BesselKind, order: int) -> ChebyshevSeries:
    """The scaled function over sqrt(u), in u = reach / x."""
    scaled = special.ive if kind == "I" else special.kve
    return ChebyshevSeries.fit(lambda u: scaled(order, _REACH[kind] / u) / np.sqrt(u))


class _Factored(NamedTuple):
    """A function as `factor * exp(exponent)`, and its logarithmic derivative by log(x)."""

    factor: Node
    exponent: Node
    elasticity: Node

    def with_slope(self, x: Node, rate: float) -> tuple[Node, Node]:
        """The function times exp(rate x), and its derivative."""
        # In two halves, as the exponential alone may overflow or underflow.
        half = exp(0.5 * (self.exponent + rate * x if rate else self.exponent))
        value = self.factor * half * half
        return value, value * (self.elasticity / x + rate)


@special_function
def of_any_order(order: Node, x: Node, *, kind: BesselKind, scaled: bool) -> WithSlopes:
    """I or K of any real order."""
    size = where(order < 0.0, -order, order)
    if kind == "K":
        value, slope = _scaled_k(size, x).with_slope(x, 0.0 if scaled else -1.0)
        value = value if scaled else where(equal(x, math.inf), 0.0, value)
        return where(equal(x, 0.0), math.inf, value), (AUTOMATIC, slope)

    k = _scaled_k(size, abs(x))
    value, slope = _scaled_i(size, abs(x), k).with_slope(abs(x), 0.0 if scaled else 1.0)
    # A negative order mixes in K (10.27.2).
    whole = apply(Op.RINT, size)
    is_whole = equal(size, whole)
    share = 2 / math.pi * parity(whole) * apply(Op.SIN, math.pi * (size - whole))
    k_value, k_slope = k.with_slope(abs(x), -2.0 if scaled else -1.0)
    # At a whole order its share is 0, but still has a slope.
    is_mixed = (order < 0.0) & (~is_whole | (k_value < math.inf))
    value = where(is_mixed, value + share * k_value, value)
    slope = where(is_mixed, slope + share * k_slope, slope)

    pole = math.nan if scaled else math.inf
    at_zero = where(is_mixed, pole, where(equal(order, 0.0), 1.0, 0.0 * order))
    mirror = where(is_whole, parity(whole), math.nan)
    value = where(equal(x, 0.0), at_zero, where(x < 0.0, mirror * value, value))
    slope = where(equal(x, 0.0) & equal(size, 1.0), 0.5, where(x < 0.0, -mirror * slope, slope))
    return value, (AUTOMATIC, slope)


def _scaled_k(order: Node, x: Node) -> _Factored:
    """exp(x) K, from the integral of exp(-x cosh t) cosh(order t) over t > 0 (10.32.9).

    The trapezoidal rule converges exponentially for it. Its points cover the peak of the integrand,
    which takes 20 to 40 of them unless both x and the order are small.
    """
    curvature = apply(Op.HYPOT, x, order)
    excess = order * (order / (curvature + x))  # curvature - x
    lesser = x * (x / (curvature + order))  # curvature - order
    peak = apply(Op.LOG1P, (order + excess) / x)

    step = frozen(1.0 / apply(Op.SQRT, _LONGEST_STEP**-2 + curvature * _STEP_IN_WIDTHS**-2))
    fall = _FALL / curvature
    left = 0.5 * (fall + apply(Op.SQRT, fall) * apply(Op.SQRT, fall + 8.0))
    right = frozen(apply(Op.LOG1P, fall + apply(Op.SQRT, fall) * apply(Op.SQRT, fall + 2.0)))
    first = frozen(step * apply(Op.FLOOR, apply(Op.LARGER, peak - left, 0.0) / step))
    counts = (peak + right - first) / step
    most = frozen(where(counts < math.inf, counts, 0.0).max())

    def add_block(carries: list[Node]) -> list[Node]:
        done, total, moment = carries
        along = step[..., None] * (done + _block_numbers())
        t, offset = first[..., None] + along, (first - peak)[..., None] + along
        is_inside = offset < right[..., None]
        offset = where(is_inside, offset, 0.0)
        rise = apply(Op.EXPM1, offset)
        # Where 1 + rise has lost its digits, `lesser` is too small for that to matter.
        bend = (0.5 * lesser)[..., None] * rise * where(rise > -1.0, rise / (1.0 + rise), 0.0)
        mirrored = exp(apply(Op.LARGER, (-2.0 * order)[..., None] * t, -_FALL))
        terms = exp(-bend - order[..., None] * (rise - offset)) * (1.0 + mirrored)
        terms = where(is_inside, where(equal(t, 0.0), 0.5, 1.0) * terms, 0.0)
        x_cosh = curvature[..., None] + bend + order[..., None] * rise
        return [done + _BLOCK, total + terms.sum(-1), moment + (terms * x_cosh).sum(-1)]

    initial = [constant(0.0), full(peak.shape, 0.0), full(peak.shape, 0.0)]
    _, total, moment = while_loop(
        lambda carries: carries[0] <= most, add_block, initial, _MOST_BLOCKS, _TYPICAL_BLOCKS
    )
    return _Factored(0.5 * step * total, order * peak - excess, x - moment / total)


@cache
def _block_numbers() -> Node:
    return data(np.arange(_BLOCK))


def _scaled_i(order: Node, x: Node, k: _Factored) -> _Factored:
    """exp(-x) I, from the Wronskian with K (10.28.2) and the ratio of I to the next order's.

    Perron's continued fraction for that converges fast everywhere: see Gautschi and Slavik, "On the
    computation of modified Bessel function ratios" (1978).
    """
    twice = 2.0 * order + 2.0

    def step(tails: list[Node], depths: list[Node]) -> tuple[list[Node], list[Node]]:
        (tail,), (depth,) = tails, depths
        return [(twice + (2.0 * depth - 1.0)) * x / (twice + depth + 2.0 * x - tail)], []

    depths = data(np.arange(_FRACTION_DEPTH, 0, -1))
    (tail,), _ = scan(step, [full(k.factor.shape, 0.0)], [depths], _FRACTION_DEPTH)
    elasticity = order - x * ((twice - tail) / (twice + x - tail))
    return _Factored(
        1.0 / (k.factor * (2.0 * x + elasticity - k.elasticity)), -k.exponent, elasticity
    )
