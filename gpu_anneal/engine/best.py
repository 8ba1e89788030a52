"""The point that is reported, valued by the user's own function."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from gpu_anneal.graph.interpreter import evaluate
from gpu_anneal.problem.problem import Problem
from gpu_anneal.status import FEASIBLE
from gpu_anneal.tracing import Traced, Untraceable, call_objective

from .evaluator import largest_violations

_MOST_CANDIDATES = 32


class Candidates(NamedTuple):
    """The best point of each chain, as (cell, chain, ...). `usable` means feasible and not NaN."""

    cells: range
    points: np.ndarray
    values: np.ndarray
    usable: np.ndarray
    violations: np.ndarray | None


class Best(NamedTuple):
    """By cell, in the sign that is minimised."""

    x: np.ndarray
    value: np.ndarray
    usable: np.ndarray
    maxcv: np.ndarray | None


def choose_best(
    problem: Problem, traced: Traced | None, candidates: Candidates, scales: np.ndarray
) -> Best:
    """With `traced`, the user's functions have the last word. `scales` are typical changes of f."""
    cells, points, values, usable, violations = candidates
    ranks, every = np.where(usable, values, np.inf), np.arange(len(cells))
    if traced is None:
        leaders, best = ranks.argmin(axis=1), ranks.min(axis=1)
    else:
        leaders, best = _confirm(problem, traced, cells, points, ranks, scales)
    found = best < np.inf
    if violations is None:
        return Best(points[every, leaders], best, found, None)
    leaders = np.where(found, leaders, violations.argmin(axis=1))
    x, maxcv = points[every, leaders], violations[every, leaders]
    maxcv = maxcv if traced is None else _confirmed_violations(problem, x, maxcv)
    return Best(x, np.where(found, best, values[every, leaders]), found, maxcv)


def _confirm(
    problem: Problem,
    traced: Traced,
    cells: range,
    points: np.ndarray,
    values: np.ndarray,
    scales: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """By cell, the best chain and its true value, in the sign that is minimised."""
    leaders, claimed = values.argmin(axis=1), values.min(axis=1)
    best = claimed.copy()
    for k in np.flatnonzero(claimed < np.inf).tolist():
        best[k] = _true_value(problem, cells[k], points[k, leaders[k]])
    for k in np.flatnonzero(~_agree(best, claimed, scales)).tolist():
        leaders[k], best[k] = _runner_up(problem, traced, cells[k], points[k], values[k], scales[k])
    return leaders, best


def _confirmed_violations(problem: Problem, points: np.ndarray, claimed: np.ndarray) -> np.ndarray:
    """By cell, the largest violation at its point, by the user's own functions."""
    true = largest_violations(problem, points)
    for k in np.flatnonzero((claimed <= FEASIBLE) & (true > 100 * FEASIBLE))[:1]:
        raise Untraceable(
            f"constraints whose graph holds at x = {points[k].tolist()}, "
            f"where they are violated by {true[k]}",
            "pass trace=False",
        )
    return true


def _true_value(problem: Problem, cell: int, point: np.ndarray) -> float:
    value = problem.sign * call_objective(problem.func, point, problem.args_at(cell))
    return math.inf if math.isnan(value) else value


def _agree(true: Any, claimed: Any, scale: Any) -> Any:
    with np.errstate(invalid="ignore"):
        allowed = 1e-6 * np.abs(true) + 1e-9 * scale
        return (true == claimed) | ((np.abs(true - claimed) <= allowed) & (allowed < np.inf))


def _runner_up(
    problem: Problem,
    traced: Traced,
    cell: int,
    points: np.ndarray,
    values: np.ndarray,
    scale: float,
) -> tuple[int, float]:
    """The best of a cell's chains, if the function does not bear out the first.

    Beside a cliff, rounding can put the kernel and the function on different sides, so the next
    best chains are tried too. If the graph is wrong about them all, it is a mistranslation.
    """
    true: dict[int, float] = {}
    for chain in np.argsort(values, kind="stable")[:_MOST_CANDIDATES].tolist():
        true[chain] = _true_value(problem, cell, points[chain])
        if _agree(true[chain], values[chain], scale):
            break
    else:
        batch = {traced.point: points[list(true)].T}
        (exact,) = evaluate([traced.value], batch, np.full(len(true), cell))
        claimed = np.fmin(problem.sign * exact, np.inf)
        if not _agree(np.array(list(true.values())), claimed, scale).any():
            chain = next(iter(true))
            raise Untraceable(
                f"a function whose graph gives {exact[0]} at x = {points[chain].tolist()}, "
                f"where it gives {problem.sign * true[chain]} itself",
                "pass trace=False",
            )
    return min(true.items(), key=lambda item: item[1])
