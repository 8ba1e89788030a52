"""The `numpy` and `cupy` backends, which interpret a program on arrays."""

from collections.abc import Sequence
from types import ModuleType

import numpy as np

from gpu_anneal.backends.layout import Layout
from gpu_anneal.graph.interpreter import Interpreter
from gpu_anneal.graph.program import CELL, CHAIN, PARAMETERS, STEP, Program, Variable
from gpu_anneal.graph.verifier import verify

from .population import Launch, Population

# Elements of the largest array in a batch of chains. A CPU does best within its cache.
_CPU_BATCH_ELEMENTS = 2**17
_GPU_BATCH_ELEMENTS = 2**25


class ArrayKernel:
    """A `Kernel` that interprets its program on batches of chains, with NumPy or CuPy as `xp`."""

    def __init__(self, program: Program, state: Sequence[Variable], layout: Layout, xp: ModuleType):
        verify(program)
        self.statements = program.statements
        self.state = state
        self.interpreter = Interpreter(xp, layout.real)
        largest = max(node.size for node in program.nodes())
        elements = _GPU_BATCH_ELEMENTS if layout.cuda else _CPU_BATCH_ELEMENTS
        self.batch = max(1, elements // (largest * layout.width))

    def run(self, population: Population, launch: Launch) -> None:
        for start in range(0, len(launch.blocks), self.batch):
            self._run_batch(population, launch, launch.blocks[start : start + self.batch])

    def _run_batch(self, population: Population, launch: Launch, blocks: np.ndarray) -> None:
        interpreter, xp, width = self.interpreter, population.xp, population.width
        places, chains = xp.asarray(blocks[:, 0]), len(blocks) * width
        interpreter.cells, interpreter.log = blocks[:, 1].repeat(width), population.path
        interpreter.variables = {
            variable: population.view(variable)[places]
            .transpose(1, 0, 2)
            .astype(variable.kind.dtype(interpreter.real), order="C")
            .reshape(*variable.shape, chains)
            for variable in self.state
        }
        numbers = (blocks[:, 2:] + np.arange(width)).ravel()
        known = {CELL: interpreter.cells, CHAIN: numbers}
        known |= zip(PARAMETERS, np.array(launch.parameters)[:, None], strict=True)
        given = {node: xp.asarray(values, np.int32) for node, values in known.items()}
        for step in range(launch.first, launch.last):
            interpreter.run(self.statements, given | {STEP: xp.full(1, step, np.int32)})
        for variable in self.state:
            whole = xp.broadcast_to(interpreter.variables[variable], (*variable.shape, chains))
            by_block = whole.reshape(variable.size, len(blocks), width).transpose(1, 0, 2)
            population.view(variable)[places] = by_block
