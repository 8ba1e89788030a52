"""Whatever is reported is the value of the user's own function."""

import numpy as np
import pytest
from scipy.optimize import NonlinearConstraint

import gpu_anneal as ga
from tests.runs import classic, rastrigin, search
from tests.support import using


def columns(x, shift):
    return ((x - shift) ** 2).sum(axis=0) + 0.1


@pytest.mark.parametrize("run", [classic, search])
@pytest.mark.parametrize("vectorized", [False, True])
def test_a_search_in_single_precision_reports_in_double(run, vectorized):
    result = run(func=columns, vectorized=vectorized, dtype="float32", maxfun=3000)
    assert result.fun == columns(result.x, 0.5)


@pytest.mark.parametrize("trace", [True, False])
def test_no_record_includes_the_penalty(trace):
    ring = NonlinearConstraint(lambda x: x @ x, 9, 9)
    result = search(constraints=ring, trace=trace, chains=4, maxfun=8000)
    history, chains = result.history, result.chains
    moves = np.isfinite(history.fun)
    for points, values in (
        (history.x[moves], history.fun[moves]),
        (chains.last_x, chains.last_fun),
    ):
        np.testing.assert_allclose(values, [rastrigin(x, 0.5) for x in points], rtol=1e-12)
    assert np.isin(result.progress.quantiles[-1], chains.last_fun).all()
    assert result.progress.best[-1] == chains.fun[chains.maxcv <= 1e-8].min()


CENTRE = np.array([[0.5], [1.5]])


def heavy(x):
    return (x.repeat(2000, axis=0) ** 2).sum(axis=0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("backend", ["cuda-host", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("func", "device"),
    [
        (lambda x: heavy(np.asarray(x)), "native"),
        (lambda x: heavy(x - CENTRE), "native"),
        (heavy, "cuda"),
        (lambda x: (x**2).sum(axis=0), "native"),
        (lambda x: (x**2).sum(axis=0) + 0 * x.get().size, "cuda"),
    ],
)
def test_a_vectorized_function_runs_on_a_gpu_if_it_can_and_gains(func, device, backend):
    with using(backend):
        result = classic(5, func=func, args=(), vectorized=True, device="auto")
    assert (result.backend, result.success) == (device, True)


@pytest.mark.parametrize("keywords", [{}, {"trace": False}, {"method": "classic"}, {"dtype": "f4"}])
def test_numpy_may_be_set_to_raise(keywords, tmp_path):
    with np.errstate(all="raise"):
        result = ga.minimize(
            lambda x: np.log(x[0]) ** 2 + x[1],
            [(0, 2), (0, 1)],
            constraints=NonlinearConstraint(lambda x: 1 / x[0], 0, 5),
            out=tmp_path / "run.h5",
            rng=0,
            **keywords,
        )
        assert np.geterr()["divide"] == "raise"
        assert result.minima().fun[0] == pytest.approx(0, abs=1e-3)
        assert result.hit_rate().share > 0
