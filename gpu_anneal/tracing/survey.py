"""Running a graph at sample points, to see how long its loops take and if their limits suffice."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpu_anneal.backends import Evaluator
from gpu_anneal.graph.iterations import (
    has_limit,
    iteration_counts,
    with_higher_limits,
    with_typical_lengths,
)
from gpu_anneal.graph.node import Node
from gpu_anneal.graph.shapes import stack

from .errors import uncompiled_solver

# A best point that takes this share of a limit may owe its rank to it.
MOST_STRAIN = 0.5
# The limits then rise by this factor, up to so many times.
LIMIT_FACTOR, _MOST_RAISES = 20, 2
# Chains that share a block wait for the slowest, so a typical length lies high among the samples.
_TYPICAL_QUANTILE = 0.75
# A loop is short if it takes less than this share of its limit.
_SHORT = 0.05


class Reading(NamedTuple):
    """A graph's values at some points, with the points last, and the `Counts` of its loops.

    `strain` is the greatest share of a limit that a loop took.
    """

    values: np.ndarray
    others: list[np.ndarray]
    strain: np.ndarray
    mean_lengths: list[np.ndarray]


class Gauge:
    """Evaluates a graph and some `others`. If any loop has a limit, it watches the loops too."""

    def __init__(self, point: Node, value: Node, others: Sequence[Node] = ()):
        self.value, self._others = value, len(others)
        counts = iteration_counts([value]) if has_limit([value]) else {}
        self.bodies = list(counts)
        self.evaluator = Evaluator([value, *others, *map(stack, counts.values())], point)

    def read(self, points: np.ndarray, cells: np.ndarray | None = None) -> Reading:
        values, *rest = self.evaluator(points, cells)
        others, counts = rest[: self._others], rest[self._others :]
        limited = [each[2] for body, each in zip(self.bodies, counts, strict=True) if body.is_limit]
        strain = np.max([np.zeros(len(points)), *limited], axis=0)
        lengths = [iterations / np.maximum(entries, 1) for entries, iterations, _ in counts]
        return Reading(values.reshape(-1, len(points)), others, strain, lengths)


class Survey:
    """A graph at some points, each in its cell, with limits that suffice at the best of them.

    `sign` is that of `trace`, and `solver_error` that of its result. The reading has the
    `conditions` as its others.
    """

    def __init__(
        self,
        point: Node,
        value: Node,
        conditions: Sequence[Node],
        points: np.ndarray,
        cells: np.ndarray,
        sign: float,
        solver_error: float,
    ):
        self.point, self.points, self.cells = point, points, cells
        self.sign, self.solver_error = sign, solver_error
        self.gauge = Gauge(point, value, conditions)
        if solver_error and self.gauge.bodies and not self.gauge.evaluator.is_compiled:
            raise uncompiled_solver()
        for _ in range(_MOST_RAISES if self.gauge.bodies else 0):
            if not _is_held_back(sign * self.reading.values[0], self.reading.strain):
                break
            value, *conditions = with_higher_limits([value, *conditions], LIMIT_FACTOR)
            self.gauge = Gauge(point, value, conditions)
            del self.reading

    @cached_property
    def reading(self) -> Reading:
        return self.gauge.read(self.points, self.cells)

    @cached_property
    def is_void(self) -> np.ndarray:
        """Where the function has no value by definition: past a limit, or if a solver fails."""
        has_failed = np.isnan(self.reading.values).any(axis=0) & (self.solver_error > 0)
        return self.is_past_limit | has_failed

    @cached_property
    def valued(self) -> np.ndarray:
        """The numbers of the other points, beginning with those at which all loops are short."""
        numbers = np.flatnonzero(~self.is_void)
        return numbers[np.argsort(self.reading.strain[numbers] > _SHORT, kind="stable")]

    @cached_property
    def is_past_limit(self) -> np.ndarray:
        return self.reading.strain >= 1 if self.gauge.bodies else np.zeros(len(self.points), bool)

    @cached_property
    def with_higher_limits(self) -> Survey:
        """The survey of the same graph, whose loops may run longer."""
        (value,) = with_higher_limits([self.gauge.value], LIMIT_FACTOR)
        return Survey(self.point, value, (), self.points, self.cells, self.sign, self.solver_error)

    def least_past_limit(self, cells: np.ndarray) -> np.ndarray:
        """For each of some cells, the least value times `sign` that a higher limit would add."""
        if not self.is_past_limit.any():
            return np.full(len(cells), np.inf)
        losses = self.sign * self.with_higher_limits.reading.values[0]
        counts = self.is_past_limit & (self.cells == cells[:, None])
        return np.fmin.reduce(np.where(counts, losses, np.inf), axis=1, initial=np.inf)

    def calibrated(self) -> Node:
        """The graph, whose loops know how long they typically run."""
        if not self.gauge.bodies:
            return self.gauge.value
        typical = [
            float(np.quantile(each, _TYPICAL_QUANTILE)) for each in self.reading.mean_lengths
        ]
        lengths = dict(zip(self.gauge.bodies, typical, strict=True))
        return with_typical_lengths([self.gauge.value], lengths)[0]


def _is_held_back(losses: np.ndarray, strain: np.ndarray) -> bool:
    """Whether the best of some points is near a limit, or if none has a value, any of them."""
    has_value = np.isfinite(losses) & (strain < 1)
    if not has_value.any():
        return bool((strain > MOST_STRAIN).any())
    return bool(strain[has_value & (losses == losses[has_value].min())].min() > MOST_STRAIN)
