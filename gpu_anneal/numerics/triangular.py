"""Triangular matrices: substitution, and the Cholesky factorisation.

Each step of a loop works on the whole matrix under masks, so all steps have one form. The loops
run on frozen values. Derivatives come from the equations that the results satisfy (Giles, "An
extended collection of matrix derivative results", 2008), so a gradient keeps no matrix for a step.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpu_anneal.graph.node import Node, apply, equal, ramp, reduce, where
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.shapes import moved

from .routines import fold, routine
from .tensors import Tensor, choose, grid, identity

# With more right sides than this, derivatives go through the inverse, which takes less memory.
_MOST_SUBSTITUTED = 4

Solver = Callable[[Tensor], Tensor]


def triangle(matrix: Tensor, *, lower: bool, is_unit: bool = False) -> Tensor:
    """The lower or upper triangle of a matrix, with zeros in the other."""
    size = matrix.shape[-1]
    row, column = grid(size) if lower else grid(size)[::-1]
    if is_unit:
        return matrix.masked(row > column) + identity(size)
    return matrix.masked(row >= column)


def hermitian(matrix: Tensor) -> Tensor:
    """The Hermitian matrix that has the lower triangle of `matrix`, and its real diagonal."""
    row, column = grid(matrix.shape[-1])
    both = choose(row >= column, matrix, matrix.adjoint())
    return Tensor(both.real, *(where(equal(row, column), 0.0, part) for part in both.parts[1:]))


def substituted(matrix: Tensor, right: Tensor, *, lower: bool, is_unit: bool = False) -> Tensor:
    """Solve a triangular system. Whatever the other triangle holds has no effect."""
    if not lower:
        turned = matrix[..., ::-1, ::-1], right[..., ::-1, :]
        return substituted(*turned, lower=True, is_unit=is_unit)[..., ::-1, :]
    size = matrix.shape[-1]
    reciprocals = matrix.diagonal().reciprocal()[..., None]

    def step(rest: Tensor, k: Node) -> Any:
        solved = rest.at(k, -2) if is_unit else rest.at(k, -2) * reciprocals.at(k, -2)
        return [rest - matrix.at(k, -1) * solved], [solved[..., 0, :]]

    shape = (*np.broadcast_shapes(matrix.shape[:-2], right.shape[:-2]), *right.shape[-2:])
    _, (rows,) = fold(step, [right.widened(shape, matrix)], [ramp((size,))])
    return rows.map(lambda part: moved(part, 0, -2))


def implicit_solution(matrix: Tensor, right: Tensor, solver: Solver) -> Tensor:
    """The solution of `matrix @ x = right`, given a linear `solver` with frozen coefficients."""
    solution = solver(right.frozen())
    residual = right - matrix @ solution
    if right.shape[-1] <= _MOST_SUBSTITUTED:
        return solution.differentiated_as(solver(residual))
    return solution.differentiated_as(solver(identity(matrix.shape[-1])) @ residual)


@routine
def solve_triangular(
    matrix: Tensor, right: Tensor, *, lower: bool, is_unit: bool = False
) -> Tensor:
    """The solution of a system with one triangle of `matrix`, for each column of `right`."""
    fixed = matrix.frozen()
    return implicit_solution(
        triangle(matrix, lower=lower, is_unit=is_unit),
        right,
        lambda side: substituted(fixed, side, lower=lower, is_unit=is_unit),
    )


@routine
def cholesky(matrix: Tensor) -> Tensor:
    """The lower factor of a Hermitian matrix, of which only the lower triangle is read.

    If the matrix is not positive definite, the last element of the factor is NaN.
    """
    size = matrix.shape[-1]
    row, _ = grid(size)

    def step(rest: Tensor, k: Node) -> Any:
        pivot = rest.at(k, -1).at(k, -2).real
        root = apply(Op.SQRT, where(pivot > 0.0, pivot, np.nan))
        column = choose(equal(row, k), Tensor(root), rest.at(k, -1).masked(row > k) * (1.0 / root))
        return [rest - column * column.adjoint()], [column[..., 0]]

    _, (columns,) = fold(step, [matrix.frozen()], [ramp((size,))])
    factor = columns.map(lambda part: moved(part, 0, -1))
    inverse = substituted(factor, identity(size), lower=True)
    inner = inverse @ hermitian(matrix) @ inverse.adjoint()
    halved = triangle(inner, lower=True) * (1.0 - 0.5 * identity(size).real)
    return factor.differentiated_as(factor @ halved)


def has_zero_on_diagonal(matrix: Tensor) -> Node:
    return reduce(Op.LOGICAL_OR, equal(matrix.diagonal().magnitude(), 0.0))
