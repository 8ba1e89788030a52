"""The options of `gpu-anneal plot` reach the figure."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

from gpu_anneal.results.records import Axis
from tests.cli.test_commands import command
from tests.results.example_results import GRID, example, result_at

MODEL = """
import gpu_anneal as ga
bounds = [(-5, 5)] * 3
args = (ga.Each([10.0, 20.0], "shift"),)
def objective(x, shift):
    return (x**2).sum() + shift
"""


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)  # so that what a model file adds is undone


@pytest.fixture
def drawn(monkeypatch):
    """A function that plots a result with some options, and returns the figure's first axes."""
    figures = []

    def save(figure, path, **_):
        figures.append(figure)
        path.touch()

    def plot(result, options):
        result.save("run.h5", overwrite=True)
        command(f"plot run.h5 {options}")
        return figures[-1].axes[0]

    monkeypatch.setattr(Figure, "savefig", save)
    return plot


def test_target_and_where(drawn):
    result = example(axes=GRID)
    (line,) = drawn(
        result, "--kind hits --target 9 --where steps=1000 --where cooling=.8,.99"
    ).lines
    np.testing.assert_equal(line.get_data(), ([0.8, 0.99], result.hit_rate(9).share[[0, 2], 1]))


def test_variables_are_names_or_else_indices(drawn):
    axes = drawn(example(n=3, names=["a", "b", "0"]), "--kind minima --variables 0,1")
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("0", "b")


@pytest.mark.parametrize("problem", ["sphere", "'x0^2 + x1^2 + x2^2'"])
def test_a_fresh_slice_of_a_built_in_function_or_a_formula(problem, drawn):
    result = example(n=3)
    x, y = drawn(result, f"--kind surface --variables x1 --problem {problem}").lines[0].get_data()
    np.testing.assert_allclose(y, x**2 + result.fun - result.x[1] ** 2)


def test_a_fresh_slice_of_a_cell_has_that_cells_args(drawn):
    Path("model.py").write_text(MODEL)
    fields = {"axes": [Axis("shift", np.array([10, 20]))], "names": ["x[0]", "x[1]", "x[2]"]}
    result = result_at(np.zeros((2, 1, 3)), [[10], [20]], **fields)
    axes = drawn(result, "--cell 1 --kind surface --variables 2 --problem model.py")
    x, y = axes.lines[0].get_data()
    np.testing.assert_allclose(y, x**2 + 20)


@pytest.mark.parametrize(
    ("options", "exit_code", "message"),
    [
        ("--problem sphere", 2, "give --cell"),
        ("--cell 0,0 --variables y", 1, "x0, x1"),
        ("--kind tts --target -1", 1, "easier target"),
        ("--kind fun --target 1", 1, "takes no target"),
    ],
)
def test_a_refusal_leaves_no_file(options, exit_code, message):
    example(axes=GRID).save("run.h5")
    assert message in command(f"plot run.h5 {options}", exit_code).output
    assert [path.name for path in Path().iterdir()] == ["run.h5"]


def test_where_takes_labels_that_look_like_numbers_as_text(drawn):
    result = example(axes=[Axis("subject", np.array(["01", "02", "none"]))])
    axes = drawn(result, "--kind fun --where subject=01,none")
    assert [label.get_text() for label in axes.get_xticklabels()] == ["01", "none"]
