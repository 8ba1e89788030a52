"""Programs: assignments, branches and loops over the variables of one chain.

Graphs say what is computed; a program says when. Running Python code against a `Program` records
it:

    with program.when(value < program.read(best)):
        program.assign(best, value)
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from .loops import Body
from .node import Node, Shape, constant, in_order, make, rebuild, substitute
from .operations import OPERATIONS, Kind
from .shapes import broadcast, rows


def _given(name: str) -> Node:
    return make("given", Kind.INT, (), arg=name)


# The step that all chains are taking, the cell of the sweep, and the chain's number in its cell.
STEP, CELL, CHAIN = _given("step"), _given("cell"), _given("chain")
# Integers whose values come with each launch.
PARAMETERS = tuple(_given(f"parameter{k}") for k in range(4))


@dataclass(frozen=True, eq=False)
class Variable:
    """An array that each chain has its own copy of."""

    name: str
    shape: Shape = ()
    kind: Kind = Kind.REAL

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Pin:
    """Take the value of a scalar now, so that it outlives later assignments."""

    value: Node


@dataclass(frozen=True)
class Assign:
    """Store values, all at once. With `row`, into that row of each target."""

    targets: tuple[Variable, ...]
    values: tuple[Node, ...]
    row: Node | None
    # False if chains outside the enclosing branches will never read the targets.
    masked: bool


@dataclass(frozen=True)
class Log:
    """Write values, end to end, into a row of the one table that all chains share."""

    row: Node
    values: tuple[Node, ...]


@dataclass(frozen=True)
class When:
    condition: Node
    body: list[Statement] = field(default_factory=list)


@dataclass(frozen=True)
class Repeat:
    counter: Node
    count: int
    body: list[Statement] = field(default_factory=list)


Statement = Pin | Assign | Log | When | Repeat


def expressions(statement: Statement) -> tuple[Node, ...]:
    """The nodes that a statement itself evaluates."""
    match statement:
        case Pin(value) | When(value):
            return (value,)
        case Assign(_, values, row):
            return values if row is None else (*values, row)
        case Log(row, values):
            return row, *values
    return ()


def flattened(statements: Sequence[Statement]) -> Iterator[Statement]:
    for statement in statements:
        yield statement
        if isinstance(statement, When | Repeat):
            yield from flattened(statement.body)


class Program:
    """What one chain does in one step."""

    def __init__(self) -> None:
        self.statements: list[Statement] = []
        self._block = self.statements
        self._branches = 0
        self._branches_at_birth: dict[Variable, int] = {}
        self._clock = 0
        self._loop_edge = 0
        self._assigned_at: dict[Variable, int] = {}

    def nodes(self) -> list[Node]:
        return in_order(node for line in flattened(self.statements) for node in expressions(line))

    def read(self, variable: Variable) -> Node:
        """The present value. An array's may be used only until its next assignment."""
        time = max(self._assigned_at.get(variable, 0), self._loop_edge)
        value = make("read", variable.kind, variable.shape, arg=(variable, time))
        if not variable.shape:
            self._block.append(Pin(value))
        return value

    def assign(self, variable: Variable, value: Any, row: Node | None = None) -> None:
        node = value if isinstance(value, Node) else constant(value, variable.kind)
        if node.kind is not variable.kind:
            raise TypeError(f"{variable.name} is {variable.kind.value}, not {node.kind.value}")
        if _overlaps(node, variable, in_place=row is None):
            (node,) = self.hold(node)
        shape = variable.shape if row is None else variable.shape[1:]
        self._store([variable], [broadcast(node, shape)], row)

    def local(self, value: Node) -> Variable:
        """A new variable that lasts until the end of the step."""
        variable = self._new(value.shape, value.kind)
        self._store([variable], [value])
        return variable

    def hold(self, *values: Node) -> list[Node]:
        """Compute values now, together, and keep them whatever is assigned later."""
        expanded = self._without_loops(values)
        variables = [self._new(value.shape, value.kind) for value in values]
        self._store(variables, expanded)
        return [self.read(variable) for variable in variables]

    def log(self, row: Node, *values: Node) -> None:
        self._add(Log(row, values))

    @contextmanager
    def when(self, condition: Node) -> Iterator[None]:
        if condition is constant(True, Kind.BOOL):
            yield
            return
        self._branches += 1
        with self._inside(When(condition)):
            yield
        self._branches -= 1

    @contextmanager
    def repeat(self, count: int) -> Iterator[Node]:
        """Repeat the block, which gets the number of the iteration."""
        self._loop_edge = self._clock = self._clock + 1
        loop = Repeat(_given(f"turn{self._clock}"), count)
        with self._inside(loop):
            yield loop.counter

    @contextmanager
    def _inside(self, statement: When | Repeat) -> Iterator[None]:
        self._add(statement)
        outer, self._block = self._block, statement.body
        yield
        self._block = outer

    def _new(self, shape: Shape, kind: Kind) -> Variable:
        variable = Variable(f"local{len(self._branches_at_birth)}", shape, kind)
        self._branches_at_birth[variable] = self._branches
        return variable

    def _store(
        self, targets: Sequence[Variable], values: Sequence[Node], row: Node | None = None
    ) -> None:
        masked = any(self._branches_at_birth.get(v, 0) < self._branches for v in targets)
        self._add(Assign(tuple(targets), tuple(values), row, masked))
        self._clock += 1
        self._assigned_at |= dict.fromkeys(targets, self._clock)

    def _add(self, statement: Statement) -> None:
        for node in in_order(expressions(statement)):
            if node.op == "read" and node.shape:
                variable, time = node.arg
                if self._assigned_at.get(variable, 0) > time:
                    raise RuntimeError(f"{variable.name} has changed since it was read: hold it")
        self._block.append(statement)

    def _without_loops(self, roots: Sequence[Node]) -> list[Node]:
        """Record each loop node as statements, and read its outputs from variables."""
        order = in_order(roots)
        new: dict[Node, Node] = {}
        for node in order:
            if node.op == "loop":
                wanted = [other for other in order if other.sources == (node,)]
                results = self._run(node.arg, [new[source] for source in node.sources], wanted)
                new |= zip(wanted, results, strict=True)
            elif node.op != "output":
                new[node] = rebuild(node, tuple(new[source] for source in node.sources))
        return [new[root] for root in roots]

    def _run(self, body: Body, sources: Sequence[Node], wanted: Sequence[Node]) -> list[Node]:
        # What the iterations share is computed once, before them.
        computed = [source for source in dict.fromkeys(sources) if not _only_loads(source)]
        held = dict(zip(computed, self.hold(*computed), strict=True))
        initial, arrays, captured = body.split([held.get(source, source) for source in sources])
        carries = [self.local(start) for start in initial]
        stacks = {out: self._new(out.shape, out.kind) for out in wanted if out.arg[0] != "final"}
        with self.repeat(body.length) as turn:
            before = [self.read(carry) for carry in carries]
            inputs = [*before, *(rows(array, turn) for array in arrays), *captured]
            bound = dict(zip((*body.carries, *body.rows, *body.captures), inputs, strict=True))
            each = [
                (body.carries if out.arg[0] == "tape" else body.emitted)[out.arg[1]]
                for out in stacks
            ]
            after = self.hold(*substitute([*body.updated, *each], bound))
            self._store(list(stacks.values()), after[len(carries) :], turn)
            self._store(carries, after[: len(carries)])
        return [self.read(stacks.get(out) or carries[out.arg[1]]) for out in wanted]


def _only_loads(node: Node) -> bool:
    return all(n.kind is Kind.INT or n.op == "gather" or not n.sources for n in in_order([node]))


def _overlaps(value: Node, variable: Variable, in_place: bool) -> bool:
    """Whether storing one element of `value` could change another."""
    direct: set[Node] = set()
    for node in in_order([value]):
        if (node.op == "read" and node.arg[0] is variable) or not direct.isdisjoint(node.sources):
            if node.sources and not (in_place and node.op in OPERATIONS):
                return True
            direct.add(node)
    return False
