"""Weighs the evidence after a round against the work that has been done, and the budget."""

from __future__ import annotations

import numpy as np

from gpu_anneal.methods.base import Assessment

from .budget import Budget
from .evidence import Evidence

# A search gives up after so many times its least work with no feasible point, or no second value.
_PATIENCE_FOR_FEASIBLE, _PATIENCE_FOR_CONSTANT = 8, 4
# A search that lacks nothing but time for its best value to stand may overrun by this factor.
_OVERRUN = 2
# Where unanimous chains may hurry, their best value need stand this many times less long.
_CREDIT_IF_UNANIMOUS = 2


def verdict(
    evidence: Evidence,
    budget: Budget,
    spent: np.ndarray,
    agree: np.ndarray,
    pace: np.ndarray | float,
) -> Assessment:
    """Each cell's reasons to stop.

    `spent` are its evaluations over the setting `effort`. It makes `pace` times as many of them in
    a second as the budget assumes.
    """
    algorithm = evidence.algorithm
    may_hurry = evidence.is_unanimous if budget.share_if_unanimous < 1 else False
    least = np.where(may_hurry, budget.share_if_unanimous, 1) * budget.least(evidence.is_unclear)
    is_ripe = spent >= least
    if (is_early := spent < budget.least_if_dubious).any():
        is_ripe &= ~(is_early & evidence.is_dubious)
    credit = budget.crowding * np.where(may_hurry, _CREDIT_IF_UNANIMOUS, 1)
    is_convinced = is_ripe & evidence.is_convincing(agree, credit)
    if (is_hard := (spent > budget.most_if_easy) & (spent < budget.least_if_shallow)).any():
        is_convinced &= ~(is_hard & evidence.is_shallow)

    is_constant = ~evidence.has_varied & (spent >= _PATIENCE_FOR_CONSTANT * budget.least_if_unclear)
    patience = _PATIENCE_FOR_FEASIBLE if algorithm.task.problem.constraints else 1
    after_next_round = budget.growth * spent / pace
    most = budget.most(evidence.is_unclear | evidence.has_wide_bounds)
    most_if_promising = budget.most_if_unclear * np.where(evidence.witnesses >= agree, _OVERRUN, 1)
    return Assessment(
        convinced=is_convinced,
        unbounded=is_ripe & evidence.is_at_infinity.any(axis=1),
        cannot_confirm=(is_ripe & (algorithm.groups < agree)) | is_constant,
        nothing_found=(evidence.best == np.inf) & (spent >= patience * budget.least_if_unclear),
        budget_spent=after_next_round > most,
        next_evaluations=(budget.growth - 1) * evidence.chains.evaluations,
        promising=(evidence.witnesses > 1) & (after_next_round <= most_if_promising),
    )
