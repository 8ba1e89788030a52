"""Tracking of copies that the tracer makes where Python would share one object.

After `a = b if test else c`, the traced `a` is a new array, whereas Python's is `b` or `c` itself.
The difference shows only if one of them is changed while another is still alive. So such objects
form an *alias group*, and a change to a member forks the branch that made the copy.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from gpu_anneal.tracing.context import Site, reference_to
from gpu_anneal.tracing.recording import Unmergeable, current

from .memory import owner_of
from .stand_in import Array


class Alias(NamedTuple):
    """A member of an alias group."""

    reference: Callable[[], Any]
    # The branch that made it, if it is a copy.
    site: Site | None


def link_aliases(copy: Any, originals: Sequence[Any], site: Site) -> None:
    """Put a copy, its originals and their own aliases into one group."""
    recording = current()
    if recording.deferred_aliases is not None:
        recording.deferred_aliases.append((copy, originals, site))
        return
    group = {id(merged := storage_of(copy)): Alias(reference_to(merged), site)}
    recording.alias_groups[id(merged)] = group
    for original in map(storage_of, originals):
        other = _group_of(original) or {id(original): Alias(reference_to(original), None)}
        recording.alias_groups[id(original)] = other
        if other is not group:
            smaller, group = sorted((other, group), key=len)
            for key, alias in smaller.items():
                if alias.reference() is not None:
                    group[key], recording.alias_groups[key] = alias, group


def _group_of(storage: Any) -> dict[int, Alias]:
    """The alias group of a buffer or an object, by id. It is empty if there is none."""
    group = current().alias_groups.get(id(storage), {})
    return group if id(storage) in group and group[id(storage)].reference() is storage else {}


@contextmanager
def deferring_aliases(aliases: list[Any]) -> Iterator[None]:
    """A context in which calls of `link_aliases` are collected in a list, to be made later.

    It is for merged copies that the running code cannot reach yet.
    """
    recording = current()
    recording.deferred_aliases = aliases
    try:
        yield
    finally:
        recording.deferred_aliases = None


def before_change(target: Any) -> None:
    """Check that `target` can be changed in place without missing one of its aliases.

    If it is in an alias group with another live object, the trace restarts with the branch that
    made the copy forked. Pass None if it is unknown which object will change.
    """
    if (recording := current()).all_attempts:
        recording.note_change(storage_of(target))
    if not (alias_groups := recording.alias_groups):
        return
    groups = alias_groups.values() if target is None else [_group_of(storage_of(target))]
    for group in {id(group): group for group in groups}.values():
        for key in [key for key, alias in group.items() if alias.reference() is None]:
            del group[key]
        sites = [alias.site for alias in group.values() if alias.site is not None]
        if sites and len(group) > 1:
            recording.interrupt(Unmergeable(sites[-1]))


def storage_of(value: Any) -> Any:
    """The object that holds a value's contents, and which its views share."""
    if isinstance(value, Array):
        return value.memory()[0][0]
    if isinstance(value, np.flatiter):
        return owner_of(value.base)
    return owner_of(value) if isinstance(value, np.ndarray) else value
