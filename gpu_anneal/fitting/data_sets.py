"""The data of a fit, checked: one data set, or one for each position of a sweep's axis."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpu_anneal.problem.sweep import Each, Sweep

from . import tables
from .correlation import split_covariance

# The name of the axis of data sets, unless an `Each` gives one.
_AXIS_NAME = "dataset"


class XLayout(Enum):
    """How an array holds the independent variables of each point."""

    ONE = auto()  # in the shape of y
    ROWS = auto()  # (variable, point)
    COLUMNS = auto()  # (point, variable)

    @classmethod
    def of(cls, x_shape: tuple[int, ...], points: int) -> XLayout | None:
        """The layout of an array for so many points; `None` if it has no value for each."""
        if math.prod(x_shape) == points and (len(x_shape) < 2 or 1 not in x_shape):
            return cls.ONE
        if len(x_shape) > 1 and math.prod(x_shape[1:]) == points:
            return cls.ROWS
        return cls.COLUMNS if len(x_shape) == 2 and x_shape[0] == points else None

    def to_rows(self, x: np.ndarray) -> np.ndarray:
        """One data set's x as (variable, point)."""
        if self is XLayout.COLUMNS:
            return x.T
        return x.reshape(1 if self is XLayout.ONE else len(x), -1)

    def from_rows(self, x: np.ndarray) -> np.ndarray:
        """The inverse of `to_rows`, for a flat y. Axes between the two of `x` come first."""
        if self is XLayout.ONE:
            return x[0]
        return np.moveaxis(x, 0, -1 if self is XLayout.COLUMNS else -2)


@dataclass(frozen=True)
class DataSets:
    """The points of all data sets, one after another. `counts` has their number in each.

    `x` is (variable, point). It and `layout` are `None` if x has no value for each point, which
    only the model can then interpret. `as_given` is (x, y, sigma) in the user's shapes, with a
    first axis for the data sets where they are `Each`; it is `None` if the points must be laid out
    anew. `axis` stands for the data sets in a sweep. Any `correlations` hold in each data set.
    """

    x: np.ndarray | None
    y: np.ndarray
    sigma: np.ndarray | None
    counts: np.ndarray
    layout: XLayout | None
    as_given: tuple[Any, Any, Any] | None
    axis: Each | None
    correlations: np.ndarray | None = None

    @cached_property
    def starts(self) -> np.ndarray:
        return self.counts.cumsum() - self.counts

    @property
    def has_complex_x(self) -> bool:
        x = self.x if self.as_given is None else self.as_given[0]
        values = x.items if isinstance(x, Each) else x
        return isinstance(values, np.ndarray) and values.dtype.kind == "c"

    def positions(self, sets: np.ndarray) -> np.ndarray:
        """The positions of the points of some data sets, one after another."""
        counts = self.counts[sets]
        shifts = self.starts[sets] - (counts.cumsum() - counts)
        return np.arange(counts.sum()) + shifts.repeat(counts)

    def of_cells(self, sweep: Sweep) -> np.ndarray:
        """The number of the data set in each cell of a sweep."""
        return np.zeros(sweep.cells, int) if self.axis is None else sweep.rows(self.axis)

    def x_at(self, positions: np.ndarray) -> np.ndarray:
        """The x of some points, as the model takes it; or of each row of `positions`."""
        assert self.x is not None
        assert self.layout is not None
        return self.layout.from_rows(self.x[:, positions])

    def describe(self, position: int) -> str:
        """Where a point is, in words."""
        number = np.searchsorted(self.counts.cumsum(), position, side="right")
        return f"at index {position - self.starts[number]}{_in_set(self.axis, number)}"


class Source(NamedTuple):
    """Data sets as they were given, with the words to point at a fault in them.

    `names` has those of the rows of "x", "y" and "sigma". `place` says where a point came from.
    """

    sets: DataSets
    names: dict[str, list[str]]
    place: Callable[[int], str]


def from_arrays(x: Any, y: Any, sigma: Any) -> Source:
    """Pair the points of the arguments of `fit`, any of which may be an `Each`."""
    axis = _axis({"x": x, "y": y, "sigma": sigma})
    y, sigma = numeric("y", y), None if sigma is None else numeric("sigma", sigma)
    x = x if _is_opaque(x) else numeric("x", x)
    sigma, correlations = split_covariance(sigma, (y.items[0] if isinstance(y, Each) else y).shape)
    count = 1 if axis is None else len(axis.items)
    xs, ys, sigmas = (a.items if isinstance(a, Each) else [a] * count for a in (x, y, sigma))
    is_ragged = any(isinstance(each, Each) and each.is_ragged for each in (x, y, sigma))

    if is_ragged and correlations is not None:
        raise ValueError("Data sets of unequal length cannot share a covariance matrix")
    layout = None if _is_opaque(x) else _layout(xs, ys, axis, is_ragged)
    if is_ragged and layout is None:
        raise ValueError("Data sets of unequal length need an array x with values for each point")
    sets = DataSets(
        x=None if layout is None else np.hstack([layout.to_rows(each) for each in xs]),
        y=np.concatenate([each.ravel() for each in ys]),
        sigma=None if sigma is None else _flat_sigma(sigmas, ys, axis),
        counts=np.array([each.size for each in ys]),
        layout=layout,
        as_given=None if is_ragged else (x, y, sigma),
        axis=axis,
        correlations=correlations,
    )
    rows = [] if sets.x is None else [f"x[{k}]" for k in range(len(sets.x))]
    names = {"x": ["x"] if len(rows) == 1 else rows, "y": ["y"], "sigma": ["sigma"]}
    return Source(sets, names, sets.describe)


def without_nan(source: Source, omit: bool, model: Callable[[Any], Any]) -> DataSets:
    """Refuse values that cannot be fitted, or if `omit`, leave out the points that have NaN.

    `model` has some parameters bound to it. It shows which columns of a table x are used.
    """
    sets = source.sets
    if sets.sigma is not None and np.iscomplexobj(sets.sigma):
        raise TypeError("sigma must be real: it holds for both parts of a complex y")
    gaps = {}
    if sets.x is None and sets.as_given is not None:
        found = tables.harmful_gaps(sets.as_given[0], sets.counts[0], model)
        gaps = {name: np.tile(mask, len(sets.counts)) for name, mask in found.items()}
    for role, array in {"x": sets.x, "y": sets.y, "sigma": sets.sigma}.items():
        if array is None:
            continue
        for name, values in zip(source.names[role], np.atleast_2d(array), strict=True):
            gaps[name] = np.isnan(values)
            _refuse_any(np.isinf(values), f"{name} is infinite", source, "mend it, or make it NaN")
            if role == "sigma":
                remedy = "every point needs an uncertainty above 0"
                _refuse_any(values <= 0, f"{name} is 0 or less", source, remedy)
    if not omit:
        for name, mask in gaps.items():
            remedy = 'mend it, or leave such points out with nan_policy="omit"'
            _refuse_any(mask, f"{name} is NaN", source, remedy)
    is_missing = np.any(list(gaps.values()), axis=0)
    if is_missing.all():
        raise ValueError("There are no points to fit" + (": each has a NaN" if len(sets.y) else ""))
    return _only(sets, ~is_missing) if is_missing.any() else sets


def _refuse_any(is_faulty: np.ndarray, fault: str, source: Source, remedy: str) -> None:
    if count := np.count_nonzero(is_faulty):
        more = f", and at {count - 1:,} more" if count > 1 else ""
        raise ValueError(f"{fault} {source.place(int(is_faulty.argmax()))}{more}: {remedy}")


def _only(sets: DataSets, keep: np.ndarray) -> DataSets:
    numbers = np.arange(len(sets.counts)).repeat(sets.counts)
    y, sigma = sets.y[keep], None if sets.sigma is None else sets.sigma[keep]
    counts = np.bincount(numbers[keep], minlength=len(sets.counts))
    kept = replace(sets, y=y, sigma=sigma, counts=counts)
    if sets.correlations is not None:
        if sets.axis is not None:
            raise ValueError('nan_policy="omit" takes a covariance matrix only with one data set')
        kept = replace(kept, correlations=sets.correlations[np.ix_(keep, keep)])
    if sets.x is not None:
        return replace(kept, x=sets.x[:, keep], as_given=None)
    assert sets.as_given is not None
    if sets.axis is not None or not tables.columns_of(sets.as_given[0], len(keep)):
        raise ValueError('nan_policy="omit" needs an array x with values for each point of y')
    return replace(kept, as_given=(tables.with_rows(sets.as_given[0], keep), y, sigma))


def _axis(arguments: Mapping[str, Any]) -> Each | None:
    """The one axis along which those of the arguments move that are `Each`."""
    swept = [each for each in arguments.values() if isinstance(each, Each)]
    if not swept:
        return None
    name, *others = dict.fromkeys(each.name for each in swept if each.name) or [_AXIS_NAME]
    if others:
        raise ValueError(f"x, y and sigma need one name, not {name!r} and {others[0]!r}")
    numbered = [Each(np.arange(len(each.items)), name, each.labels) for each in swept]
    labels = Sweep((name, each) for each in numbered).labels[name]
    return Each(np.arange(len(labels)), name, labels)


def _is_opaque(x: Any) -> bool:
    """Whether x is something other than an array of numbers, and so goes to the model as it is."""
    if isinstance(x, list | tuple):
        return len({() if np.isscalar(item) else np.shape(item) for item in x}) > 1
    return hasattr(x, "columns") or not (
        isinstance(x, Each | range | str) or hasattr(x, "__array__")
    )


def numeric(name: str, values: Any) -> Any:
    """An array, or an `Each` of arrays, in double precision. What is masked or `None` is NaN."""
    if isinstance(values, Each):
        items = [numeric(name, a) for a in values.items] if values.is_ragged else None
        return Each(items or numeric(name, values.items))
    try:
        array = values if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
        if array.dtype == object and not any(isinstance(item, str) for item in array.flat):
            array = array.astype(float)
    except (TypeError, ValueError):
        array = np.array(None)
    if array.dtype.kind not in "biufc" or values is None:
        hint = "; wrap several data sets in Each" if isinstance(values, list | dict) else ""
        if array.dtype.kind in "mM":
            hint = "; convert times, as in (t - t[0]) / np.timedelta64(1, 's')"
        elif isinstance(values, str):
            hint = "; for the name of a column, give data= too"
        raise TypeError(f"{name} must be an array of numbers, not {reprlib.repr(values)}{hint}")
    return np.ma.filled(array.astype(complex if array.dtype.kind == "c" else float), np.nan)


def _layout(xs: Any, ys: Any, axis: Each | None, is_ragged: bool) -> XLayout | None:
    """The layout that the x of all data sets have. Only those of one shape may have none."""
    longest = max(range(len(ys)), key=lambda number: ys[number].size) if is_ragged else 0
    x, y = xs[longest], ys[longest]
    layout = XLayout.ONE if x.shape == y.shape else XLayout.of(x.shape, y.size)
    if is_ragged:
        variables = layout and len(layout.to_rows(x))
        for number, (x, y) in enumerate(zip(xs, ys, strict=True)):
            fits = layout and x.size == variables * y.size and layout.to_rows(x).shape[1] == y.size
            if not fits:
                raise ValueError(
                    f"x has the shape {x.shape} and y {y.shape}{_in_set(axis, number)}: "
                    "x needs values for each point of y, laid out alike in all data sets"
                )
    return layout


def _flat_sigma(sigmas: Any, ys: Any, axis: Each | None) -> np.ndarray:
    flat = []
    for number, (sigma, y) in enumerate(zip(sigmas, ys, strict=True)):
        if sigma.size != 1 and sigma.squeeze().shape != y.squeeze().shape:
            raise ValueError(
                f"sigma has the shape {sigma.shape} and y {y.shape}{_in_set(axis, number)}: "
                "give one standard deviation for each point, one for all, or one covariance matrix"
            )
        flat.append(sigma.ravel().repeat(y.size if sigma.size == 1 else 1))
    return np.concatenate(flat)


def _in_set(axis: Each | None, number: Any) -> str:
    if axis is None or axis.labels is None:
        return ""
    return f" of {axis.name} {axis.labels[number].item()!r}"
