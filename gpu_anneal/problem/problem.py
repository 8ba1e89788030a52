"""The problem: everything that says what is to be minimised."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .bounds import make_box, named_pairs, starting_points
from .checks import refuse
from .constraints import Constraints, as_arguments, make_constraints
from .space import Box
from .sweep import Each, Sweep

MOST_CELLS = 10_000_000


@dataclass(frozen=True)
class Problem:
    """The user's function with its data, box, constraints and starting points.

    Chains always minimise `sign * func`. `starts` is (cell, chain, variable).
    """

    func: Callable[..., Any]
    args: tuple[Any, ...]
    box: Box
    starts: np.ndarray
    sweep: Sweep
    sign: float
    constraints: Constraints | None

    @property
    def size(self) -> int:
        """The number of variables."""
        return len(self.box.names)

    def args_at(self, cell: int) -> tuple[Any, ...]:
        return tuple(self.sweep.at(item, cell) for item in self.args)


def make_problem(
    func: Any,
    bounds: Any,
    args: Any,
    x0: Any,
    settings: Mapping[str, Any],
    maximize: bool,
    real: np.dtype,
    integrality: Any,
    constraints: Any,
    vectorized: bool,
) -> Problem:
    """Check the user's arguments. The method's `settings` may add axes to the sweep."""
    if not callable(func):
        refuse("func", func, "a function f(x, *args)", TypeError)
    items = as_arguments(args)
    names, pairs = named_pairs(bounds)
    sweep = Sweep(
        [
            *([("bounds", pairs)] if isinstance(pairs, Each) else zip(names, pairs, strict=True)),
            *((f"args[{k}]", item) for k, item in enumerate(items)),
            ("x0", x0),
            *settings.items(),
        ]
    )
    if sweep.cells > MOST_CELLS:
        raise ValueError(
            f"The sweep has {' x '.join(map(str, sweep.shape))} cells, and the limit is "
            f"{MOST_CELLS:,}. Give the same name to those that should move together"
        )
    box = make_box(names, pairs, integrality, sweep, real)
    starts, sign = starting_points(x0, box, sweep), -1.0 if maximize else 1.0
    return Problem(
        func, items, box, starts, sweep, sign, make_constraints(constraints, box, vectorized)
    )
