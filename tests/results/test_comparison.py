"""`compare`, in Python and on the command line."""

import csv
import json

import numpy as np
import pytest
from click.testing import CliRunner

import gpu_anneal as ga
from gpu_anneal.cli import program
from gpu_anneal.results.comparison import OUTCOMES
from gpu_anneal.results.records import Axis
from tests.results.example_results import example

CLASSIC = {"method": "classic", "steps": 299, "cooling": 0.9, "temperature": None}
PLAIN = example(objective="bowl", settings=CLASSIC, nfev=15_000)
SWEEP = example(
    objective="bowl",
    axes=[Axis("alpha", np.array([1, 2]))],
    settings=CLASSIC | {"cooling": [0.5, 0.7], "swept": {"cooling": "alpha"}},
)
OTHER = example(n=3, objective="=cmd|\x1b[2J", settings={"method": "adaptive"}, seed=2**100)


def conditions(table):
    return [name for name in table if name not in OUTCOMES]


def test_a_row_for_each_cell_with_what_differs(tmp_path):
    SWEEP.save(tmp_path / "sweep.h5")
    table = ga.compare([PLAIN, tmp_path / "sweep.h5"], target=9.0)
    assert conditions(table) == ["run", "cooling", "alpha"]
    assert table["run"].tolist() == ["0", *[str(tmp_path / "sweep.h5")] * 2]
    assert (table["cooling"].tolist(), table["alpha"][1:].tolist()) == ([0.9, 0.5, 0.7], [1, 2])
    assert table["hit_rate"].tolist() == [PLAIN.hit_rate(9).share, *SWEEP.hit_rate(9).share]
    assert table["tts_high"][0] == PLAIN.time_to_solution(9).high


def test_a_setting_that_another_method_lacks_is_no_difference():
    assert conditions(ga.compare([PLAIN, OTHER])) == [
        "run",
        "objective",
        "variables",
        "method",
        "seed",
    ]
    warm = example(objective="bowl", settings=CLASSIC | {"temperature": 2.0})
    assert "temperature" in ga.compare([PLAIN, warm, OTHER])


def test_targets_by_position_or_by_name():
    runs = {"first": PLAIN, "second": OTHER}
    expected = [PLAIN.hit_rate(4).share, OTHER.hit_rate(30).share]
    for target in ([4, 30], {"bowl": 4, "second": 30}):
        table = ga.compare(runs, target)
        assert (table["target"].tolist(), table["hit_rate"].tolist()) == ([4, 30], expected)
    with pytest.raises(ValueError, match="none for the run 'second'"):
        ga.compare(runs, {"bowl": 4})


def test_an_axis_may_have_the_name_of_an_outcome():
    table = ga.compare(example(axes=[Axis("fun", np.array(["a", "b"]))]))
    assert (table["sweep.fun"].tolist(), table["fun"].dtype) == (["a", "b"], float)


def test_the_command_ranks_each_problem_and_keeps_text_as_text(tmp_path):
    files = [str(tmp_path / f"{name}.h5") for name in ("sweep", "plain", "other")]
    for result, file in zip((SWEEP, PLAIN, OTHER), files, strict=True):
        result.save(file)

    def output(*options):
        done = CliRunner().invoke(program, ["compare", *files, "--target", "9", *options])
        assert done.exit_code == 0, done.output
        return done.output

    text = output()
    assert text.index("objective: bowl") < text.index("plain.h5") < text.index("sweep.h5")
    assert "\x1b" not in text
    rows = list(csv.DictReader(output("--csv").splitlines()))
    assert (rows[-1]["objective"], rows[-1]["seed"]) == ("'=cmd|\\x1b[2J", str(2**100))
    assert [row["alpha"] for row in json.loads(output("--json"))] == [1, 2, None, None]


def test_a_cell_has_its_own_settings():
    assert SWEEP.cell(1).settings == CLASSIC | {"cooling": 0.7}
    assert ga.compare([SWEEP.cell(0), SWEEP.cell(-1)])["cooling"].tolist() == [0.5, 0.7]


def test_a_sweep_may_have_a_target_for_each_cell_beside_a_plain_run():
    assert ga.compare([PLAIN, SWEEP], [4, np.array([5, 6])])["target"].tolist() == [4, 5, 6]
    with pytest.raises(ValueError, match="target must be one number, or have the shape"):
        ga.compare([SWEEP], [[1, 2, 3]])


@pytest.mark.parametrize("name", ["seed", "method"])
def test_an_axis_may_have_the_name_of_a_condition(name, tmp_path):
    example(axes=[Axis(name, np.array(["first", "second"]))]).save(tmp_path / "run.h5")
    output = CliRunner().invoke(program, ["compare", str(tmp_path / "run.h5")]).output
    assert {f"sweep.{name}", "first", "second"} <= set(output.split())
