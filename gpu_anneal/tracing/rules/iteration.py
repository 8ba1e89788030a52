"""Loop nodes for rules: `graph.loops.scan` on stand-ins."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from gpu_anneal.graph.loops import scan
from gpu_anneal.graph.node import Node
from gpu_anneal.tracing.values.conversion import lift
from gpu_anneal.tracing.values.stand_in import StandIn, wrap

_LONGEST_UNROLLED = 3

Step = Callable[..., tuple[Sequence[Any], Sequence[Any]]]


def iterate(step: Step, state: Sequence[Any], arrays: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """Run `state, emitted = step(*state, *rows)` for each row of `arrays`, as one loop node.

    The state must keep its shapes and types. Returns the last state, and the emitted values stacked
    along a new first axis.
    """
    starts, columns = [lift(item) for item in state], [lift(item) for item in arrays]
    emitted: list[Any] = []
    if (length := columns[0].shape[0]) <= _LONGEST_UNROLLED:
        for rows in zip(*columns, strict=True):
            starts, results = step(*starts, *rows)  # type: ignore[assignment]
            emitted.append(results)
        return list(starts), [lift(results) for results in zip(*emitted, strict=True)]

    def on_nodes(carries: list[Node], rows: list[Node]) -> tuple[list[Node], list[Node]]:
        updated, results = step(*_grouped(carries, starts), *_grouped(rows, columns))
        emitted.extend(results)
        return _flattened(updated), _flattened(results)

    ends, stacks = scan(on_nodes, _flattened(starts), _flattened(columns), length)
    return _grouped(ends, starts), _grouped(stacks, emitted)


def _flattened(values: Iterable[StandIn]) -> list[Node]:
    return [part for value in values for part in value.parts]


def _grouped(nodes: Iterable[Node], like: Iterable[StandIn]) -> list[Any]:
    """Wrap a flat list of nodes as stand-ins with the types of `like`, undoing `_flattened`."""
    remaining = iter(nodes)
    return [wrap(*(next(remaining) for _ in value.parts), dtype=value.dtype) for value in like]
