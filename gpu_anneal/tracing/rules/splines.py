"""Rules for splines in one variable whose values or coefficients depend on the variables.

Those that trace are linear in them, so a known spline through unit vectors gives their weights.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gpu_anneal.tracing.recording import current, refuse
from gpu_anneal.tracing.values.conversion import is_symbolic

from .arrays import in_double
from .known_splines import at_selected, evaluation_rule, points_at_axis, with_fill_value
from .long_splines import long_spline
from .ufuncs import select

# Up to here a spline is a product with a dense matrix, which needs no sequential loop.
_MAX_DENSE_KNOTS = 128
_MOST_COEFFICIENTS = 1024
# SciPy lets the first and last values of a periodic spline differ by this much.
_PERIODIC_TOLERANCE = 1e-15
# FITPACK's values of `ext`, which says what a spline gives beyond its knots.
_EXTRAPOLATE, _ZERO_BEYOND, _CONSTANT_BEYOND = 0, 1, 3


def _call(function: Any, *arguments: Any, **options: Any) -> Any:
    """Call a known interpolant or its method, with arguments that may depend on the variables."""
    rule = evaluation_rule(function) if is_symbolic(arguments) else None
    return (rule or function)(*arguments, **options)


@dataclass(frozen=True, eq=False)
class _Spline:
    """A stand-in for a spline object, whose values have the shape `row`.

    They are `basis(x) @ columns`, for a known spline `basis`, or without `columns`, `basis(x)`.
    """

    basis: Any
    columns: Any
    knots: np.ndarray
    row: tuple[int, ...]
    axis: int
    # What `interp1d` gives beyond the knots, if it neither extrapolates nor raises.
    fill: Any = None

    def __call__(self, x: Any, *settings: Any, **options: Any) -> Any:
        return at_selected(self._values, self.knots, x, *settings, **options)

    def _values(self, x: Any, *settings: Any, **options: Any) -> Any:
        points = in_double(x)
        value = _call(self.basis, x, *settings, **options)
        value = (value if self.columns is None else value @ self.columns).reshape(
            points.shape + self.row
        )
        if self.fill is not None:
            value = with_fill_value(value, points, self.knots, self.fill)
        return points_at_axis(value, points.ndim, self.axis)

    def _method(self, name: str) -> Any:
        if self.columns is None:
            refuse(f"the method {name} of a spline through so many values")
        return getattr(self.basis, name)

    def derivative(self, nu: int = 1) -> _Spline:
        return replace(self, basis=self._method("derivative")(nu))

    def antiderivative(self, nu: int = 1) -> _Spline:
        return replace(self, basis=self._method("antiderivative")(nu))

    def integrate(self, a: Any, b: Any) -> Any:
        return (_call(self._method("integrate"), a, b) @ self.columns).reshape(self.row)


def _rows_and_columns(values: Any, axis: int) -> tuple[Any, tuple[int, ...], int]:
    """Values as a matrix with a row for each knot, with the shape of a row and the axis."""
    rows = np.moveaxis(in_double(values), axis, 0).copy()
    return rows.reshape(len(rows), -1), rows.shape[1:], axis % rows.ndim


def _interpolant(build: Any, *arguments: Any, **options: Any) -> _Spline:
    """The rule for `CubicSpline`, `interp1d` and `make_interp_spline`."""
    signature = inspect.signature(build)
    options = signature.bind(*arguments, **options).arguments
    x, axis = options.pop("x"), options.pop("axis", signature.parameters["axis"].default)
    columns, row, axis = _rows_and_columns(options.pop("y"), axis)
    fill = options.pop("fill_value", math.nan) if build.__name__ == "interp1d" else None
    if isinstance(fill, str):
        options["fill_value"], fill = fill, None
    elif options.get("bounds_error") not in (None, True):
        options["fill_value"] = "extrapolate"
    else:
        fill = None
    # Values at the ends would make it other than linear.
    ends = options.get("bc_type")
    is_named = all(isinstance(end, str | None) for end in (ends if type(ends) is tuple else [ends]))
    if is_symbolic((x, *options.values())) or not is_named:
        refuse(f"this use of {build.__name__}", "give it known knots, and name its end conditions")
    knots = np.asarray(x, float)
    if len(x) > _MAX_DENSE_KNOTS:
        return _Spline(long_spline(build, knots, columns, **options), None, knots, row, axis, fill)
    units = np.eye(len(x))
    if ends == "periodic":
        is_open = abs(columns[0] - columns[-1]) > _PERIODIC_TOLERANCE * (1 + abs(columns[-1]))
        current().raises((ValueError,), is_open.any().truth)
        units[-1] = units[0]
    return _Spline(build(knots, units, **options, axis=0), columns, knots, row, axis, fill)


def _b_spline(t: Any, c: Any, k: int, extrapolate: Any = True, axis: int = 0) -> _Spline:
    """The rule for `BSpline`."""
    from scipy.interpolate import BSpline

    columns, row, axis = _rows_and_columns(c, axis)
    if is_symbolic(t) or len(columns) > _MOST_COEFFICIENTS:
        refuse(f"a BSpline whose knots vary or are more than {_MOST_COEFFICIENTS:,}")
    basis = BSpline(t, np.eye(len(columns)), k, extrapolate)
    return _Spline(basis, columns, basis.t, row, axis)


def _splev(x: Any, tck: Any, der: int = 0, ext: Any = 0) -> Any:
    """The rule for `splev`. The coefficients of a curve are a list, and so are its values."""
    from scipy.interpolate import BSpline

    if callable(tck):
        refuse("splev of a BSpline", "call the BSpline itself")
    t, c, k = tck
    if isinstance(c, list) and in_double(c[0]).ndim:
        return [_splev(x, (t, each, k), der, ext) for each in c]
    if ext not in (_EXTRAPOLATE, _ZERO_BEYOND, _CONSTANT_BEYOND):
        refuse("this way of a spline to treat points beyond its knots", "use ext=0, 1 or 3")
    spline = _b_spline(t, c, k) if is_symbolic((t, c)) else partial(_call, BSpline(t, c, k))
    low, high = t[k], t[-k - 1]
    x = x if is_symbolic(x) else np.asarray(x, float)
    if ext == _CONSTANT_BEYOND and not der:
        return spline(np.clip(x, low, high))
    if ext == _CONSTANT_BEYOND:
        refuse("the derivative of a spline that is constant beyond its knots", "use ext=0 or 1")
    value = spline(x, der)
    return select((x < low) | (x > high), 0.0, value) if ext == _ZERO_BEYOND else value


def _fitpack_spline(spline: Any, x: Any, nu: int = 0) -> Any:
    """The values of a known `UnivariateSpline`."""
    return _splev(x, spline._eval_args, nu, spline.ext)


def spline_rule(function: Any) -> Callable[..., Any] | None:
    """The rule for building or evaluating an interpolant, if there is one."""
    name = getattr(function, "__name__", "")
    if name in ("CubicSpline", "interp1d", "make_interp_spline"):
        return partial(_interpolant, function)
    if any(cls.__name__ == "UnivariateSpline" for cls in type(function).__mro__):
        return partial(_fitpack_spline, function)
    if name == "BSpline":
        return _b_spline
    return _splev if name == "splev" else evaluation_rule(function)
