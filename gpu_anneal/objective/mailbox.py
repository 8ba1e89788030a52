"""Runs the steps of a search whose objective is not compiled, and is called from Python.

Each stage becomes two kernels. The first leaves the point that a chain asks for in its mailbox,
which is a few more state variables. Python puts the values there, and the second kernel reads them.
A mailbox may have several slots, so that steps which are independent count as one here.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from time import perf_counter
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from gpu_anneal.backends import Backend, Launch, Population, on_host
from gpu_anneal.graph.gradient import gradient
from gpu_anneal.graph.interpreter import Array
from gpu_anneal.graph.node import Node, constant, equal, rows, where
from gpu_anneal.graph.operations import Kind
from gpu_anneal.graph.program import STEP, Program, Variable
from gpu_anneal.methods.base import Algorithm, Phase, Stage
from gpu_anneal.methods.random import Random, keys_from_seed
from gpu_anneal.methods.state import PHASE_START
from gpu_anneal.methods.task import Calling

from .base import OpenStep, Stepper, energy_of, tell
from .worksheet import Worksheet

# A black box returns to the run after so long, or else after one evaluation.
PAUSE_SECONDS = 0.04
# The slots of a mailbox, if a function that is called by point has any use for more than one.
_MOST_SLOTS = 20


class Mailbox(NamedTuple):
    """The state variables through which a chain passes a point to Python and gets its values.

    Their first axis is the slot. The same tuple also holds their indices in the flat state array,
    for a set of chains and slots.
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


class _Request(NamedTuple):
    """What some chains ask for in a step. Each has `each` of the `points`, its centre first.

    `cells` are by point, and `at` are the chains' mailboxes. `steps` are those of the finite
    differences, if there are any.
    """

    points: Array
    cells: np.ndarray
    each: int
    at: Mailbox
    steps: Array | None


class _Boxes:
    """Some mailboxes: the cell of each, and where they are `at` in the flat state."""

    def __init__(self, cells: np.ndarray, at: Mailbox):
        self.cells, self.at = cells, at
        # The same chains tend to ask step after step.
        self._last_asking = b""
        self._groups: list[tuple[int, np.ndarray, Mailbox]] = []

    def asking(self, population: Population) -> list[tuple[int, np.ndarray, Mailbox]]:
        """Those that hold a point, grouped by the sides of their finite differences."""
        asking = on_host(population.integers.take(self.at.asking))
        if asking.tobytes() != self._last_asking:
            self._last_asking, self._groups = asking.tobytes(), []
            for sides in sorted(set(asking.tolist()) - {0}):
                (chosen,) = np.nonzero(asking == sides)
                on_device = population.xp.asarray(chosen)
                at = Mailbox(*(by_chain[on_device] for by_chain in self.at))
                self._groups.append((sides, self.cells[chosen], at))
        return self._groups


class MailboxStepper(Stepper):
    """Runs each step as a kernel that proposes points, a Python call, and a kernel that updates.

    `make_sheet` takes the points of a step, as an array of the module `xp`, and the cell of each.
    """

    open_step: _Step | None

    def __init__(
        self,
        algorithm: Algorithm,
        backend: Backend,
        seed: int,
        xp: ModuleType,
        make_sheet: Callable[[Array, np.ndarray], Worksheet],
    ):
        self.task, self.xp, self._make_sheet = algorithm.task, xp, make_sheet
        self.reset(None)
        self._continuous = xp.asarray(self.task.problem.box.continuous)
        # By side: the points of a stencil in which those variables move.
        self._moved_rows = list(1 + xp.arange(2 * len(self._continuous)).reshape(2, -1))
        size, constraints = self.task.size, self.task.problem.constraints
        count = constraints.count if constraints else 0
        most = _MOST_SLOTS if self.task.calling is Calling.BY_POINT else 1
        # The slots that each stage uses.
        self._slots = {
            kind: most if kind.independent_steps(size, 0) > 1 else 1 for kind in algorithm.stages
        }
        slots = max(self._slots.values())
        self.mailbox = Mailbox(
            Variable("asking", (slots,), Kind.INT),
            Variable("asked_x", (slots, size)),
            Variable("first_neighbours", (slots, size)),
            Variable("second_neighbours", (slots, size)),
            Variable("told_fun", (slots,)),
            Variable("told_gradient", (slots, size)),
            Variable("told_evaluations", (slots,), Kind.INT),
            Variable("told_constraints", (slots, count)),
            Variable("told_jacobian", (slots, size, count)),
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

    def reset(self, known: np.ndarray | None) -> None:
        self.open_step, self._known = None, known
        # The last table of blocks, and its chains' mailboxes by the slots.
        self._addressed: tuple[Any, dict[range, _Boxes]] = None, {}

    def _slot(self, stage: Stage) -> Node:
        return (STEP - PHASE_START) % self._slots[type(stage)]

    def _asking(self, stage: Stage) -> Program:
        program, mailbox = stage.program, self.mailbox
        post, is_active = (
            partial(program.assign, row=self._slot(stage)),
            stage.hold(stage.is_active()),
        )
        post(mailbox.asking, where(is_active, constant(1, Kind.INT), 0))
        with program.when(is_active):
            post(mailbox.point, point := stage.hold(stage.ask()))
            if stage.wants_gradient:
                first, second = program.hold(*stage.neighbours(point))
                post(mailbox.first_neighbours, first)
                post(mailbox.second_neighbours, second)
                with program.when(abs(second - point).max() > 0.0):
                    post(mailbox.asking, 2)
        return program

    def _telling(self, stage: Stage) -> Program:
        program = stage.program
        told = Mailbox(*(rows(program.read(each), self._slot(stage)) for each in self.mailbox))
        with program.when(told.asking > 0):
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
        pause, number = min(perf_counter() + PAUSE_SECONDS, deadline), launch.first
        slot_count = self._slots[phase.stage]
        while number < launch.last:
            if (step := self.open_step) is None:
                elapsed = number - phase.start
                count = min(phase.stage.independent_steps(self.task.size, elapsed), slot_count)
                last = min(number + count, launch.last)
                together = Launch(launch.blocks, number, last, launch.parameters)
                slots = range(first := elapsed % slot_count, first + last - number)
                requests = self._requests(phase.stage, population, together, chains, slots)
                if not requests:
                    if phase.may_idle:
                        yield launch.last
                        return
                    yield (number := last)
                    continue
                tell = partial(self.tells[phase.stage].run, population, together)
                step = self.open_step = _Step(self, population, requests, tell, len(slots))
            with interruptible:
                has_ended = step.sheet.work(pause, deadline)
            if not step.sheet.is_complete:
                step.is_cut_short = has_ended
                return
            step.finish()
            yield (number := number + step.length)
            if perf_counter() > pause:
                return

    def _requests(
        self,
        stage: type[Stage],
        population: Population,
        launch: Launch,
        chains: range,
        slots: range,
    ) -> list[_Request]:
        """Have the chains propose points, and read them, grouped by their finite differences."""
        if self._addressed[0] is not launch.blocks:
            self._addressed = launch.blocks, {}
        if slots not in (by_slots := self._addressed[1]):
            by_slots[slots] = _Boxes(*self._addresses(population, launch.blocks, chains, slots))
        boxes = by_slots[slots]
        self.asks[stage].run(population, launch)
        if stage in self.always_ask:
            return [self._request(population, boxes.cells, boxes.at, sides=0)]
        return [
            self._request(population, cells, at, sides * stage.wants_gradient)
            for sides, cells, at in boxes.asking(population)
        ]

    def _addresses(
        self, population: Population, blocks: np.ndarray, chains: range, slots: range
    ) -> tuple[np.ndarray, Mailbox]:
        """For each chain in `blocks` and each slot: its cell, and its indices in the flat state."""
        width = population.width
        in_table, members = np.nonzero(blocks[:, 2:] + np.arange(width) < chains.stop)
        first = blocks[in_table, 0].astype(np.intp) * (population.state.shape[1] * width) + members

        def addresses(variable: Variable) -> Array:
            elements = np.arange(variable.size).reshape(variable.shape).take(slots, 0, mode="wrap")
            flat = np.add.outer(first, (population.offsets[variable] + elements) * width)
            return population.xp.asarray(flat.reshape(len(first) * len(slots), *variable.shape[1:]))

        return blocks[in_table, 1].repeat(len(slots)), Mailbox(*map(addresses, self.mailbox))

    def _request(
        self, population: Population, cells: np.ndarray, at: Mailbox, sides: int
    ) -> _Request:
        """Read the points in the mailboxes `at`.

        `sides` is 0 for no gradient, 1 for one-sided finite differences, and 2 for two-sided ones.
        """
        take = population.reals.take
        if self.xp is not population.xp:
            take = partial(_take_to_host, population.reals)
        if not sides:
            return _Request(take(at.point), cells, 1, at, None)
        neighbours = [take(each) for each in (at.first_neighbours, at.second_neighbours)[:sides]]
        points, steps = self._stencil(take(at.point), neighbours)
        _, each, size = points.shape
        return _Request(points.reshape(-1, size), cells.repeat(each), each, at, steps)

    def sheet(self, requests: list[_Request]) -> Worksheet:
        """A worksheet with all points of a step."""
        if len(requests) == 1:
            sheet = self._make_sheet(requests[0].points, requests[0].cells)
        else:
            points, cells, *_ = zip(*requests, strict=True)
            sheet = self._make_sheet(self.xp.concatenate(points), np.concatenate(cells))
        if self._known is not None:
            sheet.take_over(self._known)
            self._known = None
        return sheet

    def deliver(self, population: Population, request: _Request, rows: Array, spent: Any) -> None:
        """Write a request's `Answers.rows`, and each chain's evaluations, into its mailboxes."""
        reals, to_device, problem = population.reals, population.xp.asarray, self.task.problem
        _, _, each, at, steps = request
        population.integers[at.evaluations] = spent if isinstance(spent, int) else to_device(spent)
        values = rows[:, 0] if problem.sign > 0 else -rows[:, 0]
        if steps is None:
            reals[at.fun] = to_device(values)
        else:
            reals[at.fun] = to_device(values[::each])
            reals[at.gradient] = to_device(self._differences(values.reshape(-1, each), steps))
        if problem.constraints:
            levels = rows[:, 1:].reshape(-1, each, problem.constraints.count)
            reals[at.constraints] = to_device(levels[:, 0])
            if steps is not None:
                reals[at.jacobian] = to_device(self._differences(levels, steps[..., None]))

    def _stencil(self, centres: Array, neighbours: list[Array]) -> tuple[Array, Array]:
        """The points to evaluate for finite differences, centre first, and the step sizes."""
        continuous, count = self._continuous, len(self._continuous)
        points = centres[:, None].repeat(1 + len(neighbours) * count, axis=1)
        for side, moved in enumerate(neighbours):
            points[:, self._moved_rows[side], continuous] = moved.take(continuous, axis=1)
        first, second, *_ = *neighbours, centres
        return points, (first - second).take(continuous, axis=1)

    def _differences(self, values: Array, steps: Array) -> Array:
        """Finite-difference derivatives (chain, variable, ...) from the values at `_stencil`."""
        count = steps.shape[1]
        first = values[:, 1 : 1 + count]
        second = values[:, 1 + count :] if values.shape[1] > 1 + count else values[:, :1]
        quotients = self.xp.where(steps == 0, 0, (first - second) / steps)
        if count == self.task.size:
            return quotients
        derivatives = self.xp.zeros((len(values), self.task.size, *values.shape[2:]))
        derivatives[:, self._continuous] = quotients
        return derivatives


def _take_to_host(values: Array, addresses: Array) -> np.ndarray:
    return on_host(values.take(addresses))


class _Step(OpenStep):
    """One step's requests and their worksheet. `tell` runs the kernel that reads the answers."""

    def __init__(
        self,
        stepper: MailboxStepper,
        population: Population,
        requests: list[_Request],
        tell: Callable[[], None],
        length: int,
    ):
        self.length = length
        self._stepper, self._population = stepper, population
        self.sheet, self._tell = stepper.sheet(requests), tell
        # Each request, with its points on the sheet.
        self._parts: list[tuple[_Request, slice]] = []
        end = 0
        for request in requests:
            start, end = end, end + len(request.cells)
            self._parts.append((request, slice(start, end)))

    @property
    def has_values(self) -> bool:
        return not self.sheet.is_blank

    def known(self) -> np.ndarray:
        rows, is_done = self.sheet.answers()
        known = np.column_stack([self.sheet.cells, on_host(self.sheet.points), on_host(rows)])
        return known if is_done is None else known[is_done]

    def feasible(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        problem, sheet = self._stepper.task.problem, self.sheet
        rows = on_host(sheet.answers().rows)
        # The chains learn of no point beside a centre.
        firsts = [np.r_[own][:: request.each] for request, own in self._parts]
        centres = np.concatenate(firsts)
        centres = centres[~np.isnan(rows[centres, 0])]
        if constraints := problem.constraints:
            violations = constraints.violations(rows[centres, 1:])
            centres = centres[(violations <= constraints.tolerance).all(axis=1)]
        return sheet.cells[centres], on_host(sheet.points)[centres], problem.sign * rows[centres, 0]

    def finish(self) -> None:
        rows, is_done = self.sheet.answers()
        for request, own in self._parts:
            each = request.each
            spent = each if is_done is None else is_done[own].reshape(-1, each).sum(axis=1)
            self._stepper.deliver(self._population, request, rows[own], spent)
        self._tell()
        self._stepper.open_step = None
