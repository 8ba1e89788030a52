"""Points at which a model has no value, as `log(x)` has none at 0, so that a fit cannot begin."""

from collections.abc import Sequence

import numpy as np

from gpu_anneal.problem.problem import Problem
from gpu_anneal.results.result import Result
from gpu_anneal.status import Status
from gpu_anneal.tracing import call_vector

from .data_sets import DataSets
from .parts import Part
from .residuals import Misfit

# A point is a pole if the model has no value there for so many random parameters.
_TRIALS = 16


def name_poles(
    result: Result, misfit: Misfit, parts: Sequence[Part], sets: DataSets, numbers: np.ndarray
) -> None:
    """Name such a point in the message of each cell that found no finite value.

    `numbers` has the data set of each cell.
    """
    has_failed = np.ravel(result.status == Status.NO_FINITE_VALUE)
    if sets.x is None or not has_failed.any():
        return
    messages = np.ravel(result.message).tolist()
    for part in parts:
        for own in np.flatnonzero(has_failed[part.cells]).tolist():
            positions = sets.positions(numbers[part.cells[[own]]])
            is_pole = _is_never_finite(misfit, part.problem, own)[: len(positions)]
            if is_pole.any() and not is_pole.all():
                place = ", ".join(f"{each:g}" for each in sets.x[:, positions[is_pole.argmax()]])
                messages[part.cells[own]] = (
                    f"The model is NaN or infinite at x = {place}, for all parameters tried. "
                    "Leave such points out, or change the model."
                )
    result["message"] = np.reshape(messages, result.shape)[()]


def _is_never_finite(misfit: Misfit, problem: Problem, cell: int) -> np.ndarray:
    """A mask of the residuals of a cell that are finite at none of some random points."""
    points = problem.box.samples(_TRIALS, cell)
    rows = [call_vector(misfit.flat_residuals, p, problem.args_at(cell)) for p in points]
    return np.asarray(~np.isfinite(np.broadcast_arrays(*rows)).any(axis=0))
