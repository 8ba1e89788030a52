"""The exponential integrals E1 and Ei."""

from __future__ import annotations

import math
from functools import cache

import numpy as np
from scipy import special

from gpu_anneal.graph.node import Node, apply, constant, exp, where
from gpu_anneal.graph.operations import Op

from .incomplete import gamma_integral, gamma_series
from .polynomials import ChebyshevSeries
from .slopes import WithSlopes, special_function

# Beyond this, x exp(-x) Ei(x) is smooth in 1 / x, and from 1 up to it, in log(x).
_FAR = 48.0


def _near_zero(x: Node) -> Node:
    """Ei(x) for |x| up to 1, by its power series."""
    return gamma_series(constant(0.0), -x) + np.euler_gamma + apply(Op.LOG, abs(x))


def _e1(x: Node) -> Node:
    far = where(x < math.inf, exp(-x) * gamma_integral(constant(0.0), x, constant(1.0)), 0.0 / x)
    return where(x < 1.0, -_near_zero(-x), far)


@special_function
def e1(x: Node) -> WithSlopes:
    """The integral of exp(-t) / t from x to infinity."""
    return where(x < 0.0, math.nan, _e1(x)), (-exp(-x) / x,)


@cache
def _scaled_ei() -> tuple[ChebyshevSeries, ChebyshevSeries]:
    """x exp(-x) Ei(x), in log(x) / log(far) and in far / x."""

    def middle(u: np.ndarray) -> np.ndarray:
        return _FAR**u * np.exp(-(_FAR**u)) * special.expi(_FAR**u)

    def far(u: np.ndarray) -> np.ndarray:
        # The asymptotic series, up to its smallest term.
        return 1 + np.cumprod(np.outer(u / _FAR, np.arange(1, _FAR)), axis=1).sum(axis=1)

    return ChebyshevSeries.fit(middle), ChebyshevSeries.fit(far)


@special_function
def ei(x: Node) -> WithSlopes:
    """The principal value of the integral of exp(t) / t from minus infinity to x."""
    middle, far = _scaled_ei()
    scaled = where(x < _FAR, middle(apply(Op.LOG, x) * (1 / math.log(_FAR))), far(_FAR / x))
    slope = exp(x) / x
    positive = where(x < math.inf, scaled * slope, x)
    return where(abs(x) < 1.0, _near_zero(x), where(x < 0.0, -_e1(-x), positive)), (slope,)
