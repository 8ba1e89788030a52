"""Loops and subroutines over tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

from gpu_anneal.graph.loops import scan, subroutine
from gpu_anneal.graph.node import Node, in_order, substitute, symbol
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.shapes import stack

from .tensors import Tensor

Function = TypeVar("Function", bound=Callable[..., Any])

# A loop of up to so many iterations is written out, and its masks then cost nothing.
_LONGEST_UNROLLED = 4
_MOST_CACHED_SHAPES = 32
# Many calls of a graph this small are better turned into array operations than into a loop.
_MOST_INLINE_NODES = 220


def routine(function: Function) -> Function:
    """Build a function's graph once for each shape, as a `subroutine` unless it is small.

    Its positional arguments are tensors or nodes, and its keywords are settings. It returns a
    tensor or a node, or a tuple of them.
    """

    @lru_cache(_MOST_CACHED_SHAPES)
    def template(signature: tuple[Any, ...], **settings: Any) -> tuple[list[Node], list[Node], Any]:
        arguments = [
            Tensor(*(symbol(shape) for _ in range(parts))) if parts else symbol(shape)
            for shape, parts in signature
        ]
        symbols, example = flattened(arguments), function(*arguments, **settings)
        results = flattened(example if isinstance(example, tuple) else [example])
        nodes = in_order(results)
        if len(nodes) > _MOST_INLINE_NODES or any(node.op is Op.LOOP for node in nodes):
            inline = results
            results = subroutine(
                lambda *rows: substitute(inline, dict(zip(symbols, rows, strict=True))), *symbols
            )
        return symbols, results, example

    @wraps(function)
    def call(*arguments: Tensor | Node, **settings: Any) -> Any:
        signature = tuple(
            (each.shape, len(each.parts) if isinstance(each, Tensor) else 0) for each in arguments
        )
        symbols, results, example = template(signature, **settings)
        found = substitute(results, dict(zip(symbols, flattened(arguments), strict=True)))
        if isinstance(example, tuple):
            return tuple(grouped(found, example))
        return grouped(found, [example])[0]

    return cast(Function, call)


def fold(
    step: Callable[..., tuple[Sequence[Any], Sequence[Any]]],
    state: Sequence[Any],
    arrays: Sequence[Any],
    may_unroll: bool = True,
) -> tuple[list[Any], list[Any]]:
    """`scan` for tensors and nodes: `state, emitted = step(*state, *rows)` for each row."""
    length = arrays[0].shape[0]
    if may_unroll and length <= _LONGEST_UNROLLED:
        collected = []
        for k in range(length):
            state, emitted = step(*state, *(array[k] for array in arrays))
            collected.append(flattened(emitted))
        return list(state), grouped(map(stack, zip(*collected, strict=True)), emitted)

    examples: list[Any] = []

    def on_nodes(carries: list[Node], rows: list[Node]) -> tuple[list[Node], list[Node]]:
        updated, emitted = step(*grouped(carries, state), *grouped(rows, arrays))
        examples.extend(emitted)
        return flattened(updated), flattened(emitted)

    finals, stacks = scan(on_nodes, flattened(state), flattened(arrays), length)
    return grouped(finals, state), grouped(stacks, examples)


def flattened(values: Iterable[Tensor | Node]) -> list[Node]:
    """The nodes of some tensors and nodes."""
    return [
        part for each in values for part in (each.parts if isinstance(each, Tensor) else [each])
    ]


def grouped(nodes: Iterable[Node], like: Iterable[Tensor | Node]) -> list[Any]:
    """Undo `flattened`: group nodes as those of `like` are."""
    rest = iter(nodes)
    return [
        Tensor(*(next(rest) for _ in each.parts)) if isinstance(each, Tensor) else next(rest)
        for each in like
    ]
