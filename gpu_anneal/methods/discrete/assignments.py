"""Stretches of swaps for the quadratic assignment problem.

A chain keeps the table in the order of its permutation. A swap then reads two of its rows, and all
chains try the same places, so nothing is looked up chain by chain. The change in value is that of
Burkard and Rendl, "A thermodynamically motivated simulation procedure" (1984).
"""

from __future__ import annotations

import numpy as np

from gpu_anneal.backends import StepCost
from gpu_anneal.graph.node import Node, apply, gather, ramp, reshape, rows
from gpu_anneal.graph.operations import Op
from gpu_anneal.methods.forms import are_close
from gpu_anneal.methods.incremental import by_cell
from gpu_anneal.methods.random import Random
from gpu_anneal.methods.structure import Structure
from gpu_anneal.methods.task import Task

from .stretch import BATCH, Stretch, partner

_WORK_PER_MOVE, _WORK_PER_VARIABLE = 60, 5
# Each chain has a table of its own, which must not be larger than this squared.
_MOST_VARIABLES = 512


class Swaps(Stretch):
    """A stretch of swaps in an assignment. Its state is the permutation."""

    @classmethod
    def move_cost(cls, task: Task, structure: Structure) -> StepCost | None:
        form = structure.pair_sum if 1 < task.size <= _MOST_VARIABLES else None
        if form is None or not all(np.isfinite(part).all() for part in form):
            return None
        return StepCost(0, _WORK_PER_MOVE, _WORK_PER_VARIABLE, 0)

    def begin(self, x: Node) -> None:
        form, size = self.structure.pair_sum, self.task.size
        assert form is not None
        weights, table, singles = form
        # If either matrix is symmetric, only the symmetric part of the other counts.
        self.is_symmetric = are_close(weights, weights.mT) or are_close(table, table.mT)
        if self.is_symmetric:
            weights, table = weights + weights.mT, (table + table.mT) / 2
        # With rows of an even length, a column may fall into just a few sets of a CPU's cache.
        self.stride = size | 1
        columns = np.arange(self.stride) % size
        self.weights_of_pairs = by_cell(weights[..., columns])
        self.singles = by_cell(singles) if singles.any() else None
        self.state = self.program.local(x)
        items = self.hold(apply(Op.REAL_TO_INT, x))
        table_in_order = gather(by_cell(table), items[:, None] * size + items[columns])
        self.table = self.program.local(reshape(table_in_order, (size * self.stride,)))

    def make_moves(self, batch: Node, random: Random) -> None:
        size = self.task.size
        with self.each_move(random) as (k, allowed):
            turn = batch * BATCH + k
            second = partner(first := turn % size, turn // size, size)
            with self.if_accepted(self.hold(self._rise(first, second)), allowed):
                self.exchange(self.state, first, second)
                for along, across in ((self.stride, 1), (1, self.stride)):
                    with self.program.repeat(size) as other:
                        places = (place * along + other * across for place in (first, second))
                        self.exchange(self.table, *places)
                self.keep_if_lowest()

    def _rise(self, first: Node, second: Node) -> Node:
        size, stride = self.task.size, self.stride
        weights, table = self.weights_of_pairs, self.program.read(self.table)

        def by_others(along: int, across: int) -> Node:
            one, other = (place * along + ramp((size,), 0, [across]) for place in (first, second))
            differences = gather(weights, one) - gather(weights, other)
            return differences @ (gather(table, other) - gather(table, one))

        def both_ways(matrix: Node) -> Node:
            return gather(matrix, first * stride + second) + gather(matrix, second * stride + first)

        if self.is_symmetric:
            between = first * stride + second
            rise = by_others(stride, 1) + 2.0 * gather(weights, between) * gather(table, between)
        else:
            rise = (
                by_others(stride, 1) + by_others(1, stride) + both_ways(weights) * both_ways(table)
            )
        if self.singles is not None:
            state = self.program.read(self.state)
            one, other = (apply(Op.REAL_TO_INT, rows(state, place)) for place in (first, second))
            for place, old, new in ((first, one, other), (second, other, one)):
                row = place * size
                rise += gather(self.singles, row + new) - gather(self.singles, row + old)
        return rise
