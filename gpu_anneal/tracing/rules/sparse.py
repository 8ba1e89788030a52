"""Products with SciPy's sparse arrays and matrices, which take one term for each stored entry."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpu_anneal.graph.node import table
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.shapes import full, scatter
from gpu_anneal.tracing.ranges import reduced
from gpu_anneal.tracing.recording import current, refuse
from gpu_anneal.tracing.values.conversion import lift
from gpu_anneal.tracing.values.narrow_types import require_exact
from gpu_anneal.tracing.values.stand_in import BOOL, INT, module_of, wrap


def is_sparse(value: Any) -> bool:
    return module_of(type(value)).startswith("scipy.sparse") and hasattr(value, "tocoo")


def sparse_operator(ufunc: np.ufunc, left: Any, right: Any) -> Any:
    """An operator with a sparse operand: `@`, or the `*` of a sparse matrix, which is the same."""
    matrix, dense = (left, lift(right)) if is_sparse(left) else (right, lift(left))
    is_product = ufunc is np.matmul or (ufunc is np.multiply and hasattr(matrix, "getH"))
    if not is_product or dense.ndim not in (1, 2) or matrix.ndim > 2 or dense.labels is not None:
        refuse("this operation with a sparse matrix", "multiply it with an array by @")
    if matrix.ndim == 1:
        return matrix.toarray() @ dense if matrix is left else dense @ matrix.toarray()
    return _product(matrix, dense) if matrix is left else _product(matrix.T, dense.T).T


def _product(matrix: Any, dense: Any) -> Any:
    """`matrix @ dense`, for a vector or a matrix on the right."""
    if matrix.shape[1] != len(dense):
        raise ValueError(f"matmul of shapes {matrix.shape} and {dense.shape}")
    entries, shape = matrix.tocoo(), (matrix.shape[0], *dense.shape[1:])
    terms = entries.data.reshape(-1, *[1] * (dense.ndim - 1)) * dense[entries.col]
    if terms.dtype is BOOL or terms.narrow_type is not None:
        refuse("a sparse product in a narrow type", "convert the matrix with .astype(float)")
    if not entries.nnz:
        return wrap(*(full(shape, 0.0) for _ in terms.parts), dtype=terms.dtype)
    positions = table(np.arange(np.prod(shape)).reshape(shape)[entries.row])
    sums = [scatter(shape, [(positions, part)]) for part in terms.parts]
    if terms.dtype is INT and (ranges := current().context.ranges) is not None:
        # A row with no entries is 0.
        low, high = reduced(Op.ADD, ranges.of(terms.node), int(np.bincount(entries.row).max()))
        ranges.declare(sums[0], ranges.of(terms.node)._replace(low=min(low, 0), high=max(high, 0)))
        require_exact(ranges.of(sums[0]))
    return wrap(*sums, dtype=terms.dtype)
