"""Estimates of the size of generated code, on which the time to compile it depends."""

import math
from collections.abc import Sequence

from gpu_anneal.backends.layout import SHORT_AXIS, long_axes
from gpu_anneal.graph.cost import walk
from gpu_anneal.graph.node import Node
from gpu_anneal.graph.operations import FUNCTIONS, OPERATIONS, Op

# Sizes are in statements. A loop or a function call takes as long to compile as so many.
_LOOP_SIZE = 40
_CALL_SIZE = 4
# The time of both gcc and NVRTC grows with the square of the code that is inlined into a function.
_MOST_INLINED_CALLS = 100
_LARGEST_UNROLLED = 4000
# An objective of this size compiles in about ten seconds, with its gradient.
_LARGEST_FOR_CUDA = 5000
_LARGEST_FOR_C = 12_000


def compiles_quickly(roots: Sequence[Node], cuda: bool) -> bool:
    """Whether a kernel for an objective compiles in about ten seconds or less.

    Parameters
    ----------
    roots
        The objective and its constraints. The limit allows for their gradient.
    cuda
        Whether the kernel is for a GPU. A CPU kernel may be larger.
    """
    size = sum(_size(node) for node, _ in walk(roots))
    return size <= (_LARGEST_FOR_CUDA if cuda else _LARGEST_FOR_C)


def needs_compact_code(nodes: Sequence[Node]) -> bool:
    """Whether a program is so large that inlining and unrolling would make it slow to compile."""
    calls = sum(_copies(node) for node in nodes if node.op in FUNCTIONS)
    return calls > _MOST_INLINED_CALLS or sum(map(_size, nodes)) > _LARGEST_UNROLLED


def _size(node: Node) -> int:
    if node.op in OPERATIONS:
        return _copies(node) * (_CALL_SIZE if node.op in FUNCTIONS else 1)
    if node.op is Op.LOOP:
        return _LOOP_SIZE
    if node.op in (Op.REDUCE, Op.CONCATENATE, Op.SCATTER):
        return sum(_LOOP_SIZE if long_axes(part.shape) else part.size for part in node.sources)
    return 0


def _copies(node: Node) -> int:
    """How often a node's statement appears: once for each element of its short axes."""
    return math.prod(extent for extent in node.shape if extent <= SHORT_AXIS)
