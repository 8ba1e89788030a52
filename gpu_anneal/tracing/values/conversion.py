"""Converting numbers, lists, arrays and pandas columns to stand-ins, and casting stand-ins."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from gpu_anneal.graph.node import Node, apply, constant, data
from gpu_anneal.graph.operations import Kind, Op
from gpu_anneal.graph.shapes import full, stack
from gpu_anneal.tracing.errors import USE_ARRAYS
from gpu_anneal.tracing.external_float import ExternalFloat
from gpu_anneal.tracing.recording import ALWAYS, Shadow, current, refuse

from .memory import Buffer, Placement, owner_of
from .narrow_types import promoted_type, without_negative_zero
from .stand_in import (
    BOOL,
    COMPLEX,
    FLOAT,
    INT,
    Array,
    StandIn,
    Symbolic,
    common_int_site,
    narrow_or_none,
    require_known_booleans,
    wrap,
)
from .text import Text

SEQUENCES = (list, tuple, deque)
_WIDENED = {"b": BOOL, "i": INT, "u": INT, "f": FLOAT, "c": COMPLEX}
_PYTHON_TYPES = {bool: BOOL, int: INT, float: FLOAT, complex: COMPLEX}
_RANK = {BOOL: 0, INT: 1, FLOAT: 2, COMPLEX: 3}
# Copying so many elements of data counts as one operation, towards the limit of a trace.
_ELEMENTS_PER_STEP = 10


def is_symbolic(value: Any) -> bool:
    """Whether a value, or anything in it, depends on the variables."""
    if isinstance(value, SEQUENCES):
        return any(map(is_symbolic, value))
    return isinstance(shadowed(value), Symbolic)


def lift(value: Any) -> StandIn:
    """Convert a number, a list, an array or a pandas column to a stand-in.

    Python's numbers become constants in the generated code. NumPy's values and `ExternalFloat`s
    become data, which are passed to it as arguments.
    """
    if isinstance(value, StandIn):
        return value
    if (dtype := _PYTHON_TYPES.get(type(value))) is not None:
        if dtype is COMPLEX:
            number = StandIn((constant(value.real), constant(value.imag)), dtype)
        else:
            number = StandIn((constant(value, _kind(dtype)),), dtype)
        number.is_python = True
        return number
    if type(value) is np.float64:
        return StandIn((current().context.number(value),), FLOAT)
    if isinstance(value, SEQUENCES) and is_symbolic(value):
        return _stacked([lift(item) for item in value])
    if is_frame(value):
        refuse("this use of a DataFrame", USE_ARRAYS)
    if isinstance(value, Text):
        value.refuse()
    if isinstance(value, Symbolic):
        refuse_variable_length()
    if (view := shadowed(value)) is not value:
        return view
    return _as_data(value)


def refuse_variable_length() -> NoReturn:
    """Refuse an array whose length depends on the variables."""
    refuse(
        "an array whose length depends on the variables", "keep the whole array and use np.where"
    )


def result_node(value: Any) -> Node:
    """The node of the value that the traced function returned."""
    if value is None:
        refuse("a function that returns None for some points", "return np.inf there")
    return lift(value).node


def _as_data(value: Any) -> StandIn:
    """A stand-in for known values, which become an argument of the generated code."""
    values = np.asarray(value)
    # Masked arrays, matrices and quantities give operators another meaning.
    special = isinstance(value, np.ndarray) and type(value) not in (np.ndarray, np.memmap)
    if values.dtype.kind not in _WIDENED or special:
        refuse(f"arithmetic with a {type(value).__name__}", "convert it to an array of floats")
    current().count_step(values.size // _ELEMENTS_PER_STEP)
    dtype = _WIDENED[values.dtype.kind]
    if not values.flags.c_contiguous and values.ndim > 1:
        current().may_have_other_orders = True
    parts: tuple[Node, ...]
    if dtype is COMPLEX:
        parts = data(values.real), data(values.imag)
    else:
        parts = (current().context.data(value, values, _kind(dtype)),)
    lifted = (Array if values.shape else StandIn)(parts, dtype)
    lifted.is_python = type(value) is ExternalFloat
    lifted.narrow_type = narrow_or_none(values.dtype)
    if is_column(value):
        lifted.labels = value.index
    return lifted


def _stacked(items: Sequence[StandIn]) -> StandIn:
    """The array that NumPy would make of a list of these items."""
    if len({item.shape for item in items}) > 1:
        raise ValueError("the items of an array must all have one shape")
    require_known_booleans(items)
    dtype = common_dtype(items)
    columns = zip(*(parts_as(item, dtype) for item in items), strict=True)
    stacked = wrap(*map(stack, columns), dtype=dtype)
    stacked.int_site = common_int_site(items)
    stacked.narrow_type = promoted_type(items, weak=False)
    return stacked


def _kind(dtype: np.dtype) -> Kind:
    return Kind.BOOL if dtype is BOOL else Kind.REAL


def common_dtype(values: Sequence[StandIn]) -> np.dtype:
    """The type to which these values are promoted."""
    return max([value.dtype for value in values], key=_RANK.__getitem__)


def stand_in_dtype(dtype: Any) -> np.dtype:
    """The type of stand-in for an array that the function creates, or a refusal if none fits."""
    wanted = np.dtype(dtype)
    if wanted not in _RANK and wanted != np.int32:
        refuse(f"values of type {wanted}", 'use float64, and pass dtype="float32" for speed')
    return _WIDENED[wanted.kind]


def parts_as(value: StandIn, dtype: np.dtype) -> tuple[Node, ...]:
    """The nodes of a value after a cast to `dtype`."""
    if value.dtype is dtype:
        return value.parts
    if dtype is BOOL:
        return (value.truth,)
    if dtype is COMPLEX:
        return value.node, full(value.shape, 0.0)
    if value.dtype is COMPLEX:
        value = wrap(value.parts[0])
    if dtype is INT and value.dtype is FLOAT:
        return (without_negative_zero(apply(Op.TRUNC, value.node)),)
    return (value.node,)


def as_scalar(value: Any) -> StandIn:
    """A value with exactly one element, as a stand-in without axes."""
    number = lift(value)
    if number.size != 1:
        raise ValueError("an array with other than one element is not a single number")
    return number.reshape(()) if number.shape else number


def is_column(value: Any) -> bool:
    """Whether this is a pandas Series. pandas itself may not be installed."""
    return hasattr(type(value), "iloc") and not hasattr(type(value), "columns")


def is_frame(value: Any) -> bool:
    """Whether this is a pandas DataFrame or a `TracedFrame`."""
    return hasattr(type(value), "columns") and hasattr(type(value), "__pandas_priority__")


def as_array(value: Any) -> Any:
    """Any numeric value as an `Array`, even one without axes."""
    lifted = lift(value)
    if isinstance(lifted, Array):
        return lifted
    array = Array(lifted.parts, lifted.dtype)
    require_known_booleans([lifted])
    current().require_fork(lifted.narrow_site)
    array.int_site, array.narrow_type = lifted.int_site, lifted.narrow_type
    return array


def shadowed(value: Any) -> Any:
    """Return the stand-in that holds an array's present contents, or else `value` itself.

    A NumPy array cannot store stand-ins, so assigning one into it moves its contents to a `Shadow`.
    All later reads of that array, and of its views, must go there.
    """
    if type(value) is np.flatiter and (base := shadowed(value.base)) is not value.base:
        return base.flat
    if type(value) is not np.ndarray or not (shadows := current().shadows):
        return value
    owner = owner_of(value)
    if (shadow := shadows.get(id(owner))) is None:
        return value
    if value.dtype != owner.dtype:
        refuse("a view of an array as another type", "index the array itself")
    layout, dtype = Placement.within(value, owner), stand_in_dtype(owner.dtype)
    return Array.viewing(shadow.buffers, layout, dtype, narrow_or_none(owner.dtype))


def current_items(iterable: Any) -> Any:
    """Wrap the iterable of a `for` loop so that each array item is read at its turn.

    The loop's body may assign stand-ins into the array, which NumPy's own iterator would miss.
    """
    if type(iterable) is not np.ndarray or not iterable.shape:
        return iterable
    return (shadowed(iterable)[k] for k in range(len(iterable)))


def writable(target: Any) -> Array:
    """An `Array` through which stand-ins can be assigned into `target`.

    A real array cannot hold them, so it gets a `Shadow`, which all its views then share.
    """
    if isinstance(target := shadowed(target), Array):
        return target
    if type(target) is not np.ndarray or not target.flags.writeable:
        refuse(f"assignment into a {type(target).__name__}", "use a NumPy array of floats")
    owner = owner_of(target)
    dtype = stand_in_dtype(owner.dtype)
    if not owner.flags.forc or not owner.flags.owndata:
        refuse("assignment into an array that borrows its memory", "assign into a copy")
    before = owner.copy()
    in_memory = before if owner.flags.c_contiguous else before.T
    parts = _as_data(in_memory).parts
    buffers = tuple(Buffer(part, ALWAYS) for part in parts)
    current().shadows[id(owner)] = Shadow(owner, before, buffers)
    if dtype in (FLOAT, COMPLEX):
        # Code that reads the real array instead of its shadow now fails verification.
        owner[...] = np.nan
    return shadowed(target)
