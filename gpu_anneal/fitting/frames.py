"""The data of a fit, taken from the columns of a data frame."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from gpu_anneal.problem import checks
from gpu_anneal.problem.sweep import Each

from .data_sets import DataSets, Source, XLayout, numeric

_MOST_LISTED = 20


def from_frame(data: Any, x: Any, y: Any, sigma: Any, by: Any, omit: bool) -> Source:
    """Take columns of a frame, with a data set for each label in the columns `by`.

    The data sets are in the order of their first rows.
    """
    frame = _frame(data)
    rows, counts, axis = np.arange(len(frame)), np.array([len(frame)]), None
    if by is not None:
        rows, counts, axis = _groups(frame, _listed(by), omit)

    def values(role: str, name: Any) -> np.ndarray:
        column = _column(frame, role, name)
        if column.dtype == object:  # NumPy cannot convert the NA of pandas
            column = column.where(column.notna(), np.nan)
        return numeric(f"The column {name!r}", column)[rows]

    sigmas: np.ndarray | None
    if isinstance(sigma, float | int) and sigma not in frame:
        sigmas, sigma = np.full(len(rows), float(sigma)), "sigma"
    else:
        sigmas = None if sigma is None else values("sigma", sigma)
    xs = np.array([values("x", name) for name in _listed(x)])
    layout = XLayout.ROWS if isinstance(x, list | tuple) else XLayout.ONE
    sets = DataSets(xs, values("y", y), sigmas, counts, layout, None, axis)
    names = {"x": list(map(str, _listed(x))), "y": [str(y)], "sigma": [str(sigma)]}
    return Source(sets, names, lambda position: _place(frame, rows[position]))


def _frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame | dict):
        return pd.DataFrame(data)
    if not hasattr(data, "columns"):
        checks.refuse("data", data, "a data frame or a dict of columns", TypeError)
    return pd.DataFrame({name: np.asarray(data[name]) for name in data.columns})


def _listed(names: Any) -> list[Any]:
    return list(names) if isinstance(names, list | tuple) else [names]


def _groups(frame: pd.DataFrame, by: list[Any], omit: bool) -> tuple[np.ndarray, np.ndarray, Each]:
    """The rows that have a label, sorted into data sets; the number in each; and their axis."""
    keys = [_column(frame, "by", name) for name in by]
    for name, key in zip(by, keys, strict=True):
        if not omit and key.isna().any():
            raise ValueError(
                f"{name} has no label {_place(frame, key.isna().argmax())}: give it one, or leave "
                'such rows out with nan_policy="omit"'
            )
    numbers = keys[0].groupby(keys, sort=False, observed=True).ngroup().to_numpy(float)
    rows = np.argsort(numbers, kind="stable")[: np.isfinite(numbers).sum()]
    if not len(rows):
        raise ValueError("There are no points to fit: no row has a label")
    counts = np.bincount(numbers[rows].astype(int))
    firsts = [key.iloc[rows[counts.cumsum() - counts]] for key in keys]
    labels = firsts[0]
    if len(by) > 1 or not pd.api.types.is_numeric_dtype(labels):
        labels = map(", ".join, zip(*(first.astype(str) for first in firsts), strict=True))
    return rows, counts, Each(np.arange(len(counts)), ", ".join(map(str, by)), labels)


def _column(frame: pd.DataFrame, role: str, name: Any) -> pd.Series:
    if not isinstance(name, Hashable) or isinstance(name, Each):
        checks.refuse(f"With data=, {role}", name, "the name of a column", TypeError)
    if name not in frame.columns and name is not None and name in frame.index.names:
        return pd.Series(frame.index.get_level_values(name), frame.index)
    if name not in frame.columns:
        names = list(map(str, frame.columns))
        raise ValueError(
            f"{role} is {name!r}, but the data have the columns {', '.join(names[:_MOST_LISTED])}"
            + (", ..." if len(names) > _MOST_LISTED else "")
            + checks.suggestion(name, names)
        )
    if frame[name].ndim > 1:
        raise ValueError(f"The data have several columns called {name!r}: rename all but one")
    return frame[name]


def _place(frame: pd.DataFrame, row: int) -> str:
    return f"in {frame.index.name or 'row'} {frame.index[row]}"
