"""Records, which are nodes nested in tuples, lists and tensors, and loops that carry them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Generic, NamedTuple, TypeVar

from gpu_anneal.graph.loops import conditional_loop
from gpu_anneal.graph.node import Node, where

from .tensors import Tensor

Record = TypeVar("Record")


def flattened(record: Any) -> list[Node]:
    """The nodes of a record, in order."""
    if isinstance(record, Node):
        return [record]
    if isinstance(record, Tensor):
        return list(record.parts)
    return [node for item in record for node in flattened(item)]


def rebuilt(like: Record, nodes: Iterable[Node]) -> Record:
    """A record of the same form as another, which undoes `flattened`."""
    remaining = iter(nodes)

    def build(item: Any) -> Any:
        if isinstance(item, Node):
            return next(remaining)
        if isinstance(item, Tensor):
            return item.map(lambda _: next(remaining))
        return getattr(item, "_make", type(item))([build(inner) for inner in item])

    return build(like)


def select(condition: Node, if_true: Record, if_false: Record) -> Record:
    """`where` for records."""
    pairs = zip(flattened(if_true), flattened(if_false), strict=True)
    return rebuilt(if_true, (where(condition, *pair) for pair in pairs))


class Ended(NamedTuple, Generic[Record]):
    """The last state of a loop. It `is_capped` if it would have gone on."""

    state: Record
    iterations: Node
    is_capped: Node


def iterate(
    step: Callable[[Record], Record],
    proceeds: Callable[[Record], Node],
    start: Record,
    cap: int,
    **options: Any,
) -> Ended[Record]:
    """`while proceeds(state): state = step(state)`, as a `conditional_loop` with these options."""

    def on_nodes(carries: list[Node]) -> tuple[Node, list[Node]]:
        updated = step(rebuilt(start, carries))
        return proceeds(updated), flattened(updated)

    end = conditional_loop(on_nodes, proceeds(start), flattened(start), cap, **options)
    return Ended(rebuilt(start, end.finals), end.iterations, end.is_capped)
