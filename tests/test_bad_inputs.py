"""Odd objectives, odd names and faults, followed through a whole run."""

import random
import sys
import types

import numpy as np
import pytest
from matplotlib import pyplot

import gpu_anneal as ga
from tests.results.example_results import ODD_NAMES, example
from tests.runs import BOUNDS, assert_same_bits, classic, rastrigin

from .test_arguments import fresh_findings, run_twice  # noqa: F401


class Model:
    def __init__(self):
        self.nfev, self.cache = 0, {}

    def counts(self, x, shift):
        self.nfev += 1
        return rastrigin(x, shift)

    def drifts(self, x, shift):
        self.nfev += 1
        return rastrigin(x, shift) + 1 / self.nfev

    def caches(self, x, shift):
        return self.cache.setdefault(tuple(x), rastrigin(x, shift))

    def draws(self, x, shift):
        return rastrigin(x, shift) + random.random()


def test_a_call_counter_is_traced_with_one_warning():
    with pytest.warns(UserWarning, match=r"result\.nfev") as caught:
        result = classic(5, func=Model().counts)
    assert (result.traced, len(caught)) == (True, 1)


@pytest.mark.parametrize("name", ["drifts", "caches", "draws"])
def test_an_objective_with_state_runs_as_a_black_box(name):
    model = Model()
    with pytest.warns(UserWarning, match="cannot trace"):
        result = classic(5, func=getattr(model, name), fuse=False)
    assert not result.traced
    assert np.isfinite(result.fun)
    assert all(isinstance(value, float) for value in model.cache.values())


def test_odd_names_change_neither_the_source_nor_the_run(tmp_path):
    names = [*ODD_NAMES, "*/ #error"]
    named = dict.fromkeys(names, BOUNDS[0])
    for language in ("c", "cuda"):
        odd, plain = (
            ga.source(rastrigin, bounds, 0.5, method="classic", language=language)
            for bounds in (named, list(named.values()))
        )
        assert odd == plain
    result = classic(5, bounds=named, fuse=False, out=tmp_path / "run.h5")
    assert ga.load(tmp_path / "run.h5").names == tuple(names)
    assert_same_bits(result, classic(5, bounds=list(named.values()), fuse=False))


@pytest.fixture
def cupy_without_nvrtc(monkeypatch):
    def no_nvrtc(*_):
        raise RuntimeError("libnvrtc.so: cannot open shared object file")

    runtime = types.SimpleNamespace(getDevice=lambda: 0, getDeviceCount=lambda: 1)
    card = types.SimpleNamespace(use=lambda: None)
    cupy = types.SimpleNamespace(
        cuda=types.SimpleNamespace(runtime=runtime, Device=lambda _: card),
        zeros=np.zeros,
        RawKernel=no_nvrtc,
    )
    monkeypatch.setitem(sys.modules, "cupy", cupy)


@pytest.mark.usefixtures("cupy_without_nvrtc", "fresh_findings")
def test_cupy_that_cannot_compile(gpu_preferred):
    backend, (warning,) = run_twice()
    assert backend == "native"
    assert "libnvrtc" in warning
    with pytest.raises(RuntimeError, match="libnvrtc"):
        classic(device="gpu")


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("names", [ODD_NAMES[:2], ODD_NAMES[2:4]])
def test_odd_names_stay_text_in_a_figure(names):
    figure = example(n=2, names=names).plot("minima")
    figure.canvas.draw()
    axes = figure.axes[0]
    assert [label.replace(r"\$", "$") for label in (axes.get_xlabel(), axes.get_ylabel())] == names
    pyplot.close(figure)
