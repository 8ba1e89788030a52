"""Sweeps: a grid of problems that differ only in their data, and so share one kernel."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from gpu_anneal.graph.node import Node, data
from gpu_anneal.graph.operations import Kind

_NO_BOUNDS = (-math.inf, math.inf)


class Each:
    """An axis of a sweep: an argument that takes each of several values in turn.

    It can replace an item of `args`, `bounds`, `x0` or a setting of the method. Every combination
    of values is a cell, and all cells run together.

    Parameters
    ----------
    values : array_like or dict
        Real numbers, or arrays of one shape, along the first axis. The data of `fit` may also be
        complex, and of unequal length. The `move` and `schedule` of `Classic` take names and
        functions. The keys of a dict are its `labels`.
    name : str, optional
        The name of the axis. Those with the same name move together; different ones form a grid,
        in order of appearance.
    labels : sequence, optional
        A text or number for each value, which stands for it in results, tables and figures.

    Examples
    --------
    >>> minimize(lambda x, a: (x[0] - a) ** 2, [(0, 5)], Each([1, 2, 3])).x.round(6).ravel()
    array([1., 2., 3.])
    """

    def __init__(self, values: Any, name: str | None = None, labels: Iterable[Any] | None = None):
        if name is not None and not isinstance(name, str):
            raise TypeError(f"The name of an Each must be text, not {name!r}")
        if isinstance(values, Mapping):
            values, labels = list(values.values()), values if labels is None else labels
        self.items = _items(values)
        # Where the values were `None`, which is kept as NaN.
        self._is_none: np.ndarray | None = None
        self.holds_choices = _are_choices(self.items)
        if self.holds_choices:
            self.items = self.items.astype(object)
        elif self.is_ragged:
            self.items = [_none_as_nan(item) for item in self.items]
        elif self.items.dtype == object:
            is_none = [item is None for item in self.items.flat]
            self._is_none = np.reshape(is_none, self.items.shape) if any(is_none) else None
            self.items = _none_as_nan(self.items)
        arrays = self.items if self.is_ragged else [self.items]
        if not (self.is_ragged or (self.items.ndim and len(self.items))):
            raise ValueError(f"Each needs a sequence of at least one value, not {values!r}")
        for array in arrays:
            if array.dtype.kind not in "biufc" and not self.holds_choices:
                raise TypeError(f"Each takes numbers or arrays of them, not {array.dtype}")
        self.name = name
        self.labels = None if labels is None else _labels(labels, len(self.items))

    @property
    def is_ragged(self) -> bool:
        """Whether the values differ in shape."""
        return isinstance(self.items, list)

    @property
    def values(self) -> np.ndarray:
        """The values as one real array, which is how a kernel takes them."""
        if self.is_ragged:
            raise ValueError(
                "The values of an Each must all have the same shape, except in the data of `fit`"
            )
        self.require_numbers()
        if self.items.dtype.kind == "c":
            raise TypeError("The values of an Each must be real, except in the data of `fit`")
        if self._is_none is not None:
            raise TypeError("An Each may hold None only as bounds, or as the data of `fit`")
        return self.items

    def require_numbers(self) -> None:
        if self.holds_choices:
            raise TypeError(
                "Each takes numbers or arrays of them. Names and functions are only for the move "
                "and the schedule of Classic; to set other runs side by side, use `compare`"
            )

    @property
    def plain_labels(self) -> np.ndarray:
        """What stands for the values unless they have `labels`: names, numbers or positions."""
        if not self.holds_choices:
            return self.values if self.values.ndim == 1 else np.arange(len(self.values))
        names = list(map(choice_name, self.items))
        counts = Counter(names)
        return np.array([n if counts[n] == 1 else f"{n} {k}" for k, n in enumerate(names)])

    def as_bounds(self) -> Each:
        """This sweep of (low, high) pairs, with infinities in place of `None`."""
        if self._is_none is None or self.items.shape[-1] != len(_NO_BOUNDS):
            return self
        return Each(np.where(self._is_none, _NO_BOUNDS, self.items), self.name, self.labels)

    def __repr__(self) -> str:
        return f"Each(<{len(self.items)} values>, name={self.name!r})"


def choice_name(choice: Any) -> str:
    """The name of a function, or a name as it is."""
    return choice if isinstance(choice, str) else getattr(choice, "__name__", type(choice).__name__)


def _are_choices(items: Any) -> bool:
    """Whether the values of an `Each` are a row of names and functions."""
    if isinstance(items, list) or items.ndim != 1 or items.dtype.kind not in "UO":
        return False
    return all(isinstance(item, str) or callable(item) for item in items)


def _items(values: Any) -> Any:
    """A copy of the values of an `Each`: one array, or else a list of arrays of unequal shape."""
    if isinstance(values, np.ma.MaskedArray | list | tuple) and any(map(np.ma.is_masked, values)):
        values = [np.ma.filled(item * 1.0, np.nan) for item in values]
    try:
        items = np.array(values)
    except ValueError:
        return [np.array(item) for item in values]
    holds_arrays = items.dtype == object and items.ndim == 1 and any(map(np.ndim, items))
    return _items(list(items)) if holds_arrays else items


def _none_as_nan(array: np.ndarray) -> np.ndarray:
    """A real array, if it holds just numbers and `None`."""
    if array.dtype == object and all(isinstance(item, Real | None) for item in array.flat):
        return array.astype(float)
    return array


def _labels(labels: Iterable[Any], count: int) -> np.ndarray:
    """The labels of an `Each`, as an array of numbers or else of texts."""
    listed = list(labels)
    are_numbers = all(isinstance(label, int | float | np.integer | np.floating) for label in listed)
    array = np.array(listed if are_numbers else list(map(str, listed)))
    if len(array) != count:
        raise ValueError(f"An Each of {count} values needs as many labels, not {len(array)}")
    distinct, counts = np.unique(array, return_counts=True)
    if len(distinct) < count:
        repeated = distinct.tolist()[counts.argmax()]
        raise ValueError(f"The labels of an Each must differ, but {repeated!r} is repeated")
    return array


def require_same_labels(name: str, first: np.ndarray, second: np.ndarray) -> None:
    """Refuse to pair values by position if their labels say that they do not belong together."""
    for one, other in zip(first.tolist(), second.tolist(), strict=True):
        if one != other:
            raise ValueError(
                f"The sweeps named {name!r} move together, so they need the same labels in the "
                f"same order, not {one!r} beside {other!r}"
            )


def each_checked(check: Callable[[Any], Any], value: Any) -> Any:
    """Apply `check` to a plain value, or to every value of an `Each`, giving a new `Each`."""
    if isinstance(value, Each):
        items = value.items if value.holds_choices else value.values
        return Each([check(item) for item in items], value.name, value.labels)
    return check(value)


def possible_values(value: Any) -> np.ndarray:
    """The values of an `Each`, or an array that holds the one plain value."""
    return value.values if isinstance(value, Each) else np.asarray(value)[None]


class Sweep:
    """The grid of cells in a run, numbered in row-major order. A plain run has one cell.

    `labels` has, by the name of each axis, a number or text for each position along it.
    """

    def __init__(self, arguments: Iterable[tuple[str, Any]]):
        """`arguments` pairs each value that could be an `Each` with its default axis name."""
        self.labels: dict[str, np.ndarray] = {}
        self._axis_of: dict[Each, str] = {}
        labelled: dict[str, np.ndarray] = {}
        for default, each in arguments:
            if not isinstance(each, Each):
                continue
            name = self._axis_of.setdefault(each, each.name or default)
            labels = each.plain_labels
            if len(self.labels.setdefault(name, labels)) != len(labels):
                raise ValueError(
                    f"The sweeps named {name!r} move together, so they need the same length, "
                    f"not {len(self.labels[name])} and {len(labels)}"
                )
            if each.labels is not None:
                require_same_labels(name, labelled.setdefault(name, each.labels), each.labels)
        self.labels |= labelled
        self.shape = tuple(map(len, self.labels.values()))
        self.cells = math.prod(self.shape)

    def axis_name(self, each: Each) -> str:
        return each.name or self._axis_of[each]

    def axes_of(self, named: Mapping[str, Any]) -> dict[str, str]:
        """For each of some named values that is swept, the name of its axis."""
        swept = {name: value for name, value in named.items() if isinstance(value, Each)}
        return {name: self.axis_name(each) for name, each in swept.items()}

    def rows(self, each: Each, cells: Any = None) -> np.ndarray:
        """For each of `cells` (by default all), the index into `each.values` that it uses."""
        axis = list(self.labels).index(self.axis_name(each))
        cells = np.arange(self.cells) if cells is None else cells
        return cells // math.prod(self.shape[axis + 1 :]) % self.shape[axis]

    def at(self, value: Any, cell: int) -> Any:
        """The value of an argument in one cell."""
        return value.values[self.rows(value, cell)] if isinstance(value, Each) else value

    def by_cell(self, value: Any) -> np.ndarray:
        """The value of an argument in every cell, with a row for each."""
        if isinstance(value, Each):
            return value.values[self.rows(value)]
        return np.broadcast_to(value, (self.cells, *np.shape(value)))

    def node(self, value: Any, kind: Kind = Kind.REAL) -> Node:
        """Convert an argument to a graph node. For an `Each`, a chain sees its own cell's value."""
        if isinstance(value, Each):
            return data(value.values, kind, self.rows(value))
        return data(value, kind)
