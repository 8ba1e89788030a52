"""Where the rates of a system jump, as they do when a dose begins or ends."""

from __future__ import annotations

import math
from typing import NamedTuple

from gpu_anneal.graph.jacobian import derivative
from gpu_anneal.graph.node import (
    Node,
    apply,
    constant,
    depending_on,
    equal,
    frozen,
    in_order,
    reduce,
    substitute,
    symbol,
    where,
)
from gpu_anneal.graph.operations import Kind, Op

from .system import System, Vector, combination

_ORDERINGS = (Op.LESS, Op.LESS_EQUAL, Op.GREATER, Op.GREATER_EQUAL)
_ROUNDINGS = (Op.FLOOR, Op.CEIL, Op.TRUNC)
# Steps do not stop at the entries of a table that is longer than this.
_MOST_TIMES = 256


class Switch(NamedTuple):
    """The rates may jump where a `signal`, such as `t - lag`, passes 0.

    If the switch `is_periodic`, they may do so at every whole number.
    """

    signal: Node
    is_periodic: bool

    def is_passed(self, before: Node, after: Node) -> Node:
        """Whether it lies between two values of the signal."""
        if self.is_periodic:
            return abs(apply(Op.FLOOR, before) - apply(Op.FLOOR, after)) > 0.0
        return (before < 0.0) ^ (after < 0.0)

    def gaps(self) -> list[Node]:
        """The changes of the signal that would bring it to the nearest jumps."""
        if self.is_periodic:
            below = apply(Op.FLOOR, self.signal) - self.signal
            return [below, below + 1.0]
        return [-self.signal]


def _switch_of(node: Node) -> Switch | None:
    if node.op in _ORDERINGS and node.sources[0].kind is Kind.REAL:
        return Switch(node.sources[0] - node.sources[1], is_periodic=False)
    if node.op is Op.FMOD:
        return Switch(node.sources[0] / node.sources[1], is_periodic=True)
    if node.op in _ROUNDINGS:
        return Switch(node.sources[0], is_periodic=True)
    return None


def plain_switches(system: System) -> list[Switch]:
    """The switches of scalar branches and remainders, at which a jump is likely."""
    order = in_order(system.rates)
    choices = [node for node in order if node.op is Op.WHERE and _may_jump(node)]
    tests = in_order((node.sources[0] for node in choices), lambda n: n.kind is not Kind.BOOL)
    remainders = [node for node in order if node.op is Op.FMOD]
    scalars = (n for n in (*tests, *remainders) if not n.shape and not _table_size(n, system))
    return list(filter(None, map(_switch_of, scalars)))


def _table_size(test: Node, system: System) -> int:
    """If a comparison is a step of the search in a table, the size of that, and otherwise 0."""
    order = in_order([test])
    moving = depending_on([system.t, system.y], order)
    lookups = (node for node in order if node.op is Op.GATHER and node.sources[1] in moving)
    return max((lookup.sources[0].size for lookup in lookups), default=0)


def _may_jump(choice: Node) -> bool:
    """Whether a `where` is neither the extreme of two values, nor the mark of an error."""
    test, *arms = choice.sources
    return set(test.sources) != set(arms) and constant(math.nan) not in arms


def timed_switches(system: System, span: Node) -> list[Switch]:
    """The switches whose signals follow the time alone, steadily, so they can be foreseen.

    Those of a long table are left out, or if its length shows only in the `span`, never passed.
    """
    order, found = in_order(system.rates), []
    on_time, on_state = (depending_on([each], order) for each in (system.t, system.y))
    for node in order:
        if node not in on_time or node in on_state or (switch := _switch_of(node)) is None:
            continue
        speed = derivative(switch.signal, system.t)
        is_long = max(node.size, _table_size(node, system)) > _MOST_TIMES
        if is_long or system.t in in_order([speed]):
            continue
        if node.op in _ROUNDINGS:
            is_dense = abs(speed) * span > _MOST_TIMES
            switch = switch._replace(signal=where(is_dense, 0.5, switch.signal))
        found.append(switch)
    return found


def time_to_next(switches: list[Switch], time: Node, direction: Node) -> Node:
    """How long after the symbol `time` the first of some timed switches is passed, or infinity."""
    nearest = constant(math.inf)
    for switch in switches:
        for gap in switch.gaps():
            wait = direction * gap / derivative(switch.signal, time)
            soonest = reduce(Op.MINIMUM, where(wait > 0.0, wait, math.inf))
            nearest = apply(Op.SMALLER, soonest, nearest)
    return nearest


def delay_of_jump(
    system: System,
    switches: list[Switch],
    start: tuple[Node, Vector, Vector],
    end: tuple[Node, Vector],
) -> Node:
    """A node with the derivatives of the time at which a step passes any of some switches.

    The ends of the step are a time and a state, and at its `start` the rates too.
    """
    (time, state, rates), lapse = start, symbol()
    signals = [switch.signal for switch in switches]
    ahead = system.at(signals, time + lapse, combination([1, lapse], [state, rates]))
    speeds = substitute([derivative(each, lapse) for each in ahead], {lapse: constant(0.0)})
    before, after = system.at(signals, time, state), system.at(signals, *end)
    # Switches that are passed together agree on the delay, except for a signal that has itself
    # jumped. That has changed by far more than the others, and so gets next to no weight.
    delays = weights = constant(0.0)
    for switch, old, new, speed in zip(switches, before, after, speeds, strict=True):
        is_passed = switch.is_passed(old, new) & ~equal(speed, 0.0)
        weight = frozen(where(is_passed, abs(speed / (old - new)), 0.0))
        delays -= where(is_passed, old * frozen(where(is_passed, weight / speed, 0.0)), 0.0).sum()
        weights += weight.sum()
    return delays * frozen(where(weights > 0.0, 1.0 / weights, 0.0))
