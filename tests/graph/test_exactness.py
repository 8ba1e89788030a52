"""Functions are exact where the true result is a round number, since `floor` may come next."""

import math
from fractions import Fraction

import numpy as np
import pytest

import gpu_anneal as ga
from gpu_anneal.graph.node import apply, data, symbol
from gpu_anneal.graph.operations import Op
from tests.support import BACKENDS, evaluate_on, using

BASES = [*range(2, 41), -3, -10, 100, 1000, 1.5, 0.75]
TRIANGLES = [(m, n) for m in (*range(2, 60), 2500, 4001, 60_000_001) for n in (1, m // 2, m - 1)]

# Operands, then the true result.
CASES = {
    Op.LOG10: [(10**k, k) for k in range(23)],
    Op.LOG2: [(Fraction(2) ** k, k) for k in range(-120, 120)],
    Op.CBRT: [(Fraction(k, 2) ** 3, Fraction(k, 2)) for k in range(-500, 2000)],
    Op.SQRT: [(k * k, k) for k in range(1000)],
    Op.GAMMA: [(k + 1, math.factorial(k)) for k in range(23)],
    Op.GAMMALN: [(1, 0), (2, 0)],
    Op.HYPOT: [(m * m - n * n, 2 * m * n, m * m + n * n) for m, n in TRIANGLES],
    Op.POWER: [
        *((base, k, Fraction(base) ** k) for base in BASES for k in range(-9, 54)),
        *((k**4, 0.25 * n, k**n) for k in range(2, 200) for n in (1, 2, 3)),
        *((x, 1, x) for x in np.random.default_rng(0).uniform(0, 100, 200).tolist()),
    ],
    Op.EXP: [(0, 1)],
    Op.LOG: [(1, 0)],
    Op.COS: [(0, 1)],
    Op.TANH: [(0, 0)],
}
# Results that are not exact in binary, but round to what Python writes for them.
ROUNDED = {
    Op.LOG10: [(float(f"1e{k}"), k) for k in range(-30, 30)],
    Op.POWER: [(10, k, float(f"1e{k}")) for k in range(-30, 23)] + [(27, 1 / 3, 3)],
    Op.SIN: [(k * math.pi / 2, (-1) ** (k // 2)) for k in (-3, -1, 1, 3)],
    Op.COS: [(k * math.pi, (-1) ** k) for k in range(-2, 3)],
}


def representable(case, dtype):
    return all(abs(x) < 1e38 and float(np.array(float(x), dtype)) == x for x in case)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_round_results_are_exact(backend, dtype):
    tables = [
        (op, np.array([case for case in cases if representable(case, dtype)], float))
        for op, cases in CASES.items()
    ]
    interpreted = "py" in backend
    if dtype == "float64" and not interpreted:
        tables += [(op, np.array(cases, float)) for op, cases in ROUNDED.items()]
    # C has one function for values that differ between chains, and one for those that do not.
    one = symbol()
    roots = [
        apply(op, *(data(column) * factor for column in table.T[:-1]))
        for factor in (one, 1.0)
        for op, table in tables
    ]
    results = evaluate_on(backend, roots, {one: np.ones(1)}, dtype)
    wrong = {}
    for (op, table), found in zip(tables * 2, results, strict=True):
        missed = found[:, 0] != table[:, -1]
        if interpreted and op is Op.CBRT:
            missed &= [math.cbrt(cube) == root for cube, root in table]
        if missed.any():
            wrong[op] = f"{missed.sum()} of {len(table)}, as {table[missed][0]}"
    assert not wrong


@pytest.mark.parametrize("backend", ["native", "cuda-host"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_the_cosine_never_exceeds_one(backend, dtype):
    x, angles = symbol(), np.linspace(-2, 2, 1001) * np.sqrt(np.finfo(dtype).eps)
    found = evaluate_on(backend, [np.cos(x), np.cos(x + np.pi)], {x: angles}, dtype)
    assert np.abs(found).max() == 1


def test_traced_factorials_are_exact():
    result = ga.minimize(
        lambda x: abs(math.gamma(x[0]) - math.factorial(14)), [(1, 20)], integrality=[True], rng=0
    )
    assert (result.x[0], result.fun) == (15, 0)


@pytest.mark.parametrize("backend", ["native", "cuda-host"])
def test_a_search_counts_the_digits_of_1000(backend):
    def cost(x):
        return x[0] * (10 - 2 * math.floor(math.log10(x[0])))

    with using(backend) as keywords:
        result = ga.minimize(cost, [(900, 5000)], integrality=[True], chains=32, rng=0, **keywords)
    assert (result.x[0], result.fun) == (1000, 4000)
