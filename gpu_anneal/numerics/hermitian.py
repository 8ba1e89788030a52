"""Eigenvalues and eigenvectors of real symmetric and complex Hermitian matrices.

Householder reflections make a matrix real and tridiagonal (Golub and Van Loan, "Matrix
computations", 8.3.1). Derivatives are those of first-order perturbation theory. Only the lower
triangle of a matrix is read.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from gpu_anneal.graph.node import Node, apply, differentiated_as, equal, frozen, ramp, reduce, where
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.shapes import full, moved, stack

from .routines import fold, matrix_by_matrix, routine
from .tensors import Tensor, choose, grid, machine_epsilon
from .triangular import hermitian
from .tridiagonal import Tridiagonal, arbitrary_angles


class _Reduction(NamedTuple):
    """A tridiagonal matrix, and the reflections 1 - weight * normal * normal^H that led to it."""

    tridiagonal: Tridiagonal
    normals: Tensor
    weights: Tensor

    @classmethod
    def of(cls, matrix: Tensor) -> _Reduction:
        size, fixed = matrix.shape[-1], matrix.frozen()
        row, _ = grid(size)
        # Squares of the elements themselves could overflow.
        largest = reduce(Op.MAXIMUM, fixed.magnitude(), (-2, -1))[..., None]
        scale = where(equal(largest, 0.0), 1.0, largest)
        negligible = machine_epsilon() ** 4

        def step(rest: Tensor, k: Node) -> Any:
            column = rest.at(k, -1).masked(row > k)
            head = rest.at(k, -1).at(k + 1, -2)
            square = column.squared_modulus().sum(-2)[..., None]
            image = -apply(Op.COPYSIGN, apply(Op.SQRT, square), head.real)
            reflects = square > negligible
            weight = ((-head + image) * (1.0 / image)).masked(reflects)
            tail = column * (head - image).reciprocal().masked(reflects)
            normal = choose(equal(row, k + 1), Tensor(full((), 1.0)), tail)

            pushed = (rest @ normal) * weight
            excess = (weight * (pushed.conj() * normal).sum(-2)[..., None]).real
            partner = pushed - normal * (0.5 * excess)
            updated = rest - (normal * partner.adjoint() + partner * normal.adjoint())
            return [updated], [image[..., 0, 0], normal, weight]

        start = fixed.map(lambda part: part / scale[..., None])
        (reduced,), (beside, normals, weights) = fold(step, [start], [ramp((size - 1,))])
        tridiagonal = Tridiagonal.of(reduced.diagonal().real, moved(beside, 0, -1))
        return cls(tridiagonal._replace(scale=tridiagonal.scale * scale), normals, weights)

    def restored(self, columns: Node) -> Tensor:
        """The eigenvectors of the full matrix, given those of the tridiagonal one."""

        def step(vectors: Tensor, normal: Tensor, weight: Tensor) -> Any:
            return [vectors - normal * ((normal.adjoint() @ vectors) * weight)], []

        start = Tensor(columns).widened(columns.shape, self.normals)
        return fold(step, [start], [self.normals[::-1], self.weights[::-1]])[0][0]


def _rayleigh_quotients(matrix: Tensor, vectors: Tensor) -> Node:
    """v^H A v for each column v, in a form whose derivatives share the products of v."""
    rows = vectors.transposed()
    projectors = rows.conj()[..., :, None] * rows[..., None, :]
    return (projectors * matrix[..., None, :, :]).sum((-2, -1)).real


@routine
@matrix_by_matrix
def eigenvalues(lower: Tensor, *, wanted: range) -> Node:
    """The eigenvalues with the `wanted` places in ascending order."""
    if lower.shape[-1] <= 2:
        return _in_closed_form(lower)[..., wanted.start : wanted.stop]
    matrix = hermitian(lower)
    reduction = _Reduction.of(matrix)
    tridiagonal = reduction.tridiagonal
    values = tridiagonal.eigenvalues(wanted)
    vectors = reduction.restored(tridiagonal.rough_eigenvectors(values))
    return differentiated_as(values * tridiagonal.scale, _rayleigh_quotients(matrix, vectors))


def _in_closed_form(lower: Tensor) -> Node:
    """The eigenvalues of a matrix of one or two rows."""
    if lower.shape[-1] == 1:
        return lower.real[..., 0]
    first, last, corner = lower.real[..., 0, 0], lower.real[..., 1, 1], lower[..., 1, 0]
    coupling = corner.real if corner.imag is None else abs(corner)
    half_gap = 0.5 * (first - last)
    mean, radius = 0.5 * (first + last), apply(Op.HYPOT, half_gap, coupling)
    # Unlike the mean and the radius, this shift keeps the digits of a far smaller eigenvalue.
    shift = where(equal(radius, 0.0), 0.0, coupling * (coupling / (radius + abs(half_gap))))
    exact = [apply(Op.MINIMUM, first, last) - shift, apply(Op.MAXIMUM, first, last) + shift]
    both = differentiated_as(frozen(stack(exact)), stack([mean - radius, mean + radius]))
    return moved(both, 0, -1)


@routine
@matrix_by_matrix
def eigenpairs(lower: Tensor, salt: Node, *, wanted: range) -> tuple[Node, Tensor]:
    """The `wanted` eigenvalues, and their eigenvectors in columns.

    What the matrix leaves open about the vectors, such as their phases, changes with `salt`.
    """
    size, matrix = lower.shape[-1], hermitian(lower)
    if size == 1:
        return matrix.real[..., 0], Tensor(full((), 1.0)).widened(matrix.shape, matrix)
    reduction = _Reduction.of(matrix)
    tridiagonal = reduction.tridiagonal

    def computed(places: range) -> tuple[Node, Tensor]:
        values = tridiagonal.eigenvalues(places)
        vectors = reduction.restored(tridiagonal.eigenvectors(values, salt))
        if vectors.imag is None:
            return values, vectors
        angles = arbitrary_angles(values, salt)[..., None, :]
        turned = vectors * Tensor(apply(Op.COS, angles), apply(Op.SIN, angles))
        return values, choose(equal(salt, 0.0), vectors, turned)

    values, vectors = computed(wanted)
    others, basis = (values, vectors) if len(wanted) == size else computed(range(size))
    mixing = (basis.adjoint() @ (matrix @ vectors)) * tridiagonal.inverse_gaps(others, values)
    return (
        differentiated_as(values * tridiagonal.scale, _rayleigh_quotients(matrix, vectors)),
        vectors.differentiated_as(basis @ mixing),
    )
