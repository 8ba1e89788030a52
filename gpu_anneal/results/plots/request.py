"""The class `Request`: the keywords of `Result.plot` that say what to draw."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gpu_anneal.problem.checks import listed

if TYPE_CHECKING:
    from gpu_anneal.results.result import Result


@dataclass(frozen=True)
class Request:
    """The keywords of `Result.plot` that say what to draw, which are described there."""

    chain: int = 0
    target: Any = None
    variables: Sequence[str | int] | str | int | None = None
    func: Callable[..., Any] | None = None
    args: Any = None
    where: Mapping[str, Any] | None = None

    def chosen_variables(self, result: Result, most: int | None = 2) -> list[int] | None:
        """Return the indices of `variables`, or None if there is no choice."""
        if self.variables is None:
            return None
        given = self.variables
        items = [given] if isinstance(given, str | int | np.integer) else given
        chosen = [_index(item, result.names) for item in items]
        if not chosen or len(set(chosen)) < len(chosen) or len(chosen) > (most or len(chosen)):
            count = "one or more" if most is None else "one or two"
            raise ValueError(f"variables={given!r}: name {count} different variables")
        return chosen


def _index(item: Any, names: Sequence[str]) -> int:
    if item in names:
        return names.index(item)
    if isinstance(item, int | np.integer) and -len(names) <= item < len(names):
        return int(item) % len(names)
    raise ValueError(f"There is no variable {item!r}: give an index, or one of {listed(names)}")
