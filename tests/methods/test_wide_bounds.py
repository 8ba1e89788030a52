"""The default method needs no guess of the answer's size, and no bounds at all."""

import numpy as np
import pytest
import scipy.optimize
from scipy.optimize import rosen

import gpu_anneal as ga
from gpu_anneal import Status
from gpu_anneal.problem.builtins import rastrigin
from tests.support import BACKENDS, using

FREE = (None, None)
TIMES = np.linspace(0, 2e-3, 30)
TRUTH = np.array([470.0, 2100.0, -0.08])


def minimize(*arguments, **keywords):
    return ga.minimize(*arguments, **{"rng": 0, "device": "cpu"} | keywords)


def decay(p):
    return p[0] * np.exp(-p[1] * TIMES) + p[2]


def misfit(p, observed):
    return ((decay(p) - observed) ** 2).sum()


@pytest.mark.parametrize("keywords", [{}, {"trace": False}, {"dtype": "float32"}])
@pytest.mark.parametrize(
    "bounds",
    [
        [(0, 1e10), (0, 1e10), (-1e10, 1e10)],
        [(1e-9, 1e9), (1e-9, 1e9), (-1e6, 1e6)],
        [(0, np.inf), (0, None), FREE],
        [(-1e308, 1e308)] * 3,
    ],
)
def test_a_fit_is_found_whatever_the_bounds(bounds, keywords):
    result = minimize(misfit, bounds, (decay(TRUTH),), **keywords)
    assert result.success
    np.testing.assert_allclose(result.x, TRUTH, rtol=1e-4, atol=1e-3)
    assert "bound" not in result.message


@pytest.mark.parametrize("backend", BACKENDS)
def test_every_backend_searches_magnitudes(backend):
    def far_apart(x):
        return np.log(x[0] / 3e-7) ** 2 + np.log(-x[1] / 5e8) ** 2

    with using(backend) as keywords:
        result = minimize(far_apart, [(0, 1e12), (None, 0)], chains=4, target=1e-12, **keywords)
    np.testing.assert_allclose(result.x, [3e-7, -5e8], rtol=1e-9)


def test_each_cell_of_a_sweep_is_as_sure_as_a_single_run():
    truths = TRUTH * 10 ** np.random.default_rng(0).uniform([-3, -0.5, -1], [1, 0.5, 2], (40, 3))
    result = minimize(misfit, [(-1e4, 1e4)] * 3, (ga.Each([decay(p) for p in truths]),))
    assert result.success.all()
    np.testing.assert_allclose(result.x, truths, rtol=1e-5)


@pytest.mark.parametrize(
    ("func", "bound", "centre"),
    [
        (rosen, 1e20, [1, 1, 1, 1]),
        (lambda x: rastrigin(x - [1.7, -33.1, 400.4, 2.6]), 1e9, [1.7, -33.1, 400.4, 2.6]),
        (lambda x: rastrigin(x - 1234567.0), 1e9, [1234567] * 3),
        (
            lambda x: ((x / [1.6e-19, 6.6e-34, 6e23] - 1) ** 2).sum(),
            np.inf,
            [1.6e-19, 6.6e-34, 6e23],
        ),
        (lambda x: (x[0] - x[1]) ** 4 + (x[0] + x[1]) ** 4, np.inf, [0, 0]),
    ],
)
def test_a_minimum_is_found_in_a_huge_box(func, bound, centre):
    result = minimize(func, [(-bound, bound)] * len(centre))
    assert result.success
    np.testing.assert_allclose(result.x, centre, rtol=1e-7)
    assert "determined" not in result.message


def test_whole_numbers_need_no_bounds():
    result = minimize(
        lambda x: (x[0] - 12345) ** 2 + (x[1] + 7.2) ** 2, [FREE] * 2, integrality=True
    )
    assert (result.success, result.x.tolist()) == (True, [12345, -7])


def test_x0_stands_in_for_bounds_and_is_a_hint():
    def narrow(x):
        return -np.exp(-(((x / [3e17, 2e-21] - 1) / 0.2) ** 2).sum())

    result = minimize(narrow, x0={"n": 9e16, "t": 7e-21}, maxfun=30_000)
    assert result.names == ("n", "t")
    assert result.fun == pytest.approx(-1)
    assert scipy.optimize.minimize(rosen, [0, 0], method=ga.scipy_method).fun < 1e-20


@pytest.mark.parametrize("func", [lambda x: -x[0], lambda x: -np.log(x[0]), lambda x: 1 / x[0]])
def test_an_objective_that_falls_without_limit_is_reported(func):
    result = minimize(lambda x: func(x) * (1 + 1 / (2 + x[1] ** 2)), {"a": (1, None), "b": (1, 1)})
    assert (result.status, result.success) == (Status.UNBOUNDED, False)
    assert "a grows without limit" in result.message


@pytest.mark.parametrize(("centre", "bounds"), [(1.8e7, (1, 1e18)), (1e-7, (1e-12, 1e3))])
def test_a_small_value_in_a_wide_range_is_not_on_its_bound(centre, bounds):
    result = minimize(lambda x, centre: np.log(x[0] / centre) ** 2, [bounds], centre)
    assert result.x == pytest.approx([centre])
    assert not result.on_bound.any()


def test_a_minimum_at_zero_is_on_its_bound():
    result = minimize(lambda x: (x[0] + 1) ** 2 + (x[1] - 3) ** 2, [(0, None)] * 2)
    assert (result.x[0], result.on_bound.tolist()) == (0, [True, False])


@pytest.mark.parametrize("power", [-12.0, 0.3, 200.0])
@pytest.mark.parametrize("high", [1e300, 1e308])
def test_all_of_a_vast_finite_range_is_searched(high, power):
    result = minimize(lambda x, power: (np.log10(x[0]) - power) ** 2, [(0, high)], power)
    assert result.success
    assert result.x == pytest.approx([10**power])


def test_the_smallest_positive_number_serves_as_a_bound():
    bounds = [(np.finfo(float).tiny, None)]
    result = ga.minimize(lambda x: ((x[0] - 100) * (x[0] - 300)) ** 2, bounds, rng=0, disp=False)
    assert result.success
    assert {round(minimum.x[0]) for minimum in result.minima()[:2]} == {100, 300}
