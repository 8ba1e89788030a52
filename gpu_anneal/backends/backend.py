"""The one interface to the four backends: `numpy`, `cupy`, `native` and `cuda`."""

from __future__ import annotations

import importlib
import platform
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from types import ModuleType

from gpu_anneal.graph.program import Program, Variable

from .codegen.rendering import Source, render
from .layout import Layout
from .probe import device_name
from .runtime.arrays import ArrayKernel
from .runtime.cuda import CudaKernel
from .runtime.native import NativeKernel, usable_cores
from .runtime.population import Kernel


@dataclass(frozen=True)
class Backend:
    """A device and a way of running programs on it.

    Attributes
    ----------
    layout
        Whether the device is a GPU, the precision, and how chains share its threads.
    compiled
        Whether programs are compiled, or interpreted on arrays.
    gpu
        The number of the card, or `None` for CuPy's current one.
    threads
        How many CPU threads may compile and run kernels.
    """

    layout: Layout
    compiled: bool
    gpu: int | None = None
    threads: int = field(default_factory=usable_cores)

    @property
    def name(self) -> str:
        if self.layout.cuda:
            return "cuda" if self.compiled else "cupy"
        return "native" if self.compiled else "numpy"

    @property
    def xp(self) -> ModuleType:
        """The array module: NumPy or CuPy."""
        return importlib.import_module("cupy" if self.layout.cuda else "numpy")

    @property
    def device(self) -> str:
        """The name of the hardware, for display."""
        if self.layout.cuda:
            return device_name(self.xp.cuda.Device(self.gpu).id)
        return f"{platform.machine()} CPU"

    def free_gpu_bytes(self) -> int:
        """The card's free memory, including what CuPy's pool holds for reuse."""
        with self.selected():
            free, _ = self.xp.cuda.Device(self.gpu).mem_info
            return int(free + self.xp.get_default_memory_pool().free_bytes())

    def selected(self) -> AbstractContextManager[object]:
        """A context in which this backend's card is the calling thread's current one."""
        return self.xp.cuda.Device(self.gpu) if self.layout.cuda else nullcontext()

    def kernels(self, programs: Sequence[Program], state: Sequence[Variable]) -> list[Kernel]:
        """A kernel for each program. `state` lists the variables that last from step to step."""
        if not self.compiled:
            return [ArrayKernel(program, state, self.layout, self.xp) for program in programs]
        gpu = self.xp.cuda.Device(self.gpu).id if self.layout.cuda else None
        # Compiling releases the GIL, so the next source is rendered meanwhile.
        with ThreadPoolExecutor(self.threads) as pool:
            sources = (render(program, state, self.layout) for program in programs)
            return list(pool.map(lambda source: self._compile(source, gpu), sources))

    def _compile(self, source: Source, gpu: int | None) -> Kernel:
        if gpu is None:
            return NativeKernel(source, self.layout, self.threads)
        with self.xp.cuda.Device(gpu):
            return CudaKernel(source, self.layout, self.xp)
