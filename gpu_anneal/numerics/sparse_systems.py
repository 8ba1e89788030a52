"""Sparse linear systems, without pivoting: small ones written out, and banded ones as loops."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping

import numpy as np

from gpu_anneal.graph.loops import scan
from gpu_anneal.graph.node import Node, data, gather, table, where
from gpu_anneal.graph.operations import Kind
from gpu_anneal.graph.shapes import concatenate, full


def sparse_solver(entries: Mapping[tuple[int, int], Node]) -> Callable[[list[Node]], list[Node]]:
    """A function that solves a system, given its entries by row and column and a full diagonal.

    The pivots are on the diagonal, in the order that fills in least: Markowitz, "The elimination
    form of the inverse and its application to linear programming" (1957).
    """
    rest = dict(entries)
    # For each pivot: its index and reciprocal, and the rest of its column of L and its row of U.
    eliminations: list[tuple[int, Node, dict[int, Node], dict[int, Node]]] = []
    while rest:
        in_row, in_column = (Counter(place[axis] for place in rest) for axis in (0, 1))
        pivot = min(sorted(in_row), key=lambda k: (in_row[k] - 1) * (in_column[k] - 1))
        reciprocal = 1.0 / rest.pop((pivot, pivot))
        lower = {i: rest.pop((i, j)) * reciprocal for i, j in list(rest) if j == pivot}
        upper = {j: rest.pop((i, j)) for i, j in list(rest) if i == pivot}
        for i, multiplier in lower.items():
            for j, entry in upper.items():
                product = multiplier * entry
                rest[i, j] = rest[i, j] - product if (i, j) in rest else -product
        eliminations.append((pivot, reciprocal, lower, upper))

    def solve(right_side: list[Node]) -> list[Node]:
        values = list(right_side)
        for pivot, _, lower, _ in eliminations:
            for i, multiplier in lower.items():
                values[i] -= multiplier * values[pivot]
        for pivot, reciprocal, _, upper in reversed(eliminations):
            for j, entry in upper.items():
                values[pivot] -= entry * values[j]
            values[pivot] *= reciprocal
        return values

    return solve


def narrowest_order(pattern: np.ndarray) -> tuple[np.ndarray, int]:
    """An order of the unknowns that keeps a pattern near the diagonal, and how near.

    Cuthill and McKee, "Reducing the bandwidth of sparse symmetric matrices" (1969).
    """
    # It takes long to import, and few objectives need it.
    from scipy.sparse import csgraph, csr_array

    def half_width(order: np.ndarray) -> int:
        rows, columns = np.nonzero(pattern[np.ix_(order, order)])
        return int(abs(rows - columns).max(initial=1))

    reordered = csgraph.reverse_cuthill_mckee(csr_array(pattern | pattern.T), symmetric_mode=True)
    order = min(np.arange(len(pattern)), reordered.astype(int), key=half_width)
    return order, half_width(order)


def banded_solver(
    entries: Callable[[np.ndarray, np.ndarray], Node], size: int, half_width: int
) -> Callable[[Node], Node]:
    """A function that solves a system, given its `entries` at arrays of rows and columns.

    Elimination changes only a small square window, which slides down the diagonal.
    """

    def padded(rows: np.ndarray, columns: np.ndarray) -> Node:
        rows, columns = np.broadcast_arrays(rows, columns)
        inside = entries(np.minimum(rows, size - 1), np.minimum(columns, size - 1))
        return where(data(np.maximum(rows, columns) < size, Kind.BOOL), inside, 0.0)

    def eliminate(carries: list[Node], incoming: list[Node]) -> tuple[list[Node], list[Node]]:
        (corner,), (column, row) = carries, incoming
        top = concatenate([corner[0], column[0]])
        left = concatenate([corner[1:, 0], row[0]])
        rest = concatenate([corner[1:, 1:], column[1:], row[1:]])
        reciprocal = 1.0 / top[0]
        lower, upper = left * reciprocal, top[1:]
        remainder = gather(rest, table(_bordered(half_width))) - lower[:, None] * upper
        return [remainder], [reciprocal, lower, upper]

    near, last = np.arange(half_width), np.arange(size)[:, None] + half_width
    columns = padded(last - half_width + near, last)
    rows = padded(last, last - half_width + np.arange(half_width + 1))
    _, factors = scan(eliminate, [padded(near[:, None], near)], [columns, rows], size)
    reciprocals, lowers, uppers = factors

    def forward(carries: list[Node], incoming: list[Node]) -> tuple[list[Node], list[Node]]:
        (window,), (lower, value) = carries, incoming
        return [concatenate([window[1:], value]) - lower * window[0]], [window[0]]

    def backward(carries: list[Node], incoming: list[Node]) -> tuple[list[Node], list[Node]]:
        (later,), (upper, reciprocal, value) = carries, incoming
        solved = (value - upper @ later) * reciprocal
        return [concatenate([solved, later[:-1]])], [solved]

    def solve(right_side: Node) -> Node:
        zeros = full((half_width,), 0.0)
        ahead = concatenate([right_side[half_width:], zeros])
        _, (halfway,) = scan(forward, [right_side[:half_width]], [lowers, ahead], size)
        backwards = [each[::-1] for each in (uppers, reciprocals, halfway)]
        return scan(backward, [zeros], backwards, size)[1][0][::-1]

    return solve


def _bordered(size: int) -> np.ndarray:
    """The positions of a square's entries, if its last column and then its last row come last."""
    inner = (size - 1) ** 2
    square = np.arange(inner).reshape(size - 1, size - 1)
    top = np.column_stack([square, inner + np.arange(size - 1)])
    return np.vstack([top, inner + size - 1 + np.arange(size)])
