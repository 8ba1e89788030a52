"""Ufuncs of complex values, written on pairs of real nodes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from gpu_anneal.graph.node import Node, apply, constant, where
from gpu_anneal.graph.operations import Op

from .real_ufuncs import is_finite, is_nan, is_zero

ZERO = constant(0.0)
# NumPy multiplies out whole exponents below this.
_LARGEST_WHOLE_POWER = 100


class Complex(NamedTuple):
    """A complex value as two real nodes."""

    real: Node
    imag: Node


_ONE = Complex(constant(1.0), ZERO)


def _times(a: Node, b: Node) -> Node:
    """`a * b`, which leaves out the product if a factor is the literal zero."""
    return ZERO if a is ZERO or b is ZERO else a * b


def _add(a: Complex, b: Complex) -> Complex:
    return Complex(a.real + b.real, a.imag + b.imag)


def _subtract(a: Complex, b: Complex) -> Complex:
    return Complex(a.real - b.real, a.imag - b.imag)


def _multiply(a: Complex, b: Complex) -> Complex:
    return Complex(
        _times(a.real, b.real) - _times(a.imag, b.imag),
        _times(a.real, b.imag) + _times(a.imag, b.real),
    )


def _divide(a: Complex, b: Complex) -> Complex:
    if b.imag is ZERO:
        return Complex(a.real / b.real, a.imag / b.real)
    # Dividing by the modulus twice avoids its square, which overflows early.
    inverse = 1.0 / _absolute(b)
    turned = _multiply(a, Complex(_times(b.real, inverse), -(b.imag * inverse)))
    return Complex(turned.real * inverse, turned.imag * inverse)


def _absolute(a: Complex) -> Node:
    return apply(Op.HYPOT, a.real, a.imag)


def _exp(a: Complex) -> Complex:
    size = apply(Op.EXP, a.real)
    return Complex(size * apply(Op.COS, a.imag), size * apply(Op.SIN, a.imag))


def _log(a: Complex) -> Complex:
    return Complex(apply(Op.LOG, _absolute(a)), apply(Op.ARCTAN2, a.imag, a.real))


def _sqrt(a: Complex) -> Complex:
    larger = apply(Op.SQRT, 0.5 * (_absolute(a) + abs(a.real)))
    other = where(is_zero(larger), 0.0, a.imag / (2.0 * larger))
    left = a.real < 0.0
    signed = apply(Op.COPYSIGN, larger, a.imag)
    return Complex(
        where(left, other * apply(Op.COPYSIGN, 1.0, a.imag), larger), where(left, signed, other)
    )


def _power(a: Complex, b: Complex) -> Complex:
    literal = b.real.arg if b.imag is ZERO and b.real.op == Op.CONSTANT else math.nan
    if literal.is_integer() and abs(literal) < _LARGEST_WHOLE_POWER:
        return _whole_power(a, int(literal))
    value = _exp(_multiply(b, _log(a)))
    at_zero = where(b.real > 0.0, 0.0, where(is_zero(_absolute(b)), 1.0, math.nan))
    vanishes = is_zero(a.real) & is_zero(a.imag)
    return Complex(where(vanishes, at_zero, value.real), where(vanishes, 0.0 * at_zero, value.imag))


def _whole_power(a: Complex, exponent: int) -> Complex:
    """An integer power, by repeated squaring."""
    if exponent < 0:
        return _divide(_ONE, _whole_power(a, -exponent))
    if exponent <= 1:
        return a if exponent else _ONE
    half = _whole_power(_multiply(a, a), exponent // 2)
    return _multiply(half, a) if exponent % 2 else half


def _sinh(a: Complex) -> Complex:
    x, y = a
    return Complex(
        _times(apply(Op.SINH, x), apply(Op.COS, y)), apply(Op.COSH, x) * apply(Op.SIN, y)
    )


def _cosh(a: Complex) -> Complex:
    x, y = a
    return Complex(
        apply(Op.COSH, x) * apply(Op.COS, y), _times(apply(Op.SINH, x), apply(Op.SIN, y))
    )


def _tanh(a: Complex) -> Complex:
    """The hyperbolic tangent by the addition theorem, which stays finite for a large real part."""
    real, imag = apply(Op.TANH, a.real), apply(Op.TAN, a.imag)
    return _divide(Complex(real, imag), Complex(_ONE.real, real * imag))


def _circular(function: Callable[[Complex], Complex]) -> Callable[[Complex], Complex]:
    """Turn sinh into sin, or tanh into tan, by the identity `-i * function(i * z)`."""

    def circular(a: Complex) -> Complex:
        value = function(Complex(-a.imag, a.real))
        return Complex(value.imag, -value.real)

    return circular


def _equal(a: Complex, b: Complex) -> Node:
    return apply(Op.EQUAL, a.real, b.real) & apply(Op.EQUAL, a.imag, b.imag)


COMPLEX_RULES: dict[str, Callable[..., Any]] = {
    "add": _add,
    "subtract": _subtract,
    "multiply": _multiply,
    "divide": _divide,
    "power": _power,
    "positive": lambda a: a,
    "negative": lambda a: Complex(-a.real, -a.imag),
    "conjugate": lambda a: Complex(a.real, -a.imag),
    "square": lambda a: _multiply(a, a),
    "reciprocal": lambda a: _divide(_ONE, a),
    "absolute": _absolute,
    "sqrt": _sqrt,
    "exp": _exp,
    "log": _log,
    "log10": lambda a: Complex(*(part / math.log(10) for part in _log(a))),
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "sin": _circular(_sinh),
    "cos": lambda a: _cosh(Complex(-a.imag, a.real)),
    "tan": _circular(_tanh),
    "equal": _equal,
    "not_equal": lambda a, b: ~_equal(a, b),
    "isnan": lambda a: is_nan(a.real) | is_nan(a.imag),
    "isfinite": lambda a: is_finite(a.real) & is_finite(a.imag),
}
