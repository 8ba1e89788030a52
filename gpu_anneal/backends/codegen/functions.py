"""Mathematical functions as formulas: scalar graphs that are rendered for SIMD C and for CUDA.

Most reduce their argument to a short interval and evaluate a polynomial there, which is faster
than the platform's library. All are exact where the true result is a round number, such as
`log10(1000)`, because an objective may pass it to `floor`.

See Muller, "Elementary functions: algorithms and implementation" (2016), for the methods.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import numpy as np

from gpu_anneal.backends.layout import Layout
from gpu_anneal.graph.node import Node, apply, constant, equal, make, where
from gpu_anneal.graph.operations import Kind, Op

_PI = Fraction("3.14159265358979323846264338327950288419716939937510")
_LN2 = Fraction("0.69314718055994530941723212145817656807550013436026")
_LN10 = Fraction("2.30258509299404568401799145468436420760110148862877")
# 22! is the largest factorial that float64 holds exactly.
_LARGEST_EXACT_FACTORIAL = 22
# A result within this many units in the last place of a round number may be meant to be it.
_NEARLY_ROUND_ULP = 8
# The intervals in which the variables of the polynomials lie, rounded outwards.
_SINE_INTERVAL = 0.0, 2.48  # the square of an angle up to pi / 2
_ARCTAN_INTERVAL = 0.0, 0.172  # the square of a tangent up to that of pi / 8
_EXP_INTERVAL = -0.35, 0.35  # within log(2) / 2 of 0
_LOG1P_INTERVAL = -0.3, 0.42  # r, where 1 + r is within a factor of sqrt(2) of 1
_ATANH_INTERVAL = 0.0, 0.03  # the square of r / (2 + r)
_ROUGH_ERROR = 1e-6
# Below the first exponent, `expm1` rounds to -1. Beyond the second, `exp` is 0 or infinite.
_LEAST_FOR_EXPM1, _BEYOND_EXP = -64.0, 1e3
# A higher power would amplify the error of its logarithm too much.
_HIGHEST_POWER = 2.0**20


@dataclass(frozen=True)
class Formula:
    """A function's `value`, which is right wherever `valid` holds, or everywhere without it.

    Elsewhere a slow path is taken: `otherwise` if it is given, or else the platform's library.
    """

    value: Node
    valid: Node | None = None
    otherwise: Node | None = None


class _Pair(NamedTuple):
    """A number in twice the working precision, as the unevaluated sum `high + low`.

    The arithmetic is that of Dekker, "A floating-point technique for extending the available
    precision" (1971).
    """

    high: Node
    low: Node

    def plus(self, other: _Pair) -> _Pair:
        total = self.high + other.high
        part = total - self.high
        error = (self.high - (total - part)) + (other.high - part)
        return _Pair(total, error + (self.low + other.low))

    def times(self, other: _Pair) -> _Pair:
        product = self.high * other.high
        error = _fma(self.high, other.high, -product)
        return _Pair(product, _fma(self.low, other.high, _fma(self.high, other.low, error)))


def _exactly(x: Node) -> _Pair:
    return _Pair(x, constant(0.0))


def _library(op: Op, *operands: Node) -> Node:
    """The result of the platform's own function."""
    return make(Op.LIBRARY_CALL, Kind.REAL, (), operands, op)


def _fma(a: Node | float, b: Node | float, c: Node | float) -> Node:
    return apply(Op.FMA, a, b, c)


def _on_bits(template: str, *operands: Node) -> Node:
    """An integer expression over the bit patterns of reals, read as a real again."""
    return make(Op.BITWISE, Kind.REAL, (), operands, template)


@cache
def _economised(series: tuple[Fraction, ...], low: float, high: float, error: float) -> list[float]:
    """Chebyshev economisation: a shorter polynomial that approximates a series on an interval."""
    middle, half = (Fraction(low) + Fraction(high)) / 2, (Fraction(high) - Fraction(low)) / 2
    zero = Fraction(0)
    chebyshev = [[Fraction(1)], [-middle / half, 1 / half]]
    while len(chebyshev) < len(series):
        older, old = chebyshev[-2:]
        triples = zip([zero, *old], [*old, zero], [*older, zero, zero], strict=True)
        chebyshev.append([2 * (raised - middle * same) / half - o for raised, same, o in triples])
    terms = list(series)
    while abs(weight := terms[-1] / chebyshev[len(terms) - 1][-1]) < error:
        terms = [t - weight * c for t, c in zip(terms, chebyshev[len(terms) - 1], strict=True)][:-1]
    return [float(term) for term in terms]


@cache
def _sine_peak_series() -> tuple[Fraction, ...]:
    """The coefficients of R in `_sine_of_quarters`, from the sine's Taylor series."""
    taylor = [(-1) ** k * (_PI / 2) ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(14)]
    shifted = (sum(math.comb(k, j) * c for k, c in enumerate(taylor)) for j in range(1, 14))
    return tuple(Fraction(term).limit_denominator(10**40) for term in shifted)


class Formulas:
    """The formulas for one platform and precision. `by_op` lists the operations that have one."""

    # These are used for scalars in C too, where the others are left to the library.
    more_exact_than_libm = Op.CBRT, Op.GAMMA

    def __init__(self, layout: Layout):
        self.layout = layout
        self.info = np.finfo(layout.real)
        self.epsilon = float(self.info.eps)
        self.bias = self.info.maxexp - 1
        # Adding this rounds to a whole number, which then stands in the lowest bits.
        self.rounder = 1.5 * 2.0**self.info.nmant
        self.by_op: dict[Op, Callable[..., Formula]] = {
            Op.MAXIMUM: self.maximum,
            Op.MINIMUM: self.minimum,
            Op.SIN: self.sin,
            Op.COS: self.cos,
            Op.SIN_TURNS: self.sin_turns,
            Op.COS_TURNS: self.cos_turns,
            Op.LOG2: self.log2,
            Op.LOG10: self.log10,
            Op.HYPOT: self.hypot,
            Op.CBRT: self.cbrt,
            Op.GAMMA: self.gamma,
            Op.POWER: self.cuda_power if layout.cuda else self.power,
        }
        if not layout.cuda:
            # CUDA's own are as fast and as exact, but the C library has none for vectors.
            self.by_op |= {
                Op.EXP: self.exp,
                Op.EXPM1: self.expm1,
                Op.LOG: self.log,
                Op.LOG1P: self.log1p,
                Op.TANH: self.tanh,
                Op.ARCTAN: self.arctan,
                Op.ARCTAN2: self.arctan2,
                Op.ROUGH_LOG: self.rough_log,
            }

    def maximum(self, a: Node, b: Node) -> Formula:
        return Formula(where(apply(Op.NOT_EQUAL, b, b), b, apply(Op.LARGER, b, a)))

    def minimum(self, a: Node, b: Node) -> Formula:
        return Formula(where(apply(Op.NOT_EQUAL, b, b), b, apply(Op.SMALLER, b, a)))

    def sin(self, x: Node) -> Formula:
        rounded = _fma(x, 1 / math.pi, self.rounder)
        return self._signed_sine(x, self._minus_multiple(x, rounded - self.rounder, _PI), rounded)

    def cos(self, x: Node) -> Formula:
        rounded = _fma(x, 1 / math.pi, 0.5) + self.rounder
        turns = rounded - self.rounder - 0.5
        return self._signed_sine(x, self._minus_multiple(x, turns, _PI), rounded)

    def sin_turns(self, turns: Node) -> Formula:
        rest = turns - apply(Op.RINT, turns)
        folded = apply(Op.SMALLER, abs(rest), 0.5 - abs(rest))
        return Formula(self._sine_of_quarters(apply(Op.COPYSIGN, 4.0 * folded, rest)))

    def cos_turns(self, turns: Node) -> Formula:
        return Formula(self._sine_of_quarters(_fma(abs(turns - apply(Op.RINT, turns)), -4.0, 1.0)))

    def exp(self, x: Node) -> Formula:
        return Formula(self._scaled(*self._exponential(x)))

    def expm1(self, x: Node) -> Formula:
        k, excess = self._exponential(apply(Op.LARGER, _LEAST_FOR_EXPM1, x))
        scale = self._power_of_two(k)
        return Formula(_fma(excess, scale, scale - 1.0), ~(x > (self.bias - 1) * math.log(2)))

    def tanh(self, x: Node) -> Formula:
        decay = self.expm1(-2.0 * abs(x)).value
        return Formula(apply(Op.COPYSIGN, decay / (decay + 2.0), x))

    def arctan(self, x: Node) -> Formula:
        return self.arctan2(x, constant(1.0))

    def arctan2(self, y: Node, x: Node) -> Formula:
        """A whole number of eighths of a turn, plus or minus an angle below pi / 8."""
        long, short = apply(Op.LARGER, abs(x), abs(y)), apply(Op.SMALLER, abs(y), abs(x))
        is_wide = short > math.tan(math.pi / 8) * long
        ratio = where(is_wide, short - long, short) / where(is_wide, short + long, long)
        eighths, square = where(is_wide, 1.0, 0.0), ratio * ratio
        series = tuple(Fraction((-1) ** k, 2 * k + 1) for k in range(1, 26))
        tail = self._polynomial(_economised(series, *_ARCTAN_INTERVAL, self.epsilon / 4), square)
        rest = _fma(ratio * square, tail, ratio)
        for is_mirrored, mirror in ((abs(y) > abs(x), 2.0), (x < 0.0, 4.0)):
            eighths = where(is_mirrored, mirror - eighths, eighths)
            rest = where(is_mirrored, -rest, rest)
        high, low = self._constant(_PI / 4)
        value = apply(Op.COPYSIGN, _fma(eighths, high, _fma(eighths, low, rest)), y)
        return Formula(value, ~(equal(long, 0.0) | (long > float(self.info.max) / 2)))

    def log(self, x: Node) -> Formula:
        return self._rounded_logarithm(x, self._logarithm(x))

    def log2(self, x: Node) -> Formula:
        return self._rounded_logarithm(x, self._logarithm(x).times(self._constant(1 / _LN2)))

    def log10(self, x: Node) -> Formula:
        return self._rounded_logarithm(x, self._logarithm(x).times(self._constant(1 / _LN10)))

    def hypot(self, x: Node, y: Node) -> Formula:
        # Only the smaller square is rounded. If either operand is NaN, so is one of these.
        long, short = apply(Op.LARGER, abs(x), abs(y)), apply(Op.SMALLER, abs(y), abs(x))
        square = _fma(long, long, short * short)
        in_range = (square > float(self.info.tiny) / self.epsilon) & (square < math.inf)
        return Formula(apply(Op.SQRT, square), in_range | equal(long + short, 0.0))

    def cbrt(self, x: Node) -> Formula:
        """The library's cube root, after a step of Newton's method with an exact residual."""
        root = _library(Op.CBRT, x)
        square = root * root
        residual = _fma(_fma(root, root, -square), root, _fma(square, root, -x))
        return Formula(where(self._is_not_normal(x), root, root - residual / (3.0 * square)))

    def gamma(self, x: Node) -> Formula:
        """The library's gamma function, or a factorial from a table."""
        value = _library(Op.GAMMA, x)
        for n in range(_LARGEST_EXACT_FACTORIAL + 1):
            value = where(equal(x, n + 1), math.factorial(n), value)
        return Formula(value)

    def log1p(self, x: Node) -> Formula:
        total = 1.0 + x
        large, small = self._logarithm(total)
        value = large + (small + (x - (total - 1.0)) / total)
        return Formula(where(total > 0.0, value, math.nan), ~self._is_not_normal(total))

    def power(self, x: Node, y: Node) -> Formula:
        """exp(y log x), with the product in extra precision."""
        # With `abs`, as in the derivative, so that the compiler computes the logarithm once.
        large, small = self._logarithm(abs(x))
        logarithm = large + small
        product = y * logarithm
        error = _fma(y, small - (logarithm - large), _fma(y, logarithm, -product))
        k, excess = self._exponential(product, where(abs(product) < _BEYOND_EXP, error, 0.0))
        fractional = abs(y - apply(Op.RINT, y)) > 0.0
        valid = ~self._is_not_normal(x) & (abs(y) < _HIGHEST_POWER) & ((x > 0.0) | fractional)
        # This has the significand of the power, even where that overflows or underflows.
        valid &= ~self._may_be_exact_power(x, y, 1.0 + excess)
        return Formula(where(x > 0.0, self._scaled(k, excess), math.nan), valid)

    def cuda_power(self, x: Node, y: Node) -> Formula:
        """CUDA's power, corrected by precise logarithms where the true one may be exact."""
        value = _library(Op.POWER, x, y)
        wanted = self._precise_logarithm(abs(x)).times(_exactly(y))
        found = self._precise_logarithm(abs(value))
        error = (wanted.high - found.high) + (wanted.low - found.low)
        normal = (abs(value) >= float(self.info.smallest_normal)) & (abs(value) < math.inf)
        correctable = ~self._is_not_normal(x) & ~equal(abs(value), 1.0)
        corrected = where(correctable, _fma(value, error, value), value)
        return Formula(value, ~(normal & self._may_be_exact_power(x, y, value)), corrected)

    def rough_log(self, x: Node) -> Formula:
        k, rest = self._split(x)
        series = tuple(Fraction((-1) ** k, k + 1) for k in range(24))
        ratio = self._polynomial(_economised(series, *_LOG1P_INTERVAL, _ROUGH_ERROR), rest)
        return Formula(_fma(k, math.log(2), rest * ratio))

    def _may_be_exact_power(self, x: Node, y: Node, power: Node) -> Node:
        """Whether both operands are round, or the result nearly is, or the exponent is 1.

        A round number is one whose significand ends in zeros for half of its length.
        """
        one, lower_half = constant(1.0), 2 ** (self.info.nmant // 2) - 1
        operands = _on_bits(f"(({{0}} | {{1}}) & {lower_half}) | {{2}}", x, y, one)
        ulp = _NEARLY_ROUND_ULP
        result = _on_bits(f"(({{0}} + {ulp}) & {lower_half & -2 * ulp}) | {{1}}", power, one)
        return equal(operands, 1.0) | equal(result, 1.0) | equal(y, 1.0)

    def _rounded_logarithm(self, x: Node, logarithm: _Pair) -> Formula:
        value = where(x > 0.0, logarithm.high + logarithm.low, math.nan)
        return Formula(value, ~self._is_not_normal(x))

    def _signed_sine(self, x: Node, angle: Node, half_turns: Node) -> Formula:
        """The sine of an angle within pi / 2 of 0, negated if the number of half turns is odd."""
        series = tuple(Fraction((-1) ** k, math.factorial(2 * k + 1)) for k in range(1, 14))
        square = angle * angle
        tail = self._polynomial(_economised(series, *_SINE_INTERVAL, self.epsilon / 16), square)
        # Rounding can overshoot at the peaks, where `arccos` would then give NaN.
        sine = apply(Op.SMALLER, 1.0, apply(Op.LARGER, -1.0, _fma(angle * square, tail, angle)))
        value = _on_bits(f"{{0}} ^ ({{1}} << {self.info.bits - 1})", sine, half_turns)
        # Beyond this, the number of half turns is too coarse to land in the interval.
        return Formula(value, ~(abs(x) > 2.0 ** (self.info.nmant - 10)))

    def _sine_of_quarters(self, quarters: Node) -> Node:
        """sin(q pi / 2) = q (1 + d R(d)) with d = q^2 - 1, which is exact at the peaks."""
        below = _fma(quarters, quarters, -1.0)
        tail = _economised(_sine_peak_series(), -1.0, 0.0, self.epsilon / 4)
        return _fma(quarters * below, self._polynomial(tail, below), quarters)

    def _exponential(self, x: Node, small_part: Node | None = None) -> tuple[Node, Node]:
        """k and e with exp(x + small_part) = 2^k (1 + e)."""
        limit = (self.bias + self.info.nmant + 8) * math.log(2)
        x = apply(Op.LARGER, -limit, apply(Op.SMALLER, limit, x))
        k = _fma(x, 1 / math.log(2), self.rounder) - self.rounder
        rest = self._minus_multiple(x, k, _LN2)
        rest = rest if small_part is None else rest + small_part
        series = tuple(Fraction(1, math.factorial(k)) for k in range(2, 18))
        tail = self._polynomial(_economised(series, *_EXP_INTERVAL, self.epsilon), rest)
        return k, _fma(rest * rest, tail, rest)

    def _scaled(self, k: Node, excess: Node) -> Node:
        """2^k (1 + excess), in two factors, as one cannot reach subnormal numbers and infinity."""
        half = _fma(k, 0.5, self.rounder) - self.rounder
        first = self._power_of_two(half)
        return _fma(excess, first, first) * self._power_of_two(k - half)

    def _logarithm(self, x: Node) -> _Pair:
        """A sum that is log(x) to more than working precision, from the series of atanh."""
        k, rest = self._split(x)
        ratio = rest / (2.0 + rest)
        square = ratio * ratio
        series = tuple(Fraction(2, 2 * k + 1) for k in range(1, 14))
        tail = self._polynomial(_economised(series, *_ATANH_INTERVAL, self.epsilon), square)
        # Short enough that its product with any exponent is exact.
        coarse = round(_LN2 * 2**12) / 2**12
        large = _fma(k, coarse, rest)
        error = _fma(k, coarse, -large) + rest
        curve = ratio * _fma(square, tail, -rest)
        return _Pair(large, _fma(k, float(_LN2 - Fraction(coarse)), curve) + error)

    def _precise_logarithm(self, x: Node) -> _Pair:
        """log(x) to about 12 bits more than working precision, from the same series."""
        k, rest = self._split(x)
        two = _exactly(constant(2.0))
        divisor = two.plus(_exactly(rest))
        rounded = rest / divisor.high
        remainder = _fma(-rounded, divisor.low, _fma(-rounded, divisor.high, rest))
        ratio = _Pair(rounded, remainder / divisor.high)
        square = ratio.times(ratio)
        coefficients = [2 / (2 * n + 1) for n in range(2, 14)]
        tail = _exactly(square.high * _horner(coefficients, square.high))
        series = two.plus(square.times(self._constant(Fraction(2, 3)).plus(tail)))
        return _exactly(k).times(self._constant(_LN2)).plus(ratio.times(series))

    def _constant(self, value: Fraction) -> _Pair:
        high = float(self.layout.real.type(value))
        return _Pair(constant(high), constant(value - Fraction(high)))

    def _split(self, x: Node) -> tuple[Node, Node]:
        """k and r with x = 2^k (1 + r), and 1 + r within a factor of sqrt(2) of 1."""
        digits, root = self.info.nmant, constant(math.sqrt(0.5))
        moved = _on_bits("{0} + {1} - {2}", x, constant(1.0), root)
        exponent = _on_bits(f"({{0}} >> {digits}) | {{1}}", moved, constant(2.0**digits))
        mantissa = _on_bits(f"({{0}} & {2**digits - 1}) + {{1}}", moved, root)
        return exponent - (2.0**digits + self.bias), mantissa - 1.0

    def _is_not_normal(self, x: Node) -> Node:
        """Whether x is zero, subnormal or infinite."""
        return (abs(x) < float(self.info.smallest_normal)) | (abs(x) > float(self.info.max))

    def _power_of_two(self, exponent: Node) -> Node:
        return _on_bits(f"{{0}} << {self.info.nmant}", exponent + (self.rounder + self.bias))

    def _minus_multiple(self, x: Node, count: Node, unit: Fraction) -> Node:
        """x - count * unit, with the unit in twice the working precision."""
        high, low = self._constant(unit)
        return _fma(count, -low, _fma(count, -high, x))

    def _polynomial(self, coefficients: Sequence[float], x: Node) -> Node:
        if self.layout.cuda:
            return _horner(coefficients, x)
        # A CPU waits for each step of Horner's rule, so give it two to work on.
        square = x * x
        return _fma(_horner(coefficients[1::2], square), x, _horner(coefficients[::2], square))


def _horner(coefficients: Sequence[float], x: Node) -> Node:
    """A polynomial by Horner's rule, with the constant coefficient first."""
    total = constant(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = _fma(total, x, coefficient)
    return total
