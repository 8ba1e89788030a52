"""If-conversion: each arm of a branch runs under its guard, and the results are merged.

A *region* is a piece of code with one exit: a function, a loop, an iteration or a branch. Control
*arrives* at that exit by running off the end, or by a `return`, `break` or `continue`. It may
arrive several times, under different guards, and the local variables of all arrivals are merged.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from types import CellType
from typing import Any, NamedTuple, NoReturn, Self

from gpu_anneal.graph.node import Node
from gpu_anneal.graph.operations import Op
from gpu_anneal.tracing.context import LoopRecord, Site
from gpu_anneal.tracing.recording import ALWAYS, EarlyExit, TraceSignal, Unmergeable, current
from gpu_anneal.tracing.values.aliases import deferring_aliases, link_aliases
from gpu_anneal.tracing.values.conversion import result_node
from gpu_anneal.tracing.values.stand_in import RULES, StandIn, Symbolic, wrap

from .merging import UNBOUND, merge, merge_variable, require_merged


class Jump(TraceSignal):
    """The signal that a `return`, `break` or `continue` skips the rest of the running arm."""


class Region:
    """A context manager around a function body, loop, iteration or branch of traced code.

    It collects the local variables each time control reaches its end, and merges them when it is
    left. `cells` are the closure cells that hold those variables.
    """

    def __init__(self, cells: tuple[CellType, ...]):
        self.recording = current()
        self.cells = cells
        self.guard, self.site = self.recording.guard, self.recording.site
        # The condition under which control has arrived so far, and the merged variables.
        self.reached: Node | None = None
        self.values: list[Any] = []
        self.aliases: list[Any] = []
        # Whether some jump has left the region without passing its exit.
        self.escaped = False

    def __enter__(self) -> Any:
        self.recording.regions.append(self)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: Any) -> bool:
        if not self.pop(kind) or (kind is None and self.reached is None):
            return False
        if kind is None:
            self.arrive(self.variables())
        self.resume()
        return True

    def pop(self, kind: type[BaseException] | None) -> bool:
        """Take this region off the stack of open ones, and return whether tracing can go on.

        `kind` is the type of the exception that ended it, if any. Any but `Jump` gives False, so
        that it propagates.
        """
        self.recording.regions.pop()
        if kind is None or kind is Jump:
            return True
        if issubclass(kind, Exception) and self.recording.guard is not self.guard:
            self.recording.interrupt(Unmergeable(self.recording.site))
        return False

    def variables(self) -> list[Any]:
        """The present values of the variables that are merged at the exit."""
        return [read_cell(cell) for cell in self.cells]

    def assign(self, values: Iterable[Any]) -> None:
        """Set the variables that `variables` reads."""
        for cell, value in zip(self.cells, values, strict=True):
            write_cell(cell, value)

    def arrive(self, values: list[Any]) -> None:
        """Record that control reaches the exit with these values, under the present guard."""
        guard = self.recording.guard
        if self.reached is not None:
            with deferring_aliases(self.aliases):
                values = self.merged(values)
            guard = self.reached | guard
        self.reached, self.values = guard, values

    def merged(self, values: list[Any]) -> list[Any]:
        """The values of a new arrival, merged with those of the earlier ones."""
        guard, site = self.recording.guard, self.recording.site
        return [
            merge_variable(guard, *pair, site) for pair in zip(values, self.values, strict=True)
        ]

    def resume(self) -> None:
        """Set the variables to their merged values, to go on with the code after the region.

        Raises `Jump` if no path reached the end of the region, as that code is then skipped too.
        """
        if self.reached is None:
            raise Jump
        self.assign(self.values)
        for aliases in self.aliases:
            link_aliases(*aliases)
        self.values, self.aliases = [], []
        if self.escaped:
            self.recording.guard = self.reached
        else:
            self.recording.guard, self.recording.site = self.guard, self.site

    def jump(self) -> NoReturn:
        """Execute a `break` or a `continue` that ends this region."""
        self.leave_for_exit(self.variables())

    def leave_for_exit(self, values: list[Any]) -> NoReturn:
        """Jump to the end of this region: record `values` there, and skip the rest of the arm."""
        regions = self.recording.regions
        for crossed in regions[regions.index(self) + 1 :]:
            crossed.escaped = True
        if self.recording.guard is not self.guard:
            self.recording.conditional_jumps += 1
        self.arrive(values)
        raise Jump


def bookmark() -> Callable[[], None]:
    """A function that takes control back here, as if no code had jumped or raised since."""
    recording = current()
    guard, site, exits = recording.guard, recording.site, len(recording.exits)
    arrivals = [(r, (r.reached, r.values, list(r.aliases), r.escaped)) for r in recording.regions]

    def rewind() -> None:
        recording.guard, recording.site = guard, site
        del recording.exits[exits:]
        for region, arrived in arrivals:
            region.reached, region.values, region.aliases, region.escaped = arrived

    return rewind


def read_cell(cell: CellType) -> Any:
    """The value of a local variable, or `UNBOUND`."""
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND


def write_cell(cell: CellType, value: Any) -> None:
    if value is not UNBOUND:
        cell.cell_contents = value
    elif read_cell(cell) is not UNBOUND:
        del cell.cell_contents


class FunctionRegion(Region):
    """The body of a function, whose result is all that is merged at its exit.

    `variables` is a closure over the function's locals, through which inner regions reach them.
    """

    def __init__(self, variables: Callable[[], Any]):
        super().__init__(())
        self.locals = variables.__closure__ or ()
        self.result: Any = None
        code = sys._getframe(1).f_code
        self.is_outermost = not self.recording.regions and code is self.recording.outermost
        if self.is_outermost:
            self.recording.outermost = None

    def leave(self, value: Any = None) -> NoReturn:
        """Execute `return value`."""
        if not self.is_outermost or self.guard is self.recording.guard:
            self.leave_for_exit([value])
        # Whatever follows cannot change this result, so it need not be guarded against it.
        self.recording.exits.append(EarlyExit(self.recording.guard, result_node(value)))
        self.recording.conditional_jumps += 1
        raise Jump

    def variables(self) -> list[Any]:
        return [None]

    def assign(self, values: Iterable[Any]) -> None:
        (self.result,) = map(require_merged, values)

    def resume(self) -> None:
        if self.reached is None:
            self.result = wrap(self.recording.exits.pop().value)
            self.recording.guard = ALWAYS
        else:
            super().resume()


class LoopRegion(Region):
    """A `for` or `while` loop: the region that `break` ends."""

    def __init__(self, function: FunctionRegion):
        super().__init__(function.locals)
        self.loop = LoopRecord()
        # What a `for` loop takes its items from.
        self.iterable: Any = None
        # Called with the type of the exception that ends the loop, if any.
        self.on_exit: Callable[[type[BaseException] | None], None] = lambda _: None

    def __enter__(self) -> Self:
        self.recording.open_loops[-1].inner.append(self.loop)
        self.recording.open_loops.append(self.loop)
        return super().__enter__()

    def pop(self, kind: type[BaseException] | None) -> bool:
        self.loop.boundaries.append(len(self.recording.context.created))
        self.recording.open_loops.pop()
        goes_on = super().pop(kind)
        self.on_exit(kind)
        return goes_on

    def iteration(self) -> Region:
        """Begin an iteration, and return the region that `continue` ends."""
        self.recording.count_step()
        self.loop.boundaries.append(len(self.recording.context.created))
        return Region(self.cells)


class _Appended(NamedTuple):
    """A list from outside a branch, and the items that each arm appended to it."""

    target: list[Any]
    if_true: list[Any]
    if_false: list[Any]

    def items(self, outcome: bool) -> list[Any]:
        return self.if_true if outcome else self.if_false


class BranchRegion(Region):
    """An `if` whose test depends on the variables. Iterating yields it once for each arm."""

    def __init__(self, test: Node, cells: tuple[CellType, ...], site: Site):
        super().__init__(cells)
        self.test, self.own_site = test, site
        self.taken = True
        self.arm_guard = self.guard
        # By the id of the list.
        self.appended: dict[int, _Appended] = {}
        # The outcomes of the test whose arms have run to their end.
        self._finished: list[bool] = []

    def __iter__(self) -> Iterator[Self]:
        before = self.variables()
        yield self
        self.assign(before)
        self.taken, before = False, []
        yield self
        self.resume()
        self._merge_appended()

    def __enter__(self) -> bool:
        self.arm_guard = self.guard & (self.test if self.taken else ~self.test)
        self.recording.guard, self.recording.site = self.arm_guard, self.own_site
        super().__enter__()
        return self.taken

    def __exit__(self, kind: type[BaseException] | None, *_: Any) -> bool:
        for each in self.appended.values():
            del each.target[len(each.target) - len(each.items(self.taken)) :]
        if kind is None:
            self._finished.append(self.taken)
            self.arrive(self.variables())
        return self.pop(kind)

    def merged(self, values: list[Any]) -> list[Any]:
        pairs = zip(self.values, values, strict=True)
        return [merge_variable(self.test, *pair, self.own_site) for pair in pairs]

    def resume(self) -> None:
        if self.appended and self.escaped:
            self.recording.interrupt(Unmergeable(self.own_site))
        if self.escaped:
            self.recording.site = self.own_site
        super().resume()

    def note_append(self, target: list[Any], item: Any) -> None:
        """Record that the running arm appends to a list from outside the branch."""
        self.appended.setdefault(id(target), _Appended(target, [], [])).items(self.taken).append(
            item
        )

    def _merge_appended(self) -> None:
        """Append the merged items to each list to which the arms appended."""
        for each in self.appended.values():
            first, second = (tuple(each.items(self._finished[k])) for k in (0, -1))
            for item in require_merged(merge(self.test, first, second, self.own_site)):
                append(each.target, item)


def append(target: list[Any], item: Any) -> None:
    """Do `target.append(item)` for traced code.

    Inside a branch the item is also recorded, to be merged with the one that the other arm appends.
    If the arms append different numbers of items, the branch is forked.
    """
    recording = current()
    if not recording.may_change(target):
        choice = next((r for r in reversed(recording.regions) if isinstance(r, BranchRegion)), None)
        if choice is None or choice.arm_guard is not recording.guard:
            recording.interrupt(Unmergeable(recording.site))
        choice.note_append(target, item)
    target.append(item)


def is_growing(target: list[Any]) -> bool:
    """Whether an arm that is still running has appended to this list."""
    return any(isinstance(r, BranchRegion) and id(target) in r.appended for r in current().regions)


def truth(value: Any) -> bool | Node:
    """The truth of a value: a `bool` if it is known in this run, and otherwise a node."""
    if not isinstance(value, Symbolic):
        return bool(value)
    node = RULES[bool](value).truth
    return node.arg if node.op == Op.CONSTANT else current().decided.get(node, node)


def arms(
    test: Any, function: FunctionRegion | None, site: Site
) -> Iterable[AbstractContextManager[bool]]:
    """Return a context manager for each arm of an `if` that has to be traced.

    There are two if `test` depends on the variables and the branch is merged, and otherwise one.
    Entering one gives the test's outcome in that arm. `function` holds the local variables to
    merge, and `site` identifies the `if` in the source.
    """
    if isinstance(outcome := truth(test), Node):
        if not current().forks_at(site):
            return BranchRegion(outcome, function.locals if function else (), site)
        outcome = current().decide(outcome)
    return (nullcontext(outcome),)


def conditional(test: Any, first: Callable[[], Any], second: Callable[[], Any], site: Site) -> Any:
    """The expression `first() if test else second()`."""
    results = []
    for arm in arms(test, None, site):
        with arm as taken:
            results.append(first() if taken else second())
    if len(results) == 1:
        return results[0]
    return require_merged(merge(RULES[bool](test).truth, results[0], results[1], site))


def short_circuit_and(left: Any, right: Callable[[], Any], site: Site) -> Any:
    """The expression `left and right()`."""
    return conditional(left, right, lambda: left, site)


def short_circuit_or(left: Any, right: Callable[[], Any], site: Site) -> Any:
    """The expression `left or right()`."""
    return conditional(left, lambda: left, right, site)


def logical_not(value: Any) -> Any:
    """The expression `not value`."""
    return RULES[bool](value) == 0 if isinstance(value, StandIn) else not value
