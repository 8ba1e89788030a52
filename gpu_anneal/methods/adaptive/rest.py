"""The flag by which a chain of a black box sits out a part of a round."""

from __future__ import annotations

from gpu_anneal.graph.node import Node, constant
from gpu_anneal.graph.operations import Kind
from gpu_anneal.graph.program import STEP
from gpu_anneal.methods.state import Component, Field
from gpu_anneal.methods.task import Calling


class Rest(Component):
    """Whether a chain rests, as the host decides. That only saves time where points cost a call."""

    is_resting = Field()

    def is_awake(self) -> Node:
        if self.task.calling is Calling.BY_POINT:
            # Every chain needs the preparation, which the negative steps are for.
            return (self.is_resting < 1.0) | (STEP < 0)
        return constant(True, Kind.BOOL)
