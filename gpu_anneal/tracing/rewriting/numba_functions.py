"""Functions that Numba compiles, which are traced through their Python source.

Numba is never imported: its objects are known by the names of their classes. Its code differs from
Python's in three ways. Globals keep the values that they had at compilation, scalars follow one
arithmetic whether they come from Python or NumPy, and only a division by zero raises.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import FunctionType
from typing import Any

import numpy as np

from gpu_anneal.tracing.recording import current, refuse
from gpu_anneal.tracing.values.stand_in import StandIn, as_python_number

_NUMBERS = (int, float, complex, np.number)


def _is_numbas(cls: type, name: str) -> bool:
    return cls.__name__ == name and str(cls.__module__).startswith("numba.")


def is_numba_ufunc(function: Any) -> bool:
    """Whether this comes from `numba.vectorize`."""
    return _is_numbas(type(function), "DUFunc")


def dispatcher_of(function: Any) -> Any:
    """The object that holds a Numba function's source as `py_func`; None for other callables."""
    if is_numba_ufunc(function):
        return function._dispatcher
    return function if _is_numbas(type(function), "CPUDispatcher") else None


@contextmanager
def as_compiled(function: Any) -> Iterator[None]:
    """A context in which arithmetic fails as it does in this Numba function."""
    recording, dispatcher = current(), dispatcher_of(function)
    _require_unchanged_globals(dispatcher)
    before, options = recording.error_model, dispatcher.targetoptions
    model = "numpy" if is_numba_ufunc(function) else options.get("error_model", "python")
    recording.error_model = None if options.get("forceobj") else model
    try:
        yield
    finally:
        recording.error_model = before


def built_in_for(function: Any) -> Any:
    """Python's own equivalent of `numba.prange` or `numba.typed.List`; None for other callables."""
    if isinstance(function, type) and _is_numbas(function, "prange"):
        return range
    return list if isinstance(function, type) and _is_numbas(function, "List") else None


def with_numpy_types(function: Any, /, *arguments: Any, **options: Any) -> Any:
    """Call a function with NumPy's types in place of Numba's, as in `np.zeros(n, numba.int64)`."""

    def converted(item: Any) -> Any:
        return np.dtype(item.name) if _is_number_type(item) else item

    return function(*map(converted, arguments), **{k: converted(v) for k, v in options.items()})


def _is_number_type(item: Any) -> bool:
    return any(_is_numbas(type(item), name) for name in ("Float", "Integer", "Complex"))


def require_no_casts(function: Any, values: Sequence[Any], is_result: bool = False) -> None:
    """Refuse arguments, or a result, that the types which the user has declared would change."""
    dispatcher = dispatcher_of(function)
    if any(each.name != "float64" for each in dispatcher.locals.values()):
        refuse(f"the types in `locals` of `{function.__name__}`", "leave them out")
    if not (function._frozen if is_numba_ufunc(function) else not dispatcher._can_compile):
        return
    signatures = [compiled.signature for compiled in dispatcher.overloads.values()]
    declared = [[each.return_type] if is_result else each.args for each in signatures]
    if not any(all(map(_holds, types, values)) for types in declared):
        refuse(
            f"the casts in the signature of `{function.__name__}`", "declare float64, or no types"
        )


def _holds(declared: Any, value: Any) -> bool:
    """Whether a value of one of Numba's types can be this value, without rounding."""
    if type(value) is tuple and hasattr(declared, "types"):
        return all(map(_holds, declared.types, value))
    if not _is_number_type(declared) or not isinstance(value, (StandIn, np.ndarray, *_NUMBERS)):
        return True
    if not isinstance(value, StandIn):
        return bool(np.all(np.asarray(value).astype(declared.name) == value))
    return np.can_cast(value.narrow_type or value.dtype, declared.name)


def returned(value: Any) -> Any:
    """A result as Numba hands it to Python, with Python's numbers in place of NumPy's."""
    if type(value) is tuple:
        return tuple(map(returned, value))
    return as_python_number(value) if type(value) is StandIn else value


def _require_unchanged_globals(dispatcher: Any) -> None:
    """Refuse a function whose compiled code holds another number than its source would read.

    Arrays, and code from Numba's cache, leave no such record. Verification notices those.
    """
    source: FunctionType = dispatcher.py_func
    cells = zip(source.__code__.co_freevars, source.__closure__ or (), strict=True)
    present = source.__globals__ | {name: cell.cell_contents for name, cell in cells}
    names = {*source.__code__.co_names, *source.__code__.co_freevars}
    for name, frozen in _frozen_values(dispatcher):
        now: Any = present.get(name) if name in names else None
        are_numbers = isinstance(now, _NUMBERS) and isinstance(frozen, _NUMBERS)
        if are_numbers and not np.array_equal(now, frozen, equal_nan=True):
            refuse(
                f"`{source.__name__}`, which Numba compiled when `{name}` was {frozen}, not {now}",
                f"pass `{name}` as an argument, or define the function again",
            )


def _frozen_values(dispatcher: Any) -> Iterator[tuple[str, Any]]:
    """The globals and closure variables in the code that Numba has compiled so far."""
    for compiled in dispatcher.overloads.values():
        for block in getattr(compiled.type_annotation, "blocks", {}).values():
            for statement in block.body:
                value: Any = getattr(statement, "value", None)
                if type(value).__name__ in ("Global", "FreeVar"):
                    yield value.name, value.value
