"""Rules for NumPy's numerical routines, such as `diff`, `convolve` and `cov`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpu_anneal.tracing.recording import refuse
from gpu_anneal.tracing.values.conversion import as_array, lift
from gpu_anneal.tracing.values.selection import Selection
from gpu_anneal.tracing.values.stand_in import BOOL, COMPLEX, RULES, rule, wrap

from .arrays import array, as_ndarray, joined
from .ufuncs import elementwise, select


def with_axis_last(a: Any, axis: int | None) -> Any:
    """An operand with `axis` moved to the end, or flattened if `axis` is None."""
    values = as_ndarray(a)
    return values.ravel() if axis is None else np.moveaxis(values, axis, -1)


@rule(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    # Either gives a new value, and `np.positive` would make integers of booleans.
    is_boolean = getattr(a, "dtype", None) is BOOL
    result = elementwise(np.absolute if is_boolean else np.positive, a)
    for limit, bounds in ((np.maximum, (a_min, min)), (np.minimum, (a_max, max))):
        for bound in bounds:
            result = result if bound is None else elementwise(limit, result, bound)
    return result


@rule(np.round, np.around)
def _round(a: Any, decimals: int = 0) -> Any:
    if isinstance(a, Selection):
        return Selection(_round(a.whole, decimals), a.mask)
    value, scale = lift(a), 10.0 ** abs(decimals)
    if value.dtype.kind in "bi" and decimals >= 0:
        return +value
    return np.rint(value * scale) / scale if decimals >= 0 else np.rint(value / scale) * scale


@rule(np.nan_to_num)
def _nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    largest, value = float(np.finfo(np.float64).max), lift(x)
    if value.dtype is COMPLEX:
        parts = value.real, value.imag
        return wrap(*(_nan_to_num(a, nan=nan, posinf=posinf, neginf=neginf).node for a in parts))
    finite = select(value == math.inf, largest if posinf is None else posinf, value)
    finite = select(value == -math.inf, -largest if neginf is None else neginf, finite)
    return select(np.isnan(value), nan, finite)


@rule(np.isclose)
def _isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    first, second = lift(a), lift(b)
    return ((abs(first - second) <= atol + rtol * abs(second)) & np.isfinite(second)) | (first == b)


@rule(np.sinc)
def _sinc(x: Any) -> Any:
    angle = math.pi * lift(x)
    return select(angle == 0, 1.0, np.sin(angle) / angle)


@rule(np.angle)
def _angle(z: Any, deg: bool = False) -> Any:
    angle = np.arctan2(lift(z).imag, lift(z).real)
    return np.degrees(angle) if deg else angle


RULES[np.allclose] = lambda *arguments, **options: _isclose(*arguments, **options).all()
RULES[np.array_equal] = lambda a, b: lift(a).shape == lift(b).shape and (lift(a) == b).all()
RULES[np.fix] = np.trunc
RULES[np.divmod] = lambda a, b: divmod(lift(a), b)


@rule(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = select(condition, choice, default)
    return default


@rule(np.piecewise)
def _piecewise(x: Any, condlist: Any, funclist: Any, *arguments: Any) -> Any:
    points = as_array(x)
    masks = [lift(c) for c in (condlist if isinstance(condlist, list) else [condlist])]
    if len(funclist) > len(masks):
        masks.append(lift(~np.any(lift(masks), 0)))
    result = np.zeros_like(points)
    for mask, piece in zip(masks, funclist, strict=True):
        chosen = Selection(points, mask.truth)
        result[mask] = piece(chosen, *arguments) if callable(piece) else piece
    return result


@rule(np.apply_along_axis)
def _apply_along_axis(func1d: Any, axis: int, arr: Any, *arguments: Any) -> Any:
    lines = with_axis_last(arr, axis)
    results = lift([func1d(line, *arguments) for line in lines.reshape(-1, lines.shape[-1])])
    start, inner = axis % lines.ndim, results.shape[1:]
    shaped = results.reshape(lines.shape[:-1] + inner)
    return np.moveaxis(shaped, range(-len(inner), 0), range(start, start + len(inner)))


@rule(np.linspace)
def _linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    first, span = lift(start), lift(stop) - start
    steps = np.arange(num, dtype=float).reshape(-1, *[1] * span.ndim)
    points = steps * (span / max(num - 1 if endpoint else num, 1)) + first
    return select(steps == num - 1, stop, points) if endpoint and num > 1 else points


RULES[np.logspace] = lambda start, stop, num=50: 10.0 ** _linspace(start, stop, num)


@rule(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    """The rule for `np.diff`."""
    values = with_axis_last(a, axis)
    parts: list[Any] = [
        with_axis_last(end, axis)
        if lift(end).shape
        else np.broadcast_to(lift(end), (*values.shape[:-1], 1))
        for end in (prepend, a, append)
        if end is not None
    ]
    values = np.concatenate(parts, -1) if len(parts) > 1 else values
    for _ in range(n):
        later, earlier = values[..., 1:], values[..., :-1]
        values = later != earlier if values.dtype is BOOL else later - earlier
    return np.moveaxis(values, -1, axis)


def _trapezoid_areas(y: Any, x: Any, dx: Any, axis: int) -> Any:
    heights = with_axis_last(y, axis)
    widths = dx if x is None else diff(with_axis_last(x, axis if lift(x).ndim > 1 else 0))
    return widths * (heights[..., 1:] + heights[..., :-1]) / 2.0


@rule(np.trapezoid, getattr(np, "trapz", np.trapezoid))
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    """The rule for `np.trapezoid`."""
    return _trapezoid_areas(y, x, dx, axis).sum(-1)


def cumulative_trapezoid(
    y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None
) -> Any:
    """The rule for `scipy.integrate.cumulative_trapezoid`."""
    totals = _trapezoid_areas(y, x, dx, axis).cumsum(-1)
    if initial is not None:
        totals = np.pad(totals, [(0, 0)] * (totals.ndim - 1) + [(1, 0)])
    return np.moveaxis(totals, -1, axis)


@rule(np.gradient)
def _gradient(f: Any, spacing: Any = 1.0, *, axis: int | None = None) -> Any:
    if axis is None and lift(f).ndim > 1:
        return tuple(_gradient(f, spacing, axis=k) for k in range(lift(f).ndim))
    values = with_axis_last(f, axis)
    steps = diff(spacing) if lift(spacing).shape else np.full(values.shape[-1] - 1, 1.0) * spacing
    slopes, before, after = diff(values) / steps, steps[:-1], steps[1:]
    inner = (slopes[..., :-1] * after + slopes[..., 1:] * before) / (before + after)
    return np.moveaxis(
        np.concatenate([slopes[..., :1], inner, slopes[..., -1:]], -1), -1, axis or 0
    )


@rule(np.unwrap)
def _unwrap(p: Any, *, axis: int = -1, period: float = 2 * math.pi) -> Any:
    phases = with_axis_last(p, axis)
    steps = diff(phases, prepend=phases[..., :1])
    wrapped = (steps + period / 2) % period - period / 2
    wrapped = select((wrapped == -period / 2) & (steps > 0), period / 2, wrapped)
    corrections = select(abs(steps) < period / 2, 0.0, wrapped - steps)
    return np.moveaxis(phases + corrections.cumsum(-1), -1, axis)


@rule(np.convolve)
def _convolve(a: Any, v: Any, mode: str = "full") -> Any:
    short, long = sorted((as_ndarray(a).ravel(), as_ndarray(v).ravel()), key=len)
    margin = len(short) - 1
    start, count = {
        "full": (0, len(long) + margin),
        "same": (margin // 2, len(long)),
        "valid": (margin, len(long) - margin),
    }[mode]
    return convolve_rows(long, short, start, count)


def convolve_rows(signals: Any, kernel: Any, start: int, count: int) -> Any:
    """Convolve `signals` with `kernel` along their last axis.

    Of the full convolution, only the `count` values from index `start` on are computed.
    """
    margins = [(0, 0)] * (signals.ndim - 1) + [(len(kernel) - 1,) * 2]
    padded = joined([signals], lambda numbered: np.pad(numbered, margins))
    windows = np.lib.stride_tricks.sliding_window_view(padded, len(kernel), axis=-1)
    return windows[..., start : start + count, :] @ kernel[::-1]


@rule(np.cov)
def _cov(m: Any, y: Any = None, rowvar: bool = True, *, ddof: int = 1) -> Any:
    if not rowvar and lift(m).ndim == 2 and len(m) == 1:
        refuse("np.cov of one row with rowvar=False, whose meaning has changed in NumPy 2.2")
    sets = [array(item, ndmin=2) for item in (m, y) if item is not None]
    series = np.concatenate([s if rowvar or len(s) == 1 else s.T for s in sets])
    centred = series - series.mean(1, keepdims=True)
    return (centred @ centred.T.conj() / (series.shape[1] - ddof)).squeeze()


@rule(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    covariance = _cov(x, y, rowvar)
    spread = np.sqrt(covariance.diagonal())
    return np.clip(covariance / spread[:, None] / spread, -1, 1)
