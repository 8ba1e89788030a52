"""Philox, and the independence of the draws made from it."""

import numpy as np
import pytest
from scipy import stats

from gpu_anneal.graph.node import apply, data, substitute, symbol
from gpu_anneal.graph.operations import Kind, Op
from gpu_anneal.graph.program import CELL, CHAIN, STEP
from gpu_anneal.methods.random import Random, keys_from_seed, philox, round_keys
from tests.support import BACKENDS, evaluate_on

ONES = "ffffffff " * 4
PI = "243f6a88 85a308d3 13198a2e 03707344"
# The known answers of Random123: rounds, counter, key, output.
KNOWN_ANSWERS = [
    (7, "0 0 0 0", "0 0", "5f6fb709 0d893f64 4f121f81 4f730a48"),
    (7, ONES, ONES[:18], "5207ddc2 45165e59 4d8ee751 8c52f662"),
    (7, PI, "a4093822 299f31d0", "4dfccaba 190a87f0 c47362ba b6b5242a"),
    (10, "0 0 0 0", "0 0", "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
    (10, ONES, ONES[:18], "408f276d 41c83b0e a20bc7c6 6d5451fd"),
    (10, PI, "a4093822 299f31d0", "d16cfe09 94fdcceb 5001e420 24126ea1"),
]


def words(text):
    return [int(word, 16) for word in text.split()]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("dtype", "lost_bits"), [("float64", 0), ("float32", 9)])
def test_philox_gives_the_published_answers(backend, dtype, lost_bits):
    # Adding a zero that varies by chain makes a CPU use its vector code.
    zero = symbol((), Kind.INT)
    roots, expected = [], []
    for rounds, counter, key, output in KNOWN_ANSWERS:
        given = [data(word, Kind.WORD) ^ apply(Op.INT_TO_WORD, zero) for word in words(counter)]
        roots += [apply(Op.WORD_TO_REAL, w) for w in philox(given, round_keys(words(key), rounds))]
        expected += words(output)
    found = np.ravel(evaluate_on(backend, roots, {zero: np.zeros(1, int)}, dtype))
    assert abs((found.astype(float) + 1) * 2**31 - expected).max() < 2**lost_bits


@pytest.mark.parametrize("varied", [CHAIN, STEP, CELL])
def test_draws_are_uniform_and_uncorrelated(varied):
    random, counter = Random(keys_from_seed(3)), symbol((), Kind.INT)
    draws = [random.symmetric(5), random.symmetric(2), random.symmetric(3)]
    fixed = {node: data(1, Kind.INT) for node in (CHAIN, STEP, CELL)}
    roots = substitute(draws, fixed | {varied: counter})
    values = np.vstack(evaluate_on("numpy", roots, {counter: np.arange(20_000)}))
    assert stats.kstest(values.ravel(), stats.uniform(-1, 2).cdf).pvalue > 1e-3
    with_next = np.vstack([values[:, 1:], values[:, :-1]])
    assert abs(np.corrcoef(with_next) - np.eye(20)).max() < 0.035
