"""The `cuda` backend: one CuPy kernel, in which a warp runs a block of chains."""

from __future__ import annotations

from types import ModuleType

import numpy as np

from gpu_anneal.backends.codegen.rendering import Source
from gpu_anneal.backends.layout import WARP, Layout

from .population import Launch, Population

# The renderer decides what is fused, so that an expression rounds alike wherever it stands.
OPTIONS = ("--fmad=false",)

_MOST_SCRATCH_BYTES = 2**29


class CudaKernel:
    """A `Kernel` that NVRTC has compiled for the current card, together with its data there.

    `run` only queues the work. `Backend.wait`, or any copy to the host, waits for it.
    """

    def __init__(self, source: Source, layout: Layout, cupy: ModuleType):
        self.cupy = cupy
        self.function = cupy.RawKernel(source.text, "run", OPTIONS)
        self.function.compile()
        self.data = cupy.asarray(source.arguments.reals), cupy.asarray(source.arguments.ints)
        self.scalars = source.arguments.scalars
        self.real = layout.real
        self.scratch_per_block = max(1, source.scratch_slots * layout.width)
        self.batch = max(1, _MOST_SCRATCH_BYTES // (self.scratch_per_block * self.real.itemsize))
        # The last table of blocks, and its copy on the card.
        self._uploaded: tuple[np.ndarray | None, np.ndarray] = None, np.empty(0)

    def run(self, population: Population, launch: Launch) -> None:
        if self._uploaded[0] is not launch.blocks:
            self._uploaded = launch.blocks, self.cupy.asarray(launch.blocks, np.int32, order="C")
        blocks = self._uploaded[1]
        scratch = self.cupy.empty(min(len(blocks), self.batch) * self.scratch_per_block, self.real)
        for start in range(0, len(blocks), self.batch):
            part = blocks[start : start + self.batch]
            integers = map(np.int32, (launch.first, launch.last, *launch.parameters))
            arrays = population.state, scratch, population.path, *self.data, part
            self.function((len(part),), (WARP,), (*arrays, *integers, *self.scalars))
