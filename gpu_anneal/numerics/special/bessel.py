"""The Bessel functions J and Y of known orders, and their spherical forms.

A low order has Chebyshev series of its own: of the power series near 0, and of the amplitudes of
the two waves far from it. Other orders follow from a neighbouring pair by recurrence. Formulas are
numbered as in the NIST Digital Library of Mathematical Functions.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from decimal import Context, Decimal, localcontext
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import special

from gpu_anneal.graph.loops import scan
from gpu_anneal.graph.node import Node, apply, broadcast, constant, data, equal, where
from gpu_anneal.graph.operations import Op

from .polynomials import ChebyshevSeries, horner
from .slopes import WithSlopes, special_function

BesselKind = Literal["J", "Y"]

HIGHEST_ORDER = 10_000
_HIGHEST_FITTED_ORDER = 8
# The power series reaches this far, or just beyond the order.
_LEAST_REACH = 6.0
_SERIES_TERMS, _SERIES_DIGITS = 36, 40
# Y of a fractional order is a difference quotient, which cancels next to a whole one.
_NEAREST_TO_WHOLE = 1e-3
_LONGEST_UNROLLED = 8


class _Orders(NamedTuple):
    """Orders from 0 up that differ by whole numbers: `fraction` plus at most `most_steps`."""

    fraction: float
    most_steps: int
    is_single: bool

    @classmethod
    def of(cls, orders: np.ndarray) -> _Orders:
        sizes = abs(orders)
        return cls(float(sizes.min() % 1), int(sizes.max()), bool(np.ptp(sizes) == 0))


def obstacle(kind: BesselKind, orders: np.ndarray) -> str | None:
    """What keeps `cylindrical` from computing these orders accurately, if anything does."""
    fraction, sizes = _Orders.of(orders).fraction, abs(orders)
    if (abs(sizes % 1 - fraction) > 2 * np.spacing(sizes)).any():
        return "orders that do not differ by whole numbers"
    is_nearly_whole = 0 < min(fraction, 1 - fraction) < _NEAREST_TO_WHOLE
    if is_nearly_whole and (kind == "Y" or (orders < 0).any()):
        return "an order that is nearly whole"
    return None


def cylindrical(kind: BesselKind, orders: np.ndarray, x: Node) -> Node:
    """J or Y, for orders without an `obstacle`."""
    # A negative order mixes in the other kind (10.4.7 and 10.4.8).
    degrees = 180 * np.maximum(-orders, 0)
    own, other = special.cosdg(degrees), special.sindg(degrees) * (-1 if kind == "J" else 1)
    terms = []
    for each, factors in (kind, own), ("Y" if kind == "J" else "J", other):
        if factors.any():
            value = _cylindrical(_node(abs(orders) // 1), x, kind=each, orders=_Orders.of(orders))
            terms.append(where(equal(_node(factors), 0.0), 0.0, _node(factors) * value))
    return sum(terms[1:], terms[0])


def spherical(kind: BesselKind, orders: np.ndarray, x: Node) -> Node:
    """The spherical Bessel function j or y, for whole orders from 0 up."""
    return _spherical(_node(orders), x, kind=kind, orders=_Orders.of(orders + 0.5))


def _node(values: np.ndarray) -> Node:
    return data(values) if values.shape else constant(values)


@special_function
def _cylindrical(steps: Node, x: Node, *, kind: BesselKind, orders: _Orders) -> WithSlopes:
    order = steps + orders.fraction
    value, above = _PAIRS[kind](orders, steps, abs(x))
    slope = where(equal(x, 0.0), where(equal(order, 1.0), 0.5, 0.0), order / abs(x) * value - above)
    mirror = parity(steps) if kind == "J" and not orders.fraction else constant(math.nan)
    return where(x < 0.0, mirror * value, value), (
        constant(0.0),
        where(x < 0.0, -mirror, 1.0) * slope,
    )


@special_function
def _spherical(steps: Node, x: Node, *, kind: BesselKind, orders: _Orders) -> WithSlopes:
    factor = math.sqrt(math.pi / 2) / apply(Op.SQRT, abs(x))
    value, above = (factor * each for each in _PAIRS[kind](orders, steps, abs(x)))
    slope = steps / abs(x) * value - above
    if kind == "J":
        value = where(equal(x, 0.0), where(equal(steps, 0.0), 1.0, 0.0), value)
        slope = where(equal(x, 0.0), where(equal(steps, 1.0), 1 / 3, 0.0), slope)
    mirror = parity(steps if kind == "J" else steps + 1.0)
    value = where(equal(abs(x), math.inf), 0.0, where(x < 0.0, mirror, 1.0) * value)
    return value, (constant(0.0), where(x < 0.0, -mirror, 1.0) * slope)


def parity(whole: Node) -> Node:
    """-1 to the power of a whole number."""
    return where(equal(0.5 * whole, apply(Op.FLOOR, 0.5 * whole)), 1.0, -1.0)


# Recurrences. Each gives the functions of order `fraction + steps` and of the next, for x >= 0.


def _pair_of_first_kind(orders: _Orders, steps: Node, x: Node) -> list[Node]:
    """J climbs to the last order below x, beyond which only its ratios are stable, going down."""
    fraction, count = orders.fraction, orders.most_steps
    if orders.is_single and count <= _HIGHEST_FITTED_ORDER:
        return [_first_kind(fraction + count + k, x) for k in (0, 1)]
    order, inverse = steps + fraction, 2.0 / x

    def ratio_below(ratio: Node, of_order: Node) -> Node:
        """The ratio of J at an order to J at the one before, from the next ratio (10.10.1)."""
        return x / (2.0 * of_order - x * ratio)

    def step(k: Node, lower: Node, upper: Node, ratio: Node, product: Node) -> list[Node]:
        climbs, falling = (k <= steps) & (k + fraction <= x), order + (1.0 - k)
        ratio = ratio_below(ratio, falling)
        return [
            where(climbs, upper, lower),
            where(climbs, (k + fraction) * inverse * upper - lower, upper),
            ratio,
            where((k <= steps) & (falling > x), product * ratio, product),
        ]

    # Enough to forget the start even at the turning point, where x is the order.
    lead = 6 + math.ceil(8 * math.cbrt(count))
    zeros = broadcast(constant(0.0), np.broadcast_shapes(steps.shape, x.shape))
    (top,) = _repeated(lambda k, ratio: [ratio_below(ratio, order + (lead + 1 - k))], [zeros], lead)
    start = [zeros + _first_kind(fraction + k, x) for k in (0, 1)]
    lower, upper, _, product = _repeated(step, [*start, top, zeros + 1.0], count)
    return [lower * product, where(order > x, lower * product * top, upper)]


def _pair_of_second_kind(orders: _Orders, steps: Node, x: Node) -> list[Node]:
    """Y grows with its order, so its recurrence is stable (10.6.1)."""
    inverse = 2.0 / x

    def step(k: Node, lower: Node, upper: Node) -> list[Node]:
        following = (k + orders.fraction) * inverse * upper - lower
        following = where(equal(upper, -math.inf), upper, following)
        return [where(k <= steps, upper, lower), where(k <= steps, following, upper)]

    shape = np.broadcast_shapes(steps.shape, x.shape)
    start = [broadcast(_second_kind(orders.fraction + k, x), shape) for k in (0, 1)]
    return _repeated(step, start, orders.most_steps)


_PAIRS = {"J": _pair_of_first_kind, "Y": _pair_of_second_kind}


def _repeated(step: Callable[..., list[Node]], carries: list[Node], count: int) -> list[Node]:
    """The carries after `step(k, *carries)` for k from 1 to `count`."""
    if count > _LONGEST_UNROLLED:
        numbers = data(np.arange(1, count + 1))
        return scan(lambda old, row: (step(*row, *old), []), carries, [numbers], count)[0]
    for k in range(1, count + 1):
        carries = step(constant(k), *carries)
    return carries


# Single low orders.


def _reach(order: float) -> float:
    return max(_LEAST_REACH, order + 1)


def _first_kind(order: float, x: Node) -> Node:
    return where(x < _reach(order), _first_kind_near(order, x), _waves(order, x)[0])


def _first_kind_near(order: float, x: Node) -> Node:
    u = x * x * _reach(order) ** -2
    return (0.5 * x) ** order * (1 / math.gamma(order + 1)) * (1.0 + u * _series_tail(order)(u))


def _second_kind(order: float, x: Node) -> Node:
    if order % 1:
        cosine, sine = float(special.cosdg(180 * order)), float(special.sindg(180 * order))
        near = cosine / sine * _first_kind_near(order, x) - _first_kind_near(-order, x) / sine
    else:
        smooth = _smooth_part(order)(x * x * _LEAST_REACH**-2) * x**-order
        near = 2 / math.pi * apply(Op.LOG, x) * _first_kind_near(order, x) + smooth
    return where(equal(x, 0.0), -math.inf, where(x < _LEAST_REACH, near, _waves(order, x)[1]))


def _waves(order: float, x: Node) -> tuple[Node, Node]:
    """J and Y beyond the reach of the power series (10.17.3 and 10.17.4)."""
    inverse = _reach(order) / x
    even, odd = (series(inverse * inverse) for series in _amplitudes(order))
    odd, size = odd * inverse, apply(Op.SQRT, inverse * (2 / math.pi / _reach(order)))
    # Subtracting the phase from a large x would round it away.
    phase = 90 * order + 45
    cosine, sine = float(special.cosdg(phase)), float(special.sindg(phase))
    real, imag = size * (cosine * even + sine * odd), size * (cosine * odd - sine * even)
    along, across = apply(Op.COS, x), apply(Op.SIN, x)
    return real * along - imag * across, real * across + imag * along


@lru_cache(maxsize=256)
def _series_tail(order: float) -> ChebyshevSeries:
    """The power series of J (10.2.2) in u = (x / reach)^2, after its first term and over u."""

    def sample(points: np.ndarray) -> list[float]:
        # The terms cancel, so they are added with more digits.
        with localcontext(Context(prec=_SERIES_DIGITS)):
            terms, ratio = [Decimal(1)], -(Decimal(_reach(order)) ** 2) / 4
            for k in range(1, _SERIES_TERMS):
                terms.append(terms[-1] * ratio / (k * (k + Decimal(order))))
            return [float(horner(terms[1:], Decimal(u))) for u in points]

    return ChebyshevSeries.fit(sample)


@lru_cache(maxsize=2)
def _smooth_part(order: float) -> ChebyshevSeries:
    """Y of order 0 or 1 without its logarithm and its pole (10.8.1), in u = (x / reach)^2."""

    def sample(u: np.ndarray) -> np.ndarray:
        x = _LEAST_REACH * np.sqrt(u)
        return x**order * (special.yv(order, x) - 2 / np.pi * np.log(x) * special.jv(order, x))

    return ChebyshevSeries.fit(sample)


@lru_cache(maxsize=256)
def _amplitudes(order: float) -> tuple[ChebyshevSeries, ChebyshevSeries]:
    """Hankel's P, and his Q times x / reach, in u = (reach / x)^2."""
    phase = special.cosdg(90 * order + 45) + 1j * special.sindg(90 * order + 45)

    def both(u: np.ndarray) -> Any:
        x = _reach(order) / np.sqrt(u)
        return special.hankel1e(order, x) * phase * np.sqrt(np.pi / 2 * x)

    return (
        ChebyshevSeries.fit(lambda u: both(u).real),
        # The division amplifies the rounding of the samples.
        ChebyshevSeries.fit(lambda u: both(u).imag / np.sqrt(u), scale=4.0),
    )
