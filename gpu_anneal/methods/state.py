"""The state of one chain, as attributes whose reads and assignments are recorded in a program.

    class Counter(Component):
        total = Field()

        def add(self, value):
            with self.when(value > 0.0):  # a branch that each chain takes or not
                self.total += value  # runs later, in every chain

Python's own `if` and `for` run at once, and so choose what is recorded.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, overload

from gpu_anneal.graph.node import Node, apply, equal, where
from gpu_anneal.graph.operations import Kind, Op
from gpu_anneal.graph.program import PARAMETERS, STEP, Program, Variable

from .random import Random
from .task import Task, brood_size

# Numbers that come with each launch. The first three describe the current `Phase`. The last is the
# number of steps that share one row of a recorded path.
PHASE_START, PHASE_LENGTH, PHASE_VARIANT, PATH_STRIDE = PARAMETERS


@dataclass(frozen=True, eq=False)
class StateVariable(Variable):
    """A variable that a chain keeps from step to step, and the value that it starts with."""

    initial: float = 0.0


class Field:
    """The declaration of a state variable, as an attribute of a `Component`.

    Each dimension is a length, "variable", "constraint", "triangle" for half of a matrix of the
    variables, or "brood" for `brood_size`. A field with an `alias` needs no memory of its own in a
    problem without constraints, where it always equals that other field. Read from the class, a
    field gives its name, by which the host finds it.
    """

    def __init__(
        self,
        *dimensions: str | int,
        kind: Kind = Kind.REAL,
        initial: float = 0.0,
        alias: str | None = None,
    ):
        self.dimensions = dimensions
        self.kind = kind
        self.initial = initial
        self.alias = alias

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, component: None, owner: type[Component]) -> str: ...
    @overload
    def __get__(self, component: Component, owner: type[Component]) -> Node: ...
    def __get__(self, component: Component | None, owner: type[Component]) -> Node | str:
        if component is None:
            return owner.full_name(self.name)
        return component.program.read(component.variable(self.name))

    def __set__(self, component: Component, value: Node | float) -> None:
        component.program.assign(component.variable(self.name), value)


class Component:
    """A part of a method that keeps state in each chain, such as a move or a line search.

    Making one declares its fields. All components of one class share them, so two stages can work
    on the same state.
    """

    def __init__(self, chain: Chain):
        self.chain = chain
        self.task: Task = chain.task
        self.program: Program = chain.program
        self.random: Random = chain.random
        self.space = self.task.space
        self.when = self.program.when
        for field in _fields_of(type(self)):
            if self.full_name(field.name) not in chain.variables:
                chain.variables[self.full_name(field.name)] = self._declared(field)

    @classmethod
    def full_name(cls, field: str) -> str:
        return f"{cls.__name__}_{field}"

    def variable(self, field: str) -> StateVariable:
        return self.chain.variables[self.full_name(field)]

    def hold(self, value: Node) -> Node:
        """Store a value in a temporary, so that later assignments to fields do not change it."""
        return self.program.hold(value)[0]

    def _declared(self, field: Field) -> StateVariable:
        constraints = self.task.problem.constraints
        if field.alias and not constraints:
            return self.variable(field.alias)
        lengths = {
            "variable": self.task.size,
            "triangle": self.task.size * (self.task.size + 1) // 2,
            "brood": brood_size(self.task.size),
            "constraint": constraints.count if constraints else 0,
        }
        shape = tuple(lengths[d] if isinstance(d, str) else d for d in field.dimensions)
        return StateVariable(self.full_name(field.name), shape, field.kind, field.initial)


def _fields_of(kind: type) -> list[Field]:
    members = (member for base in reversed(kind.__mro__) for member in vars(base).values())
    return [member for member in members if isinstance(member, Field)]


class Feasibility(NamedTuple):
    """The constraints at a point: their values, how far each is violated, and whether all hold."""

    values: Node
    violations: Node
    feasible: Node


class Evaluation(NamedTuple):
    """A point with its objective value, and its gradient and constraints if there are any.

    Values are negated when maximising, and NaN is replaced by infinity.

    `fun` is the objective, and `energy` is what the stage minimises: `fun` plus any penalty.
    `gradient` is that of the energy, for a stage that wants it. For a sum of squares, `hessian` is
    then the lower triangle of the Gauss-Newton matrix, row by row.

    For a fit, `fun` and `energy` include a bound on their rounding error, so that rounding can only
    count against a point. `objective` is then the value without it.
    """

    point: Node
    fun: Node
    energy: Node
    gradient: Node | None = None
    constraints: Feasibility | None = None
    hessian: Node | None = None
    objective: Node | None = None


class Chain(Component):
    """One chain's basic state: its current point, best point, temperature and counters.

    It also holds the `program` in which a stage records its step.
    """

    # The engine samples these five, and finds them in this order at the start of the state.
    best_fun = Field(initial=math.inf)  # infinite until the chain has seen a feasible point
    fun = Field(initial=math.inf)
    temperature = Field()
    evaluations = Field(kind=Kind.INT)
    accepted = Field(kind=Kind.INT)

    x = Field("variable", initial=math.nan)  # NaN until the chain starts, unless it is given
    energy = Field(initial=math.inf, alias="fun")
    best_x = Field("variable")
    best_energy = Field(initial=math.inf, alias="best_fun")
    # The largest violation and the plain objective at `best_x`, whether that is feasible or not.
    best_violation = Field(initial=math.inf)
    best_objective = Field(initial=math.inf)
    initial_temperature = Field()
    rejections = Field(kind=Kind.INT)
    # One more than the row at which this chain's path begins; 0 if it is not recorded.
    path = Field(kind=Kind.INT)

    def __init__(self, task: Task, variables: dict[str, StateVariable], random: Random):
        self.task = task
        self.variables = variables
        self.random = random
        self.program = Program()
        super().__init__(self)

    @classmethod
    def full_name(cls, field: str) -> str:
        return field

    def given_start_or(self, point: Node) -> Node:
        """The start that the user gave this chain, or else `point`."""
        return where(equal(self.x, self.x), self.x, point)

    def move_to(self, point: Node, fun: Node, energy: Node) -> None:
        """Make a point the current one, and add it to the chain's path if that is recorded."""
        self.x, self.fun = point, fun
        if self.task.problem.constraints:
            self.energy = energy
        with self.when(self.path > 0):
            row = self.path - 1 + (STEP + PATH_STRIDE - 1) // PATH_STRIDE
            self.program.log(row, apply(Op.INT_TO_REAL, STEP + 1), fun, self.temperature, point)

    def keep_if_best(self, found: Evaluation, force: Any = False, margin: Any = 0.0) -> None:
        """Keep a point as the best if it gains more than `margin`, or if `force` holds.

        Any feasible point beats all others, and among those the least violation wins.
        """
        objective = found.fun if found.objective is None else found.objective
        if found.constraints is None:
            with self.when((found.fun + margin < self.best_fun) | force):
                self.best_x, self.best_fun, self.best_objective = found.point, found.fun, objective
            return
        feasible, violation = found.constraints.feasible, found.constraints.violations.max()
        energy = where(feasible, found.energy, math.inf)
        closer = equal(self.best_energy, math.inf) & (violation < self.best_violation)
        with self.when((energy + margin < self.best_energy) | closer | force):
            self.best_x, self.best_energy = found.point, energy
            self.best_fun = where(feasible, found.fun, math.inf)
            self.best_violation, self.best_objective = violation, objective
