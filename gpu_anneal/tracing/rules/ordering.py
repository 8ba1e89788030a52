"""Rules for sorting, searching and linear interpolation."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from gpu_anneal.graph.node import Node
from gpu_anneal.numerics import sorting
from gpu_anneal.tracing.ranges import Interval
from gpu_anneal.tracing.recording import current, refuse
from gpu_anneal.tracing.values.conversion import is_symbolic
from gpu_anneal.tracing.values.stand_in import BOOL, FLOAT, INT, RULES, rule, wrap

from .arrays import as_ndarray, in_double
from .indexing import rows_at
from .numerics import diff, with_axis_last
from .ufuncs import select

# Beyond this length, a black box with NumPy's sort is far faster.
LONGEST_SORT = 2**12
# Up to this length, counting a table's entries beats bisection.
_LONGEST_COUNTED = 16


def _keys(values: Any) -> Node:
    if values.shape[-1] > LONGEST_SORT:
        refuse(f"sorting more than {LONGEST_SORT:,} values", "use a smooth measure, such as a mean")
    return values.node


def _ordered(values: Any) -> Any:
    """Sort along the last axis."""
    node = sorting.sort(_keys(values))
    if (ranges := current().context.ranges) is not None and values.dtype is not FLOAT:
        ranges.declare(node, ranges.of(values.node))
    if values.dtype is BOOL:
        return wrap(node > 0.0)
    ordered = wrap(node, dtype=values.dtype)
    ordered.int_site, ordered.narrow_type = values.int_site, values.narrow_type
    return ordered


def positions_below(node: Node, length: int) -> Any:
    """The stand-in for whole numbers that are known to be positions along an axis."""
    if (ranges := current().context.ranges) is not None:
        ranges.declare(node, Interval(0, length - 1))
    return wrap(node, dtype=INT)


@rule(np.sort)
def _sort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    ordered = _ordered(with_axis_last(a, axis))
    return ordered if axis is None else np.moveaxis(ordered, -1, axis)


@rule(np.argsort)
def _argsort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    values = with_axis_last(a, axis)
    order = positions_below(sorting.argsort(_keys(values)), values.shape[-1])
    return order if axis is None else np.moveaxis(order, -1, axis)


@rule(np.quantile)
def _quantile(
    a: Any, q: Any, axis: Any = None, *, method: Any = "linear", keepdims: bool = False
) -> Any:
    if is_symbolic(q):
        refuse("a quantile whose rank depends on the variables", "interpolate in np.sort")
    whole = as_ndarray(a)
    axes = normalize_axis_tuple(range(whole.ndim) if axis is None else axis, whole.ndim)
    kept = [extent for k, extent in enumerate(whole.shape) if k not in axes]
    ordered = _ordered(np.moveaxis(whole, axes, range(-len(axes), 0)).reshape(*kept, -1) * 1.0)
    position = np.quantile(np.arange(ordered.shape[-1]), np.ravel(q), method=method)
    low, high = (ordered[..., rounded(position).astype(int)] for rounded in (np.floor, np.ceil))
    between = select(low == high, low, low + (high - low) * (position % 1))
    result = select(np.isnan(ordered[..., -1:]), math.nan, between)
    if keepdims:
        kept = [1 if k in axes else extent for k, extent in enumerate(whole.shape)]
    return np.moveaxis(result, -1, 0).reshape((*np.shape(q), *kept))


@rule(np.percentile)
def _percentile(a: Any, q: Any, axis: Any = None, **options: Any) -> Any:
    return _quantile(a, np.divide(q, 100), axis, **options)


RULES[np.median] = lambda a, axis=None, **options: _quantile(a, 0.5, axis, **options)


@rule(np.searchsorted)
def _searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    entries, points = as_ndarray(a), as_ndarray(v)
    if is_symbolic(a):
        # NumPy's answer is arbitrary if the entries are out of order.
        current().raises((), (entries[1:] < entries[:-1]).any().truth)
    elif (np.diff(a) < 0).any():
        refuse("a search in a table that does not increase", "sort the table")

    def passed(entry: Any, point: Any) -> Any:
        return ~(point <= entry if side == "left" else point < entry)

    if len(entries) <= _LONGEST_COUNTED:
        return passed(entries, points[..., None]).sum(-1)
    count = np.zeros_like(points, int)
    for power in reversed(range(len(entries).bit_length())):
        further = np.minimum(count + 2**power, len(entries))
        count = select(passed(rows_at(entries, (further - 1).node), points), further, count)
    return count


def interval_of(knots: Any, points: Any) -> Any:
    """The index of the interval between knots in which each point lies, or of the nearest."""
    return np.clip(_searchsorted(knots, points, "right") - 1, 0, len(knots) - 2)


RULES[np.digitize] = lambda x, bins: _searchsorted(bins, x, "right")


@rule(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    """The rule for `np.interp`."""
    points, knots, values = (in_double(item) for item in (x, xp, fp))
    slopes = diff(values) / diff(knots)
    if is_symbolic((x, xp)):
        piece = interval_of(xp, x)
        start, base, slope = (rows_at(item, piece.node) for item in (knots, values, slopes))
    else:
        piece = np.clip(np.searchsorted(xp, x, "right") - 1, 0, len(knots) - 2)
        start, base, slope = knots[piece], values[piece], slopes[piece]
    result = select(points == start, base, slope * (points - start) + base)
    result = select(points >= knots[-1], values[-1], result)
    if right is not None:
        result = select(points > knots[-1], right, result)
    return select(points < knots[0], values[0] if left is None else left, result)
