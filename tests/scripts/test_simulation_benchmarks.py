"""The part `simulations` gives its peers the same problems, and a fair race."""

import math
import time
from dataclasses import replace

import numpy as np
import pytest

from scripts.benchmarks import simulations
from scripts.benchmarks.options import Options
from scripts.benchmarks.peers import restarted_fits
from scripts.benchmarks.peers.scales import Scale
from scripts.benchmarks.peers.stopwatch import race
from scripts.problems.simulations import CASES, ODE_FITS, RESIDUALS


def test_scales_take_logarithms_where_the_bounds_allow():
    bounds = [(-1, 1e3), (0, 10), (1, 2), (1e-2, 1e2)]
    by_bounds, logarithmic = Scale.by_bounds(bounds), Scale.logarithmic(bounds)
    assert by_bounds.is_log.tolist() == [False, False, False, True]
    np.testing.assert_allclose(logarithmic.parameters(logarithmic.low), [-1, 1e-5, 1, 1e-2])
    np.testing.assert_allclose(logarithmic.parameters(logarithmic.high), [1e3, 10, 2, 1e2])


@pytest.mark.parametrize("name", ["fermenter", "enzyme", "heat_capacity", "titration"])
def test_restarts_reach_the_target_on_the_case_s_own_function(name):
    case, points = CASES[name], []
    fit = restarted_fits.plain_fit(case, RESIDUALS[name])
    watched = replace(fit, residuals=lambda x: points.append(x) or fit.residuals(x))
    assert restarted_fits.seconds_to_target(watched, Scale.logarithmic(case.bounds), 0, 60) < 60
    assert case.best * 0.999 < case.fun(points[-1], *case.args) <= case.target


def test_residuals_of_another_function_are_refused():
    with pytest.raises(ValueError, match="where the objective is"):
        restarted_fits.plain_fit(CASES["pipe"], replace(RESIDUALS["pipe"], objective=math.sqrt))


def test_an_endless_evaluation_is_cut_off_even_if_it_catches_errors():
    def attempt(stopwatch, seed):
        stopwatch.start()
        try:
            time.sleep(30)
        except Exception:
            time.sleep(30)
        pytest.fail("the evaluation ran to its end")

    assert race(attempt, target=0, seed=0, limit=0.01) == math.inf


def test_a_peer_runs_no_longer_than_the_best_before_it():
    heat, limits = simulations._Heat(Options(seeds=1, peer_seconds=5), "case"), []
    for peer, seconds in {"a": math.inf, "b": 2.0, "c": math.inf, "d": 1.0}.items():
        heat.time(peer, lambda seed, limit, seconds=seconds: limits.append(limit) or seconds)
    assert limits == [5, 5, 2, 2]
    assert heat.seconds == {"a": math.inf, "b": 2, "c": "slower", "d": 1}


@pytest.mark.parametrize("library", ["casadi", "diffrax"])
def test_a_compiled_model_has_the_case_s_residuals_and_their_jacobian(library):
    pytest.importorskip(library)
    compiler = pytest.importorskip(f"scripts.benchmarks.peers.{library}_model")
    case, model = CASES["fermenter"], ODE_FITS["fermenter"]
    residuals, jacobian = compiler.compile_model(model)
    plain, x = restarted_fits.plain_fit(case, RESIDUALS["fermenter"]).residuals, case.solution
    slopes = [(plain(x + step) - plain(x - step)) / 2e-4 for step in 1e-4 * np.eye(len(x))]
    np.testing.assert_allclose(residuals(x), plain(x), atol=1e-4)
    np.testing.assert_allclose(jacobian(x), np.transpose(slopes), rtol=1e-2, atol=1e-2)


def test_the_part_fills_its_tables_and_names_what_it_lacks():
    options = Options(only=("pipe",), seeds=1, peer_seconds=20)
    simulations.run(options)
    default, to_target, compiled = options.tables
    assert default.rows[0][:5] == ("pipe", 3, True, True, True)
    _, ours, *theirs, speed_up = to_target.rows[0]
    assert speed_up == min(cell for cell in theirs if isinstance(cell, float)) / ours
    assert "ODE_FITS" in compiled.gaps[0]
