"""The stages of a step: written out, or for a compact system, a loop.

The loop holds the code of the rates once for all stages, but runs two to three times as long.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from gpu_anneal.graph.loops import scan
from gpu_anneal.graph.node import Node, data, where
from gpu_anneal.graph.operations import Kind
from gpu_anneal.graph.shapes import full, stack

from .system import System, Vector, combination

# From a weight for each stage so far, to their weighted sum.
Weighted = Callable[[Any], Vector]


def with_stages(
    system: System,
    earlier: list[Vector],
    next_stage: Callable[..., Vector],
    *columns: Sequence[Any],
) -> list[Vector]:
    """The `earlier` stages, and one more for each row of some columns of a tableau.

    That is `next_stage(weighted, *row)`, where `weighted` is a `Weighted`. A column holds numbers,
    or weights for the stages.
    """
    stages = list(earlier)
    if not system.is_compact:
        for row in zip(*columns, strict=True):
            stages.append(next_stage(partial(combination, vectors=stages), *row))
        return stages

    added = len(columns[0])
    count = len(stages) + added

    def add_stage(carries: list[Node], row: list[Node]) -> tuple[list[Node], list[Node]]:
        (matrix,), (is_next, *numbers) = carries, row
        (stage,) = next_stage(lambda weights: [(weights[:, None] * matrix).sum(0)], *numbers)
        return [where(is_next[:, None], stage, matrix)], []

    first = stack([stage for (stage,) in stages] + [full(system.y.shape, 0.0)] * added)
    places = data(np.eye(count, dtype=bool)[len(stages) :], Kind.BOOL)
    rows = [places, *(data(_padded(column, count)) for column in columns)]
    (matrix,), _ = scan(add_stage, [first], rows, added)
    return stages + [[matrix[k]] for k in range(len(stages), count)]


def _padded(column: Sequence[Any], count: int) -> np.ndarray:
    """A column as an array, with zero weights for the stages that are yet to come."""
    if np.ndim(column[0]) == 0:
        return np.array(column, float)
    return np.array([np.pad(np.array(row, float), (0, count))[:count] for row in column])
