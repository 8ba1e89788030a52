"""Fits whose models call solvers: the default call, and the time to target beside other tools.

The cases come from a module like `problems/simulations.py`. Its `RESIDUALS` and `ODE_FITS`, or
those of the module `--peer-models`, pose some of them to `least_squares`.
"""

import importlib
import math
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from ..problems.case import Case
from .cases import chosen_cases, load_cases, load_module, median_of_seeds, search
from .options import Options
from .peers import cpu_optimizers, restarted_fits
from .peers.scales import Scale, scaled_by_bounds
from .processes import cache_variables, environment, in_parallel, process_pool
from .tables import Table, shown
from .target import add_row, note_speed_ups, our_seconds, peer_limit

# The seconds to target for a seed, within a limit.
Timer = Callable[[int, float], float]

_DEFAULT_MAXTIME = 30.0
_SCALES = {"": Scale.by_bounds, ", logarithms": Scale.logarithmic}
_FITTERS = [f"least_squares{scale}" for scale in _SCALES]
_COMPILERS = {"CasADi": "casadi_model", "diffrax": "diffrax_model"}
_SLOWER = "slower"


class FirstCall(NamedTuple):
    traced: bool
    solved: bool
    success: bool
    seconds: float
    compile_seconds: float


def run(options: Options) -> None:
    cases = chosen_cases(options, load_cases(options.simulations))
    if not cases:
        raise ValueError("--only names none of the cases")
    ours = _default_calls(cases, options)
    _beside_scipy(ours, options)
    _beside_compiled_models(ours, options)


def _default_calls(cases: dict[str, Case], options: Options) -> dict[str, float | None]:
    """Fill the first table. Returns the seconds to target, found while each cache was warm."""
    ours = {}
    columns = ("Case", "Variables", "Traced", "Solved", "Success", "Seconds", "Of those, compiling")
    with options.table("Simulations: the default call, with an empty cache", *columns) as table:
        for name, case in cases.items():
            with (
                tempfile.TemporaryDirectory() as cache,
                environment(cache_variables(cache)),
                process_pool(1) as pool,
            ):
                measure = partial(_on_case, pool.submit, options, name)
                first = table.attempt(name, measure, _first_call)
                table.add(name, len(case.bounds), *(first or [None] * len(FirstCall._fields)))
                ours[name] = first and table.attempt(f"{name} to target", measure, our_seconds)
        _sum_up_default_calls(table)
    return ours


def _on_case(submit: Callable[..., Any], options: Options, name: str, measure: Callable) -> Any:
    return submit(_load_and_measure, options, name, measure).result()


def _load_and_measure(options: Options, name: str, measure: Callable) -> Any:
    # A closure cannot be sent to a worker.
    return measure(load_cases(options.simulations)[name], options)


def _first_call(case: Case, options: Options) -> FirstCall:
    began = time.perf_counter()
    result = search(case, options, 0, maxtime=_DEFAULT_MAXTIME)
    seconds = time.perf_counter() - began
    solved = bool(case.fun(result.x, *case.args) <= case.target)
    return FirstCall(result.traced, solved, bool(result.success), seconds, result.compile_seconds)


def _sum_up_default_calls(table: Table) -> None:
    traced, solved, success = map(table.column, ("Traced", "Solved", "Success"))
    false = sum(bool(claim and not truth) for claim, truth in zip(success, solved, strict=True))
    table.note(
        f"Of {len(table.rows)} cases: traced {traced.count(True)}, solved {solved.count(True)}, "
        f"false successes {false}."
    )
    if seconds := list(filter(None, table.column("Seconds"))):
        median, worst = shown(statistics.median(seconds)), shown(max(seconds))
        table.note(f"Seconds: median {median}, worst {worst}.")
    table.note(
        "Each is the whole first call in a new process, with one seed. A search is cut off after "
        f"{_DEFAULT_MAXTIME:g} s."
    )


def _beside_scipy(ours: dict[str, float | None], options: Options) -> None:
    peers = [*_FITTERS, *cpu_optimizers.OPTIMIZERS]
    title = f"Simulations: seconds to target, median of {options.seeds} seeds"
    with options.table(title, "Case", "gpu_anneal", *peers, "Speed-up") as table:
        _compare(table, ours, _time_scipy, options)
        table.note(
            "Our clock leaves out tracing, compiling, the checks of the kernels, and the call of "
            "the function that confirms the result. A peer's runs from its first evaluation to its "
            "first on target."
        )
        table.note(
            f"We use all cores. Each peer has one, and restarts for {peer_limit(options):g} s, or "
            f'until it is "{_SLOWER}" than a peer to its left.'
        )
        table.note(
            "Peers start and search on logarithms where positive bounds span two decades. "
            '"Logarithms" does so for all that cannot be negative, with six decades above a zero.'
        )


def _beside_compiled_models(ours: dict[str, float | None], options: Options) -> None:
    ours = {name: ours[name] for name in ours if name in _peer_models(options, "ODE_FITS")}
    peers = [compiler + scale for compiler in _COMPILERS for scale in _SCALES]
    title = "ODE fits: seconds to target, beside `least_squares` on a compiled model"
    with options.table(title, "Case", "gpu_anneal", *peers, "Speed-up") as table:
        if not ours:
            table.note_gap("No case is in `ODE_FITS`, so none was posed to CasADi or diffrax.")
            return
        _compare(table, ours, _time_compiled_models, options)
        table.note(
            "As above, but with exact Jacobians and the case's tolerances. Building and compiling "
            "a model are left out. Where a peer's solver gives more than ours at the solution, its "
            "target is higher in proportion."
        )


def _compare(
    table: Table, ours: dict[str, float | None], timed: Callable, options: Options
) -> None:
    """Fill `table` with the races that `timed(options, name)` runs on one core."""
    races = in_parallel(timed, {name: (options, name) for name in ours})
    for name, future in races.items():
        heat = table.attempt(f"The peers on {name}", future.result) or _Heat(options, name)
        add_row(table, name, ours[name], [heat.seconds.get(peer) for peer in table.columns[2:-1]])
        for gap in heat.troubles.gaps:
            table.note_gap(gap)
    note_speed_ups(table)


class _Heat:
    """The peers' times on one case. Only the best matters, so none runs for longer than that."""

    def __init__(self, options: Options, case: str):
        self.case, self.seeds, self.limit = case, options.seeds, peer_limit(options)
        self.best = math.inf
        self.seconds: dict[str, float | str | None] = {}
        self.troubles = Table(case, ())

    def attempt(self, peer: str, step: Callable, *args: Any) -> Any:
        return self.troubles.attempt(f"{peer} on {self.case}", step, *args)

    def time(self, peer: str, timer: Timer) -> None:
        # With an even number of seeds, a median is the mean of two times.
        limit = min(self.limit, self.best * (1 if self.seeds % 2 else 2))
        seconds = self.attempt(peer, median_of_seeds, lambda seed: timer(seed, limit), self.seeds)
        self.seconds[peer] = _SLOWER if seconds == math.inf and limit < self.limit else seconds
        self.best = min(self.best, seconds or math.inf)

    def time_fit(self, peer: str, case: Case, pose: Callable[[], restarted_fits.Fit]) -> None:
        """Time `least_squares` in each scale that differs from those before it."""
        fit, tried = self.attempt(peer, pose), []
        for suffix, make_scale in _SCALES.items():
            scale = make_scale(case.bounds)
            if fit and scale.is_log.tolist() not in tried:
                self.time(peer + suffix, partial(restarted_fits.seconds_to_target, fit, scale))
                tried.append(scale.is_log.tolist())


def _time_scipy(options: Options, name: str) -> _Heat:
    case, heat = load_cases(options.simulations)[name], _Heat(options, name)
    if model := _peer_models(options, "RESIDUALS").get(name):
        heat.time_fit("least_squares", case, partial(restarted_fits.plain_fit, case, model))
    else:
        heat.troubles.note_gap(f"{name} is not in `RESIDUALS`, so `least_squares` did not run.")
    for peer, optimizer in cpu_optimizers.OPTIMIZERS.items():
        heat.time(
            peer, partial(cpu_optimizers.seconds_to_target, scaled_by_bounds(optimizer), case)
        )
    return heat


def _time_compiled_models(options: Options, name: str) -> _Heat:
    case, heat = load_cases(options.simulations)[name], _Heat(options, name)
    model = _peer_models(options, "ODE_FITS")[name]

    def pose(module: str) -> restarted_fits.Fit:
        compiler = importlib.import_module(f".peers.{module}", __package__)
        return restarted_fits.compiled_fit(case, model, compiler.compile_model(model))

    for peer, module in _COMPILERS.items():
        heat.time_fit(peer, case, partial(pose, module))
    return heat


def _peer_models(options: Options, kind: str) -> dict[str, Any]:
    return getattr(load_module(options.peer_models or options.simulations), kind, {})
