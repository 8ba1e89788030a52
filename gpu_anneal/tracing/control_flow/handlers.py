"""The body of a `try`, in which many operations may raise an error.

To fork at each of them would take too many paths. So the body runs on to its end, and one fork
there raises whichever error was due. Python would have stopped earlier, so on that path all that
the body may have changed after its first possible error is *stale*. To read any of that restarts
the trace, with a fork at each error of this `try`.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gpu_anneal.calling import raised_explicitly
from gpu_anneal.tracing.context import Site
from gpu_anneal.tracing.errors import Untraceable, from_error
from gpu_anneal.tracing.recording import Attempt, Unmerged, current

from .branches import FunctionRegion, Jump, LoopRegion, bookmark, read_cell, write_cell
from .stale import before_reading, check_callers

# A stand-in cannot be what caused these.
_GENUINE_ERRORS = (ArithmeticError, ImportError, KeyError, StopIteration, Untraceable)


@contextmanager
def try_body(function: FunctionRegion | None, site: Site, *kinds: Any) -> Iterator[None]:
    """A context around the body of a `try` in a `function`, whose handlers catch these `kinds`.

    Only errors that the real function would meet too may reach the handlers. One that stand-ins
    caused is a refusal.
    """
    recording, rewind = current(), bookmark()
    cells = function.locals if function else ()
    may_run_on = function is not None and not recording.forks_at(site)
    attempt = Attempt(kinds, may_run_on, len(recording.exits), lambda: list(map(read_cell, cells)))
    recording.attempts.append(attempt)
    recording.all_attempts.append(attempt)

    def raise_pending() -> None:
        for errors, condition in attempt.pending.items():
            if recording.decide(condition):
                rewind()
                attempt.watch_variables()
                for number in attempt.changed_variables:
                    write_cell(cells[number], Unmerged(site))
                recording.note_stale(attempt, site)
                if recording.stale:
                    _check_earlier_reads()
                recording.simulate(errors)

    try:
        yield
    except (Exception, Jump) as error:
        real = error is recording.simulated_error or isinstance(error, (Jump, *_GENUINE_ERRORS))
        if not real and not raised_explicitly(error):
            recording.interrupt(from_error(error))
        raise_pending()
        raise
    else:
        raise_pending()
    finally:
        recording.attempts.pop()
        recording.all_attempts.pop()


def _check_earlier_reads() -> None:
    """Check the objects that were read before the `try`, and are used after it with no new read."""
    check_callers()
    for region in current().regions:
        if isinstance(region, LoopRegion):
            before_reading(region.iterable)
