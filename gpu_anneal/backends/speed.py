"""Estimates of how long a step takes on each device, from which runs are sized and placed.

They come from counted work and never from a clock, so that a seed repeats on a busy machine. Work
is in the units of `graph.cost.work`. See docs/gpu.md for how the rates were found.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gpu_anneal.graph.cost import walk, weight, work
from gpu_anneal.graph.node import Node

from .layout import SHORT_AXIS, WARP

# Estimates for a CPU are for two cores, which do this much work in a second...
REFERENCE_CORES, _CPU_WORK_PER_SECOND = 2, 5e10
# ...and so many times as much in single precision. Fewer chains than these save no time.
_CPU_GAIN_IN_SINGLE, _CHAINS_TO_FILL_CPU = 2.0, 8

# On arrays: the seconds that an operation takes to start, with NumPy and with CuPy.
_NUMPY_CALL_SECONDS, _CUPY_CALL_SECONDS = 2.5e-6, 2e-5
# The operations of a method's own step, and the work per second once arrays are large.
_OWN_OPERATIONS, _NUMPY_WORK_PER_SECOND, _CUPY_WORK_PER_SECOND = 400, 5e9, 1e11

# A warp's instructions for each unit of work: all of them, and those that need a float64 unit.
_INSTRUCTIONS_PER_WORK, _DOUBLES_PER_WORK = 0.65, 0.5
# Those for random numbers and branches, in each step.
_OWN_INSTRUCTIONS = 300
# The cycles that an instruction takes in a warp that runs alone, and in a busy multiprocessor.
_CYCLES_ALONE, _CYCLES_IF_BUSY = 4.5, 0.4
# The kernels use so many registers that a multiprocessor holds this many warps.
_RESIDENT_WARPS = 8
# Beyond so many numbers of a chain's state for each lane, the registers spill.
_STATE_PER_LANE = 64


class Card(NamedTuple):
    """The properties of a GPU that decide its speed."""

    multiprocessors: int
    kilohertz: int
    # The float64 operations of one multiprocessor in a cycle: 64 on an H100, and 2 on a GeForce.
    double_units: int


class StepCost(NamedTuple):
    """The work in an average step of one chain, as a method estimates it."""

    # As a multiple of the objective's work, which its gradient adds to.
    objective: float
    # The method's own work: a fixed part, and a part for each variable.
    fixed: float
    per_variable: float
    # The numbers that a chain keeps in arrays.
    state: int
    # The share of the steps that are taken in single precision.
    in_single: float = 0.0


@dataclass(frozen=True)
class Speed:
    """The estimated speed of one objective on one device: a `card`, or the CPU for `None`.

    `work_by_length` has the work of its operations, by the length of their longest axis.
    """

    card: Card | None
    compiled: bool
    variables: int
    work: int
    work_by_length: Mapping[int, int]
    operations: int

    @classmethod
    def of(cls, roots: Sequence[Node], variables: int, card: Card | None, compiled: bool) -> Speed:
        by_length: Counter[int] = Counter()
        operations = 0
        for node, times in walk(roots):
            by_length[max(node.shape, default=1)] += round(times * weight(node))
            operations += round(times)
        return cls(card, compiled, variables, work(roots), by_length, operations)

    def work_per_step(self, cost: StepCost) -> float:
        """The work of one chain."""
        return cost.objective * self.work + cost.fixed + cost.per_variable * self.variables

    def seconds_per_step(self, cost: StepCost, chains: int, cells: int = 1) -> float:
        """The time in which so many chains of each cell all take one step."""
        if self.compiled and self.card:
            return self._seconds_on_card(cost, chains, cells, self.lanes(cost, chains, cells))
        each = self.work_per_step(cost)
        if self.compiled:
            each *= 1 - cost.in_single * (1 - 1 / _CPU_GAIN_IN_SINGLE)
            return max(chains * cells, _CHAINS_TO_FILL_CPU) * each / _CPU_WORK_PER_SECOND
        calls = cost.objective * self.operations + _OWN_OPERATIONS
        if self.card:
            return calls * _CUPY_CALL_SECONDS + chains * cells * each / _CUPY_WORK_PER_SECOND
        return calls * _NUMPY_CALL_SECONDS + chains * cells * each / _NUMPY_WORK_PER_SECOND

    def lanes(self, cost: StepCost, chains: int, cells: int) -> int:
        """The number of GPU threads for each chain that is fastest without spilling registers."""
        if not (self.compiled and self.card):
            return 1
        counts = [2**k for k in range(WARP.bit_length())]
        # Lanes split arrays by variable, so more lanes than variables relieve no registers.
        enough = min(cost.state / _STATE_PER_LANE, self.variables, WARP)
        roomy = [lanes for lanes in counts if lanes >= enough or self.variables <= SHORT_AXIS]
        return min(roomy, key=lambda lanes: self._seconds_on_card(cost, chains, cells, lanes))

    def _seconds_on_card(self, cost: StepCost, chains: int, cells: int, lanes: int) -> float:
        assert self.card is not None
        shared = sum(
            work * _rounds(length, lanes) / length for length, work in self.work_by_length.items()
        )
        own = cost.fixed + cost.per_variable * _rounds(self.variables, lanes)
        each = cost.objective * shared + own
        instructions = _OWN_INSTRUCTIONS + _INSTRUCTIONS_PER_WORK * each
        warps = math.ceil(cells * math.ceil(chains * lanes / WARP) / self.card.multiprocessors)

        def cycles(of_double_units: float) -> float:
            alone = _CYCLES_ALONE * instructions + of_double_units
            busy = max(_CYCLES_IF_BUSY * instructions, of_double_units)
            return max(alone * max(1, warps / _RESIDENT_WARPS), busy * warps)

        in_double = cycles(_DOUBLES_PER_WORK * each * WARP / self.card.double_units)
        mean = cost.in_single * cycles(0) + (1 - cost.in_single) * in_double
        return mean / (1000 * self.card.kilohertz)


def _rounds(length: int, lanes: int) -> int:
    """The elements of an axis that each lane computes. Short axes are not shared."""
    return length if length <= SHORT_AXIS else math.ceil(length / lanes)
