"""The values of a vector function and its Jacobian, in many cells at once, on the host."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpu_anneal import backends
from gpu_anneal.graph.activity import is_affine
from gpu_anneal.graph.cost import walk
from gpu_anneal.graph.jacobian import dense_jacobians, jacobian
from gpu_anneal.problem.problem import Problem
from gpu_anneal.problem.sweep import Each
from gpu_anneal.tracing import Gauge, Traced, Untraceable, call_vector, trace

# These bound the memory: of the largest array in a graph, and of a black box's Jacobians.
_ELEMENTS_AT_ONCE, _BLACK_BOX_CELLS_AT_ONCE = 2**17, 64
# Finite differences try these steps, as shares of the parameter's size and then of 1, until two in
# a row agree this well. A derivative that never agrees better than `_USELESS` counts as none.
_STEPS = 10.0 ** -np.arange(2, 13)
_ACCURATE, _USELESS = 1e-9, 0.03


class Jacobians(NamedTuple):
    """Derivatives as (cell, residual, variable), with each one's relative error by cell."""

    values: np.ndarray
    errors: np.ndarray


class VectorFunction:
    """The function `func(p, *problem.args)`, evaluated through its graph, or else by calling it.

    Methods take points as (cell, variable), and the numbers of those cells in the problem.
    """

    def __init__(self, func: Callable[..., Any], problem: Problem, may_trace: bool):
        self.func, self.problem = func, problem
        self._traced: Traced | None = None
        self._columns = cache(_columns_of_jacobian)
        if may_trace:
            box, sweep = problem.box, problem.sweep
            args = [sweep.node(item) if isinstance(item, Each) else item for item in problem.args]
            low, high = box.walls()
            with suppress(Untraceable):
                self._traced = trace(
                    func,
                    low.min(axis=0),
                    high.max(axis=0),
                    args,
                    scalar=False,
                    integer=box.integer,
                    samples=box.samples,
                )

    @property
    def is_linear(self) -> bool:
        """Whether the graph shows that the values are linear in the point, but for a constant."""
        return self._traced is not None and is_affine(self._traced.value, self._traced.point)

    def chunks(self, cells: np.ndarray) -> list[np.ndarray]:
        """Divide cells into chunks that are small enough to evaluate at once."""
        size = _BLACK_BOX_CELLS_AT_ONCE
        if self._traced is not None:
            largest = max(node.size for node, _ in walk([self._traced.value]))
            size = max(1, _ELEMENTS_AT_ONCE // max(largest, 1))
        return [cells[start : start + size] for start in range(0, len(cells), size)]

    def values(self, points: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """The function's values as (cell, value). If all are NaN, there may be just one column."""
        if self._traced is not None:
            return self._traced.covering(points, cells).reading.values.T
        pairs = zip(points, cells.tolist(), strict=True)
        rows = [call_vector(self.func, point, self.problem.args_at(cell)) for point, cell in pairs]
        return np.array(np.broadcast_arrays(*rows))

    def jacobians(
        self, points: np.ndarray, cells: np.ndarray, wanted: np.ndarray, rows: int
    ) -> Jacobians:
        """The derivatives of the `rows` values by the `wanted` variables of each cell; else 0.

        They are exact where the graph gives finite ones, and otherwise finite differences.
        """
        found = np.full((len(cells), rows, points.shape[1]), np.nan)
        if self._traced is not None:
            columns = self._columns(self._traced.covering(points, cells).gauge)
            found = np.array(columns(points, cells)).T
        found, errors = np.where(wanted[:, None], found, 0.0), np.zeros(wanted.shape)
        for variable, is_missing in enumerate(~np.isfinite(found).all(axis=1).T):
            if is_missing.any():
                found[is_missing, :, variable], errors[is_missing, variable] = self._differences(
                    points[is_missing], cells[is_missing], variable, rows
                )
        return Jacobians(found, errors.max(axis=1))

    def _differences(
        self, points: np.ndarray, cells: np.ndarray, variable: int, rows: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The derivatives by one variable as (cell, value), and their relative errors.

        No one step suits a solver's noise, a value near 0 and a narrow peak far from 0. So steps
        shrink, and the slope that changed least from the one before is kept.
        """
        box = self.problem.box
        width = (box.high - box.low)[cells, variable]
        best, errors = np.zeros((len(cells), rows)), np.full(len(cells), _USELESS)
        for size in (abs(points[:, variable]), 1.0):
            last = np.full(best.shape, np.nan)
            for share in _STEPS:
                if not len(rough := np.flatnonzero(errors > _ACCURATE)):
                    break
                steps = share * np.minimum(size, width)[rough]
                slopes = np.full(best.shape, np.nan)
                slopes[rough] = self._slopes(points[rough], cells[rough], variable, steps)
                change = abs(slopes - last).max(axis=1) / abs(slopes).max(axis=1)
                is_better = change < errors
                best[is_better], errors[is_better] = slopes[is_better], change[is_better]
                last = slopes
        return best, np.where(errors < _USELESS, errors, 0.0)

    def _slopes(
        self, points: np.ndarray, cells: np.ndarray, variable: int, steps: np.ndarray
    ) -> np.ndarray:
        """Central differences, cut short at the bounds."""
        box, shift = self.problem.box, np.zeros(points.shape)
        shift[:, variable] = steps
        behind, ahead = (
            p.clip(box.low[cells], box.high[cells]) for p in (points - shift, points + shift)
        )
        rise = self.values(ahead, cells) - self.values(behind, cells)
        return rise / (ahead - behind)[:, [variable]]


def _columns_of_jacobian(gauge: Gauge) -> backends.Evaluator:
    value, point = gauge.value, gauge.point
    columns = backends.Evaluator(jacobian(value, point), point)
    if columns.is_compiled or not (gauge.has_limit and gauge.evaluator.is_compiled):
        return columns
    # Interpreting a solver could outlast the search. This code does not grow with the variables.
    (dense,) = dense_jacobians([value], point)
    return backends.Evaluator([dense[..., k] for k in range(point.size)], point, at_any_size=True)
