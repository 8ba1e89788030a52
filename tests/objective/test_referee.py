"""A kernel or a graph that contradicts the user's function is caught, and the run goes on."""

import itertools
import math
from functools import partial

import numpy as np
import pytest
from scipy.optimize import NonlinearConstraint

import gpu_anneal as ga
from gpu_anneal import Status
from gpu_anneal.graph.node import where
from gpu_anneal.objective import TracedObjective, WrongKernel
from tests.runs import classic, rastrigin, search, use_clock
from tests.support import using


@pytest.fixture
def miscompile(monkeypatch):
    """Makes the kernels of some backends compute a changed objective."""
    stepper = TracedObjective.stepper

    def install(
        is_broken, change=lambda objective: (objective.value * 1.001, objective.constraints)
    ):
        def wrong(objective, algorithm, backend, seed):
            if is_broken(backend):
                objective = TracedObjective(objective.problem, objective.point, *change(objective))
            return stepper(objective, algorithm, backend, seed)

        monkeypatch.setattr(TracedObjective, "stepper", wrong)

    return install


def false_well(objective):
    """The objective, but lower in a small place around its minimum."""
    return where(objective.value < 1e-3, objective.value - 1.0, objective.value), None


@pytest.mark.parametrize(
    ("broken", "device", "instead", "backend"),
    [
        (["cuda"], "auto", ["with the CPU"], "native"),
        (["cuda"], "gpu", ["plain arrays"], "cupy"),
        (["cuda", "native"], "auto", ["with the CPU", "plain arrays"], "numpy"),
    ],
)
@pytest.mark.usefixtures("gpu_preferred")
def test_a_wrong_kernel_gives_way_to_the_next_backend(broken, device, instead, backend, miscompile):
    miscompile(lambda backend: backend.name in broken)
    with using("cuda-host"), pytest.warns(UserWarning, match="compiled kernel gives") as caught:
        result = classic(20, device=device)
    assert all(text in str(warning.message) for text, warning in zip(instead, caught, strict=True))
    assert (result.backend, result.traced, result.success) == (backend, True, True)
    np.testing.assert_allclose(result.chains.fun, classic(20, fuse=False).chains.fun)


def test_if_no_backend_agrees_python_calls_the_function(miscompile):
    miscompile(lambda backend: True)
    with pytest.warns(UserWarning, match="kernel") as caught:
        result = classic(20)
    assert (result.traced, len(caught)) == (False, 2)


def test_fuse_makes_a_wrong_kernel_an_error(miscompile):
    miscompile(lambda backend: True)
    with pytest.raises(WrongKernel, match=r"At x = \["):
        classic(20, fuse=True)


def test_wrong_constraints_are_caught(miscompile):
    miscompile(
        lambda backend: backend.compiled, lambda given: (given.value, given.constraints + 0.1)
    )
    with pytest.warns(UserWarning, match="a violation of"):
        classic(5, constraints=NonlinearConstraint(lambda x: x[0], 1, 1))


def test_single_precision_gives_way_to_double_where_it_cannot_show_the_function():
    with pytest.warns(UserWarning, match="double precision"):
        result = classic(func=lambda x, big: (rastrigin(x, 0.5) + big) - big, args=1e9, dtype="f4")
    assert result.settings["dtype"] == "float64"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    "func",
    [
        lambda x: np.sin(1e12 * (x[0] * x[1] + 0.1)),
        lambda x: np.exp(100 * x[0]) + np.sqrt(x[1]),
        lambda x: np.floor(x[0] * 3.3 + 0.7) - 0.1 * x[0] + x[1] ** 2,
    ],
)
def test_rounding_overflow_and_cliffs_raise_no_alarm(func, dtype):
    result = search(func=func, args=(), dtype=dtype)
    assert result.traced
    assert result.fun == func(result.x)


def test_the_digits_of_a_whole_number_are_counted_as_python_does():
    def cost(x):
        return x[0] * (10 - 2 * math.floor(math.log10(x[0])))

    result = ga.minimize(cost, [(900, 5000)], integrality=True, rng=0, device="cpu")
    assert (result.fun, result.traced, result.success) == (4000, True, True)


def test_a_graph_refuted_at_the_end_keeps_its_best_point_and_its_evaluations(miscompile, tmp_path):
    miscompile(lambda backend: True, false_well)
    with pytest.warns(UserWarning, match="faithfully"):
        result = search(target=-0.5, out=tmp_path / "run.h5")
    assert (result.traced, result.success, result.status) == (False, False, Status.MAXFUN)
    assert result.history.fun[0, 0] < 1e-3
    assert result.progress.nfev[-1] + 100 < result.nfev <= 60_000
    assert ga.load(tmp_path / "run.h5").nfev == result.nfev


@pytest.mark.parametrize("limit", ["maxfun", "maxtime"])
def test_limits_hold_for_both_searches(limit, miscompile, monkeypatch):
    miscompile(lambda backend: True, false_well)
    use_clock(monkeypatch, itertools.count(step=1e-3).__next__)
    method = ga.Adaptive(agree=1000)
    run = (
        partial(search, method=method, maxfun=None)
        if limit == "maxtime"
        else partial(search, method=method)
    )
    with pytest.warns(UserWarning, match="faithfully"):
        result = run(**{limit: {"maxfun": 60_000, "maxtime": 0.2}[limit]})
    assert result.status == Status[limit.upper()]
    assert result.fun == rastrigin(result.x, 0.5) < 1e-3
    assert 0.2 <= result.seconds < 0.22 if limit == "maxtime" else 59_000 < result.nfev <= 60_000
