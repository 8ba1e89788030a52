"""Spells the declarations, loads and stores of variables, wherever they live."""

from __future__ import annotations

from collections.abc import Mapping
from typing import cast

from gpu_anneal.graph.affine import Affine, Term, combine, row_major, unflatten
from gpu_anneal.graph.node import Data, Node
from gpu_anneal.graph.operations import Kind
from gpu_anneal.graph.program import Variable

from .elements import Place
from .expressions import Expressions, Value
from .memory import Home, Space
from .packing import Packer

# Stands for the table of recorded paths, which all chains share.
PATH = Variable("path")

_ROUND = "round"


class Accesses:
    def __init__(self, homes: Mapping[Variable, Home], packer: Packer, expressions: Expressions):
        self.homes = homes
        self.packer = packer
        self.expressions = expressions
        self.simd = not packer.layout.cuda

    def declarations(self) -> list[str]:
        return [
            f"{Value('', variable.kind, self.simd).type} {_name(variable)}[{max(home.size, 1)}];"
            for variable, home in self.homes.items()
            if home.space in (Space.LOCAL, Space.STRIPED)
        ]

    def is_common(self, array: Variable | Data) -> bool:
        """Whether the lanes of a chain all see the same memory for this array."""
        private = (Space.LOCAL, Space.STRIPED)
        return array is PATH or self.homes[cast(Variable, array)].space not in private

    def load(self, name: str, node: Node, known: Mapping[Node, Value]) -> tuple[Value, str]:
        place: Place = node.arg[0]
        scattered = any(known[unknown].vector for unknown in place.unknowns)
        value = Value(
            name, node.kind, scattered or (self.simd and isinstance(place.array, Variable))
        )
        element = self._element(place, known, scattered)
        if not scattered:
            return value, f"const {value.type} {name} = {element};"
        sign = "-" if node.kind is Kind.BOOL and isinstance(place.array, Data) else ""
        return value, f"{value.type} {name}; EACH {value.element} = {sign}{element};"

    def store(
        self,
        place: Place,
        value: Value,
        op: str | None,
        mask: str | None,
        known: Mapping[Node, Value],
    ) -> str:
        """Only scatters add at positions that vary by chain, and they are never masked."""
        if self.simd and (place.array is PATH or any(known[u].vector for u in place.unknowns)):
            guard = f"if ({mask}[k]) " if mask else ""
            element = self._element(place, known, each=True)
            return f"EACH {guard}{element} {'+=' if op else '='} {value.element};"
        old = Value(self._element(place, known, each=False), value.kind, self.simd)
        new = value.widened() if self.simd else value
        text = new.text if op is None else self.expressions.operation(op, [old, new])
        if mask:
            text = f"v_where({old.type}, {mask}, {text}, {old.text})"
        return f"{old.text} = {text};"

    def _element(self, place: Place, known: Mapping[Node, Value], each: bool) -> str:
        array, position = place
        if isinstance(array, Data):
            return self.packer.element(array, _sum(position, known))
        if array is PATH:
            return f"path[{_sum(position, known)}]"
        home, chain = self.homes[array], "[k]" * each
        if home.space is Space.STRIPED:
            position = _within_lane(position, array, home)
        if home.space in (Space.LOCAL, Space.STRIPED):
            return f"{_name(array)}[{_sum(position, known)}]{chain}"
        buffer = home.space.name.lower()
        if array.kind is not Kind.REAL:
            integers = Value("", array.kind, True).type if self.simd else "integer"
            buffer = f"(({integers}*){buffer})"
        slot = _sum(position._replace(offset=position.offset + home.offset), known)
        return f"{buffer}[{slot}]{chain}" if self.simd else f"{buffer}[({slot}) * WIDTH]"


def _name(variable: Variable) -> str:
    return f"{variable.name}_"


def _within_lane(position: Affine, variable: Variable, home: Home) -> Affine:
    """The position in a lane's own part of an array, whose striped axis counts rounds."""
    axis, shape = home.striped_axis, list(variable.shape)
    indices = cast(list[Affine], unflatten(position, shape))
    shape[axis] = home.size * shape[axis] // variable.size
    indices[axis] = Affine(0, (Term(_ROUND, shape[axis], 1),))
    return combine(0, zip(row_major(shape), indices, strict=True))


def _sum(position: Affine, known: Mapping[Node, Value]) -> str:
    terms = []
    for unknown, _, factor in position.terms:
        text = known[unknown].element if isinstance(unknown, Node) else str(unknown)
        terms.append(text if factor == 1 else f"{text} * {factor}")
    return " + ".join([*terms, str(position.offset)] if position.offset or not terms else terms)
