"""Leads: points that were valued roughly, and become a chain's best only once valued exactly."""

from __future__ import annotations

import math
from dataclasses import replace

from gpu_anneal.graph.node import Node
from gpu_anneal.methods.base import Phase, Stage
from gpu_anneal.methods.state import Chain, Component, Evaluation, Field

from .temperature import Thermostat

# The last of so many parts of the hopping stays exact, but at least so many steps. It finishes
# descents that stalled on errors, and reaches what overflows in single precision.
_HOPPING_PARTS, _LEAST_EXACT_STEPS = 8, 16


class Lead(Component):
    """The lowest roughly valued point since the last sample, if it may beat the best."""

    x = Field("variable")
    fun = Field(initial=math.inf)


class LooseRecord(Component):
    """The lowest value that a chain has had from loose solvers, whose bias later ones share."""

    fun = Field(initial=math.inf)


class FollowLead(Stage):
    """The stage that values a chain's lead exactly, and keeps it if it is the best."""

    def __init__(self, chain: Chain):
        super().__init__(chain)
        self.lead, self.thermostat = Lead(chain), Thermostat(chain)

    def is_active(self) -> Node:
        return self.lead.fun < math.inf

    def ask(self) -> Node:
        return self.space.nearest(self.lead.x)

    def tell(self, found: Evaluation) -> None:
        self.chain.keep_if_best(found, margin=self.thermostat.rounding(found.energy))
        self.lead.fun = math.inf


def with_exact_end(hopping: Phase) -> tuple[Phase, Phase]:
    """A phase of hopping, as a part that may be rough and a last one that must be exact."""
    change = hopping.end - max((hopping.end - hopping.start) // _HOPPING_PARTS, _LEAST_EXACT_STEPS)
    return replace(hopping, end=change), replace(hopping, start=change)
