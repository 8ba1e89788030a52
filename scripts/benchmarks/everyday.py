"""Ordinary fits with careless bounds: how many are solved, and whether `success` tells the truth.

The fits come from a module like `problems/everyday.py`. Its `generate(models, count, seed)` takes
each of its `STYLES` of bounds in turn, and names a case MODEL-STYLE-NUMBER.
"""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

import gpu_anneal as ga

from ..problems.case import Case
from .cases import load_module
from .options import Options
from .tables import Table

_TITLES = {
    "traced": "Everyday fits, traced",
    "black-box": "Everyday fits, as black boxes",
    "no-bounds": "Everyday fits, with no bounds at all",
    "sweeps": "Everyday fits, as one sweep for each model and style of bounds",
}
_COUNTS = ("Fits", "Solved", "False successes", "Solved, with success")
_COLUMNS = ("Model", *_COUNTS, "Median s", "Median evaluations")
_QUICK_FITS = 2
_QUICK_SECONDS = 0.3
_MOST_NAMED = 20


class Outcome(NamedTuple):
    """How one fit ended. `seconds` is the search time of its call; None if that raised."""

    name: str
    solved: bool
    success: bool
    seconds: float | None = None
    evaluations: int | None = None


def run(options: Options) -> None:
    module = load_module(options.models)
    models = options.chosen(module.MODELS)
    if not models:
        raise ValueError(f"--only names none of the models {', '.join(module.MODELS)}")
    for mode in options.modes:
        with options.table(f"{_TITLES[mode]}, data seed {options.data_seed}", *_COLUMNS) as table:
            everything: list[Outcome] = []
            for model, calls in _calls_by_model(module, models, mode, options):
                outcomes = [fit for cases in calls for fit in _fit(cases, mode, options, table)]
                table.add(model, *_tally(outcomes))
                everything += outcomes
            table.add("All", *_tally(everything))
            _sum_up(table, everything)


def _calls_by_model(
    module: ModuleType, models: dict[str, Any], mode: str, options: Options
) -> Iterator[tuple[str, list[list[Case]]]]:
    """Each model's name, and the cases of each call to `minimize` with it."""
    if mode == "sweeps":
        count = (_QUICK_FITS if options.quick else options.cells) * len(module.STYLES)
        for name in list(models)[:1] if options.quick else models:
            cases = module.generate({name: models[name]}, count, options.data_seed)
            yield name, list(_grouped(cases, without_last=1).values())
    else:
        count = _QUICK_FITS if options.quick else options.count
        cases = module.generate(models, count, options.data_seed)
        for name, group in _grouped(cases, without_last=2).items():
            yield name, [[case] for case in group]


def _grouped(cases: Iterator[Case], without_last: int) -> dict[str, list[Case]]:
    """The cases by their names, of which so many parts are left off."""
    groups = defaultdict(list)
    for case in cases:
        groups[case.name.rsplit("-", without_last)[0]].append(case)
    return groups


def _fit(cases: list[Case], mode: str, options: Options, table: Table) -> list[Outcome]:
    """Fit the cases in one call. If that raises, none of them is solved."""
    first = cases[0]
    keywords: dict[str, Any] = {"bounds": first.bounds, "args": first.args}
    if mode == "black-box":
        keywords["trace"] = False
    elif mode == "no-bounds":
        keywords["bounds"] = [(None, None)] * len(first.bounds)
    elif mode == "sweeps":
        keywords["bounds"] = _swept([case.bounds for case in cases])
        keywords["args"] = tuple(map(_swept, zip(*(case.args for case in cases), strict=True)))
    if options.quick:
        keywords["maxtime"] = _QUICK_SECONDS

    # A case's number seeds its search, so that the searches of different cases are independent.
    seed = int(first.name.rpartition("-")[2])
    result = table.attempt(first.name, options.minimize, first.fun, rng=seed, **keywords)
    if result is None:
        return [Outcome(case.name, False, False) for case in cases]
    if mode != "black-box" and not result.traced:
        table.note_gap(f"{first.name.rsplit('-', 2)[0]} ran as a black box.")
    return [
        Outcome(case.name, bool(fun <= case.target), bool(success), result.seconds, int(nfev))
        for case, fun, success, nfev in zip(
            cases, *map(np.ravel, (result.fun, result.success, result.nfev)), strict=True
        )
    ]


def _swept(values: Sequence[Any]) -> Any:
    """One argument of all cells. A function cannot be swept, and is the same in each."""
    return values[0] if callable(values[0]) else ga.Each(values, "case")


def _tally(outcomes: list[Outcome]) -> tuple[int, int, int, int, float | None, int | None]:
    seconds = [fit.seconds for fit in outcomes if fit.seconds is not None]
    evaluations = [fit.evaluations for fit in outcomes if fit.evaluations is not None]
    return (
        len(outcomes),
        sum(fit.solved for fit in outcomes),
        sum(fit.success and not fit.solved for fit in outcomes),
        sum(fit.success and fit.solved for fit in outcomes),
        statistics.median(seconds) if seconds else None,
        statistics.median_high(evaluations) if evaluations else None,
    )


def _sum_up(table: Table, outcomes: list[Outcome]) -> None:
    fits, solved, false, confirmed, *_ = _tally(outcomes)
    table.note(f"Solved: {solved / fits:.2%}. False successes: {false:,}.")
    if solved:
        table.note(f"Right answers called a success: {confirmed / solved:.2%}.")
    table.note("Median s: the search time of a call, without compiling. A sweep is one call.")
    for what, success in (("False successes", True), ("Unsolved, and said so", False)):
        if names := [fit.name for fit in outcomes if not fit.solved and fit.success == success]:
            more = ", ..." if len(names) > _MOST_NAMED else "."
            table.note(f"{what}: {', '.join(names[:_MOST_NAMED])}{more}")
