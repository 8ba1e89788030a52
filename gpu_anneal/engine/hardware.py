"""Chooses the backend for a device: whether it compiles, its layout and its room for chains."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from gpu_anneal.backends import (
    SCALAR_BYTES,
    WIDE_VECTOR_BYTES,
    Backend,
    Finding,
    Layout,
    Speed,
    compiler_status,
    compiles_quickly,
    has_wide_vectors,
    usable_cores,
)
from gpu_anneal.graph.cost import walk
from gpu_anneal.graph.node import Node
from gpu_anneal.methods.base import Algorithm

from .executors import Executor
from .options import Options

# Not even `fuse=True` compiles more operations than this.
MOST_COMPILED_NODES = 12_000

# The share of a card's free memory for the chains. Data, scratch space and copies need the rest.
_SHARE_FOR_STATE = 1 / 3


def warn_user(text: str) -> None:
    """Issue a warning that is attributed to the user's calling line, not to this package."""
    package, frame, level = str(Path(__file__).parents[1]), sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, stacklevel=level)


@cache
def warn_once(finding: Finding, consequence: str) -> None:
    """Warn of a part that does not work, the first time that this matters."""
    warn_user(f"{consequence}: {finding.detail}. {finding.remedy}")


def cards_asked_for(options: Options) -> Sequence[int | None]:
    """The device numbers of the GPUs to use; `None` stands for the current GPU."""
    return options.device if isinstance(options.device, tuple) else [None]


def would_compile(roots: Sequence[Node], gpu: bool, options: Options, executor: Executor) -> bool:
    """Whether the steps would become compiled kernels on a device, rather than run on arrays."""
    return _wants_kernels(roots, gpu, options) and (gpu or executor.call(compiler_status).works)


def _wants_kernels(roots: Sequence[Node], gpu: bool, options: Options) -> bool:
    return compiles_quickly(roots, gpu) if options.fuse is None else options.fuse


def compiles(roots: Sequence[Node], gpu: bool, options: Options, executor: Executor) -> bool:
    """`would_compile` for the chosen device, with a warning or an error if kernels are missed."""
    if options.fuse and (nodes := sum(1 for _ in walk(roots))) > MOST_COMPILED_NODES:
        raise ValueError(
            f"fuse=True: the objective has {nodes:,} operations, and a kernel takes "
            f"{MOST_COMPILED_NODES:,}. Replace Python loops by array operations, or drop fuse"
        )
    compiled = would_compile(roots, gpu, options, executor)
    if not compiled and _wants_kernels(roots, gpu, options):
        status = executor.call(compiler_status)
        if options.fuse:
            raise RuntimeError(
                f"fuse=True needs a compiler, but there is {status.detail}. {status.remedy}"
            )
        warn_once(status, "Running on NumPy arrays, which is much slower")
    return compiled


def choose_layout(algorithm: Algorithm, speed: Speed) -> Layout:
    task = algorithm.task
    lanes = speed.lanes(algorithm.step_cost, algorithm.chains, task.problem.sweep.cells)
    layout = Layout(speed.card is not None, task.real, lanes)
    is_scalar = algorithm.diverges and speed.compiled and speed.card is None
    return replace(layout, vector_bytes=SCALAR_BYTES) if is_scalar else layout


def choose_backend(algorithm: Algorithm, speed: Speed, options: Options) -> Backend:
    layout = choose_layout(algorithm, speed)
    # A cluster's CPUs are unknown.
    if speed.compiled and speed.card is None and options.client is None and not algorithm.diverges:
        layout = _widened(layout, algorithm)
    backend = Backend(layout, speed.compiled)
    if speed.card is None or options.client is not None:
        return backend
    # Other threads do not share the caller's current card, so it is fixed here.
    card = cards_asked_for(options)[0]
    return replace(backend, gpu=backend.xp.cuda.runtime.getDevice() if card is None else card)


def _widened(layout: Layout, algorithm: Algorithm) -> Layout:
    """The layout with wide vectors, if the CPU has them and the chains fill them on every core.

    The width changes no bit of the result.
    """
    wide = replace(layout, vector_bytes=WIDE_VECTOR_BYTES)
    blocks = algorithm.task.problem.sweep.cells * (algorithm.chains // wide.width)
    # A narrowed kernel takes two blocks at a time.
    per_core = 2 if any(stage.is_rough for stage in algorithm.stages) else 1
    return wide if blocks >= per_core * usable_cores() and has_wide_vectors() else layout


def describe_cards(backend: Backend, options: Options, executor: Executor) -> tuple[str, int]:
    """The name of the first GPU in use, and the bytes of chain state that fit on each GPU."""
    cards = [backend.gpu, *cards_asked_for(options)[1:]]
    found = [executor.call(partial(_describe_card, replace(backend, gpu=card))) for card in cards]
    return found[0][0], max(1, int(_SHARE_FOR_STATE * min(free for _, free in found)))


def _describe_card(backend: Backend) -> tuple[str, int]:
    return backend.device, backend.free_gpu_bytes()
