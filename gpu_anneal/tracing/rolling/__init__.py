"""Loop rerolling: making the graph of an unrolled Python loop small again.

Compile time grows with the size of a graph. Long sums become reductions (`chains`), iterations that
feed each other become a loop node (`recurrences`), and independent ones become array operations
(`batching`). Each pass keeps the graph's meaning, so a loop that is missed only stays long.
"""

from __future__ import annotations

from collections.abc import Sequence

from gpu_anneal.graph.loops import with_subroutines_inlined
from gpu_anneal.graph.node import Node, in_order
from gpu_anneal.tracing.recording import CreationTimes, LoopRecord

from .batching import batch_expressions
from .chains import with_reductions
from .recurrences import with_scans


def roll_loops(value: Node, created: Sequence[Node], loops: Sequence[LoopRecord]) -> Node:
    """An equivalent of `value` with fewer nodes.

    `created` lists the nodes in the order of their creation, and `loops` say which of them belong
    to each iteration.
    """
    created_at: CreationTimes = {}
    for time, node in enumerate(created if loops else ()):
        if all(map(created_at.__contains__, node.sources)):
            created_at.setdefault(node, time)
        else:
            created_at |= dict.fromkeys(in_order([node], created_at.__contains__), time)
    (result,) = batch_expressions(
        with_scans(with_reductions([value], created_at), created_at, loops)
    )
    return with_subroutines_inlined([result])[0]
