"""Stretches for any objective and constraints that are built from sums of small terms.

A move changes one variable or swaps two, and recomputes the terms that read them.
"""

from __future__ import annotations

import math

import numpy as np

from gpu_anneal.backends import StepCost
from gpu_anneal.graph.node import Node, constant, data, equal, reduce, rows, where
from gpu_anneal.graph.operations import Kind, Op
from gpu_anneal.graph.program import STEP
from gpu_anneal.graph.sums import Sums
from gpu_anneal.methods.incremental import Change, Incremental
from gpu_anneal.methods.metropolis import nan_as_infinity, passes
from gpu_anneal.methods.random import Random
from gpu_anneal.methods.structure import Structure
from gpu_anneal.methods.task import Task
from gpu_anneal.problem.discrete import Permutation, Subset

from .moves import other_value
from .stretch import BATCH, Stretch, partner

_WORK_PER_MOVE = 120
# So many moves of a batch are swaps, unless all are.
_SWAPS = 8
# With more variables and no constraints, only the ends of sweeps can be a stretch's best point.
_MOST_COPIED = 256
# The share by which a violated constraint's weight rises after each sweep.
_WEIGHT_RATE = 0.2
# Places up to this far apart are neighbours.
_NEAR = 3


class Changes(Stretch):
    """A stretch that recomputes the terms that each move changes.

    Its state is the point, and its heights are values of the objective.
    """

    @classmethod
    def move_cost(cls, task: Task, structure: Structure) -> StepCost | None:
        sums = structure.sums
        if sums is None or task.size < 2:
            return None
        changes = 2 if isinstance(task.discrete, Permutation) else 1 + _SWAPS / BATCH
        return StepCost(0, _WORK_PER_MOVE + changes * sums.work_per_change(task.size), 0, 0)

    def begin(self, x: Node) -> None:
        program, sums = self.program, self.structure.sums
        assert sums is not None
        self.incremental = Incremental(program, sums, self.task.size)
        self.state = program.local(x)
        self.totals = program.local(self.incremental.totals(self.state))

    def before_moves(self) -> None:
        self.energy_here = self.program.local(constant(0.0))
        self.is_feasible = self.program.local(constant(True, Kind.BOOL))
        self._stand_on(*self._values(self.program.read(self.totals)))
        self.program.assign(self.least, math.inf)
        self.keep_if_lowest()

    def make_moves(self, batch: Node, random: Random) -> None:
        space, size = self.task.discrete, self.task.size
        swaps = BATCH if isinstance(space, Permutation) else _SWAPS
        if singles := BATCH - swaps:
            shares = self.hold(random.random(singles))
            with self.each_move(random, singles) as (k, allowed):
                variable = (batch * singles + k + STEP % size * singles) % size
                old = self.element(self.state, variable)
                new = self.hold(other_value(space, old, rows(shares, k)))
                if isinstance(space, Subset):
                    is_member = reduce(Op.LOGICAL_OR, equal(self.program.read(self.state), new))
                    new = self.hold(where(is_member, old, new))
                self._try([Change(variable, new)], ~equal(old, new), allowed)
        with self.each_move(random, swaps) as (k, allowed):
            turn = batch * swaps + k
            second = partner(first := (turn + STEP % size * swaps) % size, turn // size, size)
            one, other = self.element(self.state, first), self.element(self.state, second)
            self._try([Change(first, other), Change(second, one)], ~equal(one, other), allowed)

    def _try(self, changes: list[Change], is_move: Node, allowed: Node) -> None:
        program = self.program
        totals = self.incremental.totals_after(self.state, program.read(self.totals), changes)
        fun, energy, is_feasible = self._values(totals)
        is_accepted = is_move & passes(energy, program.read(self.energy_here), allowed)
        with self.if_accepted(fun - program.read(self.height), allowed, is_accepted):
            for index, value in changes:
                program.assign(self.state, value, row=index)
            program.assign(self.totals, totals)
            self._stand_on(fun, energy, is_feasible)
            # A term that was not finite cannot be taken out of its sum again.
            with self.when(~(abs(totals).sum() < math.inf)):
                program.assign(self.totals, self.incremental.totals(self.state))
                self._stand_on(*self._values(program.read(self.totals)))
            if self.task.problem.constraints or self.task.size <= _MOST_COPIED:
                self.keep_if_lowest()

    def _values(self, totals: Node) -> list[Node]:
        """The objective, the energy and whether the point is feasible, from the sums there."""
        (fun, *levels), constraints = self.incremental.outer(totals), self.task.problem.constraints
        energy, is_feasible = fun, constant(True, Kind.BOOL)
        if constraints:
            energy = self.weights.energy(fun, levels[0])
            is_met = constraints.violations(levels[0]) <= data(constraints.tolerance)
            is_feasible = reduce(Op.LOGICAL_AND, is_met)
        return self.program.hold(nan_as_infinity(fun), nan_as_infinity(energy), is_feasible)

    def _stand_on(self, fun: Node, energy: Node, is_feasible: Node) -> None:
        self.program.assign(self.height, fun)
        self.program.assign(self.energy_here, energy)
        self.program.assign(self.is_feasible, is_feasible)

    def keep_if_lowest(self) -> None:
        """Until the stretch meets a usable point, its last point counts as its best."""
        program = self.program
        value = where(program.read(self.is_feasible), program.read(self.height), math.inf)
        least = program.read(self.least)
        with self.when((value < least) | equal(least, math.inf)):
            program.assign(self.least, value)
            program.assign(self.best, program.read(self.state))

    def after_sweep(self, progress: Node) -> None:
        super().after_sweep(progress)
        if constraints := self.task.problem.constraints:
            _, levels = self.incremental.outer(self.program.read(self.totals))
            self.weights.violations = constraints.violations(levels)
            self.weights.adapt(_WEIGHT_RATE, progress)
            energy = self.program.read(self.height) + self.weights.penalty
            self.program.assign(self.energy_here, energy)


def is_sequence(sums: Sums, size: int) -> bool:
    """Whether the terms that read several variables all read near neighbours, as a tour's do."""
    spans = [
        np.minimum(distances := abs(first - other), size - distances).max()
        for first, *others in (terms.slots.values() for terms in sums.terms)
        for other in others
    ]
    return bool(spans) and max(spans) <= _NEAR < size // 2
