"""The state of many chains in one array, and the interface of the kernels that advance it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpu_anneal.backends.layout import WIDE_VECTOR_BYTES, Layout
from gpu_anneal.backends.lowering.memory import state_offsets
from gpu_anneal.graph.interpreter import Array
from gpu_anneal.graph.operations import Kind
from gpu_anneal.graph.program import Variable

EVERY = slice(None)


def aligned_zeros(xp: ModuleType, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """An array of zeros, aligned for SIMD loads."""
    if xp is not np:
        return xp.zeros(shape, dtype)
    size = math.prod(shape) * dtype.itemsize
    raw = np.zeros(size + WIDE_VECTOR_BYTES, np.uint8)
    start = -raw.ctypes.data % WIDE_VECTOR_BYTES
    return raw[start : start + size].view(dtype).reshape(shape)


def on_host(array: Array) -> np.ndarray:
    """A NumPy or CuPy array as a NumPy array."""
    return array if isinstance(array, np.ndarray) else array.get()


class Population:
    """The state of all chains on one device, in blocks of `width` chains.

    Attributes
    ----------
    state
        `state[block, slot, member]` is one number of one chain. Integers are stored in it as bit
        patterns of the same size as the reals.
    reals, integers
        Flat views of `state`, with each type.
    offsets
        The first slot of each variable.
    path
        The table that `Log` statements write to.
    """

    def __init__(
        self,
        variables: Sequence[Variable],
        layout: Layout,
        xp: ModuleType,
        blocks: int,
        path_shape: tuple[int, int] = (1, 1),
    ):
        self.xp = xp
        self.width = layout.width
        self.offsets = state_offsets(variables)
        slots = sum(variable.size for variable in variables)
        self.state = aligned_zeros(xp, (blocks, slots, self.width), layout.real)
        self.path = xp.zeros(path_shape, layout.real)
        self._integers = self.state.view(f"i{layout.real.itemsize}")
        self.reals, self.integers = self.state.reshape(-1), self._integers.reshape(-1)

    def view(self, variable: Variable) -> Array:
        """A view of one variable, with the axes (block, slot, member)."""
        source = self.state if variable.kind is Kind.REAL else self._integers
        return source[:, self.offsets[variable] : self.offsets[variable] + variable.size]

    def get(self, variable: Variable, blocks: Any = EVERY) -> np.ndarray:
        """A copy of one variable on the host, with a row for each chain of the blocks."""
        by_chain = self.view(variable)[blocks].transpose(0, 2, 1).copy()
        return on_host(by_chain).reshape(len(by_chain) * self.width, *variable.shape)

    def set(self, variable: Variable, values: Array, blocks: Any = EVERY) -> None:
        """Overwrite one variable, from an array with a row for each chain of the blocks."""
        view = self.view(variable)
        by_chain = self.xp.asarray(values, view.dtype)
        by_block = by_chain.reshape(len(values) // self.width, self.width, variable.size)
        view[blocks] = by_block.transpose(0, 2, 1)


class Launch(NamedTuple):
    """The work of one kernel call: the steps in `range(first, last)`, for some blocks of chains.

    `blocks` is int32, with a row for each block: its index in the population, its cell, and the
    number of its first chain within that cell. `parameters` are the values of `PARAMETERS`.
    """

    blocks: np.ndarray
    first: int
    last: int
    parameters: tuple[int, int, int, int] = (0, 0, 0, 0)


class Kernel(Protocol):
    """A program that is ready to run. `run` advances a population in place."""

    def run(self, population: Population, launch: Launch) -> None: ...
