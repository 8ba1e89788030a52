"""The table of linear algebra, sorting and Fourier transforms, at sizes that need loops."""

import numpy as np
from scipy import linalg

from .table import Routine

FIRST, SECOND = np.random.default_rng(0).normal(size=(2, 70, 70))


def general(x, size):
    return FIRST[:size, :size] * x[0] + np.sin(SECOND[:size, :size] * x[1])


def complex_general(x, size):
    return general(x, size) + 1j * general(x[::-1], size).T


def symmetric(x, size):
    return general(x, size) + general(x, size).T


def hermitian(x, size):
    return complex_general(x, size) + complex_general(x, size).conj().T


def definite(x, size):
    return general(x, size) @ general(x, size).T + np.eye(size)


def signal(x, length):
    return np.sin(np.resize(FIRST, length) * x[0] + np.resize(SECOND, length) * x[1])


def parts(*arrays):
    return np.concatenate([np.ravel(part) for each in arrays for part in (each.real, each.imag)])


def elimination(x):
    matrix = general(x, 35) + np.roll(9 * np.eye(35), 1, 0)
    return np.linalg.solve(matrix, FIRST[0, :35] * x[0]) + np.linalg.slogdet(matrix)[1] / 100


def gaussian_process(x):
    factor = np.linalg.cholesky(definite(x, 34))
    return linalg.cho_solve((factor, True), FIRST[0, :34]) + np.log(factor.diagonal())


def kramers_pairs(x):
    """Each level of this complex matrix is double."""
    return np.linalg.eigvalsh(np.kron(np.eye(2), hermitian(x, 17)))


def thermal_state(x):
    levels, states = np.linalg.eigh(symmetric(x, 33))
    return (states * np.exp(-levels / 3)) @ states.T


ROUTINES = {
    "elimination": Routine(elimination, 2),
    "cholesky": Routine(gaussian_process, 2),
    "expm": Routine(lambda x: linalg.expm(general(x, 9)), 2),
    "eigvalsh": Routine(kramers_pairs, 2),
    "eigh": Routine(thermal_state, 2),
    "sort": Routine(lambda x: np.sort(signal(x, 1100)), 2, slope_error=1e-3),
    "fft": Routine(lambda x: parts(np.fft.rfft(signal(x, 625))), 2),
}
