"""The stage in which a chain runs an evolution strategy, which learns the shape of its valley.

It is that of Beyer and Sendhoff, "Simplify your covariance matrix adaptation evolution strategy"
(2017), which needs no eigenvalues. The weights and rates are those of Hansen, "The CMA evolution
strategy: a tutorial" (2016). Large populations see through ruggedness. Here they are made of small
*broods* that are each ranked alone, so their size costs no memory.
"""

from __future__ import annotations

import math

import numpy as np

from gpu_anneal.graph.node import Node, apply, equal, exp, ramp, rows, where
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.program import STEP
from gpu_anneal.methods.penalty import PenalisedStage
from gpu_anneal.methods.state import PHASE_START, Chain, Evaluation, Field
from gpu_anneal.methods.task import brood_size

from .temperature import Thermostat

# A run has settled when the values of a brood differ by less than this share of its distance from
# the value to beat. It ends once that has held for so many broods in a row.
_HOPELESS, _SETTLED_BROODS = 1e-5, 8
# It also ends after so many generations without progress, and so many more for each variable.
_STALLS, _STALLS_PER_VARIABLE = 30, 3
# The samples spread over at most this share of the box, and at least this share of their size.
_WIDEST, _FINEST = 1 / 3, 1e-12


class Evolution(PenalisedStage):
    """One sample of a chain's evolution strategy. A run goes on from round to round until it ends.

    The host starts the runs, and sets how many steps of each phase they may take.
    """

    # Samples are `mean + matrix @ z`, with `z` from the standard normal distribution.
    mean = Field("variable")
    matrix = Field("variable", "variable")
    # The brood so far.
    draws = Field("brood", "variable")
    values = Field("brood")
    # The broods of a generation, and those that are done.
    broods, broods_done = Field(), Field()
    # Their sums of the selected `z`, of the steps that those stand for, and of their values.
    selected, shift, level = Field("variable"), Field("variable"), Field()
    # A running mean of `selected`, which is long where the strategy keeps going one way.
    path = Field("variable")

    is_running = Field()
    allowance = Field()
    # The lowest `level` of the run, the generations since, and the settled broods in a row.
    lowest_level, stalls, settled = Field(), Field(), Field()
    # The cell's best energy before this round's evolution, and the chain's own after it.
    to_beat, own_best = Field(), Field()
    # 1 if the chain's best point came from this stage.
    leads = Field()

    def __init__(self, chain: Chain):
        super().__init__(chain)
        self.thermostat = Thermostat(chain)
        self.size, self.brood = self.task.size, brood_size(self.task.size)
        self.elapsed = STEP - PHASE_START
        # The weights before they are scaled: positive for the better half, and negative after.
        raw = math.log((self.brood + 1) / 2) - np.log(np.arange(1, self.brood + 1))
        self.positive_sum, self.negative_sum = raw[raw > 0].sum(), -raw[raw < 0].sum()
        self.parents_per_brood = self.positive_sum**2 / (raw[raw > 0] ** 2).sum()

    @classmethod
    def independent_steps(cls, variables: int, elapsed: int) -> int:
        return brood_size(variables) - elapsed % brood_size(variables)

    def is_active(self) -> Node:
        return (self.is_running > 0.0) & (apply(Op.INT_TO_REAL, self.elapsed) < self.allowance)

    def ask(self) -> Node:
        point = self.hold(self.mean + self.matrix @ self._draw())
        return self.space.nearest(self.space.mirrored(point))

    def tell(self, found: Evaluation) -> None:
        chain, slot = self.chain, self.elapsed % self.brood
        before = self.hold(chain.best_energy)
        chain.keep_if_best(found, margin=self.thermostat.rounding(found.energy))
        with self.when(chain.best_energy < before):
            chain.move_to(found.point, found.fun, found.energy)
            self.leads = 1.0
        self.program.assign(self.variable("draws"), self._draw(), row=slot)
        self.program.assign(self.variable("values"), found.energy, row=slot)
        with self.when(equal(slot, self.brood - 1)):
            self._learn_from_brood()
            self._note_settling()
            with self.when(self.broods_done >= self.broods):
                self._end_generation()

    def _draw(self) -> Node:
        return self.random.named_normal("evolution", self.size)

    @property
    def _parents(self) -> Node:
        """The effective number of samples that a generation selects."""
        return self.broods * self.parents_per_brood

    def _spreads(self) -> Node:
        """The standard deviation of each variable."""
        return apply(Op.SQRT, (self.matrix * self.matrix).sum(1))

    def _weights(self) -> Node:
        """The samples' weights, by rank. The positive ones add up to 1, and the others to -1."""
        values, order = self.values, ramp((self.brood,))
        is_ahead = (values < values[:, None]) | (
            equal(values, values[:, None]) & (order < order[:, None])
        )
        ranks = 1.0 + where(is_ahead, 1.0, 0.0).sum(1)
        raw = math.log((self.brood + 1) / 2) - apply(Op.LOG, ranks)
        return raw * where(raw > 0.0, 1 / self.positive_sum, 1 / self.negative_sum)

    def _learn_from_brood(self) -> None:
        size, parents = self.size, self._parents
        rate = 2.0 * (parents - 1.75 + 1.0 / parents) / ((size + 2) ** 2 + parents)
        rate = self.hold(apply(Op.SMALLER, rate, 1.0) / self.broods)
        weights = self.hold(self._weights())
        positive = apply(Op.LARGER, weights, 0.0)
        selected = self.hold((positive[:, None] * self.draws).sum(0))
        self.selected += selected
        self.shift += self.matrix @ selected
        self.level += where(positive > 0.0, positive * self.values, 0.0).sum()
        self.broods_done += 1.0
        with self.program.repeat(self.brood) as k:
            z, weight = rows(self.draws, k), rows(weights, k)
            # A poor sample tells of its direction only, since long ones are poor by nature.
            self._stretch(z, rate * weight * where(weight > 0.0, 1.0, size / (z @ z)))

    def _note_settling(self) -> None:
        least = -(-self.values).max()
        distance = apply(Op.LARGER, least - self.to_beat, 0.0)
        negligible = self.thermostat.rounding(least) + _HOPELESS * distance
        self.settled = where(self.values.max() - least > negligible, 0.0, self.settled + 1.0)

    def _stretch(self, z: Node, rate: Node) -> None:
        """Add `rate` times the square of a draw to the covariance, to first order."""
        self.matrix += self.hold(0.5 * rate * (self.matrix @ z))[:, None] * z

    def _end_generation(self) -> None:
        self._move_mean()
        self._follow_path()
        self.stalls = where(self.level < self.lowest_level, 0.0, self.stalls + 1.0)
        self.lowest_level = apply(Op.SMALLER, self.level, self.lowest_level)
        is_stalled = self.stalls > _STALLS + _STALLS_PER_VARIABLE * self.size
        sizes = abs(self.mean) + self.space.per_variable(self.space.box.near_zero)
        has_shrunk = ~((self._spreads() - _FINEST * sizes).max() > 0.0)
        is_over = is_stalled | has_shrunk | (self.settled >= _SETTLED_BROODS)
        self.is_running = where(is_over, 0.0, 1.0)
        self.selected, self.shift, self.level, self.broods_done = 0.0, 0.0, 0.0, 0.0

    def _move_mean(self) -> None:
        mean = self.hold(self.mean + self.shift / self.broods)
        self.mean = self.space.mirrored(mean)
        # Samples are mirrored into the box, so mirroring the whole distribution changes nothing.
        self.matrix *= self.hold(where(equal(self.mean, mean), 1.0, -1.0))[:, None]

    def _follow_path(self) -> None:
        """Stretch the distribution along the path, and scale it by the length of the path."""
        size, parents = self.size, self.hold(self._parents)
        memory = self.hold((parents + 2.0) / (size + parents + 5.0))
        gain = apply(Op.SQRT, memory * (2.0 - memory) * parents) / self.broods
        self.path = (1.0 - memory) * self.path + gain * self.selected
        rate = self.hold(2.0 / ((size + 1.3) ** 2 + parents))
        self._stretch(self.path, rate)

        usual_length = math.sqrt(size) * (1 - 1 / (4 * size) + 1 / (21 * size**2))
        excess = apply(Op.SQRT, self.path @ self.path) / usual_length - 1.0
        crowd = apply(Op.SQRT, (parents - 1.0) / (size + 1))
        damping = 1.0 + memory + 2.0 * apply(Op.LARGER, crowd - 1.0, 0.0)
        growth = exp(apply(Op.SMALLER, memory / damping * excess, 1.0) - 0.5 * rate)
        factors = self.hold(apply(Op.SMALLER, _WIDEST * self.space.width / self._spreads(), growth))
        self.matrix *= factors[:, None]
