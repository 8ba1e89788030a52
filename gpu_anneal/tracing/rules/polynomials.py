"""Rules for polynomials and linear least squares."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, hermite, laguerre, legendre, polynomial

from gpu_anneal.tracing.recording import current, refuse
from gpu_anneal.tracing.values.conversion import as_array, is_symbolic, lift
from gpu_anneal.tracing.values.stand_in import RULES, rule

from .arrays import as_ndarray, in_double
from .matrices import solve_triangular
from .tensors import fold_rows
from .ufuncs import select

# Below this ratio of pivots, NumPy might drop a column, and the point counts as NaN instead.
_NEARLY_DEPENDENT = 1e-13
# The gradient of `lstsq` keeps the matrix at every step, in each chain.
_MOST_COLUMNS = 32


@rule(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    first, *others = in_double(p.coeffs if isinstance(p, np.poly1d) else p)
    points = as_ndarray(x)
    value = np.broadcast_to(as_array(first), points.shape) + 0.0
    for coefficient in others:
        value = value * points + coefficient
    return value


@rule(np.polyder)
def _polyder(p: Any, m: int = 1) -> Any:
    coefficients = as_ndarray(p)
    for _ in range(m):
        coefficients = coefficients[:-1] * np.arange(len(coefficients) - 1, 0, -1)
    return coefficients


@rule(np.poly1d)
class _Polynomial:
    """A stand-in for an `np.poly1d` whose coefficients depend on the variables."""

    def __init__(self, c_or_r: Any):
        self._coefficients = as_ndarray(c_or_r).copy()

    def __call__(self, x: Any) -> Any:
        return _polyval(self._coefficients, x)

    def deriv(self, m: int = 1) -> _Polynomial:
        return _Polynomial(_polyder(self._coefficients, m))


RULES[polynomial.polyval] = lambda x, c: _polyval(list(_coefficients(c))[::-1], x)


def _coefficients(c: Any) -> Any:
    if lift(c).ndim != 1:
        refuse("several polynomials at once", "evaluate them one by one")
    return as_ndarray(c)


def _series(basis: Any, x: Any, c: Any) -> Any:
    """The rule for a series of orthogonal polynomials, from their Vandermonde matrix `basis`."""
    if is_symbolic(x):
        refuse("an orthogonal series at points that depend on the variables", "use np.polyval")
    return basis(x, len(c) - 1).reshape(*np.shape(x), -1) @ _coefficients(c)


for _value, _basis in (
    (chebyshev.chebval, chebyshev.chebvander),
    (legendre.legval, legendre.legvander),
    (hermite.hermval, hermite.hermvander),
    (laguerre.lagval, laguerre.lagvander),
):
    RULES[_value] = partial(_series, _basis)


def polynomial_rule(function: Any) -> Callable[..., Any] | None:
    """The rule for calling a polynomial object with known coefficients, if this is one."""
    if type(function) is np.poly1d:
        return partial(_polyval, function)
    if type(function) is np.polynomial.Polynomial:
        offset, scale = function.mapparms()
        return lambda x: _polyval(function.coef[::-1], offset + scale * as_ndarray(x))
    return None


@rule(np.polyfit)
def _polyfit(x: Any, y: Any, deg: int) -> Any:
    if is_symbolic(x):
        return _least_squares(np.stack([as_ndarray(x) ** k for k in range(deg, -1, -1)], 1), y)[0]
    # The pseudo-inverse, with the scaling of columns and the cut-off that NumPy uses.
    powers = np.vander(np.asarray(x, float), deg + 1)
    scales = np.linalg.norm(powers, axis=0)
    inverse = np.linalg.pinv(powers / scales, len(powers) * np.finfo(float).eps)
    return (inverse / scales[:, None]) @ as_ndarray(y)


@rule(np.linalg.lstsq)
def _least_squares(a: Any, b: Any, rcond: None = None) -> tuple[Any, ...]:
    """The rule for `np.linalg.lstsq`, by modified Gram-Schmidt. It gives no singular values.

    See Björck, "Solving linear least squares problems by Gram-Schmidt orthogonalization" (1967).
    """
    matrix, right = in_double(a), as_ndarray(b)
    height, width = matrix.shape
    if rcond is not None or right.ndim > 1 or width >= min(height, _MOST_COLUMNS):
        refuse("this least-squares problem", "use one right side, few columns, and no rcond")

    def step(rest: Any, is_column: Any) -> Any:
        column = select(is_column, rest, 0.0).sum(1)
        direction = column / np.linalg.norm(column)
        row = direction.conj() @ rest
        return [rest - np.outer(direction, row)], [row]

    start = np.column_stack([matrix, right])
    (rest,), (rows,) = fold_rows(step, [start], [np.eye(width, width + 1, dtype=bool)])
    pivots = abs(rows.diagonal())
    current().raises((), ~(pivots.min() > _NEARLY_DEPENDENT * pivots.max()).truth)
    solution = solve_triangular(rows[:, :-1], rows[:, -1], check_finite=False)
    return solution, np.square(abs(rest[:, -1:])).sum(0), width, NotImplemented
