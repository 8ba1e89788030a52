"""The window of each chain: the region that it samples, and the unit of its step sizes."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gpu_anneal.graph.node import Node, equal, where
from gpu_anneal.problem.space import LogWindow, Window, window_coordinates

from .state import Component, Field


class ChainWindow(Component, Window):
    """A chain's search region, linear or logarithmic, stored in the chain's state.

    The host chooses it between phases.
    """

    start = Field("variable")
    width = Field("variable")
    scale = Field("variable")
    # 1 if the window is logarithmic.
    is_logarithmic = Field()
    # 1 if the chain has searched the whole box evenly in this round. Only the host reads this.
    is_whole = Field()

    def coordinates(self, point: Node, variable: Node | None = None) -> Node:
        return self._by_kind(lambda window: window.coordinates(point, variable))

    def point_at(self, coordinates: Node, variable: Node | None = None) -> Node:
        return self._by_kind(lambda window: window.point_at(coordinates, variable))

    def rate(self, point: Node, variable: Node | None = None) -> Node:
        return self._by_kind(lambda window: window.rate(point, variable))

    def length_for_differences(self, point: Node) -> Node:
        return self._by_kind(lambda window: window.length_for_differences(point))

    def point_after(self, point: Node, old: Node, new: Node, variable: Node | None = None) -> Node:
        """Move `point` from the window coordinates `old` to `new`, and keep it within bounds.

        Variables whose coordinate is unchanged keep their exact value, since converting to
        coordinates and back would add rounding error.
        """
        return self.space.nearest(
            where(equal(old, new), point, self.point_at(new, variable)), variable
        )

    def _by_kind(self, compute: Callable[[Window], Node]) -> Node:
        """Apply `compute` to the chain's window, as a linear or a logarithmic one.

        The logarithmic case is a branch, so that blocks of linear chains skip its cost.
        """
        result = self.program.local(compute(Window(self.space, self.start, self.width)))
        with self.when(self.is_logarithmic > 0.0):
            logarithmic = LogWindow(self.space, self.start, self.width, self.scale)
            self.program.assign(result, compute(logarithmic))
        return self.program.read(result)

    @classmethod
    def fields(cls, low: np.ndarray, high: np.ndarray, scale: np.ndarray) -> dict[str, np.ndarray]:
        """The fields for windows from `low` to `high`, all as (cell, chain, variable).

        A chain whose scales are 0 gets a linear window.
        """
        start = window_coordinates(low, scale)
        return {
            cls.start: start,
            cls.width: window_coordinates(high, scale) - start,
            cls.scale: np.where(scale > 0, scale, 1.0),
            cls.is_logarithmic: (scale > 0).any(axis=2).astype(float),
        }
