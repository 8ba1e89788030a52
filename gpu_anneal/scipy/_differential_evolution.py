"""`differential_evolution`: the default method behind that function's interface."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import NonlinearConstraint, OptimizeResult

from gpu_anneal.calling import call_vector
from gpu_anneal.engine.options import CallLimit
from gpu_anneal.problem import checks
from gpu_anneal.problem.constraints import unpacked
from gpu_anneal.status import Status

from ._search import arguments, limits, one_seed, search, takes_result, traces

# SciPy's default, and its smallest population.
_MAXITER, _LEAST_MEMBERS = 1000, 5
_CONVERGED = "Optimization terminated successfully."
_MESSAGES = {
    Status.MAXFUN: "Maximum number of iterations has been exceeded.",
    Status.CALLBACK: "callback function requested stop early",
}


def differential_evolution(
    func: Callable[..., Any],
    bounds: Any,
    args: Any = (),
    strategy: Any = "best1bin",
    maxiter: int | None = _MAXITER,
    popsize: int = 15,
    tol: float = 0.01,
    mutation: Any = (0.5, 1),
    recombination: float = 0.7,
    rng: Any = None,
    callback: Callable[..., Any] | None = None,
    disp: bool = False,
    polish: Any = True,
    init: Any = "latinhypercube",
    atol: float = 0,
    updating: str = "immediate",
    workers: int | Callable[..., Any] = 1,
    constraints: Any = (),
    x0: Any = None,
    *,
    integrality: Any = None,
    vectorized: bool = False,
    seed: Any = None,
) -> OptimizeResult:
    """Find the global minimum of a function, called as `scipy.optimize.differential_evolution`.

    The search is that of `gpu_anneal.minimize`.

    Parameters
    ----------
    func, bounds, args, rng, seed, workers, constraints, x0, integrality, vectorized
        As in SciPy.
    maxiter, popsize : int
        A function that is not traced is evaluated at most ``(maxiter + 1) * popsize * N`` times.
    callback : callable, optional
        ``callback(intermediate_result)`` or ``callback(xk, convergence)``, at most once for each
        population's worth of evaluations. True or `StopIteration` stops the search.
    disp : bool
        Whether to show a progress bar.
    init : str or array_like
        The rows of an array are the starts of as many chains.
    strategy, tol, atol, mutation, recombination, polish, updating
        Accepted and unused, as they steer only SciPy's algorithm.

    Returns
    -------
    scipy.optimize.OptimizeResult
        With SciPy's fields. `traced` says whether the function was compiled.

    Examples
    --------
    >>> differential_evolution(lambda x: abs(x - 1).sum(), [(-5, 5)] * 2, seed=1).x.round(4)
    array([1., 1.])
    """
    box = limits(bounds)
    maxiter = _MAXITER if maxiter is None else checks.count("maxiter", maxiter, 0, np.inf)
    members = _members(box, popsize, init)
    if vectorized and workers != 1:
        warnings.warn("differential_evolution: 'workers' overrides 'vectorized'", stacklevel=2)
        vectorized = False
    generations = _Generations(members, maxiter, tol, callback)
    args, starts, most_calls = arguments(args), _starts(box, init, x0), (maxiter + 1) * members
    limit = CallLimit(most_calls, reserved=members)
    if vectorized:
        # Compiled for single points, the function is faster than on any number of columns.
        by_point = _for_one_point(func)
        limits_by_point = [
            NonlinearConstraint(_for_one_point(each, *more), lower, upper)
            for each, more, lower, upper in unpacked(constraints, len(box))
        ]
        if traces(by_point, box, args, limit, x0=starts, constraints=limits_by_point):
            func, constraints, vectorized = by_point, limits_by_point, False
    found = search(
        func,
        box,
        args,
        most_calls=most_calls - limit.used,
        x0=starts,
        rng=one_seed("differential_evolution", rng, seed),
        callback=None if callback is None else generations.report,
        disp=bool(disp),
        workers=workers,
        constraints=constraints,
        integrality=None if integrality is None else np.broadcast_to(integrality, len(box)) != 0,
        vectorized=bool(vectorized),
        # SciPy passes NumPy's arrays, and never CuPy's.
        device="cpu" if vectorized else "auto",
    )
    result = generations.result(found, found.chains.x, found.chains.fun)
    message = _CONVERGED if found.success else _MESSAGES.get(found.status, found.message)
    result.update(success=bool(found.success), message=message, traced=found.traced)
    if found.maxcv is not None:
        result.constr = _violations(constraints, result.x, bool(vectorized))
        result.constr_violation = result.maxcv = float(found.maxcv)
    return result


@dataclass
class _Generations:
    """Shows the chains as a population, and each `members` evaluations as a generation."""

    members: int
    maxiter: int
    tol: float
    callback: Callable[..., Any] | None
    _reported: int = 0

    def result(self, found: Any, points: np.ndarray, values: np.ndarray) -> OptimizeResult:
        """The best point, and a population of it and the chains' points, repeated to fill it."""
        others = np.resize(np.argsort(values), self.members - 1)
        return OptimizeResult(
            x=found.x.copy(),
            fun=np.float64(found.fun),
            nfev=int(found.nfev),
            nit=min(self.maxiter, max(1, int(found.nfev) // self.members)),
            population=np.vstack([found.x, points[others]]),
            population_energies=np.append(found.fun, values[others]),
        )

    def report(self, found: OptimizeResult) -> bool:
        """The callback of the search, which calls the user's if a generation has passed."""
        assert self.callback is not None
        if (generation := int(found.nfev) // self.members) <= self._reported:
            return False
        self._reported = generation
        points, values = found.read_chains()
        shown = self.result(found, points, values)
        shown.update(message="in progress", success=True, convergence=self._convergence(values))
        if takes_result(self.callback):
            return bool(self.callback(intermediate_result=shown))
        return bool(self.callback(shown.x, shown.convergence))

    def _convergence(self, values: np.ndarray) -> float:
        """SciPy's measure, which passes 1 when the values agree within `tol`."""
        if len(values) < _LEAST_MEMBERS or not np.isfinite(values).all():
            return 0.0
        tiny = np.finfo(float).eps
        return float(self.tol / (values.std() / (abs(values.mean()) + tiny) + tiny))


def _for_one_point(func: Callable[..., Any], *own_args: Any) -> Callable[..., Any]:
    return lambda x, *args: np.ravel(func(x[:, None], *own_args, *args))


def _members(box: np.ndarray, popsize: Any, init: Any) -> int:
    """The size of SciPy's population."""
    if not isinstance(init, str):
        return len(init)
    varying = max(1, int((box[:, 0] != box[:, 1]).sum()))
    members = max(_LEAST_MEMBERS, int(checks.positive("popsize", popsize) * varying))
    return 2 ** (members - 1).bit_length() if init == "sobol" else members


def _starts(box: np.ndarray, init: Any, x0: Any) -> Any:
    """The `x0` of the search. As in SciPy, `init` is clipped, and `x0` replaces its first row."""
    if isinstance(init, str):
        return x0
    rows = np.array(init, float)
    if rows.ndim != 2 or rows.shape[1] != len(box):
        checks.refuse("The shape of init", rows.shape, f"(members, {len(box)})")
    rows = rows.clip(*box.T)
    if x0 is not None:
        rows[0] = x0
    return rows


def _violations(constraints: Any, x: np.ndarray, vectorized: bool) -> list[np.ndarray]:
    """By constraint, how far each of its values lies outside its limits."""
    found = []
    for func, args, lower, upper in unpacked(constraints, len(x)):
        values = call_vector(func, x[:, None] if vectorized else x, args)
        found.append(np.maximum(np.fmax(np.ravel(lower) - values, values - np.ravel(upper)), 0))
    return found
