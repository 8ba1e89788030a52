"""Roots of a function of one variable, by the iterations of SciPy's functions.

The same iterations find the same one of several roots. Derivatives are those of the equation.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from gpu_anneal.graph.jacobian import derivative
from gpu_anneal.graph.loops import subroutine
from gpu_anneal.graph.node import (
    Node,
    apply,
    constant,
    differentiated_as,
    equal,
    frozen,
    reduce,
    substitute,
    symbol,
    where,
)
from gpu_anneal.graph.operations import Kind, Op

from .records import iterate, select

Function = Callable[[Node], Node]

_FALSE, _TRUE = constant(False, Kind.BOOL), constant(True, Kind.BOOL)


class Root(NamedTuple):
    """The end of a search for a root. Without a bracket, one that needs it does not begin."""

    x: Node
    has_converged: Node
    has_bracket: Node = _TRUE


class Stop(NamedTuple):
    """When a search ends: within `absolute + relative * |x|` of the root, or after `iterations`."""

    absolute: Node
    relative: Node
    iterations: int

    def distance(self, x: Node) -> Node:
        return self.absolute + self.relative * abs(x)


def implicit(function: Function, root: Node) -> Node:
    """The root of an elementwise function, with derivatives by the implicit function theorem."""
    x, fixed = symbol(root.shape), frozen(root)
    value = function(x)
    value, slope = substitute([value, derivative(value, x)], {x: fixed})
    return differentiated_as(root, value * frozen(where(equal(slope, 0.0), 0.0, -1.0 / slope)))


class _Point(NamedTuple):
    x: Node
    value: Node


class _Bracket(NamedTuple):
    """The best point, the one before it, one beyond the root, and the last two steps."""

    best: _Point
    previous: _Point
    opposite: _Point
    step: Node
    older_step: Node


def brackets(first: Node, second: Node) -> Node:
    """Whether there is a root between two values of a function, or at one of them."""
    return ((first <= 0.0) & (second >= 0.0)) | ((first >= 0.0) & (second <= 0.0))


def brent(function: Function, low: Node, high: Node, stop: Stop) -> Root:
    """The root in an interval at whose ends the function `brackets` one.

    Brent, "Algorithms for Minimization without Derivatives" (1973), chapter 4.
    """
    x, *flags = subroutine(lambda a, b: _brent(function, a, b, stop), low, high)
    return Root(x, *flags)


def _brent(function: Function, low: Node, high: Node, stop: Stop) -> Root:
    ends = _Point(low, function(low)), _Point(high, function(high))

    def is_open(state: _Bracket) -> Node:
        best = state.best
        return (abs(best.value) > 0.0) & (abs(state.opposite.x - best.x) >= stop.distance(best.x))

    def advance(state: _Bracket) -> _Bracket:
        best, least = state.best, 0.5 * stop.distance(state.best.x)
        half, trial = 0.5 * (state.opposite.x - best.x), _interpolated_step(state)
        longest = apply(Op.SMALLER, abs(state.older_step), 3.0 * abs(half) - least)
        is_gaining = (abs(state.older_step) > least) & (abs(best.value) < abs(state.previous.value))
        steps = select(is_gaining & (2.0 * abs(trial) < longest), (trial, state.step), (half, half))
        x = best.x + where(abs(steps[0]) > least, steps[0], apply(Op.COPYSIGN, least, half))
        return _ordered(_Bracket(_Point(x, function(x)), best, state.opposite, *steps))

    start = _ordered(_Bracket(ends[1], ends[0], ends[0], high - low, high - low))
    is_valid = brackets(ends[0].value, ends[1].value)
    end = iterate(advance, lambda state: is_valid & is_open(state), start, stop.iterations)
    best = end.state.best
    is_valid &= equal(best.value, best.value)
    return Root(implicit(function, best.x), is_valid & ~end.is_capped, is_valid)


def _ordered(state: _Bracket) -> _Bracket:
    """The state with the root between `best` and `opposite`, and `best` the nearer to zero."""
    best, previous = state.best, state.previous
    width = best.x - previous.x
    crossed = state._replace(opposite=previous, step=width, older_step=width)
    state = select((best.value < 0.0) ^ (previous.value < 0.0), crossed, state)
    swapped = state._replace(best=state.opposite, previous=best, opposite=best)
    return select(abs(state.opposite.value) < abs(best.value), swapped, state)


def _interpolated_step(state: _Bracket) -> Node:
    """The step of inverse quadratic interpolation, or of the secant if there are two points."""
    best, previous, opposite = state[:3]
    near, far = ((each.value - best.value) / (each.x - best.x) for each in (previous, opposite))
    is_secant = equal(previous.x, opposite.x)
    above = where(is_secant, 1.0, opposite.value * far - previous.value * near)
    below = where(is_secant, near, far * near * (opposite.value - previous.value))
    return -best.value * above / below


class _Iterate(NamedTuple):
    """The present point of an open method, what it keeps of the last, and how it has ended."""

    x: Node
    previous: list[Node]
    has_converged: Node
    is_stuck: Node


def newton(
    function: Function, start: Node, stop: Stop, slope: Function, curvature: Function | None = None
) -> Root:
    """Newton's method, or with a `curvature` Halley's, for each element of an array."""

    def step(state: _Iterate) -> tuple[Node, Node, list[Node]]:
        value, rate = function(state.x), slope(state.x)
        change = value / rate
        if curvature is not None:
            bend = 0.5 * change * curvature(state.x) / rate
            is_safe = abs(bend) < 1.0 if not start.shape else equal(bend, bend)
            change = where(is_safe, change / (1.0 - bend), change)
        is_root = equal(value, 0.0)
        return where(is_root, 0.0, change), equal(rate, 0.0) & ~is_root, []

    return _open_method(function, step, start, [], stop)


def secant(function: Function, first: Node, second: Node, stop: Stop) -> Root:
    """The secant method from two points, for each element of an array."""
    older, newer = _Point(first, function(first)), _Point(second, function(second))
    if not first.shape:
        older, newer = select(abs(newer.value) < abs(older.value), (newer, older), (older, newer))

    def step(state: _Iterate) -> tuple[Node, Node, list[Node]]:
        (last_x, last_value), value = state.previous, function(state.x)
        is_level = equal(value, last_value)
        change = where(is_level, 0.0, value * (state.x - last_x) / (value - last_value))
        return change, is_level & (abs(state.x - last_x) > stop.distance(state.x)), [state.x, value]

    return _open_method(function, step, newer.x, list(older), stop)


def _open_method(
    function: Function,
    step: Callable[[_Iterate], tuple[Node, Node, list[Node]]],
    start: Node,
    previous: list[Node],
    stop: Stop,
) -> Root:
    """Iterate until no element moves. `step` gives the change, where it fails, and what to keep."""

    def advance(state: _Iterate) -> _Iterate:
        change, is_stuck, kept = step(state)
        is_stuck |= ~equal(change, change)
        has_converged = (abs(change) <= stop.distance(state.x)) & ~is_stuck
        return _Iterate(state.x - where(is_stuck, 0.0, change), kept, has_converged, is_stuck)

    def proceeds(state: _Iterate) -> Node:
        return reduce(Op.LOGICAL_OR, ~(state.has_converged | state.is_stuck))

    never = _FALSE & equal(start, start)
    end = iterate(advance, proceeds, _Iterate(start, previous, never, never), stop.iterations).state
    return Root(implicit(function, end.x), reduce(Op.LOGICAL_AND, end.has_converged))
