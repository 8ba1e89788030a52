"""Forward-mode automatic differentiation, from the graph of an array to those of its derivatives.

The *tangent* of a node is its derivative by one variable. Most nodes of a model depend on few
variables, so a tangent that is known to be 0 is `None`, and costs nothing. Where there would be too
much code, one tangent holds the derivatives by all variables, on a further, last axis.

See Griewank and Walther, "Evaluating derivatives" (2008), chapters 3 and 7.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from .activity import differentiated_sources, varied_in_body
from .affine import view_positions, without_repeats
from .loops import Body, added_outputs, extended
from .node import (
    Node,
    Shape,
    as_ramp,
    broadcast,
    constant,
    equal,
    gather,
    in_order,
    ramp,
    reduce,
    reshape,
    symbol,
    where,
)
from .operations import OPERATIONS, Kind, Op
from .reductions import slopes_of_reduction
from .shapes import concatenate, full, moved, scatter, stack

# A node's tangent for each variable.
Tangents = list[Node | None]

# For arrays up to this size, it is known which elements depend on which variable.
_MOST_TRACKED_ELEMENTS = 1024


def jacobian(array: Node, point: Node) -> list[Node]:
    """The derivative of `array` by each element of the vector `point`, in the shape of `array`."""
    (columns,) = sparse_jacobians([array], point)
    return [full(array.shape, 0.0) if column is None else column for column in columns]


def dense_jacobians(arrays: Sequence[Node], point: Node) -> list[Node]:
    """The derivatives of each array, with those by the elements of `point` on a last axis."""
    size = point.size
    units = where(equal(ramp((size, size), 0, (1, -1)), 0), 1.0, 0.0)
    forward = _ForwardPass({point: [reshape(units, (*point.shape, size))]}, 1, axis=(size,))
    forward.through(arrays)
    return [forward.or_zeros(array, 0) for array in arrays]


def derivative(array: Node, variable: Node) -> Node:
    """The derivative of an array when all elements of `variable` grow at the rate 1."""
    forward = _ForwardPass({variable: [full(variable.shape, 1.0)]}, 1)
    forward.through([array])
    return forward.or_zeros(array, 0)


def sparse_jacobians(arrays: Sequence[Node], point: Node) -> list[Tangents]:
    """The `jacobian` of each array, with `None` for a variable that it does not depend on."""
    units: Tangents = [where(equal(ramp(point.shape), k), 1.0, 0.0) for k in range(point.size)]
    forward = _ForwardPass({point: units}, point.size, point)
    return forward.through(arrays)


class _ForwardPass:
    """One sweep over a graph, from the tangents of its inputs to those of every node.

    Each method that is named after an operation gives a node's tangent from those of its sources.
    A node has `count` tangents, whose shape is its own followed by `axis`.
    """

    def __init__(
        self,
        seeds: Mapping[Node, Tangents],
        count: int,
        point: Node | None = None,
        axis: Shape = (),
    ):
        self.tangents, self.count, self.point, self.axis = dict(seeds), count, point, axis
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
        for node in in_order(roots, self.tangents.__contains__, differentiated_sources):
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
                has_tangent = [[tangent is not None] for tangent in self.tangents[node]]
                self.patterns[node] = pattern & np.array(has_tangent)
        return [[self.of(root, k) for k in range(self.count)] for root in roots]

    def of(self, node: Node, k: int) -> Node | None:
        return self.tangents[node][k] if node in self.tangents else None

    def or_zeros(self, node: Node, k: int) -> Node:
        tangent = self.of(node, k)
        return full(node.shape + self.axis, 0.0) if tangent is None else tangent

    def _aligned(self, node: Node) -> Node:
        """A node in the shape in which it broadcasts against its tangent."""
        return reshape(node, (*node.shape, 1)) if self.axis and node.shape else node

    def _in_tangent(self, positions: Node) -> Node:
        """Flat positions in an array, as the positions of their derivatives in its tangent."""
        if not self.axis:
            return positions
        (size,) = self.axis
        if (view := as_ramp(positions)) is None:
            return self._aligned(positions) * size + ramp(self.axis)
        strides = [stride * size for stride in view[1]]
        return ramp(positions.shape + self.axis, view[0] * size, [*strides, 1])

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
                return first[:, view_positions(node.shape, *view).ravel()]
            positions = view_positions(without_repeats(node.shape, view[1]), *view)
            return _merged(first[:, positions.ravel()])
        return _merged(np.hstack([first, *others]))

    def elementwise(self, node: Node, k: int) -> Node | None:
        operation, terms = OPERATIONS[node.op], []
        if operation.partials is None:
            return None
        slopes = operation.partials(*map(self._aligned, (node, *node.sources)))
        for position, (source, slope) in enumerate(zip(node.sources, slopes, strict=True)):
            if slope is None or (tangent := self.of(source, k)) is None:
                continue
            if isinstance(slope, Node) and slope.kind is Kind.BOOL:
                term = where(slope, tangent, 0.0)
            else:
                term = slope(tangent) if callable(slope) else tangent * slope
            # Where an infinite operand gives a finite result, its change has no effect.
            if position in operation.saturates and not self._is_variable(source):
                term = where(abs(self._aligned(source)) < math.inf, term, 0.0)
            terms.append(broadcast(term, node.shape + self.axis))
        return sum(terms[1:], terms[0]) if terms else None

    def _is_variable(self, node: Node) -> bool:
        return node.op is Op.GATHER and node.sources[0] is self.point

    def reduce(self, node: Node, k: int) -> Node:
        (array,), (op, axes) = node.sources, node.arg
        tangent = self.or_zeros(array, k)
        if op is Op.ADD:
            return reduce(Op.ADD, tangent, axes)
        slopes = self._aligned(slopes_of_reduction(node))
        return reduce(Op.ADD, where(equal(slopes, 0.0), 0.0, tangent * slopes), axes)

    def gather(self, node: Node, k: int) -> Node:
        array, positions = node.sources
        if array is self.point and positions.op is Op.CONSTANT:
            return constant(float(positions.arg == k))
        return gather(self.or_zeros(array, k), self._in_tangent(positions))

    def scatter(self, node: Node, k: int) -> Node:
        pairs = zip(node.sources[::2], node.sources[1::2], strict=True)
        parts = [(at, part) for at, values in pairs if (part := self.of(values, k)) is not None]
        return scatter(node.shape + self.axis, [(self._in_tangent(at), part) for at, part in parts])

    def concatenate(self, node: Node, k: int) -> Node:
        parts = [self.or_zeros(part, k) for part in node.sources]
        return reshape(concatenate(parts), node.shape + self.axis)

    def loop(self, node: Node) -> None:
        """Differentiate a loop by extending it with tangents, which have all variables on an axis.

        So the code of the loop does not grow with the number of variables.
        """
        body: Body = node.arg
        variables = [
            k for k in range(self.count) if any(self.of(s, k) is not None for s in node.sources)
        ]
        if not variables:
            return
        axis = self.axis or (len(variables),)
        changing = {s for s in node.sources if any(self.of(s, k) is not None for k in variables)}
        active = varied_in_body(node, changing)
        seeds = {s: symbol(s.shape + axis) for s in body.inputs if _is_real_in(active, s)}
        inner = _ForwardPass({s: [seed] for s, seed in seeds.items()}, 1, axis=axis)
        inner.through(body.results)

        def joined(source: Node) -> Node:
            tangents = [self.or_zeros(source, k) for k in variables]
            if self.axis:
                return tangents[0]
            return moved(stack(tangents), 0, -1)

        source_of = dict(zip(body.inputs, node.sources, strict=True))
        carried = [j for j, carry in enumerate(body.carries) if carry in seeds]
        emitted = [j for j, value in enumerate(body.emitted) if _is_real_in(active, value)]
        longer = extended(
            node,
            carries=[
                (seeds[old], joined(source_of[old]), inner.or_zeros(new, 0))
                for old, new in zip(body.carries, body.updated, strict=True)
                if old in seeds
            ],
            emitted=[inner.or_zeros(body.emitted[j], 0) for j in emitted],
            rows=[(seeds[s], joined(source_of[s])) for s in body.rows if s in seeds],
            captures=[(seeds[s], joined(source_of[s])) for s in body.captures if s in seeds],
        )
        for value, found in added_outputs(node, longer, carried, emitted):
            tangents: Tangents = [None] * self.count
            for column, k in enumerate(variables):
                tangents[k] = found if self.axis else found[..., column]
            self.tangents[value] = tangents


def _is_real_in(nodes: set[Node], node: Node) -> bool:
    return node.kind is Kind.REAL and node in nodes


def _merged(pattern: np.ndarray) -> np.ndarray:
    """A pattern with one column that stands for all of another's."""
    return pattern.sum(axis=1, keepdims=True) > 0
