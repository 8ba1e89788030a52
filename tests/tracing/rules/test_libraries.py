"""pandas, special functions and eigenvalues."""

from collections import namedtuple

import numpy as np
import pytest
from scipy import linalg, spatial, special, stats

from gpu_anneal.graph.interpreter import evaluate
from gpu_anneal.tracing import Untraceable, trace
from tests.tracing.support import assert_faithful, box, each

pd = pytest.importorskip("pandas")

RETURNS = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3)), columns=list("abc"))
GAPS = pd.Series([1.0, np.nan, 3.0, 2.0], index=[3, 2, 1, 0])
Pair = namedtuple("Pair", "first second")


def new_columns(x):
    frame = RETURNS.copy()
    frame["model"] = x[0] * frame["a"] + x[1]
    frame["weight"] = 2.0
    if x[2] > 0:
        frame["model"] = np.log(frame.model)
    frame["error"] = frame.weight * (frame.model - frame.b) ** 2
    return frame["error"].sum() / len(frame) + frame[["a", "model"]].mean()["model"]


def drawdown(x):
    wealth = (1 + (RETURNS * x / 10).sum(axis=1)).cumprod()
    return (wealth / wealth.cummax()).min()


@each(
    new_columns,
    drawdown,
    lambda x: np.dot(x, np.dot(RETURNS.cov(), x)) + x @ RETURNS.cov() @ x,
    lambda x: (RETURNS @ x).std() + RETURNS.dot(x).var() + RETURNS.mul(x).sum()["b"],
    lambda x: (RETURNS.assign(d=RETURNS.a * x[0]).d - pd.Series(np.tile(x, 5))[0]).sum(),
    lambda x: (x - RETURNS).to_numpy(),
    lambda x: (GAPS * x[0]).iloc[1:].std() + (GAPS * x[1]).iloc[0],
    lambda x: (GAPS * x[0]).astype(float).sum() + (GAPS * x[1]).cumsum().mean(),
    lambda x: stats.norm.ppf(x / 3 + 0.5, x[0], 2) + stats.lognorm(0.5).ppf(x / 5 + 0.5),
    lambda x: stats.weibull_min.logsf(x, 1.5) + stats.expon.logsf(x) + stats.lognorm.logsf(x, 2),
    lambda x: special.j0(15 * x) + special.j1(15 * x),
    lambda x: linalg.eigvalsh(np.outer(x, x) + np.diag(x)),
    lambda x: np.linalg.eigvalsh(x[0] * np.eye(2) + x[1] * np.eye(2)[::-1]),
    lambda x: np.linalg.eigvalsh(np.sin(np.arange(128).reshape(2, 8, 8) ** 2 + x[0]), "U"),
    lambda x: np.poly1d(x).deriv()(np.arange(3)) + Pair._make(x[:2]).second,
    lambda x: np.asarray_chkfinite(x) + np.round(x[x > 0], 1).sum(),
    lambda x: ((RETURNS.values * x)[RETURNS.values @ x > 0] - x).sum(),
)
def test_it_traces(func):
    assert_faithful(func, *box(3))


@each(
    lambda x: spatial.distance_matrix(x[None], RETURNS.values, p=1),
    lambda x: linalg.toeplitz(x + 1j * x**2).imag,
    lambda x: np.cumprod(np.exp(1j * x[0] * RETURNS.values[:, 0])).real,
    lambda x: np.nan_to_num(np.log(x) + 1j).imag,
    lambda x: stats.t.logpdf(x[0], 10 ** (12 + x[1])),
    lambda x: special.betaln(x[0], np.array([2.0, 900.0, 1100.0, 1e15]) * np.exp(x[1])),
    lambda x: x[np.maximum.accumulate(x > 0)].sum() + x[np.fmin(x > 0, abs(x < 1))].sum(),
    lambda x: (
        x[np.max([x > 1, x < 0], 0, initial=False)].sum() + x[np.clip(x > 0, False, True)].sum()
    ),
)
def test_options_and_types_keep_their_meaning(func):
    assert_faithful(func, *box(3))


def test_the_users_frame_gets_no_stand_in():
    def func(x, frame):
        frame["model"] = x[0] * frame["a"]
        return frame["model"].sum()

    assert_faithful(func, *box(1), (frame := RETURNS.copy(),))
    assert frame["model"].dtype == float


@each(
    lambda x: (GAPS.fillna(0) * x[0]).dot(GAPS.fillna(0).sort_index()),
    lambda x: (RETURNS * (x * RETURNS.mean()[::-1])).sum().sum(),
)
def test_labels_that_pandas_would_align_are_refused(func):
    with pytest.raises(Untraceable, match="different indexes"):
        trace(func, *box(3))


def test_the_normal_quantile_is_good_to_rounding():
    points = np.r_[-1, 0, 1, 2, np.logspace(-300, -1), np.linspace(0, 1, 101)]
    traced = trace(lambda x: special.ndtri(x[0]), *box(1, 0, 1))
    (found,) = evaluate([traced.value], {traced.point: points[None]})
    np.testing.assert_allclose(found, special.ndtri(points), rtol=1e-14, atol=3e-15)
