"""Partial results of a sweep that runs in batches: their files, and merging them into the whole.

A *part* is the result of one batch. It has one axis, whose values are the numbers of its cells in
row-major order.
"""

import dataclasses
import math
from collections.abc import Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpu_anneal.results.records import CELL_FIELDS, CELL_RECORDS, Axis, Record
from gpu_anneal.results.result import Result

_FILE_PATTERN = "cells-*.h5"
# Integer arrays are padded with 0, apart from these.
_INTEGER_PADDING = {"step": -1, "nfev": -1}


def part_axis(cells: range) -> Axis:
    """Return the sweep axis of a batch's partial result, which lists its cell numbers."""
    return Axis("cell", np.arange(cells.start, cells.stop))


def parts_folder(path: str | PathLike[str]) -> Path:
    """Return the folder for the parts of the output file `path`."""
    target = Path(path).expanduser().resolve()
    return target.with_name(f"{target.name}.parts")


def part_file(path: Path, cells: range) -> Path:
    """Return the file for the part that holds these cells."""
    return parts_folder(path) / _FILE_PATTERN.replace("*", f"{cells[0]:07}-{cells[-1]:07}")


def part_files(path: str | PathLike[str]) -> list[Path]:
    """Return the files of the parts that exist, in the order of their cells."""
    try:
        return sorted(parts_folder(path).glob(_FILE_PATTERN))
    except FileNotFoundError:  # the run has just removed the folder
        return []


def remove_parts(path: Path) -> None:
    """Delete the files of the parts, and their folder unless it holds other files."""
    folder = parts_folder(path)
    for file in [*part_files(path), *folder.glob(f".{_FILE_PATTERN}.tmp")]:
        file.unlink()
    with suppress(OSError):
        folder.rmdir()


def merged(base: Result, parts: Sequence[Result], summary: bool = False) -> Result:
    """Return the sweep `base`, with the cells of `parts` in place of its own.

    With `summary`, the records' arrays are placeholders that have a shape but take no memory.
    """
    if not parts:
        return base
    fields: dict[str, Any] = {
        "seconds": max(result.seconds for result in (base, *parts)),
        "objective": parts[-1].objective,
    }
    for name in CELL_FIELDS:
        if base[name] is not None:
            fields[name] = _overlay(base, base[name], [(part, part[name]) for part in parts])
    for name in CELL_RECORDS:
        fields[name] = _merged_record(name, base, parts, summary)
    if not summary:
        moves = fields["history"].length.max(initial=0)
        fields["history"] = _truncated(fields["history"], "move", moves)
        for name in ("progress", "attainment"):
            samples = (fields[name].nfev >= 0).sum(axis=-1).max()
            fields[name] = _truncated(fields[name], "sample", samples)
    return Result(**{**base, **fields})


def _merged_record(name: str, base: Result, parts: Sequence[Result], summary: bool) -> Record:
    arrays = {}
    for array in parts[0][name].arrays():
        if not array.is_swept:
            continue
        if summary:
            arrays[array.name] = np.broadcast_to(np.nan, base.shape + array.values.shape[1:])
        else:
            old = getattr(base[name], array.name)
            new = [(part, getattr(part[name], array.name)) for part in parts]
            arrays[array.name] = _overlay(base, old, new, _INTEGER_PADDING.get(array.name, 0))
    return dataclasses.replace(base[name], **arrays)


def _overlay(
    base: Result, old: NDArray[Any], new: list[tuple[Result, NDArray[Any]]], padding: int = 0
) -> NDArray[Any]:
    """Return the array `old` of `base`, with each part's array written over that part's cells.

    All cells are padded to the size of the largest: floats with NaN, integers with `padding`.
    """
    cell_count = math.prod(base.shape)
    layers = [(slice(None), old.reshape(cell_count, *old.shape[len(base.shape) :]))]
    layers += [(part.axes[0].values, array) for part, array in new]

    cell_shape = np.max([array.shape[1:] for _, array in layers], axis=0).astype(int).tolist()
    dtype = np.result_type(*{array.dtype for _, array in layers})
    whole = np.empty((cell_count, *cell_shape), dtype)
    for span, array in layers:
        if array.shape[1:] != whole.shape[1:]:
            whole[span] = np.nan if dtype.kind == "f" else padding
        whole[span, *map(slice, array.shape[1:])] = array
    return whole.reshape(*base.shape, *cell_shape)


def _truncated(record: Record, dimension: str, length: int) -> Record:
    """Return the record cut to `length` along one dimension, to drop padding that no cell needs."""
    arrays = {}
    for name, values, dimensions in record.arrays():
        if dimension in dimensions:
            axis_from_end = dimensions.index(dimension) - len(dimensions)
            arrays[name] = np.split(values, [length], axis=axis_from_end)[0]
    return dataclasses.replace(record, **arrays)
