"""A bound on the rounding error of a graph, as a graph that is computed beside it.

It is the running error bound of Higham, "Accuracy and stability of numerical algorithms" (2002),
section 3.3. Each operation adds a rounding of its own to the errors that its slopes pass on. The
variables, and all that does not depend on them, count as exact.

It is followed through loops that only sum up or collect terms. What comes out of any other loop
counts as good to one rounding: the errors of a recurrence cancel, but their bounds would compound.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .activity import varied_in_body
from .loops import Body, added_outputs, extended
from .node import (
    Node,
    broadcast,
    clamp,
    constant,
    depending_on,
    equal,
    gather,
    in_order,
    reduce,
    symbol,
    where,
)
from .operations import OPERATIONS, Kind, Op
from .reductions import slopes_of_reduction
from .rewriting import without_surrogates
from .shapes import concatenate, scatter

_ZERO = constant(0.0)
# A constant up to this size is added to keep a difference of 0 from a root or a logarithm.
_LARGEST_GUARD = 1e-8


class _Error(NamedTuple):
    """An error of `relative` times the size of a value, plus `absolute`.

    The first part is known in advance, so a chain of products costs nothing.
    """

    relative: float = 0.0
    absolute: Node = _ZERO


def rounding_error(value: Node, point: Node, real: np.dtype) -> Node:
    """How far rounding in the precision `real` may put the scalar `value` off. It is finite."""
    limits = np.finfo(real)
    (value,) = without_surrogates([value])
    errors = _ErrorPass({point: _Error()}, float(limits.eps) / 2)
    errors.through([value])
    # The cap leaves room to add the error to the value.
    return clamp(errors.total(value), 0.0, float(limits.max) / 4)


class _ErrorPass:
    """One sweep over a graph, which finds each node's error from those of its sources.

    `inputs` has the errors of the nodes that vary, and `unit` is the relative error of a rounding.
    """

    def __init__(self, inputs: dict[Node, _Error], unit: float):
        self.unit, self.varying, self.errors = unit, set(inputs), dict(inputs)

    def through(self, roots: Iterable[Node]) -> None:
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
        for node in in_order(roots):
            if self.varying.isdisjoint(node.sources):
                continue
            self.varying.add(node)
            if node.op is Op.LOOP:
                self.loop(node)
            elif node.kind is Kind.REAL and node not in self.errors:
                rule = rules.get(node.op, self.elementwise if node.op in OPERATIONS else None)
                self.errors[node] = rule(node) if rule else _Error(self.unit)

    def of(self, node: Node) -> _Error:
        return self.errors.get(node, _Error())

    def total(self, node: Node) -> Node:
        relative, absolute = self.of(node)
        return _scaled_size(constant(relative), node) + absolute if relative else absolute

    def by_element(self, node: Node) -> Node:
        """The `total` error of each element."""
        return broadcast(self.total(node), node.shape)

    def add(self, node: Node) -> _Error:
        """A sum of rounded terms is taken to be as good as they are, which is so within a factor.

        One of exact terms is good to a rounding of its own size, however much they cancel.
        """
        errors = [self.total(term) for term in node.sources]
        if all(error is _ZERO for error in errors):
            return _Error(self.unit)
        for term, other, error in zip(node.sources, node.sources[::-1], errors, strict=True):
            # A guarded 0 is exact by design, as `1 - exp(-b * x)` is where x is 0.
            if other.op is Op.CONSTANT and 0 < abs(other.arg) <= _LARGEST_GUARD:
                return _Error(self.unit, where(equal(term, 0.0), 0.0, error))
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
        absolute = _finite(_times(above, abs(1.0 / node.sources[1])))
        return _Error(of_a.relative + of_b.relative + self.unit, absolute)

    def elementwise(self, node: Node) -> _Error:
        if node.op in (Op.NEGATIVE, Op.ABSOLUTE, Op.COPYSIGN):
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
        errors = self.by_element(array)
        if op is not Op.ADD:
            errors = _finite(errors * abs(slopes_of_reduction(node)))
        return _Error(self.unit, reduce(Op.ADD, errors, axes))

    def gather(self, node: Node) -> _Error:
        array, positions = node.sources
        relative, absolute = self.of(array)
        if absolute.shape:
            absolute = gather(absolute, positions)
        return _Error(relative, absolute)

    def scatter(self, node: Node) -> _Error:
        parts = zip(node.sources[::2], map(self.by_element, node.sources[1::2]), strict=True)
        return _Error(self.unit, scatter(node.shape, list(parts)))

    def concatenate(self, node: Node) -> _Error:
        return _Error(0.0, concatenate([self.by_element(part) for part in node.sources]))

    def loop(self, node: Node) -> None:
        """Extend a loop that sums or collects terms, so that it does the same with their errors."""
        body: Body = node.arg
        active = {each for each in varied_in_body(node, self.varying) if each.kind is Kind.REAL}
        if _has_solver(body) or _has_feedback(body, active):
            return
        sources = dict(zip(body.inputs, node.sources, strict=True))
        inputs = {s: self.of(sources[s]) for s in body.inputs if s in active}
        seeds: dict[Node, Node] = {}
        for each, (relative, absolute) in inputs.items():
            if each in body.carries:
                seeds[each], relative = symbol(each.shape), 0.0
            elif absolute is not _ZERO:
                seeds[each] = symbol(each.shape)
            inputs[each] = _Error(relative, seeds.get(each, _ZERO))
        inner = _ErrorPass(inputs, self.unit)
        inner.through(body.results)

        def passed_in(symbols: Iterable[Node]) -> list[tuple[Node, Node]]:
            given = [(seeds[s], sources[s]) for s in symbols if s in seeds]
            return [(seed, broadcast(self.of(s).absolute, s.shape)) for seed, s in given]

        carried = {j: carry for j, carry in enumerate(body.carries) if carry in seeds}
        emitted = [j for j, value in enumerate(body.emitted) if value in active]
        longer = extended(
            node,
            carries=[
                (seeds[carry], self.by_element(sources[carry]), inner.by_element(body.updated[j]))
                for j, carry in carried.items()
            ],
            emitted=[inner.by_element(body.emitted[j]) for j in emitted],
            rows=passed_in(body.rows),
            captures=passed_in(body.captures),
        )
        for value, error in added_outputs(node, longer, carried, emitted):
            self.errors[value] = _Error(0.0, error)


def _has_solver(body: Body) -> bool:
    """Whether a loop is or contains an iteration whose work must not be done again."""
    nodes = in_order(body.results)
    if body.is_conditional or any(node.op is Op.SURROGATE for node in nodes):
        return True
    bodies = [node.arg for node in nodes if node.op is Op.LOOP]
    return any(_has_solver(inner) or _has_feedback(inner, inner.carries) for inner in bodies)


def _has_feedback(body: Body, active: Iterable[Node]) -> bool:
    """Whether the `active` carries reach an update by several paths, whose errors may cancel."""
    order = in_order(body.updated)
    state = depending_on(set(body.carries).intersection(active), order)
    return any(
        node.op in (Op.REDUCE, Op.SCATTER) or len(state.intersection(node.sources)) > 1
        for node in order
        if node in state
    )


def _passed_on(slope: Any, error: Node) -> Node:
    """What an operand's error adds to the result's, by a slope as in `Operation.partials`."""
    if slope is None or error is _ZERO:
        return _ZERO
    if isinstance(slope, Node) and slope.kind is Kind.BOOL:
        return where(slope, error, 0.0)
    if callable(slope):
        return _finite(abs(slope(error)))
    return _finite(error * (_size(slope) if isinstance(slope, Node) else abs(slope)))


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


def _finite(error: Node) -> Node:
    """The error, or 0 at a pole of a slope and for an infinite operand, as in `exp(-inf)`."""
    return where(error < math.inf, error, 0.0)
