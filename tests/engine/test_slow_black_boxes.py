"""A run attends to its user between the evaluations of one step, and loses none of them."""

import time

import numpy as np
import pytest

from gpu_anneal import Status
from tests.runs import after, assert_same_bits, rastrigin, search

ABOVE_1 = {"type": "ineq", "fun": lambda x: x[0] - 1}


class Logged:
    """An objective that keeps its values, and can act before one call."""

    def __init__(self, call=0, action=None):
        self.values, self.call, self.action = [], call, action

    def __call__(self, x, shift):
        if len(self.values) + 1 == self.call:
            self.action()
        self.values.append(rastrigin(x, shift))
        return self.values[-1]


def black_box(func, **keywords):
    return search(**{"func": func, "trace": False, "chains": 6, "maxfun": 1500, **keywords})


def interrupt():
    raise KeyboardInterrupt


@pytest.fixture
def slow(monkeypatch):
    """Make every evaluation count as slow."""
    monkeypatch.setattr("gpu_anneal.objective.mailbox.PAUSE_SECONDS", 0)
    monkeypatch.setattr("gpu_anneal.engine.run._CALLBACK_SECONDS", 0)
    monkeypatch.setattr("gpu_anneal.engine.run._GAP_PER_CALLBACK", 0)


def test_the_callback_hears_of_every_evaluation(slow):
    func, heard = Logged(), []
    result = black_box(func, callback=lambda found: heard.append(found))
    assert sorted({found.nfev for found in heard}) == list(range(1, result.nfev + 1))
    assert [found.fun for found in heard[:6]] == list(np.minimum.accumulate(func.values[:6]))
    assert_same_bits(result, black_box(rastrigin))


def test_the_callback_sees_no_infeasible_point(slow):
    heard = []
    black_box(rastrigin, constraints=ABOVE_1, callback=heard.append)
    assert all(found.x[0] > 1 - 1e-6 for found in heard if np.isfinite(found.fun))


@pytest.mark.parametrize("calls", [2, 9])
def test_the_callback_stops_within_a_step(calls, slow):
    func = Logged()
    result = black_box(func, callback=after(calls))
    assert (result.status, result.nfev, len(func.values)) == (Status.CALLBACK, calls, calls)
    assert result.fun == min(func.values)


@pytest.mark.parametrize("call", [4, 100, 700])
@pytest.mark.parametrize("constraints", [None, ABOVE_1], ids=["free", "constrained"])
def test_an_interrupted_step_is_resumed_where_it_was(call, constraints, tmp_path):
    keywords = {"constraints": constraints, "out": tmp_path / "run.h5", "resume": True}
    with pytest.raises(KeyboardInterrupt) as caught:
        black_box(Logged(call, interrupt), **keywords)
    assert caught.value.result.nfev == call - 1

    func = Logged()
    resumed = black_box(func, **keywords)
    assert_same_bits(black_box(rastrigin, constraints=constraints), resumed)
    # Resuming checks the function at two points at most.
    assert len(func.values) - (resumed.nfev - (call - 1)) in (0, 1, 2)


def test_maxtime_ends_within_a_step_and_resuming_continues_it(tmp_path):
    func, keywords = (
        Logged(9, lambda: time.sleep(0.5)),
        {"out": tmp_path / "run.h5", "resume": True},
    )
    stopped = black_box(func, maxtime=0.5, **keywords)
    assert (stopped.status, stopped.nfev) == (Status.MAXTIME, len(func.values))
    assert stopped.nfev <= 9
    assert_same_bits(black_box(rastrigin), black_box(rastrigin, **keywords))


def test_a_checkpoint_holds_the_values_of_an_open_step(slow, monkeypatch, tmp_path):
    monkeypatch.setattr("gpu_anneal.engine.checkpoint.FIRST_SECONDS", 0)
    monkeypatch.setattr(
        "gpu_anneal.engine.checkpoint.CheckpointWriter.schedule", lambda *_, **__: 0
    )
    out, copy = tmp_path / "run.h5", tmp_path / "crashed.h5"
    first = Logged(5, lambda: copy.write_bytes(out.read_bytes()))
    black_box(first, out=out, callback=after(8))
    monkeypatch.undo()

    func = Logged()
    assert_same_bits(black_box(rastrigin), black_box(func, out=copy, resume=True))
    assert func.values[:4] == first.values[4:]


def test_maxtime_in_the_preparation_still_gives_a_point():
    result = black_box(lambda x, _: x @ x, constraints=ABOVE_1, maxtime=1e-9, x0=[2, 0])
    assert (result.status, result.x.tolist()) == (Status.MAXTIME, [2, 0])
