"""The command `fit`: its equation, its table and its output."""

import io
import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import gpu_anneal as ga
from gpu_anneal.cli import program
from gpu_anneal.cli.equation import fit_arguments
from gpu_anneal.cli.table_file import TableFile
from tests.cli.test_commands import command
from tests.fitting.decays import TIMES, assert_as_curve_fit, decay, noisy

FIT = 'fit levels.csv "level = a*exp(-k*time) + c" --seed 1'
LEVELS = pd.concat(
    pd.DataFrame({"subject": name, "time": t, "level": noisy(t), "error": 0.1 + t / 10})
    for name, t in [("007", TIMES[::4]), ("NA", TIMES)]
)
PLAIN = "who,time,level\nu,0.5,1250.5\nv,1,-2\n"


@pytest.fixture(autouse=True)
def _in_folder_with_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LEVELS.to_csv("levels.csv", index=False)


def arguments_for(text, equation="level = a*time", variables=(), by=(), decimal=None):
    Path("t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    bounds = dict.fromkeys(variables, (0, 1))
    return fit_arguments(TableFile(Path("t.csv"), decimal), equation, bounds, None, by)


def test_a_fit_by_subject_is_printed_saved_and_read_back():
    printed = command(f"{FIT} --by subject --var k=0:inf --sigma error").stdout
    stored = ga.load("levels.h5")
    assert repr(stored) in printed
    assert repr(stored.cell("NA")) in command("show levels.h5 --cell NA").stdout
    assert stored.low[0].tolist() == [-np.inf, 0, -np.inf]
    for name, rows in LEVELS.groupby("subject"):
        assert_as_curve_fit(stored.cell(name), decay, rows.time, rows.level, sigma=rows.error)

    assert "Saved levels.png" in command("plot levels.h5").stdout
    exported = command("export levels.h5").stdout
    command(f"{FIT} --by subject --var k=0:inf --sigma error -o fits.csv")
    assert Path("fits.csv").read_text() == exported
    table = pd.read_csv(io.StringIO(exported))
    assert table["stderr.k"].tolist() == pytest.approx(stored.stderr[:, 1], rel=1e-12)
    assert command("export levels.h5 --table data").stdout.count("\n") == 1 + len(LEVELS)


def test_json_and_csv_are_alone_on_standard_output():
    found, stored = json.loads(command(f"{FIT} --json").stdout), ga.load("levels.h5")
    assert (found["params"], found["fun"]) == (stored.params, stored.fun)
    assert found["stderr"] == stored.stderr.tolist()
    assert command(f"{FIT} --csv").stdout == command("export levels.h5").stdout


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", "   "),
        PLAIN.replace(",", " , "),
        PLAIN.replace(",", ";").replace(".", ","),
        PLAIN.replace("1250.5", '"1,250.5"'),
        PLAIN.replace(",", ";").replace(".", ",").replace("1250", "1.250"),
        PLAIN.replace("1250", "1 250"),
        PLAIN.replace("\n", ",\r\n"),
        PLAIN.replace("\n", "\n\n,,\n  \n"),
        PLAIN.replace("who,time,level", "WHO,Time,Level"),
        PLAIN.replace("-", "\N{MINUS SIGN}"),
        "Levels of the trial,,\n\n" + PLAIN,
        "# " + PLAIN,
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
    ],
)
def test_the_way_a_table_was_saved_does_not_matter(text):
    found = arguments_for(text, by=["who"])
    columns = found["data"][[*found["by"], *found["x"], found["y"]]]
    assert columns.to_numpy().tolist() == [["u", 0.5, 1250.5], ["v", 1, -2]]


@pytest.mark.parametrize(
    "ending", ["Total,10,1260.5\n", ",10,1260.5\n", ",TOTAL:,1260.5\n", "Mean,2,252\nSD,1,558\n"]
)
def test_rows_that_sum_up_the_others_are_left_out(ending):
    with pytest.warns(UserWarning, match="Line [78] is a summary"):
        found = arguments_for(PLAIN + "u,2,3\nu,3,4\nu,3.5,5\n" + ending)
    assert found["data"]["level"].tolist() == [1250.5, -2, 3, 4, 5]


@pytest.mark.parametrize("ending", ["Max,2,3\nSD,3,4\n", "total,2,3\ntotal,3,4\n"])
def test_labels_that_only_resemble_a_summary_are_data(ending):
    assert len(arguments_for(PLAIN + ending)["data"]) == 4


def test_labels_that_differ_only_in_case_get_a_warning():
    with pytest.warns(UserWarning, match="'u' and 'U' are nearly the same"):
        arguments_for(PLAIN.replace("v,1", "U,1"), by=["who"])


@pytest.mark.parametrize(("decimal", "value"), [(",", 1.25), (".", 1250)])
def test_an_option_settles_an_ambiguous_comma(decimal, value):
    text = "time;level\n1;1,250\n"
    assert arguments_for(text, decimal=decimal)["data"]["level"].tolist() == [value]


@pytest.mark.parametrize(
    ("header", "equation", "variables", "predictors", "parameters"),
    [
        ("Time (s),yield", "yield = a*exp(-lambda*time_s)", [], ["Time (s)"], ["a", "lambda"]),
        ("time,level", "ln(level) = pi*(time - time0)", [], ["time"], ["time0"]),
        ("t,E", "E = a*e^(-t/T)", ["T"], ["t"], ["a", "T"]),
        ("t,T", "T = a*t", [], ["t"], ["a"]),
        ("date,y", "y = rate*date", ["rate"], ["date"], ["rate"]),
    ],
)
def test_columns_are_data_and_other_names_parameters(
    header, equation, variables, predictors, parameters
):
    found = arguments_for(f"{header}\n1,2\n", equation, variables)
    assert (found["x"], [*found["bounds"]]) == (predictors, parameters)


def test_the_left_side_may_be_an_expression():
    found = arguments_for("t,y\n1,100\n", "log10(y) = a*t")
    assert found["data"][found["y"]].tolist() == [2]


@pytest.mark.parametrize(
    ("text", "rest", "message"),
    [
        (PLAIN, "'level = a*tiem'", "Did you mean time?"),
        (PLAIN, "'level = a*time + b*tmie^2'", "Did you mean time?"),
        (PLAIN, "'level = a*t'", "has only a, t, but the columns of t.csv are who, time, level"),
        (PLAIN, "'levle = a*time'", "did you mean 'level'"),
        (PLAIN, "'a*time'", "Write the equation like"),
        (PLAIN, "'level = time'", "mark parameters with --var"),
        (PLAIN, "'level = a*time' --var b=0:1", "no such name"),
        (PLAIN, "'level = a*time' --by whom", "did you mean 'who'"),
        (PLAIN, "'level = a*who'", "line 2: 'u' in the column who is not a number"),
        (PLAIN, "'level = TIME*time'", "Both TIME and time"),
        (PLAIN, "'level = a*time' -o t.csv --overwrite", "would replace the table"),
        ("x,Dose (mg),y\n1,2,3\n", "'y = a*x + b*dose'", "Did you mean Dose_mg?"),
        ("x,x,y\n1,2,3\n", "'y = a*x'", "could be column 1 and 2"),
        (
            "x,y\n1,2\n\n3,n/a\n",
            "'y = a*x'",
            "y is NaN in line 4: mend it, or leave such points out with --nan-policy omit",
        ),
        ("x;y\n1;2,500\n", "'y = a*x'", "line 2: '2,500' in the column y is ambiguous"),
        ("x;y\n1;2,5\n2;1.5\n", "'y = a*x'", "line 3: '1.5' in the column y has '.', but"),
        ("x;y\n1,5;2.000\n", "'y = a*x'", "line 2: '2.000' in the column y has '.', but"),
        ("x,y\n1,2\n2,3\n3,4,5\n", "'y = a*x'", "do not match its 2 headings"),
        ("x,y\n1,2,5\n2,3,5\n3,4,5\n", "'y = a*x'", "do not match its 2 headings"),
        ("x,y\n", "'y = a*x'", "no points to fit"),
        ("", "'y = a*x'", "holds no table"),
    ],
)
def test_mistakes_are_named(text, rest, message):
    Path("t.csv").write_text(text)
    outcome = CliRunner().invoke(program, ["fit", "t.csv", *shlex.split(rest)])
    assert outcome.exit_code
    assert message in " ".join(outcome.output.split())
