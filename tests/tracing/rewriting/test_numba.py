"""Numba's functions are traced through their source, with the meaning that Numba gives it."""

import math

import numpy as np
import pytest

from gpu_anneal.tracing import Untraceable, trace
from tests.tracing.support import assert_faithful, box

numba = pytest.importorskip("numba")

T = np.linspace(0, 3, 12)


@numba.njit
def step(v):
    # In Python these would raise, and the sum of NumPy's booleans would be a boolean.
    return 1 / (1 + math.exp(2000 * v)) + math.exp(math.log(max(v, 0.0))) + ((v > 0) + (v > -1))


@numba.vectorize
def ramp(v, t):
    return v * t if v > t else 0.0


@numba.jit(nopython=True)
def misfit(x, t):
    total = 0.0
    for k in numba.prange(len(t)):
        total += (step(x[0]) * t[k] - ramp(x[1], t[k])) ** 2
    return total


def test_nested_functions_ufuncs_and_prange():
    assert_faithful(misfit, *box(2), (T,))
    assert_faithful(lambda x: ramp(x[0], T) + step(x[1]) + step(0.5), *box(2))


def test_a_division_by_zero_raises_unless_the_error_model_is_numpys():
    def decay(v):
        return math.exp(-1 / np.floor(v) ** 2)

    for model in ("python", "numpy"):
        compiled = numba.njit(error_model=model)(decay)
        assert_faithful(lambda x, f=compiled: f(x[0]), *box(1), slopes=False)


def test_a_global_that_changed_since_compilation_is_refused():
    limit = 1.9999

    @numba.njit
    def walled(v):
        return v if v < limit else 9.0

    walled(0.0)
    limit = 3.0
    with pytest.raises(Untraceable, match=r"compiled when `limit` was 1\.9999"):
        trace(lambda x: walled(x[0]), *box(1))


def test_numbas_own_types_and_lists():
    @numba.njit
    def squares(x):
        found, terms = numba.typed.List(), np.zeros(2, dtype=numba.float64)
        terms[0] = x[0]
        found.append(terms.sum() ** 2)
        return found[0]

    assert_faithful(squares, *box(1))


def test_a_signature_that_casts_nothing():
    times = numba.njit("f8(f8, i8)")(lambda v, n: v * n)
    assert_faithful(lambda x: times(x[0], 2), *box(1))


@pytest.mark.parametrize(
    ("compiler", "source", "cause"),
    [
        (numba.njit("f8(i8)"), lambda v: v, "casts"),
        (numba.njit("i8(f8)"), lambda v: v, "casts"),
        (numba.vectorize(["f4(f4)"]), lambda v: v, "casts"),
        (numba.njit(locals={"v": numba.int64}), lambda v: v, "locals"),
        (numba.njit, lambda v: int(v + 3) ** -1, "negative power"),
    ],
)
def test_other_arithmetic_than_pythons_is_refused_even_in_a_rare_branch(compiler, source, cause):
    compiled = compiler(source)
    with pytest.raises(Untraceable, match=cause):
        trace(lambda x: compiled(x[0]) if x[0] > 1.99999 else x[0], *box(1))


def test_a_ufunc_is_not_taken_for_its_namesake():
    @numba.vectorize(["f8(f8)"], target="parallel")
    def square(v):
        return v * abs(v)

    with pytest.raises(Untraceable, match="compiled function square"):
        trace(lambda x: square(x[0]) if x[0] < -1.99999 else x[0], *box(1))
