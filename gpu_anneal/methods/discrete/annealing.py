"""The two stages that serve any objective: the start of a round, and annealing move by move."""

from __future__ import annotations

import math

from gpu_anneal.backends import StepCost
from gpu_anneal.graph.node import Node, apply, equal, ramp, rows, where
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.program import STEP
from gpu_anneal.graph.shapes import concatenate
from gpu_anneal.graph.sums import work_of_look_ups
from gpu_anneal.methods.base import Stage
from gpu_anneal.methods.metropolis import passes
from gpu_anneal.methods.state import Chain, Component, Evaluation, Field
from gpu_anneal.methods.task import Task

from .evidence import Outcomes, rounding
from .moves import MOST_KINDS, Choice, move_of_kind, moves_of, random_point
from .thermostat import Cooling, Tally, Thermostat, progress_after
from .weights import Weights

# The method's own work in a move, and the vectors that it keeps. See `StepCost`.
_WORK_PER_MOVE, _WORK_PER_VARIABLE, _VECTORS = 400, 60, 3
# A kind of move is judged by about so many of its last trials, and never gets less than this share.
_REMEMBERED_TRIALS, _LEAST_SHARE = 200, 0.08
# A failure counts as this much of a success, so that no rate decays into the subnormal numbers.
_FAILURE = 1e-6
# The share by which a violated constraint's weight rises after each move.
_WEIGHT_RATE = 0.03
_COOLING_OF_BITS = Cooling(hot=0.2, cold=0.001)
# With more values, so many of a variable's moves pass at first, and so many of all moves at the
# end. But the share falls at least by this factor.
_HOT_PASSES, _COLD_PASSES, _LEAST_COOLING = 0.8, 2.0, 10


class RoundStage(Stage):
    """What all stages of a round share."""

    def __init__(self, chain: Chain):
        super().__init__(chain)
        self.thermostat, self.weights = Thermostat(chain), Weights(chain)
        self.outcomes = Outcomes(chain)

    @property
    def cooling(self) -> Cooling:
        """The shares of passes to aim at. The more moves there are, the fewer of them pass."""
        if (values := len(self.task.discrete.values)) <= 2:
            return _COOLING_OF_BITS
        hot = min(_COOLING_OF_BITS.hot, _HOT_PASSES / values)
        return Cooling(hot, min(hot / _LEAST_COOLING, _COLD_PASSES / (values * self.task.size)))

    def energy(self, fun: Node, values: Node) -> Node:
        return self.weights.energy(fun, values)

    def consider(self, found: Evaluation) -> None:
        """Keep a point if it is the best of this round, or of all."""
        value = found.fun
        if found.constraints is not None:
            value = where(found.constraints.feasible, value, math.inf)
        self.outcomes.latest = apply(Op.SMALLER, value, self.outcomes.latest)
        # The weights change, so best points are ranked without them.
        self.chain.keep_if_best(found._replace(energy=found.fun), force=self.chain.evaluations < 2)


class Start(RoundStage):
    """The one step with which a round begins, at a random point or at the user's start."""

    def ask(self) -> Node:
        anywhere = random_point(self.chain)
        return where(STEP > 0, anywhere, self.chain.given_start_or(anywhere))

    def tell(self, found: Evaluation) -> None:
        outcomes = self.outcomes
        outcomes.earlier = concatenate([outcomes.latest, outcomes.earlier[:-1]])
        outcomes.latest, self.chain.temperature = math.inf, 0.0
        self.chain.move_to(found.point, found.fun, found.energy)
        self.consider(found)
        if found.constraints is not None:
            self.weights.violations = found.constraints.violations
            self.weights.restart()
            self.chain.energy = found.fun + self.weights.penalty


class Mixture(Component):
    """A choice among the kinds of move, each about as often as it leads to another value."""

    success = Field(MOST_KINDS, initial=0.5)

    def kind(self) -> Node:
        """The number of this step's move, in `moves_of` the space."""
        count = len(moves_of(self.task.discrete))
        rates = [rows(self.success, ramp((), kind)) for kind in range(count)]
        total = sum(rates[1:], rates[0])
        rates = [rate + _LEAST_SHARE * total for rate in rates]
        drawn = abs(self.random.named("kind", None)) * sum(rates[1:], rates[0])
        kind = ramp(())
        for rate in rates[:-1]:
            drawn -= rate
            kind = where(drawn > 0.0, kind + 1, kind)
        return kind

    def learn(self, succeeded: Node) -> None:
        gain = (where(succeeded, 1.0, _FAILURE) - self.success) * (1 / _REMEMBERED_TRIALS)
        is_tried = equal(ramp((MOST_KINDS,)), self.hold(self.kind()))
        self.success = self.success + where(is_tried, gain, 0.0)


class Annealing(RoundStage):
    """One move of simulated annealing, for which the whole objective is evaluated."""

    def __init__(self, chain: Chain):
        super().__init__(chain)
        self.mixture = Mixture(chain)

    @classmethod
    def move_cost(cls, task: Task) -> StepCost:
        look_ups = work_of_look_ups(task.structure.roots) if task.structure else 0
        return StepCost(1, _WORK_PER_MOVE + look_ups, _WORK_PER_VARIABLE, _VECTORS * task.size)

    def ask(self) -> Node:
        choice = Choice.drawn(self.random, self.task.size)
        return self.program.read(move_of_kind(self.chain, self.hold(self.mixture.kind()), choice))

    def tell(self, found: Evaluation) -> None:
        chain, constraints = self.chain, found.constraints
        allowed = self.hold(chain.temperature * self.random.standard_exponential())
        is_accepted = passes(found.energy, chain.energy, allowed)
        noise = rounding(self.task, chain.fun)
        self.mixture.learn(is_accepted & (abs(found.energy - chain.energy) > noise))
        tally = Tally.of(found.fun - chain.fun, allowed, noise)
        self.consider(found)
        with self.when(is_accepted):
            chain.accepted += 1
            chain.move_to(found.point, found.fun, found.energy)
            if constraints is not None:
                self.weights.violations = constraints.violations
        self.thermostat.learn(tally, self.cooling, progress_after())
        if constraints is not None:
            self.weights.adapt(_WEIGHT_RATE, progress_after())
            chain.energy = chain.fun + self.weights.penalty
