"""The moves of the default method's annealing, and the mixtures that pick among them.

To add one, subclass `Move`, and give it a share in `OneVariable` or `AllVariables`. Hopping has
moves of its own, in `hop.py`, and the classic method's are in `methods/moves.py`.
"""

from __future__ import annotations

import math
from typing import ClassVar, NamedTuple

from gpu_anneal.graph.node import Node, apply, clamp, equal, exp, where
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.program import STEP
from gpu_anneal.methods.state import PHASE_START, Chain, Component, Field
from gpu_anneal.methods.window import ChainWindow

# The adapted step, in widths of the window: where it starts, and the least that it can become.
_FIRST_STEP, _SHORTEST_STEP = 0.1, 1e-16
# Its factors after an acceptance and after a rejection. They balance at 31% accepted.
_GROW, _SHRINK = 1.2, 0.92
# A move counts as a jump to another basin if it is this many times the adapted step.
_LEAST_JUMP = 4.0
# A valley step is the way from the anchor, times a factor around the first, by up to the second.
_VALLEY_CENTRE, _VALLEY_SPREAD = 0.5, 4.0
# The anchor is renewed in the first steps of a phase, and then after so many for each variable.
_FIRST_ANCHOR_STEPS, _ANCHOR_STEPS = 5, 24


class Outcome(NamedTuple):
    """What became of a proposal: the rise of the energy, and whether it was accepted."""

    rise: Node
    accepted: Node


class Move(Component):
    """One kind of proposal. By default it is a uniform step across the whole window."""

    def __init__(self, chain: Chain, mixture: Mixture, start: float, share: float):
        super().__init__(chain)
        self.mixture = mixture
        self._start, self._share = start, share

    @property
    def position(self) -> Node:
        """A uniform random number in [0, 1) if this move is chosen, reused from that choice."""
        return (self.mixture.choice - self._start) * (1 / self._share)

    @property
    def is_chosen(self) -> Node:
        choice = self.mixture.choice
        return (choice >= self._start) & (choice < self._start + self._share)

    def log_size(self) -> Node | float:
        """The logarithm of the largest shift, in widths of the window."""
        return 0.0

    def shift(self, uniform_step: Node, here: Node | None) -> Node:
        """The shift to propose, from a uniform random one of this move's size.

        In `AllVariables` it is a vector, and `here` has the chain's window coordinates. In
        `OneVariable` it is a number, and `here` is `None`.
        """
        return uniform_step

    def restart(self) -> None:
        """Reset what the move has learnt, at the start of an annealing phase."""

    def learn(self, outcome: Outcome) -> None:
        """Adapt to the outcome of the mixture's proposal, whichever move made it."""


class WideStep(Move):
    """A uniform step across the whole window. Its rises measure the scale of the energy."""


class AdaptedStep(Move):
    """A uniform step whose size follows the share of acceptances.

    Corana, Marchesi, Martini and Ridella, "Minimizing multimodal functions of continuous variables
    with the simulated annealing algorithm" (1987).
    """

    def log_size(self) -> Node:
        return self.mixture.log_step

    def restart(self) -> None:
        self.mixture.log_step = math.log(_FIRST_STEP)

    def learn(self, outcome: Outcome) -> None:
        growth = where(outcome.accepted, math.log(_GROW), math.log(_SHRINK))
        log_step = self.mixture.log_step + where(self.is_chosen, growth, 0.0)
        self.mixture.log_step = clamp(log_step, math.log(_SHORTEST_STEP), 0.0)


class LongStep(Move):
    """A uniform step of any size between the adapted one and the window, evenly on a log scale."""

    def log_size(self) -> Node:
        return self.mixture.log_step * self.position


class RepeatedJump(LongStep):
    """A step as long as the last long downhill one, since minima are often evenly spaced."""

    jump = Field()

    def shift(self, uniform_step: Node, here: Node | None) -> Node:
        return where(self.jump > 0.0, apply(Op.COPYSIGN, self.jump, uniform_step), uniform_step)

    def learn(self, outcome: Outcome) -> None:
        with self.when((outcome.rise < 0.0) & ~self.mixture.move(AdaptedStep).is_chosen):
            length = abs(self.mixture.shift(self.mixture.amount))
            self.jump = where(length > _LEAST_JUMP * exp(self.mixture.log_step), length, self.jump)


class ValleyStep(Move):
    """A step along the chain's recent direction of travel, to follow a valley.

    It is for `AllVariables` only.

    This is the pattern move of Hooke and Jeeves, "Direct search solution of numerical and
    statistical problems" (1961).
    """

    # The coordinates of a point from a while ago.
    anchor = Field("variable")

    def shift(self, uniform_step: Node, here: Node | None) -> Node:
        amount = self.mixture.amount
        factor = _VALLEY_CENTRE + _VALLEY_SPREAD * amount * abs(amount)
        assert here is not None
        return factor * ChainWindow(self.chain).shift_between(self.anchor, here)

    def learn(self, outcome: Outcome) -> None:
        is_due = equal(STEP % (_ANCHOR_STEPS * self.task.size), 0) | (
            STEP < PHASE_START + _FIRST_ANCHOR_STEPS
        )
        with self.when(is_due):
            self.anchor = ChainWindow(self.chain).coordinates(self.chain.x)


class Mixture(Component):
    """A random choice among several moves, made in each step with the probabilities `shares`."""

    shares: ClassVar[dict[type[Move], float]]
    # The logarithm of the adapted step size, in widths of the window.
    log_step = Field()

    def __init__(self, chain: Chain):
        super().__init__(chain)
        self.moves: dict[type[Move], Move] = {}
        start = 0.0
        for kind, share in self.shares.items():
            self.moves[kind] = kind(chain, self, start, share)
            start += share
        if not math.isclose(start, 1):
            raise ValueError(f"The shares of {type(self).__name__} add up to {start}, not 1")

    @property
    def choice(self) -> Node:
        """This step's random number between 0 and 1, which picks the move."""
        return abs(self.random.named("move", 2)[0])

    @property
    def amount(self) -> Node:
        """A random number between -1 and 1 for the chosen move's length and sign in this step."""
        return self.random.named("move", 2)[1]

    def move(self, kind: type[Move]) -> Move:
        return self.moves[kind]

    def shift(self, uniform: Node, here: Node | None = None) -> Node:
        """The shift of the chosen move, from random numbers between -1 and 1."""
        size = exp(self._of_chosen([move.log_size() for move in self.moves.values()]))
        return self._of_chosen([move.shift(size * uniform, here) for move in self.moves.values()])

    def restart(self) -> None:
        for move in self.moves.values():
            move.restart()

    def learn(self, outcome: Outcome) -> None:
        for move in self.moves.values():
            move.learn(outcome)

    def _of_chosen(self, values: list) -> Node:
        """Select the chosen move's entry from `values`, which has one for each move."""
        result, *others = values
        for move, value in zip(list(self.moves.values())[1:], others, strict=True):
            result = where(move.is_chosen, value, result)
        return result


class OneVariable(Mixture):
    """The moves that change a single variable."""

    shares: ClassVar = {AdaptedStep: 1 / 2, RepeatedJump: 1 / 8, LongStep: 1 / 8, WideStep: 1 / 4}


class AllVariables(Mixture):
    """The moves that change all variables at once."""

    shares: ClassVar = {AdaptedStep: 1 / 2, LongStep: 1 / 4, ValleyStep: 1 / 4}
