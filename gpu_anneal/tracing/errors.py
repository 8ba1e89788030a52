"""The exception `Untraceable`, and how to find the line of the user's code that caused it."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import takewhile
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple

from gpu_anneal.calling.libraries import PACKAGE, installed_package, is_library

_ENTRY = str(Path(__file__).with_name("tracer.py"))

USE_ARRAYS = "convert the data with .to_numpy()"
USE_CALLBACK = "if that only reports progress, leave it out and pass a callback"


class SourceLine(NamedTuple):
    """The place of a cause: a line of the user's, if one led there.

    `package` is set if the cause lies deeper, in an installed package that the user cannot edit.
    """

    file: str | None = None
    line: int | None = None
    package: str | None = None


class Untraceable(Exception):
    """The error for a function that cannot become a graph, and must run as a black box.

    Parameters
    ----------
    what : str
        The cause, worded to follow "cannot trace".
    remedy : str, optional
        What to write instead, worded to follow "Instead,". Only one that is known to work.
    place : SourceLine, optional
        Where the cause is.
    """

    def __init__(self, what: str, remedy: str | None = None, place: SourceLine | None = None):
        super().__init__(what, remedy, place)
        self.what = what
        self.remedy = remedy
        self.place = place

    def __str__(self) -> str:
        file, line, package = self.place or SourceLine()
        start = f"{file}, line {line}: cannot trace" if file else "gpu_anneal cannot trace"
        if package and file:
            return f"{start} this call into the package {package}."
        if package:
            return f"{start} {self.what}, in the package {package}."
        return f"{start} {self.what}." + (f" Instead, {self.remedy}." if self.remedy else "")


def uncompiled_solver(is_too_large: bool) -> Untraceable:
    """The error for a solver on arrays, where all chains would wait for the slowest."""
    if is_too_large:
        remedy = "compute with whole arrays, and not term by term"
        return Untraceable("a function with a solver that is too large to compile", remedy)
    return Untraceable("a solver without compiled kernels, as with fuse=False or no C compiler")


def current_line() -> SourceLine | None:
    """The innermost line of the user's code on the call stack, within the traced function."""
    return _users_line(_lines(traced_frames()))


def line_of_definition(code: CodeType, its_globals: Mapping[str, Any]) -> SourceLine | None:
    """The line that defines a function if it is the user's, or else the user's that calls it."""
    own = _file_of(code, its_globals), code.co_firstlineno
    return _users_line([own, *_lines(traced_frames())])


def from_error(error: BaseException) -> Untraceable:
    """The `Untraceable` for an exception that was raised while the function ran on stand-ins."""
    place = _users_line(_lines(reversed(list(traceback.walk_tb(error.__traceback__)))))
    return Untraceable(f"this code ({describe_error(error)})", place=place)


def describe_error(error: BaseException) -> str:
    """The first line of an exception's type and message, even if its `__str__` fails."""
    return "".join(traceback.format_exception_only(error)).splitlines()[0]


def _users_line(lines: Iterable[tuple[str, int]]) -> SourceLine | None:
    """The first of some files and lines, innermost first, that is the user's own."""
    package = None
    for file, line in lines:
        if _is_ours_or_numerical(file):
            continue
        if (installed := installed_package(file)) is None:
            return SourceLine(file, line, package)
        package = installed
    return SourceLine(package=package) if package else None


def traced_frames() -> list[tuple[FrameType, int]]:
    """The running frames of the traced function and its helpers, innermost first, with lines."""
    frames = traceback.walk_stack(sys._getframe())
    return list(takewhile(lambda each: each[0].f_code.co_filename != _ENTRY, frames))


def _lines(frames: Iterable[tuple[FrameType, int]]) -> Iterator[tuple[str, int]]:
    return ((_file_of(frame.f_code, frame.f_globals), line) for frame, line in frames)


def _file_of(code: CodeType, its_globals: Mapping[str, Any]) -> str:
    """The file of some code. What a package generates, as for a dataclass, counts as its own."""
    module_file = str(its_globals.get("__file__"))
    is_generated = code.co_filename.startswith("<") and installed_package(module_file)
    return module_file if is_generated else code.co_filename


@cache
def _is_ours_or_numerical(file: str) -> bool:
    return is_library(file) or Path(file).is_relative_to(PACKAGE)
