"""The default method finds minima without tuning, and claims no more than it has found."""

import zlib

import numpy as np
import pytest
import scipy.optimize

import gpu_anneal as ga
from gpu_anneal.problem.builtins import lennard_jones, rastrigin, rosenbrock
from tests.support import BACKENDS, using

CENTRE = np.array([1.7, -3.1, 0.4, 2.6])
BOX = [(-5.12, 5.12)] * 4
TIMES = np.linspace(0, 5, 40)


def rugged(x, scale=1.0, offset=0.0):
    return scale * rastrigin(x - CENTRE) + offset


def decays(p):
    return p[0] * np.exp(-p[1] * TIMES) + p[2] * np.exp(-p[3] * TIMES)


@pytest.mark.parametrize("backend", BACKENDS)
def test_every_backend_reaches_the_minimum(backend):
    with using(backend) as keywords:
        result = ga.minimize(rosenbrock, [(-2, 2)] * 5, chains=5, target=1e-14, rng=0, **keywords)
    assert result.status == ga.Status.TARGET_REACHED
    np.testing.assert_allclose(result.x, 1, atol=1e-6)


@pytest.mark.parametrize("backend", [name for name in BACKENDS if "py" not in str(name)])
def test_a_cluster_with_more_variables_than_a_dense_quench_takes(backend):
    with using(backend) as keywords:
        result = ga.minimize(
            lennard_jones,
            [(-1.6, 1.6)] * 39,
            chains=8,
            target=-44.3268,
            rng=0,
            maxfun=2e5,
            **keywords,
        )
    assert result.fun == pytest.approx(-44.326801, abs=1e-5)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, -1e3), (1, 1e6), (1e-12, 0), (1e12, 0)])
def test_neither_scale_nor_offset_matters(scale, offset):
    result = ga.minimize(rugged, BOX, (float(scale), float(offset)), rng=0)
    assert result.status == ga.Status.EVIDENCE_MET
    assert f"{result.hits} of {len(result.chains.fun)} chains" in result.message
    assert result.hits >= 4
    assert result.fun == rugged(result.x, scale, offset)
    np.testing.assert_allclose(result.x, CENTRE, atol=1e-5)


@pytest.mark.parametrize("norm", [1, 2, np.inf])
def test_fits_with_and_without_kinks(norm):
    observed = decays([2.0, 0.4, -1.0, 2.5])
    bounds = [(0, 100), (-1, 20), (-100, 0), (-1, 20)]
    result = ga.minimize(lambda p: np.linalg.norm(decays(p) - observed, norm), bounds, rng=0)
    assert result.success
    np.testing.assert_allclose(result.x, [2.0, 0.4, -1.0, 2.5], rtol=1e-7)


def test_every_chain_ends_in_a_polished_minimum():
    result = ga.minimize(rugged, BOX, (1.0, 0.0), method=ga.Adaptive(effort=1e-3), rng=0)
    shifted = result.chains.x - CENTRE
    assert abs(2 * shifted + 20 * np.pi * np.sin(2 * np.pi * shifted)).max() < 1e-4


def test_equal_minima_are_all_listed():
    result = ga.minimize(
        lambda p: (p[0] ** 2 + p[1] - 11) ** 2 + (p[0] + p[1] ** 2 - 7) ** 2, [(-5, 5)] * 2, rng=1
    )
    assert (result.success, len(result.minima().fun)) == (True, 4)


def test_a_missed_target_is_no_success_and_says_what_to_raise():
    result = ga.minimize(rugged, BOX, (1.0, 0.0), target=-1, method=ga.Adaptive(effort=1e-4), rng=0)
    assert (result.success, result.status) == (False, ga.Status.BUDGET_SPENT)
    assert "maxtime" in result.message


def test_a_best_value_that_no_other_chain_repeats_is_no_success():
    def static(x):
        return zlib.crc32(x.tobytes()) / 2**32

    result = ga.minimize(
        static,
        BOX,
        maxfun=200_000,
        method=ga.Adaptive(effort=1e-3),
        trace=False,
        vectorized=False,
        chains=8,
        rng=0,
    )
    assert (result.success, result.hits) == (False, 1)


def test_a_start_in_a_narrow_well_is_not_lost():
    def needle(x):
        return 0.01 * x @ x - 5 * np.exp(-1e6 * (x - CENTRE) @ (x - CENTRE))

    result = ga.minimize(needle, BOX, x0=CENTRE + 5e-4, maxfun=100_000, rng=0)
    np.testing.assert_allclose(result.x, CENTRE, atol=1e-6)


def test_single_precision_is_finished_in_double():
    result = ga.minimize(rugged, BOX, (1.0, 0.5), dtype="float32", rng=0)
    assert result.success
    np.testing.assert_allclose(result.x, CENTRE, rtol=0, atol=2e-8)


def test_a_black_box_gets_a_modest_budget():
    result = ga.minimize(rugged, BOX[:4], trace=False, target=-1, rng=0)
    assert len(result.chains.fun) <= 8
    assert result.nfev <= 20_000 * 4


def test_resampling_shares_points_within_groups_only():
    def run(exchange):
        method = ga.Adaptive(exchange=exchange)
        return ga.minimize(
            rugged, BOX, (1.0, 0.0), method=method, chains=64, maxfun=64 * 700, rng=0
        )

    def copies(result):
        close = abs(result.chains.x[:, None] - result.chains.x).max(axis=2) < 1e-3
        group = np.arange(64) // 4
        return (close & (group[:, None] == group)).sum() - 64

    alone, together = run(None), run("resample")
    assert copies(together) > copies(alone) + 10
    agreeing = together.chains.fun <= together.chains.fun.min() + together.tolerance
    assert together.hits == agreeing.reshape(16, 4).any(axis=1).sum() < agreeing.sum()
    assert "16 groups" in together.message
    assert together.hit_rate().share == together.hits / 16


@pytest.mark.parametrize("with_gradient", [False, True])
def test_scipy_can_call_it(with_gradient):
    seen = []
    result = scipy.optimize.minimize(
        (lambda x: (rugged(x), 0 * x)) if with_gradient else rugged,
        np.zeros(4),
        jac=with_gradient,
        bounds=scipy.optimize.Bounds(-5, 5),
        method=ga.scipy_method,
        callback=lambda xk: seen.append(xk),
        options={"rng": 0},
    )
    assert (result.success, result.traced) == (True, True)
    np.testing.assert_allclose([result.x, seen[-1]], [CENTRE] * 2, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_single_precision_claims_nothing_that_its_digits_cannot_show(seed):
    result = ga.minimize(rugged, BOX, (1.0, 1e8), dtype="float32", rng=seed)
    assert (result.success, result.status) == (False, ga.Status.UNCONFIRMED)


def test_a_target_that_only_rounding_reached_is_no_success():
    result = ga.minimize(rugged, BOX, (1.0, 0.7), dtype="float32", target=0.69999999, rng=0)
    assert (result.success, result.status) == (False, ga.Status.UNCONFIRMED)


def test_too_few_chains_for_evidence_end_early_and_say_so():
    result = ga.minimize(rugged, BOX, (1.0, 0.0), chains=1, rng=0)
    assert (result.success, result.status) == (False, ga.Status.UNCONFIRMED)
    assert "agree" in result.message


def test_minus_infinity_ends_the_search():
    result = ga.minimize(lambda x: np.log(x[0]), [(0, 1)], rng=0)
    assert (result.fun, result.success, result.status) == (-np.inf, False, ga.Status.UNBOUNDED)


def test_past_the_default_budget_no_round_begins_that_maxfun_would_cut_short():
    method = ga.Adaptive(effort=1e-6, agree=1000)
    result = ga.minimize(rugged, BOX, (1.0, 0.0), method=method, chains=32, maxfun=100_000, rng=0)
    assert result.status == ga.Status.MAXFUN
    assert 50_000 < result.nfev < 99_000
