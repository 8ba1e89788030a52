"""Converts SciPy's forms of constraints to one form: `lower <= func(x) <= upper`."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint

from gpu_anneal.calling import OnIntegers
from gpu_anneal.status import FEASIBLE

from .checks import choice, refuse
from .discrete import DiscreteBox
from .space import Box

_FORMS = "a LinearConstraint, a NonlinearConstraint, a Bounds or a dict with 'type' and 'fun'"
_RANDOM_SAMPLES = 12
# No tolerance is finer than so many units in the last place of a limit, or of an equality's terms.
_LEAST_ULPS = 4


class ConstraintFunction(NamedTuple):
    """One of the user's constraints: `lower <= func(x, *args) <= upper`, within `tolerance`.

    The arrays have an element for each value of the function.
    """

    func: Callable[..., Any]
    args: tuple[Any, ...]
    lower: np.ndarray
    upper: np.ndarray
    tolerance: np.ndarray


@dataclass(frozen=True)
class Constraints:
    """All constraints of a problem, as one vector of values with their limits."""

    functions: tuple[ConstraintFunction, ...]
    lower: np.ndarray
    upper: np.ndarray
    tolerance: np.ndarray

    @property
    def count(self) -> int:
        return len(self.lower)

    def violations(self, values: Any) -> Any:
        """How far each constraint value lies outside its limits: 0 if inside, infinity if NaN.

        `values` may be an array or a graph node.
        """
        above = np.where(values <= self.upper, 0.0, values - self.upper)
        outside = np.where(values < self.lower, self.lower - values, above)
        return np.where(outside < math.inf, outside, math.inf)


def make_constraints(given: Any, box: Box, vectorized: bool) -> Constraints | None:
    """Check the argument `constraints`, which is one constraint or a list of them."""
    made = (_constraint(name, item, box, vectorized) for name, item in _named(given))
    functions = tuple(function for function in made if function.lower.size)
    if not functions:
        return None
    limits = np.hstack([(each.lower, each.upper, each.tolerance) for each in functions])
    return Constraints(functions, *limits)


def unpacked(given: Any, size: int) -> list[tuple[Callable[..., Any], tuple[Any, ...], Any, Any]]:
    """The function, args, lower limit and upper limit of each of the `constraints`."""
    return [_parts(name, item, size) for name, item in _named(given)]


def _named(given: Any) -> list[tuple[str, Any]]:
    items = () if given is None else given if isinstance(given, list | tuple | set) else [given]
    return [(f"constraints[{k}]", item) for k, item in enumerate(items)]


def as_arguments(args: Any) -> tuple[Any, ...]:
    """Convert `args` to a tuple. As in SciPy, a single item becomes a tuple of one."""
    return tuple(args) if isinstance(args, tuple | list) else (args,)


def _constraint(name: str, item: Any, box: Box, vectorized: bool) -> ConstraintFunction:
    func, args, lower, upper = _parts(name, item, len(box.names))
    func = OnIntegers(func) if isinstance(box, DiscreteBox) else func
    samples = _sampled_values(name, func, args, box, vectorized)
    count = samples.shape[1]
    try:
        lower, upper = (np.broadcast_to(np.ravel(limit), count) * 1.0 for limit in (lower, upper))
    except (TypeError, ValueError):
        refuse(f"The limits of {name}", (lower, upper), f"numbers, one or {count} on each side")
    if not ((lower <= upper) & (lower < np.inf) & (upper > -np.inf)).all():
        refuse(f"The limits of {name}", (lower.tolist(), upper.tolist()), "such that lb <= ub")
    return ConstraintFunction(func, args, lower, upper, _tolerance(lower, upper, samples))


def _tolerance(lower: np.ndarray, upper: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """The violation that still counts as feasible: `FEASIBLE`, or less for small quantities.

    A limit may be part of the function, as in `x * y - 1e-10 >= 0`. Its value at the origin,
    which is the first sample, then shows how large the limit is.
    """
    at_origin, elsewhere = samples[0], samples[1:]
    spread = np.fmax.reduce(elsewhere) - np.fmin.reduce(elsewhere)
    usual = FEASIBLE * np.where(spread > 0, np.minimum(spread, 1), 1)
    sizes = abs(np.array([lower, upper, at_origin - lower, at_origin - upper]))
    tolerance = np.minimum(usual, FEASIBLE * np.where(sizes > 0, sizes, np.inf).min(axis=0))

    # A point can lie well inside an inequality, but meets an equality only up to rounding.
    rounding = _LEAST_ULPS * np.spacing(np.sort(abs(elsewhere), axis=0)[len(elsewhere) // 2])
    is_equality = upper - lower <= rounding
    tolerance = np.where(is_equality, np.clip(rounding, tolerance, usual), tolerance)
    return np.fmax(tolerance, _LEAST_ULPS * np.fmax(np.spacing(abs(lower)), np.spacing(abs(upper))))


def _parts(name: str, item: Any, size: int) -> tuple[Callable[..., Any], tuple[Any, ...], Any, Any]:
    """Unpack any SciPy form of a constraint into (function, args, lower limit, upper limit)."""
    if np.any(getattr(item, "keep_feasible", False)):
        raise ValueError(
            f"{name} has keep_feasible=True, but the search passes through infeasible points. "
            "Drop it, and let the objective return NaN where it cannot be computed"
        )
    if isinstance(item, LinearConstraint):
        matrix = item.A.toarray() if sparse.issparse(item.A) else np.asarray(item.A)
        if matrix.shape[1] != size:
            refuse(f"The number of columns of {name}.A", matrix.shape[1], f"{size}, as in bounds")
        return _product, (matrix,), item.lb, item.ub
    if isinstance(item, Bounds):
        return partial(operator.mul, 1.0), (), item.lb, item.ub
    if isinstance(item, NonlinearConstraint):
        return item.fun, (), item.lb, item.ub
    if not isinstance(item, Mapping) or not callable(item.get("fun")):
        refuse(name, item, _FORMS, TypeError)
    equality = choice(f"{name}['type']", item.get("type"), ("eq", "ineq")) == "eq"
    return item["fun"], as_arguments(item.get("args", ())), 0.0, 0.0 if equality else np.inf


def _product(x: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return matrix @ x


def _sampled_values(
    name: str, func: Callable[..., Any], args: tuple[Any, ...], box: Box, vectorized: bool
) -> np.ndarray:
    """A function's values at the origin and at random points; NaN where it fails."""
    points = [box.origin[0], *box.samples(_RANDOM_SAMPLES)]
    rows = {}
    for k, point in enumerate(points):
        try:
            returned = func(point[:, None] if vectorized else point, *args)
        except Exception as error:
            failure = error
            continue
        _refuse_truth_values(name, returned)
        rows[k] = np.ravel(returned)
    if not rows:
        failure.add_note(f"{name} failed at each of {len(points)} points")
        raise failure
    first, *others = rows.values()
    if any(row.shape != first.shape for row in others) or first.dtype.kind not in "iuf":
        refuse(f"The values of {name}", first.tolist(), "real numbers, always as many", TypeError)
    return np.array([rows.get(k, first * np.nan) for k in range(len(points))], np.float64)


def _refuse_truth_values(name: str, returned: Any) -> None:
    """Raise `TypeError` if a constraint returned booleans instead of numbers.

    Both True and False satisfy `>= 0`, so such a constraint would be silently ignored.
    """
    items = returned if isinstance(returned, list | tuple) else [returned]
    if any(np.asarray(item).dtype == bool for item in items):
        raise TypeError(
            f"{name} returns True or False, but must return a number that shows how far the point "
            "is from the limit. For a <= b, write {'type': 'ineq', 'fun': lambda x: b - a}; for "
            "a == b, write {'type': 'eq', 'fun': lambda x: a - b}"
        )
