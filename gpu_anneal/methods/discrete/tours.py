"""Stretches for a round trip or a path, whose moves join a city to one of its nearest.

The moves are 2-opt (Croes, 1958) and Or-opt (Or, 1976). Where the direction matters, two parts of
the tour change places instead. Neighbour lists make annealing competitive: Johnson and McGeoch,
"The traveling salesman problem: a case study in local optimization" (1997).
"""

from __future__ import annotations

import math

import numpy as np

from gpu_anneal.backends import StepCost
from gpu_anneal.graph.node import Node, apply, constant, equal, gather, ramp, rows, where
from gpu_anneal.graph.operations import Kind, Op
from gpu_anneal.graph.program import STEP
from gpu_anneal.graph.shapes import concatenate
from gpu_anneal.methods.incremental import by_cell
from gpu_anneal.methods.random import Random, index_below
from gpu_anneal.methods.structure import Structure
from gpu_anneal.methods.task import Task

from .moves import LONGEST_CARRIED, wrapped
from .stretch import BATCH, Stretch
from .thermostat import Cooling

_WORK_PER_MOVE, _WORK_PER_CITY = 800, 1.0
# A city's list has so many entries, among which the nearest cities recur. An entry at the share
# `u` of the list has the rank `_MIDDLE_RANK * u / (1 - u)`, so that a few reach far.
_ENTRIES, _MIDDLE_RANK = 32, 3.0
# One random integer picks an entry, and then a second entry or the sides and length of a move.
_CHOICES = _ENTRIES**2 * LONGEST_CARRIED


class Tour(Stretch):
    """A stretch of moves on a tour. Its state is the cities in their order, which is circular."""

    cooling = Cooling(hot=0.15, cold=0.01)
    diverges = True

    @classmethod
    def move_cost(cls, task: Task, structure: Structure) -> StepCost | None:
        return structure.distances and StepCost(0, _WORK_PER_MOVE, _WORK_PER_CITY, 0)

    def begin(self, x: Node) -> None:
        program, form = self.program, self.structure.distances
        assert form is not None
        self.cities, self.is_symmetric = form.table.shape[1], form.is_symmetric
        self.distances, self.nearest = by_cell(form.table), by_cell(_lists(form.table), Kind.INT)
        joint = [constant(self.task.size, Kind.INT)] * (self.cities - self.task.size)
        self.state = program.local(concatenate([apply(Op.REAL_TO_INT, x), *joint]))
        self.places = program.local(ramp((self.cities,)))
        with program.repeat(self.cities) as place:
            program.assign(self.places, place, row=self.element(self.state, place))

    def point(self, state: Node) -> Node:
        if self.cities > self.task.size:
            joint = self.hold(where(equal(state, self.task.size), ramp(state.shape), 0).sum())
            state = gather(state, wrapped(joint + ramp((self.task.size,), 1), self.cities))
        return apply(Op.INT_TO_REAL, state)

    def make_moves(self, batch: Node, random: Random) -> None:
        kinds = (self._two_opt, self._or_opt) if self.is_symmetric else (self._change_parts,)
        count = BATCH // len(kinds)
        for move in kinds:
            choices = self.hold(index_below(_CHOICES, random.random(count)))
            with self.each_move(random, count) as (k, allowed):
                choice = self.hold(rows(choices, k))
                city = (batch * count + k + STEP % self.cities * count) % self.cities
                move(city, choice % _ENTRIES, choice // _ENTRIES, allowed)

    def _two_opt(self, a: Node, entry: Node, choice: Node, allowed: Node) -> None:
        """Join `a` to a near city `c`, and the cities after them, or before them, to each other."""
        is_forward, c = equal(choice % 2, 0), self._near(a, entry)
        step = where(is_forward, constant(1, Kind.INT), self.cities - 1)
        i, j = self.element(self.places, a), self.element(self.places, c)
        b, d = self._city(i + step), self._city(j + step)
        rise = self._length((a, c), (b, d)) - self._length((a, b), (c, d))
        with self.if_accepted(self._unless(equal(b, c) | equal(a, d), rise), allowed):
            inside, shift = self._ahead(i, j), where(is_forward, constant(1, Kind.INT), 0)
            is_shorter = 2 * inside < self.cities
            first = where(is_shorter, i, j) + shift
            self._reverse(first, where(is_shorter, inside, self.cities - inside))
            self.keep_if_lowest()

    def _or_opt(self, a: Node, entry: Node, choice: Node, allowed: Node) -> None:
        """Move a few cities, of which `a` is at one end, next to a near city."""
        is_first, is_after = equal(choice % 2, 0), equal(choice // 2 % 2, 0)
        count, c = 1 + choice // 4 % LONGEST_CARRIED, self._near(a, entry)
        i, j = self.element(self.places, a), self.element(self.places, c)
        # The part begins at `first`, and goes in after `gap`.
        first = self.hold(wrapped(where(is_first, i, i + self.cities + 1 - count), self.cities))
        gap = self.hold(wrapped(where(is_after, j, j + self.cities - 1), self.cities))
        before, head = self._city(first + self.cities - 1), self._city(first)
        tail, after = self._city(first + count - 1), self._city(first + count)
        left, right = self._city(gap), self._city(gap + 1)
        keeps_direction = equal(is_first, is_after)
        ends = where(keeps_direction, head, tail), where(keeps_direction, tail, head)
        rise = self._length((before, after), (left, ends[0]), (ends[1], right))
        rise -= self._length((before, head), (tail, after), (left, right))
        passed = self.hold(self._ahead(first, gap) + 1 - count)
        is_void = (passed < 1) | (passed + count >= self.cities)
        with self.if_accepted(self._unless(is_void, rise), allowed):
            self._move_past(first, count, passed, keeps_direction)

    def _change_parts(self, a: Node, entry: Node, choice: Node, allowed: Node) -> None:
        """Go from `a` to a near city, and from the city that led to that one to another near it."""
        c = self._near(a, entry)
        i, j = self.element(self.places, a), self.element(self.places, c)
        before_c = self._city(j + self.cities - 1)
        e = self._near(before_c, choice % _ENTRIES)
        k = self.element(self.places, e)
        after_a, before_e = self._city(i + 1), self._city(k + self.cities - 1)
        rise = self._length((a, c), (before_c, e), (before_e, after_a))
        rise -= self._length((a, after_a), (before_c, c), (before_e, e))
        count, passed = self.program.hold(self._ahead(i, j) - 1, self._ahead(j, k))
        is_void = (count < 1) | (passed < 1) | (count + passed >= self.cities)
        with self.if_accepted(self._unless(is_void, rise), allowed):
            first = wrapped(i + 1, self.cities)
            self._move_past(first, count, passed, constant(True, Kind.BOOL))

    def _move_past(self, first: Node, count: Node, passed: Node, keeps_direction: Node) -> None:
        """Move `count` cities past the next `passed`, or backwards past the rest if it is fewer."""
        rest = self.cities - count - passed
        is_forward = passed < rest
        others = where(is_forward, passed, rest)
        both = where(is_forward, first, first + count + passed)
        self._reverse(first, where(keeps_direction, count, 0))
        self._reverse(where(is_forward, first + count, both), others)
        self._reverse(both, count + others)
        self.keep_if_lowest()

    def _reverse(self, first: Node, count: Node) -> None:
        """Reverse `count` cities from the place `first` on."""
        program, cities = self.program, self.cities
        # Chains that make no move run this too, and must stay within the tour.
        first, count = program.hold((first + cities) % cities, where(count < cities, count, 0))
        with program.repeat_while(lambda k: 2 * k + 1 < count, cities) as k:
            offset = where(count > k, count - 1 - k, 0)
            one, other = program.hold(wrapped(first + k, cities), wrapped(first + offset, cities))
            self.exchange(self.state, one, other)
            for place in (one, other):
                program.assign(self.places, place, row=self.element(self.state, place))

    def _city(self, place: Node) -> Node:
        return self.element(self.state, wrapped(place, self.cities))

    def _near(self, city: Node, entry: Node) -> Node:
        return self.hold(gather(self.nearest, city * _ENTRIES + entry))

    def _ahead(self, place: Node, later: Node) -> Node:
        """The steps that lead from one place to another."""
        return wrapped(later + self.cities - place, self.cities)

    def _length(self, *steps: tuple[Node, Node]) -> Node:
        first, *others = (gather(self.distances, a * self.cities + b) for a, b in steps)
        return sum(others, first)

    def _unless(self, is_void: Node, rise: Node) -> Node:
        """The rise of a move, which is infinite if it is no move at all."""
        return self.hold(where(is_void, math.inf, rise))


def _lists(distances: np.ndarray) -> np.ndarray:
    """As (cell, city, entry), the cities that a move may join each city to."""
    cities = distances.shape[1]
    shares = (np.arange(_ENTRIES) + 0.5) / _ENTRIES
    ranks = (_MIDDLE_RANK * shares / (1 - shares)).astype(int) % (cities - 1)
    to_others = np.where(np.eye(cities, dtype=bool), np.inf, distances)
    return np.argsort(to_others, axis=2, kind="stable")[..., ranks]
