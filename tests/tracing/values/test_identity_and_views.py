"""Code whose meaning hangs on types, identity or shared memory."""

import collections

import numpy as np
import pytest

from gpu_anneal.tracing import Untraceable, trace
from gpu_anneal.tracing.verification import Verifier
from tests.tracing.support import assert_faithful, box, each


def array_of_perhaps_integers(x):
    a = np.array([1 if x[0] > 0 else 2.5, 3]) * 2
    b = np.full(2, max(0, x[2]))
    a[0] = b[0] = x[1]
    return a + b


def scales_perhaps_integers_without_forking(x):
    many = np.array([max(0, v + k / 9) for k in range(4) for v in x])
    many *= 2
    return many


def vectorize_takes_the_first_type(x):
    ramp = np.vectorize(lambda t: 0 if t < x[0] else t * x[1])
    return ramp(np.linspace(0, 3, 100)).sum() + np.vectorize(lambda t: max(0, t))(x).sum()


def asks_for_the_type(x):
    arrays = sum(isinstance(max(0, v), np.ndarray) for v in np.tile(x, 30) + np.arange(90))
    return arrays + isinstance(0 if x[0] > 0 else x[1], int) + hasattr(float(x[0]), "shape")


def changes_a_selection(x):
    alias = chosen = x[x > 0]
    np.sqrt(chosen, out=chosen)
    if x[0] > 1:
        chosen *= 2
    return alias.sum()


def changes_what_it_loops_over(x):
    a, b, total = np.ones(3, int), np.ones(3), 0
    for v in a:
        if x[0] > 1:
            a[2] = 0
        total += v
    for k, v in enumerate(b):
        b[k] = v * x[k]
    return total + b


def keeps_a_method(x):
    a = np.ones(3, int)
    total = a.sum
    if x[0] > 1:
        a[2] = 0
    return total()


def outputs_in_one_arm(x):
    a, b, c = np.ones(3), np.ones(3), np.zeros((3, 3))
    if x[0] > 1:
        a.cumsum(out=a)
    if x[1] > 1:
        np.clip(b, 2, 3, b)
    np.multiply.outer(x, x, out=c)
    return a + b + c


def reads_a_default_in_one_arm(x):
    counts = collections.defaultdict(int)
    return (counts["a"] if x[0] > 1 else 0) + len(counts)


def diagonals_are_views(x):
    a = np.outer(x, x)
    diagonal = np.diag(a)
    np.einsum("ii->i", a)[1:] = 7
    return diagonal


@each(
    array_of_perhaps_integers,
    scales_perhaps_integers_without_forking,
    vectorize_takes_the_first_type,
    asks_for_the_type,
    changes_a_selection,
    changes_what_it_loops_over,
    keeps_a_method,
    outputs_in_one_arm,
    reads_a_default_in_one_arm,
    diagonals_are_views,
)
def test_it_means_what_python_means(func):
    assert_faithful(func, *box(3))


def test_a_change_to_a_column_stays_in_its_arm():
    pd = pytest.importorskip("pandas")

    def func(x):
        column = pd.Series([1.0, np.nan, 2.0])
        if x[0] > 1:
            column.fillna(5, inplace=True)
        if x[1] > 1:
            column.pop(0)
        return column.sum()

    assert_faithful(func, *box(2))


@each(
    lambda x: (np.nan if x[0] > 1.999 else x[1]) is np.nan,
    lambda x: np.reciprocal(x.astype(int)).sum(),
    lambda x: (np.outer(x, x + 1).T * 2).ravel("K")[1],
)
def test_it_is_refused_without_the_help_of_verification(func, monkeypatch):
    monkeypatch.setattr(Verifier, "verify", lambda *_: None)
    with pytest.raises(Untraceable):
        trace(func, *box(2))
