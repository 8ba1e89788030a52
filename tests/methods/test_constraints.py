"""Constraints and integers."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint

import gpu_anneal as ga
from scripts.problems.constrained import CASES
from tests.support import BACKENDS, using

B = [(-2, 2)] * 2
CIRCLE = NonlinearConstraint(lambda x: x[0] ** 2 + x[1] ** 2, 1, 1)


def slope(x, scale=1.0):
    return scale * (3 * x[0] + 4 * x[1])


@pytest.mark.parametrize("name", ["pressure_vessel", "gear_train", "g06", "g13"])
def test_published_optima(name):
    case = CASES[name]
    result = ga.minimize(
        case.fun,
        case.bounds,
        case.args,
        constraints=case.constraints,
        integrality=case.integrality,
        rng=0,
    )
    assert result.success
    assert result.fun == pytest.approx(case.best, rel=1e-6)
    assert (result.maxcv or 0) < 1e-7


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_equality_and_an_integer_on_every_backend(backend):
    def mixed(x):
        return slope(x) + (x[2] - 2.4) ** 2

    with using(backend) as keywords:
        keywords |= {"constraints": CIRCLE, "integrality": [0, 0, 1], "chains": 4, "rng": 0}
        result = ga.minimize(mixed, [*B, (0, 3)], target=-4.84 + 1e-8, **keywords)
    np.testing.assert_allclose(result.x, [-0.6, -0.8, 2], atol=1e-4)
    assert result.maxcv <= 1e-8


@pytest.mark.parametrize("keywords", [{}, {"trace": False}, {"vectorized": True, "chains": 8}])
@pytest.mark.parametrize(
    "constraints",
    [
        [LinearConstraint([[1, 1]], lb=-1), Bounds([-2, -1.5], 2)],
        LinearConstraint(sparse.csr_array([[1, 1], [0, 1]]), [-1, -1.5]),
        [{"type": "ineq", "fun": lambda x, a: [x[0] + x[1] + a, x[1] + 1.5], "args": (1.0,)}],
    ],
)
def test_forms_of_constraints(constraints, keywords):
    result = ga.minimize(
        slope, B, constraints=constraints, rng=0, target=-4.5 + 1e-7, device="cpu", **keywords
    )
    np.testing.assert_allclose(result.x, [0.5, -1.5], atol=1e-6)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_no_weight_needs_tuning(scale):
    result = ga.maximize(slope, B, scale, constraints=CIRCLE, rng=0)
    assert result.success
    np.testing.assert_allclose(result.x, [0.6, 0.8], atol=1e-6)


def test_classic_prefers_any_feasible_point():
    disc = NonlinearConstraint(lambda x: (x[0] - 1) ** 2 + (x[1] - 1) ** 2, 0, 0.25)
    result = ga.minimize(slope, B, method="classic", constraints=disc, rng=0)
    assert (result.chains.maxcv == 0).all()
    assert (np.linalg.norm(result.chains.last_x - 1, axis=1) <= 0.5).all()
    assert result.fun == pytest.approx(4.5, abs=0.02)


@pytest.mark.parametrize("method", ["adaptive", "classic"])
def test_constraints_that_nothing_satisfies(method, tmp_path):
    impossible = LinearConstraint([[1, 1]], lb=5)
    result = ga.minimize(
        slope, B, method=method, constraints=impossible, out=tmp_path / "a.h5", rng=0
    )
    assert (result.success, result.status) == (False, ga.Status.INFEASIBLE)
    assert (result.maxcv, result.fun) == pytest.approx((1, 14))
    assert ga.load(tmp_path / "a.h5").maxcv == result.maxcv


def test_constraints_in_a_sweep():
    result = ga.minimize(slope, B, ga.Each([1.0, -2.0]), constraints=CIRCLE, rng=0)
    np.testing.assert_allclose(result.fun, [-5, -10], atol=1e-7)
    assert result.maxcv.shape == (2,)


@pytest.mark.parametrize("method", ["adaptive", "classic"])
def test_the_objective_only_sees_whole_numbers(method):
    seen = []

    def watched(x):
        seen.append(x[[0, 2]])
        return -x[0] + (x[1] - 0.3) ** 2 - x[2]

    with pytest.warns(UserWarning, match="cannot trace"):
        result = ga.minimize(
            watched,
            [(0.2, 3.7), (0, 1), (0, 1)],
            method=method,
            integrality=[1, 0, 1],
            x0=[3.6, 0, 0],
            rng=0,
        )
    assert set(np.ravel(seen)) == {0, 1, 2, 3}
    np.testing.assert_allclose(result.x, [3, 0.3, 1], atol=1e-2)


@pytest.mark.parametrize(
    ("keywords", "complaint"),
    [
        ({"bounds": [(0, 1), (0.2, 0.8)], "integrality": True}, r"x\[1\] hold no whole number"),
        ({"integrality": [1, 0, 0]}, "integrality must be"),
        ({"constraints": slope}, r"constraints\[0\] must be"),
        ({"constraints": {"type": "less", "fun": slope}}, "'eq' or 'ineq'"),
        ({"constraints": LinearConstraint([[1, 1, 1]], 0, 1)}, "columns"),
        ({"constraints": NonlinearConstraint(slope, 1, 0)}, "lb <= ub"),
        ({"constraints": NonlinearConstraint(slope, [0, 0], 1)}, "on each side"),
        ({"constraints": NonlinearConstraint(slope, 0, 1, keep_feasible=True)}, "keep_feasible"),
    ],
)
def test_bad_constraints(keywords, complaint):
    with pytest.raises((ValueError, TypeError), match=complaint):
        ga.minimize(slope, **{"bounds": B} | keywords)


def test_tolerance_follows_small_units():
    tiny = LinearConstraint([[1e-9, 1e-9], [0, 1e-9]], [-1e-9, -1.5e-9])
    np.testing.assert_allclose(ga.minimize(slope, B, constraints=tiny, rng=0).x, [0.5, -1.5])


def test_a_constrained_black_box_resumes_unless_its_constraints_differ(tmp_path):
    def run(k, **keywords):
        limit = NonlinearConstraint(lambda x: x[k], 0.5, 1)
        keywords |= {"out": tmp_path / "a.h5", "resume": True, "trace": False, "rng": 0}
        return ga.minimize(slope, B, constraints=limit, x0=[-1, 0], chains=8, **keywords)

    assert run(0, maxfun=1000).status == ga.Status.MAXFUN
    with pytest.raises(ValueError, match="the constraints"):
        run(1)
    result = run(0)
    assert result.success
    np.testing.assert_allclose(result.x, [0.5, -2])


def test_a_vectorized_constraint_must_have_the_batch_last():
    turned = NonlinearConstraint(lambda x: np.c_[x[0, :], x[1, :]], 0.5, 1)
    with pytest.raises(TypeError, match=r"must return the shape \(2, 8\)"):
        ga.minimize(slope, B, constraints=turned, vectorized=True, chains=8)


@pytest.mark.parametrize("size", [32, 33])
def test_an_equality_on_both_sides_of_the_dense_limit(size):
    simplex = {"type": "eq", "fun": lambda x: x.sum() - 1}
    result = ga.minimize(lambda x: x @ x, [(0, 1)] * size, constraints=simplex, rng=0, device="cpu")
    assert result.fun == pytest.approx(1 / size, rel=1e-6)
    assert result.success


@pytest.mark.parametrize(
    "constraint",
    [
        NonlinearConstraint(lambda x: x[0] * x[1], 1e-10, np.inf),
        {"type": "ineq", "fun": lambda x: x[0] * x[1] - 1e-10},
        {"type": "eq", "fun": lambda x: x[0] * x[1] - 1e-10},
    ],
)
def test_tolerance_follows_a_small_limit(constraint):
    result = ga.minimize(lambda x: x[0] + x[1], [(0, 10)] * 2, constraints=constraint, rng=0)
    np.testing.assert_allclose(result.x, 1e-5, rtol=1e-3)


@pytest.mark.parametrize("fun", [lambda x: x[0] > x[1], lambda x: [x[0] + 1, x[1] > 0]])
def test_a_constraint_that_returns_a_truth_value_is_refused(fun):
    with pytest.raises(TypeError, match=r"True or False.*b - a"):
        ga.minimize(slope, B, constraints={"type": "ineq", "fun": fun})
