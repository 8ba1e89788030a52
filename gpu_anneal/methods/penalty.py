"""Constraints for the adaptive method: an exact penalty, whose weights each chain finds itself.

Chains minimise `f + weights @ violations`. Once each weight exceeds its constraint's Lagrange
multiplier, the minimum of that lies exactly on the constraints, in a kink that the quench can
follow. A weight that is far too large makes the kink hard to follow, so weights also decay.
"""

from __future__ import annotations

import math

from gpu_anneal.graph.node import Node, apply, where
from gpu_anneal.graph.program import STEP
from gpu_anneal.graph.shapes import concatenate

from .chain import PHASE_START, Chain, Evaluation, Field
from .task import Task

PROBES = 8
_RAISE = 3.0
_DECAY = 0.95
# Weights stay within this factor of where they began, even if nothing is feasible.
_RANGE = 1e12
# A rough quench ends a little off the kink, by less than this share of a constraint's scale.
_NEARLY = 1e-3


class PenalisedChain(Chain):
    weights = Field("constraint")
    # For the objective and then each constraint: its last value, and the scale of its changes.
    probed = Field("function")
    scales = Field("function")


def probe(chain: PenalisedChain, found: Evaluation) -> None:
    """Learn scales from random points. The least change among them is safe from poles."""
    assert found.objective is not None
    assert found.constraints is not None
    values = concatenate([found.objective, found.constraints])
    change = abs(values - chain.probed)
    least = apply("smaller", where(change > 0.0, change, math.inf), chain.scales)
    chain.scales = where(STEP > PHASE_START, least, math.inf)
    chain.probed = values
    with chain.when(STEP >= -1):
        chain.scales = where(chain.scales < math.inf, chain.scales, 1.0)
        chain.weights = _natural_weights(chain)


def reweigh(chain: PenalisedChain, task: Task, violations: Node, strictly: Node) -> Node:
    """Adjust the weights to where a quench has ended. Returns whether any had to rise."""
    violated = violations > where(strictly, task.allowed_violations, _NEARLY * chain.scales[1:])
    natural = _natural_weights(chain)
    raised = violated & (chain.weights < _RANGE * natural)
    any_raised = chain.hold(where(raised, 1.0, 0.0).sum() > 0.0)
    decayed = apply("larger", where(violated, 1.0, _DECAY) * chain.weights, natural / _RANGE)
    chain.weights = where(raised, _RAISE * chain.weights, decayed)
    return any_raised


def _natural_weights(chain: PenalisedChain) -> Node:
    return chain.scales[0] / chain.scales[1:]
