"""Rules for `float`, `int`, `math` and `cmath`, which raise where NumPy gives NaN or infinity."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable, Iterator
from functools import partial, reduce
from operator import and_
from typing import Any

import numpy as np

from gpu_anneal.graph.node import Node, apply
from gpu_anneal.graph.operations import Op
from gpu_anneal.tracing.external_float import ExternalFloat
from gpu_anneal.tracing.recording import Errors, current, refuse
from gpu_anneal.tracing.values.complex_powers import note_cast_to_real
from gpu_anneal.tracing.values.conversion import as_scalar, is_symbolic, lift
from gpu_anneal.tracing.values.narrow_types import without_negative_zero
from gpu_anneal.tracing.values.stand_in import (
    BOOL,
    INT,
    RULES,
    UNCONDITIONAL_RULES,
    StandIn,
    as_python_number,
    rule,
    wrap,
)

from .operators import checked
from .real_ufuncs import REAL_RULES, is_finite, is_infinite, is_zero
from .ufuncs import elementwise

_LARGEST_EXPONENT = math.log(np.finfo(np.float64).max)
_DOMAIN, _RANGE, _EITHER = (ValueError,), (OverflowError,), (ValueError, OverflowError)


def _became_non_finite(result: Node, *operands: Node) -> Node:
    return reduce(and_, map(is_finite, operands), ~is_finite(result))


# What `math` raises, and where: a function of the result and the operands.
_FAILURES: dict[str, tuple[Errors, Callable[..., Node]]] = {
    "sqrt": (_DOMAIN, lambda y, a: a < 0.0),
    "exp": (_RANGE, lambda y, a: (a > _LARGEST_EXPONENT) & (a < math.inf)),
    "acosh": (_DOMAIN, lambda y, a: a < 1.0),
    "atanh": (_DOMAIN, lambda y, a: abs(a) >= 1.0),
    "log1p": (_DOMAIN, lambda y, a: a <= -1.0),
    "fmod": (_DOMAIN, lambda y, a, b: is_zero(b) | is_infinite(a)),
    **dict.fromkeys(("asin", "acos"), (_DOMAIN, lambda y, a: abs(a) > 1.0)),
    **dict.fromkeys(("sin", "cos", "tan"), (_DOMAIN, lambda y, a: is_infinite(a))),
    **dict.fromkeys(("log", "log2", "log10"), (_DOMAIN, lambda y, a: a <= 0.0)),
    **dict.fromkeys(("sinh", "cosh", "expm1", "exp2"), (_RANGE, _became_non_finite)),
    **dict.fromkeys(("pow", "gamma", "lgamma"), (_EITHER, _became_non_finite)),
}
_NAN_ANYWAY = {"sqrt", "sin", "cos", "tan", "asin", "acos", "acosh", "fmod"}
_NEVER_FAIL = (
    *("atan", "atan2", "asinh", "tanh", "erf", "erfc", "fabs", "cbrt", "copysign"),
    *("degrees", "radians", "isnan", "isinf", "isfinite"),
)
_UFUNC_NAMES = {"pow": "power", "lgamma": "gammaln"} | {
    f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
}


def _as_real(value: Any) -> StandIn:
    """The one real number that Python's `float` makes of a value."""
    note_cast_to_real(number := as_scalar(value))
    return number


def _math(name: str, *arguments: Any) -> StandIn:
    """The rule for the function `name` of the module `math`."""
    nodes = [_as_real(argument).node for argument in arguments]
    result = REAL_RULES[_UFUNC_NAMES.get(name, name)](*nodes)
    if name in _FAILURES and current().can_raise(_FAILURES[name][0]):
        errors, fails = _FAILURES[name]
        if name not in _NAN_ANYWAY:
            return as_python_number(checked(errors, fails(result, *nodes), result))
        current().raises(errors, fails(result, *nodes), result)
    return as_python_number(wrap(result))


def _float(value: Any) -> StandIn:
    return as_python_number(wrap(_as_real(value).node))


def _log(x: Any, base: Any = None) -> Any:
    return _math("log", x) if base is None else _math("log", x) / _math("log", base)


def _hypot(first: Any, *others: Any) -> StandIn:
    return reduce(partial(_math, "hypot"), others, first) if others else _math("fabs", first)


def _is_close(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> StandIn:
    gap, limit = abs(lift(a) - b), np.maximum(rel_tol * np.maximum(abs(a), abs(b)), abs_tol)
    return as_python_number((lift(a) == b) | ((gap <= limit) & np.isfinite(gap)))


def _replacement(function: Any, symbolic: Any, /, *arguments: Any, **options: Any) -> Any:
    """Call `symbolic` if an argument depends on the variables, and otherwise `function`."""
    arguments = tuple(list(item) if isinstance(item, Iterator) else item for item in arguments)
    if is_symbolic(arguments):
        return symbolic(*arguments, **options)
    result = function(*arguments, **options)
    # The result for data is data too, so that it does not become a literal.
    is_data = any(isinstance(item, ExternalFloat | np.floating | np.ndarray) for item in arguments)
    return ExternalFloat(result) if is_data and type(result) is float else result


_SYMBOLIC: dict[Any, Callable[..., Any]] = {
    **{getattr(math, name): partial(_math, name) for name in (*_FAILURES, *_NEVER_FAIL)},
    float: _float,
    math.log: _log,
    math.hypot: _hypot,
    math.dist: lambda p, q: _hypot(*(a - b for a, b in zip(p, q, strict=True))),
    math.fsum: lambda terms: _float(UNCONDITIONAL_RULES[sum](terms)),
    math.isclose: _is_close,
}
UNCONDITIONAL_RULES.update({key: partial(_replacement, key, _SYMBOLIC[key]) for key in _SYMBOLIC})


def _to_integer(op: Op, value: Any) -> StandIn:
    """The Python integer that the rounding operation `op` makes of a number."""
    number = _as_real(value)
    if number.dtype in (BOOL, INT):
        return as_python_number(wrap(number.node, dtype=INT))
    whole = without_negative_zero(apply(op, number.node))
    return as_python_number(checked(_EITHER, ~is_finite(number.node), whole, INT))


RULES[int] = RULES[math.trunc] = partial(_to_integer, Op.TRUNC)
RULES[math.floor], RULES[math.ceil] = partial(_to_integer, Op.FLOOR), partial(_to_integer, Op.CEIL)


@rule(round)
def _round(number: Any, ndigits: int | None = None) -> Any:
    if ndigits is None:
        return _to_integer(Op.RINT, number)
    if lift(number).is_python:
        refuse("decimal rounding of a Python float", "use np.round")
    return np.round(number, ndigits)


def _cmath(ufunc: np.ufunc, z: Any) -> StandIn:
    argument = as_scalar(z).astype(complex)[()]
    result = elementwise(ufunc, argument)
    if current().can_raise(_EITHER):
        current().raises(_EITHER, (np.isfinite(argument) & ~np.isfinite(result)).truth)
    return as_python_number(result)


for _name in ("sqrt", "exp", "log", "log10", "sin", "cos", "tan", "sinh", "cosh", "tanh"):
    RULES[getattr(cmath, _name)] = partial(_cmath, getattr(np, _name))
RULES[complex] = lambda real, imag=0: as_python_number(as_scalar(real) + 1j * as_scalar(imag))
RULES[cmath.phase] = lambda z: as_python_number(RULES[np.angle](as_scalar(z)))
RULES[cmath.polar] = lambda z: (as_python_number(abs(as_scalar(z))), RULES[cmath.phase](z))
RULES[cmath.rect] = lambda r, phi: as_python_number(r * np.exp(1j * as_scalar(phi)))
