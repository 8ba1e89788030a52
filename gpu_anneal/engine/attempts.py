"""The engine's entry point: plans and runs a search, and retries with a safer plan on failure.

| What fails | The next attempt |
|---|---|
| Tracing, or the graph at the best point | Calls the function from Python |
| The limit of a loop, which the best point comes near | Raises the limits |
| The check of a kernel | Uses double precision, or else the CPU, or else plain arrays |
| A GPU that the user did not insist on | Uses the CPU |

Each goes on from what the last one found, within what is left of the limits.
"""

from __future__ import annotations

import sys
import traceback
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from gpu_anneal.backends import Card, compiles_quickly, render
from gpu_anneal.methods.base import Method
from gpu_anneal.objective import (
    BlackBox,
    NearLimit,
    Objective,
    Pool,
    TracedObjective,
    VectorizedBlackBox,
    WrongKernel,
)
from gpu_anneal.problem.problem import Problem
from gpu_anneal.results.output import claim_output
from gpu_anneal.results.parts import remove_parts
from gpu_anneal.results.result import Result
from gpu_anneal.tracing import Untraceable, uncompiled_solver

from .checkpoint import CheckpointWriter, SavedRun
from .devices import Forecast
from .executors import make_executor
from .hardware import choose_layout, warn_user
from .identity import settings_identity
from .local import trial_cells, trial_run
from .options import Options
from .plan import Plan, algorithm_on, make_algorithm, make_plan
from .pools import make_pool
from .report import blank
from .run import Run

# The source of a kernel is shown for this card, an H100.
_TYPICAL_CARD = Card(multiprocessors=132, kilohertz=1_980_000, double_units=64)


def solve(problem: Problem, method: Method, options: Options) -> Result:
    """Minimise a problem, or resume its run from the file `options.out`."""
    claim = (
        nullcontext()
        if options.out is None
        else claim_output(options.out, overwrite=options.overwrite, resume=options.resume)
    )
    with (
        claim as path,
        closing(make_executor(options)) as executor,
        closing(make_pool(options, executor)) as pool,
    ):
        began = perf_counter()
        is_resumed = path is not None and options.resume and path.exists()
        saved = SavedRun.read(path) if path and is_resumed else SavedRun()
        objective = _make_objective(problem, options, pool, saved)
        plan = make_plan(objective, method, options, executor, saved.choices)
        if objective.has_solver and not plan.backend.compiled:
            is_too_large = options.fuse is None and not compiles_quickly(objective.roots, cuda=True)
            objective = _black_box_after(uncompiled_solver(is_too_large), problem, options, pool)
            plan = make_plan(objective, method, options, executor, saved.choices)
        if path and saved.base is not None:
            saved.require_same_run(plan, path)
            if not saved.batches_to_run(plan):
                return _unchanged(saved, path)
        # A fallback may change the options, but a resumed run is compared with what was asked.
        settings = settings_identity(problem, method, options) if path else {}
        began -= saved.seconds
        while True:
            try:
                _compile_and_check(plan)
                writer = CheckpointWriter(path, plan, saved, settings) if path else None
                run = Run(plan, saved, writer, perf_counter() - began - saved.seconds)
                result = run.execute()
                if run.next_card is None:
                    return result
                plan, saved = _started_anew(plan.objective, plan, saved, card=run.next_card)
            except Exception as error:
                if (fallback := _fallback(error, plan, saved, pool)) is None:
                    raise
                plan, saved = fallback


def _unchanged(saved: SavedRun, path: Path) -> Result:
    assert saved.base is not None
    if saved.meta and saved.meta["over"]:
        remove_parts(path)
    return saved.base


def _make_objective(
    problem: Problem, options: Options, pool: Pool, saved: SavedRun | None = None
) -> Objective:
    if options.vectorized:
        return VectorizedBlackBox(problem, "Not traced, as vectorized=True.")
    if not options.trace:
        return BlackBox(problem, "Not traced, as trace=False.", pool)
    limit = options.call_limit
    try:
        traced = TracedObjective.of(problem, warn_user, limit.count_call if limit else None)
    except Untraceable as refusal:
        return _black_box_after(refusal, problem, options, pool)
    # A search for a target may never end by itself, which is when a fit's limits would rise.
    if options.target is not None:
        traced = traced.with_limits_for_all_samples()
    if saved is None or saved.base is None:
        return traced
    if not saved.base.traced:
        return BlackBox(problem, "Not traced when the run began.", pool)
    for _ in range(saved.choices.get("limit_raises", 0)):
        traced = traced.with_higher_limits()
    return traced


def _black_box_after(
    refusal: Untraceable, problem: Problem, options: Options, pool: Pool
) -> Objective:
    if options.fuse:
        raise ValueError(f"fuse=True needs a traced objective. {refusal}") from None
    if not options.is_drop_in:
        is_alone = options.workers == 1 and options.client is None
        warn_user(
            f"{refusal} As it is, Python calls the function for every point, so few chains run. "
            "Pass trace=False to accept that silently"
            + (", and workers=-1 to share slow calls among all cores." if is_alone else ".")
        )
    return BlackBox(problem, f"Not traced: {refusal}", pool)


def _compile_and_check(first_plan: Plan) -> None:
    """Compile the kernels wherever they will run, and compare them there with the function."""
    for plan in filter(None, (first_plan, first_plan.in_double)):
        cells = trial_cells(plan)
        trial = partial(trial_run, points=plan.objective.trial_points(cells, plan.backend))
        by_worker = (
            [trial(plan)] if plan.stays_on_device else plan.executor.on_each_worker(plan, trial)
        )
        for by_stage in by_worker:
            for fields in by_stage:
                plan.objective.check_kernel(cells, plan.algorithm.task.real, fields)


def _fallback(
    error: Exception, plan: Plan, saved: SavedRun, pool: Pool
) -> tuple[Plan, SavedRun] | None:
    """Choose a safer plan after an error, and return it with the saved run to resume from.

    Returns `None` if there is no fallback for this error, which the caller then raises.
    """
    is_wrong_kernel = isinstance(error, WrongKernel)
    if is_wrong_kernel and (safer := _safer_than(plan)):
        options, instead = safer
        warn_user(f"{error}. The search goes on {instead}.")
    elif is_wrong_kernel and not plan.options.fuse:
        refusal = Untraceable(f"this function faithfully ({error})")
        return _as_black_box(refusal, plan, saved, pool)
    elif isinstance(error, NearLimit) and isinstance(plan.objective, TracedObjective):
        return _started_anew(plan.objective.with_higher_limits(), plan, saved)
    elif isinstance(error, Untraceable) and plan.objective.is_traced:
        return _as_black_box(error, plan, saved, pool)
    elif _is_on_gpu_by_default(plan) and _comes_from_cupy(error):
        options = replace(plan.options, device="cpu")
        warn_user(f"The GPU failed ({type(error).__name__}: {error}). The CPU takes over.")
    else:
        return None
    choices = {"seed": plan.seed} | saved.choices
    return make_plan(plan.objective, plan.method, options, plan.executor, choices), saved


def _safer_than(plan: Plan) -> tuple[Options, str] | None:
    """The next options to try after a kernel gave wrong values, and a phrase for the warning.

    The order is double precision, the CPU, then uncompiled arrays. `None` if none is left.
    """
    options = plan.options
    if plan.algorithm.task.real != np.float64:
        return replace(options, real=np.dtype(np.float64)), "in double precision"
    if _is_on_gpu_by_default(plan):
        return replace(options, device="cpu"), "with the CPU"
    if plan.backend.compiled and not options.fuse and not plan.objective.has_solver:
        return replace(options, fuse=False), "with plain arrays, which is much slower"
    return None


def _as_black_box(
    refusal: Untraceable, plan: Plan, saved: SavedRun, pool: Pool
) -> tuple[Plan, SavedRun]:
    """Replan with the function called from Python, starting from the best points found so far."""
    return _started_anew(_black_box_after(refusal, plan.problem, plan.options, pool), plan, saved)


def _started_anew(
    objective: Objective, plan: Plan, saved: SavedRun, **choices: Any
) -> tuple[Plan, SavedRun]:
    """Plan a new search, which takes over only the best points and the counts of the old one."""
    choices["seed"] = plan.seed
    new_plan = make_plan(objective, plan.method, plan.options, plan.executor, choices)
    base = blank(new_plan, saved.result(plan)) if saved.parts or saved.base else None
    return new_plan, SavedRun(base, seconds=saved.seconds)


def _is_on_gpu_by_default(plan: Plan) -> bool:
    return plan.backend.layout.cuda and plan.options.device == "auto"


def _comes_from_cupy(error: Exception) -> bool:
    """Whether CuPy raised an error. Its errors have no class in common."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    modules = [type(error).__module__, *(frame.f_globals.get("__name__", "") for frame in frames)]
    cupy = getattr(sys.modules.get("cupy"), "__name__", "cupy")
    return any(module.startswith(cupy) for module in modules)


def forecast(problem: Problem, method: Method, options: Options, card: Card | None) -> Forecast:
    """The estimates for a run on a card, or on the CPU for `None`."""
    objective = _make_objective(problem, options, Pool())
    with closing(make_executor(options)) as executor:
        return Forecast.of(algorithm_on(objective, method, options, executor, card), options)


def kernel_source(problem: Problem, method: Method, options: Options, cuda: bool) -> str:
    """The source of the kernels that a run on a GPU or on a CPU would compile."""
    objective = _make_objective(problem, options, Pool())
    assert isinstance(objective, TracedObjective)
    algorithm = make_algorithm(objective, method, options, _TYPICAL_CARD if cuda else None, True)
    layout = choose_layout(algorithm, algorithm.task.speed)
    return "\n".join(
        f"// ---- Kernel: {stage.__name__} ----\n"
        + render(
            objective.program(algorithm, stage, seed=0),
            algorithm.state,
            layout.narrowed() if stage.is_rough else layout,
        ).text
        for stage in algorithm.stages
    )
