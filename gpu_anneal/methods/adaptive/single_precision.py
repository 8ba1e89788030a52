"""Searching in single precision, while all values and the verdict stay in double.

Most GPUs are 64 times as fast in single precision, and CPUs up to twice. So annealing and most of
the hopping have *rough* substitutes. What they find is only a lead: it becomes a chain's best point
once it has been valued in double precision. A cell uses them in a round only if, at the best points
so far, single precision could tell the chains' values apart.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from gpu_anneal.graph.node import Node, constant
from gpu_anneal.graph.operations import Kind
from gpu_anneal.methods.base import ChainView, Phase, Stage, Substitute
from gpu_anneal.methods.state import Chain, Evaluation, Field

from .anneal import Annealing
from .budget import Budget
from .evidence import Evidence
from .leads import FollowLead, Lead, with_exact_end
from .quench import Quenching

_SINGLE = np.finfo(np.float32)
# The errors of single precision must stay below this share of the differences that matter.
_MOST_ERROR = 0.01


class RoughChain(Chain):
    """A chain as a rough stage sees it: in single precision, and with no say over its best."""

    def __init__(self, chain: Chain):
        task = replace(chain.task, real=_SINGLE.dtype)
        super().__init__(task, chain.variables, chain.random)
        self.lead = Lead(self)

    def keep_if_best(self, found: Evaluation, force: Any = False, margin: Any = 0.0) -> None:
        with self.when((found.fun + margin < self.best_fun) & (found.fun < self.lead.fun)):
            self.lead.x, self.lead.fun = found.point, found.fun


class RoughAnnealing(Annealing):
    """Annealing in single precision."""

    is_rough = True

    def __init__(self, chain: Chain):
        super().__init__(RoughChain(chain))


class RoughHopping(Quenching):
    """Basin hopping in single precision."""

    is_rough = True

    def __init__(self, chain: Chain):
        super().__init__(RoughChain(chain))
        self.hops = constant(True, Kind.BOOL)


class PrecisionCheck(Stage):
    """The stage that measures the error of single precision at a chain's best point."""

    is_rough = True

    error = Field(initial=math.inf)
    # 1 if the chain's cell uses the rough stages in this round. The host sets it.
    is_passed = Field()

    def __init__(self, chain: Chain):
        super().__init__(RoughChain(chain))

    def is_active(self) -> Node:
        return self.chain.best_fun < math.inf

    def ask(self) -> Node:
        return self.space.nearest(self.chain.best_x)

    def tell(self, found: Evaluation) -> None:
        self.error = abs(found.fun - self.chain.best_fun)


STAGES = (RoughHopping, RoughAnnealing, FollowLead, PrecisionCheck)


def with_rough_stages(annealing: Phase, hopping: Phase) -> list[Phase]:
    """The phases that take the place of a round's annealing and hopping."""
    rough, exact = with_exact_end(hopping)
    return [
        _made_rough(annealing, RoughAnnealing) if annealing.stage is Annealing else annealing,
        _made_rough(rough, RoughHopping),
        exact,
    ]


def _made_rough(phase: Phase, stage: type[Stage]) -> Phase:
    substitute = Substitute(stage, PrecisionCheck.is_passed)
    return replace(phase, substitute=substitute, before_samples=FollowLead)


def pace(chains: ChainView, budget: Budget) -> np.ndarray:
    """By cell, its evaluations in a second over those that it would make in double precision."""
    return np.where(chains.read(PrecisionCheck.is_passed)[:, 0] > 0, budget.gain_if_rough, 1)


def permissions(evidence: Evidence) -> dict[str, np.ndarray]:
    """State changes that let the cells whose objective bears single precision use it.

    Its error must be small beside the gap from the best value to the median chain's. Where most
    chains agree, it must be small beside the widest gap, or a typical change of the objective.
    """
    values, best = evidence.values, evidence.best
    errors = evidence.of_best_few(PrecisionCheck.error)
    error = np.maximum(errors.max(axis=1), _SINGLE.eps * abs(best))

    gaps = np.sort(values, axis=1) - best[:, None]
    median, widest = gaps[:, gaps.shape[1] // 2], np.where(gaps < np.inf, gaps, 0).max(axis=1)
    most_agree = median <= evidence.tolerance
    difference = np.where(most_agree, np.maximum(evidence.energy_scale, widest), median)
    is_passed = error < _MOST_ERROR * difference
    return {PrecisionCheck.is_passed: np.broadcast_to(is_passed[:, None], values.shape) * 1.0}
