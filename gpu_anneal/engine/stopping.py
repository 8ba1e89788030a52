"""The stop rules, which give each cell its `Status` from the state of its chains.

A rule is a line in one of these tables, from a status to the cells that it applies to. The first
line that applies to a cell wins. Events that say nothing about the chains need no rule: the code
that meets one (the end of the time, evaluations or phases; the callback; Ctrl-C; an error) stops
the running cells with that status.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpu_anneal.methods.base import Assessment
from gpu_anneal.objective import Best
from gpu_anneal.status import SUCCESSES, UNFINISHED, Status

from .options import Options
from .plan import Plan
from .recording import Sample

Rules = list[tuple[Status, Any]]

# These say nothing about the search, so they stand even if it has found no point.
_STOPPED_FROM_OUTSIDE = (Status.RUNNING, Status.INTERRUPTED, Status.FAILED)
_IS_UNFINISHED = np.isin(list(Status), UNFINISHED)
_LIMITS = (Status.MAXTIME, Status.MAXFUN)
_CUT_OFF = (*_STOPPED_FROM_OUTSIDE, *_LIMITS, Status.CALLBACK)
# The ends of a final polish that leave the search's own verdict standing.
_POLISH_ENDED = (Status.STEPS_DONE, *_LIMITS)
# The search leaves evaluations for so many steps of a final polish, and so many more for each
# variable, but no more than this share of `maxfun`.
_POLISH_STEPS, _POLISH_STEPS_PER_VARIABLE, _MOST_FOR_POLISH = 40, 8, 0.1


def _first_that_applies(rules: Rules, otherwise: np.ndarray) -> np.ndarray:
    status = otherwise.copy()
    for outcome, applies in reversed(rules):
        if applies is not False:
            status[applies] = outcome
    return status


def after_sample(plan: Plan, sample: Sample, status: np.ndarray, is_final: bool) -> np.ndarray:
    """The statuses of running cells after a sample. The final polish ignores the target."""
    target = None if is_final else plan.options.target
    # With constraints, infinity also stands for a chain that has yet to find a feasible point.
    has_tried_enough = (sample.evaluations >= plan.objective.most_without_value) & (
        not plan.problem.constraints
    )
    rules: Rules = [
        (Status.TARGET_REACHED, target is not None and sample.best <= plan.problem.sign * target),
        (Status.UNBOUNDED, sample.best == -np.inf),
        (Status.NO_FINITE_VALUE, has_tried_enough & (sample.best == np.inf)),
    ]
    return _first_that_applies(rules, status)


def may_stop_at_sample(plan: Plan, best: np.ndarray) -> bool:
    """Whether workers must pause at each sample, because a stop rule could well apply there.

    That is so if a target is set, or if a cell has no finite value yet.
    """
    return plan.options.target is not None or bool((best == np.inf).any())


def after_phase(options: Options, found: Assessment, evaluations: np.ndarray) -> np.ndarray:
    """The statuses of running cells that have finished a phase, from the method's assessment.

    With a `target`, the method's own convergence test is ignored. With `maxtime` or `maxfun`, its
    default budget is.
    """
    needs_evidence, has_own_budget = options.target is None, not options.has_limit
    # Past its own budget, the method begins nothing that it could not finish.
    would_be_cut_short = evaluations + found.next_evaluations > (options.maxfun or np.inf)
    deserves_more = np.logical_and(found.promising, needs_evidence)
    rules: Rules = [
        (Status.STEPS_DONE, found.steps_done),
        (Status.UNBOUNDED, found.unbounded),
        (Status.EVIDENCE_MET, found.convinced & needs_evidence),
        (Status.NO_FINITE_VALUE, found.nothing_found),
        (Status.UNCONFIRMED, found.cannot_confirm & needs_evidence & has_own_budget),
        (Status.MAXFUN, found.budget_spent & needs_evidence & would_be_cut_short),
        (Status.BUDGET_SPENT, found.budget_spent & has_own_budget & ~deserves_more),
    ]
    return _first_that_applies(rules, np.full(len(evaluations), Status.RUNNING))


def steps_within_maxfun(maxfun: int, evaluations: np.ndarray, per_step: int) -> np.ndarray:
    """The number of steps that each cell can still take without exceeding `maxfun`."""
    return (maxfun - evaluations) // per_step


def evaluations_for_polish(plan: Plan) -> int:
    """The part of `maxfun` that the search leaves for the final polish."""
    phase = plan.algorithm.final_polish(0, every_chain=False)
    if phase is None or plan.options.maxfun is None or not plan.algorithm.saves_for_polish:
        return 0
    steps = _POLISH_STEPS + _POLISH_STEPS_PER_VARIABLE * plan.problem.size
    wanted = steps * plan.objective.evaluations_per_step(phase.stage)
    return min(wanted, int(_MOST_FOR_POLISH * plan.options.maxfun))


def is_cut_short(status: np.ndarray) -> np.ndarray:
    """For each cell, whether a target or a limit stopped it, perhaps before it was polished."""
    return np.isin(status, (Status.TARGET_REACHED, *_LIMITS))


def after_final_polish(search: np.ndarray, polish: np.ndarray) -> np.ndarray:
    """Combine statuses: the search's if the polish ended normally, and otherwise the polish's."""
    return np.where(np.isin(polish, _POLISH_ENDED), search, polish)


def reported(
    plan: Plan, status: np.ndarray, best: Best, doubted: Any, tolerance: np.ndarray
) -> np.ndarray:
    """The final status of each cell, corrected after its best point has been re-evaluated.

    For example, `TARGET_REACHED` becomes `UNCONFIRMED` if the true value misses the target.
    """
    target, misses_target = plan.options.target, np.zeros(len(status), bool)
    if target is not None:
        rounding = tolerance if plan.algorithm.task.real == np.float64 else 0.0
        misses_target = best.value > plan.problem.sign * target + rounding
    # The final polish may reach what the search did not.
    meets_target = target is not None and best.value <= plan.problem.sign * target
    has_no_point = (best.value == np.inf) & ~np.isin(status, _STOPPED_FROM_OUTSIDE)
    is_infeasible = best.violation is not None and best.violation > 0
    # A target is reached whatever the rest of the box holds.
    is_partial = is_success(plan.options, status) & best.is_partial & (target is None)
    rules: Rules = [
        (Status.FAILED, best.refuted),
        (Status.INFEASIBLE, has_no_point & is_infeasible),
        (Status.NO_FINITE_VALUE, has_no_point),
        (Status.TARGET_REACHED, np.isin(status, _LIMITS) & meets_target),
        (Status.UNCONFIRMED, (status == Status.EVIDENCE_MET) & doubted),
        (Status.UNCONFIRMED, (status == Status.TARGET_REACHED) & misses_target),
        (Status.UNCONFIRMED, is_partial),
    ]
    return _first_that_applies(rules, status)


def needs_higher_limits(status: np.ndarray, best: Best) -> bool:
    """Whether a search that has ended by itself must be repeated, with more steps for its loops."""
    has_missed = best.needs_higher_limits & (status != Status.TARGET_REACHED)
    return bool(has_missed.any()) and not np.isin(status, _CUT_OFF).any()


def is_success(options: Options, status: np.ndarray) -> np.ndarray:
    """`Result.success` for each cell. If a target is set, only reaching it counts as success."""
    return np.isin(status, SUCCESSES if options.target is None else Status.TARGET_REACHED)


def is_unfinished(status: np.ndarray) -> np.ndarray:
    """For each cell, whether its search could be resumed, given higher limits."""
    return _IS_UNFINISHED[status]


def resumes(options: Options, status: np.ndarray) -> np.ndarray:
    """For each cell, whether resuming with these options would continue its search."""
    return is_unfinished(status) & ((status != Status.BUDGET_SPENT) | options.has_limit)
