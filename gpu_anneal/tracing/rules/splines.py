"""Rules for the one-dimensional interpolants of `scipy.interpolate`."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpu_anneal.tracing.recording import current, refuse
from gpu_anneal.tracing.values.conversion import is_symbolic

from .arrays import as_ndarray, in_double
from .indexing import rows_at
from .long_splines import long_spline
from .ordering import interp, interval_of
from .ufuncs import select

# The functions that build an interpolant which is linear in the given values.
_LINEAR_BUILDERS = ("CubicSpline", "interp1d", "make_interp_spline")
# Up to here a spline is a product with a dense matrix, which needs no sequential loop.
_MAX_DENSE_KNOTS = 128


def _polynomial_pieces(pieces: Any, x: Any) -> Any:
    """The values of a known `PPoly` at points that depend on the variables."""
    knots, points = pieces.x, in_double(x)
    if pieces.c.ndim != 2 or pieces.extrapolate == "periodic" or knots[0] > knots[-1]:
        refuse("this kind of spline", "use one spline, not periodic, for each column")
    # Repeated knots make empty pieces, which must not be the ones that are continued outwards.
    filled = np.diff(knots) > 0
    starts, coefficients = knots[:-1][filled], pieces.c[:, filled]
    piece = interval_of(np.append(starts, knots[-1]), points).node
    offsets, value = points - rows_at(starts, piece), rows_at(coefficients[0], piece)
    for row in coefficients[1:]:
        value = value * offsets + rows_at(row, piece)
    outside = (points < knots[0]) | (points > knots[-1])
    return value if pieces.extrapolate else select(outside, math.nan, value)


def _basis_spline(spline: Any, x: Any) -> Any:
    """The values of a known `BSpline` at points that depend on the variables."""
    from scipy.interpolate import PPoly

    return _polynomial_pieces(PPoly.from_spline(spline), x)


def _interp1d(table: Any, x: Any) -> Any:
    """The values of a known `interp1d` at points that depend on the variables."""
    from scipy.interpolate import make_interp_spline

    points, degree = in_double(x), table._spline.k if table._kind == "spline" else 1
    if table._kind not in ("linear", "spline") or table.y.ndim != 1:
        refuse("this kind of interp1d", "use np.interp or CubicSpline")
    extrapolates = isinstance(table.fill_value, str)
    if degree == 1 and not extrapolates:
        value = interp(points, table.x, table.y)
    else:
        value = _basis_spline(make_interp_spline(table.x, table.y, degree), points)
    if extrapolates:
        return value
    below, above = points < table.x[0], points > table.x[-1]
    if table.bounds_error:
        current().raises((ValueError,), (below | above).any().truth)
        return value
    low, high = np.broadcast_to(np.ravel(table.fill_value), 2)
    return select(below, low, select(above, high, value))


def _fit_spline(build: Any, x: Any, y: Any, *settings: Any, **options: Any) -> Any:
    """The rule for building an interpolant through values that depend on the variables."""
    simple = all(
        isinstance(item, str) for item in (*settings, *options.values()) if item is not None
    )
    if is_symbolic(x) or as_ndarray(y).ndim != 1 or not (simple or set(options) == {"k"}):
        refuse(f"this use of {build.__name__}", "give it known knots and one column of values")
    values = in_double(y).copy()
    if len(x) > _MAX_DENSE_KNOTS:
        return long_spline(build, x, values, *settings, **options)
    basis = build(x, np.eye(len(x)), *settings, **options, axis=0)
    return lambda *where: basis(*where) @ values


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
