"""The Faddeeva function w(z) = exp(-z^2) erfc(-iz), and the functions that follow from it.

It is an integral over the real line with a pole at z. The trapezoidal rule, with a term for the
pole, converges very fast: see Al Azah and Chandler-Wilde, "Computation of the complex error
function using modified trapezoidal rules" (2021). The real part keeps its relative accuracy next to
the real axis, where it is the far wing of a Voigt profile.
"""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from gpu_anneal.graph.node import Node, apply, clamp, constant, data, equal, exp, where
from gpu_anneal.graph.operations import Op
from gpu_anneal.numerics.complex_numbers import ONE, ZERO, Complex, complex_where

from .polynomials import horner
from .slopes import WithSlopes, holomorphic, special_function

_POINTS = 12
_STEP = math.sqrt(math.pi / _POINTS)
_ROOT_PI = math.sqrt(math.pi)
# Beyond this, w is proportional to 1 / z. Its fourth power still fits single precision.
_ASYMPTOTIC = 1e8
# Exponents below which a term is lost beside 1, beside any wing that is not nearly 0, and for good.
_ROUNDS_AWAY, _BELOW_WINGS, _UNDERFLOWS = -40.0, -80.0, -746.0
_THINNEST_WING = 1e-15
# Within this radius, 1 - erfc(z) would cancel, and erf(z) is a power series.
_SERIES_RADIUS, _SERIES_TERMS = 0.25, 10


@cache
def _grid(offset: float) -> tuple[Node, Node]:
    """The squares of the positive points of the trapezoidal rule, and their weights."""
    squares = ((np.arange(_POINTS) + offset) * _STEP) ** 2
    return data(squares), data(np.where(squares, 2, 1) * _STEP / math.pi * np.exp(-squares))


def _with_slope(z: Complex) -> tuple[Complex, Complex]:
    """w(z) and its derivative."""
    # Of two interleaved grids, take the one that is further from the pole.
    half_steps = apply(Op.RINT, z.real * (2 / _STEP))
    on_midpoints = equal(0.5 * half_steps, apply(Op.FLOOR, 0.5 * half_steps))
    value, slope = _trapezoidal_sum(z, on_midpoints)
    pole = _pole_term(z, z.real * (math.tau / _STEP) - math.pi * half_steps)
    return value + pole, slope - z * pole * 2.0


def _trapezoidal_sum(z: Complex, on_midpoints: Node) -> tuple[Complex, Complex]:
    """The sum of `i z weight / (z^2 - point^2)`, and its share of the derivative."""
    size = apply(Op.MAXIMUM, abs(z.real), abs(z.imag))
    shrink = apply(Op.MINIMUM, _ASYMPTOTIC / size, 1.0)
    x, y = (clamp(part * shrink, -_ASYMPTOTIC, _ASYMPTOTIC) for part in z)
    real, imag, norm = (x - y) * (x + y), 2.0 * x * y, x * x + y * y
    squares, weights = (
        where(on_midpoints[..., None], *pair) for pair in zip(_grid(0.5), _grid(0.0), strict=True)
    )
    gaps = real[..., None] - squares
    terms = weights / ((imag * imag)[..., None] + gaps * gaps)
    plain, second, fourth = (t.sum(-1) for t in (terms, terms * squares, terms * squares * squares))
    value = Complex(y * (norm * plain + second), x * (norm * plain - second))
    # This is 2i / sqrt(pi) - 2 z w, without its cancellation far from 0.
    slope = Complex(imag * second, real * second - fourth)
    return value * shrink, slope * (-2.0 * shrink * shrink)


def _pole_term(z: Complex, phase: Node) -> Complex:
    """2 exp(-z^2) q / (1 + q), where q has this phase and falls off above the real axis."""
    x, y = z
    decay, is_below = abs(y) * (-math.tau / _STEP), y < 0.0
    exponent = (y - x) * (y + x) + where(is_below, 0.0, decay)
    least = where(abs(y) < _THINNEST_WING, _UNDERFLOWS, _BELOW_WINGS)
    matters = (y < math.pi / _STEP) & (exponent > least)
    # Elsewhere, underflow and huge angles would only be slow.
    exponent, angle, phase = (where(matters, each, 0.0) for each in (exponent, -2.0 * x * y, phase))
    size = exp(apply(Op.LARGER, decay, _ROUNDS_AWAY))
    cosine, sine = apply(Op.COS, phase), apply(Op.SIN, phase)
    factor = where(matters, 2.0 / (1.0 + size * (2.0 * cosine + size)), 0.0)
    turn = Complex(cosine, sine)
    numerator = complex_where(is_below, turn * size + 1.0, turn + size)
    return _times_exponential(numerator * factor, exponent, angle)


def _times_exponential(factor: Complex, exponent: Node, angle: Node) -> Complex:
    """`factor * exp(exponent + i angle)`, in the order in which overflow gives no NaN."""
    return factor * Complex(ZERO, angle).exp() * exp(exponent)


def faddeeva(z: Complex) -> Complex:
    """w(z), anywhere in the complex plane."""
    return holomorphic(*_with_slope(z), z)


@special_function
def voigt_profile(x: Node, sigma: Node, gamma: Node) -> WithSlopes:
    """The convolution of a normal density of width `sigma` with a Cauchy one of width `gamma`."""
    is_cauchy, reach = equal(sigma, 0.0), abs(x) + abs(gamma)
    inverse = math.sqrt(0.5) / where(is_cauchy, reach / (10 * _ASYMPTOTIC), sigma)
    w, slope = _with_slope(Complex(x * inverse, gamma * inverse))
    value = w.real * inverse / _ROOT_PI
    by_x, by_gamma = (part * inverse * (inverse / _ROOT_PI) for part in (slope.real, -slope.imag))
    by_sigma = where(is_cauchy, 0.0, (value + x * by_x + gamma * by_gamma) * (-1.0 / sigma))
    return where(is_cauchy & equal(reach, 0.0), math.inf, value), (by_x, by_sigma, by_gamma)


@special_function
def erfcx(x: Node) -> WithSlopes:
    """exp(x^2) erfc(x)."""
    value, slope = _with_slope(Complex(ZERO, abs(x)))
    mirrored = 2.0 * exp(x * x) - value.real
    by_x = where(x < 0.0, 2.0 * x * mirrored + -2 / _ROOT_PI, -slope.imag)
    return where(x < 0.0, mirrored, value.real), (by_x,)


@special_function
def dawson(x: Node) -> WithSlopes:
    """Dawson's integral, exp(-x^2) erfi(x) sqrt(pi) / 2."""
    value, slope = _with_slope(Complex(x, ZERO))
    return _ROOT_PI / 2 * value.imag, (_ROOT_PI / 2 * slope.imag,)


@special_function
def erfi(x: Node) -> WithSlopes:
    """The imaginary error function, -i erf(ix)."""
    growth = exp(x * x)
    value = where(equal(abs(x), math.inf), x, growth * _with_slope(Complex(x, ZERO))[0].imag)
    return value, (2 / _ROOT_PI * growth,)


def _gaussian(z: Complex, factor: Complex = ONE) -> Complex:
    """`factor * exp(-z^2)`."""
    exponent = (z.imag - z.real) * (z.imag + z.real)
    return _times_exponential(
        factor, exponent, where(exponent < _UNDERFLOWS, 0.0, -2.0 * z.real * z.imag)
    )


def _on_the_right(z: Complex) -> tuple[Complex, Node]:
    """Whichever of z and -z has no negative real part, and the sign that it takes."""
    sign = where(z.real < 0.0, -1.0, 1.0)
    return z * sign, sign


def complex_erfc(z: Complex) -> Complex:
    """The complementary error function."""
    right, sign = _on_the_right(z)
    value = _gaussian(z, _with_slope(right.times_i())[0]) * sign + (1.0 - sign)
    return holomorphic(value, _gaussian(z) * (-2 / _ROOT_PI), z)


def _erf_series(z: Complex) -> Complex:
    terms = [2 / _ROOT_PI / (math.factorial(k) * (2 * k + 1)) for k in range(_SERIES_TERMS)]
    return z * horner(terms, -(z * z))


def complex_erf(z: Complex) -> Complex:
    """The error function."""
    right, sign = _on_the_right(z)
    far = (_gaussian(z, _with_slope(right.times_i())[0]) - 1.0) * -sign
    value = complex_where(abs(z) < _SERIES_RADIUS, _erf_series(z), far)
    return holomorphic(value, _gaussian(z) * (2 / _ROOT_PI), z)


def complex_dawson(z: Complex) -> Complex:
    """Dawson's integral."""
    # It is odd, and w is small in the upper half of the plane.
    sign = where(z.imag < 0.0, -1.0, 1.0)
    upper, factor, gaussian = z * sign, Complex(ZERO, constant(_ROOT_PI / 2)), _gaussian(z)
    w, w_slope = _with_slope(upper)
    near = gaussian * _erf_series(z.times_i()) * -factor
    value = complex_where(abs(z) < _SERIES_RADIUS, near, (gaussian - w) * factor * sign)
    return holomorphic(value, (upper * gaussian * 2.0 + w_slope) * -factor, z)
