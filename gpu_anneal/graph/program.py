"""Programs: assignments, branches and loops over the variables of one chain.

Graphs say what is computed; a program says when. Running Python code against a `Program` records
it:

    with program.when(value < program.read(best)):
        program.assign(best, value)
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from .loops import COUNT, PROCEEDS, Body, without_repeated_loops
from .node import (
    Node,
    Shape,
    broadcast,
    constant,
    in_order,
    make,
    rebuild,
    rows,
    substitute,
)
from .operations import OPERATIONS, Kind, Op
from .rewriting import without_surrogates


def _given(name: str) -> Node:
    return make(Op.GIVEN, Kind.INT, (), arg=name)


# The number of the step, the cell of the sweep, and the chain's number within its cell.
STEP, CELL, CHAIN = _given("step"), _given("cell"), _given("chain")
# Integers whose values come with each launch.
PARAMETERS = tuple(_given(f"parameter{k}") for k in range(4))


@dataclass(frozen=True, eq=False)
class Variable:
    """A named, mutable array, of which every chain has its own copy."""

    name: str
    shape: Shape = ()
    kind: Kind = Kind.REAL

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Pin:
    """The statement that loads a scalar variable, whose value then survives later assignments."""

    value: Node


@dataclass(frozen=True)
class Assign:
    """The statement that stores values in variables, or with `row`, in that row of each."""

    targets: tuple[Variable, ...]
    values: tuple[Node, ...]
    row: Node | None
    # Whether chains that do not take the enclosing branches must keep the targets' old values.
    masked: bool


@dataclass(frozen=True)
class Log:
    """The statement that writes values, end to end, into a row of the table of recorded paths."""

    row: Node
    values: tuple[Node, ...]


@dataclass(frozen=True)
class When:
    """The statement `if condition: body`, where the condition may differ between chains.

    With `else_break`, it is the last of a `Repeat`, which ends once no chain meets the condition.
    """

    condition: Node
    body: list[Statement] = field(default_factory=list)
    else_break: bool = False


@dataclass(frozen=True)
class Repeat:
    """The statement `for counter in range(count): body`."""

    counter: Node
    count: int
    body: list[Statement] = field(default_factory=list)


Statement = Pin | Assign | Log | When | Repeat


def expressions(statement: Statement) -> tuple[Node, ...]:
    """The nodes that a statement evaluates, not counting those in its body."""
    match statement:
        case Pin(value) | When(value):
            return (value,)
        case Assign(_, values, row):
            return values if row is None else (*values, row)
        case Log(row, values):
            return row, *values
    return ()


def flattened(statements: Sequence[Statement]) -> Iterator[Statement]:
    """Every statement, including those inside branches and loops."""
    for statement in statements:
        yield statement
        if isinstance(statement, When | Repeat):
            yield from flattened(statement.body)


class Program:
    """The statements that one chain executes in one step, with the methods that record them."""

    def __init__(self) -> None:
        self.statements: list[Statement] = []
        self._block = self.statements
        self._depth = 0  # of branches
        self._depth_of_local: dict[Variable, int] = {}
        # A read is stamped with the time of the last assignment, so that reads of different
        # values of one variable are different nodes.
        self._clock = 0
        self._loop_started_at = 0
        self._assigned_at: dict[Variable, int] = {}

    def nodes(self) -> list[Node]:
        """Every node of the program, each after its sources."""
        return in_order(node for line in flattened(self.statements) for node in expressions(line))

    def read(self, variable: Variable) -> Node:
        """The variable's current value. That of an array is valid until its next assignment."""
        time = max(self._assigned_at.get(variable, 0), self._loop_started_at)
        value = make(Op.READ, variable.kind, variable.shape, arg=(variable, time))
        if not variable.shape:
            self._block.append(Pin(value))
        return value

    def assign(self, variable: Variable, value: Any, row: Node | None = None) -> None:
        """Record `variable[...] = value`, or `variable[row] = value`."""
        node = value if isinstance(value, Node) else constant(value, variable.kind)
        if node.kind is not variable.kind:
            raise TypeError(f"{variable.name} is {variable.kind.value}, not {node.kind.value}")
        if _overlaps(node, variable, in_place=row is None):
            (node,) = self.hold(node)
        shape = variable.shape if row is None else variable.shape[1:]
        self._store([variable], [broadcast(node, shape)], row)

    def local(self, value: Node) -> Variable:
        """A new variable with an initial value, which lasts until the end of the step."""
        variable = self._new_local(value.shape, value.kind)
        self._store([variable], [value])
        return variable

    def hold(self, *values: Node) -> list[Node]:
        """Compute values here, into new variables, so that later assignments do not change them.

        Values that are held in one call share their common subexpressions and loops.
        """
        expanded = self._expand_loops(values)
        variables = [self._new_local(value.shape, value.kind) for value in values]
        self._store(variables, expanded)
        return [self.read(variable) for variable in variables]

    def log(self, row: Node, *values: Node) -> None:
        """Record a write to the table of paths, which all chains share."""
        self._append(Log(row, values))

    @contextmanager
    def when(self, condition: Node) -> Iterator[None]:
        """Record the `with` block as a branch.

        Chains that do not take it may still evaluate it, with their stores suppressed. So indices
        and divisors must be valid for every chain, not only for those that meet the condition.
        """
        if condition is constant(True, Kind.BOOL):
            yield
            return
        with self._branch(When(condition)):
            yield
        if condition is constant(False, Kind.BOOL):
            self._block.pop()

    @contextmanager
    def repeat(self, count: int) -> Iterator[Node]:
        """Record the `with` block as a loop. The target of `with` is the loop's counter."""
        self._loop_started_at = self._clock = self._clock + 1
        loop = Repeat(_given(f"turn{self._clock}"), count)
        with self._inside(loop):
            yield loop.counter

    @contextmanager
    def repeat_while(self, proceeds: Callable[[Node], Node], cap: int) -> Iterator[Node]:
        """Record the `with` block as a loop that each chain leaves once `proceeds(counter)` fails.

        That must then stay false. Until all chains have left, the block is like one of `when`.
        """
        with self.repeat(cap) as counter, self._branch(When(proceeds(counter), else_break=True)):
            yield counter

    @contextmanager
    def _branch(self, statement: When) -> Iterator[None]:
        self._depth += 1
        with self._inside(statement):
            yield
        self._depth -= 1

    @contextmanager
    def _inside(self, statement: When | Repeat) -> Iterator[None]:
        self._append(statement)
        outer, self._block = self._block, statement.body
        yield
        self._block = outer

    def _new_local(self, shape: Shape, kind: Kind) -> Variable:
        variable = Variable(f"local{len(self._depth_of_local)}", shape, kind)
        self._depth_of_local[variable] = self._depth
        return variable

    def _store(
        self, targets: Sequence[Variable], values: Sequence[Node], row: Node | None = None
    ) -> None:
        masked = any(self._depth_of_local.get(v, 0) < self._depth for v in targets)
        self._append(Assign(tuple(targets), tuple(values), row, masked))
        self._clock += 1
        self._assigned_at |= dict.fromkeys(targets, self._clock)

    def _append(self, statement: Statement) -> None:
        for node in in_order(expressions(statement)):
            if node.op is Op.READ and node.shape:
                variable, time = node.arg
                if self._assigned_at.get(variable, 0) > time:
                    raise RuntimeError(f"{variable.name} has changed since it was read: hold it")
        self._block.append(statement)

    def _expand_loops(self, roots: Sequence[Node]) -> list[Node]:
        """Record each loop node as statements, and replace its outputs by reads of variables."""
        roots = without_repeated_loops(without_surrogates(roots))
        order = in_order(roots)
        new: dict[Node, Node] = {}
        for node in order:
            if node.op is Op.LOOP:
                wanted = [other for other in order if other.sources == (node,)]
                results = self._record_loop(
                    node.arg, [new[source] for source in node.sources], wanted
                )
                new |= zip(wanted, results, strict=True)
            elif node.op is not Op.OUTPUT:
                new[node] = rebuild(node, tuple(new[source] for source in node.sources))
        return [new[root] for root in roots]

    def _record_loop(
        self, body: Body, sources: Sequence[Node], wanted: Sequence[Node]
    ) -> list[Node]:
        """Record one loop, and return a read for each of the `wanted` outputs."""
        # What the iterations share is computed once, before them.
        computed = [source for source in dict.fromkeys(sources) if not _only_loads(source)]
        held = dict(zip(computed, self.hold(*computed), strict=True))
        initial, arrays, captured = body.split([held.get(source, source) for source in sources])
        stacks = {
            out: self._new_local(out.shape, out.kind) for out in wanted if out.arg[0] != "final"
        }
        collected = [body.inside(*out.arg) for out in stacks]
        live = body.live_carries(collected, (out.arg[1] for out in wanted if out not in stacks))
        carries = {k: self._new_local(initial[k].shape, initial[k].kind) for k in live}
        self._store(list(carries.values()), [initial[k] for k in live])
        if body.is_conditional and stacks:
            # The first row of a tape is read even if the loop never runs.
            first_rows = [self.read(carries[out.arg[1]]) for out in stacks]
            self._store(list(stacks.values()), first_rows, constant(0, Kind.INT))

        def proceeds(_: Node) -> Node:
            return self.read(carries[PROCEEDS]) & (self.read(carries[COUNT]) < body.length)

        repeat = partial(self.repeat_while, proceeds) if body.is_conditional else self.repeat
        with repeat(body.length) as iteration:
            bound = {body.carries[k]: self.read(carry) for k, carry in carries.items()}
            bound |= zip(body.rows, (rows(array, iteration) for array in arrays), strict=True)
            bound |= zip(body.captures, captured, strict=True)
            after = self.hold(*substitute([*(body.updated[k] for k in live), *collected], bound))
            self._store(list(stacks.values()), after[len(carries) :], iteration)
            self._store(list(carries.values()), after[: len(carries)])
        return [self.read(stacks.get(out) or carries[out.arg[1]]) for out in wanted]


def _only_loads(node: Node) -> bool:
    """Whether a node is a leaf or a view of one, which is not worth copying."""
    return all(n.kind is Kind.INT or n.op is Op.GATHER or not n.sources for n in in_order([node]))


def _overlaps(value: Node, variable: Variable, in_place: bool) -> bool:
    """Whether storing one element of `value` in `variable` could change another of `value`."""
    direct: set[Node] = set()
    for node in in_order([value]):
        if (node.op is Op.READ and node.arg[0] is variable) or not direct.isdisjoint(node.sources):
            if node.sources and not (in_place and node.op in OPERATIONS):
                return True
            direct.add(node)
    return False
