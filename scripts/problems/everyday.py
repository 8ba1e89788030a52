"""Curve fits from the laboratory, in arbitrary units and with bounds that say next to nothing.

The search was tuned on these; `unseen_fits.py` has a holdout. `generate` draws any number of noisy
data sets. The reference of each is the least-squares minimum nearest to the true parameters.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from .case import Case

SAMPLES = 48
# The standard deviation of the noise, as a share of the curve's range.
NOISE = 0.015
# The units of both axes lie within so many decades of 1.
UNIT_DECADES = 5
# A true parameter lies within this factor of its typical value.
SCATTER = 1.3
# A fit is solved within this much of the reference's chi-squared: a tenth of a standard error.
CLOSE_ENOUGH = 0.01
# The ways of writing bounds; `_bounds` has the details.
STYLES = ("ballpark", "nonnegative", "tiny_to_huge", "open")
HUGE = 1e12


class Parameter(NamedTuple):
    """A parameter whose typical value is `size * x_unit**x_power * y_unit**y_power`.

    It is known to be positive unless `signed`. Only a pure number can have known `limits`.
    """

    size: float
    x_power: float = 0
    y_power: float = 0
    signed: bool = False
    limits: tuple[float, float] | None = None


class Model(NamedTuple):
    """A curve `function(x, *parameters)`, and where it is measured, in units of x."""

    function: Callable[..., np.ndarray]
    x: np.ndarray
    parameters: tuple[Parameter, ...]


def arrhenius(temperature, prefactor, barrier):
    return prefactor * np.exp(-barrier / temperature)


def power_law(x, factor, exponent, offset):
    return factor * x**exponent + offset


def lorentzian(x, height, centre, half_width, background):
    return height / (1 + ((x - centre) / half_width) ** 2) + background


def gompertz(time, capacity, displacement, rate):
    return capacity * np.exp(-displacement * np.exp(-rate * time))


def langmuir(pressure, first, first_affinity, second, second_affinity):
    """Adsorption on two kinds of site."""
    strong, weak = first_affinity * pressure, second_affinity * pressure
    return first * strong / (1 + strong) + second * weak / (1 + weak)


def rlc_step(time, final, damping, frequency):
    """The response of an underdamped circuit to a step."""
    swing = np.cos(frequency * time) + damping / frequency * np.sin(frequency * time)
    return final * (1 - np.exp(-damping * time) * swing)


def planck(frequency, brightness, temperature):
    return brightness * frequency**3 / np.expm1(frequency / temperature)


def weibull(time, final, initial, scale, shape):
    return final - (final - initial) * np.exp(-((time / scale) ** shape))


def two_peaks(x, first, first_centre, second, second_centre, width):
    """Two Gaussian lines of one width."""
    left, right = (x - first_centre) / width, (x - second_centre) / width
    return first * np.exp(-(left**2) / 2) + second * np.exp(-(right**2) / 2)


def cole_cole(frequency, high_limit, strength, time, alpha):
    """The real part of the permittivity."""
    power, angle = (frequency * time) ** (1 - alpha), np.pi * alpha / 2
    sine = np.sin(angle)
    return high_limit + strength * (1 + power * sine) / (1 + 2 * power * sine + power**2)


def even(first: float, last: float) -> np.ndarray:
    return np.linspace(first, last, SAMPLES)


def by_decade(first: float, last: float) -> np.ndarray:
    return np.geomspace(first, last, SAMPLES)


def model(function: Callable[..., np.ndarray], x: np.ndarray, *parameters: Parameter) -> Model:
    return Model(function, x, parameters)


HEIGHT = Parameter(1, y_power=1)
MODELS = {
    each.function.__name__: each
    for each in (
        model(arrhenius, even(1, 1.6), Parameter(2000, y_power=1), Parameter(12, x_power=1)),
        model(
            power_law,
            even(0.05, 2),
            Parameter(1, x_power=-1.5, y_power=1),
            Parameter(1.5, signed=True, limits=(-5, 5)),
            Parameter(-0.6, y_power=1, signed=True),
        ),
        model(
            lorentzian,
            even(1, 3),
            HEIGHT,
            Parameter(1.9, x_power=1),
            Parameter(0.12, x_power=1),
            Parameter(0.25, y_power=1, signed=True),
        ),
        model(gompertz, even(0, 1), HEIGHT, Parameter(8), Parameter(7, x_power=-1)),
        model(
            langmuir,
            by_decade(1e-3, 100),
            HEIGHT,
            Parameter(60, x_power=-1),
            Parameter(1.5, y_power=1),
            Parameter(0.2, x_power=-1),
        ),
        model(
            rlc_step,
            even(0, 1),
            Parameter(-1, y_power=1, signed=True),
            Parameter(3.5, x_power=-1),
            Parameter(18, x_power=-1),
        ),
        model(planck, even(0.1, 12), Parameter(1, x_power=-3, y_power=1), Parameter(1, x_power=1)),
        model(
            weibull,
            even(0.02, 3),
            HEIGHT,
            Parameter(0.15, y_power=1, signed=True),
            Parameter(1, x_power=1),
            Parameter(2.2, limits=(0.1, 20)),
        ),
        model(
            two_peaks,
            even(0, 10),
            HEIGHT,
            Parameter(3, x_power=1),
            Parameter(0.55, y_power=1),
            Parameter(6.5, x_power=1),
            Parameter(0.5, x_power=1),
        ),
        model(
            cole_cole,
            by_decade(1e-3, 1e3),
            Parameter(0.2, y_power=1),
            HEIGHT,
            Parameter(1, x_power=-1),
            Parameter(0.25, limits=(0, 1)),
        ),
    )
}


def chi_squared(parameters, function, x, measured, error):
    residuals = (function(x, *parameters) - measured) / error
    return residuals @ residuals


def generate(models: Mapping[str, Model], count: int, seed: int) -> Iterator[Case]:
    """`count` fits named MODEL-STYLE-NUMBER, which go through the models in each style in turn."""
    kinds = itertools.cycle(itertools.product(STYLES, models))
    for number, (style, name) in enumerate(itertools.islice(kinds, count)):
        rng = np.random.default_rng([seed, number])
        yield _case(f"{name}-{style}-{number}", models[name], style, rng)


def _case(name: str, model: Model, style: str, rng: np.random.Generator) -> Case:
    x_unit, y_unit = 10 ** rng.uniform(-UNIT_DECADES, UNIT_DECADES, 2)
    typical = [p.size * x_unit**p.x_power * y_unit**p.y_power for p in model.parameters]
    truth = typical * SCATTER ** rng.uniform(-1, 1, len(typical))
    bounds = [_bounds(style, *pair, rng) for pair in zip(model.parameters, truth, strict=True)]

    x = model.x * x_unit
    exact = model.function(x, *truth)
    error = NOISE * np.ptp(exact)
    measured = rng.normal(exact, error)

    # In units of the true values, the reference fit is well scaled.
    sizes = np.abs(truth)
    reference = least_squares(
        lambda scaled: (model.function(x, *(scaled * sizes)) - measured) / error,
        truth / sizes,
        bounds=np.transpose(bounds) / sizes,
        x_scale="jac",
        ftol=1e-13,
        xtol=1e-13,
    )
    best = float(reference.fun @ reference.fun)
    return Case(
        name=name,
        fun=chi_squared,
        bounds=bounds,
        args=(model.function, x, measured, error),
        best=best,
        target=best + CLOSE_ENOUGH,
        source="scipy.optimize.least_squares, started at the true parameters",
        solution=reference.x * sizes,
    )


def _bounds(
    style: str, parameter: Parameter, value: float, rng: np.random.Generator
) -> tuple[float, float]:
    """Bounds around a value, as someone writes them who knows little more than its sign."""
    if parameter.limits is not None:
        return parameter.limits
    decade = 10.0 ** round(math.log10(abs(value)))
    below, above = decade / 10.0 ** rng.integers(1, 4), decade * 10.0 ** rng.integers(1, 4)
    if style == "ballpark":
        low, high = below, above
    elif style == "nonnegative":
        low, high = 0.0, max(above, HUGE)
    elif style == "tiny_to_huge":
        low, high = min(below, 1 / HUGE), max(above, HUGE)
    else:
        low, high = 0.0, math.inf
    return (-high, high) if parameter.signed else (low, high)
