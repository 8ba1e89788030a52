"""Where legs run: on this machine's devices, or on a Dask cluster. Both are executors."""

from __future__ import annotations

import pickle
import queue
import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import Any, TypeVar

from .job import Job
from .legs import Leg, Outcome, run_leg
from .options import Options

Answer = TypeVar("Answer")

# What belongs to one worker thread: its card, and its jobs with their compiled kernels.
_own = threading.local()


class Workers(ABC):
    # Whether the caller's thread could do a worker's job itself.
    is_local: bool

    @abstractmethod
    def count(self, job: Job) -> int:
        """How many legs can run at a time."""

    @abstractmethod
    def ask(self, question: Callable[[], Answer]) -> Answer:
        """The answer on a machine where legs run."""

    @abstractmethod
    def prepare(self, job: Job) -> None:
        """Have the workers compile, so that this does not count as searching."""

    @abstractmethod
    def submit(self, job: Job, leg: Leg, abandoned: threading.Event) -> Future[Outcome]: ...

    @abstractmethod
    def close(self) -> None: ...


def hire(options: Options) -> Workers:
    if options.client is not None:
        return Cluster(options.client)
    return Devices(options.device if isinstance(options.device, tuple) else [None])


class Devices(Workers):
    """A thread for each card, or one for the CPU or the current card."""

    is_local = True

    def __init__(self, cards: Sequence[int | None]):
        self.cards = cards
        self._pool: ThreadPoolExecutor | None = None

    def count(self, job: Job) -> int:
        # A function of one point gains nothing from threads, and may not be safe in them.
        return 1 if job.by_points else len(self.cards)

    def ask(self, question: Callable[[], Answer]) -> Answer:
        return question()

    def _threads(self, job: Job) -> ThreadPoolExecutor:
        if self._pool is None:
            free: queue.SimpleQueue[int | None] = queue.SimpleQueue()
            for card in (job.backend.gpu, *self.cards[1:]):
                free.put(card)
            self._pool = ThreadPoolExecutor(self.count(job), "gpu-anneal", _take_card, (free,))
        return self._pool

    def prepare(self, job: Job) -> None:
        # No thread can finish before all have begun, so each takes one task.
        begun = threading.Barrier(self.count(job))

        def compile_own(_: int) -> object:
            begun.wait()
            return _own.job(job).stepper

        list(self._threads(job).map(compile_own, range(begun.parties)))

    def submit(self, job: Job, leg: Leg, abandoned: threading.Event) -> Future[Outcome]:
        return self._threads(job).submit(lambda: run_leg(_own.job(job), leg, abandoned.is_set))

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)


def _take_card(free: queue.SimpleQueue[int | None]) -> None:
    card = free.get()
    _own.job = cache(lambda job: replace(job, backend=replace(job.backend, gpu=card)))


class Cluster(Workers):
    """Dask places the legs, and runs again those of a worker that dies.

    Workers fetch a job once, by name, from the scheduler. As an argument it would travel with every
    leg, and as a future it would draw all legs to the worker that holds it.
    """

    is_local = False

    def __init__(self, client: Any):
        client.wait_for_workers(1)
        self.client = client
        self.threads = list(client.nthreads().values())
        self.executor = client.get_executor(pure=False)
        self._names: dict[Job, str] = {}

    def count(self, job: Job) -> int:
        return len(self.threads) if job.backend.layout.cuda else sum(self.threads)

    def ask(self, question: Callable[[], Answer]) -> Answer:
        return self.client.submit(question, pure=False).result()

    def prepare(self, job: Job) -> None:
        from .parcel import packed

        name = f"gpu-anneal-{uuid.uuid4().hex}"
        self.client.publish_dataset(packed(job), name=name)
        self._names[job] = name
        for task in [self.executor.submit(_compile, name) for _ in range(self.count(job))]:
            task.result()

    def submit(self, job: Job, leg: Leg, abandoned: threading.Event) -> Future[Outcome]:
        import dask

        # Dask advises `scatter` for large arguments, but scattered data die with their worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}):
            return self.executor.submit(partial(_run_published, self._names[job], leg))

    def close(self) -> None:
        self.executor.shutdown(wait=False)
        # The error of a lost scheduler has been raised already.
        with suppress(OSError):
            for name in self._names.values():
                self.client.unpublish_dataset(name)


def _published(name: str) -> Job:
    from distributed import get_client

    if not hasattr(_own, "fetch"):
        # A run has at most two jobs.
        _own.fetch = lru_cache(2)(lambda name: pickle.loads(get_client().get_dataset(name)))
    return _own.fetch(name)


def _compile(name: str) -> None:
    _ = _published(name).stepper


def _run_published(name: str, leg: Leg) -> Outcome:
    return run_leg(_published(name), leg)
