"""A record of all the user's objects that a function can reach, to find and undo changes."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from gpu_anneal.calling import is_library
from gpu_anneal.tracing.external_float import ExternalFloat
from gpu_anneal.tracing.rewriting.numba_functions import dispatcher_of
from gpu_anneal.tracing.rewriting.source import nested_code
from gpu_anneal.tracing.values.memory import owner_of

from .holders import ABSENT, Contents, Globals, Holder, differing, holder_of

_IMMUTABLE_TYPES = frozenset(
    {int, float, complex, bool, str, bytes, type(None), np.float64, np.int64}
)
# These keep the search short next to large objects.
_MAX_OBJECTS = 50_000
_LARGEST_WATCHED_ARRAY = 100_000

Named = Iterator[tuple[str, Any]]


class Change(NamedTuple):
    """An entry of a holder whose value is no longer the one in the snapshot."""

    holder: Holder
    key: Any
    before: Any
    after: Any

    @property
    def name(self) -> str:
        """The entry as the user would write it, such as `self.calls`."""
        return self.holder.describe(self.key)

    @property
    def slot(self) -> tuple[int, Any]:
        """A key that identifies the entry across snapshots."""
        return id(self.holder.owner), self.key


class WatchedArray(NamedTuple):
    """An array in a snapshot. `contents` are its bytes, or None if it is too large to copy."""

    name: str
    array: np.ndarray
    contents: bytes | None


class Snapshot:
    """The present contents of every object that can be reached from the named `roots`."""

    def __init__(self, roots: dict[str, Any]):
        self.contents: list[tuple[Holder, Contents]] = []
        # By the id of the array that owns the memory.
        self.arrays: dict[int, WatchedArray] = {}
        self.external_floats: dict[int, ExternalFloat] = {}
        self.iterators: set[int] = set()
        # Holding the objects keeps their ids theirs.
        self._seen: dict[int, Any] = {}
        self._note_floats(roots.values())
        waiting = deque(roots.items())
        while waiting and len(self._seen) < _MAX_OBJECTS:
            name, item = waiting.popleft()
            if id(item) not in self._seen:
                self._seen[id(item)] = item
                waiting.extend(self._visit(name, item))

    def _visit(self, name: str, item: Any) -> Named:
        """Record one object, and yield the named objects that it refers to."""
        # `isinstance` would ask the object for its `__class__`, which a proxy may fail to give.
        cls = type(item)
        kind = item if issubclass(cls, type) else cls
        if hasattr(cls, "__next__"):
            self.iterators.add(id(item))
        if cls is np.ndarray:
            contents = item.tobytes() if item.size <= _LARGEST_WATCHED_ARRAY else None
            self.arrays[id(owner_of(item))] = WatchedArray(name, item, contents)
        elif issubclass(cls, tuple):
            self._note_floats(item)
            yield from ((name, value) for value in item if type(value) not in _IMMUTABLE_TYPES)
        elif issubclass(cls, partial):
            yield from ((name, part) for part in (item.func, item.args, item.keywords))
        elif issubclass(cls, MethodType):
            yield from (("self", item.__self__), (name, item.__func__))
        elif issubclass(cls, staticmethod | classmethod | property | np.vectorize):
            yield from ((name, getattr(item, k, None)) for k in ("__func__", "fget", "pyfunc"))
        elif (dispatcher := dispatcher_of(item)) is not None:
            yield name, dispatcher.py_func
        elif issubclass(cls, FunctionType):
            if not is_library(item.__code__.co_filename):
                yield from self._visit_function(item)
        elif issubclass(cls, dict | list | deque | set | CellType | SimpleNamespace):
            yield from self._watch(holder_of(item, name))
        elif _is_user_module(sys.modules.get(kind.__module__)):
            yield from self._watch(Holder(item, kind.__name__ if item is kind else name))
            yield from ((name, base) for base in kind.__mro__)

    def _visit_function(self, function: FunctionType) -> Named:
        """Record a function's attributes and the globals that it names.

        Yields (name, object) for these, its closure cells and its defaults, to be visited next.
        """
        code = function.__code__
        names = {name for inner in nested_code(code) for name in inner.co_names}
        imported = (sys.modules[name] for name in names & sys.modules.keys())
        scopes = [function.__globals__, *map(vars, filter(_is_user_module, imported))]
        for scope in scopes:
            used = Globals(scope, names)
            self.contents.append((used, contents := used.read()))
            for name, value in contents.items():
                if not issubclass(type(value), ModuleType):
                    yield name, value
                elif _is_user_module(value) and not any(vars(value) is known for known in scopes):
                    scopes.append(value.__dict__)
        yield from zip(code.co_freevars, function.__closure__ or (), strict=True)
        defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        yield from (("a default argument", value) for value in defaults)
        yield from self._watch(Holder(function, function.__name__))

    def _watch(self, holder: Holder) -> Named:
        """Record a holder's contents, and return the named objects among them."""
        self.contents.append((holder, contents := holder.read()))
        self._note_floats(contents.values())
        return (
            (holder.describe(k), v) for k, v in contents.items() if type(v) not in _IMMUTABLE_TYPES
        )

    def _note_floats(self, values: Iterable[Any]) -> None:
        self.external_floats |= {
            id(value): ExternalFloat(value) for value in values if type(value) is float
        }

    def changes(self) -> list[Change]:
        """The entries that have been assigned, added or deleted since the snapshot."""
        found = {}
        for holder, before in self.contents:
            after = holder.read()
            for key in differing(before, after):
                change = Change(holder, key, before.get(key, ABSENT), after.get(key, ABSENT))
                found[change.slot] = change
        return list(found.values())

    def changed_arrays(self) -> set[int]:
        """The keys in `arrays` of those whose elements have changed."""
        watched = self.arrays.items()
        return {k for k, (_, array, held) in watched if held and held != array.tobytes()}

    def restore(self) -> None:
        """Undo the `changes`."""
        for holder, before in self.contents:
            if differing(before, holder.read()):
                holder.restore(before)


def _is_user_module(module: ModuleType | None) -> bool:
    """Whether a module comes from outside Python and the numerical libraries."""
    if module is None or module.__name__ == "__main__":
        return True
    filename = vars(module).get("__file__")
    # Numba's own state changes whenever it compiles.
    is_numba = module.__name__.partition(".")[0] == "numba"
    return filename is not None and not is_library(filename) and not is_numba
