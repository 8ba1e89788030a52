"""What a worker must know to advance any chains of a run."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from gpu_anneal.backends import Backend
from gpu_anneal.methods.rule import Rule, Stage
from gpu_anneal.problem.problem import Problem
from gpu_anneal.tracing import Traced

from .evaluator import free_variables
from .paths import PathLayout
from .steppers import BlackBoxStepper, FusedStepper, Stepper


@dataclass(frozen=True, eq=False)
class Job:
    """A job that is `finishing` runs only the rule's finishing phase."""

    rule: Rule
    traced: Traced | None
    backend: Backend
    seed: int
    record: int
    target: float | None
    maxfun: int | None
    finishing: bool = False

    @property
    def problem(self) -> Problem:
        return self.rule.task.problem

    @property
    def by_points(self) -> bool:
        """Whether Python calls the objective once for each point."""
        return self.traced is None and not self.rule.task.vectorized

    @cached_property
    def paths(self) -> PathLayout:
        problem = self.problem
        return PathLayout.of(problem.sweep.cells, min(self.record, self.rule.chains), problem.size)

    @cached_property
    def stepper(self) -> Stepper:
        """The compiled kernels. They have scratch space, so each thread needs its own job."""
        with self.backend.selected():
            if self.traced is None:
                return BlackBoxStepper(self.rule, self.backend, self.seed)
            return FusedStepper(self.rule, self.backend, self.traced, self.seed)

    @cached_property
    def _stencil_points(self) -> int:
        return 1 + len(free_variables(self.rule.task))

    def evaluations_per_tick(self, stage: Stage) -> int:
        """The most that one cell can make."""
        differences = self.traced is None and stage.wants_gradient
        return self.rule.chains * (self._stencil_points if differences else 1)
