"""The search of a fit: one run of the engine, or one for each group of data sets, joined.

With an output file, each group keeps its checkpoints in the folder `NAME.groups`, which is removed
when no cell can go on. The joined file then keeps the identity of the call in their place.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from gpu_anneal.engine import identity
from gpu_anneal.engine.attempts import solve
from gpu_anneal.engine.options import Options
from gpu_anneal.problem.problem import Problem
from gpu_anneal.results.file_format import State
from gpu_anneal.results.output import claim_output
from gpu_anneal.results.parts import remove_parts
from gpu_anneal.results.result import Result
from gpu_anneal.status import UNFINISHED, Status
from gpu_anneal.tracing import call_objective

from .parts import Part, callback_of_next, joined

_GROUP_FILE = "group-*.h5"
# However late it is, a group gets time to evaluate some points.
_LEAST_SECONDS = 1e-3
# A stored value is this fit's if it differs by no more than this share.
_SAME_VALUE = 1e-6


def search(whole: Part, parts: Sequence[Part], options: Options) -> Result:
    """Minimise the parts of a problem, and return one result for all its cells."""
    if parts[0].problem.sweep is whole.problem.sweep:
        return solve(parts[0].problem, parts[0].method, options)
    if options.out is None:
        return _in_turn(whole, parts, options, None)
    with claim_output(options.out, overwrite=options.overwrite, resume=options.resume) as path:
        if options.resume and path.exists() and not _folder(path).exists():
            return _stored_result(whole, parts, options, path)
        if not options.resume:
            _remove_groups(path)
        _folder(path).mkdir(exist_ok=True)
        result = _in_turn(whole, parts, options, path)
        if _is_finished(result):
            _remove_groups(path)
        return result


def _in_turn(whole: Part, parts: Sequence[Part], options: Options, path: Path | None) -> Result:
    """Run one part after another. An exception carries the joined result so far as `.result`."""
    from gpu_anneal.results.writing import write_result  # h5py is slow to import

    results: list[Result] = []

    def saved(waiting: Status) -> Result:
        result = joined(whole, parts, results, waiting)
        result.settings["maxtime"] = options.maxtime  # each part had a share
        if path is not None:
            settings = identity.settings_identity(whole.problem, whole.method, options)
            state = State({}, {"identity": settings}) if _is_finished(result) else None
            write_result(path, result, state)
        return result

    for number, part in enumerate(parts):
        own = _options_of_next(whole.problem, parts, results, options)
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
                vars(error)["result"] = saved(stop)
            raise
        if Status.CALLBACK in results[-1].status:
            break
        if path is not None and not options.resume and len(results) < len(parts):
            saved(Status.RUNNING)
    return saved(Status.CALLBACK)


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
        callback = callback_of_next(options.callback, whole, parts, results)
        options = replace(options, callback=callback)
    return options


def _is_finished(result: Result) -> bool:
    return not np.isin(result.status, UNFINISHED).any()


def _stored_result(whole: Part, parts: Sequence[Part], options: Options, path: Path) -> Result:
    """The result in a file that needs no resuming, if it is of this very call."""
    from gpu_anneal.results.reading import load_search, load_state

    stored, state = load_search(path), load_state(path)
    if not (_has_cells_of(stored, whole.problem) and all(_has_values_of(stored, p) for p in parts)):
        identity.refuse_to_resume(path, ["the model, the data or the bounds"])
    if not _is_finished(stored):
        raise ValueError(f"Cannot resume {path} without the folder {_folder(path)}")
    if state is None:
        identity.refuse_saved_result(path)
    found = identity.differences(
        state.meta["identity"] | identity.choices_identity(stored.seed, stored.settings["chains"]),
        identity.settings_identity(whole.problem, whole.method, options)
        | identity.choices_identity(options.seed, options.chains),
    )
    if found:
        identity.refuse_to_resume(path, found)
    return stored


def _has_cells_of(stored: Result, whole: Problem) -> bool:
    limits = (stored.low, whole.box.low), (stored.high, whole.box.high)
    return (stored.shape, stored.names) == (whole.sweep.shape, whole.box.names) and all(
        np.array_equal(old.ravel(), new.ravel()) for old, new in limits
    )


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
