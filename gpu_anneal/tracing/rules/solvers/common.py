"""What the rules for solvers share: calls of the user's function, and records of results."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gpu_anneal.graph.node import Node
from gpu_anneal.tracing.control_flow.callbacks import Callback
from gpu_anneal.tracing.recording import current, refuse
from gpu_anneal.tracing.values.conversion import as_scalar, is_symbolic
from gpu_anneal.tracing.values.stand_in import as_python_number, wrap

# An absolute tolerance counts as a relative one up to this size, as the scale is not known.
_LOOSEST_ABSOLUTE = 1e-4


def bound(function: Any, args: Any) -> Callable[..., Any]:
    """The user's function, ready for stand-ins, with the further arguments of a solver's call."""
    hooks = current().context.hooks
    traced = hooks.traced_callable(function)
    further = [hooks.resolve(each) for each in (args if isinstance(args, tuple) else (args,))]
    return lambda *operands: traced(*operands, *further)


def python_float(node: Node) -> Any:
    return as_python_number(wrap(node))


def number(value: Any) -> Node:
    return as_scalar(value).node


def require_varying(callbacks: Sequence[Callback], *arguments: Any) -> None:
    """Refuse a call whose result is the same for all points. SciPy then computes it, just once."""
    if not is_symbolic(arguments) and not any(callback.varies() for callback in callbacks):
        refuse("a solver whose result is constant")


def require_no_other(solver: str, options: Mapping[str, Any]) -> None:
    """Refuse any of these options that is set."""
    for name, value in options.items():
        if value is not None and value is not False and not (type(value) is int and value == 0):
            refuse(f"{solver} with the option {name}")


def overall_tolerance(relative: Any, absolute: Any) -> float:
    """One relative tolerance that stands for a solver's two."""
    if is_symbolic(relative):
        refuse("a tolerance that depends on the variables")
    of_absolute = 0.0 if is_symbolic(absolute) else min(np.max(absolute), _LOOSEST_ABSOLUTE)
    return float(max(np.max(relative), of_absolute))


class Record:
    """A solver's result, with fields by attribute or by key. Any other field is refused."""

    def __init__(self, **fields: Any):
        vars(self).update(fields)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        refuse(f"the field {name} of a solver's result")

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)
