"""Rules for the Fourier transforms of NumPy and SciPy."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpu_anneal.numerics.fourier import transform
from gpu_anneal.tracing.recording import refuse
from gpu_anneal.tracing.values.conversion import lift
from gpu_anneal.tracing.values.stand_in import RULES

from .numerics import with_axis_last
from .tensors import as_tensor, stand_in_for

# Beyond this length, a black box with NumPy's transform is far faster.
LONGEST_TRANSFORM = 2**14
# The power of the length that divides a forward transform. The inverse takes the rest.
_SHARES = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}


def _along_axis(name: str, a: Any, n: int | None = None, axis: int = -1, norm: Any = None) -> Any:
    """The rule for `fft`, `ifft`, `rfft` or `irfft`."""
    signal = as_tensor(with_axis_last(a, axis))
    if n is None:
        n = 2 * (signal.shape[-1] - 1) if name == "irfft" else signal.shape[-1]
    if n > LONGEST_TRANSFORM:
        refuse(f"a Fourier transform of more than {LONGEST_TRANSFORM:,} points")
    if name == "irfft":
        # In the real part, a frequency counts for its negative too.
        signal = signal[..., : n // 2 + 1]
        signal *= np.where(2 * np.arange(signal.shape[-1]) % n, 2.0, 1.0)
    if name.startswith("i"):
        spectrum, share = transform(signal.conj(), length=n).conj(), 1 - _SHARES[norm]
    else:
        count = n // 2 + 1 if name == "rfft" else None
        spectrum, share = transform(signal, length=n, count=count), _SHARES[norm]
    result = stand_in_for(spectrum * float(n**-share))
    return np.moveaxis(result.real if name == "irfft" else result, -1, axis)


def _along_axes(
    name: str, usual_axes: Any, a: Any, s: Any = None, axes: Any = None, norm: Any = None
) -> Any:
    """The rule for a transform in several dimensions. A real one is that of the last axis."""
    if axes is None:
        axes = usual_axes or range(-(lift(a).ndim if s is None else len(s)), 0)
    lengths = [None] * len(axes) if s is None else s
    steps = [
        (name.replace("r", ""), lift(a).shape[axis] if n == -1 else n, axis)
        for n, axis in zip(lengths, axes, strict=True)
    ]
    steps[-1] = (name, *steps[-1][1:])
    for each, n, axis in steps if name == "irfft" else steps[::-1]:
        a = _along_axis(each, a, n, axis, norm)
    return a


def _with_scipy_options(
    numpy_rule: Callable[..., Any],
    x: Any,
    *arguments: Any,
    overwrite_x: bool = False,
    workers: int | None = None,
    **options: Any,
) -> Any:
    return numpy_rule(x, *arguments, **options)


BY_SCIPY_NAME: dict[str, Callable[..., Any]] = {}

for _name in ("fft", "ifft", "rfft", "irfft"):
    for _suffix, _rule in {
        "": partial(_along_axis, _name),
        "2": partial(_along_axes, _name, (-2, -1)),
        "n": partial(_along_axes, _name, None),
    }.items():
        RULES[getattr(np.fft, _name + _suffix)] = _rule
        BY_SCIPY_NAME[f"fft.{_name}{_suffix}"] = partial(_with_scipy_options, _rule)

for _name in ("fftshift", "ifftshift"):
    BY_SCIPY_NAME[f"fft.{_name}"] = RULES[getattr(np.fft, _name)]
