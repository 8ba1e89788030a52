"""What a method must give the engine: its stages, their phases, and a verdict."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from gpu_anneal.graph.node import Node, constant
from gpu_anneal.graph.operations import Kind
from gpu_anneal.graph.program import Variable
from gpu_anneal.status import Status

from .chain import Chain, Evaluation
from .task import Task


class Stage(ABC):
    """One kind of step, in two halves. The objective is evaluated between them."""

    wants_gradient = False

    def is_active(self, chain: Any) -> Node:
        """Whether the chain evaluates a point in this tick."""
        return constant(True, Kind.BOOL)

    def merit(self, chain: Any, objective: Node, violations: Node) -> Node:
        """What the chain minimises if there are constraints."""
        return objective

    @abstractmethod
    def ask(self, chain: Any) -> Node:
        """The point to evaluate. Changes nothing, so that a tick can be abandoned here."""

    @abstractmethod
    def tell(self, chain: Any, found: Evaluation) -> None: ...


@dataclass(frozen=True)
class Phase:
    """Ticks in which all chains run the same stage.

    The engine looks at the chains at least every `spacing` ticks. If a phase `may_idle`, its
    chains stop one by one and never wake, so it is over when all have.
    """

    stage: Stage
    start: int
    end: int
    spacing: int
    option: int = 0
    may_idle: bool = False


class Observer(Protocol):
    """The chains of some cells, at the end of a phase."""

    @property
    def cells(self) -> np.ndarray: ...

    @property
    def maxfun(self) -> int | None:
        """The limit as it is now, which a resumed run may have raised."""

    def read(self, name: str) -> np.ndarray:
        """A field of the chains, as (cell, chain, ...)."""

    def effort(self, reaching: np.ndarray | None = None) -> np.ndarray:
        """Evaluations by cell: so far, or until the best first reached these values."""


class Agreement(NamedTuple):
    """By cell: how many chains share the best value, and within what difference."""

    hits: np.ndarray
    tolerance: np.ndarray


class Rule(ABC):
    """A method, applied to one task."""

    chain_type: ClassVar[type[Chain]]
    stages: Sequence[Stage]
    chains: int
    # Points this close, in widths of the box, count as one minimum.
    radius: ClassVar[float]
    # So many consecutive chains may influence each other, and count as one witness.
    group = 1
    # The tick after the last, if that is known from the start.
    last_tick: int | None = None
    # The fields that `finishing_phase` and the report need of a search in another precision.
    carried_over: Sequence[str] = ()

    def __init__(self, task: Task, **sizes: int):
        self.task = task
        self.variables: dict[str, Variable] = self.chain_type.declare(
            {"variable": task.size, **sizes}
        )

    @abstractmethod
    def phases(self) -> Iterator[Phase]:
        """Consecutive phases, which depend on the settings alone. Chains start at tick 0."""

    @abstractmethod
    def judge(self, phase: Phase, chains: Observer, has_target: bool) -> np.ndarray:
        """The `Status` of each cell after a phase."""

    @abstractmethod
    def tolerance(self, chains: Observer) -> np.ndarray:
        """By cell, the difference of value within which two chains count as agreeing."""

    def least_hits(self, cells: np.ndarray) -> np.ndarray:
        """By cell, how many chains must agree for the evidence to count."""
        return np.ones(len(cells))

    def exchange(self, phase: Phase, chains: Observer) -> dict[str, np.ndarray]:
        """New values for fields after a phase, if the chains cooperate."""
        return {}

    def steps_taken(self, chains: Observer) -> np.ndarray:
        return chains.read("evaluations").max(axis=1)

    def finishing_phase(self, tick: int) -> Phase | None:
        """A phase that refines the best points, if the method has one."""
        return None

    def agreement(self, chains: Observer) -> Agreement:
        values, tolerance = chains.read("best_fun"), self.tolerance(chains)
        return Agreement(self.witnesses(at_most(values, values.min(axis=1) + tolerance)), tolerance)

    @property
    def groups(self) -> int:
        """How many witnesses there can be."""
        return -(-self.chains // self.group)

    def witnesses(self, flags: np.ndarray) -> np.ndarray:
        """By cell, in how many independent groups some chain has its flag set."""
        firsts = np.arange(0, flags.shape[1], self.group)
        return np.logical_or.reduceat(flags, firsts, axis=1).sum(axis=1)


def at_most(values: np.ndarray, ceiling: np.ndarray) -> np.ndarray:
    """Which chains have a value, and one no higher than their cell's ceiling."""
    return (values <= ceiling[:, None]) & (values < np.inf)


def statuses(done: np.ndarray, status: Status) -> np.ndarray:
    return np.where(done, status, Status.RUNNING)
