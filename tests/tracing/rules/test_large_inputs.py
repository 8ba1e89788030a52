"""Rules whose plain translation would be quadratic need memory in proportion to their data."""

import tracemalloc

import numpy as np
import pytest
from scipy import interpolate, signal

from gpu_anneal.graph.cost import walk
from gpu_anneal.graph.gradient import gradient
from gpu_anneal.graph.interpreter import evaluate
from gpu_anneal.tracing import Untraceable, trace
from gpu_anneal.tracing.rules import blocking, splines
from gpu_anneal.tracing.verification import Verifier
from tests.support import evaluate_on
from tests.tracing.support import assert_faithful, box, each, points_in

T = np.linspace(0, 1, 10_000)
SHORT = T[:61] * 100
KNOTS = np.sort(np.random.default_rng(0).uniform(0, 1, 23))
WHERE = np.linspace(-0.1, 1.1, 30)
INSIDE = np.linspace(KNOTS[0], KNOTS[-1], 30)


def wave(x, t=T):
    return np.sin(x[0] * t) + x[1]


def convolves(x):
    return np.convolve(wave(x), np.exp(-x[1] * T))


@each(
    convolves,
    lambda x: interpolate.CubicSpline(T, wave(x))(T**2),
    lambda x: interpolate.interp1d(T, wave(x))(T**2),
    lambda x: np.polyfit(T, wave(x), 3),
    lambda x: signal.lfilter(wave(x), [1, -0.5], wave(x)),
    lambda x: np.lib.stride_tricks.sliding_window_view(wave(x), 5000).max(-1),
    lambda x: np.outer(wave(x, T[:200]), T[:200]) @ np.outer(T[:200], wave(x, T[:200])),
    lambda x: np.cumsum(wave(x)) + np.interp(T * x[0], T, wave(x)) + np.searchsorted(T, wave(x)),
)
def test_no_array_of_the_value_or_the_gradient_is_quadratic(func, monkeypatch):
    monkeypatch.setattr(Verifier, "verify", lambda *_: None)
    tracemalloc.start()
    try:
        traced = trace(func, *box(2), scalar=False)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    total = (traced.value * traced.value).sum()
    assert max(node.size for node, _ in walk([total, gradient(total, traced.point)])) < 200_000
    assert peak < 50e6


@pytest.fixture
def _small_thresholds(monkeypatch):
    monkeypatch.setattr(blocking, "_LARGEST_UNSPLIT", 100)
    monkeypatch.setattr(blocking, "_LARGEST_EXPANSION", 2)
    monkeypatch.setattr(blocking, "_SMALLEST_BLOCK", 1)
    monkeypatch.setattr(splines, "_MAX_DENSE_KNOTS", 4)


@pytest.mark.usefixtures("_small_thresholds")
@each(
    lambda x: np.convolve(wave(x, SHORT), np.exp(x[1] * SHORT[:40])),
    lambda x: np.convolve(wave(x, SHORT[:40]), np.exp(x[1] * SHORT), "same"),
    lambda x: np.outer(wave(x, SHORT[:11]), SHORT[:30]) @ wave(x, T[:510].reshape(30, 17) * 9),
    lambda x: np.hypot(wave(x, SHORT)[:, None], np.exp(x[1] * SHORT)).sum(),
    lambda x: np.maximum(wave(x, SHORT)[::-1, None], SHORT * x[1]).min(0),
    lambda x: np.sort(wave(x, 9 * SHORT)),
    lambda x: signal.lfilter(wave(x, SHORT[:40]), [2, x[1] / 9], [SHORT, wave(x, SHORT)]),
    lambda x: signal.lfilter(wave(x, SHORT[:40]), 2, SHORT),
    lambda x: interpolate.CubicSpline(KNOTS, wave(x, 3 * KNOTS))(WHERE),
    lambda x: interpolate.CubicSpline(KNOTS, wave(x, 3 * KNOTS), bc_type="natural")(WHERE, 1),
    lambda x: interpolate.CubicSpline(KNOTS, wave(x, 3 * KNOTS), bc_type="clamped")(0.3),
    lambda x: interpolate.make_interp_spline(KNOTS, wave(x, 3 * KNOTS), k=5)(INSIDE),
    lambda x: interpolate.interp1d(KNOTS[::-1], wave(x, 3 * KNOTS), "quadratic")(INSIDE),
    lambda x: interpolate.interp1d(KNOTS, wave(x, 3 * KNOTS), fill_value="extrapolate")(WHERE),
)
def test_the_forms_for_large_inputs_give_the_same_values_and_slopes(func):
    traced = assert_faithful(func, *box(2), count=6, rtol=1e-8)
    assert any(node.op == "loop" for node, _ in walk([traced.value]))


@pytest.mark.usefixtures("_small_thresholds")
def test_a_long_table_of_steps():
    assert_faithful(
        lambda x: interpolate.interp1d(KNOTS, wave(x, KNOTS), "previous")(INSIDE), *box(2)
    )


@pytest.mark.usefixtures("_small_thresholds")
@pytest.mark.parametrize("backend", ["native", "cuda-host"])
def test_kernels_compute_blocks_and_their_gradient(backend):
    traced = trace(lambda x: np.sum(np.convolve(wave(x, SHORT), wave(x, SHORT)) ** 2), *box(2))
    roots = [traced.value, gradient(traced.value, traced.point)]
    inputs = {traced.point: points_in(*box(2), 3).T}
    lanes = 4 if backend == "cuda-host" else 1
    found = evaluate_on(backend, roots, inputs, lanes=lanes)
    for values, expected in zip(found, evaluate(roots, inputs), strict=True):
        np.testing.assert_allclose(values, expected, rtol=1e-10)


def test_any_other_huge_array_is_refused_before_it_is_built():
    def func(x):
        return np.outer(wave(x), T)[0, 0] if x[0] > 2 else x[0]

    with pytest.raises(Untraceable, match="intermediate array of 100,000,000 elements"):
        trace(func, *box(2))
