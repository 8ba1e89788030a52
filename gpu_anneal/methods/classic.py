"""The classic method: plain simulated annealing, cooled by a counter of rejections.

Kirkpatrick, Gelatt and Vecchi, "Optimization by simulated annealing" (1983). The rule itself is
the first four methods of `ClassicStep`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from gpu_anneal.graph.interpreter import evaluate
from gpu_anneal.graph.node import (
    Node,
    Shape,
    apply,
    constant,
    data,
    equal,
    substitute,
    symbol,
    where,
)
from gpu_anneal.graph.operations import Kind, Op
from gpu_anneal.graph.program import CELL, CHAIN, STEP
from gpu_anneal.problem import checks
from gpu_anneal.problem.discrete import DiscreteBox
from gpu_anneal.problem.space import Box
from gpu_anneal.problem.sweep import Each
from gpu_anneal.tracing import Untraceable, trace_call

from .base import Algorithm, Assessment, ChainView, Checks, Method, Phase, Stage
from .cooling import SCHEDULES
from .discrete import moves as discrete_moves
from .metropolis import accepts, count_rejection, set_temperature
from .moves import MOVES
from .random import Random, keys_from_seed
from .state import Chain, Evaluation, Feasibility, Field
from .task import BLACK_BOX_CHAINS, Calling, Task

_CHAINS_ON_CPU, _CHAINS_ON_GPU = 1024, 16384
_MOST_PROBES = 1_000_000
# The engine samples the chains about so often in a run. From an early step on, it also does
# whenever the steps have grown by this factor, so that a study can tell how short chains would do.
_SAMPLES, _FIRST_EARLY_SAMPLE, _GROWTH_BETWEEN_SAMPLES = 32, 8, 2**0.25
# A user's move in a discrete space is tried on so many points before the search.
_TRIAL_MOVES = 64

# A move or a schedule: the name of a built-in one, or a function.
Choice = str | Callable[..., Any]


class ClassicStep(Stage):
    """One step of plain simulated annealing: propose, accept or reject, and perhaps cool.

    Steps before 0 sample random points to set the temperature. Step 0 evaluates the start.
    """

    finite_probes = Field()
    coolings = Field()
    # The total violation at the current point; 0 if that is feasible.
    violation = Field()
    stopped = Field(kind=Kind.INT)

    def propose(self, move: Choice) -> Node:
        return self.space.nearest(self.moved(move, self.chain.x))

    def accept_or_reject(self, found: Evaluation) -> None:
        chain, setting = self.chain, self.task.setting
        accepted = accepts(chain, found.energy, setting("boltzmann") * chain.temperature)
        accepted = self._feasibility_first(found, accepted)
        with self.when(accepted):
            self._stop_if_settled(found.point)
            chain.accepted += 1
            self._move(found)
        if self.task.settings["cool_every"] is None:
            with self.when(~accepted):
                count_rejection(chain, setting("rejections"), self.cool)
        else:
            with self.when(equal(STEP % setting("cool_every"), 0)):
                self.cool()

    def cool(self) -> None:
        self.coolings += 1.0
        cooler = self._by_choice("schedule", self.next_temperature, self.chain.temperature)
        set_temperature(self.chain, cooler)

    def warm_up(self, found: Evaluation) -> None:
        """Set the first temperature: the mean of the probes' finite |f|, or 1 if that is 0."""
        chain = self.chain
        with self.when((STEP < 0) & (abs(found.fun) < math.inf)):
            self.finite_probes += 1.0
            chain.temperature += (abs(found.fun) - chain.temperature) / self.finite_probes
        with self.when(STEP >= 0):
            if self.task.settings["temperature"] is None:
                chain.temperature = where(chain.temperature > 0.0, chain.temperature, 1.0)
            else:
                chain.temperature = self.task.setting("temperature")
            chain.initial_temperature = chain.temperature
            self._move(found, is_start=True)

    def is_active(self) -> Node:
        active = super().is_active()
        if isinstance(self.task.settings["probes"], Each):
            active &= -self.task.setting("probes") <= STEP
        if self.task.settings["epsilon"] is not None:
            active &= self.stopped < 1
        return active

    def ask(self) -> Node:
        point = self.program.local(self._by_choice("move", self.propose, self.chain.x))
        with self.when(STEP <= 0):
            anywhere = self.anywhere()
            start = self.chain.given_start_or(anywhere)
            self.program.assign(point, where(STEP < 0, anywhere, start))
        return self.program.read(point)

    def tell(self, found: Evaluation) -> None:
        with self.when(STEP > 0):
            self.accept_or_reject(found)
        with self.when(STEP <= 0):
            self.warm_up(found)

    def anywhere(self) -> Node:
        return self.space.whole.sample(self.random.replayed().symmetric(self.task.size))

    def moved(self, move: Choice, x: Node) -> Node:
        """What a move makes of a point."""
        reach = self.space.at_least_one(self.task.setting("step_size") * self.space.width)
        operands = x, reach, self.chain.temperature, self.random
        return _traced("move", move if callable(move) else MOVES[move], x.shape, *operands)

    def next_temperature(self, schedule: Choice) -> Node:
        operands = self.chain.temperature, self.chain.initial_temperature, self.coolings
        function = schedule if callable(schedule) else SCHEDULES[schedule]
        return _traced("schedule", function, (), *operands, self.task.setting("cooling"))

    def _move(self, found: Evaluation, is_start: bool = False) -> None:
        self.chain.move_to(found.point, found.fun, found.energy)
        self.chain.keep_if_best(found, force=is_start)
        if found.constraints is not None:
            self.violation = _total_violation(found.constraints)

    def _feasibility_first(self, found: Evaluation, accepted: Node) -> Node:
        """Override the Metropolis decision if either point is infeasible: less violation wins.

        Deb, "An efficient constraint handling method for genetic algorithms" (2000).
        """
        if found.constraints is None:
            return accepted
        violation = self.hold(_total_violation(found.constraints))
        return where(violation + self.violation > 0.0, violation <= self.violation, accepted)

    def _stop_if_settled(self, point: Node) -> None:
        settings, setting = self.task.settings, self.task.setting
        if settings["epsilon"] is not None:
            settled = apply(Op.SQRT, ((point - self.chain.x) ** 2).sum()) < setting("epsilon")
            if settings["min_temperature"] is not None:
                settled &= self.chain.temperature < setting("min_temperature")
            self.stopped = where(settled, self.stopped + 1, 0)

    def _by_choice(self, name: str, build: Callable[[Choice], Node], like: Node) -> Node:
        """What `build` makes of the move or schedule. In a sweep, each cell branches to its own."""
        setting = self.task.settings[name]
        if not isinstance(setting, Each):
            return build(setting)
        choices, result = _choices(setting), self.program.local(like)
        numbers = [choices.index(item) for item in setting.items]
        chosen = data(numbers, Kind.INT, self.task.problem.sweep.rows(setting))
        for number, choice in enumerate(choices):
            with self.when(equal(chosen, number)):
                self.program.assign(result, build(choice))
        return self.program.read(result)


class DiscreteClassicStep(ClassicStep):
    """That step in a discrete space, whose own moves are equally likely."""

    def propose(self, move: Choice) -> Node:
        chain, space = self.chain, self.task.discrete
        if callable(move):
            # Before its start, a chain's point is NaN.
            x = self.space.nearest(chain.x)
            moved = self.hold(self.moved(move, apply(Op.REAL_TO_INT, x)))
            return where(self.hold(discrete_moves.is_valid(space, moved)), moved, x)
        kind = self.hold(self.random.integers(len(discrete_moves.moves_of(space))))
        choice = discrete_moves.Choice.drawn(self.random, self.task.size)
        return self.program.read(discrete_moves.move_of_kind(chain, kind, choice))

    def anywhere(self) -> Node:
        return discrete_moves.random_point(self.chain)

    def require_valid(self, move: Choice) -> None:
        """Try a move on some points, and raise an error if it leaves the space."""
        box = self.task.problem.box
        assert isinstance(box, DiscreteBox)
        if not callable(move):
            if move != "uniform":
                raise ValueError(
                    f"The move {move!r} adds to the variables, which would leave {box.space}: "
                    "leave it out, or give a function"
                )
            return
        x, chain = symbol((self.task.size,)), symbol(kind=Kind.INT)
        first, hot = constant(0, Kind.INT), constant(1.0)
        fixed = {CHAIN: chain, STEP: first, CELL: first, self.chain.temperature: hot}
        moved = substitute([self.moved(move, apply(Op.REAL_TO_INT, x))], fixed)
        inputs = {x: box.samples(_TRIAL_MOVES).T, chain: np.arange(_TRIAL_MOVES, dtype=np.int32)}
        box.require_points("What the move returns", evaluate(moved, inputs)[0].T)


def _choices(setting: Choice | Each) -> list[Choice]:
    """The distinct moves or schedules of a setting."""
    distinct: list[Choice] = []
    for choice in setting.items if isinstance(setting, Each) else [setting]:
        if choice not in distinct:
            distinct.append(choice)
    return distinct


def _traced(name: str, function: Callable[..., Any], shape: Shape, *operands: Any) -> Node:
    """The graph of a "move" or a "schedule"."""
    try:
        result = trace_call(function, *operands)
    except Untraceable as refusal:
        raise ValueError(f"The {name} is compiled, so it must be traced. {refusal}") from None
    if result.shape != shape:
        raise ValueError(f"The {name} must return the shape {shape}, not {result.shape}")
    return result


def _total_violation(constraints: Feasibility) -> Node:
    return where(constraints.feasible, 0.0, constraints.violations.sum())


def _require_finite_box(box: Box) -> None:
    if box.is_open.any():
        cell, k = np.argwhere(box.is_open)[0]
        raise ValueError(
            f"The bounds ({box.low[cell, k]}, {box.high[cell, k]}) of {box.names[k]} must be "
            "finite for the classic method, whose steps are shares of them. Narrow them, or use "
            "the default method"
        )


class ClassicAlgorithm(Algorithm):
    """A run of classic annealing: temperature probes, then a set number of steps per cell."""

    # Chains that are not polished end further apart.
    radius = 0.03

    def __init__(self, task: Task, chains: int | None, maxfun: int | None):
        _require_finite_box(task.problem.box)
        self.steps = task.setting_by_cell("steps")
        self.probes = task.setting_by_cell("probes")
        if task.settings["temperature"] is not None:
            self.probes = np.zeros_like(self.probes)
        most_probes, self.last_step = int(self.probes.max()), int(self.steps.max()) + 1
        usual = _CHAINS_ON_GPU if task.gpu else _CHAINS_ON_CPU
        usual = BLACK_BOX_CHAINS if task.calling is Calling.BY_POINT else usual
        steps = most_probes + self.last_step
        chains = chains or task.affordable_chains(task.share_of_chains(usual), maxfun, steps)
        super().__init__(task, chains)
        self.stage = DiscreteClassicStep if task.problem.discrete else ClassicStep
        self.stages = (self.stage,)
        if task.problem.discrete:
            for move in _choices(task.settings["move"]):
                DiscreteClassicStep(self.new_chain(Random(keys_from_seed(0)))).require_valid(move)
        if maxfun is not None and maxfun < chains * (most_probes + 1):
            raise ValueError(
                f"maxfun={maxfun} does not cover the {most_probes} probes and the start of "
                f"{chains} chains: raise it to {chains * (most_probes + 1)} or more"
            )

    @property
    def expected_seconds(self) -> float:
        return float((self.probes + self.steps).mean()) * self.seconds_per_step

    def phases(self) -> Iterator[Phase]:
        """Yield the ranges of steps, split at the last step of each cell.

        Early ranges grow geometrically, so that progress is sampled often at first.
        """
        ends = np.unique(self.steps) + 1
        sample_every = max(1, int(ends[-1]) // _SAMPLES)
        early_ends, step = [], float(_FIRST_EARLY_SAMPLE)
        while step * (_GROWTH_BETWEEN_SAMPLES - 1) < sample_every and step < ends[-1] - 1:
            early_ends.append(round(step) + 1)
            step *= _GROWTH_BETWEEN_SAMPLES
        start = -int(self.probes.max())
        for end in sorted({1, *early_ends, *ends.tolist()}):
            may_idle = self.task.settings["epsilon"] is not None and start > 0
            yield Phase(self.stage, start, end, max(sample_every, 1 - start), may_idle=may_idle)
            start = end

    def assess(self, phase: Phase, chains: ChainView) -> Assessment:
        return Assessment(steps_done=self.steps[chains.cells] < phase.end)

    def steps_taken(self, chains: ChainView) -> np.ndarray:
        return np.maximum(super().steps_taken(chains) - self.probes[chains.cells] - 1, 0)

    def value_scale(self, chains: ChainView) -> np.ndarray:
        return np.median(chains.read(Chain.initial_temperature), axis=1)

    def traced_settings(self) -> dict[str, Node]:
        step = self.stage(self.new_chain(Random(keys_from_seed(0))))
        move = partial(step.moved, x=apply(Op.REAL_TO_INT, step.chain.x))
        graphs: dict[str, Callable[[Choice], Node]] = {
            "move": move if self.task.problem.discrete else step.propose,
            "schedule": step.next_temperature,
        }
        return {
            f"{name} {number}" if number else name: build(choice)
            for name, build in graphs.items()
            for number, choice in enumerate(_choices(self.task.settings[name]))
            if callable(choice)
        }


@dataclass(frozen=True)
class Classic(Method):
    """Plain simulated annealing, for studying the method or for sampling.

    It does not polish, and rarely reaches a hard minimum. Any setting may be an `Each`.

    Parameters
    ----------
    steps : int
        The proposals that each chain makes.
    cooling : float
        The factor by which the temperature falls.
    rejections : int
        A chain cools each time that it has rejected this many proposals.
    boltzmann : float
        An uphill move passes with probability ``exp(-rise / (boltzmann * temperature))``.
    probes : int
        The first temperature is the mean of ``abs(f)`` at this many random points.
    step_size : float
        The largest move of a variable, as a share of its range.
    temperature : float, optional
        The first temperature, in place of the probes.
    cool_every : int, optional
        Cool after every so many steps, instead of by rejections.
    epsilon : float, optional
        A chain stops when it accepts a move shorter than this.
    min_temperature : float, optional
        `epsilon` only stops a chain that is colder than this.
    move : {"uniform", "gaussian", "cauchy"} or callable
        A function ``move(x, reach, temperature, rng)`` returns the proposal. In a discrete space
        the default is that space's own moves.
    schedule : {"geometric", "logarithmic", "inverse"} or callable
        A function ``schedule(temperature, initial, count, cooling)`` returns the next temperature.
    """

    steps: int | Each = 299
    cooling: float | Each = 0.9
    rejections: int | Each = 5
    boltzmann: float | Each = 1.0
    probes: int | Each = 4
    step_size: float | Each = 0.25
    temperature: float | Each | None = None
    cool_every: int | Each | None = None
    epsilon: float | Each | None = None
    min_temperature: float | Each | None = None
    move: Choice | Each = "uniform"
    schedule: Choice | Each = "geometric"

    name = "classic"
    choices = ("move", "schedule")
    checks: ClassVar[Checks] = {
        **dict.fromkeys(("steps", "rejections", "cool_every"), checks.count),
        **dict.fromkeys(("boltzmann", "step_size", "epsilon", "min_temperature"), checks.positive),
        "move": partial(checks.named_function, known=MOVES),
        "schedule": partial(checks.named_function, known=SCHEDULES),
        "probes": partial(checks.count, most=_MOST_PROBES),
        "cooling": partial(
            checks.real, wanted="above 0 and at most 1", allowed=lambda c: 0 < c <= 1
        ),
        "temperature": partial(
            checks.real, wanted="finite and at least 0", allowed=lambda t: 0 <= t < math.inf
        ),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_temperature is not None and self.epsilon is None:
            raise ValueError("min_temperature only limits when epsilon applies: give epsilon too")

    def algorithm(self, task: Task, chains: int | None, maxfun: int | None) -> Algorithm:
        return ClassicAlgorithm(task, chains, maxfun)
