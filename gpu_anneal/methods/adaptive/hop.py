"""Basin hopping: every proposal is taken to its local minimum before Metropolis judges it.

Wales and Doye, "Global optimization by basin-hopping and the lowest energy structures of
Lennard-Jones clusters containing up to 110 atoms" (1997).
"""

from __future__ import annotations

import math

from gpu_anneal.graph.node import Node, apply, clamp, equal, exp, ramp, where
from gpu_anneal.graph.operations import Op
from gpu_anneal.methods.local.descent import Descent
from gpu_anneal.methods.metropolis import accepts
from gpu_anneal.methods.penalty import Penalty
from gpu_anneal.methods.state import PHASE_LENGTH, Chain, Component, Field

from .temperature import REJECTIONS_PER_COOLING, Thermostat

# The least size of hops in all variables, in widths of the window: at first, and ever.
_SHORTEST_FIRST_HOP, _SHORTEST_HOP = math.exp(-3), 1e-3
# Its factors when a hop has fallen back into the same basin, and when one was rejected.
_GROW, _SHRINK = 1.3, 0.9
# Other hops move up to so many neighbouring variables: half of them by any amount, and
# the rest by up to e to this power less.
_MOST_NEIGHBOURS, _SMALLEST_LOG_SHIFT = 3, -5.0
# Each chain draws its `least_gain` between these.
_FINEST_GAIN, _COARSEST_GAIN = 1e-6, 1e-2
# A descent is cut off after this many evaluations, and so many more for each variable.
_DESCENT_STEPS, _DESCENT_STEPS_PER_VARIABLE = 150, 30
# The first temperature is the first rise times e to a power between this and 0.
_COOLEST = -3.0
# The temperature falls by so many decades in a phase whose hops are all rejected.
_DECADES = 1


class Hopping(Component):
    """Basin hopping in one chain: perturb the minimum `chain.x`, descend, accept or reject."""

    # The coordinates of that minimum, and the logarithm of the size of hops in all variables.
    origin = Field("variable")
    log_size = Field()
    # 1 if the present hop moves all variables, and 0 if it moves a few.
    moves_all = Field()
    # A descent ends when its steps gain less than this share of the gap to the chain's energy.
    least_gain = Field()

    def __init__(self, chain: Chain, descent: Descent):
        super().__init__(chain)
        self.descent = descent
        self.penalty, self.thermostat = Penalty(chain), Thermostat(chain)

    def begin(self) -> None:
        """Start the phase. The first descent is from where annealing ended, and is accepted."""
        self.chain.energy, self.chain.temperature = math.inf, 0.0
        self.origin = math.inf
        self.log_size = self.random.uniform(math.log(_SHORTEST_FIRST_HOP), 0.0)
        log_gain = self.random.uniform(math.log(_FINEST_GAIN), math.log(_COARSEST_GAIN))
        self.least_gain = exp(log_gain)

    def negligible_gain(self, rounding: Node) -> Node:
        """The gain below which further descent is unlikely to change Metropolis's decision."""
        gap = abs(self.descent.energy - self.chain.energy)
        may_be_rough = gap < math.inf
        if self.task.problem.constraints:
            # Only a finished descent is feasible, so one that may give a new best has to finish.
            may_be_rough &= self.descent.energy >= self.chain.best_energy - rounding
        return where(may_be_rough, self.least_gain * gap, 0.0)

    def after_step(self, descent_is_over: Node) -> None:
        """Once a descent has ended, accept or reject its minimum and start the next hop.

        A descent is cut short if it is returning to the minimum that it left, or takes too long.
        """
        chain, descent = self.chain, self.descent
        fell_back = self.hold(
            descent.window.is_near(self.origin, descent.coordinates)
            & (descent.energy >= chain.energy)
        )
        most_steps = _DESCENT_STEPS + _DESCENT_STEPS_PER_VARIABLE * self.task.size
        with self.when(descent_is_over | fell_back | (descent.evaluations > most_steps)):
            self.accept_or_reject(fell_back)
            if self.task.problem.constraints:
                self.reweigh()
            descent.begin(chain.x, self.origin, self.propose())

    def accept_or_reject(self, fell_back: Node) -> None:
        chain, descent = self.chain, self.descent
        rise = descent.energy - chain.energy
        # Symmetry can bring a chain back to its own value in another place.
        fell_back |= abs(rise) <= self.thermostat.rounding(chain.energy)
        with self.when((chain.temperature <= 0.0) & ~fell_back & (rise > 0.0) & (rise < math.inf)):
            chain.temperature = rise * exp(self.random.uniform(_COOLEST, 0.0))
        accepted = accepts(chain, descent.energy, chain.temperature)
        growth = where(fell_back, math.log(_GROW), where(accepted, 0.0, math.log(_SHRINK)))
        self.log_size = clamp(self.log_size + growth * self.moves_all, math.log(_SHORTEST_HOP), 0.0)
        with self.when(accepted):
            chain.accepted += 1
            chain.move_to(descent.x, descent.fun, descent.energy)
            self.origin = descent.coordinates
        with self.when(~accepted):
            steps_per_cooling = REJECTIONS_PER_COOLING * descent.evaluations
            share_of_phase = steps_per_cooling / apply(Op.INT_TO_REAL, PHASE_LENGTH)
            self.thermostat.cooling = exp(-_DECADES * math.log(10) * share_of_phase)
            self.thermostat.count_rejection()

    def reweigh(self) -> None:
        """Adapt the penalty weights, and discard the chain's energy if that makes it outdated."""
        chain, descent = self.chain, self.descent
        raised = self.penalty.reweigh(descent.constraint_values, strictly=False)
        chain.energy = where(raised & equal(chain.energy, descent.energy), math.inf, chain.energy)

    def propose(self) -> Node:
        """Draw the next hop, in widths of the window.

        Hops alternate between moving all variables and moving up to three adjacent ones.
        """
        random, size = self.random, self.task.size
        self.moves_all = 1.0 - self.moves_all
        moves_all = self.moves_all > 0.0
        first = apply(Op.FLOOR, size * random.random())
        count = apply(Op.FLOOR, random.uniform(1.0, _MOST_NEIGHBOURS + 1.0))
        offsets = apply(Op.INT_TO_REAL, ramp((size,))) - first
        is_neighbour = (offsets >= 0.0) & (offsets < count)
        log_size_of_few = apply(Op.SMALLER, -_SMALLEST_LOG_SHIFT * random.symmetric(), 0.0)
        log_size = where(moves_all, self.log_size - math.log(2), log_size_of_few)
        window, shift = self.descent.window, exp(log_size) * random.separate(size)
        shift_of_few = where(is_neighbour, window.at_least_one(self.chain.x, shift), 0.0)
        target = window.shifted(self.origin, where(moves_all, shift, shift_of_few))
        return window.shift_between(self.origin, target)
