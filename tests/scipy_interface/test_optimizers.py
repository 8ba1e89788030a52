"""SciPy's calls work unchanged, and its limits hold for every call of a black box."""

import inspect
import os

import numpy as np
import pytest
import scipy.optimize
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint, rosen

import gpu_anneal as ga
from gpu_anneal.scipy import curve_fit, differential_evolution, dual_annealing

BOX = [(-2, 2)] * 2
both = pytest.mark.parametrize("optimizer", [differential_evolution, dual_annealing])


@pytest.fixture
def black_box(tmp_path):
    """Rosenbrock's function, which cannot be traced. Its `calls` include those on stand-ins."""
    log = os.open(tmp_path / "calls", os.O_CREAT | os.O_WRONLY)

    def func(x):
        os.write(log, b".")
        return rosen(np.frombuffer(x.tobytes()))

    func.calls = lambda: (tmp_path / "calls").stat().st_size
    yield func
    os.close(log)


@pytest.mark.parametrize("function", [differential_evolution, dual_annealing, curve_fit])
def test_the_signature_is_scipys(function):
    def described(each):
        parameters = inspect.signature(each).parameters.values()
        return [(one.name, one.kind, one.default) for one in parameters]

    assert described(function) == described(getattr(scipy.optimize, function.__name__))


@both
def test_the_result_has_scipys_fields(optimizer):
    theirs = getattr(scipy.optimize, optimizer.__name__)(rosen, BOX, maxiter=3, seed=1)
    ours = optimizer(rosen, BOX, maxiter=3000, seed=1)
    assert type(ours) is type(theirs)
    for name in set(theirs) - {"jac"}:
        assert np.shape(ours[name]) == np.shape(theirs[name]), name
        assert np.asarray(ours[name]).dtype.kind == np.asarray(theirs[name]).dtype.kind, name
    assert (ours.success, ours.traced) == (True, True)
    np.testing.assert_allclose(ours.x, 1, atol=1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("optimizer", "keywords", "limit"),
    [
        (differential_evolution, {"maxiter": 0, "popsize": 1}, 5),
        (differential_evolution, {"maxiter": 9, "popsize": 5}, 100),
        (differential_evolution, {"maxiter": 1, "init": np.linspace([0, 1], [1, 0], 30)}, 60),
        (dual_annealing, {"maxfun": 1}, 1),
        (dual_annealing, {"maxfun": 150.0}, 150),
        (dual_annealing, {"maxiter": 20, "no_local_search": True}, 81),
    ],
)
def test_limits_count_every_call(optimizer, keywords, limit, black_box):
    result = optimizer(black_box, BOX, seed=1, **keywords)
    assert result.nfev == black_box.calls() <= limit
    assert result.fun == rosen(result.x)
    assert result.success == (optimizer is dual_annealing and "maxiter" in keywords)


def test_maxfun_also_limits_a_traced_function():
    assert dual_annealing(rosen, BOX, maxfun=5000, seed=1).nfev <= 5000


@both
def test_every_kind_of_seed_repeats_a_run(optimizer, black_box):
    def run(**seed):
        return optimizer(black_box, [(-2, 30)] * len(BOX), maxiter=1, **seed).fun

    for make in (int, np.random.RandomState, np.random.default_rng):
        assert run(seed=make(1)) == run(rng=make(1)) != run(seed=make(2))
    with pytest.raises(TypeError, match="both"):
        run(seed=1, rng=1)


def test_workers_change_nothing():
    def run(**keywords):
        func = lambda x, shift: rosen(np.frombuffer(x.tobytes()) - shift)  # noqa: E731
        return differential_evolution(func, BOX, [0.5], "rand1exp", 10, seed=1, **keywords)

    np.testing.assert_array_equal(run().x, run(workers=2, updating="deferred").x)


def test_both_callbacks_of_differential_evolution_come_once_a_generation(black_box):
    old, new = [], []
    for callback in (
        lambda xk, convergence: old.append((xk, convergence)),
        lambda intermediate_result: new.append(intermediate_result),
    ):
        differential_evolution(black_box, BOX, maxiter=9, callback=callback, seed=1)
    assert [each.nit for each in new[:8]] == list(range(1, 9))
    assert len(old) == len(new) <= 10
    assert new[-1].population.shape == (30, 2)
    assert new[-1].fun == rosen(new[-1].x) == new[-1].population_energies.min()


def stop_iteration(intermediate_result):
    raise StopIteration


@pytest.mark.parametrize(
    ("optimizer", "callback"),
    [
        (differential_evolution, stop_iteration),
        (differential_evolution, lambda xk, convergence=0.0: 1),
        (dual_annealing, lambda x, f, context: f == rosen(x) and context in (0, 1, 2)),
    ],
)
def test_a_callback_stops_the_search(optimizer, callback, black_box):
    result = optimizer(black_box, BOX, callback=callback, seed=1)
    assert not result.success
    assert "stop early" in str(result.message)
    assert result.nfev < 100


def test_dual_annealing_calls_back_for_improvements_only(black_box):
    seen = []
    result = dual_annealing(black_box, BOX, maxiter=50, callback=lambda x, f, _: seen.append(f))
    assert (np.diff(seen) < 0).all()
    assert seen[-1] == result.fun


def test_constraints_and_integers():
    constraints = LinearConstraint([[1, 1]], -np.inf, 1.9), NonlinearConstraint(np.prod, -9, 9)
    box = Bounds([0, 0], [2, 2])
    result = differential_evolution(rosen, box, constraints=constraints, seed=1)
    np.testing.assert_allclose(result.x, [0.96632622, 0.93367155], atol=1e-4)
    assert len(result.constr) == 2
    assert result.maxcv == result.constr_violation < 1e-8
    whole = differential_evolution(lambda x: abs(x - 0.8).sum(), BOX, integrality=[1, 0], seed=1)
    np.testing.assert_allclose(whole.x, [1, 0.8], atol=1e-6)


@pytest.mark.parametrize("copy", [np.asarray, lambda x: np.frombuffer(x.tobytes()).reshape(2, -1)])
def test_a_vectorized_function_gets_columns(copy):
    above = NonlinearConstraint(lambda x: x[:1, :], 1, np.inf)
    result = differential_evolution(
        lambda x: (copy(x)[:, :] ** 2).sum(axis=0), BOX, vectorized=True, constraints=above, seed=1
    )
    assert result.traced == (copy is np.asarray)
    np.testing.assert_allclose(result.x, [1, 0], atol=1e-3)


def test_the_smallest_limit_gives_a_point_under_constraints(black_box):
    anywhere = LinearConstraint([[1, 1]], -9, 9)
    result = differential_evolution(black_box, BOX, maxiter=0, popsize=1, constraints=anywhere)
    assert result.fun == rosen(result.x)


def test_the_method_keeps_to_scipys_limits(black_box):
    with pytest.warns(UserWarning, match="cannot trace"):
        result = scipy.optimize.minimize(
            black_box, [0, 0], bounds=BOX, method=ga.scipy_method, options={"maxiter": 100}
        )
    assert result.nfev == black_box.calls() <= 300


@pytest.mark.filterwarnings("error")
def test_lmfit_can_use_the_method():
    lmfit = pytest.importorskip("lmfit")
    t = np.linspace(0, 3, 40)

    def residuals(p):
        return np.sqrt(p["power"].value) * np.sin(p["rate"].value * t) - 2 * np.sin(9 * t)

    start = lmfit.create_params(power=1, rate={"value": 1, "min": 0, "max": 12})
    fitter = lmfit.Minimizer(residuals, start)
    fit = fitter.scalar_minimize(ga.scipy_method, max_nfev=4000, options={"rng": 1})
    assert not fit.aborted
    np.testing.assert_allclose([fit.params["power"], fit.params["rate"]], [4, 9], rtol=1e-4)
