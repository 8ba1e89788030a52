"""Eigenvalues and eigenvectors of real symmetric tridiagonal matrices.

All wanted eigenvalues are found side by side, each in a bracket that Sturm counts keep (Barth,
Martin and Wilkinson, 1967). Unlike the QR method, this has no deflation that would differ from
chain to chain, and a few eigenvalues cost only their share. Eigenvectors are by inverse iteration
(Peters and Wilkinson, 1971).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpu_anneal.graph.loops import while_loop
from gpu_anneal.graph.node import (
    Node,
    apply,
    broadcast,
    clamp,
    constant,
    data,
    differentiated_as,
    equal,
    frozen,
    ramp,
    reduce,
    reshape,
    where,
)
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.shapes import concatenate, full, moved

from .routines import fold, routine
from .tensors import Tensor, along, counting, grid, machine_epsilon

# In units of the machine's precision: a step this short ends the search for an eigenvalue, and
# inverse iteration keeps this far from it, so that it favours no vector of a degenerate space.
_LAST_STEP, _OFFSET = 32.0, 4.0
# After so many rounds every second one bisects, so that the cap is never reached.
_FREE_ROUNDS, _MOST_ROUNDS = 24, 256
_INVERSE_ITERATIONS = 3
# Eigenvalues count as equal within this power of the precision. Derivatives divide rounding errors
# by the gaps that are wider.
_DEGENERATE_POWER = 0.75
# Spreads the eigenvalues, which are at most 1, over many turns of an angle.
_SCRAMBLE = 1000.0


class Tridiagonal(NamedTuple):
    """Frozen matrices, divided by `scale` so that no eigenvalue is larger than 1.

    The rows are on the first axis. Then come those of the stack, and one of length 1 for the
    eigenvalues. `couplings[i]` joins row i to the one before it, so the first and the last are 0.
    `least_row` is the size of the smallest row, which limits the accuracy of small eigenvalues.
    """

    diagonal: Node
    couplings: Node
    scale: Node
    least_row: Node

    @classmethod
    def of(cls, diagonal: Node, beside: Node) -> Tridiagonal:
        """The matrices with these diagonals and neighbouring diagonals, on their last axis."""
        centre, side = (moved(frozen(each), -1, 0)[..., None] for each in (diagonal, beside))
        end = full(centre.shape[1:], 0.0)
        couplings = reshape(concatenate([end, side, end]), (centre.shape[0] + 1, *end.shape))
        sizes = abs(centre) + abs(couplings[:-1]) + abs(couplings[1:])
        scale = where(equal(sizes.max(0), 0.0), 1.0, sizes.max(0))
        least_row = reduce(Op.MINIMUM, sizes, 0) / scale + machine_epsilon()
        return cls(centre / scale, couplings / scale, scale, least_row)

    def eigenvalues(self, wanted: range) -> Node:
        """The eigenvalues with the `wanted` places in ascending order, divided by `scale`."""
        places = counting((len(wanted),), wanted.start)
        shape = (*self.scale.shape[:-1], len(wanted))

        def step(carries: list[Node]) -> list[Node]:
            point, low, high, is_open, turn = carries
            count, first, second = self._sturm_sums(point)
            low, high = _narrowed(low, high, point, count, places)
            # Ostrowski's square-root step, for as many roots as seem to lie together. It counts
            # only if the wanted one is among them.
            multiplicity = apply(Op.RINT, first * first / second)
            length = apply(Op.SQRT, multiplicity / second)
            rises = first < 0.0
            between = where(rises, places - count, count - 1.0 - places)
            is_aimed = (between >= 0.0) & (between < multiplicity)
            target = point + where(rises, length, -length)

            tolerance = machine_epsilon() * (abs(point) + self.least_row)
            has_arrived = is_aimed & (length <= _LAST_STEP * tolerance)
            is_free = (turn < _FREE_ROUNDS) | (0.5 * turn > apply(Op.FLOOR, 0.5 * turn))
            is_inside = (target >= low - tolerance) & (target <= high + tolerance)
            takes_step = has_arrived | (is_aimed & is_free & is_inside)
            moves_to = where(takes_step, clamp(target, low, high), 0.5 * (low + high))
            stays_open = is_open & ~has_arrived & (high - low > 2.0 * tolerance)
            return [where(is_open, moves_to, point), low, high, stays_open, turn + 1.0]

        size = self.diagonal.shape[0]
        # NaN or infinity in a matrix makes all its eigenvalues NaN, and closes their search.
        start = broadcast((2.0 * places + 1.0) / size - 1.0 + 0.0 * self.scale, shape)
        bound = broadcast(1.0 + _LAST_STEP * machine_epsilon(), shape)
        found = while_loop(
            lambda carries: reduce(Op.LOGICAL_OR, carries[3]),
            step,
            [start, -bound, bound, equal(start, start), constant(0.0)],
            _MOST_ROUNDS,
        )[0]
        # An exact 0 stays one, and rounding must not put equal eigenvalues out of order.
        found = where(abs(found) < _LAST_STEP * machine_epsilon() ** 2, 0.0, found)
        row, column = grid(len(wanted))
        return where(column <= row, found[..., None, :], -math.inf).max(-1)

    def _sturm_sums(self, points: Node) -> tuple[Node, Node, Node]:
        """The number of eigenvalues below each point, and two sums over all eigenvalues.

        Those are of 1 / (point - eigenvalue) and of its square. All three come from the pivots of
        the shifted matrix, and from their derivatives.
        """

        def step(*values: Node) -> Any:
            reciprocal, slope, bend, signs, first, second, centre, square = values
            pull = square * reciprocal
            pivot = centre - points - pull
            pivot = where(abs(pivot) < tiny, tiny, pivot)
            reciprocal = 1.0 / pivot
            carried = pull * reciprocal * (bend + slope * slope)
            slope = (pull * slope - 1.0) * reciprocal
            bend = slope * slope + carried
            signs += apply(Op.COPYSIGN, 1.0, pivot)
            return [reciprocal, slope, bend, signs, first + slope, second + bend], []

        tiny, squares = machine_epsilon() ** 2, self.couplings[:-1] ** 2
        (*_, signs, first, second), _ = fold(
            step, [full(points.shape, 0.0)] * 6, [self.diagonal, squares]
        )
        return 0.5 * (self.diagonal.shape[0] - signs), first, second

    def shifted_solver(self, values: Node) -> Callable[[Node], Node]:
        """The function that solves (matrix - value) x = b, for each eigenvalue and its column b."""
        rounding = machine_epsilon()
        diagonal = self.diagonal - (values + _OFFSET * rounding)

        def kept_from_zero(pivot: Node) -> Node:
            return where(abs(pivot) < rounding, rounding, pivot)

        def eliminate(head: Node, second: Node, *below: Node) -> Any:
            swaps = abs(below[0]) > abs(head)
            pairs = list(zip((head, second, constant(0.0)), below, strict=True))
            top = [where(swaps, lower, upper) for upper, lower in pairs]
            rest = [where(swaps, upper, lower) for upper, lower in pairs]
            reciprocal = 1.0 / kept_from_zero(top[0])
            multiplier = rest[0] * reciprocal
            following = [rest[k] - multiplier * top[k] for k in (1, 2)]
            return following, [swaps, multiplier, reciprocal, top[1], top[2]]

        start = [diagonal[0], broadcast(self.couplings[1], values.shape)]
        rows = [self.couplings[1:-1], diagonal[1:], self.couplings[2:]]
        (last, _), (swaps, multipliers, *upper) = fold(eliminate, start, rows)

        def forward(head: Node, below: Node, swaps: Node, multiplier: Node) -> Any:
            top = where(swaps, below, head)
            return [where(swaps, head, below) - multiplier * top], [top]

        def backward(near: Node, far: Node, side: Node, reciprocal: Node, *row: Node) -> Any:
            solved = (side - row[0] * near - row[1] * far) * reciprocal
            return [solved, near], [solved]

        def solve(right: Node) -> Node:
            right = moved(right, -2, 0)
            (end,), (sides,) = fold(forward, [right[0]], [right[1:], swaps, multipliers])
            end /= kept_from_zero(last)
            turned = [each[::-1] for each in (sides, *upper)]
            _, (solved,) = fold(backward, [end, full(end.shape, 0.0)], turned)
            return moved(reshape(concatenate([end, solved]), right.shape)[::-1], 0, -2)

        return solve

    def _starts(self, values: Node) -> Node:
        """A vector for each eigenvalue that is nearly orthogonal to no eigenvector."""
        size = self.diagonal.shape[0]
        random = np.random.default_rng(0).uniform(-1, 1, (size, values.shape[-1]))
        return broadcast(data(random), (*values.shape[:-1], *random.shape))

    def rough_eigenvectors(self, values: Node) -> Node:
        """Unit eigenvectors that serve for derivatives, from one inverse iteration."""
        return _orthonormalised(
            self.shifted_solver(values)(self._starts(values)) * machine_epsilon()
        )

    def eigenvectors(self, values: Node, salt: Node) -> Node:
        """Orthonormal eigenvectors, in columns.

        Each `salt` gives them other signs, and turns them otherwise within a degenerate space.
        """
        solve = self.shifted_solver(values)

        def step(vectors: Node, _: Node) -> Any:
            return [_orthonormalised(solve(vectors) * machine_epsilon())], []

        starts = self._starts(values)
        rows = counting((starts.shape[-2], 1), 1)
        scrambled = apply(Op.COS, arbitrary_angles(values, salt)[..., None, :] * rows)
        starts *= where(equal(salt, 0.0), 1.0, scrambled)
        return fold(step, [starts], [ramp((_INVERSE_ITERATIONS,))], may_unroll=False)[0][0]

    def inverse_gaps(self, others: Node, values: Node) -> Node:
        """The matrix of 1 / (value - other), which is 0 between equal eigenvalues."""
        gaps = values[..., None, :] - others[..., None]
        is_open = abs(gaps) > machine_epsilon() ** _DEGENERATE_POWER
        return where(is_open, 1.0 / (gaps * self.scale[..., None]), 0.0)


def _narrowed(low: Node, high: Node, points: Node, counts: Node, places: Node) -> tuple[Node, Node]:
    """The bracket of each eigenvalue, given how many lie below the points of all of them."""
    is_below, points = counts[..., None, :] <= places[:, None], points[..., None, :]
    highest_below = where(is_below, points, -math.inf).max(-1)
    lowest_above = reduce(Op.MINIMUM, where(is_below, math.inf, points), -1)
    return apply(Op.LARGER, low, highest_below), apply(Op.SMALLER, high, lowest_above)


def arbitrary_angles(values: Node, salt: Node) -> Node:
    """An angle for each eigenvalue, which is as good as random, but 0 if `salt` is."""
    return salt * (_SCRAMBLE * values + counting(values.shape[-1:], 1))


def _normalised(columns: Node) -> Node:
    return columns * ((columns * columns).sum(-2) ** -0.5)[..., None, :]


def _orthonormalised(columns: Node) -> Node:
    """Modified Gram-Schmidt."""

    def step(rest: Node, k: Node) -> Any:
        unit = _normalised(along(rest, k, -1))
        return [rest - unit * (unit * rest).sum(-2)[..., None, :]], [unit[..., 0]]

    return moved(fold(step, [columns], [ramp(columns.shape[-1:])])[1][0], 0, -1)


def _times(diagonal: Node, beside: Node, columns: Node) -> Node:
    """The product of a tridiagonal matrix with some columns."""
    rows, side = moved(columns, -2, 0), moved(beside, -1, 0)[..., None]
    end = full(rows.shape[1:], 0.0)
    neighbours = concatenate([end, side * rows[:-1]]) + concatenate([side * rows[1:], end])
    return diagonal[..., None] * columns + moved(reshape(neighbours, rows.shape), 0, -2)


@routine
def eigenvalues(diagonal: Node, beside: Node, *, wanted: range) -> Node:
    """The `wanted` eigenvalues, in ascending order, of a matrix of two rows or more."""
    matrix = Tridiagonal.of(diagonal, beside)
    values = matrix.eigenvalues(wanted)
    vectors = matrix.rough_eigenvectors(values)
    quotients = (vectors * _times(diagonal, beside, vectors)).sum(-2)
    return differentiated_as(values * matrix.scale, quotients)


@routine
def eigenpairs(diagonal: Node, beside: Node, salt: Node, *, wanted: range) -> tuple[Node, Node]:
    """The `wanted` eigenvalues, and their eigenvectors in columns."""
    matrix = Tridiagonal.of(diagonal, beside)
    values = matrix.eigenvalues(wanted)
    vectors = Tensor(matrix.eigenvectors(values, salt))
    images = Tensor(_times(diagonal, beside, vectors.real))
    overlaps = vectors.transposed() @ images
    change = vectors @ (overlaps * matrix.inverse_gaps(values, values))
    if len(wanted) < diagonal.shape[-1]:
        # The share of the eigenvectors that were not computed (Nelson, 1976).
        rest = Tensor(matrix.shifted_solver(values)((images - vectors @ overlaps).real))
        change -= (rest - vectors @ (vectors.transposed() @ rest)) * (1.0 / matrix.scale[..., None])
    return (
        differentiated_as(values * matrix.scale, (vectors * images).sum(-2).real),
        vectors.differentiated_as(change).real,
    )
