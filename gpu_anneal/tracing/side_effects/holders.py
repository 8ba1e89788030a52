"""Holders: one dictionary-like interface to attributes, containers, closures and globals."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Iterable
from types import CellType, MemberDescriptorType
from typing import Any

ABSENT = object()
Contents = dict[Any, Any]


def differing(before: Contents, after: Contents) -> list[Any]:
    """The keys that were added, removed or bound to another object."""
    return [key for key in before | after if before.get(key, ABSENT) is not after.get(key, ABSENT)]


class Holder:
    """An adapter that reads and writes the attributes of `owner` as keys and values.

    Subclasses do the same for containers, closure cells and globals. `name` is what messages call
    the object.
    """

    def __init__(self, owner: Any, name: str):
        self.owner, self.name = owner, name

    def read(self) -> Contents:
        """A copy of the present keys and values."""
        # This goes around `__getattr__` and `__getattribute__`, which may do anything.
        found = {}
        with contextlib.suppress(AttributeError):
            found.update(self._base().__getattribute__(self.owner, "__dict__"))
        for cls in type(self.owner).__mro__:
            for name, member in vars(cls).items() if "__slots__" in vars(cls) else ():
                if isinstance(member, MemberDescriptorType):
                    with contextlib.suppress(AttributeError):
                        found[name] = member.__get__(self.owner)
        return found

    def _base(self) -> Any:
        return type if issubclass(type(self.owner), type) else object

    def write(self, key: Any, value: Any) -> None:
        """Set one entry, or delete it if `value` is `ABSENT`."""
        base = self._base()
        if value is ABSENT:
            base.__delattr__(self.owner, key)
        else:
            base.__setattr__(self.owner, key, value)

    def restore(self, contents: Contents) -> None:
        """Make the entries those of an earlier `read`."""
        for key in differing(contents, self.read()):
            self.write(key, contents.get(key, ABSENT))

    def describe(self, key: Any) -> str:
        """An entry as the user would write it."""
        return f"{self.name}.{key}"


class Cell(Holder):
    """The one variable in a closure cell."""

    def read(self) -> Contents:
        try:
            return {"cell_contents": self.owner.cell_contents}
        except ValueError:
            return {}

    def describe(self, key: Any) -> str:
        return self.name


class Mapping(Holder):
    """The entries of a dictionary."""

    def read(self) -> Contents:
        return dict(self.owner)

    def write(self, key: Any, value: Any) -> None:
        if value is ABSENT:
            del self.owner[key]
        else:
            self.owner[key] = value

    def describe(self, key: Any) -> str:
        return f"{self.name}[{key!r}]" if type(key) is str else self.name


class Globals(Mapping):
    """The global variables of a module that a function names."""

    def __init__(self, scope: dict[str, Any], names: Iterable[str]):
        super().__init__(scope, "")
        self.names = sorted(names)

    def read(self) -> Contents:
        return {name: self.owner[name] for name in self.names if name in self.owner}

    def describe(self, key: Any) -> str:
        return key


class Collection(Mapping):
    """The items of a list, deque or set, keyed by their positions."""

    def read(self) -> Contents:
        return dict(enumerate(self.owner))

    def restore(self, contents: Contents) -> None:
        self.owner.clear()
        refill = self.owner.update if isinstance(self.owner, set) else self.owner.extend
        refill(contents.values())


def holder_of(owner: Any, name: str) -> Holder:
    """The kind of holder that fits an object."""
    if isinstance(owner, list | deque | set):
        return Collection(owner, name)
    if isinstance(owner, dict):
        return Mapping(owner, name)
    return (Cell if isinstance(owner, CellType) else Holder)(owner, name)
