"""A card that fails, is full, or would compile for too long does not cost the user the run."""

from functools import partial

import numpy as np
import pytest

import gpu_anneal as ga
from gpu_anneal import Status
from gpu_anneal.backends.codegen import size
from gpu_anneal.engine.run import Run
from tests.backends import host_cupy
from tests.runs import SHIFTS, after, classic, limit_batches, search
from tests.support import using

pytestmark = pytest.mark.usefixtures("gpu_preferred")

run = partial(classic, 40, chains=70)


@pytest.mark.parametrize("launches", [0, 1, 20])
def test_the_cpu_takes_over_from_a_card_that_fails(launches, tmp_path):
    with using("cuda-host"):
        host_cupy.cards[0].launches_left = launches
        with pytest.warns(UserWarning, match="The GPU failed"):
            result = run(device="auto", out=tmp_path / "run.h5")
    assert (result.backend, result.success) == ("native", True)
    np.testing.assert_allclose(result.chains.x, run().chains.x, atol=1e-9)
    assert ga.load(tmp_path / "run.h5").success


def test_cells_that_the_card_finished_are_kept(monkeypatch):
    monkeypatch.setattr("gpu_anneal.engine.plan.BATCH_BYTES_ON_GPU", 400_000)
    limit_batches(monkeypatch, 400_000)
    sweep, seen = partial(run, args=ga.Each(SHIFTS)), []
    with using("cuda-host"):
        host_cupy.cards[0].launches_left = 60
        with pytest.warns(UserWarning, match="The GPU failed"):
            result = sweep(device="auto", callback=lambda step: seen.append(step.nfev[0]))
    assert result.success.all()
    assert (result.nfev == 70 * 45).all()
    assert seen == sorted(seen)


def test_a_card_that_the_user_asked_for_fails_with_the_result_so_far():
    with using("cuda-host"):
        fill = after(5, lambda: setattr(host_cupy.cards[0], "launches_left", 0))
        with pytest.raises(RuntimeError) as caught:
            run(device="gpu", callback=fill)
    assert caught.value.result.status == Status.FAILED


def test_an_error_of_the_callback_is_not_blamed_on_the_card():
    with using("cuda-host"), pytest.raises(KeyError):
        run(device="auto", callback=lambda _: {}["absent"])


@pytest.mark.parametrize("keywords", [{}, {"vectorized": True, "dtype": "float32"}])
def test_a_full_card_that_was_not_chosen_is_left_alone(keywords):
    with using("cuda-host"):
        host_cupy.cards[0].full = True
        result = run(func=lambda x, shift: ((x - shift) ** 2).sum(axis=0), device=[1], **keywords)
        assert not host_cupy.cards[0].used
    assert (result.backend, result.success) == ("cuda", True)


@pytest.mark.parametrize(
    ("keywords", "backend"),
    [
        ({"device": "auto"}, "native"),
        ({"device": "gpu"}, "cupy"),
        ({"device": "auto", "fuse": True}, "cuda"),
    ],
)
def test_a_graph_too_large_for_a_gpu_kernel(keywords, backend, monkeypatch):
    monkeypatch.setattr(size, "_LARGEST_FOR_CUDA", 1)
    with using("cuda-host"):
        assert classic(3, **keywords).backend == backend


@pytest.mark.gpu
@pytest.mark.parametrize("method", ["adaptive", ga.Classic(steps=1100)])
def test_cupy_compiles_nothing_during_the_search(method, monkeypatch):
    with using("cuda") as keywords:
        from cupy.cuda import compiler

        execute, compiled = Run.execute, []

        def watched(run):
            monkeypatch.setattr(
                compiler, "_compile_module_with_cache", lambda *source, **_: compiled.append(source)
            )
            return execute(run)

        monkeypatch.setattr(Run, "execute", watched)
        search(method=method, chains=64, maxfun=80_000, callback=lambda _: None, **keywords)
    assert compiled == []
