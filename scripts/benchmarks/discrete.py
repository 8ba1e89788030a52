"""Discrete problems with known best values, beside dwave-samplers, OpenJij and LKH.

A case has `fun`, `args`, `best`, and `space`: the name and the arguments of its search space.
"""

import math
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import gpu_anneal as ga
from gpu_anneal.api import checked_call
from gpu_anneal.methods.forms import Distances, Quadratic
from gpu_anneal.objective import TracedObjective

from .cases import chosen_cases, load_cases
from .options import Options
from .tables import Table, ratio

_SECONDS, _QUICK_SECONDS = 5.0, 0.3
# The peers' own default, and the reads that they make in one call.
_SWEEPS, _READS = 1000, 30


class _Effort(NamedTuple):
    """What some runs achieved in so many seconds of one core."""

    seconds: float
    hits: int
    moves: float

    @property
    def seconds_per_hit(self) -> float:
        return self.seconds / self.hits if self.hits else math.inf

    @property
    def millions_per_second(self) -> float:
        return self.moves / self.seconds / 1e6


def run(options: Options) -> None:
    if options.instances is None:
        with options.table("Discrete problems", "Case") as table:
            table.note_gap("Public instances are not included: name a module with --instances.")
        return
    cases = chosen_cases(options, load_cases(options.instances))
    ours = _targets(options, cases)
    _beside_peers(options, cases, ours)
    _verdicts(options, cases)


def _space(case: Any) -> Any:
    return getattr(ga, case.space[0])(*case.space[1:])


def _search(options: Options, case: Any, seed: int, **keywords: Any) -> tuple[ga.Result, float]:
    """A result, and the seconds that all cores together spent on its search."""
    clock: list[float] = []
    result = options.minimize(
        case.fun,
        _space(case),
        case.args,
        rng=seed,
        callback=lambda _: clock.append(time.process_time()),
        **keywords,
    )
    return result, time.process_time() - clock[0]


def _targets(options: Options, cases: dict[str, Any]) -> dict[str, _Effort]:
    limit, efforts = _QUICK_SECONDS if options.quick else _SECONDS, {}
    title = f"Discrete problems, {options.seeds} seeds of up to {limit:g} s"
    columns = "Reached", "Median s", "Worst s", "Median gap %", "Worst gap %"
    with options.table(title, "Case", *columns) as table:
        for name, case in options.in_time(cases, table):
            keywords = {"target": case.best, "maxtime": limit}
            runs = [_search(options, case, seed, **keywords) for seed in range(options.seeds)]
            results, core_seconds = zip(*runs, strict=True)
            seconds = [each.seconds if each.success else math.inf for each in results]
            gaps = [100 * (each.fun - case.best) / abs(case.best) for each in results]
            hits = sum(each.success for each in results)
            summaries = (
                summary(row) for row in (seconds, gaps) for summary in (statistics.median, max)
            )
            table.add(name, hits, *summaries)
            efforts[name] = _Effort(sum(core_seconds), hits, sum(each.nfev for each in results))
    return efforts


def _beside_peers(options: Options, cases: dict[str, Any], ours: dict[str, _Effort]) -> None:
    forms = {name: _structure(cases[name]) for name in ours}
    who = "gpu_anneal", "dwave-samplers", "OpenJij"
    columns = [f"{each} {what}" for what in ("M moves/s", "s/hit") for each in who]
    with options.table(
        "Quadratic models, on one core", "Case", *columns, "Rate", "Speed-up"
    ) as table:
        for name in (name for name in ours if forms[name].quadratic):
            trials = (
                _sampling(cases[name], forms[name].quadratic, peer) for peer in (_dwave, _openjij)
            )
            efforts = [ours[name], *(_repeated(table, options, trial) for trial in trials)]
            rates = [effort and effort.millions_per_second for effort in efforts]
            times = [effort and effort.seconds_per_hit for effort in efforts]
            fastest, soonest = (
                pick(filter(None, row[1:]), default=None)
                for pick, row in ((max, rates), (min, times))
            )
            table.add(name, *rates, *times, ratio(rates[0], fastest), ratio(soonest, times[0]))
        table.note_ratios("Moves per second over the faster peer's", table.column("Rate"))
        table.note_ratios(
            "Speed-up to the best value over the better peer", table.column("Speed-up")
        )
    with options.table("Tours, on one core", "Case", "gpu_anneal s/hit", "LKH s/hit") as table:
        for name in (name for name in ours if forms[name].distances):
            theirs = _repeated(table, options, _lkh(cases[name], forms[name].distances))
            table.add(name, ours[name].seconds_per_hit, theirs and theirs.seconds_per_hit)


def _verdicts(options: Options, cases: dict[str, Any]) -> None:
    keywords = {"maxtime": _QUICK_SECONDS} if options.quick else {}
    columns = "Best value", "Successes", "False successes", "Median s"
    with options.table("Discrete problems, the default call", "Case", *columns) as table:
        for name, case in options.in_time(cases, table):
            results = [_search(options, case, seed, **keywords)[0] for seed in range(options.seeds)]
            table.add(
                name,
                sum(each.fun <= case.best for each in results),
                sum(each.success for each in results),
                sum(each.success and each.fun > case.best for each in results),
                statistics.median(each.seconds for each in results),
            )


def _structure(case: Any) -> Any:
    problem, *_ = checked_call(case.fun, _space(case), case.args, {})
    return TracedObjective.of(problem, print).structure


# One call of a peer.
_Trial = Callable[[], _Effort]


def _repeated(table: Table, options: Options, trial: _Trial) -> _Effort | None:
    """The total of as many trials as the peer has time for, after one that imports it."""
    efforts: list[_Effort] = []
    while sum(effort.seconds for effort in efforts[1:]) < options.peer_seconds:
        if (effort := table.attempt("A peer", trial)) is None:
            return None
        efforts.append(effort)
    return _Effort(*map(sum, zip(*efforts[1:], strict=True)))


def _sampling(case: Any, form: Quadratic, sample: Callable[[Any], Any]) -> _Trial:
    def trial() -> _Effort:
        import dimod

        upper = sparse.triu(
            sparse.csr_array((form.couplings[0], form.others, form.starts), (size, size))
        )
        bqm = dimod.BQM.from_numpy_vectors(
            form.biases[0], (upper.row, upper.col, upper.data), 0, "BINARY"
        )
        bqm.change_vartype("SPIN")
        began = time.process_time()
        samples = sample(bqm)
        seconds = time.process_time() - began
        spins = samples.record.sample[:, np.argsort(list(samples.variables))]
        points = np.where(spins > 0, 1, _space(case).values[0])
        hits = sum(case.fun(x, *case.args) <= case.best for x in points)
        return _Effort(seconds, int(hits), _READS * _SWEEPS * size)

    size = form.biases.shape[1]
    return trial


def _dwave(bqm: Any) -> Any:
    from dwave.samplers import SimulatedAnnealingSampler

    return SimulatedAnnealingSampler().sample(bqm, num_reads=_READS, num_sweeps=_SWEEPS)


def _openjij(bqm: Any) -> Any:
    from openjij import SASampler

    return SASampler().sample(bqm, num_reads=_READS, num_sweeps=_SWEEPS)


def _lkh(case: Any, form: Distances) -> _Trial:
    def trial() -> _Effort:
        import elkai

        matrix = elkai.DistanceMatrix(form.table[0].astype(int).tolist())
        began = time.process_time()
        tour = np.array(matrix.solve_tsp(runs=1)[:-1])
        return _Effort(time.process_time() - began, int(case.fun(tour, *case.args) <= case.best), 0)

    return trial
