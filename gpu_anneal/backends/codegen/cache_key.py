"""The key under which a rendered source is cached. It ignores the values of the data."""

from collections.abc import Hashable, Sequence

from gpu_anneal.backends.layout import Layout
from gpu_anneal.graph.node import Data, Node
from gpu_anneal.graph.operations import Kind, Op
from gpu_anneal.graph.program import (
    Assign,
    Program,
    Repeat,
    Statement,
    Variable,
    When,
    expressions,
)


def cache_key(
    program: Program, state: Sequence[Variable], layout: Layout
) -> tuple[Hashable, list[Data]]:
    """A key of all that the source depends on, and the program's data in the key's order."""
    numbers = {node: number for number, node in enumerate(program.nodes())}

    def argument(node: Node) -> Hashable:
        if node.op is Op.DATA:
            shared = node.arg.rows is None
            # The positions that lanes scatter to decide the order of their iterations.
            if shared and layout.lanes > 1 and node.kind is Kind.INT and node.shape:
                return node.arg.values.tobytes()
            return shared
        if node.op is Op.READ:
            return _variable(node.arg[0]), node.arg[1]
        return repr(node.arg)

    def describe(statement: Statement) -> Hashable:
        own = type(statement).__name__, *(numbers[node] for node in expressions(statement))
        match statement:
            case Assign(targets, _, _, masked):
                return own, masked, *map(_variable, targets)
            case When(_, body, else_break):
                return own, else_break, *map(describe, body)
            case Repeat(counter, count, body):
                return own, counter.arg, count, *map(describe, body)
        return own

    nodes = tuple(
        (node.op, node.kind, node.shape, argument(node), *(numbers[s] for s in node.sources))
        for node in numbers
    )
    key = layout, tuple(map(_variable, state)), nodes, *map(describe, program.statements)
    return key, [node.arg for node in numbers if node.op is Op.DATA]


def _variable(variable: Variable) -> Hashable:
    return variable.name, variable.shape, variable.kind
