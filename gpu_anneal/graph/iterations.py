"""The iterations of conditional loops: counting them, and setting their estimates and caps."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from .cost import computed_sources, walk
from .loops import COUNT, Body, extended, output
from .node import Node, apply, constant, in_order, make, symbol
from .operations import Op
from .rewriting import rewrite

_ZERO, _ONE = constant(0.0), constant(1.0)


class Counts(NamedTuple):
    """How often a conditional loop begins in one evaluation, and its iterations.

    `share_of_cap` is the greatest share of its cap that it takes.
    """

    entries: Node = _ZERO
    iterations: Node = _ZERO
    share_of_cap: Node = _ZERO

    def joined(self, other: Counts) -> Counts:
        share = apply(Op.LARGER, self.share_of_cap, other.share_of_cap)
        return Counts(self.entries + other.entries, self.iterations + other.iterations, share)


def has_limit(roots: Sequence[Node]) -> bool:
    """Whether a graph has a loop whose cap `is_limit`, and whose work is therefore unknown."""
    return any(node.op is Op.LOOP and node.arg.is_limit for node, _ in walk(roots))


def iteration_counts(roots: Sequence[Node]) -> dict[Body, Counts]:
    """The counts of each conditional loop in a graph, at any depth."""
    totals: dict[Body, Counts] = {}
    for loop in in_order(roots, sources_of=computed_sources):
        if loop.op is Op.LOOP:
            for body, counts in _counts_of(loop).items():
                totals[body] = totals.get(body, Counts()).joined(counts)
    return totals


def _counts_of(loop: Node) -> dict[Body, Counts]:
    """The counts of one loop and of those in it, which the loop is extended to add up."""
    body: Body = loop.arg
    inner = iteration_counts(body.results)
    carries: list[tuple[Node, Node, Node]] = []
    for counts in inner.values():
        so_far = Counts(symbol(), symbol(), symbol())
        carries += zip(so_far, Counts(), so_far.joined(counts), strict=True)
    longer = extended(loop, carries) if carries else loop
    finals = (output(longer, "final", len(body.carries) + k) for k in range(len(carries)))
    found = {each: Counts(next(finals), next(finals), next(finals)) for each in inner}
    if body.is_conditional:
        count = output(loop, "final", COUNT)
        found[body] = Counts(_ONE, count - loop.sources[COUNT], count * (1 / body.length))
    return found


def with_typical_lengths(roots: Sequence[Node], lengths: Mapping[Body, float]) -> list[Node]:
    """A graph in which each conditional loop has the `typical_length` that `lengths` gives."""
    return _with_bodies(
        roots, lambda old, new: replace(new, typical_length=lengths.get(old, old.typical_length))
    )


def with_higher_limits(roots: Sequence[Node], factor: int) -> list[Node]:
    """A graph in which each cap that `is_limit` is so many times as high."""
    return _with_bodies(
        roots, lambda old, new: replace(new, length=old.length * factor) if old.is_limit else new
    )


def _with_bodies(roots: Sequence[Node], change: Callable[[Body, Body], Body]) -> list[Node]:
    """A graph in which `change` gets each body, and a copy whose inner loops are done."""

    @cache
    def changed(body: Body) -> Body:
        shorter = body.extends and changed(body.extends)
        return change(body, replace(body.with_results(inside(body.results)), extends=shorter))

    def inside(nodes: Sequence[Node]) -> list[Node]:
        return rewrite(
            nodes,
            lambda n: make(n.op, n.kind, (), n.sources, changed(n.arg)) if n.op is Op.LOOP else n,
        )

    return inside(roots)
