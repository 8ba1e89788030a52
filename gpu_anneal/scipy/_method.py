"""`scipy_method`: the search as a `method` for `scipy.optimize.minimize`, and so for lmfit."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds

from gpu_anneal.problem import checks
from gpu_anneal.results.result import Result

from ._search import search, takes_result

# lmfit counts from -1, and calls the function once more for the residuals.
_LMFIT_OWN_CALLS = 2


def scipy_method(
    fun: Callable[..., Any],
    x0: ArrayLike,
    args: Any = (),
    *,
    bounds: Any = None,
    callback: Callable[..., Any] | None = None,
    jac: Any = None,
    hess: Any = None,
    hessp: Any = None,
    tol: float | None = None,
    maxiter: int | None = None,
    maxfev: int | None = None,
    **options: Any,
) -> Result:
    """The search as a `method` for `scipy.optimize.minimize`.

    Parameters
    ----------
    fun, x0, args, bounds, callback
        As `scipy.optimize.minimize` passes them.
    jac, hess, hessp, tol
        Unused. Derivatives come from the traced function, and minima are polished until rounding
        ends it.
    maxiter, maxfev : int, optional
        A function that is not traced is called at most `maxfev` times, and at most as often as
        `maxiter` gradients would need.
    **options
        Keywords of `minimize`.

    Returns
    -------
    Result
    """
    limits = [] if maxfev is None else [checks.count("maxfev", maxfev, 1, math.inf)]
    if maxiter is not None:
        limits.append(checks.count("maxiter", maxiter, 1, math.inf) * (np.size(x0) + 1))
    if type(fitter := getattr(fun, "__self__", None)).__module__.startswith("lmfit."):
        # Past its own limit, lmfit would abort with the last point instead of the best.
        limits.append(max(1, int(vars(fitter)["max_nfev"]) - _LMFIT_OWN_CALLS))
        fun, options = partial(_nan_for_lmfit_error, fun), {"trace": False} | options
        bounds = _lmfit_bounds(vars(fitter)["result"]) if bounds is None else bounds
    elif jac is not None and jac == getattr(fun, "derivative", None):
        # For jac=True, SciPy has wrapped the function in a cache, which could not be traced.
        fun = partial(_first_result, vars(fun)["fun"])
    if isinstance(bounds, Bounds):
        bounds = Bounds(*np.broadcast_arrays(bounds.lb, bounds.ub, x0)[:2])
    if callback is not None:
        callback = partial(_call_back, callback)
    limit = min(limits, default=None)
    return search(fun, bounds, args, limit, is_drop_in=False, x0=x0, callback=callback, **options)


def _first_result(func: Callable[..., Any], x: np.ndarray, *args: Any) -> Any:
    return func(x, *args)[0]


def _call_back(callback: Callable[..., Any], found: Any) -> Any:
    if takes_result(callback):
        return callback(intermediate_result=found)
    callback(found.x)
    return None


def _lmfit_bounds(fit: Any) -> list[tuple[float, float]]:
    """The ranges of lmfit's internal variables in which each value of a parameter occurs once.

    It maps them through a sine if a parameter has two bounds, and an even function if it has one.
    """
    by_finite_bounds = (-math.inf, math.inf), (0, math.inf), (-math.pi / 2, math.pi / 2)
    parameters = (fit.params[name] for name in fit.var_names)
    return [by_finite_bounds[np.isfinite([each.min, each.max]).sum()] for each in parameters]


def _nan_for_lmfit_error(fun: Callable[..., Any], x: np.ndarray, *args: Any) -> Any:
    """A value of lmfit's objective. It raises where a model has none, which a search will meet."""
    try:
        return fun(x, *args)
    except ValueError as error:
        if "NaN values" not in str(error):
            raise
        return math.nan
