"""Annealing in stretches: many moves in one step, each of which pays only for what it changes.

A stretch works out all that it keeps from its first point, and ends by asking for the best point
that it has passed. The objective is evaluated in full there. So rounding cannot build up, and no
value that a chain reports was found incrementally.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

from gpu_anneal.backends import StepCost
from gpu_anneal.graph.node import Node, apply, constant, rows, where
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.program import STEP, Variable
from gpu_anneal.methods.random import Random
from gpu_anneal.methods.state import PHASE_START, PHASE_VARIANT, Evaluation, Field
from gpu_anneal.methods.structure import Structure
from gpu_anneal.methods.task import Task

from .annealing import RoundStage
from .evidence import rounding
from .moves import wrapped
from .thermostat import Tally, progress_after

# The random numbers of so many moves are drawn together.
BATCH = 32
# The most moves in one step.
MOST_MOVES = 2**22
# From step to step, the choice of a move's second variable jumps by this prime.
STRIDE = 10_007


class Stretch(RoundStage):
    """A step of `PHASE_VARIANT` sweeps. A subclass has the moves for one form of objective.

    It keeps its point in `state`, in any form that suits it.
    """

    # Whether its chains look at different variables, and so gain nothing from SIMD.
    diverges: ClassVar[bool] = False

    # Where the last stretch ended. The chain's own point is the best that it passed.
    last_point = Field("variable")
    # The share of a step's moves that was accepted, as far as the chain has not counted it yet.
    accepted_share = Field()

    state: Variable

    @classmethod
    @abstractmethod
    def move_cost(cls, task: Task, structure: Structure) -> StepCost | None:
        """The work of one move; `None` if the objective does not have this stage's form."""

    @classmethod
    def batches(cls, task: Task) -> int:
        """The batches of moves in a sweep."""
        return -(-task.size // BATCH)

    @abstractmethod
    def begin(self, x: Node) -> None:
        """Set up `state` and whatever else the moves keep, from a point."""

    @abstractmethod
    def make_moves(self, batch: Node, random: Random) -> None:
        """Record the `BATCH` moves with this number within the stretch."""

    def energy(self, fun: Node, values: Node) -> Node:
        """The point that a stretch asks for is only recorded, so it needs no penalty."""
        return fun

    def point(self, state: Node) -> Node:
        return state

    @property
    def structure(self) -> Structure:
        assert self.task.structure is not None
        return self.task.structure

    def ask(self) -> Node:
        program, chain, batches = self.program, self.chain, self.batches(self.task)
        self.begin(self.hold(where(STEP > PHASE_START, self.last_point, chain.x)))
        # Heights are values of the objective, counted from that at the first point.
        self.height, self.least = program.local(constant(0.0)), program.local(constant(0.0))
        self.accepts = program.local(constant(0.0))
        self.counts = [program.local(constant(0.0)) for _ in Tally._fields]
        self.best = program.local(program.read(self.state))
        self.before_moves()
        finite = where(abs(chain.fun) < math.inf, chain.fun, 0.0)
        self.noise = self.hold(rounding(self.task, finite))
        with program.repeat_while(lambda sweep: sweep < PHASE_VARIANT, MOST_MOVES) as sweep:
            with program.repeat(batches) as within:
                batch = sweep * batches + within
                self.make_moves(batch, self.random.for_turn(batch))
            self.keep_if_lowest()
            self.after_sweep(progress_after(_real(sweep + 1) / _real(PHASE_VARIANT)))
        return self.point(program.read(self.best))

    def before_moves(self) -> None:
        """Amend the heights, if they are not what `ask` takes them for."""

    def after_sweep(self, progress: Node) -> None:
        self.thermostat.learn(Tally(*map(self.program.read, self.counts)), self.cooling, progress)
        for count in self.counts:
            self.program.assign(count, 0.0)

    @contextmanager
    def each_move(self, random: Random, count: int = BATCH) -> Iterator[tuple[Node, Node]]:
        """A loop over some moves of a batch, with its counter and the rise that each is allowed."""
        allowed = self.hold(self.chain.temperature * random.standard_exponential(count))
        with self.program.repeat(count) as k:
            yield k, rows(allowed, k)

    @contextmanager
    def if_accepted(self, rise: Node, allowed: Node, passes: Node | None = None) -> Iterator[None]:
        """Count a move that would raise the objective by `rise`, and record its branch."""
        for count, added in zip(self.counts, Tally.of(rise, allowed, self.noise), strict=True):
            self.add(count, added)
        with self.when(rise <= allowed if passes is None else passes):
            self.add(self.height, rise)
            self.add(self.accepts, 1.0)
            yield

    def keep_if_lowest(self) -> None:
        height = self.program.read(self.height)
        with self.when(height < self.program.read(self.least)):
            self.program.assign(self.least, height)
            self.program.assign(self.best, self.program.read(self.state))

    def add(self, variable: Variable, amount: Node | float) -> None:
        self.program.assign(variable, self.program.read(variable) + amount)

    def element(self, array: Variable, index: Node) -> Node:
        """An element of an array as it is now."""
        return self.hold(rows(self.program.read(array), index))

    def exchange(self, array: Variable, first: Node, second: Node) -> None:
        now = self.program.read(array)
        one, other = self.program.hold(rows(now, first), rows(now, second))
        self.program.assign(array, other, row=first)
        self.program.assign(array, one, row=second)

    def tell(self, found: Evaluation) -> None:
        program, chain = self.program, self.chain
        self.last_point = self.point(program.read(self.state))
        chain.move_to(found.point, found.fun, found.energy)
        self.consider(found)
        moves = _real(PHASE_VARIANT * (BATCH * self.batches(self.task)))
        self.accepted_share += program.read(self.accepts) / moves
        with self.when(self.accepted_share >= 1.0):
            self.accepted_share -= 1.0
            chain.accepted += 1


def _real(count: Node) -> Node:
    return apply(Op.INT_TO_REAL, count)


def partner(first: Node, lap: Node, size: int) -> Node:
    """Another variable. Over the laps of the steps, it is at every distance from the first."""
    distances = max(size // 2, 1)
    distance = 1 + (STEP % distances * STRIDE + lap) % distances
    return wrapped(first + distance, size)
