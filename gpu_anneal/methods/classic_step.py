"""One step of the classic rule, for one chain."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from gpu_anneal.graph.node import Node, Shape, apply, equal, where
from gpu_anneal.graph.operations import Kind
from gpu_anneal.graph.program import STEP
from gpu_anneal.problem.sweep import Each
from gpu_anneal.tracing import Untraceable, trace_call

from .chain import Chain, Evaluation, Field
from .metropolis import accepts, cooled, count_rejection
from .moves import MOVES, SCHEDULES
from .rule import Stage
from .task import Task

if TYPE_CHECKING:
    from .classic import Classic


class ClassicChain(Chain):
    finite_probes = Field()
    coolings = Field()
    violation = Field()
    stopped = Field(kind=Kind.INT)


class ClassicStep(Stage):
    """Ticks before 0 probe the temperature, tick 0 is the start, and the steps follow."""

    def __init__(self, settings: Classic, task: Task):
        self.settings = settings
        self.task = task
        self.setting = partial(settings.node, task.problem.sweep)

    def propose(self, chain: ClassicChain) -> Node:
        reach = self.task.effective(self.setting("step_size") * self.task.span)
        operands = chain.x, reach, chain.temperature, chain.random
        return self.task.clamped(self._call("move", MOVES, reach.shape, *operands))

    def step(self, chain: ClassicChain, found: Evaluation) -> None:
        accepted = accepts(chain, found.value, self.setting("boltzmann") * chain.temperature)
        accepted = self._unless_infeasible(chain, found, accepted)
        with chain.when(accepted):
            self._stop_if_settled(chain, found.point)
            chain.accepted += 1
            self._move(chain, found)
        if self.settings.cool_every is None:
            with chain.when(~accepted):
                count_rejection(chain, self.setting("rejections"), partial(self.cool, chain))
        else:
            with chain.when(equal(STEP % self.setting("cool_every"), 0)):
                self.cool(chain)

    def cool(self, chain: ClassicChain) -> None:
        chain.coolings += 1.0
        operands = chain.temperature, chain.initial_temperature, chain.coolings
        colder = self._call("schedule", SCHEDULES, (), *operands, self.setting("cooling"))
        chain.temperature = cooled(colder, self.task.real)

    def warm_up(self, chain: ClassicChain, found: Evaluation) -> None:
        """The first temperature is the mean of the probes' finite |f|, or 1 if that is 0."""
        with chain.when((STEP < 0) & (abs(found.value) < math.inf)):
            chain.finite_probes += 1.0
            chain.temperature += (abs(found.value) - chain.temperature) / chain.finite_probes
        with chain.when(STEP >= 0):
            if self.settings.temperature is None:
                chain.temperature = where(chain.temperature > 0.0, chain.temperature, 1.0)
            else:
                chain.temperature = self.setting("temperature")
            chain.initial_temperature = chain.temperature
            self._move(chain, found, first=True)

    def is_active(self, chain: ClassicChain) -> Node:
        active = super().is_active(chain)
        if isinstance(self.settings.probes, Each):
            active &= -self.setting("probes") <= STEP
        if self.settings.epsilon is not None:
            active &= chain.stopped < 1
        return active

    def ask(self, chain: ClassicChain) -> Node:
        point = chain.program.local(self.propose(chain))
        with chain.when(STEP <= 0):
            anywhere = self.task.anywhere(
                chain.random.rewound().symmetric(self.task.size) * 0.5 + 0.5
            )
            chain.program.assign(point, where(STEP < 0, anywhere, self.task.start(chain, anywhere)))
        return chain.program.read(point)

    def tell(self, chain: ClassicChain, found: Evaluation) -> None:
        with chain.when(STEP > 0):
            self.step(chain, found)
        with chain.when(STEP <= 0):
            self.warm_up(chain, found)

    def _move(self, chain: ClassicChain, found: Evaluation, first: bool = False) -> None:
        chain.move_to(found.point, found.value)
        chain.keep_if_best(found, force=first)
        if found.violations is not None:
            chain.violation = _total(found)

    def _unless_infeasible(self, chain: ClassicChain, found: Evaluation, accepted: Node) -> Node:
        """Unless both points are feasible, the smaller violation decides."""
        if found.violations is None:
            return accepted
        violation = chain.hold(_total(found))
        return where(violation + chain.violation > 0.0, violation <= chain.violation, accepted)

    def _stop_if_settled(self, chain: ClassicChain, point: Node) -> None:
        if self.settings.epsilon is not None:
            settled = apply("sqrt", ((point - chain.x) ** 2).sum()) < self.setting("epsilon")
            if self.settings.min_temperature is not None:
                settled &= chain.temperature < self.setting("min_temperature")
            chain.stopped = where(settled, chain.stopped + 1, 0)

    def _call(
        self, name: str, known: Mapping[str, Callable[..., Any]], shape: Shape, *operands: Any
    ) -> Node:
        """Trace a move or a schedule, which is a function or the name of a known one."""
        chosen = getattr(self.settings, name)
        try:
            result = trace_call(chosen if callable(chosen) else known[chosen], *operands)
        except Untraceable as refusal:
            raise ValueError(f"The {name} is compiled, so it must be traced. {refusal}") from None
        if result.shape != shape:
            raise ValueError(f"The {name} must return the shape {shape}, not {result.shape}")
        return result


def _total(found: Evaluation) -> Node:
    assert found.violations is not None
    return where(found.feasible, 0.0, found.violations.sum())
