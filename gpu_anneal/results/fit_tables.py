"""The columns of the two tables that only a fit has: its parameters, and its data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpu_anneal.results.records import Integers, status_labels

if TYPE_CHECKING:
    from gpu_anneal.results.result import Result

# Headings, each with an array that broadcasts to the rows of the table.
Columns = list[tuple[str, NDArray[Any]]]


def sweep_columns(result: Result, positions: Sequence[Integers]) -> Columns:
    """Return the columns that begin every table: the labels of some positions along each axis."""
    pairs = zip(result.axes, positions, strict=False)
    return [(f"sweep.{axis.name}", np.asarray(axis.values)[at]) for axis, at in pairs]


def marks(fit: Result) -> NDArray[np.str_]:
    """Return for each parameter why it has no ordinary standard error, or else ""."""
    has_value = np.isfinite(fit.fun)[..., None]
    reasons = {
        "fixed": fit.low == fit.high,
        "not fitted": ~has_value,
        "on a bound": fit.on_bound,
        "undetermined": fit.undetermined,
        "too few points": np.isinf(fit.stderr) & (np.asarray(fit.dof) <= 0)[..., None],
        "no error estimate": ~np.isfinite(fit.stderr),
    }
    return np.select(list(reasons.values()), list(reasons), "")


def notes(fit: Result) -> NDArray[np.str_]:
    """Return for each cell its `marks` in a line, such as "a, b: undetermined"."""
    by_cell = marks(fit).reshape(-1, len(fit.names))
    by_cell[np.isin(by_cell, ("fixed", "not fitted"))] = ""  # the bounds and the status say so
    patterns, cells = np.unique(by_cell, axis=0, return_inverse=True)
    lines = [
        "; ".join(
            f"{', '.join(compress(fit.names, row == mark))}: {mark}"
            for mark in dict.fromkeys(row[row != ""])
        )
        for row in patterns
    ]
    return np.where(fit.points, np.array(lines)[cells].reshape(fit.shape), "no data")


def _params(fit: Result) -> Columns:
    of_cell = {name: np.asarray(fit[name]) for name in ("fun", "points", "dof", "success")}
    of_cell["status"] = status_labels(fit.status)
    of_cell["note"] = notes(fit)
    columns = sweep_columns(fit, np.indices(fit.shape, sparse=True))
    for variable, name in enumerate(fit.names):
        # Any other name could clash with a heading, or be a formula to a spreadsheet.
        heading = name if name.isidentifier() and name not in of_cell else f"x.{name}"
        columns.append((heading, fit.x[..., variable]))
        columns.append((f"stderr.{name}", fit.stderr[..., variable]))
    return columns + list(of_cell.items())


def _data(fit: Result) -> Columns:
    cells = np.arange(np.size(fit.points)).repeat(np.ravel(fit.points))
    columns = sweep_columns(fit, np.unravel_index(cells, fit.shape or (1,)))
    if fit.data.x is not None:
        headings = (name if name == "x" else f"x.{name}" for name in fit.settings["predictors"])
        columns += zip(headings, fit.data.x, strict=True)
    for name in ("y", "sigma", "fitted", "residual"):
        if np.iscomplexobj(values := getattr(fit.data, name)):
            columns += [(f"{name}.real", values.real), (f"{name}.imag", values.imag)]
        elif values is not None:
            columns.append((name, values))
    return columns


FIT_TABLES: dict[str, Callable[[Result], Columns]] = {"params": _params, "data": _data}
