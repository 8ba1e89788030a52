"""The search space: which points exist, how to draw and move them, and how far apart they are.

`Box` answers on the host, for arrays of points. `Space` answers inside a kernel, for the nodes of
one chain, which draws and moves its points through a `Window` on the space.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gpu_anneal.graph.node import Node, apply, broadcast, clamp, data, equal, exp, rows, where
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.shapes import full

MOST_VARIABLES = 100_000
# Points this close, by `Box.places` or in widths of a window, lie in one minimum.
SAME_PLACE = 1e-3
# A variable this close to a bound, as a share of its size or of the box, lies on it.
_ON_BOUND = 1e-9
# A value counts as near zero below this, or below this share of a range that is narrower than 1.
_NEAR_ZERO = 1e-3
# A distance of this many times a value's own size is far.
_LENGTH_PER_SIZE = 10
# Bounds are wide if they reach this many times their least size, or this far if they include 0.
_WIDE = 1e4
# The search goes this far toward an infinite bound, which leaves room for arithmetic.
_FAR = 1e100
# Moves reach a few widths beyond the box before they are brought back.
_ROOM_FOR_MOVES = 16
# Bounds beyond these count as infinite.
LARGEST_BOUND, LARGEST_INTEGER = float(np.finfo(np.float64).max) / _ROOM_FOR_MOVES, 2.0**52
# Half of the sample points have sizes within so many decades of 1, where the box has such.
_SAMPLE_DECADES = 3
# A finite difference in a linear window takes a variable as at least this share of its width.
_LEAST_SIZE = 0.01
# It moves the variable by at least so many units in its last place.
_LEAST_ULPS = 64
# It is one-sided up to a step of this many roots of the machine epsilon.
_MOST_ONE_SIDED = 100


@dataclass(frozen=True)
class Box:
    """The bounds of the variables. `low` and `high` are (cell, variable), and may be infinite.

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

    @cached_property
    def is_same_in_all_cells(self) -> bool:
        return bool((self.low == self.low[0]).all() and (self.high == self.high[0]).all())

    @property
    def _largest(self) -> np.ndarray:
        """By variable, the size beyond which a bound counts as infinite."""
        return np.where(self.integer, LARGEST_INTEGER, LARGEST_BOUND)

    @cached_property
    def open_sides(self) -> tuple[np.ndarray, np.ndarray]:
        """As (cell, variable), where `low` and `high` are infinite, or as good as infinite."""
        return self.low < -self._largest, self.high > self._largest

    @cached_property
    def is_open(self) -> np.ndarray:
        """As (cell, variable), which variables have an open side."""
        return self.open_sides[0] | self.open_sides[1]

    @cached_property
    def origin(self) -> np.ndarray:
        """As (cell, variable), the point of the box that is nearest to zero."""
        return np.clip(0.0, self.low, self.high)

    @cached_property
    def is_wide(self) -> np.ndarray:
        """By cell, whether some bounds span so many decades that they hide a variable's size."""
        reach, nearest = np.maximum(abs(self.low), abs(self.high)), abs(self.origin)
        return np.asarray((reach >= _WIDE * np.where(nearest > 0, nearest, 1.0)).any(axis=1))

    def walls(self, real: Any = np.float64) -> tuple[np.ndarray, np.ndarray]:
        """The finite bounds that the search keeps to, rounded inwards to a precision."""
        far = _FAR * (1 + abs(self.origin))
        exact_low = np.where(self.low == -np.inf, -far, self.low).clip(min=-self._largest)
        exact_high = np.where(self.high == np.inf, far, self.high).clip(max=self._largest)
        low, high = exact_low.astype(real), exact_high.astype(real)
        low = np.where(low < exact_low, np.nextafter(low, high), low)
        return low, np.where(high > exact_high, np.nextafter(high, low), high)

    def is_at_infinity(self, points: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """As (cell, variable), which variables have gone as far as an open side lets them."""
        (low, high), (is_open_below, is_open_above) = self.walls(), self.open_sides
        return (is_open_below[cells] & (points <= low[cells])) | (
            is_open_above[cells] & (points >= high[cells])
        )

    def fits(self, real: np.dtype) -> bool:
        """Whether a precision has room for the bounds, and for moves that overshoot them."""
        info = np.finfo(real)
        largest = np.where(self.integer, 2.0**info.nmant, float(info.max) / _ROOM_FOR_MOVES)
        return bool((np.maximum(abs(self.low), abs(self.high)) <= largest).all())

    @cached_property
    def near_zero(self) -> np.ndarray:
        """As (cell, variable), the size below which a value may just be an inexact zero."""
        nearest = abs(self.origin)
        usual = _NEAR_ZERO * np.minimum(self.high - self.low, 1.0)
        return np.where(nearest > 0, np.minimum(nearest, usual), usual).clip(min=1 / _FAR)

    def places(self, points: np.ndarray, cells: Any) -> np.ndarray:
        """Points as (cell, chain, variable), in coordinates in which 1 is far.

        That is the width of the box, or a few times the size of a value that is much smaller.
        """
        width, near_zero = (self.high - self.low)[cells, None], self.near_zero[cells, None]
        by_size = np.arcsinh(_LENGTH_PER_SIZE * points / near_zero) / _LENGTH_PER_SIZE
        return np.where(width > 0, points / width + by_size, 0.0)

    def samples(self, count: int, cell: int = 0) -> np.ndarray:
        """Random points of a cell, the same every time. Every other one is of moderate size."""
        rng, shape = np.random.default_rng(0), (count, len(self.names))
        low, high = (wall[cell] for wall in self.walls())
        anywhere = low + rng.random(shape) * (high - low)
        sizes = rng.choice([-1, 1], shape) * 10 ** rng.uniform(
            -_SAMPLE_DECADES, _SAMPLE_DECADES, shape
        )
        origin = self.origin[cell]
        moderate = origin + np.where(
            (origin + sizes < low) | (origin + sizes > high), -sizes, sizes
        )
        is_wide = high - low > 10**_SAMPLE_DECADES
        takes_moderate = self.is_open[cell] | (is_wide & (np.arange(count)[:, None] % 2 == 1))
        return self.rounded(np.where(takes_moderate, moderate, anywhere).clip(low, high))

    def rounded(self, points: np.ndarray) -> np.ndarray:
        return np.where(self.integer, np.rint(points), points)

    def clipped(self, points: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Points as (cell, chain, variable), moved into the box in place."""
        return points.clip(self.low[cells, None], self.high[cells, None], out=points)

    def is_near(self, points: np.ndarray, centres: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """As (cell, chain), whether each point lies in the same place as its centre."""
        distances = abs(self.places(points, cells) - self.places(centres, cells))
        return (distances <= SAME_PLACE).all(axis=2)

    def on_bound(self, points: np.ndarray, cells: np.ndarray, real: np.dtype) -> np.ndarray:
        """As (cell, variable), which variables lie on a bound. Fixed ones do not count."""
        low, high, size = self.low[cells], self.high[cells], abs(points)
        margin = _ON_BOUND * np.minimum(high - low, size) + np.finfo(real).eps * size
        return ((points - low <= margin) | (high - points <= margin)) & (low < high)


class Space:
    """The box as a chain sees it, in the precision `real`. `low` and `high` are its finite walls.

    A method that takes `variable` works on a whole point, or on that one variable of it.
    """

    def __init__(self, box: Box, real: np.dtype):
        self.box = box
        self.size = len(box.names)
        self.epsilon = float(np.finfo(real).eps)
        self.largest = float(np.finfo(real).max) / _ROOM_FOR_MOVES
        self.walls = low, high = box.walls(real)
        self.low, self.high, self.width = map(self.per_variable, (low, high, high - low))
        self.integer = data(box.integer) > 0.0 if box.integer.any() else None
        self.whole = Window(self, self.low, self.width)

    def per_variable(self, values: np.ndarray) -> Node:
        """A node with the value of each variable in the chain's cell, from (cell, variable).

        Values that repeat along an axis are stored once.
        """
        values = values[:, 0] if (values == values[:, :1]).all() else values
        if (values == values[0]).all():
            return broadcast(data(values[0]), (self.size,))
        return broadcast(data(values, rows=np.arange(len(values))), (self.size,))

    def nearest(self, point: Node, variable: Node | None = None) -> Node:
        """The nearest point of the space. NaN goes to the lower bound."""
        if self.integer is not None:
            point = where(_pick(self.integer, variable), apply(Op.FLOOR, point + 0.5), point)
        return clamp(point, _pick(self.low, variable), _pick(self.high, variable))

    def mirrored(self, point: Node) -> Node:
        """A point, reflected once in any bound that it lies beyond."""
        inside = clamp(point, self.low, self.high)
        return inside + (inside - point)

    def at_least_one(self, change: Node, variable: Node | None = None) -> Node:
        """A change of the variables, lengthened where it would not get an integer to the next."""
        if self.integer is None:
            return change
        too_short = _pick(self.integer, variable) & (abs(change) < 1.0) & ~equal(change, 0.0)
        return where(too_short, apply(Op.COPYSIGN, 1.0, change), change)

    def if_continuous(self, values: Node) -> Node:
        """Values by variable, with 0 for the variables that are fixed or whole numbers."""
        is_free = self.width > 0.0
        return where(is_free if self.integer is None else is_free & ~self.integer, values, 0.0)

    def is_blocked(self, point: Node, direction: Node) -> Node:
        """By variable, whether a direction leads straight out of the box."""
        at_low, at_high = point <= self.low, point >= self.high
        return (at_low & (direction < 0.0)) | (at_high & (direction > 0.0))


class Window:
    """The part of the space from which a chain draws its points, and the unit of its steps.

    Moves take place in the window's coordinates, which run from `start` over `width`. Here they are
    the variables themselves. Shifts are in widths. A point may lie outside the window.
    """

    def __init__(self, space: Space, start: Node, width: Node):
        self.space, self.start, self.width = space, start, width

    def coordinates(self, point: Node, variable: Node | None = None) -> Node:
        return point

    def point_at(self, coordinates: Node, variable: Node | None = None) -> Node:
        return coordinates

    def rate(self, point: Node, variable: Node | None = None) -> Node:
        """The derivative of each variable by its coordinate."""
        return full(point.shape, 1.0)

    def length_for_differences(self, point: Node) -> Node:
        return apply(Op.SMALLER, apply(Op.LARGER, abs(point), _LEAST_SIZE * self.width), self.width)

    def anywhere(self, uniform: Node) -> Node:
        """Coordinates anywhere in the window, from random numbers between -1 and 1."""
        return self.start + self.width * (0.5 * uniform + 0.5)

    def sample(self, uniform: Node) -> Node:
        """A point anywhere in the window, from random numbers between -1 and 1."""
        return self.as_sample(self.point_at(self.anywhere(uniform)), uniform)

    def as_sample(self, point: Node, uniform: Node) -> Node:
        """A drawn point, rounded so that the integers at the ends of a range get a full share."""
        if self.space.integer is not None:
            point += where(self.space.integer, 0.5 * uniform, 0.0)
        return self.space.nearest(point)

    def shifted(self, coordinates: Node, shift: Node, variable: Node | None = None) -> Node:
        """Coordinates after a shift, mirrored at the edge of the window."""
        start, width = _pick(self.start, variable), _pick(self.width, variable)
        first = apply(Op.SMALLER, start, coordinates)
        last = apply(Op.LARGER, start + width, coordinates)
        target = coordinates + shift * width
        return clamp(2.0 * clamp(target, first, last) - target, first, last)

    def at_least_one(self, point: Node, shift: Node, variable: Node | None = None) -> Node:
        """A shift from a point, lengthened where it would not get an integer to the next."""
        if self.space.integer is None:
            return shift
        unit = self.rate(point, variable) * _pick(self.width, variable)
        return where(unit > 0.0, self.space.at_least_one(shift * unit, variable) / unit, 0.0)

    def shift_between(self, first: Node, second: Node) -> Node:
        """The shift from some coordinates to others."""
        return where(self.width > 0.0, (second - first) / self.width, 0.0)

    def is_near(self, first: Node, second: Node) -> Node:
        """Whether two sets of coordinates lie in the same place."""
        return (abs(second - first) - SAME_PLACE * self.width).max() <= 0.0

    def slope(self, point: Node, gradient: Node) -> Node:
        """The derivative by a shift, from that by the variables. 0 for fixed ones and integers."""
        return self.space.if_continuous(gradient * self.rate(point) * self.width)

    def neighbours(self, point: Node, share: Node) -> tuple[Node, Node]:
        """The values of each variable between which to take a finite difference.

        They lie a share of its length from the point, and in the box. For a small share, one of
        them is the point itself, which halves the cost; for a large one that would be too biased.
        """
        space, least = self.space, _LEAST_ULPS * self.space.epsilon * abs(point)
        step = apply(Op.LARGER, share * self.length_for_differences(point), least)
        ahead = apply(Op.SMALLER, point + step, space.high)
        behind = apply(Op.LARGER, point - step, space.low)
        is_central = share > _MOST_ONE_SIDED * space.epsilon**0.5
        one_side = where(point + step <= space.high, ahead, behind)
        return where(is_central, ahead, one_side), where(is_central, behind, point)


class LogWindow(Window):
    """A window that gives equal room to each decade of a variable, down to the size `scale`.

    The coordinate is asinh(x / scale): logarithmic for large values of either sign, and linear
    through zero.
    """

    def __init__(self, space: Space, start: Node, width: Node, scale: Node):
        super().__init__(space, start, width)
        self.scale = scale

    def coordinates(self, point: Node, variable: Node | None = None) -> Node:
        size = apply(Op.SMALLER, abs(point / _pick(self.scale, variable)), self.space.largest)
        return apply(Op.COPYSIGN, apply(Op.LOG, size + self._hypot_with_one(size)), point)

    def point_at(self, coordinates: Node, variable: Node | None = None) -> Node:
        growth = exp(coordinates)
        return 0.5 * _pick(self.scale, variable) * (growth - 1.0 / growth)

    def rate(self, point: Node, variable: Node | None = None) -> Node:
        scale = _pick(self.scale, variable)
        size = abs(point / scale)
        return where(size < self.space.largest, scale * self._hypot_with_one(size), abs(point))

    def length_for_differences(self, point: Node) -> Node:
        return apply(Op.SMALLER, self.rate(point), self.space.width)

    def _hypot_with_one(self, size: Node) -> Node:
        return where(size < 1 / self.space.epsilon, apply(Op.SQRT, size * size + 1.0), size)


def window_coordinates(points: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """On the host, the coordinates in a `LogWindow`, or in a plain one where the scale is 0."""
    is_logarithmic = scales > 0
    coordinates = points / np.where(is_logarithmic, scales, 1.0)
    return np.arcsinh(coordinates, out=coordinates, where=is_logarithmic)


def _pick(array: Node, variable: Node | None) -> Node:
    return array if variable is None else rows(array, variable)
