"""Rules for the eigenvalues and eigenvectors of symmetric and Hermitian matrices."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpu_anneal.numerics import hermitian, triangular, tridiagonal
from gpu_anneal.numerics.tensors import Tensor
from gpu_anneal.tracing.conventions import SALT
from gpu_anneal.tracing.recording import refuse
from gpu_anneal.tracing.values.stand_in import rule, wrap

from .arrays import in_double
from .matrices import check_if_finite, lower_factor, square
from .tensors import stand_in_for

# A tridiagonal matrix may have so many rows, and so many of its eigenvalues may be asked for.
_LARGEST_TRIDIAGONAL, _MOST_EIGENVALUES = 1024, 128


def _as_lower(a: Any, is_lower: bool) -> Tensor:
    matrix = square(a)
    return matrix if is_lower else matrix.adjoint()


def _wanted(size: int, ends: Any = None) -> range:
    """The places of the wanted eigenvalues, given the first and the last, or else all."""
    first, last = (0, size - 1) if ends is None else map(int, ends)
    if not 0 <= first <= last < size:
        raise ValueError("the requested eigenvalues are out of range")
    return range(first, last + 1)


@rule(np.linalg.eigvalsh)
def _eigvalsh(a: Any, UPLO: str = "L") -> Any:
    matrix = _as_lower(a, UPLO.upper() == "L")
    return wrap(hermitian.eigenvalues(matrix, wanted=_wanted(matrix.shape[-1])))


@rule(np.linalg.eigh)
def _eigh(a: Any, UPLO: str = "L") -> Any:
    matrix = _as_lower(a, UPLO.upper() == "L")
    values, vectors = hermitian.eigenpairs(matrix, SALT, wanted=_wanted(matrix.shape[-1]))
    return type(np.linalg.eigh(np.eye(1)))(wrap(values), stand_in_for(vectors))


def _scipy_eigh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: str | None = None,
) -> Any:
    if subset_by_value is not None:
        refuse("eigenvalues that are chosen by their values", "use subset_by_index")
    check_if_finite(check_finite, a, b)
    matrix = _as_lower(a, lower)
    wanted = _wanted(matrix.shape[-1], subset_by_index)
    if b is not None:
        # The factor of `b` makes the generalised problem an ordinary one. By its `type`, that is
        # a v = w b v, a b v = w v, or b a v = w v.
        factor, matrix = lower_factor(_as_lower(b, lower)), triangular.hermitian(matrix)
        divided = partial(triangular.solve_triangular, factor, lower=True)
        matrix = (
            divided(divided(matrix).adjoint()) if type == 1 else factor.adjoint() @ matrix @ factor
        )
    if eigvals_only:
        return wrap(hermitian.eigenvalues(matrix, wanted=wanted))
    values, vectors = hermitian.eigenpairs(matrix, SALT, wanted=wanted)
    if b is not None and type == 3:
        vectors = factor @ vectors
    elif b is not None:
        vectors = triangular.solve_triangular(factor.adjoint(), vectors, lower=False)
    return wrap(values), stand_in_for(vectors)


def _eigh_tridiagonal(
    d: Any,
    e: Any,
    eigvals_only: bool = False,
    select: Any = "a",
    select_range: Any = None,
    check_finite: bool = True,
    tol: float = 0.0,
    lapack_driver: str = "auto",
) -> Any:
    by_index = select in ("i", "index", 2)
    if not by_index and select not in ("a", "all", 0):
        refuse("eigenvalues that are chosen by their values", 'use select="i"')
    check_if_finite(check_finite, d, e)
    diagonal, beside = in_double(d), in_double(e)
    size = diagonal.shape[-1]
    wanted = _wanted(size, select_range if by_index else None)
    if size > _LARGEST_TRIDIAGONAL:
        refuse(f"a tridiagonal matrix with more than {_LARGEST_TRIDIAGONAL:,} rows")
    if len(wanted) > _MOST_EIGENVALUES:
        refuse(f"more than {_MOST_EIGENVALUES} eigenvalues", 'ask for fewer, with select="i"')
    if size == 1:
        return diagonal.copy() if eigvals_only else (diagonal.copy(), np.ones((*diagonal.shape, 1)))
    stack = np.broadcast_shapes(diagonal.shape[:-1], beside.shape[:-1])
    matrix = np.broadcast_to(diagonal, (*stack, size)), np.broadcast_to(beside, (*stack, size - 1))
    nodes = [in_double(each).node for each in matrix]
    if eigvals_only:
        return wrap(tridiagonal.eigenvalues(nodes[0], nodes[1], wanted=wanted))
    return tuple(map(wrap, tridiagonal.eigenpairs(nodes[0], nodes[1], SALT, wanted=wanted)))


def _eigvalsh_tridiagonal(d: Any, e: Any, *arguments: Any, **options: Any) -> Any:
    return _eigh_tridiagonal(d, e, True, *arguments, **options)


BY_SCIPY_NAME: dict[str, Callable[..., Any]] = {
    "linalg.eigh": _scipy_eigh,
    "linalg.eigvalsh": partial(_scipy_eigh, eigvals_only=True),
    "linalg.eigh_tridiagonal": _eigh_tridiagonal,
    "linalg.eigvalsh_tridiagonal": _eigvalsh_tridiagonal,
}
