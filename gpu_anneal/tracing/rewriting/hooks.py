"""The functions that rewritten code calls. `syntax.py` shows where the calls are inserted."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from gpu_anneal.tracing.context import Site
from gpu_anneal.tracing.control_flow.branches import (
    FunctionRegion,
    LoopRegion,
    arms,
    conditional,
    is_growing,
    logical_not,
    short_circuit_and,
    short_circuit_or,
)
from gpu_anneal.tracing.control_flow.handlers import try_body
from gpu_anneal.tracing.control_flow.merging import is_numeric, merge, require_merged, resolve
from gpu_anneal.tracing.control_flow.open_loops import WhileLoop, loop_items
from gpu_anneal.tracing.recording import ALWAYS, Slot, TraceSignal, current, refuse
from gpu_anneal.tracing.rules.arrays import join_by_index
from gpu_anneal.tracing.rules.data_frames import writable_frame
from gpu_anneal.tracing.rules.output import formatted
from gpu_anneal.tracing.values.aliases import before_change, link_aliases
from gpu_anneal.tracing.values.conversion import (
    SEQUENCES,
    as_array,
    is_frame,
    is_symbolic,
    lift,
    shadowed,
    writable,
)
from gpu_anneal.tracing.values.stand_in import BOOL, FLOAT, Array, StandIn, Symbolic

from .calls import is_user_function, traced_callable

# Hooks that are defined elsewhere.
__all__ = [
    "FunctionRegion",
    "LoopRegion",
    "TraceSignal",
    "WhileLoop",
    "arms",
    "formatted",
    "logical_not",
    "loop_items",
    "resolve",
    "short_circuit_and",
    "short_circuit_or",
    "try_body",
]

_MISSING = object()


def attribute(owner: Any, name: str) -> Any:
    """The expression `owner.name`, which also traces the user's properties."""
    if isinstance(owner, ModuleType | Symbolic):
        return shadowed(getattr(owner, name))
    current().context.keys_read.add(name)
    described = getattr(type(owner), name, None)
    if type(described) is property:
        return resolve(traced_callable(described.fget)(owner))
    return resolve(getattr(owner, name))


def arithmetic(name: str, left: Any, right: Any) -> Any:
    """The binary operator `name` of the module `operator`, such as "add".

    Four cases need it: `%` on a string, a list of stand-ins next to an array, `@` with a DataFrame,
    and operators that the user's own classes define.
    """
    if name == "mod" and isinstance(left, str):
        return formatted(operator.mod, left, right)
    if isinstance(left, SEQUENCES) != isinstance(right, SEQUENCES):
        if hasattr(left, "__array_ufunc__") or hasattr(right, "__array_ufunc__"):
            left, right = (lift(side) if is_symbolic(side) else side for side in (left, right))
    elif name == "matmul" and is_frame(left) and is_symbolic(right):
        # pandas defers to us in every other operator.
        return right.__rmatmul__(left)
    elif (method := _own_operator(left, name)) is not None:
        result = traced_callable(method)(left, right)
        if result is not NotImplemented:
            return result
    return getattr(operator, name)(left, right)


def _own_operator(left: Any, name: str) -> Callable[..., Any] | None:
    """The method by which a class of the user's implements an operator, if it does."""
    if isinstance(left, Symbolic | float | int | np.ndarray):
        return None
    method = getattr(type(left), f"__{name}__", None)
    return method if is_user_function(method) else None


def before_update(value: Any) -> Any:
    """Return the object on which an in-place change, such as `value += ...`, should act.

    Inside a branch, a NumPy array gives way to a stand-in, so that the change applies in that arm
    only. Other mutable objects from outside the branch make it fork.
    """
    value = resolve(value)
    if type(value) is np.ndarray:
        before_change(value)
        return value if current().guard is ALWAYS else writable(value)
    if not isinstance(value, Symbolic | int | float | complex | np.generic | tuple | str):
        before_change(value)
        current().require_unguarded(value)
    return value


def before_outer_assignment() -> None:
    """Prepare for an assignment to a `global` or `nonlocal` variable.

    Such variables are not merged, so inside a branch the trace restarts with that branch forked.
    """
    current().require_unguarded()


def note_container(container: Any) -> Any:
    """Record that a list or dict was created in the running arm, and return it.

    The other arm cannot see it, so this one may change it freely.
    """
    return current().note_creation(container)


def match_subject(value: Any) -> Any:
    """Return the subject of a `match`, or refuse it if it depends on the variables.

    Only a `match` whose patterns test type or identity calls this: a stand-in would fail those
    tests.
    """
    if is_symbolic(value):
        refuse("this `match` on a value", "use `if`")
    return value


def identity_operand(value: Any) -> Any:
    """The left side of `is True` or `is False`, as a real `bool` if it stands for one."""
    if not isinstance(value, StandIn):
        return value
    current().require_fork(value.bool_site)
    condition = value.python_condition
    if value.dtype is BOOL and condition is not None and current().decide(condition):
        return bool(value)
    return value


def is_same(left: Any, right: Any) -> bool:
    """The expression `left is right`. It is refused for numbers, as merging makes new objects."""
    if left is not right and is_numeric(left) and is_numeric(right) and is_symbolic((left, right)):
        refuse("`is` between numbers or arrays", "compare them with == or np.isnan")
    return left is right


class Items:
    """A wrapper for reading `owner[key]`, which works even if only the key is a stand-in."""

    __slots__ = ("owner",)

    def __init__(self, owner: Any):
        self.owner = owner

    def __getitem__(self, key: Any) -> Any:
        owner = self.owner
        if isinstance(owner, StandIn):
            return as_array(owner)[key]
        if type(key) is str:
            current().context.keys_read.add(key)
        if type(key) is int or not is_symbolic(key):
            if isinstance(owner, defaultdict) and key not in owner:
                # Reading it adds the key.
                before_update(owner)
            return resolve(owner[key])
        if owner is np.r_ or owner is np.c_:
            return join_by_index(owner, key)
        if isinstance(owner, dict) and isinstance(key, StandIn):
            key = _position_of_key(owner, key)
            owner = list(owner.values())
        picked, items = as_array(owner)[key], owner if isinstance(owner, SEQUENCES) else [owner]
        if type(picked) is StandIn and isinstance(owner, SEQUENCES) and isinstance(key, StandIn):
            return _with_types_of_items(picked, owner, key)
        if isinstance(picked, Array) and not np.shape(key[0] if isinstance(key, tuple) else key):
            # Python would give the item itself, and NumPy a view.
            link_aliases(picked, items, Items)
        return picked


def _position_of_key(table: dict[Any, Any], key: StandIn) -> Any:
    """The position in a dictionary of a numeric key that depends on the variables."""
    found = key == np.array(list(table), float)
    current().raises((KeyError,), ~found.any().truth)
    return found.argmax()


def _with_types_of_items(picked: StandIn, items: Sequence[Any], index: StandIn) -> Any:
    """Give `picked`, the stand-in for `items[index]`, the type that the item has.

    Indexing went through an array, which promoted all items to one type. If their own types differ
    and later code depends on that, the function is traced once for each index.
    """
    site, recording = _with_types_of_items, current()
    numbers = [lift(item) for item in items]
    picked.is_python = all(number.is_python for number in numbers)
    if len({(n.dtype, n.narrow_type, n.int_site, n.bool_site) for n in numbers}) == 1:
        return picked
    if recording.forks_at(site):
        return next((n for k, n in enumerate(items[:-1]) if index % len(items) == k), items[-1])
    if picked.dtype is FLOAT:
        picked.int_site = site if any(n.dtype is not FLOAT or n.int_site for n in numbers) else None
    if any(n.dtype is BOOL or n.bool_site for n in numbers):
        picked.bool_site = site
    if narrow_types := [n.narrow_type for n in numbers if n.narrow_type]:
        picked.narrow_type, picked.narrow_site = narrow_types[0], site
    return picked


class Target:
    """A wrapper for assigning to, or deleting, an item or an attribute of `owner`."""

    __slots__ = ("owner",)

    def __init__(self, owner: Any):
        object.__setattr__(self, "owner", owner)

    def __getitem__(self, key: Any) -> Any:
        return before_update(Items(_owner(self))[key])

    def __getattribute__(self, name: str) -> Any:
        return before_update(getattr(_owner(self), name))

    def __setitem__(self, key: Any, value: Any) -> None:
        owner = _owner(self)
        if is_frame(owner) and not isinstance(owner, Symbolic) and is_symbolic(value):
            owner = writable_frame(owner)
        if type(owner) is np.ndarray and (
            is_symbolic((key, value)) or current().guard is not ALWAYS
        ):
            before_change(owner)
            owner = writable(owner)
        elif not isinstance(owner, Array):
            indexed = isinstance(owner, list) and isinstance(key, int) and not is_growing(owner)
            present = indexed or (isinstance(owner, dict) and key in owner)
            if present:
                _note_write(owner, key, operator.getitem, operator.setitem)
            value = _guarded(owner, value, owner[key] if present else _MISSING)
        owner[key] = value

    def __setattr__(self, name: str, value: Any) -> None:
        owner = _owner(self)
        if isinstance(owner, Symbolic):
            refuse(f"assignment to the array attribute .{name}", "make a new array")
        stored = vars(owner).get(name, _MISSING) if hasattr(owner, "__dict__") else _MISSING
        if stored is not _MISSING:
            _note_write(owner, name, getattr, setattr)
        setattr(owner, name, _guarded(owner, value, stored))

    def __delitem__(self, key: Any) -> None:
        del before_update(_owner(self))[key]

    def __delattr__(self, name: str) -> None:
        delattr(before_update(_owner(self)), name)


def _owner(target: Target) -> Any:
    return object.__getattribute__(target, "owner")


def _note_write(owner: Any, key: Any, read: Any, write: Any) -> None:
    if (recording := current()).journals:
        slot = Slot(partial(read, owner, key), partial(write, owner, key))
        recording.note_write((id(owner), key), slot)


def _guarded(owner: Any, value: Any, old: Any) -> Any:
    """Return the value to store in an item or attribute of `owner` that now holds `old`.

    It is `value`, or, if `owner` comes from outside the running branch, `value if guard else old`.
    """
    before_change(owner)
    recording = current()
    if type(owner).__module__.startswith(("pandas", "scipy", "numpy")) and is_symbolic(value):
        refuse(f"assignment into a {type(owner).__name__}", "use a NumPy array of floats")
    if recording.may_change(owner):
        return value
    return require_merged(merge(recording.guard, value, old, recording.site))


def filtered_sum(function: Any, terms: Iterable[tuple[Any, Callable[[], Any]]], site: Site) -> Any:
    """Trace `sum(term for ... if test)`, with zero for each term whose test is false.

    `terms` pairs each test with a callable that computes its term. `function` is whatever the
    user's code calls by the name `sum`.
    """
    kept = []
    for test, term in terms:
        if isinstance(test, Symbolic) and function in (sum, np.sum):
            kept.append(conditional(test, term, int, site))
        elif test:
            kept.append(term())
    return traced_callable(function)(kept)
