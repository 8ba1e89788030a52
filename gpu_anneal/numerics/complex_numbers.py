"""Complex arithmetic on pairs of real nodes, for elementwise formulas.

Unlike those of a `Tensor`, the two parts may differ in shape, and one that is the literal `ZERO`
drops out of products. So `1j * x` costs nothing, and does not turn an infinite `x` into NaN.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from gpu_anneal.graph.node import Node, apply, constant, equal, where
from gpu_anneal.graph.operations import Op

ZERO = constant(0.0)


def product(a: Node, b: Node) -> Node:
    """`a * b`, which is left out if a factor is the literal zero."""
    return ZERO if a is ZERO or b is ZERO else a * b


@dataclass(frozen=True)
class Complex:
    """A complex value as two real nodes. The right operand of an operator may be real."""

    real: Node
    imag: Node

    def __iter__(self) -> Iterator[Node]:
        return iter((self.real, self.imag))

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imag)

    def __add__(self, other: Operand) -> Complex:
        real, imag = _as_complex(other)
        return Complex(self.real + real, self.imag + imag)

    def __sub__(self, other: Operand) -> Complex:
        real, imag = _as_complex(other)
        return Complex(self.real - real, self.imag - imag)

    def __mul__(self, other: Operand) -> Complex:
        real, imag = _as_complex(other)
        return Complex(
            product(self.real, real) - product(self.imag, imag),
            product(self.real, imag) + product(self.imag, real),
        )

    def __truediv__(self, other: Operand) -> Complex:
        divisor = _as_complex(other)
        if divisor.imag is ZERO:
            return Complex(self.real / divisor.real, self.imag / divisor.real)
        # Dividing by the modulus twice avoids its square, which overflows early.
        inverse = 1.0 / abs(divisor)
        turned = self * Complex(product(divisor.real, inverse), -(divisor.imag * inverse))
        return Complex(turned.real * inverse, turned.imag * inverse)

    def __abs__(self) -> Node:
        return apply(Op.HYPOT, self.real, self.imag)

    def times_i(self) -> Complex:
        return Complex(-self.imag, self.real)

    def exp(self) -> Complex:
        size = apply(Op.EXP, self.real)
        return Complex(size * apply(Op.COS, self.imag), size * apply(Op.SIN, self.imag))

    def log(self) -> Complex:
        return Complex(apply(Op.LOG, abs(self)), apply(Op.ARCTAN2, self.imag, self.real))

    def sqrt(self) -> Complex:
        larger = apply(Op.SQRT, 0.5 * (abs(self) + abs(self.real)))
        other = where(equal(larger, 0.0), 0.0, self.imag / (2.0 * larger))
        on_the_left = Complex(
            other * apply(Op.COPYSIGN, 1.0, self.imag), apply(Op.COPYSIGN, larger, self.imag)
        )
        return complex_where(self.real < 0.0, on_the_left, Complex(larger, other))


Operand = Complex | Node | float
ONE = Complex(constant(1.0), ZERO)


def _as_complex(value: Operand) -> Complex:
    if isinstance(value, Complex):
        return value
    return Complex(value if isinstance(value, Node) else constant(value), ZERO)


def complex_where(condition: Node, if_true: Operand, if_false: Operand) -> Complex:
    """`where` for complex values."""
    pairs = zip(_as_complex(if_true), _as_complex(if_false), strict=True)
    return Complex(*(where(condition, *pair) for pair in pairs))
