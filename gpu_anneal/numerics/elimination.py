"""Gaussian elimination with partial pivoting: solutions, inverses and determinants.

See Golub and Van Loan, "Matrix computations", 3.4. As in `triangular.py`, the loops run on
frozen values, and derivatives come from equations.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from gpu_anneal.graph.node import (
    Node,
    apply,
    broadcast,
    constant,
    differentiated_as,
    equal,
    ramp,
    reduce,
    where,
)
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.shapes import moved

from .routines import fold, routine
from .tensors import Tensor, choose, counting, grid, identity, machine_epsilon
from .triangular import (
    has_zero_on_diagonal,
    implicit_solution,
    solve_triangular,
    substituted,
    triangle,
)


class _Factors(NamedTuple):
    """The frozen factors of a matrix, as LAPACK's `getrf` gives them.

    `packed` has U, and below it L without its unit diagonal. Step k exchanged row k with row
    `exchanges[k]`, and row k of L U is row `order[k]` of the matrix. Both are reals.
    """

    packed: Tensor
    exchanges: Node
    order: Node

    @classmethod
    def of(cls, matrix: Tensor) -> _Factors:
        size = matrix.shape[-1]
        row, column = grid(size)
        numbers = counting((size, 1))

        def step(rest: Tensor, order: Node, k: Node) -> Any:
            sizes = where(row >= k, rest.at(k, -1).magnitude(), -1.0)
            is_beaten = (sizes < sizes.max(-2)[..., None]) | (row < k)
            chosen = reduce(Op.MINIMUM, where(is_beaten, size - 1.0, numbers), -2)[..., None]
            is_chosen, is_current = equal(numbers, chosen), equal(row, k)

            top = rest.masked(is_chosen).sum(-2)[..., None, :]
            pivot = top.at(k, -1)
            scale = pivot.reciprocal().masked(~equal(pivot.magnitude(), 0.0))
            below = choose(is_chosen, rest.at(k, -2).at(k, -1), rest.at(k, -1))
            multipliers = (below * scale).masked(row > k)
            others = choose(is_chosen, rest.at(k, -2), rest) - multipliers * top.masked(column > k)
            others = choose(equal(column, k) & (row > k), multipliers, others)
            updated = choose(is_current, top, others)
            return [updated, _exchanged(order, is_current, is_chosen)], [chosen[..., 0, 0]]

        start = [matrix.frozen(), broadcast(numbers, (*matrix.shape[:-1], 1))]
        (packed, order), (exchanges,) = fold(step, start, [ramp((size,))])
        return cls(packed, moved(exchanges, 0, -1), order[..., 0])

    def solved(self, right: Tensor) -> Tensor:
        halfway = substituted(self.packed, _permuted(right, self.order), lower=True, is_unit=True)
        return substituted(self.packed, halfway, lower=False)

    def inverse(self) -> Tensor:
        return self.solved(identity(self.order.shape[-1]))

    def signed_pivots(self) -> Tensor:
        """Numbers whose product is the determinant."""
        stayed = equal(self.exchanges, counting(self.order.shape[-1:]))
        return self.packed.diagonal() * where(stayed, 1.0, -1.0)

    def log_determinant_surrogate(self, matrix: Tensor) -> Tensor:
        """A number with the derivatives of the log-determinant, by Jacobi's formula."""
        return (self.inverse().transposed() * matrix).sum((-2, -1))


@routine
def solve(matrix: Tensor, right: Tensor) -> tuple[Tensor, Node]:
    """The solution for each column of `right`, and whether any matrix has a pivot of exactly 0."""
    factors = _Factors.of(matrix)
    return implicit_solution(matrix, right, factors.solved), has_zero_on_diagonal(factors.packed)


@routine
def inverse(matrix: Tensor) -> tuple[Tensor, Node]:
    """The inverse, and whether any matrix has a pivot of exactly 0."""
    factors = _Factors.of(matrix)
    found = factors.inverse()
    return found.differentiated_as(-(found @ matrix @ found)), has_zero_on_diagonal(factors.packed)


@routine
def determinant(matrix: Tensor) -> Tensor:
    factors = _Factors.of(matrix)
    # The inverse of a nearly singular matrix, times its determinant, is still the adjugate.
    sizes = factors.packed.magnitude()
    least = machine_epsilon() * (reduce(Op.MAXIMUM, sizes, (-2, -1)) + machine_epsilon() ** 2)
    is_zero = equal(*grid(matrix.shape[-1])) & equal(sizes, 0.0)
    nearby = factors._replace(
        packed=choose(is_zero, Tensor(least[..., None, None]), factors.packed)
    )
    change = _product(nearby.signed_pivots()) * nearby.log_determinant_surrogate(matrix)
    return _product(factors.signed_pivots()).differentiated_as(change)


@routine
def log_determinant(matrix: Tensor) -> tuple[Tensor, Node]:
    """The sign or phase of the determinant, and the logarithm of its absolute value."""
    factors = _Factors.of(matrix)
    pivots, change = factors.signed_pivots(), factors.log_determinant_surrogate(matrix)
    sizes = abs(pivots)
    sign = _product(pivots.map(lambda part: where(equal(sizes, 0.0), 0.0, part / sizes)))
    if change.imag is not None:
        sign = sign.differentiated_as(sign * (change - change.real))
    return sign, differentiated_as(apply(Op.LOG, sizes).sum(-1), change.real)


@routine
def factorise(matrix: Tensor) -> tuple[Tensor, Node]:
    """L and U in one matrix, and the row that each step exchanged with its own, as reals."""
    packed, exchanges, order = _Factors.of(matrix)
    unit = identity(matrix.shape[-1])
    inner = substituted(packed, unit, lower=True, is_unit=True) @ _permuted(matrix, order)
    inner @= substituted(packed, unit, lower=False)
    upper = triangle(inner, lower=False)
    left, right = triangle(packed, lower=True, is_unit=True), triangle(packed, lower=False)
    return packed.differentiated_as(left @ (inner - upper) + upper @ right), exchanges


@routine
def solve_factored(
    packed: Tensor, exchanges: Node, right: Tensor, *, is_transposed: bool
) -> Tensor:
    """Solve a system, given the results of `factorise`. `packed` is transposed with the system."""
    numbers = counting((exchanges.shape[-1], 1))

    def step(order: Node, k: Node, other: Node) -> Any:
        return [_exchanged(order, equal(numbers, k), equal(numbers, other[..., None, None]))], []

    # The same exchanges, backwards, undo the order.
    turns = [each[:: -1 if is_transposed else 1] for each in (numbers, moved(exchanges, -1, 0))]
    order = fold(step, [broadcast(numbers, (*exchanges.shape, 1))], turns)[0][0][..., 0]
    right = right if is_transposed else _permuted(right, order)
    halfway = solve_triangular(packed, right, lower=True, is_unit=not is_transposed)
    solution = solve_triangular(packed, halfway, lower=False, is_unit=is_transposed)
    return _permuted(solution, order) if is_transposed else solution


def _exchanged(column: Node, is_first: Node, is_second: Node) -> Node:
    """A column in which two marked elements have changed places."""
    first, second = (where(mask, column, 0.0).sum(-2)[..., None] for mask in (is_first, is_second))
    return where(is_first, second, where(is_second, first, column))


def _permuted(matrix: Tensor, order: Node) -> Tensor:
    """The rows of a matrix in an order. Masks are faster than an index for each chain."""
    is_picked = equal(order[..., None, None], counting(order.shape[-1:]))
    return matrix.transposed()[..., None, :, :].masked(is_picked).sum(-1)


def _product(factors: Tensor) -> Tensor:
    """The product along the last axis."""
    if factors.imag is None:
        return Tensor(reduce(Op.MULTIPLY, factors.real, -1))
    rows = factors.map(lambda part: moved(part, -1, 0))
    one = Tensor(constant(1.0)).widened(rows.shape[1:], rows)
    return fold(lambda total, row: ([total * row], []), [one], [rows])[0][0]
