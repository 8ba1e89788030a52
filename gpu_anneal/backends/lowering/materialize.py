"""The choice of the arrays that are materialized in memory. The rest are fused into their users."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from gpu_anneal.backends.layout import Layout, long_axes
from gpu_anneal.graph.affine import row_major
from gpu_anneal.graph.node import Node, as_ramp
from gpu_anneal.graph.operations import OPERATIONS, Kind, Op

# Memory for each chain is scarce on a GPU, so large arrays are computed a few times instead.
_SMALL_ON_CPU = 4096
_SMALL_PER_THREAD = 128
_MOST_RECOMPUTATIONS = 4

# The traversal that reads each element many times, as a broadcast does.
_REPEATED = "repeated"


def materialized_arrays(order: Sequence[Node], layout: Layout) -> set[Node]:
    """The nodes to keep in memory, mostly as their elements would be computed repeatedly."""
    small = _SMALL_PER_THREAD * layout.lanes if layout.cuda else _SMALL_ON_CPU
    passes = _passes(order)
    materialized = set()
    # A traversal is one loop's way through an array, identified by the loop's pass and the views
    # in between. Users with the same traversal share one computation of each element.
    traversals: dict[Node, set[Hashable]] = defaultdict(set)
    for node in reversed(order):
        own = traversals.pop(node, None) or {passes[node]}
        too_many = len(own) > (1 if node.size <= small else _MOST_RECOMPUTATIONS)
        recomputed = too_many or _REPEATED in own
        if (
            node.op is Op.SCATTER
            or _reduces_outer_axis(node)
            or (recomputed and _is_worth_storing(node))
        ):
            materialized.add(node)
        if node in materialized or node.op is Op.CONCATENATE or not long_axes(node.shape):
            own = {max((passes[source] for source in node.sources), default=0)}
        if node.op is Op.GATHER:
            traversals[node.sources[0]] |= _traversals_of_source(node, own, layout, small)
            traversals[node.sources[1]] |= own
        else:
            for source in node.sources:
                traversals[source] |= own
    return materialized


def _is_worth_storing(node: Node) -> bool:
    computed = node.op in OPERATIONS or node.op in (Op.REDUCE, Op.CONCATENATE)
    return computed and node.kind is not Kind.INT and bool(long_axes(node.shape))


def _reduces_outer_axis(node: Node) -> bool:
    """Whether a reduction keeps an axis whose loop lies inside that of a reduced one."""
    if node.op is not Op.REDUCE:
        return False
    reduced = [axis in node.arg[1] for axis in long_axes(node.sources[0].shape)]
    return reduced != sorted(reduced)


def _passes(order: Sequence[Node]) -> dict[Node, int]:
    """For each node, the number of loops that must finish in sequence before it is computed."""
    passes: dict[Node, int] = {}
    for node in order:
        ends_loop = node.op is Op.SCATTER or _reduces_outer_axis(node)
        if node.op is Op.REDUCE and not long_axes(node.shape):
            ends_loop = bool(long_axes(node.sources[0].shape))
        passes[node] = max((passes[source] for source in node.sources), default=0) + ends_loop
    return passes


def _traversals_of_source(
    node: Node, own: set[Hashable], layout: Layout, small: int
) -> set[Hashable]:
    """The traversals of a gather's source that follow from the gather's `own`."""
    array, positions = node.sources
    strided = as_ramp(positions)
    if strided is None:
        if node.size > array.size:
            return {_REPEATED}
        view: Hashable = positions
    else:
        offset, strides = strided
        moving = [strides[axis] != 0 for axis in long_axes(node.shape)]
        # A value that only inner loops repeat is hoisted out of them.
        hoisted = moving == sorted(moving, reverse=True)
        if not all(moving) and (not hoisted or (layout.lanes > 1 and array.size <= small)):
            return {_REPEATED}
        view = _access_pattern(node.shape, offset, strides)
        if view == _access_pattern(array.shape, 0, row_major(array.shape)):
            return own
    return {traversal if traversal == _REPEATED else (view, traversal) for traversal in own}


def _access_pattern(shape: Sequence[int], offset: int, strides: Sequence[int]) -> Hashable:
    """A key that is equal for views whose loops match, whatever they pick on the short axes."""
    loops = [(shape[axis], strides[axis]) for axis in long_axes(tuple(shape)) if strides[axis]]
    if not loops:
        return offset
    step = min(abs(stride) for _, stride in loops)
    return offset // step, *loops
