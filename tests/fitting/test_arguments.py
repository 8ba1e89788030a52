"""`fit` takes models and data in the forms that people have them, and explains what it refuses."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import Bounds

import gpu_anneal as ga
from gpu_anneal.fitting.parameters import named_bounds, start
from tests.fitting.decays import TIMES, assert_as_curve_fit, decay, noisy

FREE = (None, None)
Y = noisy()
FRAME = pd.DataFrame({"time": TIMES, "level": Y, "who": ["u", "v", None] * 10, "text": "a"})


def with_value(values, index, value):
    return np.where(np.arange(len(values)) == index, value, values)


@pytest.mark.parametrize(
    ("model", "bounds", "p0", "expected"),
    [
        (decay, None, None, {"a": FREE, "k": FREE, "c": FREE}),
        (decay, {"c": (0, 1)}, None, {"a": FREE, "k": FREE, "c": (0, 1)}),
        (decay, (0, None), None, dict.fromkeys("akc", (0, None))),
        (decay, Bounds(0, 9), None, dict.fromkeys("akc", (0, 9))),
        (decay, Bounds([0, 1, 2], 9), None, {"a": (0, 9), "k": (1, 9), "c": (2, 9)}),
        (partial(decay, c=0), None, None, {"a": FREE, "k": FREE}),
        (np.vectorize(decay), None, None, dict.fromkeys("akc", FREE)),
        (lambda x, a, b=1, log=False, *, n=2: 0, None, None, {"a": FREE, "b": FREE}),
        (lambda x, a, b=1: 0, None, [5], {"a": FREE}),
        (lambda x, a, *q: 0, None, [1, 2], {"a": FREE, "q[0]": FREE}),
        (lambda x, *q: 0, {"v": (0, 1)}, {"u": 1, "v": 1}, {"u": FREE, "v": (0, 1)}),
    ],
)
def test_names_and_bounds(model, bounds, p0, expected):
    assert list(named_bounds(model, bounds, p0).items()) == list(expected.items())


def test_a_hint_may_name_only_some_parameters():
    assert start({"k": 7}, {"a": (2, None), "k": FREE, "c": FREE}) == {"a": 2, "k": 7, "c": 1}
    fit = ga.fit(decay, TIMES, Y, p0={"k": 7}, rng=1)
    assert fit.history.x[0, 0].tolist() == [1, 7, 1]


@pytest.mark.parametrize(
    "form",
    [list, tuple, pd.Series, partial(pd.Series, dtype="Float64"), lambda a: a.reshape(5, 6)],
)
def test_forms_of_arrays(form):
    assert_as_curve_fit(ga.fit(decay, form(TIMES), form(Y), rng=1), decay, TIMES, Y)


def test_integers_become_floats_and_a_column_pairs_with_a_row():
    fit = ga.fit(lambda x, a: a * x**-1, np.array([[1], [2], [4]], np.uint8), [8, 4, 2], rng=1)
    assert fit.x == pytest.approx([8])


def test_a_model_that_changes_x_does_not_change_the_data():
    def shifted(x, a):
        x -= 1
        return a * x

    assert ga.fit(shifted, [2, 3, 4], [2, 4, 6], [(0, 9)], rng=1).x == pytest.approx([2])


U, V = np.random.default_rng(0).uniform(size=(2, 12))
PLANE = 2 * U - 3 * V + np.random.default_rng(1).normal(0, 0.01, 12)


@pytest.mark.parametrize(
    ("model", "x", "can_omit"),
    [
        (lambda x, a, b: a * x[0] + b * x[1], (U, V), True),
        (lambda x, a, b: a * x[:, 0] + b * x[:, 1], np.column_stack([U, V]), True),
        (lambda x, a, b: a * x["u"] + b * x["v"], {"u": U, "v": V}, False),
        (lambda x, a, b: a * x.u + b * x.v, pd.DataFrame({"u": U, "v": V}), False),
    ],
)
def test_several_independent_variables(model, x, can_omit):
    y = with_value(PLANE, 0, np.nan) if can_omit else PLANE
    expected = np.linalg.lstsq(np.column_stack([U, V])[can_omit:], y[can_omit:])[0]
    fit = ga.fit(model, x, y, nan_policy="omit", rng=1)
    np.testing.assert_allclose(fit.x, expected, rtol=1e-6)
    assert fit.traced
    assert fit.curve is None


def test_a_warning_of_the_tracer_points_at_the_model():
    calls = []

    def logged(x, a):
        calls.append(a)
        return a * x

    with pytest.warns(UserWarning, match="test_arguments.py, line"):
        ga.fit(logged, [1, 2], [2, 4], (0, 9), maxfun=50)


@pytest.mark.parametrize("masked", [False, True])
def test_omitted_points_leave_no_trace(masked):
    x, y = with_value(TIMES, 3, np.nan), with_value(Y, 7, np.nan)
    y = np.ma.array(Y, mask=np.isnan(y)) if masked else y
    fit = ga.fit(decay, x, y, sigma=with_value(np.ones(30), 9, np.nan), nan_policy="omit", rng=1)
    assert_as_curve_fit(fit, decay, *np.delete([TIMES, Y], [3, 7, 9], axis=1))
    assert fit.points == 27


IN_FRAME = {"x": "time", "y": "level", "data": FRAME}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": with_value(Y, 7, np.nan)}, 'y is NaN at index 7: .*nan_policy="omit"'),
        ({"x": (TIMES, with_value(TIMES, 2, np.nan))}, r"x\[1\] is NaN at index 2"),
        ({"y": ga.Each({"u": Y, "v": with_value(Y, 4, np.nan)}, "who")}, "index 4 of who 'v'"),
        ({"y": with_value(Y, 7, np.inf), "nan_policy": "omit"}, "y is infinite at index 7"),
        ({"y": Y * np.nan, "nan_policy": "omit"}, "no points to fit"),
        ({"x": [], "y": []}, "no points to fit"),
        ({"y": Y[1:]}, r"returns the shape \(30,\), but y has the shape \(29,\)"),
        ({"y": [Y, Y[1:]]}, "wrap several data sets in Each"),
        ({"y": ga.Each([Y, Y[1:]])}, r"x has the shape \(30,\) and y \(29,\) of dataset 1"),
        ({"x": ga.Each([TIMES], "a"), "y": ga.Each([Y], "b")}, "one name"),
        ({"x": ga.Each([TIMES] * 2), "y": ga.Each([Y] * 3)}, "same length"),
        ({"x": ga.Each({1: Y, 2: Y}), "y": ga.Each({2: Y, 1: Y})}, "same labels"),
        ({"x": np.arange(30).astype("datetime64[D]")}, "convert times"),
        ({"x": "time"}, "give data="),
        ({"by": "who"}, "needs data="),
        ({"sigma": with_value(np.ones(30), 5, 0)}, "sigma is 0 or less at index 5"),
        ({"sigma": np.eye(29)}, "one standard deviation for each point"),
        ({"sigma": np.ones((30, 30))}, "not positive definite"),
        ({"sigma": np.tri(30)}, "not symmetric"),
        ({"sigma": 1j}, "sigma must be real"),
        ({"loss": "hubert"}, "did you mean 'huber'"),
        ({"f_scale": 0}, "f_scale must be"),
        ({"bounds": {"kk": (0, 1)}}, "did you mean 'k'"),
        ({"bounds": ([0, 0, 0], [9, 9, 9])}, "scipy.optimize.Bounds"),
        ({"model": partial(decay, c=1), "bounds": ([0, 1], [5, 9])}, "ambiguous"),
        ({"p0": [1, 1]}, "one value for each variable"),
        ({"model": lambda x, *p: 0}, "give bounds or p0"),
        ({"model": lambda x: x}, "then its parameters"),
        ({"model": lambda x, p: p[0] * x}, r"model\(x, \*p\)"),
        ({"model": lambda x, a: a if x < 1 else 0}, r"(?s)called with a = .*np.where"),
        ({"model": lambda x, a: None}, "must return numbers, not None"),
        ({"model": lambda x, a: a * 1j * x}, "complex values, but y is real"),
        ({"args": (1,)}, "functools.partial"),
        ({"maxfev": 9}, "maxfun"),
        (IN_FRAME | {"y": "levle"}, "did you mean 'level'"),
        (IN_FRAME | {"y": Y}, "the name of a column"),
        (IN_FRAME | {"x": "text"}, "'text' must be an array of numbers"),
        (IN_FRAME | {"by": "who"}, "who has no label in row 2"),
        (IN_FRAME | {"data": FRAME.assign(level=with_value(Y, 9, np.nan))[5:]}, "NaN in row 9"),
    ],
)
def test_bad_input_is_explained(changes, message):
    with pytest.raises((ValueError, TypeError, IndexError), match=message):
        ga.fit(**{"model": decay, "x": TIMES, "y": Y} | changes)


def test_labels_must_differ_and_only_fit_takes_unequal_shapes():
    with pytest.raises(ValueError, match="'u' is repeated"):
        ga.Each([1, 2, 3], labels=["u", "v", "u"])
    with pytest.raises(ValueError, match="same shape"):
        ga.minimize(lambda x, y: x[0], [(0, 1)], ga.Each([[1], [1, 2]]))
    with pytest.raises(TypeError, match="must be real"):
        ga.minimize(lambda x, y: x[0], [(0, 1)], ga.Each([1j, 2]))


@pytest.mark.parametrize("table", [dict, pd.DataFrame])
def test_a_gap_in_a_table_counts_only_in_a_column_that_the_model_uses(table):
    def model(columns, a, k, c):
        return decay(columns["t"], a, k, c)

    x = table({"t": with_value(TIMES, 3, np.nan), "unused": with_value(TIMES, 5, np.nan)})
    with pytest.raises(ValueError, match=r"x\['t'\] is NaN at index 3"):
        ga.fit(model, x, Y)
    fit = ga.fit(model, x, with_value(Y, 7, np.nan), nan_policy="omit", rng=1)
    assert_as_curve_fit(fit, decay, np.delete(TIMES, [3, 7]), np.delete(Y, [3, 7]))


def test_swept_bounds_may_have_none():
    rates = ga.Each([(None, 0.5), (0, None), (1, None)])
    fits = ga.fit(decay, TIMES, Y, {"k": rates}, rng=1)
    assert fits.params["k"] == pytest.approx([0.5, 0.7, 1], abs=0.05)
    assert fits.high[:, 1].tolist() == [0.5, np.inf, np.inf]
    with pytest.raises(TypeError, match="None only as bounds"):
        ga.minimize(lambda x, pair: x[0], [(0, 1)], rates)


@pytest.mark.parametrize("start", [[1, 2], np.ones(2), (1, 2, 3)])
def test_a_start_in_the_position_that_scipy_has_for_it_is_not_taken_for_bounds(start):
    with pytest.raises(ValueError, match="looks like a start"):
        ga.fit(partial(decay, c=0), TIMES, Y, start)
    with pytest.raises(ValueError, match="looks like a start"):
        ga.least_squares(lambda p: p - 1, start)


def test_a_point_at_which_the_model_has_no_value_is_named():
    fits = ga.fit(lambda x, a: a / (x - 5), ga.Each([TIMES, TIMES / 2]), Y, rng=1)
    assert fits.success.tolist() == [False, True]
    assert "NaN or infinite at x = 5," in fits.message[0]
