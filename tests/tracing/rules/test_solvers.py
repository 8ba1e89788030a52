"""Solvers as users call them: what traces, what is refused, and what a failure means."""

import math

import numpy as np
import pytest
from scipy import special
from scipy.integrate import odeint, quad, solve_ivp
from scipy.optimize import brentq, fsolve, root, root_scalar

from gpu_anneal.graph.cost import walk, work
from gpu_anneal.graph.gradient import gradient
from gpu_anneal.graph.interpreter import evaluate
from gpu_anneal.tracing import Untraceable, trace
from tests.tracing.support import box, each, graph_size, points_in

TIMES = np.linspace(0, 2, 5)


def values_at(traced, *points):
    return traced.gauge.read(np.array(points, float)).values


def assert_same_values(func, rtol=1e-6):
    traced, points = trace(func, *box(2, 0.5, 2.0)), points_in(*box(2, 0.5, 2.0), 8)
    np.testing.assert_allclose(values_at(traced, *points)[0], list(map(func, points)), rtol)
    return traced


def fills_a_buffer_from_outside(x):
    rates = np.zeros(2)

    def fill(y, t):
        rates[0], rates[1] = y[1], -x[0] * y[0]
        return rates

    return odeint(fill, [1, x[1]], TIMES)[-1, 0]


def forks_in_its_rates(x):
    def rates(t, y):
        mode = "fast" if y[0] > x[1] else "slow"
        return {"fast": -2 * x[0], "slow": -0.1}[mode] * y

    return solve_ivp(rates, (0, 1), [3], rtol=1e-10, atol=1e-10)["y"][0][-1]


def checks_the_length(x):
    def overflow(t, y):
        return y[0] - 9

    overflow.terminal = True
    found = solve_ivp(lambda t, y: x[0] * y, (0, 2), [x[1]], t_eval=TIMES, events=overflow)
    if found.status == 1 or len(found.t) < len(TIMES):
        return 1e6
    return np.sum((np.log(found.y[0]) - TIMES) ** 2)


def has_a_root_in_its_integrand(x):
    return quad(lambda t: brentq(lambda z: z**3 + x[0] * z - t, -9, 9), 0, x[1])[0]


def follows_a_table(x):
    inflow = np.array([0, 1, 3, 2, 0.0])
    return odeint(lambda y, t: np.interp(t - x[1], TIMES, inflow) - x[0] * y, 1, TIMES).sum()


def passes_options_by_position(x):
    return odeint(lambda y, t: -x[0] * y, 1, TIMES, (), None, 0, 0, None, None, 1e-9, 1e-9)[-1, 0]


def clips_its_state(x):
    def rates(t, y):
        y[0] = max(y[0], 0.3)
        return [-x[0], y[0] - y[1]]

    return solve_ivp(rates, (0, 2), [1, 0], t_eval=TIMES).y.sum()


def waits_for_an_event(x):
    def low(t, y):
        return y[0] - 0.1

    low.terminal = True
    found = solve_ivp(lambda t, y: -x[0] * y, (0, 2), [1], t_eval=TIMES, events=low)
    return found.t_events[0][0] if found.t_events[0].size > 0 else found.y[0].mean()


def interpolates_a_concentration(x):
    found = solve_ivp(lambda t, y: [-x[0] * y[0], y[0]], (0, 2), [1, 0])
    return np.interp(TIMES, found.t, (found.y[0] + 2 * found.y[1]) / x[1]).sum()


def cubic(z, x):
    return z**3 - 2 * z + 2 * x[0]


def tries_other_starts(x):
    for start in (0.7, -3):
        (found,), _, status, _ = fsolve(cubic, start, (x,), full_output=True)
        if status == 1:
            break
    return found


def has_a_value_without_a_root(x):
    found = root_scalar(lambda z: z * z + 1 - x[0], x0=1, x1=2)
    return found.root if found.converged else -x[1]


def raises_without_a_root(x):
    found = root(cubic, -3, (x,))
    if not found.success:
        raise RuntimeError(found.message)
    return found.x[0]


@each(
    passes_options_by_position,
    clips_its_state,
    waits_for_an_event,
    interpolates_a_concentration,
    tries_other_starts,
    has_a_value_without_a_root,
    raises_without_a_root,
    fills_a_buffer_from_outside,
    forks_in_its_rates,
    checks_the_length,
    has_a_root_in_its_integrand,
    follows_a_table,
)
def test_a_solver_is_traced(func):
    assert_same_values(func)


STARTS = np.arange(3, 60, 12)


@each(
    lambda t: 1 if t % 12 < 0.25 else 0,
    lambda t: np.any((t >= STARTS) & (t < STARTS + 0.25)),
    lambda t: int(4 * t) % 48 == 7,
)
def test_a_stiff_solver_misses_no_short_pulse(func, monkeypatch):
    def total(x):
        return odeint(lambda y, t: x[0] * func(t), 0, [0, 59])[-1, 0]

    # SciPy's own solver misses them.
    monkeypatch.setattr("gpu_anneal.tracing.verification.Verifier.verify", lambda *_: None)
    np.testing.assert_allclose(values_at(trace(total, *box(1)), [1.0]), 5 * 0.25, 1e-5)


def test_a_stiff_solver_does_not_stop_at_each_entry_of_a_long_table():
    hours = np.linspace(0, 1, 3000)

    def level(x):
        return odeint(lambda y, t: np.interp(t, hours, hours) - x[0] * y, 1, [0, 1])[-1, 0]

    assert work([trace(level, *box(1)).value]) < 1e6


def test_the_derivative_by_a_lag_is_as_accurate_as_the_solution():
    traced = trace(lambda x: odeint(lambda y, t: (t > x[0]) - y, 1, [0, 3])[-1, 0], *box(1, 1, 2))
    (slope,) = evaluate([gradient(traced.value, traced.point)], {traced.point: np.array([[1.5]])})
    np.testing.assert_allclose(slope, -math.exp(-1.5), 1e-6)


def test_a_solver_that_scipy_contradicts_is_refused():
    def level(x):
        return odeint(lambda y, t: x[0] * (30 < t < 30.01), 0, [0, 59])[-1, 0]

    with pytest.raises(Untraceable, match="faithfully"):
        trace(level, *box(1, 1, 2))


def test_a_solver_of_constants_runs_in_scipy_whatever_it_calls():
    def scaled(x):
        return x[0] * quad(lambda t: special.struve(0, t), 0, 1)[0] + quad(math.exp, 0, 1)[0]

    assert trace(scaled, *box(2)).solver_error == 0


def test_many_calls_share_one_copy_of_the_code():
    def roots(count):
        def total(x):
            try:
                return sum(brentq(lambda z, k=k: z**3 + x[0] * z - k, -5, 4 * x[1]) for k in count)
            except ValueError:
                return -1.0

        return assert_same_values(total).value

    assert graph_size(roots(range(2, 120))) < 1.5 * graph_size(roots(range(2, 12)))


@pytest.mark.parametrize("count", [3, 40])
def test_solves_that_continue_each_other_share_their_code(count):
    def pulses(x):
        state = [x[1]]
        for k in range(count):
            state = solve_ivp(lambda t, y: -x[0] * y, (k, k + 1), state).y[:, -1] + 1
        return state[0]

    loops = [node for node, _ in walk([assert_same_values(pulses).value]) if node.op == "loop"]
    assert sum(loop.arg.is_limit for loop in loops) <= (1 if count == 3 else 3)


def test_a_failed_solve_and_one_past_its_limit_have_no_value():
    def fit(x):
        found = solve_ivp(lambda t, y: x[0] * y * y - 10 ** x[1] * (y - 1), (0, 2), [2], t_eval=[2])
        return max(found.y[0, 0], 0.0) if found.success else 1e10

    traced = trace(fit, np.array([0, -2.0]), np.array([1, 3.0]), sign=1)
    found = values_at(traced, [0.1, 0], [1, -2], [0, 7])[0]
    np.testing.assert_allclose(found, [fit([0.1, 0]), np.nan, np.nan])


def blows_up(x):
    found = solve_ivp(lambda t, y: x[0] * y * y, (0, 2), [1], t_eval=TIMES)
    return np.sum((found.y[0] - TIMES) ** 2)


@each(blows_up, lambda x: brentq(lambda z: z - x[0], -1, 0.5))
def test_an_error_that_a_failed_solver_causes_is_only_a_point_without_a_value(func):
    with pytest.raises(ValueError, match=r"broadcast|different signs"):
        func([1.0])
    found = values_at(trace(func, *box(1, -0.5, 4.0)), [0.2], [1])[0]
    np.testing.assert_allclose(found, [func([0.2]), np.nan])


def test_times_that_turn_back_have_no_value():
    def level(x):
        return odeint(lambda y, t: -y, 1, [0, x[0], 1])[1, 0]

    found = values_at(trace(level, *box(1, 0.0, 1.2)), [0.5], [1.1])[0]
    np.testing.assert_allclose(found, [math.exp(-0.5), np.nan], 1e-6)


def test_any_other_error_reaches_the_user():
    with pytest.raises(IndexError):
        trace(lambda x: brentq(lambda z: z - x[0], -9, 9) + x[1], *box(1))


def test_the_work_of_a_solver_is_measured():
    def swing(x, end):
        return solve_ivp(lambda t, y: [y[1], -x[0] * y[0]], (0, end), [1, 0]).y[0, -1]

    short, long = (work([trace(swing, *box(1, 1, 2), (end,)).value]) for end in (50.0, 500.0))
    assert 8 < long / short < 12


def remembers(x):
    last = [0.0]

    def rates(t, y):
        last[0], gap = t, t - last[0]
        return -x[0] * y * (1 + 1e-9 * gap)

    return solve_ivp(rates, (0, 1), [1]).y[0, -1]


def interpolates_backwards(x):
    found = solve_ivp(lambda t, y: x[0] * y, (1, 0), [1])
    return np.interp(0.5, found.t, found.y[0])


@pytest.mark.parametrize(
    ("func", "words"),
    [
        (interpolates_backwards, "times that fall"),
        (lambda x: quad(lambda t: np.exp(-t), 0, np.inf if x[0] > 1 else 1)[0], "infinite"),
        (remembers, "remembers"),
        (lambda x: solve_ivp(lambda t, y: x[0] * y, (0, 1), [1]).nfev, "nfev"),
        (lambda x: solve_ivp(lambda t, y: x[0] * y, (0, 1), [1]).y[0, 1], "t_eval"),
        (lambda x: quad(lambda t: t * x[0], 0, 1, weight="cos", wvar=1)[0], "weight"),
        (lambda x: quad(lambda t: special.struve(0, t * x[0]), 0, 1)[0], "struve"),
    ],
)
def test_a_refusal_names_its_cause(func, words):
    with pytest.raises(Untraceable, match=words):
        trace(func, *box(1))
