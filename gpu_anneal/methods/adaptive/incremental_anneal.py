"""Annealing of many variables, in which a move recomputes only the terms that read its variable.

A step moves each variable once, with the moves and the temperatures of `anneal.py`, and asks for
the point where it ends. The next step sums all terms anew, so rounding cannot build up.
"""

from __future__ import annotations

import copy
import math

from gpu_anneal.graph.node import Node, apply, constant, equal, in_order, rows
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.program import Variable
from gpu_anneal.methods.incremental import Change, Incremental
from gpu_anneal.methods.metropolis import accepts, nan_as_infinity
from gpu_anneal.methods.state import Evaluation
from gpu_anneal.methods.task import Task

from .anneal import Annealing
from .moves import OneVariable, Outcome

# With fewer variables, moves of all of them at once matter too much to give up.
_FEWEST_VARIABLES = 41
# The work of drawing and judging a move, and that for each variable in a plain step of annealing.
_WORK_PER_MOVE, _PLAIN_WORK_PER_VARIABLE = 300, 10
# A move must take this many times less work than a plain step.
_LEAST_GAIN = 4
# Beside its moves, a step sums all terms at its start and evaluates the objective at its end.
_FULL_EVALUATIONS = 2
# A larger array would take long to split into terms.
_LARGEST_ARRAY = 2**19


def evaluations_in_step(task: Task) -> int | None:
    """The evaluations that an incremental step counts as: the plain steps that take as long.

    `None` if the objective gains too little from this stage.
    """
    structure, size = task.structure, task.size
    # On a GPU, the lanes of a chain share a full evaluation, but would each repeat a move.
    if structure is None or task.gpu or not task.compiled:
        return None
    if size < _FEWEST_VARIABLES or task.problem.constraints:
        return None
    if max(node.size for node in in_order(structure.roots)) > _LARGEST_ARRAY or not structure.sums:
        return None
    plain = task.speed.work + _PLAIN_WORK_PER_VARIABLE * size
    move = _WORK_PER_MOVE + structure.sums.work_per_change(size)
    if _LEAST_GAIN * move >= plain:
        return None
    return math.ceil(size * move / plain) + _FULL_EVALUATIONS


class IncrementalAnnealing(Annealing):
    """A step that moves each variable once. A phase of them follows one step of `Annealing`."""

    @property
    def moves_in_step(self) -> int:
        return self.task.size

    def ask(self) -> Node:
        program, chain, size = self.program, self.chain, self.task.size
        sums = self.task.structure.sums if self.task.structure else None
        assert sums is not None
        self.incremental = Incremental(program, sums, size)
        with self.when(self.elapsed < 1):
            chain.temperature = 0.0
        with self.when(equal(self.elapsed, self.descent_steps)):
            self.heat()
        point = program.local(chain.x)
        totals = program.local(self.incremental.totals(point))
        chain.energy = self._energy(program.read(totals))
        self.accepts = program.local(constant(0.0))
        with program.repeat(size) as variable:
            self._move(point, totals, variable)
        return program.read(point)

    def _move(self, point: Variable, totals: Variable, k: Node) -> None:
        program, chain = self.program, copy.copy(self.chain)
        chain.random = self.random.for_turn(k + 1)
        moves, value = OneVariable(chain), self.hold(rows(program.read(point), k))
        new = self.hold(self.moved(value, k, moves))
        after = self.incremental.totals_after(point, program.read(totals), [Change(k, new)])
        energy = self._energy(after)
        accepted = accepts(chain, energy, chain.temperature)
        outcome = Outcome(*program.hold(energy - chain.energy, accepted))
        self.learn_from_one(moves, outcome)
        with self.when(outcome.accepted):
            program.assign(point, new, row=k)
            program.assign(totals, after)
            program.assign(self.accepts, program.read(self.accepts) + 1.0)
            chain.energy = energy
        with self.when(~outcome.accepted):
            self.thermostat.count_rejection()

    def _energy(self, totals: Node) -> Node:
        return self.hold(nan_as_infinity(self.incremental.outer(totals)[0]))

    def tell(self, found: Evaluation) -> None:
        chain, count = self.chain, evaluations_in_step(self.task)
        assert count is not None
        chain.evaluations += count - 1
        share = self.program.read(self.accepts) / self.task.size
        chain.accepted += apply(Op.REAL_TO_INT, count * share + 0.5)
        chain.move_to(found.point, found.fun, found.energy)
        chain.keep_if_best(found, margin=self.thermostat.rounding(found.energy))
