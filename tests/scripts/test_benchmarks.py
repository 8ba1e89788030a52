"""The benchmarks measure what they say."""

import json
import math
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.stats import ks_2samp

import gpu_anneal as ga
from gpu_anneal.cli import program
from scripts.benchmark_results import result_at
from scripts.benchmarks import constraints, discrete, estimates, everyday, nist, throughput
from scripts.benchmarks.cases import median_of_seeds
from scripts.benchmarks.options import Options
from scripts.benchmarks.peers import cpu_optimizers, numpy_loop
from scripts.benchmarks.peers.classic_rule import ArrayRule
from scripts.benchmarks.workloads import WORKLOADS
from scripts.problems import everyday as everyday_problems
from scripts.problems.case import Case
from scripts.problems.constrained import CASES as CONSTRAINED

ROOT = Path(__file__).parents[2]
BOWL = Case(name="bowl", fun=lambda x: x @ x, bounds=[(-1, 2)] * 2, best=0, target=1e-6, source="")


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_array_peers_have_the_same_objective(name: str) -> None:
    workload = WORKLOADS[name]
    points = np.random.default_rng(0).uniform(*workload.box("float64"), (3, len(workload.bounds)))
    expected = [workload.fun(point, *workload.args) for point in points]
    np.testing.assert_allclose(ArrayRule(np, workload, "float64").objective(points.T), expected)


def test_the_numpy_peer_follows_the_classic_rule() -> None:
    workload, chains, rule = WORKLOADS["rastrigin2"], 2048, ga.Classic()
    theirs = numpy_loop.anneal(workload, chains, "float64", rule.steps)
    ours = ga.minimize(workload.fun, workload.bounds, method=rule, chains=chains, rng=1).chains
    assert ks_2samp(theirs.value, ours.last_fun).pvalue > 1e-3
    assert ks_2samp(theirs.best_value, ours.fun).pvalue > 1e-3
    assert ks_2samp(theirs.temperature, ours.temperature).pvalue > 1e-3


def test_a_rate_leaves_out_a_slow_first_call() -> None:
    delays = iter([5.0])

    def timed(steps: int) -> tuple[float, np.ndarray]:
        return next(delays, 1e-3) + steps * 1e-6, np.ones(1)

    measured = throughput.measure(timed, chains=100, duration=0.5)
    assert measured.millions_per_second == pytest.approx(100, rel=0.01)


@pytest.mark.parametrize("peer", ["dual_annealing", "differential_evolution"])
def test_a_peer_stops_at_its_first_value_on_target(peer: str) -> None:
    values = []

    def watched(x: np.ndarray) -> float:
        values.append(BOWL.fun(x))
        return values[-1]

    optimizer = cpu_optimizers.OPTIMIZERS[peer]
    assert cpu_optimizers.seconds_to_target(optimizer, replace(BOWL, fun=watched), 0, 30) < 30
    assert values[-1] <= BOWL.target < min(values[:-1])


def test_a_peer_restarts_with_new_seeds_until_its_time_is_up() -> None:
    seeds = []

    def gives_up(objective: cpu_optimizers.Objective, bounds: list, seed: int) -> None:
        seeds.append(seed)
        objective(np.ones(2))
        time.sleep(0.01)

    assert cpu_optimizers.seconds_to_target(gives_up, BOWL, 0, 0.1) == math.inf
    assert len(set(seeds)) == len(seeds) > 1


@pytest.mark.parametrize(
    ("times", "median"), [([3, math.inf, 1], 3), ([math.inf, math.inf], math.inf)]
)
def test_missed_targets_count_in_the_median(times: list[float], median: float) -> None:
    assert median_of_seeds(times.__getitem__, seeds=3) == median


def test_violations_cover_constraints_and_integers() -> None:
    assert all(constraints.violation(case, case.solution) < 1e-5 for case in CONSTRAINED.values())
    assert constraints.violation(CONSTRAINED["g11"], np.array([0.0, 0.5])) == 0.5
    whole = replace(BOWL, integrality=np.array([False, True]))
    assert constraints.violation(whole, np.array([0.5, 0.25])) == 0.25


def test_a_table_owns_up_to_losses_failures_and_skipped_rows(
    capsys: pytest.CaptureFixture[str],
) -> None:
    options = Options(deadline=0)
    with options.table("Title", "Name") as table:
        table.note_ratios("Speed-up", [8, 0.5, None])
        assert table.attempt("A peer", math.sqrt, -1) is None
        assert table.attempt("A peer", __import__, "absent_library") is None
        assert not list(options.in_time({"late": 1}, table))
    printed = capsys.readouterr().out
    for text in ("mean 2,", "losses 1 of 2", "A peer failed", "`absent_library` is not", "late."):
        assert text in printed
    assert table.gaps == table.notes[1:]


@pytest.mark.parametrize("backend", ["native", "numpy"])
def test_a_run_that_leaves_the_gpu_gives_no_figure(monkeypatch, backend):
    def falls_back(device, disp):
        assert device == "gpu"
        return SimpleNamespace(backend=backend)

    monkeypatch.setattr(ga, "minimize", falls_back)
    with pytest.raises(RuntimeError, match="left the GPU"):
        Options(gpu=True).minimize()


def test_everyday_references_are_fits_of_their_data():
    models, styles = everyday_problems.MODELS, everyday_problems.STYLES
    cases = list(everyday_problems.generate(models, len(models) * len(styles), seed=0))
    assert len({case.name.rpartition("-")[0] for case in cases}) == len(cases)
    for case in cases:
        low, high = np.transpose(case.bounds)
        assert ((low < case.solution) & (case.solution < high)).all()
        assert case.fun(case.solution, *case.args) == pytest.approx(case.best)
        assert case.best < 2 * everyday_problems.SAMPLES


def test_everyday_poses_each_mode_and_counts_each_verdict(monkeypatch):
    calls = []

    def minimize(func, bounds, args, **keywords):
        """In turn: right with success, right without, wrong with success."""
        calls.append(SimpleNamespace(bounds=bounds, args=args, **keywords))
        turn = np.arange(3) if isinstance(bounds, ga.Each) else len(calls) % 3
        fun = np.where(turn == 2, np.inf, 0)
        return SimpleNamespace(
            fun=fun, success=turn != 1, nfev=0 * turn + 9, seconds=2.0, traced=True
        )

    monkeypatch.setattr(ga, "minimize", minimize)
    options = Options(only=("lognormal",), count=3, cells=3)
    everyday.run(options)
    totals = [table.rows[-1] for table in options.tables]
    assert totals == [("All", 3, 2, 1, 1, 2.0, 9)] * 3 + [("All", 12, 8, 4, 4, 2.0, 9)]

    traced, black_box, no_bounds, sweep = calls[:12:3]
    assert (hasattr(traced, "trace"), black_box.trace) == (False, False)
    assert no_bounds.bounds == [(None, None)] * 3 != traced.bounds
    assert sweep.args[0].__name__ == "lognormal"
    assert {(each.name, len(each.values)) for each in (sweep.bounds, *sweep.args[1:])} == {
        ("case", 3)
    }


def test_certified_digits_allow_for_signs_order_and_aliases(tmp_path):
    (tmp_path / "Wave.dat").write_text(
        "Data: 1 Response\nModel: Waves\n  y = b1*cos[ 2*pi*x/b2 ]\n  + b3  +  e\n"
        "b1 = 1 1 2.0 0.1\nb2 = 1 1 4.0 0.25\nb3 = 1 1 7.0 0.3\nData: y x\n9 0\n7 1\n5 2\n"
    )
    reference = nist.read(tmp_path / "Wave.dat")
    np.testing.assert_allclose(reference.model(reference.x, *reference.values), reference.y)
    values, errors = np.array([7.007, 0.8, -2]), np.array([0.3, 0.01, 0.101])
    assert estimates.digits_up_to_symmetry(values, errors, reference) == pytest.approx((3, 2))


def test_the_table_of_groups_is_fitted_right():
    options = Options(quick=True, only=("table",))
    estimates.run(options)
    assert options.tables[0].column("Rates found") == ["100.00%"] * 2


def benchmark_on_own_cases(folder, source):
    """Run the part `default` without a GPU. Returns the exit code and the tables of the JSON."""
    (folder / "mine.py").write_text(source)
    files = ["--cases", folder / "mine.py", "--json", folder / "out.json"]
    command = [sys.executable, "-m", "scripts.benchmarks", "default", "--seeds=1", "--quick"]
    code = subprocess.call(
        [*command, *files], cwd=ROOT, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    )
    return code, json.loads((folder / "out.json").read_text())


def test_the_command_runs_a_part_on_given_cases(tmp_path):
    code, parts = benchmark_on_own_cases(
        tmp_path,
        "from types import SimpleNamespace\n"
        "def bowl(x):\n    return x @ x\n"
        "CASES = {'bowl': SimpleNamespace(fun=bowl, bounds=[(-1, 2)], args=(), target=1e-6)}\n",
    )
    assert code == 0
    assert [(row["Case"], row["Solved"]) for row in parts["default"][0]["rows"]] == [("bowl", 1)]


def test_the_command_ends_by_naming_what_it_could_not_run(tmp_path):
    code, parts = benchmark_on_own_cases(tmp_path, "import absent_library")
    gaps = {row["Part"]: row["What and why"] for row in parts["not measured"][0]["rows"]}
    assert code == 1
    assert "absent_library" in gaps["default"]
    assert gaps["machine"].startswith("Nothing ran on a GPU")


def test_discrete_instances_are_measured_and_judged(tmp_path):
    (tmp_path / "rings.py").write_text(
        "from types import SimpleNamespace\n"
        "def ring(s):\n    return s[1:] @ s[:-1] + s[0] * s[-1]\n"
        "CASES = {best: SimpleNamespace(fun=ring, space=('Spins', 5), args=(), best=int(best))\n"
        "         for best in ('-3', '-5')}\n"
    )
    options = Options(quick=True, seeds=1, peer_seconds=0.01, instances=tmp_path / "rings.py")
    discrete.run(options)
    assert options.tables[0].column("Reached") == [1, 0]
    assert options.tables[-1].column("False successes") == [0, 1]


def test_the_commands_take_the_made_up_result_that_they_are_timed_on(tmp_path):
    path = tmp_path / "run.h5"
    result_at(np.random.default_rng(0).standard_normal((10, 3))).save(path)
    for command in (["show"], ["plot", "-o", str(tmp_path / "run.png")], ["export"]):
        assert CliRunner().invoke(program, [*command, str(path)]).exit_code == 0
