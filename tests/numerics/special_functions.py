"""The table of special functions. `test_special_functions.py` covers their whole ranges."""

import numpy as np
from scipy import special, stats

from .table import Routine

GRID = np.array([0.01, 0.4, 1.1, 2.5, 5.0, 9.0, 25.0])
SHARES = GRID / 51


def faddeeva(x):
    z = (GRID - 2 * x[0]) + 1j * (x[1] - 1)
    return np.concatenate([special.wofz(z).imag, special.voigt_profile(GRID - x[0], x[1], x[2])])


def lambert(x):
    lower = special.lambertw((GRID - 2) * x[0] + 1j * (x[1] - 1), -1)
    return special.lambertw(GRID * x[0]).real + lower.real + 2 * lower.imag


def bessel(x):
    ladder = special.jv(np.arange(7) * 2 - 2, GRID * x[0])
    return ladder + special.y0(GRID * x[1]) + special.spherical_jn(1, GRID * x[1])


def modified_bessel(x):
    return special.ive(x[0] - 1.4, GRID * x[1]) + special.k0(GRID * x[1])


def incomplete(x):
    return special.gammainc(2 * x[0], GRID * x[1]) + stats.beta.sf(SHARES * x[2], x[0], 5 * x[1])


ROUTINES = {
    "faddeeva": Routine(faddeeva, 3),
    "lambert": Routine(lambert, 2),
    "bessel": Routine(bessel, 2),
    "modified_bessel": Routine(modified_bessel, 2),
    "incomplete": Routine(incomplete, 3),
}
