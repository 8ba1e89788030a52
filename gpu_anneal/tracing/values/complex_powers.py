"""Powers of Python floats that may be complex: `(-8.0) ** 0.5` is, where NumPy gives NaN.

The graph has NaN there, which is right as long as the function then has no real value either. It
is refused if the power reaches an operation that makes a complex number real again, such as `abs`.
"""

from __future__ import annotations

from collections.abc import Iterator

from gpu_anneal.graph.node import Node, in_order
from gpu_anneal.graph.operations import Op
from gpu_anneal.tracing.context import TraceContext
from gpu_anneal.tracing.errors import Untraceable, current_line
from gpu_anneal.tracing.recording import Recording, current

from .stand_in import FLOAT, StandIn

_MAX_EXITS_SEARCHED = 8


def note_power(base: StandIn, exponent: StandIn, result: Node) -> None:
    """Record `result`, which is `base ** exponent` of Python numbers, if it may be complex."""
    recording, literal = current(), exponent.node
    if exponent.dtype is not FLOAT or (literal.op is Op.CONSTANT and literal.arg.is_integer()):
        return
    ranges = recording.context.ranges
    if ranges is None or ranges.of(base.node).low >= 0:
        return
    if not any(_rules_out_negative(*fact, base.node) for fact in _known_tests(recording)):
        recording.context.complex_powers.setdefault(result, current_line())


def _known_tests(recording: Recording) -> Iterator[tuple[Node, bool]]:
    """Conditions whose outcome is known in the running code: from forks, returns and branches."""
    yield from recording.decided.items()
    yield from ((each.condition, False) for each in recording.exits[-_MAX_EXITS_SEARCHED:])
    guard = recording.guard
    while guard.op is Op.LOGICAL_AND:
        guard, test = guard.sources
        yield test, True
    yield guard, True


def _rules_out_negative(test: Node, outcome: bool, value: Node) -> bool:
    """Whether this outcome of a test says `value > 0` or the like."""
    if test.op is Op.LOGICAL_NOT:
        return _rules_out_negative(test.sources[0], not outcome, value)
    comparisons = (Op.GREATER, Op.GREATER_EQUAL) if outcome else (Op.LESS, Op.LESS_EQUAL)
    if test.op not in comparisons:
        return False
    compared, limit = test.sources
    return compared is value and limit.op is Op.CONSTANT and limit.arg >= 0


def note_made_real(value: StandIn) -> None:
    """Record that `value` goes into an operation, such as `abs`, that makes complex real."""
    context = current().context
    if context.complex_powers:
        context.made_real.extend(value.parts)


def note_cast_to_real(value: StandIn) -> None:
    """Like `note_made_real`, for an operation that raises if the operand is Python's `complex`."""
    if not value.is_python:
        note_made_real(value)


def require_no_complex_power_made_real(context: TraceContext) -> None:
    """Refuse the function if it may have a real value at a point where a power is complex."""
    for node in in_order(context.made_real):
        if node in context.complex_powers:
            raise Untraceable(
                "a fractional power of a Python float that may be negative, which is complex",
                "use np.power, which gives NaN there, or take abs() of the base",
                context.complex_powers[node],
            )
