"""One search on one device: repeatability, limits, callback, history and screen."""

import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import gpu_anneal as ga
from gpu_anneal import Status
from gpu_anneal.engine import batch, hardware, local, recording
from tests.runs import (
    BOUNDS,
    after,
    assert_same_bits,
    classic,
    limit_batches,
    rastrigin,
    search,
    sweep,
    use_clock,
)
from tests.support import using


@pytest.mark.parametrize("run", [search, classic, sweep])
def test_launch_length_changes_nothing(run, monkeypatch):
    usual = run()
    monkeypatch.setattr(local, "_LAUNCH_SECONDS", 0)
    assert_same_bits(usual, run())


def test_thread_count_changes_nothing(monkeypatch):
    choose, results = hardware.choose_backend, []
    for threads in (1, 5):
        monkeypatch.setattr(
            hardware, "choose_backend", lambda *args, n=threads: replace(choose(*args), threads=n)
        )
        results.append(classic(chains=3000))
    assert_same_bits(*results)


def test_sums_on_the_device_equal_those_on_the_host(monkeypatch):
    with using("cuda-host") as keywords:
        on_host = classic(20, chains=270, **keywords)
        monkeypatch.setattr(local, "_MOST_COPIED_CHAINS", 0)
        assert_same_bits(on_host, classic(20, chains=270, **keywords))


def test_only_the_first_of_many_chains_are_ranked(monkeypatch):
    monkeypatch.setattr("gpu_anneal.engine.attainment._RANKED_IN_ALL", 300)
    copied = classic(40, chains=1000)
    assert copied.attainment.ranks[-1] == 300
    assert copied.attainment.fun[-1, -1] == copied.chains.fun[:300].max()
    monkeypatch.setattr(local, "_MOST_COPIED_CHAINS", 0)
    assert_same_bits(copied, classic(40, chains=1000))
    limit_batches(monkeypatch, 100_000)
    assert_same_bits(copied, classic(40, chains=1000))


def test_two_threads_call_at_once_and_leave_no_trace():
    handler, state = signal.getsignal(signal.SIGINT), np.random.get_state()[1].copy()
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(lambda seed: search(rng=seed), (1, 2)))
    for seed, result in enumerate(together, 1):
        assert_same_bits(result, search(rng=seed))
    assert signal.getsignal(signal.SIGINT) is handler
    assert (np.random.get_state()[1] == state).all()


def test_unseeded_runs_differ_and_repeat_from_their_seed():
    first, second = classic(rng=None), classic(rng=None)
    assert first.fun != second.fun
    assert_same_bits(first, classic(rng=first.seed))


def test_callback_sees_the_best_so_far():
    seen = []
    result = classic(callback=seen.append)
    assert [step.fun for step in seen] == result.progress.best.tolist()
    assert [step.nfev for step in seen] == result.progress.nfev.tolist()
    assert [step.temperature for step in seen] == result.progress.temperature.tolist()
    assert [step.acceptance for step in seen] == result.progress.acceptance.tolist()
    assert all(step.fun == pytest.approx(rastrigin(step.x, 0.5), abs=1e-12) for step in seen)


@pytest.mark.parametrize("action", [lambda: True, iter(()).__next__])
def test_callback_stops_the_search(action):
    result = classic(callback=after(3, action))
    assert (result.status, result.success, len(result.progress.step)) == (Status.CALLBACK, False, 3)


def test_history_keeps_the_last_move_of_each_window(monkeypatch):
    full = classic(1000).history
    monkeypatch.setattr(recording, "_MOST_ROWS", 16)
    thin = classic(1000).history
    assert (full.stride, thin.stride) == (1, 64)
    for chain, length in enumerate(full.length):
        windows = -(-full.step[chain, :length] // thin.stride)
        (last,) = np.diff(windows, append=-1).nonzero()
        np.testing.assert_array_equal(thin.x[chain, : thin.length[chain]], full.x[chain, last])


def test_recording_changes_no_chain():
    unrecorded = classic(record=0)
    assert unrecorded.history.x.size == 0
    np.testing.assert_array_equal(unrecorded.chains.x, classic().chains.x)


def test_progress_bar_shows_only_when_asked_or_on_a_terminal(capsys):
    classic()
    assert capsys.readouterr().err == ""
    result = classic(disp=True)
    assert f"{result.nfev:.3g} evaluations" in capsys.readouterr().err
    sweep(disp=True)
    assert "7 of 7 cells done" in capsys.readouterr().err


@pytest.mark.parametrize("maxfun", [30, 1000])
def test_black_box_is_called_exactly_nfev_times_within_maxfun(maxfun):
    points = []

    def watched(x, shift):
        points.append(x)
        return rastrigin(x, shift)

    result = search(func=watched, trace=False, chains=5, maxfun=maxfun)
    assert maxfun / 2 <= len(points) == result.nfev <= maxfun
    assert (np.clip(points, *BOUNDS[0]) == points).all()


def test_maxtime_ends_an_endless_search_with_a_point():
    result = classic(10**9, maxtime=0.05)
    assert result.status == Status.MAXTIME
    assert result.fun == rastrigin(result.x, 0.5)


def test_maxfun_holds_through_the_finish_in_double():
    free = search(dtype="float32", maxfun=None)
    assert free.success
    for maxfun in (500, 5000, free.nfev - 1):
        assert search(dtype="float32", maxfun=maxfun).nfev <= maxfun


def test_maxtime_holds_through_the_finish_in_double(monkeypatch):
    clock, begin_finish, counts = [0.0], batch.Batch._begin_final_polish, []

    def begin_late(self):
        begin_finish(self)
        counts.append(self.driver.by_cell.evaluations[0])
        clock[0] = 100.0

    use_clock(monkeypatch, lambda: clock[0])
    monkeypatch.setattr(batch.Batch, "_begin_final_polish", begin_late)
    result = search(dtype="float32", maxfun=None, maxtime=50)
    assert result.nfev == counts[0] + 22  # a single step
    assert result.fun == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("trace", [True, False])
def test_nan_everywhere_ends_early(trace):
    result = search(args=(np.nan,), trace=trace, maxfun=10**7)
    assert (result.status, result.success) == (Status.NO_FINITE_VALUE, False)
    assert "NaN" in result.message
    assert result.nfev < (300_000 if trace else 15_000)


def test_constant_objective_ends_with_finite_fields():
    result = ga.minimize(lambda x: 3.0, BOUNDS, rng=1, trace=False)
    assert (result.fun, result.success) == (3, False)
    assert all(np.isfinite(array).all() for _, array, _ in result.chains.arrays())
