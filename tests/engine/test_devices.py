"""Runs are sized for their device, and `device="auto"` takes the one that answers sooner."""

from functools import partial

import numpy as np
import pytest

import gpu_anneal as ga
from gpu_anneal import api
from gpu_anneal.backends import Card, probe
from gpu_anneal.engine import attempts, devices, plan
from gpu_anneal.objective import Pool
from tests.backends import host_cupy
from tests.runs import H100, RTX_3060, after, assert_same_bits, rastrigin, search
from tests.support import using

TIMES = np.linspace(0, 1, 300_000)


def misfit(p, t, y):
    return ((p[0] * np.exp(-p[1] * t) + p[2] * np.sin(p[3] * t + p[4]) - y) ** 2).sum()


SMALL = {"func": rastrigin, "bounds": [(-5, 5)] * 10, "args": (0.5,)}
LARGE = {"func": misfit, "bounds": [(0, 5)] * 5, "args": (TIMES, TIMES)}
MANY = LARGE | {"args": (TIMES[:100], ga.Each(np.zeros((5000, 100))))}


class Planned(Exception):
    pass


@pytest.fixture
def planned(monkeypatch):
    """A function from a card and the arguments of `minimize` to the plan, with nothing run."""

    def stop(plan):
        raise Planned(plan)

    def plan_for(card, problem, cores=2, **keywords):
        monkeypatch.setattr(devices, "read_card", lambda _: card)
        monkeypatch.setattr(devices, "usable_cores", lambda: cores)
        with using("cuda-host"), pytest.raises(Planned) as caught:
            ga.minimize(**problem, **keywords)
        return caught.value.args[0]

    monkeypatch.setattr(attempts, "_compile_and_check", stop)
    return plan_for


@pytest.mark.parametrize(
    ("card", "problem", "keywords", "backend"),
    [
        (H100, SMALL, {}, "native"),
        (H100, LARGE, {}, "cuda"),
        (H100, LARGE, {"maxtime": 1}, "native"),
        (H100, LARGE, {"maxfun": 300}, "native"),
        (H100, SMALL, {"method": "classic"}, "native"),
        (H100, SMALL, {"method": ga.Classic(steps=10**6)}, "cuda"),
        (RTX_3060, MANY, {}, "cuda"),
        (RTX_3060, MANY, {"cores": 64}, "native"),
        (Card(3, 1_000_000, 2), MANY, {}, "native"),
    ],
)
def test_auto_takes_the_device_that_answers_sooner(card, problem, keywords, backend, planned):
    assert planned(card, problem, **keywords).backend.name == backend


def test_a_short_search_does_not_even_start_the_gpu():
    with using("cuda-host"):
        assert search(device="auto").backend == "native"
        assert not host_cupy.cards[0].used


@pytest.mark.parametrize("points", [100, 10_000])
def test_sizes_follow_the_card_but_the_least_work_does_not(points, planned):
    problem = LARGE | {"args": (TIMES[:points], TIMES[:points])}
    cpu, slow, fast = (
        planned(card, problem, device=device).algorithm
        for card, device in ((None, "cpu"), (RTX_3060, "gpu"), (H100, "gpu"))
    )
    assert cpu.chains < slow.chains <= fast.chains
    assert cpu.budget.most_evaluations < fast.budget.most_evaluations / 10
    assert slow.budget.most_evaluations < fast.budget.most_evaluations / 5
    assert cpu.budget.least_evaluations == fast.budget.least_evaluations
    assert (slow.is_rough, fast.is_rough) == (True, False)


def test_more_chains_of_a_vectorized_function_need_no_more_work(planned):
    few, many = (
        planned(H100, SMALL, device="cpu", vectorized=True, chains=chains).algorithm.budget
        for chains in (128, 2048)
    )
    assert few.least_evaluations == many.least_evaluations


def test_wide_vectors_shorten_the_forecast_for_the_cpu(planned, monkeypatch):
    chosen = planned(RTX_3060, LARGE, device="cpu")
    plain = devices.Forecast.of(chosen.algorithm, chosen.options).seconds
    monkeypatch.setattr(devices, "has_wide_vectors", lambda: True)
    assert devices.Forecast.of(chosen.algorithm, chosen.options).seconds < plain / 1.5


def test_a_cell_of_few_chains_fills_its_warp(planned):
    chosen = planned(RTX_3060, MANY, device="gpu", chains=4)
    assert chosen.backend.layout.width == 4


@pytest.mark.parametrize(("effort", "chains"), [(1, 1024), (0.2, 2048)])
def test_more_chains_need_no_more_work_for_a_verdict(effort, chains):
    run = partial(search, method=ga.Adaptive(effort=effort), maxfun=None)
    few, many = run(chains=32), run(chains=chains)
    assert few.success
    assert many.success
    assert many.nfev < 1.5 * few.nfev


def test_a_graph_on_arrays_has_a_budget_of_minutes_at_most():
    def long_loop(x):
        for k in range(1500):
            x = np.sin(x) + (x[::-1] if k % 7 else np.cos(k * x)) * float(k % 11)
        return x.sum()

    arguments = api._with_defaults(long_loop, [(0, 1)] * 2, (), {"fuse": False})
    problem, method, options = api._checked(maximize=False, **arguments)
    objective = attempts._make_objective(problem, options, Pool())
    algorithm = plan.make_algorithm(objective, method, options, None, compiled=False)
    assert algorithm.budget.most_evaluations / algorithm.chains < 3000


def test_the_card_is_read_from_cupy():
    with using("cuda-host"):
        assert probe.read_card(None) == RTX_3060


@pytest.mark.gpu
def test_a_real_card_has_plausible_properties():
    with using("cuda"):
        card = probe.read_card(None)
    assert card.multiprocessors > 0
    assert 300_000 < card.kilohertz < 5_000_000
    assert card.double_units in (2, 4, 32, 64)


@pytest.fixture
def long_search(monkeypatch):
    """A search that outlasts its forecast, and so moves after about 20,000 evaluations."""
    monkeypatch.setattr(devices, "GPU_START_SECONDS", 0.0)
    monkeypatch.setattr(devices, "_PATIENCE", 0.5)
    monkeypatch.setattr(devices, "_LEAST_GAIN", 0.0)
    monkeypatch.setattr(devices.Forecast, "of", lambda *_: devices.Forecast(1.0, 40_000))
    monkeypatch.setattr(devices, "read_card", lambda _: H100)
    return partial(search, device="auto", chains=32, maxfun=45_000)


def test_a_long_search_moves_to_the_gpu_and_loses_nothing(long_search, tmp_path):
    seen = []
    with using("cuda-host"):
        result = long_search(callback=lambda step: seen.append(step), out=tmp_path / "run.h5")
        assert_same_bits(result, long_search())
    assert result.backend == ga.load(tmp_path / "run.h5").backend == "cuda"
    assert 40_000 < result.nfev <= 45_000
    assert np.all(np.diff([step.nfev for step in seen]) >= 0)
    assert np.all(np.diff([step.fun for step in seen]) <= 1e-12)


def test_a_long_search_stays_where_no_gpu_is_faster(long_search, monkeypatch):
    monkeypatch.setattr(devices, "_LEAST_GAIN", 2.0)
    with using("cuda-host"):
        assert_same_bits(long_search(), long_search(device="cpu"))


def test_a_search_that_moves_to_a_broken_gpu_goes_on(long_search):
    with using("cuda-host"):
        host_cupy.cards[0].launches_left = 0
        with pytest.warns(UserWarning, match="The GPU failed"):
            result = long_search()
    assert result.backend == "native"
    assert result.fun < 1e-12


def test_a_resumed_run_keeps_its_card_and_its_sizes(monkeypatch, tmp_path):
    run = partial(search, chains=None, maxfun=13_000, out=tmp_path / "run.h5", resume=True)
    with using("cuda-host"):
        monkeypatch.setattr(devices, "read_card", lambda _: H100)
        unbroken = run(device="gpu", out=None, resume=False)
        run(device="gpu", callback=after(3))
        monkeypatch.setattr(devices, "read_card", lambda _: RTX_3060)
        resumed = run(device="auto")
    assert (resumed.backend, resumed.settings) == ("cuda", unbroken.settings)
    assert_same_bits(unbroken, resumed)
