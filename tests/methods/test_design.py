"""A black box with few evaluations fills the box first, and takes gradients only if they help."""

import numpy as np
import pytest

import gpu_anneal as ga

CENTRE = np.array([0.21, 0.77, 0.64])
DESIGN_POINTS = 14


def bowl(x):
    return (x - CENTRE) ** 2 @ [1, 4, 9]


ROUGH = {
    "steps": lambda x: np.floor(300 * bowl(x)) / 300,
    "noise": lambda x: bowl(x) + 1e-3 * np.sin(1e9 * x.sum()),
    "one whole variable": lambda x: bowl(np.r_[x[:2], np.round(x[2], 2)]),
}


def evaluated(func, **keywords):
    """The points of a search with 100 evaluations, and its result."""
    seen = []

    def watched(x):
        seen.append(x.copy())
        return func(x)

    settings = {"maxfun": 100, "trace": False, "rng": 0, "device": "cpu"} | keywords
    result = ga.minimize(watched, [(0, 1)] * 3, **settings)
    return np.array(seen[-result.nfev :]), result


def finite_differences(points):
    distances = abs(points[:, None] - points).max(axis=2)
    return np.tril((distances > 0) & (distances < 1e-6)).any(axis=1).sum()


def test_the_first_points_fill_every_variable_evenly():
    points, _ = evaluated(bowl)
    assert points[0].tolist() == [0.5] * 3
    strata = (DESIGN_POINTS * points[1:DESIGN_POINTS]).astype(int)
    assert [len(set(column)) for column in strata.T] == [DESIGN_POINTS - 1] * 3


def test_a_smooth_function_is_descended():
    assert evaluated(bowl)[1].fun < 1e-12


@pytest.mark.parametrize("name", ROUGH)
@pytest.mark.parametrize("x0", [None, [0.9, 0.1, 0.1]])
def test_a_rough_function_costs_one_gradient(name, x0):
    points, result = evaluated(ROUGH[name], x0=x0)
    assert finite_differences(points) == 3
    assert result.nfev == 100
    assert bowl(result.x) < 0.01


def test_a_given_start_is_descended_from_even_if_other_points_are_lower():
    def well(x):
        return 1 - 0.5 * x[0] - 2 * np.exp(-300 * (x - 0.1) @ (x - 0.1))

    _, result = evaluated(well, x0=[0.15, 0.16, 0.15])
    np.testing.assert_allclose(result.x, 0.1, atol=1e-3)


def test_a_modest_limit_still_leaves_room_for_a_verdict():
    assert evaluated(bowl, maxfun=4500)[1].success
