"""Running a graph at sample points, to see how long its loops take and if their limits suffice."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpu_anneal.backends import Evaluator
from gpu_anneal.graph.cost import work
from gpu_anneal.graph.iterations import (
    has_limit,
    iteration_counts,
    with_higher_limits,
    with_typical_lengths,
)
from gpu_anneal.graph.node import Node
from gpu_anneal.graph.shapes import stack

# A point that takes this share of a limit probably has neighbours beyond it.
_NEAR_LIMIT = 0.5
# The limits then rise by this factor, up to so many times.
_LIMIT_FACTOR, _MOST_RAISES = 20, 2
# For the sake of mere samples, they rise a second time only if no point can then take more work.
_MOST_WORK = 3e8
# Higher limits slow a search, so they must leave out no more than this share of what lower ones do.
_MOST_STILL_LEFT_OUT = 0.25
# Chains that share a block wait for the slowest, so a typical length lies high among the samples.
_TYPICAL_QUANTILE = 0.75
# A loop is short if it takes less than this share of its limit.
_SHORT = 0.05


class Reading(NamedTuple):
    """A graph's values at some points, with the points last, and the `Counts` of its loops.

    `share_of_limit` is the most iterations that any loop took, as a share of its limit.
    """

    values: np.ndarray
    others: list[np.ndarray]
    share_of_limit: np.ndarray
    mean_lengths: list[np.ndarray]

    @property
    def is_near_limit(self) -> np.ndarray:
        return self.share_of_limit > _NEAR_LIMIT

    @property
    def is_past_limit(self) -> np.ndarray:
        return self.share_of_limit >= 1


class Gauge:
    """An evaluator of a graph and some `others` that also counts the iterations of limited loops.

    Its limits are those of the gauge `lowest`, after so many `raises`.
    """

    def __init__(self, point: Node, value: Node, others: Sequence[Node] = ()):
        self.point, self.value, self._others = point, value, others
        self.lowest, self.raises = self, 0
        self.has_limit = has_limit([value])
        counts = iteration_counts([value]) if self.has_limit else {}
        self.bodies = list(counts)
        self.evaluator = Evaluator([value, *others, *map(stack, counts.values())], point)

    def read(self, points: np.ndarray, cells: np.ndarray | None = None) -> Reading:
        values, *rest = self.evaluator(points, cells)
        others, counts = rest[: len(self._others)], rest[len(self._others) :]
        limited = [each[2] for body, each in zip(self.bodies, counts, strict=True) if body.is_limit]
        share = np.max([np.zeros(len(points)), *limited], axis=0)
        lengths = [iterations / np.maximum(entries, 1) for entries, iterations, _ in counts]
        return Reading(values.reshape(-1, len(points)), others, share, lengths)

    @property
    def can_raise_limits(self) -> bool:
        return self.has_limit and self.raises < _MOST_RAISES

    @cached_property
    def with_higher_limits(self) -> Gauge:
        """The gauge of the same graph, whose loops may run longer."""
        value, *others = with_higher_limits([self.value, *self._others], _LIMIT_FACTOR)
        higher = Gauge(self.point, value, others)
        higher.lowest, higher.raises = self.lowest, self.raises + 1
        return higher


@dataclass(frozen=True, eq=False)
class Survey:
    """A graph's values and loop counts at some points, each in its cell.

    `solver_error` is that of `Traced`.
    """

    gauge: Gauge
    points: np.ndarray
    cells: np.ndarray
    solver_error: float

    @cached_property
    def reading(self) -> Reading:
        return self.gauge.read(self.points, self.cells)

    @cached_property
    def is_past_limit(self) -> np.ndarray:
        return (
            self.reading.is_past_limit if self.gauge.has_limit else np.zeros(len(self.points), bool)
        )

    @property
    def past_and_near(self) -> tuple[int, int]:
        """How many of the points are past a limit, and how many are at least near one."""
        return self.is_past_limit.sum(), self.reading.is_near_limit.sum()

    @property
    def is_within_limits(self) -> bool:
        """Whether all points are well within the limits."""
        return not (self.gauge.has_limit and self.reading.is_near_limit.any())

    @cached_property
    def has_no_value(self) -> np.ndarray:
        """Where the function has no value by definition: past a limit, or if a solver fails."""
        has_failed = np.isnan(self.reading.values).any(axis=0) & (self.solver_error > 0)
        return self.is_past_limit | has_failed

    @cached_property
    def valued(self) -> np.ndarray:
        """The numbers of the other points, beginning with those at which all loops are short."""
        numbers = np.flatnonzero(~self.has_no_value)
        return numbers[np.argsort(self.reading.share_of_limit[numbers] > _SHORT, kind="stable")]

    def with_higher_limits(self) -> Survey:
        """The survey of the same graph, whose loops may run longer."""
        return replace(self, gauge=self.gauge.with_higher_limits)

    def with_limits_for_best(self, sign: float) -> Survey:
        """The survey with limits that suffice at its best point. `sign` is that of `trace`."""
        if self.gauge.can_raise_limits and _is_best_near_limit(self.reading, sign):
            return self.with_higher_limits().with_limits_for_best(sign)
        return self

    @cached_property
    def with_limits_for_all(self) -> Survey:
        """The survey with higher limits, if in some cell they suffice where these do not."""
        if self.is_within_limits or not self._can_afford_higher_limits():
            return self
        higher = self.with_higher_limits().with_limits_for_all
        near, past, still_past = (
            np.bincount(self.cells, flags)
            for flags in (self.reading.is_near_limit, self.is_past_limit, higher.is_past_limit)
        )
        gains = (near > 0) & (still_past <= _MOST_STILL_LEFT_OUT * past)
        return higher if gains.any() else self

    def _can_afford_higher_limits(self) -> bool:
        if not self.gauge.can_raise_limits:
            return False
        if self.gauge.raises == 0 or self.has_no_value.all():
            return True
        slowest = self._with_lengths(np.max)
        return _LIMIT_FACTOR * work([slowest]) <= _MOST_WORK

    def calibrated(self) -> Node:
        """The graph, whose loops know how long they typically run."""
        return self._with_lengths(_typical) if self.gauge.has_limit else self.gauge.value

    def _with_lengths(self, summary: Callable[[np.ndarray], float]) -> Node:
        """The graph, whose loops take a summary of their lengths at the points for typical."""
        lengths = (float(summary(each)) for each in self.reading.mean_lengths)
        by_body = dict(zip(self.gauge.bodies, lengths, strict=True))
        return with_typical_lengths([self.gauge.value], by_body)[0]


def _typical(lengths: np.ndarray) -> float:
    """The length that a loop's cost follows. The mean allows for a few that are very long."""
    return max(np.quantile(lengths, _TYPICAL_QUANTILE), lengths.mean())


def _is_best_near_limit(reading: Reading, sign: float) -> bool:
    """Whether the best of some points is near a limit, or if none has a value, any of them."""
    losses = sign * reading.values[0]
    has_value = np.isfinite(losses) & ~reading.is_past_limit
    if not has_value.any():
        return bool(reading.is_near_limit.any())
    return bool(reading.is_near_limit[has_value & (losses == losses[has_value].min())].all())
