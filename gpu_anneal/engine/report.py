"""Builds the result of a wave from its search, finished or not."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from gpu_anneal.results.parts import part_axis
from gpu_anneal.results.records import Chains, Record
from gpu_anneal.results.result import Result
from gpu_anneal.status import Status

from .best import Best, Candidates, choose_best
from .paths import history
from .plan import Plan
from .samples import SAMPLED_FIELDS, Samples, Tally
from .search import Cells, Search
from .surface import surface
from .verdict import SUCCESSES, messages

_ON_BOUND = 1e-9
# The share of a typical change of the objective that its rounding must stay below.
_RESOLUTION = 0.01
_STOPPED_FROM_OUTSIDE = (Status.RUNNING, Status.INTERRUPTED, Status.FAILED)


def report(plan: Plan, search: Search, status: np.ndarray, final: bool) -> Result:
    """The whole result if the search has all cells, or else a part.

    Only a `final` report calls the objective.
    """
    problem, traced, rule = plan.request.problem, plan.request.traced, search.job.rule
    cells, sign = search.cells, problem.sign
    every = Cells(search, np.arange(len(cells)))
    low, high = (bound[cells.start : cells.stop] for bound in (problem.box.low, problem.box.high))

    def inside(points: np.ndarray) -> np.ndarray:
        """Single precision may have no number within a narrow range."""
        return points.clip(low[:, None], high[:, None], out=points)

    points, merits = inside(every.read("best_x")), every.read("best_fun")
    values = every.read("best_objective") if problem.constraints else merits
    violations = every.read("best_violation") if problem.constraints else None
    temperatures = every.read("initial_temperature")
    candidates = Candidates(cells, points, values, merits < np.inf, violations)
    scales = np.sort(temperatures)[:, rule.chains // 2]
    best = choose_best(problem, traced if final else None, candidates, scales)
    x, begun = best.x, search.books.tick > 0
    x[~begun], best.value[~begun] = np.nan, np.inf
    margin = _ON_BOUND * (high - low) + np.finfo(rule.task.real).eps * abs(x)
    on_bound = ((x - low <= margin) | (high - x <= margin)) & (low < high)
    hits, tolerance = rule.agreement(every)
    # Single precision may have been blind to differences that matter.
    blind = np.finfo(plan.job.rule.task.real).eps * abs(best.value) > _RESOLUTION * scales
    weak = (hits < rule.least_hits(every.cells)) | (
        blind & (plan.finish is not None) & (scales > 0)
    )
    status = np.where(begun, _borne_out(plan, status, best, weak, tolerance), status)

    shard = search.shard(with_fields=False)
    books = shard.books
    if (books.evaluations != books.sampled_evaluations).any():
        sampled = [search.field(name, every.within) for name in SAMPLED_FIELDS]
        tally = Tally.of(np.stack(sampled[:3]), np.stack(sampled[3:]))
        books.samples.add(every.within, books.tick - 1, tally)
    result = _result(
        plan,
        cells,
        status,
        x=x,
        fun=np.where(best.value < np.inf, sign * best.value, np.nan),
        nit=rule.steps_taken(every),
        nfev=books.evaluations,
        hits=hits,
        tolerance=tolerance,
        on_bound=on_bound,
        maxcv=best.maxcv,
        chains=Chains(
            x=points,
            fun=sign * values,
            last_x=inside(every.read("x")),
            last_fun=sign * every.read("fun"),
            initial_temperature=temperatures,
            temperature=every.read("temperature"),
            rejections=every.read("rejections"),
            accepted=every.read("accepted"),
            maxcv=violations,
        ),
        history=history(np.asarray(shard.paths), shard.strides, sign),
        progress=books.samples.progress(sign, len(cells)),
    )
    if final and traced is not None and not result.axes:
        result["surface"] = surface(traced, problem.box, x[0])
    return result


def _borne_out(
    plan: Plan, status: np.ndarray, best: Best, weak: np.ndarray, tolerance: np.ndarray
) -> np.ndarray:
    """The search's verdict, unless the reported point, in double precision, says otherwise."""
    doubted = (status == Status.EVIDENCE_MET) & weak
    if (target := plan.job.target) is not None:
        rounding = tolerance * (plan.job.rule.task.real == np.float64)
        missed = best.value > plan.job.problem.sign * target + rounding
        doubted |= (status == Status.TARGET_REACHED) & missed
    infeasible = best.maxcv is not None and best.maxcv > 0
    failure = np.where(infeasible, Status.INFEASIBLE, Status.NO_FINITE_VALUE)
    failed = ~best.usable & ~np.isin(status, _STOPPED_FROM_OUTSIDE)
    return np.select([failed, doubted], [failure, Status.UNCONFIRMED], status)


def blank(plan: Plan) -> Result:
    """The result before anything has run. To stay small, it has one chain for each cell."""
    problem = plan.request.problem
    count, size = problem.sweep.cells, problem.size
    points, values = np.full((count, 1, size), np.nan), np.full((count, 1), np.nan)
    zeros = np.zeros((count, 1), np.int64)
    violations = values if problem.constraints else None
    paths = np.zeros((count, plan.job.paths.recorded, 0, plan.job.paths.width))
    return _result(
        plan,
        range(count),
        np.full(count, Status.RUNNING),
        x=points[:, 0],
        **dict.fromkeys(("fun", "tolerance"), values[:, 0]),
        **dict.fromkeys(("nit", "nfev", "hits"), zeros[:, 0]),
        on_bound=np.zeros((count, size), bool),
        maxcv=None if violations is None else violations[:, 0],
        chains=Chains(points, values, points, values, values, values, zeros, zeros, violations),
        history=history(paths, zeros[:, 0] + 1, problem.sign),
        progress=Samples().progress(problem.sign, count),
    )


def with_status(plan: Plan, result: Result, status: Status) -> Result:
    """`result`, in which the cells that were left running have stopped."""
    if not np.any(running := result.status == Status.RUNNING):
        return result
    new = np.where(running, status, result.status)
    on_bound = np.reshape(result.on_bound, (new.size, -1))
    worded = _messages(plan, new.ravel(), np.ravel(result.hits), on_bound)
    return Result(**{**result, "status": new, "message": worded.reshape(new.shape)})


def _messages(plan: Plan, status: np.ndarray, hits: np.ndarray, on_bound: np.ndarray) -> np.ndarray:
    job = plan.job
    names, has_target = job.problem.box.names, job.target is not None
    chains = f"{job.rule.groups} {'chains' if job.rule.group == 1 else 'groups of chains'}"
    return messages(status, hits, on_bound, names, chains, has_target, plan.request.note)


def _result(plan: Plan, cells: range, status: np.ndarray, **by_cell: Any) -> Result:
    """From arrays and records that have the cell in front. The clock is the caller's to fill in."""
    problem = plan.request.problem
    axes = problem.sweep.axes if len(cells) == problem.sweep.cells else (part_axis(cells),)
    shape = tuple(map(len, axes))

    def shaped(item: Any) -> Any:
        if not isinstance(item, Record):
            return item.reshape((*shape, *item.shape[1:]))[()]
        swept = {name: shaped(array) for name, array, own in item.arrays() if array.ndim > len(own)}
        return dataclasses.replace(item, **swept)

    by_cell |= {
        "status": status,
        "success": (status[:, None] == np.array(SUCCESSES)).any(axis=1),
        "message": _messages(plan, status, by_cell["hits"], by_cell["on_bound"]),
        "low": problem.box.low[cells.start : cells.stop],
        "high": problem.box.high[cells.start : cells.stop],
    }
    return Result(
        **{name: shaped(item) for name, item in by_cell.items() if item is not None},
        names=problem.box.names,
        maximize=problem.sign < 0,
        backend=plan.job.backend.name,
        device=plan.device,
        traced=plan.request.traced is not None,
        seed=plan.job.seed,
        seconds=0.0,
        compile_seconds=0.0,
        settings=plan.settings(),
        axes=axes,
        radius=plan.job.rule.radius,
    )
