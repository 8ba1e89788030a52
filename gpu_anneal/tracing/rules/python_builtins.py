"""Rules for Python's built-in functions, such as `sum`, `min`, `any` and `isinstance`."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Iterable
from functools import partial, reduce
from typing import Any

import numpy as np

from gpu_anneal.tracing.control_flow.merging import merge, merge_type_facts
from gpu_anneal.tracing.control_flow.open_loops import OpenRange
from gpu_anneal.tracing.errors import USE_ARRAYS
from gpu_anneal.tracing.external_float import ExternalFloat
from gpu_anneal.tracing.recording import Unmerged, current, refuse
from gpu_anneal.tracing.rolling.chains import first_extreme
from gpu_anneal.tracing.values.complex_powers import note_made_real
from gpu_anneal.tracing.values.conversion import (
    SEQUENCES,
    as_scalar,
    current_items,
    is_frame,
    is_symbolic,
    lift,
    refuse_variable_length,
    shadowed,
)
from gpu_anneal.tracing.values.samples import Samples
from gpu_anneal.tracing.values.selection import Selection
from gpu_anneal.tracing.values.stand_in import (
    RULES,
    UNCONDITIONAL_RULES,
    Array,
    StandIn,
    Symbolic,
    as_python_number,
    rule,
    wrap,
)
from gpu_anneal.tracing.values.text import TEXT, Text

from .ufuncs import pick


@rule(bool)
def _bool(value: Any) -> StandIn:
    return as_python_number(wrap(as_scalar(value).truth))


def _items(iterable: Iterable[Any]) -> Any:
    """A symbolic iterable as it is, and any other as a list of its items."""
    iterable = shadowed(iterable)
    return iterable if isinstance(iterable, Symbolic) else [shadowed(item) for item in iterable]


def _along_first_axis(function: Any, items: Any) -> Any:
    """Apply a NumPy reduction along the axis over which Python would iterate."""
    if isinstance(items, Selection):
        if items.whole.shape != items.mask.shape or items.whole.labels is not None:
            refuse_variable_length()
        return function(items)
    # As a plain array, since Python does not skip NaN as pandas does.
    return function(RULES[np.asarray](items), 0)


def _sum(iterable: Any, /, start: Any = 0) -> Any:
    if isinstance(items := _items(iterable), Symbolic):
        return start + _along_first_axis(np.sum, items)
    return sum(items, start)


def _extreme(function: Any, *arguments: Any, key: Any = None, **options: Any) -> Any:
    """The rule for `min` and `max`, which keep the first item unless a later one beats it."""
    items = _items(arguments[0] if len(arguments) == 1 else arguments)
    if isinstance(items, Array) and items.ndim == 1 and key is None:
        extreme = wrap(first_extreme(function is min, items.node), dtype=items.dtype)
        extreme.narrow_type = items.narrow_type
        return extreme
    items = list(items)
    keys = items if key is None else list(map(key, items))
    by_sequence = any(isinstance(item, SEQUENCES) for item in keys)
    if not is_symbolic(keys) or by_sequence or current().forks_at(function):
        return function(items, key=key, **options)
    best, best_key = items[0], as_scalar(keys[0])
    for item, challenger in zip(items[1:], map(as_scalar, keys[1:]), strict=True):
        beats = challenger < best_key if function is min else challenger > best_key
        previous, best_key = best_key, pick(beats.truth, challenger, best_key)
        merge_type_facts(best_key, beats.truth, challenger, previous, function)
        best = best_key if key is None else merge(beats.truth, item, best, function)
        if isinstance(best, Unmerged):
            return function(items, key=key)
    return best


def _quantifier(function: Any, iterable: Any) -> Any:
    """The rule for `any` and `all`."""
    if isinstance(iterable := shadowed(iterable), Symbolic):
        return _bool(_along_first_axis(np.any if function is any else np.all, iterable))
    decisive, tests, recording = function is any, [], current()
    guard = recording.guard
    try:
        for item in iterable:
            if isinstance(item, Symbolic):
                tests.append(as_scalar(item).truth)
                # Python computes the next item only if this one has not decided.
                recording.guard &= ~tests[-1] if decisive else tests[-1]
            elif bool(item) is decisive:
                return decisive
    finally:
        recording.guard = guard
    joined = operator.or_ if decisive else operator.and_
    return _bool(wrap(reduce(joined, tests))) if tests else not decisive


def _sorted(iterable: Any, /, *, key: Any = None, reverse: bool = False) -> list[Any]:
    items = list(_items(iterable))
    if key is not None or not is_symbolic(items) or any(isinstance(i, SEQUENCES) for i in items):
        return sorted(items, key=key, reverse=reverse)
    values: Any = lift([as_scalar(item) for item in items])
    # Python's order is arbitrary once there is a NaN.
    current().raises((), np.isnan(values).any().truth)
    return list(np.sort(values)[:: -1 if reverse else 1])


def _iterating(function: Any, /, *iterables: Any, **options: Any) -> Any:
    """The rule for `zip` and `enumerate`, which must see later assignments into an array."""
    return function(*map(current_items, iterables), **options)


def _example_value(value: Any) -> Any:
    """A real value of the type that `value` stands for."""
    if not isinstance(value, Symbolic):
        return float(value) if type(value) is ExternalFloat else value
    if value is TEXT:
        return ""
    if isinstance(value, Text):
        value.refuse()
    if not isinstance(value, StandIn) or isinstance(value, Array):
        if is_frame(value) or getattr(value, "labels", None) is not None:
            refuse("the type of a pandas object", USE_ARRAYS)
        return np.empty(0)
    number = (value.narrow_type or value.dtype).type(0)
    return number.item() if value.is_python else number


def _type_query(question: Any, value: Any, *arguments: Any) -> Any:
    """The rule for `isinstance`, `hasattr` and `type`, one of which is `question`.

    It answers for the real value that a stand-in replaces. If the answer differs between the arms
    of an earlier branch, that branch is forked.
    """
    answer = question(_example_value(value), *arguments)
    perhaps_int = type(value) is StandIn and value.int_site is not None
    if perhaps_int and question(0, *arguments) != answer:
        current().require_fork(value.int_site)
    if type(value) is StandIn:
        note_made_real(value)
        current().require_fork(value.narrow_site)
        if any(question(boolean, *arguments) != answer for boolean in (False, np.False_)):
            current().require_fork(value.bool_site)
        if value.python_where is not None:
            as_python = question(value.dtype.type(0).item(), *arguments)
            if as_python != answer and current().decide(value.python_where):
                return as_python
    return answer


def _from_iterator(iterable: Any, *settings: Any, **options: Any) -> Any:
    items = list(iterable)
    return (RULES[np.fromiter] if is_symbolic(items) else np.fromiter)(items, *settings, **options)


def _refuse_raising_mode(function: Any, *arguments: Any, **options: Any) -> Any:
    """The rule for `np.errstate` and its like, which may not turn warnings into errors."""
    if any(item in ("raise", "call", "error") for item in (*arguments, *options.values())):
        refuse("floating-point errors that raise", "let them give NaN, which counts as no value")
    return function(*arguments, **options)


RULES.update({abs: operator.abs, pow: operator.pow, range: OpenRange.of})
UNCONDITIONAL_RULES.update(
    {
        len: lambda sized: sized.length() if isinstance(sized, Selection | Samples) else len(sized),
        sum: _sum,
        min: partial(_extreme, min),
        max: partial(_extreme, max),
        any: partial(_quantifier, any),
        all: partial(_quantifier, all),
        sorted: _sorted,
        zip: partial(_iterating, zip),
        enumerate: partial(_iterating, enumerate),
        isinstance: partial(_type_query, isinstance),
        hasattr: partial(_type_query, hasattr),
        type: partial(_type_query, type),
        np.fromiter: _from_iterator,
    }
)
for _function in (np.errstate, np.seterr, warnings.simplefilter, warnings.filterwarnings):
    UNCONDITIONAL_RULES[_function] = partial(_refuse_raising_mode, _function)
