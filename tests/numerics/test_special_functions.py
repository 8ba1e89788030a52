"""Special functions against SciPy: over their whole ranges, at their edges, and in use."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from gpu_anneal.graph.gradient import gradient
from gpu_anneal.graph.interpreter import evaluate
from gpu_anneal.graph.jacobian import jacobian
from gpu_anneal.graph.squares import normal_equations
from gpu_anneal.tracing import Untraceable, trace
from tests.support import evaluate_on
from tests.tracing.support import assert_faithful, box, each, graph_size

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

COUNT = 600
RNG = np.random.default_rng(0)
INF, NAN = np.inf, np.nan


def between(low, high):
    return RNG.uniform(low, high, COUNT)


def decades(low, high):
    return 10 ** between(low, high)


def mixed(*samples):
    return np.choose(RNG.integers(len(samples), size=COUNT), samples)


def signed(sample):
    return sample * RNG.choice([-1, 1], COUNT)


def wide():
    return mixed(decades(-20, 20), decades(-3, 3), between(0, 12))


class Range(NamedTuple):
    """A function with samples of its arguments. Errors are relative to at least `floor`."""

    function: Callable
    samples: list
    floor: Callable = lambda *_: 0.0
    low: float = -1.0


def of_complex(function):
    return lambda x, y: function(x + 1j * y)


def waves(function, order, power=0.5):
    samples = mixed(decades(-6, 3), between(-3, 20), between(0, 2 * abs(order) + 1))
    return Range(partial(function, order), [samples], lambda x: (abs(x) > order) / abs(x) ** power)


def around_the_mean():
    a, b = decades(0, 5), decades(0, 5)
    return [a, b, (a + between(-4, 4) * np.sqrt(a * b / (a + b))) / (a + b)]


PLANE = [signed(decades(-4, 1.2)), signed(decades(-4, 1.2))]
NEAR_BRANCH = [mixed(signed(wide()), between(-4, 4), between(-0.8, 0.3)) for _ in range(2)]
ORDERS = mixed(between(-5, 5), decades(-8, 2), np.rint(between(-9, 9)))
SHAPES = mixed(decades(-9, 2.5), between(0, 12))
LARGE = decades(2, 5)
RANGES = {
    "wofz": Range(of_complex(special.wofz), [signed(wide()), mixed(wide(), between(-9, 0))]),
    "wofz.real": Range(lambda x, y: special.wofz(x + 1j * y).real, [signed(wide()), wide()]),
    "voigt_profile": Range(special.voigt_profile, [signed(wide()), decades(-5, 3), wide()]),
    "real lambertw": Range(special.lambertw, [mixed(decades(-300, 300), between(-0.36, 3))], low=0),
    "gammainc of large shapes": Range(
        special.gammainc, [LARGE, LARGE + between(-4, 4) * LARGE**0.5]
    ),
    "betainc of large shapes": Range(special.betainc, around_the_mean()),
    "stdtr": Range(special.stdtr, [mixed(decades(-1, 3), decades(0, 30)), signed(decades(-2, 1))]),
    "i0 of NumPy": Range(np.i0, [signed(wide())]),
}
for name in ("erfcx", "erfi", "dawsn", "exp1", "expi"):
    RANGES[name] = Range(getattr(special, name), [signed(wide())])
for name in ("i0", "i1", "i0e", "i1e", "k0", "k1", "k0e", "k1e"):
    RANGES[name] = Range(getattr(special, name), [signed(wide())])
for name in ("erf", "erfc", "erfcx", "erfi", "dawsn"):
    RANGES[f"complex {name}"] = Range(of_complex(getattr(special, name)), PLANE)
for k in (0, -1, 1, 3):
    RANGES[f"lambertw {k}"] = Range(partial(special.lambertw, k=k), NEAR_BRANCH[:1])
    RANGES[f"complex lambertw {k}"] = Range(of_complex(partial(special.lambertw, k=k)), NEAR_BRANCH)
for order in (0, 1, 0.3, 8, 21.5, -3, -1.3):
    RANGES |= {f"{f.__name__} {order}": waves(f, order) for f in (special.jv, special.yv)}
for order in (0, 1, 12):
    RANGES[f"spherical_jn {order}"] = waves(special.spherical_jn, order, 1)
    RANGES[f"spherical_yn {order}"] = waves(special.spherical_yn, order, 1)
for name in ("iv", "ive", "kv", "kve"):
    RANGES[name] = Range(getattr(special, name), [ORDERS, mixed(decades(-12, 6), between(-3, 40))])
for name in ("gammainc", "gammaincc"):
    RANGES[name] = Range(getattr(special, name), [SHAPES, mixed(wide(), SHAPES * between(0, 3))])
for name in ("betainc", "betaincc"):
    shares = mixed(between(0, 1), decades(-20, 0), 1 - decades(-6, 0))
    shapes = [mixed(decades(-2, 2.5), decades(-12, 1)) for _ in range(2)]
    RANGES[name] = Range(getattr(special, name), [*shapes, shares])


def traced_parts(function, size, low=-1.0):
    """The graph of a function's real and imaginary parts."""

    def parts(x):
        value = function(*x)
        return np.array([np.real(value), np.imag(value)])

    return trace(parts, *box(size, low, 2.0), scalar=False)


@cache
def traced_range(name):
    return traced_parts(RANGES[name].function, len(RANGES[name].samples), RANGES[name].low)


@pytest.mark.parametrize(
    ("dtype", "error", "extreme"), [("float64", 2e-12, 1e280), ("float32", 5e-4, 1e30)]
)
@pytest.mark.parametrize("name", RANGES)
def test_values_are_those_of_scipy(name, dtype, error, extreme):
    row, traced = RANGES[name], traced_range(name)
    points = np.array(row.samples).astype(dtype).astype(float)
    ((real, imag),) = evaluate_on("numpy", [traced.value], {traced.point: points}, dtype)
    found, expected = real + 1j * imag.astype(float), row.function(*points)
    allowed = error * np.maximum(abs(expected), row.floor(*points)) + 1 / extreme
    overflows = (abs(expected) > extreme) & ~(abs(found) < extreme)
    agrees = (abs(found - expected) <= allowed) | overflows | np.isnan(found) & np.isnan(expected)
    assert agrees.all(), points[:, ~agrees].T


@pytest.mark.parametrize("name", RANGES)
def test_slopes_are_those_of_scipy(name):
    row, traced = RANGES[name], traced_range(name)
    points = np.array(row.samples)
    points = points[:, ((abs(points) > 1e-3) & (abs(points) < 1e5)).all(axis=0)]
    columns = evaluate(jacobian(traced.value, traced.point), {traced.point: points})
    value = row.function(*points)
    for k, (real, imag) in enumerate(columns):
        step = np.zeros_like(points)
        step[k] = 2.0 ** np.floor(np.log2(1e-7 * np.minimum(abs(points[k]), 100)))
        change = (row.function(*(points + step)) - row.function(*(points - step))) / 2
        allowed = 1e-4 * abs(change) + 1e-12 * np.maximum(abs(value), row.floor(*points))
        bend = row.function(*(points + step)) - value - change
        is_smooth = (abs(value) > 1e-200) & (abs(value) < 1e200)
        is_smooth &= abs(bend) < 1e-3 * abs(change) + 1e-12 * abs(value)
        assert is_smooth.sum() > 50
        agrees = abs((real + 1j * imag) * step[k] - change) <= allowed
        assert agrees[is_smooth].all(), points[:, is_smooth & ~agrees].T


LINE = [[0.0], [INF], [-INF], [NAN], [-1.0], [1e-300], [800.0]]
OF_ONE = "j0 j1 y0 y1 i0 i1 i0e i1e k0 k1 k0e k1e erfcx erfi dawsn exp1 expi wofz"
BY_ORDER = [(order, x) for order in (0, 2, 2.5, -3, NAN) for x in (0, NAN, -1)] + [(2, 1e10)]
GAMMA_EDGES = [(1, 0), (0.5, 0), (1, INF), (INF, 1), (-1, 1), (1, -1), (NAN, 0), (2, NAN), (0, 1)]
BETA_EDGES = [
    (2, 3, 0),
    (0.5, 0.5, 1),
    (1e-5, 2, 0),
    (2, 3, 2),
    (2, 3, -1),
    (-1, 1, 0.5),
    (NAN, 1, 0),
    (1, 1, NAN),
]
EDGES = {
    **{name: (getattr(special, name), LINE) for name in OF_ONE.split()},
    **{name: (getattr(special, name), BY_ORDER) for name in ("iv", "ive", "kv", "kve")},
    **{name: (getattr(special, name), GAMMA_EDGES) for name in ("gammainc", "gammaincc")},
    **{name: (getattr(special, name), BETA_EDGES) for name in ("betainc", "betaincc")},
    **{f"lambertw {k}": (partial(special.lambertw, k=k), [*LINE, [-0.2]]) for k in (0, -1, 2)},
    **{f"jv {order}": (partial(special.jv, order), LINE) for order in (2, 2.5, 12, -1.3)},
    **{f"yv {order}": (partial(special.yv, order), LINE) for order in (2, 2.5, 12)},
    "spherical_jn": (partial(special.spherical_jn, 0), LINE),
    "stdtr": (special.stdtr, [(INF, 1), (0, 1), (3, 0), (3, INF), (3, -INF), (NAN, 1), (3, NAN)]),
    "voigt_profile": (
        special.voigt_profile,
        [(0, 0, 0), (1, 0, 0), (1, 0, 2), (9, 1, 0), (1, -1, 1), (1, 1, -1), (INF, 1, 1)],
    ),
}


@pytest.mark.parametrize("name", EDGES)
def test_edges_are_those_of_scipy_and_have_finite_slopes(name):
    function, points = EDGES[name][0], np.array(EDGES[name][1], float).T
    traced = traced_parts(function, len(points))
    roots = [traced.value[0], gradient(traced.value[0], traced.point)]
    found, slopes = evaluate(roots, {traced.point: points})
    np.testing.assert_allclose(found, np.real(function(*points)), rtol=1e-12, atol=1e-290)
    assert np.isfinite(slopes[:, np.isfinite(found)]).all()


@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (special.j1, 0.5),
        (special.i1, 0.5),
        (partial(special.iv, np.float64(-1)), 0.5),
        (partial(special.spherical_jn, 1), 1 / 3),
        (partial(special.gammainc, 1), 1),
        (partial(special.betainc, 1, 3), 3),
        (partial(special.stdtr, 1), 1 / np.pi),
        (lambda x: special.lambertw(x).real, 1),
    ],
)
def test_slopes_at_zero(function, slope):
    traced = trace(lambda x: function(x[0]), *box(1, 0, 1))
    (found,) = evaluate([gradient(traced.value, traced.point)], {traced.point: np.zeros((1, 1))})
    assert found.item() == pytest.approx(slope)


T = np.linspace(0, 8, 9)
COUNTS = np.array([-1, 0, 0.5, 1, 4, 9, 10, 11, INF])


@pytest.mark.parametrize("method", ["cdf", "sf", "logcdf", "logsf"])
@each(
    lambda x: (stats.gamma(x[0], 0.5, x[1]), T),
    lambda x: (stats.chi2(3 * x[0], scale=x[1]), T),
    lambda x: (stats.beta(x[0], x[1], loc=0.5, scale=7), T),
    lambda x: (stats.t(4 * x[0], x[1]), T),
    lambda x: (stats.poisson(x[0] + x[1], loc=1), COUNTS),
    lambda x: (stats.binom(10, x[0] * x[1] / 4), COUNTS),
    lambda x: (stats.nbinom(x[0], x[1] / 2), COUNTS),
)
def test_tails_of_distributions(func, method):
    def tail(x):
        distribution, values = func(x)
        found = getattr(distribution, method)(values)
        return np.where(found == -INF, -99, found - 2)

    assert_faithful(tail, *box(2, 0.5, 2), count=4)


@each(
    lambda x: special.jn(np.arange(-3, 12)[:, None], x[0] * T).ravel(),
    lambda x: special.yn([0, 1, 4], x[0] + 1) + special.kn([0, 1, 4], x[1]),
    lambda x: special.jv([-0.5, 0.5, 10.5], 5 * x[0]) + special.yv(np.float64(1), x[1]),
    lambda x: special.spherical_jn(np.arange(5), 3 * x[0], derivative=True),
    lambda x: special.spherical_yn(0, x, True) + special.spherical_jn(n=2, z=x),
    lambda x: special.chdtr(x[0], T) + 2 * special.chdtrc(3, x[1] * T),
    lambda x: special.pdtr(T / 2, x[0]) + 2 * special.pdtrc(T, x[1]),
    lambda x: special.lambertw((T * x[0])[x[1] < T]).real.sum() + np.i0(x),
    lambda x: np.real_if_close(special.lambertw(x)) + float(special.lambertw(x[0]).real),
    lambda x: np.isreal(special.lambertw(x - 1.5, -1)) + x,
    lambda x: np.abs(special.lambertw(pd.Series(T) * x[0])).sum(),
)
def test_ways_to_call_them(func):
    assert_faithful(func, *box(2, 0.5, 2), count=6)


@each(
    lambda x: special.jv(x[0], 2.0),
    lambda x: special.jv([0, 0.5], x[0]).sum(),
    lambda x: special.jv(1e6, x[0]),
    lambda x: special.yv(1 + 1e-9, x[0]),
    lambda x: abs(special.kv(1, 1j * x[0])),
    lambda x: abs(special.spherical_jn(1, 1j * x[0])),
    lambda x: special.spherical_jn(int(3 * x[0]), 2.0),
    lambda x: abs(special.lambertw(x[0], [0, 1])).sum(),
    lambda x: abs(np.real_if_close(special.lambertw(-x[0]))),
    lambda x: abs(special.lambertw(x[0], tol=0.1)),
)
def test_what_would_be_inexact_is_refused(func):
    with pytest.raises(Untraceable, match=r"Bessel|complex numbers|lambertw|real_if_close"):
        trace(func, *box(1, 0.5, 2))


def test_their_cases_are_not_kinks_of_a_fit():
    def squares(x):
        model = special.voigt_profile(T, *x) + special.j0(x[0] * T) + special.kv(x[0], T + x[1])
        return np.sum((model + special.gammainc(x[0], x[1] * T) - T) ** 2)

    traced = trace(squares, *box(2, 0.5, 2))
    assert normal_equations(traced.value, traced.point) is not None


@each(
    lambda x, t: special.voigt_profile(t, x[0], x[1]),
    lambda x, t: special.gammainc(x[0], x[1] * t),
    lambda x, t: special.iv(x[0], x[1] * t),
    lambda x, t: special.lambertw(x[0] * t - x[1]).real,
)
def test_a_python_loop_over_them_is_rolled(func):
    def size(count):
        times = np.linspace(1, 2, count)
        return graph_size(trace(lambda x: sum(func(x, t) for t in times), *box(2, 0.5, 2)).value)

    assert size(40) < 1.5 * size(10)
