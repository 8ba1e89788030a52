"""Rules that create arrays, or rearrange and join their elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from gpu_anneal.graph.node import broadcast, gather, table
from gpu_anneal.graph.shapes import concatenate, full
from gpu_anneal.tracing.recording import current, refuse
from gpu_anneal.tracing.values.aliases import link_aliases
from gpu_anneal.tracing.values.complex_powers import note_cast_to_real
from gpu_anneal.tracing.values.conversion import (
    as_array,
    common_dtype,
    is_symbolic,
    lift,
    parts_as,
    stand_in_dtype,
    writable,
)
from gpu_anneal.tracing.values.memory import is_vector
from gpu_anneal.tracing.values.narrow_types import promoted_type, require_fits
from gpu_anneal.tracing.values.stand_in import (
    COMPLEX,
    FLOAT,
    RULES,
    Array,
    StandIn,
    narrow_or_none,
    rule,
    wrap,
)

from .indexing import rearranged


@rule(np.array)
def array(
    object: Any, dtype: Any = None, *, copy: bool | None = True, order: Any = "K", ndmin: int = 0
) -> Any:
    """The rule for `np.array`, which also does every cast."""
    value = as_array(given := lift(object))
    wanted = value.dtype if dtype is None else stand_in_dtype(dtype)
    narrow = value.narrow_type if dtype is None else narrow_or_none(np.dtype(dtype))
    if order != "K":
        if not copy:
            refuse("order= without a copy", "use np.ascontiguousarray or .copy()")
        current().may_have_other_orders = True
    if dtype is not None and wanted is not COMPLEX:
        note_cast_to_real(given)
    same_type = wanted is value.dtype and narrow == value.narrow_type
    if copy or not same_type or value.labels is not None:
        source, value = value, Array(parts_as(value, wanted), wanted)
        value.int_site = source.int_site if dtype is None else None
        value.narrow_type = narrow
        if narrow is not None and not same_type:
            require_fits(value.node, narrow)
    return value[(None,) * (ndmin - value.ndim)] if ndmin > value.ndim else value


def as_ndarray(value: Any) -> Any:
    """An operand as an array without pandas' labels, so that its sums do not skip NaN."""
    return array(value, copy=None)


def in_double(value: Any) -> Any:
    """Convert an operand to a float64 or complex128 array, as many library routines do first."""
    values = as_ndarray(value)
    return array(values, COMPLEX if values.dtype is COMPLEX else FLOAT, copy=None)


@rule(np.asarray, np.asanyarray)
def _asarray(a: Any, dtype: Any = None) -> Any:
    return array(a, dtype, copy=None)


@rule(np.ascontiguousarray)
def _ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    values = array(a, dtype, copy=None, ndmin=1)
    return _reshape(np.ravel, values).reshape(values.shape)


@rule(np.copy)
def _copy(a: Any) -> Any:
    value = lift(a)
    copied = array(value) if isinstance(value, Array) else wrap(*value.parts, dtype=value.dtype)
    copied.labels, copied.narrow_type = value.labels, value.narrow_type
    return copied


@rule(np.fromiter)
def _fromiter(iter: Any, dtype: Any, count: int = -1) -> Any:
    return array(list(iter)[: None if count < 0 else count], dtype)


@rule(np.full)
def filled(shape: Any, fill_value: Any, dtype: Any = None) -> Array:
    """The rule for `np.full`."""
    value = array(fill_value, dtype)
    extents = np.broadcast_shapes(shape)
    result = Array(tuple(broadcast(part, extents) for part in value.parts), value.dtype)
    result.int_site, result.narrow_type = value.int_site, value.narrow_type
    return result


@rule(np.full_like)
def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Array:
    like = lift(a)
    result = filled(
        like.shape if shape is None else shape, fill_value, dtype or like.narrow_type or like.dtype
    )
    result.int_site = like.int_site if dtype is None else None
    return result


def _like(fill_value: float, a: Any, dtype: Any = None, *, shape: Any = None) -> Array:
    return _full_like(a, fill_value, dtype, shape=shape)


RULES[np.zeros_like] = RULES[np.empty_like] = partial(_like, 0.0)
RULES[np.ones_like] = partial(_like, 1.0)
RULES[np.shape] = lambda a: lift(a).shape
RULES[np.ndim] = lambda a: lift(a).ndim
RULES[np.size] = lambda a, axis=None: lift(a).size if axis is None else lift(a).shape[axis]
RULES[np.isscalar] = lambda element: type(element) is StandIn
RULES[np.iterable] = lambda y: bool(lift(y).shape)
RULES[np.iscomplexobj] = lambda x: lift(x).dtype is COMPLEX
RULES[np.isrealobj] = lambda x: lift(x).dtype is not COMPLEX
for _scalar_type in (np.float64, np.complex128, np.int64, np.int32, np.bool_):
    RULES[_scalar_type] = partial(lambda dtype, value: array(value, dtype)[()], _scalar_type)


def _of_shape(function: Any, arr: Any, *settings: Any, **options: Any) -> Any:
    """The rule for a function that looks only at the shape of its first argument."""
    return function(np.empty(lift(arr).shape, bool), *settings, **options)


_function: Any
for _function in (np.diag_indices_from, np.triu_indices_from, np.tril_indices_from):
    RULES[_function] = partial(_of_shape, _function)


def _require_known(function: Any, *settings: Any) -> None:
    if is_symbolic(settings):
        refuse(f"{function.__name__} with settings that depend on the variables")


def _move(function: Any, first: Any, *settings: Any, **options: Any) -> Any:
    """The rule for a function that only rearranges the elements of its first argument."""
    _require_known(function, *settings, *options.values())
    if any(type(item) is str and item in "KA" for item in (*settings, *options.values())):
        refuse("an order that depends on the layout in memory", 'use order="C" or "F"')
    return rearranged(first, lambda positions: function(positions, *settings, **options))


def _reshape(function: Any, a: Any, *settings: Any, **options: Any) -> Any:
    """`np.reshape` or `np.ravel`, which give a view or a copy depending on the order in memory."""
    source = as_array(a)
    result = _move(function, source, *settings, **options)
    (buffer, *_), layout = source.memory()
    always_a_view = function is np.reshape and is_vector(layout.shape)
    if buffer.order_is_known or always_a_view or not result.shape:
        return result
    # A copy is right either way, for as long as only one of the two arrays is used after a change.
    copied = array(result)
    link_aliases(copied, [source], _reshape)
    return copied


RULES[np.reshape], RULES[np.ravel] = partial(_reshape, np.reshape), partial(_reshape, np.ravel)

for _function in (
    *(np.transpose, np.swapaxes, np.moveaxis, np.squeeze, np.expand_dims),
    *(np.broadcast_to, np.flip, np.fliplr, np.flipud, np.rot90, np.roll, np.tile, np.repeat),
    *(np.diagonal, np.delete, np.resize, np.compress, np.fft.fftshift, np.fft.ifftshift),
    *(np.atleast_1d, np.atleast_2d, np.atleast_3d, np.lib.stride_tricks.sliding_window_view),
):
    RULES[_function] = partial(_move, _function)


@rule(np.take)
def _take(a: Any, indices: Any, axis: int | None = None, **options: Any) -> Any:
    if is_symbolic(indices) and not options:
        source = as_array(a).ravel() if axis is None else as_array(a)
        return source[(slice(None),) * range(source.ndim)[axis or 0] + (indices,)]
    return _move(np.take, a, indices, axis, **options)


def _split(function: Any, ary: Any, *settings: Any, **options: Any) -> list[Any]:
    _require_known(function, *settings, *options.values())

    def piece(number: int, positions: np.ndarray) -> np.ndarray:
        return function(positions, *settings, **options)[number]

    count = len(function(np.empty(lift(ary).shape, np.int8), *settings, **options))
    return [rearranged(ary, partial(piece, number)) for number in range(count)]


for _function in (np.split, np.array_split, np.hsplit, np.vsplit):
    RULES[_function] = partial(_split, _function)


def joined(operands: Sequence[Any], join: Callable[..., Any]) -> Any:
    """Trace a NumPy function, such as `concatenate`, that only copies elements or adds zeros.

    `join` is called with each operand replaced by an array that numbers its elements, so its result
    says where each element goes. The numbers count from 1, and 0 stands for an added zero.
    """
    values = [lift(operand) for operand in operands]
    dtype = common_dtype(values)
    starts = np.cumsum([1, *(value.size for value in values)])
    numbered = [
        np.arange(start, start + value.size).reshape(value.shape)
        for start, value in zip(starts, values, strict=False)
    ]
    positions = np.asarray(join(*numbered))
    columns = list(zip(*(parts_as(value, dtype) for value in values), strict=True))
    if positions.all():
        positions = positions - 1
    else:
        columns = [(full((), 0, column[0].kind), *column) for column in columns]
    picked = wrap(*(gather(concatenate(part), table(positions)) for part in columns), dtype=dtype)
    picked.narrow_type = promoted_type(values, weak=False)
    return picked


def _join(function: Any, arrays: Any, *settings: Any, **options: Any) -> Any:
    return joined(list(arrays), lambda *numbered: function(numbered, *settings, **options))


for _function in (np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack):
    RULES[_function] = partial(_join, _function)


def _with_zeros(function: Any, first: Any, *settings: Any, **options: Any) -> Any:
    """The rule for a function that surrounds elements of its first argument with zeros."""
    return joined([first], lambda numbered: function(numbered, *settings, **options))


for _function in (np.diagflat, np.triu, np.tril):
    RULES[_function] = partial(_with_zeros, _function)


@rule(np.diag)
def _diag(v: Any, k: int = 0) -> Any:
    return (_move if lift(v).ndim == 2 else _with_zeros)(np.diag, v, k)


@rule(np.asarray_chkfinite)
def _asarray_if_finite(a: Any, dtype: Any = None) -> Any:
    values = _asarray(a, dtype)
    current().raises((ValueError,), ~np.isfinite(values).all().truth)
    return values


@rule(np.append)
def _append(arr: Any, values: Any, axis: int | None = None) -> Any:
    return joined([arr, values], partial(np.append, axis=axis))


@rule(np.insert)
def _insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Any:
    inserted = array(values, lift(arr).dtype)
    return joined([arr, inserted], lambda old, new: np.insert(old, obj, new, axis))


@rule(np.pad)
def _pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Any:
    if mode in ("edge", "wrap", "reflect", "symmetric"):
        return _move(np.pad, array, pad_width, mode)
    if mode != "constant":
        refuse(f"np.pad with mode {mode!r}")
    border = _asarray(constant_values, lift(array).dtype)
    return joined([array, border], lambda old, new: np.pad(old, pad_width, constant_values=new))


@rule(np.block)
def _block(arrays: Any) -> Any:
    def leaves(item: Any) -> list[Any]:
        return [leaf for part in item for leaf in leaves(part)] if type(item) is list else [item]

    def nested(item: Any, numbered: Any) -> Any:
        return [nested(part, numbered) for part in item] if type(item) is list else next(numbered)

    return joined(leaves(arrays), lambda *numbered: np.block(nested(arrays, iter(numbered))))


def join_by_index(joiner: Any, key: Any) -> Any:
    """The expression `np.r_[key]` or `np.c_[key]`."""
    items = key if isinstance(key, tuple) else (key,)
    operands = [np.r_[item] if isinstance(item, slice) else item for item in items]
    return joined(operands, lambda *numbered: joiner[numbered])


@rule(np.meshgrid)
def _meshgrid(*xi: Any, indexing: Any = "xy", sparse: bool = False) -> tuple[Any, ...]:
    def grid(number: int, positions: np.ndarray) -> np.ndarray:
        axes = [positions if k == number else np.empty(lift(x).size) for k, x in enumerate(xi)]
        return np.meshgrid(*axes, indexing=indexing, sparse=sparse, copy=False)[number]

    return tuple(array(rearranged(x, partial(grid, number))) for number, x in enumerate(xi))


@rule(np.broadcast_arrays)
def _broadcast_arrays(*args: Any) -> tuple[Any, ...]:
    shape = np.broadcast_shapes(*(lift(arg).shape for arg in args))
    return tuple(_move(np.broadcast_to, arg, shape) for arg in args)


@rule(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: int = -1) -> Any:
    values = as_array(arr)
    if not is_symbolic(indices):
        return _move(np.take_along_axis, values, indices, axis)
    key: list[Any] = list(np.indices(values.shape, sparse=True))
    key[axis] = indices
    return values[tuple(key)]


@rule(np.fill_diagonal)
def _fill_diagonal(a: Any, val: Any) -> None:
    target = writable(a)
    target[np.diag_indices(min(target.shape), target.ndim)] = val


@rule(np.copyto)
def _copyto(dst: Any, src: Any) -> None:
    writable(dst)[...] = src
