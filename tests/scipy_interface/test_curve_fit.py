"""`curve_fit` returns what SciPy's does, unless there is a better minimum."""

import numpy as np
import pytest
import scipy.optimize
from scipy.optimize import OptimizeWarning

from gpu_anneal.scipy import curve_fit

T = np.linspace(0, 3, 40)
NOISE = np.random.default_rng(0).normal(0, 0.05, T.size)
Y = 2 * np.sin(9 * T) + NOISE
BOUNDS = ([0, 0], [5, 12])
CORRELATED = 0.01 * 0.5 ** abs(np.subtract.outer(range(40), range(40)))


def wave(t, height, rate):
    return height * np.sin(rate * t)


def logged(calls):
    def black_box(t, height, rate):
        calls.append(None)
        return wave(t, *np.frombuffer(np.array([height, rate]).tobytes()))

    return black_box


def test_scipys_answer_stands_among_equal_minima():
    ours, theirs = (fit(wave, T, Y, [-2, -9]) for fit in (curve_fit, scipy.optimize.curve_fit))
    np.testing.assert_equal(ours, theirs)


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"sigma": 0.05 + T / 300, "absolute_sigma": True},
        {"sigma": CORRELATED},
        {"loss": "soft_l1", "f_scale": 0.1},
        {"ydata": np.where(T == 0, np.nan, Y), "nan_policy": "omit", "sigma": CORRELATED},
    ],
    ids=["plain", "sigma", "covariance", "loss", "omit"],
)
def test_a_poor_start_gives_what_scipy_finds_from_a_good_one(keywords):
    keywords = {"f": wave, "xdata": list(T), "ydata": Y, "bounds": BOUNDS, **keywords}
    assert abs(scipy.optimize.curve_fit(p0=[1, 1], **keywords)[0][1] - 9) > 1
    ours = curve_fit(p0=[1, 1], full_output=True, **keywords)
    theirs = scipy.optimize.curve_fit(p0=[2, 9], full_output=True, **keywords)
    np.testing.assert_allclose(ours[0], theirs[0], rtol=1e-5)
    np.testing.assert_allclose(ours[1], theirs[1], rtol=1e-2, atol=1e-8)
    np.testing.assert_allclose(ours[2]["fvec"], theirs[2]["fvec"], atol=1e-3)
    assert ours[4] in (1, 2, 3, 4)


def test_without_bounds_the_nearest_of_equal_minima_wins():
    np.testing.assert_allclose(curve_fit(wave, T, Y)[0], [2, 9], rtol=0.02)


@pytest.mark.parametrize("rate", [-0.5, 3e7])
def test_a_minimum_far_from_the_start_is_found(rate):
    def decay(t, height, rate):
        return height * np.exp(-rate * t)

    t = T / abs(rate)
    np.testing.assert_allclose(
        curve_fit(decay, t, decay(t, 1e-9, rate))[0], [1e-9, rate], rtol=1e-6
    )


def test_a_sign_that_does_not_matter_is_that_of_the_start():
    def peak(t, height, place, width):
        return height * np.exp(-(((t - place) / width) ** 2))

    t = np.linspace(400, 700, 100)
    for width in (-1, 1):
        popt, _ = curve_fit(peak, t, peak(t, 50, 550, 8), [1, 1, width])
        np.testing.assert_allclose(popt, [50, 550, 8 * width], rtol=1e-6)


def test_a_black_box_is_searched_within_maxfev():
    calls = []
    popt, _ = curve_fit(logged(calls), T, Y, [1, 2], maxfev=5000)
    assert len(calls) <= 5000
    np.testing.assert_allclose(popt, [2, 9], rtol=0.02)


def test_a_black_box_keeps_to_the_default_limit():
    calls = []
    curve_fit(logged(calls), T, Y)
    assert 100 < len(calls) <= 600


def test_a_fit_on_which_scipy_uses_up_its_calls_is_found():
    def saturation(t, a, b):
        return a * (1 - np.exp(-b * t))

    t = np.arange(20.0)
    y = np.random.default_rng(0).normal(2 * t, 0.5)
    with np.errstate(over="ignore"):
        with pytest.raises(RuntimeError, match="maxfev = 600"):
            scipy.optimize.curve_fit(saturation, t, y)
        popt, _ = curve_fit(saturation, t, y)
    np.testing.assert_allclose(popt, scipy.optimize.curve_fit(saturation, t, y, popt)[0], rtol=1e-3)
    assert popt[1] < -1e-3


def test_too_few_calls_raise_as_in_scipy():
    with pytest.raises(RuntimeError, match="maxfev = 4"):
        curve_fit(logged([]), T, Y, maxfev=4)


def test_an_error_of_the_model_far_from_the_start_is_not_the_users():
    def fragile(t, height, rate):
        if rate > 10:
            raise RuntimeError("the solver failed")
        return wave(t, height, rate)

    np.testing.assert_allclose(curve_fit(fragile, T, Y, [2, 9])[0], [2, 9], rtol=0.02)


def test_errors_and_warnings_are_scipys():
    with pytest.raises(ValueError, match="infs or NaNs"):
        curve_fit(wave, T, Y * np.nan)
    with pytest.raises(ValueError, match="number of fit parameters"):
        curve_fit(lambda *all: 0, T, Y)
    with pytest.warns(OptimizeWarning, match="Covariance"):
        curve_fit(lambda t, a, b: a * t + 0 * b, T, Y)
