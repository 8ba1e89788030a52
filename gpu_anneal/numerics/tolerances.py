"""The input through which a search may loosen the tolerances of all solvers in a graph."""

from __future__ import annotations

from gpu_anneal.graph.node import Node, data

# This is 0, so a graph is as exact as the user asked. A search replaces it by 1 to save steps.
IS_LOOSE = data(0.0)
# The loose relative tolerance. It is enough to find a minimum, though not to value it.
_LOOSE = 1e-4
# A tolerance that is nearly as loose stays, as it would save too few steps.
_LOOSEST_CHANGED = 3e-6


def slack(tolerance: float) -> Node | None:
    """What `IS_LOOSE` adds to a relative tolerance, if anything."""
    return IS_LOOSE * _LOOSE if tolerance <= _LOOSEST_CHANGED else None
