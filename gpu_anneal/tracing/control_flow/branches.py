"""Control flow on values: run every arm, each under its guard, and merge where they meet.

A region is a piece of code with one exit, at which flows arrive: by running off its end, or by a
`return`, `break` or `continue` aimed at it. The variables of all arrivals are merged there.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from types import CellType
from typing import Any, NoReturn, Self

from gpu_anneal.graph.node import Node
from gpu_anneal.graph.operations import Op
from gpu_anneal.tracing.recording import (
    ALWAYS,
    EarlyExit,
    LoopRecord,
    Site,
    TraceSignal,
    Unmergeable,
    current,
    refuse,
)
from gpu_anneal.tracing.values.aliases import deferring_aliases, link_aliases
from gpu_anneal.tracing.values.conversion import result_node
from gpu_anneal.tracing.values.stand_in import RULES, StandIn, Symbolic, wrap

from .merging import UNBOUND, merge, merge_variable, require_merged

_TAKEN = {True: (nullcontext(True),), False: (nullcontext(False),)}
# A `while` that is left on a value more often than this is taken to have no other end.
_MAX_WHILE_EXITS = 1500


class Jump(TraceSignal):
    """The flow that was running has arrived somewhere else."""


class Region:
    def __init__(self, cells: tuple[CellType, ...]):
        self.recording = current()
        self.cells = cells
        self.guard, self.site = self.recording.guard, self.recording.site
        # Where flows have arrived so far, and their merged values.
        self.reached: Node | None = None
        self.values: list[Any] = []
        self.aliases: list[Any] = []
        # Whether some flow has left without passing the exit.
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
        """Leave the region. False if an exception has to pass through."""
        self.recording.regions.pop()
        if kind is None or kind is Jump:
            return True
        if issubclass(kind, Exception) and self.recording.guard is not self.guard:
            self.recording.interrupt(Unmergeable(self.recording.site))
        return False

    def variables(self) -> list[Any]:
        return [_contents(cell) for cell in self.cells]

    def assign(self, values: Iterable[Any]) -> None:
        for cell, value in zip(self.cells, values, strict=True):
            if value is not UNBOUND:
                cell.cell_contents = value
            elif _contents(cell) is not UNBOUND:
                del cell.cell_contents

    def arrive(self, values: list[Any]) -> None:
        guard = self.recording.guard
        if self.reached is not None:
            with deferring_aliases(self.aliases):
                values = self.merged(values)
            guard = self.reached | guard
        self.reached, self.values = guard, values

    def merged(self, values: list[Any]) -> list[Any]:
        guard, site = self.recording.guard, self.recording.site
        return [
            merge_variable(guard, *pair, site) for pair in zip(values, self.values, strict=True)
        ]

    def resume(self) -> None:
        """Go on behind the region, with whatever has arrived."""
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
        self.leave_for_exit(self.variables())

    def leave_for_exit(self, values: list[Any]) -> NoReturn:
        regions = self.recording.regions
        for crossed in regions[regions.index(self) + 1 :]:
            crossed.escaped = True
        self.recording.jumps_on_values += self.recording.guard is not self.guard
        self.arrive(values)
        raise Jump


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND


class FunctionRegion(Region):
    """A call. `variables` is a closure over its local variables, which gives access to them."""

    def __init__(self, variables: Callable[[], Any]):
        super().__init__(())
        self.locals = variables.__closure__ or ()
        self.result: Any = None
        code = sys._getframe(1).f_code
        self.is_outermost = not self.recording.regions and code is self.recording.outermost
        if self.is_outermost:
            self.recording.outermost = None

    def leave(self, value: Any = None) -> NoReturn:
        if not self.is_outermost or self.guard is self.recording.guard:
            self.leave_for_exit([value])
        # Whatever follows cannot change this result, so it need not be guarded against it.
        self.recording.exits.append(EarlyExit(self.recording.guard, result_node(value)))
        self.recording.jumps_on_values += 1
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
    """A `for` or a `while`, which `break` aims at."""

    def __init__(self, function: FunctionRegion):
        super().__init__(function.locals)
        self.loop = LoopRecord()
        self._jumps_before = self.recording.jumps_on_values

    def __enter__(self) -> Self:
        self.recording.open_loops[-1].inner.append(self.loop)
        self.recording.open_loops.append(self.loop)
        return super().__enter__()

    def pop(self, kind: type[BaseException] | None) -> bool:
        self.loop.boundaries.append(len(self.recording.context.created))
        self.recording.open_loops.pop()
        return super().pop(kind)

    def iteration(self) -> Region:
        """The region that `continue` aims at."""
        self.recording.count_step()
        self.loop.boundaries.append(len(self.recording.context.created))
        return Region(self.cells)

    def check_while_test(self, test: Any) -> bool:
        """The test of a `while`."""
        endless = self.recording.jumps_on_values - self._jumps_before > _MAX_WHILE_EXITS
        if isinstance(test := truth(test), Node) or endless:
            refuse(
                "a `while` loop whose length depends on the variables",
                "use `for` with a fixed count, and `break` out of it",
            )
        return test


class BranchRegion(Region):
    """A branch on a value. It is entered once for each arm."""

    def __init__(self, test: Node, cells: tuple[CellType, ...], site: Site):
        super().__init__(cells)
        self.test, self.own_site = test, site
        self.taken = True
        self.arm_guard = self.guard
        # For each list that an arm appends to: the list, and the items of each arm.
        self.appended: dict[int, tuple[list[Any], dict[bool, list[Any]]]] = {}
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
        for target, appended in self.appended.values():
            del target[len(target) - len(appended[self.taken]) :]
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
        _, appended = self.appended.setdefault(id(target), (target, {True: [], False: []}))
        appended[self.taken].append(item)

    def _merge_appended(self) -> None:
        for target, appended in self.appended.values():
            first, second = (tuple(appended[self._finished[k]]) for k in (0, -1))
            for item in require_merged(merge(self.test, first, second, self.own_site)):
                append(target, item)


def append(target: list[Any], item: Any) -> None:
    """`target.append(item)`. In a branch, the other arm has to append as many."""
    recording = current()
    if not recording.may_change(target):
        choice = next((r for r in reversed(recording.regions) if isinstance(r, BranchRegion)), None)
        if choice is None or choice.arm_guard is not recording.guard:
            recording.interrupt(Unmergeable(recording.site))
        choice.note_append(target, item)
    target.append(item)


def is_growing(target: list[Any]) -> bool:
    """Whether an arm that is running has appended to this list."""
    return any(isinstance(r, BranchRegion) and id(target) in r.appended for r in current().regions)


def truth(value: Any) -> bool | Node:
    if not isinstance(value, Symbolic):
        return bool(value)
    node = RULES[bool](value).truth
    return node.arg if node.op == Op.CONSTANT else current().decided.get(node, node)


def arms(
    test: Any, function: FunctionRegion | None, site: Site
) -> Iterable[AbstractContextManager[bool]]:
    """A context for each arm that has to run, which says which arm that is."""
    if isinstance(outcome := truth(test), Node):
        if not current().forks_at(site):
            return BranchRegion(outcome, function.locals if function else (), site)
        outcome = current().decide(outcome)
    return _TAKEN[outcome]


def conditional(test: Any, first: Callable[[], Any], second: Callable[[], Any], site: Site) -> Any:
    """`first() if test else second()`."""
    results = []
    for arm in arms(test, None, site):
        with arm as taken:
            results.append(first() if taken else second())
    if len(results) == 1:
        return results[0]
    return require_merged(merge(RULES[bool](test).truth, results[0], results[1], site))


def short_circuit_and(left: Any, right: Callable[[], Any], site: Site) -> Any:
    """`left and right()`."""
    return conditional(left, right, lambda: left, site)


def short_circuit_or(left: Any, right: Callable[[], Any], site: Site) -> Any:
    """`left or right()`."""
    return conditional(left, lambda: left, right, site)


def logical_not(value: Any) -> Any:
    return RULES[bool](value) == 0 if isinstance(value, StandIn) else not value
