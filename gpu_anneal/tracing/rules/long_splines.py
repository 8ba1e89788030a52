"""Splines through many values that depend on the variables, in linear time and memory.

The B-spline coefficients solve a banded system whose matrix is known. It is factorised without
pivoting, which is stable for such matrices (de Boor and Pinkus, "Backward error analysis for
totally positive linear systems", 1977), and the two substitutions become loops in the graph.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpu_anneal.tracing.recording import refuse

from .tensors import fold_rows

_DEGREES = {"linear": 1, "slinear": 1, "quadratic": 2, "cubic": 3}
_STEP_KINDS = ("nearest", "nearest-up", "previous", "next", "zero")
# The derivative that is zero at both ends.
_END_DERIVATIVES = {"clamped": 1, "natural": 2}


def long_spline(build: Any, x: Any, values: Any, **options: Any) -> Any:
    """Return a function that evaluates the spline through `x` and the columns of `values`.

    `build` is the SciPy constructor that the user called, such as `CubicSpline`, with `options`
    as its other arguments. The points of evaluation must not depend on the variables.
    """
    if options.get("t") is not None:
        refuse("a spline through so many values with knots of its own")
    numbered = build(x, np.arange(len(x), dtype=float), **options)
    if options.get("kind") in _STEP_KINDS:
        return lambda points: values[numbered(points).astype(int)]
    kind = options.get("kind", "linear")
    default = _DEGREES.get(kind, kind) if build.__name__ == "interp1d" else 3
    order = np.argsort(x)
    spline = _fit(
        np.asarray(x)[order], values[order], options.get("k", default), options.get("bc_type")
    )

    def evaluate(points: Any, nu: int = 0) -> Any:
        derivative = [nu] if nu else []
        # SciPy's own object raises or gives NaN wherever the real one would.
        undefined = np.isnan(numbered(points, *derivative))[..., None]
        return spline(np.asarray(points, float), nu) + np.where(undefined, np.nan, 0.0)

    return evaluate


def _fit(x: np.ndarray, values: Any, degree: int, ends: str | None) -> Callable[..., Any]:
    """The interpolating spline, as a function of points and of the order of the derivative."""
    from scipy import sparse
    from scipy.interpolate import make_interp_spline
    from scipy.sparse.linalg import splu

    if ends not in (None, "not-a-knot", *_END_DERIVATIVES) or degree == 0:
        refuse("this kind of spline through so many values", "use a cubic spline or np.interp")
    knots = make_interp_spline(x, np.zeros(len(x)), degree, bc_type=ends).t
    columns, weights = _basis(knots, degree, x)
    if ends in _END_DERIVATIVES:
        # Each condition at an end is a row next to that of the value there.
        rows = [1, len(x) - 1]
        end_columns, end_weights = _basis(knots, degree, x[[0, -1]], _END_DERIVATIVES[ends])
        columns = np.insert(columns, rows, end_columns, 0)
        weights = np.insert(weights, rows, end_weights, 0)
        zero = np.zeros(values[:1].shape)
        values = np.concatenate([values[:1], zero, values[1:-1], zero, values[-1:]])
    numbers = np.repeat(np.arange(len(columns)), degree + 1)
    matrix = sparse.csc_matrix((weights.ravel(), (numbers, columns.ravel())))
    factors = splu(matrix, "NATURAL", diag_pivot_thresh=0, options={"SymmetricMode": True})
    halfway = _substitute_forward(factors.L, values, degree)
    coefficients = _substitute_forward(factors.U[::-1, ::-1], halfway[::-1], degree)[::-1]

    def spline(points: np.ndarray, derivative: int = 0) -> Any:
        columns, weights = _basis(knots, degree, points, derivative)
        return (coefficients[columns] * weights[..., None]).sum(-2)

    return spline


def _basis(
    knots: np.ndarray, degree: int, points: np.ndarray, derivative: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and values of the `degree + 1` B-splines that cover each point."""
    from scipy.interpolate import BSpline

    count, width = len(knots) - degree - 1, degree + 1
    last = np.clip(np.searchsorted(knots, points, "right") - 1, degree, count - 1)
    columns = np.asarray(last)[..., None] + np.arange(-degree, 1)
    # B-splines that are `width` apart never overlap, so one spline can evaluate them all.
    combs = np.arange(count)[:, None] % width == np.arange(width)
    sums = BSpline(knots, combs.astype(float), degree)(points, derivative)
    return columns, np.take_along_axis(sums, columns % width, -1)


def _substitute_forward(lower: Any, right: Any, bandwidth: int) -> Any:
    """The solution of `lower @ solution = right`, for a banded lower triangular sparse matrix."""
    bands = [np.pad(lower.diagonal(-k), (k, 0)) for k in range(1, bandwidth + 1)]

    def step(recent: Any, value: Any, band: Any, scale: Any) -> Any:
        solved = (value - band @ recent) * scale
        return [np.concatenate([solved[None], recent[:-1]])], [solved]

    rows = [right, np.column_stack(bands), 1 / lower.diagonal()]
    return fold_rows(step, [np.zeros((bandwidth, right.shape[1]))], rows)[1][0]
