"""`PointFunction`: all that must be called at one point of a black box."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .values import call_in_loop, call_vector

# An objective's value, or with constraints a list of it and of theirs.
Value = float | list[float]
_REMEMBERED_CELLS = 1024


@dataclass(eq=False)
class PointFunction:
    """An objective with its arguments and constraints, as a function of a point and its cell.

    `swept` has, by the position of each argument that varies, its values and the row of each cell.
    Each of `constraints` is a function, its arguments and the number of its values.
    """

    func: Callable[..., Any]
    args: Sequence[Any]
    swept: Mapping[int, tuple[np.ndarray, np.ndarray]]
    constraints: Sequence[tuple[Callable[..., Any], Sequence[Any], int]]
    _args_by_cell: dict[int, Sequence[Any]] = field(default_factory=dict)

    def at(self, x: np.ndarray, cell: int) -> Value:
        """The values at a point. The caller silences NumPy's warnings."""
        value = call_in_loop(self.func, x, self._args_at(cell) if self.swept else self.args)
        if not self.constraints:
            return value
        row = [value]
        for func, args, count in self.constraints:
            row += np.broadcast_to(call_vector(func, x, args), count).tolist()
        return row

    @property
    def columns(self) -> int:
        """The number of values at a point."""
        return 1 + sum(count for *_, count in self.constraints)

    def _args_at(self, cell: int) -> Sequence[Any]:
        if cell not in self._args_by_cell:
            if len(self._args_by_cell) == _REMEMBERED_CELLS:
                self._args_by_cell.clear()
            own = {k: values[rows[cell]] for k, (values, rows) in self.swept.items()}
            self._args_by_cell[cell] = [own.get(k, item) for k, item in enumerate(self.args)]
        return self._args_by_cell[cell]
