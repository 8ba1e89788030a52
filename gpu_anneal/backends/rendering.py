"""Renders a program as the source of one kernel, which loops over steps."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from gpu_anneal.graph.affine import combine
from gpu_anneal.graph.node import Data, make
from gpu_anneal.graph.program import (
    Assign,
    Log,
    Pin,
    Program,
    Repeat,
    Statement,
    Variable,
    When,
    flattened,
)
from gpu_anneal.graph.verifier import verify

from .accesses import PATH, Accesses
from .dialects import Parts, source_file
from .elements import FIRST, Elements, Store, as_affine
from .expressions import Expressions
from .lanes import special_orders
from .layout import Layout
from .loops import LoopWriter, rounds
from .memory import Home, Space, place_variables, state_offsets
from .packing import Arguments, Packer, pack
from .signature import signature

# Below this many lines, doing a branch for no chain at all is cheaper than a mispredicted jump.
_SHORTEST_SKIPPED_BRANCH = 40
_MOST_REMEMBERED = 64


@dataclass(frozen=True)
class Source:
    text: str
    arguments: Arguments
    scratch_slots: int


@dataclass(frozen=True)
class _Rendered:
    """A source without its data. A number in `data_order` is a place in the program's data."""

    text: str
    data_order: list[list[Data | int]]
    scratch_slots: int


_remembered: dict[Hashable, _Rendered] = {}


def render(program: Program, state: Sequence[Variable], layout: Layout) -> Source:
    """The kernel that runs `program` once per step. Only `state` outlasts a step."""
    key, data = signature(program, state, layout)
    if (rendered := _remembered.get(key)) is None:
        verify(program)
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        rendered = _remembered[key] = _Renderer(program, state, layout).source(data)
    data_order = (
        [data[k] if isinstance(k, int) else k for k in group] for group in rendered.data_order
    )
    return Source(rendered.text, pack(layout.real, *data_order), rendered.scratch_slots)


class _Renderer:
    def __init__(self, program: Program, state: Sequence[Variable], layout: Layout):
        self.program = program
        self.layout = layout
        order = program.nodes()
        self.elements = Elements(order, layout)
        self.stores = {id(line): self._stores(line) for line in flattened(program.statements)}
        self.offsets = state_offsets(state)
        self.slots = sum(variable.size for variable in state)

        used = [variable for variable in state if variable in self.elements.touched]
        saved = {variable: replace(variable) for variable in used}
        assigned = {s.place.array for stores in self.stores.values() for s in stores}
        self.entry = {v: self._copy(saved[v], v) for v in used}
        self.exit = {v: self._copy(v, saved[v]) for v in used if v in assigned}
        for variable in (PATH, *saved.values()):
            self.elements.touched.pop(variable, None)

        stored = [node for node in order if node in self.elements.stored]
        orders = special_orders(stored, layout.lanes) if layout.lanes > 1 else {}
        self.homes = place_variables(
            self.elements, self.offsets, lambda n: rounds(n, layout.lanes, orders.get(n))
        )
        self.homes |= {copy: Home(Space.STATE, 0, self.offsets[v]) for v, copy in saved.items()}
        self.accesses = Accesses(self.homes, Packer(layout), Expressions(layout))
        self.writer = LoopWriter(self.elements, self.accesses, orders)

    def _stores(self, statement: Statement) -> list[Store]:
        """Every expression is visited before any is written, to learn where variables can live."""
        match statement:
            case Assign(targets, values, row, masked):
                number = FIRST if row is None else as_affine(self.elements.at(row))
                return [
                    store
                    for target, value in zip(targets, values, strict=True)
                    for store in self.elements.assignment(
                        target, value, combine(0, [(value.size, number)]), masked
                    )
                ]
            case Log(row, values):
                *offsets, size = itertools.accumulate((value.size for value in values), initial=0)
                return [
                    store
                    for offset, value in zip(offsets, values, strict=True)
                    for store in self.elements.assignment(
                        PATH, value, as_affine(self.elements.at(row * size + offset)), masked=True
                    )
                ]
            case Pin(value) | When(value):
                self.elements.at(value)
        return []

    def _copy(self, source: Variable, target: Variable) -> list[Store]:
        value = make("read", source.kind, source.shape, arg=(source, -1))
        return self.elements.assignment(target, value)

    def source(self, data: Sequence[Data]) -> _Rendered:
        writer, packer = self.writer, self.accesses.packer
        self._move(self.entry)
        with writer.scope() as body:
            self._statements(self.program.statements)
        writer.block("for (int step = first_step; step < last_step; ++step)", body)
        self._move(self.exit)
        table = f"{packer.sizes['ints']} + cell * {len(packer.swept)}"
        bases = [f"const int base{k} = ints[{table} + {k}];" for k in packer.swept.values()]
        lines = [*bases, *self.accesses.declarations(), *writer.lines]
        parts = Parts(
            functions="\n".join(self.accesses.expressions.definitions.values()),
            body=textwrap.indent("\n".join(lines), "    "),
            arguments=packer.declared_scalars(),
            state_slots=self.slots,
            scratch_slots=self._slots_in(Space.SCRATCH),
            shared_slots=self._slots_in(Space.SHARED),
        )
        numbers: dict[Data, Data | int] = {piece: k for k, piece in enumerate(data)}
        data_order = [
            [numbers.get(piece, piece) for piece in group] for group in packer.data_order()
        ]
        return _Rendered(source_file(parts, self.layout), data_order, parts.scratch_slots)

    def _slots_in(self, space: Space) -> int:
        return sum(home.size for home in self.homes.values() if home.space is space)

    def _move(self, copies: dict[Variable, list[Store]]) -> None:
        """Copy state between main memory and its faster home, if it has one."""
        resident = (
            stores for v, stores in copies.items() if self.homes[v].space is not Space.STATE
        )
        with self.writer.scope() as body:
            self.writer.write([store for stores in resident for store in stores])
        self.writer.block("", body)

    def _statements(self, statements: Sequence[Statement]) -> None:
        writer = self.writer
        for statement in statements:
            match statement:
                case Pin(value):
                    writer.value(self.elements.at(value))
                case When():
                    self._branch(statement)
                case Repeat(counter, count, inner):
                    with writer.scope() as body:
                        self._statements(inner)
                    turn = counter.arg
                    if self.layout.cuda:
                        writer.lines.append("#pragma unroll 1")
                    writer.block(f"for (int {turn} = 0; {turn} < {count}; ++{turn})", body)
                case _:
                    writer.write(self.stores[id(statement)])

    def _branch(self, statement: When) -> None:
        """In SIMD, chains that disagree all go through the branch, with their stores masked."""
        writer, outer_mask = self.writer, self.writer.mask
        condition = writer.value(self.elements.at(statement.condition))
        head = f"if ({condition.text})"
        if condition.vector:
            writer.mask = writer.fresh("mask")
            both = condition.text if outer_mask is None else f"{outer_mask} & {condition.text}"
            writer.lines.append(f"const vint {writer.mask} = {both};")
            head = f"if (v_any({writer.mask}))"
        with writer.scope() as body:
            self._statements(statement.body)
        loops = any("for (" in line or "EACH" in line for line in body)
        cheap = condition.vector and len(body) < _SHORTEST_SKIPPED_BRANCH and not loops
        writer.block("" if cheap else head, body)
        writer.mask = outer_mask
