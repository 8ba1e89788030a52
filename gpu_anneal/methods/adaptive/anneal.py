"""The first stage of a round: simulated annealing that finds its own temperature and step sizes.

A chain starts from a random point and descends for a while at zero temperature, measuring the
scale of the energy. Then it heats up to about that scale, and cools through the rest of the phase.

Kirkpatrick, Gelatt and Vecchi, "Optimization by simulated annealing" (1983).
"""

from __future__ import annotations

import math

from gpu_anneal.graph.node import Node, apply, equal, exp, rows, where
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.program import STEP
from gpu_anneal.methods.metropolis import accepts
from gpu_anneal.methods.penalty import PenalisedStage
from gpu_anneal.methods.state import PHASE_LENGTH, PHASE_START, Chain, Evaluation
from gpu_anneal.methods.window import ChainWindow

from .moves import AllVariables, OneVariable, Outcome, WideStep
from .rest import Rest
from .temperature import REJECTIONS_PER_COOLING, Thermostat

# One step in this many moves all variables. The others move one, taking them in turn.
_CYCLE = 4
# The descent takes one step in this many of the phase, but no more than so many for each variable.
_DESCENT_DIVISOR, _MOST_DESCENT_STEPS = 4, 64
# Chains heat to the energy scale times e to a power between these, so that some suit the problem.
_COOLEST, _HOTTEST = -2.5, 1.5
# They then cool by so many decades, if they reject the usual share of their proposals.
_DECADES, _USUAL_REJECTION_RATE = 3, 0.75


class Annealing(PenalisedStage):
    """One step of the default method's simulated annealing.

    With constraints, the steps before 0 sample random points to set the penalty weights.
    """

    def __init__(self, chain: Chain):
        super().__init__(chain)
        self.thermostat = Thermostat(chain)
        self.window, self.rest = ChainWindow(chain), Rest(chain)
        self.one_variable, self.all_variables = OneVariable(chain), AllVariables(chain)

        # Remainders are only defined for numbers that are not negative.
        step = where(STEP < 0, 0, STEP)
        self.moves_all = equal(step % _CYCLE, 0)
        self.next_variable = (step - step // _CYCLE) % self.task.size
        self.elapsed = STEP - PHASE_START
        share = PHASE_LENGTH // _DESCENT_DIVISOR
        most = _MOST_DESCENT_STEPS * self.task.size // self.moves_in_step
        self.descent_steps = where(share < most, share, most)

    @property
    def moves_in_step(self) -> int:
        return 1

    def is_active(self) -> Node:
        return self.rest.is_awake()

    def ask(self) -> Node:
        chain, window, k = self.chain, self.window, self.next_variable
        is_start = (self.elapsed < 1) | (STEP < 0)
        point = self.program.local(chain.x)
        with self.when(~self.moves_all & ~is_start):
            self.program.assign(point, self.moved(rows(chain.x, k), k, self.one_variable), row=k)
        with self.when(self.moves_all | is_start):
            uniform, here = self.random.separate(self.task.size), window.coordinates(chain.x)
            # Halved, as all variables together go further than one.
            there = window.shifted(here, self.all_variables.shift(0.5 * uniform, here))
            new = window.point_at(where(is_start, window.anywhere(uniform), there))
            self.program.assign(point, self.space.nearest(new))
            with self.when(is_start):
                anywhere = window.as_sample(new, uniform)
                self.program.assign(
                    point, where(equal(STEP, 0), chain.given_start_or(anywhere), anywhere)
                )
        return self.program.read(point)

    def moved(self, value: Node, k: Node, moves: OneVariable) -> Node:
        """The value of variable `k` after the move that `moves` has chosen."""
        window = self.window
        here = window.coordinates(value, k)
        shift = window.at_least_one(value, moves.shift(moves.amount), k)
        return window.point_after(value, here, window.shifted(here, shift, k), k)

    def tell(self, found: Evaluation) -> None:
        if found.constraints is not None:
            with self.when(STEP < 0):
                self.penalty.probe(found.fun, found.constraints.values)
        with self.when(STEP >= 0):
            with self.when(self.elapsed < 1):
                self.restart()
            with self.when(equal(self.elapsed, self.descent_steps)):
                self.heat()
            self.accept_or_reject(found)

    def restart(self) -> None:
        self.chain.energy, self.chain.temperature = math.inf, 0.0
        self.one_variable.restart()
        self.all_variables.restart()

    def heat(self) -> None:
        chain, thermostat = self.chain, self.thermostat
        chain.temperature = thermostat.energy_scale * exp(self.random.uniform(_COOLEST, _HOTTEST))
        chain.initial_temperature = chain.temperature
        rejections = (
            _USUAL_REJECTION_RATE * self.moves_in_step * apply(Op.INT_TO_REAL, PHASE_LENGTH)
        )
        coolings = rejections * (1 / REJECTIONS_PER_COOLING) + 1.0
        thermostat.cooling = exp(-_DECADES * math.log(10) / coolings)

    def accept_or_reject(self, found: Evaluation) -> None:
        chain = self.chain
        accepted = accepts(chain, found.energy, chain.temperature)
        self.learn(Outcome(found.energy - chain.energy, accepted))
        with self.when(accepted):
            chain.accepted += 1
            chain.move_to(found.point, found.fun, found.energy)
            chain.keep_if_best(found, force=STEP < 1, margin=self.thermostat.rounding(found.energy))
        with self.when(~accepted):
            self.thermostat.count_rejection()

    def learn(self, outcome: Outcome) -> None:
        with self.when(self.moves_all):
            self.all_variables.learn(outcome)
        with self.when(~self.moves_all):
            self.learn_from_one(self.one_variable, outcome)

    def learn_from_one(self, moves: OneVariable, outcome: Outcome) -> None:
        """Adapt the moves and the energy scale to the outcome of a move of one variable."""
        moves.learn(outcome)
        # Rises from the random start itself would overstate the scale near the minima.
        has_descended = 2 * self.elapsed > self.descent_steps
        with self.when(moves.move(WideStep).is_chosen & has_descended):
            self.thermostat.measure(outcome.rise)
