"""The state of one chain, as attributes whose reads and assignments are recorded in a program."""

from __future__ import annotations

import inspect
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from gpu_anneal.graph.node import Node, apply, equal, where
from gpu_anneal.graph.operations import Kind
from gpu_anneal.graph.program import PARAMETERS, STEP, Program, Variable

from .random import Random

# The first tick and the length of the current phase, a number that its rule may use freely, and
# how many steps share one row of a recorded path.
PHASE_START, PHASE_LENGTH, PHASE_OPTION, PATH_STRIDE = PARAMETERS


class Field:
    """A number of a chain's state, or an array with the named dimensions."""

    def __init__(self, *dimensions: str, kind: Kind = Kind.REAL):
        self.dimensions = dimensions
        self.kind = kind

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, chain: Chain, owner: type | None = None) -> Node:
        return chain.program.read(chain.variables[self.name])

    def __set__(self, chain: Chain, value: Node | float) -> None:
        chain.program.assign(chain.variables[self.name], value)


class Evaluation(NamedTuple):
    """What is known of a point, in the sign that is minimised and with NaN as infinity.

    `value` is the stage's merit, and `gradient` is that of the merit. Without constraints, the
    merit is the objective.
    """

    point: Node
    value: Node
    gradient: Node | None = None
    objective: Node | None = None
    constraints: Node | None = None
    violations: Node | None = None
    feasible: Node | None = None


class Chain:
    """What the chains of every method have. All of it starts at zero."""

    x = Field("variable")
    fun = Field()
    best_x = Field("variable")
    # With constraints this is the merit, and infinite until the chain has seen a feasible point.
    best_fun = Field()
    best_violation = Field()
    best_objective = Field()
    temperature = Field()
    initial_temperature = Field()
    rejections = Field(kind=Kind.INT)
    accepted = Field(kind=Kind.INT)
    evaluations = Field(kind=Kind.INT)
    # One more than the row at which this chain's path begins; 0 if it is not recorded.
    path = Field(kind=Kind.INT)

    def __init__(self, variables: Mapping[str, Variable], random: Random):
        self.variables = variables
        self.random = random
        self.program = Program()
        self.when = self.program.when

    @classmethod
    def declare(cls, sizes: Mapping[str, int]) -> dict[str, Variable]:
        fields = inspect.getmembers_static(cls, lambda member: isinstance(member, Field))
        return {
            name: Variable(name, tuple(sizes[d] for d in field.dimensions), field.kind)
            for name, field in fields
        }

    def hold(self, value: Node) -> Node:
        """Compute an array now, so that it survives changes to what it was made from."""
        return self.program.hold(value)[0]

    def move_to(self, point: Node, value: Node) -> None:
        """Take a step, and record it: the start in row 0, then one row per stride."""
        self.x, self.fun = point, value
        with self.when(self.path > 0):
            row = self.path - 1 + (STEP + PATH_STRIDE - 1) // PATH_STRIDE
            self.program.log(row, apply("int_to_real", STEP + 1), value, self.temperature, point)

    def keep_if_best(self, found: Evaluation, force: Any = False, margin: Any = 0.0) -> None:
        """Keep a point that gains more than `margin`. Any feasible one beats all others."""
        if found.violations is None or found.objective is None or found.feasible is None:
            with self.when((found.value + margin < self.best_fun) | force):
                self.best_x, self.best_fun = found.point, found.value
            return
        violation = found.violations.max()
        value = where(found.feasible, found.value, math.inf)
        closer = equal(self.best_fun, math.inf) & (violation < self.best_violation)
        with self.when((value + margin < self.best_fun) | closer | force):
            self.best_x, self.best_fun = found.point, value
            self.best_violation, self.best_objective = violation, found.objective
