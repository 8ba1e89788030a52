"""The exponential of a matrix: a Taylor series, with scaling and squaring.

See Moler and Van Loan, "Nineteen dubious ways to compute the exponential of a matrix" (1978).

The terms of the series and the squarings are steps of one loop, so the code has only one product.
The result is kept as a diagonal of `ones` plus an `excess`. A diagonal element keeps its 1 apart
until it has decayed, so rounding loses neither a slow rate beside a fast one nor a tiny element.
"""

from __future__ import annotations

import math
from typing import Any

from gpu_anneal.graph.loops import scan, while_loop
from gpu_anneal.graph.node import Node, apply, constant, frozen, reduce, where
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.shapes import full

from .records import flattened, rebuilt
from .routines import routine
from .tensors import Tensor, choose, identity

# Up to this norm, the terms beyond this degree are below rounding.
_LARGEST_NORM, _DEGREE = 0.125, 10
# Enough for a norm of 4e15, and few enough for a gradient to keep them on a tape.
_MOST_STEPS = 64
_TYPICAL_SQUARINGS = 4
# One more squaring brings a diagonal element with this excess over 1 to a half.
_DECAYED = -0.3
# A product this small is little code, and a loop of fixed length has a faster gradient.
_LARGEST_WITH_TWO_LOOPS = 3


@routine
def exponential(matrix: Tensor) -> Tensor:
    """The exponential of each matrix."""
    norm = frozen(matrix.magnitude()).sum(-1).max(-1)[..., None, None]
    needed = apply(Op.CEIL, apply(Op.LOG2, norm / _LARGEST_NORM))
    squarings = where(norm < math.inf, apply(Op.MAXIMUM, needed, 0.0), math.nan)
    scaled, unit = matrix * 0.5**squarings, identity(matrix.shape[-1])
    # The degree counts down through Horner's scheme, and from 0 on through the squarings.
    start: list[Any] = [
        scaled * (1 / _DEGREE),
        full(matrix.shape[:-1], 1.0),
        constant(_DEGREE - 1),
    ]

    def step(carries: list[Node]) -> list[Node]:
        excess, ones, degree = rebuilt(start, carries)
        is_series = degree > 0.0
        left = choose(is_series, scaled * (1.0 / apply(Op.LARGER, degree, 1.0)), excess)
        decayed = where(frozen(excess.diagonal().real) < _DECAYED, ones, 0.0)
        weights = ones[..., None, :] + where(is_series, 0.0, ones)[..., None]
        updated = left @ excess + left * weights + unit * decayed[..., None]
        if squarings.size > 1:
            is_due = degree > -squarings
            updated, decayed = choose(is_due, updated, excess), where(is_due[..., 0], decayed, 0.0)
        return flattened([updated, ones - decayed, degree - 1.0])

    def proceeds(carries: list[Node]) -> Node:
        return reduce(Op.LOGICAL_OR, carries[-1] > -squarings)

    carries = flattened(start)
    if matrix.shape[-1] <= _LARGEST_WITH_TWO_LOOPS:
        carries, _ = scan(lambda carries, _: (step(carries), []), carries, [], _DEGREE - 1)
    finals = while_loop(proceeds, step, carries, _MOST_STEPS, typical=_DEGREE + _TYPICAL_SQUARINGS)
    excess, ones, _ = rebuilt(start, finals)
    return excess + unit * ones[..., None]
