"""Sweeps: a grid of problems that differ only in their data, and so share one kernel."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gpu_anneal.graph.node import Node, data
from gpu_anneal.graph.operations import Kind


class Each:
    """An axis of a sweep: an argument that takes each of several values in turn.

    It can replace an item of `args`, `bounds`, `x0` or a setting of the method. Every combination
    of values is a cell, and all cells run together.

    Parameters
    ----------
    values : array_like
        Real numbers, or arrays of one shape, along the first axis.
    name : str, optional
        The name of the axis. Those with the same name move together; different ones form a grid,
        in order of appearance.

    Examples
    --------
    >>> minimize(lambda x, a: (x[0] - a) ** 2, [(0, 5)], Each([1, 2, 3])).x.round(6).ravel()
    array([1., 2., 3.])
    """

    def __init__(self, values: Any, name: str | None = None):
        if name is not None and not isinstance(name, str):
            raise TypeError(f"The name of an Each must be text, not {name!r}")
        try:
            self.values = np.array(values)
        except ValueError:
            raise ValueError("The values of an Each must all have the same shape") from None
        if self.values.ndim == 0 or len(self.values) == 0:
            raise ValueError(f"Each needs a sequence of at least one value, not {values!r}")
        if self.values.dtype.kind not in "biuf":
            raise TypeError(f"Each takes real numbers or arrays of them, not {self.values.dtype}")
        self.name = name

    def __repr__(self) -> str:
        return f"Each(<{len(self.values)} values>, name={self.name!r})"


def each_checked(check: Callable[[Any], Any], value: Any) -> Any:
    """Apply `check` to a plain value, or to every value of an `Each`, giving a new `Each`."""
    if isinstance(value, Each):
        return Each([check(item) for item in value.values], value.name)
    return check(value)


def possible_values(value: Any) -> np.ndarray:
    """The values of an `Each`, or an array that holds the one plain value."""
    return value.values if isinstance(value, Each) else np.asarray(value)[None]


class Sweep:
    """The grid of cells in a run, numbered in row-major order. A plain run has one cell.

    `labels` has, by the name of each axis, a number for each position along it.
    """

    def __init__(self, arguments: Iterable[tuple[str, Any]]):
        """`arguments` pairs each value that could be an `Each` with its default axis name."""
        self.labels: dict[str, np.ndarray] = {}
        self._axis_of: dict[Each, str] = {}
        for default, each in arguments:
            if not isinstance(each, Each):
                continue
            name = self._axis_of.setdefault(each, each.name or default)
            labels = each.values if each.values.ndim == 1 else np.arange(len(each.values))
            if len(self.labels.setdefault(name, labels)) != len(labels):
                raise ValueError(
                    f"The sweeps named {name!r} move together, so they need the same length, "
                    f"not {len(self.labels[name])} and {len(labels)}"
                )
        self.shape = tuple(map(len, self.labels.values()))
        self.cells = math.prod(self.shape)

    def rows(self, each: Each, cells: Any = None) -> np.ndarray:
        """For each of `cells` (by default all), the index into `each.values` that it uses."""
        axis = list(self.labels).index(self._axis_of[each])
        return np.unravel_index(np.arange(self.cells) if cells is None else cells, self.shape)[axis]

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
