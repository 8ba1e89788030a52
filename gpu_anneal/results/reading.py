"""The reader of the HDF5 file. Nothing in a file is ever run."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import h5py
import numpy as np

from gpu_anneal.results import file_format
from gpu_anneal.results.fit import Fit
from gpu_anneal.results.minima import Minima
from gpu_anneal.results.parts import merged, part_files
from gpu_anneal.results.records import CELL_FIELDS, FIT_FIELDS, FIT_RECORDS, RECORDS, Axis, Record
from gpu_anneal.results.result import Result
from gpu_anneal.status import UNFINISHED

HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"

DatasetReader = Callable[[h5py.Dataset], Any]


class FileFormatError(ValueError):
    """The error for a file that is damaged, is no gpu-anneal file, or is from a newer release."""


def load(path: str | PathLike[str]) -> Result:
    """Read the result of a run from its HDF5 file. This needs no GPU and no objective.

    Parameters
    ----------
    path : str or path-like
        A file written by `Result.save` or by a run with `out`, which may still be going on.

    Returns
    -------
    Result
        A `Fit`, if the file holds one.

    Raises
    ------
    OSError
        If the file is missing or cannot be opened.
    ValueError
        If it is truncated or damaged, is no gpu-anneal file, or is from a newer release.
    """
    return _load_with_parts(path, summary=False)[0]


def load_summary(path: str | PathLike[str]) -> tuple[Result, Minima | None]:
    """Read a result without its large arrays, and its best minima if the file stores them.

    The arrays of the result's records are placeholders: they have their shapes, but hold only NaN.
    """
    return _load_with_parts(path, summary=True)


def load_search(path: str | PathLike[str]) -> Result:
    """Read a result to resume from. A fit loses its estimates, which more search would outdate."""
    return _search_of(load(path))


def _search_of(result: Result) -> Result:
    added = {*FIT_FIELDS, *FIT_RECORDS}
    return Result(**{name: value for name, value in result.items() if name not in added})


def _load_with_parts(path: str | PathLike[str], summary: bool) -> tuple[Result, Minima | None]:
    """Read the file, and merge in the parts that a sweep in batches keeps beside it."""
    read = _placeholder if summary else _read
    # List the parts first. If the run merges them meanwhile, either the main file has all their
    # cells, or a part is missed below and the reading starts again.
    part_paths = part_files(path)
    with _open(path) as file:
        result = _read_result(file, read)
        minima = _read_record(file["minima"], Minima, _read) if "minima" in file else None
        is_resumable = "state" in file and np.isin(result.status, UNFINISHED).any()
    if not (part_paths and is_resumable):
        return result, minima

    parts = []
    for part_path in part_paths:
        try:
            with _open(part_path) as file:
                parts.append(_read_result(file, read))
        except (FileNotFoundError, FileFormatError):
            if part_path.exists():
                raise
            return _load_with_parts(path, summary)
    return merged(_search_of(result), parts, summary), None


def load_state(path: str | PathLike[str]) -> file_format.State | None:
    """Read what a checkpoint stored for resuming; None if the file has no such state."""
    with _open(path) as file:
        if "state" not in file:
            return None
        group = file["state"]
        datasets = {unquote(name): data for name, data in group.items() if not data.is_scale}
        arrays = {name: np.asarray(_read(dataset)) for name, dataset in datasets.items()}
        return file_format.State(arrays, json.loads(group.attrs["meta"]))


@contextmanager
def _open(path: str | PathLike[str]) -> Iterator[h5py.File]:
    """Open a file of this format for reading, and turn h5py's errors into `FileFormatError`."""
    path = Path(path).expanduser()
    with path.open("rb") as stream:
        if not HDF5_SIGNATURE.startswith(stream.read(len(HDF5_SIGNATURE))):
            raise FileFormatError(f"{path} is not a gpu-anneal file: it is not HDF5")
        try:
            # Given a stream, HDF5 takes no lock, and does not mind how others in this process have
            # the file open. No lock is needed: writers replace the file and never change it.
            with h5py.File(stream, "r") as file:
                _check_format(file, path)
                yield file
        except FileFormatError:
            raise
        except (OSError, KeyError, OverflowError, RuntimeError, TypeError, ValueError) as error:
            raise FileFormatError(f"{path} is truncated or damaged: {error}") from error


def _check_format(file: h5py.File, path: Path) -> None:
    if str(file.attrs.get("format")) != file_format.FORMAT:
        raise FileFormatError(f"{path} is HDF5, but not a gpu-anneal file")
    version = file.attrs["format_version"]
    if version > file_format.FORMAT_VERSION:
        raise FileFormatError(
            f"{path} has format version {version}, newer than the version "
            f"{file_format.FORMAT_VERSION} that this release reads: upgrade gpu-anneal"
        )


def _read_result(file: h5py.File, read_large: DatasetReader) -> Result:
    best = file["best"]
    sweep = [file[name] for name in json.loads(file.attrs["sweep"])]
    attributes = {**file_format.ABSENT_IN_VERSION_1, **file.attrs}
    search = Result(
        names=_read(file["variable"]).tolist(),
        axes=[Axis(scale.attrs["long_name"], _read(scale)) for scale in sweep],
        seed=int(file.attrs["seed"]),
        settings=json.loads(file.attrs["settings"]),
        **{name: attributes[name] for name in file_format.ROOT_ATTRIBUTES},
        **{name: _read(best[name]) for name in CELL_FIELDS if name in best},
        **_read_records(file, RECORDS, read_large),
    )
    if not isinstance(file.get("fit"), h5py.Group):
        return search
    estimates = {name: _read(file["fit"][name]) for name in FIT_FIELDS}
    return Fit(**search, **estimates, **_read_records(file, FIT_RECORDS, read_large))


def _read_records(
    file: h5py.File, kinds: Mapping[str, type[Record]], read: DatasetReader
) -> dict[str, Any]:
    # The axis of a sweep may have the name of a group that this file lacks.
    groups = (name for name in kinds if isinstance(file.get(name), h5py.Group))
    return {name: _read_record(file[name], kinds[name], read) for name in groups}


def _read_record(group: h5py.Group, kind: type[Record], read: DatasetReader) -> Any:
    return kind(
        **{field.name: read(group[field.name]) for field in fields(kind) if field.name in group}
    )


def _placeholder(dataset: h5py.Dataset) -> Any:
    return np.broadcast_to(np.nan, dataset.shape)


def _read(dataset: h5py.Dataset) -> Any:
    if h5py.check_string_dtype(dataset.dtype):
        return np.asarray(dataset.asstr()[()], dtype=str)
    return dataset[()].astype(bool) if dataset.attrs.get("dtype") == "bool" else dataset[()]
