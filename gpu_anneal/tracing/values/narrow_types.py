"""Checks that computing in float64 gives what Python and NumPy compute in other types.

A *narrow* type is one other than bool, int64, float64 and complex128. Arithmetic that NumPy rounds
to a narrow float is refused. So is arithmetic on integers, unless their intervals over the search
box show that they neither overflow nor grow beyond 2**53.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from gpu_anneal.graph.node import Node, constant
from gpu_anneal.graph.operations import Op
from gpu_anneal.tracing.ranges import UNBOUNDED, Interval
from gpu_anneal.tracing.recording import NAN, current, refuse

from .stand_in import BOOL, INT, StandIn, narrow_or_none

# A float64 holds every integer up to here.
_LARGEST_EXACT = 2.0**53
# Adding so little to an integer beyond that errs by no more than rounding does.
_SMALL_TERM = 2.0**31

_TO_WHOLE = (Op.FLOOR, Op.CEIL, Op.RINT, Op.TRUNC)
_DIVISIONS = frozenset({"remainder", "fmod", "floor_divide"})
_PRODUCTS = frozenset({"multiply", "square", "power"})
# Ufuncs whose result is the same in every precision.
_NEVER_ROUND = frozenset(
    {"positive", "negative", "absolute", "fabs", "conjugate", "sign", "copysign", "signbit"}
    | {"maximum", "minimum", "fmax", "fmin", "floor", "ceil", "rint", "trunc"}
    | {"less", "less_equal", "greater", "greater_equal", "equal", "not_equal"}
    | {"isnan", "isinf", "isfinite"}
)


def promoted_type(values: Sequence[StandIn], weak: bool = True) -> np.dtype | None:
    """The narrow type to which NumPy promotes these values, if it is a narrow one.

    With `weak`, Python numbers adapt to the other operands, as they do in ufuncs (NEP 50).
    """
    if all(value.narrow_type is None for value in values) or any(map(_is_double, values)):
        return None
    for value in values:
        current().require_fork(value.narrow_site or value.int_site or value.bool_site)
    operands = [
        value.dtype.type(0).item() if weak and _is_weak(value) else value.narrow_type or value.dtype
        for value in values
    ]
    narrow = narrow_or_none(np.result_type(*operands))
    if narrow is not None and weak:
        for value in filter(_is_weak, values):
            _require_unchanged_by_cast(value, narrow)
    return narrow


def _is_double(value: StandIn) -> bool:
    """Whether a value is sure to be NumPy's float64 or complex128, and no narrow type."""
    is_sure = value.narrow_type is None and value.int_site is None and not _is_weak(value)
    return is_sure and value.dtype.kind in "fc"


def _is_weak(value: StandIn) -> bool:
    return value.python_condition is not None


def _require_unchanged_by_cast(number: StandIn, narrow: np.dtype) -> None:
    """Refuse a Python number that a cast to a narrow type may change."""
    if number.dtype is BOOL:
        return
    for part in number.parts:
        if narrow.kind in "iu":
            require_fits(part, narrow)
        elif part.op is not Op.CONSTANT or not (
            part is NAN or narrow.type(part.arg).item() == part.arg
        ):
            refuse_narrow_floats(narrow)


def ufunc_type(ufunc: np.ufunc, values: Sequence[StandIn], result: StandIn) -> np.dtype | None:
    """The narrow type of a ufunc's result, if any. Refuses one that float64 does not reproduce."""
    if result.dtype is BOOL and not any(map(_is_narrow_float, values)):
        # NumPy compares integers of any types exactly.
        return None
    name, narrow = ufunc.__name__, promoted_type(values)
    if result.dtype.kind in "fc" and name not in _NEVER_ROUND:
        if narrow is not None or all(v.dtype is BOOL and not v.is_python for v in values):
            # Small integers and booleans become small floats: np.exp(True) is a float16.
            operands = [narrow or BOOL] * ufunc.nin
            if narrow := narrow_or_none(ufunc.resolve_dtypes((*operands, None))[-1]):
                refuse_narrow_floats(narrow)
        return None
    if result.dtype is INT:
        _check_integer_ufunc(name, [value.node for value in values], result.node, narrow)
    return None if result.dtype is BOOL else narrow


def _is_narrow_float(value: StandIn) -> bool:
    return value.narrow_type is not None and value.narrow_type.kind in "fc"


def _check_integer_ufunc(
    name: str, operands: list[Node], result: Node, narrow: np.dtype | None
) -> None:
    if (ranges := current().context.ranges) is None:
        return
    if name in _DIVISIONS:
        for operand in operands:
            if not _is_rounded_float(operand):
                require_exact(ranges.of(operand))
        # An integer divisor is never close to zero, which the intervals cannot know.
        largest = ranges.of(operands[0]).magnitude
        if name == "floor_divide" and ranges.of(result).magnitude > largest:
            ranges.declare(result, Interval(-largest, largest))
        if name == "remainder" and (divisor := ranges.of(operands[1])).low > 0:
            ranges.declare(result, Interval(0.0, divisor.high - 1))
    elif narrow is not None or name in _PRODUCTS:
        require_exact(ranges.of(result), narrow)
    elif name in ("add", "subtract") and all(
        ranges.of(operand).magnitude > _SMALL_TERM for operand in reversed(operands)
    ):
        for node in (*operands, result):
            require_exact(ranges.of(node))


def without_negative_zero(integers: Node) -> Node:
    """`integers` with -0.0 as 0.0. Integers have one zero, and dividing by it shows its sign."""
    return 0.0 - (0.0 - integers)


def _is_rounded_float(node: Node) -> bool:
    """Whether a node is `int(v)` or the like of a float, which is exact however large it is."""
    while True:
        if node.op is Op.GATHER or (node.op is Op.ADD and NAN in node.sources[1].sources):
            node = node.sources[0]
        elif node.op is Op.SUBTRACT and node.sources[0] is constant(0.0):
            node = node.sources[1]
        else:
            return node.op in _TO_WHOLE


def range_of(node: Node) -> Interval:
    """An interval that holds a node's values over the search box, apart from NaN."""
    ranges = current().context.ranges
    return UNBOUNDED if ranges is None else ranges.of(node)


def require_fits(node: Node, narrow: np.dtype | None) -> None:
    """Refuse integers that may overflow their type, or that a float64 may not hold."""
    if (ranges := current().context.ranges) is not None:
        require_exact(ranges.of(node), narrow)


def require_storable(node: Node, narrow: np.dtype) -> None:
    """Refuse values that may change when they are assigned into an array of a narrow type."""
    if narrow.kind in "fc":
        refuse_narrow_floats(narrow)
    require_fits(node, narrow)


def require_exact(interval: Interval, narrow: np.dtype | None = None) -> None:
    """Like `require_fits`, for integers that are known to lie in `interval`."""
    if narrow is not None and narrow.kind in "iu":
        limits = np.iinfo(narrow)
        if interval.low < limits.min or interval.high > limits.max:
            refuse(f"integers that may overflow {narrow}", "convert them with .astype(float)")
    if interval.magnitude >= _LARGEST_EXACT:
        refuse("integers that may exceed 2**53", "compute with floats, or narrow the bounds")


def refuse_narrow_floats(narrow: np.dtype) -> NoReturn:
    """Refuse arithmetic that NumPy rounds to a precision other than float64."""
    refuse(f"arithmetic in {narrow}", "convert the data with .astype(float)")
