"""Floats from outside the function, which become data so that new values do not recompile."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np


def _keeping_type(name: str) -> Callable[..., Any]:
    """A method of `float`, changed to return an `ExternalFloat`."""
    operation = getattr(float, name)

    def method(self: float, *others: Any) -> Any:
        if any(type(other) not in PYTHON_NUMBERS for other in others):
            return NotImplemented
        result = operation(self, *others)
        return ExternalFloat(result) if type(result) is float else result

    return method


class ExternalFloat(float):
    """A float from `args`, a closure or an attribute, or one that was computed from those.

    It is an argument of the generated code, whereas a literal float is written into it.
    """

    __slots__ = ()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        # NumPy would take a subclass for a float64, and so promote float32 arrays.
        known = (int, float, complex, list, tuple, range, np.generic, np.ndarray)
        if not all(isinstance(item, known) for item in (*operands, *options.get("out", ()))):
            return NotImplemented
        floats = (float(item) if type(item) is ExternalFloat else item for item in operands)
        return getattr(ufunc, method)(*floats, **options)


PYTHON_NUMBERS = (bool, int, float, complex, ExternalFloat)

for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    for _method in (f"__{_name}__", f"__r{_name}__"):
        setattr(ExternalFloat, _method, _keeping_type(_method))
for _method in ("__neg__", "__pos__", "__abs__"):
    setattr(ExternalFloat, _method, _keeping_type(_method))
