"""Turning chains such as `a + b + c + ...` into one reduction over an array of the terms."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

from gpu_anneal.graph.node import Node, apply, as_extreme, broadcast, in_order, reduce, where
from gpu_anneal.graph.operations import IDENTITIES, Kind, Op
from gpu_anneal.graph.rewriting import rewrite
from gpu_anneal.graph.shapes import concatenate, stack
from gpu_anneal.tracing.recording import CreationTimes

# Shorter chains of scalars, and of arrays, stay as they are.
_MIN_TERMS, _MIN_ARRAY_TERMS = 8, 16
# A sum of more elements is worth a loop of its own.
_LARGEST_ABSORBED_SUM = 256


def with_reductions(roots: Sequence[Node], created_at: CreationTimes) -> list[Node]:
    """`roots`, with long chains of sums, products, extremes and logical tests as reductions."""
    uses = Counter(source for node in in_order(roots) for source in node.sources)
    uses.update(roots)

    def replace(node: Node) -> Node:
        if node.op is Op.WHERE:
            return _extreme_of_chain(node, uses)
        op = Op.ADD if node.op is Op.SUBTRACT else node.op
        if op not in IDENTITIES or node.kind is Kind.INT:
            return node
        terms = _terms(node, op, uses)
        if len(terms) < (_MIN_ARRAY_TERMS if node.shape else _MIN_TERMS):
            return node
        if node.shape:
            return reduce(op, stack([broadcast(term, node.shape) for term in terms]), 0)
        return reduce(op, concatenate([_elements(term, op, uses) for term in terms]))

    return rewrite(roots, replace, created_at)


def _terms(root: Node, op: Op, uses: Counter[Node]) -> list[Node]:
    """The operands of a chain, in order. A partial result that is used elsewhere is one operand."""
    links = (op, Op.SUBTRACT) if op == Op.ADD else (op,)

    def is_link(node: Node) -> bool:
        return node.op in links and uses[node] == 1 and node.shape == root.shape

    terms, node = [], root
    while True:
        rest, term = node.sources
        if node.op == op and is_link(term) and not is_link(rest):
            rest, term = term, rest
        terms.append(term if node.op == op else -term)
        if not is_link(node := rest):
            return [rest, *reversed(terms)]


def _elements(term: Node, op: Op, uses: Counter[Node]) -> Node:
    """The elements of a term that is itself a short reduction, and otherwise the term.

    This lets inner loops of different lengths be batched together.
    """
    if term.op is Op.REDUCE and term.arg[0] == op and uses[term] == 1:
        (array,) = term.sources
        return array if array.size <= _LARGEST_ABSORBED_SUM else term
    return term


def _extreme_of_chain(root: Node, uses: Counter[Node]) -> Node:
    """A chain of `best = new if new < best else best` as one reduction, or else `root`."""
    if (op := _scalar_extreme(root)) is None:
        return root
    node, terms = root, []
    while _scalar_extreme(node) is op and uses[node.sources[0]] == 1:
        _, new, node = node.sources
        terms.append(new)
        # The next link uses it in its test and as an arm. Any other use ends the chain.
        if uses[node] != 2:
            break
    if len(terms) < _MIN_TERMS:
        return root
    return first_extreme(op is Op.SMALLER, stack([node, *reversed(terms)]))


def _scalar_extreme(node: Node) -> Op | None:
    """`LARGER` or `SMALLER`, if a node keeps that one of two real scalars."""
    is_choice = node.op is Op.WHERE and not node.shape and node.kind is Kind.REAL
    return as_extreme(*node.sources) if is_choice else None


def first_extreme(least: bool, values: Node) -> Node:
    """Python's `min` of a vector if `least`, else its `max`. Both skip NaN unless it is first."""
    op, worst = (Op.MINIMUM, math.inf) if least else (Op.MAXIMUM, -math.inf)
    numbers = where(apply(Op.EQUAL, values, values), values, worst)
    return where(apply(Op.EQUAL, values[0], values[0]), reduce(op, numbers), math.nan)
