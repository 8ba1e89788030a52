"""Result -> HDF5 file, laid out so that netCDF readers see named dimensions."""

import json
import os
import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import h5py
import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

from gpu_anneal._version import __version__
from gpu_anneal.results import layout
from gpu_anneal.results.export import to_json
from gpu_anneal.results.output import replacing
from gpu_anneal.results.result import CELL_FIELDS, Result
from gpu_anneal.status import Status

# netCDF's mark for a dimension without coordinates, which then takes no space.
BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable."

Array = tuple[str, NDArray[Any], tuple[str, ...]]  # name, value, dimensions in one cell


def write_result(path: Path, result: Result, state: layout.State | None = None) -> None:
    """Replace the file at `path`, which `claim_output` gave and still holds.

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
        format=layout.FORMAT,
        format_version=layout.FORMAT_VERSION,
        status=", ".join(Status(code).label for code in np.unique(result.status)),
        seed=str(result.seed),
        settings=to_json(result.settings),
        versions=to_json(versions),
    )
    for name in layout.ROOT_ATTRIBUTES:
        # Other readers refuse boolean attributes.
        file.attrs[name] = int(result[name]) if isinstance(result[name], bool) else result[name]


def _write_groups(file: h5py.File, result: Result) -> None:
    groups = {name: list(result[name].arrays()) for name in layout.RECORDS if result[name]}
    groups["best"] = [
        (name, np.asarray(result[name]), dimensions)
        for name, dimensions in CELL_FIELDS.items()
        if result[name] is not None
    ]
    # Grouping would cost a checkpoint more time than writing it does.
    if not result.axes and result.status != Status.RUNNING:
        groups["minima"] = list(result.minima(limit=layout.STORED_MINIMA).arrays())

    taken = {*groups, "minima", "state"}
    for arrays in groups.values():
        taken.update(word for name, _, dimensions in arrays for word in (name, *dimensions))
    sweep = []
    for position, axis in enumerate(result.axes):
        usable = re.fullmatch(r"(?!sweep_|size_)[A-Za-z]\w*", axis.name) and axis.name not in taken
        sweep.append(axis.name if usable else f"sweep_{position}")
        taken.add(sweep[-1])
        _write_coordinate(file, sweep[-1], axis.values).attrs["long_name"] = axis.name
    file.attrs["sweep"] = to_json(sweep)
    _write_coordinate(file, "variable", result.names)

    for name, arrays in groups.items():
        _write_arrays(file.create_group(name), arrays, sweep)


def _write_state(group: h5py.Group, state: layout.State) -> None:
    # Python's own JSON, not the strict kind: infinity has to come back as it went in.
    group.attrs["meta"] = json.dumps(state.meta, default=lambda value: value.tolist())
    arrays = [
        (quote(name, safe=""), np.asarray(array), tuple(_size_names(np.shape(array))))
        for name, array in state.arrays.items()
    ]
    _write_arrays(group, arrays, sweep=())


def _size_names(shape: tuple[int, ...]) -> Iterable[str]:
    return (f"size_{size}_axis_{position}" for position, size in enumerate(shape))


def _write_arrays(group: h5py.Group, arrays: Iterable[Array], sweep: Sequence[str]) -> None:
    for name, array, own in arrays:
        dataset = _write_dataset(group, name, array)
        dimensions = (*sweep, *own) if array.ndim > len(own) else own
        for slot, dimension, size in zip(dataset.dims, dimensions, array.shape, strict=True):
            slot.attach_scale(_scale(group, dimension, size))


def _scale(group: h5py.Group, dimension: str, size: int) -> h5py.Dataset:
    """Return the root's scale of this name, or else the group's, made on first use."""
    if dimension in group.file:
        return group.file[dimension]
    if dimension not in group:
        group.create_dataset(dimension, (size,), "f4").make_scale(f"{BARE_DIMENSION}{size:10}")
    return group[dimension]


def _write_coordinate(file: h5py.File, name: str, values: ArrayLike) -> h5py.Dataset:
    dataset = _write_dataset(file, name, np.asarray(values))
    dataset.make_scale(name)
    return dataset


def _write_dataset(group: h5py.Group, name: str, array: NDArray[Any]) -> h5py.Dataset:
    """Store the array contiguously: chunked writes to a full disk can crash the interpreter."""
    if array.dtype.kind not in "biuf":
        texts = array.astype(str).astype(object)
        return group.create_dataset(name, data=texts, dtype=h5py.string_dtype())
    if array.dtype.kind != "b":
        return group.create_dataset(name, data=array)
    dataset = group.create_dataset(name, data=array.view(np.int8))
    dataset.attrs["dtype"] = "bool"  # xarray's convention
    return dataset
