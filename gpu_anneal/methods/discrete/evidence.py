"""What the rounds of all chains say about the best value: how often it was reached anew."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpu_anneal.methods.base import ChainView
from gpu_anneal.methods.state import Chain, Component, Field
from gpu_anneal.methods.task import Task

_REMEMBERED_ROUNDS = 32
# Values that differ by so many units in the last place are equal: in double precision, and in
# single, where the same margin would hide real differences.
_ULPS_IN_DOUBLE, _ULPS_IN_SINGLE = 1024, 16


def rounding(task: Task, value: Any) -> Any:
    """How much rounding may have changed a value of this size, which is a node or an array."""
    ulps = _ULPS_IN_DOUBLE if task.real == np.float64 else _ULPS_IN_SINGLE
    return ulps * task.space.epsilon * abs(value)


class Outcomes(Component):
    """The lowest feasible value of a chain's current round, and of those before, the last first."""

    latest = Field(initial=math.inf)
    earlier = Field(_REMEMBERED_ROUNDS, initial=math.inf)


def hits_by_round(chains: ChainView, tolerance: np.ndarray) -> np.ndarray:
    """As (cell, round), the chains that reached the best value in each round, the last first."""
    latest, earlier = chains.read(Outcomes.latest), chains.read(Outcomes.earlier)
    values = np.concatenate([latest[..., None], earlier], axis=2)
    limit = chains.read(Chain.best_fun).min(axis=1) + tolerance
    return ((values <= limit[:, None, None]) & (values < np.inf)).sum(axis=1)
