"""SciPy's `least_squares`, restarted from random points until it reaches a target."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import least_squares

from ...problems.case import Case
from ...problems.peer_models import OdeFit, Residuals
from .scales import Scale
from .stopwatch import Stopwatch, race

ArrayFunction = Callable[[np.ndarray], np.ndarray]
# The residuals and their Jacobian. Where the solver fails they are not finite.
Compiled = tuple[ArrayFunction, ArrayFunction]

# A descent that has stalled makes way for the next sooner than by SciPy's defaults.
_LEAST_GAIN, _MOST_STEPS = 1e-6, 100
_AGREEMENT = 1e-6


@dataclass(frozen=True)
class Fit:
    """It is solved where `objective` of the sum of squared `residuals` is at most `target`."""

    residuals: ArrayFunction
    target: float
    objective: Callable[[float], float] = float
    jacobian: ArrayFunction | None = None  # without one, finite differences


def plain_fit(case: Case, model: Residuals) -> Fit:
    """The fit of the case's own function, after a check that `model` is that function."""
    fit = Fit(lambda x: model.function(x, *case.args), case.target, model.objective)
    scale = Scale.by_bounds(case.bounds)
    middle = scale.parameters((scale.low + scale.high) / 2)
    claimed, true = fit.objective(np.sum(fit.residuals(middle) ** 2)), case.fun(middle, *case.args)
    if not math.isclose(claimed, true, rel_tol=_AGREEMENT):
        raise ValueError(f"the residuals give {claimed:g} where the objective is {true:g}")
    return fit


def compiled_fit(case: Case, model: OdeFit, compiled: Compiled) -> Fit:
    """The fit of a model with another solver, whose values differ from the case's by its tolerance.

    So it may also come as close to its own value at the solution as the target is to the best.
    """
    residuals, jacobian = compiled
    own_best = float(np.sum(residuals(model.solution) ** 2))
    if not case.best / 2 < own_best < case.best * 2:
        raise ValueError(f"the model gives {own_best:g} where the objective is {case.best:g}")
    return Fit(residuals, max(1, own_best / case.best) * case.target, jacobian=jacobian)


def seconds_to_target(fit: Fit, scale: Scale, seed: int, limit: float) -> float:
    """Descend from points that are uniform in `scale`; infinity if `limit` passes first."""
    return race(partial(_descend, fit, scale), fit.target, seed, limit)


def _descend(fit: Fit, scale: Scale, stopwatch: Stopwatch, seed: int) -> None:
    def residuals(point: np.ndarray) -> np.ndarray:
        stopwatch.start()
        values = fit.residuals(scale.parameters(point))
        stopwatch.see(fit.objective(values @ values))
        return values

    def jacobian(point: np.ndarray) -> np.ndarray:
        parameters = scale.parameters(point)
        return fit.jacobian(parameters) * scale.slopes(parameters)

    # SciPy refuses a start or a Jacobian that is not finite.
    with suppress(ArithmeticError, ValueError):
        least_squares(
            residuals,
            np.random.default_rng(seed).uniform(scale.low, scale.high),
            jacobian if fit.jacobian else "2-point",
            (scale.low, scale.high),
            x_scale=scale.high - scale.low,
            ftol=_LEAST_GAIN,
            max_nfev=_MOST_STEPS,
        )
    stopwatch.see(math.nan)
