"""Rewriting a graph from its roots down."""

from collections.abc import Callable, Mapping, Sequence

from .node import Node, broadcast, in_order, rebuild
from .operations import Op


def rewrite(
    roots: Sequence[Node],
    replace: Callable[[Node], Node],
    created_at: dict[Node, int] | None = None,
) -> list[Node]:
    """Return the graph under `roots` with each node swapped for `replace(node)`.

    It works from the roots down, so it skips nodes that earlier replacements have left unused. A
    replacement may be built from old nodes, which are replaced in turn. New nodes inherit the
    creation times of the old. If the replacements form a cycle, nothing is replaced.
    """
    new: dict[Node, Node] = {}
    waiting: set[Node] = set()
    stack: list[tuple[Node, Node | None]] = [(root, None) for root in roots]
    while stack:
        node, chosen = stack.pop()
        if chosen is not None:
            new[node] = rebuild(chosen, tuple(map(new.__getitem__, chosen.sources)))
            if created_at is not None and node in created_at:
                created_at.setdefault(new[node], created_at[node])
        elif node not in new:
            if node in waiting:
                return list(roots)
            if not node.sources:
                new[node] = node
                continue
            waiting.add(node)
            chosen = replace(node)
            stack.append((node, chosen))
            stack += [(source, None) for source in chosen.sources if source not in new]
    return [new[root] for root in roots]


def replaced(
    roots: Sequence[Node], new: Mapping[Node, Node], created_at: dict[Node, int] | None = None
) -> list[Node]:
    """`rewrite` with a table of replacements."""
    return rewrite(roots, lambda node: new.get(node, node), created_at) if new else list(roots)


def without_surrogates(roots: Sequence[Node]) -> list[Node]:
    """`roots`, without what serves only their derivatives. The bodies of loops stay as they are."""

    def value_of(node: Node) -> Node:
        while node.op is Op.SURROGATE:
            node = broadcast(node.sources[0], node.shape)
        return node

    has_any = any(node.op is Op.SURROGATE for node in in_order(roots))
    return rewrite(roots, value_of) if has_any else list(roots)
