"""The user's target and limits are weighed against what the method has found."""

from types import SimpleNamespace

import numpy as np
import pytest

from gpu_anneal import Status
from gpu_anneal.engine import stopping
from gpu_anneal.methods.base import Assessment

SPENT = {"budget_spent": True, "next_evaluations": 1000}


@pytest.mark.parametrize(
    ("found", "given", "expected"),
    [
        ({}, {}, Status.RUNNING),
        ({"convinced": True}, {}, Status.EVIDENCE_MET),
        ({"convinced": True}, {"target": 0}, Status.RUNNING),
        ({"convinced": True, **SPENT}, {}, Status.EVIDENCE_MET),
        (SPENT, {}, Status.BUDGET_SPENT),
        ({"promising": True, **SPENT}, {}, Status.RUNNING),
        ({"promising": True, **SPENT}, {"target": 0}, Status.BUDGET_SPENT),
        (SPENT, {"target": 0}, Status.BUDGET_SPENT),
        (SPENT, {"maxfun": 2000}, Status.RUNNING),
        (SPENT, {"maxfun": 1999}, Status.MAXFUN),
        (SPENT, {"maxfun": 1999, "target": 0}, Status.RUNNING),
        ({"cannot_confirm": True}, {}, Status.UNCONFIRMED),
        ({"cannot_confirm": True}, {"maxfun": 10**6}, Status.RUNNING),
        ({"nothing_found": True, **SPENT}, {}, Status.NO_FINITE_VALUE),
    ],
)
def test_status_after_a_phase(found, given, expected):
    options = SimpleNamespace(
        **{"target": None, "maxfun": None} | given, has_limit="maxfun" in given
    )
    assert stopping.after_phase(options, Assessment(**found), np.array([1000])) == [expected]
