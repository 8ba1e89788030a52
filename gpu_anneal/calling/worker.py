"""What runs in a worker that evaluates a black box for another process."""

from __future__ import annotations

import os
import pickle
import signal
import sys
import threading
import time
import uuid
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from .pickling import pickled
from .point_function import PointFunction, Value

# Points, each with its cell.
Items = list[tuple[np.ndarray, int]]

_WATCH_SECONDS = 0.5
_ADVICE = (
    "Workers get a copy of the objective, its args and the constraints, so those must be "
    "picklable. Open any file, lock or connection inside the function."
)


class Evaluated(NamedTuple):
    """The values at the first points of a task, and the seconds that they took."""

    values: list[Value]
    seconds: float


class Numbered(NamedTuple):
    """The values at the point with this number."""

    number: int
    value: Value


class Parcel:
    """A `PointFunction` that any pickler can send, lambdas and a notebook's functions included.

    It is packed once, and unpacked on first use, so that a failure reaches the sender as an error.
    """

    def __init__(self, function: PointFunction):
        self.function = function

    @cached_property
    def function(self) -> PointFunction:
        try:
            return pickle.loads(self.packed[1])
        except Exception as error:
            error.add_note(f"A worker could not load the objective. {_ADVICE}")
            raise

    @cached_property
    def packed(self) -> tuple[str, bytes]:
        """A unique name, and the pickled function."""
        try:
            return uuid.uuid4().hex, pickled(self.function)
        except Exception as error:
            error.add_note(_ADVICE)
            raise

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, self.packed

    def __call__(self, numbered: tuple[int, tuple[np.ndarray, int]]) -> Numbered:
        """Evaluate one point for a `map`. It keeps its number, as some maps change the order."""
        number, item = numbered
        return Numbered(number, evaluate(self.function, [item], seconds=0).values[0])


def evaluate(function: PointFunction, items: Items, seconds: float) -> Evaluated:
    """Evaluate points until all are done or the time is up."""
    values, began = [], time.perf_counter()
    try:
        with np.errstate(all="ignore"):
            for x, cell in items:
                values.append(function.at(x, cell))
                if time.perf_counter() - began > seconds:
                    break
    except Exception as error:
        if _can_travel(error):
            raise
        notes = getattr(error, "__notes__", [])
        raise RuntimeError("\n".join([f"{type(error).__name__}: {error}", *notes])) from error
    finally:
        # A worker may be killed at any time, which would lose what the function has printed.
        with suppress(AttributeError, OSError, ValueError):
            sys.stdout.flush()
    return Evaluated(values, time.perf_counter() - began)


@lru_cache(1)
def _received(name: str, contents: bytes) -> Parcel:
    """The parcel with these contents. A `map` sends it with each task, but it is unpacked once."""
    parcel = Parcel.__new__(Parcel)
    parcel.packed = name, contents
    return parcel


def _can_travel(error: Exception) -> bool:
    """Whether an exception survives pickling. One that does not would break or hang a pool."""
    try:
        pickle.loads(cloudpickle.dumps(error))
    except Exception:
        return False
    return True


# In a process of our own pool: the parcel that it was started with.
_own_parcel: Parcel


def begin_process(parcel: Parcel, parent: int) -> None:
    """Set up a process of our own pool."""
    global _own_parcel
    _own_parcel = parcel
    # Ctrl-C reaches every process of a terminal, but it is for the parent to decide.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def evaluate_in_process(items: Items, seconds: float) -> Evaluated:
    return evaluate(_own_parcel.function, items, seconds)


def _end_with(parent: int) -> None:
    """End this process, and any that the function has started, once the parent is gone."""
    import psutil

    while os.getppid() == parent:
        time.sleep(_WATCH_SECONDS)
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
    os._exit(1)
