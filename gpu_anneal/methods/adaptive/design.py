"""The first round of a black box, which may have few evaluations to spend.

A chain fills its window with points, and tests whether the function is smooth at the best of them.
If so, it descends. If not, gradients would be wasted, and it samples among its best points instead.
"""

from __future__ import annotations

import math

import numpy as np

from gpu_anneal.graph.node import Node, apply, equal, ramp, rows, where
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.program import STEP
from gpu_anneal.methods.base import ChainView
from gpu_anneal.methods.penalty import PenalisedStage
from gpu_anneal.methods.state import PHASE_START, Chain, Component, Evaluation, Field
from gpu_anneal.methods.task import Task
from gpu_anneal.methods.window import ChainWindow

from .polish import Polishing
from .rest import Rest

# The points of a chain's design.
_POINTS = 14
# In widths of the window: the step of a finite difference, and the one that it must predict.
_TINY_STEP, _TRIAL_STEP = 1e-7, 0.02
# The function is smooth if the slopes over those two differ by less than this factor.
_MOST_MISMATCH = 2.0

# On a rough function, a chain draws so many samples among so many of its best points.
FOCUSING_STEPS, _ELITE = 100, 6
# So many samples are drawn from the same elite, so that workers can share them.
_FEW_STEPS = 2
# A sample spreads by this share of the elite's own spread, and by this share of the window.
_SHARE_OF_SPREAD, _LEAST_SPREAD = 0.8, 0.02


def steps(variables: int) -> int:
    """The design itself, a finite difference for each variable, and a trial step each way."""
    return _POINTS + variables + 2


class Elite(Component):
    """A chain's best few points, in the window's coordinates, from the best down."""

    coordinates = Field(_ELITE, "variable")
    energies = Field(_ELITE, initial=math.inf)

    def offer(self, coordinates: Node, energy: Node) -> None:
        """Insert a point in its place. It wins ties, so that the elite can cross a plateau."""
        ranks, place = ramp((_ELITE,)), where(self.energies < energy, 1.0, 0.0).sum()
        offsets = self.hold(apply(Op.INT_TO_REAL, ranks) - place)

        def inserted(old: Node, new: Node, offsets: Node) -> Node:
            moved_down = old[np.maximum(np.arange(_ELITE) - 1, 0)]
            return self.hold(where(offsets < 0.0, old, where(offsets > 0.0, moved_down, new)))

        self.coordinates = inserted(self.coordinates, coordinates, offsets[:, None])
        self.energies = inserted(self.energies, energy, offsets)


class _Scouting(PenalisedStage):
    """What the two stages of the first round share."""

    def __init__(self, chain: Chain):
        super().__init__(chain)
        self.window, self.elite, self.rest = ChainWindow(chain), Elite(chain), Rest(chain)

    def consider(self, found: Evaluation) -> None:
        self.elite.offer(self.window.coordinates(found.point), found.energy)
        with self.when(found.energy <= self.chain.energy):
            self.chain.accepted += 1
            self.chain.move_to(found.point, found.fun, found.energy)


class Design(_Scouting):
    """One point of a chain's Latin hypercube, or of the test of smoothness that follows it.

    McKay, Beckman and Conover, "A comparison of three methods for selecting values of input
    variables in the analysis of output from a computer code" (1979).
    """

    # Between -1 and 1. A chain with a given start keeps them until it knows that it cannot descend.
    points = Field(_POINTS, "variable")
    has_start = Field()
    # In units of the window, and the slope along it between the two trials.
    gradient = Field("variable")
    trial_slope = Field()
    is_smooth = Field()

    @classmethod
    def independent_steps(cls, variables: int, elapsed: int) -> int:
        ends = _POINTS, _POINTS + variables, steps(variables)
        return min(end for end in ends if end > elapsed) - elapsed

    def is_active(self) -> Node:
        is_put_off = (self.has_start > 0.0) & (STEP > 0) & (STEP < _POINTS)
        is_decided = (_POINTS + self.task.size <= STEP) & self._has_steps()
        return self.rest.is_awake() & ~is_put_off & ~is_decided

    def point(self, number: Node) -> Node:
        return self.window.sample(rows(self.points, number % _POINTS))

    def ask(self) -> Node:
        chain, window, size = self.chain, self.window, self.task.size
        sample = self.point(STEP)
        sample = where(equal(STEP, 0), chain.given_start_or(sample), sample)

        here = window.coordinates(chain.x)
        nudge = where(self._is_nudged(), _TINY_STEP * self._inward(), 0.0)
        trial = self._trial_side() * _TRIAL_STEP * self.gradient / self._steepness()
        shift = where(_POINTS + size > STEP, nudge, where(abs(trial) < math.inf, trial, 0.0))
        tested = window.point_after(chain.x, here, here + shift * window.width)
        return where(STEP < _POINTS, sample, tested)

    def tell(self, found: Evaluation) -> None:
        chain, size = self.chain, self.task.size
        chain.keep_if_best(found, force=equal(STEP, 0))
        with self.when(STEP < _POINTS):
            self.consider(found)
        slope = (found.energy - chain.energy) * self._inward() / _TINY_STEP
        self.gradient = where(self._is_nudged(), slope, self.gradient)
        with self.when(_POINTS + size <= STEP):
            self.trial_slope += self._trial_side() * found.energy / (2 * _TRIAL_STEP)
            mismatch = abs(apply(Op.LOG, self.trial_slope / self._steepness()))
            self.is_smooth = where(mismatch < math.log(_MOST_MISMATCH), 1.0, 0.0)

    def _has_steps(self) -> Node:
        """Whether a free variable had no effect at all, or the gradient is not finite."""
        is_usable = (abs(self.gradient) > 0.0) & (abs(self.gradient) < math.inf)
        return where(is_usable, 0.0, self.window.width).max() > 0.0

    def _is_nudged(self) -> Node:
        """A mask of the variable whose finite difference this step takes."""
        return equal(ramp((self.task.size,)), STEP - _POINTS)

    def _inward(self) -> Node:
        """By variable, 1 or -1: the side that is further from the bounds."""
        x, space = self.chain.x, self.space
        return where(x - space.low < space.high - x, 1.0, -1.0)

    def _trial_side(self) -> Node:
        return where(equal(STEP, _POINTS + self.task.size), -1.0, 1.0)

    def _steepness(self) -> Node:
        return apply(Op.SQRT, self.gradient @ self.gradient)


class Focusing(_Scouting):
    """One sample near a point of the elite, spread as the others lie around that point.

    The idea is that of Socha and Dorigo, "Ant colony optimization for continuous domains" (2008).
    """

    # The elite's coordinates, as they were when the present few steps began.
    parents = Field(_ELITE, "variable")

    def __init__(self, chain: Chain):
        super().__init__(chain)
        self.design, self.elapsed = Design(chain), STEP - PHASE_START

    @classmethod
    def independent_steps(cls, variables: int, elapsed: int) -> int:
        return _FEW_STEPS - elapsed % _FEW_STEPS

    def is_active(self) -> Node:
        return self.rest.is_awake() & (self.design.is_smooth < 1.0)

    def ask(self) -> Node:
        elite, window, random = self.parents, self.window, self.random
        # The cube favours the best.
        rank = apply(Op.SMALLER, _ELITE * random.random() ** 3, _ELITE - 1.0)
        centre = self.hold(rows(elite, apply(Op.REAL_TO_INT, rank)))
        weights = _SHARE_OF_SPREAD / math.sqrt(_ELITE - 1) * random.standard_normal(_ELITE)
        shift = (weights[:, None] * window.shift_between(centre, elite)).sum(0)
        shift += _LEAST_SPREAD * random.standard_normal(self.task.size)
        sample = self.space.nearest(window.point_at(window.shifted(centre, shift)))
        is_catching_up = (self.design.has_start > 0.0) & (self.elapsed < _POINTS)
        return where(is_catching_up, self.design.point(self.elapsed), sample)

    def tell(self, found: Evaluation) -> None:
        self.chain.keep_if_best(found)
        self.consider(found)
        with self.when(equal(self.elapsed % _FEW_STEPS, _FEW_STEPS - 1)):
            self.parents = self.elite.coordinates


def before_design(task: Task, cells: np.ndarray, chains: int, scouts: int) -> dict[str, np.ndarray]:
    """The first state: each chain's design, and rest for all but the `scouts` and given starts."""
    rng, given = np.random.default_rng(task.seed), task.problem.starts.shape[1]
    strata = rng.random((chains, _POINTS, task.size)).argsort(axis=1)
    points = 2 * (strata + rng.random(strata.shape)) / _POINTS - 1
    # The middle of the box is the best single guess.
    points[0, 0] = 0.0
    by_chain = {
        Design.points: points,
        Design.has_start: np.arange(chains) < given,
        Rest.is_resting: np.arange(chains) >= max(scouts, given),
    }
    return {name: np.repeat(1.0 * each[None], len(cells), 0) for name, each in by_chain.items()}


def after_design(chains: ChainView) -> dict[str, np.ndarray]:
    return {Focusing.parents: chains.read(Elite.coordinates)}


def after_focusing(chains: ChainView) -> dict[str, np.ndarray]:
    """State changes that spare the chains on a rough function their polish."""
    is_rough = chains.read(Design.is_smooth) == 0
    return {Polishing.energy: np.where(is_rough, chains.read(Chain.best_energy), np.nan)}
