"""Where each variable of a kernel lives."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import cast

from gpu_anneal.graph.affine import Affine, unflatten
from gpu_anneal.graph.node import Node
from gpu_anneal.graph.program import Variable

from .elements import Elements
from .layout import Layout

# For one warp. More would leave too few on a multiprocessor of a Turing card, which has 64 KB.
_SHARED_BYTES = 12 * 1024
_LARGEST_LOCAL = {True: 128, False: 32}  # elements of one array, by whether on a GPU
_ALL_LOCAL = 1024


class Space(Enum):
    LOCAL = auto()  # each thread has the whole array
    STRIPED = auto()  # each lane has the elements that it alone touches
    SHARED = auto()  # the lanes of a chain see one copy, on the chip
    SCRATCH = auto()  # in main memory, for one launch
    STATE = auto()  # in main memory, from launch to launch


@dataclass(frozen=True)
class Home:
    space: Space
    size: int
    offset: int = 0
    striped_axis: int = 0


def state_offsets(state: Sequence[Variable]) -> dict[Variable, int]:
    sizes = (variable.size for variable in state)
    return dict(zip(state, itertools.accumulate(sizes, initial=0), strict=False))


def place_variables(
    elements: Elements, state: Mapping[Variable, int], rounds: Callable[[int], int]
) -> dict[Variable, Home]:
    """Give the fastest memory to the smallest arrays."""
    layout = elements.layout
    used = dict.fromkeys(Space, 0)
    homes = {}
    for variable in sorted(elements.touched, key=lambda variable: variable.size):
        size = variable.size
        local: Home | None = Home(Space.LOCAL, size)
        if layout.lanes > 1 and variable in elements.stored_in_loops:
            local = _striped(variable, elements.touched[variable], rounds)
        room = min(_LARGEST_LOCAL[layout.cuda], _ALL_LOCAL - used[Space.LOCAL])
        if local is not None and (local.size <= room or not variable.shape):
            homes[variable] = local
            used[Space.LOCAL] += local.size * bool(variable.shape)
        elif layout.lanes > 1 and _bytes(used[Space.SHARED] + size, layout) <= _SHARED_BYTES:
            homes[variable] = Home(Space.SHARED, size, used[Space.SHARED])
            used[Space.SHARED] += size
        elif variable in state:
            homes[variable] = Home(Space.STATE, size, state[variable])
        else:
            homes[variable] = Home(Space.SCRATCH, size, used[Space.SCRATCH])
            used[Space.SCRATCH] += size
    return homes


def _bytes(slots: int, layout: Layout) -> int:
    return slots * layout.width * layout.real.itemsize


def _striped(
    variable: Variable, positions: Sequence[Affine], rounds: Callable[[int], int]
) -> Home | None:
    """A home in the lanes, if one axis is only ever indexed by the loop that they share."""
    indices = [unflatten(position, variable.shape) for position in positions]
    for axis, extent in enumerate(variable.shape):
        if all(index is not None and _is_lane_loop(index[axis], extent) for index in indices):
            size = variable.size // extent * rounds(extent)
            return Home(Space.STRIPED, size, striped_axis=axis)
    return None


def _is_lane_loop(index: Affine, extent: int) -> bool:
    if index.offset or len(index.terms) != 1 or index.terms[0].factor != 1:
        return False
    counter = cast(Node, index.terms[0].unknown)
    return counter.op == "counter" and counter.arg == (extent, 0)
