"""Ways to run a graph on each backend, with or without a GPU."""

import contextlib
import importlib.util
import shutil
import sys

import numpy as np
import pytest

from gpu_anneal.backends import Backend, Launch, Layout, Population, compiler_status, gpu_status
from gpu_anneal.graph.node import substitute, where
from gpu_anneal.graph.operations import Kind
from gpu_anneal.graph.program import Program, Variable
from tests.backends import host_cupy

ON_HOST = ["numpy", "native", "cupy-host", "cuda-host"]
ON_CARD = [pytest.param(name, marks=pytest.mark.gpu) for name in ("cupy", "cuda")]
BACKENDS = ON_HOST + ON_CARD


@contextlib.contextmanager
def using(backend):
    """Yield the keywords of `minimize` that select a backend; `-host` ones need no GPU."""
    name, _, on_host = backend.partition("-")
    gpu = name in ("cuda", "cupy")
    if name == "native" and not compiler_status().works:
        pytest.skip("needs a C compiler")
    if on_host and not (shutil.which("g++") and importlib.util.find_spec("cuda")):
        pytest.skip("needs g++ and NVRTC")
    if gpu and not on_host and not gpu_status().works:
        pytest.skip("needs a GPU")
    with pytest.MonkeyPatch.context() as patch:
        if on_host:
            patch.setitem(sys.modules, "cupy", host_cupy)
            host_cupy.reset()
        yield {"device": "gpu" if gpu else "cpu", "fuse": name in ("cuda", "native")}


def evaluate_on(backend, roots, inputs, dtype="float64", lanes=1):
    """Like `graph.interpreter.evaluate`, on any backend. Results come back as reals."""
    with using(backend) as keywords:
        layout = Layout(keywords["device"] == "gpu", np.dtype(dtype), lanes)
        runner = Backend(layout, keywords["fuse"])
        given = {node: Variable(f"x{k}", node.shape, node.kind) for k, node in enumerate(inputs)}
        results = [Variable(f"y{k}", root.shape) for k, root in enumerate(roots)]
        state = [*given.values(), *results]

        program = Program()
        reals = [where(root, 1.0, 0.0) if root.kind is Kind.BOOL else root for root in roots]
        reads = {node: program.read(variable) for node, variable in given.items()}
        for result, value in zip(results, program.hold(*substitute(reals, reads)), strict=True):
            program.assign(result, value)

        count = max((values.shape[-1] for values in inputs.values()), default=1)
        blocks = np.arange(-(-count // layout.width), dtype=np.int32)
        population = Population(state, layout, runner.xp, len(blocks))
        chains = np.arange(len(blocks) * layout.width) % count
        with np.errstate(over="ignore"):
            for node, values in inputs.items():
                population.set(given[node], np.moveaxis(values, -1, 0)[chains])
        table = np.stack([blocks, 0 * blocks, blocks * layout.width], axis=1)
        runner.kernels([program], state)[0].run(population, Launch(table, 0, 1))
        return [np.moveaxis(population.get(result)[:count], 0, -1) for result in results]
