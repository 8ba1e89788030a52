"""Rules for known interpolants of `scipy.interpolate`, at points that depend on the variables."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpu_anneal.tracing.recording import current, refuse
from gpu_anneal.tracing.values.conversion import refuse_variable_length
from gpu_anneal.tracing.values.selection import Selection

from .arrays import in_double
from .indexing import rows_at
from .ordering import interp, interval_of
from .ufuncs import select


def _with_trailing_axes(array: Any, rank: int) -> Any:
    """An array with one element for each point, shaped to broadcast against values of `rank`."""
    return array.reshape(array.shape + (1,) * rank)


def points_at_axis(values: Any, rank: int, axis: int) -> Any:
    """Move the first `rank` axes, those of the points, to where SciPy has them."""
    return np.moveaxis(values, range(rank), range(axis, axis + rank)) if axis and rank else values


def _polynomial_pieces(pieces: Any, x: Any, nu: int = 0, extrapolate: Any = None) -> Any:
    """The values of a known `PPoly` at points that depend on the variables."""
    knots, points, rank = pieces.x, in_double(x), pieces.c.ndim - 2
    if knots[0] > knots[-1] or nu < 0:
        refuse("this kind of spline", "give it knots that increase")
    if (extrapolate := pieces.extrapolate if extrapolate is None else extrapolate) == "periodic":
        points = knots[0] + (points - knots[0]) % (knots[-1] - knots[0])
    # Repeated knots make empty pieces, which must not be the ones that are continued outwards.
    has_width = np.diff(knots) > 0
    starts, coefficients = knots[:-1][has_width], pieces.derivative(nu).c[:, has_width]
    piece = interval_of(np.append(starts, knots[-1]), points).node
    offsets, value = points - rows_at(starts, piece), rows_at(coefficients[0], piece)
    for row in coefficients[1:]:
        value = value * _with_trailing_axes(offsets, rank) + rows_at(row, piece)
    if not extrapolate:
        value = select(
            _with_trailing_axes((points < knots[0]) | (points > knots[-1]), rank), math.nan, value
        )
    return points_at_axis(value, points.ndim, pieces.axis)


def _basis_spline(spline: Any, x: Any, *settings: Any, **options: Any) -> Any:
    """The values of a known `BSpline` at points that depend on the variables."""
    from scipy.interpolate import PPoly

    knots = spline.t[spline.k : len(spline.t) - spline.k]
    orders = range(spline.k, -1, -1)
    taylor = [
        np.moveaxis(spline(knots[:-1], m), spline.axis, 0) / math.factorial(m) for m in orders
    ]
    pieces = PPoly.construct_fast(np.array(taylor), knots, spline.extrapolate, spline.axis)
    return _polynomial_pieces(pieces, x, *settings, **options)


def _interp1d(table: Any, x: Any) -> Any:
    """The values of a known `interp1d` at points that depend on the variables."""
    from scipy.interpolate import make_interp_spline

    points, degree = in_double(x), table._spline.k if table._kind == "spline" else 1
    if table._kind not in ("linear", "spline"):
        refuse("this kind of interp1d", "use np.interp or CubicSpline")
    extrapolates, rows = isinstance(table.fill_value, str), np.moveaxis(table.y, table.axis, 0)
    if degree == 1 and rows.ndim == 1 and not extrapolates:
        value = interp(points, table.x, rows)
    else:
        value = _basis_spline(make_interp_spline(table.x, rows, degree), points)
    if not extrapolates:
        value = with_fill_value(
            value, points, table.x, None if table.bounds_error else table.fill_value
        )
    return points_at_axis(value, points.ndim, table.axis % rows.ndim)


def with_fill_value(value: Any, points: Any, knots: np.ndarray, fill: Any) -> Any:
    """`value`, with a `fill_value` of `interp1d` outside the knots, or else an error."""
    below, above, row = points < knots.min(), points > knots.max(), value.shape[points.ndim :]
    if fill is None:
        current().raises((ValueError,), (below | above).any().truth)
        return value
    fills = fill if isinstance(fill, tuple) and len(fill) == 2 else (fill, fill)
    for outside, filler in zip((below, above), fills, strict=True):
        filler = np.broadcast_to(in_double(filler), row or (1,)).reshape(row)
        value = select(_with_trailing_axes(outside, len(row)), filler, value)
    return value


def _integral(spline: Any, a: Any, b: Any) -> Any:
    """The integral of a known `PPoly` or `BSpline` between limits that depend on the variables."""
    if not spline.extrapolate or spline.extrapolate == "periodic":
        refuse("the integral of a spline that is periodic or does not extrapolate")
    values = _polynomial_pieces if hasattr(spline, "x") else _basis_spline
    return values(spline.antiderivative(), b) - values(spline.antiderivative(), a)


def at_selected(
    evaluate: Callable[..., Any], knots: Any, x: Any, *rest: Any, **options: Any
) -> Any:
    """`evaluate(x)`, also where `x` is masked. What the mask leaves out may be beyond the knots."""
    if not isinstance(x, Selection):
        return evaluate(x, *rest, **options)
    value = evaluate(select(x.broadcast_mask(), x.whole, knots[0]), *rest, **options)
    if value.shape != x.whole.shape:
        refuse_variable_length()
    return Selection(value, x.mask)


def evaluation_rule(function: Any) -> Callable[..., Any] | None:
    """The rule for calling a known interpolant or its method `integrate`, if there is one."""
    owner = getattr(function, "__self__", function)
    kinds = {cls.__name__ for cls in type(owner).__mro__}
    if owner is not function:
        integrates = function.__name__ == "integrate" and kinds & {"PPoly", "BSpline"}
        return partial(_integral, owner) if integrates else None
    if "PPoly" in kinds:
        return partial(at_selected, partial(_polynomial_pieces, function), function.x)
    if "BSpline" in kinds:
        return partial(at_selected, partial(_basis_spline, function), function.t)
    if "interp1d" in kinds:
        return partial(at_selected, partial(_interp1d, function), function.x)
    return None
