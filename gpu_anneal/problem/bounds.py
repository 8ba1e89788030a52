"""Reads and checks the arguments `bounds`, `integrality` and `x0`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.optimize import Bounds

from .checks import refuse
from .discrete import DiscreteBox, DiscreteSpace
from .space import LARGEST_BOUND, LARGEST_INTEGER, MOST_VARIABLES, Box
from .sweep import Each, Sweep, possible_values

_FORMS = (
    "a sequence of (low, high), a scipy.optimize.Bounds, a dict {name: (low, high)} or a space "
    "such as Permutation(n)"
)


def unbounded_like(x0: Any) -> Any:
    """Build `bounds` of `(None, None)` for each variable of `x0`, when no bounds are given."""
    if x0 is None:
        raise TypeError(
            "Give bounds, as in bounds=[(0, 1), (None, None)], or a start x0 that shows how many "
            "variables there are"
        )
    if isinstance(x0, Mapping):
        return dict.fromkeys(x0, (None, None))
    return [(None, None)] * (possible_values(x0).shape[1:] or (1,))[-1]


def refuse_discrete(bounds: Any) -> None:
    if isinstance(bounds, DiscreteSpace):
        raise TypeError(f"{bounds} is only for minimize and maximize: give (low, high) pairs here")


def named_pairs(bounds: Any) -> tuple[Sequence[str], Sequence[Any] | Each]:
    """The names of the variables and their (low, high) pairs, from any form of `bounds`."""
    refuse_discrete(bounds)
    if isinstance(bounds, Mapping):
        return [str(name) for name in bounds], with_infinities(bounds.values())
    if isinstance(bounds, Bounds):
        bounds = zip(*np.broadcast_arrays(bounds.lb, bounds.ub), strict=True)
    pairs: Sequence[Any] | Each
    if isinstance(bounds, Each):
        bounds = bounds.as_bounds()
        if bounds.values.shape[2:] != (2,):
            raise ValueError(
                f"Swept bounds must have the shape (cells, variables, 2), not {bounds.values.shape}"
            )
        pairs, count = bounds, bounds.values.shape[1]
    elif isinstance(bounds, str) or not np.iterable(bounds):
        refuse("bounds", bounds, _FORMS, TypeError)
    else:
        pairs = with_infinities(bounds)
        count = len(pairs)
    return default_names(count), pairs


def default_names(count: int) -> list[str]:
    return [f"x[{k}]" for k in range(count)]


def with_infinities(pairs: Iterable[Any]) -> list[Any]:
    """The pairs, with no `None` in those that are swept. One `Each` for several stays one."""
    listed = list(pairs)
    swept = {pair: pair.as_bounds() for pair in listed if isinstance(pair, Each)}
    return [swept[pair] if isinstance(pair, Each) else pair for pair in listed]


def make_box(
    names: Sequence[str],
    pairs: Sequence[Any] | Each,
    integrality: Any,
    sweep: Sweep,
) -> Box:
    """Validate the bounds and build the `Box`. An error names the first variable at fault."""
    if not 0 < len(names) <= MOST_VARIABLES:
        raise ValueError(
            f"bounds must give limits for 1 to {MOST_VARIABLES:,} variables, not {len(names):,}"
        )
    if isinstance(pairs, Each):
        limits = sweep.by_cell(pairs).astype(np.float64)
    else:
        columns = (sweep.by_cell(_pair(*named)) for named in zip(names, pairs, strict=True))
        limits = np.stack(list(columns), axis=1, dtype=np.float64)
    low, high = limits[..., 0], limits[..., 1]
    integer = _integer_variables(integrality, len(names))
    nearest = abs(np.clip(0.0, low, high))
    for faulty, remedy in (
        (np.isnan(limits).any(axis=-1), "hold NaN: write None or inf for no bound"),
        (low > high, "are reversed: give (low, high)"),
        (nearest > LARGEST_BOUND, f"hold no number below {LARGEST_BOUND:.1e}: rescale it"),
        (integer & (nearest > LARGEST_INTEGER), "are too large for whole numbers"),
        (integer & (np.ceil(low) > high), "hold no whole number, which integrality asks for"),
    ):
        if faulty.any():
            cell, variable = np.argwhere(faulty)[0]
            shown = tuple(limits[cell, variable].tolist())
            raise ValueError(f"The bounds {shown} of {names[variable]} {remedy}")
    low, high = np.where(integer, np.ceil(low), low), np.where(integer, np.floor(high), high)
    return Box(tuple(names), low, high, integer)


def make_discrete_box(space: DiscreteSpace, integrality: Any, sweep: Sweep) -> DiscreteBox:
    if not _integer_variables(True if integrality is None else integrality, space.size).all():
        raise ValueError(f"All variables of {space} are whole numbers: leave out integrality")
    names = tuple(default_names(space.size))
    low, high = (np.full((sweep.cells, space.size), float(space.values[k])) for k in (0, -1))
    return DiscreteBox(names, low, high, np.ones(space.size, bool), space)


def _integer_variables(integrality: Any, size: int) -> np.ndarray:
    flags = np.asarray(False if integrality is None else integrality)
    if flags.shape not in ((), (1,), (size,)) or not np.isin(flags, (0, 1)).all():
        refuse("integrality", integrality, f"True or False for each of the {size} variables")
    return np.broadcast_to(flags.astype(bool), size)


def _pair(name: str, pair: Any) -> Any:
    """One variable's (low, high) as an array, or an `Each` of them."""
    try:
        checked = pair
        if not isinstance(pair, Each):
            low, high = pair
            checked = np.array(
                [-np.inf if low is None else low, np.inf if high is None else high], float
            )
    except (TypeError, ValueError):
        checked = None
    if possible_values(checked).shape[1:] != (2,):
        wanted = "two numbers, as in bounds=[(low, high), ...]"
        if isinstance(pair, tuple | list) and any(isinstance(limit, Each) for limit in pair):
            wanted = "swept as a whole, as in Each([(0, 1), (0, None)])"
        refuse(f"The bounds of {name}", pair, wanted)
    return checked


def starting_points(x0: Any, box: Box, sweep: Sweep) -> np.ndarray:
    """The starting points that `x0` gives, as (cell, chain, variable)."""
    size = len(box.names)
    if x0 is None:
        return np.empty((sweep.cells, 0, size))
    if isinstance(x0, Mapping):
        if set(map(str, x0)) != set(box.names):
            refuse("x0", x0, f"a value for each of {list(box.names)}")
        x0 = [{str(name): value for name, value in x0.items()}[name] for name in box.names]
    try:
        starts = sweep.by_cell(x0).astype(np.float64)
    except (TypeError, ValueError):
        refuse("x0", x0, f"{size} numbers, or rows of them")
    if starts.ndim > 3 or (starts.shape[1:] or (1,))[-1] != size:
        raise ValueError(
            f"x0 must have one value for each variable ({box.names[0]} to {box.names[-1]}), so the "
            f"shape ({size},) or (k, {size}), not {starts.shape[1:]}"
        )
    starts = starts.reshape(sweep.cells, -1, size)
    if isinstance(box, DiscreteBox):
        box.require_points("x0", starts)
    # The bounds of integers have moved inwards, by less than one.
    nearest = box.rounded(starts).clip(box.low[:, None], box.high[:, None])
    starts = np.where(box.integer & (abs(nearest - starts) < 1), nearest, starts)
    inside = (starts >= box.low[:, None]) & (starts <= box.high[:, None]) & np.isfinite(starts)
    if not inside.all():
        cell, chain, k = np.argwhere(~inside)[0]
        raise ValueError(
            f"x0 has {box.names[k]} = {starts[cell, chain, k]}, outside its bounds "
            f"({box.low[cell, k]}, {box.high[cell, k]}): move it inside or widen them"
        )
    return starts
