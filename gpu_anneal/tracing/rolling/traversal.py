"""Rewriting a graph from its roots down."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from gpu_anneal.graph.node import Node, rebuild

# The position of each node in the order of creation.
CreationTimes = dict[Node, int]


def rewrite(
    roots: Sequence[Node], replace: Callable[[Node], Node], created_at: CreationTimes | None = None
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
