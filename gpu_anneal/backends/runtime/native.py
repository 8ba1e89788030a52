"""The `native` backend: compiled C, on all the cores that the process may use."""

from __future__ import annotations

import ctypes
import os
import weakref
from concurrent.futures import ThreadPoolExecutor, wait
from time import perf_counter
from typing import Any

import numpy as np

from gpu_anneal.backends.codegen.rendering import Source
from gpu_anneal.backends.layout import Layout

from .compiler import compiler_command, load_library
from .population import Launch, Population, aligned_zeros

# Waking a thread takes about this long, so shorter launches stay on the caller's.
_SECONDS_PER_THREAD = 1e-4


def usable_cores() -> int:
    """The number of CPU cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class NativeKernel:
    """A `Kernel` of compiled C, which spreads a long launch over up to `threads` threads."""

    def __init__(self, source: Source, layout: Layout, threads: int):
        self.function = load_library(compiler_command(), source.text).run
        pointer, integer = ctypes.c_void_p, ctypes.c_int
        self.function.argtypes = [pointer] * 6 + [integer] * 7 + [pointer]
        self.function.restype = None
        self.arguments, self.takes_pairs = source.arguments, layout.is_narrowed
        self.scratch = aligned_zeros(
            np, (threads, source.scratch_slots + 2, layout.width), layout.real
        )
        self.scratch_addresses = [part.ctypes.data for part in self.scratch]
        self.data_addresses = self.arguments.reals.ctypes.data, self.arguments.ints.ctypes.data
        self.pool = ThreadPoolExecutor(threads)
        self.seconds_per_block_step = 2e-7
        self._last_launch: tuple[Any, ...] = (None, None)

    def _addresses(self, population: Population, blocks: np.ndarray) -> tuple[int, tuple[int, ...]]:
        """The kernel's pointer arguments, cached because finding them outlasts a short launch."""
        if self._last_launch[0] is not blocks or self._last_launch[1]() is not population:
            table = np.ascontiguousarray(_paired(blocks) if self.takes_pairs else blocks, np.int32)
            rest = population.path.ctypes.data, *self.data_addresses, table.ctypes.data, len(table)
            addresses = population.state.ctypes.data, rest
            self._last_launch = blocks, weakref.ref(population), table, addresses
        return self._last_launch[3]

    def run(self, population: Population, launch: Launch) -> None:
        blocks, first, last, parameters = launch
        state, arrays = self._addresses(population, blocks)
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
