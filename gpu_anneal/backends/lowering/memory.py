"""Memory allocation: the address space and offset of each variable of a kernel."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import cast

from gpu_anneal.backends.layout import Layout
from gpu_anneal.graph.affine import Affine, unflatten
from gpu_anneal.graph.node import Node
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.program import Variable

from .scalarize import Scalarizer

# For one warp. More would leave too few on a multiprocessor of a Turing card, which has 64 KB.
_SHARED_BYTES = 12 * 1024
# Elements of local arrays, which a compiler keeps in registers if it can.
_LARGEST_LOCAL_ON_GPU = 128
_LARGEST_LOCAL_ON_CPU = 32
_ALL_LOCAL = 1024


class Space(Enum):
    """An address space, from the fastest to the slowest."""

    LOCAL = auto()  # each thread has the whole array
    STRIPED = auto()  # each lane has the elements that it alone accesses
    SHARED = auto()  # the lanes of a chain see one copy, on the chip
    SCRATCH = auto()  # in main memory, for one launch
    STATE = auto()  # in main memory, from launch to launch


@dataclass(frozen=True)
class Allocation:
    """Where a variable lives. `size` and `offset` count the elements of one chain or lane."""

    space: Space
    size: int
    offset: int = 0
    striped_axis: int = 0


def state_offsets(state: Sequence[Variable]) -> dict[Variable, int]:
    """The offset of each variable within the state of one chain."""
    sizes = (variable.size for variable in state)
    return dict(zip(state, itertools.accumulate(sizes, initial=0), strict=False))


def allocate(
    scalarizer: Scalarizer, state: Mapping[Variable, int], rounds: Callable[[int], int]
) -> dict[Variable, Allocation]:
    """Allocate every variable that is accessed, giving the fastest memory to the smallest.

    `state` has the offsets of the state's variables. `rounds` gives the number of iterations that
    each lane makes of a loop of some length.
    """
    layout = scalarizer.layout
    largest_local = _LARGEST_LOCAL_ON_GPU if layout.cuda else _LARGEST_LOCAL_ON_CPU
    used = dict.fromkeys(Space, 0)
    allocations = {}
    for variable in sorted(scalarizer.accessed, key=lambda variable: variable.size):
        size = variable.size
        local: Allocation | None = Allocation(Space.LOCAL, size)
        if layout.lanes > 1 and variable in scalarizer.written_in_loops:
            local = _striped(variable, scalarizer.accessed[variable], rounds)
        room = min(largest_local, _ALL_LOCAL - used[Space.LOCAL])
        if local is not None and (local.size <= room or not variable.shape):
            allocations[variable] = local
            if variable.shape:
                used[Space.LOCAL] += local.size
        elif layout.lanes > 1 and _bytes(used[Space.SHARED] + size, layout) <= _SHARED_BYTES:
            allocations[variable] = Allocation(Space.SHARED, size, used[Space.SHARED])
            used[Space.SHARED] += size
        elif variable in state:
            allocations[variable] = Allocation(Space.STATE, size, state[variable])
        else:
            allocations[variable] = Allocation(Space.SCRATCH, size, used[Space.SCRATCH])
            used[Space.SCRATCH] += size
    return allocations


def _bytes(slots: int, layout: Layout) -> int:
    return slots * layout.width * layout.real.itemsize


def _striped(
    variable: Variable, positions: Sequence[Affine], rounds: Callable[[int], int]
) -> Allocation | None:
    """An allocation split among the lanes, if only their shared loop ever indexes one axis."""
    indices = [unflatten(position, variable.shape) for position in positions]
    for axis, extent in enumerate(variable.shape):
        if all(index is not None and _is_lane_loop(index[axis], extent) for index in indices):
            size = variable.size // extent * rounds(extent)
            return Allocation(Space.STRIPED, size, striped_axis=axis)
    return None


def _is_lane_loop(index: Affine, extent: int) -> bool:
    """Whether an index is exactly the counter of an outermost loop, which the lanes share."""
    if index.offset or len(index.terms) != 1 or index.terms[0].factor != 1:
        return False
    counter = cast(Node, index.terms[0].unknown)
    return counter.op is Op.COUNTER and counter.arg == (extent, 0)
