"""The public functions `fit` and `least_squares`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpu_anneal.api import checked_call
from gpu_anneal.engine.options import Options
from gpu_anneal.methods.base import Method
from gpu_anneal.problem import checks
from gpu_anneal.problem.bounds import refuse_discrete
from gpu_anneal.problem.problem import Problem
from gpu_anneal.results.fit import Fit
from gpu_anneal.results.output import claim_output
from gpu_anneal.results.records import Points
from gpu_anneal.results.result import Result

from . import padding, parameters
from .correlation import Whitening
from .covariance import Estimates
from .curves import fitted_curve
from .data_sets import DataSets, Source, from_arrays, without_nan
from .errors import Residuals, concatenated, errors_at_best
from .linear import solve_if_linear
from .losses import LOSSES, Loss
from .parts import Part
from .poles import name_poles
from .residuals import Misfit, Model
from .search import search

# Padding is tried at so many random points before the search.
_PADDING_TRIALS = 16


def fit(
    model: Callable[..., Any],
    x: Any,
    y: Any,
    bounds: Any = None,
    sigma: Any = None,
    absolute_sigma: bool = False,
    loss: str = "linear",
    *,
    f_scale: float = 1.0,
    p0: Any = None,
    nan_policy: str = "raise",
    data: Any = None,
    by: Any = None,
    **keywords: Any,
) -> Fit:
    """Fit a model to data, with no starting guess, and estimate the errors of its parameters.

    Parameters
    ----------
    model : callable
        ``model(x, a, b, ...)`` returns a value for each `y`, as for `scipy.optimize.curve_fit`.
    x : array_like or Each
        The independent variable, or a row for each of several.
    y : array_like or Each
        The data, real or complex. An `Each` holds many data sets, which may differ in length.
    bounds : dict, sequence of (low, high) or scipy.optimize.Bounds, optional
        The range of each parameter. Those that a dict leaves out have none, and equal bounds fix
        a parameter.
    sigma : float, array_like or Each, optional
        The standard deviation of each `y`, or their covariance matrix.
    absolute_sigma : bool
        Whether `sigma` is the true size of the noise. Otherwise only its ratios count, and the
        size is estimated from the residuals.
    loss : {"linear", "soft_l1", "huber", "cauchy", "arctan"}
        The loss, as in `scipy.optimize.least_squares`. All but the first discount outliers.
    f_scale : float
        The size of a weighted residual from which a robust loss discounts it.
    p0 : array_like or dict, optional
        A hint: the start of one chain, and the sizes of the parameters.
    nan_policy : {"raise", "omit"}
        Whether a NaN in the data is an error, or its point is left out.
    data : DataFrame or dict of columns, optional
        A table. `x`, `y` and `sigma` then name its columns, and `x` may be a list of names.
    by : str or list of str, optional
        Columns of `data`. The rows of each label in them are fitted apart.
    **keywords
        As for `minimize`.

    Returns
    -------
    Fit
        The `params`, their `stderr` and `cov`, and all that `minimize` returns.

    See Also
    --------
    least_squares, load

    Examples
    --------
    >>> line = fit(lambda x, a, b: a + b * x, [0, 1, 2, 3], [1.1, 2.9, 5.1, 6.9])
    >>> line.x.round(2), line.stderr.round(2)
    (array([1.06, 1.96]), array([0.11, 0.06]))
    """
    settings = _settings(loss, f_scale, absolute_sigma)
    omit = checks.choice("nan_policy", nan_policy, ("raise", "omit")) == "omit"
    if "args" in keywords:
        raise TypeError("fit has no args: bind them to the model with functools.partial")
    p0 = _one_start(p0, keywords)
    bounds = parameters.named_bounds(model, bounds, p0)
    source = _source(x, y, sigma, data, by, omit)
    sets = without_nan(source, omit, lambda x: model(x, *parameters.plain_values(bounds)))
    settings |= {"predictors": source.names["x"], "response": source.names["y"][0]}

    whitening = None if sets.correlations is None else Whitening.of(sets.correlations)
    wrapped = Model(model, sets.has_complex_x, np.iscomplexobj(sets.y), whitening)
    misfit = _misfit(model, wrapped.residuals, settings, keywords)
    keywords["x0"] = parameters.start(p0, bounds)
    if sets.axis is not None:
        keywords.setdefault("record", 0)  # the paths of many data sets would outweigh their data
    with np.errstate(all="ignore"):
        whole, method, options = checked_call(misfit, bounds, (sets.axis,), keywords)
        parts, tried = _parts(wrapped, sets, whole, method)
        with parameters.explaining_errors(whole.box.names):
            result = search(Part.whole(whole, method), parts, options)
        _require_harmless_padding(wrapped, sets, tried, whole, result)

        numbers = sets.of_cells(whole.sweep)
        name_poles(result, misfit, parts, sets, numbers)
        counts = sets.counts[numbers]
        real_counts = 2 * counts if wrapped.has_complex_y else counts
        estimates, chunks = _estimate_errors(result, misfit, parts, absolute_sigma, real_counts)
        residuals = concatenated(chunks, counts, sets.y.dtype)
        residuals = residuals if whitening is None else whitening.undone(residuals)
        points = _points(sets, sets.positions(numbers), residuals)
        curve = fitted_curve(wrapped, sets, whole, result)
    result.settings.update(settings)
    return _finished(
        Fit(**result, **estimates._asdict(), points=counts, data=points, curve=curve), options
    )


def least_squares(
    residuals: Callable[..., Any],
    bounds: Any = None,
    args: Any = (),
    loss: str = "linear",
    *,
    f_scale: float = 1.0,
    absolute_sigma: bool = False,
    p0: Any = None,
    **keywords: Any,
) -> Fit:
    """Find the global minimum of a sum of squares, and estimate the errors of its parameters.

    Parameters
    ----------
    residuals : callable
        ``residuals(p, *args)`` takes a vector of parameters, and returns real or complex numbers.
    bounds, args
        As for `minimize`. With `p0`, the bounds may be left out.
    loss, f_scale, p0
        As for `fit`.
    absolute_sigma : bool
        Whether each residual has been divided by its true standard deviation.
    **keywords
        As for `minimize`.

    Returns
    -------
    Fit

    Examples
    --------
    >>> least_squares(lambda p: p[0] - np.array([1, 2, 6]), {"mean": (None, None)}).x.round(6)
    array([3.])
    """
    if not callable(residuals):
        checks.refuse("residuals", residuals, "a function residuals(p, *args)", TypeError)
    settings = _settings(loss, f_scale, absolute_sigma)
    parameters.refuse_start(bounds)
    refuse_discrete(bounds)
    misfit = _misfit(residuals, residuals, settings, keywords)
    keywords["x0"] = _one_start(p0, keywords)
    with np.errstate(all="ignore"):
        problem, method, options = checked_call(misfit, bounds, args, keywords)
        parts = [Part.whole(problem, method)]
        result = search(parts[0], parts, options)
        estimates, chunks = _estimate_errors(result, misfit, parts, absolute_sigma)
    counts = np.zeros(problem.sweep.cells, np.int64)
    for cells, values in chunks:
        counts[cells] = values.shape[1]
    points = Points(concatenated(chunks, counts, np.dtype(float)))
    result.settings.update(settings)
    return _finished(Fit(**result, **estimates._asdict(), points=counts, data=points), options)


def _settings(loss: Any, f_scale: Any, absolute_sigma: Any) -> dict[str, Any]:
    """The checked keywords that both kinds of fit add to `Result.settings`."""
    return {
        "loss": checks.choice("loss", loss, LOSSES),
        "f_scale": checks.positive("f_scale", f_scale),
        "absolute_sigma": checks.flag("absolute_sigma", absolute_sigma),
    }


def _misfit(
    function: Any, residuals: Any, settings: dict[str, Any], keywords: dict[str, Any]
) -> Misfit:
    vectorized = checks.flag("vectorized", keywords.get("vectorized", False))
    return Misfit(residuals, Loss(settings["loss"], settings["f_scale"]), vectorized, function)


def _one_start(p0: Any, keywords: dict[str, Any]) -> Any:
    if p0 is not None and keywords.get("x0") is not None:
        raise TypeError("p0 and x0 are two names for the start: give one")
    return keywords.get("x0") if p0 is None else p0


def _source(x: Any, y: Any, sigma: Any, data: Any, by: Any, omit: bool) -> Source:
    if data is not None:
        from .frames import from_frame  # pandas is slow to import

        return from_frame(data, x, y, sigma, by, omit)
    if by is not None:
        raise TypeError("by names a column, so it needs data=; for lists, use Each(values, name)")
    return from_arrays(x, y, sigma)


def _parts(
    model: Model, sets: DataSets, whole: Problem, method: Method
) -> tuple[list[Part], np.ndarray]:
    """The runs that cover all data sets, and a few data sets that they pad."""
    tried, samples = padding.tried_sets(sets.counts), whole.box.samples(_PADDING_TRIALS)
    can_pad = all(padding.ignores_padding(model, sets, k, p) for k in tried for p in samples)
    groups = padding.length_groups(sets.counts, can_pad)
    if sets.axis is None or len(groups[0]) == len(sets.counts):
        parts = [Part.whole(replace(whole, args=padding.arguments(sets, groups[0])), method)]
    else:
        parts = [
            Part.of(whole, method, sets.axis, group, padding.arguments(sets, group))
            for group in groups
        ]
    return parts, tried if can_pad else tried[:0]


def _require_harmless_padding(
    model: Model, sets: DataSets, tried: Sequence[int] | np.ndarray, whole: Problem, result: Result
) -> None:
    """Try padding again at the answers, as random parameters may have hidden its effect."""
    points, numbers = np.reshape(result.x, (-1, whole.size)), sets.of_cells(whole.sweep)
    for number in tried:
        if not padding.ignores_padding(model, sets, number, points[np.argmax(numbers == number)]):
            raise ValueError(
                "The model's value at a point depends on the other points, so data sets of unequal "
                "length cannot share a run: fit those of each length in a call of their own"
            )


def _estimate_errors(
    result: Result,
    misfit: Misfit,
    parts: Sequence[Part],
    absolute_sigma: bool,
    counts: np.ndarray | None = None,
) -> tuple[Estimates, list[Residuals]]:
    """The `errors_at_best`, after any linear fit in `result` that needs it has been solved."""
    estimates, chunks = errors_at_best(result, misfit, parts, absolute_sigma, counts)
    if solve_if_linear(result, misfit, parts, estimates.undetermined):
        return errors_at_best(result, misfit, parts, absolute_sigma, counts)
    return estimates, chunks


def _points(sets: DataSets, positions: np.ndarray, residuals: np.ndarray) -> Points:
    y, sigma = sets.y[positions], None if sets.sigma is None else sets.sigma[positions]
    x = None if sets.x is None or sets.has_complex_x else sets.x[:, positions]
    return Points(residuals, y, y - (residuals if sigma is None else residuals * sigma), sigma, x)


def _finished(fit: Fit, options: Options) -> Fit:
    """Finish a fit, and add it to the file that the search wrote, which stays resumable."""
    # Where no value was finite, the search reports just any point.
    fit.x[np.isnan(fit.fun)] = np.nan
    if options.out is not None:
        from gpu_anneal.results.reading import load_state  # h5py is slow to import
        from gpu_anneal.results.writing import write_result

        with claim_output(options.out, overwrite=True) as path:
            write_result(path, fit, load_state(path))
    return fit
