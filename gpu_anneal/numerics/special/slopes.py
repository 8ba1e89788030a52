"""Giving a special function its derivatives in closed form.

That costs less than differentiating its formulas, and hides their cases, which a search would
otherwise take for kinks.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from functools import wraps

from gpu_anneal.graph.jacobian import derivative
from gpu_anneal.graph.node import Node, differentiated_as, frozen, where
from gpu_anneal.graph.operations import Op
from gpu_anneal.numerics.complex_numbers import Complex
from gpu_anneal.numerics.routines import routine

_KNOWN = (Op.CONSTANT, Op.DATA)
# In place of a derivative with no closed form: forward mode then differentiates the formula.
AUTOMATIC = None
# A value, and its derivative by each operand.
WithSlopes = tuple[Node, Sequence[Node | None]]


def special_function(formula: Callable[..., WithSlopes]) -> Callable[..., Node]:
    """Turn an elementwise formula, which gives a value and its slopes, into a `routine`."""

    @routine
    def value_and_slopes(*symbols: Node, **settings: Hashable) -> tuple[Node, ...]:
        value, slopes = formula(*symbols, **settings)
        pairs = zip(slopes, symbols, strict=True)
        return value, *(
            derivative(value, by) if slope is AUTOMATIC else slope for slope, by in pairs
        )

    @wraps(formula)
    def function(*operands: Node, **settings: Hashable) -> Node:
        value, *slopes = value_and_slopes(*operands, **settings)
        return _with_slopes(value, slopes, operands)

    return function


def holomorphic(value: Complex, slope: Complex, z: Complex) -> Complex:
    """`value` as a function of `z`, with the complex derivative `slope`."""
    return Complex(
        _with_slopes(value.real, [slope.real, -slope.imag], list(z)),
        _with_slopes(value.imag, [slope.imag, slope.real], list(z)),
    )


def _with_slopes(value: Node, slopes: Sequence[Node], operands: Sequence[Node]) -> Node:
    """`value` with these derivatives. As for `sqrt`, they are 0 at a cusp, and at infinity."""
    pairs = zip(slopes, operands, strict=True)
    terms = (
        frozen(_if_finite(slope)) * _if_finite(operand)
        for slope, operand in pairs
        if operand.op not in _KNOWN
    )
    return differentiated_as(value, sum(terms))


def _if_finite(node: Node) -> Node:
    return where(frozen(abs(node)) < math.inf, node, 0.0)
