"""What a method is told before it starts: the problem, the cost of an evaluation, the device."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any

import numpy as np

from gpu_anneal.backends import Speed
from gpu_anneal.graph.node import Node
from gpu_anneal.graph.operations import Kind
from gpu_anneal.problem.discrete import DiscreteSpace
from gpu_anneal.problem.problem import Problem
from gpu_anneal.problem.space import Space
from gpu_anneal.problem.sweep import possible_values

from .structure import Structure

# Python calls a black box once for each chain, so it gets few.
BLACK_BOX_CHAINS = 6
# The cells of a sweep share this many times the chains of a plain run...
_SWEEP_FACTOR = 16
# ...but each gets at least so many.
_LEAST_CHAINS = 16


class Calling(Enum):
    """How the objective is evaluated."""

    TRACED = auto()  # as part of the step itself, with exact gradients
    VECTORIZED = auto()  # by one call from Python for all chains
    BY_POINT = auto()  # by one call from Python for each point


@dataclass(frozen=True)
class Task:
    """A problem, with the facts about its run that a method may adapt to.

    `settings` are the method's own, and `real` is the precision of the search. `speed` describes
    the device that the run began on, even if it is resumed on another.
    """

    problem: Problem
    settings: Mapping[str, Any]
    real: np.dtype
    calling: Calling
    speed: Speed
    seed: int = 0
    # For a sum of squares, the work of its normal equations as a multiple of the objective's.
    normal_equations_cost: float | None = None
    # The work of the gradient as such a multiple, where a solver makes it greater than usual.
    gradient_cost: float | None = None
    # For such a sum, from a point in each of some cells to whether it leaves nothing but noise.
    explains_data: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    # What is known of how a traced objective depends on its variables.
    structure: Structure | None = None
    # Whether the objective has a solver, and the share by which its results may be off.
    has_solver: bool = False
    solver_error: float = 0.0
    # Whether its solvers take far fewer steps in a stage that `is_loose`.
    can_loosen: bool = False
    # Whether a black box gets so few chains that its evaluations must be scarce.
    is_frugal: bool = False

    @property
    def is_least_squares(self) -> bool:
        """Whether each gradient comes with a Gauss-Newton estimate of the Hessian."""
        return self.normal_equations_cost is not None

    @property
    def gpu(self) -> bool:
        return self.speed.card is not None

    @property
    def compiled(self) -> bool:
        return self.speed.compiled

    @property
    def share_in_single(self) -> float:
        """`StepCost.in_single` for a method that keeps to the precision of the search."""
        return float(self.real == np.float32)

    @property
    def size(self) -> int:
        """The number of variables."""
        return self.problem.size

    @cached_property
    def space(self) -> Space:
        return Space(self.problem.box, self.real)

    @property
    def discrete(self) -> DiscreteSpace:
        """The discrete space, for the parts of a method that only run in one."""
        assert self.problem.discrete is not None
        return self.problem.discrete

    def setting(self, name: str) -> Node:
        """A numeric setting as a run-time input of the kernel, so a change needs no recompiling."""
        value = self.settings[name]
        is_whole = possible_values(value).dtype.kind == "i"
        return self.problem.sweep.node(value, Kind.INT if is_whole else Kind.REAL)

    def setting_by_cell(self, name: str) -> np.ndarray:
        return self.problem.sweep.by_cell(self.settings[name])

    def share_of_chains(self, usual: int) -> int:
        """The chains of each cell, from the `usual` number for a single problem."""
        if self.calling is Calling.BY_POINT:
            return usual
        share = usual * _SWEEP_FACTOR // self.problem.sweep.cells
        return min(usual, _power_of_two_at_most(max(share, _LEAST_CHAINS)))

    def affordable_chains(self, chains: int, maxfun: int | None, evaluations_each: int) -> int:
        """So many chains, or fewer if `maxfun` would not leave `evaluations_each` to each.

        There is always one for every given start.
        """
        if maxfun is not None:
            chains = min(chains, maxfun // evaluations_each)
        return max(chains, 1, self.problem.starts.shape[1])


def brood_size(variables: int) -> int:
    """The samples that an evolution strategy ranks together; even, for the sake of workers."""
    return 4 + 2 * round(1.5 * math.log(variables))


def _power_of_two_at_most(number: int) -> int:
    return 2 ** (number.bit_length() - 1)
