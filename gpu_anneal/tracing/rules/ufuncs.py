"""Elementwise operations: ufuncs, Python's operators and `np.where`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpu_anneal.graph.node import Node, apply, where
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.shapes import broadcast
from gpu_anneal.tracing.errors import USE_ARRAYS
from gpu_anneal.tracing.external_float import PYTHON_NUMBERS, ExternalFloat
from gpu_anneal.tracing.recording import NAN, Errors, current, refuse
from gpu_anneal.tracing.values.conversion import (
    SEQUENCES,
    as_array,
    common_dtype,
    is_frame,
    lift,
    parts_as,
    writable,
)
from gpu_anneal.tracing.values.selection import Selection, any_selection, on_selections
from gpu_anneal.tracing.values.stand_in import (
    BOOL,
    COMPLEX,
    FLOAT,
    INT,
    RULES,
    Array,
    StandIn,
    Symbolic,
    apply_rule,
    common_int_site,
    rule,
    wrap,
)

from .complex_ufuncs import COMPLEX_RULES, ZERO, Complex
from .real_ufuncs import (
    KEEP_INTEGERS,
    LOGICAL_RULES,
    ON_BOOLEANS,
    REAL_RULES,
    is_finite,
    is_infinite,
    is_zero,
)

_NUMBERS = (StandIn, Selection, int, float, complex, np.generic, np.ndarray, range, *SEQUENCES)
_ARITHMETIC = {f: f.__name__ for f in (np.add, np.subtract, np.multiply, np.divide)}
_FLOAT_SCALARS = frozenset({StandIn, float, np.float64, ExternalFloat})
_DIVISIONS = (np.divide, np.floor_divide, np.remainder)
_POWER_ERRORS = (ZeroDivisionError, OverflowError)


def elementwise(ufunc: np.ufunc, *operands: Any) -> Any:
    if any_selection(operands):
        return on_selections(lambda *whole: elementwise(ufunc, *whole), operands)
    values = [lift(operand) for operand in operands]
    name, dtype = ufunc.__name__, common_dtype(values)
    if dtype is BOOL:
        name = ON_BOOLEANS.get(name, name)
    if name in LOGICAL_RULES:
        result = wrap(LOGICAL_RULES[name](*(value.truth for value in values)))
    elif dtype is COMPLEX:
        result = _on_complex(name, values)
    elif name in REAL_RULES:
        whole = dtype is not FLOAT and name in KEEP_INTEGERS
        node = REAL_RULES[name](*(value.node for value in values))
        if whole and ufunc in _DIVISIONS:
            node = where(is_zero(values[1].node), 0.0, node)
        elif dtype is not FLOAT and name == "reciprocal":
            refuse("np.reciprocal of integers", "divide 1.0 by them")
        result = wrap(node, dtype=INT if whole else FLOAT)
        if result.dtype is FLOAT and name in KEEP_INTEGERS:
            result.int_site = common_int_site(values)
    else:
        refuse(f"the function {name}")
    return _labelled(result, values) if result.shape else result


def _on_complex(name: str, values: Sequence[StandIn]) -> StandIn:
    if name not in COMPLEX_RULES:
        refuse(f"{name} of complex numbers", "work on their real and imaginary parts")
    pairs = [Complex(*v.parts) if v.dtype is COMPLEX else Complex(v.node, ZERO) for v in values]
    result = COMPLEX_RULES[name](*pairs)
    shape = np.broadcast_shapes(*(value.shape for value in values))
    parts = result if isinstance(result, Complex) else (result,)
    return wrap(*(broadcast(part, shape) for part in parts))


def _labelled(result: StandIn, operands: Sequence[StandIn]) -> StandIn:
    for operand in operands:
        if operand.labels is not None:
            require_same_labels(result.labels, operand.labels)
            result.labels = operand.labels
    return result


def require_same_labels(first: Any, second: Any) -> None:
    """pandas would align two columns by their labels."""
    if first is not None and second is not None and not first.equals(second):
        refuse("pandas columns with different indexes", USE_ARRAYS)


@rule(Symbolic.operate)
def operator(ufunc: np.ufunc, *operands: Any) -> Any:
    if all(map(_is_python_number, operands)):
        return _on_python_numbers(ufunc, [lift(operand) for operand in operands])
    if ufunc in _ARITHMETIC and _FLOAT_SCALARS.issuperset(map(type, operands)):
        left, right = map(lift, operands)
        if left.dtype is right.dtype is FLOAT and not (left.int_site and right.int_site):
            # Most of what a long Python loop does, so it skips the general rule.
            return wrap(apply(_ARITHMETIC[ufunc], *left.parts, *right.parts))
    for item in operands:
        if not isinstance(item, _NUMBERS):
            if is_frame(item):
                return frame_operator(ufunc, *operands)
            if not hasattr(item, "__array__"):
                return NotImplemented
    if any(isinstance(item, SEQUENCES) for item in operands) and any(
        map(_is_python_number, operands)
    ):
        refuse("a list whose length depends on the variables", "make it an array first")
    return elementwise(ufunc, *operands)


def frame_operator(ufunc: np.ufunc, *operands: Any) -> Any:
    """An operator with a data frame on one side. Its rule is written with the rules here."""
    return RULES[frame_operator](ufunc, *operands)


def _is_python_number(value: Any) -> bool:
    return value.is_python if isinstance(value, StandIn) else type(value) in PYTHON_NUMBERS


def _on_python_numbers(ufunc: np.ufunc, values: list[StandIn]) -> StandIn:
    """Unlike NumPy's, Python's booleans are integers and its division raises."""
    if not ufunc.__name__.startswith("bitwise"):
        values = [wrap(v.node, dtype=INT) if v.dtype is BOOL else v for v in values]
    result = elementwise(ufunc, *values)
    if result.dtype is not COMPLEX and ufunc in _DIVISIONS:
        result = checked((ZeroDivisionError,), is_zero(values[1].node), result.node, result.dtype)
    elif result.dtype is not COMPLEX and ufunc is np.power:
        base, exponent = (value.node for value in values)
        if exponent.op != Op.CONSTANT or not 0 <= exponent.arg <= 2 or current().handled:
            # Only a square's overflow goes unchecked, as squares are in every fit.
            fails = is_infinite(result.node) & is_finite(base) & is_finite(exponent)
            whole = exponent.op == Op.CONSTANT and exponent.arg >= 0 and result.dtype is INT
            result = checked(_POWER_ERRORS, fails, result.node, INT if whole else FLOAT)
    result.is_python = True
    return result


def checked(errors: Errors, condition: Node, node: Node, dtype: np.dtype = FLOAT) -> Any:
    """A stand-in for `node`, in whose place Python raises where `condition` holds."""
    # Adding, unlike selecting, leaves the derivative as it is.
    node = node + where(condition, NAN, ZERO)
    current().raises(errors, condition, node)
    return wrap(node, dtype=dtype)


@rule(np.ufunc)
def _call(ufunc: np.ufunc, method: str, *operands: Any, out: Any = None, **options: Any) -> Any:
    if method == "outer":
        left, right = map(as_array, operands)
        spread = left[(..., *[None] * right.ndim)]
        return _call(ufunc, "__call__", spread, right, out=out, **options)
    if method != "__call__":
        return apply_rule(getattr(ufunc, method), *operands, **options, **_given(out=out))
    if len(operands) > ufunc.nin:
        *inputs, out = operands
        operands = tuple(inputs)
    mask = options.pop("where", True)
    if options.pop("dtype", None) not in (None, float, FLOAT) or options:
        refuse(f"these options of {ufunc.__name__}", "leave them out")
    result = RULES[ufunc](*operands) if ufunc in RULES else elementwise(ufunc, *operands)
    (target,) = out if isinstance(out, tuple) else (out,)
    if target is None:
        if mask is not True:
            refuse("where= without out=, which leaves elements undefined", "use np.where")
        return result
    if isinstance(target, Selection) and mask is True:
        target.overwrite(result)
        return target
    target = writable(target)
    # NumPy raises rather than truncate here, so it does not matter whether these are integers.
    untyped = Array.viewing(*target.memory(), target.dtype)
    untyped.int_site = None
    untyped[...] = result if mask is True else select(mask, result, target)
    return target


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


@rule(np.where)
def select(condition: Any, *choices: Any) -> Any:
    if not choices:
        return RULES[np.nonzero](condition)
    if any_selection((condition, *choices)):
        return on_selections(select, (condition, *choices))
    test, first, second = lift(condition).truth, *map(lift, choices)
    dtype = common_dtype([first, second])
    pairs = zip(parts_as(first, dtype), parts_as(second, dtype), strict=True)
    return wrap(*(where(test, *pair) for pair in pairs), dtype=dtype)


def _component(value: StandIn, which: int) -> Any:
    if not isinstance(value, Array):
        return wrap(value.parts[which])
    buffers, layout = value.memory()
    return Array.viewing((buffers[which],), layout, FLOAT)


@rule(np.real)
def _real(val: Any) -> Any:
    value = lift(val)
    return _component(value, 0) if value.dtype is COMPLEX else value


@rule(np.imag)
def _imag(val: Any) -> Any:
    value = lift(val)
    return _component(value, 1) if value.dtype is COMPLEX else wrap(broadcast(ZERO, value.shape))
