"""Rules for reductions and running totals along axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpu_anneal.graph.node import Node, reshape
from gpu_anneal.graph.operations import IDENTITIES, Op
from gpu_anneal.graph.shapes import full
from gpu_anneal.tracing.errors import USE_ARRAYS
from gpu_anneal.tracing.ranges import reduced
from gpu_anneal.tracing.recording import current, refuse
from gpu_anneal.tracing.values.complex_powers import note_made_real
from gpu_anneal.tracing.values.conversion import as_array, lift, parts_as, refuse_variable_length
from gpu_anneal.tracing.values.narrow_types import (
    promoted_type,
    refuse_narrow_floats,
    require_exact,
)
from gpu_anneal.tracing.values.selection import Selection
from gpu_anneal.tracing.values.stand_in import BOOL, COMPLEX, FLOAT, INT, RULES, rule, wrap

from .blocking import reduce_in_blocks
from .tensors import fold_rows
from .ufuncs import elementwise, select

# Up to this length, a running total is a masked sum, which needs no sequential loop.
_LONGEST_MASKED_TOTAL = 16
_EXTREMES = (Op.MAXIMUM, Op.MINIMUM)


def _values_and_mask(
    a: Any, axis: Any, mask: Any = True, skip_nan: bool = False
) -> tuple[Any, Any]:
    """The elements of an operand, and a mask of those that take part, or True for all."""
    if isinstance(a, Selection):
        if axis is not None or mask is not True:
            refuse_variable_length()
        a, mask = a.whole, a.broadcast_mask()
    values: Any = lift(a)
    # pandas leaves out NaN.
    if skip_nan or values.labels is not None:
        mask = ~np.isnan(values) & mask
    return values, mask


def _reduce(op: Op, values: Any, mask: Any, axis: Any, keepdims: bool) -> Any:
    """Combine the elements that `mask` selects along `axis`."""
    logical = op in (Op.LOGICAL_AND, Op.LOGICAL_OR)
    dtype = BOOL if logical else INT if values.dtype is BOOL else values.dtype
    narrow = _narrow_type_of_result(op, values)
    if mask is not True:
        values = select(mask, values, IDENTITIES[op])
    if values.dtype is COMPLEX and op == Op.MULTIPLY and values.ndim == 1:
        return math.prod(values)
    if logical:
        parts: tuple[Node, ...] = (values.truth,)
    else:
        parts = values.parts if op == Op.ADD and values.dtype is COMPLEX else (values.node,)
    axes = _axes(axis, values.ndim)
    results = [reduce_in_blocks(op, part, axes) for part in parts]
    if dtype is INT:
        _bound_totals(op, parts[0], math.prod(values.shape[k] for k in axes), results[0])
    if keepdims:
        shape = tuple(1 if k in axes else extent for k, extent in enumerate(values.shape))
        results = [reshape(result, shape) for result in results]
    result = wrap(*results, dtype=dtype)
    result.narrow_type, result.int_site = narrow, values.int_site if dtype is FLOAT else None
    return result


def _narrow_type_of_result(op: Op, values: Any) -> np.dtype | None:
    """NumPy's type of a reduction, if it is a narrow one. Refuses totals of narrow floats."""
    narrow = values.narrow_type
    if narrow is None or op in _EXTREMES:
        return narrow
    if op not in (Op.ADD, Op.MULTIPLY):
        return None
    if narrow.kind in "fc":
        refuse_narrow_floats(narrow)
    # Signed integers are added up as int64, and unsigned ones as uint64, which wraps below zero.
    return np.dtype(np.uint64) if narrow.kind == "u" else None


def _bound_totals(op: Op, integers: Node, count: int, totals: Node) -> None:
    """Record the range of totals of up to `count` integers, and refuse it if it is too wide."""
    if (ranges := current().context.ranges) is not None:
        interval = reduced(op, ranges.of(integers), count)
        require_exact(interval)
        ranges.declare(totals, interval)


def _axes(axis: Any, rank: int) -> tuple[int, ...]:
    return np.lib.array_utils.normalize_axis_tuple(range(rank) if axis is None else axis, rank)


def _in_type(values: Any, dtype: Any) -> Any:
    """The operand or the result of a reduction, in the type that its `dtype=` asks for."""
    if dtype is None:
        return values
    cast = values.astype(dtype)
    return cast if cast.shape else cast[()]


def _require_no_output(out: Any) -> None:
    if out is not None:
        refuse("out= in a reduction", "assign its result")


def _reduction(
    op: Op,
    skip_nan: bool,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """The rule for `np.sum`, `np.max` and the like, and for their `nan` forms."""
    _require_no_output(out)
    values, mask = _values_and_mask(a, axis, where, skip_nan)
    result = _in_type(_reduce(op, _in_type(values, dtype), mask, axis, keepdims), dtype)
    if initial is not None:
        result = elementwise(getattr(np, op), result, initial)
    elif op in _EXTREMES and mask is not True:
        some = _reduce(
            Op.LOGICAL_OR, np.broadcast_to(lift(mask), values.shape), True, axis, keepdims
        )
        if isinstance(a, Selection):
            current().raises((ValueError,), ~some.truth)
        return select(some, result, math.nan)
    return result.astype(bool)[()] if values.dtype is BOOL and op in _EXTREMES else result


def _ufunc_reduce(op: Op, array: Any, axis: Any = 0, *rest: Any, **options: Any) -> Any:
    return _reduction(op, False, array, axis, *rest, **options)


for _op, _functions, _skipping in (
    (Op.ADD, [np.sum], np.nansum),
    (Op.MULTIPLY, [np.prod], np.nanprod),
    (Op.MAXIMUM, [np.max, np.amax], np.nanmax),
    (Op.MINIMUM, [np.min, np.amin], np.nanmin),
    (Op.LOGICAL_AND, [np.all], None),
    (Op.LOGICAL_OR, [np.any], None),
):
    rule(*_functions)(partial(_reduction, _op, False))
    RULES[getattr(np, _op).reduce] = partial(_ufunc_reduce, _op)
    if _skipping:
        RULES[_skipping] = partial(_reduction, _op, True)


def _count(values: Any, mask: Any, axis: Any, keepdims: bool) -> Any:
    """The number of elements that take part in each result."""
    if mask is True:
        return math.prod(values.shape[k] for k in _axes(axis, values.ndim))
    return _reduce(Op.ADD, np.broadcast_to(lift(mask), values.shape), True, axis, keepdims)


def _mean(
    skip_nan: bool,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    _require_no_output(out)
    values, mask = _values_and_mask(a, axis, where, skip_nan)
    if dtype is not None and np.dtype(dtype).kind not in "fc":
        refuse(f"a mean or a variance in {np.dtype(dtype)}", "leave out dtype")
    if (values := _in_type(values, dtype)).dtype is INT:
        values = values * 1.0
    return _reduce(Op.ADD, values, mask, axis, keepdims) / _count(values, mask, axis, keepdims)


def _variance(
    skip_nan: bool,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    values, mask = _values_and_mask(a, axis, where, skip_nan)
    squares = squared_modulus(values - _mean(skip_nan, a, axis, dtype, out, True, where=where))
    count = _count(values, mask, axis, keepdims) - ddof
    freedom = max(count, 0) if mask is True else np.maximum(count, 0)
    return _reduce(Op.ADD, _in_type(squares, dtype), mask, axis, keepdims) / freedom


def squared_modulus(value: Any) -> Any:
    """`abs(value) ** 2`, without a square root."""
    note_made_real(value.whole if isinstance(value, Selection) else value)
    if isinstance(value, Selection) or value.dtype is not COMPLEX:
        return np.square(value * 1.0)
    return value.real**2 + value.imag**2


def _deviation(*arguments: Any, **options: Any) -> Any:
    return np.sqrt(_variance(*arguments, **options))


for _rule, _plain, _nan_version in (
    (_mean, np.mean, np.nanmean),
    (_variance, np.var, np.nanvar),
    (_deviation, np.std, np.nanstd),
):
    RULES[_plain], RULES[_nan_version] = partial(_rule, False), partial(_rule, True)


@rule(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    values = RULES[np.asarray](a)
    if weights is None:
        return values.mean(axis)
    shares = RULES[np.asarray](weights)
    if promoted_type([values, shares]) is None:
        shares = shares.astype(shares.dtype)
    if shares.shape != values.shape:
        values, axis = np.moveaxis(values, axis, -1), -1
    total = shares.sum(axis)
    current().raises((ZeroDivisionError,), (total == 0).any().truth)
    return (values * shares).sum(axis) / total


RULES[np.ptp] = lambda a, axis=None: np.subtract(np.max(lift(a), axis), np.min(lift(a), axis))
RULES[np.count_nonzero] = lambda a, axis=None: np.sum(elementwise(np.not_equal, a, 0), axis)


def _arg_extreme(extreme: Callable[..., Any], a: Any, axis: int | None = None) -> Any:
    """The rule for `np.argmin` and `np.argmax`: the first index of the extreme, or of a NaN."""
    values = as_array(a).ravel() if axis is None else np.moveaxis(as_array(a), axis, -1)
    if lift(a).labels is not None:
        refuse("a position in a pandas column", USE_ARRAYS)
    found = (values == extreme(values, -1, keepdims=True)) | np.isnan(values)
    length = values.shape[-1]
    return select(found, np.arange(length), length - 1).min(-1)


RULES[np.argmax] = partial(_arg_extreme, np.max)
RULES[np.argmin] = partial(_arg_extreme, np.min)


def _accumulate(op: Op, a: Any, axis: int | None = None, dtype: Any = None) -> Any:
    """The rule for `np.cumsum`, `np.cumprod` and `ufunc.accumulate`."""
    if dtype is not None:
        return _in_type(_accumulate(op, _in_type(lift(a), dtype), axis), dtype)
    if lift(a).labels is not None:
        return _accumulate_column(op, lift(a))
    values = as_array(a).ravel() if axis is None else np.moveaxis(as_array(a), axis, 0)
    length = len(values)
    if values.dtype is BOOL and op in _EXTREMES:
        totals = _accumulate(op, values * 1.0, 0) > 0.0
    elif values.dtype is COMPLEX and op == Op.ADD:
        totals = wrap(*(_accumulate(op, wrap(part), 0).node for part in values.parts))
    elif length <= _LONGEST_MASKED_TOTAL:
        before = np.tri(length, dtype=bool).reshape(length, length, *[1] * (values.ndim - 1))
        totals = _reduce(op, values[None], before, 1, keepdims=False)
    else:

        def step(total: Any, row: Any) -> Any:
            total = elementwise(getattr(np, op), total, row)
            return [total], [total]

        # Inside the loop integers are floats, since their range is checked once, out here.
        dtype = INT if values.dtype is BOOL else values.dtype
        rows = wrap(*parts_as(values, COMPLEX if dtype is COMPLEX else FLOAT))
        start = wrap(full(values.shape[1:], IDENTITIES[op]))
        _, (totals,) = fold_rows(step, [start], [rows])
        totals = wrap(*totals.parts, dtype=dtype)
        totals.narrow_type = _narrow_type_of_result(op, values)
        if dtype is INT:
            _bound_totals(op, values.node, length, totals.node)
    return totals if axis is None else np.moveaxis(totals, 0, axis)


def _accumulate_column(op: Op, column: Any) -> Any:
    """A running total of a pandas column, which skips each NaN and leaves it in its place."""
    gaps = np.isnan(column.values)
    totals = select(gaps, math.nan, _accumulate(op, select(gaps, IDENTITIES[op], column.values)))
    totals.labels = column.labels
    return totals


@rule(np.nancumsum)
def _nancumsum(a: Any, axis: int | None = None, dtype: Any = None) -> Any:
    return _accumulate(Op.ADD, select(np.isnan(lift(a)), 0, a), axis, dtype)


def _ufunc_accumulate(op: Op, array: Any, axis: int = 0, dtype: Any = None) -> Any:
    return _accumulate(op, array, axis, dtype)


RULES[np.cumsum] = partial(_accumulate, Op.ADD)
RULES[np.cumprod] = partial(_accumulate, Op.MULTIPLY)
for _op in (Op.ADD, Op.MULTIPLY, Op.MAXIMUM, Op.MINIMUM):
    RULES[getattr(np, _op).accumulate] = partial(_ufunc_accumulate, _op)
