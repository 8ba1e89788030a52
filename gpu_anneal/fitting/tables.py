"""An x that is a table: a dict or a data frame, from which the model takes the columns it needs."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np


def columns_of(x: Any, points: int) -> dict[Any, np.ndarray]:
    """The items of x that have a value for each point. Unless it is a table, there are none."""
    if not (isinstance(x, Mapping) or hasattr(x, "iloc")):
        return {}
    sequences = {
        name: item
        for name, item in x.items()
        if isinstance(item, list | tuple) or getattr(item, "shape", None)
    }
    return {name: np.asarray(item) for name, item in sequences.items() if len(item) == points}


def with_rows(table: Any, keep: np.ndarray) -> Any:
    """A table without the rows that a mask leaves out."""
    if not isinstance(table, Mapping):
        return table.iloc[keep]
    return {**table, **{name: each[keep] for name, each in columns_of(table, len(keep)).items()}}


def harmful_gaps(x: Any, points: int, model: Callable[[Any], Any]) -> dict[str, np.ndarray]:
    """For each column of x in which a NaN makes the model NaN, a mask of its NaNs.

    A table often has gaps in columns that the model does not use, and those do no harm.
    """
    reals = {name: each for name, each in columns_of(x, points).items() if each.dtype.kind == "f"}
    gaps = {name: np.isnan(each).reshape(points, -1).any(axis=1) for name, each in reals.items()}
    if not any(mask.any() for mask in gaps.values()):
        return {}
    with np.errstate(all="ignore"):
        is_lost = np.isnan(np.ravel(model(x)))
    if len(is_lost) != points:
        return {}
    return {f"x[{name!r}]": mask for name, mask in gaps.items() if is_lost[mask].all()}
