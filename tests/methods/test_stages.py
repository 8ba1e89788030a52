"""Each part of the default method, run alone on a seeded budget, does its own job."""

from dataclasses import dataclass

import numpy as np
import pytest

import gpu_anneal as ga
from gpu_anneal.methods.adaptive.anneal import Annealing
from gpu_anneal.methods.adaptive.quench import HOP, POLISH, Quenching
from gpu_anneal.methods.adaptive.rounds import Rounds
from gpu_anneal.methods.base import Assessment, Phase
from gpu_anneal.methods.window import ChainWindow
from gpu_anneal.problem.builtins import rastrigin

CENTRE = np.array([1.7, -3.1, 0.4, 2.6, -1.2, 3.3])
BOX = [(-5.12, 5.12)] * 6


@dataclass(frozen=True)
class Only(ga.Adaptive):
    """A start, and then so many steps of one part."""

    part: str = "anneal"
    steps: int = 1

    def algorithm(self, task, chains, maxfun):
        return OnePhase(task, chains, maxfun)


class OnePhase(Rounds):
    def phases(self):
        part, steps = self.task.settings["part"], self.task.settings["steps"]
        yield Phase(Annealing, 0, steps if part == "anneal" else 1, steps // 20)
        start = steps if part == "anneal" else 1
        end = start + (1 if part == "anneal" else steps)
        yield Phase(Quenching, start, end, steps, POLISH if part == "polish" else HOP)

    def initial_fields(self, cells, chains):
        low, high = (np.repeat(wall[cells, None], chains, 1) for wall in self.task.space.walls)
        return ChainWindow.fields(low, high, 0 * low)

    def assess(self, phase, chains):
        return Assessment(steps_done=phase.stage is Quenching)


def rugged(x):
    return rastrigin(x - CENTRE)


def run(part, steps, func=rugged, bounds=BOX, **keywords):
    keywords = {"chains": 64, "rng": 0, "device": "cpu"} | keywords
    return ga.minimize(func, bounds, method=Only(part=part, steps=steps), **keywords)


def test_annealing_heats_to_the_scale_of_the_objective_and_cools_by_decades():
    result = run("anneal", 6000)
    first = np.median(result.chains.initial_temperature)
    assert 1 < first < 40
    temperatures = result.progress.temperature[2:-1]
    assert (np.diff(temperatures) < 0).all()
    assert 1e-4 < temperatures[-1] / first < 1e-2


def test_annealing_climbs_out_of_basins():
    history = run("anneal", 1000).history
    assert (np.diff(history.fun, axis=1) > 1).sum() > 20


def test_annealing_alone_ends_in_the_best_basin():
    assert np.mean(run("anneal", 6000).chains.fun < 0.9) > 0.7


def test_hopping_finds_what_one_descent_does_not():
    assert np.median(run("polish", 3000).chains.fun) > 20
    assert np.median(run("hop", 3000).chains.fun) < 3


@pytest.mark.parametrize(
    ("size", "condition", "most_evaluations"), [(8, 1e8, 150), (32, 1e6, 400), (40, 1e3, 600)]
)
def test_descent_solves_an_ill_conditioned_quadratic(size, condition, most_evaluations):
    rng = np.random.default_rng(size)
    rotation = np.linalg.qr(rng.normal(size=(size, size)))[0]
    matrix = np.geomspace(1, condition**0.5, size)[:, None] * rotation
    centre = rng.uniform(-1, 1, size)

    def quadratic(x):
        return ((matrix @ (x - centre)) ** 2).sum()

    result = run("polish", most_evaluations, quadratic, [(-2, 2)] * size, chains=8)
    assert result.chains.fun.max() < 1e-12


def test_descent_slides_along_bounds():
    def tilted(x):
        return (x[0] - 3) ** 2 + 100 * (x[1] - 0.2 * x[0]) ** 2 + (x[2] + x[1] + 4) ** 2

    result = run("polish", 60, tilted, [(-1, 1)] * 3, chains=8)
    np.testing.assert_allclose(result.chains.x, [[1, 17 / 101, -1]] * 8, atol=1e-7)


def test_descent_goes_on_where_one_derivative_is_not_finite():
    def steep(x):
        return (x[0] - 0.3) ** 2 + np.exp(np.log(x[1]) / 2) * 1e300 * 1e-300

    result = run("polish", 40, steep, [(-1, 1), (0, 1)], x0=[0.9, 0], chains=1)
    np.testing.assert_allclose(result.x, [0.3, 0], atol=1e-9)
