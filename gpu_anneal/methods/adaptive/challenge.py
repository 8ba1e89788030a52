"""The stage in which each chain puts its best point to the test, before it polishes it.

It measures the objective's noise there, tries whether tiny values are really zeros, together and
one by one, and then tries each variable alone at other sizes. A better point is kept, and a
variable that can change with no effect shows that the point lies on a plateau.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpu_anneal.graph.node import Node, apply, clamp, constant, equal, exp, rows, where
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.program import STEP
from gpu_anneal.methods.penalty import PenalisedStage
from gpu_anneal.methods.state import PHASE_START, Chain, Component, Evaluation, Field

from .temperature import Thermostat

# The point is nudged so many times: first by some units in its last place, last by a share of it.
_NUDGES, _FIRST_NUDGE_ULPS, _LAST_NUDGE = 12, 50, 1e-2
# A response is noise if its nudge was below this many roots of the machine epsilon, or if it is
# below this share of the value, as when a function returns only a few digits.
_ROUNDING_NUDGE, _FEW_DIGITS = 8.0, 1e-4
# A response stands out from the noise at this many times its size.
_CLEAR_RESPONSE = 10.0
# A value that ignores a nudge of this size has been rounded, and differences must reach this many
# times further than that nudge to see a slope.
_ROUNDED_DEAD_ZONE, _STEP_PER_DEAD_ZONE = 1e-6, 30.0
# Values agree within this share of their size, and so many times the noise.
RELATIVE_TOLERANCE, _NOISE_FACTOR = 1e-10, 3.0
# Half of the trials stay within so many decades of the value, and the others within so many of 1.
_NEAR_DECADES, _FAR_DECADES = 3, 30
# One near trial in this many changes the sign.
_SIGN_CHANGE = 0.25
# A trial tests for a plateau if it changes the variable by at least this share.
_LEAST_CHANGE = 0.1


def noise_tolerance(value: Any, noise: Any) -> Any:
    """The difference from a value that rounding and noise can explain, for arrays or nodes."""
    return RELATIVE_TOLERANCE * abs(value) + _NOISE_FACTOR * noise


def is_rounded(dead_zone: np.ndarray) -> np.ndarray:
    """Whether a `Noise.dead_zone` shows a value of few digits: not a smooth one, nor a plateau."""
    return (dead_zone > _ROUNDED_DEAD_ZONE) & (dead_zone < _LAST_NUDGE / 2)


def challenge_steps(variables: int, trials_each: int) -> int:
    return _NUDGES + 1 + (1 + trials_each) * variables


class Noise(Component):
    """The objective's noise: the smallest nonzero change that tiny moves of the best point cause.

    The idea is that of More and Wild, "Estimating computational noise" (2011).
    """

    level = Field(initial=math.inf)
    # The largest nudge whose response was lost in the noise.
    resolution = Field()
    # The largest nudge that left the value exactly as it was.
    dead_zone = Field()

    def restart(self) -> None:
        self.level, self.resolution, self.dead_zone = math.inf, 0.0, 0.0

    def measure(self, nudge: Node, response: Node) -> None:
        is_rounding = nudge < _ROUNDING_NUDGE * self.space.epsilon**0.5
        is_small = response < _FEW_DIGITS * abs(self.chain.best_energy)
        is_noise = (response > 0.0) & (is_rounding | is_small)
        self.level = where(is_noise & (response < self.level), response, self.level)
        self.resolution = where(response <= _CLEAR_RESPONSE * self.known, nudge, self.resolution)
        self.dead_zone = where(equal(response, 0.0), nudge, self.dead_zone)

    @property
    def known(self) -> Node:
        """The measured noise, or 0 if none was measured."""
        return where(self.level < math.inf, self.level, 0.0)

    def difference_step(self) -> Node:
        """The best share of a variable's length by which to move it for a finite difference."""
        by_level = apply(Op.SQRT, _CLEAR_RESPONSE * self.known / abs(self.chain.best_energy))
        share = where(
            self.dead_zone > _ROUNDED_DEAD_ZONE,
            _STEP_PER_DEAD_ZONE * self.dead_zone,
            apply(Op.SMALLER, by_level, self.resolution),
        )
        return clamp(share, self.space.epsilon**0.5, _LAST_NUDGE)


class Challenge(PenalisedStage):
    """One test of the best point: a nudge of all variables, their zeros, or a trial of one."""

    # By variable, 1 if some trial had an effect, and 1 if some trial had none.
    has_effect, is_flat = Field("variable"), Field("variable")
    # The best energy that those findings belong to.
    energy_tested = Field(initial=math.inf)

    def __init__(self, chain: Chain):
        super().__init__(chain)
        self.noise, self.thermostat = Noise(chain), Thermostat(chain)
        self.elapsed = STEP - PHASE_START
        self.tested = self.elapsed % self.task.size
        self.near_zero = self.space.per_variable(self.space.box.near_zero)

    def is_active(self) -> Node:
        return self.chain.best_energy < math.inf

    def ask(self) -> Node:
        point = self.program.local(self.chain.best_x)
        with self.when(self.elapsed < _NUDGES):
            self.program.assign(point, self.nudged())
        with self.when(equal(self.elapsed, _NUDGES)):
            best = self.chain.best_x
            self.program.assign(
                point, self.space.nearest(where(abs(best) < self.near_zero, 0.0, best))
            )
        with self.when(self.elapsed > _NUDGES):
            zero = self.space.nearest(constant(0.0), self.tested)
            value = where(self.tries_one_zero(), zero, self.trial_value())
            self.program.assign(point, value, row=self.tested)
        return self.program.read(point)

    def tell(self, found: Evaluation) -> None:
        chain = self.chain
        with self.when(equal(self.elapsed, 0)):
            self.noise.restart()
        response = self.hold(abs(found.energy - chain.best_energy))
        with self.when(self.elapsed < _NUDGES):
            self.noise.measure(self.nudge(), response)
        with self.when(self.elapsed > _NUDGES):
            self.note_effect(found.point, response)
        # An exact zero wins a tie, so that a bound of zero is reported as reached.
        tries_zero = self.hold(equal(self.elapsed, _NUDGES) | self.tries_one_zero())
        is_tie_with_zero = tries_zero & equal(response, 0.0)
        if found.constraints is not None:
            is_tie_with_zero &= found.constraints.feasible
        margin = where(tries_zero, 0.0, self.thermostat.rounding(found.energy))
        chain.keep_if_best(found, force=is_tie_with_zero, margin=margin)

    def tries_one_zero(self) -> Node:
        """Whether this step tries a tiny variable as zero, while the others keep their values."""
        is_first_trial = (self.elapsed > _NUDGES) & (self.elapsed <= _NUDGES + self.task.size)
        size = abs(rows(self.chain.best_x, self.tested))
        return is_first_trial & (size > 0.0) & (size < rows(self.near_zero, self.tested))

    def nudge(self) -> Node:
        """The size of this step's nudge, as a share of each variable."""
        first, last = math.log(_FIRST_NUDGE_ULPS * self.space.epsilon), math.log(_LAST_NUDGE)
        return exp(first + (last - first) / (_NUDGES - 1) * apply(Op.INT_TO_REAL, self.elapsed))

    def nudged(self) -> Node:
        best, space = self.chain.best_x, self.space
        size = space.if_continuous(apply(Op.SMALLER, abs(best), space.width))
        return space.nearest(best + self.nudge() * size * self.random.separate(self.task.size))

    def trial_value(self) -> Node:
        """Another value for the tested variable: near its present size, or of any size."""
        space, k = self.space, self.tested
        old, low, high = (rows(array, k) for array in (self.chain.best_x, space.low, space.high))
        kind, amount, sign = (self.random.symmetric() for _ in range(3))
        flipped = where(abs(sign) < _SIGN_CHANGE, -old, old)
        near = flipped * exp(_NEAR_DECADES * math.log(10) * amount * abs(amount))
        smallest, largest = (rows(space.per_variable(logs), k) for logs in self._log_sizes())
        far = apply(Op.COPYSIGN, exp(smallest + abs(amount) * (largest - smallest)), sign)
        value = where((kind < 0.0) & ~equal(old, 0.0), near, far)
        value = where((value < low) | (value > high), -value, value)
        anywhere = low + abs(kind) * (high - low)
        return space.nearest(where((value < low) | (value > high), anywhere, value), k)

    def _log_sizes(self) -> tuple[np.ndarray, np.ndarray]:
        """The logarithms of the least and the greatest size to try, as (cell, variable)."""
        box, (low, high) = self.space.box, self.space.walls
        tiny = np.finfo(self.task.real).tiny
        reach = np.maximum(np.maximum(abs(low), abs(high)), tiny).astype(float)
        least = np.maximum(abs(box.origin), np.minimum(reach, 1) / 10.0**_FAR_DECADES)
        least = np.where(box.integer, np.maximum(least, 0.5), least)
        greatest = np.where(box.is_open, np.minimum(reach, (1 + least) * 10.0**_FAR_DECADES), reach)
        return np.log(least), np.log(greatest)

    def note_effect(self, point: Node, response: Node) -> None:
        chain, k = self.chain, self.tested
        tolerance = noise_tolerance(chain.best_energy, self.noise.known)
        with self.when(chain.best_energy + tolerance < self.energy_tested):
            self.has_effect, self.is_flat, self.energy_tested = 0.0, 0.0, chain.best_energy
        old = rows(chain.best_x, k)
        is_far = abs(rows(point, k) - old) > _LEAST_CHANGE * abs(old) + rows(self.near_zero, k)
        with self.when(response > tolerance):
            self.program.assign(self.variable("has_effect"), 1.0, row=k)
        with self.when((response <= tolerance) & is_far):
            self.program.assign(self.variable("is_flat"), 1.0, row=k)
