"""Incremental evaluation: a chain keeps the sums of its objective, and follows a move in them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from gpu_anneal.graph.node import Node, constant, data, equal, gather, ramp, rows, substitute, where
from gpu_anneal.graph.operations import Kind
from gpu_anneal.graph.program import Program, Variable
from gpu_anneal.graph.sums import Sums
from gpu_anneal.graph.terms import Terms


class Change(NamedTuple):
    """A new `value` for a `variable`, whose index is best the same in all chains."""

    variable: Node
    value: Node


def by_cell(values: np.ndarray, kind: Kind = Kind.REAL) -> Node:
    """Data from an array whose first axis is the cell of the sweep, or has one row for all."""
    if (values == values[:1]).all():
        return data(values[0], kind)
    return data(values, kind, rows=np.arange(len(values)))


@contextmanager
def entries_of_row(program: Program, starts: Node, row: Node) -> Iterator[Node]:
    """Record the `with` block as a loop from `starts[row]` up to `starts[row + 1]`."""
    first, end = rows(starts, row), rows(starts, row + 1)
    longest = int(np.diff(starts.arg.values).max())
    with program.repeat_while(lambda turn: first + turn < end, longest) as turn:
        yield first + turn


class _Table:
    """Terms of one form as data, of which each entry gives one term."""

    def __init__(self, terms: Terms):
        self.formula = terms.formula
        self.slots = {slot: data(indices, Kind.INT) for slot, indices in terms.slots.items()}
        self.columns = {key: _column(values, key.kind) for key, values in terms.columns.items()}
        self.weights = _column(terms.weights, Kind.REAL)
        is_one_sum = terms.owners.min() == terms.owners.max()
        self.owners = ramp((), terms.owners[0]) if is_one_sum else data(terms.owners, Kind.INT)

    def term(self, entry: Node, x: Node, changes: Sequence[Change] = ()) -> Node:
        """The value of a term at the point `x` after some changes, without its weight."""
        operands = {key: _at(values, entry) for key, values in self.columns.items()}
        for slot, indices in self.slots.items():
            index = rows(indices, entry)
            operands[slot] = gather(x, index)
            for change in changes:
                operands[slot] = where(equal(index, change.variable), change.value, operands[slot])
        return substitute([self.formula], operands)[0]

    def reads(self, entry: Node, changes: Sequence[Change]) -> Node:
        """Whether a term reads a variable that some changes have."""
        found = constant(False, Kind.BOOL)
        for change in changes:
            for indices in self.slots.values():
                found |= equal(rows(indices, entry), change.variable)
        return found


def _column(values: np.ndarray, kind: Kind) -> Node:
    return by_cell(values[:, 0] if (values == values[:, :1]).all() else values, kind)


def _at(column: Node, entry: Node) -> Node:
    return rows(column, entry) if column.shape else column


class Incremental:
    """Records the computation of some `Sums` over so many variables, in full or after changes."""

    def __init__(self, program: Program, sums: Sums, size: int):
        self.program, self.sums, self.size = program, sums, size
        # For each form: its terms in the order of the variables that they read, and where those of
        # each variable start.
        self._by_variable: list[tuple[_Table, Node]] = []
        for terms in sums.terms:
            count = len(terms.owners)
            pairs = np.unique(
                [indices * count + np.arange(count) for indices in terms.slots.values()]
            )
            starts = np.searchsorted(pairs // count, np.arange(size + 1))
            self._by_variable.append((_Table(terms.picked(pairs % count)), data(starts, Kind.INT)))
        self._whole = [(_Table(terms), len(terms.owners)) for terms in sums.terms]

    def totals(self, x: Variable) -> Node:
        """The sums at a point."""
        program = self.program
        totals = program.local(by_cell(self.sums.rest))
        for table, count in self._whole:
            with program.repeat(count) as entry:
                self._add(totals, table, entry, table.term(entry, program.read(x)))
        return program.read(totals)

    def totals_after(self, x: Variable, before: Node, changes: Sequence[Change]) -> Node:
        """The sums after changes of different variables, from those `before` them."""
        program = self.program
        totals = program.local(before)
        for number, change in enumerate(changes):
            for table, starts in self._by_variable:
                with entries_of_row(program, starts, change.variable) as entry:
                    point = program.read(x)
                    rise = table.term(entry, point, changes) - table.term(entry, point)
                    is_counted = table.reads(entry, changes[:number])
                    self._add(totals, table, entry, where(is_counted, 0.0, rise))
        return program.read(totals)

    def outer(self, totals: Node) -> list[Node]:
        """The values of the graphs, from their sums."""
        return self.program.hold(*substitute(self.sums.outer, {self.sums.totals: totals}))

    def _add(self, totals: Variable, table: _Table, entry: Node, term: Node) -> None:
        owner, (term,) = _at(table.owners, entry), self.program.hold(term)
        added = rows(self.program.read(totals), owner) + _at(table.weights, entry) * term
        self.program.assign(totals, added, row=owner)
