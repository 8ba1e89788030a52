"""The standard normal distribution."""

from __future__ import annotations

import math

from gpu_anneal.graph.node import Node, apply, where
from gpu_anneal.graph.operations import Op

from .polynomials import horner

# Below this the distribution nears underflow, and its asymptotic series is exact to rounding.
_FAR_TAIL = -30.0
_TAIL_SERIES = (-1.0, 3.0, -15.0, 105.0, -945.0, 10395.0)
_HALLEY_STEPS = 3


def normal_cdf(a: Node) -> Node:
    """The distribution function of the standard normal distribution."""
    return 0.5 * apply(Op.ERFC, a * -math.sqrt(0.5))


def log_normal_cdf(a: Node) -> Node:
    """The logarithm of `normal_cdf`, accurate in both tails (Abramowitz and Stegun 26.2.12)."""
    w = 1.0 / (a * a)
    series = w * horner(_TAIL_SERIES, w)
    tail = apply(Op.LOG1P, series) - 0.5 * a * a - apply(Op.LOG, a * -math.sqrt(2 * math.pi))
    upper = apply(Op.LOG1P, -normal_cdf(-a))
    return where(a < _FAR_TAIL, tail, where(a > 0.0, upper, apply(Op.LOG, normal_cdf(a))))


def normal_quantile(p: Node) -> Node:
    """The inverse of `normal_cdf`.

    Halley's method refines a start that is within 0.003 (Abramowitz and Stegun 26.2.22).
    """
    tail = where(p < 0.5, p, 1.0 - p)
    t = apply(Op.SQRT, -2.0 * apply(Op.LOG, tail))
    z = (2.30753 + 0.27061 * t) / (1.0 + t * (0.99229 + 0.04481 * t)) - t
    for _ in range(_HALLEY_STEPS):
        step = (normal_cdf(z) - tail) / apply(Op.EXP, -0.5 * z * z) * math.sqrt(2 * math.pi)
        z = z - step / (1.0 + 0.5 * z * step)
    z = where(apply(Op.EQUAL, tail, 0.0), -math.inf, z)
    return where(p < 0.5, z, -z)
