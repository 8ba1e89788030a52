"""Decides which arrays are kept in memory. All others are computed where they are used."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from gpu_anneal.graph.affine import row_major
from gpu_anneal.graph.node import Node
from gpu_anneal.graph.operations import OPERATIONS, Kind
from gpu_anneal.graph.shapes import as_ramp

from .layout import Layout, long_axes

# Memory for each chain is scarce on a GPU, so large arrays are computed a few times instead.
_SMALL_ON_CPU = 4096
_SMALL_PER_THREAD = 128
_MOST_RECOMPUTATIONS = 4

_OVER_AND_OVER = "over and over"


def stored_arrays(order: Sequence[Node], layout: Layout) -> set[Node]:
    """The nodes whose elements would otherwise be computed more than once."""
    small = _SMALL_PER_THREAD * layout.lanes if layout.cuda else _SMALL_ON_CPU
    passes = _passes(order)
    stored = set()
    # A visit is one way of walking over an array: the pass it belongs to, and the views between.
    visits: dict[Node, set[Hashable]] = defaultdict(set)
    for node in reversed(order):
        own = visits.pop(node, None) or {passes[node]}
        crowded = len(own) > (1 if node.size <= small else _MOST_RECOMPUTATIONS)
        again = crowded or _OVER_AND_OVER in own
        if node.op == "scatter" or _sums_outer_axis(node) or (again and _is_costly(node)):
            stored.add(node)
        if node in stored or node.op == "concatenate" or not long_axes(node.shape):
            own = {max((passes[source] for source in node.sources), default=0)}
        if node.op == "gather":
            visits[node.sources[0]] |= _visits_through(node, own, layout, small)
            visits[node.sources[1]] |= own
        else:
            for source in node.sources:
                visits[source] |= own
    return stored


def _is_costly(node: Node) -> bool:
    computed = node.op in OPERATIONS or node.op in ("reduce", "concatenate")
    return computed and node.kind is not Kind.INT and bool(long_axes(node.shape))


def _sums_outer_axis(node: Node) -> bool:
    """Whether a reduction keeps an axis whose loop lies inside that of a reduced one."""
    if node.op != "reduce":
        return False
    reduced = [axis in node.arg[1] for axis in long_axes(node.sources[0].shape)]
    return reduced != sorted(reduced)


def _passes(order: Sequence[Node]) -> dict[Node, int]:
    """How many whole loops must end, one after another, before each node can be computed."""
    passes: dict[Node, int] = {}
    for node in order:
        ends_loop = node.op == "scatter" or _sums_outer_axis(node)
        if node.op == "reduce" and not long_axes(node.shape):
            ends_loop = bool(long_axes(node.sources[0].shape))
        passes[node] = max((passes[source] for source in node.sources), default=0) + ends_loop
    return passes


def _visits_through(node: Node, own: set[Hashable], layout: Layout, small: int) -> set[Hashable]:
    array, positions = node.sources
    regular = as_ramp(positions)
    if regular is None:
        if node.size > array.size:
            return {_OVER_AND_OVER}
        view: Hashable = positions
    else:
        offset, strides = regular
        moving = [strides[axis] != 0 for axis in long_axes(node.shape)]
        # A value that only inner loops repeat is hoisted out of them.
        hoisted = moving == sorted(moving, reverse=True)
        if not all(moving) and (not hoisted or (layout.lanes > 1 and array.size <= small)):
            return {_OVER_AND_OVER}
        view = _walk(node.shape, offset, strides)
        if view == _walk(array.shape, 0, row_major(array.shape)):
            return own
    return {visit if visit == _OVER_AND_OVER else (view, visit) for visit in own}


def _walk(shape: Sequence[int], offset: int, strides: Sequence[int]) -> Hashable:
    """What a view's loops do, whichever elements of the short axes it picks."""
    loops = [(shape[axis], strides[axis]) for axis in long_axes(tuple(shape)) if strides[axis]]
    if not loops:
        return offset
    step = min(abs(stride) for _, stride in loops)
    return offset // step, *loops
