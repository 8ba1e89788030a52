"""Says in words how a search ended, and what to change."""

import itertools
from collections.abc import Sequence
from functools import cache

import numpy as np

from gpu_anneal.status import Status

SUCCESSES = (Status.TARGET_REACHED, Status.EVIDENCE_MET, Status.STEPS_DONE)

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


def messages(
    status: np.ndarray,
    hits: np.ndarray,
    on_bound: np.ndarray,
    names: Sequence[str],
    chains: str,
    has_target: bool,
    note: str,
) -> np.ndarray:
    """By cell. Most cells of a large sweep share their message with others."""

    @cache
    def worded(ending: int, count: int, flags: bytes) -> str:
        bound = list(itertools.compress(names, flags))
        return _message(Status(ending), count, chains, has_target, bound, note)

    return np.array(list(map(worded, status.tolist(), hits.tolist(), map(bytes, on_bound))))


def _message(
    status: Status, hits: int, chains: str, has_target: bool, on_bound: Sequence[str], note: str
) -> str:
    agreeing = f"{hits} of {chains} reached the best value"
    short = "before the target was reached" if has_target else "before the search was over"
    missed = " without reaching the target" * has_target
    sentences = [_ENDINGS[status].format(agreeing=agreeing, short=short, missed=missed)]
    if on_bound and status != Status.NO_FINITE_VALUE:
        more = len(on_bound) - _MOST_NAMED
        named = ", ".join(on_bound[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
        sentences.append(f"{named} {'lies' if len(on_bound) == 1 else 'lie'} on a bound.")
    return " ".join([*sentences, note]).strip()
