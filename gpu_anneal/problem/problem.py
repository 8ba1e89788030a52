"""The `Problem`: the user's function, data, bounds, constraints and starts, validated."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np

from gpu_anneal.calling import OnIntegers

from .bounds import make_box, make_discrete_box, named_pairs, starting_points, unbounded_like
from .checks import refuse
from .constraints import Constraints, as_arguments, make_constraints
from .discrete import DiscreteBox, DiscreteSpace
from .space import SAME_PLACE, Box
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

    @property
    def discrete(self) -> DiscreteSpace | None:
        """The discrete space that the user gave in place of bounds, if any."""
        return self.box.space if isinstance(self.box, DiscreteBox) else None

    @cached_property
    def start_groups(self) -> np.ndarray:
        """A group number for each start in `x0`, as (cell, chain).

        Starts share a number if they are in the same cell and at practically the same point.
        """
        cells, count, size = self.starts.shape
        places = np.rint(self.box.places(self.starts, slice(None)) / SAME_PLACE).reshape(-1, size)
        rows = np.column_stack([np.arange(cells).repeat(count), places])
        return np.unique(rows, axis=0, return_inverse=True)[1].reshape(cells, count)

    def args_at(self, cell: int) -> tuple[Any, ...]:
        return tuple(self.sweep.at(item, cell) for item in self.args)


def make_problem(
    func: Any,
    bounds: Any,
    args: Any,
    x0: Any,
    settings: Mapping[str, Any],
    maximize: bool,
    integrality: Any,
    constraints: Any,
    vectorized: bool,
) -> Problem:
    """Validate the user's arguments and build the `Problem`.

    Any `Each` among the method's `settings` adds an axis to the sweep.
    """
    if not callable(func):
        refuse("func", func, "a function f(x, *args)", TypeError)
    if isinstance(x0, str | PathLike):
        refuse("x0", x0, "numbers or a result, such as gpu_anneal.load(path) gives", TypeError)
    items = as_arguments(args)
    bounds = unbounded_like(x0) if bounds is None else bounds
    is_discrete = isinstance(bounds, DiscreteSpace)
    names, pairs = ((), ()) if is_discrete else named_pairs(bounds)
    for item in (*items, x0):
        if isinstance(item, Each):
            item.require_numbers()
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
    box: Box
    if is_discrete:
        func, box = OnIntegers(func), make_discrete_box(bounds, integrality, sweep)
    else:
        box = make_box(names, pairs, integrality, sweep)
    starts, sign = starting_points(x0, box, sweep), -1.0 if maximize else 1.0
    return Problem(
        func, items, box, starts, sweep, sign, make_constraints(constraints, box, vectorized)
    )
