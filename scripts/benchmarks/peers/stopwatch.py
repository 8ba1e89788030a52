"""Restarts an optimiser, and times it to its first value at or below a target."""

import math
import signal
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

# One evaluation can take hours where a model is stiff, so it is cut off this long after the limit.
_GRACE_SECONDS = 0.5
_HAS_ALARM = hasattr(signal, "setitimer")  # Windows has none


class _Finished(BaseException):
    """Not an `Exception`, which an objective might catch."""

    def __init__(self, seconds: float):
        self.seconds = seconds


class Stopwatch:
    """Sees every value, and ends the race."""

    def __init__(self, target: float, limit: float):
        self.target, self.limit = target, limit
        self.began = math.inf

    def start(self) -> None:
        """Call before each evaluation. The first call starts the clock, after any imports."""
        if self.began == math.inf:
            if _HAS_ALARM:
                signal.setitimer(signal.ITIMER_REAL, self.limit + _GRACE_SECONDS)
            self.began = time.perf_counter()

    def see(self, value: float) -> None:
        seconds = time.perf_counter() - self.began
        if seconds > self.limit:
            raise _Finished(math.inf)
        if value <= self.target:
            raise _Finished(seconds)


def race(attempt: Callable[[Stopwatch, int], Any], target: float, seed: int, limit: float) -> float:
    """Repeat `attempt` with new seeds until it reaches `target`; infinity once `limit` passes."""
    stopwatch, restarts = Stopwatch(target, limit), np.random.default_rng(seed)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            with _finishing_on_alarm() if _HAS_ALARM else nullcontext():
                while True:
                    attempt(stopwatch, int(restarts.integers(1, 2**31)))
        except _Finished as finish:
            return finish.seconds


@contextmanager
def _finishing_on_alarm() -> Iterator[None]:
    def give_up(*_: object) -> None:
        raise _Finished(math.inf)

    previous = signal.signal(signal.SIGALRM, give_up)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
