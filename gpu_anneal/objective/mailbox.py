"""Runs the steps of a search whose objective is not compiled, and is called from Python.

Each stage becomes two kernels. The first leaves the point that a chain asks for in its mailbox,
which is a few more state variables. Python puts the values there, and the second kernel reads them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from time import perf_counter
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from gpu_anneal.backends import Backend, Launch, Population, on_host
from gpu_anneal.graph.gradient import gradient
from gpu_anneal.graph.interpreter import Array
from gpu_anneal.graph.node import constant, equal, where
from gpu_anneal.graph.operations import Kind
from gpu_anneal.graph.program import Program, Variable
from gpu_anneal.methods.base import Algorithm, Phase, Stage
from gpu_anneal.methods.random import Random, keys_from_seed

from .base import Stepper, energy_of, tell

# From points as (chain, point, variable), each chain's cell and a deadline, to the values as
# (chain, point) and the evaluations that each chain has cost. Points past the deadline give NaN.
Caller = Callable[[Array, np.ndarray, float], tuple[Array, Any]]


class Mailbox(NamedTuple):
    """The state variables through which a chain passes a point to Python and gets its values.

    The same tuple also holds their indices in the flat state array, for a set of chains.
    """

    # 0 for a chain that asks for nothing, or else the sides of its finite differences.
    asking: Any
    point: Any
    first_neighbours: Any
    second_neighbours: Any
    fun: Any
    gradient: Any
    evaluations: Any
    constraints: Any
    jacobian: Any


class MailboxStepper(Stepper):
    """Runs each step as a kernel that proposes points, a Python call, and a kernel that updates.

    `call` evaluates the objective on arrays of the module `xp`. Constraints get NumPy arrays.
    """

    def __init__(
        self,
        algorithm: Algorithm,
        backend: Backend,
        seed: int,
        xp: ModuleType,
        call: Caller,
        constraint_values: Callable[[np.ndarray], np.ndarray],
    ):
        self.task, self.xp = algorithm.task, xp
        self.call, self.constraint_values = call, constraint_values
        size, constraints = self.task.size, self.task.problem.constraints
        count = constraints.count if constraints else 0
        self.mailbox = Mailbox(
            Variable("asking", (), Kind.INT),
            Variable("asked_x", (size,)),
            Variable("first_neighbours", (size,)),
            Variable("second_neighbours", (size,)),
            Variable("told_fun"),
            Variable("told_gradient", (size,)),
            Variable("told_evaluations", (), Kind.INT),
            Variable("told_constraints", (count,)),
            Variable("told_jacobian", (size, count)),
        )
        self.state = [*algorithm.state, *self.mailbox]
        programs = []
        # In these stages every chain asks for one value, so the host need not wait to see which do.
        self.always_ask: set[type[Stage]] = set()
        for kind in algorithm.stages:
            # Both halves draw from one generator, as they would in one kernel.
            random = Random(keys_from_seed(seed))
            stage = kind(algorithm.new_chain(random))
            programs.append(self._asking(stage))
            if stage.is_active() is constant(True, Kind.BOOL) and not kind.wants_gradient:
                self.always_ask.add(kind)
            programs.append(self._telling(kind(algorithm.new_chain(random))))
        kernels = backend.kernels(programs, self.state)
        self.asks = dict(zip(algorithm.stages, kernels[::2], strict=True))
        self.tells = dict(zip(algorithm.stages, kernels[1::2], strict=True))

    def _asking(self, stage: Stage) -> Program:
        program, mailbox = stage.program, self.mailbox
        program.assign(mailbox.asking, where(stage.is_active(), constant(1, Kind.INT), 0))
        with program.when(program.read(mailbox.asking) > 0):
            program.assign(mailbox.point, stage.ask())
            if stage.wants_gradient:
                point = program.read(mailbox.point)
                first, second = stage.neighbours(point)
                program.assign(mailbox.first_neighbours, first)
                program.assign(mailbox.second_neighbours, second)
                with program.when(abs(program.read(mailbox.second_neighbours) - point).max() > 0.0):
                    program.assign(mailbox.asking, 2)
        return program

    def _telling(self, stage: Stage) -> Program:
        program = stage.program
        with program.when(program.read(self.mailbox.asking) > 0):
            told = Mailbox(*map(program.read, self.mailbox))
            stage.chain.evaluations += told.evaluations
            if self.task.problem.constraints:
                # Differences are taken of smooth functions, and only then put through the kinks.
                energy = energy_of(stage, told.fun, told.constraints)
                weights = gradient(energy, told.constraints)
                pull = where(equal(weights, 0.0), 0.0, told.jacobian * weights).sum(1)
                energy, slope = program.hold(energy, told.gradient + pull)
                tell(stage, told.point, told.fun, energy, slope, told.constraints)
            else:
                tell(stage, told.point, told.fun, told.fun, told.gradient)
        return program

    def run(
        self,
        phase: Phase,
        population: Population,
        launch: Launch,
        chains: range,
        interruptible: AbstractContextManager[Any],
        deadline: float,
    ) -> Iterator[int]:
        ask, tell = self.asks[phase.stage], self.tells[phase.stage]
        cells, addresses = self._addresses(population, launch.blocks, chains)
        for step in range(launch.first, launch.last):
            one_step = Launch(launch.blocks, step, step + 1, launch.parameters)
            ask.run(population, one_step)
            if phase.stage in self.always_ask:
                asking = np.ones(len(cells), int)
            else:
                asking = on_host(population.integers.take(addresses.asking))
            kinds = set(asking.tolist()) - {0}
            if not kinds and phase.may_idle:
                yield launch.last
                return
            for sides in sorted(kinds):
                (chosen,) = np.nonzero(asking == sides)
                at = addresses
                if len(chosen) < len(cells):
                    rows = population.xp.asarray(chosen)
                    at = Mailbox(*(by_chain[rows] for by_chain in at))
                with interruptible:
                    self._answer(
                        population, cells[chosen], at, sides * phase.stage.wants_gradient, deadline
                    )
            tell.run(population, one_step)
            yield step + 1
            if perf_counter() > deadline:
                return

    def _addresses(
        self, population: Population, blocks: np.ndarray, chains: range
    ) -> tuple[np.ndarray, Mailbox]:
        """For each chain in `blocks`: its cell, and its mailbox's indices in the flat state."""
        width = population.width
        rows, members = np.nonzero(blocks[:, 2:] + np.arange(width) < chains.stop)
        first = blocks[rows, 0].astype(np.intp) * (population.state.shape[1] * width) + members

        def addresses(variable: Variable) -> Array:
            slots = population.offsets[variable] + np.arange(variable.size).reshape(variable.shape)
            return population.xp.asarray(np.add.outer(first, slots * width))

        return blocks[rows, 1], Mailbox(*map(addresses, self.mailbox))

    def _answer(
        self, population: Population, cells: np.ndarray, at: Mailbox, sides: int, deadline: float
    ) -> None:
        """Evaluate the points in the mailboxes `at`, and write the values back into them.

        `sides` is 0 for no gradient, 1 for one-sided finite differences, and 2 for two-sided ones.
        """
        reals, to_device = population.reals, population.xp.asarray
        wanted = (at.point, at.first_neighbours, at.second_neighbours)[: 1 + sides]
        centres, *neighbours = (
            reals.take(each) if self.xp is population.xp else on_host(reals.take(each))
            for each in wanted
        )
        points, steps = self._stencil(centres, neighbours) if sides else (centres[:, None], None)
        values, spent = self.call(points, cells, deadline)
        population.integers[at.evaluations] = spent if isinstance(spent, int) else to_device(spent)
        if self.task.problem.sign < 0:
            values = -values
        reals[at.fun] = to_device(values[:, 0])
        if steps is not None:
            reals[at.gradient] = to_device(self._differences(values, steps))
        if self.task.problem.constraints:
            flat = self.constraint_values(on_host(points).reshape(-1, self.task.size))
            levels = self.xp.asarray(flat.reshape(*points.shape[:2], -1))
            reals[at.constraints] = to_device(levels[:, 0])
            if steps is not None:
                reals[at.jacobian] = to_device(self._differences(levels, steps[..., None]))

    def _stencil(self, centres: Array, neighbours: list[Array]) -> tuple[Array, Array]:
        """The points to evaluate for finite differences, centre first, and the step sizes."""
        continuous = self.task.problem.box.continuous
        count = len(continuous)
        points = centres[:, None].repeat(1 + len(neighbours) * count, axis=1)
        for side, moved in enumerate(neighbours):
            points[:, 1 + side * count + np.arange(count), continuous] = moved[:, continuous]
        first, second, *_ = *neighbours, centres
        return points, (first - second)[:, continuous]

    def _differences(self, values: Array, steps: Array) -> Array:
        """Finite-difference derivatives (chain, variable, ...) from the values at `_stencil`."""
        count = steps.shape[1]
        first = values[:, 1 : 1 + count]
        second = values[:, 1 + count :] if values.shape[1] > 1 + count else values[:, :1]
        derivatives = self.xp.zeros((len(values), self.task.size, *values.shape[2:]))
        quotients = self.xp.where(steps == 0, 0, (first - second) / steps)
        derivatives[:, self.task.problem.box.continuous] = quotients
        return derivatives
