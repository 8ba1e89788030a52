"""The `native` backend: compiled C, on all the cores that the process may use."""

from __future__ import annotations

import ctypes
import os
import weakref
from concurrent.futures import ThreadPoolExecutor, wait
from time import perf_counter
from typing import NamedTuple

import numpy as np

from gpu_anneal.backends.codegen.rendering import Source
from gpu_anneal.backends.layout import Layout

from .compiler import compiler_command, load_library
from .population import Launch, Population, aligned_zeros

# Waking a thread takes about this long, so shorter launches stay on the caller's.
_SECONDS_PER_THREAD = 1e-4
# The time for one step of one block, until a launch has measured it.
_GUESSED_SECONDS = 2e-7
# These keep the scratch memories of two threads out of one cache line.
_SPARE_SLOTS = 2


def usable_cores() -> int:
    """The number of CPU cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Pointers(NamedTuple):
    """A kernel's arguments for one population and one table of blocks.

    `state` comes before the scratch memory, and `rest` after it. `table` only keeps alive the array
    that one of those points to.
    """

    population: weakref.ref[Population]
    blocks: np.ndarray
    table: np.ndarray
    state: int
    rest: tuple[int, ...]


class NativeKernel:
    """A `Kernel` of compiled C, which spreads a long launch over up to `threads` threads."""

    def __init__(self, source: Source, layout: Layout, threads: int):
        self.function = load_library(compiler_command(), source.text).run
        pointer, integer = ctypes.c_void_p, ctypes.c_int
        self.function.argtypes = [pointer] * 6 + [integer] * 7 + [pointer]
        self.function.restype = None
        self.arguments, self.takes_pairs = source.arguments, layout.is_narrowed
        self.scratch = aligned_zeros(
            np, (threads, source.scratch_slots + _SPARE_SLOTS, layout.width), layout.real
        )
        self.scratch_addresses = [part.ctypes.data for part in self.scratch]
        self.data_addresses = self.arguments.reals.ctypes.data, self.arguments.ints.ctypes.data
        self.pool = ThreadPoolExecutor(threads)
        self.seconds_per_block_step = _GUESSED_SECONDS
        self._last: _Pointers | None = None

    def _pointers(self, population: Population, blocks: np.ndarray) -> _Pointers:
        """The kernel's pointer arguments, cached because finding them outlasts a short launch."""
        last = self._last
        if last is None or last.blocks is not blocks or last.population() is not population:
            table = np.ascontiguousarray(_paired(blocks) if self.takes_pairs else blocks, np.int32)
            rest = population.path.ctypes.data, *self.data_addresses, table.ctypes.data, len(table)
            state = population.state.ctypes.data
            last = self._last = _Pointers(weakref.ref(population), blocks, table, state, rest)
        return last

    def run(self, population: Population, launch: Launch) -> None:
        blocks, first, last, parameters = launch
        *_, state, arrays = self._pointers(population, blocks)
        size = len(blocks) * (last - first)
        # Threads take blocks from this counter until none is left.
        rest = (*arrays, first, last, *parameters, ctypes.byref(ctypes.c_int(0)))
        worthwhile = int(size * self.seconds_per_block_step / _SECONDS_PER_THREAD)
        began, threads = perf_counter(), 1
        if worthwhile < 2:
            self.function(state, self.scratch_addresses[0], *rest)
        else:
            own, *others = self.scratch_addresses[: min(worthwhile, len(blocks))]
            futures = [self.pool.submit(self.function, state, other, *rest) for other in others]
            threads += len(futures)
            try:
                self.function(state, own, *rest)
            finally:
                wait(futures)
        self.seconds_per_block_step = (perf_counter() - began) * threads / (size or 1)


def _paired(blocks: np.ndarray) -> np.ndarray:
    """A table of blocks with two of one cell in each row. An odd one out is paired with itself."""
    rows, cells = np.arange(len(blocks)), blocks[:, 1]
    firsts = rows[(rows - np.searchsorted(cells, cells)) % 2 == 0]
    seconds = np.minimum(firsts + 1, np.searchsorted(cells, cells[firsts], side="right") - 1)
    return np.hstack([blocks[firsts], blocks[seconds]])
