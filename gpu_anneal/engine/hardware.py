"""Chooses the device, the backend and the layout of its kernels."""

from __future__ import annotations

import sys
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from gpu_anneal.backends import (
    WARP,
    Backend,
    Finding,
    Layout,
    compiler_status,
    compiles_quickly,
    gpu_status,
)
from gpu_anneal.graph.cost import walk, weight
from gpu_anneal.graph.node import Node
from gpu_anneal.methods.base import Algorithm
from gpu_anneal.objective import Objective

from .executors import Executor
from .options import Options

# Not even `fuse=True` compiles more operations than this.
MOST_COMPILED_NODES = 12_000

# A thread keeps about so many variables of a chain in registers, and so much of its state.
_VARIABLES_PER_LANE = 16
_STATE_PER_LANE = 64
# The method's own work in a step, and the iterations that make a loop worth sharing with a lane.
_WORK_PER_VARIABLE = 20
_ITERATIONS_PER_LANE = 7
# A large card is busy with about this many threads.
_THREADS_TO_FILL = 65_536
# The share of a card's free memory for the chains. Data, scratch space and copies need the rest.
_SHARE_FOR_STATE = 1 / 3


def warn_user(text: str) -> None:
    """Issue a warning that is attributed to the user's calling line, not to this package."""
    package, frame, level = str(Path(__file__).parents[1]), sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, stacklevel=level)


@cache
def _warn_once(finding: Finding, consequence: str) -> None:
    warn_user(f"{consequence}: {finding.detail}. {finding.remedy}")


def uses_gpu(objective: Objective, options: Options, executor: Executor) -> bool:
    """Whether the chains run on a GPU. An error if the user asks for one that does not work."""
    if options.device == "cpu" or (options.device == "auto" and not objective.is_parallel):
        return False
    if (
        options.device == "auto"
        and options.fuse is None
        and _only_compiles_for_cpu(objective.roots)
    ):
        return False
    for card in _cards(options):
        status = executor.call(partial(gpu_status, card))
        if status.works:
            continue
        if options.device != "auto":
            asked = options.device if card is None else list(options.device)
            raise RuntimeError(
                f"device={asked!r} needs a GPU, but {status.detail}. {status.remedy}"
            )
        if status.expected:
            _warn_once(status, "Running on the CPU")
        return False
    return options.device != "auto" or executor.call(partial(_runs_on_gpu, objective.for_workers()))


def _only_compiles_for_cpu(roots: Sequence[Node]) -> bool:
    return compiles_quickly(roots, cuda=False) and not compiles_quickly(roots, cuda=True)


def _cards(options: Options) -> Sequence[int | None]:
    """The device numbers of the GPUs to use; `None` stands for the current GPU."""
    return options.device if isinstance(options.device, tuple) else [None]


def _runs_on_gpu(objective: Objective) -> bool:
    return objective.runs_on_gpu(sys.modules["cupy"])


def compiles(roots: Sequence[Node], gpu: bool, options: Options, executor: Executor) -> bool:
    """Whether the steps become compiled kernels, rather than run on arrays."""
    if options.fuse is False or (options.fuse is None and not compiles_quickly(roots, gpu)):
        return False
    if options.fuse and (nodes := sum(1 for _ in walk(roots))) > MOST_COMPILED_NODES:
        raise ValueError(
            f"fuse=True: the objective has {nodes:,} operations, and a kernel takes "
            f"{MOST_COMPILED_NODES:,}. Replace Python loops by array operations, or drop fuse"
        )
    if gpu or (status := executor.call(compiler_status)).works:
        return True
    if options.fuse:
        raise RuntimeError(
            f"fuse=True needs a compiler, but there is {status.detail}. {status.remedy}"
        )
    _warn_once(status, "Running on NumPy arrays, which is much slower")
    return False


def choose_backend(
    algorithm: Algorithm, roots: Sequence[Node], gpu: bool, compiled: bool, options: Options
) -> Backend:
    lanes = choose_lanes(algorithm, roots) if gpu and compiled else 1
    backend = Backend(Layout(gpu, algorithm.task.real, lanes), compiled)
    if not gpu or options.client is not None:
        return backend
    # Other threads do not share the caller's current card, so it is fixed here.
    card = _cards(options)[0]
    return replace(backend, gpu=backend.xp.cuda.runtime.getDevice() if card is None else card)


def choose_lanes(algorithm: Algorithm, roots: Sequence[Node]) -> int:
    """Choose how many GPU threads share one chain: a power of two, up to a warp.

    The count doubles while a chain's state is too large for the threads' registers, or while the
    GPU has idle threads and most of the work is in loops long enough to split.
    """
    size, chains = algorithm.task.size, algorithm.chains * algorithm.task.problem.sweep.cells
    state = sum(variable.size for variable in algorithm.state if variable.shape)
    work_by_loop_length = Counter({size: _WORK_PER_VARIABLE * size})
    for node, times in walk(roots):
        work_by_loop_length[max(node.shape, default=1)] += times * weight(node)

    lanes = 1
    while lanes < WARP:
        is_crowded = size > lanes * _VARIABLES_PER_LANE or state > lanes * _STATE_PER_LANE
        is_idle = chains * lanes < _THREADS_TO_FILL
        long_enough = _ITERATIONS_PER_LANE * lanes
        shareable = sum(
            work for length, work in work_by_loop_length.items() if length >= long_enough
        )
        mostly_shareable = 2 * shareable > work_by_loop_length.total()
        if not ((is_crowded and size > lanes) or (is_idle and mostly_shareable)):
            break
        lanes *= 2
    return lanes


def describe_cards(backend: Backend, options: Options, executor: Executor) -> tuple[str, int]:
    """The name of the first GPU in use, and the bytes of chain state that fit on each GPU."""
    cards = [backend.gpu, *_cards(options)[1:]]
    found = [executor.call(partial(_describe_card, replace(backend, gpu=card))) for card in cards]
    return found[0][0], max(1, int(_SHARE_FOR_STATE * min(free for _, free in found)))


def _describe_card(backend: Backend) -> tuple[str, int]:
    return backend.device, backend.free_gpu_bytes()
