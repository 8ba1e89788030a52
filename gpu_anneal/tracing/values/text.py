"""Text that depends on the variables, such as `f"{cost:.3f}"`. It can only be printed or logged."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from gpu_anneal.tracing.errors import USE_CALLBACK
from gpu_anneal.tracing.recording import refuse

from .stand_in import Symbolic

_METHODS_THAT_GIVE_TEXT = frozenset(
    {"capitalize", "center", "expandtabs", "format", "join", "ljust", "lower", "lstrip"}
    | {"replace", "rjust", "rstrip", "strip", "title", "upper", "zfill"}
)
_METHODS_OF_TIMES = frozenset({"isoformat", "strftime", "time", "total_seconds"})


class Text(Symbolic):
    """A stand-in for a string whose characters are unknown.

    It is no `str`, so that it can neither reach a terminal nor decide the function's value.
    """

    __slots__ = ()

    def refuse(self, *_: Any) -> NoReturn:
        """Refuse a use that needs the characters."""
        refuse("text made of the variables, unless it is printed or logged", USE_CALLBACK)

    def _use(self, *_: Any) -> NoReturn:
        self.refuse()

    __bool__ = __len__ = __iter__ = __getitem__ = __contains__ = _use

    def operate(self, ufunc: np.ufunc, *operands: Any) -> Any:
        return self if ufunc in (np.add, np.multiply, np.remainder) else self.refuse()

    def __getattr__(self, name: str) -> Callable[..., Text]:
        if name in _METHODS_THAT_GIVE_TEXT:
            return lambda *_, **__: self
        if not name.startswith("_"):
            self.refuse()
        raise AttributeError(name)


class ClockReading(Text):
    """A stand-in for what a clock function returns, and for what is computed from that."""

    __slots__ = ("_name",)

    def __init__(self, name: str):
        self._name = name

    def refuse(self, *_: Any) -> NoReturn:
        refuse(f"{self._name}, unless its result is only printed or logged")

    def operate(self, ufunc: np.ufunc, *operands: Any) -> Any:
        return self

    def __getattr__(self, name: str) -> Callable[..., Text]:
        if name in _METHODS_OF_TIMES:
            return lambda *_, **__: self
        return super().__getattr__(name)


# There is only one, so that the arms of a branch always agree on it.
TEXT = Text()
