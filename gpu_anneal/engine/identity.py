"""The identity of a call: what must be the same for it to resume the run in a file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from gpu_anneal.methods.base import Method
from gpu_anneal.objective.digest import DIGEST_PREFIX, digest, graph_digests
from gpu_anneal.problem.problem import Problem
from gpu_anneal.problem.sweep import Each
from gpu_anneal.results.result import Result

from .hardware import warn_user
from .options import Options
from .plan import Plan

# A value near zero may differ by this share of the value at the cell's first point.
_ROUNDING_OF_SCALE = 1e-12


def settings_identity(problem: Problem, method: Method, options: Options) -> dict[str, str]:
    """The settings that must match to resume a run, each as text or as a hash.

    The function and the time and evaluation limits are left out.

    They are keyed by their names in an error message. Every release must describe them alike.
    """
    functions = problem.constraints.functions if problem.constraints else ()
    shown = {
        "maximize": problem.sign < 0,
        "the number of variables": problem.size,
        "the space": problem.discrete,
        "the number of args": len(problem.args),
        "the shape of the sweep": problem.sweep.shape,
        "method": method.name,
        **vars(method),
        "target": options.target,
        "dtype": options.real.name,
        "record": options.record,
        "vectorized": options.vectorized,
    }
    digested: dict[str, Any] = {
        "the bounds": [problem.box.low, problem.box.high, problem.box.names],
        "integrality": problem.box.integer,
        "the constraints": [(each.lower, each.upper, each.args) for each in functions],
        "x0": problem.starts,
        "the order of the sweep's axes": list(problem.sweep.labels),
    }
    return {
        **{name: _text(value) for name, value in shown.items()},
        **{name: digest(value) for name, value in digested.items()},
    }


def choices_identity(seed: int | None, chains: int | None) -> dict[str, str]:
    """The seed and the number of chains as text. A call that leaves one open takes the file's."""
    named = {"the seed": seed, "chains": chains}
    return {name: str(value) for name, value in named.items() if value is not None}


def function_identity(plan: Plan) -> dict[str, str]:
    """Hashes of the user's functions and data, comparable only within one package version."""
    graphs = plan.algorithm.traced_settings()
    return {
        "traced": str(plan.objective.is_traced),
        **plan.objective.fingerprint(),
        **{f"the {name}": digest(graph_digests([graph])) for name, graph in graphs.items()},
    }


def _text(value: Any) -> str:
    if callable(value):
        # Its `repr` holds an address, which differs in every process.
        return getattr(value, "__qualname__", type(value).__qualname__)
    if isinstance(value, Each) and value.holds_choices:
        return f"Each([{', '.join(map(_text, value.items))}])"
    return digest(value) if isinstance(value, Each) else repr(value)


def differences(stored: Mapping[str, str], given: Mapping[str, str]) -> list[str]:
    """List the settings that differ between a file and this call, worded for an error message.

    Only entries that both have are compared.
    """
    found = []
    for name, old in stored.items():
        if (new := given.get(name, old)) != old:
            found.append(
                name if DIGEST_PREFIX in old + new else f"{name} ({old} there, {new} here)"
            )
    return found


def refuse_to_resume(path: Path, found: Sequence[str]) -> NoReturn:
    """Raise the error for a file that has these `differences`."""
    raise ValueError(
        f"Cannot resume {path}, as its run differs from this one in "
        f"{'; '.join(found)}. Restore that, choose another name, or overwrite the file"
    )


def refuse_saved_result(path: Path) -> NoReturn:
    """Raise the error for a file that has no identity to compare."""
    raise ValueError(
        f"Cannot resume {path}: it was saved from a result, so it does not say what was "
        "minimised. Choose another name, or overwrite it"
    )


def value_differences(plan: Plan, stored: Result, with_starts: bool) -> list[str]:
    """Detect a changed objective by re-evaluating it at the points stored in a result.

    Checks each cell's best point, and its first point if `with_starts`. Returns a description of
    the first mismatch, or an empty list.
    """
    count, size = plan.problem.sweep.cells, plan.problem.size
    pairs, scales = [(stored.x, stored.fun)], np.zeros(count)
    # At a start, a solver may fail, and the value is only as good as its tolerance.
    if with_starts and not plan.objective.has_solver and stored.history.fun.size:
        pairs.append((stored.history.x[..., 0, 0, :], stored.history.fun[..., 0, 0]))
        scales = np.nan_to_num(abs(np.ravel(pairs[-1][1])), posinf=0)
    relative = plan.algorithm.task.space.epsilon**0.5
    for x, fun in pairs:
        cells = np.flatnonzero(np.isfinite(fun))
        if not len(cells):
            continue
        points, old = np.reshape(x, (count, size))[cells], np.ravel(fun)[cells]
        new = plan.true_values(points, cells)
        agree = abs(new - old) <= relative * abs(old) + _ROUNDING_OF_SCALE * scales[cells]
        if agree.all():
            continue
        k = agree.argmin()
        if not np.array_equal(plan.true_values(points[[k]], cells[[k]]), new[[k]], equal_nan=True):
            warn_user("The objective is noisy, so resuming cannot check that it is the same.")
            return []
        place = f"at x = {points[k].tolist()}" + (f" in cell {cells[k]}" if count > 1 else "")
        return [f"the objective or its data ({place}: {old[k]} there, {new[k]} here)"]
    return []
