"""The first stage of an adaptive round: annealing that finds its own temperature and step sizes."""

from __future__ import annotations

import math

import numpy as np

from gpu_anneal.graph.node import Node, apply, clamp, equal, exp, where
from gpu_anneal.graph.program import STEP
from gpu_anneal.graph.shapes import rows

from . import penalty
from .chain import PHASE_LENGTH, PHASE_START, Chain, Evaluation, Field
from .metropolis import accepts, cooled, count_rejection
from .rule import Stage
from .task import Task

REJECTIONS = 5
_DECADES = 3
_USUAL_REJECTION_RATE = 0.75
# Every fourth move changes all variables; the others change one, in turn.
_CYCLE = 4


class AnnealingChain(penalty.PenalisedChain):
    # A low quantile of the rises that box-wide moves cause: the scale of the temperature.
    spread = Field()
    cooling = Field()
    # Logarithms of the step sizes, in widths of the box, for one variable and for all.
    reach_one = Field()
    reach_all = Field()
    # The last long move of one variable that went downhill. Basins tend to be spaced alike.
    jump = Field()
    # A point from a while ago. The way from there runs along the valley that the chain is in.
    anchor = Field("variable")


class Penalised(Stage):
    def merit(self, chain: AnnealingChain, objective: Node, violations: Node) -> Node:
        return objective + chain.weights @ violations


class Annealing(Penalised):
    """Start afresh, descend for a while to measure the spread, then heat up and cool.

    With constraints, ticks before 0 probe their scales.
    """

    def __init__(self, task: Task):
        self.task = task
        self.elapsed = STEP - PHASE_START
        self.starting = (self.elapsed < 1) | (STEP < 0)
        self.moves_all = equal(where(STEP < 0, 0, STEP) % _CYCLE, 0)
        quarter, most = PHASE_LENGTH // 4, 64 * task.size
        self.descent_ticks = where(quarter < most, quarter, most)

    def ask(self, chain: AnnealingChain) -> Node:
        task, random, program = self.task, chain.random, chain.program
        kind, amount = _choices(chain)
        size = self._size(chain)
        point = program.local(chain.x)
        with chain.when(~self.moves_all):
            step = where(STEP < 0, 0, STEP)
            k = (step - step // _CYCLE) % task.size
            moved = rows(chain.x, k) + task.effective(
                _single_shift(chain, size) * rows(task.span, k), k
            )
            program.assign(point, task.reflected(moved, k), row=k)
        with chain.when(self.moves_all | self.starting):
            shifts = random.apart(task.size)
            onward = (chain.x - chain.anchor) * (4.0 * amount * abs(amount) + 0.5)
            shift = where(kind < 0.75, 0.5 * size * shifts * task.span, onward)
            anywhere = task.anywhere(0.5 * shifts + 0.5)
            start = where(equal(STEP, 0), task.start(chain, anywhere), anywhere)
            program.assign(point, where(self.starting, start, task.reflected(chain.x + shift)))
        return program.read(point)

    def tell(self, chain: AnnealingChain, found: Evaluation) -> None:
        if found.constraints is not None:
            with chain.when(STEP < 0):
                penalty.probe(chain, found)
        with chain.when(STEP >= 0):
            self._step(chain, found)

    def _step(self, chain: AnnealingChain, found: Evaluation) -> None:
        point, value = found.point, found.value
        kind, _ = _choices(chain)
        with chain.when(self.elapsed < 1):
            chain.fun, chain.temperature, chain.anchor = math.inf, 0.0, point
            chain.reach_one = chain.reach_all = math.log(0.1)
        with chain.when(equal(self.elapsed, self.descent_ticks)):
            self._heat(chain)

        rise = value - chain.fun
        measured = (kind >= 0.75) & ~self.moves_all & (2 * self.elapsed > self.descent_ticks)
        with chain.when(measured & (rise > 0.0) & (rise < math.inf)):
            nudged = chain.spread * where(rise < chain.spread, 0.55, 1.2)
            chain.spread = where(chain.spread > 0.0, nudged, rise)

        with chain.when(~self.moves_all & (rise < 0.0) & (kind >= 0.5)):
            shift = abs(_single_shift(chain, self._size(chain)))
            chain.jump = where(shift > 4.0 * exp(chain.reach_one), shift, chain.jump)

        accepted = accepts(chain, value, chain.temperature)
        growth = where(kind < 0.5, where(accepted, math.log(1.2), math.log(0.92)), 0.0)
        chain.reach_all = _within_limits(chain.reach_all + where(self.moves_all, growth, 0.0))
        chain.reach_one = _within_limits(chain.reach_one + where(self.moves_all, 0.0, growth))
        with chain.when(equal(STEP % (_CYCLE * 6 * self.task.size), 1)):
            chain.anchor = chain.x
        with chain.when(accepted):
            chain.accepted += 1
            chain.move_to(point, value)
            chain.keep_if_best(found, force=STEP < 1, margin=noise(chain, value))
        with chain.when(~accepted):
            count_rejection(chain, REJECTIONS, lambda: cool(chain, self.task))

    def _size(self, chain: AnnealingChain) -> Node:
        """Half the moves have the adapted size, a quarter are box-wide, the rest lie between."""
        reach = where(self.moves_all, chain.reach_all, chain.reach_one)
        return exp(reach * clamp(3.0 - 4.0 * _choices(chain)[0], 0.0, 1.0))

    def _heat(self, chain: AnnealingChain) -> None:
        """Chains draw different temperatures, so that some suit the problem."""
        chain.temperature = chain.spread * exp(chain.random.uniform(-2.5, 1.5))
        chain.initial_temperature = chain.temperature
        coolings = _USUAL_REJECTION_RATE / REJECTIONS * apply("int_to_real", PHASE_LENGTH)
        chain.cooling = exp(-_DECADES * math.log(10) / (coolings + 1.0))


def noise(chain: AnnealingChain, value: Node) -> Node:
    """What rounding may add. Chasing such gains would herd chains into one of equal minima."""
    # Single precision has no digits to spare for this.
    epsilon = float(np.finfo(np.float64).eps)
    size = abs(value)
    return 256 * epsilon * where(size < math.inf, size, 0.0) + epsilon**1.5 * chain.spread


def cool(chain: AnnealingChain, task: Task) -> None:
    chain.temperature = cooled(chain.temperature * chain.cooling, task.real)


def _choices(chain: Chain) -> tuple[Node, Node]:
    """The kind of this tick's move, from 0 to 1, and its signed amount."""
    draws = chain.random.named("move", 2)
    return abs(draws[0]), draws[1]


def _single_shift(chain: AnnealingChain, size: Node) -> Node:
    kind, amount = _choices(chain)
    again = (kind >= 0.5) & (kind < 0.625) & (chain.jump > 0.0)
    return where(again, apply("copysign", chain.jump, amount), size * amount)


def _within_limits(reach: Node) -> Node:
    return clamp(reach, math.log(1e-16), 0.0)
