"""Worksheets, which hold the points of one step of a black box while Python evaluates them."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import NamedTuple

import numpy as np

from gpu_anneal.calling.point_function import PointFunction, Value
from gpu_anneal.graph.interpreter import Array


class Answers(NamedTuple):
    """A row for each point: the objective's value, and then those of any constraints.

    `is_done` marks the points that were evaluated, or is `None` if all were. The rest hold NaN.
    """

    rows: Array
    is_done: np.ndarray | None = None


class Worksheet(ABC):
    """Some `points`, as (point, variable), and the cell of each."""

    def __init__(self, points: Array, cells: np.ndarray):
        self.points, self.cells = points, cells

    @abstractmethod
    def work(self, pause: float, deadline: float) -> bool:
        """Evaluate points until about the time `pause`. Returns whether the work has ended.

        It ends when all are done, or early at the `deadline`, after which none but the first begin.
        """

    @abstractmethod
    def answers(self) -> Answers:
        """The values so far."""

    @property
    @abstractmethod
    def is_complete(self) -> bool: ...

    @property
    @abstractmethod
    def is_blank(self) -> bool: ...

    def take_over(self, known: np.ndarray) -> None:
        """Fill in what an earlier run had found, from rows of a cell, a point and its values."""
        return


class VectorSheet(Worksheet):
    """Points that one call evaluates together, giving the `Answers.rows`."""

    def __init__(
        self, call: Callable[[Array, np.ndarray], Array], points: Array, cells: np.ndarray
    ):
        super().__init__(points, cells)
        self._call, self._rows = call, None

    def work(self, pause: float, deadline: float) -> bool:
        self._rows = self._call(self.points, self.cells)
        return True

    def answers(self) -> Answers:
        return Answers(self._rows)

    @property
    def is_complete(self) -> bool:
        return self._rows is not None

    @property
    def is_blank(self) -> bool:
        return self._rows is None


class PointSheet(Worksheet):
    """Points that a pool evaluates one by one. `values` has `None` for each that is left."""

    def __init__(self, pool: Pool, points: np.ndarray, cells: np.ndarray):
        super().__init__(points, cells)
        self.pool = pool
        self.values: list[Value | None] = [None] * len(points)
        self.pause = self.deadline = math.inf
        self._filling = pool.fill(self)

    def work(self, pause: float, deadline: float) -> bool:
        self.pause, self.deadline = pause, deadline
        for _ in self._filling:
            if perf_counter() > pause and not self.is_complete:
                break
        else:
            return True
        return False

    def answers(self) -> Answers:
        if self.is_complete:
            rows = np.array(self.values)
            return Answers(rows[:, None] if rows.ndim == 1 else rows)
        is_done = np.array([value is not None for value in self.values])
        rows = np.full((len(is_done), self.pool.function.columns), np.nan)
        known = [value for value in self.values if value is not None]
        rows[is_done] = np.reshape(known, (-1, rows.shape[1]))
        return Answers(rows, is_done)

    @property
    def is_complete(self) -> bool:
        return None not in self.values

    @property
    def is_blank(self) -> bool:
        return self.values.count(None) == len(self.values)

    @property
    def is_late(self) -> bool:
        """Whether no more evaluations may begin."""
        return perf_counter() > self.deadline and not self.is_blank

    def left(self) -> list[int]:
        """The numbers of the points that have no value yet."""
        return [k for k, value in enumerate(self.values) if value is None]

    def item(self, k: int) -> tuple[np.ndarray, int]:
        """A point and its cell."""
        return self.points[k], int(self.cells[k])

    def take_over(self, known: np.ndarray) -> None:
        width = 1 + self.points.shape[1]
        found = {row[:width].tobytes(): row[width:].tolist() for row in known}
        for k, key in enumerate(np.column_stack([self.cells, self.points])):
            if row := found.get(key.tobytes()):
                self.values[k] = row if len(row) > 1 else row[0]


class Pool:
    """Where a black box is called. This base class calls it in this process."""

    function: PointFunction

    def start(self, function: PointFunction) -> None:
        """Begin to prepare for calls of a function. A pool serves only one."""
        self.function = function

    def wait_until_ready(self) -> None:
        """Return when calls can begin without delay."""

    def fill(self, sheet: PointSheet) -> Iterator[None]:
        """Evaluate what is left of a sheet, until it is late. Yields whenever it may be paused."""
        function, values = self.function.at, sheet.values
        points = sheet.points
        for k, cell in enumerate(sheet.cells.tolist()):
            if values[k] is None:
                values[k] = function(points[k], cell)
                if perf_counter() > sheet.pause:
                    yield
                    if sheet.is_late:
                        return

    def close(self) -> None:
        """End any work in progress, and any processes."""
