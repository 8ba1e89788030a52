"""Rules for elementwise operations: ufuncs, Python's operators and `np.where`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from gpu_anneal.graph.node import Node, apply, where
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.shapes import broadcast
from gpu_anneal.numerics.complex_numbers import ZERO, Complex
from gpu_anneal.tracing.errors import USE_ARRAYS
from gpu_anneal.tracing.external_float import PYTHON_NUMBERS, ExternalFloat
from gpu_anneal.tracing.ranges import UNBOUNDED
from gpu_anneal.tracing.recording import ALWAYS, NAN, Errors, current, refuse
from gpu_anneal.tracing.values.complex_powers import note_made_real, note_power
from gpu_anneal.tracing.values.conversion import (
    SEQUENCES,
    as_array,
    common_dtype,
    is_frame,
    lift,
    parts_as,
    writable,
)
from gpu_anneal.tracing.values.narrow_types import promoted_type, ufunc_type, without_negative_zero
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
    as_python_number,
    common_int_site,
    require_known_booleans,
    rule,
    wrap,
)

from .complex_ufuncs import COMPLEX_RULES
from .real_ufuncs import (
    BIT_RULES,
    KEEP_INTEGERS,
    LOGICAL_RULES,
    ON_BOOLEANS,
    REAL_RULES,
    is_finite,
    is_infinite,
    is_zero,
)
from .sparse import is_sparse, sparse_operator

_NUMBERS = (StandIn, Selection, int, float, complex, np.generic, np.ndarray, range, *SEQUENCES)
_ARITHMETIC = {f: Op(f.__name__) for f in (np.add, np.subtract, np.multiply, np.divide)}
_FLOAT_SCALARS = frozenset({StandIn, float, np.float64, ExternalFloat})
_DIVISIONS = (np.divide, np.floor_divide, np.remainder)
_COMPARISONS = frozenset({"less", "less_equal", "greater", "greater_equal", "equal", "not_equal"})
_SAME_FOR_BOOLEANS = _COMPARISONS | LOGICAL_RULES.keys()
_REAL_FOR_COMPLEX = frozenset({"absolute", "equal", "not_equal", "isnan", "isinf", "isfinite"})
_POWER_ERRORS = (ZeroDivisionError, OverflowError)


def elementwise(ufunc: np.ufunc, *operands: Any) -> Any:
    """Apply a ufunc to any operands, with NumPy's broadcasting and promotion of types."""
    if any_selection(operands):
        return on_selections(lambda *whole: elementwise(ufunc, *whole), operands)
    values = [lift(operand) for operand in operands]
    name, dtype = ufunc.__name__, common_dtype(values)
    if name not in _SAME_FOR_BOOLEANS:
        require_known_booleans(values)
    if dtype is BOOL:
        name = ON_BOOLEANS.get(name, name)
    if name in LOGICAL_RULES:
        result = wrap(LOGICAL_RULES[name](*(value.truth for value in values)))
    elif dtype is COMPLEX or name == "wofz":
        result = _on_complex(name, values)
    elif name in BIT_RULES and dtype is INT and all(map(_is_bit, values)):
        result = wrap(BIT_RULES[name](*(value.node for value in values)), dtype=INT)
    elif name in REAL_RULES:
        result = _on_real(name, values)
    else:
        refuse(f"the function {name}")
    result.narrow_type = ufunc_type(ufunc, values, result)
    # NumPy orders complex numbers, where Python raises.
    orders = result.dtype is BOOL and not all(value.is_python for value in values)
    if orders or name in _REAL_FOR_COMPLEX:
        for value in values:
            note_made_real(value)
    return _labelled(result, values) if result.shape else result


def _is_bit(value: StandIn) -> bool:
    """Whether an integer is certain to be 0 or 1."""
    ranges = current().context.ranges
    low, high = ranges.of(value.node) if ranges else UNBOUNDED
    return low >= 0 and high <= 1


def _on_real(name: str, values: Sequence[StandIn]) -> StandIn:
    """The ufunc `name` of floats, integers or booleans."""
    node = REAL_RULES[name](*(value.node for value in values))
    has_float = common_dtype(values) is FLOAT
    if name == "reciprocal" and not has_float:
        refuse("np.reciprocal of integers", "divide 1.0 by them")
    if name not in KEEP_INTEGERS:
        return wrap(node)
    # NumPy's division of integers by zero gives 0.
    divides = name in ("floor_divide", "remainder", "fmod")
    if has_float:
        result = wrap(node)
        result.int_site = common_int_site(values)
        if result.int_site and divides and _numpy_may_divide_by_zero(*values):
            current().require_fork(result.int_site)
        return result
    if divides or name in ("negative", "multiply"):
        node = without_negative_zero(node)
    return wrap(where(is_zero(values[1].node), 0.0, node) if divides else node, dtype=INT)


def _numpy_may_divide_by_zero(dividend: StandIn, divisor: StandIn) -> bool:
    if dividend.is_python and divisor.is_python:
        return False
    ranges = current().context.ranges
    low, high = ranges.of(divisor.node) if ranges else UNBOUNDED
    return low <= 0 <= high


def _on_complex(name: str, values: Sequence[StandIn]) -> StandIn:
    if name not in COMPLEX_RULES:
        refuse(f"{name} of complex numbers", "work on their real and imaginary parts")
    pairs = [Complex(*v.parts) if v.dtype is COMPLEX else Complex(v.node, ZERO) for v in values]
    result = COMPLEX_RULES[name](*pairs)
    shape = np.broadcast_shapes(*(value.shape for value in values))
    parts = result if isinstance(result, Complex) else (result,)
    return wrap(*(broadcast(part, shape) for part in parts))


def _labelled(result: StandIn, operands: Sequence[StandIn]) -> StandIn:
    """`result`, with the pandas index of the operands if they have one."""
    for operand in operands:
        if operand.labels is not None:
            require_same_labels(result.labels, operand.labels)
            result.labels = operand.labels
    return result


def require_same_labels(first: Any, second: Any) -> None:
    """Refuse two different pandas indexes, as pandas would align the columns by them."""
    if first is not None and second is not None and not first.equals(second):
        refuse("pandas columns with different indexes", USE_ARRAYS)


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
    if has_list and any(map(is_python_number, operands)):
        refuse("a list whose length depends on the variables", "make it an array first")
    return elementwise(ufunc, *operands)


def _as_in_numba(value: Any) -> Any:
    """An operand in a Numba function, where NumPy's scalars behave as Python's numbers."""
    if type(value) not in (StandIn, np.float64, np.int64, np.bool_) or lift(value).narrow_type:
        return value
    return as_python_number(lift(value))


def _require_float_power(base: StandIn, exponent: StandIn) -> None:
    """Refuse a negative power of an integer, which Numba rounds to an integer."""
    ranges = current().context.ranges
    are_integers = base.dtype is INT and exponent.dtype is INT
    if are_integers and (ranges.of(exponent.node) if ranges else UNBOUNDED).low < 0:
        refuse("a negative power of an integer in a Numba function", "make the base a float")


def frame_operator(ufunc: np.ufunc, *operands: Any) -> Any:
    """Apply an operator that has a DataFrame on one side, by the rule in `data_frames`."""
    return RULES[frame_operator](ufunc, *operands)


def _is_float64(value: StandIn) -> bool:
    return value.dtype is FLOAT and value.narrow_type is None and value.bool_site is None


def is_python_number(value: Any) -> bool:
    """Whether a value is one of Python's own numbers, or stands for one."""
    return value.is_python if isinstance(value, StandIn) else type(value) in PYTHON_NUMBERS


def _may_be_python_number(value: Any) -> bool:
    if isinstance(value, StandIn):
        return value.is_python or value.python_where is not None
    return type(value) in PYTHON_NUMBERS


def _on_python_numbers(ufunc: np.ufunc, values: list[StandIn]) -> StandIn:
    """An operator on values that are Python numbers, at least in some arms of a branch.

    Unlike NumPy's, Python's booleans are integers, and its division and its power raise.
    """
    in_python = ALWAYS
    for value in values:
        if value.python_where is not None:
            in_python &= value.python_where
    if not ufunc.__name__.startswith("bitwise") and ufunc.__name__ not in _COMPARISONS:
        if in_python is not ALWAYS:
            require_known_booleans(values)
            if common_dtype(values) is BOOL and not current().decide(in_python):
                return elementwise(ufunc, *values)
        values = [_as_number(value) for value in values]
    elif ufunc.__name__.startswith("bitwise"):
        require_known_booleans(values)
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
    literal = exponent.node.arg if exponent.node.op == Op.CONSTANT else math.nan
    ranges = current().context.ranges
    # Every fit has squares, so they are spared the test where they cannot overflow.
    if 0 <= literal <= 1 or (literal == 2 and ranges and ranges.of(result.node).high < math.inf):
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


@rule(np.ufunc)
def _call(ufunc: np.ufunc, method: str, *operands: Any, out: Any = None, **options: Any) -> Any:
    """The rule for `__array_ufunc__`: a call of a ufunc or of one of its methods."""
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
    dtype = options.pop("dtype", None)
    if dtype not in (None, float, FLOAT) or options:
        refuse(f"these options of {ufunc.__name__}", "leave them out")
    if dtype is not None:
        operands = tuple(map(_as_float, operands))
    if not _is_the_librarys(ufunc):
        refuse(f"the compiled function {ufunc.__name__}")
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
    untyped = Array.viewing(*target.memory(), target.dtype, target.narrow_type)
    untyped.int_site = None
    untyped[...] = result if mask is True else select(mask, result, target)
    return target


def _as_float(operand: Any) -> Any:
    if isinstance(operand, Selection):
        return on_selections(_as_float, [operand])
    return lift(operand).astype(FLOAT)


def _is_the_librarys(ufunc: np.ufunc) -> bool:
    """Whether a ufunc is not a namesake of NumPy's or SciPy's, for which rules would take it."""
    named = [vars(module).get(ufunc.__name__) for module in (np, special)]
    return ufunc in named or not any(isinstance(each, np.ufunc) for each in named)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


@rule(np.where)
def select(condition: Any, *choices: Any) -> Any:
    """The rule for `np.where`."""
    if not choices:
        return RULES[np.nonzero](condition)
    if any_selection((condition, *choices)):
        return on_selections(select, (condition, *choices))
    test, first, second = lift(condition).truth, *map(lift, choices)
    require_known_booleans([first, second])
    selected = pick(test, first, second)
    selected.narrow_type = promoted_type([first, second])
    selected.int_site = common_int_site([first, second]) if selected.dtype is FLOAT else None
    return selected


def pick(test: Node, first: StandIn, second: StandIn) -> StandIn:
    """The values of `first` where `test` holds and of `second` elsewhere, in their common type."""
    dtype = common_dtype([first, second])
    pairs = zip(parts_as(first, dtype), parts_as(second, dtype), strict=True)
    return wrap(*(where(test, *pair) for pair in pairs), dtype=dtype)


def _component(value: StandIn, which: int) -> Any:
    """The real (0) or the imaginary (1) part of a complex value, as a view if it is an array."""
    if not isinstance(value, Array):
        return wrap(value.parts[which])
    buffers, layout = value.memory()
    return Array.viewing((buffers[which],), layout, FLOAT)


@rule(np.real)
def _real(val: Any) -> Any:
    if isinstance(val, Selection):
        return on_selections(_real, [val])
    value = lift(val)
    note_made_real(value)
    return _component(value, 0) if value.dtype is COMPLEX else value


@rule(np.imag)
def _imag(val: Any) -> Any:
    if isinstance(val, Selection):
        return on_selections(_imag, [val])
    value = lift(val)
    note_made_real(value)
    return _component(value, 1) if value.dtype is COMPLEX else wrap(broadcast(ZERO, value.shape))


RULES[np.isreal] = lambda x: _imag(x) == 0
RULES[np.iscomplex] = lambda x: _imag(x) != 0
