"""Rules for elementwise operations: ufuncs, `np.where`, and the parts of complex values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from gpu_anneal.graph.node import Node, broadcast, where
from gpu_anneal.numerics.complex_numbers import ZERO, Complex
from gpu_anneal.tracing.errors import USE_ARRAYS
from gpu_anneal.tracing.recording import current, refuse
from gpu_anneal.tracing.values.complex_powers import note_made_real
from gpu_anneal.tracing.values.conversion import as_array, common_dtype, lift, parts_as, writable
from gpu_anneal.tracing.values.narrow_types import (
    promoted_type,
    range_of,
    ufunc_type,
    without_negative_zero,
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
    apply_rule,
    common_int_site,
    require_known_booleans,
    rule,
    wrap,
)

from .complex_ufuncs import COMPLEX_RULES
from .real_ufuncs import BIT_RULES, KEEP_INTEGERS, LOGICAL_RULES, ON_BOOLEANS, REAL_RULES, is_zero

COMPARISONS = frozenset({"less", "less_equal", "greater", "greater_equal", "equal", "not_equal"})
_SAME_FOR_BOOLEANS = COMPARISONS | LOGICAL_RULES.keys()
_REAL_FOR_COMPLEX = frozenset({"absolute", "equal", "not_equal", "isnan", "isinf", "isfinite"})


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
    low, high = range_of(value.node)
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
    low, high = range_of(divisor.node)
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


@rule(np.ufunc)
def _call(ufunc: np.ufunc, method: str, *operands: Any, out: Any = None, **options: Any) -> Any:
    """The rule for `__array_ufunc__`: a call of a ufunc or of one of its methods."""
    if method == "outer":
        left, right = map(as_array, operands)
        spread = left[(..., *[None] * right.ndim)]
        return _call(ufunc, "__call__", spread, right, out=out, **options)
    if method != "__call__":
        options |= {} if out is None else {"out": out}
        return apply_rule(getattr(ufunc, method), *operands, **options)
    if len(operands) > ufunc.nin:
        *inputs, out = operands
        operands = tuple(inputs)
    mask = options.pop("where", True)
    dtype = options.pop("dtype", None)
    if dtype not in (None, float, FLOAT) or options:
        refuse(f"these options of {ufunc.__name__}", "leave them out")
    if dtype is not None:
        operands = tuple(map(_as_float, operands))
    if _is_namesake(ufunc):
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


def _is_namesake(ufunc: np.ufunc) -> bool:
    """Whether a ufunc only has the name of one of NumPy's or SciPy's. Rules go by that name."""
    named = [vars(module).get(ufunc.__name__) for module in (np, special)]
    return ufunc not in named and any(isinstance(each, np.ufunc) for each in named)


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
