"""The exception `Untraceable`, and how to find the line of the user's code that caused it."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from types import FrameType

from gpu_anneal.calling import is_library

# A file and a line in it.
SourceLine = tuple[str, int]

_ENTRY = str(Path(__file__).with_name("tracer.py"))

USE_NUMPY = "write this step with NumPy's array operations"
USE_ARRAYS = "convert the data with .to_numpy()"
USE_CALLBACK = "leave that out, and watch the search with callback= or result.history"


class Untraceable(Exception):
    """The error for a function that cannot become a graph, and must run as a black box.

    Parameters
    ----------
    what : str
        The cause, worded to follow "cannot trace".
    remedy : str
        What to write instead, worded to follow "Instead,".
    place : tuple of str and int, optional
        The file and the line of the cause.
    """

    def __init__(self, what: str, remedy: str = USE_NUMPY, place: SourceLine | None = None):
        super().__init__(what, remedy, place)
        self.what = what
        self.remedy = remedy
        self.place = place

    def __str__(self) -> str:
        where = "{}, line {}: ".format(*self.place) if self.place else ""
        return f"{where}cannot trace {self.what}. Instead, {self.remedy}."


def current_line() -> SourceLine | None:
    """The innermost line of the user's code on the call stack, within the traced function."""
    frames = traceback.walk_stack(sys._getframe())
    return _first_of_users(takewhile(lambda each: each[0].f_code.co_filename != _ENTRY, frames))


def from_error(error: BaseException) -> Untraceable:
    """The `Untraceable` for an exception that was raised while the function ran on stand-ins."""
    place = _first_of_users(reversed(list(traceback.walk_tb(error.__traceback__))))
    return Untraceable(f"this line ({describe_error(error)})", place=place)


def describe_error(error: BaseException) -> str:
    """The first line of an exception's type and message, even if its `__str__` fails."""
    return "".join(traceback.format_exception_only(error)).splitlines()[0]


def _first_of_users(frames: Iterable[tuple[FrameType, int]]) -> SourceLine | None:
    places = ((frame.f_code.co_filename, line) for frame, line in frames)
    return next((place for place in places if not is_library(place[0])), None)
