"""Compares a compiled kernel with the user's own function.

The graph was compared with the function when it was traced, but a compiler or a device can be wrong
too. So the kernel is checked at random points before the search, and at the best points after it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpu_anneal.methods.state import Chain
from gpu_anneal.status import FEASIBLE
from gpu_anneal.tracing import Untraceable, call_objective

from .base import Best, Candidates

if TYPE_CHECKING:
    from .traced import TracedObjective

_TRIAL_POINTS = 4
# If the function contradicts the best chain, so many others are tried.
_MOST_CANDIDATES = 32
# Two values agree within these shares of their size and of a typical change...
_RELATIVE_ERROR, _ERROR_OF_SCALE = 1e-6, 1e-9
# ...or within so many units in the last place, which is more in single precision.
_ULPS = 500
# Rounding also explains a few times the change that moving the point by that many units makes.
_NUDGES, _NUDGE_FACTOR = 8, 4
# A feasible point refutes the graph if its true violation is this many times too large.
_VIOLATION_FACTOR = 100


class WrongKernel(RuntimeError):
    """Raised when a compiled kernel's values differ from those of the user's function."""


class Referee:
    """Checks a kernel's values by calling the user's functions at the same points."""

    def __init__(self, objective: TracedObjective):
        self.objective = objective
        self.problem = objective.problem
        self._known_values: dict[tuple[int, bytes], float] = {}

    def trial_points(self, cells: range) -> np.ndarray:
        """Random points, as (cell, point, variable), that are the same every time."""
        box = self.problem.box
        return np.array([box.samples(_TRIAL_POINTS, cell) for cell in cells])

    def check_kernel(self, cells: range, real: np.dtype, found: Mapping[str, np.ndarray]) -> None:
        """Raise `WrongKernel` if a chain's best value or violation differs from the true one."""
        for k, cell in enumerate(cells):
            evaluated = found[Chain.evaluations][k] > 0
            points = found[Chain.best_x][k][evaluated]
            values = found[Chain.best_objective][k][evaluated]
            if self.problem.constraints:
                violations = found[Chain.best_violation][k][evaluated]
                self._check_values(
                    self._known_violation_at, "a violation of ", points, violations, real
                )
                # A chain does not keep a point at which a constraint is NaN.
                points, values = points[violations < np.inf], values[violations < np.inf]
            self._check_values(partial(self._known_value_at, cell), "", points, values, real)

    def _check_values(
        self,
        function: Callable[[np.ndarray], float],
        what: str,
        points: np.ndarray,
        claimed: np.ndarray,
        real: np.dtype,
    ) -> None:
        true = np.array([function(point) for point in points])
        scale = np.min(abs(true), initial=np.inf, where=true != 0)
        # Single precision overflows where double does not, and such points just lose.
        excused = (claimed == np.inf) & (real != np.float64)
        for k in np.flatnonzero(~_agree(true, claimed, scale, real) & ~excused):
            if not self._is_rounding(function, points[k], claimed[k], real):
                raise WrongKernel(
                    f"At x = {points[k].tolist()}, the compiled kernel gives {what}"
                    f"{claimed[k]} where the function gives {true[k]}"
                )

    def confirmed(self, candidates: Candidates) -> Best:
        """Re-evaluate each cell's best point with the user's functions, and flag any mismatch."""
        cells, points, values, _, scales, real = candidates
        best = candidates.best()
        x, true, error = best.x.copy(), best.value.copy(), None
        refuted = np.zeros(len(cells), bool)
        is_slow, is_too_slow = self.objective.limits.slowness(x, cells)
        for k in np.flatnonzero((best.value < np.inf) & ~is_too_slow):
            true[k] = self._value_at(cells[k], x[k])
        for k in np.flatnonzero(~_agree(true, best.value, scales, real)):
            if is_slow[k]:
                fault = self._fault_by_graph(cells[k], x[k], true[k], real)
            else:
                x[k], true[k], fault = self._second_opinion(
                    cells[k], points[k], values[k], scales[k], real
                )
            refuted[k], error = fault is not None, error or fault
        if best.violation is None:
            return Best(x, true, None, refuted, error, is_too_slow)

        violations = best.violation.copy()
        if not is_too_slow.all():
            called = self.objective.constraint_values(x[~is_too_slow])
            violations[~is_too_slow] = self._largest_violations(called)
        wrongly_feasible = (true < np.inf) & (violations > _VIOLATION_FACTOR * FEASIBLE)
        wrongly_feasible &= violations > _VIOLATION_FACTOR * best.violation
        if wrongly_feasible.any():
            k = wrongly_feasible.argmax()
            error = Untraceable(
                f"constraints whose graph holds at x = {x[k].tolist()}, "
                f"where they are violated by {violations[k]}",
            )
        return Best(x, true, violations, refuted | wrongly_feasible, error, is_too_slow)

    def _second_opinion(
        self, cell: int, points: np.ndarray, claimed: np.ndarray, scale: float, real: np.dtype
    ) -> tuple[np.ndarray, float, Exception | None]:
        """Re-pick a cell's best point after the kernel and the user's function disagree on it.

        Evaluates the best few chains with the function, because near a discontinuity rounding can
        put the two on different sides. Returns the best point, its true value, and an error if
        rounding does not explain the mismatch (or else `None`).
        """
        ranked = np.argsort(claimed, kind="stable")[:_MOST_CANDIDATES]
        ranked = ranked[claimed[ranked] < np.inf]
        points, claimed, value_at = points[ranked], claimed[ranked], partial(self._value_at, cell)
        true = np.array([value_at(point) for point in points])
        leader = true.argmin()
        if _agree(true[leader], claimed[0], scale, real) or real != np.float64:
            return points[leader], true[leader], None
        if not self.problem.constraints:
            # One of the points a few units in the last place away may be on the better side.
            for point in self._nudged(points[0], cell, real):
                if (value := value_at(point)) < true[leader]:
                    points[leader], true[leader] = point, value
        if _agree(true[leader], claimed[0], max(scale, self._typical_size(cell)), real):
            return points[leader], true[leader], None
        if self._is_rounding(value_at, points[0], claimed[0], real):
            return points[leader], true[leader], None
        fault = self._mismatch(points[0], value_at(points[0]), claimed[0])
        return points[leader], true[leader], fault

    def _fault_by_graph(
        self, cell: int, point: np.ndarray, true: float, real: np.dtype
    ) -> Exception | None:
        """An error unless a solver's tolerance explains a mismatch, with no more calls of SciPy."""
        value_at = partial(self._graph_value_at, cell)
        if self._is_rounding(value_at, point, true, real):
            return None
        return self._mismatch(point, true, value_at(point))

    def _mismatch(self, point: np.ndarray, true: float, claimed: float) -> Untraceable:
        return Untraceable(
            f"this function faithfully: at x = {point.tolist()} it gives "
            f"{self.problem.sign * true}, and the compiled kernel {self.problem.sign * claimed}",
        )

    def _is_rounding(
        self,
        function: Callable[[np.ndarray], float],
        point: np.ndarray,
        claimed: float,
        real: np.dtype,
    ) -> bool:
        """Whether rounding or a solver's tolerance can explain the error of `claimed`.

        The test is how much the function changes when the point is perturbed in its last digits.
        """
        nearby = np.array([function(near) for near in self._nudged(point, slice(None), real)])
        true = function(point)
        changes = np.nan_to_num(abs(nearby - true), posinf=0.0)
        allowed = changes.max()
        if self.objective.solver_error:
            # At a fit's minimum, a solver's errors count in the first order, and a nudge does not.
            allowed += 2 * math.sqrt(allowed * np.nan_to_num(abs(true), posinf=0.0))
        return bool(claimed in nearby or abs(claimed - true) <= _NUDGE_FACTOR * allowed)

    def _nudged(self, point: np.ndarray, cells: Any, real: np.dtype) -> np.ndarray:
        """Copies of `point` randomly perturbed in their last digits, within the cells' bounds."""
        box = self.problem.box
        shares = np.random.default_rng(0).uniform(-1, 1, (_NUDGES, len(point)))
        size = max(_ULPS * float(np.finfo(real).eps), self.objective.solver_error)
        nudged = box.rounded(point * (1 + (0.0 if self.problem.discrete else size) * shares))
        low, high = np.atleast_2d(box.low[cells]), np.atleast_2d(box.high[cells])
        return nudged.clip(low.min(axis=0), high.max(axis=0))

    def _typical_size(self, cell: int) -> float:
        """A scale for tolerances: the objective's smallest absolute value at the trial points."""
        (points,) = self.trial_points(range(cell, cell + 1))
        return min(abs(self._known_value_at(cell, point)) for point in points)

    def _value_at(self, cell: int, point: np.ndarray) -> float:
        """The user's function at a point, negated if maximising, with NaN turned into infinity."""
        problem = self.problem
        value = problem.sign * call_objective(problem.func, point, problem.args_at(cell))
        return math.inf if math.isnan(value) else value

    def _known_value_at(self, cell: int, point: np.ndarray) -> float:
        """A cached `_value_at`, for the trial points at which every kernel is checked.

        At a random point, SciPy's solver may fail or take hours. So there the graph stands in.
        """
        if (key := (cell, point.tobytes())) not in self._known_values:
            value_at = self._graph_value_at if self.objective.has_solver else self._value_at
            self._known_values[key] = value_at(cell, point)
        return self._known_values[key]

    def _graph_value_at(self, cell: int, point: np.ndarray) -> float:
        """`_value_at` by the graph."""
        (value,) = self.objective.graph_values(point[None], np.array([cell]))
        return np.fmin(self.problem.sign * value, np.inf)

    def _known_violation_at(self, point: np.ndarray) -> float:
        """The largest violation at a trial point. As for its value, the graph may stand in."""
        own = self.objective
        values_at = own.graph_constraint_values if own.has_solver else own.constraint_values
        return self._largest_violations(values_at(point[None])).item()

    def _largest_violations(self, constraint_values: np.ndarray) -> np.ndarray:
        assert self.problem.constraints is not None
        return self.problem.constraints.violations(constraint_values).max(axis=1)


def _agree(true: Any, claimed: Any, scale: Any, real: np.dtype) -> Any:
    """Whether two values are equal within the rounding tolerance of the dtype `real`."""
    ulps = _ULPS * float(np.finfo(real).eps)
    scale = np.where(scale < np.inf, scale, 0.0)
    allowed = max(_RELATIVE_ERROR, ulps) * abs(true) + max(_ERROR_OF_SCALE, ulps) * scale
    return (true == claimed) | ((abs(true - claimed) <= allowed) & (allowed < np.inf))
