"""The stage in which chains follow the gradient: one descent after another, to hop or to polish.

Both share this stage because the descent and the gradient are most of the code to compile.
"""

from __future__ import annotations

import math

from gpu_anneal.graph.node import Node, equal, where
from gpu_anneal.graph.program import CHAIN, STEP
from gpu_anneal.methods.local.levenberg_marquardt import LevenbergMarquardt
from gpu_anneal.methods.local.quasi_newton import QuasiNewton
from gpu_anneal.methods.penalty import PenalisedStage
from gpu_anneal.methods.state import PHASE_START, PHASE_VARIANT, Chain, Evaluation

from .challenge import Noise
from .hop import Hopping
from .leads import Lead, LooseRecord
from .polish import Polishing
from .rest import Rest
from .temperature import Thermostat
from .traced_budget import CHAINS_ON_CPU

# The variants of a phase of this stage. The first is the default. The last three are hopping with
# any solvers loosened: by all chains, by a vanguard alone, and by the others as they join those.
HOP, POLISH, LOOSE_HOP, VANGUARD, JOINING = range(5)
# The vanguard is the first and the last vector of each `CHAINS_ON_CPU`, as those differ most in
# their starts and windows.
_VECTOR = 8
_IS_IN_VANGUARD = (CHAIN + _VECTOR) % CHAINS_ON_CPU < 2 * _VECTOR


class Quenching(PenalisedStage):
    """The stage that runs local searches, for basin hopping or for polishing.

    Each step evaluates one point with its gradient. `PHASE_VARIANT` selects what for.
    """

    wants_gradient = True

    def __init__(self, chain: Chain):
        super().__init__(chain)
        self.descent = (LevenbergMarquardt if self.task.is_least_squares else QuasiNewton)(chain)
        self.hopping, self.polishing = Hopping(chain, self.descent), Polishing(chain, self.descent)
        self.thermostat, self.rest = Thermostat(chain), Rest(chain)
        goes_on = equal(PHASE_VARIANT, JOINING) & _IS_IN_VANGUARD
        self.is_first_step = equal(STEP, PHASE_START) & ~goes_on
        self.hops = ~equal(PHASE_VARIANT, POLISH)
        if self.task.can_loosen:
            self.is_loose = PHASE_VARIANT >= LOOSE_HOP
            self.lead, self.record = Lead(chain), LooseRecord(chain)

    def energy(self, fun: Node, values: Node) -> Node:
        is_smooth = ~self.hops & ~self.is_first_step & self.polishing.uses_lagrangian
        smooth = self.polishing.lagrangian.energy(fun, values)
        return where(is_smooth, smooth, super().energy(fun, values))

    def is_active(self) -> Node:
        waits = equal(PHASE_VARIANT, VANGUARD) & ~_IS_IN_VANGUARD
        return self.rest.is_awake() & ~waits & (self.hops | self.polishing.is_needed())

    def neighbours(self, point: Node) -> tuple[Node, Node]:
        share = Noise(self.chain).difference_step()
        return self.descent.window.neighbours(point, share)

    def ask(self) -> Node:
        start = self.space.nearest(where(self.hops, self.chain.x, self.chain.best_x))
        return where(self.is_first_step, start, self.descent.trial())

    def tell(self, found: Evaluation) -> None:
        with self.when(self.is_first_step):
            self.descent.evaluations = 0.0
            with self.when(self.hops):
                self.hopping.begin()
            with self.when(~self.hops):
                self.polishing.begin()

        rounding = where(self.hops, self.thermostat.rounding(found.energy), 0.0)
        replaces_best = self.is_first_step & (self.polishing.is_outdated > 0.0)
        with self.when(~self.is_loose):
            force = replaces_best & (found.energy < math.inf)
            self.chain.keep_if_best(self._with_penalty(found), force, margin=rounding)
        if self.task.can_loosen:
            with self.when(self.is_loose & (found.fun + rounding < self.record.fun)):
                self.lead.x, self.lead.fun, self.record.fun = found.point, found.fun, found.fun
        negligible_gain = where(self.hops, self.hopping.negligible_gain(rounding), 0.0)
        descent_is_over = self.descent.tell(found, negligible_gain)

        with self.when(self.hops):
            self.hopping.after_step(descent_is_over)
        with self.when(~self.hops):
            self.polishing.after_step(descent_is_over)

    def _with_penalty(self, found: Evaluation) -> Evaluation:
        """The evaluation with the exact penalty as its energy, by which best points are ranked."""
        if found.constraints is None:
            return found
        return found._replace(energy=self.penalty.energy(found.fun, found.constraints.values))
