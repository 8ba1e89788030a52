"""Executors, which run tasks where the chains are: on this machine's devices, or on a Dask cluster.

A task is a function of a plan. Each worker has its own copy of the plan, with its own kernels.
"""

from __future__ import annotations

import io
import pickle
import queue
import sys
import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any, TypeVar

import cloudpickle
import numpy as np

from gpu_anneal.backends import gpu_status
from gpu_anneal.graph.node import Node, in_order, make

from .options import Options

if TYPE_CHECKING:
    from .plan import Plan

Answer = TypeVar("Answer")

# What belongs to one worker thread: its copies of the plans.
_worker = threading.local()


class Executor(ABC):
    """A pool of workers that lives for one run."""

    # Whether the workers are in this process.
    is_local: bool

    @abstractmethod
    def workers(self, plan: Plan) -> int:
        """How many tasks can run at a time."""

    @abstractmethod
    def call(self, function: Callable[[], Answer]) -> Answer:
        """Call a function on a machine where chains run, and wait for it."""

    @abstractmethod
    def submit(self, plan: Plan, task: Callable[[Plan], Answer]) -> Future[Answer]:
        """Start a task on any worker."""

    def on_each_worker(self, plan: Plan, task: Callable[[Plan], Answer]) -> list[Answer]:
        """Submit one copy of a task per worker, and return all their results."""
        futures = [self.submit(plan, task) for _ in range(self.workers(plan))]
        return [future.result() for future in futures]

    @abstractmethod
    def close(self) -> None: ...


def make_executor(options: Options) -> Executor:
    if options.client is not None:
        return DaskExecutor(options.client)
    return LocalExecutor(options.device if isinstance(options.device, tuple) else [None])


class LocalExecutor(Executor):
    """A thread pool on this machine: one thread per listed GPU, or else a single thread."""

    is_local = True

    def __init__(self, cards: Sequence[int | None]):
        self.cards = cards
        self._pool: ThreadPoolExecutor | None = None

    def workers(self, plan: Plan) -> int:
        # A function of one point gains nothing from threads, and may not be safe in them.
        return len(self.cards) if plan.objective.is_parallel else 1

    def call(self, function: Callable[[], Answer]) -> Answer:
        return function()

    def submit(self, plan: Plan, task: Callable[[Plan], Answer]) -> Future[Answer]:
        if self._pool is None:
            free: queue.SimpleQueue[int | None] = queue.SimpleQueue()
            for card in (plan.backend.gpu, *self.cards[1:]):
                free.put(card)
            self._pool = ThreadPoolExecutor(self.workers(plan), "gpu-anneal", _take_card, (free,))
        return self._pool.submit(lambda: _run(task, _worker.own_copy(plan)))

    def on_each_worker(self, plan: Plan, task: Callable[[Plan], Answer]) -> list[Answer]:
        # No thread can finish before all have begun, so each takes one task.
        all_begun = threading.Barrier(self.workers(plan))

        def together(own_plan: Plan) -> Answer:
            all_begun.wait()
            return task(own_plan)

        return super().on_each_worker(plan, together)

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)


def _take_card(free: queue.SimpleQueue[int | None]) -> None:
    card = free.get()
    _worker.own_copy = cache(lambda plan: plan.on_card(card))


def _run(task: Callable[[Plan], Answer], plan: Plan) -> Answer:
    plan.backend.use_in_thread()
    with np.errstate(all="ignore"):
        return task(plan)


class DaskExecutor(Executor):
    """The workers of a Dask cluster. Dask places the tasks, and repeats those of a lost worker.

    Workers fetch a plan once, by name, from the scheduler. As an argument it would travel with
    every task, and as a future it would draw all tasks to the worker that holds it.
    """

    is_local = False

    def __init__(self, client: Any):
        client.wait_for_workers(1)
        self.client = client
        self.threads = list(client.nthreads().values())
        self.executor = client.get_executor(pure=False)
        self._names: dict[Plan, str] = {}
        self._published: list[str] = []
        # For the chains of a black box, of which only the points go to the cluster.
        self.local = LocalExecutor([None])

    def workers(self, plan: Plan) -> int:
        return len(self.threads) if plan.backend.layout.cuda else sum(self.threads)

    def call(self, function: Callable[[], Answer]) -> Answer:
        return self.client.submit(_call_pickled, _pickled(function), pure=False).result()

    def submit(self, plan: Plan, task: Callable[[Plan], Answer]) -> Future[Answer]:
        if plan not in self._names:
            self._names[plan] = self.publish(plan.for_workers())
        return self.submit_published(self._names[plan], partial(_run_on_cluster, task))

    def publish(self, item: Any) -> str:
        """Leave an object with the scheduler until the run ends. Returns its name."""
        name = f"gpu-anneal-{uuid.uuid4().hex}"
        self.client.publish_dataset(_pickled(item), name=name)
        self._published.append(name)
        return name

    def submit_published(self, name: str, task: Callable[[Any], Answer]) -> Future[Answer]:
        """Start a task on any worker, with the worker's copy of a published object."""
        import dask

        # Dask advises `scatter` for large arguments, but scattered data die with their worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}):
            return self.executor.submit(partial(_with_published, task, name))

    def close(self) -> None:
        self.local.close()
        self.executor.shutdown(wait=False)
        # The error of a lost scheduler has been raised already.
        with suppress(OSError):
            for name in self._published:
                self.client.unpublish_dataset(name)


def _call_pickled(function: bytes) -> Any:
    with np.errstate(all="ignore"):
        return pickle.loads(function)()


def _with_published(task: Callable[[Any], Answer], name: str) -> Answer:
    from distributed import get_client

    if not hasattr(_worker, "fetch"):
        # A run has two plans at most: one for the search, and one for the final polish.
        _worker.fetch = lru_cache(2)(lambda name: pickle.loads(get_client().get_dataset(name)))
    return task(_worker.fetch(name))


def _run_on_cluster(task: Callable[[Plan], Answer], plan: Plan) -> Answer:
    if plan.backend.layout.cuda and "cupy" not in sys.modules:
        # This imports CuPy in a way that survives a cache folder which cannot be written.
        gpu_status()
    return _run(task, plan)


def _pickled(item: Any) -> bytes:
    """Pickle an object for another process, including its closures and deep graphs."""
    listed: set[Node] = set()

    class GraphPickler(cloudpickle.Pickler):
        def reducer_override(self, node: Any) -> Any:
            if not isinstance(node, Node):
                return super().reducer_override(node)
            # Ancestors go first and in order, as a graph can be deeper than pickle can recurse.
            ancestors = in_order(node.sources, stop=listed.__contains__)
            listed.update(ancestors)
            return _node, (ancestors, node.op, node.kind, node.shape, node.sources, node.arg)

    stream = io.BytesIO()
    try:
        GraphPickler(stream).dump(item)
    except Exception as error:
        error.add_note("With client=, an objective that is not traced must be picklable, args too.")
        raise
    return stream.getvalue()


def _node(ancestors: list[Node], *fields: Any) -> Node:
    return make(*fields)
