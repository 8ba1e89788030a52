"""Restarts an optimiser, and times it to its first value at or below a target."""

import math
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np


class _Finished(Exception):
    def __init__(self, seconds: float):
        self.seconds = seconds


class Stopwatch:
    """Sees every value, and ends the race."""

    def __init__(self, target: float, limit: float):
        self.target, self.limit = target, limit
        self.began = math.inf

    def start(self) -> None:
        """Call before each evaluation. The first call starts the clock, after any imports."""
        self.began = min(self.began, time.perf_counter())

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
            while True:
                attempt(stopwatch, int(restarts.integers(1, 2**31)))
        except _Finished as finish:
            return finish.seconds
