"""The table of elementwise operations: one row says all that an operation means."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import Any

import numpy as np
from scipy import special


class Kind(Enum):
    """The type of an element."""

    REAL = "real"  # float64 or float32, chosen when the graph runs
    INT = "int"  # 32 bits, for indices and counters
    BOOL = "bool"
    WORD = "word"  # 32 unsigned bits, for random numbers

    # Enum's own hash is written in Python, and every new node needs several.
    __hash__ = object.__hash__

    def dtype(self, real: np.dtype) -> np.dtype:
        return real if self is Kind.REAL else np.dtype(_DTYPES[self])


_DTYPES = {Kind.INT: np.int32, Kind.BOOL: np.bool_, Kind.WORD: np.uint32}


class Op(StrEnum):
    """What a node computes. `node.py` lists the sources of those that are not elementwise."""

    # Leaves.
    CONSTANT = auto()
    DATA = auto()
    SYMBOL = auto()
    RAMP = auto()
    READ = auto()
    GIVEN = auto()

    # Operations on whole arrays.
    REDUCE = auto()
    GATHER = auto()
    SCATTER = auto()
    CONCATENATE = auto()
    LOOP = auto()
    OUTPUT = auto()

    # Scalars that exist only while a backend lowers a graph.
    COUNTER = auto()
    LOAD = auto()
    FOLD = auto()
    FILL = auto()
    BITWISE = auto()

    # Elementwise operations, named as in NumPy and SciPy.
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    NEGATIVE = auto()
    ABSOLUTE = auto()
    COPYSIGN = auto()
    MAXIMUM = auto()
    MINIMUM = auto()
    FMOD = auto()
    FLOOR = auto()
    CEIL = auto()
    RINT = auto()
    TRUNC = auto()
    SQRT = auto()
    CBRT = auto()
    HYPOT = auto()
    POWER = auto()
    EXP = auto()
    EXPM1 = auto()
    LOG = auto()
    LOG2 = auto()
    LOG10 = auto()
    LOG1P = auto()
    SIN = auto()
    COS = auto()
    TAN = auto()
    ARCSIN = auto()
    ARCCOS = auto()
    ARCTAN = auto()
    ARCTAN2 = auto()
    SINH = auto()
    COSH = auto()
    TANH = auto()
    ARCSINH = auto()
    ARCCOSH = auto()
    ARCTANH = auto()
    ERF = auto()
    ERFC = auto()
    GAMMALN = auto()
    LESS = auto()
    LESS_EQUAL = auto()
    GREATER = auto()
    GREATER_EQUAL = auto()
    EQUAL = auto()
    NOT_EQUAL = auto()
    LOGICAL_AND = auto()
    LOGICAL_OR = auto()
    LOGICAL_NOT = auto()
    WHERE = auto()

    # Elementwise operations that NumPy lacks. The table below explains them.
    FMA = auto()
    LARGER = auto()
    SMALLER = auto()
    SIN_TURNS = auto()
    COS_TURNS = auto()
    QUOTIENT = auto()
    RESIDUE = auto()
    INT_TO_REAL = auto()
    REAL_TO_INT = auto()
    INT_TO_WORD = auto()
    WORD_TO_REAL = auto()
    ROUGH_LOG = auto()
    BITWISE_XOR = auto()
    LOW_PRODUCT = auto()
    HIGH_PRODUCT = auto()


@dataclass(frozen=True)
class Operation:
    """An elementwise operation.

    `c` is a template over the operands, or the name of a C function. `partials` maps the result
    and the operands to one derivative per operand; a boolean one passes the cotangent through
    where it is true, and `None` passes nothing. `kind` is that of the operands unless given.
    """

    name: Op
    numpy: Callable[..., Any]
    c: str
    partials: Callable[..., tuple[Any, ...]] | None = None
    kind: Kind | None = None


def _away_from(zero: Any, slope: Any) -> Any:
    """A slope that is infinite or undefined at a kink counts as 0 there."""
    return np.where(np.equal(zero, 0.0), 0.0, slope)


def _power_partials(y: Any, a: Any, b: Any) -> tuple[Any, Any]:
    at_zero = np.where(np.equal(b, 1.0), 1.0, 0.0)
    return np.where(np.equal(a, 0.0), at_zero, b * y / a), _away_from(y, y * np.log(a))


def _arctan2_partials(y: Any, a: Any, b: Any) -> tuple[Any, Any]:
    scale = _away_from(a * a + b * b, 1.0 / (a * a + b * b))
    return b * scale, -a * scale


def _digamma(a: Any) -> Any:
    """Reflection, eight steps of the recurrence, then the asymptotic series."""
    positive = np.where(a < 0.5, 1.0 - a, a)
    z = positive + 8.0
    w = 1.0 / (z * z)
    series = np.log(z) - 0.5 / z - w * (1 / 12 - w * (1 / 120 - w * (1 / 252 - w / 240)))
    value = series - sum(1.0 / (positive + float(k)) for k in range(8))
    return np.where(a < 0.5, value - math.pi / np.tan(math.pi * a), value)


def _bell(a: Any) -> Any:
    return 2 / math.sqrt(math.pi) * np.exp(-(a * a))


def _high_product(a: Any, b: Any) -> Any:
    return (a.astype(np.uint64) * b) >> 32


def _same(a: Any) -> Any:
    return a


def _ufunc(
    function: Any,
    c: str,
    partials: Callable[..., tuple[Any, ...]] | None = None,
    kind: Kind | None = None,
) -> Operation:
    return Operation(Op(function.__name__), function, c, partials, kind)


_ROWS = (
    _ufunc(np.add, "{0} + {1}", lambda y, a, b: (1.0, 1.0)),
    _ufunc(np.subtract, "{0} - {1}", lambda y, a, b: (1.0, -1.0)),
    _ufunc(np.multiply, "{0} * {1}", lambda y, a, b: (b, a)),
    _ufunc(np.divide, "{0} / {1}", lambda y, a, b: (1.0 / b, -(y * (1.0 / b)))),
    _ufunc(np.negative, "-{0}", lambda y, a: (-1.0,)),
    _ufunc(np.absolute, "fabs", lambda y, a: (_away_from(a, np.copysign(1.0, a)),)),
    _ufunc(np.copysign, "copysign", lambda y, a, b: (np.copysign(1.0, a * y), None)),
    _ufunc(np.maximum, "maximum", lambda y, a, b: (a >= b, a < b)),
    _ufunc(np.minimum, "minimum", lambda y, a, b: (a <= b, a > b)),
    _ufunc(np.fmod, "fmod", lambda y, a, b: (1.0, np.rint((y - a) / b))),
    _ufunc(np.floor, "floor"),
    _ufunc(np.ceil, "ceil"),
    _ufunc(np.rint, "rint"),
    _ufunc(np.trunc, "trunc"),
    _ufunc(np.sqrt, "sqrt", lambda y, a: (_away_from(y, 0.5 * (1.0 / y)),)),
    _ufunc(np.cbrt, "cbrt", lambda y, a: (_away_from(y, 1.0 / (3.0 * y * y)),)),
    _ufunc(np.hypot, "hypot", lambda y, a, b: (_away_from(y, a / y), _away_from(y, b / y))),
    _ufunc(np.power, "pow", _power_partials),
    _ufunc(np.exp, "exp", lambda y, a: (y,)),
    _ufunc(np.expm1, "expm1", lambda y, a: (y + 1.0,)),
    _ufunc(np.log, "log", lambda y, a: (1.0 / a,)),
    _ufunc(np.log2, "log2", lambda y, a: (1 / math.log(2) / a,)),
    _ufunc(np.log10, "log10", lambda y, a: (1 / math.log(10) / a,)),
    _ufunc(np.log1p, "log1p", lambda y, a: (1.0 / (1.0 + a),)),
    _ufunc(np.sin, "sin", lambda y, a: (np.cos(a),)),
    _ufunc(np.cos, "cos", lambda y, a: (-np.sin(a),)),
    _ufunc(np.tan, "tan", lambda y, a: (1.0 + y * y,)),
    _ufunc(np.arcsin, "asin", lambda y, a: (_away_from(1.0 - a * a, (1.0 - a * a) ** -0.5),)),
    _ufunc(np.arccos, "acos", lambda y, a: (_away_from(1.0 - a * a, -((1.0 - a * a) ** -0.5)),)),
    _ufunc(np.arctan, "atan", lambda y, a: (1.0 / (1.0 + a * a),)),
    _ufunc(np.arctan2, "atan2", _arctan2_partials),
    _ufunc(np.sinh, "sinh", lambda y, a: (np.cosh(a),)),
    _ufunc(np.cosh, "cosh", lambda y, a: (np.sinh(a),)),
    _ufunc(np.tanh, "tanh", lambda y, a: (1.0 - y * y,)),
    _ufunc(np.arcsinh, "asinh", lambda y, a: ((a * a + 1.0) ** -0.5,)),
    _ufunc(np.arccosh, "acosh", lambda y, a: (_away_from(y, (a * a - 1.0) ** -0.5),)),
    _ufunc(np.arctanh, "atanh", lambda y, a: (1.0 / (1.0 - a * a),)),
    _ufunc(special.erf, "erf", lambda y, a: (_bell(a),)),
    _ufunc(special.erfc, "erfc", lambda y, a: (-_bell(a),)),
    _ufunc(special.gammaln, "lgamma", lambda y, a: (_digamma(a),)),
    _ufunc(np.less, "{0} < {1}", kind=Kind.BOOL),
    _ufunc(np.less_equal, "{0} <= {1}", kind=Kind.BOOL),
    _ufunc(np.greater, "{0} > {1}", kind=Kind.BOOL),
    _ufunc(np.greater_equal, "{0} >= {1}", kind=Kind.BOOL),
    _ufunc(np.equal, "{0} == {1}", kind=Kind.BOOL),
    _ufunc(np.not_equal, "{0} != {1}", kind=Kind.BOOL),
    _ufunc(np.logical_and, "{0} & {1}"),
    _ufunc(np.logical_or, "{0} | {1}"),
    _ufunc(np.logical_not, "{0} == 0"),
    Operation(Op.WHERE, np.where, "where", lambda y, c, a, b: (None, c, ~c)),
    Operation(Op.FMA, lambda a, b, c: a * b + c, "fma", lambda y, a, b, c: (b, a, 1.0)),
    # One instruction each, unlike `maximum` and `minimum`: with a NaN they give the second operand.
    Operation(
        Op.LARGER, lambda a, b: np.where(a > b, a, b), "larger", lambda y, a, b: (a > b, a <= b)
    ),
    Operation(
        Op.SMALLER, lambda a, b: np.where(a < b, a, b), "smaller", lambda y, a, b: (a < b, a >= b)
    ),
    # Of an angle in whole turns, which is reduced exactly and at no cost.
    Operation(Op.SIN_TURNS, lambda a: np.sin(math.tau * a), "sin_turns"),
    Operation(Op.COS_TURNS, lambda a: np.cos(math.tau * a), "cos_turns"),
    # Integers that are not negative.
    Operation(Op.QUOTIENT, np.floor_divide, "{0} / {1}"),
    Operation(Op.RESIDUE, np.remainder, "{0} % {1}"),
    # Conversions. Whoever runs the graph casts each result to its kind.
    Operation(Op.INT_TO_REAL, _same, "int_to_real", kind=Kind.REAL),
    Operation(Op.REAL_TO_INT, _same, "real_to_int", kind=Kind.INT),
    Operation(Op.INT_TO_WORD, _same, "int_to_word", kind=Kind.WORD),
    # Spreads words evenly over [-1, 1).
    Operation(Op.WORD_TO_REAL, lambda a: a * 2.0**-31 - 1.0, "word_to_real", kind=Kind.REAL),
    # A logarithm of a normal positive number, good to 1e-6: enough to shape a random number.
    Operation(Op.ROUGH_LOG, np.log, "rough_log"),
    # Words.
    _ufunc(np.bitwise_xor, "{0} ^ {1}"),
    Operation(Op.LOW_PRODUCT, np.multiply, "low_product"),
    Operation(Op.HIGH_PRODUCT, _high_product, "high_product"),
)

OPERATIONS: dict[str, Operation] = {row.name: row for row in _ROWS}

# The operations that reduce an axis, each with the value that it starts from.
IDENTITIES: dict[str, float | bool] = {
    Op.ADD: 0.0,
    Op.MULTIPLY: 1.0,
    Op.MAXIMUM: -math.inf,
    Op.MINIMUM: math.inf,
    Op.LOGICAL_AND: True,
    Op.LOGICAL_OR: False,
}
