"""The search of a fit: one run of the engine, or one for each group of data sets, joined.

With an output file, each group keeps its checkpoints in the folder `NAME.groups`, which is removed
when no cell can go on.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult

from gpu_anneal.engine.attempts import solve
from gpu_anneal.engine.options import Options
from gpu_anneal.methods.base import Method
from gpu_anneal.problem.problem import Problem
from gpu_anneal.problem.sweep import Each, Sweep
from gpu_anneal.results.output import claim_output
from gpu_anneal.results.parts import merged, remove_parts
from gpu_anneal.results.records import CELL_RECORDS, Axis, Record
from gpu_anneal.results.result import Result
from gpu_anneal.status import UNFINISHED, Status
from gpu_anneal.tracing import call_objective

_GROUP_FILE = "group-*.h5"
# However late it is, a group gets time to evaluate some points.
_LEAST_SECONDS = 1e-3
# A stored value is this fit's if it differs by no more than this share.
_SAME_VALUE = 1e-6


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


def search(whole: Problem, parts: Sequence[Part], options: Options) -> Result:
    """Minimise the parts of a problem, and return one result for all its cells."""
    if parts[0].problem.sweep is whole.sweep:
        return solve(parts[0].problem, parts[0].method, options)
    if options.out is None:
        return _in_turn(whole, parts, options, None)
    with claim_output(options.out, overwrite=options.overwrite, resume=options.resume) as path:
        if options.resume and path.exists() and not _folder(path).exists():
            return _finished(whole, parts, path)
        if not options.resume:
            _remove_groups(path)
        _folder(path).mkdir(exist_ok=True)
        result = _in_turn(whole, parts, options, path)
        if not np.isin(result.status, UNFINISHED).any():
            _remove_groups(path)
        return result


def _in_turn(whole: Problem, parts: Sequence[Part], options: Options, path: Path | None) -> Result:
    """Run one part after another. An exception carries the joined result so far as `.result`."""
    from gpu_anneal.results.writing import write_result  # h5py is slow to import

    results: list[Result] = []

    def joined(waiting: Status) -> Result:
        result = _joined(whole, parts, results, waiting)
        if path is not None:
            write_result(path, result)
        return result

    for number, part in enumerate(parts):
        own = _options_of_next(whole, parts, results, options)
        if path is not None:
            own = replace(own, out=_folder(path) / _GROUP_FILE.replace("*", str(number)))
        try:
            results.append(solve(part.problem, part.method, own))
        except BaseException as error:
            if isinstance(found := getattr(error, "result", None), Result):
                results.append(found)
            # A refusal to resume must leave the file as it is.
            if results and (results[-1] is found or not options.resume):
                stop = Status.FAILED if isinstance(error, Exception) else Status.INTERRUPTED
                vars(error)["result"] = joined(stop)
            raise
        if Status.CALLBACK in results[-1].status:
            break
        if path is not None and not options.resume and len(results) < len(parts):
            joined(Status.RUNNING)
    return joined(Status.CALLBACK)


def _options_of_next(
    whole: Problem, parts: Sequence[Part], results: Sequence[Result], options: Options
) -> Options:
    """The options of the first part without a result. All have the first's seed and chains."""
    part, *later = parts[len(results) :]
    if results:
        options = replace(options, seed=results[0].seed, chains=results[0].settings["chains"])
    if options.maxtime is not None:
        # Half of the time goes by work, and half equally, as a small run has fixed costs.
        share = (part.points / sum(p.points for p in (part, *later)) + 1 / (1 + len(later))) / 2
        left = options.maxtime - sum(result.seconds for result in results)
        options = replace(options, maxtime=max(share * left, _LEAST_SECONDS))
    if options.callback is not None:
        earlier = _cell_fields(whole, Status.RUNNING)
        for done, result in zip(parts, results, strict=False):
            _lay_over(earlier, done.cells, result)
        options = replace(options, callback=_for_all_cells(options.callback, earlier, part.cells))
    return options


def _for_all_cells(
    callback: Callable[..., Any], fields: dict[str, Any], cells: np.ndarray
) -> Callable[..., Any]:
    """The callback of a part, which shows the user its cells among the `fields` of all."""

    def of_part(found: OptimizeResult) -> Any:
        shown = _lay_over(fields, cells, found)
        return callback(
            OptimizeResult({name: a.copy() for name, a in shown.items()}, nit=found.nit)
        )

    return of_part


def _lay_over(fields: dict[str, Any], cells: np.ndarray, found: OptimizeResult) -> dict[str, Any]:
    """Write what a callback sees of some cells into the `fields` of all, and return those."""
    for name in ("temperature", "acceptance"):
        fields.setdefault(name, np.full(fields["fun"].shape, np.nan))
    shown = {name: fields[name] for name in ("x", "fun", "nfev", "temperature", "acceptance")}
    for name in shown.keys() & found.keys():
        shown[name][np.unravel_index(cells, fields["fun"].shape)] = found[name]
    return shown


def _joined(
    whole: Problem, parts: Sequence[Part], results: Sequence[Result], waiting: Status
) -> Result:
    """The results of the first parts as one. Cells of the other parts get the status `waiting`."""
    status = np.full(whole.sweep.cells, Status.NO_FINITE_VALUE)
    status[np.concatenate([part.cells for part in parts])] = waiting
    first, shape = results[0], whole.sweep.shape
    blank = {
        **_cell_fields(whole, status.reshape(shape)),
        **{name: _empty(first[name], shape) for name in CELL_RECORDS},
        "maxcv": None if first.maxcv is None else np.nan,
        "axes": [Axis(name, labels) for name, labels in whole.sweep.labels.items()],
    }
    result = merged(Result(**{**first, **blank}), results)
    for name in ("seconds", "compile_seconds"):
        result[name] = sum(each[name] for each in results)
    result["traced"] = all(each.traced for each in results)
    return result


def _cell_fields(whole: Problem, status: Any) -> dict[str, Any]:
    """The fields of cells that have not been searched."""
    shape = whole.sweep.shape
    is_empty = status == Status.NO_FINITE_VALUE
    return {
        "x": np.full((*shape, whole.size), np.nan),
        "fun": np.full(shape, np.nan),
        "nfev": np.zeros(shape, np.int64),
        "low": whole.box.low.reshape(*shape, -1),
        "high": whole.box.high.reshape(*shape, -1),
        "status": status,
        "message": np.where(is_empty, "There are no points to fit.", "The search has not begun."),
        "success": False,
        "on_bound": False,
        "nit": 0,
        "hits": 0,
        "tolerance": np.nan,
    }


def _empty(record: Record, shape: tuple[int, ...]) -> Record:
    """A record like that of a part, for a sweep whose cells have no entries yet."""
    arrays = {
        array.name: np.ones(shape + (0,) * len(array.dimensions), array.values.dtype)
        for array in record.arrays()
        if array.is_swept
    }
    return dataclasses.replace(record, **arrays)


def _finished(whole: Problem, parts: Sequence[Part], path: Path) -> Result:
    """The result in a file that needs no resuming, if it is of this very problem."""
    from gpu_anneal.results.reading import load_search

    stored = load_search(path)
    limits = (stored.low, whole.box.low), (stored.high, whole.box.high)
    is_same = (stored.shape, stored.names) == (whole.sweep.shape, whole.box.names) and all(
        np.array_equal(old.ravel(), new.ravel()) for old, new in limits
    )
    if not (is_same and all(_has_values_of(stored, part) for part in parts)):
        raise ValueError(
            f"Cannot resume {path}, as its run differs from this one in the model, the data or the "
            "bounds. Restore that, choose another name, or overwrite the file"
        )
    if np.isin(stored.status, UNFINISHED).any():
        raise ValueError(f"Cannot resume {path} without the folder {_folder(path)}")
    return stored


def _has_values_of(stored: Result, part: Part) -> bool:
    problem = part.problem
    points, values = stored.x.reshape(-1, problem.size)[part.cells], stored.fun.ravel()[part.cells]
    return all(
        math.isclose(
            call_objective(problem.func, points[k], problem.args_at(k)),
            values[k],
            rel_tol=_SAME_VALUE,
        )
        for k in np.flatnonzero(np.isfinite(values)).tolist()
    )


def _folder(path: Path) -> Path:
    return path.with_name(f"{path.name}.groups")


def _remove_groups(path: Path) -> None:
    """Delete the groups' files, and their folder unless it holds others."""
    for file in _folder(path).glob(_GROUP_FILE):
        remove_parts(file)
        file.unlink()
    with suppress(OSError):
        _folder(path).rmdir()
