"""Forward-mode automatic differentiation, from the graph of an array to those of its derivatives.

The *tangent* of a node is its derivative by one variable. Most nodes of a model depend on few
variables, so a tangent that is known to be 0 is `None`, and costs nothing.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from .gradient import slopes_of_reduction
from .loops import Body, Role, output, scan
from .node import (
    Node,
    as_ramp,
    broadcast,
    constant,
    equal,
    gather,
    in_order,
    ramp,
    reduce,
    substitute,
    where,
)
from .operations import OPERATIONS, Kind, Op
from .shapes import concatenate, full, scatter

# A node's tangent for each variable.
Tangents = list[Node | None]

# For arrays up to this size, it is known which elements depend on which variable.
_MOST_TRACKED_ELEMENTS = 1024


def jacobian(array: Node, point: Node) -> list[Node]:
    """The derivative of `array` by each element of the vector `point`, in the shape of `array`."""
    return [_or_zeros(column, array) for column in sparse_jacobians([array], point)[0]]


def sparse_jacobians(arrays: Sequence[Node], point: Node) -> list[Tangents]:
    """The `jacobian` of each array, with `None` for a variable that it does not depend on."""
    units: Tangents = [where(equal(ramp(point.shape), k), 1.0, 0.0) for k in range(point.size)]
    forward = _ForwardPass({point: units}, point.size, point)
    return forward.through(arrays)


class _ForwardPass:
    """One sweep over a graph, from the tangents of its inputs to those of every node.

    Each method that is named after an operation gives a node's tangent from those of its sources.
    """

    def __init__(self, seeds: Mapping[Node, Tangents], count: int, point: Node | None = None):
        self.tangents, self.count, self.point = dict(seeds), count, point
        # As (variable, element), where the tangents of a small array may differ from 0.
        self.patterns: dict[Node, np.ndarray] = {}
        if point is not None:
            self.patterns[point] = np.eye(count, dtype=bool)

    def through(self, roots: Sequence[Node]) -> list[Tangents]:
        rules = {
            Op.REDUCE: self.reduce,
            Op.GATHER: self.gather,
            Op.SCATTER: self.scatter,
            Op.CONCATENATE: self.concatenate,
        }
        for node in in_order(roots, stop=self.tangents.__contains__):
            if node.kind is not Kind.REAL or self.tangents.keys().isdisjoint(node.sources):
                continue
            if node.op is Op.LOOP:
                self.loop(node)
                continue
            if node.op is Op.OUTPUT:
                continue
            rule, pattern = rules.get(node.op, self.elementwise), self._pattern(node)
            self.tangents[node] = [
                rule(node, k) if row.any() else None for k, row in enumerate(pattern)
            ]
            if node.size <= _MOST_TRACKED_ELEMENTS:
                self.patterns[node] = pattern
        return [[self.of(root, k) for k in range(self.count)] for root in roots]

    def of(self, node: Node, k: int) -> Node | None:
        return self.tangents[node][k] if node in self.tangents else None

    def _pattern(self, node: Node) -> np.ndarray:
        """Where a node's tangents may differ from 0. One column stands for all elements."""

        def of_source(source: Node) -> np.ndarray:
            whole = [[self.of(source, k) is not None] for k in range(self.count)]
            return self.patterns.get(source, np.array(whole))

        first, *others = map(of_source, node.sources)
        if node.op in OPERATIONS:
            return np.logical_or.reduce(np.broadcast_arrays(first, *others))
        if node.op is Op.GATHER and first.shape[1] > 1 and (view := as_ramp(node.sources[1])):
            if node.size <= _MOST_TRACKED_ELEMENTS:
                return first[:, _positions(node.shape, *view)]
            # Axes that only repeat elements add no others.
            shape = [n if step else 1 for n, step in zip(node.shape, view[1], strict=True)]
            return _merged(first[:, _positions(shape, *view)])
        return _merged(np.hstack([first, *others]))

    def elementwise(self, node: Node, k: int) -> Node | None:
        operation, terms = OPERATIONS[node.op], []
        if operation.partials is None:
            return None
        slopes = operation.partials(node, *node.sources)
        for position, (source, slope) in enumerate(zip(node.sources, slopes, strict=True)):
            if slope is None or (tangent := self.of(source, k)) is None:
                continue
            if isinstance(slope, Node) and slope.kind is Kind.BOOL:
                term = where(slope, tangent, 0.0)
            else:
                term = slope(tangent) if callable(slope) else tangent * slope
            # Where an infinite operand gives a finite result, its change has no effect.
            if position in operation.saturates and not self._is_variable(source):
                term = where(abs(source) < math.inf, term, 0.0)
            terms.append(broadcast(term, node.shape))
        return sum(terms[1:], terms[0]) if terms else None

    def _is_variable(self, node: Node) -> bool:
        return node.op is Op.GATHER and node.sources[0] is self.point

    def reduce(self, node: Node, k: int) -> Node:
        (array,), (op, axes) = node.sources, node.arg
        tangent = _or_zeros(self.of(array, k), array)
        if op is Op.ADD:
            return reduce(Op.ADD, tangent, axes)
        slopes = slopes_of_reduction(node)
        return reduce(Op.ADD, where(equal(slopes, 0.0), 0.0, tangent * slopes), axes)

    def gather(self, node: Node, k: int) -> Node:
        array, positions = node.sources
        if array is self.point and positions.op is Op.CONSTANT:
            return constant(float(positions.arg == k))
        return gather(_or_zeros(self.of(array, k), array), positions)

    def scatter(self, node: Node, k: int) -> Node:
        pairs = zip(node.sources[::2], node.sources[1::2], strict=True)
        parts = [(at, part) for at, values in pairs if (part := self.of(values, k)) is not None]
        return scatter(node.shape, parts)

    def concatenate(self, node: Node, k: int) -> Node:
        return concatenate([_or_zeros(self.of(part, k), part) for part in node.sources])

    def loop(self, node: Node) -> None:
        """Differentiate a loop with a second one, which carries the tangents beside the values."""
        body: Body = node.arg
        initial, arrays, captured = body.split(node.sources)
        variables = [
            k for k in range(self.count) if any(self.of(s, k) is not None for s in node.sources)
        ]
        carried = [
            (j, k) for j, c in enumerate(body.carries) if c.kind is Kind.REAL for k in variables
        ]
        emitted = [
            (j, k) for j, e in enumerate(body.emitted) if e.kind is Kind.REAL for k in variables
        ]
        rows = {
            (j, k): tangent
            for j, array in enumerate(arrays)
            for k in variables
            if (tangent := self.of(array, k)) is not None
        }

        def step(carries: list[Node], values: list[Node]) -> tuple[list[Node], list[Node]]:
            bound = dict(zip(body.carries, carries, strict=False))
            bound |= zip(body.rows, values, strict=False)
            bound |= zip(body.captures, captured, strict=True)
            seeds: dict[Node, Tangents] = {
                outer: self.tangents.get(outer, [None] * self.count) for outer in captured
            }
            given = (carried, carries, len(initial)), (list(rows), values, len(arrays))
            for keys, symbols, first in given:
                for (j, k), tangent in zip(keys, symbols[first:], strict=True):
                    seeds.setdefault(symbols[j], [None] * self.count)[k] = tangent
            results = substitute([*body.updated, *body.emitted], bound)
            found, count = _ForwardPass(seeds, self.count).through(results), len(initial)
            return (
                results[:count] + [_or_zeros(found[j][k], results[j]) for j, k in carried],
                [_or_zeros(found[count + j][k], results[count + j]) for j, k in emitted],
            )

        starts = [*initial, *(_or_zeros(self.of(initial[j], k), initial[j]) for j, k in carried)]
        finals, stacks = scan(step, starts, [*arrays, *rows.values()], body.length)
        outputs: list[tuple[Role, list[tuple[int, int]], list[Node]]] = [
            ("final", carried, finals[len(initial) :]),
            ("emitted", emitted, stacks),
        ]
        for role, keys, tangents in outputs:
            for (j, k), tangent in zip(keys, tangents, strict=True):
                self.tangents.setdefault(output(node, role, j), [None] * self.count)[k] = tangent


def _or_zeros(tangent: Node | None, like: Node) -> Node:
    return full(like.shape, 0.0) if tangent is None else tangent


def _positions(shape: Sequence[int], offset: int, strides: Sequence[int]) -> np.ndarray:
    """The values of a ramp, flattened."""
    steps = (index * stride for index, stride in zip(np.indices(shape), strides, strict=True))
    return np.ravel(sum(steps, offset))


def _merged(pattern: np.ndarray) -> np.ndarray:
    """A pattern with one column that stands for all of another's."""
    return pattern.sum(axis=1, keepdims=True) > 0
