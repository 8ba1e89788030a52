"""Seconds to reach a known minimum, beside other global optimisers."""

import math
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ..problems.case import Case
from .cases import (
    chosen_cases,
    compile_cases,
    load_cases,
    median_of_seeds,
    search,
    seconds_to_target,
)
from .options import Options
from .peers import cpu_optimizers
from .processes import in_parallel
from .tables import Table, ratio, shown

_MAXTIME = 10.0
_QUICK_PEER_SECONDS = 0.3
_GPU_PEERS = ("JAX BFGS", "evosax DE", "evosax CMA-ES", "evosax PSO")


def run(options: Options) -> None:
    cases = chosen_cases(options, load_cases(options.cases))
    limit = peer_limit(options)
    compile_cases(options, cases)
    ours = _beside_cpu_peers(cases, options, limit)
    if options.gpu:
        _beside_gpu_peers({name: cases[name] for name in ours}, ours, options, limit)


def peer_limit(options: Options) -> float:
    return _QUICK_PEER_SECONDS if options.quick else options.peer_seconds


def _beside_cpu_peers(
    cases: dict[str, Case], options: Options, limit: float
) -> dict[str, float | None]:
    peers = cpu_optimizers.OPTIMIZERS
    jobs = {
        (name, peer): (options.cases, name, peer, options.seeds, limit)
        for name in cases
        for peer in peers
    }
    timed = in_parallel(_cpu_peer_seconds, jobs)
    title = f"Seconds to target, median of {options.seeds} seeds"
    with options.table(title, "Case", "gpu_anneal", *peers, "Speed-up") as table:
        for name, case in options.in_time(cases, table):
            ours = table.attempt(name, our_seconds, case, options)
            theirs = [
                table.attempt(f"{peer} on {name}", timed[name, peer].result) for peer in peers
            ]
            add_row(table, name, ours, theirs)
        table.note(
            f"gpu_anneal has {_MAXTIME:g} s, compiling apart. Each peer has one core, and restarts "
            f"for {limit:g} s."
        )
        _sum_up(table)
    return dict(zip(table.column("Case"), table.column("gpu_anneal"), strict=True))


def our_seconds(case: Case, options: Options) -> float:
    def seconds(seed: int) -> float:
        result = search(case, options, seed, target=case.target, maxtime=_MAXTIME)
        return seconds_to_target(result, case)

    return median_of_seeds(seconds, options.seeds)


def _cpu_peer_seconds(path: Path, name: str, peer: str, seeds: int, limit: float) -> float:
    case, optimizer = load_cases(path)[name], cpu_optimizers.OPTIMIZERS[peer]
    return median_of_seeds(
        lambda seed: cpu_optimizers.seconds_to_target(optimizer, case, seed, limit), seeds
    )


def _beside_gpu_peers(
    cases: dict[str, Case], ours: dict[str, float | None], options: Options, limit: float
) -> None:
    title = "Seconds to target, beside optimisers on the same GPU"
    with options.table(title, "Case", "gpu_anneal", *_GPU_PEERS, "Speed-up") as table:
        cases = dict(options.in_time(cases, table))
        with ThreadPoolExecutor() as pool:
            compiled = {
                (name, peer): pool.submit(_compile_gpu_peer, peer, case)
                for peer in _GPU_PEERS
                for name, case in cases.items()
            }
        for name, _ in options.in_time(cases, table):
            theirs = [
                table.attempt(f"{peer} on {name}", _race, compiled[name, peer], limit)
                for peer in _GPU_PEERS
            ]
            add_row(table, name, ours[name], theirs)
        table.note(
            f"Each peer runs once in float64, compiling apart, and restarts for {limit:g} s."
        )
        _sum_up(table)


def _compile_gpu_peer(peer: str, case: Case) -> Callable[[float], float]:
    from .peers import jax_optimizers

    return jax_optimizers.prepare(peer, case)


def _race(compiled: Future, limit: float) -> float:
    return compiled.result()(limit)


def add_row(table: Table, name: str, ours: float | None, theirs: list[Any]) -> None:
    table.add(name, ours, *theirs, ratio(min(filter(_solved, theirs), default=None), ours))


def _solved(cell: Any) -> bool:
    return isinstance(cell, float) and cell < math.inf


def _sum_up(table: Table) -> None:
    measured = [who for who in table.columns[1:-1] if any(table.column(who))]
    counts = (f"{who} {sum(map(_solved, table.column(who)))}" for who in measured)
    table.note(f"Solved of {len(table.rows)}: {', '.join(counts)}.")
    note_speed_ups(table)


def note_speed_ups(table: Table) -> None:
    if times := list(filter(_solved, table.column("gpu_anneal"))):
        table.note(f"The slowest that gpu_anneal solves takes {shown(max(times))} s.")
    table.note_ratios("Speed-up over the best peer, where both solve", table.column("Speed-up"))
    lost = [
        name
        for name, ours, *theirs, _ in table.rows
        if not _solved(ours) and any(map(_solved, theirs))
    ]
    table.note(f"Solved by a peer but not by gpu_anneal: {', '.join(lost) or 'none'}.")
