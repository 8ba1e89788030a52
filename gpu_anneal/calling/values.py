"""Calling the user's function on real numbers, at one point."""

from __future__ import annotations

import dis
import math
import reprlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .libraries import is_library

# How `math` words a domain error, before and since Python 3.14, and how `int` words NaN.
_DOMAIN_ERRORS = ("math domain error", "expected a ", "cannot convert float NaN")
_RAISE = dis.opmap["RAISE_VARARGS"]


class OnIntegers:
    """A function over a discrete space. It gets points as integers, which the chains keep real."""

    def __init__(self, func: Callable[..., Any]):
        self.func = func

    def __call__(self, point: np.ndarray, *args: Any) -> Any:
        return self.func(point.astype(np.int64), *args)


def call_objective(func: Callable[..., Any], point: np.ndarray, args: Sequence[Any]) -> float:
    """The value of an objective at one point, with NumPy's warnings silenced.

    Parameters
    ----------
    func : callable
        The objective, called as `func(x, *args)`.
    point : ndarray
        The variables. The function gets a copy, which it may change.
    args : sequence
        Further arguments.

    Returns
    -------
    float
        NaN if the function raises an arithmetic error, such as `math.log(0)` does. Other
        exceptions pass through, with the point in a note.
    """
    with np.errstate(all="ignore"):
        return call_in_loop(func, np.asarray(point, np.float64), args)


def call_in_loop(func: Callable[..., Any], point: np.ndarray, args: Sequence[Any]) -> float:
    """`call_objective` for a hot loop, whose caller passes float64 and silences NumPy itself."""
    try:
        result = func(point.copy(), *args)
    except Exception as error:
        if _means_no_value(error, point):
            return math.nan
        raise
    if isinstance(result, float):
        return float(result)
    values = _real_values(result, "one real number")
    if values.size != 1:
        raise TypeError(
            f"the objective must return one real number, not an array of shape {values.shape}; "
            "if these are residuals, return the sum of their squares"
        )
    return values.item()


def call_vector(func: Callable[..., Any], point: np.ndarray, args: Sequence[Any]) -> np.ndarray:
    """`call_objective` for a function with several values, such as a constraint.

    Returns
    -------
    ndarray
        The values, flattened, or a single NaN if the function raises an arithmetic error.
    """
    with np.errstate(all="ignore"):
        try:
            result = func(np.array(point, np.float64), *args)
        except Exception as error:
            if _means_no_value(error, point):
                return np.array([math.nan])
            raise
        return _real_values(result, "real numbers").ravel()


def _means_no_value(error: Exception, point: np.ndarray) -> bool:
    """Whether an exception is arithmetic. Any other gets the point as a note."""
    if _is_arithmetic(error):
        return True
    error.add_note(f"The function was called with x = {np.asarray(point).tolist()}")
    return False


def _is_arithmetic(error: Exception) -> bool:
    """Whether an exception only says that the function has no value at this point."""
    if isinstance(error, ArithmeticError | np.linalg.LinAlgError):
        return True
    worded_so = type(error) is ValueError and str(error).startswith(_DOMAIN_ERRORS)
    return worded_so and not raised_explicitly(error)


def raised_explicitly(error: BaseException) -> bool:
    """Whether an exception comes from a `raise` statement in the user's code."""
    traceback = error.__traceback__
    while traceback is not None and traceback.tb_next is not None:
        traceback = traceback.tb_next
    if traceback is None or is_library((code := traceback.tb_frame.f_code).co_filename):
        return False
    return code.co_code[traceback.tb_lasti] == _RAISE


def _real_values(result: Any, wanted: str) -> np.ndarray:
    """A function's result as an array of floats. `wanted` words the error if it is not one."""
    try:
        values = np.asarray(result)
        if values.dtype == object and all(hasattr(item, "__float__") for item in values.flat):
            values = values.astype(np.float64)
    except (TypeError, ValueError):
        values = np.asarray(None)
    if values.dtype.kind not in "biuf":
        complex_ = "the complex value " if values.dtype.kind == "c" else ""
        raise TypeError(f"the function must return {wanted}, not {complex_}{reprlib.repr(result)}")
    return values.astype(np.float64)
