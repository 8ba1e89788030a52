"""The state of many chains, in the one array that kernels work on."""

from __future__ import annotations

import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpu_anneal.graph.interpreter import Array
from gpu_anneal.graph.operations import Kind
from gpu_anneal.graph.program import Variable

from .layout import VECTOR_BYTES, Layout
from .memory import state_offsets

EVERY = slice(None)


def aligned_zeros(xp: ModuleType, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """Zeros at an address from which whole vectors can be loaded."""
    if xp is not np:
        return xp.zeros(shape, dtype)
    size = math.prod(shape) * dtype.itemsize
    raw = np.zeros(size + VECTOR_BYTES, np.uint8)
    start = -raw.ctypes.data % VECTOR_BYTES
    return raw[start : start + size].view(dtype).reshape(shape)


def on_host(array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.get()


class Population:
    """`state[block, slot, member]` is one number of one chain; `path` is the table of `Log`.

    Integers share the array with reals, as bit patterns of the same size. `reals` and
    `integers` are flat views of it.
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
        """One variable's part of the state, as (block, slot, member)."""
        source = self.state if variable.kind is Kind.REAL else self._integers
        return source[:, self.offsets[variable] : self.offsets[variable] + variable.size]

    def get(self, variable: Variable, blocks: Any = EVERY) -> np.ndarray:
        """A copy on the host, with a row for each chain of the blocks."""
        by_chain = self.view(variable)[blocks].transpose(0, 2, 1).copy()
        return on_host(by_chain).reshape(len(by_chain) * self.width, *variable.shape)

    def set(self, variable: Variable, values: Array, blocks: Any = EVERY) -> None:
        view = self.view(variable)
        by_chain = self.xp.asarray(values, view.dtype)
        by_block = by_chain.reshape(len(values) // self.width, self.width, variable.size)
        view[blocks] = by_block.transpose(0, 2, 1)


class Launch(NamedTuple):
    """Steps `first` up to `last`, for some blocks.

    `blocks` is int32, with a row for each: its place in the population, its cell, and the number
    of its first chain within that cell. `parameters` are the values of `PARAMETERS`.
    """

    blocks: np.ndarray
    first: int
    last: int
    parameters: tuple[int, int, int, int] = (0, 0, 0, 0)


class Kernel(Protocol):
    """A program, ready to run."""

    def run(self, population: Population, launch: Launch) -> None: ...
