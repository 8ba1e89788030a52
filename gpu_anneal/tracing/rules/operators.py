"""Rules for Python's operators.

On arrays and NumPy's scalars they are ufuncs. On Python's own numbers they differ: booleans count
as integers, and a division or a power may raise.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpu_anneal.graph.node import Node, apply, where
from gpu_anneal.graph.operations import Op
from gpu_anneal.numerics.complex_numbers import ZERO
from gpu_anneal.tracing.external_float import PYTHON_NUMBERS, ExternalFloat
from gpu_anneal.tracing.recording import ALWAYS, NAN, Errors, current, refuse
from gpu_anneal.tracing.values.complex_powers import note_power
from gpu_anneal.tracing.values.conversion import SEQUENCES, common_dtype, is_frame, lift
from gpu_anneal.tracing.values.narrow_types import range_of
from gpu_anneal.tracing.values.selection import Selection
from gpu_anneal.tracing.values.stand_in import (
    BOOL,
    COMPLEX,
    FLOAT,
    INT,
    RULES,
    StandIn,
    Symbolic,
    as_python_number,
    require_known_booleans,
    rule,
    wrap,
)

from .real_ufuncs import is_finite, is_infinite, is_zero
from .sparse import is_sparse, sparse_operator
from .ufuncs import COMPARISONS, elementwise

_NUMBERS = (StandIn, Selection, int, float, complex, np.generic, np.ndarray, range, *SEQUENCES)
_ARITHMETIC = {f: Op(f.__name__) for f in (np.add, np.subtract, np.multiply, np.divide)}
_FLOAT_SCALARS = frozenset({StandIn, float, np.float64, ExternalFloat})
_DIVISIONS = (np.divide, np.floor_divide, np.remainder)
_POWER_ERRORS = (ZeroDivisionError, OverflowError)


@rule(Symbolic.operate)
def operator(ufunc: np.ufunc, *operands: Any) -> Any:
    """Apply the Python operator that corresponds to `ufunc`."""
    if current().error_model is not None:
        operands = tuple(map(_as_in_numba, operands))
        if ufunc is np.power:
            _require_float_power(*map(lift, operands))
    if all(map(_may_be_python_number, operands)):
        return _on_python_numbers(ufunc, [lift(operand) for operand in operands])
    if ufunc in _ARITHMETIC and _FLOAT_SCALARS.issuperset(map(type, operands)):
        left, right = map(lift, operands)
        if _is_float64(left) and _is_float64(right) and not (left.int_site and right.int_site):
            # A fast path for the commonest operations of a long Python loop.
            return wrap(apply(_ARITHMETIC[ufunc], *left.parts, *right.parts))
    for item in operands:
        if not isinstance(item, _NUMBERS):
            if is_frame(item):
                return frame_operator(ufunc, *operands)
            if is_sparse(item):
                return sparse_operator(ufunc, *operands)
            if not hasattr(item, "__array__"):
                return NotImplemented
    has_list = any(isinstance(item, SEQUENCES) for item in operands)
    if has_list and any(map(_is_python_number, operands)):
        refuse("a list whose length depends on the variables", "make it an array first")
    return elementwise(ufunc, *operands)


def _as_in_numba(value: Any) -> Any:
    """An operand in a Numba function, where NumPy's scalars behave as Python's numbers."""
    if type(value) not in (StandIn, np.float64, np.int64, np.bool_) or lift(value).narrow_type:
        return value
    return as_python_number(lift(value))


def _require_float_power(base: StandIn, exponent: StandIn) -> None:
    """Refuse a negative power of an integer, which Numba rounds to an integer."""
    if base.dtype is INT and exponent.dtype is INT and range_of(exponent.node).low < 0:
        refuse("a negative power of an integer in a Numba function", "make the base a float")


def frame_operator(ufunc: np.ufunc, *operands: Any) -> Any:
    """Apply an operator that has a DataFrame on one side, by the rule in `data_frames`."""
    return RULES[frame_operator](ufunc, *operands)


def _is_float64(value: StandIn) -> bool:
    return value.dtype is FLOAT and value.narrow_type is None and value.bool_site is None


def _is_python_number(value: Any) -> bool:
    """Whether a value is one of Python's own numbers, or stands for one."""
    return value.is_python if isinstance(value, StandIn) else type(value) in PYTHON_NUMBERS


def _may_be_python_number(value: Any) -> bool:
    if isinstance(value, StandIn):
        return value.is_python or value.python_where is not None
    return type(value) in PYTHON_NUMBERS


def _on_python_numbers(ufunc: np.ufunc, values: list[StandIn]) -> StandIn:
    """An operator on values that are Python numbers, at least in some arms of a branch."""
    in_python = ALWAYS
    for value in values:
        if value.python_where is not None:
            in_python &= value.python_where
    if ufunc.__name__.startswith("bitwise"):
        require_known_booleans(values)
    elif ufunc.__name__ not in COMPARISONS:
        if in_python is not ALWAYS:
            require_known_booleans(values)
            if common_dtype(values) is BOOL and not current().decide(in_python):
                return elementwise(ufunc, *values)
        values = [_as_number(value) for value in values]
    result = elementwise(ufunc, *values)
    if result.dtype is not COMPLEX and ufunc in _DIVISIONS:
        fails = is_zero(values[1].node) & in_python
        quotient = checked((ZeroDivisionError,), fails, result.node, result.dtype)
        result = _with_type_of(result, quotient)
    elif result.dtype is not COMPLEX and ufunc is np.power:
        result = _python_power(values[0], values[1], result, in_python)
    result.is_python = in_python is ALWAYS
    result.python_where = None if result.is_python else in_python
    return result


def _as_number(value: StandIn) -> StandIn:
    """A value that is or may be a boolean, as the integer that Python's arithmetic takes it for."""
    if value.dtype is not BOOL and value.bool_site is None:
        return value
    number = wrap(value.node, dtype=INT if value.dtype is BOOL else value.dtype)
    number.is_python, number.python_where = value.is_python, value.python_where
    return _with_type_of(value, number)


def _with_type_of(model: StandIn, value: StandIn) -> StandIn:
    """`value`, after copying to it what is known of the type of `model`."""
    value.int_site = model.int_site
    value.narrow_type, value.narrow_site = model.narrow_type, model.narrow_site
    return value


def _python_power(base: StandIn, exponent: StandIn, result: StandIn, in_python: Node) -> StandIn:
    """`result`, which is `base ** exponent`, with the errors that Python raises."""
    if not current().can_raise(_POWER_ERRORS):
        return result
    note_power(base, exponent, result.node)
    literal = exponent.node.arg if exponent.node.op is Op.CONSTANT else math.nan
    # Every fit has squares, so they are spared the test where they cannot overflow.
    if 0 <= literal <= 1 or (literal == 2 and range_of(result.node).high < math.inf):
        return result
    fails = is_infinite(result.node) & is_finite(base.node) & is_finite(exponent.node) & in_python
    stays_integer = literal >= 0 and result.dtype is INT
    power = checked(_POWER_ERRORS, fails, result.node, INT if stays_integer else FLOAT)
    return _with_type_of(result, power) if literal >= 0 else power


def checked(errors: Errors, condition: Node, node: Node, dtype: np.dtype = FLOAT) -> Any:
    """Wrap `node`, the result of an operation that raises `errors` where `condition` holds.

    The error is recorded, and the returned stand-in is NaN at those points.
    """
    if not current().can_raise(errors):
        return wrap(node, dtype=dtype)
    # Adding, unlike selecting, leaves the derivative as it is.
    node = node + where(condition, NAN, ZERO)
    current().raises(errors, condition, node)
    return wrap(node, dtype=dtype)
