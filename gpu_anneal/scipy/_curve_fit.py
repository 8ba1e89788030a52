"""`curve_fit`: a global fit behind that function's interface.

SciPy's own local fit runs first. It checks the arguments as SciPy does, and its answer stands
unless a better one turns up. So of several equal minima, the user gets the one that `p0` leads to.
"""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import OptimizeWarning

from gpu_anneal.api import minimize
from gpu_anneal.engine.options import CallLimit
from gpu_anneal.fitting.api import least_squares
from gpu_anneal.fitting.losses import LOSSES, Loss
from gpu_anneal.fitting.residuals import Misfit
from gpu_anneal.status import Status

from ._local_fit import LocalFit, LocalFitter
from ._search import traces

# A minimum is better if it is lower by this share, and by this share of the data's own squares.
_LEAST_GAIN, _ROUNDING = 1e-6, 1e-15
# Open bounds are first closed at these multiples of the start or of the best fit so far.
_NEAR, _FAR = 10, 1000
# Beyond those it takes this share, as rounding lets a wave of huge frequency follow the noise.
_LEAST_GAIN_ANYWHERE = 0.5
# A search of a traced model computes about so many residuals at most, in no fewer evaluations.
_MOST_RESIDUALS, _FEWEST_EVALUATIONS = 20_000_000, 20_000
# The search of a black box leaves this share of the calls for a local fit of what it finds.
_SHARE_FOR_POLISH = 0.25
# The arguments have no seed, and SciPy's fits are repeatable.
_SEARCH: dict[str, Any] = {"rng": 0, "disp": False}


def curve_fit(
    f: Callable[..., Any],
    xdata: Any,
    ydata: Any,
    p0: Any = None,
    sigma: Any = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Any = (-np.inf, np.inf),
    method: str | None = None,
    jac: Any = None,
    *,
    full_output: bool = False,
    nan_policy: str | None = None,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Fit a model to data globally, called as `scipy.optimize.curve_fit`.

    Parameters
    ----------
    f, xdata, ydata, sigma, absolute_sigma, check_finite, bounds, full_output, nan_policy
        As in SciPy.
    p0 : array_like, optional
        A hint. The fit never ends in a worse minimum than SciPy's does from there.
    method, jac, **kwargs
        For SciPy's local fit. `loss` and `f_scale` also define what is minimised. A model that is
        not traced is called no more often than `maxfev` or `max_nfev` allow. Their defaults
        hold too, but the attempt to trace may add a few calls.

    Returns
    -------
    popt, pcov : ndarray
        The parameters and their covariance; with `full_output` also `infodict`, `mesg` and `ier`.

    Raises
    ------
    RuntimeError
        If no minimum was found.

    Examples
    --------
    >>> t = np.linspace(0, 3, 50)
    >>> curve_fit(lambda t, w: np.sin(w * t), t, np.sin(9 * t), bounds=(0, 20))[0].round(6)
    array([9.])
    """
    keywords = {"sigma": sigma, "absolute_sigma": absolute_sigma, "check_finite": check_finite}
    keywords |= {"bounds": bounds, "method": method, "jac": jac, "nan_policy": nan_policy}
    fitter = LocalFitter(f, xdata, ydata, keywords | kwargs)
    best = fitter.fit(p0)
    # A search meets overflows and failing solvers, which are none of the user's concern.
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        best = _GlobalFitter(fitter).improved(best)
    if best.failure is not None:
        raise best.failure
    if not np.isfinite(best.pcov).all():
        message = "Covariance of the parameters could not be estimated"
        warnings.warn(message, OptimizeWarning, stacklevel=2)
    return (best.popt, best.pcov, *best.report) if full_output else (best.popt, best.pcov)


class _GlobalFitter:
    """Looks for a better minimum of the problem that a `LocalFitter` has been run on."""

    def __init__(self, local: LocalFitter):
        self.local, keywords = local, local.keywords
        y, weights = local.weighted_data()
        self.residuals = _residuals(local.model, local.x, y, weights)
        self.points = y.size
        self.size_of_data = float(np.sum(_weighted(y, weights) ** 2))
        self.loss = {name: keywords[name] for name in ("loss", "f_scale") if name in keywords}
        loss = Loss(keywords.get("loss", "linear"), keywords.get("f_scale", 1.0))
        self.misfit = Misfit(self.residuals, loss, False, local.model)

    def improved(self, found: LocalFit) -> LocalFit:
        """A fit that is better than SciPy's, or else that one."""
        if self.loss.get("loss", "linear") not in LOSSES:
            return found
        local = self.local
        # A poor start may use up the default limit, and that is when a search is needed most.
        allowed = local.calls_left if local.given_limit else local.most_calls
        limit = CallLimit(allowed, reserved=0)
        if traces(self.misfit, local.box, (), limit, x0=local.start):
            return self._compiled(found)
        local.calls += limit.used
        return self._as_black_box(found)

    def _is_better(self, value: float, found: LocalFit, gain: float = _LEAST_GAIN) -> bool:
        if found.failure is not None:
            return math.isfinite(value)
        own = self.misfit.loss(found.report[0]["fvec"]).sum()
        return bool(value < (1 - gain) * own - _ROUNDING * self.size_of_data)

    def _compiled(self, found: LocalFit) -> LocalFit:
        """Search ever further from the start, so that the nearest of equal minima wins."""
        local = self.local
        if np.isfinite(local.box).all():
            return self._searched(local.box, found, _LEAST_GAIN)
        found = self._searched(self._closed(found, _NEAR, keeps_signs=True), found, _LEAST_GAIN)
        found = self._searched(self._closed(found, _FAR, keeps_signs=False), found, _LEAST_GAIN)
        anywhere = self._searched(local.box, found, _LEAST_GAIN_ANYWHERE)
        return anywhere if found.failure or np.isfinite(anywhere.pcov).all() else found

    def _searched(self, box: np.ndarray, found: LocalFit, gain: float) -> LocalFit:
        """The global fit within a box if it is better by the share `gain`, and else `found`."""
        local = self.local
        fit = least_squares(
            self.residuals,
            box,
            absolute_sigma=bool(local.keywords["absolute_sigma"]),
            p0=self._known(found),
            maxfun=max(_MOST_RESIDUALS // self.points, _FEWEST_EVALUATIONS),
            **self.loss,
            **_SEARCH,
        )
        nearest_bounds = np.where(fit.x - box[:, 0] < box[:, 1] - fit.x, *local.box.T)
        is_held_back = (fit.on_bound & np.isinf(nearest_bounds)).any()
        if (
            is_held_back
            or fit.status == Status.UNBOUNDED
            or not self._is_better(fit.fun, found, gain)
        ):
            return found
        # SciPy only fills in its report, as its finite differences are less exact than the graph.
        local.calls = 0
        signs = self._signs_of_start(fit.x)
        x, cov = signs * fit.x, np.outer(signs, signs) * fit.cov
        polished = local.fit(x)
        details, *_ = report = polished.report if polished.failure is None else ({}, fit.message, 1)
        details.update(nfev=int(fit.nfev), fvec=np.ravel(self.residuals(x)))
        return LocalFit(x, np.where(np.isfinite(cov), cov, np.inf), report)

    def _signs_of_start(self, x: np.ndarray) -> np.ndarray:
        """Factors of 1 or -1 that restore the start's signs where those do not matter.

        That is so for one parameter, as a peak's width, or for two, as a sine's height and rate.
        """
        signs, value, (low, high) = np.ones(len(x)), self.misfit(x), self.local.box.T
        (others,) = np.nonzero((x * self.local.start < 0) & (low <= -x) & (-x <= high))
        for group in map(list, [*zip(others), *itertools.combinations(others, 2)]):
            tried = signs.copy()
            tried[group] = -1
            if math.isclose(self._value_or_nan(tried * x), value, rel_tol=_ROUNDING):
                signs = tried
        return signs

    def _known(self, found: LocalFit) -> np.ndarray:
        return np.array([self.local.start] if found.failure else [self.local.start, found.popt])

    def _closed(self, found: LocalFit, reach: float, keeps_signs: bool) -> np.ndarray:
        """The bounds, with each open side at a multiple of the start or of the best fit so far."""
        known, box = self._known(found), self.local.box
        sizes = abs(known).max(axis=0)
        far = reach * np.where(sizes > 0, sizes, 1)
        low = np.where(keeps_signs & (known > 0).all(axis=0), 0, -far)
        high = np.where(keeps_signs & (known < 0).all(axis=0), 0, far)
        return np.where(np.isfinite(box), box, np.column_stack([low, high]))

    def _as_black_box(self, found: LocalFit) -> LocalFit:
        local = self.local
        if (calls := int((1 - _SHARE_FOR_POLISH) * local.calls_left)) < 1:
            return found
        # A simulation may never end at absurd values.
        box = self._closed(found, _NEAR, keeps_signs=True)
        searched = minimize(self._value_or_nan, box, trace=False, maxfun=calls, **_SEARCH)
        local.calls += int(searched.nfev)
        if not self._is_better(searched.fun, found):
            return found
        polished = local.fit(searched.x)
        return found if polished.failure else polished

    def _value_or_nan(self, p: np.ndarray) -> Any:
        """The misfit. The model has worked at the start, so an error only rules out this point."""
        try:
            return self.misfit(p)
        except Exception:
            return math.nan


def _residuals(
    model: Callable[..., Any], x: Any, y: np.ndarray, weights: np.ndarray | None
) -> Callable[[np.ndarray], Any]:
    def residuals(p: np.ndarray) -> Any:
        return _weighted(model(x, *p) - y, weights)

    return residuals


def _weighted(values: Any, weights: np.ndarray | None) -> Any:
    if weights is None:
        return values
    return weights @ values if weights.ndim == 2 else weights * values
