"""The regularised incomplete gamma and beta functions, and the logarithm of the complete beta.

The smaller tail is the density at x times the integral of exp(-fall(s)) over s > 0, where s is the
distance from x in logarithms or logits, and `fall` is convex. Gauss-Legendre quadrature finds that
with the same few points for all parameters. The series and continued fractions would take a number
of terms that grows with their square root.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import special

from gpu_anneal.graph.node import Node, apply, constant, data, equal, exp, frozen, where
from gpu_anneal.graph.operations import Op

from .polynomials import ChebyshevSeries, horner
from .slopes import AUTOMATIC, WithSlopes, special_function

_POINTS = 24
# The integrand is followed until its logarithm has fallen by this much.
_FALL = 34.0
_NEWTON_STEPS = 2
# A small shape has a long tail, so a recurrence raises it by this much first.
_SHIFT = 4
_SERIES_TERMS, _ZETA_TERMS = 19, 56
_TINY_SHAPE = 0.01
# In units of the mean that a shape of 1 would give.
_PLATEAU_END, _PLATEAU_TERMS = 0.7, 16
# Stirling's series is exact to rounding from here on, with so many terms.
_STIRLING_FROM, _STIRLING_TERMS = 10.0, 7
# From here on, a difference of two log-gammas loses more than Stirling's first correction leaves.
_CANCELLING_FROM = 1e3
# Nearer to 0 than this, `log1p` is better than a difference of two logarithms.
_SMALL_CHANGE = 0.75
# With more degrees of freedom, Student's distribution is the normal one to rounding.
_MOST_DEGREES = 1e24


def _log(a: Node) -> Node:
    return apply(Op.LOG, a)


@cache
def _gauss_legendre() -> tuple[Node, Node]:
    """The points and weights on the interval from 0 to 1."""
    points = np.polynomial.legendre.leggauss(_POINTS)[0]
    # These are more accurate than NumPy's own weights.
    squares = np.polynomial.legendre.legvander(points, _POINTS - 1) ** 2
    return data((1 + points) / 2), data(1 / (squares * (2 * np.arange(_POINTS) + 1)).sum(axis=1))


def _tail_integral(
    fall: Callable[..., tuple[Node, Node]], slope: Node, curvature: Node, *parameters: Node
) -> Node:
    """The integral of exp(-fall) over s > 0.

    `fall(s, *parameters)` gives a value and its derivative. At 0, it is 0, and has the given
    `slope` and `curvature`.
    """
    end = 2 * _FALL / (slope + apply(Op.HYPOT, slope, apply(Op.SQRT, 2 * _FALL * curvature)))
    for _ in range(_NEWTON_STEPS):
        # On logarithmic axes, which makes a step exact for any power of s.
        value, rate = fall(end, *parameters)
        end *= exp(_log(_FALL / value) * value / (end * rate))
    points, weights = _gauss_legendre()
    falls, _ = fall(frozen(end)[..., None] * points, *(each[..., None] for each in parameters))
    return frozen(end) * (weights * exp(-falls)).sum(-1)


def _stirling_error(a: Node) -> Node:
    """log(gamma(a)) less Stirling's approximation of it."""
    bernoulli = special.bernoulli(2 * _STIRLING_TERMS)
    series = [float(bernoulli[n]) / (n * (n - 1)) for n in range(2, len(bernoulli), 2)]
    direct = apply(Op.GAMMALN, a) - (a - 0.5) * _log(a) + a - 0.5 * math.log(math.tau)
    return where(a < _STIRLING_FROM, direct, horner(series, (1.0 / a) ** 2.0) * (1.0 / a))


def _deviance(a: Node, x: Node) -> Node:
    """x - a - a log(x / a), without cancellation where x is near a.

    See Loader, "Fast and accurate computation of binomial probabilities" (2000).
    """
    change = (x - a) / a
    return (
        x - a - a * where(abs(change) < _SMALL_CHANGE, apply(Op.LOG1P, change), _log(x) - _log(a))
    )


def gamma_integral(a: Node, x: Node, direction: Node) -> Node:
    """The integral of t^(a - 1) exp(-t) from x up (1) or down (-1), over x^a exp(-x)."""

    def fall(s: Node, a: Node, x: Node, direction: Node) -> tuple[Node, Node]:
        rise = apply(Op.EXPM1, direction * s)
        return x * rise - a * (direction * s), direction * (x * rise + (x - a))

    return _tail_integral(fall, direction * (x - a), x, a, x, direction)


def gamma_series(a: Node, x: Node) -> Node:
    """The sum of (-x)^n / (n! (a + n)) over n > 0, for |x| up to 1."""
    return -x * horner([1 / math.factorial(n) / (a + n) for n in range(1, _SERIES_TERMS)], -x)


@cache
def _log_factorial_ratio() -> ChebyshevSeries:
    """log(gamma(1 + a)) / a, which keeps the digits of a tiny a."""
    # See the NIST Digital Library of Mathematical Functions, 5.7.3.
    powers = np.arange(2, _ZETA_TERMS)
    series = [1 - np.euler_gamma, *special.zetac(powers) / powers * (-1) ** powers]
    return ChebyshevSeries.fit(lambda a: horner(series, a) - np.log1p(a) / a)


@special_function
def gamma_tail(a: Node, x: Node, *, upper: bool) -> WithSlopes:
    """P(a, x), or its complement Q(a, x) if `upper`."""
    # x^a exp(-x) / gamma(a)
    density = apply(Op.SQRT, a / math.tau) * exp(-_deviance(a, x) - _stirling_error(a))
    is_below = x < a
    ratio = gamma_integral(where(is_below, a + _SHIFT, a), x, where(is_below, -1.0, 1.0))
    shifted = ratio
    for k in reversed(range(_SHIFT)):
        shifted = (1.0 + x * shifted) * (1.0 / (a + k))
    tail = density * where(is_below, shifted, ratio)
    tail = where(equal(x, 0.0) | equal(abs(x - a), math.inf) | equal(a, 0.0), 0.0, tail)
    value = where(~is_below if upper else is_below, tail, 1.0 - tail)

    log_lower = a * (_log(x) - _log_factorial_ratio()(a)) + apply(Op.LOG1P, a * gamma_series(a, x))
    small = -apply(Op.EXPM1, log_lower) if upper else exp(log_lower)
    value = where((a < 1.0) & (x < 1.0), small, value)
    slope = where(equal(x, 0.0) & equal(a, 1.0), 1.0, density / x)
    value = where((a >= 0.0) & (x >= 0.0), value, math.nan)
    return value, (AUTOMATIC, -slope if upper else slope)


@special_function
def log_beta(a: Node, b: Node) -> WithSlopes:
    """log |B(a, b)|, which keeps its digits where one argument is huge."""
    small, large, total = where(a < b, a, b), where(a < b, b, a), a + b
    direct = apply(Op.GAMMALN, large) - apply(Op.GAMMALN, total)
    stirling = small * (1.0 - _log(total) + (1 / 12) / (large * total))
    stirling -= (large - 0.5) * apply(Op.LOG1P, small / large)
    cancels = apply(Op.SMALLER, large, total) > _CANCELLING_FROM
    return apply(Op.GAMMALN, small) + where(cancels, stirling, direct), (AUTOMATIC, AUTOMATIC)


def _beta_integral(a: Node, b: Node, x: Node, y: Node) -> Node:
    """The integral of t^(a - 1) (1 - t)^(b - 1) from 0 to x, over x^a y^b. y is 1 - x."""
    # The fall has two forms, of which that with the smaller of x and y does not cancel.
    least, direction = where(x < y, x, y), where(x < y, -1.0, 1.0)
    shape, total = where(x < y, a + _SHIFT, b), a + b + _SHIFT

    def fall(s: Node, least: Node, shape: Node, total: Node, direction: Node) -> tuple[Node, Node]:
        rise = least * apply(Op.EXPM1, direction * s)
        rate = direction * (total * ((least + rise) / (1.0 + rise)) - shape)
        return total * apply(Op.LOG1P, rise) - shape * (direction * s), rate

    slope = direction * (total * least - shape)
    ratio = _tail_integral(fall, slope, total * x * y, least, shape, total, direction)
    for k in reversed(range(_SHIFT)):
        ratio = (1.0 + (a + b + k) * x * ratio) / (a + k)
    return ratio


def _beta_plateau(a: Node, b: Node, start: Node, end: Node) -> Node:
    """The same integral between two small numbers, over end^a (1 - end)^b, by its power series."""

    def series(t: Node) -> Node:
        total = constant(0.0)
        for n in range(_PLATEAU_TERMS, 0, -1):
            total = (n - b) * (1 / n) * t * (total + 1.0 / (a + n))
        return total

    shrink = apply(Op.EXPM1, a * _log(start / end))
    integral = series(end) - (1.0 + shrink) * series(start) - shrink / a
    return integral * exp(-b * apply(Op.LOG1P, -end))


def _beta_tails(a: Node, b: Node, x: Node, y: Node) -> tuple[Node, Node, Node]:
    """I_x(a, b), its complement, and x^a y^b / B(a, b). y is 1 - x."""
    total, is_left = a + b, x * (b + 1.0) < y * (a + 1.0)
    # A tiny shape puts nearly all the mass at its end, so the other tail is the smaller.
    is_lopsided = where(is_left, a, b) < apply(Op.SMALLER, where(is_left, b, a), _TINY_SHAPE)
    is_lower = is_left ^ is_lopsided
    # The tail that is computed has the shape `own`, and runs from `inner` down to 0.
    own, other = where(is_lower, a, b), where(is_lower, b, a)
    inner, outer = where(is_lower, x, y), where(is_lower, y, x)
    # Its integrand may then begin with a long plateau, which is left to a series.
    edge = _PLATEAU_END / (own + _SHIFT)
    has_plateau = is_lopsided & (outer < edge)
    near, far = where(has_plateau, 1.0 - edge, inner), where(has_plateau, edge, outer)

    exponent = _stirling_error(total) - _stirling_error(a) - _stirling_error(b)
    exponent -= _deviance(own, total * near) + _deviance(other, total * far)
    density = apply(Op.SQRT, a / math.tau * (b / total)) * exp(exponent)
    plateau = where(has_plateau, _beta_plateau(other, own, outer, edge), 0.0)
    tail = density * (_beta_integral(own, other, near, far) + plateau)
    tail = where(equal(inner, 0.0), 0.0, where(equal(outer, 0.0), 1.0, tail))
    growth = other * _log(outer / edge) + own * apply(Op.LOG1P, (edge - outer) / near)
    density = where(has_plateau, density * exp(growth), density)
    return where(is_lower, tail, 1.0 - tail), where(is_lower, 1.0 - tail, tail), density


@special_function
def beta_tail(a: Node, b: Node, x: Node, *, upper: bool) -> WithSlopes:
    """I_x(a, b), or its complement if `upper`."""
    y = 1.0 - x
    lower_tail, upper_tail, density = _beta_tails(a, b, x, y)
    # With a shape of 0 or infinity, all the mass is at one end.
    all_at_0, all_at_1 = (equal(p, 0.0) | equal(q, math.inf) for p, q in ((a, b), (b, a)))
    is_past = where(all_at_0, x > 0.0, x >= 1.0)
    step = where(~is_past if upper else is_past, 1.0, 0.0)
    value = where(all_at_0 | all_at_1, step, upper_tail if upper else lower_tail)
    is_valid = (a >= 0.0) & (b >= 0.0) & (x >= 0.0) & (y >= 0.0) & ~(all_at_0 & all_at_1)
    slope = where(equal(x, 0.0) & equal(a, 1.0), b, density / (x * y))
    slope = where(equal(y, 0.0) & equal(b, 1.0), a, slope)
    slopes = AUTOMATIC, AUTOMATIC, -slope if upper else slope
    return where(is_valid, value, math.nan), slopes


@special_function
def student_cdf(degrees: Node, t: Node) -> WithSlopes:
    """The distribution function of Student's t."""
    degrees = apply(Op.MINIMUM, degrees, _MOST_DEGREES)
    odds, half = t * t / degrees, 0.5 * degrees
    x, y = 1.0 / (1.0 + odds), 1.0 / (1.0 + 1.0 / odds)
    outside, _, _ = _beta_tails(half, data(0.5), x, y)
    value = where(degrees > 0.0, where(t < 0.0, 0.5 * outside, 1.0 - 0.5 * outside), math.nan)
    log_peak = half * apply(Op.LOG1P, 1.0 / degrees) - 0.5 * (1 + math.log(math.tau))
    log_peak += _stirling_error(half + 0.5) - _stirling_error(half)
    return value, (AUTOMATIC, exp(log_peak - (half + 0.5) * apply(Op.LOG1P, odds)))
