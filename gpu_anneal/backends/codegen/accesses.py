"""The C code for declarations, loads and stores of variables, in every address space."""

from __future__ import annotations

from collections.abc import Mapping
from typing import cast

from gpu_anneal.backends.lowering.memory import Allocation, Space
from gpu_anneal.backends.lowering.scalarize import Address
from gpu_anneal.graph.affine import Affine, Term, combine, row_major, unflatten
from gpu_anneal.graph.node import Data, Node
from gpu_anneal.graph.operations import Kind, Op
from gpu_anneal.graph.program import Variable

from .arguments import DataLayout
from .expressions import ExpressionWriter, Value

# Stands for the table of recorded paths, which all chains share.
PATH = Variable("path")

_PRIVATE = Space.LOCAL, Space.STRIPED
# The C variable that counts the rounds of a loop that the lanes share.
ROUND = "round"


class AccessWriter:
    """Writes loads and stores. Its methods take `known`, the C value of each scalar in scope."""

    def __init__(
        self,
        allocations: Mapping[Variable, Allocation],
        data_layout: DataLayout,
        expressions: ExpressionWriter,
    ):
        self.allocations = allocations
        self.data_layout = data_layout
        self.expressions = expressions
        self.simd = not data_layout.layout.cuda
        self.is_narrowed = data_layout.layout.is_narrowed

    def declarations(self) -> list[str]:
        """The declarations of the arrays that are private to a thread."""
        return [
            f"{self._type(variable)} {_name(variable)}[{max(allocation.size, 1)}];"
            for variable, allocation in self.allocations.items()
            if allocation.space in _PRIVATE
        ]

    def _type(self, variable: Variable) -> str:
        return Value("", variable.kind, self.simd).type

    def is_shared(self, array: Variable | Data) -> bool:
        """Whether the lanes of a chain all see the same memory for this array."""
        return array is PATH or self.allocations[cast(Variable, array)].space not in _PRIVATE

    def load(self, name: str, node: Node, known: Mapping[Node, Value]) -> tuple[Value, str]:
        """The value of a `LOAD` node, and the statement that defines it as `name`."""
        address: Address = node.arg[0]
        per_chain = self._is_per_chain(address, known)
        value = Value(
            name, node.kind, per_chain or (self.simd and isinstance(address.array, Variable))
        )
        element = self._element(address, known, per_chain)
        if not per_chain:
            return value, f"const {value.type} {name} = {element};"
        # In a vector, true has all bits set.
        sign = "-" if node.kind is Kind.BOOL and isinstance(address.array, Data) else ""
        if address.is_computed:
            return value, f"const {value.type} {name} = v_each({value.type}, {sign}{element});"
        return value, f"{value.type} {name}; EACH {value.element} = {sign}{element};"

    def store(
        self,
        address: Address,
        value: Value,
        op: Op | None,
        mask: str | None,
        known: Mapping[Node, Value],
    ) -> str:
        """The statement that stores a value, or combines it by `op`, for the chains in `mask`."""
        if self._is_per_chain(address, known):
            guard = f"if ({mask}[k]) " if mask else ""
            element = self._element(address, known, per_chain=True)
            return f"EACH {guard}{element} {'+=' if op else '='} {value.element};"
        old = Value(self._element(address, known, per_chain=False), value.kind, self.simd)
        new = value.as_vector() if self.simd else value
        text = new.text if op is None else self.expressions.operation(op, [old, new])
        if mask:
            text = f"v_where({old.type}, {mask}, {text}, {old.text})"
        return f"{old.text} = {text};"

    def _is_per_chain(self, address: Address, known: Mapping[Node, Value]) -> bool:
        """Whether SIMD code must access an address one chain at a time."""
        if not self.simd:
            return False
        allocation = self.allocations.get(cast(Variable, address.array))
        is_converted = self.is_narrowed and allocation and allocation.space is Space.STATE
        is_scattered = address.array is PATH or any(known[u].vector for u in address.unknowns)
        return bool(is_converted or is_scattered)

    def _element(self, address: Address, known: Mapping[Node, Value], per_chain: bool) -> str:
        """The C lvalue at an address. If `per_chain`, it is that of chain `k` of a SIMD block."""
        array, position = address

        def index(size: int) -> str:
            text = _index(position, known)
            return f"CHECKED({text}, {size})" if address.is_computed else text

        if isinstance(array, Data):
            return self.data_layout.element(array, index(array.at(0).size))
        if array is PATH:
            return f"path[{_index(position, known)}]"
        allocation, chain = self.allocations[array], "[k]" if per_chain else ""
        if allocation.space is Space.STRIPED:
            position = _position_in_lane(position, array, allocation)
        if allocation.space in _PRIVATE:
            return f"{_name(array)}[{index(allocation.size)}]{chain}"
        slot = f"{allocation.offset} + {index(array.size)}"
        if allocation.space is Space.STATE and self.is_narrowed:
            kind = "stored" if array.kind is Kind.REAL else "stored_integer"
            if self.simd:
                return f"(({kind}*)state[k / HALF])[({slot}) * HALF + k % HALF]"
            return f"(({kind}*)state)[({slot}) * WIDTH]"
        buffer = allocation.space.name.lower()
        if array.kind is not Kind.REAL:
            integers = self._type(array) if self.simd else "integer"
            buffer = f"(({integers}*){buffer})"
        return f"{buffer}[{slot}]{chain}" if self.simd else f"{buffer}[({slot}) * WIDTH]"


def _name(variable: Variable) -> str:
    return f"{variable.name}_"


def _position_in_lane(position: Affine, variable: Variable, allocation: Allocation) -> Affine:
    """The position within one lane's part of an array, where the round indexes the split axis."""
    axis, shape = allocation.striped_axis, list(variable.shape)
    indices = cast(list[Affine], unflatten(position, shape))
    shape[axis] = allocation.size * shape[axis] // variable.size
    indices[axis] = Affine(0, (Term(ROUND, shape[axis], 1),))
    return combine(0, zip(row_major(shape), indices, strict=True))


def _index(position: Affine, known: Mapping[Node, Value]) -> str:
    """The C expression for an affine position."""
    terms = []
    for unknown, _, factor in position.terms:
        text = known[unknown].element if isinstance(unknown, Node) else str(unknown)
        terms.append(text if factor == 1 else f"{text} * {factor}")
    return " + ".join([*terms, str(position.offset)] if position.offset or not terms else terms)
