"""The default method descends by Levenberg-Marquardt steps where the objective is a fit."""

import numpy as np
import pytest
from scipy.optimize import least_squares, rosen

import gpu_anneal as ga
from tests.runs import assert_same_bits
from tests.support import BACKENDS, using

TIMES = np.linspace(0, 4, 30)
TRUTH = np.array([2.0, 3.0, 1.0, 0.6])
BOUNDS = [(0, 5), (1.5, 9), (0, 5), (0, 1.5)]


def curve(p):
    return p[0] * np.exp(-p[1] * TIMES) + p[2] * np.exp(-p[3] * TIMES)


def misfit(p, levels):
    return np.sum((curve(p) - levels) ** 2)


def noisy(count):
    return np.random.default_rng(0).normal(curve(TRUTH), 0.01, (count, len(TIMES)))


(LEVELS,) = noisy(1)


def search(func=misfit, bounds=BOUNDS, args=(LEVELS,), **keywords):
    return ga.minimize(func, bounds, args, **{"rng": 0, "device": "cpu"} | keywords)


def reference(bounds=BOUNDS):
    low, high = np.transpose(bounds)
    tight = dict.fromkeys(("ftol", "xtol", "gtol"), 1e-15)
    start = TRUTH.clip(low, high)
    return least_squares(lambda p: curve(p) - LEVELS, start, bounds=(low, high), **tight).x


@pytest.mark.parametrize("backend", BACKENDS)
def test_one_chain_converges_within_a_few_steps(backend):
    with using(backend) as keywords:
        result = search(x0=TRUTH * [1.3, 0.8, 0.7, 1.2], chains=1, maxfun=14, **keywords)
    assert result.settings["least_squares"]
    np.testing.assert_allclose(result.x, reference(), rtol=1e-6)


@pytest.mark.parametrize("limit", [(0, 1.8), (2.3, 5)])
def test_a_minimum_on_a_bound_is_reached_exactly(limit):
    bounds = [limit, *BOUNDS[1:]]
    result = search(bounds=bounds)
    assert result.success
    assert result.x[0] in limit
    np.testing.assert_allclose(result.x, reference(bounds), rtol=1e-6)


def test_fixed_and_whole_variables_sit_the_steps_out():
    result = search(bounds=[(2, 2), *BOUNDS[1:]], integrality=[False, True, False, False])
    assert result.success
    rest = least_squares(lambda p: curve([2, 3, *p]) - LEVELS, TRUTH[2:], gtol=1e-15).x
    np.testing.assert_allclose(result.x, [2, 3, *rest], rtol=1e-6)


def test_a_likelihood_that_is_maximised_is_a_fit_too():
    result = ga.maximize(lambda p: -0.5 * misfit(p, LEVELS), BOUNDS, rng=0)
    assert result.settings["least_squares"]
    np.testing.assert_allclose(result.x, reference(), rtol=1e-6)


def test_weights_may_be_swept():
    def weighted(p, errors):
        return np.sum((curve(p) - LEVELS) ** 2 / errors**2)

    result = search(weighted, args=(ga.Each([np.ones(30), np.full(30, 0.1)]),))
    assert result.settings["least_squares"]
    np.testing.assert_allclose(result.x, [reference()] * 2, rtol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_a_wave_without_bounds_does_not_fit_the_rounding_of_an_alias(seed):
    days = np.arange(1.0, 101)
    levels = np.random.default_rng(0).normal(np.sin(days / 3), 0.5)

    def wave(p):
        angles = days / p[1]
        return np.sum((p[0] * np.sin(angles) + p[2] * np.cos(angles) + p[3] - levels) ** 2)

    bounded = search(wave, [(-2, 2), (1, 9), (-2, 2), (-2, 2)], args=())
    result = search(wave, [(None, None)] * 4, args=(), rng=seed, maxfun=2_000_000)
    assert result.success
    assert result.fun == pytest.approx(bounded.fun, rel=1e-10)


def test_of_a_waves_aliases_the_one_with_the_least_rounding_wins():
    days = np.arange(1.0, 101)
    levels = np.random.default_rng(0).normal(np.sin(days / 3), 0.5)

    def wave(p):
        return np.sum((p[0] * np.sin(days * p[1] + p[2]) + p[3] - levels) ** 2)

    result = search(wave, [(None, None)] * 4, args=(), maxfun=1_500_000)
    assert result.success
    assert abs(result.x[1]) == pytest.approx(1 / 3, rel=0.02)


def test_the_bound_on_rounding_keeps_no_fit_from_a_target_of_0():
    x = np.arange(9.0)
    result = search(lambda p: np.sum((p[0] * x - 2 * x) ** 2), [(0, 5)], (), target=0, maxfun=10**6)
    assert result.success
    assert result.nfev < 10**5


def test_the_minimum_most_like_a_given_start_wins_a_tie():
    for start in (TRUTH, TRUTH[[2, 3, 0, 1]]):
        np.testing.assert_allclose(search(bounds=[(0, 9)] * 4, x0=start).x, start, rtol=0.1)


def test_an_infinite_slope_stops_only_its_own_variable():
    def rooted(p):
        return misfit([np.sqrt(p[0]), *p[1:]], LEVELS - 3 * np.exp(-3 * TIMES))

    start = np.array([0, 3, 1, 0.6])
    result = search(rooted, args=(), x0=start, chains=1, maxfun=20)
    rest = least_squares(lambda p: curve([0, 3, *p]) - LEVELS + 3 * np.exp(-3 * TIMES), start[2:])
    assert result.fun == pytest.approx(2 * rest.cost, rel=1e-6)


@pytest.mark.parametrize(
    "keywords",
    [
        {"func": rosen, "args": ()},
        {"constraints": {"type": "ineq", "fun": lambda p: p[0] - p[2]}},
        {"trace": False},
        {"method": "classic"},
    ],
)
def test_other_runs_take_no_such_steps(keywords):
    assert not search(maxfun=500, **keywords).settings["least_squares"]


def test_unanimous_fits_of_a_large_sweep_end_early():
    # In every other data set one decay is missing, which leaves its rate undetermined.
    levels = noisy(200)
    levels[1::2] = 0.99 * np.exp(-0.6 * TIMES) - 0.1 * (TIMES == 0)
    result = search(args=(ga.Each(levels),))
    assert result.success[::2].all()
    assert (result.fun[::2] <= [misfit(TRUTH, each) for each in levels[::2]]).all()
    assert result.nfev[1::2].min() > 100_000
    assert 2 * np.median(result.nfev[::2]) < search(args=(ga.Each(levels[:64:2]),)).nfev.min()


def test_a_unanimous_fit_to_many_points_ends_early_without_bounds():
    times = np.linspace(0, 4, 10_000)
    levels = np.random.default_rng(0).normal(3 * np.exp(-2 * times), 0.1)
    result = search(
        lambda p: np.sum((p[0] * np.exp(-p[1] * times) - levels) ** 2), [(None, None)] * 2, args=()
    )
    assert result.success
    assert result.x == pytest.approx([3, 2], rel=0.02)
    assert result.nfev < 40_000


@pytest.mark.parametrize("extra", [0.03 * np.sin(5 * TIMES), 0.2 * (TIMES[20] == TIMES)])
def test_a_fit_that_leaves_a_trend_or_a_spike_does_not_hurry(extra):
    levels = noisy(200)
    levels[1::2] += extra
    evaluations = search(args=(ga.Each(levels),)).nfev
    assert np.median(evaluations[1::2]) > 2 * np.median(evaluations[::2])


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.usefixtures("single_precision_preferred")
def test_the_width_of_the_vectors_changes_no_bit(dtype, monkeypatch):
    monkeypatch.setattr("gpu_anneal.engine.hardware.usable_cores", lambda: 1)
    results = []
    for is_wide in (False, True):
        monkeypatch.setattr("gpu_anneal.engine.hardware.has_wide_vectors", lambda w=is_wide: w)
        results.append(search(args=(ga.Each(noisy(3)),), chains=21, maxfun=20_000, dtype=dtype))
    narrow, wide = results
    assert wide.settings["block_width"] == 2 * narrow.settings["block_width"]
    assert_same_bits(narrow, wide)


def test_a_sum_of_waves_in_a_loop_does_not_fit_the_rounding_of_an_alias():
    days = np.arange(1.0, 101)
    levels = np.random.default_rng(0).normal(np.sin(days / 3), 0.5)

    def harmonics(p):
        total = p[0] - levels
        for k in range(1, 9):
            total = total + p[1] * np.sin(k * p[2] * days) / k**3
        return np.sum(total**2)

    bounded = search(harmonics, [(-9, 9), (-9, 9), (0.2, 0.5)], args=())
    result = search(harmonics, [(None, None)] * 3, args=(), maxfun=1_000_000)
    assert result.fun == pytest.approx(bounded.fun, rel=1e-10)
