"""The packing of a program's data into kernel arguments. No value of them is in the source."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from gpu_anneal.backends.layout import Layout
from gpu_anneal.graph.node import Data

_MOST_SCALAR_ARGUMENTS = 128
_ELEMENT_TYPES = {"reals": "real", "ints": "int"}


@dataclass(frozen=True)
class Arguments:
    """The data of one kernel: an array of reals, one of integers, and scalars passed by value."""

    reals: np.ndarray
    ints: np.ndarray
    scalars: tuple[np.generic, ...]


class DataLayout:
    """The offset or parameter of each `Data`, assigned when the source first refers to it."""

    def __init__(self, layout: Layout):
        self.layout = layout
        self.sizes = {"reals": 0, "ints": 0}
        self.swept: dict[Data, int] = {}
        self._offsets: dict[Data, int] = {}
        self._scalars: dict[Data, str] = {}

    def element(self, data: Data, position: str) -> str:
        """The C expression for the element of `data` at a flat position."""
        buffer = _buffer(data)
        if data.rows is not None:
            return f"{buffer}[base{self.swept.setdefault(data, len(self.swept))} + {position}]"
        # A GPU reads a kernel's own arguments as cheaply as literals.
        room = data in self._scalars or len(self._scalars) < _MOST_SCALAR_ARGUMENTS
        if self.layout.cuda and not data.values.shape and room:
            return self._scalars.setdefault(data, f"argument{len(self._scalars)}")
        if data not in self._offsets:
            self._offsets[data] = self.sizes[buffer]
            self.sizes[buffer] += data.values.size
        return f"{buffer}[{self._offsets[data]} + {position}]"

    def declared_scalars(self) -> str:
        """The declarations of the scalar parameters, which end the kernel's parameter list."""
        return "".join(
            f",\n    {_ELEMENT_TYPES[_buffer(data)]} {name}" for data, name in self._scalars.items()
        )

    def data_order(self) -> list[list[Data]]:
        """The shared, swept and scalar data, in the order in which `pack` takes them."""
        return [list(self._offsets), list(self.swept), list(self._scalars)]


def pack(
    real: np.dtype, shared: Sequence[Data], swept: Sequence[Data], scalars: Sequence[Data]
) -> Arguments:
    """Copy data into the arguments of a kernel.

    Data that vary over a sweep go last, and are found through a table of offsets by cell. So the
    number of cells changes no offset in the source.
    """
    dtypes = {"reals": real, "ints": np.dtype(np.int32)}
    parts: dict[str, list[np.ndarray]] = {"reals": [], "ints": []}
    for data in shared:
        parts[_buffer(data)].append(data.values.ravel())
    rows = [cast(np.ndarray, data.rows) for data in swept]
    bases = np.zeros((len(rows[0]) if rows else 0, len(swept)), np.int64)
    parts["ints"].append(bases.reshape(-1))
    for column, data in enumerate(swept):
        start = sum(part.size for part in parts[_buffer(data)])
        bases[:, column] = start + rows[column] * data.values[0].size
        parts[_buffer(data)].append(data.values.ravel())
    if (size := max(sum(part.size for part in group) for group in parts.values())) >= 2**31:
        raise ValueError(f"The data hold {size:,} numbers, and the limit is 2^31: split the sweep")
    with np.errstate(over="ignore"):
        # A GPU cannot be given an empty array.
        reals, ints = (
            np.concatenate([*group, [0]], dtype=dtypes[buffer], casting="unsafe")
            for buffer, group in parts.items()
        )
        values = (data.values.astype(dtypes[_buffer(data)]).flat[0] for data in scalars)
        return Arguments(reals, ints, tuple(values))


def _buffer(data: Data) -> str:
    """The name of the kernel's array that holds this data."""
    return "reals" if data.values.dtype.kind == "f" else "ints"
