"""What the peers of the part `simulations` need to know of a fit, beyond its scalar objective."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Residuals:
    """A case's ``fun(x, *args)`` is ``objective(sum(function(x, *args) ** 2))``."""

    function: Callable[..., np.ndarray]
    objective: Callable[[float], float] = float


@dataclass(frozen=True, eq=False, kw_only=True)
class OdeFit:
    """A case whose objective is the sum of squares of `observe(y) - measured` along an ODE.

    The functions are called with symbols of CasADi or JAX. `observe` also gets that library, for
    functions that both have, such as `log`.
    """

    rates: Callable[[Any, Any, Any], Sequence]  # of time, state and parameters
    start: Callable[[Any], Sequence]  # the state at time 0, from the parameters
    observe: Callable[[Any, ModuleType], Sequence]
    times: np.ndarray
    measured: np.ndarray  # a row for each time
    rtol: float
    atol: float
    is_stiff: bool
    solution: np.ndarray  # the parameters at which the case has its `best`
