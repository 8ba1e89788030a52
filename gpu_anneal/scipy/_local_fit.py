"""SciPy's own local fit, with its calls of the model counted against its own limit."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import Bounds, OptimizeWarning

# The factors in SciPy's default limits: for "lm" with finite differences, and otherwise.
_LM_FACTOR, _OTHER_FACTOR = 200, 100
# How SciPy words the errors that only mean that its start was poor.
_POOR_START = ("Optimal parameters not found", "Residuals are not finite")


class LocalFit(NamedTuple):
    """What `curve_fit` returns, with `infodict`, `mesg` and `ier` as `report`; or its `failure`."""

    popt: np.ndarray
    pcov: np.ndarray
    report: tuple[Any, ...]
    failure: Exception | None = None


class _OutOfCalls(Exception):
    pass


class LocalFitter:
    """Runs `scipy.optimize.curve_fit` from any start, and keeps count of the `calls` of all runs.

    The first run shows the `x` that SciPy passes to the model, and the `start` that it chooses.
    """

    x: Any
    start: np.ndarray

    def __init__(self, model: Callable[..., Any], xdata: Any, ydata: Any, keywords: dict[str, Any]):
        self.model, self.keywords = model, keywords
        self._xdata, self._ydata = xdata, ydata
        self.calls, self._has_run = 0, False

    def fit(self, p0: Any) -> LocalFit:
        """The fit from a start. Errors in the arguments or in the model are raised."""

        # SciPy counts the parameters by the signature of what it is given.
        @functools.wraps(self.model)
        def counted(x: Any, *p: Any) -> Any:
            if not hasattr(self, "start"):
                self.x, self.start = x, np.array(p, float)
            if self._has_run and self.calls_left < 1:
                raise _OutOfCalls
            self.calls += 1
            return self.model(x, *p)

        try:
            with warnings.catch_warnings(action="ignore", category=OptimizeWarning):
                popt, pcov, *report = scipy.optimize.curve_fit(
                    counted, self._xdata, self._ydata, p0, full_output=True, **self.keywords
                )
        except (RuntimeError, ValueError, _OutOfCalls) as error:
            if not (isinstance(error, _OutOfCalls) or str(error).startswith(_POOR_START)):
                raise
            return _failed(error)
        finally:
            self._has_run = True
        if not np.isfinite(report[0]["fvec"]).all():
            return _failed(RuntimeError("Optimal parameters not found: the model is not finite"))
        return LocalFit(popt, pcov, tuple(report))

    @property
    def box(self) -> np.ndarray:
        """The bounds, as (parameter, side)."""
        bounds = self.keywords["bounds"]
        sides = (bounds.lb, bounds.ub) if isinstance(bounds, Bounds) else bounds
        return np.column_stack([np.broadcast_to(side, self.start.shape) for side in sides]) * 1.0

    @property
    def calls_left(self) -> int:
        """How many more calls of the model SciPy's limit allows."""
        return self.most_calls - self.calls

    @property
    def given_limit(self) -> Any:
        return self.keywords.get("max_nfev") or self.keywords.get("maxfev")

    @property
    def most_calls(self) -> int:
        keywords, size, given = self.keywords, len(self.start), self.given_limit
        per_step = 1 if callable(keywords["jac"]) else size + 1
        if keywords["method"] == "lm" or not (keywords["method"] or np.isfinite(self.box).any()):
            factor = _OTHER_FACTOR if per_step == 1 else _LM_FACTOR
            return int(given or factor * (size + 1))
        # These methods do not count the calls of their finite differences.
        return int(given or _OTHER_FACTOR * size) * per_step

    def weighted_data(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The `y` that is fitted, and any weights: one for each, or a matrix for all residuals."""
        y, sigma = np.asarray(self._ydata, float), self.keywords["sigma"]
        sigma = None if sigma is None else np.asarray(sigma, float)
        if self.keywords["nan_policy"] == "omit":
            x = np.asarray(self._xdata, float)
            kept = ~(np.isnan(x).reshape(-1, x.shape[-1]).any(axis=0) | np.isnan(y))
            y = y[kept]
            if sigma is not None and sigma.size > 1:
                sigma = sigma[np.ix_(*[kept] * sigma.ndim)]
        if sigma is None or sigma.size == 1 or sigma.ndim == 1:
            return y, None if sigma is None else 1 / sigma.ravel()
        return y, solve_triangular(cholesky(sigma, lower=True), np.eye(len(sigma)), lower=True)


def _failed(error: Exception) -> LocalFit:
    return LocalFit(np.empty(0), np.empty(0), (), error)
