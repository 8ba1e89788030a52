"""The one interface to the four backends: `numpy`, `cupy`, `native` and `cuda`."""

from __future__ import annotations

import importlib
import platform
from collections.abc import Callable, Container, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from types import ModuleType
from typing import TypeVar

from gpu_anneal.graph.program import Program, Variable

from .codegen.rendering import Source, render
from .layout import Layout
from .probe import device_name
from .runtime.arrays import ArrayKernel
from .runtime.cuda import CudaKernel
from .runtime.native import NativeKernel, usable_cores
from .runtime.population import Kernel

Answer = TypeVar("Answer")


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

    @property
    def is_current(self) -> bool:
        """Whether the calling thread can use this backend as it is."""
        return self.gpu is None or self.gpu == self.xp.cuda.runtime.getDevice()

    def use_in_thread(self) -> None:
        """Make this backend's card the current one for the rest of a worker thread's life."""
        if self.gpu is not None:
            self.xp.cuda.Device(self.gpu).use()

    def call(self, function: Callable[[], Answer]) -> Answer:
        """Call a function with this backend's card as the current one.

        Another card gets a thread, as switching back would start CUDA on a card that may be full.
        """
        if self.is_current:
            return function()
        with ThreadPoolExecutor(1, initializer=self.use_in_thread) as thread:
            return thread.submit(function).result()

    def wait(self) -> None:
        """Wait until the device has done all the work that was sent to it."""
        if self.layout.cuda:
            self.xp.cuda.get_current_stream().synchronize()

    def free_gpu_bytes(self) -> int:
        """The card's free memory, including what CuPy's pool holds for reuse."""
        card, pool = self.xp.cuda.Device(self.gpu), self.xp.get_default_memory_pool()
        return int(self.call(lambda: card.mem_info[0] + pool.free_bytes()))

    def kernels(
        self,
        programs: Sequence[Program],
        state: Sequence[Variable],
        narrowed: Container[Program] = (),
    ) -> list[Kernel]:
        """A kernel for each program. `state` lists the variables that last from step to step.

        The `narrowed` programs compute in single precision if they are compiled. They round the
        variables that they assign, and leave the others as they are.
        """
        if not self.compiled:
            return [ArrayKernel(program, state, self.layout, self.xp) for program in programs]
        gpu = self.xp.cuda.Device(self.gpu).id if self.layout.cuda else None
        # Compiling releases the GIL, so the next source is rendered meanwhile.
        with ThreadPoolExecutor(self.threads) as pool:
            futures = []
            for program in programs:
                layout = self.layout.narrowed() if program in narrowed else self.layout
                source = render(program, state, layout)
                futures.append(pool.submit(self._compile, source, layout, gpu))
            return [future.result() for future in futures]

    def _compile(self, source: Source, layout: Layout, gpu: int | None) -> Kernel:
        if gpu is None:
            return NativeKernel(source, layout, self.threads)
        self.xp.cuda.Device(gpu).use()
        return CudaKernel(source, layout, self.xp)
