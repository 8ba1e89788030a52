"""Loops as nodes of a graph, so that a thousand iterations compile as fast as one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from .node import Node, depending_on, in_order, make, substitute, symbol
from .operations import Kind, Op

# The outputs of a loop: a carry after the last iteration, a carry before each iteration (which
# the gradient needs), or a value that each iteration emits.
Role = Literal["final", "tape", "emitted"]
Step = Callable[[list[Node], list[Node]], tuple[Sequence[Node], Sequence[Node]]]


@dataclass(frozen=True, eq=False)
class Body:
    """One iteration of a loop, as a graph over symbols that stand for the loop node's sources.

    Attributes
    ----------
    length
        The number of iterations.
    carries
        Symbols for the values that one iteration passes to the next.
    rows
        Symbols for this iteration's row of each array that the loop runs over.
    captures
        Symbols for values from outside, which are the same in every iteration.
    updated
        The carries after the iteration.
    emitted
        The values that are collected from every iteration.
    """

    length: int
    carries: tuple[Node, ...]
    rows: tuple[Node, ...]
    captures: tuple[Node, ...]
    updated: tuple[Node, ...]
    emitted: tuple[Node, ...]

    def split(self, sources: Sequence[Node]) -> tuple[Sequence[Node], ...]:
        """Split a loop node's sources into initial carries, arrays of rows and captured values."""
        first, second = len(self.carries), len(self.carries) + len(self.rows)
        return sources[:first], sources[first:second], sources[second:]


def scan(
    step: Step, initial: Sequence[Node], arrays: Sequence[Node], length: int
) -> tuple[list[Node], list[Node]]:
    """A loop that runs `carries, emitted = step(carries, rows)` on each of `length` rows.

    `initial` holds the first carries, and `arrays` the rows. Returns the final carries, and the
    emitted values stacked on a new first axis. `step` is called once, with symbols, and may use
    any node from outside.
    """
    carries = [symbol(start.shape, start.kind) for start in initial]
    rows = [symbol(array.shape[1:], array.kind) for array in arrays]
    updated, emitted = step(list(carries), list(rows))
    if [(new.shape, new.kind) for new in updated] != [(old.shape, old.kind) for old in carries]:
        raise TypeError("a loop must keep the shape and kind of each carry")
    results = [*updated, *emitted]
    captured = {
        node: symbol(node.shape, node.kind) for node in _invariants(results, carries + rows)
    }
    closed = substitute(results, captured)
    count = len(carries)
    body = Body(
        length,
        tuple(carries),
        tuple(rows),
        tuple(captured.values()),
        tuple(closed[:count]),
        tuple(closed[count:]),
    )
    loop = make(Op.LOOP, Kind.REAL, (), (*initial, *arrays, *captured), body)
    return (
        [output(loop, "final", k) for k in range(count)],
        [output(loop, "emitted", k) for k in range(len(emitted))],
    )


def _invariants(results: list[Node], symbols: list[Node]) -> list[Node]:
    """The loop-invariant nodes that an iteration uses, apart from constants and ramps."""
    order = in_order(results)
    inside = depending_on(symbols, order)
    used = [source for node in order if node in inside for source in node.sources] + results
    outside = (
        node for node in used if node not in inside and node.op not in (Op.CONSTANT, Op.RAMP)
    )
    return list(dict.fromkeys(outside))


def output(loop: Node, role: Role, number: int) -> Node:
    """The node for one result of a loop: that of its carry or emitted value with this number."""
    body: Body = loop.arg
    like = (body.emitted if role == "emitted" else body.carries)[number]
    shape = like.shape if role == "final" else (body.length, *like.shape)
    return make(Op.OUTPUT, like.kind, shape, (loop,), (role, number))
