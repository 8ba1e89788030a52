"""The parts of a fit: sets of cells that one run of the engine searches, and their joined result.

A fit is one part, unless its data sets are in several groups; see `padding.py`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult

from gpu_anneal.methods.base import Method
from gpu_anneal.problem.problem import Problem
from gpu_anneal.problem.sweep import Each, Sweep
from gpu_anneal.results.parts import merged
from gpu_anneal.results.records import CELL_RECORDS, Axis, Record
from gpu_anneal.results.result import Result
from gpu_anneal.status import Status


class Part(NamedTuple):
    """Some `cells` of a sweep as a problem of their own, with its method."""

    cells: np.ndarray
    problem: Problem
    method: Method

    @classmethod
    def whole(cls, problem: Problem, method: Method) -> Part:
        return cls(np.arange(problem.sweep.cells), problem, method)

    @classmethod
    def of(
        cls, whole: Problem, method: Method, axis: Each, group: np.ndarray, args: Sequence[Any]
    ) -> Part:
        """The cells of the data sets `group` along `axis`. Any `Each` in `args` has only those."""
        cells = np.flatnonzero(np.isin(whole.sweep.rows(axis), group))
        rows = np.searchsorted(group, whole.sweep.rows(axis, cells))
        numbers = Each(cells, "cell")
        args = [Each(a.values[rows], numbers.name) if isinstance(a, Each) else a for a in args]
        settings = {
            name: Each(value.items[whole.sweep.rows(value, cells)], numbers.name)
            for name, value in vars(method).items()
            if isinstance(value, Each)
        }
        problem = replace(
            whole,
            args=tuple(args),
            box=replace(whole.box, low=whole.box.low[cells], high=whole.box.high[cells]),
            starts=whole.starts[cells],
            sweep=Sweep([("cell", numbers)]),
        )
        return cls(cells, problem, replace(method, **settings))

    @property
    def points(self) -> int:
        """The number of points in all its cells, if it is a group of data sets."""
        _, y, _ = self.problem.args_at(0)
        return len(self.cells) * y.size


def joined(
    whole: Part, parts: Sequence[Part], results: Sequence[Result], waiting: Status
) -> Result:
    """The results of the first parts as one. Cells of the other parts get the status `waiting`."""
    first, sweep = results[0], whole.problem.sweep
    status = np.full(sweep.cells, Status.NO_FINITE_VALUE)
    status[np.concatenate([part.cells for part in parts])] = waiting
    swept = sweep.axes_of(vars(whole.method))
    blank = {
        **_unsearched(whole.problem, status.reshape(sweep.shape)),
        **{name: _empty(first[name], sweep.shape) for name in CELL_RECORDS},
        "maxcv": None if first.maxcv is None else np.nan,
        "axes": [Axis(name, labels) for name, labels in sweep.labels.items()],
        "settings": first.settings | whole.method.described() | ({"swept": swept} if swept else {}),
    }
    result = merged(Result(**{**first, **blank}), results)
    for name in ("seconds", "compile_seconds"):
        result[name] = sum(each[name] for each in results)
    result["traced"] = all(each.traced for each in results)
    return result


def _unsearched(whole: Problem, status: np.ndarray) -> dict[str, Any]:
    """The fields of cells that have not been searched."""
    is_empty = status == Status.NO_FINITE_VALUE
    return {
        "low": whole.box.low.reshape(*status.shape, -1),
        "high": whole.box.high.reshape(*status.shape, -1),
        "status": status,
        "message": np.where(is_empty, "There are no points to fit.", "The search has not begun."),
        **dict.fromkeys(("x", "fun", "tolerance"), np.nan),
        **dict.fromkeys(("nit", "nfev", "hits"), 0),
        **dict.fromkeys(("success", "on_bound"), False),
    }


def _empty(record: Record, shape: tuple[int, ...]) -> Record:
    """A record like that of a part, for a sweep whose cells have no entries yet."""
    arrays = {
        array.name: np.ones(shape + (0,) * len(array.dimensions), array.values.dtype)
        for array in record.arrays()
        if array.is_swept
    }
    return replace(record, **arrays)


def callback_of_next(
    callback: Callable[..., Any], whole: Problem, parts: Sequence[Part], results: Sequence[Result]
) -> Callable[..., Any]:
    """The callback of the first part without a result, which shows the user all cells."""
    shape = whole.sweep.shape
    shown = {
        "x": np.full((*shape, whole.size), np.nan),
        "nfev": np.zeros(shape, np.int64),
        **{name: np.full(shape, np.nan) for name in ("fun", "temperature", "acceptance")},
    }

    def note(part: Part, found: OptimizeResult) -> None:
        for name in shown.keys() & found.keys():
            shown[name][np.unravel_index(part.cells, shape)] = found[name]

    for part, result in zip(parts, results, strict=False):
        note(part, result)
    running = parts[len(results)]

    def of_part(found: OptimizeResult) -> Any:
        note(running, found)
        copies = {name: values.copy() for name, values in shown.items()}
        return callback(OptimizeResult(copies, nit=found.nit))

    return of_part
