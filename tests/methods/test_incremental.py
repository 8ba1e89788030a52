"""Incremental evaluation gives what full evaluation does, on seeded random programs."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist

import gpu_anneal as ga
from gpu_anneal.calling import OnIntegers
from gpu_anneal.graph.cost import work
from gpu_anneal.graph.interpreter import Interpreter
from gpu_anneal.graph.node import constant
from gpu_anneal.graph.operations import Kind
from gpu_anneal.graph.program import Program, Variable
from gpu_anneal.graph.sums import as_sums
from gpu_anneal.methods.adaptive import incremental_anneal, rounds
from gpu_anneal.methods.incremental import Change, Incremental
from gpu_anneal.methods.structure import Structure
from gpu_anneal.tracing import trace
from tests.support import using
from tests.tracing.support import box

SIZE, CHAINS = 12, 5


def random_vector(rng, depth):
    """A random function from a point to a vector of the same length."""
    if not depth:
        return lambda x: 1.0 * x
    a, b = random_vector(rng, depth - 1), random_vector(rng, rng.integers(depth))
    w, order = rng.normal(size=SIZE), rng.integers(SIZE, size=SIZE)
    table, mask = rng.normal(size=(SIZE, SIZE)), rng.random(SIZE) < 0.5
    matrix = sparse.random_array((SIZE, SIZE), density=0.2, format="csr", random_state=rng)
    forms = [
        lambda x: a(x) + b(x),
        lambda x: w - a(x) * b(x),
        lambda x: -a(x) / (2 + abs(w)),
        lambda x: np.cos(a(x)) * w,
        lambda x: a(x)[order],
        lambda x: np.roll(a(x), 1) - b(x),
        lambda x: np.concatenate([a(x)[:5], [1.0], b(x)[6:]]),
        lambda x: np.where(mask, a(x), b(x)),
        lambda x: np.where(a(x) > b(x), w, 0.5),
        lambda x: table[x, x[order]] * a(x),
        lambda x: table @ a(x) / SIZE,
        lambda x: matrix @ a(x),
        lambda x: a(x) - b(x).mean(),
        lambda x: np.repeat(a(x).reshape(-1, 3).max(1), 3),
    ]
    return forms[rng.integers(len(forms))]


def random_objective(rng):
    a, b = random_vector(rng, 2), random_vector(rng, 2)
    forms = [
        lambda x: a(x).sum(),
        lambda x: a(x) @ b(x) + x[3],
        lambda x: np.hypot(a(x).sum(), b(x).mean()),
        lambda x: (a(x).sum() - 2) ** 2 - b(x)[-1],
        lambda x: np.abs(a(x)[:, None] - b(x)).sum(),
        lambda x: np.maximum(a(x).reshape(3, 4).sum(1), 1.0).sum() * b(x)[0],
    ]
    return forms[rng.integers(len(forms))]


def followed(sums, points, indices, values):
    """The objective at some points, and after setting some of their variables, from the sums."""
    program, interpreter = Program(), Interpreter(np, np.dtype(float))
    x, new = Variable("x", points.shape[1:]), Variable("new", (len(indices),))
    incremental = Incremental(program, sums, x.size)
    changes = [Change(constant(i, Kind.INT), program.read(new)[k]) for k, i in enumerate(indices)]
    before = incremental.totals(x)
    after = incremental.totals_after(x, before, changes)
    results = [incremental.outer(totals)[0] for totals in (before, after)]
    interpreter.cells = np.zeros(len(points), int)
    interpreter.variables = {x: points.T * 1.0, new: values.T * 1.0}
    interpreter.run(program.statements, {})
    return [interpreter.variables[result.arg[0]] for result in results]


def assert_follows(func, sums, points, indices, values):
    changed = points.copy()
    changed[:, indices] = values
    for found, at in zip(followed(sums, points, indices, values), (points, changed), strict=True):
        expected = np.array([func(x) for x in at])
        np.testing.assert_allclose(found, expected, atol=1e-9 * (1 + abs(expected).max()))


@pytest.mark.parametrize("seed", range(40))
def test_random_programs(seed):
    rng = np.random.default_rng(seed)
    func = random_objective(rng)
    traced = trace(OnIntegers(func), *box(SIZE, 0, SIZE - 1), integer=True)
    sums = as_sums([traced.value], traced.point, multiplies_sums=seed % 2 == 0)
    if sum(len(terms.owners) for terms in sums.terms) > 1500:
        sums = as_sums([traced.value], traced.point, multiplies_sums=False)
    indices = rng.choice(SIZE, 1 + seed % 3, replace=False)
    points, values = (rng.integers(SIZE, size=(CHAINS, n)) for n in (SIZE, len(indices)))
    assert_follows(func, sums, points, indices, values)


def rastrigin(x):
    return 10 * len(x) + np.sum(x**2 - 10 * np.cos(2 * np.pi * x))


def ackley(x):
    return -20 * np.exp(-0.2 * np.sqrt(np.mean(x**2))) - np.exp(np.mean(np.cos(2 * np.pi * x)))


def rosenbrock_in_a_loop(x):
    return sum(100 * (x[k + 1] - x[k] ** 2) ** 2 + (1 - x[k]) ** 2 for k in range(len(x) - 1))


def lennard_jones(x):
    inverse = pdist(x.reshape(-1, 3)) ** -6
    return 4 * np.sum(inverse**2 - inverse)


@pytest.mark.parametrize("func", [rastrigin, ackley, rosenbrock_in_a_loop, lennard_jones])
def test_a_continuous_move_pays_for_a_part_of_the_objective(func):
    traced, rng = trace(func, *box(90, -5, 5)), np.random.default_rng(0)
    sums = Structure(traced.point, (traced.value,), None).sums
    assert sums.work_per_change(90) < work([traced.value]) / 4
    assert_follows(func, sums, rng.uniform(-5, 5, (CHAINS, 90)), [7], rng.random((CHAINS, 1)))


def shifted_rastrigin(x):
    return rastrigin(x - np.linspace(-3, 3, len(x)))


def test_many_variables_anneal_incrementally_within_maxfun():
    bounds = [(-5.12, 5.12)] * 200
    result = ga.minimize(shifted_rastrigin, bounds, chains=8, maxfun=80_000, rng=0)
    assert result.fun < 1e-6
    assert result.nfev <= 80_000


@pytest.mark.parametrize("backend", ["cuda-host", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_gpu_can_go_on_with_incremental_annealing(backend, monkeypatch):
    for module in (incremental_anneal, rounds):
        monkeypatch.setattr(module, "evaluations_in_step", lambda task: 5)
    with using(backend) as keywords:
        bounds = [(-5.12, 5.12)] * 48
        result = ga.minimize(shifted_rastrigin, bounds, chains=2, maxfun=3200, rng=0, **keywords)
    assert result.settings["lanes"] > 1
    assert result.fun < 10
