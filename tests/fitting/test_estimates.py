"""The values and errors of a fit are SciPy's, and what the data cannot tell is marked."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import LinearConstraint

import gpu_anneal as ga
from gpu_anneal.backends import code_size
from gpu_anneal.fitting.losses import LOSSES, Loss
from gpu_anneal.tracing import trace as trace_function
from tests.fitting.decays import TIMES, TRUTH, assert_as_curve_fit, decay, noisy

SIGMA = np.linspace(0.02, 0.2, len(TIMES))
BOX = [(0, 10), (0, 5), (-5, 5)]


def test_a_fit_needs_no_guess_and_no_bounds():
    fit = ga.fit(decay, TIMES, noisy(), rng=1)
    assert_as_curve_fit(fit, decay, TIMES, noisy())
    assert fit.traced
    assert fit.params == dict(zip("akc", fit.x, strict=True))
    assert (fit.points, fit.dof) == (30, 27)
    np.testing.assert_allclose(fit.data.fitted, decay(TIMES, *fit.x))
    assert fit.fun == pytest.approx(np.sum((noisy() - fit.data.fitted) ** 2))


@pytest.mark.parametrize("absolute", [False, True])
def test_sigma_weighs_the_points(absolute):
    keywords = {"sigma": SIGMA, "absolute_sigma": absolute}
    fit = ga.fit(decay, TIMES, noisy(), rng=1, **keywords)
    assert_as_curve_fit(fit, decay, TIMES, noisy(), **keywords)
    np.testing.assert_allclose(fit.data.residual, (noisy() - decay(TIMES, *fit.x)) / SIGMA)


@pytest.mark.parametrize("loss", ["soft_l1", "huber", "cauchy", "arctan"])
def test_robust_losses_are_scipys(loss):
    y = noisy() + 2 * (np.arange(30) % 10 == 4)
    fit = ga.fit(decay, TIMES, y, BOX, loss=loss, f_scale=0.1, rng=1)
    assert fit.traced
    assert_as_curve_fit(fit, decay, TIMES, y, rtol=1e-3, loss=loss, f_scale=0.1)


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_keeps_its_digits_and_has_the_slope_that_it_claims(name):
    loss, residuals = Loss(name, 2.0), np.array([1e-12, 1e-3, 0.5, -7.0])
    assert loss(residuals)[0] == pytest.approx(1e-24, rel=1e-9, abs=0)
    rise = loss(residuals * (1 + 1e-6)) - loss(residuals * (1 - 1e-6))
    np.testing.assert_allclose(rise / (4e-6 * residuals), loss.slopes(residuals), rtol=1e-5)


def test_a_black_box_gets_its_errors_from_differences():
    fit = ga.fit(decay, TIMES, noisy(), BOX, trace=False, rng=1)
    assert_as_curve_fit(fit, decay, TIMES, noisy())


def test_differences_suit_a_value_near_zero_and_a_narrow_peak_far_from_it():
    def peak(x, centre, offset):
        return np.exp(-((x - centre) ** 2)) + offset

    x = 1e7 + np.linspace(-3, 3, 31)
    keywords = {"bounds": [(1e7 - 3, 1e7 + 3), (-1, 1)], "sigma": 0.1, "absolute_sigma": True}
    exact, differenced = (
        ga.fit(peak, x, peak(x, 1e7, 0), trace=trace, rng=1, **keywords) for trace in (True, False)
    )
    np.testing.assert_allclose(differenced.stderr, exact.stderr, rtol=1e-4)


@pytest.mark.parametrize("trace", [True, False])
def test_a_model_may_call_a_solver(trace):
    def solved(t, k):
        return 1 + solve_ivp(lambda _, y: -k * y, (0, t[-1]), [3.0], t_eval=t, rtol=1e-6).y[0]

    fit = ga.fit(solved, TIMES, noisy(), [(0.1, 2)], trace=trace, maxfun=400, rng=1)
    assert fit.traced == trace
    exact = ga.fit(decay, TIMES, noisy(), {"a": (3, 3), "c": (1, 1)}, rng=1)
    assert fit.stderr[0] == pytest.approx(exact.stderr[1], rel=1e-3)
    np.testing.assert_allclose(fit.curve.y, exact.curve.y, rtol=1e-3)


def test_the_jacobian_of_a_large_solver_is_exact_and_not_interpreted(monkeypatch):
    def solved(t, a, k):
        return 1 + solve_ivp(lambda _, y: -k * y, (0, t[-1]), [a], t_eval=t, rtol=1e-8).y[0]

    exact = ga.fit(decay, TIMES, noisy(), {"c": (1, 1)}, rng=1)
    # The limit on the size of code leaves room for the model, but not for its derivatives.
    size = code_size(
        [trace_function(lambda p: solved(TIMES, *p), [1, 0.1], [5, 2], scalar=False).value]
    )
    monkeypatch.setattr("gpu_anneal.backends.codegen.size._LARGEST_FOR_C", 1.3 * size)
    monkeypatch.delattr("gpu_anneal.backends.evaluator.evaluate")
    fit = ga.fit(solved, TIMES, noisy(), [(1, 5), (0.1, 2)], rng=1)
    assert fit.traced
    np.testing.assert_allclose(fit.stderr, exact.stderr[:2], rtol=1e-4)


def test_a_vectorized_model_gets_a_column_of_values_for_each_parameter():
    fit = ga.fit(decay, TIMES, noisy(), BOX, sigma=SIGMA, vectorized=True, rng=1)
    assert_as_curve_fit(fit, decay, TIMES, noisy(), sigma=SIGMA)


@pytest.mark.parametrize("trace", [True, False])
@pytest.mark.parametrize("a", [2, 10], ids=["inside", "on a bound"])
def test_parameters_that_only_act_together_are_undetermined(trace, a):
    def redundant(t, a, b, k, c):
        return decay(t, a * b, k, c)

    plain = ga.fit(decay, TIMES, noisy(), rng=1)
    start, stay = [a, plain.x[0] / a, *plain.x[1:]], {"method": ga.Classic(steps=1), "chains": 1}
    fit = ga.fit(redundant, TIMES, noisy(), [(0.1, 10), *BOX], p0=start, trace=trace, rng=1, **stay)
    assert fit.undetermined.tolist() == [a == 2, True, False, False]
    assert not np.isfinite(fit.stderr[:2]).any()
    assert np.isinf(fit.cov[1, 1])
    assert np.isnan(fit.cov[1, 2:]).all()
    np.testing.assert_allclose(fit.stderr[2:], plain.stderr[1:], rtol=1e-4)
    assert "undetermined" in repr(fit).splitlines()[2]


@pytest.mark.parametrize("bounds", [None, {"k": (0.1, 5)}])
def test_constant_data_do_not_determine_a_rate(bounds):
    assert not ga.fit(decay, TIMES, np.full(30, 2.0), bounds, rng=1).stderr[1] < 1


def test_a_point_that_is_no_minimum_has_no_errors():
    fit = ga.fit(decay, TIMES, noisy(), BOX, method=ga.Classic(steps=3), chains=4, rng=1)
    assert np.isnan(fit.stderr).all()
    assert "no error estimate" in repr(fit)


def test_data_without_noise_have_tiny_errors():
    assert (ga.fit(decay, TIMES, decay(TIMES, *TRUTH), rng=1).stderr < 1e-9).all()


def test_a_model_without_a_finite_value_has_no_parameters():
    fit = ga.fit(lambda t, a: a * np.log(t - 1), TIMES, noisy(), rng=1)
    assert not fit.success
    assert np.isnan([fit.x, fit.stderr]).all()


def test_a_parameter_on_a_bound_has_no_error_and_a_fixed_one_has_0():
    bounded = ga.fit(decay, TIMES, noisy(), {"k": (0, 0.5)}, rng=1)
    fixed = ga.fit(decay, TIMES, noisy(), {"k": (0.5, 0.5)}, rng=1)
    assert np.isnan(bounded.stderr[1])
    assert fixed.stderr[1] == 0
    assert "on a bound" in repr(bounded).splitlines()[2]
    assert "fixed" in repr(fixed).splitlines()[2]
    np.testing.assert_allclose(bounded.stderr[::2], fixed.stderr[::2], rtol=1e-6)
    errors = np.sqrt(np.diag(np.polyfit(np.exp(-0.5 * TIMES), noisy(), 1, cov=True)[1]))
    np.testing.assert_allclose(fixed.stderr[::2], errors, rtol=1e-6)


def test_too_few_points_give_no_errors():
    ys = ga.Each([noisy()[:1], noisy()[:2], noisy()[::10]])
    fit = ga.fit(decay, ga.Each([TIMES[:1], TIMES[:2], TIMES[::10]]), ys, BOX, rng=1)
    assert not np.isfinite(fit.stderr).any()
    assert fit.undetermined.any(axis=1).tolist() == [True, True, False]
    assert fit.to_dataframe()["note"].iloc[2] == "a, k, c: too few points"


@pytest.mark.parametrize(("limit", "is_active"), [(10, False), (3.5, True)])
def test_errors_are_withheld_while_a_constraint_is_active(limit, is_active):
    total = LinearConstraint([1, 0, 1], -np.inf, limit)
    fit = ga.fit(decay, TIMES, noisy(), BOX, constraints=total, rng=1)
    assert np.isnan(fit.stderr).tolist() == [is_active] * 3


def test_an_infinite_slope_in_the_graph_falls_back_on_differences():
    def root(x, a, b):
        return np.sqrt(a * x) + b

    y = np.random.default_rng(0).normal(root(TIMES, 2, 1), 0.05)
    assert_as_curve_fit(ga.fit(root, TIMES, y, [(0.1, 9)] * 2, rng=1), root, TIMES, y, (2, 1))


@pytest.mark.parametrize("unit", [1e-15, 1e15])
def test_errors_do_not_depend_on_units(unit):
    plain = ga.fit(decay, TIMES, noisy(), rng=1)
    p0 = np.multiply(TRUTH, [unit, 1, unit])
    scaled = ga.fit(decay, TIMES, unit * noisy(), p0=p0, rng=1)
    np.testing.assert_allclose(scaled.stderr / [unit, 1, unit], plain.stderr, rtol=1e-4)


def test_complex_data_count_as_two_residuals_each():
    def impedance(s, r, tau):
        return r / (1 + s * tau)

    def stacked(s, *p):
        return np.concatenate([impedance(1j * s, *p).real, impedance(1j * s, *p).imag])

    omega = np.geomspace(0.01, 100, 30)
    parts = np.random.default_rng(0).normal(stacked(omega, 5, 2), 0.05)
    y = parts[:30] + 1j * parts[30:]
    fit = ga.fit(impedance, 1j * omega, y, sigma=SIGMA, rng=1)
    assert fit.traced
    assert_as_curve_fit(fit, stacked, omega, parts, (5, 2), sigma=np.tile(SIGMA, 2))
    np.testing.assert_allclose(fit.data.fitted, impedance(1j * omega, *fit.x))
    assert (fit.points, fit.dof) == (30, 58)


def test_least_squares_fits_residuals():
    ys = [noisy(seed=seed) for seed in range(3)]
    fits = ga.least_squares(
        lambda p, t, y: decay(t, *p) - y, dict(zip("akc", BOX, strict=True)), (TIMES, ga.Each(ys))
    )
    assert list(fits.params) == ["a", "k", "c"]
    for number, y in enumerate(ys):
        fit = fits.cell(number)
        assert_as_curve_fit(fit, decay, TIMES, y)
        np.testing.assert_allclose(fit.data.residual, decay(TIMES, *fit.x) - y)


def test_least_squares_takes_a_list_and_a_start_alone():
    fit = ga.least_squares(lambda p: [p[0] - 1, p[0] - 2, p[0] - 6], p0=[0], rng=1)
    assert fit.x == pytest.approx([3])
    assert fit.stderr == pytest.approx([np.std([1, 2, 6], ddof=1) / np.sqrt(3)])


LINE = np.arange(20.0)


def saturation(x, a, b):
    return a * (1 - np.exp(-b * x))


def true_misfit(x, y, a, b):
    return np.sum((-a * np.expm1(-b * x) - y) ** 2)


@pytest.mark.parametrize(
    ("points", "keywords"),
    [
        (20, {}),
        (20, {"dtype": "float32"}),
        (4, {}),
        (20, {"constraints": {"type": "ineq", "fun": lambda p: p[0] * p[1]}}),
    ],
    ids=["plain", "single", "few points", "constrained"],
)
def test_a_weak_minimum_beats_the_staircase_of_rounding(points, keywords):
    x = LINE[:points]
    y = np.random.default_rng(1).normal(2 * x, 0.5)
    fit = ga.fit(saturation, x, y, rng=1, **keywords)
    rates = np.linspace(-0.3, 0.3, 600)
    shapes = np.expm1(-rates[:, None] * x)
    least = y @ y - ((shapes @ y) ** 2 / (shapes**2).sum(axis=1)).max()
    assert fit.fun == pytest.approx(true_misfit(x, y, *fit.x), rel=1e-9)
    assert fit.fun <= least
    assert fit.chains.fun.min() == pytest.approx(fit.fun, rel=1e-9)
    assert np.isfinite(fit.stderr).all()


def test_a_model_that_is_best_in_a_limit_stops_before_it_loses_its_digits():
    y = 2 * LINE + 0.01 * LINE**2 + 0.5 * np.sin(7 * LINE**2)
    fit = ga.fit(saturation, LINE, y, (0, None), rng=1)
    assert fit.fun == pytest.approx(true_misfit(LINE, y, *fit.x), rel=1e-6)
    assert fit.fun == pytest.approx(np.linalg.lstsq(LINE[:, None], y)[1][0], rel=1e-5)
    assert fit.undetermined.all()


@pytest.mark.parametrize("missing", [[], [4]])
def test_a_covariance_matrix_describes_correlated_noise(missing):
    lags = abs(TIMES - TIMES[:, None])
    covariance, y = np.outer(SIGMA, SIGMA) * np.exp(-3 * lags), noisy()
    y[missing] = np.nan
    fit = ga.fit(decay, TIMES, y, BOX, covariance, True, nan_policy="omit", rng=1)
    kept = ~np.isnan(y)
    sigma = covariance[kept][:, kept]
    assert_as_curve_fit(fit, decay, TIMES[kept], y[kept], sigma=sigma, absolute_sigma=True)
    np.testing.assert_allclose(fit.data.fitted, decay(TIMES[kept], *fit.x))
    np.testing.assert_allclose(fit.data.sigma, SIGMA[kept])


def polynomial(x, *coefficients):
    return np.polyval(coefficients, x)


@pytest.mark.parametrize(("start", "span", "degree"), [(0, 10, 11), (1.7e9, 3600, 2)])
def test_an_ill_conditioned_polynomial_is_solved(start, span, degree, tmp_path):
    x, y = start + span * TIMES / 5, noisy() + np.sin(2 * TIMES)
    keywords = {"p0": np.ones(degree + 1), "maxfun": 2_000_000, "out": tmp_path / "fit.h5"}
    fit = ga.fit(polynomial, x, y, rng=1, **keywords)
    assert fit.success
    np.testing.assert_allclose(
        fit.data.fitted, np.polynomial.Polynomial.fit(x, y, degree)(x), 0, 1e-3
    )
    assert ga.load(keywords["out"]).fun == fit.fun == fit.chains.fun.min()


@pytest.mark.parametrize(
    ("model", "bounds", "is_solved"),
    [
        (lambda x, a, b: a * x + b / 2, None, True),
        (lambda x, a, b: a * x + b, {"a": (0, None)}, False),
        (lambda x, a, b: a * x + b + np.floor(b), None, False),
        (lambda x, a, b: a * (x + b) + b, None, False),
    ],
    ids=["linear", "beyond a bound", "steps", "product"],
)
def test_only_a_linear_fit_is_solved_after_a_search_that_was_cut_short(model, bounds, is_solved):
    fits = ga.fit(model, TIMES, ga.Each([noisy(), 2 * noisy()]), bounds, maxfun=200, rng=1)
    assert fits.success.tolist() == [is_solved] * 2
    if is_solved:
        np.testing.assert_allclose(fits.x[1] / [2, 4], np.polyfit(TIMES, noisy(), 1))
