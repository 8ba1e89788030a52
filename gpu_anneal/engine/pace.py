"""How many ticks fit into a time. Nothing that is computed depends on the answer."""

from gpu_anneal.methods.rule import Phase

from .job import Job


class Pace:
    def __init__(self, job: Job):
        task, compiled = job.rule.task, job.backend.compiled
        speed = 1e11 if compiled and job.backend.layout.cuda else 1e9 if compiled else 1e7
        # A black box may take any time, so it begins with a single tick.
        self._cautious = 1e9 if task.work is None else (task.work + 100 * task.size) / speed
        self._measured: dict[object, tuple[float, int]] = {}

    def ticks(self, phase: Phase, chains: int, seconds: float) -> int:
        pace, then = self._measured.get(_kind(phase), (self._cautious, 1))
        # Fewer chains need not be faster, as they may leave the device idle.
        return max(1, int(seconds / (pace * max(1, chains / then))))

    def note(self, phase: Phase, chains: int, ticks: int, seconds: float) -> None:
        self._measured[_kind(phase)] = max(seconds / ticks, 1e-9), chains


def _kind(phase: Phase) -> object:
    """Ticks get cheaper as chains idle, which says nothing about any other phase."""
    return phase.stage, phase.start if phase.may_idle else None
