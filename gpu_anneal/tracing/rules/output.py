"""Rules for printing and logging, which are left out, and for making text of values."""

from __future__ import annotations

import datetime
import logging
import pprint
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from types import BuiltinFunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from gpu_anneal.tracing.errors import USE_CALLBACK, SourceLine, current_line
from gpu_anneal.tracing.recording import current, refuse
from gpu_anneal.tracing.values.conversion import SEQUENCES, is_symbolic
from gpu_anneal.tracing.values.stand_in import UNCONDITIONAL_RULES, name_of
from gpu_anneal.tracing.values.text import TEXT, ClockReading

# How far inside containers and objects a stand-in is looked for.
_DEEPEST_NESTING = 3
_LEVELS = {name: getattr(logging, name.upper()) for name in ("debug", "info", "warning", "error")}
_LEVELS |= {"warn": logging.WARNING, "exception": logging.ERROR, "critical": logging.CRITICAL}
_MAKE_TEXT = (
    str,
    repr,
    ascii,
    format,
    pprint.pformat,
    np.array2string,
    np.array_str,
    np.array_repr,
)
_CLOCKS = (
    time.time,
    time.perf_counter,
    time.monotonic,
    time.process_time,
    time.strftime,
    time.ctime,
    datetime.datetime.now,
)


def formatted(function: Callable[..., Any], /, *values: Any, **options: Any) -> Any:
    """The string `function(*values)`, or `TEXT` if it depends on the variables."""
    values = tuple(list(item) if isinstance(item, Iterator) else item for item in values)
    if any(map(_holds_stand_in, (*values, *options.values()))):
        return TEXT
    return function(*values, **options)


def _holds_stand_in(value: Any, depth: int = _DEEPEST_NESTING) -> bool:
    """Whether a value is a stand-in, or would show one in its text."""
    if is_symbolic(value):
        return True
    if not depth or isinstance(value, type | ModuleType):
        return False
    if isinstance(value, BaseException):
        value = value.args
    members = value if isinstance(value, (dict, *SEQUENCES)) else getattr(value, "__dict__", ())
    items = members.values() if isinstance(members, dict) else members
    return any(_holds_stand_in(item, depth - 1) for item in items)


def output_rule(function: Any) -> Callable[..., Any] | None:
    """The rule for a method of a string, a standard stream or a logger, if there is one."""
    if type(function) not in (BuiltinFunctionType, MethodType):
        return None
    owner, name = function.__self__, getattr(function, "__name__", "")
    if type(owner) is str and name in ("format", "format_map", "join"):
        return partial(formatted, function)
    if _is_standard_stream(owner) and name in ("write", "writelines", "flush"):
        return _write if name == "write" else _leave_out
    if issubclass(type(owner), logging.Logger | logging.LoggerAdapter):
        return _logging_rule(owner, name)
    return None


def _is_standard_stream(stream: Any) -> bool:
    streams = (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)
    return stream is not None and any(stream is each for each in streams)


def _leave_out(*_: Any, **__: Any) -> None:
    """Note that the running line has output, which the graph has not."""
    if (context := current().context).output_line is None:
        context.output_line = current_line() or SourceLine()


def _write(text: Any) -> Any:
    _leave_out()
    # It returns the length of the text, which is as unknown.
    return TEXT


def _print(*_: Any, file: Any = None, **__: Any) -> None:
    # The function, or another program, may read a file again.
    if file is not None and not _is_standard_stream(file):
        refuse("output to a file", USE_CALLBACK)
    _leave_out()


def _pretty_print(item: Any, /, stream: Any = None, *_: Any, **__: Any) -> None:
    _print(file=stream)


def _read_clock(name: str, /, *_: Any, **__: Any) -> ClockReading:
    return ClockReading(name)


def _log(logger: Any, level: int, /, *_: Any, **__: Any) -> None:
    if is_symbolic(level) or logger.isEnabledFor(level):
        _leave_out()


def _logging_rule(logger: Any, name: str) -> Callable[..., None] | None:
    if name in _LEVELS:
        return partial(_log, logger, _LEVELS[name])
    return partial(_log, logger) if name == "log" else None


UNCONDITIONAL_RULES.update({function: partial(formatted, function) for function in _MAKE_TEXT})
UNCONDITIONAL_RULES[print], UNCONDITIONAL_RULES[warnings.warn] = _print, _leave_out
for _clock in _CLOCKS:
    UNCONDITIONAL_RULES[_clock] = partial(_read_clock, name_of(_clock))
for _function in (pprint.pprint, pprint.pp):
    UNCONDITIONAL_RULES[_function] = _pretty_print
for _name in (*_LEVELS, "log"):
    if _rule := _logging_rule(logging.root, _name):
        UNCONDITIONAL_RULES[getattr(logging, _name)] = _rule
