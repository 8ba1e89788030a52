"""Reductions of very large intermediate arrays, computed block by block to keep memory linear.

A convolution or a matrix product is recorded as a sum over an array of all products. That array
is far larger than the operands and the result, and NumPy never builds it.
"""

from __future__ import annotations

from gpu_anneal.graph.affine import view_position
from gpu_anneal.graph.loops import scan
from gpu_anneal.graph.node import Node, Shape, apply, gather, in_order, ramp, reduce, reshape
from gpu_anneal.graph.operations import OPERATIONS, Op
from gpu_anneal.graph.shapes import concatenate, moved

# An array is split only if it has more elements than this, and this many times as many as the
# operands and the result together. Compiled code is fastest on the plain reduction.
_LARGEST_UNSPLIT = 2**22
_LARGEST_EXPANSION = 32
_SMALLEST_BLOCK = 2**16


def reduce_in_blocks(op: Op, array: Node, axes: tuple[int, ...]) -> Node:
    """`reduce(op, array, axes)`, as a loop over blocks if the array is too large to build."""
    whole = reduce(op, array, axes)
    if array.size <= _LARGEST_UNSPLIT:
        return whole
    steps = in_order([array], lambda node: node.op not in OPERATIONS or not node.shape)
    inputs = {source for step in steps for source in step.sources if source.shape} - set(steps)
    views = inputs or {array}
    if not all(view.op is Op.GATHER and view.sources[1].op is Op.RAMP for view in views):
        return whole
    needed = whole.size + sum(source.size for source in {view.sources[0] for view in views})
    if array.size <= _LARGEST_EXPANSION * needed:
        return whole

    # Blocks along an axis that is kept give parts of the result. Others give partial totals.
    kept = [axis for axis in range(len(array.shape)) if axis not in axes]
    candidates = kept if whole.size > _LARGEST_EXPANSION else axes
    axis = max(candidates, key=array.shape.__getitem__)
    length = array.shape[axis]
    size = max(max(needed, _SMALLEST_BLOCK) * length // array.size, 1)
    count, rest = divmod(length, size)

    def block(start: Node, extent: int) -> Node:
        shape = (*array.shape[:axis], extent, *array.shape[axis + 1 :])
        new = {view: _slice_of(view, axis, start, shape) for view in views}
        for step in steps:
            new[step] = apply(step.op, *(new.get(source, source) for source in step.sources))
        result = reduce(op, new[array], axes)
        return moved(result, kept.index(axis), 0) if axis in kept else result

    starts = ramp((count,), 0, [size])
    _, (blocks,) = scan(lambda _, rows: ([], [block(rows[0], size)]), [], [starts], count)
    parts = [blocks, block(ramp((), count * size), rest)] if rest else [blocks]
    if axis in kept:
        joined = reshape(concatenate(parts), (length, *blocks.shape[2:]))
        return moved(joined, 0, kept.index(axis))
    return reduce(op, reshape(concatenate(parts), (count + bool(rest), *whole.shape)), 0)


def _slice_of(view: Node, axis: int, start: Node, shape: Shape) -> Node:
    """The part of a strided view that has `shape` and begins at `start` along `axis`."""
    source, (offset, strides) = view.sources[0], view.sources[1].arg
    if strides[axis] == 0:
        return gather(source, ramp(shape, offset, strides))
    # Only one contiguous span moves with the block, so the gradient scatters little to places
    # that vary.
    lowest, highest = map(int, view_position(shape, 0, strides).span())
    span = ramp((1 + highest - lowest,), offset + lowest)
    return gather(gather(source, start * strides[axis] + span), ramp(shape, -lowest, strides))
