"""The default method searches in single precision where that is safe, and reports only doubles."""

import itertools
from functools import partial

import numpy as np
import pytest

import gpu_anneal as ga
from gpu_anneal.objective.traced import _FusedStepper
from tests import runs
from tests.runs import after, assert_same_bits, limit_batches, use_clock
from tests.support import using

pytestmark = pytest.mark.usefixtures("single_precision_preferred")

BOUNDS = [(-5.0, 5.5)] * 6


def rastrigin(x, offset, noise):
    """In single precision, a large `offset` hides the minima, and `noise` adds false ones."""
    cancelled = (x[0] + noise) - noise - x[0]
    return offset + 1e3 * cancelled + runs.rastrigin(x, 0.3)


def search(offset=0.0, noise=0.0, **keywords):
    settings = {"func": rastrigin, "bounds": BOUNDS, "args": (offset, noise), "maxfun": None}
    result = runs.search(**settings | keywords)
    assert result.settings["mixed_precision"]
    return result


@pytest.fixture
def rough_phases(monkeypatch):
    """The cells that have run a stage in single precision, by phase."""
    found, divide = {}, _FusedStepper._blocks_by_stage

    def watched(stepper, phase, *arguments):
        parts = divide(stepper, phase, *arguments)
        for stage in filter(lambda stage: stage.is_rough, parts):
            found.setdefault(phase, set()).update(parts[stage][:, 1].tolist())
        return parts

    monkeypatch.setattr(_FusedStepper, "_blocks_by_stage", watched)
    return found


def test_only_cells_that_bear_single_precision_use_it(rough_phases):
    offsets, noises = [0.0, 1e9, 0.0, 1.0], [0.0, 0.0, 1e5, 0.0]
    result = search(ga.Each(offsets, "case"), ga.Each(noises, "case"))
    assert set().union(*rough_phases.values()) == {0, 3}
    assert result.success.all()
    np.testing.assert_allclose(result.x, 0.3, atol=1e-3)
    assert result.fun[0] < 1e-13


@pytest.mark.parametrize("samples", [12, 13, 16, 20])
def test_a_search_that_is_cut_short_reports_values_in_double(samples, rough_phases):
    result = search(1.0, callback=after(samples))
    assert rough_phases
    true = [rastrigin(x, 1.0, 0.0) for x in result.chains.x]
    np.testing.assert_allclose(result.chains.fun, true, rtol=1e-13)


def test_what_a_rough_stage_finds_counts_at_once(rough_phases):
    progress = search(bounds=BOUNDS * 3, chains=8, maxfun=40_000).progress
    improved_at = progress.step[1:][np.diff(progress.best) < -0.1]
    assert any(phase.start <= step < phase.end for phase in rough_phases for step in improved_at)


def test_maxfun_covers_the_checks():
    run = partial(search, chains=400)
    for evaluations in run(maxfun=150_000).progress.nfev[1:].tolist():
        assert run(maxfun=evaluations - 1).nfev < evaluations


def test_launches_pieces_and_resuming_change_no_bit(monkeypatch, tmp_path, rough_phases):
    run = partial(search, ga.Each([0.0, 1e9]), maxfun=60_000)
    unbroken = run()
    assert set().union(*rough_phases.values()) == {0}
    run(out=tmp_path / "run.h5", callback=after(15))
    assert_same_bits(unbroken, run(out=tmp_path / "run.h5", resume=True))
    with monkeypatch.context() as patch:
        use_clock(patch, partial(next, itertools.count(step=0.3)))
        assert_same_bits(unbroken, run())
    limit_batches(monkeypatch, 30_000)
    assert_same_bits(unbroken, run())


@pytest.mark.parametrize("bounds", [[(None, None)] * 6, [(-1e300, 1e300)] * 6])
def test_bounds_beyond_single_precision(bounds, rough_phases):
    result = search(bounds=bounds)
    assert rough_phases
    assert result.success
    assert result.fun < 1e-12


@pytest.mark.parametrize("backend", ["cuda-host", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_on_a_card_that_is_slow_in_double(backend, monkeypatch, rough_phases):
    monkeypatch.setattr("gpu_anneal.engine.devices.read_card", lambda _: runs.RTX_3060)
    with using(backend) as keywords:
        result = runs.search(chains=32, maxfun=30_000, **keywords)
    assert rough_phases
    assert result.fun < 1e-12
