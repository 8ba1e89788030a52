"""The result object, its minima and its tables."""

import csv
import io
import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import OptimizeResult
from scipy.stats import binomtest

from gpu_anneal.results import tables
from gpu_anneal.results.export import summary, to_json
from gpu_anneal.results.minima import HitRate
from gpu_anneal.results.records import Axis
from gpu_anneal.status import Status
from tests.results.example_results import GRID, ODD_NAMES, assert_same_result, example, result_at


def test_result_is_a_scipy_result_with_plain_scalars():
    result = example()
    assert isinstance(result, OptimizeResult)
    assert (type(result.fun), type(result.nfev), result.success) == (float, int, True)
    assert result.status is Status.STEPS_DONE
    assert {"x", "chains", "minima", "plot", "save", "cell"} <= set(dir(result))
    assert_same_result(pickle.loads(pickle.dumps(result)), result)


@pytest.mark.parametrize("axes", [(), (Axis("data", np.arange(2000)),)])
def test_repr_stays_short(axes):
    assert len(repr(example(n=100, chains=3, axes=axes)).splitlines()) < 12


@pytest.mark.parametrize(
    ("low", "high", "text"),
    [
        ([0, 10], [1, 50], "x0 in (0, 1), x1 in (10, 50)"),
        ([0, 0, -np.inf], [1e10, 1e10, 2], "x0 and x1 in (0, 1e+10), x2 in (-inf, 2)"),
        ([0] * 100, [np.inf] * 100, "x0 to x99 in (0, inf)"),
        (
            [0] * 100,
            np.arange(100),
            "x0 in (0, 0), x1 in (0, 1), x2 in (0, 2), x3 in (0, 3), ..., x99 in (0, 99)",
        ),
    ],
)
@pytest.mark.parametrize("axes", [(), GRID])
def test_repr_shows_the_bounds(low, high, text, axes):
    result = example(n=len(low), chains=3, low=low, high=high, axes=axes)
    assert f"bounds: {text} " in " ".join(repr(result).split())


def test_repr_does_not_pass_one_cell_off_as_all():
    sweep = example(n=1, axes=[Axis("box", np.arange(2))], high=[[5], [6]])
    assert "bounds: differ from cell to cell" in repr(sweep)


def test_repr_spells_out_control_characters():
    assert r"a\x1b[2J" in repr(example(axes=[Axis("a\x1b[2J", np.arange(2))]))


def test_cell_is_a_plain_result():
    sweep = example(axes=GRID)
    cell = sweep.cell(2, 1)
    assert (sweep.shape, sweep.low.shape, cell.shape) == ((3, 2), (3, 2, 2), ())
    assert cell.fun == sweep.chains.fun[2, 1].min() == cell.minima().fun[0]
    assert np.array_equal(cell.history.x, sweep.history.x[2, 1], equal_nan=True)
    assert list(cell.progress.levels) == [0.1, 0.5, 0.9]
    with pytest.raises(IndexError, match="cooling"):
        sweep.cell(0)
    with pytest.raises(ValueError, match="cell"):
        sweep.minima()


def two_wells_and_a_ledge(**fields):
    x = [[3, 0], [1, 1], [-1, -1], [1.004, 0.996], [3, 0.001], [3, 0], [4, 4], [4, 4]]
    return result_at(x, [5, 1 + 1e-12, 1, 1 + 2e-12, 5, 5, np.nan, np.inf], **fields)


def test_minima_by_position_and_by_value():
    result = two_wells_and_a_ledge()
    minima = result.minima()
    assert minima.x.tolist() == [[-1, -1], [1, 1], [3, 0]]
    assert (minima.count.tolist(), minima.chain.tolist()) == ([1, 2, 3], [2, 1, 0])
    assert (minima[2].fun, minima[2].count, len(minima)) == (5, 3, 3)
    assert result.minima("value").count.tolist() == [3, 3]
    assert result.minima("value").hit_rate().share == 3 / 8
    assert result.minima("value", tolerance=10).count.tolist() == [6]
    assert result.minima(radius=0).count.tolist() == [1, 1, 1, 2, 1]
    assert result.minima(limit=2).count.tolist() == [1, 2]


def test_maxima_come_largest_first():
    result = result_at([[0], [1], [1], [2]], [3, 7, 7, -np.inf], maximize=True)
    assert result.minima().fun.tolist() == result.minima("value").fun.tolist() == [7, 3]


def test_a_trail_of_chains_does_not_join_two_minima():
    x = np.linspace(-1, 1, 2001)[:, None]
    first, second, *_ = result_at(x, (x[:, 0] ** 2 - 1) ** 2).minima()
    assert (first.x, second.x) == (-1, 1)


@pytest.mark.parametrize("n", [1, 3, 30])
def test_groups_agree_with_comparing_every_pair(n):
    rng = np.random.default_rng(n)
    x = rng.integers(-2, 3, (6, n))[rng.integers(6, size=400)] + rng.normal(0, 0.004, (400, n))
    left, counts = x, []
    while len(left):
        near = np.abs(left - left[0]).max(axis=1) <= 0.01
        left, counts = left[~near], [*counts, near.sum()]
    assert result_at(x, np.arange(400)).minima(limit=None).count.tolist() == counts


def test_nearness_is_relative_to_each_range():
    x = [[0, 0, 2], [0, 100, 2], [5e-7, 0, 2]]
    result = result_at(x, [0, 0, 0], low=[0, 0, 2], high=[1e-6, 1e6, 2])
    assert result.minima().count.tolist() == [2, 1]


ADAPTIVE = {"method": "adaptive"}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("low", "high"), [(0, 1e10), (-1e20, 1e20), (0, np.inf), (-np.inf, np.inf), (-1e308, 1e308)]
)
def test_the_default_method_tells_minima_apart_in_any_bounds(low, high):
    places = [0, 1e-9, 0.01, 0.010001, 1, 1.0001, 2, 3e8, 3.0001e8]
    x = [[place, 7] for place in places]
    result = result_at(x, range(9), low=[low, 7], high=[high, 7], settings=ADAPTIVE)
    assert result.minima().count.tolist() == [2, 2, 2, 1, 2]


def test_a_given_radius_and_the_classic_method_go_by_the_range():
    x, box = [[1, 1], [2, 1], [2, 2]], {"low": [0, 0], "high": [1e6, 1e6]}
    assert len(result_at(x, range(3), **box).minima()) == 1
    assert len(result_at(x, range(3), **box, settings=ADAPTIVE).minima(radius=1e-3)) == 1
    half_open = result_at(x, range(3), low=[0, 0], high=[1e6, np.inf], settings=ADAPTIVE)
    assert half_open.minima(radius=1e-3).count.tolist() == [2, 1]
    assert half_open.minima(radius=0.1).count.tolist() == [3]


def test_infeasible_chains_are_no_minima():
    result = result_at([[0], [1]], [0, 1], chain_maxcv=np.array([0.5, 0]), maxcv=0.0)
    assert result.minima().fun.tolist() == [1]


@pytest.mark.parametrize("by", ["position", "value"])
def test_no_finite_value_gives_no_minima(by):
    minima = result_at([[0], [1]], [np.nan, np.inf]).minima(by)
    assert (len(minima), minima.hit_rate().chains_needed) == (0, np.inf)


@pytest.mark.parametrize("bad", [{"by": "size"}, {"limit": 0}, {"radius": -1}])
def test_bad_grouping_names_the_argument(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        example().minima(**bad)


@pytest.mark.parametrize(("hits", "needed"), [(0, np.inf), (1, 459), (50, 7), (100, 1)])
def test_hit_rate(hits, needed):
    rate = HitRate.of(hits, 100)
    assert (rate.low, rate.high) == pytest.approx(binomtest(hits, 100).proportion_ci())
    assert rate.chains_needed == needed


def test_json_is_strict():
    result = result_at([[0.0]], [np.nan], seed=2**100, settings={"target": -np.inf})
    parsed = json.loads(to_json(summary(result, result.minima())), parse_constant=pytest.fail)
    assert (parsed["fun"], parsed["settings"], parsed["minima"]) == (None, {"target": None}, [])
    assert (parsed["status"], int(parsed["seed"])) == ("steps done", 2**100)


def table(result, name):
    stream = io.StringIO()
    tables.write_csv(result, name, stream)
    return list(csv.DictReader(io.StringIO(stream.getvalue())))


def test_csv_keeps_every_bit_and_odd_names_stay_text():
    result = example(n=6, chains=5000, names=ODD_NAMES)
    rows = table(result, "chains")
    assert [float(row["x.a/b"]) for row in rows] == result.chains.x[:, 1].tolist()
    assert [float(row["fun"]) for row in rows] == result.chains.fun.tolist()
    assert "x.=cmd" in rows[0]
    assert all(heading[0].isalpha() for heading in rows[0])


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_large_csv_has_the_same_numbers(dtype, monkeypatch):
    result = example(axes=GRID, chains=200)
    shape = result.chains.x.shape
    x = np.frombuffer(np.random.default_rng(0).bytes(8 * np.prod(shape)), dtype).copy()
    x[:6] = np.nan, np.inf, -np.inf, -0.0, 5e-324, 100
    with np.errstate(invalid="ignore"):  # random bits include signalling NaN
        result["chains"] = replace(result.chains, x=x[: np.prod(shape)].reshape(shape) * 1)
    plain = table(result, "chains")
    monkeypatch.setattr(tables, "MOST_PLAIN_VALUES", 0)
    monkeypatch.setattr(tables, "VALUES_PER_BLOCK", 1000)
    large = table(result, "chains")
    assert large != plain
    for expected, row in zip(plain, large, strict=True):
        assert all(
            row[key] == text or repr(float(row[key])) == text for key, text in expected.items()
        )


def test_csv_text_keeps_its_commas_quotes_and_lines():
    message = 'a, "b"\nc'
    assert [row["message"] for row in table(example(message=message), "best")] == [message]


def test_csv_of_a_sweep_labels_each_row():
    result = example(axes=(GRID[0], Axis("file", np.array(["=1+1", "plain"]))), chains=4)
    row = table(result, "chains")[-3]
    assert (row["sweep.cooling"], row["sweep.file"], row["chain"]) == ("0.99", "plain", "1")
    assert float(row["last_x.x1"]) == result.chains.last_x[2, 1, 1, 1]
    assert [row["sweep.file"] for row in table(result, "best")] == ["'=1+1", "plain"] * 3


@pytest.mark.parametrize(
    ("name", "rows", "column"),
    [("best", 1, "x.x0"), ("history", 11, "move"), ("progress", 3, "quantiles.0.5")],
)
def test_csv_tables_leave_out_padding(name, rows, column):
    plain, swept = table(example(), name), table(example(axes=GRID), name)
    assert (len(plain), len(swept)) == (rows, 6 * rows)
    assert all(np.isfinite(float(row[column])) for row in plain + swept)


def test_csv_of_minima():
    assert [row["count"] for row in table(two_wells_and_a_ledge(), "minima")] == ["1", "2", "3"]
