"""A graph as a small function of some sums, whose terms each read a few variables.

When a move changes one variable, only the terms that read it and that function are computed again.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .cost import work
from .interpreter import evaluate
from .node import Node, depending_on, gather, in_order, ramp, substitute, symbol
from .operations import Kind, Op
from .rewriting import without_surrogates
from .terms import Inseparable, Splitter, Terms

# A larger graph is not taken apart, which would take long and recurse deeply.
_MOST_NODES = 250
# The work of loading a term's operands, and of looking up an element for each chain.
_WORK_PER_TERM, _WORK_PER_LOOK_UP = 8, 30


class Sums(NamedTuple):
    """The `outer` graphs, over the symbol `totals` for the vector of sums.

    Each sum is its `rest`, which is (cell, sum), plus the `terms` that it owns.
    """

    outer: list[Node]
    totals: Node
    terms: list[Terms]
    rest: np.ndarray

    @property
    def is_one_sum(self) -> bool:
        """Whether the graph is nothing but the sum of its terms."""
        return self.outer == [gather(self.totals, ramp(()))]

    def work_per_change(self, variables: int) -> float:
        """The work, as in `cost.work`, of following a change of an average variable."""
        each = (
            len(terms.owners) * len(terms.slots) * (2 * _work_of(terms.formula) + _WORK_PER_TERM)
            for terms in self.terms
        )
        return sum(each) / variables + work(self.outer) + _WORK_PER_TERM * self.totals.size


def work_of_look_ups(roots: Sequence[Node]) -> int:
    """The work of gathers whose positions differ from chain to chain, which `work` leaves out."""
    order = in_order(roots)
    varying = depending_on((node for node in order if node.op is Op.SYMBOL), order)
    gathers = (node for node in order if node.op is Op.GATHER and node.sources[1] in varying)
    return _WORK_PER_LOOK_UP * sum(node.size for node in gathers if node.kind is Kind.REAL)


def _work_of(formula: Node) -> int:
    return work([formula]) + work_of_look_ups([formula])


def as_sums(roots: Sequence[Node], point: Node, multiplies_sums: bool) -> Sums | None:
    """Take graphs over the variables `point` apart, as near their roots as possible.

    Returns `None` for graphs that have a loop over the variables or are too large.
    """
    roots = without_surrogates(roots)
    splitter = Splitter(roots, point, multiplies_sums)
    varying = splitter.varying
    if len(varying) > _MOST_NODES or any(node.op is Op.LOOP for node in varying):
        return None
    found: dict[Node, tuple[list[Terms], np.ndarray]] = {}

    def is_settled(node: Node) -> bool:
        if node in varying and node.kind is Kind.REAL:
            try:
                found[node] = splitter.split(node)
            except Inseparable:
                return False
        return node in found or node not in varying

    if point in in_order(roots, is_settled) or not found:
        return None
    totals = symbol((sum(node.size for node in found),))
    places, terms, first = {}, [], 0
    for node, (own, _) in found.items():
        places[node] = gather(totals, ramp(node.shape, first))
        terms += [each._replace(owners=each.owners + first) for each in own]
        first += node.size
    rest = np.hstack([rest for _, rest in found.values()])
    return Sums(substitute(roots, places), totals, terms, rest)


def formula_at(terms: Terms, values: Sequence[ArrayLike], cells: int) -> np.ndarray:
    """As (cell, term), the formula with these values in its slots, one array for each.

    The arrays and the columns are broadcast along the terms.
    """
    given = dict(zip(terms.slots, (np.asarray(each, float) for each in values), strict=True))
    given |= terms.columns
    shape = np.broadcast_shapes((cells, 1), *(each.shape for each in given.values()))
    inputs = {node: np.broadcast_to(each, shape).ravel() for node, each in given.items()}
    (result,) = evaluate([terms.formula], inputs, np.arange(cells).repeat(shape[1]))
    return result.reshape(shape)
