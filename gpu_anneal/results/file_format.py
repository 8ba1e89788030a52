"""The constants of the HDF5 file, shared by its writer and reader; see docs/file-format.md."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

FORMAT = "gpu-anneal"
FORMAT_VERSION = 2

# The fields of a result that are stored as they are, as attributes of the root group.
ROOT_ATTRIBUTES = (
    "objective",
    "backend",
    "device",
    "maximize",
    "traced",
    "radius",
    "seconds",
    "compile_seconds",
)
# What a file of version 1 lacks among those.
ABSENT_IN_VERSION_1 = {"objective": ""}
# The number of minima that a file stores, so that a summary need not read the chains.
STORED_MINIMA = 10


@dataclass(frozen=True)
class State:
    """The data that a checkpoint stores for resuming: numeric arrays, and a dictionary as JSON."""

    arrays: dict[str, NDArray[Any]]
    meta: dict[str, Any]
