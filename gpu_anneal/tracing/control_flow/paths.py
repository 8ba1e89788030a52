"""Running a function once for each path through its forked branches, and joining the results."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import partial

from gpu_anneal.calling import raised_explicitly
from gpu_anneal.graph.node import Node, where
from gpu_anneal.tracing.context import TraceContext
from gpu_anneal.tracing.errors import Untraceable, from_error
from gpu_anneal.tracing.recording import (
    MAX_PATHS,
    Recording,
    Restart,
    Unmergeable,
    active,
    too_many_paths,
)

from .exits import in_one_shape, with_exits

Run = Callable[[Recording], Node]


def explore(run: Run, context: TraceContext) -> Node:
    """The graph of a function over all its paths.

    Every branch is merged at first. When one cannot be, the trace restarts with that one forked.
    If the function's response to a root finder's failure cannot be traced, as when it raises, the
    trace restarts with such failures hidden.
    """
    while True:
        try:
            return all_paths(run, partial(Recording, context))
        except Restart as reason:
            if isinstance(reason, Unmergeable):
                if reason.site in context.forking_sites:
                    raise Untraceable(
                        "a change to an array that may or may not share its memory with another, "
                        "as it was chosen by value or flattened after a transposition",
                        "change a copy of it",
                    ) from None
                context.forking_sites.add(reason.site)
        except Untraceable:
            if context.hides_failures or not context.has_shown_failures:
                raise
            context.hides_failures, context.steps = True, 0
        context.created.clear()
        context.loops.clear()


def all_paths(run: Run, begin: Callable[[list[bool]], Recording]) -> Node:
    """One graph that selects among the results of all paths, which are found depth first.

    `begin` makes the recording of a path, given the outcomes of its first forks.
    """
    count = itertools.count(1)

    def under(decisions: list[bool]) -> Node:
        """The value over all paths whose first forks have these outcomes."""
        recording = begin(list(decisions))
        value = _one_path(run, recording)
        tests = list(recording.decided)
        for k in reversed(range(len(decisions), len(tests))):
            if next(count) >= MAX_PATHS:
                raise too_many_paths(recording.fork_line)
            value = where(tests[k], *in_one_shape([under([*recording.decisions[:k], True]), value]))
        return value

    return under([])


def _one_path(run: Run, recording: Recording) -> Node:
    """Run the function once and return its result's node. Errors become `Untraceable`."""
    try:
        with active(recording):
            value = run(recording)
    except (Exception, SystemExit) as error:
        reason = recording.interruption or _as_refusal(error)
        if reason is error:
            raise
        raise reason from error
    if recording.interruption is not None:
        raise recording.interruption
    return with_exits(value, recording.exits)


def _as_refusal(error: BaseException) -> Untraceable:
    if isinstance(error, Untraceable):
        return error
    refusal = from_error(error)
    if raised_explicitly(error):
        refusal.what = f"a function that can raise {type(error).__name__}"
        refusal.remedy = "return np.inf for such points"
    return refusal
