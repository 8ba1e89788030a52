"""Affine index expressions, such as `3 * i + j + 1`, and their arithmetic."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np


class Term(NamedTuple):
    """`factor * unknown`, where `0 <= unknown < extent`."""

    unknown: Hashable
    extent: float
    factor: int


class Affine(NamedTuple):
    """An integer expression: `offset` plus the sum of the terms."""

    offset: int
    terms: tuple[Term, ...] = ()

    def span(self) -> tuple[float, float]:
        """The least and the greatest value that the expression can take."""
        reaches = [(term.extent - 1) * term.factor for term in self.terms]
        return (
            self.offset + sum(reach for reach in reaches if reach < 0),
            self.offset + sum(reach for reach in reaches if reach > 0),
        )

    def divided(self, divisor: int) -> tuple[Affine, Affine] | None:
        """The quotient and the remainder, or `None` if they are not affine."""
        whole = [term for term in self.terms if term.factor % divisor == 0]
        rest = Affine(self.offset, tuple(term for term in self.terms if term.factor % divisor))
        least, greatest = rest.span()
        if not math.isfinite(greatest - least) or least // divisor != greatest // divisor:
            return None
        carry = int(least // divisor)
        terms = tuple(term._replace(factor=term.factor // divisor) for term in whole)
        return Affine(carry, terms), Affine(self.offset - carry * divisor, rest.terms)


def combine(offset: int, parts: Iterable[tuple[int, Affine]]) -> Affine:
    """`offset` plus the sum of `weight * part`."""
    factors: dict[tuple[Hashable, float], int] = {}
    for weight, part in parts:
        offset += weight * part.offset
        for unknown, extent, factor in part.terms:
            factors[unknown, extent] = factors.get((unknown, extent), 0) + weight * factor
    return Affine(offset, tuple(Term(*key, factor) for key, factor in factors.items() if factor))


def row_major(shape: Sequence[int]) -> tuple[int, ...]:
    """The strides of a contiguous array, in elements."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def view_position(shape: Sequence[int], offset: int, strides: Sequence[int]) -> Affine:
    """The flat position of an element of a strided view. Each unknown is the number of an axis."""
    terms = (Term(axis, shape[axis], stride) for axis, stride in enumerate(strides) if stride)
    return Affine(offset, tuple(terms))


def view_positions(shape: Sequence[int], offset: int, strides: Sequence[int]) -> np.ndarray:
    """The flat positions of all elements of a strided view, in its shape."""
    grids = np.indices(shape, sparse=True)
    return np.asarray(sum((grid * step for grid, step in zip(grids, strides, strict=True)), offset))


def without_repeats(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, ...]:
    """The shape of a strided view, with length 1 for each axis that only repeats elements."""
    return tuple(extent if step else 1 for extent, step in zip(shape, strides, strict=True))


def unflatten(flat: Affine, shape: Sequence[int]) -> list[Affine] | None:
    """`np.unravel_index` for an affine position, or `None` if the indices are not affine."""
    indices = []
    for extent in reversed(shape[1:]):
        if (split := flat.divided(extent)) is None:
            return None
        flat, last = split
        indices.append(last)
    return [flat, *reversed(indices)] if shape else []
