"""Figures show the result's own numbers, and draw without a warning whatever the result."""

from pathlib import Path

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

import gpu_anneal as ga
from gpu_anneal.results.plots.targets import is_one_problem
from gpu_anneal.results.records import Attainment, Axis
from gpu_anneal.status import Status
from tests.results.example_results import GRID, example, result_at

pytestmark = pytest.mark.filterwarnings("error")

COOLING, STEPS = GRID
SCHEDULE = Axis("schedule", np.array(["geometric", "$inverse$"]))
LENGTHS = np.array([1, 10, 100, 299])
CHAINS = 20


@pytest.fixture(autouse=True)
def _no_display():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def study(*axes, method="classic", target=None, **fields):
    """A sweep of settings. After s steps, chain c of cell n has the value (c + 1)(n + 1) / s."""
    shape = tuple(map(len, axes))
    cells = 1 + np.arange(np.prod(shape, dtype=int)).reshape(*shape, 1, 1)
    ranks = np.arange(1, CHAINS + 1)
    values = cells * ranks / LENGTHS[:, None]
    steps = np.broadcast_to(LENGTHS, values.shape[:-1])
    record = Attainment(steps, steps * CHAINS, values, np.broadcast_to(ranks, (*shape, CHAINS)))
    settings = {axis.name: axis.values.tolist() for axis in axes}
    settings |= {"method": method, "target": target}
    fields = {"settings": settings, "attainment": record, "nfev": 299 * CHAINS} | fields
    return result_at(np.zeros((*shape, CHAINS, 2)), values[..., -1, ::-1], axes=axes, **fields)


def numbers(name, count):
    return Axis(name, np.arange(1.0, count + 1))


def titles(figure):
    return [title for axes in figure.axes if (title := axes.get_title("left") or axes.get_title())]


def legend_of(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


def band_of(axes, number=0):
    """The lowest and the highest point of a band at each x."""
    x, y = axes.collections[number].get_paths()[0].vertices.T
    return np.transpose([(y[x == at].min(), y[x == at].max()) for at in np.unique(x)])


def sphere(x, shift=0.0):
    return (x**2).sum() + shift


# One run


def test_surface_marks_start_accepted_and_last():
    result = example()
    lines = result.plot("surface", chain=1).axes[0].lines
    points = {line.get_color(): np.transpose(line.get_data_3d()) for line in lines}
    path = np.column_stack([result.history.x[1], result.history.fun[1]])[:5]
    expected = {"limegreen": path[:1], "red": path[1:], "yellow": path[4:]}
    np.testing.assert_equal(points, expected | {"white": [[*result.x, result.fun]]})


def test_a_fresh_slice_goes_through_the_best_point_over_the_chosen_variables():
    result = example(n=4, high=[5, 6, 7, 8])
    axes = result.plot("surface", variables=["x2", 1], func=sphere, args=(0.0,)).axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("x2", "x1")
    across, up = np.linspace(-5, 7, 81), np.linspace(-5, 6, 81)
    expected = up[:, None] ** 2 + across**2 + sphere(result.x[[0, 3]])
    np.testing.assert_allclose(axes.collections[0].get_array(), expected)
    with pytest.warns(UserWarning, match="same args"):
        result.plot("surface", variables="x3", func=sphere, args=1.0)


def test_a_slow_function_gets_a_coarse_slice(monkeypatch):
    monkeypatch.setattr("gpu_anneal.results.plots.surface.SLICE_SECONDS", 0)
    assert example(n=3).plot("surface", func=sphere).axes[0].collections[0].get_array().size == 144


def test_without_the_function_there_is_the_stored_slice_or_the_chains_points():
    result = example(n=4)
    turned = result.plot("surface", variables=[-1, 0]).axes[0]
    np.testing.assert_equal(turned.collections[0].get_array().data, result.surface.fun)
    dots = result.plot("surface", variables=[2, 1]).axes[0].collections[0]
    worst_first = np.argsort(-result.chains.fun)
    np.testing.assert_equal(dots.get_offsets().data, result.chains.x[worst_first][:, [2, 1]])


def test_minima_over_chosen_variables():
    result = example(n=4)
    dots = result.plot("minima", variables=["x3", "x0"]).axes[0].collections[0]
    np.testing.assert_equal(dots.get_offsets().data, result.minima().x[::-1, [3, 0]])


def test_path_shows_value_and_temperature_and_admits_thinning():
    result = example()
    upper, lower = result.plot("path").axes
    assert np.array_equal(upper.lines[0].get_ydata(), result.history.fun[0])
    assert np.array_equal(lower.lines[0].get_ydata(), result.history.temperature[0])
    assert "one in 3 steps" in lower.get_xlabel()
    result.history.temperature[:] = 1
    assert len(result.plot("path").axes) == 1


@pytest.mark.parametrize("sign", [1, -1])
def test_many_decades_get_a_log_axis_that_loses_no_chain(sign):
    fun = sign * (np.append(0, np.logspace(-12, 30, 99)) - 7)
    result = result_at(np.zeros((100, 1)), fun, maximize=sign < 0)
    (axes,) = result.plot("distribution").axes
    assert axes.get_xscale() == "log"
    assert [bars.get_data().values.sum() for bars in axes.patches] == [100, 100]


def test_waterfall_has_the_feasible_chains_best_first():
    fields = {"maximize": True, "chain_maxcv": np.array([0, 0, 1, 0, 0]), "maxcv": 0.0}
    result = result_at(np.zeros((5, 1)), [2, 3, 2.5, np.nan, 1], **fields)
    (line,) = result.plot("waterfall").axes[0].lines
    np.testing.assert_equal(line.get_ydata(), [3, 2, 1, np.nan, np.nan])


def test_waterfall_of_many_chains_keeps_the_first_and_the_last():
    (axes,) = result_at(np.zeros((10**5, 1)), np.arange(10**5, 0, -1)).plot("waterfall").axes
    rank, value = axes.lines[0].get_data()
    assert (axes.get_xscale(), axes.get_yscale()) == ("log", "log")
    assert len(rank) < 5000
    assert [*rank[:3], rank[-1]] == [*value[:3], value[-1]] == [1, 2, 3, 10**5]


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
    axes = in_wide_bounds([[1e-3, 1e-12], [2, 1]], 5).plot("minima").axes[0]
    assert axes.get_xlim() == axes.get_ylim() == (-5.5, 5.5)


@pytest.mark.parametrize("has_surface", [True, False])
def test_a_far_point_of_the_path_does_not_crush_the_rest(has_surface):
    bounds = {"low": -np.inf, "high": np.inf}
    result = example(n=3, **bounds) if has_surface else example(n=3, surface=None, **bounds)
    result.history.x[0, 0] = 1e9
    axes = result.plot("surface").axes[0]
    shares = shares_of_axes(axes, [[-4, -4], [4, 4]])
    assert (shares[1] - shares[0] > 0.1).all()
    assert ("6 points lie outside" in axes.get_title()) == has_surface


# Targets


def test_ecdf_is_the_run_length_distribution_with_its_band():
    (axes,) = study().plot("ecdf", target=0.05).axes
    np.testing.assert_equal(axes.lines[0].get_data(), (LENGTHS, [0, 0, 0.25, 0.7]))
    lengths = study().run_lengths(0.05)
    np.testing.assert_equal(band_of(axes), [lengths.low, lengths.high])
    assert axes.get_xscale() == "log"
    assert "target 0.05" in axes.get_title()


def test_tts_of_one_run_is_over_the_length_of_chain_and_marks_the_best():
    curve, star = study().plot("tts", target=0.5).axes[0].lines
    needed = np.log(0.01) / np.log(0.75)
    np.testing.assert_allclose(curve.get_data(), (LENGTHS, [np.nan, 10 * needed, 100, 299]))
    assert star.get_xdata() == [study().time_to_solution(0.5).steps]


@pytest.mark.parametrize(
    ("fields", "words", "shares"),
    [
        ({"target": 0.04}, "the target 0.04", [0.55, 0.25]),
        ({"method": "adaptive"}, "the best value", [0.05, 0]),
        ({"method": "classic"}, "the target 0.017", [0.25, 0.1]),
        ({"settings": {"method": "adaptive"}}, "each cell's best", [0.05, 0.05]),
    ],
)
def test_the_default_target_is_stated(fields, words, shares):
    (axes,) = study(SCHEDULE, **fields).plot("ecdf").axes
    assert words in axes.get_title()
    assert [line.get_ydata()[-1] for line in axes.lines] == shares


def test_hits_are_of_a_target_or_else_of_each_cells_best():
    result = study(COOLING)
    (axes,) = result.plot("hits", target=0.04).axes
    rate = result.hit_rate(0.04)
    assert axes.lines[0].get_ydata().tolist() == [0.55, 0.25, 0.15]
    np.testing.assert_equal(band_of(axes), [rate.low, rate.high])
    assert result.plot("hits").axes[0].lines[0].get_ydata().tolist() == [0.05] * 3


def test_tts_of_a_sweep_marks_the_cells_that_never_got_there():
    result = study(COOLING)
    (axes,) = result.plot("tts", target=0.007).axes
    time = result.time_to_solution(0.007)
    curve, crosses = axes.lines
    np.testing.assert_equal(curve.get_ydata(), [*time.evaluations[:2], np.nan])
    np.testing.assert_equal(band_of(axes), [time.low[:2], time.high[:2]])
    assert np.isfinite(crosses.get_ydata()).tolist() == [False, False, True]
    assert legend_of(axes) == ["not reached"]
    steps = result.plot("steps", target=0.007).axes[0].lines[0].get_ydata()
    np.testing.assert_equal(steps, [299, 299, np.nan])


def test_ecdf_of_a_sweep_has_curves_along_one_axis_and_panels_along_the_other():
    result = study(COOLING, SCHEDULE)
    panels = result.plot("ecdf", target=0.1).axes
    drawn = [[line.get_ydata() for line in axes.lines] for axes in panels]
    np.testing.assert_equal(drawn, result.run_lengths(0.1).share)
    assert [axes.get_title() for axes in panels] == [f"cooling = {c}" for c in COOLING.values]
    assert legend_of(panels[-1]) == ["geometric", r"\$inverse\$"]


# Sweeps


@pytest.mark.parametrize(
    ("values", "scale"),
    [
        ([30, 10, 20], "linear"),
        ([100, 300, 1000, 3000], "log"),
        ([0, 0.01, 0.1, 1], "symlog"),
        ([0.8, 0.9, 0.99, 0.999], "logit"),
    ],
)
def test_a_numeric_axis_is_a_curve_on_a_scale_that_spreads_it(values, scale):
    result = study(Axis("setting", np.array(values)))
    (axes,) = result.plot("fun").axes
    order = np.argsort(values)
    np.testing.assert_equal(axes.lines[0].get_data(), (np.sort(values), result.fun[order]))
    assert (axes.get_xscale(), axes.lines[0].get_linestyle()) == (scale, "-")


def test_categories_have_bars_and_no_line():
    (axes,) = study(SCHEDULE).plot("median").axes
    assert axes.lines[0].get_linestyle() == "None"
    np.testing.assert_allclose(axes.lines[0].get_ydata() * 299, [10.5, 21])
    bars = np.array(axes.collections[0].get_segments())[..., 1]
    np.testing.assert_allclose(bars * 299, [[6, 15], [12, 30]])


def test_the_bars_of_many_cells_share_a_few_paths():
    (axes,) = study(numbers("cooling", 5000)).plot("median").axes
    paths = axes.collections[0].get_paths()
    assert len(paths) <= 1000
    heights = np.concatenate([path.vertices[:, 1] for path in paths]).reshape(-1, 3)
    np.testing.assert_allclose(heights * 299, np.arange(1, 5001)[:, None] * [6, 15, np.nan])
    assert axes.get_ylim()[0] < np.nanmin(heights) < np.nanmax(heights) < axes.get_ylim()[1]


def test_values_over_decades_are_drawn_as_they_are_on_a_log_axis():
    values = np.array([[1e-6], [0.5], [2]])
    (axes,) = result_at(np.zeros((3, 1, 1)), values, axes=[COOLING]).plot("fun").axes
    assert (axes.get_yscale(), axes.get_ylabel()) == ("log", "value")
    np.testing.assert_equal(axes.lines[0].get_ydata(), values[:, 0])


def test_two_axes_are_curves_if_one_is_short_and_else_a_heat_map():
    result = study(SCHEDULE, numbers("a", 9))
    (axes,) = result.plot("fun").axes
    np.testing.assert_equal([line.get_ydata() for line in axes.lines], result.fun)
    result = study(numbers("a", 9), Axis("b", np.arange(10)[::-1]))
    axes, _ = result.plot("fun").axes
    np.testing.assert_equal(axes.images[0].get_array().data, result.fun[:, ::-1])
    assert [label.get_text() for label in axes.get_xticklabels()] == list("0123456789")


def test_a_third_axis_gives_panels_with_the_same_scales():
    result = study(SCHEDULE, COOLING, STEPS)
    panels = result.plot("fun").axes
    drawn = [[line.get_ydata() for line in axes.lines] for axes in panels]
    np.testing.assert_equal(drawn, np.moveaxis(result.fun, 2, 0))
    assert panels[0].get_ylim() == panels[1].get_ylim()
    maps = study(numbers("a", 9), numbers("b", 9), STEPS).plot("fun").axes[:2]
    assert maps[0].images[0].get_clim() == maps[1].images[0].get_clim() == (1 / 299, 162 / 299)


def test_what_has_no_room_is_admitted_and_where_reaches_it():
    result = study(numbers("a", 20), numbers("b", 20), numbers("c", 20))
    assert "12 of 20 panels" in titles(result.plot("fun"))[0]
    axes, _ = result.plot("fun", where={"c": 2}).axes
    np.testing.assert_equal(axes.images[0].get_array().data, result.fun[..., 1])
    assert "c = 2" in axes.get_title()
    assert "8 of 20 curves" in titles(result.plot("ecdf", where={"b": [3, 4], "c": 2}))[0]


def test_where_prefers_a_value_to_one_that_is_only_written_alike():
    result = study(Axis("cooling", np.array([1 - 1e-9, 1.0])))
    (axes,) = result.plot("fun", where={"cooling": 1}).axes
    np.testing.assert_equal(axes.lines[0].get_ydata(), result.fun[1:])


def test_a_panel_without_data_is_left_out():
    figure = study(COOLING, SCHEDULE).plot("length", target=0.011)
    assert [axes.get_title() for axes in figure.axes] == ["cooling = 0.8", "cooling = 0.9"]
    assert "2 of 3 panels have data" in titles(figure)[0]


def test_params_leave_out_fixed_variables_unless_they_are_chosen():
    result = example(n=3, axes=[COOLING], low=[-5, 5, -5])
    figure = result.plot("params")
    assert titles(figure) == ["x0", "x2"]
    np.testing.assert_equal(figure.axes[1].lines[0].get_ydata(), result.x[:, 2])
    assert titles(result.plot("params", variables="x1")) == ["x1"]


# The overview


def test_the_overview_of_a_study_compares_cells_at_one_target():
    shown = titles(study(STEPS, SCHEDULE, nfev=[[5980], [6000]]).plot(target=0.04))
    first_words = " ".join(title.split()[0] for title in shown)
    assert first_words == "Best Median Chains Time Time Chains"
    assert all("target 0.04" in title for title in shown[2:])
    assert all("steps = 1000" in title for title in shown[4:])


def test_the_overview_leaves_out_what_is_constant_but_its_name_draws_it():
    fields = {"axes": [COOLING], "status": Status.EVIDENCE_MET, "success": [True, False, True]}
    result = result_at(np.zeros((3, 4, 1)), np.ones((3, 4)), **fields)
    assert titles(result.plot()) == ["Success"]
    assert result.plot("fun").axes[0].lines[0].get_ydata().tolist() == [1, 1, 1]


def test_the_overview_leaves_out_what_is_empty():
    result = result_at(np.zeros((3, 2)), np.ones(3), recorded=0)
    assert [title.split()[0] for title in titles(result.plot())] == ["Values", "Final"]


AWKWARD = {
    "unbounded": lambda: in_wide_bounds([[-1e100, 0], [-1e100, 1e-3], [1e300, 5]], np.inf),
    "one variable": lambda: example(n=1, names=["$x^$"]),
    "NaN everywhere": lambda: result_at(np.zeros((3, 2)), [np.nan] * 3),
    "constant": lambda: result_at(np.zeros((1, 2)), [1e20], low=[0, -1], high=[0, 1]),
    "huge": lambda: result_at(np.eye(3), [-1e307, 0, 1e307]),
    "text axes": lambda: study(*(Axis(f"${k}^$", np.array(["$^$", "_b"])) for k in "ab")),
    "one cell": lambda: study(numbers("a", 1), numbers("b", 1)),
    "no cell": lambda: result_at(np.zeros((3, 1, 1)), np.full((3, 1), np.nan), axes=[COOLING]),
    "killed": lambda: ga.load(Path(__file__).parents[1] / "data" / "version-1-killed.h5"),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_the_overview_of_an_awkward_result_has_no_empty_panel(name):
    figure = AWKWARD[name]().plot()
    figure.set_layout_engine("none")  # most of the time goes there
    figure.draw_without_rendering()
    assert figure.axes
    assert all(axes.has_data() or axes.collections or axes.texts for axes in figure.axes)


# The user's figure


@pytest.mark.parametrize("layout", [None, "tight", "constrained"])
@pytest.mark.parametrize(("axes", "kind"), [((), "progress"), ((COOLING, SCHEDULE), "ecdf")])
def test_panels_share_the_users_axes_and_no_legend_covers_one(axes, kind, layout):
    figure, (other, own) = pyplot.subplots(1, 2, figsize=(16, 4), layout=layout)
    style = dict(matplotlib.rcParams)
    assert study(*axes).plot(kind, ax=own) is figure
    assert (pyplot.get_fignums(), dict(matplotlib.rcParams)) == ([figure.number], style)
    assert (len(figure.axes), own.has_data(), other.has_data()) == (4, True, False)
    figure.draw_without_rendering()
    (legend,) = [part.get_legend().get_window_extent() for part in figure.axes if part.get_legend()]
    boxes = [legend, *(part.get_window_extent() for part in figure.axes)]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 5
    assert all(figure.bbox.contains(*corner) for corner in legend.corners())


def test_flat_axes_get_a_flat_surface():
    axes = pyplot.figure().add_axes((0.1, 0.1, 0.8, 0.8))
    example().plot("surface", ax=axes)
    np.testing.assert_equal(axes.collections[0].get_array().data, example().surface.fun.T)


@pytest.mark.parametrize("has_axes", [False, True])
def test_a_figure_stays_open_until_a_notebook_has_shown_it(has_axes, monkeypatch):
    assert not hasattr(study().plot("path"), "_repr_mimebundle_")
    monkeypatch.setattr(matplotlib, "get_backend", lambda: "inline")
    figure = study().plot("path", ax=pyplot.subplots()[1] if has_axes else None)
    assert pyplot.fignum_exists(figure.number)
    assert figure._repr_mimebundle_(include=None, exclude=None) is None
    assert not pyplot.fignum_exists(figure.number)


@pytest.mark.parametrize(
    ("axes", "keywords", "message"),
    [
        ((), {"kind": "pie"}, "progress"),
        ((), {"chain": 2}, "recorded 2 chains"),
        ((), {"kind": "path", "target": 1}, "takes no target"),
        ((), {"kind": "tts", "target": -1}, "No chain reached the target -1"),
        ((), {"variables": ["x0", "y"]}, "no variable 'y'.*x0, x1"),
        ((), {"variables": ["x0", 0]}, "different variables"),
        ((), {"args": (1,)}, "func"),
        (GRID, {"kind": "surface"}, r"cell\(\)"),
        (GRID, {"kind": "tts", "target": -1}, "easier target"),
        (GRID, {"where": {"heat": 1}}, "only cooling, steps"),
        (GRID, {"where": {"steps": 1}}, "only 10, 1000"),
    ],
)
def test_a_refusal_says_what_exists_and_leaves_no_figure(axes, keywords, message):
    with pytest.raises(ValueError, match=message):
        study(*axes).plot(**keywords)
    assert not pyplot.get_fignums()


def test_an_infinite_target_of_the_run_is_not_that_of_its_figures():
    assert titles(study(target=-np.inf).plot("ecdf")) == titles(study().plot("ecdf"))


def test_cells_are_one_problem_if_only_settings_are_swept():
    settings = {"rejections": [1, 2], "swept": {"rejections": "speed"}}
    speed, shift = Axis("speed", np.array(["fast", "slow"])), numbers("shift", 2)
    assert is_one_problem(study(speed, settings=settings))
    assert not is_one_problem(study(speed, shift, settings=settings))


def test_a_cell_without_a_value_has_no_curve():
    result = result_at(np.zeros((2, 1, 2)), [[1], [np.nan]], axes=[numbers("shift", 2)])
    with pytest.raises(ValueError, match="No chain found a finite"):
        result.plot("ecdf", where={"shift": 2})
