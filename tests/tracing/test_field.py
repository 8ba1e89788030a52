"""Objectives that were written with no knowledge of the tracer."""

import numpy as np
import pytest

from gpu_anneal.tracing import Untraceable, trace
from tests.tracing.support import assert_faithful

from .field_objectives import OBJECTIVES

BLACK_BOXES = {"output_feedback": "eigvals"}


@pytest.mark.parametrize("name", OBJECTIVES)
def test_field_objective(name):
    objective = OBJECTIVES[name]
    low, high = np.array(objective.bounds, float).T
    if name in BLACK_BOXES:
        with pytest.raises(Untraceable, match=rf"field_objectives\.py, line .*{BLACK_BOXES[name]}"):
            trace(objective.fun, low, high, objective.args)
    elif name == "seir_odeint":
        # Its first states are hardly larger than the solver's absolute tolerance.
        assert_faithful(objective.fun, low, high, objective.args, rtol=1e-3, slopes=False)
    else:
        assert_faithful(objective.fun, low, high, objective.args, rtol=1e-7)
