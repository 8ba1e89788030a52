"""How much runs at a time, and a refusal before any work if the result could not be held."""

from __future__ import annotations

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from .job import Job

# The state of a wave, by whether on a GPU: enough to fill the device, little enough to save often.
WAVE_BYTES = {False: 2**26, True: 2**28}
# With several CPU workers each gets about so many waves, as some end sooner than others.
_WAVES_PER_WORKER = 4
# A cell's message, books and samples.
_BYTES_PER_CELL = 4000


@cache
def host_memory() -> float:
    """The machine's memory, or the container's limit if that is less."""
    memory = math.inf
    if "SC_PHYS_PAGES" in getattr(os, "sysconf_names", ()):
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, ValueError):
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return memory


def _path_numbers(job: Job) -> int:
    return math.prod(job.paths.shape(1, range(job.rule.chains)))


def state_bytes(job: Job) -> int:
    """Of one cell."""
    slots = sum(variable.size for variable in job.rule.variables.values())
    return (job.rule.chains * slots + _path_numbers(job)) * job.rule.task.real.itemsize


def cells_per_wave(job: Job, room: int, workers: int) -> int:
    """`room` is the state that one device can hold."""
    cells, gpu = job.problem.sweep.cells, job.backend.layout.cuda
    fitting = max(1, min(room, WAVE_BYTES[gpu]) // state_bytes(job))
    for_workers = workers if gpu or workers == 1 else workers * _WAVES_PER_WORKER
    waves = max(-(-cells // fitting), for_workers)
    return -(-cells // waves)


def require_memory(job: Job, cells_with_state: int) -> None:
    """Results and states are each held twice for a moment, while their parts are joined."""
    cells, chains, size = job.problem.sweep.cells, job.rule.chains, job.problem.size
    result = cells * (8 * (chains * (2 * size + 6) + _path_numbers(job)) + _BYTES_PER_CELL)
    needed = 2 * (result + cells_with_state * state_bytes(job))
    if needed > host_memory():
        raise MemoryError(
            f"{cells * chains:,} chains in {size:,} variables give a result of "
            f"{result / 1e9:,.1f} GB and need {needed / 1e9:,.1f} GB of memory, but this machine "
            f"has {host_memory() / 1e9:,.1f} GB: use fewer chains or cells"
        )
