"""What the renderer does about large programs and about branches that no chain takes."""

import numpy as np
import pytest

import gpu_anneal as ga
from gpu_anneal.backends import Backend, Launch, Layout, Population, compiles_quickly
from gpu_anneal.backends.codegen import rendering
from gpu_anneal.graph.gradient import gradient
from gpu_anneal.graph.interpreter import evaluate
from gpu_anneal.graph.loops import scan
from gpu_anneal.graph.node import apply, constant, data, rows, symbol
from gpu_anneal.graph.operations import Kind, Op
from gpu_anneal.graph.program import STEP, Program, Variable
from tests.support import evaluate_on, using


def unrolled(x, steps):
    for step in range(steps):
        x = (np.sin, np.tanh, np.exp)[step % 3](x) / (2.0 + step) + x * 0.5
    return x.sum()


@pytest.mark.parametrize(
    ("backend", "lanes"),
    [("native", 1), ("cuda-host", 4), pytest.param("cuda", 4, marks=pytest.mark.gpu)],
)
def test_a_large_program_calls_its_functions(backend, lanes, monkeypatch):
    sources, source_file = [], rendering.source_file

    def recording(*arguments):
        sources.append(source_file(*arguments))
        return sources[-1]

    monkeypatch.setattr(rendering, "source_file", recording)
    x = symbol((7,))
    value = unrolled(x, 60)
    roots, inputs = [value, gradient(value, x)], {x: np.random.default_rng(0).random((7, 3))}
    found = evaluate_on(backend, roots, inputs, lanes=lanes)
    for actual, expected in zip(found, evaluate(roots, inputs), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-11)
    (source,) = sources
    expected = ["vreal formula_sin", "vreal formula_exp"]
    if backend != "native":
        expected = ["real formula_sin", "real call_exp", "real call_divide"]
    assert all(f"NOINLINE {function}(" in source for function in expected)


@pytest.mark.parametrize("language", ["c", "cuda"])
def test_an_ordinary_search_inlines_its_functions(language):
    source = ga.source(lambda x: np.sin(x).sum(), [(0, 1)] * 4, language=language)
    assert "formula_sin" in source
    assert "\nNOINLINE" not in source


def test_the_choice_to_compile_follows_the_size_of_the_code():
    def choices(value):
        return compiles_quickly([value], cuda=True), compiles_quickly([value], cuda=False)

    assert choices(unrolled(symbol(), 100)) == (True, True)
    assert choices(unrolled(symbol(), 700)) == (False, True)
    assert choices(unrolled(symbol(), 2000)) == (False, False)
    # Short axes are unrolled, whereas long ones and `scan` become loops.
    assert choices(unrolled(symbol((4, 4)), 100)) == (False, False)
    assert choices(unrolled(symbol((10**6,)), 100)) == (True, True)
    (final,), _ = scan(lambda carries, _: ([unrolled(carries[0], 10)], []), [symbol()], [], 10**6)
    assert choices(final) == (True, True)


@pytest.mark.parametrize(
    "invalid_at_step_0",
    [
        rows(data(np.arange(9.0)), (1 - STEP) * 2**30),
        apply(Op.INT_TO_REAL, constant(9, Kind.INT) // STEP),
    ],
)
def test_a_branch_that_no_chain_takes_does_nothing_invalid(invalid_at_step_0):
    x, program, layout = Variable("x"), Program(), Layout(False, np.dtype(float))
    with program.when(program.read(x) > 0.0):
        program.assign(x, invalid_at_step_0)
    assert "if (v_any(mask" in rendering.render(program, [x], layout).text
    with using("native"):
        population = Population([x], layout, np, 1)
        (kernel,) = Backend(layout, compiled=True).kernels([program], [x])
        kernel.run(population, Launch(np.zeros((1, 3), np.int32), 0, 1))
    assert not population.get(x).any()
