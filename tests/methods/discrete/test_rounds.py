"""Searches of discrete spaces, from the call to the result."""

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, milp

import gpu_anneal as ga
from gpu_anneal.methods.discrete import rounds
from gpu_anneal.methods.discrete.evidence import hits_by_round
from gpu_anneal.scipy import dual_annealing
from tests.methods.discrete.problems import CASES, D, every_point, minimum
from tests.support import BACKENDS, using
from tests.tracing.support import defined_by

ONE_OF_EACH = ["tour", "dense", "cut", "colours", "spread"]


def checking(func, space):
    def checked(x):
        assert x.dtype == np.int64
        assert space.contains(x)
        return func(x)

    return checked


@pytest.mark.parametrize("name", ["one-way tour", "path", "placing", "penalty", "knapsack"])
def test_the_default_call_finds_the_minimum(name):
    case = CASES[name]
    space = case.space(8 if case.space is ga.Permutation else 14)
    result = ga.minimize(case.func, space, constraints=case.constraints, rng=0)
    assert result.success
    assert result.traced
    assert result.x.dtype == np.int64
    assert result.fun == case.func(result.x) == pytest.approx(minimum(case, space))


@pytest.mark.parametrize("name", [*ONE_OF_EACH, "knapsack"])
def test_a_black_box_sees_only_points_of_its_space(name):
    case, space = CASES[name], CASES[name].space(6)
    func = checking(case.func, space)
    result = ga.minimize(func, space, constraints=case.constraints, trace=False, rng=0)
    assert result.success
    assert result.fun == pytest.approx(minimum(case, space))


def test_a_target_of_whole_numbers_is_met_exactly():
    def squares(x):
        return np.sum((np.arange(40)[:, None] % np.arange(2, 12) @ x - 7) ** 2)

    best = min(map(squares, every_point(ga.Binary(10))))
    assert ga.minimize(squares, ga.Binary(10), target=best, maxfun=10**6, rng=0).success


@pytest.mark.parametrize(("names", "args"), [("", ()), (", D", (D,))])
def test_a_tour_typed_into_the_interpreter_is_traced(names, args):
    func = defined_by(f"def f(t{names}): return D[t, np.roll(t, 1)].sum() + len(D)")
    func.__globals__.update(np=np, D=D)
    result = ga.minimize(func, ga.Permutation(8), args, maxfun=100, fuse=False)
    assert result.traced


def test_bitwise_operators_are_traced_on_bits_alone():
    def func(x):
        return (x ^ x[::-1]) @ D[0, :9] - (x & x[0]).sum() + 0.1 * (x[1:] | (x[:-1] > 0)).sum()

    assert ga.minimize(func, ga.Binary(9), maxfun=100, fuse=False).traced
    with pytest.warns(UserWarning, match="bitwise_xor"):
        ga.minimize(func, ga.Labels(9, 3), maxfun=100, fuse=False)


@pytest.mark.parametrize("search", [ga.least_squares, dual_annealing])
def test_other_searches_take_no_space(search):
    with pytest.raises(TypeError, match="only for minimize"):
        search(np.sum, ga.Binary(3))


def test_a_vectorized_function():
    result = ga.maximize(lambda t: np.arange(5) @ t, ga.Permutation(5), vectorized=True, rng=0)
    assert result.success
    assert result.x.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("method", ["adaptive", ga.Classic(steps=9)], ids=["default", "classic"])
def test_every_backend(backend, method):
    case, space = CASES["schedule"], ga.Permutation(4)
    with using(backend) as keywords:
        result = ga.minimize(
            case.func, space, method=method, chains=32, maxfun=480, rng=0, **keywords
        )
    assert result.fun == pytest.approx(minimum(case, space))
    assert space.contains(result.chains.last_x).all()


@pytest.mark.parametrize("space", [ga.Permutation(3), ga.Subset(4, 2), ga.Labels(2, 3)], ids=str)
@pytest.mark.parametrize("steps", [1, 20])
def test_starts_are_uniform_and_moves_keep_them_so(space, steps):
    method = ga.Classic(steps=steps, temperature=1e9, cooling=1)
    result = ga.minimize(np.sum, space, method=method, chains=6000, fuse=False, rng=0)
    points, counts = np.unique(result.chains.last_x, axis=0, return_counts=True)
    assert space.contains(points).all()
    assert len(points) == round(np.exp(space.log_count))
    assert abs(counts - counts.mean()).max() < 4 * counts.mean() ** 0.5


def test_a_move_of_the_users_own():
    def rotate_or_stray(x, reach, temperature, rng):
        return np.roll(x, 1) + (temperature < 0.5)

    method = ga.Classic(move=rotate_or_stray, temperature=1.0, cool_every=2, steps=40)
    result = ga.minimize(lambda x: x[0], ga.Permutation(4), method=method, x0=[1, 0, 3, 2], rng=0)
    assert ga.Permutation(4).contains(result.chains.last_x).all()
    assert set(map(tuple, result.history.x[0, : result.history.length[0]])) <= {
        tuple(np.roll([1, 0, 3, 2], k)) for k in range(4)
    }


@pytest.mark.parametrize("move", ["gaussian", lambda x, *_: np.minimum(x, 2)])
def test_a_move_that_leaves_the_space_is_refused(move):
    with pytest.raises(ValueError, match=r"Permutation\(n=4\)"):
        ga.minimize(np.sum, ga.Permutation(4), method=ga.Classic(move=move))


def test_a_given_start_is_kept_and_refined():
    def needle(x):
        return -1.0 * np.all(x == np.arange(12))

    nearly = [1, 0, *range(2, 12)]
    assert ga.minimize(needle, ga.Permutation(12), x0=np.arange(12), maxfun=10, rng=0).fun == -1
    assert ga.minimize(needle, ga.Permutation(12), maxfun=10**5, rng=0).fun == 0
    found = ga.minimize(CASES["tour"].func, ga.Permutation(12), x0=nearly, maxfun=2000, rng=0)
    assert np.all(np.diff(found.history.fun[0, :5]) <= 1e-12)


def test_a_few_unanimous_rounds_are_no_evidence(monkeypatch):
    counted = []

    def counting(*arguments):
        counted.append(hits_by_round(*arguments))
        return counted[-1]

    monkeypatch.setattr(rounds, "hits_by_round", counting)
    result = ga.minimize(np.sum, ga.Binary(3), rng=0)
    assert result.success
    assert counted[-2].sum() < 128 <= counted[-1].sum()


def test_a_plateau_is_no_evidence_unless_it_is_all_there_is():
    result = ga.minimize(lambda x: -1.0 * x.all(), ga.Binary(60), rng=0, method=ga.Adaptive(0.01))
    assert result.status == ga.Status.UNCONFIRMED
    assert ga.minimize(lambda x: D[0, x].sum(), ga.Subset(1, 1), rng=0).success


def test_chains_do_not_stay_trapped_beside_an_equality():
    rng = np.random.default_rng(1)
    weights, values = rng.integers(1, 60, 24), rng.integers(1, 100, 24)
    half = LinearConstraint(weights, weights.sum() // 2, weights.sum() // 2)
    result = ga.maximize(lambda x: values @ x, ga.Binary(24), constraints=half, maxfun=2e8, rng=1)
    exact = milp(-values, constraints=half, integrality=1, bounds=(0, 1))
    assert result.success
    assert result.fun == pytest.approx(-exact.fun)


def test_constraints_that_nothing_meets():
    too_many = {"type": "eq", "fun": lambda x: x.sum() - 9}
    result = ga.minimize(np.sum, ga.Binary(5), constraints=too_many, rng=0)
    assert result.status == ga.Status.INFEASIBLE
    assert result.maxcv == 4


@pytest.mark.parametrize("name", ["tour", "cut", "schedule"])
def test_a_resumed_run_equals_an_unbroken_one(name, tmp_path):
    func, space, *_ = CASES[name]
    keywords = {"rng": 0, "chains": 8, "target": -1e9, "out": tmp_path / "run.h5"}
    whole = ga.minimize(func, space(30), maxfun=200_000, **keywords)
    ga.minimize(func, space(30), maxfun=30_000, overwrite=True, **keywords)
    resumed = ga.minimize(func, space(30), maxfun=200_000, resume=True, **keywords)
    assert resumed.nfev == whole.nfev
    assert np.array_equal(resumed.chains.last_x, whole.chains.last_x)
    assert ga.load(keywords["out"]).x.dtype == np.int64


def test_a_sweep_in_batches_gives_integers(monkeypatch):
    def misses(x, wanted):
        return abs(x - wanted).sum()

    monkeypatch.setattr("gpu_anneal.engine.plan._cells_per_batch", lambda plan: 1)
    result = ga.minimize(misses, ga.Labels(2, 4), ga.Each([1, 3]), fuse=False, rng=0)
    assert result.x.dtype == result.chains.x.dtype == np.int64
    assert result.x.tolist() == [[1, 1], [3, 3]]


def test_a_file_of_another_space_is_not_resumed(tmp_path):
    keywords = {"maxfun": 100, "out": tmp_path / "run.h5", "fuse": False}
    ga.minimize(np.sum, ga.Permutation(4), **keywords)
    with pytest.raises(ValueError, match="the space"):
        ga.minimize(np.sum, ga.Labels(4, 4), resume=True, **keywords)


@pytest.mark.parametrize("name", ["tour", "cut", "colours", "spread"])
def test_symmetric_copies_are_one_minimum(name):
    func, space, *_ = CASES[name]
    result = ga.minimize(func, space(30), maxfun=3_000_000, rng=0)
    best = result.minima()[0]
    assert len(np.unique(result.chains.x[result.chains.fun <= best.fun + 1e-9], axis=0)) > 1
    assert best.count == result.hits


def test_figures_tables_and_the_callback():
    seen = []
    result = ga.minimize(CASES["tour"].func, ga.Permutation(30), maxfun=10**5, callback=seen.append)
    assert seen[-1].x.dtype == np.int64
    assert "Permutation(n=30)" in repr(result)
    assert result.plot("surface").axes[0].images[0].get_array().shape[0] == 30
    assert result.minima().x.dtype == np.int64


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ga.Binary(0), "The n of Binary must be a whole number"),
        (lambda: ga.Subset(2, 3), "k is at most n"),
        (lambda: ga.minimize(np.sum, ga.Permutation(3), x0=[1, 2, 3]), "each of 0 to 2 once"),
        (lambda: ga.minimize(np.sum, ga.Spins(2), x0=[0, 1]), "only -1 and 1"),
        (lambda: ga.minimize(np.sum, ga.Binary(2), integrality=False), "leave out integrality"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(ValueError, match=words):
        call()
