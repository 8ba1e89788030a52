"""The classic forms of a discrete objective, as tables of numbers read off its terms.

They are found by evaluating the terms, so it does not matter how the user wrote them. The first
axis of a table is the cell of the sweep.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpu_anneal.graph.sums import Sums, formula_at
from gpu_anneal.graph.terms import MOST_TERMS, Terms

# Tables that differ by no more than this share of their entries are the same.
_ROUNDING = 1e-13
# A tour of fewer cities is too short for its own moves.
_FEWEST_CITIES = 8


class Quadratic(NamedTuple):
    """`biases @ b + b @ couplings @ b / 2` plus a constant, where `b` is 1 for the higher value.

    The couplings are symmetric and have no diagonal. They are stored by rows: the entries from
    `starts[i]` up to `starts[i + 1]` have the other variable in `others`.
    """

    biases: np.ndarray
    couplings: np.ndarray
    starts: np.ndarray
    others: np.ndarray

    def matrix(self) -> np.ndarray:
        """The couplings as (cell, variable, variable)."""
        cells, size = self.biases.shape
        matrix = np.zeros((cells, size, size))
        matrix[:, np.arange(size).repeat(np.diff(self.starts)), self.others] = self.couplings
        return matrix


class PairSum(NamedTuple):
    """For a permutation, the sum of `weights[i, j] * table[p[i], p[j]]` and `singles[i, p[i]]`.

    The first two have no diagonal. This is the assignment problem of Koopmans and Beckmann (1957).
    """

    weights: np.ndarray
    table: np.ndarray
    singles: np.ndarray


class Distances(NamedTuple):
    """The sum of `table[a, b]` for each city `a` of a round trip and the next, `b`.

    An open path has one more city than variables, which joins its ends.
    """

    table: np.ndarray
    is_symmetric: bool


def as_quadratic(sums: Sums, size: int, values: range) -> Quadratic | None:
    """The form of a sum over pairs of two-valued variables, unless a term is not finite."""
    cells, keys, entries = len(sums.rest), [np.empty(0, int)], [np.empty((len(sums.rest), 0))]
    for terms in sums.terms:
        first, second = _pair_of(terms)
        (none, only_second), (only_first, both) = (
            [terms.weights * formula_at(terms, [a, b][: len(terms.slots)], cells) for b in values]
            for a in values
        )
        is_pair = first != second
        coupling = np.where(is_pair, both - only_first - only_second + none, 0.0)
        keys += [first * size + second, second * size + first]
        entries += [coupling, coupling]
        # The biases go on the diagonal.
        keys += [first * size + first, second * size + second]
        entries += [np.where(is_pair, only_first, both) - none]
        entries += [np.where(is_pair, only_second - none, 0.0)]
    places, totals = _added_up(np.concatenate(keys), np.hstack(entries))
    if not np.isfinite(totals).all():
        return None
    rows, others = np.divmod(places, size)
    biases = np.zeros((cells, size))
    biases[:, rows[rows == others]] = totals[:, rows == others]
    kept = (rows != others) & totals.any(axis=0)
    starts = np.searchsorted(rows[kept], np.arange(size + 1))
    return Quadratic(biases, totals[:, kept], starts, others[kept])


def _pair_of(terms: Terms) -> tuple[np.ndarray, np.ndarray]:
    """The two variables of each term, or its one variable twice."""
    indices = list(terms.slots.values())
    return indices[0], indices[-1]


def _added_up(keys: np.ndarray, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The different keys in order, and for each row of entries its total for each."""
    distinct, numbers = np.unique(keys, return_inverse=True)
    return distinct, np.array([np.bincount(numbers, row, len(distinct)) for row in entries])


def as_pair_sum(sums: Sums, size: int) -> PairSum | None:
    """The form of a sum over a permutation, if all its pairs differ only in their weights."""
    cells = len(sums.rest)
    if cells * size**2 > MOST_TERMS:
        return None
    weights, singles, table = np.zeros((cells, size, size)), np.zeros((cells, size, size)), None
    for terms in sums.terms:
        is_pair = np.not_equal(*_pair_of(terms))
        alone, pairs = terms.picked(~is_pair), terms.picked(is_pair)
        if cells * size * len(alone.owners) > MOST_TERMS:
            return None
        if len(alone.owners):
            np.add.at(singles.swapaxes(0, 1), _pair_of(alone)[0], _by_item(alone, size, cells))
        if not len(pairs.owners):
            continue
        if (own := _table_of(pairs, size, cells)) is None:
            return None
        table, (first, second) = own if table is None else table, _pair_of(pairs)
        if not are_close(own, table):
            if not are_close(own.mT, table):
                return None
            first, second = second, first
        np.add.at(np.moveaxis(weights, 0, -1), (first, second), pairs.weights.T)
    return PairSum(weights, np.zeros_like(weights) if table is None else table, singles)


def _by_item(terms: Terms, size: int, cells: int) -> np.ndarray:
    """As (term, cell, item), the values of terms that each read one place of a permutation."""
    count = len(terms.owners)
    each, items = terms.picked(np.arange(count).repeat(size)), np.tile(np.arange(size), count)
    values = each.weights * formula_at(each, [items] * len(each.slots), cells)
    return values.reshape(cells, count, size).swapaxes(0, 1)


def _table_of(pairs: Terms, size: int, cells: int) -> np.ndarray | None:
    """As (cell, item, item), the formula of terms that read two places, if it is one for all."""
    if any((values != values[:, :1]).any() for values in pairs.columns.values()):
        return None
    values = formula_at(pairs.picked(np.zeros(1, int)), np.divmod(np.arange(size**2), size), cells)
    return np.where(np.eye(size, dtype=bool), 0.0, values.reshape(cells, size, size))


def as_distances(pairs: PairSum) -> Distances | None:
    """The form of a sum in which only neighbours count, all alike, and perhaps the two ends."""
    weights, table, singles = pairs
    size = table.shape[1]
    if are_close(table, table.mT):
        weights = (weights + weights.mT) / 2
    here, following = np.arange(size), np.roll(np.arange(size), -1)
    # As (direction, cell, place), the weight of the step from each place to the next.
    links = np.stack([weights[:, here, following], weights[:, following, here]])
    is_open = not links[..., -1].any()
    has_only_links = links.any() and np.count_nonzero(links) == np.count_nonzero(weights)
    are_alike = (links[..., : size - is_open] == links[..., :1]).all()
    has_inner_singles = singles[:, is_open : size - is_open].any()
    if size < _FEWEST_CITIES or not (has_only_links and are_alike) or has_inner_singles:
        return None
    factors = links[..., :1, None]
    lengths = np.where(factors == 0, 0.0, factors * np.stack([table, table.mT])).sum(axis=0)
    if is_open:
        lengths = np.pad(lengths, [(0, 0), (0, 1), (0, 1)])
        lengths[:, -1, :-1], lengths[:, :-1, -1] = singles[:, 0], singles[:, -1]
    if (lengths == -np.inf).any():
        return None
    # A forbidden step costs more than any tour without one.
    is_allowed = lengths < np.inf
    longest = abs(lengths).max(where=is_allowed, initial=0.0) or 1.0
    lengths = np.where(is_allowed, lengths, 2 * (size + 1) * longest)
    return Distances(lengths, are_close(lengths, lengths.mT))


def are_close(first: np.ndarray, second: np.ndarray) -> bool:
    return np.allclose(first, second, rtol=_ROUNDING, atol=0.0, equal_nan=True)
