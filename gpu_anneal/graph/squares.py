"""Finds the residuals of a graph that is a sum of squares, and builds its normal equations.

The graph may also put the squares through a robust loss, or their sum through a root or a
logarithm. Each square then has a weight: the derivative of the value by it. See Nocedal and Wright,
"Numerical optimization" (2006), section 10.3, and for the weights Holland and Welsch, "Robust
regression using iteratively reweighted least-squares" (1977).
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .activity import walk_varied
from .gradient import gradient
from .interpreter import evaluate
from .jacobian import sparse_jacobians
from .node import Node, broadcast, constant, depending_on, in_order, substitute, symbol
from .operations import Op
from .rewriting import rewrite
from .shapes import stack

# Between the squares and the value, these may have any operands...
_LINEAR = (Op.ADD, Op.SUBTRACT, Op.NEGATIVE, Op.GATHER, Op.CONCATENATE, Op.WHERE)
# ...and these only one that varies.
_MONOTONE = (Op.MULTIPLY, Op.DIVIDE, Op.LOG, Op.LOG1P, Op.ARCTAN, Op.SQRT, Op.MAXIMUM, Op.MINIMUM)
# A residual with one of these may have its minimum at a kink, where Gauss-Newton steps stall.
_KINKED = (Op.ABSOLUTE, Op.MAXIMUM, Op.MINIMUM, Op.LARGER, Op.SMALLER, Op.WHERE, Op.COPYSIGN)
# A weight has a pole if it grows by this factor when its square falls from 1 to nearly 0.
_NEARLY_ZERO, _POLE = 1e-30, 1e12


class NormalEquations(NamedTuple):
    """The gradient of a value, and the Gauss-Newton estimate of its Hessian.

    `hessian` has the entries of the `lower_triangle`, and `residuals` counts the squares.
    `longest` is the largest array of them.
    """

    gradient: Node
    hessian: Node
    residuals: int
    longest: Node


def lower_triangle(size: int) -> list[tuple[int, int]]:
    """The rows and columns of a symmetric matrix's entries, in the order in which they are kept."""
    return [(row, column) for row in range(size) for column in range(row + 1)]


def normal_equations(
    value: Node, point: Node, is_expensive: bool = False
) -> NormalEquations | None:
    """The normal equations of `value`, or `None` unless it is made of squares of smooth residuals.

    If it `is_expensive`, they are worth having despite kinks, and despite penalties for failures.
    """
    value = _without_penalties(value, point) if is_expensive else value
    squares = _squares(value, point)
    if not squares or (weights := _weights(value, squares, point)) is None:
        return None
    terms = [
        (weight, residual)
        for square, weight in zip(squares, weights, strict=True)
        for residual in _residuals(square)
    ]
    residuals = [residual for _, residual in terms]
    if not is_expensive and _has_kinks(residuals, point):
        return None
    size = point.size
    slopes, curvatures = [constant(0.0)] * size, dict.fromkeys(lower_triangle(size), constant(0.0))
    for (weight, residual), columns in zip(terms, sparse_jacobians(residuals, point), strict=True):
        for row, left in enumerate(columns):
            if left is None:
                continue
            weighted = weight * left
            slopes[row] += (weighted * residual).sum()
            for column, right in enumerate(columns[: row + 1]):
                if right is not None:
                    curvatures[row, column] += (weighted * right).sum()
    count = sum(residual.size for residual in residuals)
    hessian, longest = stack(list(curvatures.values())), max(residuals, key=lambda each: each.size)
    return NormalEquations(2.0 * stack(slopes), 2.0 * hessian, count, longest)


def _without_penalties(value: Node, point: Node) -> Node:
    """The last arm that varies in `where(failed, penalty, value)`, for any nesting of those."""
    varying = depending_on([point], in_order([value]))
    while value.op is Op.WHERE and len(arms := varying.intersection(value.sources[1:])) == 1:
        (value,) = arms
    return value


def _squares(value: Node, point: Node) -> list[Node]:
    """The squares through which alone `value` depends on `point`; none if there are other ways."""
    varying = depending_on([point], in_order([value]))
    squares: dict[Node, None] = {}
    waiting, seen = [value], {value}
    while waiting:
        node = waiting.pop()
        operands = [source for source in node.sources if source in varying]
        if node.op is Op.WHERE:
            operands = [source for source in node.sources[1:] if source in varying]
        if _is_square(node):
            squares[node] = None
        elif _passes_on(node, operands):
            waiting += [source for source in operands if source not in seen]
            seen.update(operands)
        else:
            return []
    return list(squares)


def _is_square(node: Node) -> bool:
    """Whether a node squares a residual, and not a norm, which is made of squares itself."""
    is_product = node.op is Op.MULTIPLY and node.sources[0] is node.sources[1]
    return is_product and not _is_norm(node.sources[0])


def _is_norm(node: Node) -> bool:
    return node.op is Op.SQRT and not node.shape


def _passes_on(node: Node, operands: list[Node]) -> bool:
    """Whether a node may stand between the squares and the value, given the operands that vary."""
    if node.op is Op.REDUCE:
        return node.arg[0] is Op.ADD
    if node.op is Op.MULTIPLY and node.sources[0] is node.sources[1]:
        return True
    if node.op is Op.DIVIDE and node.sources[1] in operands:
        return False
    return node.op in _LINEAR or (node.op in _MONOTONE and len(operands) == 1)


def _weights(value: Node, squares: list[Node], point: Node) -> list[Node] | None:
    """The derivative of `value` by each square, unless it is negative or has a pole at 0."""
    stand_ins = {square: symbol(square.shape) for square in squares}
    (outer,) = rewrite(substitute([value], stand_ins), _without_error)
    weights = [gradient(outer, stand_in) for stand_in in stand_ins.values()]
    # A branch on the point, as to a penalty, makes an edge that the normal equations do not see.
    if point in (nodes := set(in_order(weights))):
        return None
    # All squares are 1, but for one that is also tried as nearly 0.
    inputs = {stand_in: np.ones((*stand_in.shape, 2)) for stand_in in stand_ins.values()}
    max(inputs.values(), key=np.size).reshape(-1, 2)[0, 1] = _NEARLY_ZERO
    needed = {node: values for node, values in inputs.items() if node in nodes}
    found = np.concatenate([each.reshape(-1, each.shape[-1]) for each in evaluate(weights, needed)])
    if not (found.min() >= 0 and found[:, -1].max() < _POLE * found[:, 0].max()):
        return None
    return substitute(weights, {stand_in: square for square, stand_in in stand_ins.items()})


def _without_error(node: Node) -> Node:
    """A value without the test that makes it NaN after an error, as for a singular matrix."""
    while node.op is Op.WHERE and node.sources[1] is constant(math.nan):
        node = broadcast(node.sources[2], node.shape)
    return node


def _residuals(square: Node) -> tuple[Node, ...]:
    """What a node is the square of: a real number, or the two parts of a complex one."""
    root = square.sources[0]
    if root.op is Op.ABSOLUTE:
        return root.sources
    return root.sources if root.op is Op.HYPOT else (root,)


def _has_kinks(residuals: list[Node], point: Node) -> bool:
    for node, varying in walk_varied(residuals, [point]):
        is_extreme = node.op is Op.REDUCE and node.arg[0] in _KINKED
        # A choice by the data alone, as between two branches of a curve, makes no kink.
        cause = node.sources[0] if node.op is Op.WHERE else node
        if (is_extreme or node.op in _KINKED) and cause in varying:
            return True
    return False
