"""Counter-based random numbers: a draw depends on the seed, the chain and the step, nothing else.

The generator is Philox4x32-7, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as
easy as 1, 2, 3" (2011).
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from gpu_anneal.graph.node import Node, Shape, apply, broadcast, data, make, ramp
from gpu_anneal.graph.operations import Kind, Op
from gpu_anneal.graph.program import CELL, CHAIN, STEP
from gpu_anneal.graph.shapes import concatenate

ROUNDS = 7
_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_INCREMENTS = 0x9E3779B9, 0xBB67AE85
_COUNTERS_PER_TURN = 64

RoundKeys = Sequence[tuple[Node, ...]]
Size = int | Shape | None


def round_keys(key: Sequence[int], rounds: int = ROUNDS) -> RoundKeys:
    """The two key words of each round of Philox, as data, so that a new seed compiles nothing."""
    return [
        tuple(
            data((int(word) + number * increment) % 2**32, Kind.WORD)
            for word, increment in zip(key, _KEY_INCREMENTS, strict=True)
        )
        for number in range(rounds)
    ]


def keys_from_seed(seed: int) -> RoundKeys:
    return round_keys(np.random.SeedSequence(seed).generate_state(2).tolist())


def philox(counter: Sequence[Node], keys: RoundKeys) -> list[Node]:
    """The Philox function: four random words from a counter of four words."""
    a, b, c, d = counter
    for first, second in keys:
        a, b, c, d = (
            apply(Op.HIGH_PRODUCT, c, _MULTIPLIERS[1]) ^ b ^ first,
            apply(Op.LOW_PRODUCT, c, _MULTIPLIERS[1]),
            apply(Op.HIGH_PRODUCT, a, _MULTIPLIERS[0]) ^ d ^ second,
            apply(Op.LOW_PRODUCT, a, _MULTIPLIERS[0]),
        )
    return [a, b, c, d]


class Random:
    """The random generator of one chain in one step, with the methods of NumPy's `Generator`."""

    def __init__(self, keys: RoundKeys, first_counter: Node | int = 0):
        self._keys, self._first_counter = keys, first_counter
        self._counters_used = 0
        self._named: dict[str, Node] = {}
        self._batch: Node | None = None
        self._used = 0

    def symmetric(self, size: Size = None) -> Node:
        """Draw uniform random numbers between -1 and 1."""
        shape = () if size is None else (size,) if isinstance(size, int) else tuple(size)
        count = math.prod(shape)
        if self._batch is None or self._used + count > self._batch.size:
            counters = ramp((-(-count // 4),), self._counters_used) + self._first_counter
            self._counters_used += counters.size
            counter = [apply(Op.INT_TO_WORD, part) for part in (CHAIN, STEP, counters, CELL)]
            words = (broadcast(word, counters.shape) for word in philox(counter, self._keys))
            self._batch, self._used = concatenate([apply(Op.WORD_TO_REAL, w) for w in words]), 0
        positions = ramp(shape, self._used)
        self._used += count
        # Unsimplified, so that all draws come from one array, which is then generated only once.
        return make(Op.GATHER, Kind.REAL, shape, (self._batch, positions))

    def separate(self, size: int) -> Node:
        """Draw uniform numbers between -1 and 1 that are generated apart from the other draws.

        Use it inside a branch, so that chains which skip the branch do not pay for them.
        """
        batch, used, self._batch = self._batch, self._used, None
        drawn = self.symmetric(size)
        self._batch, self._used = batch, used
        return drawn

    def replayed(self) -> Random:
        """A new generator that repeats this step's random numbers from the first one.

        It is only safe in a branch that discards the earlier draws, as the two are not independent.
        """
        return Random(self._keys)

    def for_turn(self, turn: Node) -> Random:
        """A generator for one turn of a loop, in a step that draws nothing outside that loop.

        It has room for `4 * _COUNTERS_PER_TURN` numbers.
        """
        return Random(self._keys, turn * _COUNTERS_PER_TURN)

    def named(self, name: str, size: Size) -> Node:
        """Draw uniform numbers between -1 and 1, cached under `name` for the rest of the step."""
        if name not in self._named:
            self._named[name] = self.symmetric(size)
        return self._named[name]

    def named_normal(self, name: str, size: Size) -> Node:
        """Like `named`, from the standard normal distribution."""
        if name not in self._named:
            self._named[name] = self.standard_normal(size)
        return self._named[name]

    def random(self, size: Size = None) -> Node:
        return abs(self.symmetric(size))

    def uniform(self, low: Node | float = 0.0, high: Node | float = 1.0, size: Size = None) -> Node:
        return (high - low) / 2 * self.symmetric(_shape(size, low, high)) + (high + low) / 2

    def integers(self, low: int, high: int | None = None, size: Size = None) -> Node:
        low, high = (0, low) if high is None else (low, high)
        return index_below(high - low, self.random(size)) + low

    def standard_exponential(self, size: Size = None) -> Node:
        return abs(apply(Op.ROUGH_LOG, self.random(size) + 2.0**-32))

    def standard_normal(self, size: Size = None) -> Node:
        """Normal draws, by the method of Box and Muller (1958)."""
        radius = apply(Op.SQRT, 2.0 * self.standard_exponential(size))
        return radius * apply(Op.SIN, math.pi * self.symmetric(size))

    def normal(self, loc: Node | float = 0.0, scale: Node | float = 1.0, size: Size = None) -> Node:
        return scale * self.standard_normal(_shape(size, loc, scale)) + loc

    def standard_cauchy(self, size: Size = None) -> Node:
        angle = math.pi / 2 * self.symmetric(size)
        return apply(Op.SIN, angle) / apply(Op.COS, angle)


def index_below(count: int, share: Node) -> Node:
    """The integer at a share, from 0 to 1, of the way through `range(count)`."""
    return apply(Op.REAL_TO_INT, apply(Op.SMALLER, count * share, count - 1))


def _shape(size: Size, *parameters: Node | float) -> Size:
    shapes = (getattr(parameter, "shape", ()) for parameter in parameters)
    return np.broadcast_shapes(*shapes) if size is None else size
