"""The table of loops and solvers."""

import numpy as np

from .table import Routine


def fixed_point(x):
    value = x[0]
    for _ in range(30):
        value = np.cos(value) * x[1] / 3
    return value


ROUTINES = {"fixed_point": Routine(fixed_point, 2)}
