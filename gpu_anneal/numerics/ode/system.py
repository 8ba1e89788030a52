"""A system of differential equations, and what all methods of solving it have in common."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from gpu_anneal.graph.node import Node, apply, broadcast, constant, frozen, substitute
from gpu_anneal.graph.operations import Kind, Op
from gpu_anneal.graph.shapes import concatenate
from gpu_anneal.graph.unrolling import elements, unrolled

# A state or its rates: a scalar for each component, or for a large system, one array of them all.
Vector = list[Node]

# Rates of more operations take too long to compile as scalars.
_MOST_SCALAR_OPERATIONS = 400


def combination(weights: Sequence[Any], vectors: Sequence[Vector]) -> Vector:
    """The weighted sum of some vectors. Weights beyond the last vector are ignored."""
    terms = [
        [part * weight for part in vector]
        for weight, vector in zip(weights, vectors, strict=False)
        if isinstance(weight, Node) or weight != 0
    ]
    return [sum(column[1:], column[0]) for column in zip(*terms, strict=True)]


class Tolerances(NamedTuple):
    """The error that one step may make in each component: `absolute + relative * |y|`.

    To that, any `slack` adds such a share of the largest `|y|` so far.
    """

    relative: Node
    absolute: Node
    slack: Node | None = None


class System:
    """The equations `dy/dt = rates`, where `rates` is a graph over the symbols `t` and `y`.

    Computing the rates may change the state in place, as by clipping it, to `overwritten`.
    If it `is_complex`, the second half of `y` holds the imaginary parts of the first.
    Its states are scalars if there are at most `most_scalars`, unless it `is_compact`: then it has
    the least code, at some cost in speed.
    """

    def __init__(
        self,
        t: Node,
        y: Node,
        rates: Node,
        overwritten: Node,
        tolerances: Tolerances,
        *,
        is_complex: bool,
        most_scalars: int,
        is_compact: bool,
    ):
        self.t, self.y, self.is_complex, self.is_compact = t, y, is_complex, is_compact
        is_short = y.size <= most_scalars and not is_compact
        scalars = unrolled([rates, overwritten], y, _MOST_SCALAR_OPERATIONS) if is_short else None
        self.is_unrolled = scalars is not None
        self.rates, self._overwritten = scalars or ([rates], [overwritten])
        self._relative, self._absolute = (
            self.split(broadcast(each, y.shape)) for each in tolerances[:2]
        )
        self.slack = tolerances.slack

    def split(self, array: Node) -> Vector:
        return elements(array) if self.is_unrolled else [array]

    def at(self, graphs: Sequence[Node], time: Node, state: Vector) -> list[Node]:
        """Graphs over `t` and `y`, at another time and state."""
        whole = {self.t: time, self.y: concatenate(state)}
        return substitute(graphs, whole | dict(zip(self.split(self.y), state, strict=True)))

    def __call__(self, time: Node, state: Vector) -> Vector:
        return self.at(self.rates, time, state)

    def after_call(self, time: Node, state: Vector) -> Vector:
        """What is left of a state once its rates have been computed."""
        return self.at(self._overwritten, time, state)

    def weights(self, *states: Vector) -> Vector:
        """The reciprocal of the error that each component may have, at the largest of `states`."""
        parts = zip(self.largest(*states), self._relative, self._absolute, strict=True)
        return [1.0 / (absolute + size * relative) for size, relative, absolute in parts]

    def largest(self, *states: Vector) -> Vector:
        """The largest magnitude of each component."""
        sizes, *others = map(self._magnitudes, states)
        for other in others:
            sizes = [apply(Op.LARGER, *pair) for pair in zip(sizes, other, strict=True)]
        return sizes

    def after_peaks(self, peaks: Vector) -> System:
        """The same system with its slack added to the tolerances, given the largest magnitudes."""
        system = copy.copy(self)
        if self.slack is not None:
            system._relative = [each + self.slack for each in self._relative]
            system._absolute = combination([1, self.slack], [self._absolute, peaks])
        return system

    def _magnitudes(self, state: Vector) -> Vector:
        if not self.is_complex:
            return [abs(part) for part in state]
        joined, half = concatenate(state), self.y.size // 2
        return self.split(concatenate([apply(Op.HYPOT, joined[:half], joined[half:])] * 2))

    def mean_square(self, vector: Vector, weights: Vector) -> Node:
        """The square of the norm in which errors are measured."""
        squares = [((part * w) ** 2).sum() for part, w in zip(vector, weights, strict=True)]
        count = self.y.size // 2 if self.is_complex else self.y.size
        return frozen(sum(squares, constant(0.0)) * (1 / count))


class Step(NamedTuple):
    """An attempt at a step: the new state and its rates, and what interpolates up to them.

    `squared_error` is below 1 if the step is within the tolerances. It `is_stiff` if stability
    keeps it short, and not accuracy.
    """

    state: Vector
    rates: Vector
    squared_error: Node
    coefficients: list[Vector]
    is_stiff: Node = constant(False, Kind.BOOL)


class Method(ABC):
    """A one-step method with an error estimate and dense output."""

    # The error estimate falls with the step size to the power of this plus 1.
    error_order: int
    # The number of `Step.coefficients`.
    degree: int
    # Whether its steps are those of SciPy's method, even where they miss something.
    takes_scipys_steps: bool
    # With more components, an array compiles sooner by more than scalars would gain.
    most_scalars: int

    @abstractmethod
    def step(self, system: System, time: Node, state: Vector, rates: Vector, size: Node) -> Step:
        """One step from `state`, at which the system has these `rates`."""

    @abstractmethod
    def basis(self, share: Node) -> list[Node]:
        """The weights of the coefficients in the change of the state, at a share of the step."""
