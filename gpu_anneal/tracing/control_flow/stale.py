"""Finding reads of stale objects: those that a `try` changed after an error that it then caught.

Such a read restarts the trace, with a fork at each error of that `try`. See `handlers.py`.
"""

from __future__ import annotations

import gc
import math
from logging import Logger
from types import FrameType, FunctionType, ModuleType, TracebackType
from typing import Any

import numpy as np

from gpu_anneal.calling import is_library
from gpu_anneal.tracing.errors import traced_frames
from gpu_anneal.tracing.recording import current
from gpu_anneal.tracing.values.aliases import storage_of

# These lead to most of the program. Only rewritten code looks inside, and its reads are all seen.
_OPAQUE = (ModuleType, type, FunctionType, TracebackType, FrameType, Logger)
_NUMBERS = frozenset({int, float, np.float64})


def before_reading(value: Any) -> None:
    """Check that `value` is not stale, nor anything that library code could reach through it."""
    # These are all that a handler reads to return `np.inf` or `float("inf")`.
    if value is np or value is math or value is float:
        return
    recording, waiting = current(), [value]
    while waiting:
        if id(item := waiting.pop()) in recording.fresh:
            continue
        recording.require_fresh(storage_of(item))
        if _shows_contents(item):
            recording.fresh[id(item)] = item
            waiting += (part for part in gc.get_referents(item) if type(part) not in _NUMBERS)


def check_callers() -> None:
    """Check all that the callers of the running function can name.

    They may have read it before the call and use it afterwards, as `a` in `a * f(a)`.
    """
    frames = [frame for frame, _ in traced_frames() if not is_library(frame.f_code.co_filename)]
    for frame in frames[1:]:
        named_globals = map(frame.f_globals.get, frame.f_code.co_names)
        for value in (*frame.f_locals.values(), *named_globals):
            before_reading(value)


def _shows_contents(item: Any) -> bool:
    is_the_tracers = str(type(item).__module__).startswith("gpu_anneal.")
    return not is_the_tracers and not issubclass(type(item), _OPAQUE)
