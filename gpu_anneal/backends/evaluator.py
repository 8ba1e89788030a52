"""The values of a graph at some points, for the host: compiled if interpreting would be slow."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from gpu_anneal.graph.cost import walk
from gpu_anneal.graph.interpreter import evaluate
from gpu_anneal.graph.iterations import has_limit
from gpu_anneal.graph.loops import without_repeated_loops
from gpu_anneal.graph.node import Node, substitute, where
from gpu_anneal.graph.operations import Kind
from gpu_anneal.graph.program import Program, Variable

from .backend import Backend
from .codegen.size import compiles_quickly
from .layout import Layout
from .probe import compiler_status, gpu_status
from .runtime.population import Kernel, Launch, Population

# The interpreter takes as long for so many operations as the compiler does for a small kernel.
_MOST_INTERPRETED = 50_000
# This bounds the memory of the interpreter, which builds every array of the graph.
_ELEMENTS_AT_ONCE = 2**21
_DOUBLE = np.dtype(np.float64)


class Evaluator:
    """Evaluates `roots`, which are graphs over the vector `point`, in double precision.

    Graphs that would be slow to compile are interpreted, unless they compile `at_any_size`.
    """

    def __init__(self, roots: Sequence[Node], point: Node, at_any_size: bool = False):
        self.roots, self.point, self._at_any_size = list(roots), point, at_any_size
        self._variable = Variable("point", point.shape)
        self._results = [Variable(f"result{k}", root.shape) for k, root in enumerate(roots)]
        self._state = [self._variable, *self._results]

    @cached_property
    def is_compiled(self) -> bool:
        is_open_ended = has_limit(self.roots)
        is_slow = is_open_ended or sum(times for _, times in walk(self.roots)) > _MOST_INTERPRETED
        if not is_slow:
            return False
        if not (
            self._at_any_size or compiles_quickly(without_repeated_loops(self.roots), cuda=False)
        ):
            return False
        return compiler_status().works or (is_open_ended and gpu_status().works)

    @cached_property
    def _backend(self) -> Backend:
        return Backend(Layout(cuda=not compiler_status().works, real=_DOUBLE), compiled=True)

    def __call__(self, points: np.ndarray, cells: np.ndarray | None = None) -> list[np.ndarray]:
        """The values at points that are given as (point, variable), with the points last."""
        cells = np.zeros(len(points), np.intp) if cells is None else cells
        if self.is_compiled:
            return self._compiled(points, cells)
        largest = max(node.size for node, _ in walk(self.roots))
        width = max(_ELEMENTS_AT_ONCE // max(largest, 1), 1)
        parts = [slice(start, start + width) for start in range(0, len(points), width)]
        results = [evaluate(self.roots, {self.point: points[p].T}, cells[p]) for p in parts]
        return [np.concatenate(pieces, -1) for pieces in zip(*results, strict=True)]

    @cached_property
    def _kernel(self) -> Kernel:
        program = Program()
        reals = [where(r, 1.0, 0.0) if r.kind is Kind.BOOL else r for r in self.roots]
        values = program.hold(*substitute(reals, {self.point: program.read(self._variable)}))
        for result, value in zip(self._results, values, strict=True):
            program.assign(result, value)
        return self._backend.kernels([program], self._state)[0]

    def _compiled(self, points: np.ndarray, cells: np.ndarray) -> list[np.ndarray]:
        # The chains of a block share their cell. Its spare ones repeat a point.
        width, order = self._backend.layout.width, np.argsort(cells, kind="stable")
        members = np.split(order, np.flatnonzero(np.diff(cells[order])) + 1)
        filled = [np.resize(each, math.ceil(len(each) / width) * width) for each in members]
        chains = np.concatenate(filled)
        blocks = np.arange(len(chains) // width)
        population = Population(self._state, self._backend.layout, self._backend.xp, len(blocks))
        population.set(self._variable, points[chains])
        table = np.column_stack([blocks, cells[chains[::width]], 0 * blocks]).astype(np.int32)
        self._kernel.run(population, Launch(table, 0, 1))
        firsts = np.unique(chains, return_index=True)[1]
        return [
            np.moveaxis(population.get(result)[firsts], 0, -1).astype(root.kind.dtype(_DOUBLE))
            for root, result in zip(self.roots, self._results, strict=True)
        ]
