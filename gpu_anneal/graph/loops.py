"""Loops as nodes of a graph, so that a thousand iterations compile as fast as one."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from .node import (
    Node,
    constant,
    depending_on,
    frozen,
    gather,
    in_order,
    make,
    rebuild,
    substitute,
    symbol,
    where,
)
from .operations import Kind, Op
from .rewriting import replaced

# The outputs of a loop: a carry after the last iteration, a carry before each iteration (which
# the gradient needs), or a value that each iteration emits.
Role = Literal["final", "tape", "emitted"]
Step = Callable[[list[Node], list[Node]], tuple[Sequence[Node], Sequence[Node]]]

# The first two carries of a conditional loop: whether it goes on, and its iterations so far.
PROCEEDS, COUNT = 0, 1
_TYPICAL_ITERATIONS = 8


@dataclass(frozen=True, eq=False)
class Body:
    """One iteration of a loop, as a graph over symbols that stand for the loop node's sources.

    Attributes
    ----------
    length
        The number of iterations, or for a conditional loop, their cap.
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
    typical_length
        Only for a conditional loop: a guess at its iterations, for estimates of cost.
    is_limit
        Whether the cap only limits the work, so that a higher one may give a result where it fails.
    extends
        The body that this one adds to, at the end of each of its tuples.
    """

    length: int
    carries: tuple[Node, ...]
    rows: tuple[Node, ...]
    captures: tuple[Node, ...]
    updated: tuple[Node, ...]
    emitted: tuple[Node, ...]
    typical_length: float | None = None
    is_limit: bool = False
    extends: Body | None = None

    @property
    def is_conditional(self) -> bool:
        """Whether each chain leaves the loop as soon as its carry `PROCEEDS` is false."""
        return self.typical_length is not None

    @property
    def inputs(self) -> tuple[Node, ...]:
        """The symbols, in the order of the sources that they stand for."""
        return *self.carries, *self.rows, *self.captures

    @property
    def results(self) -> tuple[Node, ...]:
        return *self.updated, *self.emitted

    def inside(self, role: Role, number: int) -> Node:
        """The node of the body whose values make up an output of the loop."""
        return (self.emitted if role == "emitted" else self.carries)[number]

    def split(self, sources: Sequence[Node]) -> tuple[Sequence[Node], ...]:
        """Split a loop node's sources into initial carries, arrays of rows and captured values."""
        first, second = len(self.carries), len(self.carries) + len(self.rows)
        return sources[:first], sources[first:second], sources[second:]

    def live_carries(self, results: Sequence[Node], finals: Iterable[int]) -> list[int]:
        """The numbers of the carries that some `results` need, or those numbered in `finals`."""
        live = {*finals, *((PROCEEDS, COUNT) if self.is_conditional else ())}
        waiting, seen = [*results, *(self.updated[k] for k in live)], set[Node]()
        while waiting:
            seen.update(in_order(waiting, seen.__contains__))
            read = {k for k, carry in enumerate(self.carries) if carry in seen} - live
            waiting, live = [self.updated[k] for k in read], live | read
        return sorted(live)

    def with_results(self, results: Sequence[Node]) -> Body:
        """A body with other `results` over the same symbols."""
        count = len(self.carries)
        return replace(self, updated=tuple(results[:count]), emitted=tuple(results[count:]))


def scan(
    step: Step, initial: Sequence[Node], arrays: Sequence[Node], length: int
) -> tuple[list[Node], list[Node]]:
    """A loop that runs `carries, emitted = step(carries, rows)` on each of `length` rows.

    `initial` holds the first carries, and `arrays` the rows. Returns the final carries, and the
    emitted values stacked on a new first axis. `step` is called once, with symbols, and may use
    any node from outside.
    """
    loop = closed_loop(_body(step, initial, arrays, length), [*initial, *arrays])
    return (
        [output(loop, "final", k) for k in range(len(initial))],
        [output(loop, "emitted", k) for k in range(len(loop.arg.emitted))],
    )


class Stopped(NamedTuple):
    """The end of a conditional loop. It `is_capped` if it would have gone on."""

    finals: list[Node]
    iterations: Node
    is_capped: Node


def conditional_loop(
    step: Callable[[list[Node]], tuple[Node, Sequence[Node]]],
    starts: Node,
    initial: Sequence[Node],
    cap: int,
    typical: int = _TYPICAL_ITERATIONS,
    count: Node | None = None,
    is_limit: bool = False,
) -> Stopped:
    """A loop that runs `proceeds, carries = step(carries)` until `proceeds` is false.

    It does not run at all unless `starts`. Its iterations are added to `count`, which may not pass
    `cap`. A chain that has stopped may still evaluate the step, so indices must stay valid.
    """

    def counted(carries: list[Node], _: list[Node]) -> tuple[list[Node], list[Node]]:
        proceeds, updated = step(carries[2:])
        return [proceeds, carries[COUNT] + 1.0, *updated], []

    sources = [starts, constant(0.0) if count is None else frozen(count), *initial]
    body = replace(_body(counted, sources, [], cap), typical_length=typical, is_limit=is_limit)
    loop = closed_loop(body, sources)
    is_capped, count, *finals = (output(loop, "final", k) for k in range(len(sources)))
    return Stopped(finals, count, is_capped)


def while_loop(
    proceeds: Callable[[list[Node]], Node],
    step: Callable[[list[Node]], Sequence[Node]],
    initial: Sequence[Node],
    cap: int,
    typical: int = _TYPICAL_ITERATIONS,
) -> list[Node]:
    """The carries after `while proceeds(carries): carries = step(carries)`.

    If that takes more than `cap` iterations, the real ones are NaN.
    """

    def tested(carries: list[Node]) -> tuple[Node, Sequence[Node]]:
        updated = list(step(carries))
        return proceeds(updated), updated

    end = conditional_loop(tested, proceeds(list(initial)), initial, cap, typical)
    return [
        where(end.is_capped, math.nan, final) if final.kind is Kind.REAL else final
        for final in end.finals
    ]


def subroutine(function: Callable[..., Sequence[Node]], *arguments: Node) -> list[Node]:
    """`function(*arguments)` as a loop of one iteration, so that all its calls can share code."""
    _, results = scan(lambda _, rows: ([], function(*rows)), [], [a[None] for a in arguments], 1)
    return [result[0] for result in results]


def with_subroutines_inlined(roots: Sequence[Node]) -> list[Node]:
    """`roots`, with each `subroutine` written out, so that a gradient shares its work."""
    order = in_order(roots)
    if not any(node.op is Op.LOOP for node in order):
        return list(roots)
    new: dict[Node, Node] = {}
    results: dict[Node, list[Node]] = {}
    for node in order:
        if node.op is Op.OUTPUT and node.sources[0] in results:
            new[node] = results[node.sources[0]][node.arg[1]][None]
        elif node.op is Op.GATHER:
            array, positions = (new[source] for source in node.sources)
            new[node] = node if (array, positions) == node.sources else gather(array, positions)
        elif node.op is not Op.LOOP:
            new[node] = rebuild(node, tuple(new[source] for source in node.sources))
        else:
            body, sources = node.arg, tuple(new[source] for source in node.sources)
            inner = with_subroutines_inlined(body.results)
            if body.length == 1 and not body.carries:
                _, arrays, captured = body.split(sources)
                arguments = [*(array[0] for array in arrays), *captured]
                results[node] = substitute(inner, dict(zip(body.inputs, arguments, strict=True)))
            elif tuple(inner) == body.results:
                new[node] = rebuild(node, sources)
            else:
                new[node] = closed_loop(body.with_results(inner), sources)
    return [new[root] for root in roots]


def _body(step: Step, initial: Sequence[Node], arrays: Sequence[Node], length: int) -> Body:
    carries = [symbol(start.shape, start.kind) for start in initial]
    rows = [symbol(array.shape[1:], array.kind) for array in arrays]
    updated, emitted = step(list(carries), list(rows))
    if [(new.shape, new.kind) for new in updated] != [(old.shape, old.kind) for old in carries]:
        raise TypeError("a loop must keep the shape and kind of each carry")
    return Body(length, tuple(carries), tuple(rows), (), tuple(updated), tuple(emitted))


def closed_loop(body: Body, sources: Sequence[Node]) -> Node:
    """The node of a loop. Whatever in `body` is the same in every iteration becomes a capture."""
    shared = [node for node in _invariants(body) if node not in body.captures]
    captures = {node: symbol(node.shape, node.kind) for node in shared}
    if body.captures:
        shared = substitute(shared, dict(zip(body.inputs, sources, strict=True)))
    closed = body.with_results(substitute(body.results, captures))
    closed = replace(closed, captures=(*body.captures, *captures.values()))
    return make(Op.LOOP, Kind.REAL, (), (*sources, *shared), closed)


def _invariants(body: Body) -> list[Node]:
    """The loop-invariant nodes that an iteration uses, apart from constants and ramps."""
    order = in_order(body.results)
    inside = depending_on([*body.carries, *body.rows], order)
    used = [source for node in order if node in inside for source in node.sources]
    outside = (
        node
        for node in (*used, *body.results)
        if node not in inside and node.op not in (Op.CONSTANT, Op.RAMP)
    )
    return list(dict.fromkeys(outside))


def output(loop: Node, role: Role, number: int) -> Node:
    """The node for one result of a loop: that of its carry or emitted value with this number."""
    body: Body = loop.arg
    like = body.inside(role, number)
    shape = like.shape if role == "final" else (body.length, *like.shape)
    return make(Op.OUTPUT, like.kind, shape, (loop,), (role, number))


def extended(
    loop: Node,
    carries: Sequence[tuple[Node, Node, Node]],
    emitted: Sequence[Node] = (),
    rows: Sequence[tuple[Node, Node]] = (),
    captures: Sequence[tuple[Node, Node]] = (),
) -> Node:
    """A loop that does all that `loop` does, and more. A program that needs both runs only this.

    Each new carry is a symbol, its initial value and its update; each new row or capture is a
    symbol and its source.
    """
    body: Body = loop.arg
    initial, arrays, captured = body.split(loop.sources)
    longer = replace(
        body,
        carries=(*body.carries, *(carry[0] for carry in carries)),
        rows=(*body.rows, *(row[0] for row in rows)),
        captures=(*body.captures, *(capture[0] for capture in captures)),
        updated=(*body.updated, *(carry[2] for carry in carries)),
        emitted=(*body.emitted, *emitted),
        extends=body,
    )
    sources = [
        *initial,
        *(carry[1] for carry in carries),
        *arrays,
        *(row[1] for row in rows),
        *captured,
        *(capture[1] for capture in captures),
    ]
    return closed_loop(longer, sources)


def added_outputs(
    loop: Node, longer: Node, carried: Iterable[int], emitted: Iterable[int]
) -> Iterator[tuple[Node, Node]]:
    """Pair some outputs of a loop, by their numbers, with those that `extended` added for them."""
    for place, number in enumerate(carried, len(loop.arg.carries)):
        yield output(loop, "final", number), output(longer, "final", place)
    for place, number in enumerate(emitted, len(loop.arg.emitted)):
        yield output(loop, "emitted", number), output(longer, "emitted", place)


def without_repeated_loops(roots: Sequence[Node]) -> list[Node]:
    """`roots`, in which each loop that another has `extended` is replaced by that one."""
    longer = {}
    for loop in in_order(roots):
        if loop.op is Op.LOOP and (body := loop.arg.extends) is not None:
            initial, arrays, captured = loop.arg.split(loop.sources)
            sources = (
                *initial[: len(body.carries)],
                *arrays[: len(body.rows)],
                *captured[: len(body.captures)],
            )
            longer[make(Op.LOOP, Kind.REAL, (), sources, body)] = loop
    return replaced(roots, longer)
