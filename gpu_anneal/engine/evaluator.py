"""Calls a function that was not traced, for the chains that ask, with finite differences."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import lru_cache
from time import perf_counter
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from gpu_anneal.backends import Population, on_host
from gpu_anneal.graph.interpreter import Array
from gpu_anneal.graph.program import Variable
from gpu_anneal.methods.task import Task
from gpu_anneal.problem.problem import Problem
from gpu_anneal.tracing import call_in_loop, call_vector


def free_variables(task: Task) -> np.ndarray:
    movable = (task.bounds[0] < task.bounds[1]).any(axis=0)
    return np.flatnonzero(movable & ~task.problem.box.integer)


class Mailbox(NamedTuple):
    """The variables through which kernels and evaluator talk, or their addresses by chain."""

    asking: Any
    point: Any
    value: Any
    gradient: Any
    evaluations: Any
    constraints: Any
    jacobian: Any


class Senders(NamedTuple):
    """Chains: their cells, and where in the flat state their mailboxes are."""

    cells: np.ndarray
    addresses: Mailbox

    @classmethod
    def of(
        cls, population: Population, blocks: np.ndarray, chains: range, mailbox: Mailbox
    ) -> Senders:
        width = population.width
        rows, members = np.nonzero(blocks[:, 2:] + np.arange(width) < chains.stop)
        first = blocks[rows, 0].astype(np.intp) * (population.state.shape[1] * width) + members

        def addresses(variable: Variable) -> Array:
            slots = population.offsets[variable] + np.arange(variable.size).reshape(variable.shape)
            return population.xp.asarray(np.add.outer(first, slots * width))

        return cls(blocks[rows, 1], Mailbox(*map(addresses, mailbox)))


class Evaluator:
    def __init__(self, task: Task, xp: ModuleType):
        self.task = task
        self.problem = task.problem
        # A vectorized function works where the chains are; any other on the host.
        self.xp = xp if task.vectorized else np
        self.values_at = self._in_batches if task.vectorized else self._one_by_one
        self.free = free_variables(task)
        self.neighbours = 1 + np.arange(len(self.free))
        self.free_bounds = self.xp.asarray(np.stack(task.bounds)[:, :, self.free])
        self.epsilon = float(np.finfo(task.real).eps)
        self.shared_args = [self._moved(item) for item in self.problem.args]
        self.args_at = lru_cache(maxsize=1024)(self._args_at)

    def _moved(self, item: Any) -> Any:
        numeric = isinstance(item, np.ndarray) and item.dtype.kind in "biufc"
        return self.xp.asarray(item) if numeric and self.xp is not np else item

    def _args_at(self, cell: int) -> list[Any]:
        triples = zip(self.problem.args, self.shared_args, self.problem.args_at(cell), strict=True)
        return [shared if own is item else self._moved(own) for item, shared, own in triples]

    def answer(
        self, population: Population, senders: Senders, with_gradient: bool, deadline: float
    ) -> bool:
        """Fill the mailbox of each chain that asks, and say if any did.

        Points past the deadline count as NaN.
        """
        reals, integers, put = population.reals, population.integers, population.xp.asarray
        cells, at = senders
        (asking,) = on_host(integers.take(at.asking)).nonzero()
        if not len(asking):
            return False
        if len(asking) < len(cells):
            chosen = put(asking)
            cells, at = cells[asking], Mailbox(*(addresses[chosen] for addresses in at))
        centres = reals.take(at.point)
        centres = centres if self.xp is population.xp else on_host(centres)
        points, steps = self._stencil(centres, cells) if with_gradient else (centres[:, None], None)
        values, spent = self.values_at(points, cells, deadline)
        integers[at.evaluations] = spent if isinstance(spent, int) else put(spent)
        if self.problem.sign < 0:
            values = -values
        with np.errstate(all="ignore"):
            reals[at.value] = put(values[:, 0])
            if steps is not None:
                reals[at.gradient] = put(self._slopes(values, steps))
            if self.problem.constraints:
                levels = self._constraints_at(points)
                reals[at.constraints] = put(levels[:, 0])
                if steps is not None:
                    reals[at.jacobian] = put(self._slopes(levels, steps[..., None]))
        return True

    def _slopes(self, values: Array, steps: Array) -> Array:
        """From values at (chain, point of the stencil, ...), as (chain, variable, ...)."""
        slopes = self.xp.zeros((len(values), self.task.size, *values.shape[2:]))
        slopes[:, self.free] = self.xp.where(steps == 0, 0, (values[:, 1:] - values[:, :1]) / steps)
        return slopes

    def _constraints_at(self, points: Array) -> Array:
        """As (chain, point, value). Constraints are always evaluated on the host."""
        flat = on_host(points).reshape(-1, self.task.size)
        levels = constraint_values(self.problem, flat, self.task.vectorized)
        return self.xp.asarray(levels.reshape(*points.shape[:2], -1))

    def _stencil(self, centres: Array, cells: np.ndarray) -> tuple[Array, Array]:
        """Each point and one neighbour per free variable, all in the box, and their distances."""
        xp, x = self.xp, centres[:, self.free]
        low, high = self.free_bounds.take(xp.asarray(cells), axis=1)
        span, size = high - low, abs(x)
        # Relative to the variable where that is small beside its range, yet above its rounding.
        scale = xp.minimum(span, xp.maximum(size, 0.01 * span))
        step = xp.maximum(self.epsilon**0.5 * scale, 64 * self.epsilon * size)
        ahead = x + step
        moved = xp.where(ahead <= high, ahead, xp.maximum(x - step, low))
        points = centres[:, None].repeat(1 + len(self.free), axis=1)
        points[:, self.neighbours, self.free] = moved
        return points, moved - x

    @np.errstate(all="ignore")
    def _one_by_one(
        self, points: Array, cells: np.ndarray, deadline: float = math.inf
    ) -> tuple[Array, int | np.ndarray]:
        """The values at (chain, point, variable), and how many each chain has cost."""
        func, (chains, each, size) = self.problem.func, points.shape
        values: list[float] = []
        for point, cell in zip(points.reshape(-1, size), cells.repeat(each).tolist(), strict=True):
            values.append(call_in_loop(func, point, self.args_at(cell)))
            if perf_counter() > deadline:
                spent = np.clip(len(values) - each * np.arange(chains), 0, each)
                values += [math.nan] * (chains * each - len(values))
                return np.reshape(values, (chains, each)), spent
        return np.array(values).reshape(chains, each), each

    def _in_batches(
        self, points: Array, cells: np.ndarray, deadline: float = math.inf
    ) -> tuple[Array, int | np.ndarray]:
        values = self.xp.zeros(points.shape[:2])
        edges = [0, *(np.flatnonzero(np.diff(cells)) + 1).tolist(), len(cells)]
        for start, end in itertools.pairwise(edges):
            batch = points[start:end].reshape(-1, points.shape[-1]).T.copy()
            found = call_vectorized(
                self.problem.func, batch, self.args_at(int(cells[start])), self.xp
            )
            values[start:end] = found.reshape(end - start, -1)
        return values, points.shape[1]


def constraint_values(problem: Problem, points: np.ndarray, vectorized: bool = False) -> np.ndarray:
    """As (point, value)."""
    parts = []
    for each in problem.constraints:
        shape = (each.lower.size, len(points))
        if vectorized:
            with np.errstate(all="ignore"):
                values = np.atleast_2d(each.func(points.T.copy(), *each.args))
            if values.shape != shape:
                raise TypeError(
                    f"With vectorized=True a constraint gets x of shape {points.T.shape} and must "
                    f"return the shape {shape}, not {values.shape}"
                )
            parts.append(values.T)
        else:
            rows = (call_vector(each.func, point, each.args) for point in points)
            parts.append(np.array([np.broadcast_to(row, shape[0]) for row in rows]))
    return np.hstack(parts, dtype=np.float64)


def largest_violations(
    problem: Problem, points: np.ndarray, vectorized: bool = False
) -> np.ndarray:
    lower, upper = problem.constraint_limits
    values = constraint_values(problem, points, vectorized)
    with np.errstate(invalid="ignore"):
        above = np.where(values <= upper, 0, values - upper)
        return np.fmin(np.where(values < lower, lower - values, above), np.inf).max(axis=1)


def call_vectorized(func: Any, batch: Array, args: Sequence[Any], xp: ModuleType) -> Array:
    with np.errstate(all="ignore"):
        returned = func(batch, *args)
    values = np.asarray(None) if returned is None else xp.asarray(returned)
    if values.dtype.kind not in "biuf" or values.size != batch.shape[1]:
        raise TypeError(
            f"With vectorized=True the objective gets x of shape {batch.shape} and must return "
            f"{batch.shape[1]} real numbers, not {values.dtype} of shape {values.shape}"
        )
    return values
