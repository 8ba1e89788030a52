"""Checking a graph against the function that it came from, at sample points."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_anneal.calling import call_objective, call_vector
from gpu_anneal.graph.cost import walk, work
from gpu_anneal.graph.interpreter import evaluate
from gpu_anneal.graph.node import Node, in_order
from gpu_anneal.graph.operations import Op

from .errors import Untraceable

_POINTS = 6
# Drawn as well if the function is not finite at any of those, or has a single value.
_FURTHER_POINTS = 24
# The graph alone runs at up to this many points, to find some that take its rare branches.
_MAX_CANDIDATES = 512
_SEARCH_WORK = 2_000_000
_MAX_RARE_POINTS = 8
_MAX_TESTS = 64
_TOLERANCE = 1e-9
# These bound the memory of the interpreter, which builds every array of the graph.
_ELEMENTS_AT_ONCE = 2**21
_LARGEST_ARRAY = 2**26
_LARGEST_EXPANSION = 32
# How far a point is moved to see how much of a difference rounding can explain.
_PERTURBATION = 1e-13
_PERTURBATIONS = 8


@dataclass
class Verifier:
    """The real function's values at seeded points of the box, and their comparison with a graph.

    Each point lies in a random cell of the sweep. The fields are the parameters of `trace`.
    """

    func: Callable[..., Any]
    args: Sequence[Any]
    scalar: bool
    low: np.ndarray
    high: np.ndarray
    integer: np.ndarray | bool = False
    sign: float = 0.0
    samples: Callable[[int], np.ndarray] | None = None
    before_call: Callable[[], None] | None = None
    # What the function raised on real numbers, which is the user's to see.
    function_error: Exception | None = None

    def __post_init__(self) -> None:
        self._rng = np.random.default_rng(0)
        shares = self._rng.random((_MAX_CANDIDATES, len(self.low)))
        with np.errstate(all="ignore"):
            uniform = self.low + shares * (self.high - self.low)
        self.points = self._inside(self.samples(_MAX_CANDIDATES) if self.samples else uniform)
        swept = [arg.arg.rows for arg in self.args if isinstance(arg, Node)]
        count = max((len(rows) for rows in swept if rows is not None), default=1)
        self.cells = self._rng.integers(count, size=len(self.points))
        # By the number of the point.
        self.values: dict[int, np.ndarray] = {}

    def _inside(self, points: np.ndarray) -> np.ndarray:
        return np.clip(np.where(self.integer, np.rint(points), points), self.low, self.high)

    def call(self, point: np.ndarray, cell: int | np.integer) -> np.ndarray:
        """The real function's values at one point, with the swept arguments of one cell."""
        args = [arg.arg.at(cell).copy() if isinstance(arg, Node) else arg for arg in self.args]
        if self.before_call:
            self.before_call()
        call = call_objective if self.scalar else call_vector
        try:
            return np.atleast_1d(call(self.func, point, args))
        except Exception as error:
            self.function_error = error
            raise

    def sample(self, numbers: Iterable[int]) -> None:
        """Call the function at the points with these numbers, unless that has been done."""
        for k in numbers:
            if k not in self.values:
                self.values[k] = self.call(self.points[k], self.cells[k])

    def verify(self, point: Node, value: Node) -> None:
        """Raise `Untraceable` if the graph differs from the function by more than rounding."""
        self.sample(range(_POINTS))
        if len({found.tobytes() for found in self.values.values() if np.isfinite(found).any()}) < 2:
            self.sample(range(_POINTS + _FURTHER_POINTS))
        count, conditions = len(self.values), _conditions_in(value)
        if conditions:
            count = max(count, min(_MAX_CANDIDATES, _SEARCH_WORK // (1 + work([value]))))
        traced, *outcomes = self._evaluate([value, *conditions], point, count)
        traced = traced.reshape(-1, count)
        self.sample(_with_new_outcomes([np.isnan(traced), *outcomes], len(self.values)))
        for k in self.values:
            found = traced[:, k]
            if not self._agrees(k, found):
                raise Untraceable(
                    f"this function faithfully: at x = {self.points[k].tolist()} it gives "
                    f"{self.values[k].squeeze()} and its graph {found.squeeze()}",
                    "make its value depend on nothing but its arguments, in double precision",
                )

    def graph_values(self, point: Node, roots: list[Node]) -> list[np.ndarray]:
        """The values of some graphs at the points that are always compared."""
        return self._evaluate(roots, point, _POINTS)

    def _evaluate(self, roots: list[Node], point: Node, count: int) -> list[np.ndarray]:
        """The graph's values at the first `count` points, as many at a time as memory allows."""
        width = max(_ELEMENTS_AT_ONCE // _largest_array(roots), 1)
        batches = [slice(start, min(start + width, count)) for start in range(0, count, width)]
        results = [evaluate(roots, {point: self.points[b].T}, self.cells[b]) for b in batches]
        return [np.concatenate(pieces, -1) for pieces in zip(*results, strict=True)]

    def _agrees(self, k: int, traced: np.ndarray) -> bool:
        """Whether the graph's values at point `k` are those of the function."""
        expected = self.values[k]
        if expected.shape != traced.shape and not np.isnan(expected).all():
            return False
        with np.errstate(all="ignore"):
            same = (traced == expected) | (self._loses(traced) & self._loses(expected))
            error = abs(traced - expected)
            same |= (error <= _TOLERANCE * abs(expected)) & np.isfinite(error)
            return bool(same.all() or (same | (error <= self._noise(k))).all())

    def _loses(self, values: np.ndarray) -> np.ndarray:
        """Where the values can never be optimal: NaN, or the infinity on the wrong side."""
        return np.isnan(values) | (self.sign * values == np.inf)

    def _noise(self, k: int) -> np.ndarray:
        """Estimate the rounding error in the function's values at point number `k`.

        It is a small multiple of how much they change when the point moves by a tiny amount.
        """
        point = self.points[k]
        if not np.array_equal(self.call(point, self.cells[k]), self.values[k], equal_nan=True):
            raise Untraceable(
                "a function that gives different values at the same point",
                "draw any random numbers once, outside the function",
            )
        shifts = _PERTURBATION * self._rng.uniform(-1, 1, (_PERTURBATIONS, len(point)))
        nearby = [self.call(near, self.cells[k]) for near in self._inside(point * (1 + shifts))]
        changes = np.array(np.broadcast_arrays(*nearby)) - self.values[k]
        return 4 * np.nan_to_num(abs(changes), posinf=0.0).max(0)


def _largest_array(roots: Sequence[Node]) -> int:
    """The size of the largest array in a graph. Refuses one out of all proportion to the data."""
    nodes = [node for node, _ in walk(roots)]
    largest = max(node.size for node in nodes)
    data_size = sum(node.size for node in nodes if node.op == Op.DATA)
    if largest > max(_LARGEST_ARRAY, _LARGEST_EXPANSION * data_size):
        raise Untraceable(
            f"an intermediate array of {largest:,} elements", "compute it in several smaller parts"
        )
    return max(largest, 1)


def _conditions_in(value: Node) -> list[Node]:
    """An evenly spread sample of the conditions on which a graph selects values."""
    conditions = list(dict.fromkeys(n.sources[0] for n in in_order([value]) if n.op == Op.WHERE))
    return conditions[:: 1 + len(conditions) // _MAX_TESTS]


def _with_new_outcomes(outcomes: Sequence[np.ndarray], known: int) -> Iterator[int]:
    """The numbers of a few points that take branches which the first `known` points miss.

    Each of `outcomes` holds the values of one condition, with the points on its last axis.
    """
    tables = [outcome.reshape(-1, outcome.shape[-1]) for outcome in outcomes]
    events = np.array([side.any(0) for table in tables for side in (table, ~table)])
    unseen = events[~events[:, :known].any(1)]
    for _ in range(_MAX_RARE_POINTS):
        if not unseen.any():
            return
        yield (best := int(unseen.sum(0).argmax()))
        unseen = unseen[~unseen[:, best]]
