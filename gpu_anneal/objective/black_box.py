"""Objectives that are not traced, and so are called from Python: point by point, or vectorized.

Their gradients come from finite differences.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import lru_cache
from time import perf_counter
from types import ModuleType
from typing import Any

import numpy as np

from gpu_anneal.backends import Backend, on_host
from gpu_anneal.graph.interpreter import Array
from gpu_anneal.methods.base import Algorithm, Stage
from gpu_anneal.methods.task import Calling
from gpu_anneal.tracing import call_in_loop

from .base import Best, Candidates, Objective, Stepper, TrueValues
from .digest import digest
from .mailbox import Caller, MailboxStepper

# Constraints are recognised by so many bits of their values, as machines differ in the last ones.
_RECOGNISED_BITS = 27
_REMEMBERED_CELLS = 1024
# A trial call on a GPU has so many points.
_TRIAL_POINTS = 5


class BlackBox(Objective):
    """A function that Python calls once for each point, on the host."""

    calling = Calling.BY_POINT
    is_parallel = False
    most_without_value = 5_000

    def precision(self, requested: np.dtype) -> np.dtype:
        return np.dtype(np.float64)

    def evaluations_per_step(self, stage: type[Stage]) -> int:
        return 1 + 2 * len(self.problem.box.continuous) if stage.wants_gradient else 1

    def stepper(self, algorithm: Algorithm, backend: Backend, seed: int) -> Stepper:
        xp = backend.xp if self.is_parallel else np
        return MailboxStepper(
            algorithm, backend, seed, xp, self._caller(xp), self.constraint_values
        )

    def _caller(self, xp: ModuleType) -> Caller:
        func, args_at = self.problem.func, lru_cache(_REMEMBERED_CELLS)(self.problem.args_at)

        def call(points: Array, cells: np.ndarray, deadline: float) -> tuple[Array, Any]:
            chains, each, size = points.shape
            values: list[float] = []
            for x, cell in zip(points.reshape(-1, size), cells.repeat(each).tolist(), strict=True):
                values.append(call_in_loop(func, x, args_at(cell)))
                if perf_counter() > deadline:
                    spent = np.clip(len(values) - each * np.arange(chains), 0, each)
                    values += [math.nan] * (chains * each - len(values))
                    return np.reshape(values, (chains, each)), spent
            return np.array(values).reshape(chains, each), each

        return call

    def fingerprint(self) -> dict[str, str]:
        found = super().fingerprint()
        if self.problem.constraints:
            points = self.problem.box.samples(_TRIAL_POINTS)
            first, again = (_leading_bits(self.constraint_values(points)) for _ in range(2))
            # Noisy constraints cannot be compared.
            found |= {"the constraints' values": first} if first == again else {}
        return found


class VectorizedBlackBox(BlackBox):
    """A function that Python calls with all points at once, as arrays on the chains' device."""

    calling = Calling.VECTORIZED
    is_parallel = True
    most_without_value = Objective.most_without_value

    def precision(self, requested: np.dtype) -> np.dtype:
        return Objective.precision(self, requested)

    def runs_on_gpu(self, cupy: ModuleType) -> bool:
        """Whether a trial call of the function with CuPy arrays succeeds."""
        points = cupy.asarray(self.problem.box.samples(_TRIAL_POINTS)[None])
        try:
            self._caller(cupy)(points, np.zeros(1, int), math.inf)
        except Exception:
            return False
        return True

    def trial_points(self, cells: range, backend: Backend) -> np.ndarray | None:
        """Points for a warm-up call on a GPU, where the first call is slow; `None` on a CPU."""
        if not backend.layout.cuda:
            return None
        return np.array([self.problem.box.samples(_TRIAL_POINTS, cell) for cell in cells])

    def _caller(self, xp: ModuleType) -> Caller:
        problem = self.problem
        shared = [_on_device(item, xp) for item in problem.args]

        @lru_cache(_REMEMBERED_CELLS)
        def args_at(cell: int) -> list[Any]:
            triples = zip(problem.args, shared, problem.args_at(cell), strict=True)
            return [moved if own is item else _on_device(own, xp) for item, moved, own in triples]

        def call(points: Array, cells: np.ndarray, deadline: float) -> tuple[Array, Any]:
            values = xp.zeros(points.shape[:2])
            edges = [0, *(np.flatnonzero(np.diff(cells)) + 1).tolist(), len(cells)]
            for start, end in itertools.pairwise(edges):
                columns = points[start:end].reshape(-1, points.shape[-1]).T.copy()
                found = _call_vectorized(problem.func, columns, args_at(int(cells[start])), xp)
                values[start:end] = found.reshape(end - start, -1)
            return values, points.shape[1]

        return call

    def values(self, points: np.ndarray, cells: np.ndarray, backend: Backend) -> np.ndarray:
        def on_device() -> np.ndarray:
            values, _ = self._caller(backend.xp)(
                backend.xp.asarray(points[:, None]), cells, math.inf
            )
            return on_host(values)[:, 0]

        return backend.call(on_device)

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
