"""Rules for the interpolants of `scipy.interpolate` in one variable, with values of any shape."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpu_anneal.tracing.recording import current, refuse
from gpu_anneal.tracing.values.conversion import is_symbolic

from .arrays import in_double
from .indexing import rows_at
from .long_splines import long_spline
from .ordering import interp, interval_of
from .ufuncs import select

# The functions that build an interpolant which is linear in the given values, and the axis along
# which they interpolate by default.
_LINEAR_BUILDERS = {"CubicSpline": 0, "interp1d": -1, "make_interp_spline": 0}
# Up to here a spline is a product with a dense matrix, which needs no sequential loop.
_MAX_DENSE_KNOTS = 128


def _spread(array: Any, rank: int) -> Any:
    """An array with one element for each point, shaped to broadcast against values of `rank`."""
    return array.reshape(array.shape + (1,) * rank)


def _points_at_axis(values: Any, rank: int, axis: int) -> Any:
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
    filled = np.diff(knots) > 0
    starts, coefficients = knots[:-1][filled], pieces.derivative(nu).c[:, filled]
    piece = interval_of(np.append(starts, knots[-1]), points).node
    offsets, value = points - rows_at(starts, piece), rows_at(coefficients[0], piece)
    for row in coefficients[1:]:
        value = value * _spread(offsets, rank) + rows_at(row, piece)
    if not extrapolate:
        value = select(_spread((points < knots[0]) | (points > knots[-1]), rank), math.nan, value)
    return _points_at_axis(value, points.ndim, pieces.axis)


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
    below, above = points < table.x[0], points > table.x[-1]
    if table.bounds_error:
        current().raises((ValueError,), (below | above).any().truth)
    elif not extrapolates:
        fill = table.fill_value
        fills = fill if isinstance(fill, tuple) and len(fill) == 2 else (fill, fill)
        for outside, filler in zip((below, above), fills, strict=True):
            filler = np.broadcast_to(filler, rows.shape[1:] or (1,)).reshape(rows.shape[1:])
            value = select(_spread(outside, rows.ndim - 1), filler, value)
    return _points_at_axis(value, points.ndim, table.axis % rows.ndim)


def _fit_spline(build: Any, *arguments: Any, **options: Any) -> Any:
    """The rule for building an interpolant through values that depend on the variables."""
    options = inspect.signature(build).bind(*arguments, **options).arguments
    x, values = options.pop("x"), in_double(options.pop("y"))
    axis = options.pop("axis", _LINEAR_BUILDERS[build.__name__]) % values.ndim
    # Values at the ends, or beyond them, would make it other than linear.
    simple = all(isinstance(item, str | bool | None) for k, item in options.items() if k != "k")
    if is_symbolic(x) or not simple:
        refuse(f"this use of {build.__name__}", "give it known knots, and name its end conditions")
    rows = np.moveaxis(values, axis, 0).copy()
    columns = rows.reshape(len(rows), -1)
    if len(x) > _MAX_DENSE_KNOTS:
        spline = long_spline(build, x, columns, **options)
    else:
        spline = partial(_dense_spline, build(x, np.eye(len(x)), **options, axis=0), columns)

    def evaluate(x: Any, nu: int = 0) -> Any:
        shape = np.shape(x) if not is_symbolic(x) else in_double(x).shape
        value = spline(x, *[nu][:nu]).reshape(shape + rows.shape[1:])
        return _points_at_axis(value, len(shape), axis)

    return evaluate


def _dense_spline(basis: Any, columns: Any, x: Any, *derivative: int) -> Any:
    """The spline through `columns`. `basis` is the one through the columns of an identity."""
    rule = spline_rule(basis) if is_symbolic(x) else None
    return (rule or basis)(x, *derivative) @ columns


def spline_rule(function: Any) -> Callable[..., Any] | None:
    """The rule for building or evaluating an interpolant, if there is one."""
    kinds = {cls.__name__ for cls in type(function).__mro__}
    if "PPoly" in kinds:
        return partial(_polynomial_pieces, function)
    if "BSpline" in kinds:
        return partial(_basis_spline, function)
    if "interp1d" in kinds:
        return partial(_interp1d, function)
    if getattr(function, "__name__", "") in _LINEAR_BUILDERS:
        return partial(_fit_spline, function)
    return None
