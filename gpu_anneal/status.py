"""The ways in which a search can end."""

from enum import IntEnum

# A point is feasible if it violates no constraint by more than this; less for tiny quantities.
FEASIBLE = 1e-8


class Status(IntEnum):
    """The reason for which a search ended, as in `Result.status`.

    `TARGET_REACHED`, `EVIDENCE_MET` and `STEPS_DONE` are successes. The numbers are part of the
    file format.
    """

    RUNNING = 0
    TARGET_REACHED = 1
    EVIDENCE_MET = 2
    STEPS_DONE = 3
    BUDGET_SPENT = 4
    MAXTIME = 5
    MAXFUN = 6
    CALLBACK = 7
    INTERRUPTED = 8
    NO_FINITE_VALUE = 9
    INFEASIBLE = 10
    FAILED = 11
    UNCONFIRMED = 12
    UNBOUNDED = 13

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


SUCCESSES = (Status.TARGET_REACHED, Status.EVIDENCE_MET, Status.STEPS_DONE)
# A cell with one of these can be resumed.
UNFINISHED = (
    Status.RUNNING,
    Status.BUDGET_SPENT,
    Status.MAXTIME,
    Status.MAXFUN,
    Status.CALLBACK,
    Status.INTERRUPTED,
    Status.FAILED,
)
