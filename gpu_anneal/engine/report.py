"""Builds the `Result` of a batch, finished or not."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from gpu_anneal.methods.base import ChainView, Remark, agreeing
from gpu_anneal.methods.state import Chain
from gpu_anneal.objective import Best, Candidates, NearLimit
from gpu_anneal.results.parts import part_axis
from gpu_anneal.results.records import Axis, Chains, Record
from gpu_anneal.results.result import Result
from gpu_anneal.status import Status

from . import recording, stopping
from .batch import Batch
from .messages import ON_BOUND, messages
from .plan import Plan
from .recording import SAMPLED_FIELDS, SAMPLED_REALS, Sample


def report(batch: Batch) -> tuple[Result, Exception | None]:
    """Build a batch's `Result`, with an error if the search must be repeated in another way.

    It is the whole result if the batch has all cells, or else a part. The user's function is only
    called once the batch has stopped.
    """
    plan, driver = batch.plan, batch.driver
    algorithm, box = driver.plan.algorithm, plan.problem.box
    chains = driver.view(np.arange(len(batch.cells)))
    has_begun = chains.step > 0
    record = _chains_record(plan, chains)
    best = _best_points(batch, chains, record)
    tolerance = algorithm.tolerance(chains)
    hits = algorithm.witnesses(chains, agreeing(chains.read(Chain.best_energy), tolerance))
    doubted = plan.algorithm.doubts(chains, hits)
    status = stopping.reported(plan, batch.status, best, doubted, tolerance)
    x = np.where(has_begun[:, None], best.x, np.nan)
    result = _result(
        plan,
        batch.cells,
        np.where(has_begun, status, batch.status),
        algorithm.remarks(chains),
        best,
        x=x,
        fun=np.where(has_begun, _reported_value(plan, best, record), np.nan),
        nit=algorithm.steps_taken(chains),
        nfev=driver.by_cell.nfev,
        hits=hits,
        tolerance=tolerance,
        on_bound=box.on_bound(x, chains.cells, algorithm.task.real),
        maxcv=best.violation,
        chains=record,
        **_recordings(batch, chains),
    )
    if not driver.is_running and not result.axes and has_begun.all():
        result["surface"] = plan.objective.surface(x[0])
    if stopping.needs_higher_limits(batch.status, best):
        return result, NearLimit()
    return result, best.error


def _chains_record(plan: Plan, chains: ChainView) -> Chains:
    read, problem = chains.read, plan.problem
    return Chains(
        # Single precision may have no number within a narrow range.
        x=problem.box.clipped(read(Chain.best_x), chains.cells),
        fun=problem.sign * _chain_values(chains),
        last_x=problem.box.clipped(read(Chain.x), chains.cells),
        last_fun=problem.sign * read(Chain.fun),
        initial_temperature=read(Chain.initial_temperature),
        temperature=read(Chain.temperature),
        rejections=read(Chain.rejections),
        accepted=read(Chain.accepted),
        maxcv=read(Chain.best_violation) if problem.constraints else None,
    )


def _chain_values(chains: ChainView) -> np.ndarray:
    """The chains' best values. One that only rounding puts ahead keeps the bound on its error."""
    plain, ranked = chains.read(Chain.best_objective), chains.read(Chain.best_fun)
    of_leader = np.take_along_axis(plain, ranked.argmin(axis=1, keepdims=True), axis=1)
    return np.where((plain < of_leader) & (ranked < np.inf), ranked, plain)


def _best_points(batch: Batch, chains: ChainView, record: Chains) -> Best:
    """The best point of each cell, re-evaluated by the user's function if the batch has stopped."""
    plan, driver = batch.plan, batch.driver
    scales, real = driver.plan.algorithm.value_scale(chains), plan.algorithm.task.real
    values = np.where(
        driver.plan.algorithm.passed_over(chains), np.inf, chains.read(Chain.best_fun)
    )
    # A fit's values include a bound on their rounding. That ranks them, but is not reported.
    leaders = np.arange(len(values)), values.argmin(axis=1)
    ranked, plain = values[leaders], chains.read(Chain.best_objective)[leaders]
    values -= np.subtract(ranked, plain, np.zeros_like(ranked), where=np.isfinite(ranked))[:, None]
    candidates = Candidates(chains.cells, record.x, values, record.maxcv, scales, real)
    if driver.is_running or not driver.has_points:
        return candidates.best()
    return plan.objective.confirmed(candidates, plan.true_values)


def _reported_value(plan: Plan, best: Best, record: Chains) -> np.ndarray:
    """`Result.fun`. With no feasible point, it is the value where the violation is least."""
    values = best.value
    if record.maxcv is not None:
        least_violating = record.fun[np.arange(len(values)), record.maxcv.argmin(axis=1)]
        values = np.where(values < np.inf, values, plan.problem.sign * least_violating)
    return np.where(values < np.inf, plan.problem.sign * values, np.nan)


def _recordings(batch: Batch, chains: ChainView) -> dict[str, Record]:
    """Build the records of the run. `progress` gets a last sample, of the current state."""
    plan, snapshot, count = batch.plan, batch.driver.snapshot(with_fields=False), len(batch.cells)
    by_cell, sign = snapshot.by_cell, plan.problem.sign
    if (by_cell.evaluations != by_cell.sampled_evaluations).any():
        sampled = [chains.read(name) for name in SAMPLED_FIELDS]
        sample = Sample.of(np.stack(sampled[:SAMPLED_REALS]), np.stack(sampled[SAMPLED_REALS:]))
        sample = sample._replace(evaluations=by_cell.evaluations)
        by_cell.samples.append(sample.table(np.arange(count), by_cell.step - 1))
    paths = _no_paths(plan, count) if snapshot.paths is None else snapshot.paths
    return {
        "history": recording.history(paths, snapshot.strides, sign),
        "progress": recording.progress(recording.one_table(by_cell.samples), sign, count),
        "attainment": plan.ranking.attainment(by_cell.rankings, sign, count),
    }


def blank(plan: Plan, earlier: Result | None = None) -> Result:
    """A placeholder result, filled with NaN or with the best points of an `earlier` search.

    To stay small, it has one chain for each cell.
    """
    problem = plan.problem
    count, size = problem.sweep.cells, problem.size
    points, values = np.full((count, 1, size), np.nan), np.full((count, 1), np.nan)
    zeros = np.zeros((count, 1), np.int64)
    violations = values if problem.constraints else None
    result = _result(
        plan,
        range(count),
        np.full(count, Status.RUNNING),
        {},
        None,
        x=points[:, 0],
        **dict.fromkeys(("fun", "tolerance"), values[:, 0]),
        **dict.fromkeys(("nit", "nfev", "hits"), zeros[:, 0]),
        on_bound=np.zeros((count, size), bool),
        maxcv=None if violations is None else violations[:, 0],
        chains=Chains(points, values, points, values, values, values, zeros, zeros, violations),
        history=recording.history(_no_paths(plan, count), zeros[:, 0] + 1, problem.sign),
        progress=recording.progress(recording.one_table([]), problem.sign, count),
    )
    if earlier is not None:
        result.update({name: earlier[name] for name in ("x", "fun", "maxcv", "nfev", "on_bound")})
    return result


def with_status(plan: Plan, result: Result, status: Status) -> Result:
    """Return `result` with every cell that is still running given `status` and its message."""
    if not np.any(is_running := result.status == Status.RUNNING):
        return result
    new = np.where(is_running, status, result.status)
    on_bound = np.reshape(result.on_bound, (new.size, -1))
    worded = messages(plan, new.ravel(), np.ravel(result.hits), {ON_BOUND: on_bound})
    message = np.where(is_running, worded.reshape(new.shape), result.message)
    return Result(**{**result, "status": new, "message": message})


def _no_paths(plan: Plan, cell_count: int) -> np.ndarray:
    cells, recorded, _, columns = plan.path_shape(cell_count, range(plan.algorithm.chains))
    return np.zeros((cells, recorded, 0, columns))


def _result(
    plan: Plan,
    cells: range,
    status: np.ndarray,
    remarks: dict[Remark, np.ndarray],
    best: Best | None,
    **by_cell: Any,
) -> Result:
    """Assemble a `Result` from arrays and records whose first axis is the cell. Times are 0."""
    problem = plan.problem
    if len(cells) == problem.sweep.cells:
        axes = tuple(Axis(name, labels) for name, labels in problem.sweep.labels.items())
    else:
        axes = (part_axis(cells),)
    shape = tuple(map(len, axes))

    def shaped(item: Any) -> Any:
        if not isinstance(item, Record):
            return item.reshape((*shape, *item.shape[1:]))[()]
        swept = {name: shaped(array) for name, array, own in item.arrays() if array.ndim > len(own)}
        return dataclasses.replace(item, **swept)

    by_cell |= {
        "status": status,
        "success": stopping.is_success(plan.options, status),
        "message": messages(
            plan, status, by_cell["hits"], {ON_BOUND: by_cell["on_bound"]} | remarks, best
        ),
        "low": problem.box.low[cells.start : cells.stop],
        "high": problem.box.high[cells.start : cells.stop],
    }
    return Result(
        **{name: shaped(item) for name, item in by_cell.items() if item is not None},
        objective=plan.objective_name,
        names=problem.box.names,
        maximize=problem.sign < 0,
        backend=plan.backend.name,
        device=plan.device,
        traced=plan.objective.is_traced,
        seed=plan.seed,
        seconds=0.0,
        compile_seconds=0.0,
        settings=plan.settings(),
        axes=axes,
        radius=plan.algorithm.radius,
    )
