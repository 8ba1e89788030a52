"""Small discrete problems, with their minima by brute force."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import sparse

import gpu_anneal as ga

RNG = np.random.default_rng(0)
XY = RNG.random((40, 2))
D = np.hypot(*(XY[:, None] - XY).T)
A, B = RNG.normal(size=(2, 40, 40))
SPARSE = sparse.random_array((40, 40), density=0.2, format="csr", random_state=RNG)
WEIGHTS = RNG.integers(1, 20, 40)
I, J = np.nonzero(np.triu(RNG.random((40, 40)) < 0.4, 1))  # noqa: E741
WITH_WALLS = np.where((A + A.T) > 1.5, np.inf, D)


class Case(NamedTuple):
    """A function of any number of variables, its space for `n`, and the stage that suits it."""

    func: object
    space: object
    stage: str
    constraints: object = None


def edges(x):
    return I[len(x) > J], J[len(x) > J]


def square(matrix, x):
    return matrix[: len(x), : len(x)]


def from_depot(tour):
    stops = np.concatenate([[0], tour + 1, [0]])
    return A[stops[:-1], stops[1:]].sum()


def tour_in_a_loop(tour):
    return sum(np.linalg.norm(XY[tour[k]] - XY[tour[k - 1]]) for k in range(len(tour)))


def cut(s):
    i, j = edges(s)
    return -np.sum(A[i, j] * (1 - s[i] * s[j])) / 2


def conflicts(labels):
    i, j = edges(labels)
    return D[i, j] @ (labels[i] == labels[j])


def makespan(order):
    done = np.zeros(3)
    for job in order:
        done[0] += D[job, 0]
        for machine in (1, 2):
            done[machine] = max(done[machine], done[machine - 1]) + D[job, machine]
    return done[-1]


def placing(p):
    return np.sum(square(A, p) * B[np.ix_(p, p)]) + D[np.arange(len(p)), p].sum()


def capacity(x):
    return 3 * len(x) - WEIGHTS[: len(x)] @ x


CASES = {
    "tour": Case(lambda t: D[t, np.roll(t, 1)].sum(), ga.Permutation, "Tour"),
    "tour in a loop": Case(tour_in_a_loop, ga.Permutation, "Tour"),
    "one-way tour": Case(lambda t: A[t, np.roll(t, -1)].sum(), ga.Permutation, "Tour"),
    "path": Case(lambda t: D[t[:-1], t[1:]].sum(), ga.Permutation, "Tour"),
    "from a depot": Case(from_depot, ga.Permutation, "Tour"),
    "placing": Case(placing, ga.Permutation, "Swaps"),
    "flows": Case(lambda p: (square(A, p) * D[p][:, p]).sum(), ga.Permutation, "Swaps"),
    "schedule": Case(makespan, ga.Permutation, "Annealing"),
    "cut": Case(cut, ga.Spins, "Flips"),
    "dense": Case(lambda x: x @ square(A, x) @ x, ga.Binary, "Flips"),
    "sparse": Case(lambda s: s @ square(SPARSE, s) @ s + s[0], ga.Spins, "Flips"),
    "penalty": Case(lambda x: A[0, : len(x)] @ x + 1e3 * (x.sum() - 3) ** 2, ga.Binary, "Flips"),
    "colours": Case(conflicts, lambda n: ga.Labels(n, 3), "Changes"),
    "spread": Case(lambda s: -D[np.ix_(s, s)].sum(), lambda n: ga.Subset(n, n // 2), "Changes"),
    "knapsack": Case(
        lambda x: -D[0, : len(x)] @ x - x @ square(D, x) @ x,
        ga.Binary,
        "Changes",
        {"type": "ineq", "fun": capacity},
    ),
}


def every_point(space):
    if isinstance(space, ga.Permutation):
        return np.array(list(itertools.permutations(range(space.n))))
    if isinstance(space, ga.Subset):
        return np.array(list(itertools.combinations(range(space.n), space.k)))
    return np.array(list(itertools.product(space.values, repeat=space.n)))


def minimum(case, space):
    points = every_point(space)
    if case.constraints:
        points = points[[case.constraints["fun"](x) >= 0 for x in points]]
    return min(map(case.func, points))
