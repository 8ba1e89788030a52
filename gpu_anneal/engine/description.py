"""What a result says of the user's function and its arguments, so that runs can be told apart."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from gpu_anneal.calling import OnIntegers
from gpu_anneal.results.text import one_line
from gpu_anneal.tracing.rewriting.source import definition_of

_LONGEST_NAME = 200


def function_name(func: Callable[..., Any]) -> str:
    """The name of a function or of its class, or the source text of a lambda, in one short line."""
    try:
        name = one_line(_full_name(func))
    except Exception:  # an object's own `__getattr__` may raise anything
        name = type(func).__name__
    return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}..."


def _full_name(func: Any) -> str:
    if isinstance(func, FunctionType) and func.__name__ == "<lambda>":
        definition = definition_of(func.__code__)
        return func.__name__ if definition is None else ast.unparse(definition)
    if isinstance(name := getattr(func, "__name__", None), str):
        return name
    if isinstance(func, partial | OnIntegers):
        return _full_name(func.func)
    return _full_name(func.__wrapped__) if hasattr(func, "__wrapped__") else type(func).__name__


def plain_arguments(args: Sequence[Any]) -> dict[str, Any]:
    """Those of `args` that are single numbers that JSON takes, by the names of their axes."""
    return {
        f"args[{k}]": item
        for k, item in enumerate(args)
        if np.isscalar(item) and np.can_cast(np.asarray(item).dtype, float)
    }
