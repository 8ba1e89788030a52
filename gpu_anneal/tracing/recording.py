"""What is known about one run of a function on stand-ins."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import CodeType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from gpu_anneal.graph.node import Node, constant, data
from gpu_anneal.graph.operations import Kind, Op

from .errors import USE_NUMPY, SourceLine, Untraceable, current_line
from .external_float import ExternalFloat
from .ranges import Ranges

if TYPE_CHECKING:
    from .control_flow.branches import Region
    from .values.memory import Buffer

# These bound the time that tracing takes, at some ten seconds.
MAX_OPERATIONS = 400_000
MAX_PATHS = 64
_ELEMENTS_PER_OPERATION = 500

ALWAYS, NEVER = constant(True, Kind.BOOL), constant(False, Kind.BOOL)
NAN = constant(np.nan)

# Identifies a branch in the user's source.
Site = Hashable
# The exceptions that an operation may raise.
Errors = tuple[type[Exception], ...]


class TraceSignal(BaseException):
    """Steers the run. It passes through the user's exception handlers."""


class Restart(TraceSignal):
    """The trace has to begin again, with what this run has learnt."""


class Unmergeable(Restart):
    """The arms of a branch differ in more than numbers, so each needs a run of its own."""

    def __init__(self, site: Site):
        self.site = site


class Unmerged(NamedTuple):
    """In place of values that do not merge. Harmless, unless the function goes on to use it."""

    site: Site


class EarlyExit(NamedTuple):
    """The function ends where `condition` holds, unless it has ended before."""

    condition: Node
    value: Node
    # If Python would raise here: a node that is then NaN.
    nan_result: Node | None = None


class Shadow(NamedTuple):
    """A real array that was assigned a stand-in, and the buffers that took over its contents."""

    array: np.ndarray
    before: np.ndarray
    buffers: tuple[Buffer, ...]


@dataclass
class LoopRecord:
    """When each iteration of a Python loop began, and the last ended, as lengths of `made`."""

    boundaries: list[int] = field(default_factory=list)
    inner: list[LoopRecord] = field(default_factory=list)


@dataclass
class TraceContext:
    """What all runs of one function share."""

    # The module that rewritten code calls into. It is passed in, as it imports most of the tracer.
    hooks: ModuleType
    # Bounds on nodes, if the search box is known.
    ranges: Ranges | None
    forking_sites: set[Site] = field(default_factory=set)
    # Every node that a stand-in was made for, in order.
    created: list[Node] = field(default_factory=list)
    loops: list[LoopRecord] = field(default_factory=list)
    steps: int = 0
    # By id: the floats and the iterators that the function can reach from outside.
    external_floats: dict[int, ExternalFloat] = field(default_factory=dict)
    outer_iterators: set[int] = field(default_factory=set)
    # The attributes and dict entries that it has read, by name.
    keys_read: set[str] = field(default_factory=set)
    # The powers that may be complex, with their lines, and the operands of `abs` and the like.
    complex_powers: dict[Node, SourceLine | None] = field(default_factory=dict)
    made_real: list[Node] = field(default_factory=list)
    _data: dict[int, tuple[Any, Node]] = field(default_factory=dict)
    _numbers: dict[int, tuple[np.float64, Node]] = field(default_factory=dict)

    def number(self, value: np.float64) -> Node:
        """`data`, at less cost, for what a loop over an array meets in every iteration."""
        self.steps += 1
        if id(value) not in self._numbers:
            self._numbers[id(value)] = value, data(value)
        return self._numbers[id(value)][1]

    def data(self, source: Any, values: np.ndarray, kind: Kind) -> Node:
        """One node for an object, for as long as it holds the same `values`."""
        if id(source) in self._data:
            reference, node = self._data[id(source)]
            held = node.arg.values
            alike = reference() is source and node.kind is kind and node.shape == values.shape
            if alike and held.tobytes() == values.astype(held.dtype, copy=False).tobytes():
                return node
        self._data[id(source)] = reference_to(source), (node := data(values, kind))
        return node


def reference_to(target: Any) -> Callable[[], Any]:
    """Weak, if the type allows it."""
    try:
        return weakref.ref(target)
    except TypeError:
        return lambda: target


class Recording:
    """One run. `decisions` answers the truth tests that cannot be merged, in order."""

    def __init__(self, context: TraceContext, decisions: list[bool]):
        self.context = context
        self.decisions = decisions
        self.decided: dict[Node, bool] = {}
        self.fork_line: SourceLine | None = None
        self.forks_everywhere = False
        self.exits: list[EarlyExit] = []
        # Where the code that is running has any effect, and the branch that last narrowed that.
        self.guard = ALWAYS
        self.site: Site = None
        self.regions: list[Region] = []
        self.outermost: CodeType | None = None
        self.open_loops = [LoopRecord(inner=context.loops)]
        self.jumps_on_values = 0
        # The exceptions that each handler of the enclosing `try` statements catches.
        self.handled: list[Any] = []
        self.simulated_error: Exception | None = None
        # By id: the lists and dicts that were made inside a branch, and its guard.
        self.creation_guards: dict[int, tuple[Any, Node]] = {}
        self.shadows: dict[int, Shadow] = {}
        # By id: the data frames that were assigned a stand-in, and the tables that took over.
        self.tables: dict[int, tuple[Any, Any]] = {}
        # By id: objects that a branch merged into a copy, and the copies. See `aliases`.
        self.alias_groups: dict[int, dict[int, Any]] = {}
        self.deferred_aliases: list[Any] | None = None
        # Whether NumPy may by now have made an array that is not in row-major order.
        self.may_have_other_orders = False
        self.seeded_generators: list[Any] = []
        # Kept here as well as raised, in case the user's code catches it.
        self.interruption: BaseException | None = None

    def interrupt(self, reason: BaseException) -> NoReturn:
        self.interruption = self.interruption or reason
        raise reason

    def count_step(self, elements: int = 0) -> None:
        self.context.steps += 1 + elements // _ELEMENTS_PER_OPERATION
        if self.context.steps > MAX_OPERATIONS:
            refuse(
                f"more than {MAX_OPERATIONS:,} operations",
                "replace the innermost Python loop with array operations",
            )

    def decide(self, condition: Node) -> bool:
        """Follow one outcome of a test. Another run follows the other."""
        if condition.op == Op.CONSTANT:
            return condition.arg
        if condition not in self.decided:
            if len(self.decided) == len(self.decisions):
                self.decisions.append(False)
            self.fork_line = current_line()
            if len(self.decided) >= MAX_PATHS:
                self.interrupt(too_many_paths(self.fork_line))
            self.decided[condition] = self.decisions[len(self.decided)]
        return self.decided[condition]

    def note_creation(self, container: Any) -> Any:
        if self.guard is not ALWAYS:
            self.creation_guards[id(container)] = container, self.guard
        return container

    def may_change(self, target: Any) -> bool:
        """Whether the running code has effect wherever `target` exists."""
        return self.guard is self.creation_guards.get(id(target), (None, ALWAYS))[1]

    def require_unguarded(self, target: Any = None) -> None:
        """Called before a change that cannot be confined to one arm of a branch."""
        if not self.may_change(target):
            self.interrupt(Unmergeable(self.site))

    def require_fork(self, site: Site) -> None:
        """Called where it matters which arm of this branch was taken. None is no branch."""
        if site is not None:
            self.interrupt(Unmergeable(site))

    def forks_at(self, site: Site) -> bool:
        return self.forks_everywhere or site in self.context.forking_sites

    @contextmanager
    def forking(self) -> Iterator[None]:
        """No branch in this block is merged, so its values have the types that Python's have."""
        before, self.forks_everywhere = self.forks_everywhere, True
        try:
            yield
        finally:
            self.forks_everywhere = before

    def raises(self, errors: Errors, condition: Node, nan_result: Node | None = None) -> None:
        """Python raises one of `errors` where `condition` holds, so there the point is NaN."""
        if condition is NEVER:
            return
        if not any(issubclass(error, handled) for error in errors for handled in self.handled):
            self.exits.append(EarlyExit(self.guard & condition, NAN, nan_result))
        elif self.decide(condition):
            if len({tuple(issubclass(e, kind) for kind in self.handled) for e in errors}) > 1:
                refuse("this `try`", "catch Exception, or test the operands first")
            self.simulated_error = errors[0]()
            raise self.simulated_error


_current: ContextVar[Recording] = ContextVar("recording")


def current() -> Recording:
    try:
        return _current.get()
    except LookupError:
        raise Untraceable("a value in another thread, or after the function returned") from None


@contextmanager
def active(recording: Recording) -> Iterator[None]:
    token = _current.set(recording)
    try:
        # The function may change NumPy's error handling, and must not do so for later runs.
        with np.errstate():
            yield
    finally:
        _current.reset(token)
        for shadow in recording.shadows.values():
            shadow.array[...] = shadow.before


def refuse(what: str, remedy: str = USE_NUMPY) -> NoReturn:
    current().interrupt(Untraceable(what, remedy, current_line()))


def too_many_paths(place: SourceLine | None) -> Untraceable:
    return Untraceable(
        f"branches that cannot be merged and give more than {MAX_PATHS} paths",
        "choose between values with np.where, and loop a fixed number of times",
        place,
    )
