"""The fallback for functions without source, which cannot be rewritten.

The bytecode runs unchanged, but with globals whose callables are wrapped so that calls are still
traced. Every branch on the variables is forked.
"""

from __future__ import annotations

import builtins
import dis
import itertools
from collections.abc import Callable
from functools import lru_cache
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from gpu_anneal.tracing.errors import Untraceable, line_of_definition
from gpu_anneal.tracing.recording import current
from gpu_anneal.tracing.values.conversion import lift, writable

from .source import nested_code

# Without hooks an assignment into their results would go unseen, so they return stand-ins.
_ALLOCATORS = (
    *(np.zeros, np.ones, np.empty, np.full, np.eye, np.copy),
    *(np.zeros_like, np.ones_like, np.empty_like, np.full_like),
)

Adapter = Callable[[Any], Any]

# Marks the globals of a copy.
REBOUND = "__rebound__"


def with_traced_globals(function: FunctionType, adapt: Adapter) -> FunctionType:
    """Return a copy of a function whose calls are traced, without rewriting it.

    Its globals and closure variables are replaced by proxies. `adapt` maps each callable that it
    calls through them to the version that works on stand-ins.
    """
    code = function.__code__
    steps = _instructions(code)
    if what := _unsupported_construct(code, steps):
        what += " in a function whose source cannot be found"
        place = line_of_definition(code, function.__globals__)
        current().interrupt(Untraceable(what, "define it in a file or a notebook", place))
    # Nothing would notice if it read what is stale.
    for _, site in current().stale.values():
        current().require_fork(site)
    # Nothing would confine its effects to one arm of a caller's branch.
    if any(map(_may_have_effects, steps)):
        current().require_unguarded()
    names = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"} - {"super"}
    visible = vars(builtins) | function.__globals__
    scope = {name: _wrapped_global(visible[name], adapt) for name in names & visible.keys()}
    importer = {"__import__": lambda *request: _Module(__import__(*request), adapt)}
    scope |= {"__builtins__": vars(builtins) | importer, REBOUND: True}
    closure = tuple(
        cell if name == "__class__" else CellType(_wrapped_global(cell.cell_contents, adapt))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True)
    )
    return with_code(function, code, scope, closure)


def with_code(
    function: FunctionType, code: CodeType, scope: dict[str, Any], closure: tuple[CellType, ...]
) -> FunctionType:
    """A function with the defaults of `function`, and the given code, globals and closure."""
    copy = FunctionType(code, scope, None, function.__defaults__, closure)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


@lru_cache(maxsize=1024)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [step for inner in nested_code(code) for step in dis.get_instructions(inner)]


def _unsupported_construct(code: CodeType, steps: list[dis.Instruction]) -> str | None:
    """A description of what in this bytecode needs rewriting to be traced, if anything."""
    for step, following in itertools.pairwise(steps):
        if step.opname == "PUSH_EXC_INFO" and following.opname != "WITH_EXCEPT_START":
            return "a `try`"
        outer = step.opname == "STORE_DEREF" and step.argval in code.co_freevars
        if outer or step.opname == "STORE_GLOBAL":
            return "assignment to an outer variable"
    return None


def _may_have_effects(step: dis.Instruction) -> bool:
    """Whether an instruction may change an object that exists outside the function."""
    in_place = step.opname == "BINARY_OP" and step.argrepr.endswith("=")
    stores = step.opname in ("STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE")
    return in_place or stores or step.argval in ("append", "extend", "pop", "fill", "update")


def _wrapped_global(value: Any, adapt: Adapter) -> Any:
    """What the copied function sees in place of a global or a closure variable."""
    if isinstance(value, ModuleType):
        return _Module(value, adapt)
    if type(value) is float:
        return current().context.external_floats.get(id(value), value)
    is_error = isinstance(value, type) and issubclass(value, BaseException)
    return _Callable(value, adapt) if callable(value) and not is_error else indexable(value)


def indexable(value: Any) -> Any:
    """An array of numbers as a stand-in, which others can index, if the trace asks for that."""
    is_numbers = type(value) is np.ndarray and value.dtype.kind in "biuf"
    return lift(value) if is_numbers and current().context.lifts_arrays else value


class _Module:
    """A proxy for a module, whose functions come out wrapped."""

    def __init__(self, wrapped: Any, adapt: Adapter):
        self._wrapped, self._adapt = wrapped, adapt

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._wrapped, name)
        return value if type(value) is float else _wrapped_global(value, self._adapt)


class _Callable(_Module):
    """A proxy for a function or a class, whose calls are traced."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        arguments = tuple(_for_call(item) for item in arguments)
        options = {name: _for_call(item) for name, item in options.items()}
        result = self._adapt(self._wrapped)(*arguments, **options)
        allocates = any(self._wrapped is allocator for allocator in _ALLOCATORS)
        if allocates and type(result) is np.ndarray and result.dtype.kind in "fc":
            return writable(result)
        return result

    def __getitem__(self, key: Any) -> Any:
        return self._wrapped[key]


def _for_call(item: Any) -> Any:
    """An argument with proxies of types unwrapped, as `isinstance` and `dtype=` need them."""
    if type(item) is tuple:
        return tuple(map(_for_call, item))
    return (
        item._wrapped if isinstance(item, _Callable) and isinstance(item._wrapped, type) else item
    )
