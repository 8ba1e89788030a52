"""The fast Fourier transform, of any length.

Every stage reads and writes in the same pattern (Pease, 1968), so the stages of one radix are one
loop. A length with a large prime factor becomes a convolution (Bluestein, 1970).
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpu_anneal.graph.node import Node, equal, ramp, reshape
from gpu_anneal.graph.shapes import concatenate, full, moved

from .routines import fold, routine
from .tensors import Tensor, choose

_LARGEST_RADIX = 61
# Up to this length, a transform may be one product with its matrix. That is faster for so many
# reals, or for so many times the sum of the radices.
_LONGEST_DIRECT, _FEW_REALS, _REALS_PER_RADIX = 512, 128, 9


@routine
def transform(signal: Tensor, *, length: int, count: int | None = None) -> Tensor:
    """The first `count` values of `np.fft.fft` along the last axis, or else all.

    The signal is cut or padded with zeros to `length`.
    """
    spectrum = _transformed(signal[..., :length], length, count)
    if signal.imag is not None:
        return spectrum
    # These must be exactly real, or rounding would choose the sign of their phase.
    is_real = equal(ramp(spectrum.shape[-1:], 0, [2]) % length, 0)
    return choose(is_real, Tensor(spectrum.real), spectrum)


def _transformed(signal: Tensor, length: int, count: int | None) -> Tensor:
    given, radices = signal.shape[-1], _radices(length)
    is_smooth = math.prod(radices) == length
    is_few = given * len(signal.parts) <= max(_FEW_REALS, _REALS_PER_RADIX * sum(radices))
    if length <= _LONGEST_DIRECT and (is_few or not is_smooth):
        return (signal[..., None, :] * _matrix(length)[:count, :given]).sum(-1)
    signal = _padded(signal, length)
    if not is_smooth:
        return _by_convolution(signal)[..., :count]

    done = 1
    for radix in dict.fromkeys(radices):
        signal = _stages(signal, radix, done * radix ** np.arange(radices.count(radix)))
        done *= radix ** radices.count(radix)
    order = np.arange(length).reshape(radices).T.ravel()
    return signal[..., order[:count]]


def _radices(length: int) -> list[int]:
    """The small factors of a length."""
    radices = []
    for radix in (4, 2, *range(3, _LARGEST_RADIX + 1, 2)):
        while length % radix == 0:
            radices.append(radix)
            length //= radix
    return radices


def _roots_of_unity(numerators: np.ndarray, denominator: Any) -> np.ndarray:
    roots = np.exp(-2j * np.pi * (numerators % denominator) / denominator)
    return np.where(4 * numerators % denominator == 0, roots.round(), roots)


def _matrix(length: int) -> Tensor:
    return Tensor.known(_roots_of_unity(np.outer(range(length), range(length)), length))


def _stages(signal: Tensor, radix: int, done: np.ndarray) -> Tensor:
    """The stages of one radix. `done` has, for each, the product of the radices before it."""
    *batch, length = signal.shape
    matrix, done = _matrix(radix), done[:, None, None]
    within = np.arange(length // radix)[:, None] // done
    twiddles = Tensor.known(_roots_of_unity(within * np.arange(radix), length // done))

    def stage(values: Tensor, twiddle: Tensor) -> Any:
        split = values.map(lambda part: reshape(part, (*batch, radix, length // radix)))
        return [(split.transposed() @ matrix) * twiddle], []

    shape = (*batch, length // radix, radix)
    start = signal.map(lambda part: reshape(part, shape)).widened(shape, matrix)
    (result,), _ = fold(stage, [start], [twiddles], may_unroll=False)
    return result.map(lambda part: reshape(part, signal.shape))


def _by_convolution(signal: Tensor) -> Tensor:
    length = signal.shape[-1]
    padded = 2 ** (2 * length - 2).bit_length()
    chirp = _roots_of_unity(np.arange(length) ** 2, 2 * length)
    kernel = np.zeros(padded, complex)
    kernel[:length] = kernel[-np.arange(length)] = chirp.conj()
    spectrum = transform(signal * Tensor.known(chirp), length=padded)
    filtered = spectrum * Tensor.known(np.fft.fft(kernel) / padded)
    return transform(filtered.conj(), length=padded).conj()[..., :length] * Tensor.known(chirp)


def _padded(signal: Tensor, length: int) -> Tensor:
    *batch, given = signal.shape

    def padded(part: Node) -> Node:
        joined = concatenate([moved(part, -1, 0), full((length - given, *batch), 0.0)])
        return moved(reshape(joined, (length, *batch)), 0, -1)

    return signal.map(padded)
