"""Estimates of the work in a graph. They are counts, so that no decision depends on a clock."""

from collections.abc import Iterator, Sequence

from .node import Node, in_order
from .operations import OPERATIONS, Kind, Op

# Each step of a recurrence waits for the one before, and is stored for the gradient.
_SLOWDOWN_IN_LOOPS = 3


def walk(roots: Sequence[Node], times: float = 1) -> Iterator[tuple[Node, float]]:
    """Every node, those in loop bodies included, with how often it is computed."""
    for node in in_order(roots, sources_of=computed_sources):
        yield node, times
        if node.op is Op.LOOP:
            length = node.arg.typical_length if node.arg.is_conditional else node.arg.length
            yield from walk(node.arg.results, times * length)


def computed_sources(node: Node) -> tuple[Node, ...]:
    """The sources that a node's value comes from."""
    return node.sources[:1] if node.op is Op.SURROGATE else node.sources


def work(roots: Sequence[Node]) -> int:
    """The time to compute a graph once, roughly, in multiplications."""
    slowed = (
        weight(n) * (times * _SLOWDOWN_IN_LOOPS if times > 1 else times) for n, times in walk(roots)
    )
    return round(sum(slowed))


def weight(node: Node) -> int:
    """The time to compute one node from its sources, roughly, in multiplications."""
    if node.op in (Op.REDUCE, Op.SCATTER):
        return sum(source.size for source in node.sources if source.kind is not Kind.INT)
    if node.op not in OPERATIONS or node.kind is Kind.INT:
        return 0
    return OPERATIONS[node.op].cost * node.size
