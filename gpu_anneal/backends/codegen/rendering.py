"""The renderer, which turns a program into the source of one kernel that loops over steps."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from gpu_anneal.backends.layout import Layout
from gpu_anneal.backends.lowering.lanes import conflict_free_orders
from gpu_anneal.backends.lowering.memory import Allocation, Space, allocate, state_offsets
from gpu_anneal.backends.lowering.scalarize import ORIGIN, Scalarizer, Store, as_affine
from gpu_anneal.graph.affine import combine
from gpu_anneal.graph.node import Data, make
from gpu_anneal.graph.operations import Op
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

from .accesses import PATH, AccessWriter
from .arguments import Arguments, DataLayout, pack
from .cache_key import cache_key
from .dialects import KernelParts, source_file
from .expressions import ExpressionWriter
from .loops import LoopWriter, rounds
from .size import needs_compact_code

# A SIMD branch with fewer lines runs even if no chain takes it: a mispredicted jump costs more.
_SHORTEST_SKIPPED_BRANCH = 40
_CACHE_SIZE = 64


@dataclass(frozen=True)
class Source:
    """The text of a kernel, its data, and the scratch memory that it needs for each chain."""

    text: str
    arguments: Arguments
    scratch_slots: int


@dataclass(frozen=True)
class _CachedSource:
    """A source without its data. A number in `data_order` indexes the data of `cache_key`."""

    text: str
    data_order: list[list[Data | int]]
    scratch_slots: int


_cache: dict[Hashable, _CachedSource] = {}


def render(program: Program, state: Sequence[Variable], layout: Layout) -> Source:
    """Generate the C or CUDA kernel that runs a program once for each step.

    Parameters
    ----------
    program
        What one chain does in one step.
    state
        The variables that last from step to step, in their order in memory.
    layout
        The language, the precision and the number of threads for each chain.
    """
    key, data = cache_key(program, state, layout)
    if (rendered := _cache.get(key)) is None:
        verify(program)
        if len(_cache) >= _CACHE_SIZE:
            _cache.clear()
        rendered = _cache[key] = _Renderer(program, state, layout).source(data)
    data_order = (
        [data[k] if isinstance(k, int) else k for k in group] for group in rendered.data_order
    )
    return Source(rendered.text, pack(layout.real, *data_order), rendered.scratch_slots)


class _Renderer:
    """Lowers a program on construction, and then writes its source."""

    def __init__(self, program: Program, state: Sequence[Variable], layout: Layout):
        self.program = program
        self.layout = layout
        order = program.nodes()
        self.scalarizer = Scalarizer(order, layout)
        self.stores = {id(line): self._stores(line) for line in flattened(program.statements)}
        self.offsets = state_offsets(state)
        self.slots = sum(variable.size for variable in state)

        # The state is copied to fast memory on entry, and back on exit. `saved` has a second
        # variable for each, which stands for its place in main memory.
        used = [variable for variable in state if variable in self.scalarizer.accessed]
        saved = {variable: replace(variable) for variable in used}
        assigned = {s.address.array for stores in self.stores.values() for s in stores}
        self.entry = {v: self._copy(saved[v], v) for v in used}
        self.exit = {v: self._copy(v, saved[v]) for v in used if v in assigned}
        for variable in (PATH, *saved.values()):
            self.scalarizer.accessed.pop(variable, None)

        materialized = [node for node in order if node in self.scalarizer.materialized]
        orders = conflict_free_orders(materialized, layout.lanes) if layout.lanes > 1 else {}
        # A narrowed kernel converts the state once, on entry, so it works on none of it in place.
        in_place = {} if layout.is_narrowed else self.offsets
        self.allocations = allocate(
            self.scalarizer, in_place, lambda n: rounds(n, layout.lanes, orders.get(n))
        )
        self.allocations |= {
            copy: Allocation(Space.STATE, 0, self.offsets[v]) for v, copy in saved.items()
        }
        self.accesses = AccessWriter(
            self.allocations,
            DataLayout(layout),
            ExpressionWriter(layout, needs_compact_code(order)),
        )
        self.writer = LoopWriter(self.scalarizer, self.accesses, orders)

    def _stores(self, statement: Statement) -> list[Store]:
        """Scalarize a statement. This comes first, as allocation needs to know every access."""
        match statement:
            case Assign(targets, values, row, masked):
                number = ORIGIN if row is None else as_affine(self.scalarizer.at(row))
                return [
                    store
                    for target, value in zip(targets, values, strict=True)
                    for store in self.scalarizer.assignment(
                        target, value, combine(0, [(value.size, number)]), masked
                    )
                ]
            case Log(row, values):
                *offsets, size = itertools.accumulate((value.size for value in values), initial=0)
                return [
                    store
                    for offset, value in zip(offsets, values, strict=True)
                    for store in self.scalarizer.assignment(
                        PATH, value, as_affine(self.scalarizer.at(row * size + offset)), masked=True
                    )
                ]
            case Pin(value) | When(value):
                self.scalarizer.at(value)
        return []

    def _copy(self, source: Variable, target: Variable) -> list[Store]:
        value = make(Op.READ, source.kind, source.shape, arg=(source, -1))
        return self.scalarizer.assignment(target, value)

    def source(self, data: Sequence[Data]) -> _CachedSource:
        writer, data_layout = self.writer, self.accesses.data_layout
        self._write_copies(self.entry)
        with writer.scope() as body:
            self._statements(self.program.statements)
        writer.block("for (int step = first_step; step < last_step; ++step)", body)
        self._write_copies(self.exit)
        table = f"{data_layout.sizes['ints']} + cell * {len(data_layout.swept)}"
        bases = [f"const int base{k} = ints[{table} + {k}];" for k in data_layout.swept.values()]
        lines = [*bases, *self.accesses.declarations(), *writer.lines]
        parts = KernelParts(
            functions="\n".join(self.accesses.expressions.definitions.values()),
            body=textwrap.indent("\n".join(lines), "    "),
            arguments=data_layout.declared_scalars(),
            state_slots=self.slots,
            scratch_slots=self._slots_in(Space.SCRATCH),
            shared_slots=self._slots_in(Space.SHARED),
        )
        numbers: dict[Data, Data | int] = {piece: k for k, piece in enumerate(data)}
        data_order = [
            [numbers.get(piece, piece) for piece in group] for group in data_layout.data_order()
        ]
        return _CachedSource(source_file(parts, self.layout), data_order, parts.scratch_slots)

    def _slots_in(self, space: Space) -> int:
        return sum(home.size for home in self.allocations.values() if home.space is space)

    def _write_copies(self, copies: dict[Variable, list[Store]]) -> None:
        """Copy the state between main memory and fast memory, for the variables that have both."""
        resident = (
            stores for v, stores in copies.items() if self.allocations[v].space is not Space.STATE
        )
        with self.writer.scope() as body:
            self.writer.write([store for stores in resident for store in stores])
        self.writer.block("", body)

    def _statements(self, statements: Sequence[Statement]) -> None:
        writer = self.writer
        for statement in statements:
            match statement:
                case Pin(value):
                    writer.value(self.scalarizer.at(value))
                case When():
                    self._branch(statement)
                case Repeat(counter, count, inner):
                    with writer.scope() as body:
                        self._statements(inner)
                    if self.layout.cuda:
                        writer.lines.append("#pragma unroll 1")
                    writer.for_loop(counter.arg, count, body)
                case _:
                    writer.write(self.stores[id(statement)])

    def _branch(self, statement: When) -> None:
        """Write a branch. In SIMD code all chains go through it together, with masked stores."""
        writer, outer_mask = self.writer, self.writer.mask
        condition = writer.value(self.scalarizer.at(statement.condition))
        head = f"if ({condition.text})"
        if condition.vector:
            writer.mask = writer.new_name("mask")
            both = condition.text if outer_mask is None else f"{outer_mask} & {condition.text}"
            writer.lines.append(f"const vint {writer.mask} = {both};")
            head = f"if (v_any({writer.mask}))"
        unspeculable_before = writer.unspeculable
        with writer.scope() as body:
            self._statements(statement.body)
        short = len(body) < _SHORTEST_SKIPPED_BRANCH
        speculate = condition.vector and short and writer.unspeculable == unspeculable_before
        writer.block("" if speculate and not statement.else_break else head, body)
        if statement.else_break:
            writer.lines.append("else break;")
        writer.mask = outer_mask
