"""SciPy's forms of constraints, each as a function whose values must lie within limits."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint

from gpu_anneal.status import FEASIBLE

from .box import Box
from .checks import choice, refuse

_FORMS = "a LinearConstraint, a NonlinearConstraint, a Bounds or a dict with 'type' and 'fun'"
_SAMPLES = 12


@dataclass(frozen=True)
class Constraint:
    """`lower <= func(x, *args) <= upper`, within `tolerance`. All are flat and equally long."""

    func: Callable[..., Any]
    args: tuple[Any, ...]
    lower: np.ndarray
    upper: np.ndarray
    tolerance: np.ndarray


def make_constraints(given: Any, box: Box, vectorized: bool) -> tuple[Constraint, ...]:
    if given is None:
        return ()
    items = given if isinstance(given, list | tuple) else [given]
    made = (_constraint(f"constraints[{k}]", item, box, vectorized) for k, item in enumerate(items))
    return tuple(constraint for constraint in made if constraint.lower.size)


def _constraint(name: str, item: Any, box: Box, vectorized: bool) -> Constraint:
    func, args, lower, upper = _parts(name, item, len(box.names))
    samples = _sampled_values(name, func, args, box, vectorized)
    count = samples.shape[1]
    try:
        lower, upper = (np.broadcast_to(np.ravel(limit), count) * 1.0 for limit in (lower, upper))
    except (TypeError, ValueError):
        refuse(f"The limits of {name}", (lower, upper), f"numbers, one or {count} on each side")
    if not ((lower <= upper) & (lower < np.inf) & (upper > -np.inf)).all():
        refuse(f"The limits of {name}", (lower.tolist(), upper.tolist()), "such that lb <= ub")
    # A quantity in small units, such as nanometres, needs a tolerance to match.
    with np.errstate(invalid="ignore"):
        spread = np.fmax.reduce(samples) - np.fmin.reduce(samples)
    rounding = 4 * np.nan_to_num(np.fmax(np.spacing(abs(lower)), np.spacing(abs(upper))))
    tolerance = FEASIBLE * np.where(spread > 0, np.minimum(spread, 1), 1)
    return Constraint(func, args, lower, upper, np.maximum(tolerance, rounding))


def _parts(name: str, item: Any, size: int) -> tuple[Callable[..., Any], tuple[Any, ...], Any, Any]:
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


def as_arguments(args: Any) -> tuple[Any, ...]:
    return tuple(args) if isinstance(args, tuple | list) else (args,)


def _product(x: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return matrix @ x


def _sampled_values(
    name: str, func: Callable[..., Any], args: tuple[Any, ...], box: Box, vectorized: bool
) -> np.ndarray:
    """As (point, value), at those of a few points where the function's arithmetic holds."""
    rows = []
    for point in box.samples(_SAMPLES):
        try:
            with np.errstate(all="ignore"):
                rows.append(np.ravel(func(point[:, None] if vectorized else point, *args)))
        except (ArithmeticError, ValueError) as error:
            failure = error
    if not rows:
        failure.add_note(f"{name} failed at each of {_SAMPLES} random points")
        raise failure
    if len({row.shape for row in rows}) > 1 or rows[0].dtype.kind not in "biuf":
        refuse(f"The values of {name}", rows[0].tolist(), "real numbers, always as many", TypeError)
    return np.array(rows, np.float64)
