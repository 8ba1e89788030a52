"""Calling the function on real numbers: its results and its errors."""

import math
import warnings

import numpy as np
import pytest

from gpu_anneal.tracing import call_objective, trace
from tests.tracing.support import box


@pytest.mark.parametrize(
    ("func", "words"),
    [
        (lambda x: x - 1, r"shape \(2,\).*residuals"),
        (lambda x: None, "None"),
        (lambda x: x[0] + 1j, "complex"),
        (lambda x: "1.0", "'1.0'"),
    ],
)
def test_a_result_that_is_no_number_is_a_type_error(func, words):
    with pytest.raises(TypeError, match=words):
        trace(func, *box(2))


def test_arithmetic_errors_count_as_nan_in_silence():
    functions = [lambda x: math.sqrt(-1), lambda x: 1 / 0, lambda x: np.log(-x)[:1]]
    with warnings.catch_warnings(action="error"):
        assert all(math.isnan(call_objective(func, np.ones(2), ())) for func in functions)


def test_other_errors_reach_the_caller_with_the_point():
    def func(x):
        x[0] = 9
        raise ValueError("expected a calibration")

    point = np.array([0.25])
    with pytest.raises(ValueError, match="calibration") as error:
        call_objective(func, point, ())
    assert "[0.25]" in error.value.__notes__[0]
    assert point[0] == 0.25
