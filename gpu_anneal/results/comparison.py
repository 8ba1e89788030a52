"""One table for many runs: a row for each cell, with what differs between them as columns."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from gpu_anneal.problem import checks
from gpu_anneal.problem.discrete import space_from
from gpu_anneal.results.reading import load
from gpu_anneal.results.records import status_labels
from gpu_anneal.results.result import Result
from gpu_anneal.results.result_text import bounds_text
from gpu_anneal.results.settings import chosen_settings, swept_settings

if TYPE_CHECKING:
    from pandas import DataFrame

Run = str | PathLike[str] | Result

# The columns that say how a cell did. The last five need a target.
OUTCOMES = (
    *("fun", "status", "success", "nfev", "seconds", "hit_rate", "hit_rate_low", "hit_rate_high"),
    *("tts", "tts_low", "tts_high", "tts_steps", "tts_chains"),
)


def compare(runs: Iterable[Run] | Mapping[str, Run], target: Any = None) -> DataFrame:
    """Set runs side by side, over any functions, sizes, settings and seeds.

    Parameters
    ----------
    runs : sequence or dict of paths and results
        The runs. The keys of a dict are their names; otherwise a run is named by its path, or by
        its position.
    target : float, or sequence or dict of them, optional
        The value that counts as a hit. A sequence has one for each run, and a dict has one for
        each name of a run or of an objective. Without it, a hit is a cell's own best minimum.

    Returns
    -------
    pandas.DataFrame
        A row for each cell of each run. The first columns are `run`, the axes of any sweeps, and
        whatever else differs, such as `objective`, `variables`, `seed` or a setting. Then come
        `fun`, `status`, `success`, `nfev`, the whole run's `seconds`, and `hit_rate` with
        `hit_rate_low` and `hit_rate_high`. With a target, `tts`, `tts_low`, `tts_high`,
        `tts_steps` and `tts_chains` are the fields of `Result.time_to_solution`.

    Examples
    --------
    >>> from gpu_anneal import minimize
    >>> runs = [minimize(lambda x: (x**2).sum(), [(-1, 2)] * n, rng=1, chains=8) for n in (2, 3)]
    >>> compare(runs, target=1e-6)[["variables", "hit_rate"]]
       variables  hit_rate
    0          2       1.0
    1          3       1.0
    """
    import pandas as pd  # slow to import

    named = _named(runs)
    if _is_by_position(target) and len(target) != len(named):
        raise ValueError(f"target has {len(target)} values, but there are {len(named)} runs")
    conditions, outcomes, axes = [], [], {"run"}
    # One at a time, as the files together may not fit in memory.
    for position, (name, run) in enumerate(named):
        result = run if isinstance(run, Result) else load(run)
        own = _target_of(target, position, name, result)
        cells = range(np.size(result.fun))
        outcomes.append(pd.DataFrame(_outcomes(result, own), cells))
        shared = {"run": name, **_conditions(result, own)}
        swept = _swept(result, taken={*shared, *OUTCOMES})
        conditions.append(pd.DataFrame(shared | swept, cells))
        axes.update(swept)
    table = _stacked(conditions)
    kept = [name for name in table if name in axes or differs(table, name)]
    return table[kept].join(pd.concat(outcomes, ignore_index=True))


def differs(table: DataFrame, column: str) -> bool:
    """Whether a column's values differ. It is no difference that another method lacks a setting."""
    by_method = table.groupby("method") if "method" in table else [(None, table)]
    values = table[column].nunique()
    return values > 1 or any(rows[column].nunique(dropna=False) > 1 for _, rows in by_method)


def _stacked(parts: list[DataFrame]) -> DataFrame:
    """The rows of all parts. Whole numbers stay whole in a column that some parts lack."""
    import pandas as pd

    parts = [part.dropna(axis=1, how="all") for part in parts]
    table = pd.concat(parts, ignore_index=True)
    for name in table.columns[table.isna().any()]:
        if all(part[name].dtype.kind == "i" for part in parts if name in part):
            table[name] = table[name].astype("Int64")
    return table


def _named(runs: Any) -> list[tuple[str, Run]]:
    if isinstance(runs, str | PathLike | Result):
        runs = [runs]
    if isinstance(runs, Mapping):
        named = [(str(name), run) for name, run in runs.items()]
    else:
        named = [(str(k if isinstance(run, Result) else run), run) for k, run in enumerate(runs)]
    if not named:
        raise ValueError("There are no runs to compare")
    for _, run in named:
        if not isinstance(run, str | PathLike | Result):
            checks.refuse("Each run", run, "a result of gpu_anneal or its file", TypeError)
    return named


def _is_by_position(target: Any) -> bool:
    return np.iterable(target) and not isinstance(target, str | Mapping)


def _target_of(target: Any, position: int, name: str, result: Result) -> Any:
    if not isinstance(target, Mapping):
        return list(target)[position] if _is_by_position(target) else target
    by_name = {str(key): value for key, value in target.items()}
    if name not in by_name and result.objective not in by_name:
        raise ValueError(f"target has none for the run {name!r} or for {result.objective!r}")
    return by_name.get(name, by_name.get(result.objective))


def _conditions(result: Result, target: Any) -> dict[str, Any]:
    """The columns that say what was asked of all cells of a run."""
    settings = chosen_settings(result.settings)
    stop_at = settings.pop("target", None)
    return {
        "objective": result.objective or None,
        "maximize": result.maximize,
        "variables": len(result.names),
        "bounds": _bounds(result),
        "constrained": result.maxcv is not None,
        **{name: value for name, value in settings.items() if not isinstance(value, list)},
        "stop_at": stop_at,
        # As text, since a data frame would round a large one.
        "seed": str(result.seed),
        "backend": result.backend,
        "traced": result.traced,
        "target": None if target is None else np.broadcast_to(target, result.shape).ravel(),
    }


def _bounds(result: Result) -> str:
    """The bounds as text, which leaves out the number of variables if they all have the same."""
    if space := space_from(result.settings):
        return type(space).__name__
    if (result.low == result.low.flat[0]).all() and (result.high == result.high.flat[0]).all():
        return f"({result.low.flat[0]:.8g}, {result.high.flat[0]:.8g})"
    return bounds_text(result).replace("\n", " ")


def _swept(result: Result, taken: Collection[str]) -> dict[str, Any]:
    """The columns of a sweep: each cell's labels, and the settings that vary with them."""
    positions = [at.ravel() for at in np.indices(result.shape)]
    columns = {}
    for axis, at in zip(result.axes, positions, strict=True):
        # Swept bounds differ from cell to cell, so their labels take over that column.
        is_taken = axis.name in taken and axis.name != "bounds"
        columns[f"sweep.{axis.name}" if is_taken else axis.name] = axis.values[at]
    for setting, k in swept_settings(result.settings, result.axes).items():
        columns.setdefault(setting, np.array(result.settings[setting])[positions[k]])
    return columns


def _outcomes(result: Result, target: Any) -> dict[str, Any]:
    rate, status = result.hit_rate(target), status_labels(result.status)
    values = [result.fun, status, result.success, result.nfev, result.seconds]
    values += [rate.share, rate.low, rate.high]
    if target is not None:
        values += vars(result.time_to_solution(target)).values()
    by_cell = (np.broadcast_to(value, result.shape).ravel() for value in values)
    return dict(zip(OUTCOMES, by_cell, strict=False))
