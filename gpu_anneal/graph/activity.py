"""Activity analysis: the nodes through which a derivative flows, inside loops too.

See Hascoët, Naumann and Pascual, "'To be recorded' analysis in reverse-mode automatic
differentiation" (2005), whose words are *varied* and *useful*.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from .cost import walk
from .loops import Body
from .node import Node, in_order
from .operations import Op

# These are linear in all their real operands together.
_LINEAR = (Op.ADD, Op.SUBTRACT, Op.NEGATIVE, Op.WHERE, Op.GATHER, Op.SCATTER, Op.CONCATENATE)


def differentiated_sources(node: Node) -> tuple[Node, ...]:
    """The sources that a node's derivative comes from."""
    return node.sources[1:] if node.op is Op.SURROGATE else node.sources


def differentiated_order(roots: Iterable[Node]) -> list[Node]:
    """Like `in_order`, but without what only gives a `SURROGATE` its value."""
    return in_order(roots, sources_of=differentiated_sources)


def varied(inputs: Iterable[Node], order: Sequence[Node]) -> set[Node]:
    """`inputs`, and the nodes of a `differentiated_order` that change with them, unless frozen."""
    found = set(inputs)
    inside: dict[Node, set[Node]] = {}
    for node in order:
        if found.isdisjoint(differentiated_sources(node)):
            continue
        if node.op is Op.LOOP:
            inside[node] = varied_in_body(node, found)
        elif node.op is Op.OUTPUT and node.sources[0] in inside:
            (loop,) = node.sources
            if loop.arg.inside(*node.arg) not in inside[loop]:
                continue
        found.add(node)
    return found


def varied_in_body(loop: Node, outside: set[Node]) -> set[Node]:
    """The nodes of a loop's body that are `varied` in some iteration, if those `outside` are."""
    body: Body = loop.arg
    order = differentiated_order(body.results)
    pairs = zip(body.inputs, loop.sources, strict=True)
    inputs = {symbol for symbol, source in pairs if source in outside}
    while True:
        found = varied(inputs, order)
        carried = {old for old, new in zip(body.carries, body.updated, strict=True) if new in found}
        if carried <= inputs:
            return found
        inputs |= carried


def walk_varied(roots: Sequence[Node], inputs: Iterable[Node]) -> Iterator[tuple[Node, set[Node]]]:
    """Every node that passes a derivative to `roots`, each with the varied nodes around it."""
    order = differentiated_order(roots)
    found = varied(inputs, order)
    for node in order:
        if node in found:
            yield node, found
            if node.op is Op.LOOP:
                yield from walk_varied(node.arg.results, varied_in_body(node, found))


def is_affine(value: Node, point: Node) -> bool:
    """Whether the operations of `value` show that it is linear in `point`, but for a constant."""
    if any(node.op is Op.SURROGATE for node, _ in walk([value])):
        return False
    return all(
        _is_linear(node, [source in found for source in node.sources])
        for node, found in walk_varied([value], [point])
    )


def _is_linear(node: Node, is_varied: list[bool]) -> bool:
    if node.op is Op.MULTIPLY:
        return not all(is_varied)
    if node.op is Op.DIVIDE:
        return not is_varied[1]
    if node.op is Op.REDUCE:
        return node.arg[0] is Op.ADD
    # The body of a loop, over its symbols, is judged by its own nodes.
    return node.op in (*_LINEAR, Op.LOOP, Op.OUTPUT, Op.SYMBOL)
