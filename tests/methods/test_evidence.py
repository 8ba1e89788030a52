"""The test of success, on made-up chains."""

import numpy as np
import pytest

import gpu_anneal as ga
from gpu_anneal.backends import Speed
from gpu_anneal.methods.adaptive.challenge import Noise
from gpu_anneal.methods.adaptive.evidence import Evidence
from gpu_anneal.methods.adaptive.polish import Polishing
from gpu_anneal.methods.adaptive.temperature import Thermostat
from gpu_anneal.methods.base import ChainView
from gpu_anneal.methods.state import Chain
from gpu_anneal.methods.task import Calling, Task
from gpu_anneal.problem.problem import make_problem

CHAINS = 32


def is_convincing(places, growth, gaps=0.0, noise=np.inf, slope=0.0, credit=1, **settings):
    """Some chains have the best value, plus `gaps`, at these places. The others are far worse."""
    method, real = ga.Adaptive(**settings), np.dtype(float)
    problem = make_problem(abs, [(0, 100)], (), None, {}, False, None, None, False)
    task = Task(problem, vars(method), real, Calling.TRACED, Speed.of([], problem.size, None, True))
    algorithm = method.algorithm(task, CHAINS, None)
    fields = {
        name: np.full((1, CHAINS, *variable.shape), variable.initial, float)
        for name, variable in algorithm.variables.items()
    }
    fields[Chain.best_x][0, :, 0] = [*places, *np.linspace(60, 90, CHAINS - len(places))]
    fields[Chain.best_energy][0] = 2.0 + np.arange(CHAINS)
    fields[Chain.best_energy][0, : len(places)] = 1.0 + np.asarray(gaps)
    fields[Thermostat.energy_scale][:] = 1.0
    fields[Polishing.slope][:] = slope
    fields[Noise.level][:] = noise
    spent = np.array([1000 * growth])
    chains = ChainView(np.array([0]), spent, spent, fields.__getitem__, lambda _: np.array([1000]))
    return Evidence(algorithm, chains).is_convincing(algorithm.agree, credit).item()


@pytest.mark.parametrize(
    ("places", "growth", "expected"),
    [
        ([5] * 4, 4, True),
        ([5] * 3, 100, False),
        ([5] * 32, 3.9, False),
        ([5, 5.001, 5.002, 4.999], 4, True),
        ([5, 5, 5, 6], 31, False),
        ([5, 5, 5, 6], 32, True),
        ([5] * 4 + [10, 20, 30], 4, True),
        ([5] * 4 + [10, 20, 30, 40], 31, False),
        (range(1, 17), 8, True),
        (range(1, 17), 7.9, False),
        (range(1, 16), 31, False),
    ],
)
def test_enough_chains_must_share_a_value_that_has_stood(places, growth, expected):
    assert is_convincing(list(places), growth) == expected


@pytest.mark.parametrize(("gap", "expected"), [(1e-13, True), (1e-4, False)])
def test_values_must_agree_to_rounding(gap, expected):
    assert is_convincing([5] * 4, 4, gaps=[0, 0, 0, gap]) == expected


@pytest.mark.parametrize(("noise", "expected"), [(1e-6, False), (1e-4, True), (0.3, False)])
def test_noise_widens_the_tolerance_unless_it_is_all_there_is(noise, expected):
    assert is_convincing([5] * 4, 4, gaps=[0, 0, 0, 1e-4], noise=noise) == expected


def test_the_slope_at_a_kink_widens_the_tolerance():
    assert is_convincing([5] * 4, 4, gaps=[0, 0, 0, 1e-6], slope=1.0)
    assert not is_convincing([5] * 4, 4, gaps=[0, 0, 0, 1e-2], slope=1e20)


@pytest.mark.parametrize(
    ("witnesses", "credit", "expected"), [(16, 4, True), (16, 3, False), (12, 8, False)]
)
def test_surplus_witnesses_count_as_time_up_to_a_limit(witnesses, credit, expected):
    assert is_convincing([5] * witnesses, 1, credit=credit) == expected


def test_agree_sets_the_number_of_witnesses():
    assert is_convincing([5] * 2, 4, agree=2)
    assert not is_convincing([5] * 7, 4, agree=8)


def test_chains_that_cooperate_are_one_witness():
    assert not is_convincing([5] * 12, 4, exchange="resample")
    assert is_convincing([5] * 13, 4, exchange="resample")
