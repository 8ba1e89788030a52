"""Many cells in one run, in one batch or several."""

import itertools

import numpy as np
import pytest

import gpu_anneal as ga
from gpu_anneal import Status
from gpu_anneal.engine import plan
from tests.runs import (
    SHIFTS,
    after,
    assert_same_bits,
    classic,
    limit_batches,
    rastrigin,
    search,
    sweep,
    use_clock,
)


def test_each_cell_finds_its_own_minimum():
    result = sweep()
    np.testing.assert_allclose(result.x, SHIFTS[:, None].repeat(2, axis=1), atol=1e-6)
    assert result.fun.tolist() == list(map(rastrigin, result.x, SHIFTS))


def test_a_finished_cell_costs_nothing_more():
    steps, cooling = ga.Each([10, 2000, 300]), ga.Each([0.8, 0.99])
    result = search(method=ga.Classic(steps=steps, cooling=cooling))
    assert result.nit.tolist() == [[10, 10], [2000, 2000], [300, 300]]
    assert (result.nfev == 22 * (result.nit + 5)).all()
    assert result.history.stride[:, 0].tolist() == [1, 2, 1]


def test_a_nan_cell_fails_alone_and_early():
    shifts = np.where(np.arange(7) == 3, np.nan, SHIFTS)
    result, clean = sweep(args=(ga.Each(shifts),), maxfun=10**8), sweep(maxfun=10**8)
    assert result.status[3] == Status.NO_FINITE_VALUE
    assert result.nfev[3] < 300_000
    np.testing.assert_array_equal(np.delete(result.chains.x, 3, 0), np.delete(clean.chains.x, 3, 0))


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"target": 1e-9},
        {"dtype": "float32", "maxfun": None},
        {"method": ga.Classic(steps=3000, epsilon=1.0), "maxfun": None},
        {"trace": False, "maxfun": 700, "chains": 3},
    ],
)
def test_batches_give_the_same_bits(keywords, monkeypatch):
    whole = sweep(**keywords)
    limit_batches(monkeypatch, 500_000)
    assert_same_bits(whole, sweep(**keywords))


def test_batches_keep_the_shape_of_a_grid(monkeypatch):
    method = ga.Classic(steps=ga.Each([10, 200, 30]), cooling=ga.Each([0.8, 0.99]))
    whole = search(method=method)
    limit_batches(monkeypatch, 200_000)
    assert_same_bits(whole, search(method=method))


def test_every_batch_gets_a_share_of_maxtime(monkeypatch):
    limit_batches(monkeypatch, 700_000)
    clock = itertools.count(step=0.04)
    use_clock(monkeypatch, clock.__next__)
    result = classic(10**9, args=(ga.Each(SHIFTS),), maxtime=1.0)
    assert (result.status == Status.MAXTIME).all()
    assert np.isfinite(result.fun).all()


def test_batches_that_never_ran_are_blank(monkeypatch):
    limit_batches(monkeypatch, 500_000)
    result = sweep(callback=after(2))
    assert (result.status == Status.CALLBACK).all()
    assert np.isfinite(result.chains.x[0]).all()
    assert np.isnan(result.chains.x[-1]).all()
    assert result.nfev[-1] == 0


def test_a_result_that_cannot_fit_is_refused_with_its_size(monkeypatch):
    monkeypatch.setattr(plan, "host_memory", lambda: 16e9)
    with pytest.raises(MemoryError, match=r"700,000,000 chains .* 56.0 GB .* has 16.0 GB"):
        sweep(chains=10**8, maxfun=None)
