"""The message of a result, which says in words how the search ended and what to change."""

import itertools
from collections.abc import Sequence
from functools import cache

import numpy as np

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
        "The objective was NaN or infinite at every point tried. Check it, its data, the bounds "
        "and dtype."
    ),
    Status.INFEASIBLE: (
        "No point was found that meets the constraints; x violates them least, by maxcv. "
        "Check them against each other and the bounds."
    ),
    Status.UNCONFIRMED: (
        "The search could not confirm its best value; {agreeing}. Evidence needs at least "
        "Adaptive(agree=...) chains, and may need dtype='float64'."
    ),
    Status.UNBOUNDED: (
        "The objective is infinitely good at x, so the search ended there. If that is an overflow "
        "or a division by zero, narrow the bounds."
    ),
    Status.FAILED: "The search ended with an error; {agreeing}.",
}
_MOST_NAMED = 5


def messages(plan: Plan, status: np.ndarray, hits: np.ndarray, on_bound: np.ndarray) -> np.ndarray:
    """The message of each cell. Most cells of a large sweep share theirs with others."""

    @cache
    def worded(ending: int, count: int, flags: bytes) -> str:
        names = list(itertools.compress(plan.problem.box.names, flags))
        return _message(plan, Status(ending), count, names)

    return np.array(list(map(worded, status.tolist(), hits.tolist(), map(bytes, on_bound))))


def _message(plan: Plan, status: Status, hits: int, on_bound: Sequence[str]) -> str:
    has_target = plan.options.target is not None
    unit = "chains" if plan.algorithm.group_size == 1 else "groups of chains"
    ending = _ENDINGS[status].format(
        agreeing=f"{hits} of {plan.algorithm.groups} {unit} reached the best value",
        short="before the target was reached" if has_target else "before the search was over",
        missed=" without reaching the target" if has_target else "",
    )
    sentences = [ending]
    if on_bound and status != Status.NO_FINITE_VALUE:
        sentences.append(
            f"{_listed(on_bound)} {'lies' if len(on_bound) == 1 else 'lie'} on a bound."
        )
    return " ".join([*sentences, plan.objective.note]).strip()


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
