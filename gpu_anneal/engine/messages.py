"""The message of a result, which says in words how the search ended and what to change."""

import itertools
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from gpu_anneal.methods.base import Remark
from gpu_anneal.objective import Best
from gpu_anneal.status import Status

from .plan import Plan

_ENDINGS = {
    Status.RUNNING: "The search is still running; {agreeing}.",
    Status.TARGET_REACHED: "The target was reached; {agreeing}.",
    Status.EVIDENCE_MET: "The best value has stood long enough, and {agreeing}.",
    Status.STEPS_DONE: "The chains took all their steps{missed}; {agreeing}.",
    Status.BUDGET_SPENT: (
        "The default budget ran out {short}; {agreeing}. To search longer, set maxtime or maxfun, "
        "or raise Adaptive(effort=...)."
    ),
    Status.MAXTIME: "Time ran out {short}; {agreeing}. Raise maxtime to search longer.",
    Status.MAXFUN: "The evaluations ran out {short}; {agreeing}. Raise maxfun to search longer.",
    Status.CALLBACK: "The callback stopped the search; {agreeing}.",
    Status.INTERRUPTED: "The search was interrupted; {agreeing}.",
    Status.NO_FINITE_VALUE: (
        "The objective was NaN or infinite at every {feasible}point tried. Check it, its data, "
        "the bounds and dtype."
    ),
    Status.INFEASIBLE: (
        "No point was found that meets the constraints; x violates them least, by maxcv. "
        "Check them against each other and the bounds."
    ),
    Status.UNCONFIRMED: (
        "The search could not confirm its best value; {agreeing}. Evidence needs a function "
        "that varies, at least Adaptive(agree=...) chains, and perhaps dtype='float64'."
    ),
    Status.UNBOUNDED: (
        "The objective improves without end toward x, so it has no optimum within the bounds. If "
        "that is an overflow, a division by zero or a missing bound, narrow the bounds."
    ),
    Status.FAILED: "The search ended with an error; {agreeing}.",
}
_NOT_ALL_SEARCHED = "The search could not cover the whole box; {agreeing}."
_LEFT_OUT = "At {:.3g}% of sample points, a solver or a loop needs more steps than its limit."
_MAY_HIDE_BETTER = (
    "A better point may lie beyond the limit of a loop. Narrow the bounds to where loops are short."
)
TOO_STIFF = (
    "The ODE is too stiff at x for your explicit method, so fun comes from a Rosenbrock method at "
    "the same tolerance. Choose method='LSODA' to evaluate it yourself."
)
_MOST_NAMED = 5

ON_BOUND = Remark("lies on a bound", "lie on a bound")


def messages(
    plan: Plan,
    status: np.ndarray,
    hits: np.ndarray,
    remarks: Mapping[Remark, np.ndarray],
    best: Best | None = None,
) -> np.ndarray:
    """Build `Result.message` for each cell.

    `remarks` maps a remark, such as "lies on a bound", to a (cell, variable) mask of the variables
    that it applies to. `best` tells what the limits of solvers have kept from the search.
    """
    names = plan.problem.box.names

    # Most cells of a large sweep share their message with others.
    @cache
    def worded(
        ending: int,
        count: int,
        left_out: float,
        is_partial: bool,
        is_from_kernel: bool,
        *flags: bytes,
    ) -> str:
        sentences = [_ending(plan, Status(ending), count, is_partial)]
        for remark, applies in zip(remarks, flags, strict=True):
            if (
                named := list(itertools.compress(names, applies))
            ) and ending != Status.NO_FINITE_VALUE:
                sentences.append(
                    f"{_listed(named)} {remark.singular if len(named) == 1 else remark.plural}."
                )
        sentences += [_LEFT_OUT.format(round(100 * left_out, 1))] if left_out else []
        sentences += [_MAY_HIDE_BETTER] if is_partial else []
        sentences += [TOO_STIFF] if is_from_kernel else []
        return " ".join([*sentences, plan.objective.note]).strip()

    flags_by_cell = (map(bytes, np.ascontiguousarray(flags)) for flags in remarks.values())
    of_limits = (
        (best.left_out, best.is_partial, best.is_from_kernel) if best else (0.0, False, False)
    )
    columns = (each.tolist() for each in np.broadcast_arrays(status, hits, *of_limits))
    return np.array(list(map(worded, *columns, *flags_by_cell)))


def _ending(plan: Plan, status: Status, hits: int, is_partial: bool) -> str:
    has_target = plan.options.target is not None
    unit = "chains" if plan.algorithm.group_size == 1 else "groups of chains"
    is_unsearched = is_partial and status == Status.UNCONFIRMED
    return (_NOT_ALL_SEARCHED if is_unsearched else _ENDINGS[status]).format(
        agreeing=f"{hits} of {plan.algorithm.groups} {unit} reached the best value",
        short="before the target was reached" if has_target else "before the search was over",
        feasible="feasible " if plan.problem.constraints else "",
        missed=" without reaching the target" if has_target else "",
    )


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
