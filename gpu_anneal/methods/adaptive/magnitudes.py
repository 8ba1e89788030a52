"""Chooses each chain's window, so that the search covers sizes as well as positions.

Bounds such as (0, 1e10) say that the user does not know the size of the answer. So in each round,
some chains search the whole box evenly, some give equal room to each of many decades, and some
zoom in on a good point. The draws are made on the host, and all cells share them.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from gpu_anneal.methods.task import Task
from gpu_anneal.methods.window import ChainWindow

# The share of the chains that search the whole box: where that is known to be too coarse, where
# nothing is known, and where it has proved to be enough.
FEW, HALF, MOST = 1 / 8, 1 / 2, 7 / 8
# Chains of one kind come in blocks of this many, which a CPU runs together.
_BLOCK = 4
# A variable is small below this share of its range, and a point if this share of its variables is.
_SMALL, _SMALL_VARIABLES = 1e-2, 0.1

# This share of the logarithmic windows reach from the bounds down, by so many decades.
_FROM_THE_BOUNDS, _DECADES_DOWN = 0.4, (3, 24)
# The others lie around 1, with so many decades above it and below it...
_DECADES_ABOVE_ONE, _DECADES_BELOW_ONE = (1, 16), (2, 16)
# ...or for this share of them, so many times that.
_EXTREME, _EXTREME_FACTOR = 0.1, 2.5
# In any of them, this share of the variables are nearly linear, with a scale of a third of the top.
_NEARLY_LINEAR, _LINEAR_SCALE = 0.15, 1 / 3

# This share of the chains zoom in. Each forgets the sizes of up to so many variables, on average.
_ZOOM, _MOST_FORGOTTEN = 0.5, 2
# This share of the variables without a size take that of another, as many share their units.
_BORROW = 0.7
# A zoom reaches so many decades above the point's size, and up to so many below it.
_ZOOM_DECADES_ABOVE, _ZOOM_DECADES_BELOW = (0.3, 2.0), 2.0
# This share of the zooms are instead centred on the point, and up to so many decades narrower.
_CENTRED, _CENTRED_DECADES = 0.3, 6

# The width of a polishing window, in its logarithmic coordinate.
_POLISH_WIDTH = 10.0
# A window spans at most this power of the range of the floating-point numbers.
_RANGE_POWER = 0.9


class _Windows(NamedTuple):
    """The ends and scales of windows, as arrays that broadcast to (cell, chain, variable)."""

    low: np.ndarray
    high: np.ndarray
    scale: np.ndarray

    def replaced(self, chosen: np.ndarray, others: _Windows) -> _Windows:
        return _Windows(
            *(np.where(chosen, new, old) for new, old in zip(others, self, strict=True))
        )


class Centres(NamedTuple):
    """The points for the chains to zoom in on, as (cell, chain, variable); 0 stands for unknown.

    `are_own` marks those that a chain has found itself. Of the others it takes only the sizes, as
    chains that began close to one point could not disagree.
    """

    points: np.ndarray
    are_own: np.ndarray


class Magnitudes:
    """Chooses each chain's search window: the whole box, many decades, or a zoom on a point."""

    def __init__(self, task: Task, cells: np.ndarray):
        box = task.problem.box
        # If all cells have the same bounds, one stands for all, which saves much of the work.
        cells = cells[:1] if box.is_same_in_all_cells else cells
        self.task, self.cells = task, cells
        low, high = (wall[cells, None].astype(float) for wall in task.space.walls)
        self.whole_box = _Windows(low, high, np.zeros(1))
        self.reach = np.maximum(abs(low), abs(high))
        self.is_open = box.is_open[cells, None]

    def is_small(self, points: np.ndarray) -> np.ndarray:
        """A mask (cell, chain) of the points that are tiny compared with the bounds.

        With an infinite bound, every point is.
        """
        is_small = abs(points) < _SMALL * (self.whole_box.high - self.whole_box.low)
        return (is_small.mean(axis=2) >= _SMALL_VARIABLES) | self.is_open.any(axis=2)

    def for_round(
        self, start: int, chains: int, shares: np.ndarray, centres: Centres | None
    ) -> dict[str, np.ndarray]:
        """Draw each chain's window for the round that begins at step `start`, as state fields.

        By cell, the first `shares` of the chains take the whole box, unless that is infinite.
        """
        self._rng = np.random.default_rng([self.task.seed, start])
        self._chains = chains
        windows = self._many_decades()
        if centres is not None:
            points = self._varied(centres.points)
            zooms = (self._by_chain() < _ZOOM) & (points != 0)
            windows = windows.replaced(zooms, self._zoomed(points, centres.are_own[..., None]))
        block = _BLOCK if chains >= _BLOCK**2 else 1
        counts = np.clip(np.rint(shares * chains / block) * block, block, max(chains - block, 1))
        is_whole = (np.arange(chains) < counts[:, None]) & ~self.is_open.any(axis=2)
        return self._fields(windows, is_whole) | {ChainWindow.is_whole: is_whole.astype(float)}

    def for_polish(
        self, points: np.ndarray, stay_even: np.ndarray | bool = False
    ) -> dict[str, np.ndarray]:
        """The windows for polishing `points`, as state fields.

        A point that is tiny compared with the bounds gets a log window, scaled to each variable's
        size. The others get the whole box, and so do the chains marked in `stay_even`.
        """
        size = np.where(points != 0, abs(points), self.task.problem.box.near_zero[self.cells, None])
        reach = size * math.sinh(_POLISH_WIDTH / 2)
        return self._fields(_Windows(-reach, reach, size), stay_even | ~self.is_small(points))

    def _many_decades(self) -> _Windows:
        factor = np.where(self._by_chain() < _EXTREME, _EXTREME_FACTOR, 1.0)
        above, below = (
            factor * self._log_uniform(*d) for d in (_DECADES_ABOVE_ONE, _DECADES_BELOW_ONE)
        )
        nearest = abs(self.task.problem.box.origin[self.cells, None])
        top = np.minimum(self.reach, (1 + nearest) * 10**above)
        scale = np.minimum(top, 1) / 10**below
        is_from_the_bounds = (self._by_chain() < _FROM_THE_BOUNDS) & ~self.is_open
        top = np.where(is_from_the_bounds, self.reach, top)
        scale = np.where(is_from_the_bounds, top / 10 ** self._log_uniform(*_DECADES_DOWN), scale)
        is_nearly_linear = self._by_variable() < _NEARLY_LINEAR
        return _Windows(-top, top, np.where(is_nearly_linear, _LINEAR_SCALE * top, scale))

    def _varied(self, points: np.ndarray) -> np.ndarray:
        """The points with some values forgotten, and some unknown ones copied from others."""
        size = self.task.size
        is_forgotten = self._by_variable() < _MOST_FORGOTTEN * self._by_chain() / size
        others = np.broadcast_to((size * self._by_variable()).astype(int), points.shape)
        borrowed = np.take_along_axis(points, others, axis=2) * (self._by_variable() < _BORROW)
        return np.where(is_forgotten | (points == 0), borrowed, points)

    def _zoomed(self, centres: np.ndarray, may_centre: np.ndarray) -> _Windows:
        size, (least, most) = abs(centres), _ZOOM_DECADES_ABOVE
        top = size * 10 ** (least + (most - least) * self._by_chain())
        of_its_size = _Windows(-top, top, size / 10 ** (_ZOOM_DECADES_BELOW * self._by_chain()))
        # The cube makes most of these wide.
        radius = size / 10 ** (_CENTRED_DECADES * self._by_chain() ** 3)
        centred = _Windows(centres - radius, centres + radius, size)
        return of_its_size.replaced((self._by_chain() < _CENTRED) & may_centre, centred)

    def _fields(self, windows: _Windows, is_whole: np.ndarray) -> dict[str, np.ndarray]:
        """Clip log windows to the box, and convert them to state fields.

        Chains marked in `is_whole` get the whole box, on a linear scale, instead.
        """
        info, whole = np.finfo(self.task.real), self.whole_box
        low, high = (np.clip(end, whole.low, whole.high) for end in (windows.low, windows.high))
        least = np.maximum(np.maximum(-low, high), 1) * float(info.tiny) ** _RANGE_POWER
        least[..., self.task.problem.box.integer] = 1.0
        within = _Windows(low, high, np.maximum(windows.scale, least))
        return ChainWindow.fields(*within.replaced(is_whole[..., None], whole))

    def _by_chain(self) -> np.ndarray:
        return self._rng.random((self._chains, 1))

    def _by_variable(self) -> np.ndarray:
        return self._rng.random((self._chains, self.task.size))

    def _log_uniform(self, least: float, most: float) -> np.ndarray:
        return least * (most / least) ** self._by_chain()
