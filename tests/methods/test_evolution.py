"""The evolution strategy solves rugged, rotated valleys, and gets the effort that it earns."""

import numpy as np
import pytest

import gpu_anneal as ga
from gpu_anneal.methods.adaptive.evolution import Evolution
from gpu_anneal.methods.adaptive.rounds import Rounds
from tests.runs import after, assert_same_bits
from tests.support import using

SIZE = 6
ROTATION = np.linalg.qr(np.random.default_rng(0).normal(size=(SIZE, SIZE)))[0]
CENTRE = np.linspace(-3, 3.9, SIZE)
BOUNDS = [(-5, 5)] * SIZE


def rough_valley(x, ripple=0.02):
    """A valley a thousand times as long as it is wide, whose ripples make gradients useless."""
    z = np.logspace(0, 3, SIZE) * (ROTATION @ (x - CENTRE))
    return (z @ z) * (1 + ripple * np.sin(1e7 * x.sum()))


def search(func=rough_valley, bounds=BOUNDS, **keywords):
    return ga.minimize(func, bounds, **{"rng": 0, "device": "cpu"} | keywords)


@pytest.fixture
def evolved(monkeypatch):
    """A list that gets the evaluations of each phase of evolution."""
    counts, before, between_phases = [], [0], Rounds.between_phases

    def counting(algorithm, phase, chains):
        if phase.stage is Evolution:
            counts.append(chains.evaluations[0] - before[0])
        before[0] = chains.evaluations[0]
        return between_phases(algorithm, phase, chains)

    monkeypatch.setattr(Rounds, "between_phases", counting)
    return counts


def test_a_traced_rough_valley_is_solved():
    result = search()
    assert result.success
    np.testing.assert_allclose(result.x, CENTRE, atol=1e-6)


@pytest.mark.parametrize("fuse", [None, False])
def test_one_chain_learns_the_shape_of_the_valley(fuse):
    assert search(trace=False, maxfun=3500, chains=1, fuse=fuse).fun < 1e-9


@pytest.mark.parametrize("backend", ["cuda-host", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_on_a_card(backend, monkeypatch):
    monkeypatch.setattr("gpu_anneal.methods.adaptive.effort._TRIAL", 1)
    with using(backend) as keywords:
        assert search(chains=2, maxfun=20_000, **keywords).fun < 1e-9


def test_large_populations_see_through_strong_noise():
    result = search(args=(0.9,), trace=False, chains=1, maxfun=60_000)
    np.testing.assert_allclose(result.x, CENTRE, atol=1e-4)


def test_effort_goes_where_it_pays(evolved):
    spent = search(trace=False, maxfun=5000).nfev
    assert sum(evolved) > spent / 2
    evolved.clear()
    search(lambda x: (x - 1) @ (x - 1), trace=False)
    assert evolved
    assert not any(evolved)


def test_fixed_and_whole_variables_keep_their_values():
    seen = []

    def watched(x):
        seen.append(x.copy())
        return rough_valley(np.where(is_whole, CENTRE, x)) + abs(x[1] - 2)

    bounds, is_whole = [(-3, -3), *BOUNDS[1:]], np.arange(SIZE) == 1
    result = search(watched, bounds, integrality=is_whole, trace=False, maxfun=5000)
    assert result.fun < 1e-6
    points = np.array(seen)
    assert (points[:, 0] == -3).all()
    assert (points[:, 1] % 1 == 0).all()
    assert abs(points).max() <= 5


def test_workers_get_whole_broods_of_one_chain_and_change_no_bit(tmp_path):
    sizes = []

    def counting_map(function, points):
        sizes.append(len(points := list(points)))
        return map(function, points)

    settings = {"trace": False, "chains": 1, "maxfun": 1000}
    alone, shared = search(**settings), search(workers=counting_map, **settings)
    assert_same_bits(alone, shared)
    assert np.median(np.repeat(sizes, sizes)) == 10
    search(out=tmp_path / "run.h5", callback=after(7), **settings)
    assert_same_bits(alone, search(out=tmp_path / "run.h5", resume=True, **settings))
