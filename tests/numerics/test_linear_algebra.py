"""Linear algebra, sorting and Fourier transforms: their options, hard inputs and refusals."""

import numpy as np
import pytest
from scipy import fft, linalg

from gpu_anneal.graph.gradient import gradient
from gpu_anneal.graph.interpreter import evaluate
from gpu_anneal.graph.jacobian import jacobian
from gpu_anneal.graph.node import constant, symbol
from gpu_anneal.graph.shapes import stack
from gpu_anneal.graph.squares import normal_equations
from gpu_anneal.numerics.hermitian import eigenpairs
from gpu_anneal.numerics.tensors import Tensor
from gpu_anneal.tracing import Untraceable, trace
from tests.support import evaluate_on
from tests.tracing.support import assert_faithful, box, each, graph_size

from .linear_algebra import (
    FIRST,
    SECOND,
    complex_general,
    definite,
    general,
    hermitian,
    parts,
    signal,
    symmetric,
)

BOX = box(2, 0.5, 2.0)
STACK = np.array([0.3, 1.0, 40.0])[:, None, None]


def projectors(pairs):
    """Eigenvalues, and what their vectors are apart from signs and phases."""
    values, vectors = pairs
    return parts(values, vectors * vectors[..., :1, :].conj())


def value_and_slopes(func, point):
    """The value at one point, and the gradient by each mode of differentiation."""
    traced = trace(func, *box(len(point)))
    roots = [gradient(traced.value, traced.point), stack(jacobian(traced.value, traced.point))]
    found = evaluate([traced.value, *roots], {traced.point: np.array(point, float)[:, None]})
    return [array[..., 0] for array in found]


@pytest.mark.parametrize("size", [1, 2, 3, 6])
@each(
    lambda x, n: parts(np.linalg.solve(complex_general(x, n) + STACK, general(x, n))),
    lambda x, n: parts(np.linalg.inv(general(x, n)), np.linalg.det(complex_general(x, n))),
    lambda x, n: parts(*np.linalg.slogdet(complex_general(x, n) + STACK)),
    lambda x, n: parts(np.linalg.cholesky(hermitian(x, n) + (30 + STACK) * np.eye(n), upper=True)),
    lambda x, n: parts(linalg.expm(1j * hermitian(x, n) * STACK)),
    lambda x, n: (
        np.linalg.eigvalsh(general(x, n), "U") + linalg.eigvalsh(complex_general(x, n).real)
    ),
    lambda x, n: projectors(np.linalg.eigh(hermitian(x, n) + STACK)),
    lambda x, n: linalg.eigvalsh_tridiagonal(signal(x, n), signal(x, n)[1:] + 2),
)
def test_small_matrices(func, size):
    assert_faithful(lambda x: func(x, size), *BOX, count=4)


@each(
    lambda x: linalg.solve(general(x, 5), FIRST[0, :5], transposed=True),
    lambda x: linalg.solve(general(x, 5), FIRST[0, :5], assume_a="sym"),
    lambda x: linalg.solve(np.tril(definite(x, 5)), FIRST[:5, :2], lower=True, assume_a="pos"),
    lambda x: linalg.solve(FIRST[:5, :5], general(x, 5), assume_a="sym", check_finite=False),
    lambda x: linalg.inv(general(x, 5)) * linalg.det(general(x, 5)),
    lambda x: linalg.expm(general(x, 40) / 9)[0],
    lambda x: parts(linalg.solve_triangular(complex_general(x, 5), FIRST[0, :5], "C", True)),
    lambda x: linalg.solve_triangular(general(x, 5), general(x, 5), unit_diagonal=True),
    lambda x: linalg.cho_solve(linalg.cho_factor(definite(x, 5), lower=True), signal(x, 5)),
    lambda x: parts(*linalg.lu_factor(complex_general(x, 5))),
    lambda x: linalg.lu_solve(linalg.lu_factor(general(x, 5)), signal(x, 5)),
    lambda x: parts(linalg.lu_solve(linalg.lu_factor(complex_general(x, 5)), signal(x, 5), 2)),
    lambda x: linalg.lu_solve(linalg.lu_factor(FIRST[:5, :5]), signal(x, 5), 1),
    lambda x: np.linalg.eigvalsh(symmetric(x, 5) * FIRST[:2, :9, None, None] + np.eye(5)),
    lambda x: projectors(linalg.eigh(hermitian(x, 6), subset_by_index=(1, 2))),
    lambda x: projectors(linalg.eigh(general(x, 5), definite(x, 5), lower=False)),
    lambda x: projectors(linalg.eigh(symmetric(x, 5), definite(x, 5), type=2)),
    lambda x: projectors(linalg.eigh(symmetric(x, 5), definite(x, 5), type=3)),
    lambda x: projectors(linalg.eigh_tridiagonal(signal(x, 6), signal(x, 5) + 2)),
    lambda x: projectors(linalg.eigh_tridiagonal(signal(x, 9), np.ones(8), False, "i", (0, 1))),
)
def test_options_and_large_inputs(func):
    assert_faithful(func, *BOX, count=4)


@each(
    lambda x: parts(np.fft.fft(signal(x, 514)), np.fft.ifft(signal(x, 90) * (1 + 1j * x[0]), 120)),
    lambda x: np.fft.irfft(np.fft.rfft(signal(x, 256), norm="ortho") ** 2, 225, norm="forward"),
    lambda x: parts(np.fft.fft2(general(x, 70)[:, :3]), fft.rfftn(general(x, 6), (5, 8))),
    lambda x: fft.irfft2(fft.fftshift(complex_general(x, 5)), workers=2),
    lambda x: np.sort(general(x, 45), axis=0)[:, 0] + np.argsort(signal(x, 45)),
    lambda x: (
        np.argsort(np.round(signal(x, 50)), kind="stable") + np.sort(signal(x, 50) > 0) * x[0]
    ),
    lambda x: np.sort(np.where(FIRST[0] > 1, np.nan, signal(x, 70)))[:30],
    lambda x: np.percentile(general(x, 7), [10, 50], axis=(0, 1), method="lower", keepdims=True),
)
def test_transforms_and_sorting(func):
    assert_faithful(func, *BOX, count=4)


@pytest.mark.parametrize("size", [2, 5])
def test_a_kalman_filter_keeps_one_copy_of_its_step(size):
    def likelihood(x, steps):
        mean, spread, total = np.zeros(size), np.eye(size), 0.0
        for seen in FIRST[:steps, :size]:
            spread = spread + x[0] * np.eye(size)
            wider = spread + x[1] * definite([1, 1], size)
            gain = spread @ (weights := np.linalg.inv(wider))
            total += (seen - mean) @ weights @ (seen - mean)
            mean, spread = mean + gain @ (seen - mean), spread - gain @ spread
        return total

    short = assert_faithful(lambda x: likelihood(x, 12), *BOX, count=2)
    long = trace(lambda x: likelihood(x, 24), *BOX)
    assert graph_size(long.value) < 1.3 * graph_size(short.value)


@each(
    lambda x: linalg.expm(general(x, 17)),
    lambda x: np.linalg.eigvalsh(hermitian(x, 8)),
    lambda x: np.linalg.solve(general(x, 3), FIRST[0, :3]),
)
def test_thirty_calls_share_their_code(func):
    once = trace(lambda x: func(x).sum(), *BOX)
    many = trace(lambda x: sum(func(x * k).sum() for k in np.linspace(1, 2, 30)), *BOX)
    assert graph_size(many.value) < 2 * graph_size(once.value)


def hard_matrices(size):
    """Symmetric matrices with equal, close, exact or widely spread eigenvalues."""
    rng = np.random.default_rng(0)
    for _ in range(40):
        turn = np.linalg.qr(rng.normal(size=(size, size)))[0]
        whole, noise = rng.integers(-1, 2, size) * 1.0, rng.normal(size=size)
        sparse = rng.integers(-1, 2, (size, size)) * (rng.random((size, size)) < 0.2)
        spectra = whole, whole + noise * 10 ** rng.uniform(-17, -8), 1e200 * noise, noise**21
        yield from ((turn * spectrum) @ turn.T for spectrum in spectra)
        yield from (np.diag(whole), sparse + sparse.T, np.outer(noise, noise), 0 * turn)


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_eigenpairs_of_hard_matrices(backend):
    matrices, matrix = np.array(list(hard_matrices(7))), symbol((7, 7))
    values, vectors = eigenpairs(Tensor(matrix), constant(0.0), wanted=range(7))
    found = evaluate_on(backend, [values, vectors.real], {matrix: matrices.T})
    values, vectors = (np.moveaxis(array, -1, 0) for array in found)
    expected = np.linalg.eigvalsh(matrices)
    allowed = 1e-13 * abs(expected).max(1)
    assert (abs(values - expected).max(1) <= allowed).all()
    assert (np.diff(values) >= 0).all()
    assert (abs(matrices @ vectors - vectors * values[:, None]).max((1, 2)) <= allowed).all()
    assert abs(vectors.mT @ vectors - np.eye(7)).max() < 1e-12


@pytest.mark.parametrize("size", [2, 3, 6])
def test_a_smooth_function_of_eigenvalues_has_its_slope_where_they_meet(size):
    split = FIRST[:size, :size] + FIRST[:size, :size].T

    def partition_function(x):
        return np.exp(np.linalg.eigvalsh(np.eye(size) + x[0] * split)).sum()

    _, *slopes = value_and_slopes(partition_function, [0])
    np.testing.assert_allclose(slopes, np.e * np.trace(split), 1e-10)


def test_eigenvectors_of_levels_that_are_always_double_have_derivatives():
    turn = np.linalg.qr(SECOND[:8, :8])[0]

    def thermal_state(x):
        levels, states = np.linalg.eigh(turn @ np.kron(np.eye(2), hermitian(x, 4)) @ turn.T)
        return parts((states * np.exp(-levels / 3)) @ states.conj().T)

    assert_faithful(thermal_state, *BOX, count=4)


def test_a_singular_matrix_has_a_determinant_with_a_slope_but_no_inverse():
    value, *slopes = value_and_slopes(lambda x: np.linalg.det(np.diag([x[0], 2, 3, 4, 5])), [0])
    assert value == 0
    np.testing.assert_allclose(slopes, 120)
    assert np.isnan(value_and_slopes(lambda x: np.linalg.inv(np.diag(x)).max() > 0, [0, 1])[0])


def test_the_exponential_keeps_a_slow_rate_beside_a_fast_one():
    def survivors(x):
        return linalg.expm(np.array([[-1e6 * 4 ** (4 * x[0] - 4), 0], [0, -1e-3]]))[1, 1]

    assert value_and_slopes(survivors, [2])[0] == pytest.approx(np.exp(-1e-3), rel=1e-14)


@pytest.mark.parametrize(
    ("func", "cause"),
    [
        (lambda x: np.linalg.eigh(symmetric(x, 5))[1][0, 0], "sign or phase"),
        (lambda x: np.linalg.eigh(hermitian(x, 3))[1][1, 0].real ** 2, "sign or phase"),
        (lambda x: np.linalg.eigh(np.ones((3, 3)) * x[0])[1][0, 0] ** 2, "equal eigenvalues"),
        (lambda x: linalg.eigvalsh(symmetric(x, 3), subset_by_value=(0, 9)).sum(), "by_index"),
        (lambda x: np.linalg.det(general(x, 65)), "more than 64 rows"),
    ],
)
def test_refusals(func, cause):
    with pytest.raises(Untraceable, match=cause):
        trace(func, *BOX)


@each(
    lambda x: np.linalg.eigvalsh(hermitian(x, 6)),
    lambda x: linalg.expm(general(x, 5)),
    lambda x: np.linalg.solve(general(x, 5), FIRST[0, :5]),
)
def test_a_fit_through_a_routine_has_normal_equations(func):
    traced = trace(lambda x: np.sum((func(x) - 1) ** 2), *BOX)
    assert normal_equations(traced.value, traced.point) is not None
