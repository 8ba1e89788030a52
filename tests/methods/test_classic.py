"""The classic rule does what the original program did, on every backend."""

import numpy as np
import pytest
from scipy import stats

import gpu_anneal as ga
from gpu_anneal.methods.state import Chain
from gpu_anneal.problem.builtins import rastrigin, sphere
from tests.support import BACKENDS, using

from . import classic_figures as figures

WIDE = [(-5.12, 5.12)] * 2
CHAINS = 4096


def classic(func=rastrigin, bounds=WIDE, chains=64, keywords=None, **settings):
    keywords = {"device": "cpu"} | (keywords or {})
    return ga.minimize(
        func, bounds, method=ga.Classic(**settings), chains=chains, rng=1, **keywords
    )


def disagreements(chains, box):
    """The figures that differ from the reference by more than 4.5 standard errors."""
    error = 4.5 * np.sqrt(1 / len(chains.fun) + 1 / figures.RUNS)
    found = []
    for name, (mean, deviation, quantiles) in figures.REFERENCE[box].items():
        values = getattr(chains, name)
        if abs(values.mean() - mean) > error * deviation:
            found.append(f"mean {name}")
        for level, quantile in zip(figures.LEVELS, quantiles, strict=True):
            slack = error * np.sqrt(level * (1 - level))
            if (
                not np.mean(values < quantile) - slack
                <= level
                <= np.mean(values <= quantile) + slack
            ):
                found.append(f"{level} quantile of {name}")
    return found


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("box", figures.REFERENCE)
def test_distributions_match_the_original_program(backend, box):
    with using(backend) as keywords:
        result = classic(bounds=[box] * 2, chains=CHAINS, keywords=keywords)
    assert result.backend == backend.removesuffix("-host")
    assert disagreements(result.chains, box) == []
    assert (result.nit, result.nfev, result.success) == (299, 304 * CHAINS, True)


def test_clamping_lands_exactly_on_the_corner_as_often_as_in_the_original():
    chains = classic(bounds=[(0, 0.1)] * 2, chains=20_000).chains
    assert np.mean(chains.fun == 0) == pytest.approx(figures.SHARE_BEST_AT_ORIGIN, abs=0.008)
    assert np.mean(chains.last_fun == 0) == pytest.approx(figures.SHARE_LAST_AT_ORIGIN, abs=0.008)


@pytest.mark.parametrize("box", figures.REFERENCE)
def test_the_comparison_notices_a_counter_that_acceptance_resets(box, monkeypatch):
    move_to = Chain.move_to

    def move_and_reset(chain, *move):
        move_to(chain, *move)
        chain.rejections = 0

    monkeypatch.setattr(Chain, "move_to", move_and_reset)
    assert "mean temperature" in disagreements(classic(bounds=[box] * 2, chains=CHAINS).chains, box)


@pytest.mark.parametrize("backend", BACKENDS)
def test_chains_in_a_well_follow_the_boltzmann_distribution(backend):
    with using(backend) as keywords:
        result = classic(
            sphere,
            [(-8, 8)] * 2,
            2048,
            keywords,
            temperature=0.25,
            boltzmann=2,
            cooling=1,
            step_size=0.1,
        )
    # exp(-x^2 / 0.5) is a normal distribution with a deviation of 0.5.
    assert stats.kstest(result.chains.last_x.ravel(), stats.norm(0, 0.5).cdf).pvalue > 1e-3


@pytest.mark.parametrize("backend", [name for name in BACKENDS if name != "numpy"])
@pytest.mark.parametrize("size", [2, 37, 64])
def test_backends_take_the_same_steps(backend, size):
    bounds = [(-5.12, 5.12 + 0.01 * k) for k in range(size)]
    expected = classic(bounds=bounds, chains=9, keywords={"fuse": False}, steps=40)
    with using(backend) as keywords:
        found = classic(bounds=bounds, chains=9, keywords=keywords, steps=40)
    np.testing.assert_array_equal(found.chains.accepted, expected.chains.accepted)
    np.testing.assert_allclose(found.chains.x, expected.chains.x, atol=1e-12)
    np.testing.assert_allclose(found.history.x, expected.history.x, atol=1e-12)


def test_temperature_and_counter_follow_from_the_rejections():
    chains = classic(cooling=0.8, rejections=7).chains
    coolings, counter = np.divmod(299 - chains.accepted, 7)
    np.testing.assert_array_equal(chains.rejections, counter)
    np.testing.assert_allclose(chains.temperature, chains.initial_temperature * 0.8**coolings)


def test_history_holds_the_start_and_each_acceptance():
    result = classic()
    history, chains = result.history, result.chains
    np.testing.assert_array_equal(history.length, chains.accepted[:4] + 1)
    np.testing.assert_array_equal(history.temperature[:, 0], chains.initial_temperature[:4])
    np.testing.assert_array_equal(np.nanmin(history.fun, axis=1), chains.fun[:4])
    np.testing.assert_array_equal(history.x[range(4), history.length - 1], chains.last_x[:4])
    assert np.nanmax(abs(np.diff(history.x, axis=1))) <= 0.25 * 10.24


def test_cool_every_ignores_rejections():
    chains = classic(cool_every=10, temperature=3).chains
    np.testing.assert_allclose(chains.temperature, 3 * 0.9**29)


def test_epsilon_stops_only_cold_chains_after_a_short_move():
    result = classic(steps=1000, epsilon=0.5, min_temperature=10)
    history = result.history
    assert result.success
    assert result.nfev < 64 * 1000
    for x, temperature, length in zip(history.x, history.temperature, history.length, strict=True):
        short = np.linalg.norm(np.diff(x[:length], axis=0), axis=1) < 0.5
        assert not (short & (temperature[1:length] < 10))[:-1].any()


@pytest.mark.parametrize(
    ("func", "expected"),
    [(lambda x: 0 * x[0] - 7, 7), (lambda x: 0 * x[0], 1), (lambda x: x[0] * np.nan, 1)],
)
def test_first_temperature_is_positive_for_any_function(func, expected):
    result = classic(func, keywords={"fuse": False}, steps=1)
    np.testing.assert_array_equal(result.chains.initial_temperature, expected)


def test_maximize_mirrors_minimize():
    low = classic()
    high = ga.maximize(
        lambda x: -rastrigin(x), WIDE, method="classic", chains=64, rng=1, device="cpu"
    )
    assert high.fun == -low.fun
    np.testing.assert_array_equal(high.chains.last_fun, -low.chains.last_fun)
    np.testing.assert_array_equal(high.history.fun, -low.history.fun)
    np.testing.assert_array_equal(high.progress.best, -low.progress.best)


def test_temperature_underflows_without_nan_in_single_precision():
    result = classic(chains=8, keywords={"dtype": "float32"}, steps=1e6)
    assert (result.chains.temperature == 0).all()
    assert result.chains.fun.dtype == np.float64
    assert result.fun == rastrigin(result.x) < 0.01


@pytest.mark.parametrize(
    ("move", "distribution"),
    [("uniform", stats.uniform(-1, 2)), ("gaussian", stats.norm), ("cauchy", stats.cauchy)],
)
def test_moves_have_their_distribution(move, distribution):
    keywords = {"x0": np.zeros((2000, 2)), "fuse": False}
    result = classic(
        lambda x: 0 * x[0], [(-5e5, 5e5)] * 2, 2000, keywords, move=move, steps=1, step_size=1e-6
    )
    assert stats.kstest(result.chains.last_x.ravel(), distribution.cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("logarithmic", 3 / np.log(np.e + 29)),
        ("inverse", 3 / 30),
        (lambda temperature, initial, count, cooling: max(temperature - 0.25, 0.5), 0.5),
    ],
)
def test_schedules(schedule, expected):
    chains = classic(schedule=schedule, cool_every=10, temperature=3).chains
    np.testing.assert_allclose(chains.temperature, expected)


@pytest.mark.parametrize("backend", BACKENDS)
def test_own_move_is_compiled(backend):
    def one_variable(x, reach, temperature, rng):
        k = rng.integers(len(x))
        x[k] += rng.normal(0, reach[k])
        return x

    with using(backend) as keywords:
        history = classic(bounds=WIDE * 4, keywords=keywords, move=one_variable, steps=60).history
    changed = np.nan_to_num(np.diff(history.x, axis=1)) != 0
    assert changed.sum(axis=2).max() == 1
    assert changed.any(axis=(0, 1)).all()


@pytest.mark.parametrize("backend", BACKENDS)
def test_each_cell_of_a_sweep_has_its_own_move_and_schedule(backend):
    def only_first(x, reach, temperature, rng):
        return x + reach * rng.uniform(-1, 1) * np.array([1.0, 0.0])

    moves = ga.Each(["gaussian", only_first])
    schedules = ga.Each(["geometric", "Inverse", lambda t, *_: t - 1, lambda t, *_: t / 2])
    with using(backend) as keywords:
        settings = {"steps": 20, "cool_every": 10, "temperature": 3}
        sweep = classic(keywords=keywords, chains=8, move=moves, schedule=schedules, **settings)
    labels = [axis.values.tolist() for axis in sweep.axes]
    assert labels == [
        ["gaussian", "only_first"],
        ["geometric", "inverse", "<lambda> 2", "<lambda> 3"],
    ]
    np.testing.assert_allclose(sweep.chains.temperature[..., 0], [[3 * 0.81, 1, 1, 0.75]] * 2)
    changed = (np.nan_to_num(np.diff(sweep.history.x, axis=-2)) != 0).any(axis=(1, 2, 3))
    assert changed.tolist() == [[True, True], [True, False]]


def test_names_are_only_swept_as_moves_and_schedules():
    names = ga.Each(["uniform", "resample"])
    for keywords in ({"args": names}, {"x0": names}, {"bounds": names}):
        with pytest.raises(TypeError, match="only for the move"):
            ga.minimize(**{"func": sphere, "bounds": WIDE, **keywords})
    with pytest.raises(TypeError, match="only for the move"):
        ga.Adaptive(exchange=names)
    with pytest.raises(TypeError, match="Each"):
        ga.Classic(move=["uniform", "cauchy"])
    with pytest.raises(ValueError, match=r"move must be .* not 'resample'"):
        ga.Classic(move=names)


@pytest.mark.parametrize(
    ("move", "complaint"),
    [
        (lambda x, reach, temperature, rng: x + np.random.rand(2), "must be traced"),
        (lambda x, reach, temperature, rng: x[0], r"shape \(2,\)"),
    ],
)
def test_a_move_that_cannot_be_compiled_is_refused(move, complaint):
    with pytest.raises(ValueError, match=complaint):
        classic(move=move)
