"""The base class `Objective`, and the helpers that traced and black-box objectives share."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gpu_anneal.backends import Backend, Launch, Population
from gpu_anneal.calling import call_objective, call_vector
from gpu_anneal.graph.node import Node, apply, data, reduce
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.program import Variable
from gpu_anneal.methods.base import Algorithm, Phase, Stage
from gpu_anneal.methods.state import Evaluation, Feasibility
from gpu_anneal.methods.structure import Structure
from gpu_anneal.methods.task import Calling
from gpu_anneal.problem.problem import Problem
from gpu_anneal.results.records import Surface

from .digest import digest

# From points as (point, variable), and the cell of each, to the values of the user's own function.
TrueValues = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Best(NamedTuple):
    """Each cell's best point, its value (negated if maximising) and its constraint violation.

    `value` is infinite where no chain has a usable point. `refuted` marks the cells in which the
    user's function contradicts what the chains found, and `error` then says how. A value that
    `is_from_kernel` is at a point where that function would take too long.

    `left_out` is the share of each cell's box in which a solver or a loop passes its limit, and so
    gives no value. The search of a cell `is_partial` if a better point may lie there, and it
    `needs_higher_limits` if those would reach it.
    """

    x: np.ndarray
    value: np.ndarray
    violation: np.ndarray | None
    refuted: Any = False
    error: Exception | None = None
    is_from_kernel: Any = False
    left_out: Any = 0.0
    is_partial: Any = False
    needs_higher_limits: Any = False


class Candidates(NamedTuple):
    """The best point of each chain in some cells, as (cell, chain, ...), with the kernel's values.

    `values` are infinite for points that are NaN or infeasible. `scales` are typical changes of the
    value by cell, and `real` is the precision that the values were computed in.
    """

    cells: np.ndarray
    points: np.ndarray
    values: np.ndarray
    violations: np.ndarray | None
    scales: np.ndarray
    real: np.dtype

    def best(self) -> Best:
        """Pick each cell's lowest point, or its least violating one if none is feasible."""
        every, leaders = np.arange(len(self.cells)), self.values.argmin(axis=1)
        lowest = self.values[every, leaders]
        if self.violations is None:
            return Best(self.points[every, leaders], lowest, None)
        leaders = np.where(lowest < np.inf, leaders, self.violations.argmin(axis=1))
        return Best(self.points[every, leaders], lowest, self.violations[every, leaders])


class OpenStep(ABC):
    """A step of a black box that has begun, and whose values have not reached the chains yet."""

    # Whether the deadline has ended the work before all points had a value.
    is_cut_short = False
    # The number of independent steps that it stands for.
    length: int

    @property
    @abstractmethod
    def has_values(self) -> bool: ...

    @abstractmethod
    def known(self) -> np.ndarray:
        """The evaluations so far, as rows of a cell, a point and the values there."""

    @abstractmethod
    def feasible(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cell, point and minimised value of each chain that has a feasible answer so far."""

    @abstractmethod
    def finish(self) -> None:
        """Update the chains. Points that have not been evaluated count as NaN."""


class Stepper(ABC):
    """Runs an algorithm's compiled steps: propose a point, evaluate it, update the chain."""

    # What each chain keeps in memory: the algorithm's state, and any that the stepper adds.
    state: Sequence[Variable]
    # The step within which `run` last returned or raised, if it did. The next `run` continues it.
    open_step: OpenStep | None = None

    def reset(self, known: np.ndarray | None) -> None:
        """Prepare for other chains. `known` is any `OpenStep.known` of their next step."""
        self.open_step = None

    @abstractmethod
    def run(
        self,
        phase: Phase,
        population: Population,
        launch: Launch,
        chains: range,
        interruptible: AbstractContextManager[Any],
        deadline: float,
    ) -> Iterator[int]:
        """Run the steps of `launch`, yielding the step number whenever the state is consistent.

        `chains` are those that count; others only fill a block. The user's code runs inside
        `interruptible`, and not past `deadline`. A black box returns early if it is slow.
        """


class Objective(ABC):
    """The base class for ways to evaluate the user's function and constraints in a search.

    `note` ends the result's message, and says why the function is not traced.
    """

    calling: ClassVar[Calling]
    # Whether one evaluation serves many chains, so that threads and GPUs can help.
    is_parallel: ClassVar[bool] = True
    # A cell fails after this many evaluations without a finite value.
    most_without_value: ClassVar[int] = 100_000
    # The graphs that go into a kernel.
    roots: Sequence[Node] = ()
    # The share by which the results of any solvers in them may be off.
    solver_error = 0.0
    # Whether they have a solver, or another loop whose length is open.
    has_solver = False
    # How often a search has raised the limits of those loops.
    limit_raises = 0

    def __init__(self, problem: Problem, note: str = ""):
        self.problem = problem
        self.note = note

    @property
    def is_traced(self) -> bool:
        return self.calling is Calling.TRACED

    @property
    def can_loosen(self) -> bool:
        """`Task.can_loosen`."""
        return False

    @property
    def is_fit(self) -> bool:
        """Whether the chains' values include a bound on their rounding error."""
        return False

    @property
    def normal_equations_cost(self) -> float | None:
        """`Task.normal_equations_cost`: `None` unless descents should use normal equations."""
        return None

    @property
    def gradient_cost(self) -> float | None:
        """`Task.gradient_cost`."""
        return None

    @property
    def explains_data(self) -> Callable[[np.ndarray, np.ndarray], np.ndarray] | None:
        """`Task.explains_data`, if there are normal equations."""
        return None

    @property
    def structure(self) -> Structure | None:
        """`Task.structure`, if the function is traced."""
        return None

    def precision(self, requested: np.dtype) -> np.dtype:
        """The precision to search in. Constraints, solvers and huge bounds need double."""
        problem = self.problem
        needs_double = problem.constraints or self.has_solver or not problem.box.fits(requested)
        return np.dtype(np.float64) if needs_double else requested

    def runs_on_gpu(self, cupy: ModuleType) -> bool:
        """Whether the function can be evaluated on the current GPU."""
        return True

    def evaluations_per_step(self, stage: type[Stage]) -> int:
        """The most evaluations that one chain makes in a step."""
        return 1

    @abstractmethod
    def stepper(self, algorithm: Algorithm, backend: Backend, seed: int) -> Stepper:
        """Compile the algorithm's steps into a `Stepper` that evaluates this objective."""

    def values(self, points: np.ndarray, cells: np.ndarray, backend: Backend) -> np.ndarray:
        """The user's own function at some points, each in its cell, in double precision."""
        func, args_at = self.problem.func, self.problem.args_at
        pairs = zip(points, cells.tolist(), strict=True)
        return np.array([call_objective(func, point, args_at(cell)) for point, cell in pairs])

    def constraint_values(self, points: np.ndarray) -> np.ndarray:
        """The user's own constraints at some points, as (point, value)."""
        assert self.problem.constraints is not None
        columns = [
            [
                np.broadcast_to(call_vector(each.func, x, each.args), each.lower.shape)
                for x in points
            ]
            for each in self.problem.constraints.functions
        ]
        return np.hstack(columns, dtype=np.float64)

    def trial_points(self, cells: range, backend: Backend) -> np.ndarray | None:
        """Points, as (cell, point, variable), for a trial of the kernels before a search."""
        return None

    def check_kernel(self, cells: range, real: np.dtype, found: Mapping[str, np.ndarray]) -> None:
        """Raise `WrongKernel` if the values `found` in a one-step trial are not the function's."""
        return

    def confirmed(self, candidates: Candidates, true_values: TrueValues) -> Best:
        """The best point of each cell, valued by the user's function in double precision."""
        return candidates.best()

    def fingerprint(self) -> dict[str, str]:
        """Hashes of the function and its data, for resuming. Keys name them in error messages."""
        return self.argument_digests()

    def argument_digests(self) -> dict[str, str]:
        """A digest of each item of `args`, or of each of its entries if it is a dict."""
        found: dict[str, str] = {}
        for k, item in enumerate(self.problem.args):
            if isinstance(item, dict):
                named = (key for key in item if isinstance(key, str))
                found |= {f"args[{k}][{key!r}]": digest(item[key]) for key in named}
            else:
                found[f"args[{k}]"] = digest(item)
        return found

    def surface(self, best: np.ndarray) -> Surface | None:
        """The objective on a grid through `best`, for plots; `None` if that would be too slow."""
        return None

    def for_workers(self) -> Objective:
        """The version of this objective that is pickled and sent to the workers of a cluster."""
        return self


def energy_of(stage: Stage, fun: Node, constraint_values: Node | None) -> Node:
    """What a stage minimises, from the values of the objective and the constraints."""
    return fun if constraint_values is None else stage.energy(fun, constraint_values)


def tell(
    stage: Stage,
    point: Node,
    fun: Node,
    energy: Node,
    gradient: Node | None = None,
    constraint_values: Node | None = None,
    hessian: Node | None = None,
    rounding: Node | None = None,
) -> None:
    """Record the call of `stage.tell`, which updates a chain with an evaluated point.

    Constraint values are first turned into violations, and a NaN value or energy into infinity.
    `rounding` is a bound on the error of `fun`, and counts against the point.
    """
    feasibility, constraints = None, stage.task.problem.constraints
    if constraints and constraint_values is not None:
        violations = constraints.violations(constraint_values)
        feasible = reduce(Op.LOGICAL_AND, violations <= data(constraints.tolerance))
        feasibility = Feasibility(constraint_values, *stage.program.hold(violations, feasible))
    # This turns NaN into infinity.
    fun, energy = (apply(Op.SMALLER, value, math.inf) for value in (fun, energy))
    found = Evaluation(point, fun, energy, gradient, feasibility, hessian)
    if rounding is not None:
        found = found._replace(fun=fun + rounding, energy=energy + rounding, objective=fun)
    stage.tell(found)
