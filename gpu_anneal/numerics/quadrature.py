"""Adaptive quadrature, by the Gauss-Kronrod rule of 21 points and bisection.

The rule and its error estimate are those of Piessens and others, "QUADPACK" (1983). Its list of
panels would cost each chain much memory, so the panels are finished from left to right instead.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from gpu_anneal.graph.loops import scan
from gpu_anneal.graph.node import Node, apply, constant, data, equal, exp, frozen, where
from gpu_anneal.graph.operations import Op

from .records import iterate, select

Integrand = Callable[[Node], Node]

# The most panels of one integral, those that were split included.
MOST_PANELS = 1_000
_GAUSS_POINTS = 10
# QUADPACK's constants, which turn the difference of the two rules into an estimate of the error.
_ERROR_FACTOR, _ERROR_POWER = 200.0, 1.5
# Each of several panels may have this share of the error that the whole may have.
_SHARE_OF_ERROR = 1 / 2
# A panel is not split once its width or its error is this small beside its ends or its sum.
_NARROWEST, _ROUNDING = 1000 * sys.float_info.epsilon, 50 * sys.float_info.epsilon
# Nor is one at a pole at an end of the range, once it is this narrow: rounding would blur the pole.
_NARROWEST_AT_POLE = 1e-9
# The numbers of two of the rule's points that give the power of a pole, and of their mirror images.
_PROBES, _MIRRORED_PROBES = (4, 9), (5, 0)


class Integral(NamedTuple):
    """The value of an integral, an estimate of its error, and whether it took too many panels."""

    value: Node
    error: Node
    has_failed: Node


class _Sweep(NamedTuple):
    """The next panel, in shares of the whole range, and the sums over those to its left."""

    left: Node
    width: Node
    value: Node
    error: Node


@cache
def _rule() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The points in (0, 1), and the weights of the Kronrod rule and of the Gauss rule within it.

    The added points are the zeros of a Stieltjes polynomial, whose product with the Legendre
    polynomial is orthogonal to all of lower degree.
    """
    count = _GAUSS_POINTS
    gauss, gauss_weights = legendre.leggauss(count)
    exact, exact_weights = legendre.leggauss(2 * count + 2)
    basis = legendre.legvander(exact, count + 1)
    products = (basis[:, :-1].T * exact_weights * basis[:, count]) @ basis
    stieltjes = np.append(np.linalg.solve(products[:, :-1], -products[:, -1]), 1.0)
    added = legendre.legroots(stieltjes)
    added -= legendre.legval(added, stieltjes) / legendre.legval(added, legendre.legder(stieltjes))
    points = np.concatenate([gauss, added])
    weights = np.linalg.solve(legendre.legvander(points, 2 * count).T, np.eye(len(points))[0])
    return (points + 1) / 2, weights, np.pad(gauss_weights / 2, (0, len(added)))


def integral(
    integrand: Integrand, low: Node, high: Node, absolute: Node, relative: Node
) -> Integral:
    """The integral between finite limits, with an error below `absolute` or `relative` to it."""
    points, kronrod, gauss = map(data, _rule())
    span = high - low

    def advance(sweep: _Sweep) -> _Sweep:
        start, size = low + sweep.left * span, sweep.width * span
        _, (values,) = scan(
            lambda _, rows: ([], [integrand(start + rows[0] * size)]), [], [points], points.size
        )
        mean = values @ kronrod
        deviation = abs(values - mean) @ kronrod
        ratio = _ERROR_FACTOR * abs(mean - values @ gauss) / deviation
        error = frozen(abs(size) * deviation * apply(Op.SMALLER, ratio**_ERROR_POWER, 1.0))
        is_first, is_last = equal(sweep.left, 0.0), equal(sweep.left + sweep.width, 1.0)
        power, mean_of_power = _pole(values, is_first)
        is_pole = (is_first ^ is_last) & (power > 0.0) & (power < 1.0)
        is_pole &= abs(size) < _NARROWEST_AT_POLE * abs(start)
        total = sweep.value + size * where(is_pole, mean_of_power, mean)

        is_whole = equal(sweep.width, 1.0)
        allowed = apply(Op.LARGER, absolute, relative * abs(total))
        allowed *= where(is_whole, where(ratio < 1.0, 1.0, 0.0), _SHARE_OF_ERROR)
        can_improve = (error > _ROUNDING * abs(total)) & (abs(size) > _NARROWEST * abs(start))
        can_improve &= (sweep.width > _NARROWEST * sweep.left) & ~is_pole
        right = sweep.left + sweep.width
        onward = _Sweep(right, _widest_panel(right, sweep.width), total, sweep.error + error)
        halved = sweep._replace(width=0.5 * sweep.width)
        return select((error > allowed) & can_improve, halved, onward)

    def proceeds(sweep: _Sweep) -> Node:
        # An empty range needs no value of the integrand, which often has none there.
        return (sweep.left < 1.0) & equal(sweep.value, sweep.value) & ~equal(span, 0.0)

    start = _Sweep(*map(constant, (0.0, 1.0, 0.0, 0.0)))
    last, _, is_capped = iterate(advance, proceeds, start, MOST_PANELS, is_limit=True)
    return Integral(last.value, last.error, is_capped)


def _pole(values: Node, is_at_left: Node) -> tuple[Node, Node]:
    """The power p if a panel's values fall as distance ** -p from an end, and their mean if so."""
    near, far = (
        where(is_at_left, values[k], values[mirrored])
        for k, mirrored in zip(_PROBES, _MIRRORED_PROBES, strict=True)
    )
    to_near, to_far = _rule()[0][list(_PROBES)].tolist()
    power = apply(Op.LOG, near / far) * (1 / math.log(to_far / to_near))
    return power, far * exp(power * math.log(to_far)) / (1.0 - power)


def _widest_panel(left: Node, width: Node) -> Node:
    """The widest panel of the bisection that begins at `left`, where one of `width` ends."""

    def is_aligned(panel: list[Node]) -> Node:
        pairs = 0.5 * left / panel[0]
        return equal(apply(Op.FLOOR, pairs), pairs)

    return iterate(lambda panel: [2.0 * panel[0]], is_aligned, [width], MOST_PANELS).state[0]


def on_half_line(integrand: Integrand, start: Node, direction: float) -> Integrand:
    """The integrand on (0, 1) that stands for one from `start` to the infinity in a direction."""

    def mapped(share: Node) -> Node:
        inverse = 1.0 / share
        return integrand(start + direction * (inverse - 1.0)) * inverse * inverse * direction

    return mapped
