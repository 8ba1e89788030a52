"""The comparison of a graph with its function."""

import tracemalloc

import numpy as np
import pytest

from gpu_anneal.tracing import Untraceable, trace
from tests.tracing.support import box


def test_a_function_that_tells_stand_ins_apart_fails_verification():
    with pytest.raises(Untraceable, match="faithfully"):
        trace(lambda x: x[0] + 1e-6 * (x.__class__ is np.ndarray), *box(1))


def test_chaos_passes_verification():
    def func(x):
        v = x[0]
        for _ in range(200):
            v = 4 * (v - v**3) / (1 + v)
        return v

    assert trace(func, *box(1, 0.1, 0.9)).value.shape == ()


def test_verification_seeks_out_a_rare_branch():
    def func(x):
        return x[1] + (x.__class__ is np.ndarray if x[0] > 1.97 else 2)

    with pytest.raises(Untraceable, match="faithfully"):
        trace(func, *box(2))


def test_an_index_that_is_rarely_out_of_range_raises():
    with pytest.raises(IndexError):
        trace(lambda x: [1.0, 2.0][int(x[0])] + x[0], *box(1, 0, 2.02))


def test_infinity_stands_for_nan_only_where_it_loses():
    def func(x):
        # NumPy multiplies the zeros too, where the graph leaves out a part that is absent.
        return ((np.exp(x[0] * 1000) + 0j) * 2 * 2).real

    assert trace(func, *box(1, 0, 3), sign=1).value.shape == ()
    with pytest.raises(Untraceable, match="gives nan and its graph inf"):
        trace(func, *box(1, 0, 3), sign=-1)


def test_memory_does_not_grow_with_the_number_of_points():
    data = np.linspace(0, 1, 1_500_000)
    tracemalloc.start()
    try:
        trace(lambda x: np.sum((data - x[0]) * x[1]), *box(2))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 8 * data.nbytes
