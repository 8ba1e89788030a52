"""Rules for the distributions of `scipy.stats` whose functions have formulas."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import (
    betainc,
    betaincc,
    betaln,
    expit,
    gammainc,
    gammaincc,
    gammaln,
    log_ndtr,
    ndtr,
    ndtri,
    stdtr,
    xlog1py,
    xlogy,
)

from gpu_anneal.tracing.values.conversion import lift
from gpu_anneal.tracing.values.selection import Selection

from .arrays import in_double
from .matrices import cholesky, solve_triangular
from .ufuncs import select

Formula = Callable[..., Any]
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


def _all_positive(*shapes: Any) -> Any:
    return math.prod(shape > 0 for shape in shapes) > 0


class Family(NamedTuple):
    """The formulas of a distribution, in the standardised variable and the shape parameters.

    `supports` says where the density is not zero, and `accepts` which shape parameters are valid.
    """

    log_density: Formula
    supports: Formula = lambda z, *shapes: True
    accepts: Formula = _all_positive
    cdf: Formula | None = None
    sf: Formula | None = None
    logcdf: Formula | None = None
    logsf: Formula | None = None
    ppf: Formula | None = None


def _from_zero(z: Any, *shapes: Any) -> Any:
    return z >= 0


def _is_count(k: Any, *shapes: Any) -> Any:
    return (k >= 0) & (np.floor(k) == k)


def _log_choose(n: Any, k: Any) -> Any:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def _log_gamma_density(z: Any, a: Any) -> Any:
    return xlogy(a - 1, z) - z - gammaln(a)


def _log_student(z: Any, df: Any) -> Any:
    return -betaln(0.5, df / 2) - 0.5 * np.log(df) - (df + 1) / 2 * np.log1p(z * z / df)


def _log1p_ratio(z: Any, c: Any) -> Any:
    """`log(1 + c * z) / c`, or its limit where `c` is zero."""
    return select(c == 0, z, np.log1p(c * z) / c)


def _positive_part(z: Any) -> Any:
    return np.maximum(z, 0.0)


def _from_tails(
    log_density: Formula, *conditions: Formula, cdf: Formula, sf: Formula, counts: bool = False
) -> Family:
    """A family whose `logcdf` and `logsf` follow from its tails, in the way of SciPy's."""

    def logarithm(tail: Formula, opposite: Formula) -> Formula:
        def formula(*arguments: Any) -> Any:
            value = tail(*arguments)
            if counts:
                return np.log(value)
            return select(value < 0.5, np.log(value), np.log1p(-opposite(*arguments)))

        return formula

    family = Family(log_density, *conditions)
    return family._replace(cdf=cdf, sf=sf, logcdf=logarithm(cdf, sf), logsf=logarithm(sf, cdf))


def _count_tail(tail: Formula, below: float, is_bounded: bool = False) -> Formula:
    """A tail at any number, from its formula at a count. Below 0, it has the value `below`.

    If `is_bounded`, the first shape is the highest count.
    """

    def formula(k: Any, *shapes: Any) -> Any:
        inside = tail(np.floor(k), *shapes)
        beyond = k >= (shapes[0] if is_bounded else math.inf)
        return select(k < 0, below, select(beyond, 1 - below, inside))

    return formula


FAMILIES = {
    "norm": Family(
        lambda z: -0.5 * z * z - _LOG_ROOT_TWO_PI,
        cdf=ndtr,
        sf=lambda z: ndtr(-z),
        logcdf=log_ndtr,
        logsf=lambda z: log_ndtr(-z),
        ppf=ndtri,
    ),
    "cauchy": Family(lambda z: -math.log(math.pi) - np.log1p(z * z)),
    "laplace": Family(lambda z: -abs(z) - math.log(2)),
    "logistic": Family(
        lambda z: -abs(z) - 2 * np.log1p(np.exp(-abs(z))), cdf=expit, sf=lambda z: expit(-z)
    ),
    "t": _from_tails(_log_student, cdf=lambda z, df: stdtr(df, z), sf=lambda z, df: stdtr(df, -z)),
    "gumbel_r": Family(lambda z: -z - np.exp(-z), cdf=lambda z: np.exp(-np.exp(-z))),
    "uniform": Family(lambda z: 0 * z, lambda z: (z >= 0) & (z <= 1), cdf=lambda z: z.clip(0, 1)),
    "expon": Family(
        lambda z: -z,
        _from_zero,
        cdf=lambda z: -np.expm1(-_positive_part(z)),
        sf=lambda z: np.exp(-_positive_part(z)),
        logsf=lambda z: -_positive_part(z),
    ),
    "weibull_min": Family(
        lambda z, c: np.log(c) + xlogy(c - 1, z) - z**c,
        _from_zero,
        cdf=lambda z, c: -np.expm1(-(_positive_part(z) ** c)),
        sf=lambda z, c: np.exp(-(_positive_part(z) ** c)),
        logsf=lambda z, c: -(_positive_part(z) ** c),
    ),
    "lognorm": Family(
        lambda z, s: -0.5 * (np.log(z) / s) ** 2 - np.log(s * z) - _LOG_ROOT_TWO_PI,
        lambda z, s: z > 0,
        cdf=lambda z, s: ndtr(np.log(_positive_part(z)) / s),
        sf=lambda z, s: ndtr(-np.log(_positive_part(z)) / s),
        logsf=lambda z, s: log_ndtr(-np.log(_positive_part(z)) / s),
        ppf=lambda q, s: np.exp(s * ndtri(q)),
    ),
    "gamma": _from_tails(
        _log_gamma_density,
        _from_zero,
        cdf=lambda z, a: gammainc(a, _positive_part(z)),
        sf=lambda z, a: gammaincc(a, _positive_part(z)),
    ),
    "chi2": _from_tails(
        lambda z, df: _log_gamma_density(z / 2, df / 2) - math.log(2),
        _from_zero,
        cdf=lambda z, df: gammainc(df / 2, _positive_part(z) / 2),
        sf=lambda z, df: gammaincc(df / 2, _positive_part(z) / 2),
    ),
    "beta": _from_tails(
        lambda z, a, b: xlogy(a - 1, z) + xlog1py(b - 1, -z) - betaln(a, b),
        lambda z, a, b: (z >= 0) & (z <= 1),
        cdf=lambda z, a, b: betainc(a, b, np.clip(z, 0, 1)),
        sf=lambda z, a, b: betaincc(a, b, np.clip(z, 0, 1)),
    ),
    "genextreme": Family(
        lambda z, c: (c - 1) * _log1p_ratio(z, -c) - np.exp(-_log1p_ratio(z, -c)),
        lambda z, c: c * z < 1,
        np.isfinite,
    ),
    "genpareto": Family(
        lambda z, c: -(1 + c) * _log1p_ratio(z, c),
        lambda z, c: (z >= 0) & (c * z > -1),
        np.isfinite,
    ),
    "poisson": _from_tails(
        lambda k, mu: xlogy(k, mu) - gammaln(k + 1) - mu,
        _is_count,
        _from_zero,
        cdf=_count_tail(lambda k, mu: gammaincc(k + 1, mu), 0.0),
        sf=_count_tail(lambda k, mu: gammainc(k + 1, mu), 1.0),
        counts=True,
    ),
    "bernoulli": Family(
        lambda k, p: xlogy(k, p) + xlog1py(1 - k, -p),
        lambda k, p: (k == 0) | (k == 1),
        lambda p: (p >= 0) & (p <= 1),
    ),
    "binom": _from_tails(
        lambda k, n, p: _log_choose(n, k) + xlogy(k, p) + xlog1py(n - k, -p),
        lambda k, n, p: _is_count(k) & (k <= n),
        lambda n, p: _is_count(n) & (p >= 0) & (p <= 1),
        cdf=_count_tail(lambda k, n, p: betaincc(k + 1, n - k, p), 0.0, is_bounded=True),
        sf=_count_tail(lambda k, n, p: betainc(k + 1, n - k, p), 1.0, is_bounded=True),
        counts=True,
    ),
    "nbinom": _from_tails(
        lambda k, n, p: _log_choose(n + k - 1, k) + n * np.log(p) + xlog1py(k, -p),
        _is_count,
        lambda n, p: (n > 0) & (p > 0) & (p <= 1),
        cdf=_count_tail(lambda k, n, p: betainc(n, k + 1, p), 0.0),
        sf=_count_tail(lambda k, n, p: betaincc(n, k + 1, p), 1.0),
        counts=True,
    ),
}


def _formula(name: str, method: str) -> Formula | None:
    """Return a function that computes `method`, such as "pdf", of the distribution `name`.

    The function takes `(x, loc, scale, *shapes)`. The result is None if that method cannot be
    traced.
    """
    family = FAMILIES[name]

    def log_density(x: Any, loc: Any, scale: Any, *shapes: Any) -> Any:
        z = (x - loc) / scale
        inside = np.isnan(z) | family.supports(z, *shapes)
        return select(inside, family.log_density(z, *shapes) - np.log(scale), -math.inf)

    if method in ("logpdf", "logpmf"):
        return log_density
    if method in ("pdf", "pmf"):
        return lambda *arguments: np.exp(log_density(*arguments))
    if method == "ppf" and (quantile := family.ppf):
        return lambda q, loc, scale, *shapes: loc + scale * quantile(q, *shapes)
    tail = getattr(family, method) if method in ("cdf", "sf", "logcdf", "logsf") else None
    return tail and (lambda x, loc, scale, *shapes: tail((x - loc) / scale, *shapes))


def _evaluate(distribution: Any, formula: Formula, x: Any, *arguments: Any, **options: Any) -> Any:
    """Apply a formula to SciPy's arguments. It is NaN where the parameters are invalid."""
    shape_names = (distribution.shapes or "").replace(",", " ").split()
    names = [*shape_names, "loc", "scale"]
    given = {"loc": 0.0, "scale": 1.0} | dict(zip(names, arguments, strict=False)) | options
    x, *shapes, loc, scale = (
        item if isinstance(item, Selection) else in_double(item)[()]
        for item in (x, *(given[name] for name in names))
    )
    valid = (scale > 0) & FAMILIES[distribution.name].accepts(*shapes)
    return select(valid, formula(x, loc, scale, *shapes), math.nan)


class _Frozen:
    """A stand-in for a frozen distribution, such as `norm(loc, scale)`."""

    def __init__(self, distribution: Any, /, *arguments: Any, **options: Any):
        self._call = distribution, arguments, options

    def __getattr__(self, method: str) -> Formula:
        distribution, arguments, options = self._call
        if (formula := _formula(distribution.name, method)) is None:
            raise AttributeError(f"{distribution.name}.{method} is not among those that trace")
        return lambda x: _evaluate(distribution, formula, x, *arguments, **options)


def _multivariate_normal(method: str, x: Any, mean: Any, cov: Any) -> Any:
    factor = cholesky(in_double(cov))
    offsets = (in_double(x) - mean).reshape(-1, len(factor))
    distances = np.square(solve_triangular(factor, offsets.T, lower=True)).sum(0)
    value = -0.5 * distances - np.log(factor.diagonal()).sum() - len(factor) * _LOG_ROOT_TWO_PI
    value = value.reshape(lift(x).shape[:-1]).squeeze()
    return value if method == "logpdf" else np.exp(value)


def _is_known(distribution: Any) -> bool:
    name = getattr(distribution, "name", None)
    return (
        isinstance(name, str) and name in FAMILIES and type(distribution).__name__ == f"{name}_gen"
    )


def distribution_rule(function: Any) -> Formula | None:
    """The rule for calling a distribution or one of its methods, if there is one."""
    if _is_known(function):
        return partial(_Frozen, function)
    owner, method = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if type(owner).__name__ == "multivariate_normal_gen" and method in ("logpdf", "pdf"):
        return partial(_multivariate_normal, method)
    if owner is None or not _is_known(distribution := getattr(owner, "dist", owner)):
        return None
    if distribution is not owner:
        return getattr(_Frozen(distribution, *owner.args, **owner.kwds), method, None)
    formula = _formula(distribution.name, method)
    return formula and partial(_evaluate, distribution, formula)
