"""The covariance of fitted parameters, from the Jacobian at the minimum, for many cells at once.

It is that of `scipy.optimize.curve_fit`: the inverse of JᵀJ, times the variance of a residual. The
inverse comes from the singular values of J with its columns scaled to length 1, so the parameters'
units do not decide which of them count as determined.
"""

from typing import NamedTuple, Self

import numpy as np

from .evaluation import Jacobians
from .losses import Loss

_EPSILON = np.finfo(float).eps
# A singular value is 0 below this share of the largest, or below a few times the Jacobian's error.
_LEAST_SINGULAR_VALUE, _SAFETY_FACTOR = 1e-12, 3
# A variable is undetermined if its share in the null space exceeds a limit between these two.
_TILTS = 1e-8, 0.1
# A parameter has no effect if changing it by its size, or by 1, is lost in so many roundings.
_ROUNDINGS = 100
# A point is no minimum if a Gauss-Newton step would move it by a standard error. With constraints,
# one of them is active if that step would gain this share of the value.
_GAIN_AT_CONSTRAINT = 1e-6
# Neither counts for a step that changes the model by less than this share.
_CONVERGED = 1e-6
# Where the best chains differ, such a point lies in a valley without end. That leaves undetermined
# the variables whose error is this many times their size.
_BOUNDLESS_ERROR = 1e3


class Estimates(NamedTuple):
    """The fields of a `Fit` that have these names, with the cell as their first axis."""

    stderr: np.ndarray
    cov: np.ndarray
    undetermined: np.ndarray
    dof: np.ndarray

    @classmethod
    def unknown(cls, cells: int, size: int) -> Self:
        """Those of cells that have no best point."""
        return cls(
            np.full((cells, size), np.nan),
            np.full((cells, size, size), np.nan),
            np.zeros((cells, size), bool),
            np.zeros(cells, np.int64),
        )


class BestPoints(NamedTuple):
    """The best points of some cells, with the cell as the first axis of each array.

    `counts` are the numbers of residuals that are no padding. `is_free` marks the variables that
    could move both ways, and `is_fixed` those whose bounds are equal. `is_scattered` marks those
    in which the chains that found the best value differ.
    """

    x: np.ndarray
    residuals: np.ndarray
    jacobians: Jacobians
    counts: np.ndarray
    is_free: np.ndarray
    is_fixed: np.ndarray
    is_scattered: np.ndarray


def estimate(best: BestPoints, loss: Loss, absolute_sigma: bool, is_constrained: bool) -> Estimates:
    """The errors of the free parameters, with the others held where they are."""
    jacobians = best.jacobians.values * loss.row_weights(best.residuals)[..., None]
    lengths = column_lengths(jacobians)
    terms = (lengths * abs(best.x)).max(axis=1, keepdims=True)  # the size of the model
    rounding = _EPSILON * terms
    has_effect = lengths * np.maximum(abs(best.x), 1) > _ROUNDINGS * rounding
    lengths, errors = np.where(has_effect, lengths, np.inf), best.jacobians.errors
    inverse, rank, is_loose = _inverse(jacobians / lengths[:, None], errors)
    if (has_effect & ~best.is_free).any():
        # A variable on a bound is held for the errors, but a valley may just end there.
        lengths = np.where(best.is_free, lengths, np.inf)
        inverse, rank, _ = _inverse(jacobians / lengths[:, None], errors)
    undetermined = is_loose & best.is_free
    # A valley of equal fits may bend, and so move variables that are firm at this point of it.
    undetermined |= undetermined.any(axis=1, keepdims=True) & best.is_scattered & best.is_free

    dof, fun = best.counts - rank, loss(best.residuals).sum(axis=1)
    variance = np.ones(len(dof))
    if not absolute_sigma:
        # Residuals of exactly 0 do not make the parameters any more certain than rounding allows.
        variance = np.maximum(fun, rounding[:, 0] ** 2) / np.maximum(dof, 1)
    scales = np.sqrt(variance)[:, None] / lengths
    stderr = scales * np.sqrt(np.einsum("cii->ci", inverse))
    cov = inverse * scales[:, :, None] * scales[:, None, :]

    slopes = np.einsum("crv,cr->cv", best.jacobians.values, loss.slopes(best.residuals))
    gain = np.einsum("ci,cij,cj->c", slopes / lengths, inverse, slopes / lengths)
    allowed = fun * (_GAIN_AT_CONSTRAINT if is_constrained else 1 / np.maximum(dof, 1))
    is_no_minimum = gain > allowed + (_CONVERGED * terms[:, 0]) ** 2
    is_in_valley = is_no_minimum & best.is_scattered.any(axis=1) & (not is_constrained)
    is_boundless = (stderr > _BOUNDLESS_ERROR * abs(best.x)) & is_in_valley[:, None]
    undetermined |= is_boundless

    stderr[undetermined | ((dof <= 0) & (not absolute_sigma))[:, None]] = np.inf
    stderr[~best.is_free | (is_no_minimum[:, None] & ~is_boundless)] = np.nan
    stderr[best.is_fixed] = 0
    return Estimates(stderr, _marked(cov, stderr), undetermined, dof)


def column_lengths(matrices: np.ndarray) -> np.ndarray:
    """The length of each column, even where its square would overflow or underflow."""
    largest = abs(matrices).max(axis=1).clip(min=np.finfo(float).tiny)
    return largest * np.linalg.norm(matrices / largest[:, None], axis=1)


def _inverse(scaled: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pseudo-inverse of each JᵀJ, its rank, and the variables that its null space moves."""
    _, rows, size = scaled.shape
    scaled = np.pad(scaled, [(0, 0), (0, max(size - rows, 0)), (0, 0)])
    _, singular, directions = np.linalg.svd(np.linalg.qr(scaled, mode="r"))
    tolerance = np.maximum(_LEAST_SINGULAR_VALUE, _SAFETY_FACTOR * errors)[:, None]
    is_kept = singular > tolerance * singular[:, :1]
    stretched = directions / np.where(is_kept, singular, np.inf)[..., None]
    share_in_null_space = np.linalg.norm(directions * ~is_kept[..., None], axis=1)
    # An error in J tilts the null space toward a variable by about that error times its spread.
    tilt = tolerance * np.linalg.norm(stretched, axis=1)
    return stretched.mT @ stretched, is_kept.sum(axis=1), share_in_null_space > tilt.clip(*_TILTS)


def _marked(cov: np.ndarray, stderr: np.ndarray) -> np.ndarray:
    """The covariances with NaN beside each parameter that has no finite error."""
    is_known, diagonal = np.isfinite(stderr), np.arange(stderr.shape[1])
    cov = np.where(is_known[:, :, None] & is_known[:, None, :], cov, np.nan)
    cov[:, diagonal, diagonal] = stderr**2
    return cov
