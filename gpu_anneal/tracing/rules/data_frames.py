"""Rules for pandas: the methods of columns, and DataFrames that hold stand-ins."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpu_anneal.tracing.errors import USE_ARRAYS
from gpu_anneal.tracing.recording import current, refuse
from gpu_anneal.tracing.values.conversion import is_frame, is_symbolic, lift
from gpu_anneal.tracing.values.stand_in import RULES, Array, Symbolic, rule

from .arrays import array, as_ndarray, filled
from .operators import frame_operator, operator
from .ufuncs import require_same_labels

# The methods of a column that mean what NumPy's functions of the same name do with it.
_AS_IN_NUMPY = frozenset(
    {
        "all",
        "any",
        "clip",
        "copy",
        "cumprod",
        "cumsum",
        "max",
        "mean",
        "min",
        "prod",
        "round",
        "sum",
    }
)


def _column(values: Any, labels: Any) -> Array:
    """A stand-in for a pandas Series with these values and this index."""
    column = filled(len(labels), values)
    if lift(values).labels is not None:
        require_same_labels(labels, lift(values).labels)
    column.labels = labels
    return column


class _Positional:
    """The indexer `column.iloc`."""

    def __init__(self, column: Array):
        self.column = column

    def __getitem__(self, key: Any) -> Any:
        picked = as_ndarray(self.column)[key]
        return _column(picked, self.column.labels[key]) if picked.shape else picked


@rule(Array.__getattr__)
def _column_attribute(column: Array, name: str) -> Any:
    """An attribute or a method of a stand-in for a pandas Series."""
    if name in _AS_IN_NUMPY:
        return partial(getattr(np, name), column)
    values = Array.viewing(*column.memory(), column.dtype, column.narrow_type)
    attributes = {
        "values": values,
        "to_numpy": lambda: values,
        "index": column.labels,
        "iloc": _Positional(column),
        "std": partial(np.std, column, ddof=1),
        "var": partial(np.var, column, ddof=1),
        "cummax": partial(RULES[np.maximum.accumulate], column),
        "cummin": partial(RULES[np.minimum.accumulate], column),
        "abs": column.__abs__,
        "pow": column.__pow__,
        "dot": column.__matmul__,
    }
    if name not in attributes:
        refuse(f".{name} of a pandas column", USE_ARRAYS)
    return attributes[name]


class TracedFrame(Symbolic):
    """A stand-in for a DataFrame, some of whose columns may depend on the variables."""

    __slots__ = ("by_name", "index")

    def __init__(self, by_name: dict[Any, Any], index: Any):
        self.by_name, self.index = by_name, index

    @classmethod
    def of(cls, frame: Any) -> TracedFrame:
        """A real or traced DataFrame as a traced one."""
        if isinstance(frame, TracedFrame):
            return frame
        if not frame.columns.is_unique or frame.columns.nlevels > 1:
            refuse("a DataFrame whose columns have no names of their own", USE_ARRAYS)
        return cls(dict(frame.items()), frame.index)

    columns = property(lambda self: sys.modules["pandas"].Index(list(self.by_name)))
    shape = property(lambda self: (len(self), len(self.by_name)))
    values = property(lambda self: self.to_numpy())

    def __len__(self) -> int:
        return len(self.index)

    def __iter__(self) -> Any:
        return iter(self.by_name)

    def __getitem__(self, key: Any) -> Any:
        if type(key) is list:
            return TracedFrame({name: self[name] for name in key}, self.index)
        if type(key) not in (str, int):
            refuse("rows of a DataFrame that depends on the variables", USE_ARRAYS)
        return self.by_name[key].copy()

    def __setitem__(self, name: Any, value: Any) -> None:
        if type(name) is not str:
            refuse("this assignment into a DataFrame", "assign one whole column at a time")
        make = _column if is_symbolic(value) else partial(sys.modules["pandas"].Series, copy=True)
        self.by_name[name] = make(value, self.index)

    def __getattr__(self, name: str) -> Any:
        if name not in self.by_name or hasattr(sys.modules["pandas"].DataFrame, name):
            refuse(f".{name} of a DataFrame that depends on the variables", USE_ARRAYS)
        return self[name]

    def copy(self) -> TracedFrame:
        return self[list(self)]

    def assign(self, **columns: Any) -> TracedFrame:
        table = self.copy()
        for name, value in columns.items():
            if callable(value):
                refuse("a function among the arguments of .assign", "assign the values themselves")
            table[name] = value
        return table

    def to_numpy(self) -> Any:
        return array([lift(column) for column in self.by_name.values()]).T

    def sum(self, axis: int = 0) -> Any:
        return self._reduced(np.nansum, axis)

    def mean(self, axis: int = 0) -> Any:
        return self._reduced(np.nanmean, axis)

    def _reduced(self, function: Callable[..., Any], axis: int) -> Any:
        return _column(function(self.values, axis), (self.columns, self.index)[axis])

    def dot(self, other: Any) -> Any:
        return _product(self, other)

    def mul(self, other: Any) -> Any:
        return self * other


@rule(frame_operator)
def _frame_operator(ufunc: np.ufunc, *operands: Any) -> Any:
    return _product(*operands) if ufunc is np.matmul else _elementwise(ufunc, *operands)


def _elementwise(ufunc: np.ufunc, *operands: Any) -> TracedFrame:
    """An operator between a frame and a number, or a vector with a number for each column."""
    table, *others = [TracedFrame.of(item) for item in operands if is_frame(item)]
    if others or any(lift(item).ndim > 1 for item in operands if not is_frame(item)):
        refuse("arithmetic between a DataFrame and another table", USE_ARRAYS)
    sides = [
        map(lift, table.by_name.values()) if is_frame(item) else _column(item, table.columns)
        for item in operands
    ]
    results = map(partial(operator, ufunc), *sides)
    return TracedFrame(dict(zip(table, results, strict=True)), table.index)


def _product(left: Any, right: Any) -> Any:
    """The operator `@` between a DataFrame and a vector."""
    frame, vector = (left, right) if is_frame(left) else (right, left)
    if is_frame(vector) or lift(vector).ndim != 1:
        refuse("a product of a DataFrame and another table", USE_ARRAYS)
    if frame is left:
        return _column(frame.to_numpy() @ as_ndarray(_column(vector, frame.columns)), frame.index)
    return _column(as_ndarray(_column(vector, frame.index)) @ frame.to_numpy(), frame.columns)


def pandas_rule(function: Any, owner: Any) -> Callable[..., Any] | None:
    """The rule for `pd.Series`, or for a method of a real DataFrame, if there is one."""
    name = getattr(function, "__name__", "")
    if is_frame(owner) and name in ("assign", "dot", "mul"):
        return partial(_frame_method, owner, name)
    if (pandas := sys.modules.get("pandas")) is not None and function is pandas.Series:
        return partial(_series, pandas)
    return None


def _frame_method(frame: Any, name: str, /, *arguments: Any, **options: Any) -> Any:
    return getattr(TracedFrame.of(frame), name)(*arguments, **options)


def _series(pandas: Any, data: Any, index: Any = None) -> Array:
    if index is None:
        index = range(len(data)) if lift(data).labels is None else data.labels
    return _column(data, pandas.Index(index))


def writable_frame(frame: Any) -> TracedFrame:
    """A `TracedFrame` that replaces a real DataFrame for the rest of the run."""
    recording = current()
    recording.require_unguarded()
    recording.traced_frames[id(frame)] = frame, (table := TracedFrame.of(frame))
    return table
