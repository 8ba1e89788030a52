"""Whether a file belongs to the run that asks to resume it."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from gpu_anneal.backends import Backend, on_host
from gpu_anneal.graph.loops import Body
from gpu_anneal.graph.node import Data, Node, in_order
from gpu_anneal.methods.task import Task
from gpu_anneal.problem.sweep import Each
from gpu_anneal.results.result import Result
from gpu_anneal.status import FEASIBLE

from .evaluator import Evaluator, largest_violations
from .hardware import warn_user
from .plan import Plan, Request

# A digest tells that two things differ, but is nothing to show.
_DIGEST = "sha256:"


def identity(request: Request) -> dict[str, str]:
    """Everything that decides the result, apart from the limits and the `Choices`."""
    problem, options = request.problem, request.options
    shown = {
        "maximize": problem.sign < 0,
        "the number of variables": problem.size,
        "the shape of the sweep": problem.sweep.shape,
        "method": request.method.name,
        **vars(request.method),
        "target": options.target,
        "dtype": options.real.name,
        "record": options.record,
        "vectorized": options.vectorized,
        "traced": request.traced is not None,
    }
    hashed: dict[str, Any] = {
        "the bounds": [problem.box.low, problem.box.high, problem.box.names],
        "integrality": problem.box.integer,
        "the constraints": [(each.lower, each.upper, each.args) for each in problem.constraints],
        "x0": problem.starts,
        "the order of the sweep's axes": [axis.name for axis in problem.sweep.axes],
        # A black box may keep a log or a cache in a list or a dict among its arguments.
        **{
            f"args[{k}]": item
            for k, item in enumerate(problem.args)
            if not isinstance(item, list | dict)
        },
    }
    if request.traced is not None:
        data: list[Any] = []
        hashed["the objective"] = _structure(request.traced.roots, data)
        hashed["the objective's data"] = data
    return {
        **{name: _text(value) for name, value in shown.items()},
        **{name: _digest(value) for name, value in hashed.items()},
    }


def _text(value: Any) -> str:
    if callable(value):
        # Its `repr` holds an address, which differs in every process.
        return getattr(value, "__qualname__", type(value).__qualname__)
    return _digest(value) if isinstance(value, Each) else repr(value)


def differences(stored: Mapping[str, str], given: Mapping[str, str]) -> list[str]:
    found = []
    for name in {**stored, **given}:
        old, new = stored.get(name), given.get(name)
        if old is None or new is None:
            # Another method has other settings, and a black box no graph: that is named already.
            found += [name] if name.startswith("args[") else []
        elif old != new:
            found.append(name if _DIGEST in old + new else f"{name} ({old} there, {new} here)")
    return found


def _structure(roots: Sequence[Node], data: list[Any], inputs: Sequence[Node] = ()) -> str:
    """The graph as text. Its arrays are added to `data`."""
    numbers = {node: k for k, node in enumerate(in_order([*inputs, *roots]))}
    lines: list[Any] = [[numbers[root] for root in roots]]
    for node in numbers:
        arg = None if node.op == "symbol" else node.arg
        if isinstance(arg, Data):
            data.append((arg.values, arg.rows))
            arg = None
        elif isinstance(arg, Body):
            symbols = [*arg.carries, *arg.rows, *arg.captures]
            arg = arg.length, _structure([*arg.updated, *arg.emitted], data, symbols)
        lines.append((node.op, node.kind.value, node.shape, arg, *map(numbers.get, node.sources)))
    return repr(lines)


def _digest(value: Any) -> str:
    """Of numbers and text, however nested. Other objects cannot be compared, and count as equal."""
    found, pending = hashlib.sha256(), [value]
    while pending:
        item = pending.pop()
        if isinstance(item, Each):
            pending.append(item.values)
        elif isinstance(item, tuple | list):
            pending += item
        elif isinstance(item, str):
            found.update(item.encode(errors="replace") + b"\0")
        elif isinstance(item, np.ndarray | np.generic | float | int):
            array = np.asarray(item)
            if array.dtype.kind in "biufc":
                found.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return _DIGEST + found.hexdigest()


def black_box_differences(plan: Plan, stored: Result) -> list[str]:
    """Call the objective again at a few points of the file: some best ones and some starts."""
    size, history, count = plan.job.problem.size, stored.history, plan.job.problem.sweep.cells
    pairs = [(stored.x, stored.fun)]
    task = plan.job.rule.task
    if task.problem.constraints and np.isfinite(maxcv := np.ravel(stored.maxcv)[0]):
        (now,) = largest_violations(
            task.problem, np.reshape(stored.x, (count, size))[:1], task.vectorized
        )
        if not math.isclose(now, maxcv, rel_tol=1e-6, abs_tol=FEASIBLE):
            return [f"the constraints (violated at x by {maxcv} there, by {now} here)"]
    # With constraints, the history's values include the penalty.
    if history.fun.size and not task.problem.constraints:
        pairs.append((history.x[..., 0, 0, :], history.fun[..., 0, 0]))
    tolerance = float(np.finfo(plan.job.rule.task.real).eps) ** 0.5
    for points, values in ((np.reshape(x, (count, size)), np.ravel(fun)) for x, fun in pairs):
        known = np.flatnonzero(np.isfinite(values))
        for cell in {*known[:1].tolist(), *known[-1:].tolist()}:
            ask = partial(_value_at, plan.job.rule.task, plan.job.backend, points[cell], cell)
            value = plan.workers.ask(ask)
            if math.isclose(value, values[cell], rel_tol=tolerance):
                continue
            if not np.array_equal(plan.workers.ask(ask), value, equal_nan=True):
                warn_user("The objective is noisy, so resuming cannot check that it is the same.")
                return []
            return [
                f"the objective or its data (at x = {points[cell].tolist()}: "
                f"{values[cell]} there, {value} here)"
            ]
    return []


def _value_at(task: Task, backend: Backend, point: np.ndarray, cell: int) -> float:
    with backend.selected():
        evaluator = Evaluator(task, backend.xp)
        points = evaluator.xp.asarray(point[None, None])
        return on_host(evaluator.values_at(points, np.array([cell]))[0]).item()
