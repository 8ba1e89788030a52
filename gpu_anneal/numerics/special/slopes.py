"""Giving a special function its derivatives in closed form.

That costs less than differentiating its formulas, and hides their cases, which a search would
otherwise take for kinks.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from enum import Enum, auto
from functools import lru_cache, wraps

from gpu_anneal.graph.jacobian import derivative
from gpu_anneal.graph.loops import subroutine
from gpu_anneal.graph.node import (
    Node,
    Shape,
    differentiated_as,
    frozen,
    in_order,
    substitute,
    symbol,
    where,
)
from gpu_anneal.graph.operations import Op
from gpu_anneal.numerics.complex_numbers import Complex


class Slope(Enum):
    """What a formula gives in place of a derivative that has no closed form."""

    AUTOMATIC = auto()  # by forward mode through the formula
    ZERO = auto()


# A value, and its derivative by each operand.
WithSlopes = tuple[Node, Sequence[Node | Slope]]


def special_function(formula: Callable[..., WithSlopes]) -> Callable[..., Node]:
    """Turn an elementwise formula, which gives a value and its slopes, into a function of nodes.

    Its keyword arguments are settings, which must be hashable. Calls with equal shapes and settings
    share their data and the bodies of their loops, so that a Python loop over them can be rolled.
    """

    @lru_cache(maxsize=64)
    def template(*shapes: Shape, **settings: Hashable) -> tuple[list[Node], Node, dict[int, Node]]:
        symbols = [symbol(shape) for shape in shapes]
        value, slopes = formula(*symbols, **settings)
        found = {
            k: slope if isinstance(slope, Node) else derivative(value, symbols[k])
            for k, slope in enumerate(slopes)
            if slope is not Slope.ZERO
        }
        value, *shared = _as_one_loop([value, *found.values()], symbols)
        return symbols, value, dict(zip(found, shared, strict=True))

    @wraps(formula)
    def function(*operands: Node, **settings: Hashable) -> Node:
        symbols, value, slopes = template(*(each.shape for each in operands), **settings)
        varying = [k for k in slopes if operands[k].op not in (Op.CONSTANT, Op.DATA)]
        roots = [value, *(slopes[k] for k in varying)]
        value, *found = substitute(roots, dict(zip(symbols, operands, strict=True)))
        return _with_slopes(value, found, [operands[k] for k in varying])

    return function


def _as_one_loop(results: list[Node], symbols: list[Node]) -> list[Node]:
    """A graph that has loops as a `subroutine`, as the code between them could not be shared."""
    if not any(node.op is Op.LOOP for node in in_order(results)):
        return results
    return subroutine(
        lambda *rows: substitute(results, dict(zip(symbols, rows, strict=True))), *symbols
    )


def holomorphic(value: Complex, slope: Complex, z: Complex) -> Complex:
    """`value` as a function of `z`, with the complex derivative `slope`."""
    return Complex(
        _with_slopes(value.real, [slope.real, -slope.imag], list(z)),
        _with_slopes(value.imag, [slope.imag, slope.real], list(z)),
    )


def _with_slopes(value: Node, slopes: Sequence[Node], operands: Sequence[Node]) -> Node:
    """`value` with these derivatives. As for `sqrt`, they are 0 at a cusp, and at infinity."""
    pairs = zip(slopes, operands, strict=True)
    terms = (frozen(_if_finite(slope)) * _if_finite(operand) for slope, operand in pairs)
    return differentiated_as(value, sum(terms))


def _if_finite(node: Node) -> Node:
    return where(frozen(abs(node)) < math.inf, node, 0.0)
