"""Ufuncs of real nodes, by name: the graph's own operations, and formulas built from them."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpu_anneal.graph.node import Node, apply, where
from gpu_anneal.graph.operations import OPERATIONS, Op

from .special_ufuncs import SPECIAL_RULES


def is_nan(a: Node) -> Node:
    """`np.isnan` of a node."""
    return apply(Op.NOT_EQUAL, a, a)


def is_finite(a: Node) -> Node:
    """`np.isfinite` of a node."""
    return abs(a) < math.inf


def is_zero(a: Node) -> Node:
    """Where a node is zero."""
    return apply(Op.EQUAL, a, 0.0)


def is_infinite(a: Node) -> Node:
    """`np.isinf` of a node."""
    return apply(Op.EQUAL, abs(a), math.inf)


def _sign(a: Node) -> Node:
    return where(a > 0.0, 1.0, where(a < 0.0, -1.0, where(is_nan(a), math.nan, 0.0)))


def _sign_differs(rest: Node, divisor: Node) -> Node:
    """Where C's remainder has the opposite sign to Python's."""
    return ((rest < 0.0) & (divisor > 0.0)) | ((rest > 0.0) & (divisor < 0.0))


def _remainder(a: Node, b: Node) -> Node:
    rest = apply(Op.FMOD, a, b)
    return apply(Op.COPYSIGN, where(_sign_differs(rest, b), rest + b, rest), b)


def _floor_divide(a: Node, b: Node) -> Node:
    """`a // b`, computed from the remainder. `floor(a / b)` differs: `1 // 0.1` is 9."""
    rest = apply(Op.FMOD, a, b)
    quotient = apply(Op.RINT, (a - rest) / b) - where(_sign_differs(rest, b), 1.0, 0.0)
    return where(is_zero(b), a / b, apply(Op.COPYSIGN, quotient, a / b))


def _log_add_exp(a: Node, b: Node) -> Node:
    # Equal infinities have no difference. The mean gives each operand half of the slope.
    smooth = apply(Op.MAXIMUM, a, b) + apply(Op.LOG1P, apply(Op.EXP, -abs(a - b)))
    return where(apply(Op.EQUAL, a, b), 0.5 * a + 0.5 * b + math.log(2), smooth)


def _ignoring_nan(op: Op) -> Callable[[Node, Node], Node]:
    return lambda a, b: where(is_nan(a), b, where(is_nan(b), a, apply(op, a, b)))


def _expit(a: Node) -> Node:
    # The exponent is never positive, so neither the value nor its slope overflows.
    small = apply(Op.EXP, where(a < 0.0, a, -a))
    return where(a < 0.0, small, 1.0) / (1.0 + small)


def _times_logarithm(op: Op) -> Callable[[Node, Node], Node]:
    """The function `a * op(b)`, which is zero where `a` is, as in `xlogy`."""
    return lambda a, b: where(is_zero(a) & ~is_nan(b), 0.0, a * apply(op, b))


def _relative_entropy(a: Node, b: Node) -> Node:
    edge = where(is_zero(a) & (b >= 0.0), 0.0, where(is_nan(a) | is_nan(b), math.nan, math.inf))
    return where((a > 0.0) & (b > 0.0), a * apply(Op.LOG, a / b), edge)


def _huber(delta: Node, a: Node) -> Node:
    loss = where(abs(a) <= delta, 0.5 * a * a, delta * (abs(a) - 0.5 * delta))
    return where(delta < 0.0, math.inf, loss)


REAL_RULES: dict[str, Callable[..., Any]] = {
    name: partial(apply, Op(name))
    for name, row in OPERATIONS.items()
    if isinstance(row.numpy, np.ufunc) and row.numpy.__name__ == name
    if name not in (Op.LOGICAL_AND, Op.LOGICAL_OR, Op.LOGICAL_NOT, Op.BITWISE_XOR)
} | {
    "positive": lambda a: a,
    "conjugate": lambda a: a,
    "fabs": abs,
    "square": lambda a: a * a,
    "reciprocal": lambda a: 1.0 / a,
    "float_power": lambda a, b: a**b,
    "exp2": lambda a: 2.0**a,
    "exp10": lambda a: 10.0**a,
    "sign": _sign,
    "signbit": lambda a: apply(Op.COPYSIGN, 1.0, a) < 0.0,
    "heaviside": lambda a, b: where(is_zero(a), b, 0.5 + 0.5 * _sign(a)),
    "remainder": _remainder,
    "floor_divide": _floor_divide,
    "fmax": _ignoring_nan(Op.MAXIMUM),
    "fmin": _ignoring_nan(Op.MINIMUM),
    "isnan": is_nan,
    "isinf": is_infinite,
    "isfinite": is_finite,
    "logaddexp": _log_add_exp,
    "deg2rad": lambda a: a * (math.pi / 180),
    "radians": lambda a: a * (math.pi / 180),
    "rad2deg": lambda a: a * (180 / math.pi),
    "degrees": lambda a: a * (180 / math.pi),
    "expit": _expit,
    "log_expit": lambda a: -_log_add_exp(apply(Op.NEGATIVE, 0.0), -a),
    "logit": lambda a: apply(Op.LOG, a / (1.0 - a)),
    "xlogy": _times_logarithm(Op.LOG),
    "xlog1py": _times_logarithm(Op.LOG1P),
    "entr": lambda a: where(a < 0.0, -math.inf, -_times_logarithm(Op.LOG)(a, a)),
    "huber": _huber,
    "pseudo_huber": lambda d, a: where(d < 0.0, math.inf, d * a * a / (d + apply(Op.HYPOT, d, a))),
    "rel_entr": _relative_entropy,
    "kl_div": lambda a, b: _relative_entropy(a, b) + where(is_finite(a - b), b - a, 0.0),
    "exprel": lambda a: where(is_zero(a), 1.0, apply(Op.EXPM1, a) / a),
    **SPECIAL_RULES,
}

# The ufuncs that give integers for integers.
KEEP_INTEGERS = frozenset(
    {"add", "subtract", "multiply", "negative", "positive", "absolute", "square", "sign", "power"}
    | {"remainder", "fmod", "floor_divide", "maximum", "minimum", "fmax", "fmin", "conjugate"}
)

LOGICAL_RULES: dict[str, Callable[..., Node]] = {
    "logical_and": lambda a, b: a & b,
    "logical_or": lambda a, b: a | b,
    "logical_xor": lambda a, b: (a | b) & ~(a & b),
    "logical_not": lambda a: ~a,
    "identity": lambda a: a,
}

# For integers that are all 0 or 1.
BIT_RULES: dict[str, Callable[[Node, Node], Node]] = {
    "bitwise_and": lambda a, b: a * b,
    "bitwise_or": lambda a, b: apply(Op.MAXIMUM, a, b),
    "bitwise_xor": lambda a, b: abs(a - b),
}

# The logical ufunc that each of these becomes when every operand is one of NumPy's booleans.
ON_BOOLEANS = {
    "bitwise_and": "logical_and",
    "bitwise_or": "logical_or",
    "bitwise_xor": "logical_xor",
    "invert": "logical_not",
    "add": "logical_or",
    "multiply": "logical_and",
    "maximum": "logical_or",
    "minimum": "logical_and",
    "fmax": "logical_or",
    "fmin": "logical_and",
    "absolute": "identity",
}
