"""The limits of the loops in a traced objective and its constraints, and what they leave out.

A point at which a solver or a loop passes its limit counts as NaN, so a search says nothing about
it. Sample points show where that happens, and whether higher limits would give those a value.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpu_anneal.graph.node import Node, substitute
from gpu_anneal.problem.problem import Problem
from gpu_anneal.tracing import Survey, Traced

# The samples of each cell: the most and the fewest, between which all cells share so many.
_MOST_SAMPLES, _FEWEST_SAMPLES, _SAMPLES_OF_SWEEP = 512, 48, 8192
# The search tries small sizes too. So in a quarter of the samples, this share of the variables move
# toward zero, by up to so many decades.
_SHRUNK_VARIABLES, _SHRUNK_DECADES = 0.5, 5
# A fit is close if its value is below this share of this quantile of the values at the samples.
_CLOSE_SHARE, _GOOD_QUANTILE = 0.1, 0.01
# SciPy takes a tenth of a second for this share of the limit of an explicit method.
_SLOW_SHARE = 0.2


@dataclass(frozen=True)
class Limits:
    """The limits of the loops in a problem's functions, and their effect at sample points.

    `traced` has the functions as they were traced, and `surveys` the graphs that a search uses.
    Both begin with the objective, and go on with the constraints.
    """

    traced: Sequence[Traced]
    surveys: Sequence[Survey]
    # How often a search has had them `raised`.
    raises: int = 0

    @classmethod
    def lowest(cls, problem: Problem, traced: Sequence[Traced]) -> Limits:
        """The lowest limits that suffice at the best of the sample points."""
        surveys = [
            each.survey_at(*_samples(problem)) if each.gauge.has_limit else each.survey
            for each in traced
        ]
        return cls(traced, [surveys[0].with_limits_for_best(problem.sign), *surveys[1:]])

    @cached_property
    def for_all_samples(self) -> Limits:
        """Limits that leave out as few of the sample points as a search can afford."""
        surveys = [each.with_limits_for_all for each in self.surveys]
        return self if surveys == self.surveys else replace(self, surveys=surveys)

    @property
    def can_rise(self) -> bool:
        return any(each.gauge.can_raise_limits for each in self.surveys)

    def raised(self) -> Limits:
        """The next higher limits, or still higher ones if the sample points need them."""
        surveys = [s.with_higher_limits() if s.gauge.can_raise_limits else s for s in self.surveys]
        return Limits(self.traced, surveys, self.raises + 1).for_all_samples

    def graphs(self, point: Node) -> list[Node]:
        """The graph of each function, over one `point`."""
        return [substitute([s.calibrated()], {s.gauge.point: point})[0] for s in self.surveys]

    def left_out(self, cells: np.ndarray) -> np.ndarray:
        """For each of some cells, the share of its samples that are past a limit."""
        if not (limited := self._limited):
            return np.zeros(len(cells))
        owners, is_past = limited[0].cells, np.any([s.is_past_limit for s in limited], axis=0)
        return (np.bincount(owners, is_past) / np.bincount(owners))[cells]

    def are_far_below_samples(self, values: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Which of some sums of squares are a small share of those at the best samples."""
        survey = self.surveys[0]
        sampled = np.where(survey.has_no_value, np.inf, survey.reading.values[0])
        by_cell = sampled.reshape(survey.cells[-1] + 1, -1)[cells]
        good = np.quantile(by_cell, _GOOD_QUANTILE, axis=1, method="lower")
        return (values >= 0) & (values <= _CLOSE_SHARE * good) & (good < np.inf)

    def are_near(self, points: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Which of some points come near a limit."""
        flags = [s.gauge.read(points, cells).is_near_limit for s in self._limited]
        return np.any([np.zeros(len(points), bool), *flags], axis=0)

    def slowness(self, points: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At which points a stiff ODE makes the user's functions slow, and too slow to call.

        The graphs hand such an ODE over to the Rosenbrock method, but SciPy does not.
        """
        is_slow, is_too_slow = np.zeros((2, len(points)), bool)
        for traced, survey in zip(self.traced, self.surveys, strict=True):
            if (explicit := traced.gauge.lowest) is not survey.gauge.lowest:
                reading = explicit.read(points, cells)
                is_slow |= reading.share_of_limit > _SLOW_SHARE
                if reading.is_past_limit.any():
                    is_too_slow |= explicit.with_higher_limits.read(points, cells).is_past_limit
        return is_slow, is_too_slow

    @property
    def _limited(self) -> list[Survey]:
        return [survey for survey in self.surveys if survey.gauge.has_limit]


def _samples(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Points of all cells that are the same every time, as (point, variable), and their cells."""
    box, cells = problem.box, range(problem.sweep.cells)
    count = min(max(_SAMPLES_OF_SWEEP // len(cells), _FEWEST_SAMPLES), _MOST_SAMPLES)
    rng, shape = np.random.default_rng(1), (count, problem.size)
    is_shrunk = (rng.random(shape) < _SHRUNK_VARIABLES) & (np.arange(count)[:, None] % 4 == 0)
    factors = np.where(is_shrunk, 10 ** -rng.uniform(0, _SHRUNK_DECADES, shape), 1.0)
    points, origins = np.array([box.samples(count, cell) for cell in cells]), box.origin[:, None]
    points = box.rounded(origins + factors * (points - origins))
    return points.reshape(-1, problem.size), np.repeat(cells, count)
