"""Rules for sorting, searching and linear interpolation."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpu_anneal.tracing.recording import current, refuse
from gpu_anneal.tracing.values.conversion import as_array, is_symbolic
from gpu_anneal.tracing.values.stand_in import RULES, rule

from .arrays import as_ndarray, in_double
from .indexing import rows_at
from .numerics import diff, with_axis_last
from .ufuncs import select

# Sorting compares all pairs, so its cost is quadratic.
LONGEST_SORT = 1024
# Up to this length, counting a table's entries beats bisection.
_LONGEST_COUNTED = 16


def _rank_masks(values: Any, wanted: Any = slice(None)) -> Any:
    """A mask whose entry `[..., k, i]` says that element `i` has rank `wanted[k]` when sorted."""
    length = values.shape[-1]
    if length > LONGEST_SORT:
        refuse(f"sorting more than {LONGEST_SORT:,} values", "use a smooth measure, such as a mean")
    numbers = as_array(np.arange(length))
    own, other = values[..., :, None], values[..., None, :]
    earlier = numbers < numbers[:, None]
    # NaN comes last.
    precedes = (
        (other < own) | ((other == own) & earlier) | (np.isnan(own) & (earlier | (other == other)))
    )
    return precedes.sum(-1)[..., None, :] == np.arange(length)[wanted, None]


def _ordered(values: Any, wanted: Any = slice(None)) -> Any:
    """Sort along the last axis, and return the elements at the positions `wanted`."""
    return select(_rank_masks(values, wanted), values[..., None, :], 0).sum(-1)


@rule(np.sort)
def _sort(a: Any, axis: int | None = -1, kind: Any = None) -> Any:
    ordered = _ordered(with_axis_last(a, axis))
    return ordered if axis is None else np.moveaxis(ordered, -1, axis)


@rule(np.argsort)
def _argsort(a: Any, axis: int | None = -1, kind: Any = None) -> Any:
    values = with_axis_last(a, axis)
    order = select(_rank_masks(values), np.arange(values.shape[-1]), 0).sum(-1)
    return order if axis is None else np.moveaxis(order, -1, axis)


@rule(np.quantile)
def _quantile(a: Any, q: Any, axis: int | None = None) -> Any:
    values = with_axis_last(a, axis)
    position = np.ravel(q) * (values.shape[-1] - 1)
    low, high = (_ordered(values, whole(position).astype(int)) for whole in (np.floor, np.ceil))
    between = select(low == high, low, low + (high - low) * (position % 1))
    result = select(np.isnan(values).any(-1, keepdims=True), math.nan, between)
    return np.moveaxis(result, -1, 0).reshape(np.shape(q) + values.shape[:-1])


RULES[np.percentile] = lambda a, q, axis=None: _quantile(a, np.divide(q, 100), axis)
RULES[np.median] = lambda a, axis=None: _quantile(a, 0.5, axis)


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
