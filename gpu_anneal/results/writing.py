"""The writer of the HDF5 file, which it lays out so that netCDF readers see named dimensions."""

from __future__ import annotations

import json
import os
import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import h5py
import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

from gpu_anneal._version import __version__
from gpu_anneal.results import file_format
from gpu_anneal.results.export import to_json
from gpu_anneal.results.output import replacing
from gpu_anneal.results.records import Axis, NamedArray
from gpu_anneal.status import Status

if TYPE_CHECKING:
    from gpu_anneal.results.result import Result

# netCDF's mark for a dimension without coordinates, which then takes no space.
BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable."


def write_result(path: Path, result: Result, state: file_format.State | None = None) -> None:
    """Write a result to `path` atomically. The caller holds `claim_output(path)`.

    With a `state` the file is a checkpoint, and `reading.load_state` gives that state back.
    """
    try:
        with replacing(path) as temporary, _create(temporary) as file:
            _write_attributes(file, result)
            _write_groups(file, result)
            if state is not None:
                _write_state(file.create_group("state"), state)
    except (OSError, RuntimeError) as error:
        # h5py reports a full disk as either type, with the number only in a page of text.
        found = re.search(r"errno = (\d+)", str(error))
        number = int(found[1]) if found else getattr(error, "errno", None)
        if number is None:
            raise OSError(f"Cannot write {path}: {error}") from error
        raise OSError(number, f"Cannot write {path}: {os.strerror(number)}") from error


def _create(path: Path) -> h5py.File:
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_libver_bounds(h5py.h5f.LIBVER_EARLIEST, h5py.h5f.LIBVER_LATEST)  # for old readers
    access.set_file_locking(False, True)  # some cluster file systems refuse HDF5's locks
    # Buffered data would be written when h5py collects the dataset, where errors are lost.
    access.set_sieve_buf_size(0)
    return h5py.File(h5py.h5f.create(os.fsencode(path), fapl=access))


def _write_attributes(file: h5py.File, result: Result) -> None:
    versions = {
        "gpu-anneal": __version__,
        "python": platform.python_version(),
        **{module.__name__: module.__version__ for module in (np, scipy, h5py)},
    }
    file.attrs.update(
        format=file_format.FORMAT,
        format_version=file_format.FORMAT_VERSION,
        status=", ".join(Status(code).label for code in np.unique(result.status)),
        seed=str(result.seed),
        settings=to_json(result.settings),
        versions=to_json(versions),
    )
    for name in file_format.ROOT_ATTRIBUTES:
        # Other readers refuse boolean attributes.
        file.attrs[name] = int(result[name]) if isinstance(result[name], bool) else result[name]


def _write_groups(file: h5py.File, result: Result) -> None:
    groups = result.groups()
    # Clustering would cost a checkpoint more time than writing it does.
    if not result.axes and result.status != Status.RUNNING:
        groups["minima"] = list(result.minima(limit=file_format.STORED_MINIMA).arrays())

    taken_names = {*groups, "minima", "state"}
    for arrays in groups.values():
        for array in arrays:
            taken_names.update([array.name, *array.dimensions])
    sweep = _write_sweep_axes(file, result.axes, taken_names)
    _write_coordinate(file, "variable", result.names)
    for name, arrays in groups.items():
        _write_arrays(file.create_group(name), arrays, sweep)


def _write_sweep_axes(file: h5py.File, axes: Sequence[Axis], taken_names: set[str]) -> list[str]:
    """Write each axis as a coordinate, and return the names that they have in the file."""
    names: list[str] = []
    for position, axis in enumerate(axes):
        is_plain_word = re.fullmatch(r"(?!sweep_|size_)[A-Za-z]\w*", axis.name)
        is_free = axis.name not in taken_names and axis.name not in names
        names.append(axis.name if is_plain_word and is_free else f"sweep_{position}")
        _write_coordinate(file, names[-1], axis.values).attrs["long_name"] = axis.name
    file.attrs["sweep"] = to_json(names)
    return names


def _write_state(group: h5py.Group, state: file_format.State) -> None:
    # Python's own JSON, not the strict kind: infinity has to come back as it went in.
    group.attrs["meta"] = json.dumps(state.meta, default=lambda value: value.tolist())
    arrays = [
        NamedArray(quote(name, safe=""), np.asarray(values), _dimensions_by_size(np.shape(values)))
        for name, values in state.arrays.items()
    ]
    _write_arrays(group, arrays, sweep=())


def _dimensions_by_size(shape: tuple[int, ...]) -> tuple[str, ...]:
    """Return names for dimensions that have none, as netCDF readers need one for each."""
    return tuple(f"size_{size}_axis_{position}" for position, size in enumerate(shape))


def _write_arrays(group: h5py.Group, arrays: Iterable[NamedArray], sweep: Sequence[str]) -> None:
    for array in arrays:
        dataset = _write_dataset(group, array.name, array.values)
        names = (*sweep, *array.dimensions) if array.is_swept else array.dimensions
        for dimension, name, size in zip(dataset.dims, names, dataset.shape, strict=True):
            dimension.attach_scale(_dimension_scale(group, name, size))


def _dimension_scale(group: h5py.Group, name: str, size: int) -> h5py.Dataset:
    """Return the dataset that stands for a dimension: the root's, or else one in the group."""
    if name in group.file:
        return group.file[name]
    if name not in group:
        group.create_dataset(name, (size,), "f4").make_scale(f"{BARE_DIMENSION}{size:10}")
    return group[name]


def _write_coordinate(file: h5py.File, name: str, values: ArrayLike) -> h5py.Dataset:
    """Write a dimension that has a value at each position."""
    dataset = _write_dataset(file, name, np.asarray(values))
    dataset.make_scale(name)
    return dataset


def _write_dataset(group: h5py.Group, name: str, array: NDArray[Any]) -> h5py.Dataset:
    """Store the array contiguously: chunked writes to a full disk can crash the interpreter."""
    if array.dtype.kind not in "biufc":
        texts = array.astype(str).astype(object)
        return group.create_dataset(name, data=texts, dtype=h5py.string_dtype())
    if array.dtype.kind != "b":
        return group.create_dataset(name, data=array)
    dataset = group.create_dataset(name, data=array.view(np.int8))
    dataset.attrs["dtype"] = "bool"  # xarray's convention
    return dataset
