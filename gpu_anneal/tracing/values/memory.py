"""Mutable array memory on top of immutable nodes, with views that work like NumPy's."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpu_anneal.graph.affine import row_major, view_positions
from gpu_anneal.graph.node import Node, Shape, broadcast, gather, ramp, reshape, table
from gpu_anneal.graph.shapes import concatenate
from gpu_anneal.tracing.context import Site
from gpu_anneal.tracing.recording import Slot, current


class Placement(NamedTuple):
    """The positions of a view's elements in a buffer. Offset and strides count elements."""

    shape: Shape
    offset: int
    strides: Shape

    @classmethod
    def whole(cls, shape: Shape) -> Placement:
        """The layout of a contiguous array in row-major order."""
        return cls(shape, 0, row_major(shape))

    @classmethod
    def within(cls, view: np.ndarray, owner: np.ndarray) -> Placement:
        """The layout of a real view in the real array that owns its memory."""
        offset = view.__array_interface__["data"][0] - owner.__array_interface__["data"][0]
        unit = owner.itemsize
        return cls(view.shape, offset // unit, tuple(step // unit for step in view.strides))

    def is_permuted(self) -> bool:
        """Whether the axes lie in memory in another order than row-major."""
        if len(self.shape) < 2:
            return False
        pairs = zip(self.strides, self.shape, strict=True)
        steps = [abs(step) for step, extent in pairs if step and extent > 1]
        return steps != sorted(steps, reverse=True)

    def row(self, number: int) -> Placement:
        """The layout of `view[number]`."""
        return Placement(self.shape[1:], self.offset + number * self.strides[0], self.strides[1:])

    def positions(self) -> np.ndarray:
        """The flat position in the buffer of each element."""
        return view_positions(*self)

    def rearranged(self, move: Callable[[np.ndarray], Any], size: int) -> Placement | None:
        """Return the layout of the view that `move` makes, or None if it makes a copy.

        `move` is a NumPy function such as a reshape or a transpose. It is tried on a dummy array
        with this layout, in a buffer of `size` elements.
        """
        # Never read or written, so it costs nothing however large.
        memory = np.empty(size, np.int8)
        if 0 in self.shape:
            return None
        view = move(np.ndarray(self.shape, np.int8, memory, self.offset, self.strides))
        shared = isinstance(view, np.ndarray) and owner_of(view) is memory and view.size
        return Placement.within(view, memory) if shared else None


class Buffer:
    """The memory of an array: flat elements that can be overwritten.

    It remembers which node each element came from. So a read leads straight to the value that was
    written, and filling an array element by element leaves no chain of copies in the graph.
    """

    def __init__(
        self, contents: Node, guard: Node, int_site: Site = None, order_is_known: bool = True
    ):
        self.shape, self.size = contents.shape, contents.size
        # The buffer exists only where this holds.
        self.guard = guard
        self.int_site = int_site
        # Whether NumPy's elements are sure to lie in the same order as these.
        self.order_is_known = order_is_known
        self.read_since_write = False
        self._initial = contents
        self._written = [contents]
        # For each element, its node in `_written` and its flat position there.
        self._origins: np.ndarray | None = None
        self._whole: Node | None = contents
        self._reads: dict[Placement, Node] = {}

    def read(self, where: Placement | np.ndarray) -> Node:
        """The node of the elements in a layout, or at an array of flat positions."""
        if (recording := current()).stale:
            recording.require_fresh(self)
        self.read_since_write = True
        if self._origins is None:
            if not isinstance(where, Placement):
                return gather(self._written[0], table(where))
            # A long loop reads the same parameters in every iteration.
            if where not in self._reads:
                self._reads[where] = gather(self._written[0], ramp(*where))
            return self._reads[where]
        if isinstance(where, Placement) and not where.shape:
            number, position = self._origins[:, where.offset].tolist()
            return gather(self._written[number], ramp((), position))
        if self._is_all(where):
            if self._whole is None:
                self._whole = self._collect(np.arange(self.size).reshape(self.shape))
            return reshape(self._whole, where.shape)
        return self._collect(where.positions() if isinstance(where, Placement) else where)

    def _collect(self, positions: np.ndarray) -> Node:
        """The node of elements that may come from several writes."""
        assert self._origins is not None
        if positions.size == 0:
            return gather(self._written[0], table(positions))
        current().count_step(positions.size)
        numbers, inner = self._origins[:, positions.ravel()]
        used, first, which = np.unique(numbers, return_index=True, return_inverse=True)
        parts = [self._written[number] for number in used]
        if len(parts) == 1:
            return gather(parts[0], table(inner.reshape(positions.shape)))
        # Each part gives only what is read of it, in the order of reading.
        order = np.argsort(first[which], kind="stable")
        pieces = np.split(inner[order], np.flatnonzero(np.diff(which[order])) + 1)
        taken = [
            gather(parts[k], table(piece) if len(piece) > 1 else ramp((), piece[0]))
            for k, piece in zip(np.argsort(first), pieces, strict=True)
        ]
        return gather(concatenate(taken), table(np.argsort(order).reshape(positions.shape)))

    def write(self, where: Placement | np.ndarray, values: Node) -> None:
        """Overwrite the elements in a layout, or at an array of flat positions."""
        if (recording := current()).journals:
            whole = Placement.whole(self.shape)
            recording.note_write(self, Slot(partial(self.read, whole), partial(self._write, whole)))
        self._write(where, values)

    def _write(self, where: Placement | np.ndarray, values: Node) -> None:
        self.read_since_write = False
        self._reads.clear()
        if self._is_all(where):
            self._whole = reshape(broadcast(values, where.shape), self.shape)
            self._written, self._origins = [self._whole], None
            return
        if self._origins is None:
            self._origins = np.stack([np.zeros(self.size, int), np.arange(self.size)])
        positions = where.positions() if isinstance(where, Placement) else where
        self._origins[0, positions] = len(self._written)
        self._origins[1, positions] = np.arange(values.size).reshape(values.shape)
        self._written.append(values)
        self._whole = None

    def written_positions(self) -> np.ndarray:
        """The flat positions of the elements that have been overwritten."""
        if self._origins is None or self._written[0] is not self._initial:
            return np.arange(self.size)
        return np.flatnonzero(self._origins[0])

    def _is_all(self, where: Placement | np.ndarray) -> bool:
        """Whether `where` covers the whole buffer in order."""
        if not isinstance(where, Placement) or not where.shape:
            return False
        return (
            where == Placement.whole(where.shape) and where.strides[0] * where.shape[0] == self.size
        )


def owner_of(array: np.ndarray) -> np.ndarray:
    """The real array that owns the memory of `array`, which may be `array` itself."""
    # Between a view from `as_strided` and its array lies an object that only has a `base`.
    base: Any = array.base
    while base is not None:
        array = base if isinstance(base, np.ndarray) else array
        base = getattr(base, "base", None)
    return array


def is_vector(shape: Shape) -> bool:
    """Whether at most one axis is longer than 1, so that all orders of the axes are the same."""
    return len(shape) - shape.count(1) < 2
