"""A result as text for people to read."""

from __future__ import annotations

from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING

import numpy as np

from gpu_anneal.problem.discrete import space_from
from gpu_anneal.results.text import printable

if TYPE_CHECKING:
    from gpu_anneal.results.result import Result

_MOST_BOUNDS, _BOUNDS_IN_A_LINE = 6, 3
_NAME_WIDTH = 8


def as_text(result: Result) -> str:
    """Return the main fields, one below the other."""
    if result.axes:
        shown = {
            "sweep": " x ".join(f"{axis.name} ({len(axis)})" for axis in result.axes),
            "success": f"{np.count_nonzero(result.success)} of {result.success.size} cells",
            "fun": result.fun,
            "x": f"array of shape {result.x.shape}",
            "bounds": bounds_text(result),
            "nfev": int(result.nfev.sum()),
        }
    else:
        shown = {name: result[name] for name in ("message", "success", "fun", "x")}
        shown["bounds"] = bounds_text(result)
        if result.maxcv is not None:
            shown["maxcv"] = result.maxcv
        shown |= {"hits": hits_text(result), "nfev": result.nfev}
    shown |= {"backend": result.backend, "seed": result.seed, "seconds": f"{result.seconds:.3g}"}
    with np.printoptions(threshold=12, edgeitems=3, linewidth=88):
        lines = [f"{name:>{_NAME_WIDTH}}: {printable(value)}" for name, value in shown.items()]
    indent = " " * (_NAME_WIDTH + len(": "))
    return "\n".join(line.replace("\n", f"\n{indent}") for line in lines)


def hits_text(result: Result) -> str:
    """Return the hits of a plain run in words, such as "3 of 64 chains"."""
    unit = "chains" if result.group_size == 1 else "groups of chains"
    return f"{result.hits:,} of {result.trials:,} {unit}"


def bounds_text(result: Result) -> str:
    """Return the bounds in a line or two. Neighbours with the same bounds share an entry."""
    if space := space_from(result.settings):
        return repr(space)
    cells = np.stack([result.low, result.high], axis=-1).reshape(-1, len(result.names), 2)
    if (cells != cells[0]).any():
        return "differ from cell to cell"
    entries, pairs = [], zip(result.names, cells[0].tolist(), strict=True)
    for (low, high), group in groupby(pairs, key=itemgetter(1)):
        names = [name for name, _ in group]
        label = " and ".join(names) if len(names) <= 2 else f"{names[0]} to {names[-1]}"
        entries.append(f"{label} in ({low:.8g}, {high:.8g})")
    if len(entries) > _MOST_BOUNDS:
        entries[_MOST_BOUNDS - 2 : -1] = ["..."]
    starts = range(0, len(entries), _BOUNDS_IN_A_LINE)
    return ",\n".join(", ".join(entries[at : at + _BOUNDS_IN_A_LINE]) for at in starts)
