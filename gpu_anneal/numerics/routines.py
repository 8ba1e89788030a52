"""Loops and subroutines over tensors."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

from gpu_anneal.graph.loops import scan, subroutine
from gpu_anneal.graph.node import Node, in_order, reshape, substitute, symbol
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.shapes import stack

from .records import flattened, rebuilt
from .tensors import Tensor

Function = TypeVar("Function", bound=Callable[..., Any])

# A loop of up to so many iterations is written out, and its masks then cost nothing.
_LONGEST_UNROLLED = 4
_MOST_CACHED_SHAPES = 32
# Many calls of a graph this small are better turned into array operations than into a loop.
_MOST_INLINE_NODES = 220
# A longer stack stays an array, as the interpreter would take long over such a loop.
_LONGEST_LOOPED_STACK = 16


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
        results = flattened(example)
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
        return rebuilt(example, found)

    return cast(Function, call)


def matrix_by_matrix(function: Function) -> Function:
    """Make a function of a stack of matrices loop over a short one, which a kernel would write out.

    The stack is its first argument, and it returns what a `routine` may.
    """

    @wraps(function)
    def call(matrices: Tensor, *others: Any, **settings: Any) -> Any:
        stack_shape, square = matrices.shape[:-2], matrices.shape[-2:]
        if not 1 < math.prod(stack_shape) <= _LONGEST_LOOPED_STACK:
            return function(matrices, *others, **settings)
        examples = []

        def step(matrix: Tensor) -> Any:
            examples.append(function(matrix, *others, **settings))
            return [], flattened(examples[0])

        rows = matrices.map(lambda part: reshape(part, (math.prod(stack_shape), *square)))
        _, stacks = fold(step, [], [rows], may_unroll=False)
        return rebuilt(examples[0], [reshape(s, stack_shape + s.shape[1:]) for s in stacks])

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
        return list(state), rebuilt(list(emitted), map(stack, zip(*collected, strict=True)))

    examples: list[Any] = []

    def on_nodes(carries: list[Node], rows: list[Node]) -> tuple[list[Node], list[Node]]:
        updated, emitted = step(*rebuilt(list(state), carries), *rebuilt(list(arrays), rows))
        examples.extend(emitted)
        return flattened(updated), flattened(emitted)

    finals, stacks = scan(on_nodes, flattened(state), flattened(arrays), length)
    return rebuilt(list(state), finals), rebuilt(list(examples), stacks)
