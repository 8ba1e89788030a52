"""Systems of nonlinear equations, by the dogleg steps and Broyden updates of SciPy's `fsolve`.

Powell, "A hybrid method for nonlinear equations" (1970), with the constants of Moré, Garbow and
Hillstrom, "User guide for MINPACK-1" (1980). The same steps lead to the same one of several roots.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from gpu_anneal.graph.jacobian import dense_jacobians
from gpu_anneal.graph.loops import subroutine
from gpu_anneal.graph.node import (
    Node,
    apply,
    constant,
    differentiated_as,
    equal,
    frozen,
    substitute,
    symbol,
    where,
)
from gpu_anneal.graph.operations import Op

from . import elimination
from .records import iterate, select
from .roots import Function, Root
from .tensors import Tensor

# As shares of the predicted gain: the least that is taken, that counts as a success, and that
# widens the trust region at once.
_LEAST_RATIO, _FAIR_RATIO, _GOOD_RATIO = 1e-4, 0.1, 0.5
# The Jacobian is computed anew after so many failures in a row.
_FAILURES_FOR_JACOBIAN = 2.0
# The search ends after so many steps, or Jacobians, in a row that gain less than this share.
_SLOW_STEPS, _SLOW_STEP_GAIN = 10.0, 0.001
_SLOW_JACOBIANS, _SLOW_JACOBIAN_GAIN = 5.0, 0.1
_ZERO = constant(0.0)


class _Search(NamedTuple):
    """The state between two steps. `radius` bounds the norm of a step times `scales`."""

    x: Node
    values: Node
    jacobian: Node
    scales: Node
    radius: Node
    steps_taken: Node = _ZERO
    successes: Node = _ZERO
    failures: Node = _ZERO
    slow_steps: Node = _ZERO
    slow_jacobians: Node = _ZERO
    is_fresh: Node = constant(1.0)


def powell_hybrid(
    function: Function, start: Node, tolerance: float, factor: float, cap: int
) -> Root:
    """A root of a vector function. The first trust region is `factor` times as large as `start`."""
    point = symbol(start.shape)
    (slopes,) = dense_jacobians([function(point)], point)

    def jacobian(x: Node) -> Node:
        return substitute([slopes], {point: x})[0]

    def proceeds(search: _Search) -> Node:
        is_open = search.radius > tolerance * _norm(search.scales * search.x)
        is_gaining = (search.slow_steps < _SLOW_STEPS) & (search.slow_jacobians < _SLOW_JACOBIANS)
        return is_open & is_gaining & (_norm(search.values) > 0.0)

    def solved(start: Node) -> list[Node]:
        norms = _column_norms(jacobian(start))
        scales = where(equal(norms, 0.0), 1.0, norms)
        size = _norm(scales * start)
        radius = factor * where(equal(size, 0.0), 1.0, size)
        first = _Search(start, function(start), jacobian(start), scales, radius)
        x = iterate(lambda now: _advanced(now, function, jacobian), proceeds, first, cap).state.x
        values = function(frozen(x))
        step = _solution(frozen(jacobian(x)), values)
        # However the search has ended, Newton's step shows whether that is at a root.
        is_near = _norm(step) <= math.sqrt(tolerance) * (_norm(x) + tolerance * _norm(start))
        return [differentiated_as(x, -step), is_near | equal(_norm(values), 0.0)]

    return Root(*subroutine(solved, start))


def _advanced(search: _Search, function: Function, jacobian: Function) -> _Search:
    step = -_dogleg(search)
    length = _norm(search.scales * step)
    radius = where(
        search.steps_taken < 1.0, apply(Op.SMALLER, length, search.radius), search.radius
    )
    values, predicted = function(search.x + step), search.values + search.jacobian @ step
    gain, promise = (
        1.0 - each @ each / (search.values @ search.values) for each in (values, predicted)
    )
    gain = where(gain > 0.0, gain, -1.0)
    ratio = where(promise > 0.0, gain / promise, 0.0)

    is_success, is_taken = ratio >= _FAIR_RATIO, ratio >= _LEAST_RATIO
    widens = (ratio >= _GOOD_RATIO) | (search.successes > 0.0)
    wider = where(widens, apply(Op.LARGER, radius, 2.0 * length), radius)
    wider = where(abs(ratio - 1.0) <= _FAIR_RATIO, 2.0 * length, wider)
    failures = where(is_success, 0.0, search.failures + 1.0)
    x = where(is_taken, search.x + step, search.x)

    is_stale, exact = equal(failures, _FAILURES_FOR_JACOBIAN), jacobian(x)
    direction = search.scales**2 * step / length**2
    broyden = search.jacobian + (values - predicted)[:, None] * direction
    norms = _column_norms(exact)
    first_scales = where(equal(norms, 0.0), 1.0, norms)
    scales = where(search.steps_taken < 1.0, first_scales, apply(Op.LARGER, norms, search.scales))
    return _Search(
        x,
        where(is_taken, values, search.values),
        *select(is_stale, (exact, scales), (broyden, search.scales)),
        radius=where(is_success, wider, 0.5 * radius),
        steps_taken=search.steps_taken + where(is_taken, 1.0, 0.0),
        successes=where(is_success, search.successes + 1.0, 0.0),
        failures=failures,
        slow_steps=where(gain >= _SLOW_STEP_GAIN, 0.0, search.slow_steps + 1.0),
        slow_jacobians=where(
            gain >= _SLOW_JACOBIAN_GAIN, 0.0, search.slow_jacobians + search.is_fresh
        ),
        is_fresh=where(is_stale, 1.0, 0.0),
    )


def _dogleg(search: _Search) -> Node:
    """Newton's step if it is within the radius, or else where the path to it leaves the region.

    That path first goes along the gradient, to the least residual. All is in scaled variables.
    """
    scaled, radius = search.jacobian / search.scales, search.radius
    newton = _solution(scaled, search.values)
    gradient = (scaled * search.values[:, None]).sum(0)
    steepness = _norm(gradient)
    direction = where(steepness > 0.0, gradient / steepness, 0.0)
    distance = where(steepness > 0.0, steepness / _norm(scaled @ direction) ** 2, 0.0)
    corner = direction * apply(Op.SMALLER, distance, radius)

    leg = newton - corner
    ahead, room = corner @ leg, radius * radius - corner @ corner
    share = room / (ahead + (ahead * ahead + (leg @ leg) * room) ** 0.5)
    on_edge = where((distance < radius) & (_norm(newton) < math.inf), corner + share * leg, corner)
    return where(_norm(newton) <= radius, newton, on_edge) / search.scales


def _solution(matrix: Node, right_side: Node) -> Node:
    return elimination.solve(Tensor(matrix), Tensor(right_side[:, None]))[0].real[:, 0]


def _norm(vector: Node) -> Node:
    return (vector @ vector) ** 0.5


def _column_norms(matrix: Node) -> Node:
    return (matrix * matrix).sum(0) ** 0.5
