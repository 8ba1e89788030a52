"""HDF5 file -> result. Nothing in a file is ever run."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import h5py
import numpy as np

from gpu_anneal.results import layout
from gpu_anneal.results.minima import Minima
from gpu_anneal.results.parts import merged, part_files
from gpu_anneal.results.records import Axis, Record
from gpu_anneal.results.result import CELL_FIELDS, Result
from gpu_anneal.status import UNFINISHED

HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"

Reader = Callable[[h5py.Dataset], Any]


class FileFormatError(ValueError):
    """The file is truncated, damaged, not ours, or written by a newer release."""


def load(path: str | PathLike[str]) -> Result:
    """Read the result of a run, finished or not. Needs no GPU and no objective."""
    return _with_parts(path, summary=False)[0]


def load_summary(path: str | PathLike[str]) -> tuple[Result, Minima | None]:
    """Read only what a summary needs, however large the file is.

    Returns the result, in which the arrays of chains and other records have their shapes but
    hold only NaN, and the best minima if the file stores them.
    """
    return _with_parts(path, summary=True)


def _with_parts(path: str | PathLike[str], summary: bool) -> tuple[Result, Minima | None]:
    read = (lambda dataset: np.broadcast_to(np.nan, dataset.shape)) if summary else _read
    # Listed first: if the run merges them meanwhile, either the file has it all or one is missed.
    files = part_files(path)
    with _open(path) as file:
        result = _read_result(file, read)
        minima = _read_record(file["minima"], Minima, _read) if "minima" in file else None
        if not (files and "state" in file and np.isin(result.status, UNFINISHED).any()):
            return result, minima
    parts = []
    for part in files:
        try:
            with _open(part) as file:
                parts.append(_read_result(file, read))
        except (FileNotFoundError, FileFormatError):
            if part.exists():
                raise
            return _with_parts(path, summary)
    return merged(result, parts, summary), None


def load_state(path: str | PathLike[str]) -> layout.State | None:
    """Read what a checkpoint stored for resuming; None if the file has no such state."""
    with _open(path) as file:
        if "state" not in file:
            return None
        group = file["state"]
        datasets = {unquote(name): data for name, data in group.items() if not data.is_scale}
        arrays = {name: np.asarray(_read(dataset)) for name, dataset in datasets.items()}
        return layout.State(arrays, json.loads(group.attrs["meta"]))


@contextmanager
def _open(path: str | PathLike[str]) -> Iterator[h5py.File]:
    path = Path(path).expanduser()
    with path.open("rb") as stream:
        start = stream.read(len(HDF5_SIGNATURE))
    if not HDF5_SIGNATURE.startswith(start):
        raise FileFormatError(f"{path} is not a gpu-anneal file: it is not HDF5")
    try:
        # Writers replace the file and never change it, so readers need no lock.
        with h5py.File(path, "r", locking=False) as file:
            _check_format(file)
            yield file
    except FileFormatError:
        raise
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise FileFormatError(f"{path} is truncated or damaged: {error}") from error


def _check_format(file: h5py.File) -> None:
    if str(file.attrs.get("format")) != layout.FORMAT:
        raise FileFormatError(f"{file.filename} is HDF5, but not a gpu-anneal file")
    version = file.attrs["format_version"]
    if version > layout.FORMAT_VERSION:
        raise FileFormatError(
            f"{file.filename} has format version {version}, newer than the version "
            f"{layout.FORMAT_VERSION} that this release reads: upgrade gpu-anneal"
        )


def _read_result(file: h5py.File, read_bulk: Reader) -> Result:
    best = file["best"]
    sweep = [file[name] for name in json.loads(file.attrs["sweep"])]
    return Result(
        names=_read(file["variable"]).tolist(),
        axes=[Axis(scale.attrs["long_name"], _read(scale)) for scale in sweep],
        seed=int(file.attrs["seed"]),
        settings=json.loads(file.attrs["settings"]),
        **{name: file.attrs[name] for name in layout.ROOT_ATTRIBUTES},
        **{name: _read(best[name]) for name in CELL_FIELDS if name in best},
        **{
            name: _read_record(file[name], kind, read_bulk)
            for name, kind in layout.RECORDS.items()
            if name in file
        },
    )


def _read_record(group: h5py.Group, kind: type[Record], read: Reader) -> Any:
    return kind(
        **{spec.name: read(group[spec.name]) for spec in fields(kind) if spec.name in group}
    )


def _read(dataset: h5py.Dataset) -> Any:
    if h5py.check_string_dtype(dataset.dtype):
        return np.asarray(dataset.asstr()[()], dtype=str)
    return dataset[()].astype(bool) if dataset.attrs.get("dtype") == "bool" else dataset[()]
