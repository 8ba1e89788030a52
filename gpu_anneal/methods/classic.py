"""The classic rule: uniform moves, Metropolis, and cooling by a counter of rejections."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from gpu_anneal.problem import checks
from gpu_anneal.problem.sweep import Each, possible_values
from gpu_anneal.status import Status

from .classic_step import ClassicChain, ClassicStep
from .moves import MOVES, SCHEDULES
from .rule import Observer, Phase, Rule, statuses
from .settings import Checks, Method
from .task import Task


@dataclass(frozen=True)
class Classic(Method):
    """Plain simulated annealing. Any number may be an `Each`.

    steps: proposals that each chain makes.
    cooling: the factor by which the temperature falls.
    rejections: a chain cools each time that it has rejected this many proposals.
    boltzmann: uphill moves pass with probability exp(-rise / (boltzmann * temperature)).
    probes: the first temperature is the mean of |f| at this many random points.
    step_size: the largest move of a variable, as a share of its range.
    temperature: the first temperature, in place of the probes.
    cool_every: cool after every so many steps instead of by rejections.
    epsilon: a chain stops when it accepts a move shorter than this...
    min_temperature: ...while it is colder than this.
    move: "uniform", "gaussian", "cauchy", or a function `(x, reach, temperature, rng)`.
    schedule: "geometric", "logarithmic", "inverse", or `(temperature, initial, count, cooling)`.
    """

    steps: int | Each = 299
    cooling: float | Each = 0.9
    rejections: int | Each = 5
    boltzmann: float | Each = 1.0
    probes: int | Each = 4
    step_size: float | Each = 0.25
    temperature: float | Each | None = None
    cool_every: int | Each | None = None
    epsilon: float | Each | None = None
    min_temperature: float | Each | None = None
    move: str | Callable[..., Any] = "uniform"
    schedule: str | Callable[..., Any] = "geometric"

    name = "classic"
    checks: ClassVar[Checks] = {
        **dict.fromkeys(("steps", "rejections", "cool_every"), checks.count),
        **dict.fromkeys(("boltzmann", "step_size", "epsilon", "min_temperature"), checks.positive),
        "move": partial(checks.named_function, known=MOVES),
        "schedule": partial(checks.named_function, known=SCHEDULES),
        "probes": partial(checks.count, most=1_000_000),
        "cooling": partial(
            checks.real, wanted="above 0 and at most 1", allowed=lambda c: 0 < c <= 1
        ),
        "temperature": partial(
            checks.real, wanted="finite and at least 0", allowed=lambda t: 0 <= t < math.inf
        ),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_temperature is not None and self.epsilon is None:
            raise ValueError("min_temperature only limits when epsilon applies: give epsilon too")

    def rule(self, task: Task, chains: int | None) -> Rule:
        return ClassicRule(self, task, chains)


class ClassicRule(Rule):
    chain_type = ClassicChain
    radius = 0.03

    def __init__(self, settings: Classic, task: Task, chains: int | None):
        super().__init__(task)
        self.settings = settings
        self.stages = (ClassicStep(settings, task),)
        self.steps = task.problem.sweep.by_cell(settings.steps)
        probes = int(possible_values(settings.probes).max())
        self.probes = probes if settings.temperature is None else 0
        self.last_tick = int(self.steps.max()) + 1
        self.chains = chains or task.affordable_chains(
            task.usual_chains(on_cpu=1024, on_gpu=16384), self.probes + 1 + int(self.steps.max())
        )

        if task.maxfun is not None and task.maxfun < self.chains * (self.probes + 1):
            raise ValueError(
                f"maxfun={task.maxfun} does not cover the {self.probes} probes and the start of "
                f"{self.chains} chains: raise it to {self.chains * (self.probes + 1)} or more"
            )

    def phases(self) -> Iterator[Phase]:
        """Phases end where a cell does. Early ones double, so that short runs are seen too."""
        ends = np.unique(self.steps) + 1
        spacing = max(1, int(ends[-1]) // 32)
        doublings = [2**k for k in range(spacing.bit_length()) if k >= 5]
        start = -self.probes
        for end in sorted({1, *doublings, *ends.tolist()}):
            idle = self.settings.epsilon is not None and start > 0
            yield Phase(self.stages[0], start, end, max(spacing, -start + 1), may_idle=idle)
            start = end

    def judge(self, phase: Phase, chains: Observer, has_target: bool) -> np.ndarray:
        return statuses(self.steps[chains.cells] < phase.end, Status.STEPS_DONE)

    def steps_taken(self, chains: Observer) -> np.ndarray:
        probes = self.task.problem.sweep.by_cell(self.settings.probes)[chains.cells] * bool(
            self.probes
        )
        return np.maximum(super().steps_taken(chains) - probes - 1, 0)

    def tolerance(self, chains: Observer) -> np.ndarray:
        return 1e-6 * np.median(chains.read("initial_temperature"), axis=1)
