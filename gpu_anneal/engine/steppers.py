"""Puts the objective between the two halves of a step: in the kernel, or as a call from Python."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from time import perf_counter
from typing import TYPE_CHECKING

from gpu_anneal.backends import Backend, Launch
from gpu_anneal.graph.gradient import gradient
from gpu_anneal.graph.node import Node, apply, constant, equal, reduce, substitute, where
from gpu_anneal.graph.operations import Kind
from gpu_anneal.graph.program import Program, Variable
from gpu_anneal.methods.chain import Chain, Evaluation
from gpu_anneal.methods.random import Random, keys_from_seed
from gpu_anneal.methods.rule import Phase, Rule, Stage
from gpu_anneal.methods.task import Task
from gpu_anneal.tracing import Traced

from .evaluator import Evaluator, Mailbox, Senders
from .interrupts import Gate
from .samples import SAMPLED_FIELDS

if TYPE_CHECKING:
    from .ensemble import Ensemble


class Stepper(ABC):
    variables: dict[str, Variable]

    @abstractmethod
    def run(
        self, phase: Phase, ensemble: Ensemble, launch: Launch, gate: Gate, deadline: float
    ) -> Iterator[int]:
        """Advance chains, and yield each tick at which they may be left if something is raised."""


def state_variables(rule: Rule) -> dict[str, Variable]:
    """The fields of a chain in the order of the state: the sampled ones first."""
    return {name: rule.variables[name] for name in (*SAMPLED_FIELDS, *rule.variables)}


def _comparable(value: Node) -> Node:
    """NaN counts as infinity."""
    return apply("smaller", value, math.inf)


def _merit(
    task: Task, stage: Stage, chain: Chain, objective: Node, constraints: Node | None
) -> Node:
    if constraints is None:
        return objective
    return stage.merit(chain, objective, task.violations(constraints))


def _tell(task: Task, stage: Stage, chain: Chain, point: Node, found: dict[str, Node]) -> None:
    """`found` has fields of an `Evaluation`, as they came out."""
    for name in found.keys() & {"value", "objective"}:
        found[name] = _comparable(found[name])
    if "constraints" in found:
        violations = task.violations(found["constraints"])
        feasible = reduce("logical_and", violations <= task.allowed_violations)
        found["violations"], found["feasible"] = chain.program.hold(violations, feasible)
    stage.tell(chain, Evaluation(point, **found))


def fused_program(rule: Rule, stage: Stage, traced: Traced, seed: int) -> Program:
    task, chain = rule.task, rule.chain_type(rule.variables, Random(keys_from_seed(seed)))
    objective = task.problem.sign * traced.value
    with chain.when(stage.is_active(chain)):
        point = stage.ask(chain)
        point = point if point.op == "read" else chain.hold(point)
        outputs = {"value": _merit(task, stage, chain, objective, traced.constraints)}
        if stage.wants_gradient:
            outputs["gradient"] = gradient(outputs["value"], traced.point)
        if traced.constraints is not None:
            outputs |= {"objective": objective, "constraints": traced.constraints}
        held = chain.program.hold(*substitute(list(outputs.values()), {traced.point: point}))
        chain.evaluations += 1
        _tell(task, stage, chain, point, dict(zip(outputs, held, strict=True)))
    return chain.program


class FusedStepper(Stepper):
    """One kernel for each stage, with the traced objective inside."""

    def __init__(self, rule: Rule, backend: Backend, traced: Traced, seed: int):
        self.variables = state_variables(rule)
        programs = [fused_program(rule, stage, traced, seed) for stage in rule.stages]
        kernels = backend.kernels(programs, list(self.variables.values()))
        self.kernels = dict(zip(rule.stages, kernels, strict=True))

    def run(
        self, phase: Phase, ensemble: Ensemble, launch: Launch, gate: Gate, deadline: float
    ) -> Iterator[int]:
        self.kernels[phase.stage].run(ensemble.population, launch)
        yield launch.last


class BlackBoxStepper(Stepper):
    """Two kernels for each stage, which talk to the evaluator through a few more variables."""

    def __init__(self, rule: Rule, backend: Backend, seed: int):
        size, count = (rule.task.size,), rule.task.problem.constraint_count
        self.mailbox = Mailbox(
            Variable("asking", (), Kind.INT),
            Variable("asked_x", size),
            Variable("told_fun"),
            Variable("told_gradient", size),
            Variable("told_evaluations", (), Kind.INT),
            Variable("told_constraints", (count,)),
            Variable("told_jacobian", (*size, count)),
        )
        self.variables = state_variables(rule) | {field.name: field for field in self.mailbox}
        self.evaluator = Evaluator(rule.task, backend.xp)
        programs = [half for stage in rule.stages for half in self._halves(rule, stage, seed)]
        kernels = backend.kernels(programs, list(self.variables.values()))
        self.asks = dict(zip(rule.stages, kernels[::2], strict=True))
        self.tells = dict(zip(rule.stages, kernels[1::2], strict=True))

    def _halves(self, rule: Rule, stage: Stage, seed: int) -> tuple[Program, Program]:
        asking, point, value, slopes, spent, constraints, jacobian = self.mailbox
        random = Random(keys_from_seed(seed))
        first: Chain = rule.chain_type(rule.variables, random)
        first.program.assign(asking, where(stage.is_active(first), constant(1, Kind.INT), 0))
        with first.when(first.program.read(asking) > 0):
            first.program.assign(point, stage.ask(first))
        second: Chain = rule.chain_type(rule.variables, random)
        read = second.program.read
        with second.when(read(asking) > 0):
            second.evaluations += read(spent)
            found = {"value": read(value), "gradient": read(slopes)}
            if constraints.size:
                found |= {"objective": read(value), "constraints": read(constraints)}
                # Differences are taken of smooth functions, and only then put through the kinks.
                merit = _merit(rule.task, stage, second, read(value), read(constraints))
                pulls = gradient(merit, read(constraints))
                steer = where(equal(pulls, 0.0), 0.0, read(jacobian) * pulls).sum(1)
                found["value"], found["gradient"] = second.program.hold(merit, read(slopes) + steer)
            _tell(rule.task, stage, second, read(point), found)
        return first.program, second.program

    def run(
        self, phase: Phase, ensemble: Ensemble, launch: Launch, gate: Gate, deadline: float
    ) -> Iterator[int]:
        stage, population = phase.stage, ensemble.population
        ask, tell = self.asks[stage], self.tells[stage]
        senders = Senders.of(population, launch.blocks, ensemble.chains, self.mailbox)
        for tick in range(launch.first, launch.last):
            single = Launch(launch.blocks, tick, tick + 1, launch.parameters)
            ask.run(population, single)
            with gate:
                asked = self.evaluator.answer(population, senders, stage.wants_gradient, deadline)
            if phase.may_idle and not asked:
                yield launch.last
                return
            tell.run(population, single)
            yield tick + 1
            if perf_counter() > deadline:
                return
