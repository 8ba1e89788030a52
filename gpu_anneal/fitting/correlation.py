"""Correlated noise, which a covariance matrix in place of `sigma` describes."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

# Correlations that differ from their mirror images by no more than this count as symmetric.
_ROUNDING = 1e-6


def split_covariance(sigma: Any, shape: tuple[int, ...]) -> tuple[Any, np.ndarray | None]:
    """`sigma` as standard deviations, and any matrix of correlations, for a y of this shape."""
    is_matrix = isinstance(sigma, np.ndarray) and sigma.dtype.kind == "f" and len(shape) == 1
    if not is_matrix or sigma.shape != (*shape, *shape) or sigma.size == 1:
        return sigma, None
    deviations = np.sqrt(sigma.diagonal().clip(min=0))
    if np.count_nonzero(sigma) == np.count_nonzero(sigma.diagonal()):
        return deviations, None
    with np.errstate(all="ignore"):
        return deviations, sigma / deviations / deviations[:, None]


class Whitening(NamedTuple):
    """The Cholesky factor of a matrix of correlations, and its inverse, which undoes them."""

    factor: np.ndarray
    inverse: np.ndarray

    @classmethod
    def of(cls, correlations: np.ndarray) -> Whitening:
        fault = "sigma is a square matrix, and so a covariance, but it is not "
        if not np.isfinite(correlations).all():
            raise ValueError(fault + "finite")
        if not np.allclose(correlations, correlations.T, rtol=0, atol=_ROUNDING):
            raise ValueError(fault + "symmetric")
        try:
            factor = np.linalg.cholesky(correlations)
        except np.linalg.LinAlgError:
            raise ValueError(fault + "positive definite") from None
        return cls(factor, solve_triangular(factor, np.eye(len(factor)), lower=True))

    def applied(self, residuals: Any) -> Any:
        """Independent residuals, from correlated ones along the last axis."""
        return residuals @ self.inverse.T

    def undone(self, residuals: np.ndarray) -> np.ndarray:
        """The inverse of `applied`, for the residuals of data sets one after another."""
        return (residuals.reshape(-1, len(self.factor)) @ self.factor.T).ravel()
