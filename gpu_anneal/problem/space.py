"""The search space: which points exist, how to draw and move them, and how far apart they are.

`Box` answers on the host, for arrays of points. `Space` answers inside a kernel, for the nodes of
one chain. No other module does geometry with the bounds.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from gpu_anneal.graph.node import Node, apply, clamp, data, where
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.shapes import broadcast, rows

# Points this close, in widths of the box, lie in one minimum.
SAME_PLACE = 1e-3
# A variable this close to a bound, in widths of the box, lies on it.
_ON_BOUND = 1e-9
# A finite difference treats a variable as at least this large, in widths of the box...
_LEAST_SIZE = 0.01
# ...and moves it by at least so many units in its last place.
_LEAST_ULPS = 64


@dataclass(frozen=True)
class Box:
    """The bounds of the variables. `low` and `high` are (cell, variable).

    `integer` marks the variables that are whole numbers. Methods that take `cells` take points
    with those cells along their first axis.
    """

    names: tuple[str, ...]
    low: np.ndarray
    high: np.ndarray
    integer: np.ndarray

    @cached_property
    def continuous(self) -> np.ndarray:
        """The indices of the variables that are neither fixed nor whole numbers."""
        return np.flatnonzero((self.low < self.high).any(axis=0) & ~self.integer)

    def samples(self, count: int, cells: Any = 0) -> np.ndarray:
        """Random points, the same ones every time: all in one cell, or each in its own."""
        shape = (count, len(self.names))
        points = np.random.default_rng(0).uniform(self.low[cells], self.high[cells], shape)
        return self.rounded(points)

    def origin(self) -> np.ndarray:
        """The point of the first cell that is nearest to zero."""
        return np.clip(0.0, self.low[0], self.high[0])

    def grid(self, most_points: int, longest_side: int) -> tuple[np.ndarray, list[np.ndarray]]:
        """Up to two variables that are not fixed, and evenly spaced values of each."""
        variables = np.flatnonzero(self.low[0] < self.high[0])[:2]
        side = int(most_points**0.5) if len(variables) == 2 else min(most_points, longest_side)
        return variables, [np.linspace(self.low[0, k], self.high[0, k], side) for k in variables]

    def rounded(self, points: np.ndarray) -> np.ndarray:
        return np.where(self.integer, np.rint(points), points)

    def clipped(self, points: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Points as (cell, chain, variable), moved into the box in place."""
        return points.clip(self.low[cells, None], self.high[cells, None], out=points)

    def is_near(self, points: np.ndarray, centres: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """As (cell, chain), whether each point lies in the same place as its cell's centre."""
        radius = SAME_PLACE * (self.high[cells] - self.low[cells])
        return (abs(points - centres[:, None]) <= radius[:, None]).all(axis=2)

    def on_bound(self, points: np.ndarray, cells: np.ndarray, real: np.dtype) -> np.ndarray:
        """As (cell, variable), which variables lie on a bound. Fixed ones do not count."""
        low, high = self.low[cells], self.high[cells]
        margin = _ON_BOUND * (high - low) + np.finfo(real).eps * abs(points)
        return ((points - low <= margin) | (high - points <= margin)) & (low < high)

    def rounded_inwards(self, real: np.dtype) -> tuple[np.ndarray, np.ndarray]:
        """`low` and `high` in a given precision, inside the exact ones where there is room."""
        low, high = self.low.astype(real), self.high.astype(real)
        low = np.where(low < self.low, np.nextafter(low, high), low)
        return low, np.where(high > self.high, np.nextafter(high, low), high)


class Space:
    """The box as a chain sees it, in the precision `real`. Shifts are in widths of the box.

    A method that takes `variable` works on a whole point, or on that one variable of it.
    """

    def __init__(self, box: Box, real: np.dtype):
        self.box = box
        self.size = len(box.names)
        self.epsilon = float(np.finfo(real).eps)
        self._bounds = low, high = box.rounded_inwards(real)
        self.low, self.high, self.width = map(self._per_variable, (low, high, high - low))
        is_free = high - low > np.finfo(real).tiny
        self._inverse_width = self._per_variable(1 / np.where(is_free, high - low, np.inf))
        self._integer = data(box.integer) > 0.0 if box.integer.any() else None

    def _per_variable(self, values: np.ndarray) -> Node:
        """A (cell, variable) array as data, without the axes along which it does not change."""
        values = values[:, 0] if (values == values[:, :1]).all() else values
        if (values == values[0]).all():
            return broadcast(data(values[0]), (self.size,))
        return broadcast(data(values, rows=np.arange(len(values))), (self.size,))

    def sample(self, uniform: Node) -> Node:
        """A point anywhere in the box, from random numbers between -1 and 1."""
        fractions = 0.5 * uniform + 0.5
        # The whole numbers at the ends of a range get as large a share as the others.
        extra = 0.0 if self._integer is None else where(self._integer, fractions - 0.5, 0.0)
        return self.nearest(self.low + self.width * fractions + extra)

    def nearest(self, point: Node) -> Node:
        """The nearest point of the space. NaN goes to the lower bound."""
        return clamp(self._rounded(point), self.low, self.high)

    def moved(self, point: Node, shift: Node, variable: Node | None = None) -> Node:
        """A point after a shift, mirrored at any wall that it has passed."""
        low, high, width = (_pick(array, variable) for array in (self.low, self.high, self.width))
        target = self._rounded(_pick(point, variable) + shift * width, variable)
        return clamp(2.0 * clamp(target, low, high) - target, low, high)

    def at_least_one_step(self, shift: Node, variable: Node | None = None) -> Node:
        """A shift, lengthened where it would not get an integer to its neighbour."""
        if self._integer is None:
            return shift
        one = _pick(self._inverse_width, variable)
        too_short = _pick(self._integer, variable) & (abs(shift) < one)
        return where(too_short, apply(Op.COPYSIGN, one, shift), shift)

    def advanced(self, point: Node, shift: Node) -> Node:
        """A point after a shift, stopped at the walls."""
        return self.nearest(point + shift * self.width)

    def shift_between(self, start: Node, end: Node) -> Node:
        return (end - start) * self._inverse_width

    def is_near(self, first: Node, second: Node) -> Node:
        """Whether two points lie in the same place."""
        return abs(self.shift_between(first, second)).max() < SAME_PLACE

    def slope(self, gradient: Node) -> Node:
        """The derivative by a shift, from that by the variables. 0 for fixed ones and integers."""
        width = self.width if self._integer is None else where(self._integer, 0.0, self.width)
        return where(width > 0.0, gradient * self.width, 0.0)

    def is_blocked(self, point: Node, direction: Node) -> Node:
        """By variable, whether a direction leads straight out of the box."""
        return ((point <= self.low) & (direction < 0.0)) | (
            (point >= self.high) & (direction > 0.0)
        )

    def _rounded(self, point: Node, variable: Node | None = None) -> Node:
        if self._integer is None:
            return point
        return where(_pick(self._integer, variable), apply(Op.FLOOR, point + 0.5), point)

    def difference_steps(self, x: Any, cells: np.ndarray, xp: ModuleType) -> Any:
        """Where a forward difference moves each continuous variable: a little, and in the box.

        `x` is a NumPy or CuPy array of their values, as (point, continuous variable).
        """
        low, high = (xp.asarray(bound[cells]) for bound in self._continuous_bounds)
        width, size = high - low, abs(x)
        scale = xp.minimum(width, xp.maximum(size, _LEAST_SIZE * width))
        step = xp.maximum(self.epsilon**0.5 * scale, _LEAST_ULPS * self.epsilon * size)
        ahead = x + step
        return xp.where(ahead <= high, ahead, xp.maximum(x - step, low))

    @cached_property
    def _continuous_bounds(self) -> list[np.ndarray]:
        return [bound[:, self.box.continuous] for bound in self._bounds]


def _pick(array: Node, variable: Node | None) -> Node:
    return array if variable is None else rows(array, variable)
