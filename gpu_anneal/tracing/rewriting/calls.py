"""Choosing what to call in place of each callable that traced code calls."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import itertools
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any

import numpy as np

from gpu_anneal.calling import is_library
from gpu_anneal.tracing.control_flow.merging import resolve
from gpu_anneal.tracing.recording import current, refuse
from gpu_anneal.tracing.rules.arrays import array
from gpu_anneal.tracing.rules.output import output_rule
from gpu_anneal.tracing.values.conversion import is_symbolic, lift
from gpu_anneal.tracing.values.stand_in import module_of

from .library_calls import library_callable
from .numba_functions import (
    as_compiled,
    built_in_for,
    dispatcher_of,
    is_numba_ufunc,
    require_no_casts,
    returned,
    with_numpy_types,
)
from .syntax import HOOKS, rewritten_code
from .without_source import REBOUND, with_code, with_traced_globals

_TAKE_FUNCTIONS = (
    *(map, filter, min, max, sorted, functools.reduce, itertools.starmap, itertools.accumulate),
    *(np.piecewise, np.apply_along_axis),
)


def traced_callable(function: Any) -> Any:
    """A callable that does to stand-ins what `function` does to real values."""
    if isinstance(function, partial):
        options = {name: resolve(value) for name, value in function.keywords.items()}
        return partial(traced_callable(function.func), *map(resolve, function.args), **options)
    if is_user_function(function):
        return _adapted(function)
    if (rule := output_rule(function)) is not None:
        return rule
    if dispatcher_of(function) is not None:
        return partial(_numba_call, function)
    if (built_in := built_in_for(function)) is not None:
        return traced_callable(built_in)
    if isinstance(function, MethodType) and is_user_function(function.__func__):
        return MethodType(_adapted(function.__func__), function.__self__)
    if is_user_function(call := type(function).__call__):
        return MethodType(_adapted(call), function)
    if (
        call is type.__call__
        and is_user_function(function.__init__)
        and function.__new__ is object.__new__
    ):
        return partial(_construct, function)
    if isinstance(function, np.vectorize):
        return partial(_vectorized, function)
    if function in _TAKE_FUNCTIONS:
        return partial(_with_functions, function)
    if current().error_model is not None and module_of(function).startswith("numpy"):
        return partial(with_numpy_types, library_callable(function))
    return library_callable(function)


def is_user_function(function: Any) -> bool:
    """Whether this is a Python function from outside the libraries, and so gets rewritten."""
    return isinstance(function, FunctionType) and not is_library(function.__code__.co_filename)


def _adapted(function: Any) -> Any:
    """Return a copy of a user's function, rewritten so that its branches and calls are traced.

    If its source cannot be found, the copy keeps its bytecode and only its calls are traced.
    """
    original = function.__code__
    current().count_step()
    if HOOKS in original.co_freevars or REBOUND in function.__globals__:
        return function
    if (code := rewritten_code(original)) is None:
        return with_traced_globals(function, traced_callable)
    cells = dict(zip(original.co_freevars, function.__closure__ or (), strict=True))
    cells[HOOKS] = CellType(current().context.hooks)
    closure = tuple(cells[name] for name in code.co_freevars)
    return with_code(function, code, function.__globals__, closure)


def _construct(cls: Any, /, *arguments: Any, **options: Any) -> Any:
    """Create an instance of a user's class, tracing its `__init__`."""
    initialise = cls.__init__
    instance = current().note_creation(object.__new__(cls))
    # That of a dataclass has no source, and only stores its arguments.
    if not dataclasses.is_dataclass(cls) or rewritten_code(initialise.__code__):
        initialise = traced_callable(initialise)
    elif hasattr(instance, "__post_init__") and hasattr(instance, "__dict__"):
        vars(instance)["__post_init__"] = traced_callable(instance.__post_init__)
    initialise(instance, *arguments, **options)
    getattr(instance, "__dict__", {}).pop("__post_init__", None)
    return instance


def _with_functions(function: Any, /, *arguments: Any, **options: Any) -> Any:
    """Call a higher-order function, such as `map`, so that its callbacks are traced too."""

    def adapted(item: Any) -> Any:
        if function is np.piecewise and type(item) is list:
            return list(map(adapted, item))
        return traced_callable(item) if callable(item) else item

    options = {name: adapted(item) for name, item in options.items()}
    return library_callable(function)(*map(adapted, arguments), **options)


def _numba_call(function: Any, /, *arguments: Any, **options: Any) -> Any:
    """Call a Numba function: its source on stand-ins, and its compiled code on known values."""
    if not is_symbolic((*arguments, *options.values())):
        return library_callable(function)(*arguments, **options)
    if is_numba_ufunc(function) and (options or len(arguments) != function.nin):
        refuse("these options of a Numba ufunc", "leave them out")
    source = dispatcher_of(function).py_func
    require_no_casts(function, inspect.signature(source).bind(*arguments, **options).args)
    with as_compiled(function):
        if is_numba_ufunc(function):
            shape, columns = _columns(arguments)
            result = array(list(map(traced_callable(source), *columns))).reshape(shape)
        else:
            result = returned(traced_callable(source)(*arguments, **options))
    require_no_casts(function, [result], is_result=True)
    return result


def _columns(arguments: tuple[Any, ...]) -> tuple[tuple[int, ...], list[list[Any]]]:
    """The shape to which some arguments broadcast, and the elements of each in that shape."""
    arrays = [lift(item) if is_symbolic(item) else np.asarray(item) for item in arguments]
    shape = np.broadcast_shapes(*(item.shape for item in arrays))
    return shape, [np.broadcast_to(item, shape).ravel().tolist() for item in arrays]


def _vectorized(function: np.vectorize, /, *arguments: Any) -> Any:
    """Call an `np.vectorize` object, by tracing its function once for each element."""
    if function.signature or function.excluded:
        refuse("np.vectorize with a signature or exclusions", "write the loop out")
    shape, columns = _columns(arguments)
    scalar = traced_callable(function.pyfunc)
    results = list(map(scalar, *columns))
    if not is_symbolic(results):
        return function(*arguments)
    # NumPy casts all results to the type of the first, so a plain `0` there truncates them.
    first = lift(results[0])
    if first.int_site is not None and not function.otypes:
        with current().forking():
            first = lift(scalar(*(column[0] for column in columns)))
    dtype = function.otypes[0] if function.otypes else first.dtype
    return array(results, dtype).reshape(shape)
