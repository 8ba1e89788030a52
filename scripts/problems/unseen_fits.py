"""Ten more curve fits with careless bounds, drawn as those of `everyday.py` are.

This is a holdout, with one exception: false successes on `fano` led to a stricter verdict for black
boxes. Nothing in the search may be tuned on the other nine.
"""

import numpy as np

from .everyday import HEIGHT, STYLES, Parameter, by_decade, even, generate, model

__all__ = ["MODELS", "STYLES", "generate"]


def bateman(time, amount, elimination, absorption):
    """The level of a drug that is taken by mouth."""
    return amount * (np.exp(-elimination * time) - np.exp(-absorption * time))


def pseudo_voigt(x, height, centre, half_width, lorentzian_share):
    square = ((x - centre) / half_width) ** 2
    gaussian = np.exp(-np.log(2) * square)
    return height * (lorentzian_share / (1 + square) + (1 - lorentzian_share) * gaussian)


def diode(voltage, saturation, thermal_voltage, conductance):
    return saturation * np.expm1(voltage / thermal_voltage) + conductance * voltage


def slit(x, height, centre, width, background):
    """Diffraction at a single slit."""
    return height * np.sinc((x - centre) / width) ** 2 + background


def morse(distance, depth, stiffness, bond_length, floor):
    return depth * (1 - np.exp(-stiffness * (distance - bond_length))) ** 2 + floor


def haldane(substrate, most_rate, half_rate, inhibition):
    """The rate of an enzyme that its own substrate inhibits."""
    return most_rate * substrate / (half_rate + substrate + substrate**2 / inhibition)


def fano(energy, strength, centre, half_width, asymmetry):
    detuning = (energy - centre) / half_width
    return strength * (asymmetry + detuning) ** 2 / (1 + detuning**2)


def resonance(frequency, drive, natural, damping):
    """The amplitude of a driven oscillator."""
    return drive / np.sqrt((natural**2 - frequency**2) ** 2 + (damping * frequency) ** 2)


def lognormal(size, height, median, spread):
    return height * np.exp(-0.5 * (np.log(size / median) / spread) ** 2)


def tide(time, amplitude, frequency, phase, mean):
    return amplitude * np.sin(frequency * time + phase) + mean


def _length(size: float) -> Parameter:
    return Parameter(size, x_power=1)


def _rate(size: float) -> Parameter:
    return Parameter(size, x_power=-1)


def _offset(size: float) -> Parameter:
    return Parameter(size, y_power=1, signed=True)


MODELS = {
    each.function.__name__: each
    for each in (
        model(bateman, even(0.02, 3), HEIGHT, _rate(1), _rate(8)),
        model(
            pseudo_voigt,
            even(1, 3),
            HEIGHT,
            _length(2),
            _length(0.15),
            Parameter(0.5, limits=(0, 1)),
        ),
        model(
            diode,
            even(0, 1),
            Parameter(1e-3, y_power=1),
            _length(0.15),
            Parameter(1, x_power=-1, y_power=1),
        ),
        model(slit, even(0, 10), HEIGHT, _length(5), _length(1.2), _offset(0.1)),
        model(morse, even(0.9, 5), HEIGHT, _rate(1.3), _length(1.3), _offset(-1)),
        model(haldane, by_decade(0.01, 100), HEIGHT, _length(0.3), _length(8)),
        model(fano, even(1, 3), HEIGHT, _length(2), _length(0.1), Parameter(-1.5, signed=True)),
        model(
            resonance, even(0.1, 2), Parameter(1, x_power=2, y_power=1), _length(1), _length(0.15)
        ),
        model(lognormal, by_decade(0.05, 20), HEIGHT, _length(1), Parameter(0.5)),
        model(tide, even(0, 1), HEIGHT, _rate(25), Parameter(1, limits=(-3.2, 3.2)), _offset(0.5)),
    )
}
