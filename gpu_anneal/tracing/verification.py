"""Checking a graph against the function that it came from, at sample points."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_anneal.backends import Evaluator, compiles_quickly
from gpu_anneal.calling import call_objective, call_vector
from gpu_anneal.graph.cost import walk, work
from gpu_anneal.graph.iterations import has_limit
from gpu_anneal.graph.node import Node, in_order
from gpu_anneal.graph.operations import Op

from .errors import Untraceable, uncompiled_solver
from .survey import Gauge, Survey

# The numbers of the points at which the function is called before anything is known about it.
FIRST_CALLS = (1, 3)
# At a random point, a solver may take hours. So at those points, a variable whose bounds include
# this range and reach beyond this value lies within the range.
_ORDINARY_RANGE, _LARGEST_ORDINARY_BOUND = (0.5, 1.5), 100
_POINTS = 6
# Drawn as well if the function is not finite at any of those, or has a single value.
_FURTHER_POINTS = 24
# The graph alone runs at up to this many points, to find some that take its rare branches.
_MAX_CANDIDATES = 512
_SEARCH_WORK = 2_000_000
_MAX_RARE_POINTS = 8
_MAX_TESTS = 64
_TOLERANCE = 1e-9
# The work of a graph with solvers is measured at so many points.
_SURVEYED = 48
# These bound the memory of the interpreter, which builds every array of the graph.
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
        self._latest = 0
        self._make_first_points_ordinary()

    def _make_first_points_ordinary(self) -> None:
        """Move the variables with wide bounds to about 1 in the points of the `FIRST_CALLS`."""
        is_wide = (self.low <= _ORDINARY_RANGE[0]) & (self.high > _LARGEST_ORDINARY_BOUND)
        is_moved = is_wide & np.logical_not(self.integer)
        for k in FIRST_CALLS:
            self.points[k, is_moved] = self._rng.uniform(*_ORDINARY_RANGE, is_moved.sum())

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
                self._latest = k
                self.values[k] = self.call(self.points[k], self.cells[k])

    def survey(self, point: Node, value: Node, solver_error: float) -> Survey:
        """A graph at enough of the points to find its rare branches, and to time its loops."""
        conditions, count = _conditions_in(value), _SURVEYED
        if not (solver_error or has_limit([value])):
            if self.function_error is None:
                self._sample_enough(range(_MAX_CANDIDATES))
            affordable = _SEARCH_WORK // (1 + work([value])) if conditions else 0
            count = max(len(self.values), min(_MAX_CANDIDATES, affordable), 1)
        gauge = Gauge(point, value, conditions)
        if solver_error and gauge.has_limit and not gauge.evaluator.is_compiled:
            raise uncompiled_solver(is_too_large=not compiles_quickly([value], cuda=False))
        survey = Survey(gauge, self.points[:count], self.cells[:count], solver_error)
        return survey.with_limits_for_best(self.sign)

    def avoiding_failure(self, make_survey: Callable[[], Survey]) -> Sequence[int]:
        """The numbers of two points with a value, if a solver's failure caused `function_error`.

        Otherwise it raises that error.
        """
        error, failed = self.function_error, self._latest
        assert error is not None
        with suppress(Exception):
            survey = make_survey()
            if survey.solver_error and survey.has_no_value[failed] and len(survey.valued) > 1:
                return [k for k in survey.valued if k not in self.values][:2]
        raise error

    def verify(self, survey: Survey) -> None:
        """Raise `Untraceable` if a graph differs from the function by more than rounding.

        If it has solvers, it may also differ by their errors.
        """
        _require_moderate_arrays(survey.gauge.value)
        traced, outcomes = survey.reading[:2]
        valued, solver_error = survey.valued, survey.solver_error
        self._sample_enough(valued)
        outcomes = [each[..., valued] for each in (np.isnan(traced), *outcomes)]
        self.sample(valued[list(_with_new_outcomes(outcomes, np.isin(valued, list(self.values))))])

        checked = [k for k in self.values if not survey.has_no_value[k]] or list(self.values)
        wrong = [k for k in checked if not self._agrees(k, traced[:, k], solver_error)]
        # A solver of SciPy's may fail in silence, and chaos magnifies the errors of any.
        if len(wrong) > (len(checked) // 2 if solver_error else 0):
            k = wrong[0]
            raise Untraceable(
                f"this function faithfully: at x = {self.points[k].tolist()} it gives "
                f"{self.values[k].squeeze()} and its graph {traced[:, k].squeeze()}",
                "make its value depend on nothing but its arguments, in double precision",
            )

    def _sample_enough(self, numbers: Any) -> None:
        """Call the function at the first few of some points, and at more if it seems constant."""
        self.sample(numbers[:_POINTS])
        if len({found.tobytes() for found in self.values.values() if np.isfinite(found).any()}) < 2:
            self.sample(numbers[: _POINTS + _FURTHER_POINTS])

    def graph_values(self, point: Node, roots: list[Node]) -> list[np.ndarray]:
        """The values of some graphs at the points that are always compared."""
        return Evaluator(roots, point)(self.points[:_POINTS], self.cells[:_POINTS])

    def _agrees(self, k: int, traced: np.ndarray, solver_error: float) -> bool:
        """Whether the graph's values at point `k` are those of the function."""
        expected = self.values[k]
        if expected.shape != traced.shape and not np.isnan(expected).all():
            return False
        with np.errstate(all="ignore"):
            same = (traced == expected) | (self._loses(traced) & self._loses(expected))
            error = abs(traced - expected)
            allowed = _TOLERANCE * abs(expected) + solver_error * np.fmax.reduce(abs(expected))
            same |= (error <= np.nan_to_num(allowed)) & np.isfinite(error)
            shift = max(_PERTURBATION, solver_error)
            return bool(same.all() or (same | (error <= self._noise(k, shift))).all())

    def _loses(self, values: np.ndarray) -> np.ndarray:
        """Where the values can never be optimal: NaN, or the infinity on the wrong side."""
        return np.isnan(values) | (self.sign * values == np.inf)

    def _noise(self, k: int, shift: float) -> np.ndarray:
        """Estimate the rounding error in the function's values at point number `k`.

        It is a small multiple of how much they change when the point moves by a tiny share.
        """
        point = self.points[k]
        # A solver that fails may return memory that it has not written.
        again = self.call(point, self.cells[k]) if shift == _PERTURBATION else self.values[k]
        if not np.array_equal(again, self.values[k], equal_nan=True):
            raise Untraceable(
                "a function that gives different values at the same point",
                "draw any random numbers once, outside the function",
            )
        shifts = shift * self._rng.uniform(-1, 1, (_PERTURBATIONS, len(point)))
        nearby = [self.call(near, self.cells[k]) for near in self._inside(point * (1 + shifts))]
        changes = np.array(np.broadcast_arrays(*nearby)) - self.values[k]
        return 4 * np.nan_to_num(abs(changes), posinf=0.0).max(0)


def _require_moderate_arrays(value: Node) -> None:
    """Refuse a graph with an array that is out of all proportion to the data."""
    nodes = [node for node, _ in walk([value])]
    largest = max(node.size for node in nodes)
    data_size = sum(node.size for node in nodes if node.op == Op.DATA)
    if largest > max(_LARGEST_ARRAY, _LARGEST_EXPANSION * data_size):
        raise Untraceable(
            f"an intermediate array of {largest:,} elements", "compute it in several smaller parts"
        )


def _conditions_in(value: Node) -> list[Node]:
    """An evenly spread sample of the conditions on which a graph selects values."""
    conditions = list(dict.fromkeys(n.sources[0] for n in in_order([value]) if n.op == Op.WHERE))
    return conditions[:: 1 + len(conditions) // _MAX_TESTS]


def _with_new_outcomes(outcomes: Sequence[np.ndarray], known: np.ndarray) -> Iterator[int]:
    """The numbers of a few points that take branches which the `known` points miss.

    Each of `outcomes` holds the values of one condition, with the points on its last axis.
    """
    tables = [outcome.reshape(math.prod(outcome.shape[:-1]), len(known)) for outcome in outcomes]
    events = np.array([side.any(0) for table in tables for side in (table, ~table)])
    unseen = events[~events[:, known].any(1)]
    for _ in range(_MAX_RARE_POINTS):
        if not unseen.any():
            return
        yield (best := int(unseen.sum(0).argmax()))
        unseen = unseen[~unseen[:, best]]
