"""The two ways in: an objective, and a small function of nodes."""

from __future__ import annotations

import gc
import inspect
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np

from gpu_anneal.graph.node import Node, apply, symbol
from gpu_anneal.graph.operations import Kind, Op
from gpu_anneal.graph.shapes import reshape

from . import rules  # noqa: F401 (importing the rules registers them)
from .control_flow.merging import resolve
from .control_flow.paths import explore
from .errors import SourceLine, Untraceable, describe_error
from .ranges import Ranges
from .recording import Recording, TraceContext
from .rewriting import hooks
from .rewriting.calls import traced_callable
from .rolling import roll_loops
from .side_effects.monitor import SideEffectMonitor
from .values.complex_powers import require_no_complex_power_made_real
from .values.conversion import result_node
from .values.stand_in import INT, StandIn, wrap
from .verification import Verifier

# While a function is traced its counters hold stand-ins, which no other trace may meet.
_TRACE_LOCK = threading.RLock()


class Traced(NamedTuple):
    """`value` as a graph over the symbol `point`, and warnings for the user."""

    point: Node
    value: Node
    notes: tuple[str, ...]
    # The values of a problem's constraint functions over the same symbol, end to end.
    constraints: Node | None = None

    @property
    def roots(self) -> list[Node]:
        return [self.value] if self.constraints is None else [self.value, self.constraints]


def trace(
    func: Callable[..., Any],
    low: np.ndarray,
    high: np.ndarray,
    args: Sequence[Any] = (),
    *,
    scalar: bool = True,
    integer: np.ndarray | bool = False,
    sign: float = 0.0,
) -> Traced:
    """The graph of `func(x, *args)`, compared with `func` itself inside the box, or `Untraceable`.

    The value is a scalar, or without `scalar` a vector. An item of `args` may be swept data.
    `func` only sees whole numbers in the variables that `integer` marks. If the caller minimises
    `sign * func`, the infinity that always loses may stand for NaN, and NaN for it.
    """
    low, high = np.asarray(low, float), np.asarray(high, float)
    point = symbol(low.shape)
    verifier = Verifier(func, args, scalar, low, high, integer, sign)
    with _tracing(func, verifier):
        # The first call fills any caches of constants.
        verifier.sample([0])
        monitor = SideEffectMonitor(_named_roots(func, args), partial(verifier.sample, [1]))
        value = _graph_of(func, (point, *args), monitor, Ranges(point, low, high))
        value = reshape(value, () if scalar and value.size == 1 else (value.size,))
        verifier.verify(point, value)
    return Traced(point, value, monitor.notes())


def trace_call(func: Callable[..., Any], *operands: Any) -> Node:
    """The node of `func(*operands)`, which is not verified.

    Nodes among the operands become stand-ins, and so do those that an operand or its methods
    return.
    """
    with _tracing(func):
        monitor = SideEffectMonitor(_named_roots(func, ()), lambda: None)
        return _graph_of(func, operands, monitor, None, _NodeAdapter)


@contextmanager
def _tracing(func: Callable[..., Any], verifier: Verifier | None = None) -> Iterator[None]:
    """The frame around a trace, which only `Untraceable` and the function's own errors leave."""
    try:
        with _TRACE_LOCK, np.errstate(all="ignore"):
            yield
    except Untraceable as refusal:
        refusal.place = refusal.place or _definition(func)
        raise
    except Exception as error:
        if verifier is not None and error is verifier.function_error:
            raise
        raise Untraceable(
            f"this function ({describe_error(error)})",
            "write it as a plain Python function of NumPy arrays",
            _definition(func),
        ) from error


def _named_roots(func: Any, args: Sequence[Any]) -> dict[str, Any]:
    return {"self": func} | {f"args[{k}]": arg for k, arg in enumerate(args)}


def _graph_of(
    func: Callable[..., Any],
    operands: Sequence[Any],
    monitor: SideEffectMonitor,
    ranges: Ranges | None,
    convert_object: Callable[[Any], Any] = lambda operand: operand,
) -> Node:
    context = TraceContext(
        hooks,
        ranges,
        external_floats=monitor.snapshot.external_floats,
        outer_iterators=monitor.snapshot.iterators,
    )

    def call(recording: Recording) -> Node:
        adapted = traced_callable(func)
        recording.outermost = _code_of(adapted)
        return result_node(adapted(*(_stand_in(item, convert_object) for item in operands)))

    # The user has seen any warnings in the real calls. Those of the tracer are not theirs.
    with _without_garbage_collection(), warnings.catch_warnings(action="ignore"):
        value = explore(partial(monitor.run, call), context)
        monitor.require_independent(value)
        require_no_complex_power_made_real(context)
        return roll_loops(value, context.created, context.loops)


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """An unrolled loop makes a million objects and no cycles, so searching them only costs time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _stand_in(operand: Any, convert_object: Callable[[Any], Any]) -> Any:
    if isinstance(operand, Node):
        if operand.kind is Kind.INT:
            return wrap(apply(Op.INT_TO_REAL, operand), dtype=INT)
        return wrap(operand)
    is_data = operand is None or np.isscalar(operand) or hasattr(type(operand), "__len__")
    return resolve(operand) if is_data else convert_object(operand)


class _NodeAdapter:
    """An object whose calls and methods take and return nodes, made to deal in stand-ins."""

    def __init__(self, wrapped: Any):
        self._wrapped = wrapped

    def __getattr__(self, name: str) -> Any:
        return _stand_in(getattr(self._wrapped, name), _NodeAdapter)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        options = {name: _node_of(item) for name, item in options.items()}
        return _stand_in(self._wrapped(*map(_node_of, arguments), **options), _NodeAdapter)


def _node_of(item: Any) -> Any:
    return item.node if isinstance(item, StandIn) else item


def _code_of(func: Any) -> CodeType | None:
    # Only types are asked, as any attribute of the user's object may raise.
    while type(func) in (partial, MethodType):
        func = func.func if type(func) is partial else func.__func__
    if type(func) is not FunctionType:
        func = inspect.getattr_static(type(func), "__call__", None)
    return func.__code__ if type(func) is FunctionType else None


def _definition(func: Any) -> SourceLine | None:
    code = _code_of(func)
    return (code.co_filename, code.co_firstlineno) if code else None
