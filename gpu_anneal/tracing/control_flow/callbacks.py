"""Tracing a function that a solver calls many times, such as the right side of an ODE."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from gpu_anneal.graph.node import Node, Shape, in_order, substitute, symbol
from gpu_anneal.graph.operations import Op
from gpu_anneal.tracing.context import LoopRecord
from gpu_anneal.tracing.recording import Recording, current, refuse
from gpu_anneal.tracing.rolling import roll_loops

from .paths import all_paths

# The Python loops of a smaller graph stay unrolled, which shows a solver how sparse it is.
_LARGEST_UNROLLED = 600


@dataclass(frozen=True)
class Callback:
    """A function's value as a graph over symbols. It is NaN where the function raises."""

    inputs: list[Node]
    value: Node
    can_raise: bool

    def __call__(self, *operands: Node) -> Node:
        return substitute([self.value], dict(zip(self.inputs, operands, strict=True)))[0]

    def varies(self) -> bool:
        """Whether it depends on more than its inputs: on the variables, or on swept data."""
        return any(
            node.arg.rows is not None if node.op is Op.DATA else node.op is Op.SYMBOL
            for node in in_order([self.value], self.inputs.__contains__)
        )


def traced_callback(function: Callable[..., Node], *shapes: Shape) -> Callback:
    """Trace a function of nodes with these shapes, which runs the user's code."""
    first, second = (_once(function, [symbol(shape) for shape in shapes]) for _ in range(2))
    if not set(first.inputs).isdisjoint(in_order([second.value])):
        refuse(
            "a function that remembers a solver's earlier calls",
            "make it depend on nothing but its arguments",
        )
    return second


def _once(function: Callable[..., Node], inputs: list[Node]) -> Callback:
    outer, recordings = current(), []
    loops, created = LoopRecord(), outer.context.created
    count_before = len(created)

    def begin(decisions: list[bool]) -> Recording:
        recordings.append(outer.nested(decisions, loops))
        return recordings[-1]

    try:
        value = all_paths(lambda _: function(*inputs), begin)
    except Exception as refusal:
        outer.interrupt(refusal)
    if len(created) - count_before > _LARGEST_UNROLLED:
        value = roll_loops(value, created, loops.inner)
    return Callback(inputs, value, any(recording.exits for recording in recordings))
