"""The command line, called in this process."""

import csv
import functools
import io
import json
import os
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.image import imread

import gpu_anneal as ga
from gpu_anneal import api
from gpu_anneal.backends import probe
from gpu_anneal.cli import device_timing, program
from gpu_anneal.engine import devices
from gpu_anneal.problem.bounds import make_box, named_pairs
from gpu_anneal.problem.sweep import Sweep
from gpu_anneal.results.reading import load
from gpu_anneal.results.records import Axis
from gpu_anneal.status import Status
from tests.results.example_results import GRID, ODD_NAMES, example
from tests.support import using

QUICK = "--method classic --chains 64 --no-fuse --seed 1"


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)  # so that what a model file adds is undone


def command(line, exit_code=0):
    outcome = CliRunner().invoke(program, shlex.split(line), catch_exceptions=False)
    assert outcome.exit_code == exit_code, outcome.output
    return outcome


def json_of(line, exit_code=0):
    return json.loads(command(f"{line} --json", exit_code).stdout, parse_constant=pytest.fail)


def test_demo_prints_both_points_and_draws_both_figures():
    output = command("demo --chains 64 --seed 1").stdout
    chains = load("demo.h5").chains
    assert f"value {chains.fun[0]:.6g}\n  last point ({chains.last_x[0, 0]:.6g}" in output
    assert all(imread(f"demo-{kind}.png").std() > 0 for kind in ("surface", "path"))


def test_a_study_from_sweep_to_polish():
    command(f"run sphere --dim 3 {QUICK} --sweep schedule=geometric,inverse -o old.h5")
    shown = " ".join(command("show old.h5").stdout.split())
    assert "Objective sphere Method classic, with steps=299, cooling=0.9," in shown
    assert "schedule=swept" in shown
    command(f"run sphere --x0 old.h5 {QUICK} --set steps=1 -o new.h5")
    old, new = load("old.h5"), load("new.h5")
    assert new.history.x[0, 0].tolist() == old.x[old.fun.argmin()].tolist()
    assert "no point such as" in command("run sphere --x0 missing.h5", 2).stderr


def test_formulas_and_model_files_are_named_and_take_their_bounds_from_x0():
    Path("model.py").write_text("def objective(x):\n    return x[0] ** 2")
    assert json_of(f"run 'k^2' --var k=1:2 {QUICK} -o old.h5")["objective"] == "k^2"
    for problem, name in (("model.py", "model.py:objective"), ("k^3", "k^3")):
        printed = json_of(f"run {problem} --x0 old.h5 {QUICK}")
        assert (printed["objective"], printed["names"], printed["low"]) == (name, ["k"], [1])


def test_run_always_saves_under_a_new_name():
    assert "Saved sphere.h5" in command(f"run sphere --dim 3 {QUICK}").stdout
    printed = json_of(f"run sphere --dim 3 {QUICK}")
    assert printed["file"] == "sphere-2.h5"
    assert printed["x"] == load("sphere.h5").x.tolist()
    assert printed == json_of("show sphere-2.h5")


def test_formula_with_a_leading_minus_is_maximised():
    printed = json_of(f"run '-hypot(x - 1, 0)^2 + y' --var x=-2:2 --var y=0:3 --maximize {QUICK}")
    assert (printed["names"], printed["traced"]) == (["x", "y"], True)
    assert [*printed["x"], printed["fun"]] == pytest.approx([1, 3, 3], abs=0.02)


@pytest.fixture
def keywords(monkeypatch):
    """The keywords with which the command calls `minimize`."""
    seen = {}
    monkeypatch.setattr(ga, "minimize", lambda **given: seen.update(given) or example())
    return seen


def test_options_become_keywords(keywords):
    command(
        "run a+b --var a=0:1 --var b=-2:2 --integer b --x0 0.5,-1 --target -3 --maxtime 2 "
        "--maxfun 1e6 --device 0,1 --dtype float32 --record 0 --seed 0 --no-trace --quiet"
    )
    for name, value in {
        "bounds": {"a": (0, 1), "b": (-2, 2)},
        "integrality": [False, True],
        "x0": [0.5, -1],
        "target": -3,
        "maxtime": 2,
        "maxfun": 10**6,
        "device": [0, 1],
        "dtype": "float32",
        "record": 0,
        "rng": 0,
        "trace": False,
        "disp": False,
    }.items():
        assert keywords[name] == value
    assert not {"chains", "fuse"} & set(keywords)


def test_scheduler_becomes_a_client(keywords):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=0, scheduler_kwargs={"dashboard": False}, **local
    ) as cluster:
        command(f"run sphere --scheduler {cluster.scheduler_address}")
    assert keywords["client"].status == "closed"


def test_model_file_with_args_and_a_neighbour():
    Path("models").mkdir()
    Path("models/measured.py").write_text("CENTRE = 0.25")
    Path("models/fit.py").write_text(
        "from measured import CENTRE\n"
        "def loss(x, centre):\n    return (x[0] - centre) ** 2\n"
        "bounds = {'a': (-1, 1)}\nargs = (CENTRE,)\n"
    )
    printed = json_of(f"run models/fit.py:loss {QUICK}")
    assert (printed["file"], printed["names"]) == ("fit.h5", ["a"])
    assert printed["x"] == pytest.approx([0.25], abs=0.01)


def test_model_file_with_a_discrete_space():
    Path("order.py").write_text(
        "import gpu_anneal as ga\n"
        "def objective(p):\n    return p @ [1, 3, 2]\n"
        "bounds = ga.Permutation(3)\n"
    )
    assert str(json_of("run order.py --set effort=0.1")["x"]) == "[2, 0, 1]"


NAMED = "bounds = {'a': (0, 1), 'b': (0, 2)}\n"
UNNAMED = "bounds = [(0, 1), (0, 2)]\n"


def write_model(definitions):
    Path("model.py").write_text(
        f"def objective(x):\n    return (x[0] - 2.2) ** 2 + (x[1] - 6.6) ** 2\n{definitions}"
    )


def test_variables_of_a_model_are_matched_by_name():
    write_model(NAMED + "integrality = [True, False]")
    printed = json_of(f"run model.py --var b=0:10 --var a=0:8 {QUICK}")
    found = dict(zip(printed["names"], printed["x"], strict=True))
    assert found == pytest.approx({"a": 2, "b": 6.6}, abs=0.05)


@pytest.mark.parametrize(
    ("model", "options", "bounds"),
    [
        (NAMED, "--var b=3:4", {"a": (0, 1), "b": (3, 4)}),
        (UNNAMED, "--var x[1]=3:4", {"x[0]": (0, 1), "x[1]": (3, 4)}),
        (UNNAMED, "--var q=3:4 --var p=5:6", {"q": (3, 4), "p": (5, 6)}),
        ("x0 = {'a': 5, 'b': 3}", "--var b=3:4 --var a=5:6", {"a": (5, 6), "b": (3, 4)}),
    ],
)
def test_the_variables_of_a_model_keep_their_order(keywords, model, options, bounds):
    write_model(model)
    command(f"run model.py {options}")
    assert list(keywords["bounds"].items()) == list(bounds.items())


@pytest.mark.parametrize(
    ("model", "name", "integrality"),
    [
        (NAMED + "integrality = [True, False]", "b", [True, True]),
        (NAMED + "integrality = True", "b", [True, True]),
        (NAMED + "integrality = None", "b", [False, True]),
        (UNNAMED, "x[0]", [True, False]),
    ],
)
def test_integer_adds_to_the_integrality_of_a_model(keywords, model, name, integrality):
    write_model(model)
    command(f"run model.py --integer {name}")
    assert keywords["integrality"] == integrality


FREE = (-np.inf, np.inf)


@pytest.mark.parametrize(
    ("text", "bounds"),
    [
        ("k=0:inf", (0, np.inf)),
        ("k=0:", (0, np.inf)),
        ("k=:-2", (-np.inf, -2)),
        ("k=None:1", (-np.inf, 1)),
        ("k=-inf:inf", FREE),
        ("k=:", FREE),
        ("k", FREE),
    ],
)
def test_a_bound_may_be_left_out(keywords, text, bounds):
    command(f"run k^2 --var {text}")
    assert keywords["bounds"] == {"k": bounds}


@pytest.mark.parametrize(
    ("model", "line", "bounds"),
    [
        (
            "bounds = [(0, None), (-1e999, 2)]",
            "model.py",
            {"x[0]": (0, np.inf), "x[1]": (-np.inf, 2)},
        ),
        ("x0 = [1, 2]", "model.py", {"x[0]": FREE, "x[1]": FREE}),
        ("x0 = [1, 2]\nbounds = None", "model.py --var x[1]=0:9", {"x[0]": FREE, "x[1]": (0, 9)}),
        ("x0 = {'a': 1, 'b': 2}", "model.py --var b=0:9 --x0 3,4", {"a": FREE, "b": (0, 9)}),
        (NAMED, "model.py --var a", {"a": FREE, "b": (0, 2)}),
        ("", "model.py --x0 1,2 --integer x[0]", {"x[0]": FREE, "x[1]": FREE}),
        ("", "model.py --x0 a=1,b=2 --var b=0:9", {"a": FREE, "b": (0, 9)}),
        ("", "a*b --x0 b=1,a=2", {"b": FREE, "a": FREE}),
        ("", "a*b --x0 a=1,b=2 --var b=0:9", {"a": FREE, "b": (0, 9)}),
    ],
)
def test_a_start_stands_in_for_bounds(keywords, model, line, bounds):
    write_model(model)
    command(f"run {line}")
    box = make_box(*named_pairs(keywords["bounds"]), None, Sweep([]))
    pairs = zip(box.low[0], box.high[0], strict=True)
    assert list(zip(box.names, pairs, strict=True)) == list(bounds.items())


def test_a_run_without_bounds_can_be_read_in_every_way():
    printed = json_of("run '(a^2 - 4)^2 + (b - 300)^2' --var a --var b=0: --seed 1 -o run.h5")
    assert (printed["low"], printed["high"]) == ([None, 0], [None, None])
    found = sorted(minimum["x"] for minimum in printed["minima"][:2])
    np.testing.assert_allclose(found, [[-2, 300], [2, 300]])
    assert printed == json_of("show run.h5")
    assert load("run.h5").low.tolist() == [-np.inf, 0]
    assert "-inf" in command("show run.h5").stdout
    (best,) = csv.DictReader(io.StringIO(command("export run.h5 --table best").stdout))
    assert float(best["high.b"]) == np.inf


@pytest.mark.parametrize(
    ("options", "exit_code"),
    [
        (f"{QUICK} --target 1", 0),
        (f"{QUICK} --target -1", 3),
        ("--no-fuse --chains 8 --maxfun 2000 --target -1", 3),
        (f"{QUICK} --target 1e-3 --sweep steps=300,400", 0),
        (f"{QUICK} --target 1e-3 --sweep steps=1,400", 3),
    ],
)
def test_a_missed_target_has_its_own_exit_code(options, exit_code):
    assert np.all(json_of(f"run sphere {options}", exit_code)["success"]) == (exit_code == 0)


@pytest.mark.parametrize(
    ("status", "exit_code"), [(Status.UNCONFIRMED, 0), (Status.MAXTIME, 0), (Status.UNBOUNDED, 1)]
)
def test_exit_code_without_a_target(monkeypatch, status, exit_code):
    monkeypatch.setattr(ga, "minimize", lambda **_: example(status=status, success=False))
    command("run sphere", exit_code)


def test_a_black_box_that_fails_late_keeps_its_best_point():
    Path("model.py").write_text(
        "calls = iter(range(500))\n"
        "def objective(x):\n    return x @ x + 0 * next(calls, None)\n"
        "x0 = [3, 4]\n"
    )
    outcome = command("run model.py --no-trace --seed 1 --json", 1)
    printed = json.loads(outcome.stdout)
    assert "model.py, line 3: TypeError" in outcome.stderr
    assert printed["status"] == "failed"
    assert printed["fun"] == load("model.h5").fun < 25


def test_bounds_that_can_be_read_only_once(keywords):
    write_model("bounds = zip([0, 0], [1, 2])")
    command("run model.py --integer x[1]")
    assert list(keywords["bounds"]) == [(0, 1), (0, 2)]


def test_a_start_by_name():
    write_model(NAMED)
    command(f"run model.py --var b=0:10 --var a=0:8 --x0 b=7,a=1 {QUICK}")
    assert load("model.h5").history.x[0, 0].tolist() == [1, 7]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (NAMED, "--var B=0:1 --var a=0:1", "--var B: no such variable. The problem has a, b"),
        ("", "", "neither bounds nor x0"),
        (UNNAMED, "--var x[2]=0:1", "The problem has x[0], x[1]"),
        (NAMED, "--var b=0:9 --var a=0:9 --x0 7,1", "ambiguous"),
        (NAMED + "integrality = [0, 1, 0]", "--integer a", "each of 2 variables"),
    ],
)
def test_options_that_do_not_fit_the_model(model, options, message):
    write_model(model)
    assert message in command(f"run model.py {options}", 2).stderr


@pytest.mark.parametrize("error", [ZeroDivisionError, FileNotFoundError])
@pytest.mark.parametrize("in_file", [Status.FAILED, Status.RUNNING, None])
def test_a_run_that_fails_tells_what_it_found_and_where_that_is(monkeypatch, error, in_file):
    found = example(status=Status.FAILED)

    def fail(out, **_):
        if in_file is not None:
            example(status=in_file).save(out)
        raised = error("the cause")
        raised.result = found
        raise raised

    monkeypatch.setattr(ga, "minimize", fail)
    output = command("run sphere", 1).output
    assert f"{found.fun:.12g}" in output
    assert output.endswith("the cause\n")
    is_saved = in_file == Status.FAILED
    assert ("Saved sphere.h5" in output) == ("-o sphere.h5 --resume" in output) == is_saved
    assert ("could not be saved" in output) != is_saved


def test_error_in_the_objective_names_its_line():
    Path("model.py").write_text("def objective(x):\n    return {}['k']\nbounds = [(0, 1)]\n")
    assert "model.py, line 2: KeyError: 'k'" in command(f"run model.py {QUICK}", 1).stderr
    with pytest.raises(KeyError):
        command(f"--debug run model.py {QUICK}")


def test_sweeps_form_a_grid():
    command(f"run sphere {QUICK} --set probes=2 --sweep cooling=0.8,0.9 --sweep steps=5,10,20")
    result = load("sphere.h5")
    axes = {axis.name: axis.values.tolist() for axis in result.axes}
    assert axes == {"cooling": [0.8, 0.9], "steps": [5, 10, 20]}
    assert set(result.nit.ravel()) == {5, 10, 20}


def test_no_finite_value_is_a_failure_with_valid_json():
    assert json_of(f"run 'sqrt(x)' --var x=-2:-1 {QUICK}", exit_code=1)["success"] is False


def test_doctor_gives_the_remedy_for_what_fails(monkeypatch):
    monkeypatch.setattr(
        probe, "gpu_status", lambda: probe.Finding(False, "no driver", "Install one.")
    )
    monkeypatch.setattr(probe, "compiler_status", lambda: probe.Finding(True, "cc 12", ""))
    output = command("doctor").stdout
    assert "GPU: unusable, no driver\n  To fix: Install one.\nC compiler: works" in output
    assert "native backend" in output


def test_doctor_says_where_runs_would_begin(monkeypatch):
    monkeypatch.setattr(devices, "usable_cores", lambda: 2)
    with using("cuda-host"):
        output = command("doctor").stdout
    assert "28 multiprocessors at 1.78 GHz" in output
    assert re.search(r"Rastrigin, 10 variables .* CPU \|", output)
    assert re.search(r"10,000 fits .* GPU \|", output)


@pytest.mark.parametrize(("error", "answer", "exit_code"), [(0, "agrees", 0), (1e-3, "DIFFERS", 1)])
def test_the_benchmark_of_doctor_checks_the_card(error, answer, exit_code, monkeypatch):
    def minimize(*arguments, device, **keywords):
        result = real_minimize(*arguments, device="cpu", **keywords)
        result["fun"] += error * (device == "gpu")
        return result

    real_minimize, bowl = api.minimize, device_timing.Example(lambda x: x @ x, [(-1, 1)])
    monkeypatch.setattr(api, "minimize", functools.wraps(real_minimize)(minimize))
    monkeypatch.setattr(device_timing, "examples", lambda: {"Bowl": bowl})
    with using("cuda-host"):
        output = command("doctor --benchmark", exit_code=exit_code).stdout
    assert re.search(rf"Bowl .* found \|\n\| Bowl .* {answer} \|", output)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run rastrign", "Did you mean 'rastrigin'"),
        ("run x^2", "--var NAME=LOW:HIGH"),
        ("run x^2 --var x=1", "x=1 is not NAME=LOW:HIGH"),
        ("run x^2 --var 0:1", "'0:1' is not NAME=LOW:HIGH"),
        ("run x^2 --x0 1", "--x0 NAME=VALUE"),
        ("run x^2 --var x=0: --method classic", "finite"),
        ("run x --var x=0:1 --var x=0:2", "twice"),
        ("run x --var x=0:1 --dim 2", "--dim"),
        ("run x --var x=0:1 --integer y", "--integer y"),
        ("run width --var width=1:0", "width"),
        ("run '__import__(1)' --var x=0:1", "Unknown function"),
        ("run lennard-jones --dim 13", "6, 9, 12"),
        ("run absent.py", "no file"),
        ("run empty.py", "defines no function 'objective'"),
        ("run sphere --chain 5", "--chain"),
        ("run sphere --chains 1.5", "not a whole number"),
        ("run sphere --chains 0", "chains"),
        ("run sphere --device tpu", "auto, cpu, gpu"),
        ("run sphere --resume", "needs -o"),
        ("run sphere --method classic --set colling=0.9", "Did you mean 'cooling'"),
        ("run sphere --method classic --set cooling=2", "cooling"),
        ("run sphere --method classic --set steps=5 --sweep steps=1,2", "not both"),
        ("run sphere -o sweep.h5", "exists"),
        ("run sphere -o absent/run.h5", "create the folder"),
        ("show absent.h5", "does not exist"),
        ("show empty.py", "truncated"),
        ("show sweep.h5 --by value", "--cell"),
        ("show sweep.h5 --cell 3,0", "(3, 2)"),
        ("plot sweep.h5 --kind pie", "overview, fun"),
        ("plot sweep.h5 --kind fun -o figure.doc", "png"),
        ("export sweep.h5 -o sweep.h5", "exists"),
    ],
)
def test_mistakes_get_a_short_message_and_write_nothing(line, message):
    example(axes=GRID).save("sweep.h5")
    Path("empty.py").touch()
    outcome = CliRunner().invoke(program, shlex.split(line), catch_exceptions=False)
    assert outcome.exit_code in (1, 2)
    assert message in outcome.stderr
    assert len(outcome.stderr) < 400
    assert sorted(os.listdir()) == ["empty.py", "sweep.h5"]


def test_show_prints_odd_names_as_text():
    result = example(n=7, names=[*ODD_NAMES, "\x1b[2J"])
    result.save("run.h5")
    output = command("show run.h5").stdout
    assert all(name in output for name in ODD_NAMES)
    assert "\x1b" not in output
    assert f"{result.fun:.12g}" in output
    assert "1 of 50 chains, 2% (95% interval 0.0506% to 10.6%)" in output


@pytest.mark.parametrize(
    ("line", "exit_code"),
    [
        ("show {}.h5", 0),
        ("export {}.h5 --table best", 0),
        ("export {}.h5 -o {}.csv", 0),
        ("show {}.h5 --cell no{}", 2),
        ("run sphere -o {}.h5", 1),
        ("run warns.py", 2),
    ],
)
def test_no_command_passes_control_characters_to_the_terminal(line, exit_code):
    text = "a\x1b]0;title\x07\x9b2J\r"
    axes = [Axis(text, np.array([text]))]
    example(names=[text, "y"], message=text, device=text, axes=axes).save(f"{text}.h5")
    Path("warns.py").write_text(f"import warnings; warnings.warn({text!r})")
    output = command(line.replace("{}", shlex.quote(text)), exit_code).output
    assert output.replace("\n", "").isprintable()
    assert r"a\x1b]0;" in output


def test_show_regroups_one_cell():
    sweep = example(axes=GRID)
    sweep.save("run.h5")
    minima = json_of("show run.h5 --cell 2,0 --by value --minima 3")["minima"]
    assert [minimum["fun"] for minimum in minima] == sorted(sweep.chains.fun[2, 0])[:3]


def test_show_of_a_large_sweep_in_progress_is_short():
    status = np.where(np.arange(10_000) < 9000, Status.STEPS_DONE, Status.RUNNING)
    example(chains=2, axes=[Axis("data", np.arange(10_000))], status=status).save("run.h5")
    output = command("show run.h5").stdout
    assert len(output.splitlines()) < 60
    assert "steps done (9,000), running (1,000)" in output
    assert "\n9999 " in output


def test_plot_and_export():
    result = example()
    result.save("run.h5")
    command("plot run.h5 --kind minima -o run.svg")
    assert "<svg" in Path("run.svg").read_text()
    command("export run.h5 -o run.csv")
    assert Path("run.csv").read_text() == command("export run.h5").stdout
    (best,) = csv.DictReader(io.StringIO(command("export run.h5 --table best").stdout))
    assert float(best["fun"]) == result.fun


def test_workers_call_a_model_file_in_other_processes():
    model = "import os\nbounds = [(0, 1)]\ndef objective(x):\n    return os.getpid()\n"
    Path("model.py").write_text(model)
    assert json_of("run model.py --no-trace --workers 2 --maxfun 4")["fun"] != os.getpid()
