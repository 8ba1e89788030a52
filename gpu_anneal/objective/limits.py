"""The limits of the loops in a traced objective and its constraints, and what they leave out.

A point at which a solver or a loop passes its limit counts as NaN, so a search says nothing about
it. Sample points show where that happens, and the graphs are given room for them beforehand.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpu_anneal.graph.node import Node, substitute
from gpu_anneal.problem.problem import Problem
from gpu_anneal.tracing import Survey, Traced

# The samples of each cell: the most and the fewest, between which all cells share so many.
_MOST_SAMPLES, _FEWEST_SAMPLES, _SAMPLES_OF_SWEEP = 512, 48, 8192
# The search tries small sizes too. So in a quarter of the samples, this share of the variables move
# toward zero, by up to so many decades.
_SHRUNK_VARIABLES, _SHRUNK_DECADES = 0.5, 5
# SciPy takes a tenth of a second for this share of the limit of an explicit method.
_SLOW_STRAIN = 0.2


@dataclass(frozen=True)
class Limits:
    """The functions as they were `traced`, and the `surveys` of the graphs that a search uses.

    Both begin with the objective, and go on with the constraints.
    """

    traced: Sequence[Traced]
    surveys: Sequence[Survey]

    @classmethod
    def covering(cls, problem: Problem, traced: Sequence[Traced]) -> Limits:
        """Limits that leave out as little of a problem's box as a search can afford."""
        surveys = [
            each.covering(*_samples(problem)) if each.gauge.has_limit else each.survey
            for each in traced
        ]
        return cls(traced, surveys)

    def raised(self) -> Limits:
        """The same functions, whose loops may run longer."""
        surveys = [s.with_higher_limits() if s.gauge.has_limit else s for s in self.surveys]
        return replace(self, surveys=surveys)

    def graphs(self, point: Node) -> list[Node]:
        """The graph of each function, over one `point`."""
        return [substitute([s.calibrated()], {s.gauge.point: point})[0] for s in self.surveys]

    def left_out(self, cells: np.ndarray) -> np.ndarray:
        """For each of some cells, the share of its samples that are past a limit."""
        if not (limited := self._limited):
            return np.zeros(len(cells))
        owners, is_past = limited[0].cells, np.any([s.is_past_limit for s in limited], axis=0)
        return (np.bincount(owners, is_past) / np.bincount(owners))[cells]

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
                is_slow |= reading.strain > _SLOW_STRAIN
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
