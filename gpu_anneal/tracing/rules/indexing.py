"""Rules for reading and assigning the elements of arrays."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from gpu_anneal.graph.affine import row_major
from gpu_anneal.graph.node import Node, apply, broadcast, equal, ramp, reshape, rows, table, where
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.shapes import full, scatter
from gpu_anneal.tracing.errors import USE_ARRAYS
from gpu_anneal.tracing.recording import ALWAYS, current, refuse
from gpu_anneal.tracing.values.aliases import before_change, link_aliases
from gpu_anneal.tracing.values.complex_powers import note_cast_to_real
from gpu_anneal.tracing.values.conversion import (
    as_array,
    is_symbolic,
    lift,
    parts_as,
    refuse_variable_length,
    writable,
)
from gpu_anneal.tracing.values.memory import Placement, is_vector
from gpu_anneal.tracing.values.narrow_types import require_storable
from gpu_anneal.tracing.values.selection import Positions, Selection
from gpu_anneal.tracing.values.stand_in import (
    BOOL,
    COMPLEX,
    INT,
    Array,
    StandIn,
    rule,
    wrap,
)

from .computed_indices import elements_at, flat_positions, indices_by_axis
from .ufuncs import select


def rearranged(array: Any, move: Callable[[np.ndarray], Any]) -> Any:
    """Trace a NumPy function `move`, such as a transpose, that only rearranges elements.

    The result is a view of `array` if NumPy would return one, and otherwise a copy.
    """
    source = as_array(array)
    return _at(source, _place(source, move))


def _place(array: Array, move: Callable[[np.ndarray], Any]) -> Placement | np.ndarray:
    """Where the result of `move` lies in the array's buffers: a layout, or flat positions."""
    buffers, layout = array.memory()
    return layout.rearranged(move, buffers[0].size) or np.asarray(move(layout.positions()))


def _at(array: Array, place: Placement | np.ndarray) -> Any:
    """The elements at a place in the array's buffers: a view for a layout, and otherwise a copy."""
    buffers, _ = array.memory()
    if isinstance(place, Placement) and place.shape:
        return Array.viewing(buffers, place, array.dtype, array.narrow_type)
    if not is_vector(place.shape):
        # NumPy's advanced indexing chooses an order of its own.
        current().may_have_other_orders = True
    picked = wrap(*(buffer.read(place) for buffer in buffers), dtype=array.dtype)
    picked.int_site, picked.narrow_type = array.int_site, array.narrow_type
    return picked


def _indexed(array: Array, key: Any) -> Placement | np.ndarray:
    """Locate the elements of `array[key]` in the array's buffers, as a layout or positions.

    `key` must not depend on the variables.
    """
    parts = key if isinstance(key, tuple) else (key,)
    if len(parts) <= array.ndim and all(type(part) is int for part in parts):
        _, layout = array.memory()
        for part in parts:
            layout = layout.row(range(layout.shape[0])[part])
        return layout
    # With an ellipsis, NumPy gives a view even of a single element.
    parts = parts if any(part is ... for part in parts) else (*parts, ...)
    return _place(array, lambda positions: positions[parts])


@rule(Array.__iter__)
def _item(array: Array, key: Any) -> Any:
    return _at(array, _indexed(array, key))


@rule(Array.__getitem__)
def get_item(array: Any, key: Any) -> Any:
    """The expression `array[key]`."""
    if not is_symbolic(key):
        return _item(array, key) if array.labels is None else _labelled_item(array, key)
    if isinstance(key := _as_mask(key), tuple) or lift(key).dtype is not BOOL:
        return _look_up(array, key)
    mask = lift(key)
    if mask.shape != array.shape[: mask.ndim] or not mask.shape:
        refuse_variable_length()
    return Selection(array.copy(), mask.truth)


def _labelled_item(column: Array, key: Any) -> Any:
    """`column[key]` for a pandas Series. pandas itself works out which elements are meant."""
    numbers = sys.modules["pandas"].Series(np.arange(len(column)), column.labels)[key]
    picked = _item(column, np.asarray(numbers))
    picked.labels = getattr(numbers, "index", None)
    return picked


def _as_mask(key: Any) -> Any:
    """The mask behind an index that came from `np.where(mask)`, and any other key as it is."""
    inner = key[0] if isinstance(key, tuple) and len(key) == 1 else key
    return wrap(inner.mask) if isinstance(inner, Positions) else inner


@rule(np.flatnonzero)
def _flatnonzero(a: Any) -> Positions:
    mask = as_array(a).ravel()
    return Positions(lift(np.arange(len(mask))), mask.truth)


@rule(np.nonzero)
def _nonzero(a: Any) -> tuple[Positions]:
    if lift(a).ndim != 1:
        refuse("positions that depend on the variables", "index with the mask itself")
    return (_flatnonzero(a),)


@rule(np.add.at)
def _add_at(a: Any, indices: Any, b: Any) -> None:
    target = writable(a)
    positions = np.arange(target.size).reshape(target.shape)[indices]
    terms = broadcast(lift(b).node, positions.shape)
    target += wrap(scatter(target.shape, [(table(positions), terms)]))


@rule(np.ix_)
def _open_mesh(*vectors: Any) -> tuple[Any, ...]:
    def along(axis: int, vector: Any) -> Any:
        vector = lift(vector) if is_symbolic(vector) else np.ix_(vector)[0]
        if vector.dtype is BOOL:
            refuse_variable_length()
        if vector.ndim != 1:
            raise ValueError("a cross index must have one dimension")
        return vector.reshape([-1 if k == axis else 1 for k in range(len(vectors))])

    return tuple(along(*numbered) for numbered in enumerate(vectors))


def _look_up(array: Any, key: Any) -> Any:
    """`array[key]` for integers that depend on the variables. An index out of range gives NaN."""
    if getattr(array, "labels", None) is not None:
        refuse("a label that depends on the variables", USE_ARRAYS)
    source = lift(array)
    indices = indices_by_axis(source.shape, key)
    picked = wrap(*(elements_at(part, indices) for part in source.parts), dtype=source.dtype)
    picked.narrow_type = source.narrow_type
    parts = key if isinstance(key, tuple) else (key,)
    if picked.shape and not any(np.shape(part) for part in parts if not isinstance(part, list)):
        # NumPy would give a view.
        link_aliases(picked, [array], _look_up)
    if len(parts) > 1 and not is_vector(picked.shape):
        current().may_have_other_orders = True
    return picked


def rows_at(array: Any, positions: Node) -> Any:
    """`array[positions]`, for a node of whole numbers that are known to be in range."""
    source, which = lift(array), apply(Op.REAL_TO_INT, positions)
    picked = wrap(*(rows(part, which) for part in source.parts), dtype=source.dtype)
    picked.narrow_type = source.narrow_type
    return picked


@rule(Array.__setitem__)
def set_item(array: Array, key: Any, value: Any) -> None:
    """The statement `array[key] = value`, which takes effect only where the guard holds."""
    if array.labels is not None and key is not ... and not is_symbolic(key):
        refuse("assignment into a pandas column", USE_ARRAYS)
    if is_symbolic(key):
        key, value = ..., _after_assignment(array, _as_mask(key), value)
    value = lift(value)
    buffers, _ = array.memory()
    before_change(buffers[0])
    if array.int_site is not None and value.dtype.kind not in "bi":
        # An array of integers would truncate the value.
        current().require_fork(array.int_site)
    place, guard = _indexed(array, key), current().guard
    if array.dtype is not COMPLEX:
        note_cast_to_real(value)
    for buffer, part in zip(buffers, parts_as(value, array.dtype), strict=True):
        if array.narrow_type is not None:
            require_storable(part, array.narrow_type)
        extra = len(part.shape) - len(place.shape)
        if extra > 0 and set(part.shape[:extra]) == {1}:
            part = reshape(part, part.shape[extra:])
        if guard is not ALWAYS and guard is not buffer.guard:
            part = where(guard, part, buffer.read(place))
        if part.shape not in ((), place.shape):
            part = broadcast(part, place.shape)
        buffer.write(place, wrap(part).parts[0])


def _after_assignment(array: Array, key: Any, value: Any) -> Any:
    """The whole array after an assignment at a key that depends on the variables."""
    if isinstance(key, tuple) or (lift(key).dtype is INT and lift(key).shape):
        return _with_elements(array, key, lift(value))
    index = lift(key)
    if index.dtype is INT and not index.shape:
        numbers = np.arange(len(array))
        index = lift(_look_up(numbers, index) == numbers)
    elif (
        isinstance(value, Selection)
        and value.mask is index.truth
        and value.whole.shape == array.shape
    ):
        value = value.whole
    elif index.dtype is not BOOL or lift(value).ndim > array.ndim - index.ndim:
        refuse_variable_length()
    if index.shape != array.shape[: index.ndim]:
        raise IndexError("the mask does not match the array")
    return select(index.reshape(index.shape + (1,) * (array.ndim - index.ndim)), value, array)


def _with_elements(array: Array, key: Any, value: StandIn) -> Any:
    """The whole array after an assignment at several indices. If one repeats, the last wins."""
    indices = indices_by_axis(array.shape, key)
    positions = flat_positions(0, row_major(array.shape), indices)
    if value.size == 1:
        writes = scatter(array.shape, [(positions, full(positions.shape, 1.0))])
        return select(wrap(writes > 0.0), value.reshape(()), array)
    places = ramp((*array.shape, positions.size), 0, (*row_major(array.shape), 0))
    turns = apply(Op.INT_TO_REAL, ramp((positions.size,)))
    last = where(equal(places, reshape(positions, turns.shape)), turns, -1.0).max(-1)
    written = rows_at(np.broadcast_to(value, positions.shape).ravel(), apply(Op.LARGER, last, 0.0))
    return select(wrap(last >= 0.0), written, array)
