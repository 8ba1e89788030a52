"""Hit rates, run lengths and times to solution, for targets that are chosen after the run."""

from pathlib import Path

import numpy as np
import pytest

import gpu_anneal as ga
from gpu_anneal.engine.attainment import Ranking
from gpu_anneal.results.records import Attainment
from tests.results.example_results import GRID, example, result_at
from tests.runs import SHIFTS, classic, limit_batches, rastrigin, search

DATA = Path(__file__).parents[1] / "data"


def result_of(best_values, lengths):
    """A result whose chains have these best values, (sample, chain), after so many steps."""
    chains = best_values.shape[1]
    ranking = Ranking.of(1, chains, 1)
    tables = [
        ranking.table(np.zeros(1), step, step * chains, values[None])
        for step, values in zip(lengths, best_values, strict=True)
    ]
    attainment = ranking.attainment(tables, 1.0, 1).cell((0,))
    x = np.zeros((chains, 1))
    return result_at(x, best_values[-1], attainment=attainment, nfev=lengths[-1] * chains)


@pytest.mark.parametrize("chains", [22, 3000])
def test_run_lengths_tell_what_shorter_runs_would_have_found(chains):
    lengths = classic(steps=1500, chains=chains).run_lengths(1.5)
    assert (lengths.step[[0, -1]].tolist(), lengths.nfev[-1]) == ([0, 1500], 1505)
    assert (np.diff(lengths.step[2:]) < 0.3 * lengths.step[2:-1]).all()
    for sample in (len(lengths.step) // 2, -1):
        shorter = classic(steps=int(lengths.step[sample]), chains=chains)
        share = np.mean(shorter.chains.fun <= 1.5)
        assert 0 < share == shorter.hit_rate(1.5).share
        assert lengths.share[sample] == pytest.approx(share, abs=0.003)
        assert lengths.low[sample] <= shorter.hit_rate(1.5).low
        assert lengths.high[sample] >= shorter.hit_rate(1.5).high


def test_a_few_hits_among_many_chains_are_counted_exactly():
    values = np.tile(np.arange(50_000.0), (2, 1))
    result = result_of(values, [10, 20])
    assert [result.run_lengths(k).share[0] * 50_000 for k in range(3)] == pytest.approx([1, 2, 3])
    assert len(result.attainment.ranks) < 1500


def test_the_record_grows_only_with_the_logarithm_of_the_run():
    result = search(target=-1, maxfun=None, maxtime=1e9, callback=lambda found: found.nit > 200_000)
    assert 20 < len(result.attainment.step) <= 8 * np.log2(result.nit)
    assert len(result.attainment.step) < len(result.progress.step)


def test_a_large_sweep_keeps_fewer_samples(monkeypatch):
    usual = classic().attainment.step
    monkeypatch.setattr("gpu_anneal.engine.attainment._NUMBERS_PER_DOUBLING", 1)
    assert 8 <= len(classic().attainment.step) <= 10 < len(usual) / 3


def test_time_to_solution_finds_the_best_length_and_its_interval_covers():
    """Three chains in ten arrive, after 100 steps or somewhat more. The others never do."""
    lengths = np.round(10 * 2 ** (np.arange(40) / 4)).astype(int)
    shares = 0.3 * np.clip(1 - np.exp(-(lengths - 100) / 50), 0, 1)
    with np.errstate(divide="ignore"):
        true = np.min(lengths * abs(np.log(0.01) / np.log1p(-shares)))
    random, found = np.random.default_rng(0), []
    for _ in range(100):
        has_arrived = random.random(400) < shares[:, None]
        found.append(result_of(np.where(has_arrived, 0.0, 1.0), lengths).time_to_solution(0.5))
    assert np.mean([each.low <= true <= each.high for each in found]) >= 0.93
    assert np.median(list(map(float, found))) == pytest.approx(true, rel=0.07)
    assert all(130 < each.steps < 330 and 12 < each.chains < 45 for each in found)


def test_the_interval_allows_for_a_sure_hit_between_two_samples():
    cost = result_of(np.repeat([[1.0], [0.0], [0.0]], 1000, axis=1), [10, 20, 40]).time_to_solution(
        0
    )
    assert (cost.low, cost.evaluations, cost.high, cost.chains) == (10, 20, 20, 1)


def test_a_time_to_solution_serves_as_a_number_and_rounding_costs_no_hit():
    result = result_of(np.full((1, 1000), 0.1 + 0.2), [10])
    cost = result.time_to_solution(0.3)
    assert (f"{cost:.1f}", cost / 2, cost < 11, float(cost)) == ("10.0", 5, True, 10)


def test_without_a_hit_there_is_only_a_lower_limit():
    cost = result_of(np.ones((2, 100)), [10, 1000]).time_to_solution(0.5)
    assert (cost.evaluations, cost.high, cost.chains) == (np.inf,) * 3
    assert np.isnan(cost.steps)
    assert cost.low == pytest.approx(1000 * np.log(0.01) / np.log(0.025 ** (1 / 100)))


def test_maximising_mirrors_minimising():
    lowest = classic(steps=200)
    keywords = {"args": (0.5,), "chains": 22, "rng": 1, "method": ga.Classic(steps=200)}
    highest = ga.maximize(lambda x, shift: -rastrigin(x, shift), [(-5.0, 5.5)] * 2, **keywords)
    assert 0 < lowest.hit_rate(3).share < 1
    np.testing.assert_equal(vars(highest.run_lengths(-3)), vars(lowest.run_lengths(3)))


def test_infeasible_chains_are_no_hits_and_a_group_is_one_trial():
    x, values = np.zeros((4, 1)), [0, 0, 1, 1]
    constrained = result_at(x, values, chain_maxcv=np.array([1.0, 0, 0, 0]), maxcv=0.0)
    assert constrained.hit_rate(0.5).share == 0.25
    grouped = result_at(x, values, settings={"group": 2})
    assert (grouped.hit_rate(0.5).share, grouped.hit_rate(0.5).chains_needed) == (0.5, 14)
    table = Ranking(1, 4, 2).table(np.zeros(1), 1, 4, np.array([[3.0, 1, 0, 2]]))
    assert table[0, -2:].tolist() == [0, 1]


def test_cells_of_unequal_length_in_batches_answer_as_they_do_alone(monkeypatch, tmp_path):
    limit_batches(monkeypatch, 200_000)
    method = ga.Classic(steps=ga.Each([40, 600]))
    search(args=(ga.Each(SHIFTS[:3]),), method=method, maxfun=None, out=tmp_path / "sweep.h5")
    sweep, targets = ga.load(tmp_path / "sweep.h5"), np.array([[2], [3], [-1]])
    costs = sweep.time_to_solution(targets)
    assert np.shape(costs) == sweep.shape == (3, 2)
    assert costs[1, 1] == costs.evaluations[1, 1]
    assert np.isinf(costs).any(axis=1).tolist() == [False, False, True]
    for cell in np.ndindex(sweep.shape):
        alone = sweep.cell(*cell).time_to_solution(targets[cell[0], 0])
        np.testing.assert_equal(vars(alone), {name: a[cell] for name, a in vars(costs).items()})
    assert np.nanmax(sweep.run_lengths(2).step, axis=-1).tolist() == [[40, 600]] * 3


def test_a_file_of_version_1_answers_for_its_full_length():
    result = ga.load(DATA / "version-1-sweep.h5")
    assert isinstance(result.attainment, Attainment)
    assert result.run_lengths(0.5).share.tolist() == [[0.875], [0.875]]
    assert result.time_to_solution(0.5).evaluations == pytest.approx(
        25 * np.log(0.01) / np.log(1 / 8)
    )


@pytest.mark.parametrize("target", ["0.1", None, np.nan, np.inf, True, [1, 2], np.ones((2, 2))])
def test_bad_targets_are_refused(target):
    with pytest.raises((TypeError, ValueError), match="target must be"):
        example(axes=GRID).time_to_solution(target)
