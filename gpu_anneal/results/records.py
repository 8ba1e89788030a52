"""The parts of a result. Each array is annotated with its dimensions, which the HDF5 file repeats.

In a sweep an array has the sweep's axes in front of those dimensions, unless all cells share it.
"""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Self, get_args

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Integers = NDArray[np.integer]


@dataclass(frozen=True, repr=False, eq=False)
class Record:
    """Named arrays that can list themselves and give up one cell of a sweep."""

    def arrays(self) -> Iterator[tuple[str, NDArray[Any], tuple[str, ...]]]:
        """Yield the name, value and declared dimensions of each field that is present."""
        for spec in dataclasses.fields(self):
            value = getattr(self, spec.name)
            if value is not None:
                yield spec.name, np.asarray(value), tuple(get_args(spec.type)[1].split())

    def cell(self, index: tuple[int, ...]) -> Self:
        """Return the part that belongs to one cell of a sweep."""
        swept = {name: array[index] for name, array, own in self.arrays() if array.ndim > len(own)}
        return dataclasses.replace(self, **swept)

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name}: {array.shape}" for name, array, _ in self.arrays())
        return f"{type(self).__name__}({shapes})"


@dataclass(frozen=True, repr=False, eq=False)
class Chains(Record):
    """Where every chain ended. `x`, `fun` and `maxcv` describe the best point it saw."""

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
    """The start and the accepted points of the recorded chains.

    A chain's first `length` moves are real; the rest are padding, -1 in `step` and NaN elsewhere.
    With `stride` 1 every acceptance is kept, otherwise the last in each window of `stride` steps.
    """

    step: Annotated[Integers, "recorded_chain move"]
    x: Annotated[Floats, "recorded_chain move variable"]
    fun: Annotated[Floats, "recorded_chain move"]
    temperature: Annotated[Floats, "recorded_chain move"]
    length: Annotated[Integers, "recorded_chain"]
    stride: Annotated[int | Integers, ""] = 1


@dataclass(frozen=True, repr=False, eq=False)
class Progress(Record):
    """Samples of all chains over the run, padded like `History` where cells differ in length.

    `quantiles` are those of the chains' values at `levels`, `temperature` is a typical chain's,
    and `acceptance` is the share of proposals accepted since the sample before.
    """

    step: Annotated[Integers, "sample"]
    nfev: Annotated[Integers, "sample"]
    best: Annotated[Floats, "sample"]
    quantiles: Annotated[Floats, "sample level"]
    levels: Annotated[Floats, "level"]
    temperature: Annotated[Floats, "sample"]
    acceptance: Annotated[Floats, "sample"]


@dataclass(frozen=True, repr=False, eq=False)
class Surface(Record):
    """The objective on a grid through the best point, over one variable or two.

    `fun[i, j]` is the value with `x[variables[0]] = rows[i]` and `x[variables[1]] = columns[j]`.
    Over one variable, `columns` is None and `fun` has one column.
    """

    variables: Annotated[Integers, "surface_variable"]
    fun: Annotated[Floats, "row column"]
    rows: Annotated[Floats, "row"]
    columns: Annotated[Floats | None, "column"] = None


@dataclass(frozen=True, eq=False)
class Axis:
    """One axis of a sweep. `values` holds a number or a text for each position along it."""

    name: str
    values: NDArray[Any]

    def __len__(self) -> int:
        return len(self.values)

    def label(self, position: int) -> str:
        value = self.values[position]
        return f"{value:.6g}" if isinstance(value, float | np.floating) else str(value)
