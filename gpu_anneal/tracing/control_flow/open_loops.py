"""Loops whose length depends on the variables: `while`, and `for` over a `range` of a value.

Python runs the body a few times, and each of these *passes* has its own purpose:

1. Passes run unrolled, as in any loop, until one shows that its end depends on the variables.
2. *Trial* passes run on symbols, and are undone. They find what the body changes, and how.
3. From that, a loop node computes the state at the beginning of the last iteration.
4. The last pass runs from that state. So `break`, `return` and errors work as they do anywhere.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Hashable, Iterable, Iterator
from functools import partial, reduce
from operator import or_
from types import CellType
from typing import Any, NamedTuple, NoReturn

from gpu_anneal.graph.loops import conditional_loop
from gpu_anneal.graph.node import Node, substitute, symbol, where
from gpu_anneal.graph.operations import Kind, Op
from gpu_anneal.graph.shapes import full
from gpu_anneal.tracing.context import Site
from gpu_anneal.tracing.ranges import Interval
from gpu_anneal.tracing.recording import (
    ALWAYS,
    MAX_PATHS,
    NEVER,
    Journal,
    Slot,
    Unmergeable,
    refuse,
)
from gpu_anneal.tracing.values.aliases import link_aliases
from gpu_anneal.tracing.values.conversion import as_scalar, current_items, is_symbolic
from gpu_anneal.tracing.values.stand_in import INT, Array, StandIn, Symbolic, as_python_number, wrap

from .branches import Jump, LoopRegion, bookmark, read_cell, truth, write_cell
from .merging import merge_variable

MOST_ITERATIONS = 10_000
_MOST_TRIALS = 8
# An unrolled `while` loop with more conditional jumps than this is taken to have no end.
_MOST_UNROLLED_EXITS = 1500
# An integer that changes by no more than a small step stays within these bounds.
_COUNTER, _LARGEST_STEP = Interval(-(2.0**25), 2.0**25), 16

# The values of some slots, by their keys.
State = dict[Hashable, Any]


class _Trial(NamedTuple):
    """An iteration as a graph: whether another follows, and the state that it would begin with."""

    proceeds: Node
    updated: State
    writes: int


class WhileLoop:
    """The passes of a `while` loop. Iterating yields it once for each, to ask if its test `holds`.

    A loop that `is_endless` has a literal for a test. `counters` are variables of the loop's own.
    """

    def __init__(
        self, region: LoopRegion, site: Site, has_else: bool, is_endless: bool, *counters: CellType
    ):
        self.region, self.recording = region, region.recording
        self.site, self.has_else, self.is_endless = site, has_else, is_endless
        # The slots that the body may change. Others that trials have written to were made by them.
        self.slots: dict[Hashable, Slot] = {
            id(cell): Slot(partial(read_cell, cell), partial(write_cell, cell))
            for cell in (*region.cells, *counters)
        }
        self._written: Journal = {}
        self._unbounded: set[Hashable] = set()
        self._jumps_before = self.recording.conditional_jumps
        self._has_open_test = self._is_on_trial = False
        region.on_exit = self._on_exit

    def holds(self, test: Any) -> bool:
        """Whether the pass goes on. If that depends on the variables, it does so under a guard."""
        recording, outcome = self.recording, truth(test)
        if not isinstance(outcome, Node):
            return outcome
        if self.has_else or recording.forks_at(self.site):
            if len(recording.decided) >= MAX_PATHS - 1:
                _refuse_loop()
            return recording.decide(outcome)
        self._has_open_test, guard = True, recording.guard
        recording.guard, recording.site = guard & ~outcome, self.site
        self.region.arrive(self.region.variables())
        recording.guard = guard & outcome
        return True

    def __iter__(self) -> Iterator[WhileLoop]:
        recording, jumps = self.recording, 0
        is_unrolled = recording.forks_at(self.site)
        while is_unrolled or not (self._has_open_test or (self.is_endless and jumps)):
            yield self
            if (jumps := recording.conditional_jumps - self._jumps_before) > _MOST_UNROLLED_EXITS:
                _refuse_loop()
        yield from self._skip_to_last_iteration()
        yield self
        # To get here, the loop must have passed its cap.
        recording.raises((), ALWAYS)
        raise Jump

    def _on_exit(self, kind: type[BaseException] | None) -> None:
        """Unroll the loop instead if a trial has left it, unless for a refusal that must stand."""
        has_jumped = kind is None or kind is Jump
        may_unroll = kind is not None and issubclass(kind, Exception) and not self._has_open_test
        if self._is_on_trial and (has_jumped or may_unroll):
            self.recording.interruption = None
            self.recording.interrupt(Unmergeable(self.site))

    def _skip_to_last_iteration(self) -> Iterator[WhileLoop]:
        """Make trials until one changes just what it has symbols for, and build the loop node."""
        initial: State = {}
        writes = -1
        for _ in range(_MOST_TRIALS):
            symbols = [symbol(node.shape, node.kind) for node in _nodes(initial)]
            unbounded = len(self._unbounded)
            trial = yield from self._trial(initial, symbols)
            is_settled = trial.writes == writes and unbounded == len(self._unbounded)
            if is_settled and _form(trial.updated) == _form(initial):
                break
            writes, zeros = trial.writes, self._with_nodes(trial.updated, _zeros(trial.updated))
            initial = {
                key: self._merged(ALWAYS, self.slots[key].read(), zeros[key]) for key in zeros
            }
        else:
            self.recording.interrupt(Unmergeable(self.site))

        def step(carries: list[Node]) -> tuple[Node, list[Node]]:
            bound = dict(zip(symbols, carries, strict=True)) | {_ON_TRIAL: ALWAYS}
            proceeds, *updated = substitute([trial.proceeds, *_nodes(trial.updated)], bound)
            return proceeds, updated

        starts = self.recording.is_live()
        end = conditional_loop(step, starts, _nodes(initial), MOST_ITERATIONS, is_limit=True)
        self._assign(self._with_nodes(trial.updated, end.finals))

    def _trial(self, like: State, symbols: list[Node]) -> Generator[WhileLoop, None, _Trial]:
        """Run one pass with symbols for the nodes of a state, and undo it."""
        recording, rewind, journal = self.recording, bookmark(), Journal()
        before = {key: slot.read() for key, slot in self.slots.items()}
        first_exit, forks = len(recording.exits), len(recording.decided)
        attempts = recording.attempts
        self._assign(self._with_nodes(like, symbols))
        recording.guard, recording.site, recording.attempts = _ON_TRIAL, self.site, []
        recording.journals.append(journal)
        self._is_on_trial = True
        yield self
        self._is_on_trial, recording.attempts = False, attempts
        recording.journals.pop()
        if len(recording.decided) > forks:
            recording.interrupt(Unmergeable(self.site))

        leaves = reduce(or_, (each.condition for each in recording.exits[first_exit:]), NEVER)
        proceeds = recording.guard & ~leaves
        for key, (slot, old) in journal.items():
            if key in self._written:
                self.slots[key] = slot
                before.setdefault(key, old)
        self._written |= journal
        old_state, updated = before | self._with_nodes(like, symbols), {}
        for key, slot in self.slots.items():
            new = slot.read()
            merged = self._merged(proceeds, new, old_state[key])
            if key in like or (merged is not new and merged is not before[key]):
                updated[key] = merged
                if not self._stays_small(new, before[key]):
                    self._unbounded.add(key)
        for slot, old in journal.values():
            slot.write(old)
        self._assign(before)
        rewind()
        return _Trial(proceeds, updated, len(journal))

    def _merged(self, test: Node, first: Any, second: Any) -> Any:
        if isinstance(first, Node):
            return first if first is second else where(test, first, second)
        return merge_variable(test, first, second, self.site)

    def _assign(self, state: State) -> None:
        for key, value in state.items():
            self.slots[key].write(value)

    def _stays_small(self, new: Any, initial: Any) -> bool:
        """Whether a value is no integer, or one that `_COUNTER` bounds in every iteration."""
        ranges = self.recording.context.ranges
        if ranges is None or not _is_integer(new) or not isinstance(initial, int | StandIn):
            return True
        first, later = (ranges.of(as_scalar(each).node).magnitude for each in (initial, new))
        return first <= _COUNTER.high / 2 and later <= _COUNTER.high + _LARGEST_STEP

    def _with_nodes(self, state: State, nodes: Iterable[Node]) -> State:
        """A state of the same types as another, whose `_nodes` are these."""
        remaining, ranges = iter(nodes), self.recording.context.ranges

        def replaced(old: Any) -> Any:
            if isinstance(old, Node):
                return next(remaining)
            new = wrap(*(next(remaining) for _ in old.parts), dtype=old.dtype)
            for fact in ("is_python", "narrow_type", "int_site", "bool_site", "narrow_site"):
                setattr(new, fact, getattr(old, fact))
            if isinstance(new, Array):
                link_aliases(new, [old], self.site)
            return new

        result = {key: _mapped(replaced, value) for key, value in state.items()}
        for value in (result[key] for key in result.keys() - self._unbounded):
            if ranges and _is_integer(value) and value.node.op is not Op.CONSTANT:
                ranges.declare(value.node, _COUNTER)
        return result


# The guard of a trial, under which everything that it has not made itself is from outside.
_ON_TRIAL = symbol((), Kind.BOOL)


def _refuse_loop() -> NoReturn:
    refuse(
        "this loop, whose length depends on the variables",
        "keep its state in local numbers and arrays of a fixed shape, with no else, try or raise",
    )


def _is_integer(value: Any) -> bool:
    return type(value) is StandIn and value.dtype is INT


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """A value in which each node and each stand-in has gone through a function."""
    if isinstance(value, Node | StandIn):
        return function(value)
    if type(value) is dict:
        return {key: _mapped(function, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_mapped(function, item) for item in value]
        return getattr(value, "_make", type(value))(items)
    return value


def _leaves(state: State) -> list[Any]:
    found: list[Any] = []
    _mapped(found.append, state)
    return found


def _nodes(state: State) -> list[Node]:
    return [
        n for leaf in _leaves(state) for n in ([leaf] if isinstance(leaf, Node) else leaf.parts)
    ]


def _zeros(state: State) -> list[Node]:
    return [full(node.shape, 0, node.kind) for node in _nodes(state)]


def _form(state: State) -> Any:
    """What must be the same in every iteration: the slots that change, and their types."""
    stand_ins = [leaf for leaf in _leaves(state) if isinstance(leaf, StandIn)]
    types = [(leaf.dtype, leaf.is_python, leaf.int_site) for leaf in stand_ins]
    return [(key, type(value)) for key, value in state.items()], len(_nodes(state)), types


class OpenRange(Symbolic):
    """A `range` whose start or stop depends on the variables. Only a `for` loop can use it."""

    def __init__(self, start: Any, stop: Any, step: int = 1):
        self.start, self.stop, self.step = start, stop, step

    @classmethod
    def of(cls, *limits: Any) -> OpenRange:
        if is_symbolic(limits[2:]) or any(as_scalar(each).dtype is not INT for each in limits):
            refuse("this `range`", "give it integers, and a fixed step")
        numbers: list[Any] = [
            as_python_number(each) if is_symbolic(each) else int(each) for each in limits
        ]
        return cls(*numbers) if len(numbers) > 1 else cls(0, *numbers)

    def __iter__(self) -> Iterator[Any]:
        refuse("this use of a `range` of a value", "put it in a `for` statement")


def loop_items(iterable: Any, region: LoopRegion, site: Site, has_else: bool) -> Iterable[Any]:
    """What a `for` loop iterates over."""
    if not isinstance(iterable, OpenRange):
        region.iterable = iterable
        return current_items(iterable)
    return _counted(iterable, region, site, has_else)


def _counted(numbers: OpenRange, region: LoopRegion, site: Site, has_else: bool) -> Iterator[Any]:
    counter = CellType(numbers.start)
    for each in WhileLoop(region, site, has_else, False, counter):
        number = counter.cell_contents
        if not each.holds(number < numbers.stop if numbers.step > 0 else number > numbers.stop):
            return
        counter.cell_contents = number + numbers.step
        yield number
