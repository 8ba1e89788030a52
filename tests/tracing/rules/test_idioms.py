"""`np.bincount`, `dtype=` in reductions, and splines with several values at each knot."""

import numpy as np
import pytest
from scipy import interpolate

from gpu_anneal.tracing import Untraceable, trace
from gpu_anneal.tracing.rules import splines
from tests.tracing.support import assert_faithful, box, each

T = np.linspace(-1.5, 1.5, 9)
TABLE = np.sin(np.outer(T, [1.0, 2.0, 3.0]))
LOOP = np.c_[np.cos(np.pi * T / 1.5), T**2]


def nearest(x):
    return np.argmin(abs(T[:, None] - x), axis=1)


@each(
    lambda x: np.bincount([0, 2, 2, 0], weights=x, minlength=5),
    lambda x: np.bincount(nearest(x), minlength=4) ** 2,
    lambda x: np.bincount(nearest(x), T * x[0], 4),
    lambda x: np.bincount((10 * abs(x)).astype(int), x**2, minlength=21),
    lambda x: np.bincount(nearest(x), weights=-abs(T * x[1])).mean(),
    lambda x: np.bincount(x > 0, x, minlength=2),
    lambda x: np.bincount((x + 2).astype(int)[x > -1], x[x > -1], minlength=5),
    lambda x: np.bincount(np.floor(T * x[0]).astype(int) % 3, minlength=3),
    lambda x: [np.sum(x, None, int), x.sum(dtype=bool), np.prod(x, dtype=np.float64)],
    lambda x: [np.mean(x > 0, dtype=float), x.var(dtype=float), np.nanstd(x, 0, np.float64)],
    lambda x: [np.cumsum(x, dtype=int), np.cumsum(x > 0, dtype=bool), x.cumprod(0, float)],
    lambda x: np.add.accumulate(x > 0, dtype=np.int32) + np.add.reduce(x, dtype=complex).real,
    lambda x: np.add(x > 0, x > -1, dtype=float) + np.exp(x[x > 0], dtype=float).sum(),
    lambda x: [np.std(x, 0, None, None, 1), np.add.reduce(x, 0, int), x.sum(out=None)],
    lambda x: [np.mean(x, where=T[:4] < -1), np.var(x, where=T[:4] > -1.4, dtype=float)],
    lambda x: [np.trace(np.outer(x, x), dtype=int), np.einsum("i,i", x > 0, x > -1, dtype=float)],
    lambda x: np.nancumsum(np.where(x > 1, np.nan, x), dtype=float),
)
def test_it_traces(func):
    assert_faithful(func, *box(4))


@pytest.mark.parametrize(
    ("func", "cause"),
    [
        (lambda x: np.bincount(abs(1 / x).astype(int)).max(), "no limit"),
        (lambda x: np.bincount(nearest(x))[0], "length depends"),
        (lambda x: x.mean(dtype=np.float32), "float32"),
        (lambda x: x.mean(dtype=int), "mean"),
        (lambda x: x.sum(out=np.zeros(())), "out="),
    ],
)
def test_it_is_refused(func, cause):
    with pytest.raises(Untraceable, match=cause):
        trace(func, *box(4))


@pytest.mark.parametrize(
    "spline",
    [
        interpolate.CubicSpline(T, TABLE),
        interpolate.CubicSpline(T, TABLE.T, axis=1, extrapolate=False),
        interpolate.CubicSpline(T, LOOP, bc_type="periodic"),
        interpolate.PchipInterpolator(T, TABLE[:, :, None] * [1, 2]),
        interpolate.make_interp_spline(T, TABLE.T, 2, axis=1),
        interpolate.make_interp_spline(T, LOOP, bc_type="periodic"),
        interpolate.interp1d(2 * T, TABLE.T),
        interpolate.interp1d(T, TABLE, "cubic", 0, bounds_error=False, fill_value=([1, 2, 3], 0)),
    ],
)
def test_a_known_spline_with_vector_values(spline):
    assert_faithful(lambda x: spline(x.reshape(2, 2)).ravel() + spline(x[0]).sum(), *box(4))


@pytest.mark.parametrize("dense_knots", [4, 128])
@each(
    lambda x: interpolate.CubicSpline(T, np.sin(np.outer(T, x)), bc_type="natural")(T**2, 1),
    lambda x: interpolate.CubicSpline(T, np.exp(np.outer(x, T)), axis=1)(TABLE),
    lambda x: interpolate.interp1d(T, np.sin(np.outer(x, T)))(0.3),
    lambda x: interpolate.make_interp_spline(T, np.exp(np.outer(T, x)), 2)(T[:4] / 2),
    lambda x: interpolate.interp1d(
        T, np.exp(T * x[0]), 3, bounds_error=False, fill_value=(x[1], 0)
    )(2 * T),
    lambda x: np.nan_to_num(interpolate.interp1d(T, T * x[0], bounds_error=False)(2 * T)),
)
def test_a_spline_through_vectors_of_the_variables(func, dense_knots, monkeypatch):
    monkeypatch.setattr(splines, "_MAX_DENSE_KNOTS", dense_knots)
    assert_faithful(func, *box(2))


def test_a_spline_whose_values_and_points_both_vary():
    assert_faithful(lambda x: interpolate.CubicSpline(T, TABLE * x[:3])(x[2:], nu=1), *box(4))


KNOTS = np.r_[[-2.0] * 3, -2, 2, [2.0] * 3]
CURVE = interpolate.splprep(TABLE.T, s=0)[0]
BOUNDED = interpolate.interp1d(T, TABLE[:, 0])
FITPACK = [interpolate.UnivariateSpline(T, T**4, s=0, ext=ext) for ext in (0, 1, 3)]


@each(
    lambda x: interpolate.CubicSpline(T, TABLE * x[:3]).derivative(2)(x[3], extrapolate=True),
    lambda x: interpolate.CubicSpline(T, TABLE * x[:3]).antiderivative()(T),
    lambda x: interpolate.CubicSpline(T, TABLE * x[:3]).integrate(-1, x[3]),
    lambda x: interpolate.CubicSpline(T[:5], [*x, x[0]], bc_type="periodic")(T),
    lambda x: interpolate.CubicSpline(T[:4], x, bc_type=("natural", "clamped"))(T),
    lambda x: interpolate.BSpline(KNOTS, np.outer(x, [1, 2]), 3)(T + x[0]),
    lambda x: interpolate.BSpline(KNOTS, T[:4] ** 2, 3).integrate(x[0], x[1]),
    lambda x: interpolate.splev(T, (KNOTS, x, 3), der=1),
    lambda x: np.array(interpolate.splev(x / 4 + 0.5, CURVE)),
    lambda x: [spline(x) for spline in FITPACK],
    lambda x: BOUNDED(x[abs(x) < 1.5]).sum(),
)
def test_other_uses_of_splines(func):
    assert_faithful(func, *box(4))
