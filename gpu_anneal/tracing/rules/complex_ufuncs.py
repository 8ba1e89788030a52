"""Ufuncs of complex values, written on pairs of real nodes."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from gpu_anneal.graph.node import Node, apply, where
from gpu_anneal.graph.operations import Op
from gpu_anneal.numerics.complex_numbers import ONE, ZERO, Complex, product
from gpu_anneal.numerics.special import faddeeva

from .real_ufuncs import is_finite, is_nan, is_zero

# NumPy multiplies out whole exponents below this.
_LARGEST_WHOLE_POWER = 100


def _power(a: Complex, b: Complex) -> Complex:
    literal = b.real.arg if b.imag is ZERO and b.real.op is Op.CONSTANT else math.nan
    if literal.is_integer() and abs(literal) < _LARGEST_WHOLE_POWER:
        return _whole_power(a, int(literal))
    value = (b * a.log()).exp()
    at_zero = where(b.real > 0.0, 0.0, where(is_zero(abs(b)), 1.0, math.nan))
    vanishes = is_zero(a.real) & is_zero(a.imag)
    return Complex(where(vanishes, at_zero, value.real), where(vanishes, 0.0 * at_zero, value.imag))


def _whole_power(a: Complex, exponent: int) -> Complex:
    """An integer power, by repeated squaring."""
    if exponent < 0:
        return ONE / _whole_power(a, -exponent)
    if exponent <= 1:
        return a if exponent else ONE
    half = _whole_power(a * a, exponent // 2)
    return half * a if exponent % 2 else half


def _sinh(a: Complex) -> Complex:
    x, y = a
    return Complex(
        product(apply(Op.SINH, x), apply(Op.COS, y)), apply(Op.COSH, x) * apply(Op.SIN, y)
    )


def _cosh(a: Complex) -> Complex:
    x, y = a
    return Complex(
        apply(Op.COSH, x) * apply(Op.COS, y), product(apply(Op.SINH, x), apply(Op.SIN, y))
    )


def _tanh(a: Complex) -> Complex:
    """The hyperbolic tangent by the addition theorem, which stays finite for a large real part."""
    real, imag = apply(Op.TANH, a.real), apply(Op.TAN, a.imag)
    return Complex(real, imag) / Complex(ONE.real, real * imag)


def _circular(function: Callable[[Complex], Complex]) -> Callable[[Complex], Complex]:
    """Turn sinh into sin, or tanh into tan, by the identity `-i * function(i * z)`."""

    def circular(a: Complex) -> Complex:
        return -function(a.times_i()).times_i()

    return circular


def _equal(a: Complex, b: Complex) -> Node:
    return apply(Op.EQUAL, a.real, b.real) & apply(Op.EQUAL, a.imag, b.imag)


COMPLEX_RULES: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "power": _power,
    "positive": lambda a: a,
    "negative": operator.neg,
    "conjugate": lambda a: Complex(a.real, -a.imag),
    "square": lambda a: a * a,
    "reciprocal": lambda a: ONE / a,
    "absolute": abs,
    "sqrt": Complex.sqrt,
    "exp": Complex.exp,
    "log": Complex.log,
    "log10": lambda a: Complex(*(part / math.log(10) for part in a.log())),
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "sin": _circular(_sinh),
    "cos": lambda a: _cosh(a.times_i()),
    "tan": _circular(_tanh),
    "wofz": faddeeva.faddeeva,
    "erf": faddeeva.complex_erf,
    "erfc": faddeeva.complex_erfc,
    "erfcx": lambda a: faddeeva.faddeeva(a.times_i()),
    "erfi": lambda a: -faddeeva.complex_erf(a.times_i()).times_i(),
    "dawsn": faddeeva.complex_dawson,
    "equal": _equal,
    "not_equal": lambda a, b: ~_equal(a, b),
    "isnan": lambda a: is_nan(a.real) | is_nan(a.imag),
    "isfinite": lambda a: is_finite(a.real) & is_finite(a.imag),
}
