"""Rules for SciPy's functions other than ufuncs.

They are looked up by name, because importing all of SciPy to register them would be slow.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpu_anneal.tracing.recording import refuse
from gpu_anneal.tracing.values.conversion import lift
from gpu_anneal.tracing.values.stand_in import module_of

from . import eigenvalues, fourier, matrices, numerics, products
from .arrays import as_ndarray, in_double, joined
from .distributions import distribution_rule
from .rotations import Rotation
from .special import lambertw, spherical_bessel
from .splines import spline_rule
from .tensors import fold_rows
from .ufuncs import select

_LONGEST_QUADRATURE = 2048
_LONGEST_FILTER_STATE = 32
_LARGEST_FILTER_TAPE = 2**22


def _logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Any:
    values = as_ndarray(a)
    if b is not None:
        values = select(lift(b) == 0, -math.inf, values)
    peak = values.max(axis, keepdims=True)
    peak = select(np.isfinite(peak), peak, 0.0)
    terms = np.exp(values - peak)
    total = np.log((terms if b is None else b * terms).sum(axis, keepdims=True)) + peak
    return total if keepdims else total.squeeze(axis)


def _log_softmax(x: Any, axis: Any = None) -> Any:
    return x - _logsumexp(x, axis, keepdims=True)


def _softmax(x: Any, axis: Any = None) -> Any:
    terms = np.exp(x - lift(x).max(axis, keepdims=True))
    return terms / terms.sum(axis, keepdims=True)


def _distances(differences: Any, metric: str = "euclidean", *, p: float = 2) -> Any:
    """The lengths of the vectors on the last axis, in one of SciPy's metrics."""
    if metric == "sqeuclidean":
        return np.square(differences).sum(-1)
    orders = {"euclidean": 2, "cityblock": 1, "chebyshev": math.inf, "minkowski": p}
    if metric not in orders:
        refuse(f"the metric {metric!r}", f"use one of {', '.join(orders)}, or write it out")
    return products.norm(differences, None if orders[metric] == 2 else orders[metric], -1)


def _pdist(X: Any, *metric: Any, **options: Any) -> Any:
    points = in_double(X)
    first, second = np.triu_indices(len(points), 1)
    return _distances(points[first] - points[second], *metric, **options)


def _cdist(XA: Any, XB: Any, *metric: Any, **options: Any) -> Any:
    return _distances(in_double(XA)[:, None] - XB, *metric, **options)


def _rosen(x: Any) -> Any:
    x = as_ndarray(x)
    return np.sum(100.0 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2, 0)


def _weighted_sum(function: Any, y: Any, *settings: Any, axis: int = -1, **options: Any) -> Any:
    """The rule for a quadrature formula on known points, which is a weighted sum of `y`."""
    values = np.moveaxis(as_ndarray(y), axis, -1)
    if values.shape[-1] > _LONGEST_QUADRATURE:
        refuse(f"{function.__name__} on so many points", "use np.trapezoid")
    return values @ function(np.eye(values.shape[-1]), *settings, **options)


def _filter(b: Any, a: Any, x: Any) -> Any:
    """The rule for `lfilter`, in transposed direct form II like SciPy's own."""
    numerator, denominator = (np.atleast_1d(in_double(side)) for side in (b, a))
    if len(numerator) > _LONGEST_FILTER_STATE:
        # A gradient keeps the state of every step, so a long numerator becomes a convolution.
        signals = in_double(x)
        convolved = numerics.convolve_rows(signals, numerator, 0, signals.shape[-1])
        if len(denominator) == 1:
            return convolved / denominator[0]
        return _filter([1.0], denominator, convolved)
    tape = len(denominator) * lift(x).size
    if len(denominator) > _LONGEST_FILTER_STATE and tape > _LARGEST_FILTER_TAPE:
        refuse("so long a recursive filter on so long a signal", "use a filter of lower order")
    order = max(len(numerator), len(denominator), 2)
    numerator, denominator = (
        np.pad(side / denominator[0], (0, order - len(side))) for side in (numerator, denominator)
    )
    samples = np.moveaxis(in_double(x), -1, 0)[..., None]

    def step(delayed: Any, sample: Any) -> Any:
        output = numerator[0] * sample + delayed[..., :1]
        shifted = np.concatenate([delayed[..., 1:], np.zeros(sample.shape)], -1)
        return [shifted + numerator[1:] * sample - denominator[1:] * output], [output[..., 0]]

    _, (outputs,) = fold_rows(step, [np.zeros((*samples.shape[1:-1], order - 1))], [samples])
    return np.moveaxis(outputs, 0, -1)


def _convolve(in1: Any, in2: Any, mode: str = "full") -> Any:
    if lift(in1).ndim > 1 or (mode == "same" and len(in1) < len(in2)):
        refuse("this convolution", "use np.convolve")
    return np.convolve(as_ndarray(in1), in2, mode)  # type: ignore[call-overload]


_BY_NAME: dict[str, Callable[..., Any]] = {
    "special.logsumexp": _logsumexp,
    "special.lambertw": lambertw,
    "special.spherical_jn": partial(spherical_bessel, "J"),
    "special.spherical_yn": partial(spherical_bessel, "Y"),
    "special.softmax": _softmax,
    "special.log_softmax": _log_softmax,
    "spatial.pdist": _pdist,
    "spatial.cdist": _cdist,
    "spatial.distance_matrix": lambda x, y, p=2: _cdist(x, y, "minkowski", p=p),
    "spatial.euclidean": lambda u, v: _distances(lift(u) - v),
    "optimize.rosen": _rosen,
    "integrate.trapezoid": numerics.trapezoid,
    "integrate.cumulative_trapezoid": numerics.cumulative_trapezoid,
    "signal.lfilter": _filter,
    "signal.convolve": _convolve,
    "signal.fftconvolve": _convolve,
    "linalg.norm": products.norm,
    **matrices.BY_SCIPY_NAME,
    **eigenvalues.BY_SCIPY_NAME,
    **fourier.BY_SCIPY_NAME,
}


def scipy_rule(function: Any) -> Callable[..., Any] | None:
    """The rule for a function or a callable object of SciPy's, if there is one."""
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    package = module_of(function).split(".")[1:2]
    key = ".".join([*package, name])
    if package == ["stats"]:
        return distribution_rule(function)
    if package == ["interpolate"]:
        return spline_rule(function)
    if key in ("spatial.from_euler", "spatial.from_rotvec", "spatial.from_quat"):
        return getattr(Rotation, name)
    if key == "spatial.apply" and owner is not None:
        return Rotation(as_ndarray(owner.as_matrix())).apply
    if key == "sparse.dot":
        return partial(products.matmul, owner)
    if key == "integrate.simpson":
        return partial(_weighted_sum, function)
    if key == "spatial.squareform":
        return lambda X: joined([X], partial(function, checks=False))
    if key == "linalg.toeplitz":
        return lambda c, r=None: joined([c, as_ndarray(c).conj() if r is None else r], function)
    if key in ("linalg.hankel", "linalg.circulant", "linalg.block_diag"):
        return lambda *arrays: joined(arrays, function)
    return _BY_NAME.get(key) if owner is None else None
