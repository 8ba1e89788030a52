"""Rules for linear systems, factorisations and functions of matrices, in NumPy and SciPy.

SciPy's options to overwrite an argument only permit that, so they are ignored.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpu_anneal.graph.node import Node, equal, reduce
from gpu_anneal.graph.operations import Op
from gpu_anneal.numerics import elimination, triangular
from gpu_anneal.numerics.exponential import exponential
from gpu_anneal.numerics.tensors import Tensor, choose, grid
from gpu_anneal.numerics.triangular import hermitian, triangle
from gpu_anneal.tracing.recording import current, refuse
from gpu_anneal.tracing.values.conversion import is_symbolic, lift
from gpu_anneal.tracing.values.stand_in import RULES, rule, wrap

from .arrays import as_ndarray
from .ordering import positions_below
from .products import matmul
from .tensors import as_tensor, stand_in_for

# Beyond these numbers of rows, a black box with LAPACK's blocked routines is far faster.
_LARGEST_MATRIX, _LARGEST_EXPONENTIAL = 64, 48
# The values of `trans`: 0 for the matrix itself, 1 for its transpose, and 2 for its adjoint.
_TRANSPOSITIONS = {0: 0, 1: 1, 2: 2, "N": 0, "T": 1, "C": 2}


def square(a: Any, largest: int = _LARGEST_MATRIX) -> Tensor:
    """An operand as a square matrix, or a stack of them. Large ones are refused."""
    shape = lift(a).shape
    if len(shape) < 2 or shape[-1] != shape[-2]:
        raise np.linalg.LinAlgError("the last two dimensions must be square")
    if shape[-1] > largest:
        refuse(f"this function of a matrix with more than {largest} rows, which LAPACK does faster")
    if 0 in shape:
        refuse("an empty matrix")
    return as_tensor(a)


def check_if_finite(is_wanted: bool, *operands: Any) -> None:
    """Record the error of SciPy's `check_finite`."""
    for operand in operands:
        if is_wanted and is_symbolic(operand):
            current().raises((ValueError,), ~np.isfinite(as_ndarray(operand)).all().truth)


def _raise_where(failed: Node) -> None:
    current().raises((np.linalg.LinAlgError,), failed)


def _solution(solve: Callable[[Tensor], Tensor], size: int, b: Any) -> Any:
    """Apply a solver for columns to a right side, which may be a vector."""
    right = as_tensor(b)
    if right.shape[-min(2, len(right.shape))] != size:
        raise ValueError(f"a right side of shape {right.shape} for a matrix of {size} rows")
    return stand_in_for(solve(right[:, None])[..., 0] if len(right.shape) == 1 else solve(right))


def _unless_singular(result: Tensor, is_singular: Node) -> Tensor:
    _raise_where(is_singular)
    return result


def _solved(matrix: Tensor, b: Any) -> Any:
    return _solution(
        lambda right: _unless_singular(*elimination.solve(matrix, right)), matrix.shape[-1], b
    )


def _inverted(matrix: Tensor) -> Any:
    return stand_in_for(_unless_singular(*elimination.inverse(matrix)))


@rule(np.linalg.solve)
def _solve(a: Any, b: Any) -> Any:
    if not is_symbolic(a):
        return matmul(np.linalg.inv(a), b)
    return _solved(square(a), b)


RULES[np.linalg.inv] = lambda a: _inverted(square(a))
RULES[np.linalg.det] = lambda a: stand_in_for(elimination.determinant(square(a)))


@rule(np.linalg.slogdet)
def _slogdet(a: Any) -> Any:
    sign, logarithm = elimination.log_determinant(square(a))
    return type(np.linalg.slogdet(np.eye(1)))(stand_in_for(sign), wrap(logarithm))


def lower_factor(matrix: Tensor) -> Tensor:
    """The Cholesky factor, with the error for a matrix that is not positive definite."""
    factor = triangular.cholesky(matrix)
    _raise_where(~reduce(Op.LOGICAL_AND, factor.real[..., -1, -1] > 0.0))
    return factor


@rule(np.linalg.cholesky)
def cholesky(a: Any, *, upper: bool = False) -> Any:
    """The rule for `np.linalg.cholesky`."""
    matrix = square(a)
    return stand_in_for(lower_factor(matrix.adjoint()).adjoint() if upper else lower_factor(matrix))


@rule(np.linalg.matrix_power)
def _matrix_power(a: Any, n: int) -> Any:
    if n < 0:
        return _matrix_power(np.linalg.inv(a), -n)
    if n <= 1:
        return as_ndarray(a) if n else np.zeros_like(as_ndarray(a)) + np.eye(lift(a).shape[-1])
    half = _matrix_power(matmul(a, a), n // 2)
    return matmul(half, a) if n % 2 else half


def _structured(a: Any, assume_a: str | None, lower: bool) -> Tensor:
    """The matrix that SciPy reads from `a`, when it is told what structure to assume."""
    matrix = square(a)
    row, column = grid(matrix.shape[-1])
    half = matrix if lower else matrix.adjoint()
    match assume_a:
        case None | "gen" | "general" | "banded":
            return matrix
        case "pos" | "positive definite":
            lower_factor(half)
            return hermitian(half)
        case "her" | "hermitian":
            return hermitian(half)
        case "sym" | "symmetric":
            return choose(row >= column if lower else row <= column, matrix, matrix.transposed())
        case "lower triangular" | "upper triangular":
            return triangle(matrix, lower=assume_a.startswith("lower"))
        case "tridiagonal":
            return matrix.masked((row <= column + 1) & (column <= row + 1))
        case "diagonal":
            return matrix.masked(equal(row, column))
    raise ValueError(f"{assume_a} is not a recognized matrix structure")


def _with_known_matrix(name: str, matrix: Any, b: Any, size: int, **options: Any) -> Any:
    """Solve a system whose matrix does not depend on the variables, by SciPy's function `name`."""
    from scipy import linalg

    return matmul(getattr(linalg, name)(matrix, np.eye(size), **options), b)


def _scipy_solve(
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Any:
    check_if_finite(check_finite, a, b)
    if not is_symbolic(a):
        options = {"assume_a": assume_a} if assume_a else {}
        size = np.shape(a)[-1]
        return _with_known_matrix(
            "solve", a, b, size, lower=lower, transposed=transposed, **options
        )
    matrix = _structured(a, assume_a, lower)
    return _solved(matrix.transposed() if transposed else matrix, b)


def _scipy_inverse(
    a: Any,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: str | None = None,
    lower: bool = False,
) -> Any:
    check_if_finite(check_finite, a)
    return _inverted(_structured(a, assume_a, lower))


def _scipy_determinant(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    check_if_finite(check_finite, a)
    return RULES[np.linalg.det](a)


def _scipy_cholesky(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    check_if_finite(check_finite, a)
    return cholesky(a, upper=not lower)


def _cho_factor(a: Any, lower: bool = False, *arguments: Any, **options: Any) -> Any:
    return _scipy_cholesky(a, lower, *arguments, **options), lower


def solve_triangular(
    a: Any,
    b: Any,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    """The rule for `scipy.linalg.solve_triangular`."""
    check_if_finite(check_finite, a, b)
    if not is_symbolic(a):
        options = {"lower": lower, "unit_diagonal": unit_diagonal}
        return _with_known_matrix("solve_triangular", a, b, np.shape(a)[-1], trans=trans, **options)
    matrix = square(a)
    if not unit_diagonal:
        _raise_where(triangular.has_zero_on_diagonal(matrix))
    if trans := _TRANSPOSITIONS[trans]:
        matrix, lower = _transposed(matrix, trans), not lower

    def solve(right: Tensor) -> Tensor:
        return triangular.solve_triangular(matrix, right, lower=lower, is_unit=unit_diagonal)

    return _solution(solve, matrix.shape[-1], b)


def _transposed(matrix: Tensor, trans: int) -> Tensor:
    return (matrix, matrix.transposed(), matrix.adjoint())[trans]


def _cho_solve(
    c_and_lower: tuple[Any, bool], b: Any, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    factor, lower = c_and_lower
    check_if_finite(check_finite, factor, b)
    if not is_symbolic(factor):
        return _with_known_matrix("cho_solve", c_and_lower, b, np.shape(factor)[-1])
    left = square(factor) if lower else square(factor).adjoint()

    def solve(right: Tensor) -> Tensor:
        halfway = triangular.solve_triangular(left, right, lower=True)
        return triangular.solve_triangular(left.adjoint(), halfway, lower=False)

    return _solution(solve, left.shape[-1], b)


def _lu_factor(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    check_if_finite(check_finite, a)
    packed, exchanges = elimination.factorise(square(a))
    return stand_in_for(packed), positions_below(exchanges, exchanges.shape[-1])


def _lu_solve(
    lu_and_piv: Any, b: Any, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    packed, exchanges = lu_and_piv
    check_if_finite(check_finite, b)
    if not is_symbolic(lu_and_piv):
        return _with_known_matrix("lu_solve", lu_and_piv, b, np.shape(packed)[-1], trans=trans)
    matrix = _transposed(square(packed), trans)

    def solve(right: Tensor) -> Tensor:
        return elimination.solve_factored(
            matrix, lift(exchanges).node, right, is_transposed=trans > 0
        )

    return _solution(solve, matrix.shape[-1], b)


BY_SCIPY_NAME: dict[str, Callable[..., Any]] = {
    "linalg.solve": _scipy_solve,
    "linalg.inv": _scipy_inverse,
    "linalg.det": _scipy_determinant,
    "linalg.cholesky": _scipy_cholesky,
    "linalg.cho_factor": _cho_factor,
    "linalg.cho_solve": _cho_solve,
    "linalg.solve_triangular": solve_triangular,
    "linalg.lu_factor": _lu_factor,
    "linalg.lu_solve": _lu_solve,
    "linalg.expm": lambda A: stand_in_for(exponential(square(A, _LARGEST_EXPONENTIAL))),
}
