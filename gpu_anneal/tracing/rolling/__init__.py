"""Loop rerolling: making the graph of an unrolled Python loop small again.

Compile time grows with the size of a graph. Long sums become reductions (`chains`), iterations that
feed each other become a loop node (`recurrences`), many calls of a solver share its code
(`repeated_loops`), and independent iterations become array operations (`batching`). Each pass keeps
the graph's meaning, so a loop that is missed only stays long.
"""

from __future__ import annotations

from collections.abc import Sequence

from gpu_anneal.graph.loops import with_subroutines_inlined
from gpu_anneal.graph.node import Node, in_order
from gpu_anneal.tracing.context import LoopRecord
from gpu_anneal.tracing.recording import CreationTimes

from .batching import batch_expressions
from .chains import with_reductions
from .recurrences import with_scans
from .repeated_loops import with_repeats_folded, with_shared_bodies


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
    roots = with_shared_bodies(with_reductions([value], created_at), created_at)
    # A recurrence leaves its first iterations out, and so has several copies of their code.
    roots = with_repeats_folded(roots, created_at, only_whole=True)
    roots = with_repeats_folded(with_scans(roots, created_at, loops), created_at)
    return with_subroutines_inlined(batch_expressions(roots))[0]
