"""A fit's file, table and figure."""

import pickle

import numpy as np
import pytest
import xarray
from matplotlib import pyplot

import gpu_anneal as ga
from gpu_anneal.results.records import FIT_FIELDS
from tests.fitting.decays import TIMES, decay, noisy

LABELS = ["<b>u</b>", "$v^$\x1b"]


@pytest.fixture(scope="module")
def single():
    return ga.fit(decay, TIMES, noisy(), {"k": (0, 5)}, sigma=0.05, rng=1)


@pytest.fixture(scope="module")
def sweep():
    return ga.fit(decay, TIMES, ga.Each([noisy(), noisy(seed=1)], "data", LABELS), record=2, rng=1)


@pytest.fixture(scope="module")
def complex_():
    return ga.fit(lambda t, a, w: a * np.exp(1j * w * t), TIMES, np.exp(1j * TIMES), (0, 3), rng=1)


@pytest.fixture(scope="module")
def residuals():
    bounds = {"fun": (-9, 9), "=b": (-9, 9)}
    return ga.least_squares(lambda p: p[0] + p[1] * TIMES - noisy(), bounds, rng=1)


@pytest.fixture(autouse=True)
def _closing_figures():
    yield
    pyplot.close("all")


@pytest.mark.parametrize("kind", ["single", "sweep", "complex_", "residuals"])
def test_the_file_has_the_whole_fit(kind, request, tmp_path):
    fit = request.getfixturevalue(kind)
    fit.save(tmp_path / "fit.h5")
    stored = ga.load(tmp_path / "fit.h5")
    assert repr(stored) == repr(fit) == repr(pickle.loads(pickle.dumps(fit)))
    for name in FIT_FIELDS:
        np.testing.assert_array_equal(stored[name], fit[name], strict=True)
    assert stored.to_dataframe("data").equals(fit.to_dataframe("data"))
    for figure in ("fit", "overview"):
        stored.plot(figure).savefig(tmp_path / "fit.png", dpi=20)
    with xarray.open_datatree(tmp_path / "fit.h5") as tree:
        np.testing.assert_array_equal(tree["fit/cov"], fit.cov)


def test_the_figure_shows_data_curve_and_residuals(single):
    upper, lower = single.plot().axes
    curve = upper.lines[-1]
    np.testing.assert_array_equal(upper.lines[0].get_xydata().astype(float).T, [TIMES, noisy()])
    assert len(curve.get_xdata()) > 100
    np.testing.assert_allclose(curve.get_ydata(), decay(curve.get_xdata(), *single.x))
    np.testing.assert_array_equal(lower.lines[-1].get_ydata(), single.data.residual)


def test_a_sweep_has_a_curve_for_each_cell_and_a_figure_of_its_parameters(sweep):
    second = sweep.cell(1)
    np.testing.assert_allclose(second.curve.y, decay(second.curve.x, *second.x))
    assert [axes.get_title() for axes in sweep.plot("params").axes] == ["a", "k", "c"]


def test_a_model_that_mixes_points_has_no_curve():
    fit = ga.fit(lambda t, a: a * np.cumsum(t), TIMES, np.cumsum(TIMES), (0, 3), rng=1)
    assert fit.curve is None
    np.testing.assert_array_equal(fit.plot().axes[0].lines[-1].get_ydata(), fit.data.fitted)


def test_the_table_has_names_values_errors_and_bounds(single):
    heading, _, rate, *_ = map(str.split, repr(single).splitlines())
    assert heading == ["name", "value", "stderr", "low", "high"]
    assert rate == ["k", f"{single.x[1]:.7g}", f"{single.stderr[1]:.3g}", "0", "5"]
    assert "".join(f"<td>{text}</td>" for text in rate) in single._repr_html_()


def test_users_text_is_escaped(sweep, residuals):
    assert "<td>&lt;b&gt;u&lt;/b&gt;</td>" in sweep._repr_html_()
    assert "\x1b" not in repr(sweep) + sweep._repr_html_()
    assert [*residuals.to_dataframe()][:5] == ["x.fun", "stderr.fun", "x.=b", "stderr.=b", "fun"]


def test_the_tables_of_the_search_are_frames_too(sweep):
    assert sweep.to_dataframe("best")["x.k"].to_dict() == dict(
        zip(LABELS, sweep.params["k"], strict=True)
    )
    assert len(sweep.to_dataframe("history")) == sweep.history.length.sum()
