"""The entry points of the tracer: `trace` for objectives, and `trace_call` for helpers."""

from __future__ import annotations

import gc
import inspect
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from operator import attrgetter
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np

from gpu_anneal.backends import code_size, compiles_quickly
from gpu_anneal.calling import OnIntegers
from gpu_anneal.graph.node import Node, apply, reshape, symbol
from gpu_anneal.graph.operations import Kind, Op

from . import rules  # noqa: F401 (importing the rules registers them)
from .context import TraceContext
from .control_flow.merging import resolve
from .control_flow.paths import explore
from .conventions import require_no_convention, with_salt
from .errors import SourceLine, Untraceable, describe_error, line_of_definition
from .ranges import Ranges
from .recording import Recording
from .rewriting import hooks
from .rewriting.calls import traced_callable
from .rewriting.syntax import rewritten_code
from .rewriting.without_source import indexable
from .rolling import roll_loops
from .side_effects.monitor import SideEffectMonitor
from .survey import Gauge, Survey
from .values.complex_powers import require_no_complex_power_made_real
from .values.conversion import result_node
from .values.stand_in import INT, StandIn, wrap
from .verification import FIRST_CALLS, Verifier

# A traced function's objects hold stand-ins for a while, which no other trace may meet.
_TRACE_LOCK = threading.RLock()
# Compact code compiles enough sooner to repay its slower steps if it has this share of the size.
_COMPACT_SHARE = 0.75


class Traced(NamedTuple):
    """The result of tracing a function.

    Attributes
    ----------
    point : Node
        The symbol that stands for the variables.
    value : Node
        The function's value, as a graph over `point`.
    notes : tuple of str
        Warnings for the user.
    solver_error : float
        The share by which the tolerances of the function's solvers let their results be off, or 0.
    survey : Survey
        The graph at sample points, which shows how near its loops come to their limits.
    with_handover : callable
        Gives the gauge of a graph whose explicit methods hand stiff ODEs over to the Rosenbrock
        method, or `None` if there is no such graph.
    """

    point: Node
    value: Node
    notes: tuple[str, ...]
    solver_error: float
    survey: Survey
    with_handover: Callable[[], Gauge | None]

    @property
    def gauge(self) -> Gauge:
        return self.survey.gauge

    def survey_at(self, points: np.ndarray, cells: np.ndarray) -> Survey:
        """The survey of other points at the lowest limits, with a handover if that helps."""
        survey = Survey(self.gauge.lowest, points, cells, self.solver_error)
        if survey.is_within_limits or (gauge := self.with_handover()) is None:
            return survey
        return min(survey, replace(survey, gauge=gauge), key=attrgetter("past_and_near"))

    def covering(self, points: np.ndarray, cells: np.ndarray) -> Survey:
        """The survey of other points, by the form of the graph that leaves the fewest out."""
        return self.survey_at(points, cells).with_limits_for_all


class _Integers(NamedTuple):
    """An operand of reals that are whole numbers, which the function gets as integers."""

    node: Node


def trace(
    func: Callable[..., Any],
    low: np.ndarray,
    high: np.ndarray,
    args: Sequence[Any] = (),
    *,
    scalar: bool = True,
    integer: np.ndarray | bool = False,
    sign: float = 0.0,
    samples: Callable[[int], np.ndarray] | None = None,
    before_call: Callable[[], None] | None = None,
) -> Traced:
    """Turn `func(x, *args)` into a graph, and check the graph against the function.

    Parameters
    ----------
    func : callable
        The user's function. It gets integers if it is wrapped in `OnIntegers`.
    low, high : ndarray
        Bounds on the variables. The graph is valid only between them, so in a sweep they
        must enclose the bounds of every cell.
    args : sequence
        Further arguments. A data node among them is swept: it has one value for each cell.
    scalar : bool
        Whether the function must return one number. Otherwise its value is flattened.
    integer : ndarray of bool
        The variables that take only whole values.
    sign : float
        1 if the caller minimises, -1 if it maximises, and 0 if neither. The check takes NaN
        and the infinity that can never be optimal for equal.
    samples : callable, optional
        Gives so many points at which to check the graph. By default they are uniform.
    before_call : callable, optional
        Runs before each call of the function, on numbers or on stand-ins. It may refuse.

    Returns
    -------
    Traced

    Raises
    ------
    Untraceable
        If the function cannot become a graph, for whatever reason. Any other exception is
        one that the function itself raised on real numbers.
    """
    low, high = np.asarray(low, float), np.asarray(high, float)
    point = symbol(low.shape)
    verifier = Verifier(func, args, scalar, low, high, integer, sign, samples, before_call)
    variables: Any = point
    if type(func) is OnIntegers:
        func, variables = func.func, _Integers(point)

    def graph(monitor: SideEffectMonitor, hands_over: bool = False) -> tuple[Node, TraceContext]:
        ranges, operands = Ranges(point, low, high), (variables, *args)
        graph_of = partial(
            _graph_of, func, operands, monitor, ranges, before_call, hands_over=hands_over
        )
        try:
            value, context = graph_of()
        except Untraceable:
            # Only rewritten code can index NumPy's own arrays by the variables.
            if variables is point or (code := _code_of(func)) is None or rewritten_code(code):
                raise
            value, context = graph_of(lifts_arrays=True)
        if context.has_ode and not compiles_quickly([value], cuda=True):
            compact, _ = graph_of(lifts_arrays=context.lifts_arrays, is_compact=True)
            value = compact if _is_worth_its_slowness(compact, value) else value
        value = reshape(value, () if scalar and value.size == 1 else (value.size,))
        require_no_convention(value, partial(verifier.graph_values, point))
        return with_salt(value), context

    def surveyed(real_calls: Sequence[int]) -> Traced:
        """Trace the function, after real calls at the samples with these numbers."""
        # The first call fills any caches of constants.
        verifier.sample(real_calls[:1])
        watched_call = partial(verifier.sample, real_calls[1:])
        monitor = SideEffectMonitor(_named_roots(func, args), watched_call)
        value, context = graph(monitor)
        survey = verifier.survey(point, value, context.solver_error)
        handover = (
            cache(partial(with_handover, monitor)) if context.has_explicit_method else lambda: None
        )
        return Traced(
            point, survey.calibrated(), monitor.notes(), survey.solver_error, survey, handover
        )

    def with_handover(monitor: SideEffectMonitor) -> Gauge | None:
        with suppress(Untraceable), _tracing(func):
            monitor.take_snapshot()
            gauge = Gauge(point, graph(monitor, hands_over=True)[0])
            return gauge if gauge.evaluator.is_compiled else None
        return None

    with _tracing(func, verifier):
        try:
            traced = surveyed(FIRST_CALLS)
        except (ValueError, IndexError, RuntimeError) as error:
            if error is not verifier.function_error:
                raise
            # A solver that fails raises, or returns too few values. That point just has no value.
            traced = surveyed(verifier.avoiding_failure(lambda: surveyed(()).survey))
        verifier.verify(traced.survey)
    return traced


def _is_worth_its_slowness(compact: Node, written_out: Node) -> bool:
    """Whether to take the compact form of ODEs, which gains little if most code is elsewhere."""
    is_much_smaller = code_size([compact]) <= _COMPACT_SHARE * code_size([written_out])
    return is_much_smaller or not compiles_quickly([written_out], cuda=False)


def trace_call(func: Callable[..., Any], *operands: Any) -> Node:
    """Turn a call on nodes, such as that of a user's move or schedule, into a node.

    Unlike `trace`, this never calls the function on real numbers, so the result is not checked.

    Parameters
    ----------
    func : callable
        The function to trace.
    *operands
        Its arguments. Nodes become stand-ins, and so do nodes that an argument's methods return.

    Returns
    -------
    Node

    Raises
    ------
    Untraceable
        If the call cannot become a graph.
    """
    with _tracing(func):
        monitor = SideEffectMonitor(_named_roots(func, ()), lambda: None)
        return with_salt(_graph_of(func, operands, monitor, None, None, _NodeAdapter)[0])


@contextmanager
def _tracing(func: Callable[..., Any], verifier: Verifier | None = None) -> Iterator[None]:
    """A context that turns any failure, except the function's own, into `Untraceable`."""
    try:
        with _TRACE_LOCK, np.errstate(all="ignore"):
            yield
    except Untraceable as refusal:
        refusal.place = refusal.place or _definition(func)
        raise
    except Exception as error:
        if verifier is not None and error is verifier.function_error:
            raise
        what = f"this function ({describe_error(error)})"
        raise Untraceable(what, place=_definition(func)) from error


def _named_roots(func: Any, args: Sequence[Any]) -> dict[str, Any]:
    """The objects from which the search for side effects starts, by their names in messages."""
    return {"self": func} | {f"args[{k}]": arg for k, arg in enumerate(args)}


def _graph_of(
    func: Callable[..., Any],
    operands: Sequence[Any],
    monitor: SideEffectMonitor,
    ranges: Ranges | None,
    before_call: Callable[[], None] | None,
    convert_object: Callable[[Any], Any] = lambda operand: operand,
    lifts_arrays: bool = False,
    hands_over: bool = False,
    is_compact: bool = False,
) -> tuple[Node, TraceContext]:
    """The graph of `func(*operands)`, joined and rolled, and what its runs have found."""
    context = TraceContext(
        hooks,
        ranges,
        lifts_arrays,
        hands_over,
        is_compact=is_compact,
        external_floats=monitor.snapshot.external_floats,
        outer_iterators=monitor.snapshot.iterators,
    )

    def call(recording: Recording) -> Node:
        if before_call:
            before_call()
        adapted = traced_callable(func)
        recording.outermost = _code_of(adapted)
        given = (indexable(_stand_in(item, convert_object)) for item in operands)
        return result_node(adapted(*given))

    # The user has seen any warnings in the real calls. Those of the tracer are not theirs.
    with _without_garbage_collection(), warnings.catch_warnings(action="ignore"):
        value = explore(partial(monitor.run, call), context)
        monitor.require_independent(value)
        require_no_complex_power_made_real(context)
        return roll_loops(value, context.created, context.loops), context


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Pause the cycle collector, which would keep scanning the many nodes of a long loop."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _stand_in(operand: Any, convert_object: Callable[[Any], Any]) -> Any:
    """What the traced function receives in place of an operand."""
    if isinstance(operand, _Integers):
        return wrap(operand.node, dtype=INT)
    if isinstance(operand, Node):
        if operand.kind is Kind.INT:
            return wrap(apply(Op.INT_TO_REAL, operand), dtype=INT)
        return wrap(operand)
    is_data = operand is None or np.isscalar(operand) or hasattr(type(operand), "__len__")
    return resolve(operand) if is_data else convert_object(operand)


class _NodeAdapter:
    """A proxy through which traced code can use an object that takes and returns nodes."""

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
    """The code object that runs when `func` is called, if that is Python code."""
    # Only types are asked, as any attribute of the user's object may raise.
    while type(func) in (partial, MethodType):
        func = func.func if type(func) is partial else func.__func__
    if type(func) is not FunctionType:
        func = inspect.getattr_static(type(func), "__call__", None)
    return func.__code__ if type(func) is FunctionType else None


def _definition(func: Any) -> SourceLine | None:
    """The line on which a function is defined, for a refusal that has no line of its own."""
    code = _code_of(inspect.getattr_static(func, "__wrapped__", func))
    return line_of_definition(code, {}) if code else None
