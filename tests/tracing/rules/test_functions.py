"""Each supported function gives the values and slopes of the real one."""

import cmath
import functools
import math
import operator

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, interpolate, linalg, optimize, signal, special, stats
from scipy.spatial import distance
from scipy.spatial.transform import Rotation

from gpu_anneal.tracing.rules.distributions import FAMILIES
from tests.tracing.support import assert_faithful, box, each

T = np.linspace(0.1, 3, 7)
M = np.random.default_rng(0).normal(size=(6, 6))
KNOTS = np.linspace(-1.5, 1.5, 40)

SPLINES = [
    interpolate.CubicSpline(KNOTS, np.sin(3 * KNOTS)),
    interpolate.PchipInterpolator(KNOTS, np.sin(3 * KNOTS), extrapolate=False),
    interpolate.make_interp_spline(KNOTS, np.sin(3 * KNOTS), 2),
    interpolate.interp1d(2 * KNOTS, np.sin(3 * KNOTS)),
    interpolate.interp1d(KNOTS, np.sin(3 * KNOTS), fill_value="extrapolate"),
    interpolate.interp1d(KNOTS, np.sin(3 * KNOTS), "cubic", bounds_error=False, fill_value=(1, 2)),
]


@pytest.mark.parametrize("name", FAMILIES)
def test_distributions(name):
    distribution, family = getattr(stats, name), FAMILIES[name]
    discrete = hasattr(distribution, "pmf")
    methods = ["logpmf", "pmf"] if discrete else ["logpdf", "pdf"]
    methods += [method for method in ("cdf", "sf") if getattr(family, method)]

    def func(x):
        shapes = [4, x[1]] if name == "binom" else x[: distribution.numargs]
        frozen = distribution(*shapes) if discrete else distribution(*shapes, x[2], scale=x[3])
        return [getattr(frozen, method)([-1, 0, 0.3, 1, 2.5, 3, 5]) for method in methods]

    assert_faithful(func, *box(4, -0.3, 1.4), count=12)


def parts(z):
    return np.array([np.real(z), np.imag(z)])


@each(
    lambda x: x[::-2] * x[1:4] + x[[5, 0, 0]] - x[np.arange(6) % 2 == 0],
    lambda x: x.reshape(2, 3).T[1:, None, ::-1] * x[-1],
    lambda x: np.stack([x, x**2], axis=1)[np.array([[0], [4]]), [1, 0]],
    lambda x: np.concatenate([[1.0], x[:2], T, [x[0], 2]]),
    lambda x: np.vstack([x, np.roll(x, 2)]) + np.hstack([x[3:], x[:3]]),
    lambda x: np.column_stack([np.tile(x[:2], 3), np.repeat(x[:3], 2)]).ravel("F"),
    lambda x: np.r_[0.0, x[:2], 1:3] + np.append(x[:4], x[5]) + np.insert(x[:4], 1, 7),
    lambda x: np.pad(x, (1, 2)) + np.pad(x, (2, 1), "edge") + np.pad(x, (3, 0), constant_values=2),
    lambda x: np.diag(x[:3]) + np.triu(np.outer(x[:3], x[3:]), 1) + np.diag(x[:2], -1),
    lambda x: np.block([[np.eye(2) * x[0], x[:2, None]], [x[None, 3:]]]),
    lambda x: np.add(*np.meshgrid(x[:2], T)) * np.split(x, 3)[1],
    lambda x: np.diff(x) + np.diff(x, 2, prepend=0.0) + np.gradient(x, T[:6] ** 2)[1:],
    lambda x: np.cumsum(x) + x.cumprod() + np.maximum.accumulate(x),
    lambda x: np.cumsum(np.outer(KNOTS, x), axis=0)[::7] + np.cumprod(1 + KNOTS * x[0] / 9)[-1],
    lambda x: np.where(x > 0, np.sqrt(x), 1) + np.clip(x, -1, x[0]) + x.clip(max=0.5),
    lambda x: np.select([x < -1, x < 1], [x**2, 3], -x) + np.nan_to_num(np.log(x)),
    lambda x: np.piecewise(x, [x < -1, x > 1], [lambda v: v**2, 3.0, np.sin]),
    lambda x: np.sort(x) + x[np.argsort(-x)] + np.sort(x.reshape(2, 3), axis=0).ravel(),
    lambda x: [np.median(x), np.percentile(x, 30), x[np.argmax(x)], T[x.argmin()], np.ptp(x)],
    lambda x: np.polyval(x[:4], T) + np.polyval([1, 2, 3], x[0]),
    lambda x: np.take_along_axis(M * x, np.argsort(M * x, 0), 0) + np.digitize(x, KNOTS),
    lambda x: np.quantile(np.outer(x, T), [0.1, 0.8], axis=0),
    lambda x: np.poly1d(x)(T) + np.poly1d([1, 2])(x[0]) + np.polynomial.legendre.legval(T, x),
    lambda x: np.polynomial.Polynomial([1, 2, 3], domain=(0, 5))(x) + np.unwrap(4 * x),
    lambda x: np.polyfit(T[:6], x, 2) + np.polyfit(x, T[:6], 2),
    lambda x: np.concatenate(np.linalg.lstsq(np.exp(np.outer(T, x[:4])), np.sin(T))[:2]),
    lambda x: np.bincount([0, 2, 2, 0, 3, 2], x) + {0: 3.0, 1: x[1], 5: 0}[int(abs(x[0]))],
    lambda x: np.polynomial.polynomial.polyval(T, x),
    lambda x: np.interp(x, KNOTS, np.sin(KNOTS)) + np.interp(x, [-1, 0, 1], [3, 1, 2], 0, 9),
    lambda x: np.interp(T, np.linspace(0.5, 2.5, 6), x) + np.interp(T, T + x[0], T**2),
    lambda x: np.trapezoid(x, T[:6] ** 2) + np.trapezoid(np.outer(x, T), dx=x[0], axis=0),
    lambda x: np.linspace(x[0], x[1], 5) + np.linspace(0, x[2], 5, endpoint=False),
    lambda x: np.r_[np.convolve(x, T), np.convolve(T, x[:4], "same"), np.convolve(x, T, "valid")],
    lambda x: np.corrcoef(x, T[:6]) + np.cov(x.reshape(2, 3)),
    lambda x: np.apply_along_axis(lambda row: row[:2] * max(row), 0, x.reshape(3, 2)),
    lambda x: np.vectorize(lambda a, b: a * b if a > b else math.cos(a))(x, x[0]),
    lambda x: np.round(x, 1) + np.sinc(x) + np.heaviside(x, 0.5) + np.logaddexp(x, 1) + np.exp2(x),
    lambda x: np.subtract.outer(x, T) + np.add.reduce(x) + np.exp([x[0], x[1]]).sum(),
    lambda x: np.divide(1, x, out=np.zeros_like(x), where=x > 0),
    lambda x: T[:2] - [x[0], x[1]] + M[:2, :2] @ [x[2], 1] + M.dot(x)[:2],
    lambda x: (x > 0) * x + ((x > 0) + (x < 1)) + (x > 0).sum() + ~(x > 1) / 2,
    lambda x: x.astype(int) + np.array([int(x[0]), round(x[1]), math.floor(x[2])]).sum(),
    lambda x: M[int(abs(x[0]) * 2), int(x[1])] + M[:, int(x[2])] + [1, 5][int(x[3] > 0)],
)
def test_array_functions(func):
    assert_faithful(func, *box(6))


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2)])
def test_reductions(axis, keepdims):
    def func(x):
        cube = x.reshape(2, 3, 2)
        reducers = (np.sum, np.mean, np.var, np.std, np.prod, np.min, np.max, np.nanmean)
        results = np.array([reducer(cube, axis=axis, keepdims=keepdims) for reducer in reducers])
        return results * np.arange(results.shape[-1]) + results.ndim

    assert_faithful(func, *box(12))


@each(
    lambda x: [x @ M @ x, *(M @ x), *(x.reshape(2, 3) @ x.reshape(3, 2)).ravel()],
    lambda x: np.einsum("ij,j,jk->ki", M, x, M) + np.einsum("i,j", x, x) + np.einsum("ii", M * x),
    lambda x: np.einsum("...i,...i->...", x.reshape(2, 3), M[:2, :3]),
    lambda x: np.tensordot(np.outer(x, x), M, ([1], [0])) + np.trace(M * x) + np.inner(x, x),
    lambda x: np.cross(x[:3], x[3:]) + np.kron(x[:3], [2]) + np.average(x, weights=T[:6]),
    lambda x: [np.linalg.norm(x, order) for order in (None, 1, 3, np.inf)],
    lambda x: np.linalg.norm(x.reshape(2, 3), axis=1, keepdims=True) + linalg.norm(M * x),
    lambda x: np.linalg.solve(M + np.diag(x), x) + np.linalg.inv(M * x)[0],
    lambda x: np.linalg.solve([[0, x[0]], [x[1], 1]], np.eye(2)),
    lambda x: np.linalg.solve(M[:2, :2] + T[:, None, None] * np.diag(x[:2]), np.ones((7, 2, 1))),
    lambda x: [np.linalg.det(M + x), *np.linalg.slogdet(M + np.diag(x))],
    lambda x: np.linalg.cholesky(np.outer(x, x) + np.eye(6)) + np.linalg.matrix_power(M * x, 3),
    lambda x: np.linalg.solve(M, x) + linalg.cho_solve(linalg.cho_factor(M @ M.T), x),
    lambda x: linalg.cho_solve(linalg.cho_factor(np.triu(np.outer(x, x) + np.eye(6))), M),
    lambda x: linalg.solve_triangular(M + np.diag(x), x) + linalg.cholesky(np.diag(x**2))[0],
    lambda x: linalg.expm(linalg.toeplitz(x[:3]) + 9 * np.triu(M[:3, :3] * x[3:])),
    lambda x: linalg.block_diag(x[:2], x[2:].reshape(2, 2)),
)
def test_linear_algebra(func):
    assert_faithful(func, *box(6), rtol=1e-7)


@each(
    lambda x: parts(x[0] + x[1] / (1 + (1j * T * x[2]) ** x[3]) + 1 / (1j * T * x[4])),
    lambda x: parts([f(x[:3] + 1j * x[3:]) for f in (np.sqrt, np.exp, np.log, np.tanh, np.conj)]),
    lambda x: parts([f(x[:3] + 1j * x[3:]) for f in (np.sin, np.cos, np.tan, np.sinh, np.cosh)]),
    lambda x: np.abs(np.sum(np.exp(1j * x))) + np.angle((x[0] - 2j) ** -3) + np.var(x * 1j + T[:6]),
    lambda x: parts(cmath.exp(complex(x[0], x[1])) * cmath.sqrt(x[2]) + cmath.rect(x[3], x[4])),
    lambda x: parts(np.linalg.solve(M + 1j * np.diag(x), T[:6]) @ (M * 1j)),
    lambda x: parts(np.fft.fft(x)) + np.fft.irfft(np.fft.rfft(x) ** 2),
)
def test_complex_values(func):
    assert_faithful(func, *box(6))


@each(
    lambda x: [f(x) for f in (special.erf, special.erfc, special.gammaln, special.expit)],
    lambda x: [special.gamma(x), special.log_ndtr(25 * x), special.log_expit(900 * x)],
    lambda x: special.xlogy(np.maximum(x, 0), abs(x[0])) + special.huber(0.5, x),
    lambda x: special.logsumexp(900 * x.reshape(2, 3), axis=1) + special.logsumexp(x, b=T[:6]),
    lambda x: special.softmax(x) + special.log_softmax(x),
    lambda x: [distance.pdist(x.reshape(3, 2), name) for name in ("euclidean", "cityblock")],
    lambda x: distance.cdist(x.reshape(3, 2), M[:, :2], "sqeuclidean"),
    lambda x: distance.squareform(distance.pdist(x.reshape(3, 2))),
    lambda x: [stats.norm.pdf(T, x[0], x[1]), stats.norm.logpdf(T, loc=x[2], scale=1 + x[3] ** 2)],
    lambda x: stats.norm.cdf(x) + stats.norm(x[0], 2).sf(x) + stats.norm(1, 2).logcdf(x),
    lambda x: optimize.rosen(x) + integrate.simpson(x, x=T[:6] ** 2),
    lambda x: integrate.cumulative_trapezoid(x, T[:6], initial=0),
    lambda x: [f(x, x[::-1]) for f in (special.kl_div, special.rel_entr, special.pseudo_huber)],
    lambda x: signal.lfilter([x[0], 1], [2, x[1], 0.3], T) + signal.lfilter(x, 1, [T, -T]),
    lambda x: signal.fftconvolve(T, x[:4], "same") + special.exprel(x[0] * (T - T[2])),
    lambda x: [Rotation.from_euler(axes, x[:3]).apply(M[:, :3]) for axes in ("xyz", "ZXZ")],
    lambda x: (Rotation.from_rotvec(x[:3]).inv() * Rotation.from_quat(x[2:])).as_matrix(),
    lambda x: Rotation.from_euler("y", 30, degrees=True).apply(x[:3]),
    lambda x: [spline(x) for spline in SPLINES],
    lambda x: interpolate.CubicSpline(T[:6], x, bc_type="natural")(KNOTS),
    lambda x: stats.multivariate_normal.logpdf(
        M[:, :2], x[:2], np.outer(x[2:4], x[2:4]) + np.eye(2)
    ),
)
def test_scipy(func):
    assert_faithful(func, *box(6))


@each(
    lambda x: [sum(x), min(x), max(x), abs(x[0]), float(x[1]), max(x[0], 0, x[1]), pow(x[2], 2)],
    lambda x: [min(x, key=abs), *sorted(x, reverse=True), *divmod(x[0], x[1]), math.prod(x)],
    lambda x: [any(v > 1.5 for v in x), all(x > -1.5), math.fsum(v * v for v in x)],
    lambda x: [f(x[0] / 2) for f in (math.asin, math.acos, math.atanh, math.sinh, math.lgamma)],
    lambda x: [math.log(2 + x[0], 3), math.hypot(*x), math.dist(x[:3], x[3:]), math.atan2(*x[:2])],
    lambda x: [*map(math.exp, x.tolist()), functools.reduce(max, x), *map(operator.neg, x)],
    lambda x: float(x[0] > 0) + (float(x[1]) > 0) + (float(x[2]) > 0) + isinstance(x[0], float),
    lambda x: np.isscalar(x[0]) + 2 * hasattr(x[0], "__len__") + isinstance(x, np.ndarray) * x[0],
)
def test_python_functions(func):
    assert_faithful(func, *box(6))


def views_share_elements(x):
    grid = np.zeros((3, 4))
    row, column, copy = grid[1], grid[:, 2], grid.copy()
    row[:] = x[:4]
    column *= x[4]
    grid.T[0] += x[5]
    grid.ravel()[-1] = 7
    return np.concatenate([grid.ravel(), row, column, copy[1]])


def the_point_is_changed_in_place(x):
    tail, first, picked = x[1:], x[0], x[[0, 1]]
    x *= 2
    tail[0] = first
    x[1:] = x[:-1]
    picked += 1
    return np.r_[x, tail, picked]


def masks_and_selections(x):
    y = np.empty_like(x)
    positive = x > 0
    y[positive] = np.log(x[positive])
    y[~positive] = T[:6][~positive] * x[0]
    y[y < -1] = -1
    y[x > 1] += 3
    return np.r_[y, np.sum(x[x < 0] ** 2), x[x > -5].mean(), x[positive].max(initial=0)]


def positions_and_rows_are_selected(x):
    rows, totals = x.reshape(3, 2).copy(), np.ones(3)
    upper = rows[:, 0] > 0
    rows[upper] *= x[5]
    x[np.where(x > 1)[0]] = 1
    np.add.at(totals, [0, 0, 2], rows[:, 1])
    peak = rows[upper].max() if upper.any() else 0
    return np.r_[totals, x[np.where(x < 0)].sum(), len(rows[upper]), rows[upper].size, peak]


def integer_arrays_truncate(x):
    counts = np.zeros(3, dtype=int)
    counts[0] = 3 * x[0]
    counts[int(x[1] > 0) + 1] += 2
    return counts * x[2]


def real_arrays_are_taken_over(x):
    residuals = T.copy()
    rows = [residuals[:3], residuals[3:6]]
    residuals -= x[0]
    np.multiply(residuals, x[1], out=residuals)
    square = np.asfortranarray(M[:3, :3])
    np.fill_diagonal(square, x[:3])
    return np.vstack(rows) @ square + sum(rows)


def complex_arrays_are_filled(x):
    z = np.zeros(3, complex)
    z[0] = x[0]
    z[1:] = 1j * x[1:3]
    z.real[2] = x[3]
    return parts(z * z)


@each(
    views_share_elements,
    the_point_is_changed_in_place,
    masks_and_selections,
    positions_and_rows_are_selected,
    integer_arrays_truncate,
    real_arrays_are_taken_over,
    complex_arrays_are_filled,
)
def test_assignment(func):
    assert_faithful(func, *box(6))


def test_data_may_be_lists_integers_and_dicts():
    def func(x, data, counts):
        return np.sum((np.array(data["y"]) - x[0] * counts - x[:1] * data["t"]) ** 2) * data["w"]

    assert_faithful(func, *box(1), ({"t": [1.0, 2.5], "y": (3, 4), "w": 0.5}, np.arange(2)))


def test_pandas_columns_skip_nan_as_pandas_does():
    frame = pd.DataFrame({"t": T, "y": [1, 2, np.nan, 4, 5, 6, 7]}, index=range(7, 0, -1))

    def func(x, frame):
        r = frame["y"] - x[0] * np.exp(x[1] * frame.t)
        picked = [r[1], r[frame.t > 1].abs().sum(), r[r > 0].sum(), r.values[0]]
        return [*picked, np.sum(r**2), r.mean(), r.std(), np.nan_to_num(r.to_numpy().sum())]

    assert_faithful(func, *box(2), (frame,))
