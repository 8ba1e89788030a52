"""Objectives that are not traced, and so are called from Python: point by point, or vectorized.

Their gradients come from finite differences.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from types import ModuleType
from typing import Any

import numpy as np

from gpu_anneal.backends import Backend, on_host
from gpu_anneal.calling import PointFunction
from gpu_anneal.graph.interpreter import Array
from gpu_anneal.methods.base import Algorithm, Stage
from gpu_anneal.methods.task import Calling
from gpu_anneal.problem.problem import Problem
from gpu_anneal.problem.sweep import Each

from .base import Best, Candidates, Objective, Stepper, TrueValues
from .digest import digest
from .mailbox import MailboxStepper
from .worksheet import PointSheet, Pool, VectorSheet

# Constraints are recognised by so many bits of their values, as machines differ in the last ones.
_RECOGNISED_BITS = 27
_REMEMBERED_CELLS = 1024
# A trial call on a GPU has so many points.
_TRIAL_POINTS = 5


class _Untraced(Objective):
    """What all functions that Python calls have in common."""

    def evaluations_per_step(self, stage: type[Stage]) -> int:
        return 1 + 2 * len(self.problem.box.continuous) if stage.wants_gradient else 1

    def fingerprint(self) -> dict[str, str]:
        found = super().fingerprint()
        if self.problem.constraints:
            points = self.problem.box.samples(_TRIAL_POINTS)
            first, again = (_leading_bits(self.constraint_values(points)) for _ in range(2))
            # Noisy constraints cannot be compared.
            found |= {"the constraints' values": first} if first == again else {}
        return found


class BlackBox(_Untraced):
    """A function that Python calls once for each point, in a `pool`."""

    calling = Calling.BY_POINT
    is_parallel = False
    most_without_value = 5_000

    def __init__(self, problem: Problem, note: str, pool: Pool):
        super().__init__(problem, note)
        self._idle_pool = pool

    @cached_property
    def _pool(self) -> Pool:
        """The pool, which starts on first use."""
        problem = self.problem
        swept = {
            k: (item.values, problem.sweep.rows(item))
            for k, item in enumerate(problem.args)
            if isinstance(item, Each)
        }
        functions = problem.constraints.functions if problem.constraints else ()
        constraints = [(each.func, each.args, each.lower.size) for each in functions]
        self._idle_pool.start(PointFunction(problem.func, problem.args, swept, constraints))
        return self._idle_pool

    def precision(self, requested: np.dtype) -> np.dtype:
        return np.dtype(np.float64)

    def stepper(self, algorithm: Algorithm, backend: Backend, seed: int) -> Stepper:
        # Workers start while the kernels compile.
        stepper = MailboxStepper(algorithm, backend, seed, np, partial(PointSheet, self._pool))
        self._pool.wait_until_ready()
        return stepper

    def values(self, points: np.ndarray, cells: np.ndarray, backend: Backend) -> np.ndarray:
        self._pool.wait_until_ready()
        sheet = PointSheet(self._pool, points, cells)
        sheet.work(math.inf, math.inf)
        return sheet.answers().rows[:, 0]


class VectorizedBlackBox(_Untraced):
    """A function that Python calls with all points at once, as arrays on the chains' device."""

    calling = Calling.VECTORIZED

    def stepper(self, algorithm: Algorithm, backend: Backend, seed: int) -> Stepper:
        xp, call = backend.xp, self._caller(backend.xp)

        def rows(points: Array, cells: np.ndarray) -> Array:
            values = call(points, cells)[:, None]
            if not self.problem.constraints:
                return values
            levels = xp.asarray(self.constraint_values(on_host(points)))
            return xp.concatenate([values, levels], axis=1)

        return MailboxStepper(algorithm, backend, seed, xp, partial(VectorSheet, rows))

    def runs_on_gpu(self, cupy: ModuleType) -> bool:
        """Whether a trial call of the function with CuPy arrays succeeds."""
        points = cupy.asarray(self.problem.box.samples(_TRIAL_POINTS))
        try:
            self._caller(cupy)(points, np.zeros(len(points), int))
        except Exception:
            return False
        return True

    def trial_points(self, cells: range, backend: Backend) -> np.ndarray | None:
        """Points for a warm-up call on a GPU, where the first call is slow; `None` on a CPU."""
        if not backend.layout.cuda:
            return None
        return np.array([self.problem.box.samples(_TRIAL_POINTS, cell) for cell in cells])

    def _caller(self, xp: ModuleType) -> Callable[[Array, np.ndarray], Array]:
        """The objective as a function of points, as (point, variable), and the cell of each."""
        problem = self.problem
        shared = [_on_device(item, xp) for item in problem.args]

        @lru_cache(_REMEMBERED_CELLS)
        def args_at(cell: int) -> list[Any]:
            triples = zip(problem.args, shared, problem.args_at(cell), strict=True)
            return [moved if own is item else _on_device(own, xp) for item, moved, own in triples]

        def call(points: Array, cells: np.ndarray) -> Array:
            values = xp.zeros(len(points))
            edges = [0, *(np.flatnonzero(np.diff(cells)) + 1).tolist(), len(cells)]
            for start, end in itertools.pairwise(edges):
                columns, args = points[start:end].T.copy(), args_at(int(cells[start]))
                values[start:end] = _call_vectorized(problem.func, columns, args, xp).ravel()
            return values

        return call

    def values(self, points: np.ndarray, cells: np.ndarray, backend: Backend) -> np.ndarray:
        xp = backend.xp
        return backend.call(lambda: on_host(self._caller(xp)(xp.asarray(points), cells)))

    def constraint_values(self, points: np.ndarray) -> np.ndarray:
        assert self.problem.constraints is not None
        rows = []
        for each in self.problem.constraints.functions:
            values = np.atleast_2d(each.func(points.T.copy(), *each.args))
            if values.shape != (shape := (each.lower.size, len(points))):
                raise TypeError(
                    f"With vectorized=True a constraint gets x of shape {points.T.shape} and must "
                    f"return the shape {shape}, not {values.shape}"
                )
            rows.append(values)
        return np.vstack(rows, dtype=np.float64).T

    def confirmed(self, candidates: Candidates, true_values: TrueValues) -> Best:
        best = candidates.best()
        usable = best.value < np.inf
        if candidates.real != np.float64 and usable.any():
            true = self.problem.sign * true_values(best.x[usable], candidates.cells[usable])
            best.value[usable] = np.fmin(true, np.inf)
        return best


def _leading_bits(values: np.ndarray) -> str:
    mantissas, exponents = np.frexp(np.nan_to_num(values))
    return digest(np.ldexp(np.rint(mantissas * 2**_RECOGNISED_BITS), exponents) + 0.0)


def _on_device(item: Any, xp: ModuleType) -> Any:
    is_numeric = isinstance(item, np.ndarray) and item.dtype.kind in "biufc"
    return xp.asarray(item) if is_numeric and xp is not np else item


def _call_vectorized(func: Any, columns: Array, args: Sequence[Any], xp: ModuleType) -> Array:
    returned = func(columns, *args)
    values = np.asarray(None) if returned is None else xp.asarray(returned)
    if values.dtype.kind not in "biuf" or values.size != columns.shape[1]:
        raise TypeError(
            f"With vectorized=True the objective gets x of shape {columns.shape} and must return "
            f"{columns.shape[1]} real numbers, not {values.dtype} of shape {values.shape}"
        )
    return values
