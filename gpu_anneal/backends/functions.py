"""Inline elementary functions, written as graphs so that they serve SIMD and CUDA alike.

Each reduces its argument to a short interval and sums a polynomial there. Arguments outside the
formula's reach go to the C library.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

import numpy as np

from gpu_anneal.graph.node import Node, apply, constant, make, where
from gpu_anneal.graph.operations import Kind

from .layout import Layout

_PI = Fraction("3.14159265358979323846264338327950288419716939937510")
_LN2 = Fraction("0.69314718055994530941723212145817656807550013436026")


@dataclass(frozen=True)
class Formula:
    """`value` is right wherever `valid` holds; `None` means everywhere."""

    value: Node
    valid: Node | None = None


def _fma(a: Node | float, b: Node | float, c: Node | float) -> Node:
    return apply("fma", a, b, c)


def _on_bits(template: str, *operands: Node) -> Node:
    """An integer expression over the bit patterns of reals, read as a real again."""
    return make("bitwise", Kind.REAL, (), operands, template)


@cache
def _economised(series: tuple[Fraction, ...], low: float, high: float, error: float) -> list[float]:
    """Shorten a power series on an interval, by removing Chebyshev polynomials from its top."""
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
def _crest_series() -> tuple[Fraction, ...]:
    """The coefficients of R, from the sine's Taylor series in q^2 = 1 + d."""
    taylor = [(-1) ** k * (_PI / 2) ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(14)]
    shifted = (sum(math.comb(k, j) * c for k, c in enumerate(taylor)) for j in range(1, 14))
    return tuple(Fraction(term).limit_denominator(10**40) for term in shifted)


class Functions:
    """The formulas for one precision."""

    def __init__(self, layout: Layout):
        self.layout = layout
        self.info = np.finfo(layout.real)
        self.epsilon = float(self.info.eps)
        self.bias = self.info.maxexp - 1
        # Adding this rounds to a whole number, which then stands in the lowest bits.
        self.rounder = 1.5 * 2.0**self.info.nmant

    def formula(self, name: str) -> Callable[..., Formula] | None:
        """The formula for a C function, unless the platform's own is as good."""
        everywhere = ("maximum", "minimum", "sin", "cos", "sin_turns", "cos_turns")
        vector_only = ("exp", "expm1", "log", "log10", "log1p", "pow", "tanh", "hypot", "rough_log")
        known = name in everywhere or (name in vector_only and not self.layout.cuda)
        return getattr(self, name) if known else None

    def maximum(self, a: Node, b: Node) -> Formula:
        return Formula(where(apply("not_equal", b, b), b, apply("larger", b, a)))

    def minimum(self, a: Node, b: Node) -> Formula:
        return Formula(where(apply("not_equal", b, b), b, apply("smaller", b, a)))

    def sin(self, x: Node) -> Formula:
        rounded = _fma(x, 1 / math.pi, self.rounder)
        return self._signed_sine(x, self._less_multiple(x, rounded - self.rounder, _PI), rounded)

    def cos(self, x: Node) -> Formula:
        rounded = _fma(x, 1 / math.pi, 0.5) + self.rounder
        turns = rounded - self.rounder - 0.5
        return self._signed_sine(x, self._less_multiple(x, turns, _PI), rounded)

    def sin_turns(self, turns: Node) -> Formula:
        rest = turns - apply("rint", turns)
        folded = apply("smaller", abs(rest), 0.5 - abs(rest))
        return Formula(self._sine_of_quarters(apply("copysign", 4.0 * folded, rest)))

    def cos_turns(self, turns: Node) -> Formula:
        return Formula(self._sine_of_quarters(_fma(abs(turns - apply("rint", turns)), -4.0, 1.0)))

    def exp(self, x: Node, small_part: Node | None = None) -> Formula:
        twos, growth = self._exponential(x, small_part)
        # Two factors reach the subnormal numbers and infinity, which one cannot.
        half = _fma(twos, 0.5, self.rounder) - self.rounder
        first = self._power_of_two(half)
        return Formula(_fma(growth, first, first) * self._power_of_two(twos - half))

    def expm1(self, x: Node) -> Formula:
        twos, growth = self._exponential(apply("larger", -64.0, x))
        scale = self._power_of_two(twos)
        return Formula(_fma(growth, scale, scale - 1.0), ~(x > (self.bias - 1) * math.log(2)))

    def tanh(self, x: Node) -> Formula:
        shrunk = self.expm1(-2.0 * abs(x)).value
        return Formula(apply("copysign", shrunk / (shrunk + 2.0), x))

    def log(self, x: Node) -> Formula:
        large, small = self._logarithm(x)
        return Formula(where(x > 0.0, large + small, math.nan), ~self._is_extreme(x))

    def log10(self, x: Node) -> Formula:
        natural = self.log(x)
        return Formula(natural.value * (1 / math.log(10)), natural.valid)

    def hypot(self, x: Node, y: Node) -> Formula:
        square = _fma(x, x, y * y)
        in_range = (square > float(self.info.tiny) / self.epsilon) & (square < math.inf)
        return Formula(apply("sqrt", square), in_range | apply("equal", abs(x) + abs(y), 0.0))

    def log1p(self, x: Node) -> Formula:
        total = 1.0 + x
        large, small = self._logarithm(total)
        value = large + (small + (x - (total - 1.0)) / total)
        return Formula(where(total > 0.0, value, math.nan), ~self._is_extreme(total))

    def pow(self, x: Node, y: Node) -> Formula:
        large, small = self._logarithm(x)
        logarithm = large + small
        product = y * logarithm
        lost = _fma(y, small - (logarithm - large), _fma(y, logarithm, -product))
        value = self.exp(product, where(abs(product) < 1e3, lost, 0.0)).value
        fractional = abs(y - apply("rint", y)) > 0.0
        valid = ~self._is_extreme(x) & (abs(y) < 2.0**20) & ((x > 0.0) | fractional)
        return Formula(where(x > 0.0, value, math.nan), valid)

    def rough_log(self, x: Node) -> Formula:
        twos, rest = self._split(x)
        series = tuple(Fraction((-1) ** k, k + 1) for k in range(24))
        ratio = self._polynomial(_economised(series, -0.3, 0.42, 1e-6), rest)
        return Formula(_fma(twos, math.log(2), rest * ratio))

    def _signed_sine(self, x: Node, angle: Node, rounded_turns: Node) -> Formula:
        series = tuple(Fraction((-1) ** k, math.factorial(2 * k + 1)) for k in range(1, 14))
        square = angle * angle
        tail = self._polynomial(_economised(series, 0.0, 2.48, self.epsilon / 16), square)
        sine = _fma(angle * square, tail, angle)
        value = _on_bits(f"{{0}} ^ ({{1}} << {self.info.bits - 1})", sine, rounded_turns)
        # Beyond this, the number of half turns is too coarse to land in the interval.
        return Formula(value, ~(abs(x) > 2.0 ** (self.info.nmant - 10)))

    def _sine_of_quarters(self, quarters: Node) -> Node:
        """sin(q pi / 2) = q (1 + d R(d)) with d = q^2 - 1, which is exact at the crests."""
        below = _fma(quarters, quarters, -1.0)
        tail = _economised(_crest_series(), -1.0, 0.0, self.epsilon / 4)
        return _fma(quarters * below, self._polynomial(tail, below), quarters)

    def _exponential(self, x: Node, small_part: Node | None = None) -> tuple[Node, Node]:
        """k and g with exp(x) = 2^k (1 + g)."""
        limit = (self.bias + self.info.nmant + 8) * math.log(2)
        x = apply("larger", -limit, apply("smaller", limit, x))
        twos = _fma(x, 1 / math.log(2), self.rounder) - self.rounder
        rest = self._less_multiple(x, twos, _LN2)
        rest = rest if small_part is None else rest + small_part
        series = tuple(Fraction(1, math.factorial(k)) for k in range(2, 18))
        tail = self._polynomial(_economised(series, -0.35, 0.35, self.epsilon), rest)
        return twos, _fma(rest * rest, tail, rest)

    def _logarithm(self, x: Node) -> tuple[Node, Node]:
        """A sum that is log(x) to more than working precision, from the series of atanh."""
        twos, rest = self._split(x)
        ratio = rest / (2.0 + rest)
        square = ratio * ratio
        series = tuple(Fraction(2, 2 * k + 1) for k in range(1, 14))
        tail = self._polynomial(_economised(series, 0.0, 0.03, self.epsilon), square)
        # Short enough that its product with any exponent is exact.
        coarse = round(_LN2 * 2**12) / 2**12
        large = _fma(twos, coarse, rest)
        lost = _fma(twos, coarse, -large) + rest
        curve = ratio * _fma(square, tail, -rest)
        return large, _fma(twos, float(_LN2 - Fraction(coarse)), curve) + lost

    def _split(self, x: Node) -> tuple[Node, Node]:
        """k and r with x = 2^k (1 + r), and 1 + r within a factor of sqrt(2) of 1."""
        digits, root = self.info.nmant, constant(math.sqrt(0.5))
        moved = _on_bits("{0} + {1} - {2}", x, constant(1.0), root)
        exponent = _on_bits(f"({{0}} >> {digits}) | {{1}}", moved, constant(2.0**digits))
        mantissa = _on_bits(f"({{0}} & {2**digits - 1}) + {{1}}", moved, root)
        return exponent - (2.0**digits + self.bias), mantissa - 1.0

    def _is_extreme(self, x: Node) -> Node:
        return (abs(x) < float(self.info.smallest_normal)) | (abs(x) > float(self.info.max))

    def _power_of_two(self, exponent: Node) -> Node:
        return _on_bits(f"{{0}} << {self.info.nmant}", exponent + (self.rounder + self.bias))

    def _less_multiple(self, x: Node, count: Node, unit: Fraction) -> Node:
        """x - count * unit, with the unit in twice the working precision."""
        leading = float(self.layout.real.type(unit))
        return _fma(count, -float(unit - Fraction(leading)), _fma(count, -leading, x))

    def _polynomial(self, coefficients: Sequence[float], x: Node) -> Node:
        if self.layout.cuda:
            return _horner(coefficients, x)
        # A CPU waits for each step of Horner's rule, so give it two to work on.
        square = x * x
        return _fma(_horner(coefficients[1::2], square), x, _horner(coefficients[::2], square))


def _horner(coefficients: Sequence[float], x: Node) -> Node:
    total = constant(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = _fma(total, x, coefficient)
    return total
