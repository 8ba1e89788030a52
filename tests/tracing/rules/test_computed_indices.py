import numpy as np
import pytest
from scipy import sparse

from gpu_anneal.graph.gradient import gradient
from gpu_anneal.graph.interpreter import evaluate
from gpu_anneal.graph.node import in_order
from gpu_anneal.graph.operations import Op
from gpu_anneal.tracing import Untraceable, trace
from tests.support import BACKENDS, evaluate_on
from tests.tracing.support import assert_faithful, box, defined_by, points_in

RNG = np.random.default_rng(0)
T = RNG.normal(size=(5, 6, 7))
ENTRIES = sparse.random_array((6, 6), density=0.3, format="coo", random_state=RNG)


@pytest.mark.parametrize(
    "expression",
    [
        "T[i, j, k]",
        "T[i[:, None], j]",
        "T[:, j]",
        "T[i, :, k]",
        "T[:, j, k]",
        "T[1, ::-2, k]",
        "T[..., k]",
        "T[i, ..., j, 2]",
        "T[:, j, ..., k]",
        "T[None, i, None, j]",
        "T[i[0], j[1]]",
        "T[i[0], 1:4, k[:, None]]",
        "T[[0, -1], j]",
        "T[i, np.arange(6) % 3 == 0]",
        "T[np.ix_(i, j, [6, 0, 1])]",
        "T[i][:, j][..., k]",
        "T.T[k, j][:, i]",
        "T[i[0]][j[0]][k[0]]",
        "(T * x[0])[i, -1 - j]",
        "(T[i] * x[1])[:, j]",
        "(T + 1j)[i, j].imag",
        "np.take(T, j, axis=-2)",
        "np.take_along_axis(T[0, :2], k[:, None], 1)",
    ],
)
def test_indices_that_depend_on_the_variables(expression):
    text = f"def f(x):\n i, j, k = np.floor(x).astype(int).reshape(3, 2)\n return {expression}"
    func = defined_by(text, "<cell of indices>" + expression, as_cell=True)
    func.__globals__.update(np=np, T=T)
    assert_faithful(func, *box(6, -4.9, 4.9))


def test_assignments_at_such_indices():
    def func(x):
        i, j = x.astype(int).reshape(2, 3)
        chosen, order, table = np.zeros(4), np.zeros(4), np.ones((4, 4))
        chosen[i] = 1
        order[j] = x[:3]
        table[i, j] += x[3:]
        table[:, j[0]] = order
        return np.r_[chosen, order, table.ravel()]

    assert_faithful(func, *box(6, -3.9, 3.9))


def test_a_look_up_in_steps_is_one_gather_from_the_data():
    def func(x):
        p = x.astype(int)
        return T[0, :, :6][p][:, p].sum()

    nodes = in_order([trace(func, *box(6, 0, 5)).value])
    gathered = {n.sources[0].op for n in nodes if n.op is Op.GATHER and n.kind is nodes[-1].kind}
    assert gathered <= {Op.DATA, Op.SYMBOL}


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
def test_sparse_products(layout, kind):
    matrix = getattr(sparse, f"{layout}_{kind}")(ENTRIES)

    def func(x, Q):
        both = np.stack([x, x**2], 1)
        parts = [Q @ x, x @ Q, Q.dot(x), Q.T @ both, both.T @ Q, x @ Q @ x]
        parts += [Q * x, x * Q] if kind == "matrix" else []
        return np.concatenate([np.ravel(part) for part in parts])

    assert_faithful(func, *box(6), (matrix,))


def test_sparse_products_of_integers_and_without_source():
    whole = sparse.csr_array(np.rint(9 * ENTRIES.toarray()).astype(int))
    func = defined_by("def f(x, Q, Z): return (x > 0) @ (Q @ (x > 1)) + (Z @ x).sum()")
    assert_faithful(func, *box(6), (whole, sparse.csr_array((2, 6))))


def test_an_elementwise_sparse_product_is_refused():
    with pytest.raises(Untraceable, match="sparse"):
        trace(lambda x: (x * ENTRIES).sum(), *box(6))


@pytest.mark.parametrize("backend", BACKENDS)
def test_look_ups_and_sparse_products_on_every_backend(backend):
    def func(x):
        i = np.floor(x).astype(int)
        marks = np.zeros(5)
        marks[i] = x
        return x @ ENTRIES @ x + (T[0] * x[0])[i, i[::-1]] @ x + T[np.ix_(i, i, i)].sum() * marks[1]

    traced = assert_faithful(func, *box(6, -4.9, 4.9))
    roots = [traced.value, gradient(traced.value.sum(), traced.point)]
    inputs = {traced.point: points_in(*box(6, -4.9, 4.9), 20).T}
    lanes = 4 if backend.startswith("cuda") else 1
    found = evaluate_on(backend, roots, inputs, lanes=lanes)
    for on_backend, expected in zip(found, evaluate(roots, inputs), strict=True):
        np.testing.assert_allclose(on_backend, expected, rtol=1e-11)
