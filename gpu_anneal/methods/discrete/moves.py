"""How a chain draws a point of a discrete space, and the moves that keep a point in it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from gpu_anneal.graph.node import Node, apply, equal, gather, ramp, reduce, rows, where
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.program import Variable
from gpu_anneal.graph.shapes import full, scatter
from gpu_anneal.methods.random import Random, index_below
from gpu_anneal.methods.state import Chain
from gpu_anneal.problem.discrete import DiscreteSpace, Permutation, Subset

# The most kinds of move that `moves_of` gives any space.
MOST_KINDS = 3
# An insertion carries one element, or less often up to this many.
LONGEST_CARRIED = 3


class Choice(NamedTuple):
    """What is random about a move: two different places, and a `share` from 0 to 1."""

    first: Node
    second: Node
    share: Node

    @classmethod
    def drawn(cls, random: Random, size: int) -> Choice:
        """A choice in which near places are a little more likely than distant ones."""
        first, spread = index_below(size, random.random()), random.random()
        distance = 1 + index_below(max(size - 1, 1), spread * (0.5 * spread + 0.5))
        return cls(first, wrapped(first + distance, size), random.random())

    @property
    def in_order(self) -> tuple[Node, Node]:
        """The two places, the lower first."""
        first, second = self.first, self.second
        return where(first < second, first, second), where(first < second, second, first)


Move = Callable[[DiscreteSpace, Node, Choice], Node]


def wrapped(index: Node, length: Node | int) -> Node:
    """An index below twice the length, counted round from the start again."""
    return where(index < length, index, index - length)


def swap(space: DiscreteSpace, x: Node, choice: Choice) -> Node:
    """Exchange the values at two places."""
    places, (first, second, _) = ramp(x.shape), choice
    others = where(equal(places, second), rows(x, first), x)
    return where(equal(places, first), rows(x, second), others)


def reversal(space: DiscreteSpace, x: Node, choice: Choice) -> Node:
    """Reverse the part between two places: the 2-opt move of Croes (1958)."""
    places, (low, high) = ramp(x.shape), choice.in_order
    return gather(x, where((places < low) | (places > high), places, low + high - places))


def insertion(space: DiscreteSpace, x: Node, choice: Choice) -> Node:
    """Take a few neighbouring elements out, and put them in at another place: Or (1976)."""
    places, (low, high) = ramp(x.shape), choice.in_order
    length, carried = high - low + 1, 1 + index_below(LONGEST_CARRIED, choice.share**4)
    carried = where(carried < length, carried, length - 1)
    turn = where(choice.first < choice.second, carried, length - carried)
    turned = low + wrapped(places - low + turn, length)
    return gather(x, where((places < low) | (places > high), places, turned))


def change(space: DiscreteSpace, x: Node, choice: Choice) -> Node:
    """Give one variable another value. With two values, that is a flip."""
    new = other_value(space, rows(x, choice.first), choice.share)
    return where(equal(ramp(x.shape), choice.first), new, x)


def replacement(space: DiscreteSpace, x: Node, choice: Choice) -> Node:
    """Replace one member of a subset. If the new one is a member already, the two swap places."""
    old = rows(x, choice.first)
    new = other_value(space, old, choice.share)
    return where(equal(ramp(x.shape), choice.first), new, where(equal(x, new), old, x))


def other_value(space: DiscreteSpace, value: Node, share: Node) -> Node:
    """The value at this share of the way through all of a variable's values but the given one."""
    values = space.values
    if len(values) <= 2:
        return float(values[0] + values[-1]) - value
    drawn = apply(Op.SMALLER, apply(Op.FLOOR, share * (len(values) - 1)), len(values) - 2)
    return where(drawn < value, drawn, drawn + 1.0)


def moves_of(space: DiscreteSpace) -> tuple[Move, ...]:
    if isinstance(space, Permutation):
        return swap, insertion, reversal
    return (replacement,) if isinstance(space, Subset) else (change, swap)


def move_of_kind(chain: Chain, kind: Node, choice: Choice) -> Variable:
    """A new variable with the chain's point after the move that has this number in `moves_of`."""
    space, point = chain.task.discrete, chain.program.local(chain.x)
    choice = Choice(*chain.program.hold(*choice))
    for number, move in enumerate(moves_of(space)):
        with chain.when(equal(kind, number)):
            chain.program.assign(point, move(space, chain.x, choice))
    return point


def random_point(chain: Chain) -> Node:
    """Record the drawing of a uniformly random point, and return it."""
    space, program = chain.task.discrete, chain.program
    shares = chain.hold(abs(chain.random.separate(space.size)))
    if not isinstance(space, Permutation | Subset):
        places = apply(Op.INT_TO_REAL, index_below(len(space.values), shares))
        return space.values.start + space.values.step * places
    point = program.local(full((space.size,), -1.0))
    with program.repeat(space.size) as place:
        # Floyd's sampling, in Bentley and Floyd, "A sample of brilliance" (1987).
        newest = apply(Op.INT_TO_REAL, place + (space.n - space.size))
        drawn = chain.hold(
            apply(Op.SMALLER, apply(Op.FLOOR, rows(shares, place) * (newest + 1)), newest)
        )
        if isinstance(space, Permutation):
            other = apply(Op.REAL_TO_INT, drawn)
            program.assign(point, rows(program.read(point), other), row=place)
            program.assign(point, newest, row=other)
        else:
            taken = program.read(point)
            program.assign(point, where(equal(taken, drawn), newest, taken))
            program.assign(point, drawn, row=place)
    return program.read(point)


def is_valid(space: DiscreteSpace, x: Node) -> Node:
    """Whether any vector of reals is a point of the space."""
    last = len(space.values) - 1.0
    places = (x - space.values.start) / space.values.step
    nearest = apply(Op.SMALLER, apply(Op.LARGER, apply(Op.FLOOR, places), 0.0), last)
    are_values = reduce(Op.LOGICAL_AND, equal(places, nearest))
    if isinstance(space, Permutation):
        counts = scatter(x.shape, [(apply(Op.REAL_TO_INT, nearest), full(x.shape, 1.0))])
        return are_values & (counts.max() < 2.0)
    if isinstance(space, Subset):
        return are_values & (where(equal(x[:, None], x), 1.0, 0.0).sum() <= space.size)
    return are_values
