"""Defers Ctrl-C and SIGTERM until the state of a run is consistent, so that it can be saved."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any


class DeferredSignals:
    """Postpones Ctrl-C and SIGTERM until `deliver` is called.

    Inside `with signals:`, which wraps the user's code, they take effect immediately.
    """

    def __init__(self) -> None:
        self._immediate = False
        self._handlers: dict[int, Callable[..., Any]] = {}
        self._pending: int | None = None

    @contextmanager
    def installed(self) -> Iterator[DeferredSignals]:
        """A context manager that replaces the SIGINT and SIGTERM handlers with deferring ones.

        The original handlers are restored on exit. It does nothing outside the main thread, where
        Python does not allow setting handlers.
        """
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if callable(handler := signal.getsignal(number)):
                    self._handlers[number] = handler
                    signal.signal(number, self._receive)
        try:
            yield self
        finally:
            for known, handler in self._handlers.items():
                if signal.getsignal(known) == self._receive:
                    signal.signal(known, handler)

    def _receive(self, number: int, frame: FrameType | None) -> None:
        self._pending = number
        if self._immediate:
            self.deliver(frame)

    def deliver(self, frame: FrameType | None = None) -> None:
        """If a signal has been postponed, call its original handler now."""
        if self._pending is not None:
            number, self._pending = self._pending, None
            # If the handler raises, a second signal is deferred too, and so spares the save.
            immediate, self._immediate = self._immediate, False
            self._handlers[number](number, frame)
            self._immediate = immediate

    def __enter__(self) -> None:
        self._immediate = True
        if self._pending is not None:
            self.deliver()

    def __exit__(self, *exception: object) -> None:
        self._immediate = False
