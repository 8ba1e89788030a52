"""Indices that depend on the variables: which elements a key with such indices stands for.

A look-up becomes one gather from the array that holds the numbers, even if it is written in several
steps, as `B[p][:, p]` is. So each element's graph shows the few variables that it depends on.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpu_anneal.graph.node import (
    Node,
    Shape,
    apply,
    as_ramp,
    broadcast,
    clamp,
    gather,
    in_order,
    ramp,
    reduce,
    reshape,
    table,
    where,
)
from gpu_anneal.graph.operations import Kind, Op
from gpu_anneal.tracing.recording import current
from gpu_anneal.tracing.values.conversion import is_symbolic, lift, refuse_variable_length
from gpu_anneal.tracing.values.narrow_types import range_of
from gpu_anneal.tracing.values.stand_in import BOOL, INT, require_known_booleans

# From finite numbers these never make NaN.
_NEVER_NAN = {Op.SYMBOL, Op.CONSTANT, Op.DATA, Op.GATHER, Op.CONCATENATE, Op.WHERE}
_NEVER_NAN |= {Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.NEGATIVE}


def indices_by_axis(shape: Shape, key: Any) -> list[Node]:
    """For each axis of an array, the index along it of every element of `array[key]`.

    The nodes all have the shape of the result. An index out of range makes the function NaN.
    """
    parts = _spelt_out(shape, key)
    advanced = [k for k, part in enumerate(parts) if isinstance(part, Node)]
    common = np.broadcast_shapes(*(parts[k].shape for k in advanced))
    # NumPy puts the axes of index arrays first, unless the arrays stand next to each other.
    is_adjacent = advanced[-1] - advanced[0] < len(advanced)
    others = [part for part in parts if part is None or isinstance(part, range)]
    first = sum(part is not ... for part in parts[: advanced[0]]) if is_adjacent else 0
    lengths = [1 if part is None else len(part) for part in others]
    result = (*lengths[:first], *common, *lengths[first:])
    places = iter([*range(first), *range(first + len(common), len(result))])

    indices = []
    for part in parts:
        if isinstance(part, Node):
            padding = (1,) * (len(lengths) - first) if part.shape else ()
            indices.append(broadcast(reshape(part, part.shape + padding), result))
        elif part is not ...:
            place = next(places)
            if part is not None:
                strides = [part.step * (axis == place) for axis in range(len(result))]
                indices.append(ramp(result, part.start, strides))
    return indices


def _spelt_out(shape: Shape, key: Any) -> list[Any]:
    """The parts of a key, with a range or a node of valid indices for each axis.

    `None` and the ellipsis stay, as they decide where the axes of the result go.
    """
    parts: list[Any] = []
    for part in key if isinstance(key, tuple) else (key,):
        is_mask = not is_symbolic(part) and np.iterable(part) and np.asarray(part).dtype == bool
        parts += np.nonzero(part) if is_mask else [part]
    left_out = len(shape) - sum(part is not None and part is not ... for part in parts)
    if left_out < 0:
        raise IndexError("too many indices for the array")
    at = next((k for k, part in enumerate(parts) if part is ...), len(parts))
    parts[at:at] = [slice(None)] * left_out
    lengths = iter(shape)
    return [part if part is None or part is ... else _valid(part, next(lengths)) for part in parts]


def _valid(part: Any, length: int) -> range | Node:
    """One part of a key, with its negative indices counted from the end."""
    if isinstance(part, slice):
        return range(length)[part]
    if not is_symbolic(part) and not isinstance(part, bool | np.bool_):
        return table(np.asarray(np.arange(length)[np.asarray(part)]))
    index = lift(part)
    require_known_booleans([index])
    if index.dtype is BOOL:
        refuse_variable_length()
    if index.dtype is not INT:
        raise IndexError("only integers are valid indices")
    node = index.node
    if not _lies_within(node, length):
        inside = (node >= -length) & (node < length)
        current().raises((IndexError,), ~reduce(Op.LOGICAL_AND, inside))
        node = where(node < 0.0, node + length, node)
    # Even so, a chain that idles may compute on any numbers.
    return apply(Op.REAL_TO_INT, clamp(node, 0.0, length - 1.0))


def _lies_within(index: Node, length: int) -> bool:
    """Whether an index is certain to be from 0 to `length - 1`, at every point of the box."""
    low, high = range_of(index)
    if not 0 <= low <= high < length:
        return False
    return all(
        node.op in _NEVER_NAN
        and range_of(node).magnitude < np.inf
        and (node.op is not Op.DATA or np.isfinite(node.arg.values).all())
        and (node.op is not Op.CONSTANT or np.isfinite(node.arg))
        for node in in_order([index], lambda node: node.kind is not Kind.REAL)
    )


def elements_at(array: Node, indices: Sequence[Node]) -> Node:
    """The elements of an array at one index for each axis, read from where the array has them."""
    shape = indices[0].shape
    if not array.shape:
        return broadcast(array, shape)
    if array.op is Op.GATHER:
        return gather(array.sources[0], elements_at(array.sources[1], indices))
    if array.op is Op.RAMP:
        return flat_positions(array.arg[0], array.arg[1], indices)
    if array.kind is Kind.INT and array.op in (Op.ADD, Op.MULTIPLY):
        return apply(array.op, *(elements_at(source, indices) for source in array.sources))
    return gather(array, elements_at(ramp(array.shape), indices))


def flat_positions(offset: int, strides: Sequence[int], indices: Sequence[Node]) -> Node:
    """`offset + strides @ indices`, with all that is evenly spaced in one ramp."""
    shape = indices[0].shape
    steps, computed = np.zeros(len(shape), int), []
    for stride, index in zip(strides, indices, strict=True):
        if (strided := as_ramp(index)) is not None:
            offset, steps = offset + stride * strided[0], steps + stride * np.array(strided[1], int)
        elif stride:
            computed.append(index * stride)
    known = ramp(shape, offset, steps.tolist()) if steps.any() or not computed else ramp((), offset)
    return sum(computed, known)
