"""Merging the two values that a variable has after the two arms of a branch."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpu_anneal.graph.node import Node, constant, where
from gpu_anneal.graph.operations import Op
from gpu_anneal.tracing.context import Site
from gpu_anneal.tracing.external_float import PYTHON_NUMBERS
from gpu_anneal.tracing.recording import ALWAYS, NEVER, Unmergeable, Unmerged, current, refuse
from gpu_anneal.tracing.values.aliases import link_aliases
from gpu_anneal.tracing.values.conversion import common_dtype, lift, parts_as, shadowed
from gpu_anneal.tracing.values.stand_in import BOOL, FLOAT, Array, StandIn, wrap

from .stale import before_reading

# How many additions back `choose` looks for a total that both arms share.
_MAX_TERMS = 8
UNBOUND = object()


class MaybeUnbound(NamedTuple):
    """A variable that only some arms assign. Reading it raises where `unbound` holds."""

    value: Any
    unbound: Node


def merge_variable(test: Node, first: Any, second: Any, site: Site) -> Any:
    """`merge` for a local variable, which an arm may have left unassigned."""
    if first is second or not any(v is UNBOUND or type(v) is MaybeUnbound for v in (first, second)):
        return merge(test, first, second, site)
    (a, lacks_a), (b, lacks_b) = map(_with_unbound, (first, second))
    value = b if a is UNBOUND else a if b is UNBOUND else merge(test, a, b, site)
    return MaybeUnbound(value, where(test, lacks_a, lacks_b))


def _with_unbound(value: Any) -> tuple[Any, Node]:
    return value if type(value) is MaybeUnbound else (value, ALWAYS if value is UNBOUND else NEVER)


def merge(test: Node, first: Any, second: Any, site: Site) -> Any:
    """Combine the values from the two arms of a branch into `first if test else second`.

    Numbers and arrays become a `where`, and lists, tuples and dicts are merged item by item. Values
    that differ in another way, such as in shape, give an `Unmerged` for the branch at `site`.
    """
    if first is second:
        return first
    first, second = shadowed(first), shadowed(second)
    if type(first) is type(second) is Array and first.memory() == second.memory():
        return first
    if is_numeric(first) and is_numeric(second):
        return _merge_numbers(test, first, second, site)
    for value in (first, second):
        if isinstance(value, Unmerged):
            return value
    if type(first) is not type(second):
        return Unmerged(site)
    if type(first) is str and first == second:
        return first
    if type(first) is dict and list(first) == list(second):
        values = merge(test, tuple(first.values()), tuple(second.values()), site)
        if isinstance(values, Unmerged):
            return values
        merged: Any = dict(zip(first, values, strict=True))
    elif isinstance(first, list | tuple) and len(first) == len(second):
        items = [merge(test, *pair, site) for pair in zip(first, second, strict=True)]
        build = getattr(first, "_make", type(first) if type(first) in (list, tuple) else None)
        if build is None or any(isinstance(item, Unmerged) for item in items):
            return Unmerged(site)
        merged = build(items)
    else:
        return Unmerged(site)
    if not isinstance(merged, tuple):
        link_aliases(merged, (first, second), site)
    return merged


_NEED_RESOLVING = frozenset({float, np.ndarray, np.flatiter, Unmerged, MaybeUnbound})


def resolve(value: Any) -> Any:
    """Return what traced code should see when it reads `value` from a variable or an object.

    A float from outside the function becomes an `ExternalFloat`, and an array or data frame that
    was assigned stand-ins gives way to its traced copy. Reading a value that could not be merged
    restarts the trace with its branch forked.
    """
    if current().stale:
        before_reading(value)
    if type(value) not in _NEED_RESOLVING:
        if hasattr(type(value), "__next__"):
            _before_advancing(value)
        elif type(value).__name__ == "DataFrame":
            return current().traced_frames.get(id(value), (None, value))[1]
        return value
    if type(value) is float:
        return current().context.external_floats.get(id(value), value)
    if type(value) is MaybeUnbound:
        current().raises((UnboundLocalError,), value.unbound)
        return resolve(value.value)
    if type(value) is np.flatiter:
        _before_advancing(value)
    return shadowed(require_merged(value))


def _before_advancing(iterator: Any) -> None:
    """Check that traced code may take items from an iterator."""
    recording = current()
    if id(iterator) in recording.context.outer_iterators:
        refuse("an iterator that keeps its place from call to call", "use a list or an array")
    # One arm would take the items that the other needs.
    recording.require_unguarded(iterator)


def require_merged(value: Any) -> Any:
    """Return `value`, or, if it is `Unmerged`, restart the trace with its branch forked."""
    if type(value) is Unmerged:
        current().interrupt(Unmergeable(value.site))
    return value


def is_numeric(value: Any) -> bool:
    """Whether a value is a number or an array of numbers, real or stand-in."""
    if isinstance(value, StandIn):
        return value.labels is None
    if type(value) is np.ndarray or isinstance(value, np.generic):
        return value.dtype.kind in "biufc"
    return type(value) in PYTHON_NUMBERS


def _merge_numbers(test: Node, first: Any, second: Any, site: Site) -> Any:
    if type(first) is type(second) in (bool, int, float) and repr(first) == repr(second):
        return first
    a, b = lift(first), lift(second)
    if a.shape != b.shape or (a.shape and a.dtype is not b.dtype) or _differ_in_width(a, b):
        return Unmerged(site)
    dtype = common_dtype([a, b])
    pairs = zip(parts_as(a, dtype), parts_as(b, dtype), strict=True)
    merged = wrap(*(choose(test, *pair) for pair in pairs), dtype=dtype)
    merge_type_facts(merged, test, a, b, site)
    if isinstance(merged, Array):
        link_aliases(merged, (first, second), site)
    return merged


def _differ_in_width(first: StandIn, second: StandIn) -> bool:
    """Whether two arrays have different NumPy types, such as float32 and float64."""
    return bool(first.shape) and first.narrow_type != second.narrow_type


def merge_type_facts(
    chosen: StandIn, test: Node, first: StandIn, second: StandIn, site: Site
) -> None:
    """Set the type attributes of `chosen`, the stand-in for `first if test else second`.

    Where the two differ in type, such as an int and a float, `chosen` remembers the branch `site`,
    so that it can be forked if later code depends on the exact type.
    """
    chosen.is_python = first.is_python and second.is_python
    if not chosen.is_python:
        chosen.python_where = _python_where(test, first.python_condition, second.python_condition)
    chosen.narrow_type = first.narrow_type or second.narrow_type
    same_width = first.narrow_type == second.narrow_type
    chosen.narrow_site = (first.narrow_site or second.narrow_site) if same_width else site
    if chosen.dtype is FLOAT:
        alike = first.dtype is second.dtype
        chosen.int_site = (first.int_site or second.int_site) if alike else site
    if chosen.dtype is not BOOL:
        has_boolean = first.dtype is BOOL or second.dtype is BOOL
        chosen.bool_site = site if has_boolean else first.bool_site or second.bool_site


def _python_where(test: Node, first: Node | None, second: Node | None) -> Node | None:
    """The condition under which a merged value is a Python number. None stands for never."""
    if first is None:
        return None if second is None else second & ~test
    return first & test if second is None else where(test, first, second)


def choose(test: Node, first: Node, second: Node) -> Node:
    """`where(test, first, second)`, with a total that both arms add to factored out.

    So `if test: total += term` in a loop stays a plain sum, which can be rolled.
    """
    added = dict(_as_sums(second))
    for base, terms in _as_sums(first):
        if base in added and first is not second and base.shape == first.shape == second.shape:
            return base + where(test, _total(terms), _total(added[base]))
    return where(test, first, second)


def _as_sums(node: Node) -> list[tuple[Node, tuple[Node, ...]]]:
    """List the ways to split a sum into a first part and the additions that follow it.

    Each is a pair of the first part and the nodes that add to it or subtract from it, in order.
    """
    ways: list[tuple[Node, tuple[Node, ...]]] = [(node, ())]
    while node.op in (Op.ADD, Op.SUBTRACT) and len(ways) <= _MAX_TERMS:
        ways.append((node.sources[0], (node, *ways[-1][1])))
        node = node.sources[0]
    # Several terms are regrouped, which only a long sum makes worth the change in rounding.
    return [way for way in ways if len(way[1]) < 2 or way[0].op in (Op.ADD, Op.SUBTRACT)]


def _total(steps: tuple[Node, ...]) -> Node:
    """The sum of the terms that these additions and subtractions contribute."""
    total = constant(0.0)
    for step in steps:
        total = total + step.sources[1] if step.op == Op.ADD else total - step.sources[1]
    return total
