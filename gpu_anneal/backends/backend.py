"""The four backends behind one interface."""

from __future__ import annotations

import importlib
import platform
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from types import ModuleType

from gpu_anneal.graph.program import Program, Variable

from .arrays import ArrayKernel
from .cuda import CudaKernel
from .layout import Layout
from .native import NativeKernel, usable_cores
from .population import Kernel
from .probe import device_name
from .rendering import Source, render


@dataclass(frozen=True)
class Backend:
    """`gpu` is the card's number; `None` means CuPy's current one."""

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
        return importlib.import_module("cupy" if self.layout.cuda else "numpy")

    @property
    def device(self) -> str:
        if self.layout.cuda:
            return device_name(self.xp.cuda.Device(self.gpu).id)
        return f"{platform.machine()} CPU"

    def free_gpu_bytes(self) -> int:
        """What CuPy's pool has freed is still taken as far as the driver knows."""
        with self.selected():
            free, _ = self.xp.cuda.Device(self.gpu).mem_info
            return int(free + self.xp.get_default_memory_pool().free_bytes())

    def selected(self) -> AbstractContextManager[object]:
        """Makes this backend's card the current one of the calling thread."""
        return self.xp.cuda.Device(self.gpu) if self.layout.cuda else nullcontext()

    def kernels(self, programs: Sequence[Program], state: Sequence[Variable]) -> list[Kernel]:
        if not self.compiled:
            return [ArrayKernel(program, state, self.layout, self.xp) for program in programs]
        gpu = self.xp.cuda.Device(self.gpu).id if self.layout.cuda else None
        # Compilers work outside the interpreter lock, so the next source is rendered meanwhile.
        with ThreadPoolExecutor(self.threads) as pool:
            sources = (render(program, state, self.layout) for program in programs)
            return list(pool.map(lambda source: self._compile(source, gpu), sources))

    def _compile(self, source: Source, gpu: int | None) -> Kernel:
        if gpu is None:
            return NativeKernel(source, self.layout, self.threads)
        with self.xp.cuda.Device(gpu):
            return CudaKernel(source, self.layout, self.xp)
