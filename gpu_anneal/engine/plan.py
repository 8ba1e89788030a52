"""Everything that is settled before a search: the graph, the rule, the backend and the waves."""

from __future__ import annotations

import secrets
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpu_anneal.graph.cost import work
from gpu_anneal.graph.node import substitute
from gpu_anneal.graph.shapes import concatenate
from gpu_anneal.methods.settings import Method
from gpu_anneal.methods.task import Task
from gpu_anneal.problem.problem import Problem
from gpu_anneal.problem.sweep import Each
from gpu_anneal.tracing import Traced, Untraceable, trace

from . import limits
from .hardware import choose_backend, compiles, device_room, uses_gpu, warn_user
from .job import Job
from .options import Options
from .workers import Workers


@dataclass(frozen=True)
class Request:
    """What the user asks for. `note` says why the objective is not traced, if it is not."""

    problem: Problem
    method: Method
    options: Options
    traced: Traced | None
    note: str = ""

    @property
    def by_points(self) -> bool:
        return self.traced is None and not self.options.vectorized

    def task(self, gpu: bool, compiled: bool, maxfun: int | None) -> Task:
        options = self.options
        # Python calls a function in double precision, and constraints are met to eight digits.
        double = self.by_points or self.problem.constraints
        return Task(
            self.problem,
            np.dtype(np.float64) if double else options.real,
            gpu,
            None if self.traced is None else work(self.traced.roots),
            options.vectorized,
            maxfun,
            limited=options.maxfun is not None or options.maxtime is not None,
            compiled=compiled,
        )

    def as_black_box(self, refusal: Untraceable) -> Request:
        if self.options.fuse:
            raise ValueError(f"fuse=True needs a traced objective. {refusal}") from None
        warn_user(
            f"{refusal} Until then Python calls the function for every point, which is often a "
            "thousand times slower, so few chains run. Pass trace=False to accept that silently."
        )
        return replace(self, traced=None, note=f"Not traced: {refusal}")


def make_request(problem: Problem, method: Method, options: Options) -> Request:
    request = Request(problem, method, options, None)
    if options.vectorized or not options.trace:
        cause = "vectorized=True" if options.vectorized else "trace=False"
        return replace(request, note=f"Not traced, as {cause}.")
    try:
        traced = _trace(problem)
    except Untraceable as refusal:
        return request.as_black_box(refusal)
    for note in traced.notes:
        warn_user(note)
    return replace(request, traced=traced)


def _trace(problem: Problem) -> Traced:
    box = problem.box
    in_box = partial(trace, low=box.low[0], high=box.high[0], integer=box.integer)
    args = [problem.sweep.node(item) if isinstance(item, Each) else item for item in problem.args]
    traced = in_box(problem.func, args=args, sign=problem.sign)
    if not problem.constraints:
        return traced
    parts = [in_box(each.func, args=each.args, scalar=False) for each in problem.constraints]
    values = [substitute([part.value], {part.point: traced.point})[0] for part in parts]
    return traced._replace(constraints=concatenate(values))


class Choices(NamedTuple):
    """What a run settles when it begins, and keeps wherever and with whatever limits it resumes.

    The method is tuned for `gpu`, `compiled` and `maxfun`. `lanes` is `None` until a GPU has run.
    """

    seed: int
    chains: int | None
    gpu: bool
    compiled: bool
    maxfun: int | None
    lanes: int | None = None
    cells_per_wave: int = 0


@dataclass(frozen=True)
class Plan:
    """`finish` refines in double precision what `job` found in single.

    A device can hold `room` bytes of state.
    """

    request: Request
    choices: Choices
    job: Job
    finish: Job | None
    workers: Workers
    device: str
    room: int

    @property
    def waves(self) -> list[range]:
        cells, size = range(self.job.problem.sweep.cells), self.choices.cells_per_wave
        return [cells[first : first + size] for first in cells[::size]]

    def pieces(self, job: Job, cells: int, at_once: int) -> int:
        """Into how many shards the chains of a wave are cut, for so many workers."""
        return at_once * -(-cells * limits.state_bytes(job) // (self.room * at_once))

    def is_resident(self, job: Job, cells: int) -> bool:
        alone = self.workers.is_local and self.workers.count(job) == 1
        return alone and self.pieces(job, cells, 1) == 1

    def compile(self) -> None:
        for job in filter(None, (self.job, self.finish)):
            if self.is_resident(job, self.choices.cells_per_wave):
                _ = job.stepper
            else:
                self.workers.prepare(job)

    def settings(self) -> dict[str, Any]:
        options, layout = self.request.options, self.job.backend.layout
        return {
            **self.request.method.described(),
            **{name: getattr(options, name) for name in ("target", "maxtime", "maxfun")},
            "chains": self.job.rule.chains,
            "group": self.job.rule.group,
            "record": options.record,
            "dtype": options.real.name,
            "lanes": layout.lanes,
            "block_width": layout.width,
        }


def make_plan(request: Request, workers: Workers, earlier: Choices | None = None) -> Plan:
    options, traced = request.options, request.traced
    roots = traced.roots if traced else []
    gpu = uses_gpu(options, request.by_points, workers.ask)
    compiled = compiles(roots, gpu, options, workers.ask)
    seed = secrets.randbits(63) if options.seed is None else options.seed
    choices = earlier or Choices(seed, options.chains, gpu, compiled, options.maxfun)
    task = request.task(choices.gpu, choices.compiled, choices.maxfun)
    rule = request.method.rule(task, choices.chains)
    backend = choose_backend(rule, roots, gpu, compiled, options)
    if gpu and compiled and choices.lanes:
        backend = replace(backend, layout=replace(backend.layout, lanes=choices.lanes))
    job = Job(rule, traced, backend, choices.seed, options.record, options.target, options.maxfun)

    finish = None
    if task.real != np.float64 and rule.finishing_phase(0) is not None:
        double = np.dtype(np.float64)
        finish = replace(
            job,
            rule=request.method.rule(replace(task, real=double), rule.chains),
            backend=replace(backend, layout=replace(backend.layout, real=double)),
            finishing=True,
        )

    device, room = device_room(backend, options, workers.ask)
    count, cells = workers.count(job), task.problem.sweep.cells
    size = choices.cells_per_wave or limits.cells_per_wave(finish or job, room, count)
    # A wave that a limit has stopped keeps its state, if anything can continue it.
    all_kept = options.maxtime is not None or None not in (options.maxfun, options.out)
    limits.require_memory(finish or job, cells if all_kept else min(cells, size * count))
    lanes = backend.layout.lanes if gpu and compiled else choices.lanes
    choices = choices._replace(chains=rule.chains, lanes=lanes, cells_per_wave=size)
    return Plan(request, choices, job, finish, workers, device, room)
