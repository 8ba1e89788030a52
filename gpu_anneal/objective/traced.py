"""An objective that was traced into a graph, and so is compiled into the step with its gradient."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from gpu_anneal.backends import Backend, Evaluator, Launch, Population, compiles_quickly
from gpu_anneal.graph.cost import work
from gpu_anneal.graph.gradient import gradient
from gpu_anneal.graph.iterations import has_limit
from gpu_anneal.graph.loops import without_repeated_loops
from gpu_anneal.graph.node import Node, depending_on, in_order, substitute, where
from gpu_anneal.graph.operations import Kind, Op
from gpu_anneal.graph.program import Program
from gpu_anneal.graph.rounding import rounding_error
from gpu_anneal.graph.shapes import concatenate
from gpu_anneal.graph.squares import NormalEquations, normal_equations
from gpu_anneal.methods.base import Algorithm, Phase, Stage
from gpu_anneal.methods.random import Random, keys_from_seed
from gpu_anneal.methods.structure import Structure
from gpu_anneal.methods.task import Calling
from gpu_anneal.numerics.tolerances import IS_LOOSE
from gpu_anneal.problem.problem import Problem
from gpu_anneal.problem.sweep import Each
from gpu_anneal.results.records import Surface
from gpu_anneal.results.slices import FEWEST_POINTS, free_variables, slice_through
from gpu_anneal.tracing import Gauge, trace

from .base import Best, Candidates, Objective, Stepper, TrueValues, energy_of, tell
from .digest import graph_digests
from .limits import Limits
from .noise import look_like_noise
from .referee import Referee

# The most work that the surface may take: in the interpreter, and compiled, in about the same time.
_MOST_INTERPRETED_WORK, _MOST_COMPILED_WORK = 2e7, 5e8
# Normal equations pay for up to so many variables, with more than so many residuals for each. With
# fewer, the squares are more likely a test function's or a penalty's than a fit's.
_MOST_FITTED_VARIABLES, _RESIDUALS_PER_VARIABLE = 16, 2


class NearLimit(RuntimeError):
    """The signal to search again with higher limits, as those of a loop may hide better points."""


class TracedObjective(Objective):
    """An objective traced into the graphs `value` and `constraints`, with the input `point`."""

    calling = Calling.TRACED

    def __init__(
        self,
        problem: Problem,
        point: Node,
        value: Node,
        constraints: Node | None,
        solver_error: float = 0.0,
        limits: Limits | None = None,
    ):
        super().__init__(problem)
        self.point, self.value, self.constraints = point, value, constraints
        self.solver_error, self.limits = solver_error, limits or Limits((), ())
        # Kept here so that it is pickled with the graphs.
        self._is_loose = IS_LOOSE
        self.roots = [value] if constraints is None else [value, constraints]
        self.has_solver = solver_error > 0 or has_limit(self.roots)
        self.limit_raises = self.limits.raises
        self._referee = Referee(self)

    @classmethod
    def of(
        cls,
        problem: Problem,
        warn: Callable[[str], None],
        before_call: Callable[[], None] | None = None,
    ) -> TracedObjective:
        """Trace a problem's function and constraints, or raise `Untraceable`.

        `before_call` is that of `trace`, for the function alone.
        """
        box, sweep = problem.box, problem.sweep
        low, high = box.walls()
        low, high = low.min(axis=0), high.max(axis=0)
        trace_in_box = partial(trace, low=low, high=high, integer=box.integer, samples=box.samples)
        args = [sweep.node(item) if isinstance(item, Each) else item for item in problem.args]
        traced = trace_in_box(problem.func, args=args, sign=problem.sign, before_call=before_call)
        functions = problem.constraints.functions if problem.constraints else ()
        parts = [trace_in_box(each.func, args=each.args, scalar=False) for each in functions]
        for note in traced.notes:
            warn(note)
        objective = cls._within(Limits.lowest(problem, [traced, *parts]), problem)
        # Higher limits slow a search, and a fit may show at its end that it does not need them.
        is_fit = objective.has_solver and objective.equations is not None
        return objective if is_fit else objective.with_limits_for_all_samples()

    @classmethod
    def _within(cls, limits: Limits, problem: Problem) -> TracedObjective:
        point = limits.traced[0].point
        value, *parts = limits.graphs(point)
        solver_error = max(each.solver_error for each in limits.traced)
        return cls(
            problem, point, value, concatenate(parts) if parts else None, solver_error, limits
        )

    def with_higher_limits(self) -> TracedObjective:
        """The same objective, whose loops may run longer."""
        return self._within(self.limits.raised(), self.problem)

    def with_limits_for_all_samples(self) -> TracedObjective:
        """The same objective, whose loops may run as long as the sample points need."""
        limits = self.limits.for_all_samples
        return self if limits is self.limits else self._within(limits, self.problem)

    @property
    def gauge(self) -> Gauge:
        return self.limits.surveys[0].gauge

    @cached_property
    def can_loosen(self) -> bool:
        return self.constraints is None and self._is_loose in in_order(self.roots)

    def graph_values(self, points: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """The graph's values at some points, as (point, variable), each in its cell."""
        return self.gauge.read(points, cells).values[0]

    def graph_constraint_values(self, points: np.ndarray) -> np.ndarray:
        """The values of the constraints' graphs at some points, as (point, value)."""
        return np.vstack([each.gauge.read(points).values for each in self.limits.surveys[1:]]).T

    @cached_property
    def equations(self) -> NormalEquations | None:
        """The normal equations, if the objective is a fit that they solve faster than BFGS."""
        size = self.point.size
        if self.constraints is not None or size > _MOST_FITTED_VARIABLES or self.problem.discrete:
            return None
        fun = self.problem.sign * self.value
        if self.has_solver:
            # Each evaluation that they save counts, and a gradient would take as much code.
            found = normal_equations(fun, self.point, is_expensive=True)
            return found if found and found.residuals >= size else None
        if not compiles_quickly(self.roots, cuda=True):
            return None
        found = normal_equations(fun, self.point)
        if found is None or found.residuals <= _RESIDUALS_PER_VARIABLE * size:
            return None
        return found if compiles_quickly([found.gradient, found.hessian], cuda=False) else None

    @cached_property
    def is_fit(self) -> bool:
        """Whether the objective adds up more terms with data than it has variables.

        Each term has a rounding error of its own, and a search could fit those to the noise.
        """
        if self.equations is not None:
            return True
        if self.problem.box.integer.all():
            return False
        nodes = in_order([self.value])
        data = [node for node in nodes if node.op is Op.DATA and node.kind is Kind.REAL]
        fitted = depending_on(data, nodes) & depending_on([self.point], nodes)
        sums = [node for node in fitted if node.op is Op.REDUCE and not node.shape]
        has_many_terms = any(node.sources[0].size > self.point.size for node in sums)
        return has_many_terms and compiles_quickly(self.roots, cuda=True)

    @cached_property
    def normal_equations_cost(self) -> float | None:
        if self.equations is None:
            return None
        roots = [self.value, self.equations.gradient, self.equations.hessian]
        return work(without_repeated_loops(roots)) / work(self.roots)

    @cached_property
    def gradient_cost(self) -> float | None:
        if not self.has_solver or self.equations is not None:
            return None
        slopes = gradient(concatenate(self.roots).sum(), self.point)
        return work(without_repeated_loops([*self.roots, slopes])) / work(self.roots)

    @property
    def explains_data(self) -> Callable[[np.ndarray, np.ndarray], np.ndarray] | None:
        if self.equations is None:
            return None
        return partial(look_like_noise, Evaluator([self.equations.longest], self.point))

    @cached_property
    def structure(self) -> Structure:
        roots = self.problem.sign * self.value, *self.roots[1:]
        return Structure(self.point, roots, self.problem.discrete)

    def stepper(self, algorithm: Algorithm, backend: Backend, seed: int) -> Stepper:
        programs = {stage: self.program(algorithm, stage, seed) for stage in algorithm.stages}
        return _FusedStepper(programs, algorithm, backend)

    def program(self, algorithm: Algorithm, kind: type[Stage], seed: int) -> Program:
        """Record the program for one step of a stage: propose a point, evaluate it, update."""
        stage = kind(algorithm.new_chain(Random(keys_from_seed(seed))))
        fun = self.problem.sign * self.value
        outputs = {"energy": energy_of(stage, fun, self.constraints)}
        if stage.wants_gradient and self.equations is not None:
            outputs |= {"gradient": self.equations.gradient, "hessian": self.equations.hessian}
        elif stage.wants_gradient:
            outputs["gradient"] = gradient(outputs["energy"], self.point)
        if self.constraints is not None:
            outputs |= {"fun": fun, "constraint_values": self.constraints}
        # What a rough stage finds is valued again before it counts.
        if self.is_fit and not stage.is_rough:
            outputs["rounding"] = rounding_error(self.value, self.point, algorithm.task.real)
        with stage.when(stage.is_active()):
            point = stage.ask()
            point = point if point.op == Op.READ else stage.hold(point)
            inputs = {self.point: point, self._is_loose: where(stage.is_loose, 1.0, 0.0)}
            held = stage.program.hold(*substitute(list(outputs.values()), inputs))
            found = dict(zip(outputs, held, strict=True))
            stage.chain.evaluations += 1
            tell(stage, point, **{"fun": found["energy"], **found})
        return stage.program

    def trial_points(self, cells: range, backend: Backend) -> np.ndarray:
        return self._referee.trial_points(cells)

    def check_kernel(self, cells: range, real: np.dtype, found: Mapping[str, np.ndarray]) -> None:
        self._referee.check_kernel(cells, real, found)

    def confirmed(self, candidates: Candidates, true_values: TrueValues) -> Best:
        best = self._referee.confirmed(candidates)
        if best.error is not None or not self.has_solver:
            return best
        limits, cells = self.limits, candidates.cells
        left_out = limits.left_out(cells)
        may_hide_better = left_out > 0
        if may_hide_better.any():
            may_hide_better &= ~self._leaves_only_noise(best, cells)
        # With no feasible point, it is the least violating one that a limit may hold back.
        has_point = (best.value if best.violation is None else best.violation) < np.inf
        is_near = has_point & limits.are_near(best.x, cells)
        needs_higher = is_near & limits.can_rise
        if may_hide_better.any():
            needs_higher |= may_hide_better & (limits.for_all_samples.left_out(cells) < left_out)
        return best._replace(
            left_out=left_out,
            is_partial=may_hide_better | is_near,
            needs_higher_limits=needs_higher,
        )

    def _leaves_only_noise(self, best: Best, cells: np.ndarray) -> np.ndarray:
        """For each cell, whether its fit is so close that no other point has anything to gain.

        Residuals that look like noise are not enough, as a fast signal does so too.
        """
        if (explains_data := self.explains_data) is None or self.problem.sign < 0:
            return np.zeros(len(cells), bool)
        return self.limits.are_far_below_samples(best.value, cells) & explains_data(best.x, cells)

    def fingerprint(self) -> dict[str, str]:
        operations, arrays = graph_digests(self.roots)
        what = "the objective" if self.constraints is None else "the objective or the constraints"
        return super().fingerprint() | {what: operations, f"the data of {what}": arrays}

    def surface(self, best: np.ndarray) -> Surface | None:
        is_compiled = self.gauge.evaluator.is_compiled
        most_work = _MOST_COMPILED_WORK if is_compiled else _MOST_INTERPRETED_WORK
        affordable = int(most_work / (work([self.value]) + len(best)))
        variables = free_variables(self.problem.box)
        if self.problem.discrete or not variables or affordable < FEWEST_POINTS:
            return None

        def values_at(points: np.ndarray) -> np.ndarray:
            return self.graph_values(points, np.zeros(len(points), int))

        return slice_through(best, self.problem.box, variables, values_at, affordable)

    def for_workers(self) -> Objective:
        """A copy with only the graphs, as the user's functions and `args` may not be picklable."""
        constraints = self.problem.constraints and replace(self.problem.constraints, functions=())
        problem = replace(self.problem, func=float, args=(), constraints=constraints)
        return TracedObjective(problem, self.point, self.value, self.constraints, self.solver_error)


class _FusedStepper(Stepper):
    """One kernel for each stage, which takes many steps in a launch."""

    def __init__(
        self, programs: Mapping[type[Stage], Program], algorithm: Algorithm, backend: Backend
    ):
        self.state = algorithm.state
        self.variables = algorithm.variables
        rough = [program for stage, program in programs.items() if stage.is_rough]
        kernels = backend.kernels(list(programs.values()), self.state, narrowed=rough)
        self.kernels = dict(zip(programs, kernels, strict=True))
        # The last table of blocks that was divided between two stages, its phase, and the parts.
        self._divided: tuple[Any, Any, dict[type[Stage], np.ndarray]] = None, None, {}

    def run(
        self,
        phase: Phase,
        population: Population,
        launch: Launch,
        chains: range,
        interruptible: AbstractContextManager[Any],
        deadline: float,
    ) -> Iterator[int]:
        for stage, blocks in self._blocks_by_stage(phase, population, launch.blocks).items():
            self.kernels[stage].run(population, launch._replace(blocks=blocks))
        last_step = launch.last - 1
        if phase.before_samples and phase.next_sample(last_step) == launch.last:
            self.kernels[phase.before_samples].run(population, launch._replace(first=last_step))
        yield launch.last

    def _blocks_by_stage(
        self, phase: Phase, population: Population, blocks: np.ndarray
    ) -> dict[type[Stage], np.ndarray]:
        """Divide the blocks between a phase's own stage and its substitute."""
        if phase.substitute is None:
            return {phase.stage: blocks}
        if self._divided[0] is not blocks or self._divided[1] is not phase:
            flags = population.get(self.variables[phase.substitute.field])[:: population.width]
            is_set = flags[blocks[:, 0]] > 0
            parts = {phase.stage: blocks[~is_set], phase.substitute.stage: blocks[is_set]}
            self._divided = blocks, phase, {s: part for s, part in parts.items() if len(part)}
        return self._divided[2]
