"""What a call with nothing set solves, how long it takes, and whether its verdict is true."""

import statistics

import gpu_anneal as ga

from ..problems.case import Case
from .cases import chosen_cases, compile_cases, load_cases, search
from .options import Options
from .tables import Table, shown

_COLUMNS = ("Case", "Variables", "Backend", "Solved", "False successes")
_TIMES = ("Median s", "Worst s", "Compile s")


def run(options: Options) -> None:
    cases = chosen_cases(options, load_cases(options.cases))
    compiled = compile_cases(options, cases)
    with options.table(f"The default call, {options.seeds} seeds", *_COLUMNS, *_TIMES) as table:
        for name, case in options.in_time(cases, table):
            results = table.attempt(name, _all_seeds, case, options)
            if results is None:
                table.add(name, len(case.bounds), "failed", 0, 0, None, None, None)
                continue
            missed = [result for result in results if not result.fun <= case.target]
            seconds = [float(result.seconds) for result in results]
            table.add(
                name,
                len(case.bounds),
                results[0].backend + ("" if results[0].traced else ", not traced"),
                len(results) - len(missed),
                sum(bool(result.success) for result in missed),
                statistics.median(seconds),
                max(seconds),
                table.attempt(f"Compiling {name}", compiled[name].result),
            )
        _sum_up(table, options.seeds)


def _all_seeds(case: Case, options: Options) -> list[ga.Result]:
    return [search(case, options, seed) for seed in range(options.seeds)]


def _sum_up(table: Table, seeds: int) -> None:
    solved = table.column("Solved")
    table.note(
        f"Solved with every seed: {solved.count(seeds)} of {len(solved)} cases. "
        f"Solved runs: {sum(solved)} of {seeds * len(solved)}. "
        f"Runs that claim success above the target: {sum(table.column('False successes'))}."
    )
    medians, worst, compiling = (list(filter(None, table.column(name))) for name in _TIMES)
    for what, typical, longest in (("Search", medians, worst), ("Compile", compiling, compiling)):
        if typical:
            table.note(
                f"{what} time: median {shown(statistics.median(typical))} s, "
                f"worst {shown(max(longest))} s."
            )
