"""An earlier result as `x0`."""

import numpy as np
import pytest

import gpu_anneal as ga
from gpu_anneal.api import checked_call
from gpu_anneal.results.records import Axis
from tests.results.example_results import result_at

POINTS = np.arange(8.0).reshape(2, 2, 1, 2) / 2
AXES = [Axis("dose", np.array([10, 20])), Axis("cooling", np.array([0.5, 0.9]))]
SWEEP = result_at(POINTS, [[[3], [2]], [[1], [4]]], axes=AXES, names=["a", "b"])


def starts(earlier, bounds=None, args=()):
    problem, _, _ = checked_call(lambda x, *_: x[0], bounds, args, {"x0": earlier})
    return problem.starts[:, 0].tolist()


def test_cells_are_matched_by_their_labels_and_otherwise_get_the_best():
    assert starts(SWEEP) == [[2, 2.5]]
    assert starts(SWEEP, args=ga.Each([20, 10, 30], "dose")) == [[2, 2.5], [1, 1.5], [2, 2.5]]


def test_variables_are_matched_by_name_and_moved_into_the_bounds():
    assert starts(SWEEP, {"b": (0, 9), "a": (0, 1)}) == [[2.5, 1]]
    assert starts(SWEEP, [(0, 9), (0, 9)]) == [[2, 2.5]]
    with pytest.raises(ValueError, match=r"\['a', 'b'\], but .*\['a', 'c'\]"):
        starts(SWEEP, {"a": (0, 9), "c": (0, 9)})


def test_a_result_without_a_point_and_a_bare_path_are_refused():
    with pytest.raises(ValueError, match="without a best point"):
        starts(result_at([[0.0]], [np.nan]))
    with pytest.raises(TypeError, match=r"gpu_anneal\.load"):
        starts("old.h5", [(0, 1)])


def test_a_search_finds_a_needle_only_from_the_earlier_best():
    def needle(x):
        return -float(abs(x - [2, 2.5]).max() < 1e-9)

    keywords = {"trace": False, "maxfun": 200, "rng": 0}
    result = ga.minimize(needle, x0=SWEEP, **keywords)
    assert (result.fun, result.names, result.low.tolist()) == (-1, ("a", "b"), [-5, -5])
    assert ga.minimize(needle, [(-5, 5)] * 2, **keywords).fun == 0


def test_a_fit_starts_from_an_earlier_one():
    seen = []

    def line(x, b, a):
        seen.append((a, b))
        return a + b * x

    ga.fit(line, [0, 1, 2], [1, 2, 3], p0=SWEEP, trace=False, maxfun=200)
    assert (2, 2.5) in seen


def test_a_label_may_be_nan():
    earlier = result_at(POINTS[0], [[3], [2]], axes=[Axis("dose", np.array([10, np.nan]))])
    assert starts(earlier, args=ga.Each([np.nan, 10], "dose")) == [[1, 1.5], [0, 0.5]]


def test_shared_axes_may_be_in_another_order():
    args = ga.Each([0.5, 0.9], "cooling"), ga.Each([10, 20], "dose")
    assert starts(SWEEP, args=args) == [[0, 0.5], [2, 2.5], [1, 1.5], [3, 3.5]]


def test_the_best_cell_is_feasible_and_in_the_sign_of_its_run():
    fields = {"fun": [[[3], [2]], [[1], [4]]], "axes": AXES, "maximize": True}
    assert starts(result_at(POINTS, **fields)) == [[3, 3.5]]
    assert starts(result_at(POINTS, maxcv=[[0, 0], [0, 1]], **fields)) == [[0, 0.5]]
