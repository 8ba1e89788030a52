"""An initial value problem of the user's, and the parts of its solution as stand-ins."""

from __future__ import annotations

import importlib
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpu_anneal.graph.node import Node, constant
from gpu_anneal.graph.shapes import concatenate
from gpu_anneal.numerics import ode
from gpu_anneal.numerics.tolerances import slack
from gpu_anneal.tracing.control_flow.callbacks import Callback, traced_callback
from gpu_anneal.tracing.ranges import Interval
from gpu_anneal.tracing.recording import NEVER, current, refuse
from gpu_anneal.tracing.values.conversion import as_array, is_symbolic, lift, parts_as
from gpu_anneal.tracing.values.samples import Chords, Samples
from gpu_anneal.tracing.values.stand_in import COMPLEX, FLOAT, INT, as_python_number, wrap

from .common import number, overall_tolerance

_EXPLICIT, _STIFF = ("RK23", "RK45", "DOP853"), ("Radau", "BDF", "LSODA")
# These go on from the very array that the function was given, with any changes that it has made.
_KEEP_CHANGES = (*_EXPLICIT, "Radau")
# SciPy raises a smaller relative tolerance to this.
_LEAST_RELATIVE = 100 * sys.float_info.epsilon
# An event occurs at most once in each step.
_EVENT_COUNTS = Interval(0.0, 2.0**25)

# The user's function, which takes a node for the time and a stand-in for the state.
OfState = Callable[[Node, Any], Any]


class Settings(NamedTuple):
    """How to solve, in the terms of `solve_ivp`."""

    method: Any
    rtol: Any
    atol: Any
    first_step: Any
    max_step: Any


class InitialValueProblem:
    """A problem whose states are stand-ins to the user, and flat real nodes to the solver."""

    def __init__(self, rates: OfState, start: Any, end: Any, y0: Any, settings: Settings):
        self.start, self.end, self.y0 = start, end, np.atleast_1d(as_array(y0))
        self.dtype = COMPLEX if self.y0.dtype is COMPLEX else FLOAT
        self.tolerance = overall_tolerance(settings.rtol, settings.atol)
        self.initial = self._flat(self.y0)
        self.callbacks: list[Callback] = []
        method = _name_of_method(settings.method)
        traced, overwritten = self._traced_rates(rates, method in _KEEP_CHANGES)
        relative = np.maximum(settings.rtol, _LEAST_RELATIVE).tolist()
        tolerances = ode.Tolerances(
            self._by_component(relative), self._by_component(settings.atol), slack(self.tolerance)
        )
        t, y = traced.inputs
        context, is_explicit = current().context, method in _EXPLICIT
        context.has_ode = True
        context.has_explicit_method |= is_explicit
        chosen = ode.explicit_method(_scipy_class(method)) if is_explicit else ode.Rodas5P()
        system = ode.System(
            t,
            y,
            traced.value,
            overwritten,
            tolerances,
            is_complex=self.dtype is COMPLEX,
            most_scalars=chosen.most_scalars,
            is_compact=context.is_compact,
        )
        self.integration = ode.Integration(
            system,
            chosen,
            number(start),
            number(end),
            self.initial,
            first_step=None if settings.first_step is None else number(settings.first_step),
            max_step=number(settings.max_step),
            fails_on_nan=traced.can_raise,
            is_needed=current().is_live(),
            stiff_method=ode.Rodas5P() if is_explicit and context.hands_over else None,
        )

    def _traced(self, function: OfState) -> Callback:
        traced = traced_callback(lambda t, y: function(t, self.state(y)), (), self.initial.shape)
        self.callbacks.append(traced)
        return traced

    def _traced_rates(self, rates: OfState, keeps_changes: bool) -> tuple[Callback, Node]:
        """The rates, and the state that the solver is left with after computing them."""
        is_changed = False

        def watched(t: Node, y: Any) -> Node:
            nonlocal is_changed
            before, result = self._flat(y), self._flat(rates(t, y))
            is_changed |= self._flat(y) is not before
            return result

        def left_behind(t: Node, y: Any) -> Node:
            rates(t, y)
            return self._flat(y)

        traced = self._traced(watched)
        t, y = traced.inputs
        return traced, self._traced(left_behind)(t, y) if is_changed and keeps_changes else y

    def _flat(self, values: Any) -> Node:
        array: Any = np.broadcast_to(np.ravel(as_array(values)), self.y0.shape)
        return concatenate(parts_as(array, COMPLEX) if self.dtype is COMPLEX else [array.node])

    def _by_component(self, tolerance: Any) -> Node:
        node = lift(tolerance).node
        return concatenate([node, node]) if node.shape and self.dtype is COMPLEX else node

    def state(self, flat: Node) -> Any:
        """The stand-in for states whose real components lie along the last axis of a node."""
        size = self.y0.size
        return wrap(flat[..., :size], flat[..., size:]) if self.dtype is COMPLEX else wrap(flat)

    def add_event(self, function: OfState, direction: float, terminal: int) -> None:
        system, signal = self.integration.system, self._traced(lambda t, y: number(function(t, y)))
        event = ode.Event(signal(system.t, system.y), direction, constant(terminal or math.inf))
        self.integration = replace(self.integration, events=[*self.integration.events, event])

    @property
    def may_end_early(self) -> bool:
        return any(event.limit.arg < math.inf for event in self.integration.events)

    def solve(
        self,
        times: Any = None,
        events: Sequence[ode.Event] = (),
        is_linear: bool = False,
        is_spare: bool = False,
    ) -> ode.Solution:
        """The solution with output at some times, and perhaps with other events.

        The failure of one that `is_spare` counts only once its results are used.
        """
        integration = replace(self.integration, events=events or self.integration.events)
        solution = integration.solve(None if times is None else lift(times).node, is_linear)
        current().note_solver(self.tolerance, NEVER if is_spare else solution.has_failed)
        return solution

    def at_steps(self, solution: ode.Solution) -> tuple[Samples, Samples]:
        """The times and states at the solver's own steps, of which only the ends can be indexed."""
        times = wrap(self.integration.start), wrap(solution.end_time)
        states = self.state(self.initial), self.state(solution.end_state)

        def end(ends: tuple[Any, Any], index: int) -> Any:
            if index not in (0, -1):
                refuse("the steps that a solver chose", "pass t_eval")
            current().note_solver(self.tolerance, solution.has_failed)
            return ends[index]

        t, y = Samples(partial(end, times), ()), Samples(partial(end, states), self.y0.shape)
        if self.integration.method.takes_scipys_steps and not self.may_end_early:
            y.on_chords = Chords(t, self._on_chords)
        return t, y

    def _on_chords(self, times: Any) -> Any:
        """What `np.interp` makes of the steps. It gives nonsense if their times fall."""
        if current().decide(self.integration.end < self.integration.start):
            refuse("np.interp over times that fall", "reverse them, or pass t_eval")
        return self.at_any_times(times, is_linear=True)

    def at_outputs(self, solution: ode.Solution, times: Any) -> tuple[Any, Any]:
        """The times of output that the solution has reached, and its states there."""
        t = as_array(times).copy() if is_symbolic(times) else np.array(times)
        y = self.state(solution.states).T
        if is_symbolic((self.start, self.end, times)):
            gaps = np.diff(np.concatenate([[self.start], as_array(t), [self.end]]))
            is_misplaced = (gaps * (self.end - self.start) < 0).any() | (gaps[1:-1] == 0).any()
            current().raises((ValueError,), is_misplaced.truth)
        if not self.may_end_early:
            return t, y
        is_late = self.integration.is_before(solution.end_time, lift(t).node)
        count = as_python_number(np.sum(~wrap(is_late)))
        return _first_columns(as_array(t), count), _first_columns(y, count)

    def at_any_times(self, t: Any, is_linear: bool = False) -> Any:
        """Dense output, for which the problem is solved once more."""
        times = np.atleast_1d(as_array(t) if is_symbolic(t) else t)
        order = np.argsort(times * np.sign(self.end - self.start)) if len(times) > 1 else [0]
        states = self.state(self.solve(times[order], (), is_linear).states)[np.argsort(order)].T
        return states if np.ndim(t) else states[:, 0]

    def at_events(self, solution: ode.Solution, which: int) -> tuple[Samples, Samples]:
        """The times and states at the occurrences of one event."""
        if ranges := current().context.ranges:
            ranges.declare(solution.counts[which], _EVENT_COUNTS)
        count = as_python_number(wrap(solution.counts[which], dtype=INT))
        up_to = partial(self._up_to_event, solution, which)
        return (
            Samples(lambda k: wrap(up_to(k).end_time), (), count),
            Samples(lambda k: self.state(up_to(k).end_state), self.y0.shape, count, are_last=False),
        )

    def _up_to_event(self, whole: ode.Solution, which: int, index: int) -> ode.Solution:
        """The solution that ends at one occurrence of an event."""
        events = list(self.integration.events)
        limit = events[which].limit.arg
        if index + 1 == limit or (index, limit) == (-1, 1):
            return whole
        wanted = constant(index + 1.0) + (whole.counts[which] if index < 0 else 0.0)
        events[which] = events[which]._replace(limit=wanted)
        return self.solve(events=events)


def _scipy_class(name: str) -> Any:
    return getattr(importlib.import_module("scipy.integrate"), name)


def _name_of_method(method: Any) -> str:
    names = [name for name in _EXPLICIT + _STIFF if method in (name, _scipy_class(name))]
    if not names:
        refuse("this method of solve_ivp", "use one of SciPy's own")
    return names[0]


def _first_columns(padded: Any, count: Any) -> Samples:
    def item(index: int) -> Any:
        return padded.T[index if index >= 0 else np.maximum(count + index, 0)]

    return Samples(item, padded.shape[:-1], count, padded)
