"""Rules for `scipy.spatial.transform.Rotation`."""

from __future__ import annotations

from functools import reduce
from operator import matmul
from typing import Any

import numpy as np

from gpu_anneal.tracing.values.conversion import as_array, lift

from .arrays import as_ndarray


def _cross_matrix(vector: Any) -> Any:
    """The matrix that takes the cross product with `vector`."""
    padded = np.concatenate([np.zeros((*vector.shape[:-1], 1)), vector], -1)
    return padded[..., [[0, 3, 2], [3, 0, 1], [2, 1, 0]]] * [[0, -1, 1], [1, 0, -1], [-1, 1, 0]]


def _about(axis: str, angle: Any) -> Any:
    """The matrix of a rotation about the axis "x", "y" or "z"."""
    cos, sin = np.cos(angle), np.sin(angle)
    entries = np.stack(np.broadcast_arrays(lift(0.0), 1.0, cos, sin, -sin), -1)
    about_x = np.array([[1, 0, 0], [0, 2, 4], [0, 3, 2]])
    return entries[..., np.roll(about_x, "xyz".index(axis), (0, 1))]


class Rotation:
    """A stand-in for SciPy's class of this name, which holds rotation matrices."""

    def __init__(self, matrix: Any):
        self._matrix = matrix

    @classmethod
    def from_euler(cls, seq: str, angles: Any, degrees: bool = False) -> Rotation:
        turns = np.atleast_1d(np.radians(as_ndarray(angles)) if degrees else as_ndarray(angles))
        steps = zip(seq.lower(), np.moveaxis(turns, -1, 0), strict=True)
        matrices = [_about(axis, angle) for axis, angle in steps]
        # Capitals mean axes that turn with the body.
        return cls(reduce(matmul, matrices if seq.isupper() else matrices[::-1]))

    @classmethod
    def from_rotvec(cls, rotvec: Any, degrees: bool = False) -> Rotation:
        vector = np.radians(as_ndarray(rotvec)) if degrees else as_ndarray(rotvec)
        half = as_array(np.linalg.norm(vector, axis=-1) / 2)[..., None]
        return cls.from_quat(np.concatenate([vector * np.sinc(half / np.pi) / 2, np.cos(half)], -1))

    @classmethod
    def from_quat(cls, quat: Any) -> Rotation:
        unit = as_ndarray(quat) / np.linalg.norm(as_ndarray(quat), axis=-1, keepdims=True)
        cross = _cross_matrix(unit[..., :3])
        return cls(np.eye(3) + 2 * (unit[..., 3:, None] * cross + cross @ cross))

    def as_matrix(self) -> Any:
        return self._matrix.copy()

    def inv(self) -> Rotation:
        return Rotation(self._matrix.mT)

    def apply(self, vectors: Any, inverse: bool = False) -> Any:
        matrix = self._matrix.mT if inverse else self._matrix
        return (matrix * as_ndarray(vectors)[..., None, :]).sum(-1)

    def __mul__(self, other: Any) -> Rotation:
        return Rotation(self._matrix @ other.as_matrix())

    def __rmul__(self, other: Any) -> Rotation:
        return Rotation(other.as_matrix() @ self._matrix)
