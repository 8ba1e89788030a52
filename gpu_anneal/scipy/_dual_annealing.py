"""`dual_annealing`: the default method behind that function's interface."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from gpu_anneal.problem import checks
from gpu_anneal.status import Status

from ._search import arguments, limits, one_seed, search

_MAXFUN = 1e7
# SciPy's iterations also have local searches, of 100 steps or more. This allows for a short one.
_LOCAL_STEPS = 20
# The `context` of a callback that says that a minimum was found while annealing.
_ANNEALING = 0


def dual_annealing(
    func: Callable[..., Any],
    bounds: Any,
    args: Any = (),
    maxiter: int = 1000,
    minimizer_kwargs: dict[str, Any] | None = None,
    initial_temp: float = 5230.0,
    restart_temp_ratio: float = 2e-5,
    visit: float = 2.62,
    accept: float = -5.0,
    maxfun: float = _MAXFUN,
    rng: Any = None,
    no_local_search: bool = False,
    callback: Callable[[np.ndarray, float, int], Any] | None = None,
    x0: Any = None,
    *,
    seed: Any = None,
) -> OptimizeResult:
    """Find the global minimum of a function, called as `scipy.optimize.dual_annealing`.

    The search is that of `gpu_anneal.minimize`.

    Parameters
    ----------
    func, bounds, args, rng, seed, x0
        As in SciPy.
    maxiter : int
        A function that is not traced is called at most ``2 * N * maxiter + 1`` times, and
        ``20 * (N + 1)`` times more unless there is `no_local_search`.
    maxfun : int
        The most evaluations of any function.
    callback : callable, optional
        ``callback(x, f, context)``, when the best value has improved. True stops the search.
    minimizer_kwargs, initial_temp, restart_temp_ratio, visit, accept
        Accepted and unused, as they steer only SciPy's algorithm.

    Returns
    -------
    scipy.optimize.OptimizeResult
        With SciPy's fields. As there, a search that has used up `maxiter` is a `success`. `traced`
        says whether the function was compiled.

    Examples
    --------
    >>> dual_annealing(lambda x: abs(x - 1).sum(), [(-5, 5)] * 2, seed=1).x.round(4)
    array([1., 1.])
    """
    box = limits(bounds)
    maxiter = checks.count("maxiter", maxiter, 0, math.inf)
    maxfun = checks.real("maxfun", maxfun, "1 or more", lambda count: count >= 1)
    per_iteration, local = 2 * len(box), 0 if no_local_search else _LOCAL_STEPS * (len(box) + 1)
    by_maxiter = 1 + maxiter * per_iteration + local
    if x0 is not None and np.shape(x0) != (len(box),):
        raise ValueError("Bounds size does not match x0")
    found = search(
        func,
        box,
        arguments(args),
        most_calls=int(min(by_maxiter, maxfun)),
        # A limit that is all but endless must not replace the method's own budget.
        maxfun=int(maxfun) if maxfun < _MAXFUN else None,
        x0=None if x0 is None else np.clip(x0, *box.T),
        rng=one_seed("dual_annealing", rng, seed),
        callback=None if callback is None else _on_improvement(callback),
        disp=False,
    )
    is_limit_maxiter = not found.traced and by_maxiter <= maxfun
    if found.status == Status.MAXFUN and not is_limit_maxiter:
        success, message = False, "Maximum number of function call reached during annealing"
    elif found.status in (Status.MAXFUN, Status.BUDGET_SPENT, Status.UNCONFIRMED):
        success, message = bool(np.isfinite(found.fun)), "Maximum number of iteration reached"
    elif found.status == Status.CALLBACK:
        success, message = False, "Callback function requested to stop early by returning True"
    else:
        success, message = bool(found.success), str(found.message)
    return OptimizeResult(
        success=success,
        status=0,
        x=found.x.copy(),
        fun=np.float64(found.fun),
        nit=min(maxiter, math.ceil(found.nfev / per_iteration)),
        nfev=int(found.nfev),
        njev=0,
        nhev=0,
        message=[message],
        traced=found.traced,
    )


def _on_improvement(callback: Callable[[np.ndarray, float, int], Any]) -> Callable[[Any], bool]:
    """The callback of the search, which calls the user's for each new best value."""
    lowest = math.inf

    def report(found: OptimizeResult) -> bool:
        nonlocal lowest
        if not found.fun < lowest:
            return False
        lowest = found.fun
        return bool(callback(found.x, found.fun, _ANNEALING))

    return report
