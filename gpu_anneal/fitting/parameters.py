"""The parameters of a model: their names from its signature, their bounds, and a start."""

import inspect
import numbers
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy.optimize import Bounds

from gpu_anneal.problem import checks
from gpu_anneal.problem.bounds import named_pairs, with_infinities
from gpu_anneal.problem.sweep import Each, possible_values
from gpu_anneal.results.result import Result

_FREE = (None, None)
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
_ONE_BY_ONE = "The model gets its parameters one by one: for a vector, write model(x, *p)"
_ALL_AT_ONCE = "The model gets all x at once: use NumPy's functions, and np.where in place of if"
_USE_BOUNDS = "for curve_fit's (lows, highs), write scipy.optimize.Bounds(lows, highs)"


def named_bounds(model: Callable[..., Any], bounds: Any, p0: Any) -> dict[str, Any]:
    """The bounds of every parameter of `model(x, ...)`, by name and in its order."""
    if isinstance(p0, Result):
        p0 = np.ones(len(p0.names))
    if bounds is None or isinstance(bounds, Mapping):
        by_name = bounds or {}
        given = dict(zip(map(str, by_name), with_infinities(by_name.values()), strict=True))
        names = _names(model, _length(p0), [*(p0 if isinstance(p0, Mapping) else ()), *given])
        _require_known("bounds", given, names)
        return dict.fromkeys(names, _FREE) | given
    if (shared := _pair_for_all(bounds)) is not None:
        free = named_bounds(model, None, p0)
        if p0 is None and isinstance(bounds, list) and len(free) == len(bounds):
            refuse_start(bounds, "; one pair for all parameters must be a tuple")
        return dict.fromkeys(free, shared)

    refuse_start(bounds)
    _, pairs = named_pairs(bounds)
    if isinstance(pairs, Each):
        columns = pairs.values.swapaxes(0, 1)
        pairs = [Each(column, pairs.name or "bounds", pairs.labels) for column in columns]
    names = _names(model, len(pairs), list(p0) if isinstance(p0, Mapping) else [])
    if len(pairs) != len(names):
        raise ValueError(
            f"bounds needs a (low, high) for each of {', '.join(names)}, or a dict for some of "
            f"them, but has {len(pairs)} items; {_USE_BOUNDS}"
        )
    are_two_lists = len(pairs) == 2 and all(type(pair) in (list, np.ndarray) for pair in pairs)
    if isinstance(bounds, tuple) and are_two_lists:
        raise ValueError(f"bounds={bounds!r} is ambiguous: give a list of pairs, or {_USE_BOUNDS}")
    return dict(zip(names, pairs, strict=True))


def refuse_start(bounds: Any, advice: str = "") -> None:
    """Refuse plain numbers as bounds. In SciPy's functions, the start has their position."""
    is_sequence = isinstance(bounds, list | tuple) or getattr(bounds, "ndim", 0) == 1
    are_numbers = is_sequence and all(isinstance(each, numbers.Real) for each in bounds)
    if are_numbers and len(bounds) and np.isfinite(bounds).all():
        raise ValueError(f"bounds={bounds!r} looks like a start: give that as p0={advice}")


def start(p0: Any, bounds: Mapping[str, Any]) -> Any:
    """`p0` as the `x0` of a search. What a dict leaves out is 1, or the nearest bound."""
    if isinstance(p0, Result) or not isinstance(p0, Mapping):
        return p0
    _require_known("p0", p0, list(bounds))
    return {
        name: p0[name] if name in p0 else _nearest_to_one(pair) for name, pair in bounds.items()
    }


def plain_values(bounds: Mapping[str, Any]) -> np.ndarray:
    """Parameters at which to try the model: 1, or the nearest bound."""
    return np.array([_nearest_to_one(pair) for pair in bounds.values()])


@contextmanager
def explaining_errors(names: Sequence[str]) -> Iterator[None]:
    """Add advice to an error of a model that expects other arguments than it gets."""
    try:
        yield
    except Exception as error:
        # The engine calls a point x, which a model has for its data.
        for k, note in enumerate(getattr(error, "__notes__", ())):
            error.__notes__[k] = note.replace("with x = ", f"with {', '.join(names)} = ")
        if re.search("Python scalars|truth value of an array", str(error)):
            error.add_note(_ALL_AT_ONCE)
        elif len(names) == 1 and re.search("scalar variable|numpy.float64", str(error)):
            error.add_note(_ONE_BY_ONE)
        raise


def _names(model: Callable[..., Any], count: int | None, mentioned: Sequence[str]) -> list[str]:
    """The names of the parameters to fit.

    `count` is their number, if the bounds or the start show it, and `mentioned` are the keys of
    those that are dicts. Only a model with defaults or `*args` needs either.
    """
    required, optional, rest = _signature(model)
    names = required + optional
    if count is not None and len(required) <= count < len(names):
        names = names[:count]
    elif rest is not None and count is not None:
        names += [f"{rest}[{k}]" for k in range(count - len(names))]
    elif rest is not None:
        names = list(dict.fromkeys([*names, *mentioned]))
    elif len(names) == 1 and (count or 0) > 1:
        raise TypeError(f"The model has one parameter, {names[0]}, not {count}. {_ONE_BY_ONE}")
    if not names and rest is not None:
        raise TypeError(
            f"The model takes *{rest}, which does not show how many parameters it has: "
            "give bounds or p0 for each"
        )
    if not names:
        raise TypeError("The model must take x and then its parameters, as in model(x, a, b)")
    return names


def _signature(model: Callable[..., Any]) -> tuple[list[str], list[str], str | None]:
    """The parameters after x: those without a default, those with a number, and any `*name`."""
    if not callable(model):
        checks.refuse("model", model, "a function model(x, a, b, ...)", TypeError)
    try:
        parameters = list(inspect.signature(getattr(model, "pyfunc", model)).parameters.values())
    except ValueError:  # compiled code
        return [], [], "p"
    rest = next((each.name for each in parameters if each.kind is each.VAR_POSITIONAL), None)
    required, optional = [], []
    for each in [each for each in parameters if each.kind in _POSITIONAL][1:]:
        if each.default is each.empty:
            required.append(each.name)
        elif isinstance(each.default, numbers.Real) and not isinstance(each.default, bool):
            optional.append(each.name)
        else:
            return required, optional, None
    return required, optional, rest


def _length(p0: Any) -> int | None:
    if p0 is None or isinstance(p0, Mapping):
        return None
    return (possible_values(p0).shape[1:] or (1,))[-1]


def _pair_for_all(bounds: Any) -> tuple[Any, Any] | None:
    """The one pair of numbers that `bounds` is, if it is."""
    if isinstance(bounds, Bounds) and np.size(bounds.lb) == np.size(bounds.ub) == 1:
        return np.ravel(bounds.lb)[0], np.ravel(bounds.ub)[0]
    is_pair = isinstance(bounds, tuple | list) and len(bounds) == 2
    if is_pair and all(isinstance(limit, numbers.Real | None) for limit in bounds):
        return bounds[0], bounds[1]
    return None


def _nearest_to_one(pair: Any) -> float:
    low, high = np.array(possible_values(pair), dtype=float).reshape(-1, 2).T  # None becomes NaN
    return float(np.fmin(np.fmax(1.0, low.max()), high.min()))


def _require_known(argument: str, given: Mapping[str, Any], names: list[str]) -> None:
    for name in given:
        if name not in names:
            raise ValueError(
                f"{argument} names {name!r}, but the model's parameters are {', '.join(names)}"
                + checks.suggestion(name, names)
            )
