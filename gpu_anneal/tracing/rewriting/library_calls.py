"""Calls of library functions, which follow a rule, run unchanged, or are refused."""

from __future__ import annotations

import contextlib
import io
import math
import operator
import sys
from collections import deque
from collections.abc import Callable
from functools import partial
from types import BuiltinFunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any

import numpy as np

from gpu_anneal.tracing.control_flow.branches import append
from gpu_anneal.tracing.errors import USE_CALLBACK, Untraceable
from gpu_anneal.tracing.recording import ALWAYS, current, refuse
from gpu_anneal.tracing.rules.data_frames import pandas_rule
from gpu_anneal.tracing.rules.polynomials import polynomial_rule
from gpu_anneal.tracing.rules.scipy_functions import scipy_rule
from gpu_anneal.tracing.rules.solvers import solver_rule
from gpu_anneal.tracing.values.aliases import before_change
from gpu_anneal.tracing.values.conversion import is_column, is_symbolic, lift, writable
from gpu_anneal.tracing.values.samples import Samples
from gpu_anneal.tracing.values.stand_in import (
    NEEDS_A_NUMBER,
    RULES,
    UNCONDITIONAL_RULES,
    Symbolic,
    describe_call,
    module_of,
    name_of,
)

# Calls into these packages have no effect but their result, apart from those listed below.
_PURE = frozenset(
    {"numpy", "scipy", "pandas", "math", "cmath", "builtins", "itertools", "functools", "copy"}
    | {"collections", "dataclasses", "operator", "types", "statistics", "gpu_anneal"}
)
_IMPURE = (next, setattr, delattr, exec, operator.setitem, operator.iadd, list.append)
_CHANGE_FIRST_ARGUMENT = (np.copyto, np.fill_diagonal, np.put, np.place, np.putmask)
_CHANGE_ARRAYS = frozenset({"fill", "sort", "put", "partition", "resize"})
_CHANGE_PANDAS = frozenset({"pop", "insert", "update"})
# How many arguments of these functions come before `out`.
_INPUTS = {"clip": 3, "dot": 2, "round": 2, "cumsum": 3, "cumprod": 3}
_READ_CONTAINERS = frozenset({"get", "items", "keys", "values", "copy", "count", "index"})
_RECORD_METHODS = ("._make", "._replace", "._asdict")
_NOT_RANDOM = ("time", "datetime", "uuid")
_UNREPEATABLE = ("numpy.random", "random", "secrets", *_NOT_RANDOM)
_MAKE_GENERATORS = ("default_rng", "RandomState", "Random")


def library_callable(function: Any) -> Any:
    """What to call in place of a function that is not the user's own Python code."""
    if _is_hashable(function):
        if function in UNCONDITIONAL_RULES:
            return UNCONDITIONAL_RULES[function]
        if function in RULES:
            return partial(_call_with_rule, function, RULES[function])
    if (evaluation := polynomial_rule(function)) is not None:
        return partial(_call_with_rule, function, evaluation)
    if isinstance(function, np.ufunc):
        return partial(_call_with_rule, function, partial(RULES[np.ufunc], function, "__call__"))
    is_bound = isinstance(function, BuiltinFunctionType | MethodType | MethodWrapperType)
    owner = (
        function.__self__ if is_bound and not isinstance(function.__self__, ModuleType) else None
    )
    if isinstance(owner, Symbolic):
        return function
    if isinstance(owner, np.ufunc):
        return partial(
            _call_with_rule, function, partial(RULES[np.ufunc], owner, function.__name__)
        )
    if isinstance(owner, np.ndarray | np.generic) or is_column(owner):
        return partial(_array_method, function)
    if (construction := pandas_rule(function, owner)) is not None:
        return partial(_call_with_rule, function, construction)
    if isinstance(owner, list | dict | set | deque):
        return _container_method(function, owner)
    return _without_rule(function, owner)


def _is_hashable(function: Any) -> bool:
    # A ctypes function has a `__hash__` that raises.
    try:
        hash(function)
    except TypeError:
        return False
    return True


def _call_with_rule(
    function: Any, rule: Callable[..., Any], /, *arguments: Any, **options: Any
) -> Any:
    """Call the rule if an argument depends on the variables, and otherwise the function."""
    if Samples in map(type, arguments):
        return function(*arguments, **options)
    if is_symbolic((*arguments, *options.values())):
        return rule(*arguments, **options)
    return _call_directly(function, *arguments, **options)


def _call_directly(function: Any, /, *arguments: Any, **options: Any) -> Any:
    """Call a library function for real, as none of its arguments is a stand-in.

    A call that writes into an argument, as with `out=`, cannot be limited to one arm of a branch.
    Inside one, the trace therefore restarts with that branch forked: the user's function is then
    run once for each outcome of the test.
    """
    inputs = _INPUTS.get(getattr(function, "__name__", ""), getattr(function, "nin", math.inf))
    has_output = len(arguments) > inputs or options.get("out") is not None
    in_place = options.get("inplace") or (function is np.nan_to_num and "copy" in options)
    if has_output or in_place or _changes_argument(function):
        _before_unknown_change()
    return function(*arguments, **options)


def _changes_argument(function: Any) -> bool:
    name = getattr(function, "__name__", "")
    of_pandas = name in _CHANGE_PANDAS and module_of(function).startswith("pandas")
    return of_pandas or name == "at" or any(function is f for f in _CHANGE_FIRST_ARGUMENT)


def _before_unknown_change() -> None:
    """Prepare for a call that may change any object in place.

    The trace restarts with a branch forked if the call is inside that branch, or if merging the
    branch copied an object that Python would share.
    """
    current().require_unguarded()
    before_change(None)


def _array_method(method: Any, /, *arguments: Any, **options: Any) -> Any:
    """Call a method of a real array or column, whose arguments may be stand-ins."""
    array, name = method.__self__, method.__name__
    if name in _CHANGE_ARRAYS:
        before_change(array)
        if current().guard is not ALWAYS or is_symbolic(arguments):
            return getattr(writable(array), name)(*arguments, **options)
    if is_symbolic((array, *arguments, *options.values())):
        return getattr(lift(array), name)(*arguments, **options)
    return _call_directly(method, *arguments, **options)


def _container_method(method: Any, container: Any) -> Any:
    """What to call in place of a method of a list, dict, set or deque."""
    name = method.__name__
    if name not in _READ_CONTAINERS:
        before_change(container)
        if name == "append" and isinstance(container, list):
            return partial(append, container)
        current().require_unguarded(container)

    def sort(**options: Any) -> None:
        container[:] = UNCONDITIONAL_RULES[sorted](container, **options)

    return sort if name == "sort" else method


def _without_rule(function: Any, owner: Any) -> Any:
    """What to call in place of a function that has no registered rule, judged by its package."""
    module = module_of(function)
    package = module.partition(".")[0].lstrip("_")
    if function in (open, input) or hasattr(owner, "writelines"):
        refuse("input or output", USE_CALLBACK)
    if function is contextlib.suppress:
        refuse("suppressed exceptions", "use try and except")
    if (
        package in _UNREPEATABLE
        or module.startswith(_UNREPEATABLE[0])
        or name_of(function).endswith(".rvs")
    ):
        return partial(_random, function, owner)
    is_record = isinstance(function, type) and issubclass(function, tuple | BaseException)
    if is_record or getattr(function, "__qualname__", "").endswith(_RECORD_METHODS):
        return function
    if package == "logging":
        return partial(_call_with_rule, function, lambda *_, **__: refuse("logging", USE_CALLBACK))
    if package not in _PURE or package == "pandas":
        # It might keep a stand-in, or take one for an object.
        if package != "pandas":
            current().require_unguarded()
        return partial(_call_with_rule, function, lambda *_, **__: refuse(describe_call(function)))
    if function in _IMPURE or hasattr(owner, "__next__") or isinstance(function, MethodWrapperType):
        _before_unknown_change()
    if package == "scipy":
        if (solver := solver_rule(function)) is not None:
            return partial(_call_solver, function, solver)
        rule = scipy_rule(function)
        return (
            partial(_call_with_rule, function, rule) if rule else partial(_named_refusal, function)
        )
    return partial(_call_directly, function) if package == "numpy" else function


def _call_solver(function: Any, rule: Any, /, *arguments: Any, **options: Any) -> Any:
    """Call the rule for a solver, or the solver itself if nothing depends on the variables.

    That shows only when its callback is traced. The rule then refuses, as it does for a callback
    that it cannot trace, which may be just as constant.
    """
    recording = current()
    earlier = recording.interruption
    try:
        return rule(*arguments, **options)
    except Untraceable as refusal:
        if is_symbolic((*arguments, *options.values())):
            raise
        recording.interruption = earlier
        with contextlib.suppress(Exception):
            result = _named_refusal(function, *arguments, **options)
            if recording.interruption is earlier:
                return result
        recording.interruption = earlier
        recording.interrupt(refusal)


def _random(function: Any, owner: Any, /, *arguments: Any, **options: Any) -> Any:
    """Call a random or clock function. Only generators that the function seeds are allowed."""
    seeded = current().seeded_generators
    seeds = [*arguments, *options.values()]
    if getattr(function, "__name__", "") in _MAKE_GENERATORS and list(map(type, seeds)) == [int]:
        seeded.append(function(*arguments, **options))
        return seeded[-1]
    if not any(owner is generator for generator in seeded):
        name = name_of(function)
        if name.startswith(_NOT_RANDOM):
            refuse(name)
        refuse(
            f"{name}, which differs from call to call",
            "draw random numbers once, outside the function, and pass them in args",
        )
    current().require_unguarded()
    return function(*arguments, **options)


def _named_refusal(function: Any, /, *arguments: Any, **options: Any) -> Any:
    """Call a SciPy function that has no rule, and name it if it fails on a stand-in."""
    name = name_of(function)
    try:
        # MINPACK prints the traceback of a refusal before it passes it on.
        with contextlib.redirect_stderr(io.StringIO() if ".optimize." in name else sys.stderr):
            return function(*arguments, **options)
    except Exception as error:
        # SciPy may have raised another error in place of the refusal.
        if isinstance(refusal := current().interruption or error, Untraceable):
            if refusal.what == NEEDS_A_NUMBER:
                refusal.what = describe_call(function)
            if ".integrate." in name:
                refusal.remedy = "use solve_ivp, odeint or quad"
        raise
