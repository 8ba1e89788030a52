"""A stretch follows the objective exactly, whatever its form and the backend."""

import numpy as np
import pytest

import gpu_anneal as ga
from gpu_anneal.backends import StepCost
from gpu_anneal.graph.node import substitute, where
from gpu_anneal.graph.program import STEP
from gpu_anneal.methods.discrete import rounds
from gpu_anneal.methods.discrete.changes import Changes
from gpu_anneal.methods.discrete.stretch import Stretch
from gpu_anneal.methods.state import PHASE_START
from tests.methods.discrete.problems import CASES, WITH_WALLS, A, D
from tests.support import BACKENDS, using

STRETCHED = [name for name, case in CASES.items() if case.stage != "Annealing"]


@pytest.fixture
def stages(monkeypatch):
    """The stages that ran. Each counts a rejection if a full evaluation contradicts its height."""
    tell, ran = Stretch.tell, set()

    def checked(self, found):
        def value_at(x):
            return self.hold(substitute(self.structure.roots, {self.structure.point: x})[0])

        ran.add(type(self).__name__)
        before = value_at(self.hold(where(STEP > PHASE_START, self.last_point, self.chain.x)))
        before = 0.0 if isinstance(self, Changes) else before
        tell(self, found)
        error = value_at(self.last_point) - before - self.program.read(self.height)
        with self.when(abs(error) > 1e-7):
            self.chain.rejections += 1

    monkeypatch.setattr(Stretch, "tell", checked)
    return ran


def assert_followed(result, space):
    assert not result.chains.rejections.any()
    assert result.chains.accepted.any()
    assert space.contains(result.chains.last_x).all()


@pytest.mark.parametrize("name", STRETCHED)
def test_each_form_is_recognised_and_followed(name, stages):
    func, space, stage, constraints = CASES[name]
    result = ga.minimize(func, space(30), constraints=constraints, maxfun=300_000, rng=0)
    assert stages == {stage}
    assert_followed(result, space(30))


@pytest.mark.parametrize("backend", [name for name in BACKENDS if name != "cupy-host"])
@pytest.mark.parametrize("name", ["path", "placing", "cut", "knapsack"])
def test_on_every_backend(name, backend, stages, monkeypatch):
    func, space, stage, constraints = CASES[name]
    forced = getattr(rounds, stage), StepCost(0, 100, 0, 0)
    monkeypatch.setattr(rounds, "_cheapest_stage", lambda task: forced)
    monkeypatch.setattr(rounds, "_FIRST_SWEEPS", 1)
    with using(backend) as keywords:
        result = ga.minimize(
            func, space(8), constraints=constraints, chains=4, maxfun=4 * 70, rng=0, **keywords
        )
    assert result.nit == 3
    assert not result.chains.rejections.any()
    assert (result.chains.fun < result.history.fun[:, 0]).any()


def test_each_cell_of_a_sweep_has_its_own_tables(stages):
    def length(tour, D):
        return D[tour, np.roll(tour, 1)].sum()

    for func, space in ((length, ga.Permutation(20)), (lambda x, Q: x @ Q @ x, ga.Spins(20))):
        tables = ga.Each([D[:20, :20], D[20:, 20:], A[:20, :20]])
        assert_followed(ga.minimize(func, space, tables, maxfun=100_000, rng=0), space)
    assert stages == {"Tour", "Flips"}


def test_a_tour_finds_its_way_round_forbidden_steps():
    result = ga.minimize(lambda t: WITH_WALLS[t, np.roll(t, 1)].sum(), ga.Permutation(40), rng=0)
    assert result.success
    assert result.fun < 7


def test_moves_count_as_evaluations():
    result = ga.minimize(CASES["dense"].func, ga.Binary(30), maxfun=1_000_000, target=-1e9, rng=0)
    assert 900_000 < result.nfev <= 1_000_000
    assert result.nit < 1000
    assert result.progress.nfev[-1] == result.nfev
