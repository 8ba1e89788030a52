"""The fast Fourier transform, of any length.

Every stage reads and writes in the same pattern (Pease, 1968), so the stages of one radix are one
loop. A length with a large prime factor becomes a convolution (Bluestein, 1970).
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpu_anneal.graph.node import Node, equal, ramp, reshape
from gpu_anneal.graph.shapes import concatenate, full

from .routines import fold, routine
from .tensors import Tensor, choose, moved

# Up to this length a transform is one product with its matrix. No stage has a larger radix.
_LONGEST_DIRECT, _LARGEST_RADIX = 64, 61


@routine
def transform(signal: Tensor) -> Tensor:
    """`np.fft.fft`, along the last axis."""
    spectrum = _transformed(signal)
    if signal.imag is not None:
        return spectrum
    # These must be exactly real, or rounding would choose the sign of their phase.
    is_real = equal(ramp(signal.shape[-1:], 0, [2]) % signal.shape[-1], 0)
    return choose(is_real, Tensor(spectrum.real), spectrum)


def _transformed(signal: Tensor) -> Tensor:
    length = signal.shape[-1]
    if length <= _LONGEST_DIRECT:
        return (signal[..., None, :] * _matrix(length)).sum(-1)
    radices = _radices(length)
    if math.prod(radices) < length:
        return _by_convolution(signal)

    done = 1
    for radix in dict.fromkeys(radices):
        signal = _stages(signal, radix, done * radix ** np.arange(radices.count(radix)))
        done *= radix ** radices.count(radix)
    order = np.arange(length).reshape(radices).T.ravel()
    return signal[..., order]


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
    spectrum = transform(resized(signal * Tensor.known(chirp), padded))
    filtered = spectrum * Tensor.known(np.fft.fft(kernel) / padded)
    return transform(filtered.conj()).conj()[..., :length] * Tensor.known(chirp)


def resized(signal: Tensor, length: int) -> Tensor:
    """A signal that is cut, or padded with zeros, to a length."""
    *batch, given = signal.shape
    if length <= given:
        return signal[..., :length]

    def padded(part: Node) -> Node:
        joined = concatenate([moved(part, -1, 0), full((length - given, *batch), 0.0)])
        return moved(reshape(joined, (length, *batch)), 0, -1)

    return signal.map(padded)


def mirrored(half: Tensor, length: int) -> Tensor:
    """The whole spectrum of a real signal of some length, given its first half."""
    frequencies = np.arange(length)
    whole = resized(half, length // 2 + 1)[..., np.minimum(frequencies, length - frequencies)]
    signs = np.sign(length - 2.0 * frequencies) * (frequencies > 0)
    return Tensor(whole.real, *(part * signs for part in whole.parts[1:]))
