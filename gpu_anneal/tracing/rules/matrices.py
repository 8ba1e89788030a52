"""Rules for factorisations and functions of small matrices.

Each step works on the whole matrix under masks, so that all steps have one form and share a loop.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpu_anneal.tracing.recording import current, refuse
from gpu_anneal.tracing.values.conversion import as_array, is_symbolic, lift
from gpu_anneal.tracing.values.stand_in import COMPLEX, rule

from .arrays import array, as_ndarray
from .iteration import iterate
from .products import matmul
from .ufuncs import select

# A gradient keeps the matrix at every step, in each chain.
LARGEST_MATRIX = 32
# Enough for the exponential of a matrix whose norm is 1e9.
_MAX_SQUARINGS = 31
_TAYLOR_TERMS = 14
_LARGEST_EIGENPROBLEM = 8
_JACOBI_SWEEPS = 8


def _square(a: Any) -> Any:
    """An operand as a square matrix of floats, or a stack of them. Large ones are refused."""
    matrix = as_ndarray(a) * 1.0
    if matrix.ndim < 2 or matrix.shape[-1] != matrix.shape[-2]:
        raise ValueError("the last two dimensions must be square")
    if matrix.shape[-1] > LARGEST_MATRIX:
        refuse(
            f"factorising a matrix of more than {LARGEST_MATRIX} rows",
            "factorise it outside the function, if you can",
        )
    return matrix


def _pick(mask: Any, values: Any, axis: int) -> Any:
    """The row or column that a one-hot mask selects along `axis`."""
    return select(mask, values, 0.0).sum(axis, keepdims=True)


def _raise_where(failed: Any) -> None:
    current().raises((np.linalg.LinAlgError,), failed.any().truth)


def _eliminate(rows: Any) -> tuple[Any, Any, Any]:
    """Gauss-Jordan elimination of an augmented matrix, with partial pivoting.

    Returns the solutions, the pivots, and the sign that each row exchange gives the determinant.
    """
    size, width = rows.shape[-2:]
    numbers = np.arange(size)[:, None]

    def step(rows: Any, free: Any, is_column: Any) -> Any:
        column = _pick(is_column, rows, -1)
        number = as_array(np.argmax(select(free, abs(column), -1.0), -2))[..., None]
        chosen = numbers == number
        pivot = _pick(chosen, column, -2)
        scaled = select(pivot == 0, 0.0, _pick(chosen, rows, -2) / pivot)
        passed = (free & (numbers < number)).sum((-2, -1))
        updated = select(chosen, scaled, rows - column * scaled), free & ~chosen
        return updated, (chosen, pivot[..., 0, 0], 1.0 - 2 * (passed % 2))

    free = np.ones((*rows.shape[:-1], 1), bool)
    (rows, _), (chosen, pivots, signs) = iterate(step, (rows, free), [np.eye(size, width) > 0])
    solutions = select(chosen, rows[..., size:], 0.0).sum(-2)
    return np.moveaxis(solutions, 0, -2), pivots, signs


@rule(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    """The rule for `np.linalg.solve`."""
    if not is_symbolic(a):
        return matmul(np.linalg.inv(a), b)
    matrix, right = _square(a), as_ndarray(b)
    if right.ndim == 1:
        return solve(matrix, right[:, None])[..., 0]
    batch = np.broadcast_shapes(matrix.shape[:-2], right.shape[:-2])
    sides = [np.broadcast_to(side, batch + side.shape[-2:]) for side in (matrix, right)]
    solutions, pivots, _ = _eliminate(np.concatenate(sides, -1))
    _raise_where(pivots == 0)
    return solutions


@rule(np.linalg.inv)
def inverse(a: Any) -> Any:
    """The rule for `np.linalg.inv`."""
    return solve(a, np.eye(lift(a).shape[-1]))


@rule(np.linalg.det)
def determinant(a: Any) -> Any:
    """The rule for `np.linalg.det`."""
    _, pivots, signs = _eliminate(_square(a))
    return math.prod(pivots * signs) if pivots.dtype is COMPLEX else (pivots * signs).prod(0)


@rule(np.linalg.slogdet)
def _slogdet(a: Any) -> Any:
    _, pivots, signs = _eliminate(_square(a))
    result = type(np.linalg.slogdet(np.eye(1)))
    return result((signs * np.sign(pivots)).prod(0), np.log(abs(pivots)).sum(0))


@rule(np.linalg.cholesky)
def cholesky(a: Any, *, upper: bool = False) -> Any:
    """The rule for `np.linalg.cholesky`, in the outer-product form."""
    if upper:
        return cholesky(as_ndarray(a).mT.conj()).mT.conj()
    matrix = _square(a)
    identity = np.eye(matrix.shape[-1], dtype=bool)

    def step(rest: Any, is_column: Any, is_below: Any) -> Any:
        column = _pick(is_column, rest, -1)
        pivot = _pick(is_column[:, None], column, -2).real
        column = select(is_below[:, None], column / np.sqrt(pivot), 0.0)
        return [rest - column * column.mT.conj()], (column[..., 0], pivot)

    _, (columns, pivots) = iterate(step, [matrix], [identity, identity.cumsum(1) > 0])
    _raise_where(~(pivots > 0))
    return np.moveaxis(columns, 0, -1)


def solve_triangular(a: Any, b: Any, *, lower: bool = False) -> Any:
    """The rule for `scipy.linalg.solve_triangular`, by substitution."""
    if not is_symbolic(a):
        return solve(np.tril(a) if lower else np.triu(a), b)
    matrix, right = _square(a), as_ndarray(b)
    if not lower:
        return solve_triangular(matrix[::-1, ::-1], right[::-1], lower=True)[::-1]

    def step(rest: Any, column: Any, pivot: Any, is_row: Any) -> Any:
        solved = _pick(is_row[:, None], rest, 0) / pivot
        return [rest - column[:, None] * solved], [solved]

    _raise_where(matrix.diagonal() == 0)
    start = array(right.reshape(len(right), -1), np.result_type(matrix.dtype, right.dtype))
    rows = [np.tril(matrix).T, matrix.diagonal(), np.eye(len(matrix), dtype=bool)]
    return iterate(step, [start], rows)[1][0].reshape(right.shape)


def solve_factored(c_and_lower: tuple[Any, bool], b: Any) -> Any:
    """The rule for `scipy.linalg.cho_solve`."""
    factor, lower = c_and_lower
    left = factor if lower else factor.T.conj()
    return solve_triangular(left.T.conj(), solve_triangular(left, b, lower=True))


@rule(np.linalg.eigvalsh)
def symmetric_eigenvalues(a: Any, UPLO: str = "L") -> Any:
    """The rule for `np.linalg.eigvalsh`: Jacobi's method, rotating disjoint pairs at once."""
    matrix = _square(a) if UPLO.upper() == "L" else _square(a).mT
    size = matrix.shape[-1]
    if matrix.dtype is COMPLEX or size > _LARGEST_EIGENPROBLEM:
        refuse(
            f"eigenvalues, unless the matrix is real and has at most {_LARGEST_EIGENPROBLEM} rows"
        )
    numbers, identity = np.arange(size), np.eye(size)

    def step(matrix: Any, partners: Any) -> Any:
        diagonal = (matrix * identity).sum(-1, keepdims=True)
        gap = (partners * diagonal.mT).sum(-1, keepdims=True) - diagonal
        # The two axes of a pair turn by opposite angles, also if their gap is zero.
        side = (partners * np.sign(numbers - numbers[:, None])).sum(-1, keepdims=True)
        coupling = ((matrix + matrix.mT) * partners).sum(-1, keepdims=True)
        angle = 0.5 * np.arctan2(coupling * select(gap == 0, side, np.sign(gap)), abs(gap))
        turn = np.cos(angle) * identity - np.sin(angle) * partners
        return [turn @ matrix @ turn.mT], []

    rounds = ((numbers + numbers[:, None]) % size == numbers[:, None, None]) * (1 - identity)
    sweeps = 1 if size <= 2 else _JACOBI_SWEEPS
    start = np.tril(matrix) + np.tril(matrix, -1).mT
    (turned,), _ = iterate(step, [start], [np.tile(rounds, (sweeps, 1, 1))])
    return np.sort((turned * identity).sum(-1))


@rule(np.linalg.matrix_power)
def _matrix_power(a: Any, n: int) -> Any:
    if n < 0:
        return _matrix_power(inverse(a), -n)
    if n <= 1:
        return as_ndarray(a) if n else np.zeros_like(as_ndarray(a)) + np.eye(lift(a).shape[-1])
    half = _matrix_power(matmul(a, a), n // 2)
    return matmul(half, a) if n % 2 else half


def exponential(A: Any) -> Any:
    """The rule for `scipy.linalg.expm`: a Taylor series with scaling and squaring."""
    matrix = _square(A)
    norm = abs(matrix).sum(-1, keepdims=True).max(-2, keepdims=True)
    squarings = np.maximum(np.ceil(np.log2(norm)) + 1, 0.0)
    current().raises((), (squarings > _MAX_SQUARINGS).any().truth)
    scaled = matrix * 0.5**squarings

    def horner(excess: Any, order: Any) -> Any:
        return [(scaled + scaled @ excess) / order], []

    def square(power: Any, turn: Any) -> Any:
        return [select(turn < squarings, power @ power, power)], []

    (excess,), _ = iterate(horner, [np.zeros_like(matrix)], [np.arange(_TAYLOR_TERMS, 0.0, -1)])
    start = excess + np.eye(matrix.shape[-1])
    return iterate(square, [start], [np.arange(_MAX_SQUARINGS)])[0][0]
