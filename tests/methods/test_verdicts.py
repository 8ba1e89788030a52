"""A success is claimed for a minimum, also an awkward one, and never for a plateau."""

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, linprog, rosen

import gpu_anneal as ga
from gpu_anneal import Status
from gpu_anneal.problem.builtins import rastrigin
from scripts.problems import unseen_fits

TIMES = np.linspace(0, 1, 20)
LINE = 3 * TIMES + 0.01 * np.sin(40 * TIMES)
DECAY = 2 * np.exp(-3 * TIMES) + 0.3 + 0.02 * np.sin(50 * TIMES)


def minimize(*arguments, **keywords):
    return ga.minimize(*arguments, **{"rng": 0, "device": "cpu"} | keywords)


def misfit(p):
    return ((p[0] * np.exp(-p[1] * TIMES) + p[2] - DECAY) ** 2).sum()


def test_a_plateau_of_penalties_hides_no_minimum():
    def guarded(x):
        return 1e10 if x.sum() > 1 else ((x - 0.05) ** 2).sum()

    result = minimize(guarded, [(0, 1)] * 15)
    assert (result.success, result.fun) == (True, pytest.approx(0, abs=1e-20))


def test_a_function_that_never_varied_proves_nothing():
    def needle(x):
        return 0.0 if abs(x - 0.37).max() < 1e-9 else 1.0

    result = minimize(needle, {"a": (0, 1), "b": (0, 1)})
    assert (result.success, result.status) == (False, Status.UNCONFIRMED)
    assert "a, b have no effect" in result.message


def test_any_point_that_meets_the_constraints_solves_a_constant_objective():
    inside = {"type": "ineq", "fun": lambda x: 0.01 - (x - 0.5) @ (x - 0.5)}
    assert minimize(lambda x: 0.0, [(0, 1)] * 2, constraints=inside).success


@pytest.mark.parametrize("trace", [True, False])
def test_variables_that_the_data_do_not_fix_are_named(trace):
    bounds = {"a": (0, 10), "b": (0, 10), "offset": (-1, 1), "spare": (0, 1)}
    result = minimize(
        lambda p: ((p[0] * p[1] * TIMES + p[2] - LINE) ** 2).sum(), bounds, trace=trace
    )
    assert result.success
    assert " spare has no effect at x. a, b are not determined" in result.message


@pytest.mark.parametrize(("func", "digits"), [(misfit, 4), (lambda p: rosen(p) + 1, 7)])
def test_a_black_box_with_few_digits_succeeds(func, digits):
    bounds = [(0, 5)] * 3
    result = minimize(lambda p: float(f"{func(p):.{digits}g}"), bounds, trace=False)
    assert result.success
    assert func(result.x) == pytest.approx(minimize(func, bounds).fun, rel=10 ** (1.5 - digits))


def test_a_tiny_variable_is_tried_as_zero_while_another_stays_tiny():
    result = minimize(lambda x: x[0] ** 0.25 + (1e6 * x[1] - 1) ** 2, [(-5, 5)] * 2, trace=False)
    assert result.x[0] == 0
    assert result.x[1] == pytest.approx(1e-6, rel=0.01)


def test_a_black_box_does_not_settle_for_one_peak_of_two():
    def peaks(p):
        return sum(p[k] * np.exp(-(((1e3 * TIMES - p[k + 1]) / p[4]) ** 2)) for k in (0, 2))

    levels = peaks([4e-3, 300, 2e-3, 650, 80])
    result = minimize(
        lambda p: np.sum((1e4 * (peaks(p) - levels)) ** 2), [(0, 1e12)] * 5, trace=False
    )
    assert result.fun < 1e-6


def test_four_chains_in_a_broad_false_minimum_of_wide_bounds_are_not_enough():
    *_, case = unseen_fits.generate({"fano": unseen_fits.MODELS["fano"]}, 48, seed=11)
    result = minimize(case.fun, case.bounds, case.args, trace=False, rng=47)
    assert result.fun <= case.target


def test_all_chains_in_a_shallow_minimum_of_wide_bounds_search_on():
    *_, case = unseen_fits.generate(unseen_fits.MODELS, 87, seed=7)
    result = minimize(case.fun, case.bounds, case.args, trace=False, rng=86)
    assert result.fun <= case.target


def test_an_offset_does_not_prolong_an_easy_black_box_in_wide_bounds():
    result = minimize(lambda x: ((x - 3) ** 2).sum() + 1, [(-1e6, 1e6)] * 3, trace=False)
    assert result.success
    assert result.nfev < 20_000


def test_a_noisy_black_box_succeeds_within_its_noise():
    rng = np.random.default_rng(0)
    result = minimize(lambda p: misfit(p) + 1e-5 * rng.normal(), [(0, 5)] * 3, trace=False)
    assert result.success
    assert 1e-6 < result.tolerance < 1e-3
    assert misfit(result.x) < minimize(misfit, [(0, 5)] * 3).fun + 1e-4


@pytest.mark.parametrize("trace", [True, False])
def test_a_minimum_at_the_edge_of_the_domain_succeeds(trace):
    result = minimize(lambda x: x[0] ** (1 / 3), [(-5, 5)], trace=trace)
    assert (result.success, result.fun) == (True, 0)


@pytest.mark.parametrize("method", [ga.Adaptive(effort=1e-3), "classic"])
def test_chains_with_one_start_are_one_witness(method):
    def needle(x):
        return 0.01 * x @ x - 500 * np.exp(-1e6 * (x - 1.234) @ (x - 1.234))

    starts = np.full((64, 3), 1.234)
    for maxfun in (3000, 100_000):
        result = minimize(needle, [(-5, 5)] * 3, method=method, x0=starts, chains=64, maxfun=maxfun)
        assert (result.hits, result.fun < -499) == (1, True)


def test_chains_with_one_start_can_still_find_the_minimum_for_themselves():
    result = minimize(misfit, [(0, 5)] * 3, x0=np.ones((32, 3)))
    assert result.success
    assert result.hits > 16


def test_the_classic_method_does_not_succeed_short_of_its_target():
    result = minimize(misfit, [(0, 5)] * 3, method="classic", target=-1)
    assert (result.status, result.success) == (Status.STEPS_DONE, False)


@pytest.mark.parametrize(
    "stop",
    [
        {"target": 1.0},
        {"target": 1.0, "trace": False},
        {"maxfun": 1000, "chains": 200},
        {"maxfun": 4000, "chains": 200, "trace": False},
    ],
)
def test_a_best_point_that_was_cut_short_is_polished(stop):
    result = minimize(
        lambda x: ((x - 0.3) ** 2 + (x - 0.3) ** 4) @ [1, 30, 900], [(-5, 5)] * 3, **stop
    )
    assert result.fun < 1e-11
    assert result.nfev <= stop.get("maxfun", np.inf)


def test_a_linear_programme_reaches_its_vertex():
    rng = np.random.default_rng(0)
    matrix, limits, costs = rng.random((30, 40)), rng.uniform(5, 10, 30), -rng.random(40)
    constraint, method = LinearConstraint(matrix, ub=limits), ga.Adaptive(effort=0.1)
    result = minimize(lambda x: costs @ x, [(0, 1)] * 40, constraints=constraint, method=method)
    assert result.success
    assert result.fun == pytest.approx(linprog(costs, matrix, limits, bounds=(0, 1)).fun, abs=1e-6)


def test_the_best_of_the_chains_with_one_start_is_not_forgotten():
    seen = []
    result = minimize(
        lambda x: rastrigin(x - 1.3),
        [(-5.12, 5.12)] * 5,
        x0=np.full((32, 5), 4.0),
        maxfun=4000,
        callback=lambda step: seen.append(step.fun),
    )
    assert seen == sorted(seen, reverse=True)
    assert result.fun <= min(seen) + 1e-12


@pytest.mark.parametrize("method", [ga.Adaptive(exchange="resample"), ga.Adaptive(agree=8)])
def test_a_black_box_gets_enough_chains_to_agree(method):
    assert minimize(lambda x: (x[0] - 0.3) ** 2, [(0, 1)], method=method, trace=False).success
