"""Stretches over bits or spins with a quadratic objective, such as an Ising model or a max-cut.

Each variable keeps its local field, so a flip is judged by one product, and only an accepted one
visits the neighbours: Isakov, Zintchenko, Rønnow and Troyer, "Optimised simulated annealing for
Ising spin glasses" (2015). All chains try the same variables in turn.
"""

from __future__ import annotations

import numpy as np

from gpu_anneal.backends import StepCost
from gpu_anneal.graph.node import Node, data, rows, where
from gpu_anneal.graph.operations import Kind
from gpu_anneal.graph.program import STEP
from gpu_anneal.methods.incremental import by_cell, entries_of_row
from gpu_anneal.methods.random import Random
from gpu_anneal.methods.structure import Structure
from gpu_anneal.methods.task import Task

from .stretch import BATCH, STRIDE, Stretch

_WORK_PER_MOVE, _WORK_PER_NEIGHBOUR = 80, 1.0
# So many moves of a batch flip two neighbours, which passes a penalty that either alone would meet.
_PAIRS = 4
_SINGLES = BATCH - _PAIRS
# With more than this share of all couplings, a flip adds a whole row of them.
_DENSE_SHARE = 0.5
# From step to step the first pair jumps by `STRIDE`, within this period, which keeps it in 32 bits.
_PERIOD = 100_003


class Flips(Stretch):
    """A stretch of flips of one bit or two.

    Its state is the change that a flip would make to each bit: 1 if it is 0, and -1 if 1.
    """

    @classmethod
    def move_cost(cls, task: Task, structure: Structure) -> StepCost | None:
        if (form := structure.quadratic) is None or not form.others.size:
            return None
        work = _WORK_PER_MOVE + _WORK_PER_NEIGHBOUR * form.others.size / task.size
        return StepCost(0, work, 0, 0)

    @classmethod
    def batches(cls, task: Task) -> int:
        return -(-task.size // _SINGLES)

    def begin(self, x: Node) -> None:
        program, form = self.program, self.structure.quadratic
        assert form is not None
        self.couplings = by_cell(form.couplings)
        self.starts, self.others = data(form.starts, Kind.INT), data(form.others, Kind.INT)
        self.coupled = data(np.flatnonzero(np.diff(form.starts)), Kind.INT)
        self.matrix = None
        if form.others.size > _DENSE_SHARE * self.task.size**2:
            self.matrix = by_cell(form.matrix())
        self.state = program.local(where(x > 0.0, -1.0, 1.0))
        self.fields = program.local(by_cell(form.biases))
        with program.repeat(self.task.size) as variable:
            self._pass_on(variable, self.hold(0.5 - 0.5 * rows(program.read(self.state), variable)))

    def point(self, state: Node) -> Node:
        low, high = self.task.discrete.values
        return where(state > 0.0, float(low), float(high))

    def make_moves(self, batch: Node, random: Random) -> None:
        with self.each_move(random, _SINGLES) as (k, allowed):
            variable = (batch * _SINGLES + k) % self.task.size
            change = self.element(self.state, variable)
            with self.if_accepted(self.hold(change * self.element(self.fields, variable)), allowed):
                self._flip(variable, change)
        with self.each_move(random, _PAIRS) as (k, allowed):
            self._try_pair(STEP % _PERIOD * STRIDE + batch * _PAIRS + k, allowed)

    def _try_pair(self, turn: Node, allowed: Node) -> None:
        first = rows(self.coupled, turn % self.coupled.size)
        start, end = rows(self.starts, first), rows(self.starts, first + 1)
        entry = start + (STEP % _PERIOD + turn // self.coupled.size) % (end - start)
        second = rows(self.others, entry)
        one, other = (self.element(self.state, variable) for variable in (first, second))
        rise = one * self.element(self.fields, first) + other * self.element(self.fields, second)
        with self.if_accepted(self.hold(rise + one * other * rows(self.couplings, entry)), allowed):
            self._flip(first, one)
            self._flip(second, other)

    def _flip(self, variable: Node, change: Node) -> None:
        self.program.assign(self.state, -change, row=variable)
        self._pass_on(variable, change)

    def _pass_on(self, variable: Node, change: Node) -> None:
        """Add a change of one bit to the fields of its neighbours."""
        if self.matrix is not None:
            self.add(self.fields, change * rows(self.matrix, variable))
            return
        with entries_of_row(self.program, self.starts, variable) as entry:
            other = rows(self.others, entry)
            field = self.element(self.fields, other) + change * rows(self.couplings, entry)
            self.program.assign(self.fields, field, row=other)
