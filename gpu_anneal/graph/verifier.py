"""The verifier, which checks the kinds, shapes and arities in a program before it runs.

Indices that are computed at run time are checked by the interpreter.
"""

from __future__ import annotations

from collections.abc import Sequence

from .affine import view_position
from .node import Node, Shape, as_ramp
from .operations import IDENTITIES, OPERATIONS, Kind, Op
from .program import Assign, Log, Program, Statement, When, flattened

_LEAVES = {Op.CONSTANT, Op.DATA, Op.RAMP, Op.READ, Op.GIVEN}


class InvalidProgram(RuntimeError):
    """A program is malformed, or does something that C leaves undefined."""


def verify(program: Program) -> None:
    """Raise `InvalidProgram` if a node or a statement is malformed."""
    for node in program.nodes():
        if (fault := _node_fault(node)) is not None:
            raise InvalidProgram(f"{node} of {list(node.sources)}: {fault}")
    for statement in flattened(program.statements):
        if (fault := _statement_fault(statement)) is not None:
            raise InvalidProgram(f"{type(statement).__name__}: {fault}")


def _node_fault(node: Node) -> str | None:
    """What is wrong with a node, if anything."""
    if node.op in OPERATIONS:
        return _elementwise_fault(node)
    if node.op in _LEAVES and not node.sources:
        return None
    match node.op, node.sources:
        case Op.REDUCE, (array,):
            return _reduction_fault(node, array)
        case Op.GATHER, (array, positions):
            return _positions_fault(positions, array) or _mismatch(
                node, array.kind, positions.shape
            )
        case Op.SCATTER, sources if len(sources) % 2 == 0:
            for positions, values in zip(sources[::2], sources[1::2], strict=True):
                if fault := _positions_fault(positions, node):
                    return fault
                if fault := _mismatch(values, Kind.REAL, positions.shape):
                    return fault
            return None
        case Op.CONCATENATE, parts if parts:
            if any(part.kind is not node.kind for part in parts):
                return "the parts must have the kind of the whole"
            return _mismatch(node, node.kind, (sum(part.size for part in parts),))
        case Op.SYMBOL, _:
            return "a symbol must be substituted before the program runs"
        case Op.LOOP | Op.OUTPUT, _:
            return "a loop must be recorded with `Program.hold`"
    return "no such node"


def _elementwise_fault(node: Node) -> str | None:
    operation, operands = OPERATIONS[node.op], node.sources
    if len(operands) != operation.arity:
        return f"the number of operands must be {operation.arity}"
    if any(operand.shape not in ((), node.shape) for operand in operands):
        return "each operand must be a scalar or have the shape of the result"
    if node.op is Op.WHERE:
        if operands[0].kind is not Kind.BOOL:
            return "the condition must be bool"
        operands = operands[1:]
    kind = operands[0].kind
    if kind not in operation.takes or any(operand.kind is not kind for operand in operands):
        return "the operands must all be " + " or all ".join(k.value for k in operation.takes)
    return _mismatch(node, operation.kind or kind, node.shape)


def _reduction_fault(node: Node, array: Node) -> str | None:
    op, axes = node.arg
    if op not in IDENTITIES or array.kind not in OPERATIONS[op].takes:
        return f"{op} does not reduce {array.kind.value} elements"
    kept = tuple(extent for axis, extent in enumerate(array.shape) if axis not in axes)
    return _mismatch(node, array.kind, kept)


def _positions_fault(positions: Node, array: Node) -> str | None:
    if positions.kind is not Kind.INT:
        return "positions must be int"
    if positions.size and (strided := as_ramp(positions)) is not None:
        least, greatest = view_position(positions.shape, *strided).span()
        if least < 0 or greatest >= array.size:
            return f"positions {least} to {greatest} are out of range"
    return None


def _statement_fault(statement: Statement) -> str | None:
    """What is wrong with a statement, if anything."""
    expected: Sequence[tuple[Node, Kind, Shape]] = []
    match statement:
        case When(condition):
            expected = [(condition, Kind.BOOL, ())]
        case Log(row, values):
            expected = [(row, Kind.INT, ()), *((value, Kind.REAL, value.shape) for value in values)]
        case Assign(targets, values, None):
            expected = [(v, t.kind, t.shape) for t, v in zip(targets, values, strict=True)]
        case Assign(targets, values, Node() as row):
            stored = [(v, t.kind, t.shape[1:]) for t, v in zip(targets, values, strict=True)]
            expected = [(row, Kind.INT, ()), *stored]
    return next(filter(None, (_mismatch(*each) for each in expected)), None)


def _mismatch(node: Node, kind: Kind, shape: Shape) -> str | None:
    if node.kind is kind and node.shape == shape:
        return None
    return f"{node} must be {kind.value}{list(shape)}"
