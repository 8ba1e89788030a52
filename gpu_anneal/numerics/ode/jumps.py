"""Where the rates of a system jump, as they do when a dose begins or ends."""

from __future__ import annotations

import math
from collections.abc import Iterator

from gpu_anneal.graph.jacobian import derivative
from gpu_anneal.graph.node import Node, apply, constant, depending_on, in_order, reduce, where
from gpu_anneal.graph.operations import Kind, Op

from .system import System

_ORDERINGS = (Op.LESS, Op.LESS_EQUAL, Op.GREATER, Op.GREATER_EQUAL)
# A comparison with more times than this is the search in a table, whose entries are close.
_MOST_TIMES = 256


def switches(system: System) -> list[Node]:
    """The scalars at whose change of sign the rates may jump, such as `t - lag`."""
    choices = [node for node in in_order(system.rates) if node.op is Op.WHERE and _may_jump(node)]
    tests = in_order((node.sources[0] for node in choices), lambda n: n.kind is not Kind.BOOL)
    return [
        test.sources[0] - test.sources[1]
        for test in tests
        if test.op in _ORDERINGS and not test.shape and test.sources[0].kind is Kind.REAL
    ]


def _may_jump(choice: Node) -> bool:
    """Whether a `where` is neither the extreme of two values, nor the mark of an error."""
    test, *arms = choice.sources
    return set(test.sources) != set(arms) and constant(math.nan) not in arms


def time_to_next_jump(system: System, direction: Node) -> Node:
    """How long after `system.t` the clock alone next makes the rates jump, or infinity."""
    order = in_order(system.rates)
    on_clock = depending_on([system.t], order)
    on_state = depending_on([system.y], order)
    nearest = constant(math.inf)
    for node in order:
        if node not in on_clock or node in on_state or node.size > _MOST_TIMES:
            continue
        for clock, mark in _thresholds(node):
            speed = derivative(clock - mark, system.t)
            if system.t not in in_order([speed]):
                wait = direction * (mark - clock) / speed
                soonest = reduce(Op.MINIMUM, where(wait > 0.0, wait, math.inf))
                nearest = apply(Op.SMALLER, soonest, nearest)
    return nearest


def _thresholds(node: Node) -> Iterator[tuple[Node, Node]]:
    """Pairs of values at whose meeting an operation's result jumps."""
    if node.op in _ORDERINGS and node.sources[0].kind is Kind.REAL:
        yield node.sources[0], node.sources[1]
    elif node.op is Op.FMOD:
        yield from ((node, node.sources[1] * side) for side in (-1.0, 0.0, 1.0))
    elif node.op in (Op.FLOOR, Op.TRUNC):
        yield from ((node.sources[0], node + step) for step in (-1.0, 0.0, 1.0))
