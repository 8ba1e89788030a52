"""Searches whose objective calls a solver."""

import numpy as np
import pytest
from scipy.integrate import odeint, solve_ivp

import gpu_anneal as ga
from gpu_anneal.backends import Finding, code_size, compiles_quickly
from gpu_anneal.graph.node import constant, substitute
from gpu_anneal.numerics.tolerances import IS_LOOSE
from gpu_anneal.tracing import Gauge, trace
from tests.support import ON_CARD, using

TIMES = np.linspace(0, 10, 20)


def predation(t, y, a, b):
    return [a * y[0] - y[0] * y[1], y[0] * y[1] - b * y[1]]


def path(rates, **options):
    return solve_ivp(predation, (0, 10), [1, 2], t_eval=TIMES, args=tuple(rates), **options).y


MEASURED = path([1.1, 0.7], rtol=1e-9) + np.random.default_rng(0).normal(0, 0.05, (2, 20))


@pytest.mark.parametrize("method", ["RK45", "LSODA"])
def test_chains_agree_within_the_tolerance_of_a_loose_solver(method):
    def misfit(rates):
        return np.sum((path(rates, method=method) - MEASURED) ** 2)

    result = ga.minimize(misfit, [(0, 5)] * 2, rng=0)
    assert result.success
    assert result.settings["least_squares"]
    assert result.fun == misfit(result.x)
    np.testing.assert_allclose(result.x, [1.1, 0.7], atol=0.03)


def test_a_sweep_of_fits_finds_each_lag():
    def level(t, lag, rate):
        return odeint(lambda y, time: (time > lag) - rate * y, 0, t, hmax=1)[:, 0]

    lags = [1.3, 4.1, 6.2]
    data = ga.Each([level(TIMES, lag, 0.5) for lag in lags])
    result = ga.fit(level, TIMES, data, bounds={"lag": (0, 9), "rate": (0, 9)}, rng=0)
    assert result.traced
    np.testing.assert_allclose(result.params["lag"], lags, 1e-5)


def test_a_solver_that_is_not_compiled_is_a_black_box():
    with pytest.warns(UserWarning, match="without compiled kernels"):
        result = ga.minimize(lambda rates: path(rates).sum(), [(0, 2)] * 2, maxfun=50, fuse=False)
    assert not result.traced


def reactions(x, species):
    """A stiff network, written term by term."""
    rng = np.random.default_rng(0)
    triples = [rng.choice(species, 3, replace=False) for _ in range(species)]

    def rates(t, y):
        change = [0] * species
        for first, second, product in triples:
            flow = x[0] * y[first] * y[second] / (1 + y[product]) - x[1] * y[product]
            change[first] -= flow
            change[second] -= flow
            change[product] += flow
        return change

    return solve_ivp(rates, (0, 1), np.linspace(0.5, 1, species), "LSODA", rtol=1e-6).y[0, -1]


def graph_of(function):
    return [trace(function, np.full(2, 0.5), np.full(2, 2.0)).value]


def test_a_network_of_twenty_species_is_small_enough_for_a_gpu():
    assert compiles_quickly(graph_of(lambda x: reactions(x, 20)), cuda=True)


def test_a_solver_that_is_too_large_is_a_black_box():
    with pytest.warns(UserWarning, match="too large to compile"):
        result = ga.minimize(reactions, [(0.5, 2)] * 2, args=(90,), maxfun=20)
    assert not result.traced


def test_a_small_ode_keeps_its_faster_form_beside_much_other_code():
    def ode(x):
        return path(x).sum()

    def rest(x):
        matrix = x[0] * np.arange(16).reshape(4, 4)
        for function in np.random.default_rng(0).choice([np.sin, np.tanh, np.arctan], 60):
            matrix = function(matrix) + x[1]
        return matrix.sum()

    both = graph_of(lambda x: ode(x) + rest(x))
    assert not compiles_quickly(both, cuda=True)
    assert code_size(both) == pytest.approx(code_size(graph_of(ode) + graph_of(rest)), abs=5)


def test_a_best_point_that_scipy_contradicts_makes_a_black_box():
    def level(x):
        # SciPy steps over the pulse, which is off at the points that check the graph.
        height = 1e3 if x[0] > 0.999 else 0.0
        pulse = odeint(lambda y, t: height * (30 < t < 30.01), 0, [0, 59])[-1, 0]
        return (x[0] - 0.5) ** 2 - pulse

    with pytest.warns(UserWarning, match="faithfully"):
        result = ga.minimize(level, [(0, 1)], rng=0)
    assert not result.traced
    assert result.x == pytest.approx([0.5], abs=1e-4)


def test_a_run_with_a_loose_solver_resumes(tmp_path):
    def misfit(rates):
        return np.sum((path(rates, method="LSODA") - MEASURED) ** 2)

    keywords = {"bounds": [(0, 5)] * 2, "out": tmp_path / "run.h5", "resume": True, "chains": 32}
    assert not ga.minimize(misfit, maxfun=500, rng=0, **keywords).success
    assert ga.minimize(misfit, rng=0, **keywords).success


@pytest.mark.parametrize("backend", ["cuda-host", ON_CARD[-1]])
def test_a_solver_runs_on_a_gpu_without_a_c_compiler(backend, monkeypatch):
    monkeypatch.setattr("gpu_anneal.backends.evaluator.compiler_status", lambda: Finding(False, ""))
    with using(backend) as keywords:
        result = ga.minimize(
            lambda rates: np.sum((path(rates) - MEASURED) ** 2),
            [(0.5, 1.5)] * 2,
            **keywords | {"chains": 8, "maxfun": 300, "rng": 0},
        )
    assert result.traced
    np.testing.assert_allclose(result.x, [1.1, 0.7], atol=0.03)


def test_loose_solvers_find_points_that_exact_ones_value():
    def misfit(rates):
        return np.sum((path(rates, rtol=1e-9, atol=1e-12) - MEASURED) ** 2)

    best = ga.minimize(misfit, [(0.5, 2)] * 2, rng=0)
    early = ga.minimize(misfit, [(0.5, 2)] * 2, target=1.001 * best.fun, rng=0)
    assert early.success
    # Half of the chains have not begun, and the others are still hopping with loose solvers.
    assert early.nfev < 400
    assert np.sum(early.chains.fun < 2 * best.fun) <= 16
    np.testing.assert_allclose(early.chains.fun, list(map(misfit, early.chains.x)), rtol=1e-9)


def test_a_loose_solver_takes_far_fewer_steps():
    def end(rates):
        return path(rates, rtol=1e-9, atol=1e-12)[0, -1]

    traced = trace(end, np.full(2, 0.5), np.full(2, 2.0))
    gauges = (
        Gauge(traced.point, *substitute([traced.value], {IS_LOOSE: constant(k)})) for k in (0, 1)
    )
    exact, loose = (gauge.read(np.ones((1, 2))) for gauge in gauges)
    assert loose.share_of_limit < exact.share_of_limit / 5
    assert loose.values == pytest.approx(exact.values, rel=0.01)
