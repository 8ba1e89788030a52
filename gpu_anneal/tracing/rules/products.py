"""Rules for products and norms of arrays."""

from __future__ import annotations

import math
import string
from collections import Counter
from functools import partial, reduce
from typing import Any

import numpy as np

from gpu_anneal.tracing.recording import refuse
from gpu_anneal.tracing.values.conversion import as_array, is_frame, lift
from gpu_anneal.tracing.values.narrow_types import promoted_type
from gpu_anneal.tracing.values.selection import Selection
from gpu_anneal.tracing.values.stand_in import BOOL, RULES, rule

from .arrays import array, as_ndarray
from .indexing import rearranged
from .operators import frame_operator
from .reductions import squared_modulus
from .sparse import is_sparse, sparse_operator
from .ufuncs import require_same_labels


def _summed(products: Any, axis: Any) -> Any:
    """The sum of products along axes, which for booleans is their logical or."""
    return products.any(axis) if products.dtype is BOOL else products.sum(axis)


@rule(np.matmul)
def matmul(a: Any, b: Any) -> Any:
    """The rule for `np.matmul` and the operator `@`."""
    if isinstance(a, Selection) and isinstance(b, Selection) and a.whole.ndim == len(a.mask.shape):
        return (a * b).sum()
    if is_sparse(a) or is_sparse(b):
        return sparse_operator(np.matmul, a, b)
    if is_frame(a) or is_frame(b):
        return frame_operator(np.matmul, a, b)
    a, b = lift(a), lift(b)
    require_same_labels(a.labels, b.labels)
    left, right = as_ndarray(a), as_ndarray(b)
    if left.shape[-1] != right.shape[-min(2, right.ndim)]:
        raise ValueError(f"matmul of shapes {left.shape} and {right.shape}")
    if right.ndim == 1:
        return _summed(left * right, -1)
    if left.ndim == 1:
        return _summed(left[:, None] * right, -2)
    return _summed(left[..., None] * right[..., None, :, :], -2)


@rule(np.dot)
def _dot(a: Any, b: Any) -> Any:
    if isinstance(a, Selection):
        return matmul(a, b)
    left, right = (as_ndarray(side.to_numpy() if is_frame(side) else side) for side in (a, b))
    if not left.shape or not right.shape:
        return left * right
    return matmul(left, right) if right.ndim <= 2 else _tensordot(left, right, (-1, -2))


@rule(np.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    left, right = as_ndarray(a), as_ndarray(b)
    first, second = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    count = np.size(first)
    left = np.moveaxis(left, first, range(-count, 0))
    right = np.moveaxis(right, second, range(count))
    spread = left[(..., *[None] * (right.ndim - count))]
    return _summed(spread * right, tuple(range(left.ndim - count, left.ndim)))


RULES[np.inner] = lambda a, b: _tensordot(a, b, (-1, -1))
RULES[np.vdot] = lambda a, b: matmul(as_ndarray(a).ravel().conj(), as_ndarray(b).ravel())
RULES[np.vecdot] = lambda a, b: _summed(as_ndarray(a).conj() * as_ndarray(b), -1)
RULES[np.outer] = lambda a, b: as_ndarray(a).reshape(-1, 1) * as_ndarray(b).ravel()
RULES[np.trace] = lambda a, offset=0, *, dtype=None: as_ndarray(a).diagonal(offset).sum(-1, dtype)
RULES[np.linalg.multi_dot] = lambda arrays: reduce(matmul, arrays)


@rule(np.kron)
def _kron(a: Any, b: Any) -> Any:
    rank = max(lift(a).ndim, lift(b).ndim)
    left, right = array(a, ndmin=rank), array(b, ndmin=rank)
    products = left[(slice(None), None) * rank] * right[(None, slice(None)) * rank]
    return products.reshape(np.multiply(left.shape, right.shape))


@rule(np.cross, np.linalg.cross)
def _cross(a: Any, b: Any) -> Any:
    left, right = as_ndarray(a), as_ndarray(b)
    if left.shape[-1] == right.shape[-1] == 2:
        return left[..., 0] * right[..., 1] - left[..., 1] * right[..., 0]
    (a0, a1, a2), (b0, b1, b2) = np.moveaxis(left, -1, 0), np.moveaxis(right, -1, 0)
    return np.stack([a1 * b2 - a2 * b1, a2 * b0 - a0 * b2, a0 * b1 - a1 * b0], -1)


@rule(np.einsum)
def _einsum(subscripts: str, *operands: Any, optimize: Any = False, dtype: Any = None) -> Any:
    arrays = [array(operand, dtype, copy=None) for operand in operands]
    if len(arrays) > 1 and promoted_type(arrays) is None:
        # NumPy promotes all operands before it sums over any.
        arrays = [array(item, item.dtype, copy=None) for item in arrays]
    inputs, output = _explicit(subscripts, [item.ndim for item in arrays])
    if len(arrays) == 1 and set(inputs[0]) == set(output):
        return rearranged(arrays[0], partial(np.einsum, subscripts))
    terms = [_without_repeats(*pair) for pair in zip(inputs, arrays, strict=True)]
    letters, product = terms.pop(0)
    while True:
        # Summing over a letter as soon as nothing else needs it keeps the products small.
        needed = output + "".join(term[0] for term in terms)
        product = _summed(
            as_ndarray(product), tuple(k for k, c in enumerate(letters) if c not in needed)
        )
        letters = "".join(letter for letter in letters if letter in needed)
        if not terms:
            return _aligned(letters, product, output)
        others, factor = terms.pop(0)
        both = "".join(dict.fromkeys(letters + others))
        product = _aligned(letters, product, both) * _aligned(others, factor, both)
        letters = both


def _explicit(subscripts: str, ranks: list[int]) -> tuple[list[str], str]:
    """The `einsum` subscripts of each operand and of the result, with ellipses spelt out."""
    left, arrow, output = subscripts.replace(" ", "").partition("->")
    spare = "".join(letter for letter in string.ascii_letters if letter not in subscripts)
    terms = left.split(",")
    hidden = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    batch = spare[: max(hidden)]
    if not arrow:
        once = sorted(c for c, count in Counter(left).items() if count == 1 and c.isalpha())
        output = "..." + "".join(once)
    inputs = [t.replace("...", batch[len(batch) - n :]) for t, n in zip(terms, hidden, strict=True)]
    return inputs, output.replace("...", batch)


def _without_repeats(letters: str, value: Any) -> tuple[str, Any]:
    """An `einsum` operand and its subscripts, after taking the diagonals of repeated ones."""
    for letter in set(letters):
        while letters.count(letter) > 1:
            value = value.diagonal(0, letters.index(letter), letters.rindex(letter))
            head, _, tail = letters.replace(letter, "", 1).rpartition(letter)
            letters = head + tail + letter
    return letters, value


def _aligned(letters: str, value: Any, wanted: str) -> Any:
    """An `einsum` operand with its axes ordered and padded to broadcast over `wanted`."""
    ordered = as_array(value).transpose([letters.index(c) for c in wanted if c in letters])
    return as_array(ordered)[tuple(slice(None) if c in letters else None for c in wanted)]


@rule(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    """The rule for `np.linalg.norm`: any vector norm, or the Frobenius norm."""
    values = x if isinstance(x, Selection) else as_ndarray(x)
    total = partial(np.sum, axis=axis, keepdims=keepdims)
    if ord in (None, "fro"):
        return np.sqrt(total(squared_modulus(values)))
    if np.size(axis) > 1 or (axis is None and getattr(values, "whole", values).ndim > 1):
        refuse(f"the matrix norm {ord!r}", "use the Frobenius norm")
    if ord in (math.inf, -math.inf):
        extreme: Any = np.max if ord > 0 else np.min
        return extreme(abs(values), axis, keepdims=keepdims)
    return total(values != 0) * 1.0 if ord == 0 else total(abs(values) ** ord) ** (1 / ord)
