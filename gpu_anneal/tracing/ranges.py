"""Interval arithmetic on a graph: bounds on a node's values over the whole search box.

A graph holds only floats. The bounds prove that this makes no difference, for instance because an
integer cannot overflow. They are one interval for all elements of a node, and leave out NaN.
See Moore, "Interval analysis" (1966).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gpu_anneal.graph.interpreter import evaluate
from gpu_anneal.graph.node import Node, as_extreme, in_order
from gpu_anneal.graph.operations import OPERATIONS, Kind, Op


class Interval(NamedTuple):
    """The numbers from `low` to `high`, both included. It is empty if `low > high`."""

    low: float
    high: float

    @property
    def magnitude(self) -> float:
        """The largest absolute value."""
        return max(0.0, -self.low, self.high)


UNBOUNDED = Interval(-math.inf, math.inf)
_EMPTY = Interval(math.inf, -math.inf)
_NOT_NEGATIVE = Interval(0.0, math.inf)
_POSITIVE = Interval(math.ulp(0.0), math.inf)

# Functions that never decrease, each with the domain to which its operand is cut.
_INCREASING = {
    **dict.fromkeys((Op.FLOOR, Op.CEIL, Op.RINT, Op.TRUNC, Op.CBRT, Op.EXP, Op.EXPM1), UNBOUNDED),
    **dict.fromkeys((Op.ARCTAN, Op.SINH, Op.TANH, Op.ARCSINH, Op.ERF), UNBOUNDED),
    **dict.fromkeys((Op.LOG, Op.LOG2, Op.LOG10), _POSITIVE),
    Op.SQRT: _NOT_NEGATIVE,
    Op.LOG1P: Interval(-1.0, math.inf),
}
_FIXED_RANGES = {
    **dict.fromkeys((Op.SIN, Op.COS), Interval(-1.0, 1.0)),
    **dict.fromkeys((Op.ARCSIN, Op.ARCCOS, Op.ARCTAN2), Interval(-math.pi, math.pi)),
    Op.ERFC: Interval(0.0, 2.0),
    Op.COSH: Interval(1.0, math.inf),
}


class Ranges:
    """The intervals of nodes, computed on demand, while `point` lies between `low` and `high`."""

    def __init__(self, point: Node, low: np.ndarray, high: np.ndarray):
        self._point, self._low, self._high = point, low, high
        self._known = {point: Interval(float(low.min()), float(high.max()))}

    def of(self, node: Node) -> Interval:
        """An interval that holds every element of `node` that is not NaN."""
        if node not in self._known:
            for each in in_order([node], self._needs_no_work):
                self._known[each] = self._compute(each)
        return self._known.get(node, UNBOUNDED)

    def declare(self, node: Node, interval: Interval) -> None:
        """Supply an interval that cannot be read off the graph, such as that of a loop's output."""
        self._known[node] = interval

    def _needs_no_work(self, node: Node) -> bool:
        return node in self._known or node.kind is not Kind.REAL or node.op is Op.LOOP

    def _compute(self, node: Node) -> Interval:
        if node.size == 0:
            return _EMPTY
        if node.op is Op.CONSTANT:
            return _EMPTY if math.isnan(node.arg) else Interval(node.arg, node.arg)
        if node.op is Op.DATA:
            values = node.arg.values
            return Interval(
                float(np.fmin.reduce(values, None)), float(np.fmax.reduce(values, None))
            )
        if node.op is Op.GATHER and node.sources[0] is self._point:
            return self._of_variables(node.sources[1])
        interval = _result_of(node, [self._known.get(each, UNBOUNDED) for each in node.sources])
        return UNBOUNDED if math.isnan(interval.low) or math.isnan(interval.high) else interval

    def _of_variables(self, positions: Node) -> Interval:
        """The interval of the variables at these positions, which have bounds of their own."""
        if positions.op not in (Op.CONSTANT, Op.RAMP):
            return self._known[self._point]
        chosen = positions.arg if positions.op is Op.CONSTANT else evaluate([positions], {})[0]
        return Interval(float(self._low[chosen].min()), float(self._high[chosen].max()))


def _result_of(node: Node, operands: Sequence[Interval]) -> Interval:
    """The interval of a node, given those of its sources."""
    if node.op in _FIXED_RANGES:
        return _FIXED_RANGES[node.op]
    if node.op in _INCREASING:
        function, least = OPERATIONS[node.op].numpy, _INCREASING[node.op].low
        return Interval(*(float(function(max(end, least))) for end in operands[0]))
    if not operands:
        return UNBOUNDED
    a, b = operands[0], operands[-1]
    match node.op:
        case Op.ADD:
            return Interval(a.low + b.low, a.high + b.high)
        case Op.SUBTRACT:
            return Interval(a.low - b.high, a.high - b.low)
        case Op.NEGATIVE:
            return Interval(-a.high, -a.low)
        case Op.MULTIPLY:
            if node.sources[0] is node.sources[1]:
                a = b = _absolute(a)
            return _at_corners(_times, a, b)
        case Op.DIVIDE:
            return _at_corners(_times, a, _reciprocal(b))
        case Op.POWER:
            if a.low >= 0:
                return _at_corners(np.power, _absolute(a), b)
            return _symmetric(_at_corners(np.power, _absolute(a), b).high)
        case Op.ABSOLUTE:
            return _absolute(a)
        case Op.HYPOT:
            return _at_corners(math.hypot, _absolute(a), _absolute(b))
        case Op.COPYSIGN:
            return _absolute(a) if b.low > 0 else _symmetric(a.magnitude)
        case Op.FMOD:
            return Interval(max(min(a.low, 0.0), -b.magnitude), min(max(a.high, 0.0), b.magnitude))
        case Op.MAXIMUM:
            return _at_corners(max, a, b)
        case Op.MINIMUM:
            return _at_corners(min, a, b)
        case Op.WHERE:
            return _selected(node, operands[1], b)
        case Op.GATHER:
            return a
        case Op.CONCATENATE:
            return _union(operands)
        case Op.REDUCE:
            return reduced(node.arg[0], a, node.sources[0].size // node.size)
    return UNBOUNDED


def reduced(op: Op, element: Interval, count: int) -> Interval:
    """The interval of a sum, product, maximum or minimum of up to `count` elements."""
    if op == Op.ADD:
        return _union([element, Interval(count * element.low, count * element.high)])
    if op == Op.MULTIPLY:
        largest = float(np.power(max(element.magnitude, 1.0), count))
        return Interval(0.0, largest) if element.low >= 0 else _symmetric(largest)
    return element


def _selected(node: Node, first: Interval, second: Interval) -> Interval:
    """The interval of a `where`, which is narrower if it spells Python's `max` or `min`."""
    if (op := as_extreme(*node.sources)) is None:
        return _union([first, second])
    extreme = _at_corners(max if op is Op.LARGER else min, first, second)
    # A comparison with NaN is false, so the second arm may also be chosen unchecked.
    return extreme if node.sources[1].op is Op.CONSTANT else _union([extreme, second])


def _at_corners(function: Callable[[float, float], float], a: Interval, b: Interval) -> Interval:
    """The range of a function that is monotonic in each operand while the other is fixed."""
    values = [float(function(left, right)) for left in a for right in b]
    return Interval(min(values), max(values))


def _times(a: float, b: float) -> float:
    return a * b if a and b else 0.0


def _reciprocal(a: Interval) -> Interval:
    if a.low > 0 or a.high < 0:
        return Interval(1 / a.high, 1 / a.low) if a.low <= a.high else _EMPTY
    return Interval(1 / a.high, math.inf) if a.low == 0 < a.high else UNBOUNDED


def _absolute(a: Interval) -> Interval:
    return Interval(max(0.0, a.low, -a.high), a.magnitude)


def _symmetric(magnitude: float) -> Interval:
    return Interval(-magnitude, magnitude)


def _union(intervals: Iterable[Interval]) -> Interval:
    lows, highs = zip(*intervals, strict=True)
    return Interval(min(lows), max(highs))
