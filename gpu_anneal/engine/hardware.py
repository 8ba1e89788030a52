"""Chooses the backend, and the shape of its loops."""

from __future__ import annotations

import sys
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from gpu_anneal.backends import WARP, Backend, Finding, Layout, compiler_status, gpu_status
from gpu_anneal.graph.cost import walk, weight
from gpu_anneal.graph.node import Node
from gpu_anneal.methods.rule import Rule

from .limits import WAVE_BYTES
from .options import Options

# Has a question answered on a machine where the chains will run.
Ask = Callable[[Callable[[], Any]], Any]

# Beyond this many operations, compiling takes longer than most searches on arrays.
MOST_COMPILED_NODES = 12_000

# A thread keeps about so many variables of a chain in registers, and so much of its state.
_VARIABLES_PER_LANE = 16
_STATE_PER_LANE = 64
_WORK_PER_VARIABLE = 20
# A large card is busy with about this many threads.
_THREADS_TO_FILL = 65_536


def warn_user(text: str) -> None:
    """Warn at the line that called into this package."""
    package, frame, level = str(Path(__file__).parents[1]), sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, stacklevel=level)


@cache
def _warn_once(finding: Finding, consequence: str) -> None:
    warn_user(f"{consequence}: {finding.detail}. {finding.remedy}")


def uses_gpu(options: Options, called_point_by_point: bool, ask: Ask) -> bool:
    if options.device == "cpu" or (options.device == "auto" and called_point_by_point):
        return False
    status = ask(gpu_status)
    if not status.works and options.device != "auto":
        raise RuntimeError(
            f"device={options.device!r} needs a GPU, but {status.detail}. {status.remedy}"
        )
    if not status.works and status.expected:
        _warn_once(status, "Running on the CPU")
    return status.works


def choose_backend(
    rule: Rule, roots: Sequence[Node], gpu: bool, compiled: bool, options: Options
) -> Backend:
    layout = choose_layout(rule, roots, gpu) if compiled else Layout(gpu, rule.task.real)
    backend = Backend(layout, compiled)
    if not gpu or options.client is not None:
        return backend
    if not isinstance(options.device, tuple):
        # Other threads do not share the caller's current card.
        return replace(backend, gpu=backend.xp.cuda.runtime.getDevice())
    if max(options.device) >= (count := backend.xp.cuda.runtime.getDeviceCount()):
        raise ValueError(
            f"device={list(options.device)} names a GPU that is not there: CuPy sees {count}, "
            "numbered from 0"
        )
    return replace(backend, gpu=options.device[0])


def device_room(backend: Backend, options: Options, ask: Ask) -> tuple[str, int]:
    """The name of the device, and the bytes of state that the smallest in use can hold."""
    if not backend.layout.cuda:
        return backend.device, WAVE_BYTES[False]
    cards = options.device if isinstance(options.device, tuple) else [backend.gpu]
    found = [ask(partial(_describe_card, replace(backend, gpu=card))) for card in cards]
    # Data, scratch space and copies of fields need the rest.
    return found[0][0], max(1, min(free for _, free in found) // 3)


def _describe_card(backend: Backend) -> tuple[str, int]:
    return backend.device, backend.free_gpu_bytes()


def compiles(roots: Sequence[Node], gpu: bool, options: Options, ask: Ask) -> bool:
    if options.fuse is False:
        return False
    nodes = sum(1 for _ in walk(roots))
    if nodes > MOST_COMPILED_NODES:
        if options.fuse:
            raise ValueError(
                f"fuse=True: the objective has {nodes:,} operations, and a kernel takes "
                f"{MOST_COMPILED_NODES:,}. Replace Python loops by array operations, or drop fuse"
            )
        return False
    if gpu or (status := ask(compiler_status)).works:
        return True
    if options.fuse:
        raise RuntimeError(
            f"fuse=True needs a compiler, but there is {status.detail}. {status.remedy}"
        )
    _warn_once(status, "Running on NumPy arrays, which is much slower")
    return False


def choose_layout(rule: Rule, roots: Sequence[Node], gpu: bool) -> Layout:
    """On a GPU, enough lanes to keep a chain in registers, and more while the card would idle."""
    task, lanes = rule.task, 1
    state = sum(variable.size for variable in rule.variables.values() if variable.shape)
    # Work, by the length of its longest loop. The method's own is in loops over the variables.
    loops = Counter({task.size: _WORK_PER_VARIABLE * task.size})
    for node, times in walk(roots):
        loops[max(node.shape, default=1)] += times * weight(node)

    def more_would_help() -> bool:
        crowded = task.size > lanes * _VARIABLES_PER_LANE or state > lanes * _STATE_PER_LANE
        idle = rule.chains * task.problem.sweep.cells * lanes < _THREADS_TO_FILL
        divisible = sum(work for length, work in loops.items() if length >= 7 * lanes)
        return (crowded and task.size > lanes) or (idle and 2 * divisible > loops.total())

    while gpu and lanes < WARP and more_would_help():
        lanes *= 2
    return Layout(gpu, task.real, lanes)
