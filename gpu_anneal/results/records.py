"""The arrays that make up a result, grouped into records.

Each array is annotated with the names of its dimensions, which the HDF5 file and the CSV tables
use. In a sweep, an array has the sweep's axes in front of those, unless all cells share it.
"""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpu_anneal.status import Status

Floats = NDArray[np.floating]
Integers = NDArray[np.integer]

# The fields of a result that each cell of a sweep has for itself, with their dimensions in a cell.
CELL_FIELDS: dict[str, tuple[str, ...]] = {
    "x": ("variable",),
    "fun": (),
    "success": (),
    "status": (),
    "message": (),
    "nit": (),
    "nfev": (),
    "hits": (),
    "tolerance": (),
    "low": ("variable",),
    "high": ("variable",),
    "on_bound": ("variable",),
    "maxcv": (),
}


def status_labels(status: ArrayLike) -> NDArray[np.str_]:
    """Return the `Status.label` of each cell."""
    return np.array([each.label for each in Status])[np.asarray(status)]


class NamedArray(NamedTuple):
    """An array with its name, and the names of the dimensions that it has in one cell."""

    name: str
    values: NDArray[Any]
    dimensions: tuple[str, ...]

    @property
    def is_swept(self) -> bool:
        """Whether the axes of a sweep come before its `dimensions`."""
        return self.values.ndim > len(self.dimensions)


@dataclass(frozen=True, repr=False, eq=False)
class Record:
    """The base class of a group of arrays with named dimensions."""

    def arrays(self) -> Iterator[NamedArray]:
        """Yield each field that is not None, as an array with its name and dimensions."""
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is not None:
                _, dimensions = get_args(field.type)
                yield NamedArray(field.name, np.asarray(value), tuple(dimensions.split()))

    def cell(self, index: tuple[int, ...]) -> Self:
        """Return the record of one cell of a sweep."""
        of_cell = {array.name: array.values[index] for array in self.arrays() if array.is_swept}
        return dataclasses.replace(self, **of_cell)

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name}: {values.shape}" for name, values, _ in self.arrays())
        return f"{type(self).__name__}({shapes})"


@dataclass(frozen=True, repr=False, eq=False)
class Chains(Record):
    """The final state of every chain.

    Attributes
    ----------
    x : ndarray, shape (chain, variable)
        The best point that the chain saw.
    fun : ndarray, shape (chain,)
        The objective's value at `x`.
    last_x : ndarray, shape (chain, variable)
        The point at which the chain ended.
    last_fun : ndarray, shape (chain,)
        The objective's value at `last_x`.
    initial_temperature, temperature : ndarray, shape (chain,)
        The temperature at the start and at the end.
    rejections : ndarray, shape (chain,)
        The count of rejected proposals that triggers cooling.
    accepted : ndarray, shape (chain,)
        The number of accepted proposals.
    maxcv : ndarray of shape (chain,), or None
        The largest violation of a constraint at `x`. None without constraints.
    """

    x: Annotated[Floats, "chain variable"]
    fun: Annotated[Floats, "chain"]
    last_x: Annotated[Floats, "chain variable"]
    last_fun: Annotated[Floats, "chain"]
    initial_temperature: Annotated[Floats, "chain"]
    temperature: Annotated[Floats, "chain"]
    rejections: Annotated[Integers, "chain"]
    accepted: Annotated[Integers, "chain"]
    maxcv: Annotated[Floats | None, "chain"] = None


@dataclass(frozen=True, repr=False, eq=False)
class History(Record):
    """The paths of the recorded chains: each one's start and its accepted moves.

    Attributes
    ----------
    step : ndarray, shape (recorded_chain, move)
        The step at which the move was made.
    x : ndarray, shape (recorded_chain, move, variable)
        The point that the move reached.
    fun, temperature : ndarray, shape (recorded_chain, move)
        The objective's value and the chain's temperature there.
    length : ndarray, shape (recorded_chain,)
        The number of the chain's moves. The rest is padding: -1 in `step`, NaN elsewhere.
    stride : int
        1 if every accepted move is kept. Otherwise only the last in each `stride` steps is.
    """

    step: Annotated[Integers, "recorded_chain move"]
    x: Annotated[Floats, "recorded_chain move variable"]
    fun: Annotated[Floats, "recorded_chain move"]
    temperature: Annotated[Floats, "recorded_chain move"]
    length: Annotated[Integers, "recorded_chain"]
    stride: Annotated[int | Integers, ""] = 1


@dataclass(frozen=True, repr=False, eq=False)
class Progress(Record):
    """Statistics of all chains, sampled over the run.

    Where the cells of a sweep differ in their number of samples, the rest is padding: -1 in `step`
    and `nfev`, NaN elsewhere.

    Attributes
    ----------
    step, nfev : ndarray, shape (sample,)
        The steps and the evaluations made by the time of the sample.
    best : ndarray, shape (sample,)
        The best value so far.
    quantiles : ndarray, shape (sample, level)
        Quantiles of the chains' values.
    levels : ndarray, shape (level,)
        The levels of those quantiles, between 0 and 1.
    temperature : ndarray, shape (sample,)
        The temperature of a typical chain.
    acceptance : ndarray, shape (sample,)
        The share of proposals that were accepted since the sample before.
    """

    step: Annotated[Integers, "sample"]
    nfev: Annotated[Integers, "sample"]
    best: Annotated[Floats, "sample"]
    quantiles: Annotated[Floats, "sample level"]
    levels: Annotated[Floats, "level"]
    temperature: Annotated[Floats, "sample"]
    acceptance: Annotated[Floats, "sample"]


@dataclass(frozen=True, repr=False, eq=False)
class Attainment(Record):
    """The chains' best values so far, in order of rank, at some times during the run.

    A group of chains that cooperate has one value. Padding is -1 in `step` and `nfev`, NaN in
    `fun`, and 0 in `ranks`.

    Attributes
    ----------
    step, nfev : ndarray, shape (sample,)
        The steps and the evaluations made by the time of the sample.
    fun : ndarray, shape (sample, rank)
        The value that at least `ranks` chains had reached by then.
    ranks : ndarray, shape (rank,)
        The ranks that are kept, rising from 1. The highest is the number of chains ranked.
    """

    step: Annotated[Integers, "sample"]
    nfev: Annotated[Integers, "sample"]
    fun: Annotated[Floats, "sample rank"]
    ranks: Annotated[Integers, "rank"]

    @classmethod
    def empty(cls, shape: tuple[int, ...]) -> Self:
        """Return the record without samples, for a sweep of this shape."""
        counts = np.empty((*shape, 0), np.int64)
        return cls(counts, counts, np.empty((*shape, 0, 0)), counts)


@dataclass(frozen=True, repr=False, eq=False)
class Surface(Record):
    """The objective on a grid through the best point, over one variable or two.

    Attributes
    ----------
    variables : ndarray, shape (surface_variable,)
        The indices of the variables that vary. The others are as at the best point.
    fun : ndarray, shape (row, column)
        The objective's values. Over one variable there is one column.
    rows : ndarray, shape (row,)
        The first variable's value in each row.
    columns : ndarray of shape (column,), or None
        The second variable's value in each column. None over one variable.
    """

    variables: Annotated[Integers, "surface_variable"]
    fun: Annotated[Floats, "row column"]
    rows: Annotated[Floats, "row"]
    columns: Annotated[Floats | None, "column"] = None


# The fields of a result that are records. Each is a group in the HDF5 file.
RECORDS: dict[str, type[Record]] = {
    "chains": Chains,
    "history": History,
    "progress": Progress,
    "attainment": Attainment,
    "surface": Surface,
}
# Those that every result has. Only a plain run has a surface.
CELL_RECORDS = ("chains", "history", "progress", "attainment")


# The fields that a fit adds to those of a cell. They are the group "fit" in the HDF5 file.
FIT_FIELDS: dict[str, tuple[str, ...]] = {
    "stderr": ("variable",),
    "cov": ("variable", "other_variable"),
    "undetermined": ("variable",),
    "points": (),
    "dof": (),
}


def is_fit(result: Mapping[str, Any]) -> bool:
    """Return whether a result is a `Fit`, for the modules that lie below that class."""
    return FIT_FIELDS.keys() <= result.keys()


@dataclass(frozen=True, repr=False, eq=False)
class Points(Record):
    """The points that a fit used. In a sweep, those of all cells follow one another.

    A fit by `least_squares` has only `residual`.

    Attributes
    ----------
    residual : ndarray, shape (point,)
        `(y - fitted) / sigma`, or the values of the residual function.
    y, fitted : ndarray, shape (point,)
        The data, and the model's values at the best parameters.
    sigma : ndarray of shape (point,), or None
        The uncertainty of `y`, if it was given.
    x : ndarray of shape (predictor, point), or None
        The independent variables. None unless they have one real value for each point.
    """

    residual: Annotated[NDArray[np.inexact], "point"]
    y: Annotated[NDArray[np.inexact] | None, "point"] = None
    fitted: Annotated[NDArray[np.inexact] | None, "point"] = None
    sigma: Annotated[Floats | None, "point"] = None
    x: Annotated[Floats | None, "predictor point"] = None

    def between(self, start: int, end: int) -> Self:
        """Return the record of the points from `start` up to `end`."""
        return type(self)(**{name: values[..., start:end] for name, values, _ in self.arrays()})


@dataclass(frozen=True, repr=False, eq=False)
class Curve(Record):
    """A fitted model of one independent variable, on a fine grid over the range of the data.

    Attributes
    ----------
    x, y : ndarray, shape (curve_point,)
        The grid, and the model's values on it.
    """

    x: Annotated[Floats, "curve_point"]
    y: Annotated[NDArray[np.inexact], "curve_point"]


# The records that a fit adds.
FIT_RECORDS: dict[str, type[Record]] = {"data": Points, "curve": Curve}


@dataclass(frozen=True, eq=False)
class Axis:
    """One axis of a sweep.

    Attributes
    ----------
    name : str
        The name of what varies along the axis.
    values : ndarray
        A number or a text for each position.
    """

    name: str
    values: NDArray[Any]

    def __len__(self) -> int:
        return len(self.values)

    def position(self, label: str) -> int:
        """Return the position whose value has this text, or raise `IndexError`."""
        found = np.flatnonzero(self.values.astype(str) == label)
        if not len(found):
            raise IndexError(f"The axis {self.name!r} has no label {label!r}")
        return int(found[0])

    def label(self, position: int) -> str:
        """Return the value at `position` as short text."""
        value = self.values[position]
        return f"{value:.6g}" if isinstance(value, float | np.floating) else str(value)
