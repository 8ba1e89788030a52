"""Kernels that compute in single precision on a state that is stored in double."""

import numpy as np
import pytest

from gpu_anneal.backends import Backend, Launch, Layout, Population, on_host
from gpu_anneal.graph.node import apply
from gpu_anneal.graph.operations import Kind, Op
from gpu_anneal.graph.program import CELL, CHAIN, Program, Variable
from tests.support import using

# The large array would stay in main memory in a plain kernel.
KEPT, SMALL, LARGE = Variable("kept", (3,)), Variable("small", (3,)), Variable("large", (2000,))
COUNT = Variable("count", (), Kind.INT)
STATE = [KEPT, COUNT, SMALL, LARGE]
BLOCKS_PER_CELL = 3


def program():
    steps = Program()
    steps.assign(SMALL, steps.read(SMALL) + steps.read(KEPT))
    steps.assign(LARGE, steps.read(LARGE) * 3.0)
    steps.assign(COUNT, steps.read(COUNT) + CHAIN + 1000 * CELL)
    with steps.when(CELL < 1):
        steps.log(CHAIN, apply(Op.INT_TO_REAL, CHAIN) + 0.5)
    return steps


@pytest.mark.parametrize(
    ("backend", "lanes"),
    [
        ("native", 1),
        ("cuda-host", 8),
        *(pytest.param("cuda", lanes, marks=pytest.mark.gpu) for lanes in (1, 8)),
    ],
)
def test_only_what_is_assigned_is_rounded(backend, lanes):
    with using(backend) as keywords:
        layout = Layout(keywords["device"] == "gpu", np.dtype(np.float64), lanes)
        runner, steps, chains = Backend(layout, True), program(), BLOCKS_PER_CELL * layout.width
        population = Population(STATE, layout, runner.xp, 3 * BLOCKS_PER_CELL, (chains, 1))
        rng = np.random.default_rng(0)
        before = {each: rng.random((3 * chains, *each.shape)) for each in (KEPT, SMALL, LARGE)}
        for variable, values in before.items():
            population.set(variable, values)

        # Cells 0 and 2 run, each with an odd number of blocks.
        blocks = np.array([0, 1, 2, 6, 7, 8])
        cells, within = divmod(blocks, BLOCKS_PER_CELL)
        table = np.stack([blocks, cells, within * layout.width], axis=1).astype(np.int32)
        (kernel,) = runner.kernels([steps], STATE, narrowed=[steps])
        kernel.run(population, Launch(table, 0, 2))
        after, path = {each: population.get(each) for each in STATE}, on_host(population.path)

    cell, chain = divmod(np.arange(3 * chains), chains)
    has_run = (cell != 1)[:, None]
    kept, small, large = (values.astype(np.float32) for values in before.values())
    np.testing.assert_array_equal(after[KEPT], before[KEPT])
    np.testing.assert_array_equal(
        after[SMALL], np.where(has_run, small + kept + kept, before[SMALL])
    )
    np.testing.assert_array_equal(after[LARGE], np.where(has_run, large * 3 * 3, before[LARGE]))
    np.testing.assert_array_equal(after[COUNT], 2 * (chain + 1000 * cell) * (cell != 1))
    np.testing.assert_array_equal(path[:, 0], np.arange(chains) + 0.5)
