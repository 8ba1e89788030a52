"""The state of the tracer while the user's function runs on stand-ins.

A function may run several times: once for each path, and again when a branch turns out not to
merge. A `Recording` belongs to one run, and a `TraceContext` to all of them.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from types import CodeType
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from gpu_anneal.graph.node import Node, constant
from gpu_anneal.graph.operations import Kind, Op

from .context import LoopRecord, Site, TraceContext, reference_to
from .errors import SourceLine, Untraceable, current_line

if TYPE_CHECKING:
    from .control_flow.branches import Region
    from .values.memory import Buffer

# These bound the time that tracing takes, at some ten seconds.
MAX_OPERATIONS = 400_000
MAX_PATHS = 64
_ELEMENTS_PER_OPERATION = 500
_MOST_WATCHED_EXITS = 32
# A solver's tolerance holds for each step alone, so a tight one may be missed by this factor.
_GLOBAL_OVER_LOCAL_ERROR = 1000

ALWAYS, NEVER = constant(True, Kind.BOOL), constant(False, Kind.BOOL)
NAN = constant(np.nan)

# The position of each node in the order of creation.
CreationTimes = dict[Node, int]
# The exceptions that an operation may raise.
Errors = tuple[type[Exception], ...]


class TraceSignal(BaseException):
    """An exception that steers the tracer. The user's `except` clauses do not catch it."""


class Restart(TraceSignal):
    """The signal to trace again from the start, using what this run has found out."""


class Unmergeable(Restart):
    """The signal that the branch at `site` must be forked, as its arms cannot be merged."""

    def __init__(self, site: Site):
        self.site = site


class Unmerged(NamedTuple):
    """A placeholder for two values that could not be merged. Using it forks their branch."""

    site: Site


class EarlyExit(NamedTuple):
    """A `return` or an error that ends the function with `value` where `condition` holds."""

    condition: Node
    value: Node
    # For an error: a node that is NaN wherever the error is raised.
    nan_result: Node | None = None

    @property
    def is_return(self) -> bool:
        return self.value is not NAN


class Shadow(NamedTuple):
    """The buffers that replace a real array's contents once a stand-in is assigned into it.

    `before` is a copy of the contents, which are restored when the run ends.
    """

    array: np.ndarray
    before: np.ndarray
    buffers: tuple[Buffer, ...]


class Slot(NamedTuple):
    """A place that holds a value which code may change: a variable, an item, an array's memory."""

    read: Callable[[], Any]
    write: Callable[[Any], None]


# The slots that some code has written to, each with the value that it had before.
Journal = dict[Hashable, tuple[Slot, Any]]


@dataclass(eq=False)
class Attempt:
    """The body of a `try` that is running, and the exceptions that each of its handlers catches.

    If it `may_run_on`, `pending` collects the conditions of its errors, which are raised at its
    end. See `control_flow.handlers`.
    """

    kinds: tuple[Any, ...]
    may_run_on: bool
    # The number of early exits before it.
    first_exit: int
    # Reads the local variables of its function.
    variables: Callable[[], list[Any]]
    pending: dict[Errors, Node] = field(default_factory=dict)
    # By number: the variables that have changed since the first of those errors.
    changed_variables: set[int] = field(default_factory=set)
    # By id: the objects that have changed anywhere in the body. In `rows.append(value())`, the
    # change is recorded before any error that `value` raises.
    changed_objects: dict[int, Callable[[], Any]] = field(default_factory=dict)
    _first_values: list[Any] | None = None

    def watch_variables(self) -> None:
        """Add to `changed_variables` those that are not as they were at the first call."""
        values = self.variables()
        self._first_values = self._first_values or values
        pairs = enumerate(zip(values, self._first_values, strict=True))
        self.changed_variables.update(k for k, (new, old) in pairs if new is not old)

    def catches(self, error: type[Exception]) -> tuple[bool, ...]:
        return tuple(issubclass(error, kind) for kind in self.kinds)

    def catches_any(self, errors: Errors) -> bool:
        return any(issubclass(error, self.kinds) for error in errors)


class Recording:
    """The state of one run of the function. `decisions` are the outcomes of its forks, in order."""

    def __init__(self, context: TraceContext, decisions: list[bool]):
        self.context = context
        self.decisions = decisions
        self.decided: dict[Node, bool] = {}
        self.fork_line: SourceLine | None = None
        self.forks_everywhere = False
        self.exits: list[EarlyExit] = []
        # The condition under which the running code takes effect, and the innermost branch.
        self.guard = ALWAYS
        self.site: Site = None
        self.regions: list[Region] = []
        # The code of the traced function itself, until its body is entered.
        self.outermost: CodeType | None = None
        self.open_loops = [LoopRecord(inner=context.loops)]
        self.conditional_jumps = 0
        self.attempts: list[Attempt] = []
        # The same, with those around a callback.
        self.all_attempts: list[Attempt] = []
        # By id: each object that a `try` may have changed after its error (or None for any
        # object), and the site of that `try`.
        self.stale: dict[int, tuple[Callable[[], Any], Site]] = {}
        # By id: the containers in which nothing has been found stale.
        self.fresh: dict[int, Any] = {}
        self.journals: list[Journal] = []
        # Whether this is the run of a callback, within another run.
        self.is_nested = False
        # The exception that `simulate` last raised on the user's behalf.
        self.simulated_error: Exception | None = None
        # By id: the lists and dicts that were made inside a branch, and its guard.
        self.creation_guards: dict[int, tuple[Any, Node]] = {}
        self.shadows: dict[int, Shadow] = {}
        # By id: the data frames that were assigned a stand-in, and their replacements.
        self.traced_frames: dict[int, tuple[Any, Any]] = {}
        # By the id of each member. See `values.aliases`.
        self.alias_groups: dict[int, dict[int, Any]] = {}
        self.deferred_aliases: list[Any] | None = None
        # Whether NumPy may by now have made an array that is not in row-major order.
        self.may_have_other_orders = False
        self.seeded_generators: list[Any] = []
        # Inside a Numba function, its error model: "python" or "numpy".
        self.error_model: str | None = None
        # The reason that ended the run. It is kept in case the user's code catches it.
        self.interruption: BaseException | None = None

    def nested(self, decisions: list[bool], loops: LoopRecord) -> Recording:
        """The recording of a callback. It has control flow of its own, and this run's memory."""
        inner = Recording(self.context, decisions)
        inner.is_nested, inner.open_loops = True, [loops]
        inner.shadows, inner.traced_frames = self.shadows, self.traced_frames
        inner.alias_groups, inner.journals = self.alias_groups, self.journals
        inner.all_attempts, inner.stale = self.all_attempts.copy(), self.stale.copy()
        inner.may_have_other_orders = self.may_have_other_orders
        return inner

    def is_live(self) -> Node:
        """A condition without which the running code cannot matter, so that loops may skip it."""
        return self._unless_returned(self.exits[:_MOST_WATCHED_EXITS])

    def _unless_returned(self, exits: list[EarlyExit]) -> Node:
        """The guard, except where one of these exits has returned."""
        return self.guard & ~reduce(or_, (e.condition for e in exits if e.is_return), NEVER)

    def note_write(self, key: Hashable, slot: Slot) -> None:
        """Enter a slot that is about to change in the open journals."""
        for journal in self.journals:
            if key not in journal:
                journal[key] = slot, slot.read()

    def note_change(self, target: Any) -> None:
        """Record that an object is about to change in place, or any object if `target` is None."""
        for attempt in self.all_attempts:
            attempt.changed_objects[id(target)] = reference_to(target)

    def note_stale(self, attempt: Attempt, site: Site) -> None:
        """Record that the `try` at `site` has run on past an error that is now raised."""
        self.stale |= {key: (each, site) for key, each in attempt.changed_objects.items()}
        self.fresh.clear()

    def require_fresh(self, target: Any) -> None:
        """Prepare to read an object. If it is stale, the trace restarts with its `try` forked."""
        for each in (target, None):
            if id(each) in self.stale and self.stale[id(each)][0]() is each:
                self.require_fork(self.stale[id(each)][1])

    def note_solver(self, tolerance: float, has_failed: Node = NEVER) -> None:
        """Record a solver's relative tolerance. The function is NaN where the solver has failed."""
        error = min(_GLOBAL_OVER_LOCAL_ERROR * tolerance, tolerance**0.5)
        self.context.solver_error = max(self.context.solver_error, error)
        self.raises((), has_failed)

    def interrupt(self, reason: BaseException) -> NoReturn:
        """End the run by raising `reason`, which still counts if the user's code catches it."""
        self.interruption = self.interruption or reason
        raise reason

    def count_step(self, elements: int = 0) -> None:
        """Count one traced operation, and refuse the function if there are too many.

        `elements` is the size of the operation's array: a large one counts as several operations.
        """
        self.context.steps += 1 + elements // _ELEMENTS_PER_OPERATION
        if self.context.steps > MAX_OPERATIONS:
            refuse(
                f"more than {MAX_OPERATIONS:,} operations",
                "replace the innermost Python loop with array operations",
            )

    def decide(self, condition: Node) -> bool:
        """Return True or False for a condition that depends on the variables, by forking.

        This run assumes one outcome, and `control_flow.paths` runs the function again for the
        other.
        """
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
        """Remember the guard under which a mutable object was made, and return the object."""
        if self.guard is not ALWAYS:
            self.creation_guards[id(container)] = container, self.guard
        return container

    def may_change(self, target: Any) -> bool:
        """Whether the running code may change `target` in place, with no merging.

        It may outside all merged branches, or if `target` was created in the running arm.
        """
        return self.guard is self.creation_guards.get(id(target), (None, ALWAYS))[1]

    def require_unguarded(self, target: Any = None) -> None:
        """Prepare for a side effect that cannot be limited to one arm of a branch.

        Inside a merged branch, the trace restarts with that branch forked, unless `target`, the
        object that will change, was created in the running arm.
        """
        self.note_change(target)
        if not self.may_change(target):
            self.interrupt(Unmergeable(self.site))

    def require_fork(self, site: Site) -> None:
        """Restart the trace with the branch at `site` forked. None does nothing."""
        if site is not None:
            self.interrupt(Unmergeable(site))

    def forks_at(self, site: Site) -> bool:
        """Whether the branch at `site` is forked, rather than merged."""
        return self.forks_everywhere or site in self.context.forking_sites

    @contextmanager
    def forking(self) -> Iterator[None]:
        """A context in which every branch is forked, so values have exactly Python's types."""
        before, self.forks_everywhere = self.forks_everywhere, True
        try:
            yield
        finally:
            self.forks_everywhere = before

    def can_raise(self, errors: Errors) -> bool:
        """Whether arithmetic that raises `errors` in Python does so in the running code."""
        model = self.error_model
        return model is None or (model == "python" and errors == (ZeroDivisionError,))

    def raises(self, errors: Errors, condition: Node, nan_result: Node | None = None) -> None:
        """Record that Python raises one of `errors` where `condition` holds.

        The function's value is NaN there, unless an enclosing `try` catches the error. Then the run
        forks, and raises it on one path. `nan_result` is a node that is NaN wherever `condition`
        holds, if there is one.
        """
        if condition is NEVER:
            return
        catching = [each for each in self.attempts if each.catches_any(errors)]
        if not catching:
            self.exits.append(EarlyExit(self.guard & condition, NAN, nan_result))
        elif (attempt := catching[-1]).may_run_on:
            self._postpone(errors, condition, attempt)
        elif self.decide(condition):
            self.simulate(errors)

    def _postpone(self, errors: Errors, condition: Node, attempt: Attempt) -> None:
        """Add an error to those that are pending, where no earlier one leads to another handler."""
        is_raised = self._unless_returned(self.exits[attempt.first_exit :]) & condition
        for other in self.attempts:
            for earlier, was_raised in other.pending.items():
                if other is not attempt or other.catches(earlier[0]) != other.catches(errors[0]):
                    is_raised &= ~was_raised
        attempt.pending[errors] = attempt.pending.get(errors, NEVER) | is_raised
        attempt.watch_variables()

    def simulate(self, errors: Errors) -> NoReturn:
        """Raise one of `errors` on the user's behalf, provided that all have the same handler."""
        if any(len(set(map(attempt.catches, errors))) > 1 for attempt in self.attempts):
            refuse("this `try`", "catch Exception, or test the operands first")
        self.simulated_error = errors[0]()
        raise self.simulated_error


_current: ContextVar[Recording] = ContextVar("recording")


def current() -> Recording:
    """The recording of the run that is under way in this thread."""
    try:
        return _current.get()
    except LookupError:
        raise Untraceable("a value in another thread, or after the function returned") from None


@contextmanager
def active(recording: Recording) -> Iterator[None]:
    """A context in which `recording` is the current one. It restores shadowed arrays at the end."""
    token = _current.set(recording)
    try:
        # The function may change NumPy's error handling, and must not do so for later runs.
        with np.errstate():
            yield
    finally:
        _current.reset(token)
        for shadow in () if recording.is_nested else recording.shadows.values():
            shadow.array[...] = shadow.before


def refuse(what: str, remedy: str | None = None) -> NoReturn:
    """Raise `Untraceable` for the line of the user's code that is running."""
    current().interrupt(Untraceable(what, remedy, current_line()))


def too_many_paths(place: SourceLine | None) -> Untraceable:
    """The error for a function that forks too often."""
    return Untraceable(
        f"branches that cannot be merged and give more than {MAX_PATHS} paths",
        "choose between values with np.where, and loop a fixed number of times",
        place,
    )
