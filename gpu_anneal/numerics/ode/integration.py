"""The loop over steps: their size, output between them, and events.

Steps are chosen as SciPy's explicit solvers choose them, after Hairer, Nørsett and Wanner, "Solving
Ordinary Differential Equations I" (1993), II.4. Derivatives are those of the steps that were taken,
with their sizes fixed: Bock, "Numerical treatment of inverse problems in chemical reaction
kinetics" (1981).
"""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

from gpu_anneal.graph.loops import scan
from gpu_anneal.graph.node import (
    Node,
    apply,
    clamp,
    constant,
    differentiated_as,
    equal,
    exp,
    frozen,
    where,
)
from gpu_anneal.graph.operations import Kind, Op
from gpu_anneal.graph.shapes import concatenate, full
from gpu_anneal.numerics.records import flattened, iterate, rebuilt, select
from gpu_anneal.numerics.roots import Stop, brackets, brent

from .jumps import Switch, delay_of_jump, plain_switches, time_to_next, timed_switches
from .system import Method, System, Vector, combination

# The most steps of one solve, the rejected ones included.
MOST_STEPS = 5_000
# An explicit method hands over once its stiff steps outnumber the others by so many, if the rest of
# the solve would take more than so many of them.
_STIFF_LEAD, MOST_STIFF_STEPS = 25, 1_000
# The next step is this share of what the error suggests, within these multiples of the last.
_SAFETY, _LEAST_GROWTH, _MOST_GROWTH = 0.9, 0.2, 10.0
# A solve fails if it needs a step below this share of the time, or near 0, below this size.
_LEAST_RELATIVE_STEP, _LEAST_STEP = 10 * sys.float_info.epsilon, 1e-100
# The step across a jump reaches to each side by this share of the time since the start.
_MARGIN_OF_JUMP = 1e-9
_EVENT_TOLERANCE = constant(4 * sys.float_info.epsilon)
_EVENT_STOP = Stop(_EVENT_TOLERANCE, _EVENT_TOLERANCE, iterations=100)
_FALSE, _TRUE = constant(False, Kind.BOOL), constant(True, Kind.BOOL)
_ZERO, _NO_LIMIT = constant(0.0), constant(math.inf)


class Event(NamedTuple):
    """A change of sign of `value`, a graph over the system's time and state.

    Only rising ones count if `direction` is positive, and only falling ones if it is negative. The
    solve ends at occurrence number `limit`.
    """

    value: Node
    direction: float
    limit: Node

    def occurs(self, before: Node, after: Node) -> Node:
        if self.direction == 0:
            return brackets(before, after)
        low, high = (before, after) if self.direction > 0 else (after, before)
        return (low <= 0.0) & (high >= 0.0)


class Solution(NamedTuple):
    """The states at the times of output, as (time, component), and the end of the solve.

    `counts` has the occurrences of each event, one of which may have ended it: `is_terminated`.
    """

    states: Node
    end_time: Node
    end_state: Node
    counts: list[Node]
    is_terminated: Node
    has_failed: Node


class _Position(NamedTuple):
    """What an accepted step changes. `signals` are the values of the events."""

    time: Node
    state: Vector
    rates: Vector
    signals: list[Node]
    counts: list[Node]
    # If the tolerances have slack, the largest magnitude of each component before this.
    peaks: Vector


class _Interpolant(NamedTuple):
    """The last step that was tried. The first of its `coefficients` is the state at its `start`."""

    start: Node
    size: Node
    coefficients: list[Vector]
    # Whether each event occurs in it.
    has_event: list[Node]


class _Progress(NamedTuple):
    """The state of a solve between two attempts at a step."""

    position: _Position
    interpolant: _Interpolant
    step_size: Node
    was_rejected: Node
    has_failed: Node
    # Of the latest steps, how many more were stiff than not, and whether that has ended the solve.
    stiff_lead: Node = _ZERO
    is_too_stiff: Node = _FALSE


@dataclass(frozen=True)
class Integration:
    """An initial value problem, and how to solve it.

    If it `fails_on_nan`, a step that meets NaN ends the solve, and is not tried again shorter.
    Unless it `is_needed`, the solve fails at once. Any `stiff_method` solves the problem anew where
    it is too stiff for `method`.
    """

    system: System
    method: Method
    start: Node
    end: Node
    initial: Node
    events: Sequence[Event] = ()
    first_step: Node | None = None
    max_step: Node = _NO_LIMIT
    fails_on_nan: bool = False
    is_needed: Node = _TRUE
    stiff_method: Method | None = None

    def solve(self, times: Node | None = None, is_linear: bool = False) -> Solution:
        """Integrate to the end, with output at some `times` in the order of passing them.

        Output that `is_linear` lies on straight lines between the steps.
        """
        last, states = self._integrated(times, is_linear)
        solution = self._solution(last, states)
        if self.stiff_method is None:
            return solution
        anew = replace(
            self, method=self.stiff_method, stiff_method=None, is_needed=last.is_too_stiff
        )
        # The steps that it stands for are so short that their chords follow the solution.
        return select(last.is_too_stiff, anew.solve(times), solution)

    def _integrated(self, times: Node | None, is_linear: bool) -> tuple[_Progress, Node]:
        """The progress at the end, and the states at the times of output."""
        first = self._beginning(interpolates=times is not None or bool(self.events))
        if times is None:
            last, _ = self._advanced(first, _ZERO, self.end)
            return last, full((0, self.initial.size), 0.0)

        def to_output(carries: list[Node], rows: list[Node]) -> tuple[list[Node], list[Node]]:
            progress, steps = self._advanced(*rebuilt((first, _ZERO), carries), *rows)
            state = (self._on_chord if is_linear else self._between)(progress, *rows)
            return flattened((progress, steps)), [concatenate(state)]

        stops = concatenate([times, self.end])
        finals, (states,) = scan(to_output, flattened((first, _ZERO)), [stops], stops.size)
        return rebuilt(first, finals), states[:-1]

    @cached_property
    def _direction(self) -> Node:
        return where(self.end < self.start, -1.0, 1.0)

    def is_before(self, time: Node, other: Node) -> Node:
        """Whether the solve passes one time strictly before another."""
        return self._direction * (time - other) < 0.0

    def _beginning(self, interpolates: bool) -> _Progress:
        state = self.system.split(self.initial)
        rates, signals = self.system(self.start, state), self._signals(self.start, state)
        state = self.system.after_call(self.start, state)
        zeros = [full(part.shape, 0.0) for part in state]
        coefficients = [state, *[zeros] * self.method.degree] if interpolates else []
        peaks = [] if self.system.slack is None else zeros
        size = self._initial_step(state, rates) if self.first_step is None else self.first_step
        return _Progress(
            _Position(self.start, state, rates, signals, [_ZERO] * len(signals), peaks),
            _Interpolant(self.start, constant(1.0), coefficients, [_FALSE] * len(signals)),
            frozen(size),
            was_rejected=_FALSE,
            has_failed=~(equal(size, size) & self.is_needed),
        )

    def _signals(self, time: Node, state: Vector) -> list[Node]:
        values = self.system.at([event.value for event in self.events], time, state)
        return [frozen(value) for value in values]

    def _initial_step(self, state: Vector, rates: Vector) -> Node:
        """The first size, from the norms of the state and of its first two derivatives."""
        system, span = self.system, abs(self.end - self.start)

        def norm(vector: Vector) -> Node:
            return system.mean_square(vector, system.weights(state)) ** 0.5

        size, speed = norm(state), norm(rates)
        trial = where((size < 1e-5) | (speed < 1e-5), 1e-6, 0.01 * size / speed)
        trial = apply(Op.MINIMUM, trial, apply(Op.LARGER, span, _LEAST_STEP))
        signed = trial * self._direction
        ahead = system(self.start + signed, combination([1, signed], [state, rates]))
        change = apply(Op.LARGER, norm(combination([1, -1], [ahead, rates])) / trial, speed)
        by_order = (0.01 / change) ** (1 / (self.method.error_order + 1))
        chosen = where(change <= 1e-15, apply(Op.LARGER, 1e-3 * trial, 1e-6), by_order)
        return apply(Op.MINIMUM, apply(Op.SMALLER, 100.0 * trial, span), chosen)

    def _advanced(self, progress: _Progress, steps: Node, goal: Node) -> tuple[_Progress, Node]:
        """The progress once a step covers the time `goal`, and the count of steps by then."""

        def proceeds(now: _Progress) -> Node:
            time = now.position.time
            is_short = self.is_before(time, goal) | equal(time, self.start)
            has_ended = now.has_failed | self._is_terminated(now.position)
            return is_short & self.is_before(time, self.end) & ~has_ended

        last, steps, is_capped = iterate(
            self._attempt, proceeds, progress, MOST_STEPS, count=steps, is_limit=True
        )
        return last._replace(has_failed=last.has_failed | is_capped), steps

    def _is_terminated(self, position: _Position) -> Node:
        reached = _FALSE
        for event, count in zip(self.events, position.counts, strict=True):
            reached |= count >= event.limit
        return reached

    @cached_property
    def _foreseen(self) -> list[Switch]:
        """The switches at which steps stop, as a longer one could pass over a whole pulse."""
        if self.method.takes_scipys_steps:
            return []
        return timed_switches(self.system, span=abs(self.end - self.start))

    def _step_to_jump(self, here: _Position) -> Node:
        """The size of the step to just before the next jump, or from there across it."""
        now = here.time
        wait = time_to_next(self._foreseen, self.system.t, self._direction)
        (wait,) = self.system.at([wait], now, here.state)
        margin = _MARGIN_OF_JUMP * (abs(now - self.start) + wait) + _LEAST_RELATIVE_STEP * abs(now)
        return wait + where(wait > 2.0 * margin, -margin, margin)

    def _attempt(self, progress: _Progress) -> _Progress:
        """Try one step, and choose the size of the next."""
        here = progress.position
        least = frozen(_LEAST_RELATIVE_STEP * abs(here.time) + _LEAST_STEP)
        length, is_cut = clamp(progress.step_size, least, self.max_step), _FALSE
        if self._foreseen:
            to_jump = self._step_to_jump(here)
            is_cut = to_jump < length
            length = where(is_cut, to_jump, length)
        time = here.time + self._direction * frozen(length)
        time = where(self.is_before(self.end, time), self.end, time)
        size = time - here.time
        step = self.method.step(
            self.system.after_peaks(here.peaks), here.time, here.state, here.rates, size
        )

        error = frozen(step.squared_error)
        is_accepted = error < 1.0
        growth = _SAFETY * exp(apply(Op.LOG, error) * (-0.5 / (self.method.error_order + 1)))
        most_growth = where(progress.was_rejected, 1.0, _MOST_GROWTH)
        next_size = frozen(abs(size) * clamp(growth, _LEAST_GROWTH, most_growth))
        next_size = where(is_cut & is_accepted, progress.step_size, next_size)
        is_hopeless = next_size < least
        if self.fails_on_nan:
            is_hopeless |= ~equal(error, error)

        signals = self._signals(time, step.state)
        has_event = list(map(Event.occurs, self.events, here.signals, signals))
        counts = [n + where(has, 1.0, 0.0) for n, has in zip(here.counts, has_event, strict=True)]
        sizes = zip(here.peaks, self.system.largest(step.state), strict=False)
        peaks = [frozen(apply(Op.LARGER, *pair)) for pair in sizes]
        there = self._with_jumps(
            here, _Position(time, step.state, step.rates, signals, counts, peaks)
        )
        kept = [here.state, *step.coefficients] if progress.interpolant.coefficients else []
        after = _Progress(
            select(is_accepted, there, here),
            _Interpolant(here.time, size, kept, has_event),
            next_size,
            was_rejected=~is_accepted,
            has_failed=~is_accepted & is_hopeless,
        )
        if self.stiff_method is None:
            return after
        lead = apply(Op.LARGER, progress.stiff_lead + where(step.is_stiff, 1.0, -1.0), 0.0)
        is_too_stiff = (lead >= _STIFF_LEAD) & (abs(self.end - time) > MOST_STIFF_STEPS * length)
        return after._replace(
            has_failed=after.has_failed | is_too_stiff, stiff_lead=lead, is_too_stiff=is_too_stiff
        )

    def _with_jumps(self, here: _Position, there: _Position) -> _Position:
        """The end of a step, whose derivatives allow for a jump of the rates that moves within it.

        Galán, Feehery and Barton, "Parametric sensitivity functions for hybrid discrete/continuous
        systems" (1999). Steps are short at a jump, so their ends stand for its two sides.
        """
        switches = list(dict.fromkeys(plain_switches(self.system) + self._foreseen))
        if not switches:
            return there
        delay = delay_of_jump(self.system, switches, here[:3], there[:2])
        jump = [frozen(old - new) for old, new in zip(here.rates, there.rates, strict=True)]
        shift = [differentiated_as(full(part.shape, 0.0), part * delay) for part in jump]
        state = combination([1, 1], [there.state, shift])
        rates = map(differentiated_as, there.rates, self.system(there.time, state))
        return there._replace(state=state, rates=list(rates))

    def _between(self, progress: _Progress, time: Node) -> Vector:
        """The state at a time in the last step."""
        start, size, coefficients, _ = progress.interpolant
        return combination([1, *self.method.basis((time - start) / size)], coefficients)

    def _on_chord(self, progress: _Progress, time: Node) -> Vector:
        start, size, coefficients, _ = progress.interpolant
        share = clamp((time - start) / size, 0.0, 1.0)
        return combination([1.0 - share, share], [coefficients[0], progress.position.state])

    def _solution(self, last: _Progress, states: Node) -> Solution:
        """The solution, which ends within its last step if an event there has ended it."""
        position, is_terminated = last.position, self._is_terminated(last.position)
        time, state, counts = position.time, position.state, position.counts
        if self.events:
            roots = list(map(partial(self._time_of, last), self.events))
            for event, count, root in zip(self.events, counts, roots, strict=True):
                time = where((count >= event.limit) & ~self.is_before(time, root), root, time)
            state = select(is_terminated, self._between(last, time), state)
            counts = [
                count - where(has_event & self.is_before(time, root), 1.0, 0.0)
                for count, has_event, root in zip(
                    counts, last.interpolant.has_event, roots, strict=True
                )
            ]
        return Solution(states, time, concatenate(state), counts, is_terminated, last.has_failed)

    def _time_of(self, last: _Progress, event: Event) -> Node:
        """The time of an event, if it occurs in the last step."""

        def signal(time: Node) -> Node:
            return self.system.at([event.value], time, self._between(last, time))[0]

        return brent(signal, last.interpolant.start, last.position.time, _EVENT_STOP).x
