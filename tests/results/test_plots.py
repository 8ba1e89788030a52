"""Figures show the result's own numbers, and draw without a warning whatever the result."""

import numpy as np
import pytest
from matplotlib import pyplot

from gpu_anneal.results.records import Axis
from tests.results.example_results import GRID, example, result_at

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def _no_display():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def test_surface_marks_start_accepted_and_last():
    result = example()
    lines = result.plot("surface", chain=1).axes[0].lines
    points = {line.get_color(): np.transpose(line.get_data_3d()) for line in lines}
    path = np.column_stack([result.history.x[1], result.history.fun[1]])[:5]
    np.testing.assert_equal(points, {"limegreen": path[:1], "red": path[1:], "yellow": path[4:]})


def test_path_shows_value_and_temperature_and_admits_thinning():
    result = example()
    upper, lower = result.plot("path").axes
    assert np.array_equal(upper.lines[0].get_ydata(), result.history.fun[0])
    assert np.array_equal(lower.lines[0].get_ydata(), result.history.temperature[0])
    assert "one in 3 steps" in lower.get_xlabel()


@pytest.mark.parametrize("sign", [1, -1])
def test_many_decades_get_a_log_axis_that_loses_no_chain(sign):
    fun = sign * (np.append(0, np.logspace(-12, 30, 99)) - 7)
    result = result_at(np.zeros((100, 1)), fun, maximize=sign < 0)
    (axes,) = result.plot("distribution").axes
    assert axes.get_xscale() == "log"
    assert [bars.get_data().values.sum() for bars in axes.patches] == [100, 100]


def test_sweep_is_a_heat_map_or_a_curve():
    grid = example(axes=GRID)
    axes = grid.plot("fun").axes[0]
    assert np.array_equal(axes.images[0].get_array(), grid.fun)
    assert [label.get_text() for label in axes.get_yticklabels()] == ["0.8", "0.9", "0.99"]
    line = example(axes=[Axis("steps", np.array([30, 10, 20]))])
    curve = line.plot("fun").axes[0].lines[0]
    np.testing.assert_equal(curve.get_data(), ([10, 20, 30], line.fun[[1, 2, 0]]))


def in_wide_bounds(x, edge, **fields):
    bounds = {"low": [-edge] * 2, "high": [edge] * 2, "settings": {"method": "adaptive"}}
    return result_at(x, range(len(x)), **bounds, **fields)


def shares_of_axes(axes, points):
    """Where points lie in a panel, from 0 to 1 along each axis."""
    axes.autoscale_view()
    return (axes.transData - axes.transAxes).transform(points)


@pytest.mark.parametrize("edge", [1e10, np.inf])
@pytest.mark.parametrize("x", [[[1, 0.01], [2, 0.02]], [[3, 3], [-3, -3], [1e9, -1e9]]])
def test_minima_lie_apart_in_wide_bounds(x, edge):
    shares = shares_of_axes(in_wide_bounds(x, edge).plot("minima").axes[0], x)
    assert ((shares > 0) & (shares < 1)).all()
    assert (abs(shares[0] - shares[1]) > 0.05).all()


def test_minima_in_narrow_bounds_show_the_whole_box():
    axes = in_wide_bounds([[0, 1e-12], [1, 1]], 5).plot("minima").axes[0]
    assert axes.get_xlim() == axes.get_ylim() == (-5.5, 5.5)


@pytest.mark.parametrize("has_surface", [True, False])
def test_a_far_point_of_the_path_does_not_crush_the_rest(has_surface):
    bounds = {"low": -np.inf, "high": np.inf}
    result = example(n=3, **bounds) if has_surface else example(n=3, surface=None, **bounds)
    result.history.x[0, 0] = 1e9
    figure = result.plot("surface")
    shares = shares_of_axes(figure.axes[0], [[-4, -4], [4, 4]])
    assert (shares[1] - shares[0] > 0.1).all()
    title = figure.subfigs[0].legends[0].get_title().get_text()
    assert ("of 6 points lie outside" in title) == has_surface


AWKWARD = {
    "unbounded": lambda: in_wide_bounds([[-1e100, 0], [-1e100, 1e-3], [1e300, 5]], np.inf),
    "one variable": lambda: example(n=1, names=["$x^$"]),
    "100 variables": lambda: example(n=100),
    "nothing recorded": lambda: example(recorded=0, surface=None),
    "NaN everywhere": lambda: result_at(np.zeros((3, 2)), [np.nan] * 3),
    "constant": lambda: result_at(np.zeros((1, 2)), [1e20], low=[0, -1], high=[0, 1]),
    "huge": lambda: result_at(np.eye(3), [-1e307, 0, 1e307]),
    "text axis": lambda: example(axes=[Axis("$^$", np.array(["$^$", "b"]))]),
    "three axes": lambda: example(axes=[*GRID, Axis("data", np.arange(2))]),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_overview_draws_every_panel(name):
    figure = AWKWARD[name]().plot()
    figure.set_layout_engine("none")  # most of the time goes there
    figure.draw_without_rendering()
    assert len(figure.subfigs) >= 4
    assert all(panel.axes or panel.texts for panel in figure.subfigs)


def test_unknown_kind_or_chain_says_what_exists():
    with pytest.raises(ValueError, match="progress"):
        example().plot("pie")
    with pytest.raises(ValueError, match="recorded 2 chains"):
        example().plot(chain=2)
