"""The cooling schedules of the classic method. A user's own are written the same way.

A schedule gets the present temperature, the first one, the `count` of coolings with this one, and
the setting `cooling`. It returns the next temperature.
"""

from typing import Any

import numpy as np


def geometric(temperature: Any, initial: Any, count: Any, cooling: Any) -> Any:
    """Cooling by a constant factor, as in Kirkpatrick, Gelatt and Vecchi (1983)."""
    return cooling * temperature


def logarithmic(temperature: Any, initial: Any, count: Any, cooling: Any) -> Any:
    """Cooling slow enough to converge in theory, as in Geman and Geman (1984)."""
    return initial / np.log(np.e + count)


def inverse(temperature: Any, initial: Any, count: Any, cooling: Any) -> Any:
    """The cooling that goes with Cauchy moves, as in Szu and Hartley (1987)."""
    return initial / (1 + count)


SCHEDULES = {schedule.__name__: schedule for schedule in (geometric, logarithmic, inverse)}
