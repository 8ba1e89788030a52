"""A row of the tables of routines."""

from collections.abc import Callable
from typing import NamedTuple


class Routine(NamedTuple):
    """A function of `size` variables between `low` and `high` that calls a routine of SciPy's.

    It may return an array. `error` and `slope_error` are relative to the largest element.
    """

    function: Callable
    size: int
    low: float = 0.5
    high: float = 2.0
    error: float = 1e-11
    slope_error: float = 1e-5
