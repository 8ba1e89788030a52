"""A graph holds only floats, yet other types are translated exactly or refused.

Verification is switched off here, so nothing depends on a sample finding the difference.
"""

import math

import numpy as np
import pytest
from scipy import signal, stats

from gpu_anneal.graph.interpreter import evaluate
from gpu_anneal.tracing import Untraceable, trace
from gpu_anneal.tracing.verification import Verifier
from tests.tracing.support import assert_faithful, box, each

SINGLE = np.linspace(0.1, 1.3, 5, dtype=np.float32)
BYTES = np.array([3, 100, 200, 250, 7], np.uint8)
COUNTS = np.array([1, 20, 300, 4000, 50_000], np.int32)
FORTRAN = np.asfortranarray(np.arange(6.0).reshape(2, 3))
RATE = 0.1


@pytest.fixture(autouse=True)
def _without_verification(monkeypatch):
    monkeypatch.setattr(Verifier, "verify", lambda *_: None)


def assert_refused(func, words, low=-2.0, high=2.0):
    with pytest.raises(Untraceable, match=words):
        trace(func, *box(3, low, high), scalar=False)


@each(
    lambda x: abs(float(x[0]) ** 0.5),
    lambda x: (float(x[0]) ** (1 / 3) + 1).real,
    lambda x: np.linalg.norm([float(x[0]) ** float(x[1]), 1]),
    lambda x: 1.0 if x[1] * float(x[0]) ** 1.5 > 0 else 2.0,
    lambda x: abs((x[1] if x[0] > 0 else -1.0) ** 0.5),
)
def test_a_power_that_may_be_complex_is_refused_where_that_would_show(func):
    assert_refused(func, "fractional power", low=-1e-9)


@each(
    lambda x: abs(math.sqrt(x[0] ** 2 + 1) ** 1.5 - 2),
    lambda x: abs((1 - math.exp(-(x[0] ** 2))) ** float(x[1] + 3) - 0.5),
    lambda x: abs(max(float(x[0]), 0) ** 1.5 - max(0, float(x[1])) ** 0.7),
    lambda x: abs(v**0.5 - 1) if (v := float(x[0])) > 0 else 0.0,
    lambda x: (float(x[0]) ** 0.5 if x[0] > 0 else 0.0) + abs(x[1]),
    lambda x: abs(x[0] ** 0.5 - float(x[1]) ** 3),
)
def test_other_powers_trace(func):
    assert_faithful(func, *box(3))


def branches_before_a_power(x):
    v = float(x[0])
    if v <= 0:
        return 0.0
    w = float(x[1])
    return abs(v**0.5 - 1) + (abs(w**0.5 - 1) if w > 0 else 0)


def test_a_branch_may_show_that_a_base_is_not_negative():
    assert_faithful(branches_before_a_power, *box(3))


@each(
    lambda x: int(x[0] * 1e6) ** 3 + int(x[1] * 1e6) ** 3 - int(x[2] * 1e6) ** 3,
    lambda x: (int(x[0] * 1e16) + 1) % 2,
    lambda x: int(x[0] * 1e17) - int(x[1] * 1e17),
    lambda x: 3 ** int(abs(x[0]) * 20) % 7,
    lambda x: np.prod((x * 1e7).astype(int)),
    lambda x: np.cumprod(np.tile(x * 10, 9).astype(int)),
    lambda x: COUNTS * int(x[0] * 30_000),
    lambda x: BYTES[int(x[0])] + 10,
    lambda x: np.diff(BYTES[x.astype(int)]),
    lambda x: BYTES - int(abs(x[0]) * 2),
    lambda x: np.where(x[0] > 0, BYTES, 0) * 2,
    lambda x: BYTES[np.arange(5) > x[0]].sum() - 500,
    lambda x: (x * 1e5).astype(np.int32) ** 2,
)
def test_integers_that_may_overflow_are_refused(func):
    assert_refused(func, "integers that may")


@each(
    lambda x: int(x[0] * 1e5) ** 3 + int(x[1] * 1e5) * int(x[2] * 1e5) % 7,
    lambda x: int(1 / x[0]) % 2 + int(1 / x[1]) + 1,
    lambda x: int(x[0] * 50) // (int(x[1] * 3) or 1) * 3,
    lambda x: np.cumsum(np.tile(x * 10, 9).astype(int)) * 2,
    lambda x: COUNTS * int(x[0] * 1000) + BYTES * x[1],
    lambda x: BYTES[int(x[0])] * x[1] + (BYTES[int(x[2])] + 5),
    lambda x: 10 - 2 * math.floor(math.log10(abs(x[0]))),
)
def test_integers_that_stay_in_range_trace(func):
    assert_faithful(func, *box(3), slopes=False)


def test_each_variable_has_its_own_range():
    traced = trace(lambda x: int(x[0]) ** 4 * x[1], [0, -1e30], [1000, 1e30])
    assert evaluate([traced.value], {traced.point: np.array([[3.0], [2.0]])})[0] == 162


def scales_a_choice_in_place(x):
    chosen = np.where(x[0] > 0, SINGLE, SINGLE[::-1])
    chosen *= x[1]
    return chosen


@each(
    lambda x: SINGLE * math.exp(x[0]),
    lambda x: SINGLE[int(x[0])] / 3,
    lambda x: SINGLE[int(x[0])] == 0.1,
    lambda x: np.exp(SINGLE[x[0] < SINGLE]).sum(),
    lambda x: SINGLE[x[0] < SINGLE].mean(),
    lambda x: (SINGLE[0] if x[0] > 0 else SINGLE[1]) * 0.3,
    lambda x: np.maximum(SINGLE, float(x[0])),
    lambda x: np.sqrt(BYTES[int(x[0])]),
    lambda x: np.exp(x > 0),
    lambda x: (x[0] > 0 or np.int64(2)) + SINGLE,
    lambda x: (x > 0) @ SINGLE[:3],
    lambda x: np.diff(SINGLE[x.astype(int)]),
    scales_a_choice_in_place,
)
def test_arithmetic_in_a_narrow_float_is_refused(func):
    assert_refused(func, "arithmetic in float(16|32)")


@each(
    lambda x: np.sum((SINGLE - x[0] * np.exp(-SINGLE * x[1])) ** 2),
    lambda x: SINGLE[int(x[0])] * x[1] + SINGLE[int(x[2])].astype(float) / 3,
    lambda x: np.where(x[0] < SINGLE, SINGLE, 0) * x[1] + np.polyval(x, SINGLE),
    lambda x: np.interp(x, SINGLE, SINGLE**2) + SINGLE[:3] @ x + np.convolve(SINGLE, x)[:3],
    lambda x: SINGLE.astype(float) * math.exp(x[0]),
    lambda x: np.average(x, weights=SINGLE[:3]) + np.einsum("i,j->j", SINGLE, x),
    lambda x: stats.norm.logpdf(SINGLE, x[0], 2) + signal.lfilter(x, 2, SINGLE),
)
def test_float32_data_trace_where_numpy_promotes_them(func):
    assert_faithful(func, *box(3), rtol=1e-13)


def test_an_outside_float_does_not_promote_float32_data():
    assert_faithful(
        lambda x, rate: (SINGLE * rate + (rate >= SINGLE)) * x[0], *box(1), (RATE,), rtol=1e-13
    )


def writes_through_flat(x):
    a = np.outer(x, x + 1).T * 2
    a.flat[::4] = 7
    a.flat[1] += x[0]
    return a


def a_slice_of_flat_is_a_copy(x):
    a = np.outer(x, x)
    a.flat[:2][0] = 7
    return a


def keeps_flat_of_a_real_array(x):
    a = np.zeros((2, 2), int)
    flat = a.flat
    a[0, 0] = 3 * x[0]
    flat[3] = 5
    return a * x[1] + flat[0]


def writes_through_ravel(x):
    a = np.outer(x, x + 1)
    flat = a.ravel()
    flat[1] = 7
    a.T.ravel()[2] = 8
    return a


def changes_a_flattened_temporary(x):
    flat = (np.outer(x, x + 1).T * 2).ravel()
    flat[1] = 7
    return flat


def makes_a_transpose_contiguous(x):
    a = np.outer(x, x + 1)
    np.ascontiguousarray(a.T)[0, 1] = 7
    np.ascontiguousarray(a)[0, 2] = 8
    return a


def reads_windows_of_a_filled_array(x):
    a = np.zeros(4, int)
    windows = np.lib.stride_tricks.sliding_window_view(a, 2)
    a[1] = 3 * x[0]
    return windows * x[1]


@each(
    writes_through_flat,
    a_slice_of_flat_is_a_copy,
    keeps_flat_of_a_real_array,
    writes_through_ravel,
    changes_a_flattened_temporary,
    makes_a_transpose_contiguous,
    reads_windows_of_a_filled_array,
)
def test_a_write_reaches_the_arrays_that_it_reaches_in_numpy(func):
    assert_faithful(func, *box(3))


@each(
    lambda x: np.outer(x, x).T * 2,
    lambda x: (np.outer(x, x).T * 2).T,
    lambda x: FORTRAN * x,
    lambda x: np.array(np.outer(x, x), order="F"),
    lambda x: np.outer(x, x)[:, [2, 0]],
)
@pytest.mark.parametrize("flatten", [np.ravel, lambda a: a.reshape(-1)], ids=["ravel", "reshape"])
def test_a_write_that_hangs_on_the_order_in_memory_is_refused(func, flatten):
    def writes(x):
        a = func(x)
        flatten(a)[1] = 7
        return a

    assert_refused(writes, "may or may not share its memory")


def fills_an_array_of_perhaps_booleans(x):
    a = np.array([x[0] > 0 or 2, x[1] > 0])
    a[1] = 5
    return a * 1.0


@each(
    lambda x: (x[0] > 0 or 2) + (x[1] > 0),
    lambda x: (True if x[0] > 0 else x[1] > 0) + True,
    lambda x: (max(0, x[0]) < 1) + (max(0, x[1]) < 1),
    lambda x: (True if x[0] > 0 else 1) is True,
    lambda x: isinstance(True if x[0] > 0 else 2, bool),
    lambda x: isinstance(max(0.0, x[0]), np.floating),
    lambda x: [True, False][int(x[0])] + [True, True][int(x[1])],
    lambda x: sum((v > 0 and 2) + k for k, v in enumerate(np.tile(x, 40) + np.arange(120) / 99)),
    fills_an_array_of_perhaps_booleans,
)
def test_a_boolean_in_one_arm_stays_a_boolean(func):
    assert_faithful(func, *box(3), slopes=False)


@pytest.mark.parametrize(
    ("func", "point"),
    [
        (lambda x: np.exp(-1 / max(0.0, x[0])), -1.0),
        (lambda x: np.exp(-1 / (2 * max(0, x[0]))), -1.0),
        (lambda x: np.exp(-1 / [0.0, 2.0][int(x[0])]), 0.0),
        (lambda x: 1 / (1 + math.exp(x[0]) ** 2), 400.0),
    ],
)
def test_where_python_raises_the_graph_has_no_value(func, point):
    traced = trace(func, [-2], [500 if point > 2 else 1.5])
    (values,) = evaluate([traced.value], {traced.point: np.array([[1.0, point]])})
    assert np.isnan(values).tolist() == [False, True]


def test_numpys_zero_in_the_other_arm_divides_to_infinity():
    traced = trace(lambda x: np.exp(-1 / max(x[0], 0.0)), *box(1))
    assert evaluate([traced.value], {traced.point: np.array([[0.0]])})[0] == 0
