"""A bound on the rounding error of a graph, as a graph that is computed beside it.

It is the running error bound of Higham, "Accuracy and stability of numerical algorithms" (2002),
section 3.3. Each operation adds a rounding of its own to the errors that its slopes pass on. The
variables, and all that does not depend on them, count as exact.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .node import Node, apply, broadcast, clamp, constant, gather, in_order, reduce, where
from .operations import OPERATIONS, Kind, Op
from .reductions import slopes_of_reduction
from .shapes import concatenate, scatter

_ZERO = constant(0.0)


class _Error(NamedTuple):
    """An error of `relative` times the size of a value, plus `absolute`.

    The first part is known in advance, so a chain of products costs nothing.
    """

    relative: float = 0.0
    absolute: Node = _ZERO


def rounding_error(value: Node, point: Node, real: np.dtype) -> Node:
    """How far rounding in the precision `real` may put the scalar `value` off. It is finite."""
    limits = np.finfo(real)
    errors = _ErrorPass(point, float(limits.eps) / 2)
    for node in in_order([value]):
        errors.visit(node)
    # The cap leaves room to add the error to the value.
    return clamp(errors.total(value), 0.0, float(limits.max) / 4)


class _ErrorPass:
    """One sweep over a graph, which finds each node's error from those of its sources.

    `unit` is the relative error of one rounding.
    """

    def __init__(self, point: Node, unit: float):
        self.unit = unit
        self.varying = {point}
        self.errors: dict[Node, _Error] = {}

    def visit(self, node: Node) -> None:
        if self.varying.isdisjoint(node.sources):
            return
        self.varying.add(node)
        rules = {
            Op.ADD: self.add,
            Op.SUBTRACT: self.add,
            Op.MULTIPLY: self.multiply,
            Op.DIVIDE: self.divide,
            Op.REDUCE: self.reduce,
            Op.GATHER: self.gather,
            Op.SCATTER: self.scatter,
            Op.CONCATENATE: self.concatenate,
        }
        if node.kind is Kind.REAL:
            rule = rules.get(node.op, self.elementwise if node.op in OPERATIONS else None)
            # What comes out of a loop is taken to be good to one rounding.
            self.errors[node] = rule(node) if rule else _Error(self.unit)

    def of(self, node: Node) -> _Error:
        return self.errors.get(node, _Error())

    def total(self, node: Node) -> Node:
        relative, absolute = self.of(node)
        return _scaled_size(constant(relative), node) + absolute if relative else absolute

    def spread(self, node: Node) -> Node:
        """The `total` error of each element."""
        return broadcast(self.total(node), node.shape)

    def add(self, node: Node) -> _Error:
        """A sum of rounded terms is taken to be as good as they are, which is so within a factor.

        One of exact terms is good to a rounding of its own size, however much they cancel.
        """
        errors = [self.total(term) for term in node.sources]
        if all(error is _ZERO for error in errors):
            return _Error(self.unit)
        pairs = zip(node.sources, errors, strict=True)
        return _Error(0.0, _sum(self.unit * _size(t) if e is _ZERO else e for t, e in pairs))

    def multiply(self, node: Node) -> _Error:
        a, b = node.sources
        of_a, of_b = self.of(a), self.of(b)
        relative = of_a.relative + of_b.relative + self.unit
        # The product of the errors counts too, as rounding may have made the factors 0.
        if a is b:
            return _Error(relative, _times(of_a.absolute, 2.0 * _size(a) + of_a.absolute))
        terms = _times(of_a.absolute, _size(b) + of_b.absolute), _times(of_b.absolute, _size(a))
        return _Error(relative, _sum(terms))

    def divide(self, node: Node) -> _Error:
        of_a, of_b = map(self.of, node.sources)
        above = of_a.absolute + _times(of_b.absolute, abs(node))
        absolute = _without_nan(_times(above, abs(1.0 / node.sources[1])))
        return _Error(of_a.relative + of_b.relative + self.unit, absolute)

    def elementwise(self, node: Node) -> _Error:
        if node.op in (Op.NEGATIVE, Op.ABSOLUTE, Op.COPYSIGN, Op.SURROGATE):
            return self.of(node.sources[0])
        # A wave's slope is at most 1. That holds even where the error spans many periods.
        if node.op in (Op.SIN, Op.COS):
            return _Error(self.unit, self.total(node.sources[0]))
        partials = OPERATIONS[node.op].partials
        if partials is None:
            return _Error()
        pairs = zip(partials(node, *node.sources), map(self.total, node.sources), strict=True)
        return _Error(self.unit, _sum(_passed_on(slope, error) for slope, error in pairs))

    def reduce(self, node: Node) -> _Error:
        (array,), (op, axes) = node.sources, node.arg
        if op is Op.ADD and _size(array) is array:
            # Nothing cancels, so the sum keeps the relative error of its terms.
            relative, absolute = self.of(array)
            return _Error(relative + self.unit, reduce(op, broadcast(absolute, array.shape), axes))
        errors = self.spread(array)
        if op is not Op.ADD:
            errors = _without_nan(errors * abs(slopes_of_reduction(node)))
        return _Error(self.unit, reduce(Op.ADD, errors, axes))

    def gather(self, node: Node) -> _Error:
        array, positions = node.sources
        relative, absolute = self.of(array)
        if absolute.shape:
            absolute = gather(absolute, positions)
        return _Error(relative, absolute)

    def scatter(self, node: Node) -> _Error:
        parts = zip(node.sources[::2], map(self.spread, node.sources[1::2]), strict=True)
        return _Error(self.unit, scatter(node.shape, list(parts)))

    def concatenate(self, node: Node) -> _Error:
        return _Error(0.0, concatenate([self.spread(part) for part in node.sources]))


def _passed_on(slope: Any, error: Node) -> Node:
    """What an operand's error adds to the result's, by a slope as in `Operation.partials`."""
    if slope is None or error is _ZERO:
        return _ZERO
    if isinstance(slope, Node) and slope.kind is Kind.BOOL:
        return where(slope, error, 0.0)
    if callable(slope):
        return _without_nan(abs(slope(error)))
    return _without_nan(error * (_size(slope) if isinstance(slope, Node) else abs(slope)))


def _size(node: Node) -> Node:
    """The absolute value, which costs nothing where the sign is known."""
    is_square = node.op is Op.MULTIPLY and node.sources[0] is node.sources[1]
    return node if is_square or node.op in (Op.EXP, Op.SQRT, Op.ABSOLUTE) else abs(node)


def _scaled_size(factor: Node, node: Node) -> Node:
    """`factor * abs(node)`, with a product's scalars taken first, so that they leave the loop."""
    if node.op is Op.MULTIPLY and node.shape:
        first, second = sorted(node.sources, key=lambda source: source.size)
        if not first.shape:
            return _scaled_size(factor * abs(first), second)
    return factor * _size(node)


def _times(error: Node, size: Node) -> Node:
    return _ZERO if error is _ZERO else error * size


def _sum(errors: Iterable[Node]) -> Node:
    return sum(errors, _ZERO)


def _without_nan(error: Node) -> Node:
    """0 for NaN, which comes of an infinite operand that has no effect, as in `exp(-inf)`."""
    return apply(Op.LARGER, error, 0.0)
