"""Special functions that the C library lacks, as formulas over nodes."""

from __future__ import annotations

import math

from gpu_anneal.graph.node import Node, apply, where
from gpu_anneal.graph.operations import Op

# Bessel's integral by the midpoint rule below this argument, and Hankel's expansion above it.
# Both are then good to rounding (Abramowitz and Stegun 9.1.21 and 9.2.5).
_BESSEL_SWITCH = 20.0
_BESSEL_POINTS = 14
_HANKEL_TERMS = 18


def normal_cdf(a: Node) -> Node:
    """The distribution function of the standard normal distribution."""
    return 0.5 * apply(Op.ERFC, a * -math.sqrt(0.5))


def log_normal_cdf(a: Node) -> Node:
    """The logarithm of `normal_cdf`, accurate in both tails."""
    # Far in the tail the distribution underflows, and its asymptotic series is exact.
    w = 1.0 / (a * a)
    series = w * (-1.0 + w * (3.0 + w * (-15.0 + w * (105.0 + w * (-945.0 + w * 10395.0)))))
    tail = apply(Op.LOG1P, series) - 0.5 * a * a - apply(Op.LOG, a * -math.sqrt(2 * math.pi))
    upper = apply(Op.LOG1P, -normal_cdf(-a))
    return where(a < -30.0, tail, where(a > 0.0, upper, apply(Op.LOG, normal_cdf(a))))


def normal_quantile(p: Node) -> Node:
    """The inverse of `normal_cdf`.

    Halley's method refines a start that is within 0.003 (Abramowitz and Stegun 26.2.22).
    """
    tail = where(p < 0.5, p, 1.0 - p)
    t = apply(Op.SQRT, -2.0 * apply(Op.LOG, tail))
    z = (2.30753 + 0.27061 * t) / (1.0 + t * (0.99229 + 0.04481 * t)) - t
    for _ in range(3):
        step = (normal_cdf(z) - tail) / apply(Op.EXP, -0.5 * z * z) * math.sqrt(2 * math.pi)
        z = z - step / (1.0 + 0.5 * z * step)
    z = where(apply(Op.EQUAL, tail, 0.0), -math.inf, z)
    return where(p < 0.5, z, -z)


def bessel(order: int, a: Node) -> Node:
    """The Bessel function of the first kind, of order 0 or 1."""
    size = abs(a)
    far = _hankel(order, size) * (apply(Op.COPYSIGN, 1.0, a) if order else 1.0)
    sines = [math.sin((k + 0.5) * math.pi / 2 / _BESSEL_POINTS) for k in range(_BESSEL_POINTS)]
    terms = (s * apply(Op.SIN, a * s) if order else apply(Op.COS, a * s) for s in sines)
    return where(size < _BESSEL_SWITCH, sum(terms) / _BESSEL_POINTS, far)


def _hankel(order: int, a: Node) -> Node:
    """Hankel's asymptotic expansion of `bessel`, for large arguments."""
    terms = [a**0.0]
    for k in range(1, _HANKEL_TERMS):
        factor = (4 * order**2 - (2 * k - 1) ** 2) / (8 * k)
        terms.append(terms[-1] * (1.0 / a) * (factor if k % 2 else -factor))
    phase = a - (order / 2 + 0.25) * math.pi
    wave = sum(terms[::2]) * apply(Op.COS, phase) - sum(terms[1::2]) * apply(Op.SIN, phase)
    return wave * apply(Op.SQRT, 2 / math.pi / a)
