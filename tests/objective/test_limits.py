"""Searches in which a solver or a loop passes its limit in part of the box."""

import itertools
from functools import partial
from unittest import mock

import numpy as np
import pytest
from scipy.integrate import RK45, solve_ivp

import gpu_anneal as ga
from gpu_anneal.objective.limits import Limits
from gpu_anneal.status import Status
from gpu_anneal.tracing import trace
from gpu_anneal.tracing.control_flow import open_loops

HOURS = np.array([1e-7, 2e-7, 0.5, 1, 2, 4, 8, 12])


@pytest.fixture
def low_limit(monkeypatch):
    """Loops end after 100 iterations, and after 2,000 and 40,000 as their limits rise."""
    monkeypatch.setattr(open_loops, "MOST_ITERATIONS", 100)


def counted(end):
    """A value that is nearly 0, but takes `end` iterations."""
    total = 0.0
    while total < end:
        total += 1.0
    return 1e-15 * total


def level(t, absorption, clearance, **options):
    def rates(_, y):
        return [-absorption * y[0], absorption * y[0] - clearance * y[1]]

    return solve_ivp(rates, (0, 12), [10, 0], t_eval=t, **options).y[1]


def test_a_narrow_minimum_beyond_a_limit_is_found(low_limit):
    def wells(x):
        return counted(x[0]) + min(1 + (x[0] - 10) ** 2, 1e4 * abs(x[0] - 900) ** 0.5)

    result = ga.minimize(wells, [(0, 1000)], rng=0)
    assert result.traced
    assert result.success
    assert result.x == pytest.approx([900])


def test_only_cells_that_a_limit_cuts_off_are_unconfirmed(low_limit):
    def parabola(x, slowness):
        return counted(slowness * max(x[0] - 0.9, 0)) + (x[0] - 0.1) ** 2

    result = ga.minimize(parabola, [(0, 1)], args=(ga.Each([1.0, 1e12]),), rng=0)
    assert result.x.ravel() == pytest.approx([0.1, 0.1])
    assert result.status.tolist() == [Status.EVIDENCE_MET, Status.UNCONFIRMED]
    assert ["more steps" in message for message in result.message] == [False, True]


def test_feasible_points_beyond_the_limit_of_a_constraint_are_found(low_limit):
    constraint = {"type": "ineq", "fun": lambda x: 1 + counted(x[0])}
    result = ga.minimize(lambda x: -x[0], [(0, 110)], constraints=constraint, rng=0)
    assert result.traced
    assert result.x == pytest.approx([110])


@pytest.mark.parametrize("in_constraint", [False, True])
def test_a_limit_that_only_the_best_point_meets_is_raised(in_constraint, low_limit):
    def slow_at_the_answer(x):
        return counted(200 / (1 + 1e12 * (x[0] - 0.3) ** 2))

    def distance(x):
        return abs(x[0] - 0.3) + (0 if in_constraint else slow_at_the_answer(x))

    constraints = [{"type": "ineq", "fun": lambda x: 1 + slow_at_the_answer(x)}] * in_constraint
    result = ga.minimize(distance, [(0, 1)], constraints=constraints, rng=0)
    assert result.traced
    assert result.success
    assert result.x == pytest.approx([0.3], abs=1e-8)


def test_a_fit_finds_rates_that_are_too_stiff_for_its_explicit_method():
    measured = level(HOURS, 5e6, 0.3, method="LSODA", rtol=1e-9)
    result = ga.fit(level, HOURS, measured, bounds=(0, 1e7), rng=0)
    assert result.success
    assert result.x == pytest.approx([5e6, 0.3], rel=0.01)
    assert np.isfinite(result.stderr).all()
    assert "Rosenbrock" in result.message


@pytest.mark.parametrize("method", ["RK23", "RK45", "DOP853"])
def test_only_stiff_problems_are_handed_over(method):
    def swing(x, method=method):
        def rates(_, y):
            return [y[1], -(x[0] ** 2) * y[0] - x[1] * y[1]]

        return solve_ivp(rates, (0, 1), [1, 0], method).y[0, -1]

    mild, stiff, fast = np.array([[2, 1], [1e3, 1e6], [1e5, 0]])
    gauge = trace(swing, np.zeros(2), np.full(2, 3.0)).with_handover()
    reading = gauge.read(np.array([mild, stiff, fast]))
    assert reading.values[0, 0] == pytest.approx(swing(mild), rel=1e-10)
    assert reading.values[0, 1] == pytest.approx(np.exp(-1), rel=1e-3)
    assert reading.is_past_limit.tolist() == [False, False, True]


def wave(t, frequency):
    """A model that takes more iterations than the lowest limit for a frequency above 10."""
    return np.sin(frequency * t) + counted(10 * frequency)


def noisy(model, t, *parameters):
    return model(t, *parameters) + np.random.default_rng(0).normal(0, 0.02, len(t))


def test_a_fit_that_leaves_only_noise_needs_no_higher_limits(low_limit, monkeypatch):
    def decay(t, rate, size):
        return size * np.exp(-rate * t) + counted(rate**4)

    monkeypatch.delattr("gpu_anneal.tracing.Gauge.with_higher_limits")
    t = np.linspace(0, 3, 30)
    result = ga.fit(decay, t, noisy(decay, t, 1.0, 2.0), bounds=(0, 50), rng=0)
    assert result.traced
    assert result.success
    assert result.x == pytest.approx([1, 2], rel=0.05)
    assert "more steps" in result.message


@pytest.mark.parametrize("options", [{}, {"target": 0.02, "maxfun": 10**6}])
def test_a_fit_goes_beyond_a_limit_for_a_signal_that_looks_like_noise(options, low_limit):
    t = np.sort(np.random.default_rng(1).uniform(0, 3, 20))
    result = ga.fit(wave, t, noisy(wave, t, 70.0), bounds=(0, 80), rng=0, **options)
    assert result.traced
    assert result.success
    assert result.x == pytest.approx([70], rel=1e-3)


def test_a_fit_is_resumed_before_and_after_its_limits_rise(low_limit, tmp_path):
    t = np.linspace(0, 3, 200)
    fit = partial(ga.fit, wave, t, noisy(wave, t, 70.0), bounds=(0, 80), rng=0)
    resumed = partial(fit, out=tmp_path / "fit.h5", resume=True)
    interrupt = mock.patch.object(Limits, "raised", side_effect=KeyboardInterrupt)
    with interrupt, pytest.raises(KeyboardInterrupt):
        resumed()
    assert resumed(callback=lambda result: result.fun < 1).status == Status.CALLBACK
    result, uninterrupted = resumed(), fit()
    assert result.success
    assert result.x == pytest.approx([70], rel=1e-3)
    assert result.nfev == uninterrupted.nfev


def test_limits_do_not_follow_the_best_point_without_end(monkeypatch):
    monkeypatch.setattr(open_loops, "MOST_ITERATIONS", 2)
    result = ga.minimize(lambda x: counted(x[0]) - x[0], [(0, 2e4)], rng=0)
    assert result.traced
    assert result.status == Status.UNCONFIRMED
    assert "Narrow the bounds" in result.message


def test_in_wide_bounds_the_function_is_first_called_at_ordinary_values():
    def prey(p):
        def rates(_, z):
            return [p[0] * z[0] - p[1] * z[0] * z[1], p[3] * z[0] * z[1] - p[2] * z[1]]

        return solve_ivp(rates, (0, 15), [10, 5]).y[0, -1]

    def counted_step(*arguments, **options):
        """A step of SciPy's solver, which gives up where it would otherwise run for hours."""
        assert next(steps) < 50_000
        return take_step(*arguments, **options)

    steps, take_step = itertools.count(), RK45.step
    with mock.patch.object(RK45, "step", counted_step):
        trace(prey, np.full(4, -1e4), np.full(4, 1e6))
