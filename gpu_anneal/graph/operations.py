"""The types of elements, the names of operations, and the table that defines elementwise ones."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from functools import cached_property, partial
from typing import Any, NamedTuple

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
        """The NumPy type of such elements, where reals have the type `real`."""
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
    LIBRARY_CALL = auto()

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
    GAMMA = auto()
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
    SURROGATE = auto()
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


class Domain(NamedTuple):
    """The operands for which C defines an operation, as a test and in words."""

    contains: Callable[..., Any]
    description: str


# Costs of one element, in multiplications.
_CHEAP, _DIVISION, _FUNCTION_CALL = 1, 6, 25


@dataclass(frozen=True)
class Operation:
    """The definition of an elementwise operation.

    Attributes
    ----------
    name
        The operation.
    numpy
        Computes it on arrays. The caller casts the result to its kind.
    c
        A C expression with `{0}`, `{1}` for the operands, or the name of a C function.
    partials
        Maps the result and the operands to one partial derivative for each operand. A boolean
        one stands for 1 and 0, and `None` for 0. A function is one that multiplies its argument
        by the derivative, in an order that avoids overflow.
    saturates
        The positions of the operands that may be infinite while the result is finite, as in
        `exp(-inf)`. Those with a boolean derivative need not be listed.
    takes
        The kinds that the operands may have. They all have the same one.
    kind
        The kind of the result, if it is not that of the operands.
    domain
        The allowed operands, if not all are.
    cost
        Roughly the time for one element, in multiplications.
    """

    name: Op
    numpy: Callable[..., Any]
    c: str
    partials: Callable[..., tuple[Any, ...]] | None = None
    saturates: tuple[int, ...] = ()
    takes: tuple[Kind, ...] = (Kind.REAL,)
    kind: Kind | None = None
    domain: Domain | None = None
    cost: int = _FUNCTION_CALL

    @cached_property
    def arity(self) -> int:
        """The number of operands."""
        if isinstance(self.numpy, np.ufunc):
            return self.numpy.nin
        return len(inspect.signature(self.numpy).parameters)


def _unless_zero(value: Any, slope: Any) -> Any:
    """`slope`, but 0 where `value` is 0: at a kink or a cusp, which has no finite slope."""
    return np.where(np.equal(value, 0.0), 0.0, slope)


def _divide_partials(y: Any, a: Any, b: Any) -> tuple[Any, Any]:
    # y / b alone would underflow in log(1 / (1 + exp(400))), whose slope is -1.
    return 1.0 / b, lambda factor: -(factor * y * (1.0 / b))


def _power_partials(y: Any, a: Any, b: Any) -> tuple[Any, Any]:
    def by_base(factor: Any) -> Any:
        at_zero = np.where(np.equal(b, 1.0), factor, 0.0)
        return np.where(np.equal(a, 0.0) | np.equal(y, 0.0), at_zero, factor * y * b / a)

    # A negative base has whole exponents only. Their slope is that of the magnitude.
    return by_base, lambda factor: _unless_zero(y, factor * y * np.log(np.absolute(a)))


def _arctan2_partials(y: Any, a: Any, b: Any) -> tuple[Any, Any]:
    radius = np.hypot(a, b)
    inverse = _unless_zero(radius, 1.0 / radius)
    sine, cosine = _unless_zero(inverse, a * inverse), _unless_zero(inverse, b * inverse)
    return lambda factor: factor * cosine * inverse, lambda factor: -(factor * sine * inverse)


def _arcsin_slope(a: Any) -> Any:
    return _unless_zero(1.0 - a * a, (1.0 - a * a) ** -0.5)


def _arccosh_slope(y: Any, a: Any) -> Any:
    return _unless_zero(y, 1.0 / (np.sqrt(a - 1.0) * np.sqrt(a + 1.0)))


def _erf_slope(a: Any) -> Any:
    return 2 / math.sqrt(math.pi) * np.exp(-(a * a))


def _digamma(a: Any) -> Any:
    """The derivative of `gammaln`: reflection, eight steps of recurrence, an asymptotic series."""
    positive = np.where(a < 0.5, 1.0 - a, a)
    z = positive + 8.0
    w = 1.0 / (z * z)
    series = np.log(z) - 0.5 / z - w * (1 / 12 - w * (1 / 120 - w * (1 / 252 - w / 240)))
    value = series - sum(1.0 / (positive + float(k)) for k in range(8))
    return np.where(a < 0.5, value - math.pi / np.tan(math.pi * a), value)


def _high_product(a: Any, b: Any) -> Any:
    return (a.astype(np.uint64) * b) >> 32


def _ufunc(function: Any, c: str, partials: Any = None, **fields: Any) -> Operation:
    return Operation(Op(function.__name__), function, c, partials, **fields)


_NUMBERS = (Kind.REAL, Kind.INT)
# C rounds the quotient of a negative integer towards zero, and NumPy rounds it down.
_NATURAL = Domain(lambda a, b: (a >= 0) & (b > 0), "a dividend >= 0 and a divisor > 0")
_FITS_INT = Domain(lambda a: (a >= -(2.0**31)) & (a < 2.0**31), "a number that fits in 32 bits")

_cheap = partial(_ufunc, cost=_CHEAP)
_arithmetic = partial(_cheap, takes=_NUMBERS)
_comparison = partial(_cheap, takes=(*_NUMBERS, Kind.BOOL), kind=Kind.BOOL)
_logical = partial(_cheap, takes=(Kind.BOOL,))
_integer_division = partial(Operation, takes=(Kind.INT,), domain=_NATURAL, cost=_CHEAP)
_on_words = partial(Operation, takes=(Kind.WORD,))

_ROWS = (
    _arithmetic(np.add, "{0} + {1}", lambda y, a, b: (1.0, 1.0)),
    _arithmetic(np.subtract, "{0} - {1}", lambda y, a, b: (1.0, -1.0)),
    _arithmetic(np.multiply, "{0} * {1}", lambda y, a, b: (b, a)),
    _arithmetic(np.negative, "-{0}", lambda y, a: (-1.0,)),
    _ufunc(np.divide, "{0} / {1}", _divide_partials, saturates=(1,), cost=_DIVISION),
    _cheap(np.absolute, "fabs", lambda y, a: (_unless_zero(a, np.copysign(1.0, a)),)),
    _cheap(np.copysign, "copysign", lambda y, a, b: (np.copysign(1.0, a * y), None)),
    _cheap(np.maximum, "maximum", lambda y, a, b: (a >= b, a < b)),
    _cheap(np.minimum, "minimum", lambda y, a, b: (a <= b, a > b)),
    _ufunc(np.fmod, "fmod", lambda y, a, b: (1.0, np.rint((y - a) / b)), saturates=(1,)),
    _cheap(np.floor, "floor"),
    _cheap(np.ceil, "ceil"),
    _cheap(np.rint, "rint"),
    _ufunc(np.trunc, "trunc"),
    _ufunc(np.sqrt, "sqrt", lambda y, a: (_unless_zero(y, 0.5 * (1.0 / y)),), cost=_DIVISION),
    _ufunc(np.cbrt, "cbrt", lambda y, a: (_unless_zero(y, 1.0 / (3.0 * y * y)),)),
    _ufunc(np.hypot, "hypot", lambda y, a, b: (_unless_zero(y, a / y), _unless_zero(y, b / y))),
    _ufunc(np.power, "pow", _power_partials, saturates=(0, 1)),
    _ufunc(np.exp, "exp", lambda y, a: (y,), saturates=(0,)),
    _ufunc(np.expm1, "expm1", lambda y, a: (y + 1.0,), saturates=(0,)),
    _ufunc(np.log, "log", lambda y, a: (1.0 / a,)),
    _ufunc(np.log2, "log2", lambda y, a: (1 / math.log(2) / a,)),
    _ufunc(np.log10, "log10", lambda y, a: (1 / math.log(10) / a,)),
    _ufunc(np.log1p, "log1p", lambda y, a: (1.0 / (1.0 + a),)),
    _ufunc(np.sin, "sin", lambda y, a: (np.cos(a),)),
    _ufunc(np.cos, "cos", lambda y, a: (-np.sin(a),)),
    _ufunc(np.tan, "tan", lambda y, a: (1.0 + y * y,)),
    _ufunc(np.arcsin, "asin", lambda y, a: (_arcsin_slope(a),)),
    _ufunc(np.arccos, "acos", lambda y, a: (-_arcsin_slope(a),)),
    _ufunc(np.arctan, "atan", lambda y, a: (1.0 / (1.0 + a * a),), saturates=(0,)),
    _ufunc(np.arctan2, "atan2", _arctan2_partials, saturates=(0, 1)),
    _ufunc(np.sinh, "sinh", lambda y, a: (np.cosh(a),)),
    _ufunc(np.cosh, "cosh", lambda y, a: (np.sinh(a),)),
    _ufunc(np.tanh, "tanh", lambda y, a: (1.0 - y * y,), saturates=(0,)),
    _ufunc(np.arcsinh, "asinh", lambda y, a: (1.0 / np.hypot(a, 1.0),)),
    _ufunc(np.arccosh, "acosh", lambda y, a: (_arccosh_slope(y, a),)),
    _ufunc(np.arctanh, "atanh", lambda y, a: (1.0 / (1.0 - a * a),)),
    _ufunc(special.erf, "erf", lambda y, a: (_erf_slope(a),), saturates=(0,)),
    _ufunc(special.erfc, "erfc", lambda y, a: (-_erf_slope(a),), saturates=(0,)),
    _ufunc(special.gamma, "tgamma", lambda y, a: (lambda factor: factor * y * _digamma(a),)),
    _ufunc(special.gammaln, "lgamma", lambda y, a: (_digamma(a),)),
    _comparison(np.less, "{0} < {1}", takes=_NUMBERS),
    _comparison(np.less_equal, "{0} <= {1}", takes=_NUMBERS),
    _comparison(np.greater, "{0} > {1}", takes=_NUMBERS),
    _comparison(np.greater_equal, "{0} >= {1}", takes=_NUMBERS),
    _comparison(np.equal, "{0} == {1}"),
    _comparison(np.not_equal, "{0} != {1}"),
    _logical(np.logical_and, "{0} & {1}"),
    _logical(np.logical_or, "{0} | {1}"),
    _logical(np.logical_not, "{0} == 0"),
    # The first operand is boolean, whatever the kind of the others.
    Operation(
        Op.WHERE,
        lambda c, a, b: np.where(c, a, b),
        "where",
        lambda y, c, a, b: (None, c, ~c),
        takes=tuple(Kind),
        cost=_CHEAP,
    ),
    # The value of one operand with the derivatives of the other. Programs keep just the first.
    Operation(Op.SURROGATE, lambda a, b: a, "({0})", lambda y, a, b: (None, 1.0), cost=0),
    Operation(
        Op.FMA, lambda a, b, c: a * b + c, "fma", lambda y, a, b, c: (b, a, 1.0), cost=_CHEAP
    ),
    # One instruction each, unlike `maximum` and `minimum`: with a NaN they give the second operand.
    Operation(
        Op.LARGER,
        lambda a, b: np.where(a > b, a, b),
        "larger",
        lambda y, a, b: (a > b, ~(a > b)),
        cost=_CHEAP,
    ),
    Operation(
        Op.SMALLER,
        lambda a, b: np.where(a < b, a, b),
        "smaller",
        lambda y, a, b: (a < b, ~(a < b)),
        cost=_CHEAP,
    ),
    # Of an angle in whole turns, whose range reduction is exact and free.
    Operation(Op.SIN_TURNS, lambda a: np.sin(math.tau * a), "sin_turns"),
    Operation(Op.COS_TURNS, lambda a: np.cos(math.tau * a), "cos_turns"),
    # A logarithm of a normal positive number, good to 1e-6: enough to shape a random number.
    Operation(Op.ROUGH_LOG, np.log, "rough_log"),
    _integer_division(Op.QUOTIENT, np.floor_divide, "{0} / {1}"),
    _integer_division(Op.RESIDUE, np.remainder, "{0} % {1}"),
    Operation(Op.INT_TO_REAL, lambda a: a, "int_to_real", takes=(Kind.INT,), kind=Kind.REAL),
    Operation(Op.REAL_TO_INT, lambda a: a, "real_to_int", kind=Kind.INT, domain=_FITS_INT),
    Operation(Op.INT_TO_WORD, lambda a: a, "int_to_word", takes=(Kind.INT,), kind=Kind.WORD),
    # Maps words evenly onto [-1, 1).
    _on_words(Op.WORD_TO_REAL, lambda a: a * 2.0**-31 - 1.0, "word_to_real", kind=Kind.REAL),
    _cheap(np.bitwise_xor, "{0} ^ {1}", takes=(Kind.WORD, Kind.BOOL)),
    # The two halves of a 64-bit product.
    _on_words(Op.LOW_PRODUCT, np.multiply, "low_product"),
    _on_words(Op.HIGH_PRODUCT, _high_product, "high_product"),
)

OPERATIONS: dict[str, Operation] = {row.name: row for row in _ROWS}

# The real functions that take more than a few instructions.
FUNCTIONS = frozenset(
    row.name for row in _ROWS if row.cost > _CHEAP and row.takes == (Kind.REAL,) and not row.kind
)

# The operations that reduce an axis, each with its identity element.
IDENTITIES: dict[str, float | bool] = {
    Op.ADD: 0.0,
    Op.MULTIPLY: 1.0,
    Op.MAXIMUM: -math.inf,
    Op.MINIMUM: math.inf,
    Op.LOGICAL_AND: True,
    Op.LOGICAL_OR: False,
}
