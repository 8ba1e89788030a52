"""Reverse-mode automatic differentiation, from a graph to the graph of its gradient.

The *cotangent* of a node is the derivative of the final value with respect to that node.

A finite value can have infinite or NaN intermediates: in the branch that `where` rejects, or under
an operation that saturates, as in `1 / (1 + exp(1000))`. Their cotangent is 0, and the chain rule
would make `0 * inf` of it. So a cotangent that has passed such an operation is marked as `masked`,
and its zeros stay zeros. Other cotangents are spared that test.

A conditional loop with a high cap would need too long a tape. Its outputs are differentiated in
forward mode, and their cotangents go straight to the variables.

See Griewank and Walther, "Evaluating derivatives" (2008), chapters 3 and 4.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from .activity import differentiated_order, varied, varied_in_body, walk_varied
from .affine import row_major
from .jacobian import dense_jacobians, sparse_jacobians
from .loops import COUNT, Body, Step, output, scan, while_loop
from .node import (
    Node,
    apply,
    as_ramp,
    clamp,
    constant,
    equal,
    gather,
    in_order,
    ramp,
    reduce,
    reshape,
    rows,
    substitute,
    symbol,
    where,
)
from .operations import OPERATIONS, Kind, Op
from .reductions import expanded, extremes, slopes_of_reduction
from .shapes import full, scatter, stack

# With more variables, a graph for each would be too much code.
_MOST_SEPARATE_TANGENTS = 24
# A conditional loop with a higher cap is left to forward mode.
_HIGHEST_TAPED_CAP = 64


def gradient(value: Node, point: Node) -> Node:
    """The gradient of the scalar `value` with respect to the node `point`."""
    backward = _BackwardPass([(value, constant(1.0))], [point], masked=False)
    outputs = backward.left_to_forward_mode
    cotangents = [backward.total(each) for each in outputs]
    total = backward.total(point)
    if not outputs:
        return total
    if len(point.shape) == 1 and point.size <= _MOST_SEPARATE_TANGENTS:
        for cotangent, columns in zip(cotangents, sparse_jacobians(outputs, point), strict=True):
            slopes = [
                constant(0.0)
                if column is None
                else _chain_rule(cotangent, column, masked=True).sum()
                for column in columns
            ]
            total += stack(slopes)
        return total
    for cotangent, tangent in zip(cotangents, dense_jacobians(outputs, point), strict=True):
        terms = _chain_rule(cotangent[..., None], tangent, masked=True)
        total += reshape(reduce(Op.ADD, terms, range(len(cotangent.shape))), point.shape)
    return total


@dataclass
class _Contributions:
    """The terms of a node's cotangent so far: whole arrays, and (positions, values) pairs."""

    whole: list[Node] = field(default_factory=list)
    scattered: list[tuple[Node, Node]] = field(default_factory=list)
    # Whether a cotangent of 0 may belong to an element that is infinite or NaN.
    masked: bool = False


class _BackwardPass:
    """One reverse-mode sweep over a graph, from the outputs in `seeds` back to `inputs`.

    `seeds` holds (node, cotangent) pairs, and `total` gives a node's cotangent afterwards.

    Each method that is named after an operation passes a node's cotangent on to its sources.
    """

    def __init__(self, seeds: Sequence[tuple[Node, Node]], inputs: Sequence[Node], masked: bool):
        order = differentiated_order(node for node, _ in seeds)
        self.active = varied(inputs, [node for node in order if node.kind is Kind.REAL])
        self.left_to_forward_mode: list[Node] = []
        self.received: dict[Node, _Contributions] = defaultdict(_Contributions)
        for node, cotangent in seeds:
            self.add(node, cotangent, masked)
        rules = {
            Op.REDUCE: self.reduce,
            Op.GATHER: self.gather,
            Op.SCATTER: self.scatter,
            Op.CONCATENATE: self.concatenate,
        }
        for node in reversed(order):
            if node.op is Op.LOOP and node in self.active:
                outputs = [each for each in self.received if each.sources == (node,)]
                if self._needs_long_tape(node):
                    self.left_to_forward_mode += outputs
                elif outputs:
                    self.loop(node)
            elif node in self.received and node.sources and node.op is not Op.OUTPUT:
                rule = rules.get(node.op, self.elementwise)
                rule(node, self.total(node), self.received[node].masked)

    def _needs_long_tape(self, loop: Node) -> bool:
        inside = walk_varied(loop.arg.results, varied_in_body(loop, self.active))
        loops = (loop, *(node for node, _ in inside if node.op is Op.LOOP))
        return any(
            each.arg.is_conditional and each.arg.length > _HIGHEST_TAPED_CAP for each in loops
        )

    def add(self, node: Node, cotangent: Node, masked: bool) -> None:
        """Add a term to the cotangent of `node`."""
        if node in self.active:
            self.received[node].whole.append(cotangent)
            self.received[node].masked |= masked

    def total(self, node: Node) -> Node:
        """The cotangent of `node`: the sum of the terms that it has received."""
        if node not in self.received:
            return full(node.shape, 0.0)
        found = self.received[node]
        terms = list(found.whole)
        if found.scattered:
            terms.append(scatter(node.shape, found.scattered))
        return sum(terms[1:], terms[0])

    def elementwise(self, node: Node, cotangent: Node, masked: bool) -> None:
        operation = OPERATIONS[node.op]
        if operation.partials is None:
            return
        slopes = operation.partials(node, *node.sources)
        for position, (source, slope) in enumerate(zip(node.sources, slopes, strict=True)):
            if slope is None or source not in self.active:
                continue
            selects = isinstance(slope, Node) and slope.kind is Kind.BOOL
            term = (
                where(slope, cotangent, 0.0) if selects else _chain_rule(cotangent, slope, masked)
            )
            hides_operand = selects or position in operation.saturates
            self.add(source, term if source.shape else term.sum(), masked or hides_operand)

    def reduce(self, node: Node, cotangent: Node, masked: bool) -> None:
        (array,), (op, _) = node.sources, node.arg
        repeated = expanded(cotangent, node)
        if op is Op.ADD:
            self.add(array, repeated, masked)
        elif op is Op.MULTIPLY:
            self.add(array, _chain_rule(repeated, slopes_of_reduction(node), masked), masked)
        else:
            chosen, ties = extremes(node)
            self.add(array, where(chosen, expanded(cotangent / ties, node), 0.0), masked=True)

    def gather(self, node: Node, cotangent: Node, masked: bool) -> None:
        array, positions = node.sources
        if node.size == 0:
            return
        if (regular := as_ramp(positions)) is not None:
            offset, strides = regular
            cotangent = reduce(Op.ADD, cotangent, [k for k, step in enumerate(strides) if not step])
            strides = tuple(step for step in strides if step)
            if (
                inverse := _inverse_transpose(cotangent.shape, offset, strides, array.size)
            ) is not None:
                self.add(array, reshape(gather(cotangent, inverse), array.shape), masked)
                return
            positions = ramp(cotangent.shape, offset, strides)
        self.received[array].scattered.append((positions, cotangent))
        self.received[array].masked = True

    def scatter(self, node: Node, cotangent: Node, masked: bool) -> None:
        for positions, values in zip(node.sources[::2], node.sources[1::2], strict=True):
            self.add(values, gather(cotangent, positions), masked)

    def concatenate(self, node: Node, cotangent: Node, masked: bool) -> None:
        start = 0
        for part in node.sources:
            self.add(part, gather(cotangent, ramp(part.shape, start)), masked)
            start += part.size

    def loop(self, node: Node) -> None:
        """Differentiate a loop with a second loop that runs backwards over its saved states."""
        body: Body = node.arg
        initial, arrays, captured = body.split(node.sources)
        carried = [k for k, carry in enumerate(body.carries) if carry.kind is Kind.REAL]
        finals = [output(node, "final", k) for k in carried]
        emitted = [
            (value, self.total(stacked))
            for k, value in enumerate(body.emitted)
            if (stacked := output(node, "emitted", k)) in self.received
        ]
        rows = [pair for pair in zip(body.rows, arrays, strict=True) if pair[1] in self.active]
        captures = [
            pair for pair in zip(body.captures, captured, strict=True) if pair[1] in self.active
        ]
        inputs = [body.carries[k] for k in carried] + [inner for inner, _ in captures + rows]
        results = [body.updated[k] for k in carried] + [value for value, _ in emitted]
        seeds = [symbol(result.shape) for result in results]
        backward = _BackwardPass(list(zip(results, seeds, strict=True)), inputs, masked=True)
        terms = [backward.total(inner) for inner in inputs]
        used = set(in_order(terms))
        tapes = [output(node, "tape", k) for k in range(len(body.carries))]
        saved = zip((*body.carries, *body.rows), (*tapes, *arrays), strict=True)
        replayed = {inner: array for inner, array in saved if inner in used}
        replayed |= zip(seeds[len(carried) :], (total for _, total in emitted), strict=True)

        def step(carries: list[Node], values: list[Node]) -> tuple[list[Node], list[Node]]:
            bound = dict(zip(seeds[: len(carried)], carries, strict=False))
            bound |= zip((*replayed, *body.captures), (*values, *captured), strict=True)
            totals = substitute(terms, bound)
            for k in range(len(carried), len(carries)):
                totals[k] += carries[k]
            return totals[: len(carries)], totals[len(carries) :]

        starts = [self.total(final) for final in finals] + [full(c.shape, 0.0) for c, _ in captures]
        stacks: list[Node] = []
        if body.is_conditional:
            ends = _rewound(node, step, starts, list(replayed.values()))
        else:
            backwards = [array[::-1] for array in replayed.values()]
            ends, stacks = scan(step, starts, backwards, body.length)
        targets = [initial[k] for k in carried] + [outer for _, outer in captures + rows]
        for target, cotangent in zip(targets, ends + [s[::-1] for s in stacks], strict=True):
            self.add(target, cotangent, masked=True)


def _rewound(loop: Node, step: Step, starts: list[Node], tapes: list[Node]) -> list[Node]:
    """The carries after a `step` for each iteration that a conditional loop took, last first."""
    body: Body = loop.arg

    def position(left: Node) -> list[Node]:
        # The rows are carries, so that an index that differs among chains reads them only once.
        row = apply(Op.REAL_TO_INT, clamp(left - 1.0, 0.0, body.length - 1.0))
        return [left, *(rows(tape, row) for tape in tapes)]

    def turn(carries: list[Node]) -> list[Node]:
        totals, (left, *saved) = carries[: len(starts)], carries[len(starts) :]
        return [*step(totals, saved)[0], *position(left - 1.0)]

    def proceeds(carries: list[Node]) -> Node:
        return carries[len(starts)] > 0.0

    iterations = output(loop, "final", COUNT) - loop.sources[COUNT]
    return while_loop(proceeds, turn, [*starts, *position(iterations)], body.length)[: len(starts)]


def _chain_rule(cotangent: Node, slope: Any, masked: bool) -> Node:
    """Multiply a cotangent by a local derivative. If `masked`, 0 times inf or NaN gives 0."""
    if callable(slope):
        product = slope(cotangent)
        return where(equal(cotangent, 0.0), 0.0, product) if masked else product
    if masked and isinstance(slope, Node) and slope.op is not Op.CONSTANT:
        # The product stays outermost, where it can be fused into a sum.
        return cotangent * where(equal(cotangent, 0.0), 0.0, slope)
    return cotangent * slope


def _inverse_transpose(
    shape: Sequence[int], offset: int, strides: Sequence[int], size: int
) -> Node | None:
    """The gather indices that undo a transpose, or `None` if the view is not a transpose.

    The view is given by `shape`, `offset` and `strides` into a flat array of `size` elements.
    Undoing it lets the gradient use a gather instead of a scatter.
    """
    order = sorted(range(len(shape)), key=strides.__getitem__, reverse=True)
    extents = tuple(shape[axis] for axis in order)
    if offset or math.prod(shape) != size or row_major(extents) != tuple(strides[k] for k in order):
        return None
    return ramp(extents, 0, [row_major(shape)[axis] for axis in order])
