"""The interface between a method and the engine.

A `Method` holds the user's settings. For one task it makes an `Algorithm`, which lays out the
steps in `Phase`s and assesses the chains after each. Every phase runs one `Stage`, which says what
a chain does in a step.
"""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gpu_anneal.backends import StepCost
from gpu_anneal.graph.node import Node, constant
from gpu_anneal.graph.operations import Kind
from gpu_anneal.problem import checks
from gpu_anneal.problem.space import SAME_PLACE
from gpu_anneal.problem.sweep import Each, choice_name, each_checked

from .random import Random
from .state import Chain, Component, Evaluation, StateVariable
from .task import Task

# By setting, a function of its name and value that returns the value, or raises.
Checks = Mapping[str, Callable[[str, Any], Any]]
# By default, values within this share of a typical change of the objective count as equal.
_DEFAULT_TOLERANCE = 1e-6
# A simple method's own work in a step, and the vectors that it keeps. See `StepCost`.
_OWN_WORK, _WORK_PER_VARIABLE, _VECTORS = 50, 20, 4


class Stage(Component, ABC):
    """The code that a chain runs in one kind of step, such as annealing.

    `ask` proposes a point, the engine evaluates the objective there, and `tell` gets the result.
    """

    wants_gradient: ClassVar[bool] = False
    # Whether the stage computes in single precision, even in a search in double.
    is_rough: ClassVar[bool] = False
    # Whether any solvers in the objective may be less exact in this step than the user asked.
    is_loose: Node = constant(False, Kind.BOOL)

    @classmethod
    def independent_steps(cls, variables: int, elapsed: int) -> int:
        """How many steps can be asked for together, once so many of the phase have elapsed.

        Neither `ask` nor `is_active` of those may depend on their `tell`. It lets the workers of a
        black box share the points of a single chain.
        """
        return 1

    def is_active(self) -> Node:
        """Whether the chain evaluates a point in this step."""
        return constant(True, Kind.BOOL)

    def energy(self, fun: Node, values: Node) -> Node:
        """The value to minimise under constraints, from the objective and their `values`."""
        return fun

    def neighbours(self, point: Node) -> tuple[Node, Node]:
        """The two values of each variable between which to take a finite difference.

        The first is a step above `point`, or below it near the upper bound. The second is `point`,
        or a step below it if the stage takes central differences.
        """
        return self.space.whole.neighbours(point, constant(self.space.epsilon**0.5))

    @abstractmethod
    def ask(self) -> Node:
        """The point to evaluate. This changes no state, so that a step can be abandoned here."""

    @abstractmethod
    def tell(self, found: Evaluation) -> None:
        """Update the state with the evaluation of that point."""


class Substitute(NamedTuple):
    """A stage that takes the place of a phase's own, in the cells whose chains set a field."""

    stage: type[Stage]
    field: str


@dataclass(frozen=True)
class Phase:
    """The steps from `start` up to `end`, in which all chains run the same stage.

    The engine samples the chains at least every `sample_every` steps. The stage can read `variant`
    as `PHASE_VARIANT`. If a phase `may_idle`, its chains fall inactive one by one and never wake,
    so it is over when all have.
    """

    stage: type[Stage]
    start: int
    end: int
    sample_every: int
    variant: int = 0
    may_idle: bool = False
    # How many chains of a cell are active at most, if not all.
    active_chains: int | None = None
    substitute: Substitute | None = None
    # A stage that runs once before each sample, without taking up a step.
    before_samples: type[Stage] | None = None
    # The evaluations that a chain's step counts as, if it makes many incremental moves.
    evaluations: int = 1

    def next_sample(self, step: int) -> int:
        """The first step after `step` at which the chains pause to be sampled."""
        since_last = (step - self.start) % self.sample_every
        return min(self.end, step + self.sample_every - since_last)


@dataclass(frozen=True)
class ChainView:
    """The chains of some cells, as an algorithm sees them on the host between two phases."""

    # The numbers of the cells in the sweep, and the evaluations that each has made.
    cells: np.ndarray
    evaluations: np.ndarray
    # By cell, the next step.
    step: np.ndarray
    # From the name of a field to a copy of it, as (cell, chain, ...).
    read: Callable[[str], np.ndarray]
    # From a value for each cell to the evaluations after which its best was first that low.
    evaluations_to_reach: Callable[[np.ndarray], np.ndarray]


class Assessment(NamedTuple):
    """An algorithm's reasons to stop or go on after a phase, as scalars or arrays by cell.

    `engine.stopping` weighs them against the user's target and limits.
    """

    # The chains have taken all the steps that they were set.
    steps_done: Any = False
    # The chains give enough evidence that the best value is the global minimum.
    convinced: Any = False
    # Going on is unlikely ever to give that evidence, as with too few chains.
    cannot_confirm: Any = False
    # No usable point has turned up, in more than enough time.
    nothing_found: Any = False
    # The objective keeps falling as a variable grows without limit.
    unbounded: Any = False
    # Going on would overrun the method's own budget, at the cost of `next_evaluations`.
    budget_spent: Any = False
    next_evaluations: Any = 0
    # The evidence is nearly there, which is worth some more than that budget.
    promising: Any = False


class Remark(NamedTuple):
    """A note on variables for the result's message, such as "grows without limit".

    It follows their names, so it has a singular and a plural form.
    """

    singular: str
    plural: str


class Algorithm(ABC):
    """A method applied to one task, with a number of `chains` for each cell."""

    stages: Sequence[type[Stage]]
    # Points this close, in widths of the box, count as one minimum in the result.
    radius: float = SAME_PLACE
    # So many consecutive chains may influence each other, and count as one witness.
    group_size = 1
    # The step after the last, if that is known from the start.
    last_step: int | None = None
    # Whether the search leaves a part of `maxfun` for the final polish.
    saves_for_polish = True
    # Whether the chains look at different variables, so that a CPU should run them one by one.
    diverges = False

    def __init__(self, task: Task, chains: int):
        self.task = task
        self.chains = chains
        state = _VECTORS * task.size
        self.step_cost = StepCost(1, _OWN_WORK, _WORK_PER_VARIABLE, state, task.share_in_single)

    @property
    def seconds_per_step(self) -> float:
        """The estimated time of one step of all chains."""
        cells = self.task.problem.sweep.cells
        return self.task.speed.seconds_per_step(self.step_cost, self.chains, cells)

    @property
    def expected_seconds(self) -> float:
        """The estimated time of the run if the problem is easy, by which the device is chosen."""
        return (self.last_step or 0) * self.seconds_per_step

    @abstractmethod
    def phases(self) -> Iterator[Phase]:
        """Yield the run's schedule: which stage runs in which range of steps, in order.

        Each phase starts where the last ended, and none may depend on what the search finds. The
        search proper starts at step 0; negative steps are for preparation.
        """

    @abstractmethod
    def assess(self, phase: Phase, chains: ChainView) -> Assessment:
        """Decide, for each cell that has just finished a phase, whether its search can stop."""

    def evaluations(self, counted: np.ndarray) -> np.ndarray:
        """The evaluations of each cell, from what its chains have counted together.

        Their counters have 32 bits, so they may count a step of many `Phase.evaluations` as one.
        """
        return counted

    def initial_fields(self, cells: np.ndarray, chains: int) -> dict[str, np.ndarray]:
        """Starting values for the chains' state: arrays (cell, chain, ...) by field name."""
        return {}

    def between_phases(self, phase: Phase, chains: ChainView) -> dict[str, np.ndarray]:
        """Changes to the chains' state after a phase: new arrays by field name."""
        return {}

    def final_polish(self, start: int, every_chain: bool) -> Phase | None:
        """A phase that refines the best point, or every chain's, once the search has stopped."""
        return None

    def before_final_polish(self, chains: ChainView, every_chain: bool) -> dict[str, np.ndarray]:
        """Changes to the chains' state before the final polish: new arrays by field name.

        `every_chain` means that the search ran in a lower precision, so all chains polish again.
        """
        return {}

    def value_scale(self, chains: ChainView) -> np.ndarray:
        """The size of a typical change of the objective, for each cell.

        By default it is the gap between the median and the lowest of the chains' current values.
        """
        values = np.sort(chains.read(Chain.fun))
        return np.nan_to_num(values[:, self.chains // 2] - values[:, 0], posinf=0)

    def tolerance(self, chains: ChainView) -> np.ndarray:
        """The largest difference at which two objective values count as equal, for each cell."""
        return _DEFAULT_TOLERANCE * self.value_scale(chains)

    def passed_over(self, chains: ChainView) -> Any:
        """A mask (cell, chain) of best points not to report, since another is as good."""
        return False

    def doubts(self, chains: ChainView, hits: np.ndarray) -> Any:
        """Whether the final polish has put each cell's success in doubt.

        `hits` is the number of independent chains that still have the best value.
        """
        return False

    def remarks(self, chains: ChainView) -> dict[Remark, np.ndarray]:
        """Notes for the result's message, each with a mask (cell, variable) of where it holds."""
        return {}

    def is_at_start(self, chains: ChainView) -> np.ndarray:
        """A mask (cell, chain) of chains whose best point is still at the user's start."""
        problem = self.task.problem
        starts = problem.starts[chains.cells]
        points = chains.read(Chain.best_x)[:, : starts.shape[1]]
        return problem.box.is_near(points, starts, chains.cells)

    def steps_taken(self, chains: ChainView) -> np.ndarray:
        """The number of iterations of each cell, which the result reports as `nit`."""
        return chains.read(Chain.evaluations).max(axis=1)

    def traced_settings(self) -> dict[str, Node]:
        """The expression graphs of settings that are functions, such as a custom move.

        A resumed run compares them with the checkpoint's to detect a change.
        """
        return {}

    @cached_property
    def variables(self) -> dict[str, StateVariable]:
        """The state of a chain, by the names of the fields of all its components."""
        variables: dict[str, StateVariable] = {}
        for stage in self.stages:
            stage(Chain(self.task, variables, Random([])))
        return variables

    @cached_property
    def state(self) -> list[StateVariable]:
        """The state variables in the order of memory, without aliases."""
        return list(dict.fromkeys(self.variables.values()))

    def new_chain(self, random: Random) -> Chain:
        """A chain with an empty program, on which a stage can record a step."""
        return Chain(self.task, self.variables, random)

    def phase_at(self, start: int) -> Phase | None:
        """The phase that begins at a step; `None` after the last."""
        return self._phases_by_start.get(start)

    @property
    def first_step(self) -> int:
        return min(self._phases_by_start)

    @cached_property
    def _phases_by_start(self) -> dict[int, Phase]:
        return {phase.start: phase for phase in self.phases()}

    @property
    def groups(self) -> int:
        """The number of independent groups of chains in a cell."""
        return -(-self.chains // self.group_size)

    def witnesses(self, chains: ChainView, flags: np.ndarray) -> np.ndarray:
        """Count the independent chains among those selected by `flags`, for each cell.

        A group counts once, and so do chains that share a start and have not got away from it.
        """
        firsts = np.arange(0, flags.shape[1], self.group_size)
        independent = flags & ~self.repeat_a_start(chains, flags)
        return np.logical_or.reduceat(independent, firsts, axis=1).sum(axis=1)

    def repeat_a_start(self, chains: ChainView, flags: np.ndarray) -> np.ndarray:
        """A mask of the flagged chains that merely duplicate another chain's given start.

        Of the chains that began at the same point and are still there, all but the best are marked.
        """
        problem, repeats = self.task.problem, np.zeros_like(flags)
        if (given := problem.starts.shape[1]) > 1:
            cells, numbers = np.nonzero(flags[:, :given] & self.is_at_start(chains))
            groups = problem.start_groups[chains.cells[cells], numbers]
            by_energy = chains.read(Chain.best_energy)[cells, numbers].argsort(kind="stable")
            firsts = by_energy[np.unique(groups[by_energy], return_index=True)[1]]
            repeats[np.delete(cells, firsts), np.delete(numbers, firsts)] = True
        return repeats


def agreeing(values: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
    """A mask (cell, chain) of the values that are within `tolerance` of their cell's lowest."""
    return (values <= (values.min(axis=1) + tolerance)[:, None]) & (values < np.inf)


@dataclass(frozen=True)
class Method(ABC):
    """The settings of a method. They are checked as soon as they are made."""

    name: ClassVar[str]
    checks: ClassVar[Checks] = {}
    # The settings that may be an `Each` of names or functions.
    choices: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if field.name in self.checks and isinstance(value, list | tuple | range):
                checks.refuse(field.name, value, "one value, or Each([...]) for a sweep", TypeError)
            if isinstance(value, Each) and field.name not in self.choices:
                value.require_numbers()
            if field.name in self.checks and (value is not None or field.default is not None):
                check = partial(self.checks[field.name], field.name)
                object.__setattr__(self, field.name, each_checked(check, value))

    @abstractmethod
    def algorithm(self, task: Task, chains: int | None, maxfun: int | None) -> Algorithm:
        """The method applied to a task. Without `chains`, it picks a number that suits `maxfun`."""

    def described(self) -> dict[str, Any]:
        """The settings in a form that JSON takes."""
        return {"method": self.name} | {name: _plain(value) for name, value in vars(self).items()}


def _plain(value: Any) -> Any:
    if isinstance(value, Each):
        return (value.plain_labels if value.holds_choices else value.values).tolist()
    return choice_name(value) if callable(value) else value
