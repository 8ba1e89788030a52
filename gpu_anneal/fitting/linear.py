"""The direct solution of a fit that is linear in its parameters, where the search has failed.

The kernels solve normal equations, which square the condition number. That is too much for a
polynomial of high degree, or in an x far from 0. Singular values lose half as many digits.

Such a fit has just one minimum, so its solution is a success whatever the search concluded. This
is the only status that changes after the engine has given it.
"""

from collections.abc import Sequence

import numpy as np

from gpu_anneal.results.result import Result
from gpu_anneal.status import Status
from gpu_anneal.tracing import call_objective

from .covariance import column_lengths
from .evaluation import VectorFunction
from .parts import Part
from .residuals import Misfit

_FAILURES = (Status.BUDGET_SPENT, Status.UNCONFIRMED, Status.MAXTIME, Status.MAXFUN)
_MESSAGE = "The fit is linear in its parameters, so it has one minimum, which was solved for."
# The first step starts far away, and each other mends the rounding of the one before.
_STEPS = 3
# A singular value below this share of the largest is mostly rounding.
_LEAST_SINGULAR = 1e-14


def solve_if_linear(
    result: Result, misfit: Misfit, parts: Sequence[Part], undetermined: np.ndarray
) -> bool:
    """Solve the cells that failed or have `undetermined` variables. Returns whether any changed."""
    if not result.traced or misfit.loss.name != "linear" or result.settings["target"] is not None:
        return False
    has_failed = np.isin(result.status, _FAILURES).ravel()
    is_doubtful = has_failed | (undetermined.any(axis=1) & np.ravel(result.success))
    to_beat = np.where(has_failed, np.inf, np.ravel(result.fun - result.tolerance))
    has_changed = False
    for part in parts:
        problem, doubtful = part.problem, np.flatnonzero(is_doubtful[part.cells])
        if not len(doubtful) or problem.constraints or problem.box.integer.any():
            continue
        function = VectorFunction(misfit.flat_residuals, problem, may_trace=True)
        if not function.is_linear:
            continue
        for own in doubtful.tolist():
            x, cell = _solution(function, own), part.cells[own]
            if x is None:
                continue
            if (fun := call_objective(problem.func, x, problem.args_at(own))) < to_beat[cell]:
                _record(result, cell, x, fun, problem.box.low[own] == problem.box.high[own])
                has_changed = True
    return has_changed


def _solution(function: VectorFunction, cell: int) -> np.ndarray | None:
    """The least-squares point of a cell, if there is just one and it lies within the bounds."""
    low, high = function.problem.box.low[cell], function.problem.box.high[cell]
    x, is_free, cells = np.clip(0.0, low, high), low < high, np.array([cell])
    rows = function.values(x[None], cells).shape[1]
    jacobians = function.jacobians(x[None], cells, is_free[None], rows).values[..., is_free]
    (lengths,) = column_lengths(jacobians)
    if not (lengths > 0).all():
        return None
    for _ in range(_STEPS):
        (residuals,) = function.values(x[None], cells)
        step, _, rank, _ = np.linalg.lstsq(jacobians[0] / lengths, residuals, _LEAST_SINGULAR)
        x[is_free] -= step / lengths
    return x if rank == len(lengths) and ((low < x) & (x < high))[is_free].all() else None


def _record(result: Result, cell: int, x: np.ndarray, fun: float, is_fixed: np.ndarray) -> None:
    """Make a solution the answer of a cell, and the best point of its leading chain."""
    index = np.unravel_index(cell, result.shape)
    leader = (*index, result.chains.fun[index].argmin())
    result.chains.x[leader], result.chains.fun[leader] = x, fun
    fields = {"x": x, "fun": fun, "status": Status.EVIDENCE_MET, "success": True}
    fields |= {"message": _MESSAGE, "on_bound": result.on_bound[index] & is_fixed}
    for name, value in fields.items():
        array = np.array(result[name], np.result_type(np.asarray(result[name]), np.asarray(value)))
        array[index] = value
        result[name] = array[()]
