"""Deciding whether a function's side effects can be left out of its graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from gpu_anneal.graph.node import Node, in_order, symbol
from gpu_anneal.graph.operations import Op
from gpu_anneal.tracing.errors import USE_CALLBACK, SourceLine, Untraceable
from gpu_anneal.tracing.recording import Recording, Restart
from gpu_anneal.tracing.values.conversion import writable
from gpu_anneal.tracing.values.memory import owner_of
from gpu_anneal.tracing.values.stand_in import FLOAT, StandIn

from .holders import ABSENT
from .snapshot import Change, Snapshot


class SideEffectMonitor:
    """An observer of the objects that a function changes, in a real call and in traced runs.

    Whatever the real call changed is replaced by a fresh symbol in traced runs, and the result must
    not depend on that symbol. Two kinds of change are harmless: a counter, which is only added to,
    and scratch space, which is written before it is read. Anything else is refused.
    """

    def __init__(self, roots: dict[str, Any], real_call: Callable[[], Any]):
        first = Snapshot(roots)
        real_call()
        self.varying = {change.slot: change for change in first.changes()}
        for change in self.varying.values():
            resized = change.before is ABSENT or change.after is ABSENT
            if resized or isinstance(change.holder.owner, set):
                _refuse(change.name)
        self._roots = roots
        self.take_snapshot()
        self.varying_arrays = first.changed_arrays() & self.snapshot.arrays.keys()
        # By the id of an array: the flat positions that are scratch space.
        self.scratch: dict[int, np.ndarray] = {}
        self.unknowns = {slot: symbol() for slot in self.varying}
        self.names = {self.unknowns[slot]: change.name for slot, change in self.varying.items()}
        self.counters: dict[str, None] = {}
        self.output_line: SourceLine | None = None

    def take_snapshot(self) -> None:
        """Note the state that traced runs must leave as it is. Real calls may have changed it."""
        self.snapshot = Snapshot(self._roots)

    def run(self, function: Callable[[Recording], Node], recording: Recording) -> Node:
        """Make one traced run, undo its changes, and refuse those that are not harmless."""
        try:
            self._set_unknowns()
            value = function(recording)
            changes = self.snapshot.changes()
        finally:
            self.snapshot.restore()
        self.output_line = recording.context.output_line
        for change in changes:
            if self._counts(change):
                self.counters[change.name] = None
            elif not self._is_scratch(change, recording):
                _refuse(change.name)
        for key in self.varying_arrays | (recording.shadows.keys() & self.snapshot.arrays.keys()):
            self._require_scratch_array(key, recording)
        return value

    def _set_unknowns(self) -> None:
        """Put a symbol in place of each value that differs from call to call."""
        for slot, change in self.varying.items():
            change.holder.write(change.key, StandIn((self.unknowns[slot],), FLOAT))
        for key, positions in self.scratch.items():
            name, array, _ = self.snapshot.arrays[key]
            self.names[unknown := symbol()] = name
            for buffer in writable(owner_of(array)).memory()[0]:
                buffer.write(positions, unknown)

    def _counts(self, change: Change) -> bool:
        """Whether a change only adds constants to an integer."""
        real = self.varying.get(change.slot)
        if real is None or not isinstance(change.after, StandIn) or type(real.after) is not int:
            return False
        nodes = set(in_order(change.after.parts))
        others = nodes - {self.unknowns[change.slot]}
        return others != nodes and all(node.op in (Op.ADD, Op.CONSTANT) for node in others)

    def _is_scratch(self, change: Change, recording: Recording) -> bool:
        """Whether a changed attribute or entry is only temporary storage.

        It is if the function reads it, and its new value does not depend on an earlier call.
        """
        is_read = change.key in recording.context.keys_read
        parts = change.after.parts if isinstance(change.after, StandIn) else ()
        return is_read and change.slot in self.varying and not self._used(parts)

    def _require_scratch_array(self, key: int, recording: Recording) -> None:
        """Refuse a changed array unless it is scratch space, and note which elements are."""
        name, array, _ = self.snapshot.arrays[key]
        if key not in recording.shadows or array.dtype.kind not in "fc":
            _refuse(name)
        buffer = recording.shadows[key].buffers[0]
        if not buffer.read_since_write:
            _refuse(name)
        if len(written := buffer.written_positions()) > len(self.scratch.get(key, ())):
            self.scratch[key] = written
            raise Restart

    def _used(self, roots: Sequence[Node]) -> list[str]:
        """The names of the changing values on which these nodes depend."""
        return [self.names[n] for n in in_order(roots) if n in self.names] if self.names else []

    def require_independent(self, value: Node) -> None:
        """Refuse a result that depends on what an earlier call left behind."""
        if names := self._used([value]):
            raise Untraceable(
                f"a value that depends on `{names[0]}`, which changes from call to call",
                "make the value depend on nothing but the arguments",
            )

    def notes(self) -> tuple[str, ...]:
        """Warnings about the side effects that the graph leaves out."""
        effects, remedies = [], []
        if self.counters:
            effects.append(
                "counts its calls in " + ", ".join(f"`{name}`" for name in self.counters)
            )
            remedies.append("read result.nfev")
        if self.output_line:
            file, line, _ = self.output_line
            effects.append("prints or logs" + (f" ({file}, line {line})" if file else ""))
            remedies.append("pass a callback")
        if not effects:
            return ()
        return (
            f"The function {' and '.join(effects)}. The search runs a compiled copy, which does "
            f"not: {' and '.join(remedies)} instead.",
        )


def _refuse(name: str) -> NoReturn:
    raise Untraceable(f"a log, a cache or other state that is kept in `{name}`", USE_CALLBACK)
