"""Conversion of results to tables: CSV, or data frames."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np
from numpy.typing import NDArray

from gpu_anneal.problem import checks
from gpu_anneal.results.fit_tables import FIT_TABLES, Columns, sweep_columns
from gpu_anneal.results.records import Floats, Integers, is_fit
from gpu_anneal.results.text import printable

if TYPE_CHECKING:
    from pandas import DataFrame

    from gpu_anneal.results.result import Result

# Each table has a row for each index of these dimensions, in each cell of a sweep.
TABLES = {
    "chains": ("chain",),
    "best": (),
    "minima": ("minimum",),
    "history": ("recorded_chain", "move"),
    "progress": ("sample",),
}
MOST_MINIMA = 1000
VALUES_PER_BLOCK = 2**18
# Larger tables use scientific notation: Python's is easier to read, but takes a microsecond each.
MOST_PLAIN_VALUES = 10**6
# A spreadsheet runs a cell that starts with one of these as a formula.
FORMULA_STARTS = ("=", "+", "-", "@", "\t")


def write_csv(result: Result, table: str, stream: TextIO) -> None:
    """Write one of the `TABLES` or `FIT_TABLES`."""
    columns, shape, rows = _table(result, table)
    headings = [printable(heading) for heading, _ in columns]
    arrays = [np.broadcast_to(_quoted_if_text(column), shape) for _, column in columns]
    large = len(rows) * len(arrays) > MOST_PLAIN_VALUES

    csv.writer(stream, lineterminator="\n").writerow(headings)
    rows_per_block = max(1, VALUES_PER_BLOCK // len(arrays))
    for start in range(0, len(rows), rows_per_block):
        block = np.unravel_index(rows[start : start + rows_per_block], arrays[0].shape)
        pieces = _formatted((array[block] for array in arrays), large)
        stream.write("\n".join(map(",".join, zip(*pieces, strict=True))) + "\n")


def write_frame(frame: DataFrame, stream: TextIO) -> None:
    """Write the columns of a data frame as CSV, with no text that a spreadsheet would run."""
    texts = frame.map(lambda value: _inert(value) if isinstance(value, str) else value)
    texts.to_csv(stream, header=list(map(_inert, frame.columns)), index=False, lineterminator="\n")


def to_dataframe(result: Result, table: str) -> DataFrame:
    """Return one of the `TABLES` or `FIT_TABLES`, with the axes of a sweep as its index."""
    import pandas as pd  # slow to import

    columns, shape, rows = _table(result, table)
    flat = [(name, np.broadcast_to(column, shape).ravel()[rows]) for name, column in columns]
    count = len(result.axes)
    levels = [
        pd.Index(labels, name=axis.name)
        for axis, (_, labels) in zip(result.axes, flat, strict=False)
    ]
    index = pd.MultiIndex.from_arrays(levels) if count > 1 else next(iter(levels), None)
    return pd.DataFrame(dict(flat[count:]), index)


def _table(result: Result, table: str) -> tuple[Columns, tuple[int, ...], Integers]:
    """Return a table's columns, their common shape, and the flat positions that are no padding."""
    table = checks.choice("table", table, [*TABLES, *(FIT_TABLES if is_fit(result) else ())])
    columns = FIT_TABLES[table](result) if table in FIT_TABLES else list(_columns(result, table))
    shape = np.broadcast_shapes((1,), *(column.shape for _, column in columns))
    is_real = dict(columns)["step"] >= 0 if table in ("history", "progress") else True
    return columns, shape, np.flatnonzero(np.broadcast_to(is_real, shape))


def _formatted(columns: Iterable[NDArray[Any]], large: bool) -> Iterator[Iterable[str]]:
    """Convert columns to text, and yield for each an iterable with one string per row.

    If the table is `large`, floats are written in scientific notation, which is faster.
    Neighbouring float columns are then converted together, and yield a single iterable whose
    strings already hold the commas between them.
    """
    for scientific, adjacent in groupby(columns, lambda column: large and column.dtype.kind == "f"):
        if scientific:
            yield _scientific_rows(np.array(list(adjacent), dtype=float))
        else:
            yield from (map(str, column.tolist()) for column in adjacent)


def _scientific_rows(columns: Floats) -> list[str]:
    """Return each row as comma-separated numbers in scientific notation.

    SciPy's Matrix Market writer gives the same digits as `repr`, many times faster.
    """
    from scipy.io import mmwrite  # slow to import

    buffer = io.BytesIO()
    mmwrite(buffer, columns, symmetry="general")
    # After a header, it has a line for each number, in the order of our rows.
    text = np.frombuffer(buffer.getbuffer(), np.uint8)
    breaks = np.flatnonzero(text == ord("\n"))
    header_end, ends = breaks[-columns.size - 1], breaks[-columns.size :]
    text[ends.reshape(-1, len(columns))[:, :-1]] = ord(",")
    return text[header_end + 1 :].tobytes().decode().splitlines()


def _columns(result: Result, table: str) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield each column's heading, with an array that broadcasts to the table's rows.

    A user's name only ever ends a heading, so it can neither clash nor start a formula.
    """
    if table == "best":
        available = result.cell_arrays()
    elif table == "minima":
        available = result.minima(limit=MOST_MINIMA).arrays()
    else:
        available = result[table].arrays()
    rows = TABLES[table]
    arrays = [array for array in available if array.dimensions[: len(rows)] == rows]

    table_shape = arrays[0].values.shape[: len(result.axes) + len(rows)]
    positions: tuple[Integers, ...] = np.indices(table_shape, sparse=True)
    yield from sweep_columns(result, positions)
    yield from zip(rows, positions[len(result.axes) :], strict=True)

    labels = {"variable": result.names, "level": result.progress.levels}
    for name, array, dimensions in arrays:
        if dimensions == rows:
            yield name, array
        else:
            for column, label in enumerate(labels[dimensions[-1]]):
                yield f"{name}.{label}", array[..., column]


def _quoted_if_text(column: NDArray[Any]) -> NDArray[Any]:
    return np.vectorize(_quoted, [object])(column) if column.dtype.kind in "UO" else column


def _quoted(label: object) -> str:
    return '"' + _inert(label).replace('"', '""') + '"'


def _inert(label: object) -> str:
    """Return text with an apostrophe before it, if a spreadsheet would run it."""
    text = printable(label)
    return f"'{text}" if text.startswith(FORMULA_STARTS) else text
