"""Recognises a program that was rendered before, whatever the values of its data."""

from collections.abc import Hashable, Sequence

from gpu_anneal.graph.node import Data, Node
from gpu_anneal.graph.operations import Kind
from gpu_anneal.graph.program import (
    Assign,
    Program,
    Repeat,
    Statement,
    Variable,
    When,
    expressions,
)

from .layout import Layout


def signature(
    program: Program, state: Sequence[Variable], layout: Layout
) -> tuple[Hashable, list[Data]]:
    """All that the source depends on, and the program's data in the order of that description."""
    numbers = {node: number for number, node in enumerate(program.nodes())}

    def argument(node: Node) -> Hashable:
        if node.op == "data":
            # Where lanes scatter to decides the order of their iterations.
            positions = layout.lanes > 1 and node.kind is Kind.INT and node.arg.rows is None
            return node.arg.rows is None, positions and bool(
                node.shape
            ) and node.arg.values.tobytes()
        if node.op == "read":
            return _variable(node.arg[0]), node.arg[1]
        return repr(node.arg)

    def describe(statement: Statement) -> Hashable:
        own = type(statement).__name__, *(numbers[node] for node in expressions(statement))
        match statement:
            case Assign(targets, _, _, masked):
                return own, masked, *map(_variable, targets)
            case When(_, body):
                return own, *map(describe, body)
            case Repeat(counter, count, body):
                return own, counter.arg, count, *map(describe, body)
        return own

    nodes = tuple(
        (node.op, node.kind, node.shape, argument(node), *(numbers[s] for s in node.sources))
        for node in numbers
    )
    key = layout, tuple(map(_variable, state)), nodes, *map(describe, program.statements)
    return key, [node.arg for node in numbers if node.op == "data"]


def _variable(variable: Variable) -> Hashable:
    return variable.name, variable.shape, variable.kind
