"""Estimates of the size of generated code, on which the time to compile it depends."""

import math
from collections.abc import Sequence

from gpu_anneal.backends.layout import SHORT_AXIS, long_axes
from gpu_anneal.graph.cost import walk
from gpu_anneal.graph.node import Node
from gpu_anneal.graph.operations import FUNCTIONS, OPERATIONS, Op

# Sizes are in statements. A loop, a function call or a power takes as long to compile as so many.
_LOOP_SIZE = 25
_CALL_SIZE = 4
_POWER_SIZE = 12
# Both gcc and NVRTC take time that grows with the square of the code inlined into one function.
_MOST_INLINED_CALLS = 100
_LARGEST_UNROLLED = 4000
# Even without inlining, their time grows faster than the size. With its gradient, an objective of
# these sizes takes up to about 10 s for CUDA, and up to about a minute for C. A CPU kernel is worth
# more waiting, as the only alternative is the interpreter.
_LARGEST_FOR_CUDA = 4000
_LARGEST_FOR_C = 10_000


def compiles_quickly(roots: Sequence[Node], cuda: bool) -> bool:
    """Whether an objective is small enough for a kernel to repay the time to compile it.

    Parameters
    ----------
    roots
        The objective and its constraints. The limit allows for their gradient.
    cuda
        Whether the kernel is for a GPU. A CPU kernel may be larger.
    """
    return code_size(roots) <= (_LARGEST_FOR_CUDA if cuda else _LARGEST_FOR_C)


def code_size(roots: Sequence[Node]) -> int:
    """The size of the code for some graphs, in statements."""
    return sum(_size(node) for node, _ in walk(roots))


def needs_compact_code(nodes: Sequence[Node]) -> bool:
    """Whether a program is so large that inlining and unrolling would make it slow to compile."""
    calls = sum(_copies(node) for node in nodes if node.op in FUNCTIONS)
    return calls > _MOST_INLINED_CALLS or sum(map(_size, nodes)) > _LARGEST_UNROLLED


def _size(node: Node) -> int:
    if node.op is Op.POWER:
        return _copies(node) * _POWER_SIZE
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
