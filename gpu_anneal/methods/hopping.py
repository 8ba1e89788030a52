"""The second stage of an adaptive round: every proposal is quenched before Metropolis judges it.

With the option `POLISH`, the chain instead quenches its best point as far as it will go.
`FINISH` does so too, but first replaces a best value that was found in lower precision.
"""

from __future__ import annotations

import math

from gpu_anneal.graph.node import Node, apply, clamp, constant, equal, exp, where
from gpu_anneal.graph.operations import Kind
from gpu_anneal.graph.program import STEP
from gpu_anneal.graph.shapes import ramp

from . import penalty
from .annealing import REJECTIONS, AnnealingChain, Penalised, cool, noise
from .chain import PHASE_LENGTH, PHASE_OPTION, PHASE_START, Evaluation, Field
from .evidence import SAME_PLACE
from .metropolis import accepts, count_rejection
from .quench import Quench, QuenchChain
from .task import Task

HOP, POLISH, FINISH = range(3)
_DECADES = 1


class HoppingChain(AnnealingChain, QuenchChain):
    # The logarithm of the size of hops in all variables, and whether the present hop is one.
    hop_reach = Field()
    hopping_all = Field()
    # A hop's quench ends when its steps gain less than this share of its distance from `fun`.
    patience = Field()
    # The best value when it was last polished, and the steepest slope that was left there.
    polished_fun = Field()
    polished_slope = Field()
    polishes = Field()


class Hopping(Penalised):
    wants_gradient = True

    def __init__(self, task: Task):
        self.task = task
        self.quench = Quench(task)
        self.opening = equal(STEP, PHASE_START)
        self.polishing = PHASE_OPTION >= POLISH

    def is_active(self, chain: HoppingChain) -> Node:
        unpolished = (chain.best_fun < chain.polished_fun) | (chain.polishes < 1.0)
        return ~self.polishing | unpolished

    def ask(self, chain: HoppingChain) -> Node:
        origin = self.task.clamped(where(self.polishing, chain.best_x, chain.x))
        return where(self.opening, origin, self.quench.trial(chain))

    def tell(self, chain: HoppingChain, found: Evaluation) -> None:
        with chain.when(self.opening):
            chain.age = 0.0
            with chain.when(~self.polishing):
                chain.fun, chain.temperature = math.inf, 0.0
                chain.hop_reach = chain.random.uniform(-3.0, 0.0)
                chain.patience = exp(chain.random.uniform(math.log(1e-6), math.log(1e-2)))
        rounding = noise(chain, found.value)
        anew = self.opening & equal(PHASE_OPTION, FINISH) & (found.value < math.inf)
        chain.keep_if_best(found, force=anew, margin=where(self.polishing, 0.0, rounding))
        gap = abs(chain.base_fun - chain.fun)
        rough = ~self.polishing & (gap < math.inf)
        if found.violations is not None:
            # Only a finished quench is feasible, so one that may give a new best has to finish.
            rough &= chain.base_fun >= chain.best_fun - rounding
        over = self.quench.tell(chain, found, where(rough, chain.patience * gap, 0.0))
        with chain.when(self.polishing & over):
            self._end_polish(chain)
        with chain.when(~self.polishing):
            distance = abs((chain.base - chain.x) * self.task.inverse_span).max()
            same = chain.hold((distance < SAME_PLACE) & (chain.base_fun >= chain.fun))
            with chain.when(over | same | (chain.age > 150.0 + 30 * self.task.size)):
                self._judge(chain, same)
                if found.violations is not None:
                    self._reweigh(chain)
                self._hop(chain)

    def _end_polish(self, chain: HoppingChain) -> None:
        finished = constant(True, Kind.BOOL)
        if self.task.problem.constraints:
            # A quench that slid off a constraint goes again, with a greater weight.
            finished = ~penalty.reweigh(chain, self.task, chain.base_violations, self.polishing)
            self.quench.begin(chain, chain.best_x)
        with chain.when(finished):
            chain.polished_fun, chain.polishes = chain.best_fun, chain.polishes + 1.0
            chain.polished_slope = abs(chain.base_gradient).max()

    def _judge(self, chain: HoppingChain, same: Node) -> None:
        rise = chain.base_fun - chain.fun
        # Symmetry can bring a chain back to its own value in another place.
        same |= abs(rise) <= noise(chain, chain.fun)
        with chain.when((chain.temperature <= 0.0) & ~same & (rise > 0.0) & (rise < math.inf)):
            chain.temperature = rise * exp(chain.random.uniform(-3.0, 0.0))
        accepted = accepts(chain, chain.base_fun, chain.temperature)
        growth = where(same, math.log(1.3), where(accepted, 0.0, math.log(0.9)))
        reach = chain.hop_reach + growth * chain.hopping_all
        chain.hop_reach = clamp(reach, math.log(1e-3), 0.0)
        with chain.when(accepted):
            chain.accepted += 1
            chain.move_to(chain.base, chain.base_fun)
        with chain.when(~accepted):
            share_of_phase = REJECTIONS * chain.age / apply("int_to_real", PHASE_LENGTH)
            chain.cooling = exp(-_DECADES * math.log(10) * share_of_phase)
            count_rejection(chain, REJECTIONS, lambda: cool(chain, self.task))

    def _reweigh(self, chain: HoppingChain) -> None:
        """If the chain has moved to where a weight must rise, its value there no longer holds."""
        raised = penalty.reweigh(chain, self.task, chain.base_violations, self.polishing)
        chain.fun = where(raised & equal(chain.fun, chain.base_fun), math.inf, chain.fun)

    def _hop(self, chain: HoppingChain) -> None:
        """Shift all variables a little, or up to three neighbours by any amount, in turn."""
        task, random = self.task, chain.random
        chain.hopping_all = 1.0 - chain.hopping_all
        first, count = (
            apply("floor", task.size * random.random()),
            apply("floor", random.uniform(1.0, 4.0)),
        )
        offsets = apply("int_to_real", ramp((task.size,))) - first
        few = (offsets >= 0.0) & (offsets < count)
        reach = apply("smaller", 5.0 * random.symmetric(), 0.0)
        everything = chain.hopping_all > 0.0
        size = exp(where(everything, chain.hop_reach - math.log(2), reach))
        shift = size * random.apart(task.size) * task.span
        shift = where(everything, shift, where(few, task.effective(shift), 0.0))
        self.quench.begin(chain, task.reflected(chain.x + shift))
