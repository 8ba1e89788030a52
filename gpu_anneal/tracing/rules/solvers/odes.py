"""Rules for `solve_ivp` and `odeint`.

Both ignore the options that only describe the Jacobian or steer the work of SciPy's stiff solvers.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpu_anneal.graph.node import Node
from gpu_anneal.tracing.recording import current
from gpu_anneal.tracing.values.conversion import as_array, is_symbolic
from gpu_anneal.tracing.values.stand_in import as_python_number, wrap
from gpu_anneal.tracing.values.text import TEXT

from .common import Record, bound, python_float, require_varying
from .initial_values import InitialValueProblem, Settings

_ODEINT_TOLERANCE = 1.49012e-8


def solve_ivp(
    fun: Any,
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    dense_output: bool = False,
    events: Any = None,
    vectorized: bool = False,
    args: Any = None,
    *,
    rtol: Any = 1e-3,
    atol: Any = 1e-6,
    first_step: Any = None,
    max_step: Any = math.inf,
    **_ignored: Any,
) -> Record:
    further, (start, end) = () if args is None else tuple(args), t_span
    settings = Settings(method, rtol, atol, first_step, max_step)
    rates = partial(_of_state, bound(fun, further), vectorized)
    problem = InitialValueProblem(rates, start, end, y0, settings)
    watched = [] if events is None else [events] if callable(events) else list(events)
    for event in watched:
        attributes = (getattr(event, name, 0) for name in ("direction", "terminal"))
        problem.add_event(partial(_of_state, bound(event, further), False), *attributes)
    require_varying(problem.callbacks, start, end, y0, t_eval, *settings)

    # Dense output solves the problem again, and this solve is then likely to be of no use.
    solution = problem.solve(t_eval, is_spare=dense_output and t_eval is None and not watched)
    t, y = problem.at_steps(solution) if t_eval is None else problem.at_outputs(solution, t_eval)
    occurrences = [problem.at_events(solution, which) for which in range(len(watched))]
    t_events, y_events = ([each[k] for each in occurrences] or None for k in (0, 1))
    # Where the solver fails, the whole function has no value. So elsewhere it has succeeded.
    return Record(
        t=t,
        y=y,
        sol=problem.at_any_times if dense_output else None,
        t_events=t_events,
        y_events=y_events,
        status=as_python_number(wrap(solution.is_terminated) + 0) if problem.may_end_early else 0,
        success=True,
        message=TEXT,
    )


def _of_state(function: Callable[..., Any], takes_columns: bool, t: Node, y: Any) -> Any:
    return function(wrap(t), y[:, None] if takes_columns else y)


def odeint(
    func: Any,
    y0: Any,
    t: Any,
    args: Any = (),
    Dfun: Any = None,
    col_deriv: Any = 0,
    full_output: Any = 0,
    ml: Any = None,
    mu: Any = None,
    rtol: Any = None,
    atol: Any = None,
    tcrit: Any = None,
    h0: float = 0.0,
    hmax: float = 0.0,
    *_steering: Any,
    tfirst: bool = False,
    **_ignored: Any,
) -> Any:
    call, times = bound(func, args), np.ravel(as_array(t))

    def rates(time: Node, y: Any) -> Any:
        return call(python_float(time), y) if tfirst else call(y, python_float(time))

    rtol, atol = (_ODEINT_TOLERANCE if each is None else each for each in (rtol, atol))
    settings = Settings("LSODA", rtol, atol, abs(h0) or None, hmax or math.inf)
    problem = InitialValueProblem(rates, times[0], times[-1], y0, settings)
    require_varying(problem.callbacks, y0, t)
    if is_symbolic(t):
        gaps: Any = np.diff(times)
        current().raises((ValueError,), ((gaps > 0).any() & (gaps < 0).any()).truth)
    states = problem.state(problem.solve(times).states)
    return (states, Record(message="Integration successful.")) if full_output else states
