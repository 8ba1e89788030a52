"""However chains are spread over turns, cards or a cluster, the result has the same bits."""

import os
import pickle
import threading
import time
from functools import partial

import numpy as np
import pytest

import gpu_anneal as ga
from gpu_anneal import Status
from gpu_anneal.engine import parallel
from tests.backends import host_cupy
from tests.runs import (
    SHIFTS,
    after,
    assert_same_bits,
    classic,
    limit_batches,
    rastrigin,
    search,
    sweep,
)
from tests.support import using

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def connection():
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def client(connection):
    """A worker that a test has killed takes a moment to come back."""
    connection.wait_for_workers(2)
    return connection


@pytest.fixture
def tasks(monkeypatch):
    """The card and the snapshot of every task that runs in this process."""
    seen, make_driver = [], parallel.LocalDriver

    def watched(plan, snapshot):
        seen.append((plan.backend.gpu, snapshot))
        return make_driver(plan, snapshot)

    monkeypatch.setattr(parallel, "LocalDriver", watched)
    return seen


@pytest.mark.parametrize(
    "run",
    [
        search,
        partial(search, target=1e-9),
        partial(search, dtype="float32", maxfun=None),
        partial(search, args=(np.nan,), maxfun=10**6),
        partial(classic, 300, chains=601, record=9, x0=np.zeros((30, 2))),
        partial(classic, 20, fuse=False),
        partial(search, trace=False, chains=5, maxfun=900),
    ],
)
def test_a_cell_too_large_for_the_device_runs_in_pieces(run, tasks, monkeypatch):
    whole = run()
    limit_batches(monkeypatch, 30_000)
    assert_same_bits(whole, run())
    assert len({snapshot.chains for _, snapshot in tasks}) > 1


@pytest.mark.parametrize("args", [0.5, ga.Each(SHIFTS[:3])])
def test_two_cards_share_the_work(args, tasks, monkeypatch):
    make_driver, both_are_busy = parallel.LocalDriver, threading.Event()

    def once_both_are_busy(plan, snapshot):
        """Otherwise one card may finish all of these short tasks before the other wakes."""
        driver = make_driver(plan, snapshot)
        if {card for card, _ in tasks} == {0, 1}:
            both_are_busy.set()
        assert both_are_busy.wait(30)
        return driver

    with using("cuda-host"):
        one = classic(20, args=args, chains=70, device="gpu")
        monkeypatch.setattr(parallel, "LocalDriver", once_both_are_busy)
        two = classic(20, args=args, chains=70, device=[0, 1])
    assert_same_bits(one, two)
    assert two.backend == "cuda"
    assert {card for card, _ in tasks} == {0, 1}


def test_a_full_card_takes_chains_in_turns(tasks, monkeypatch):
    with using("cuda-host"):
        whole = classic(20, chains=70, device="gpu")
        monkeypatch.setattr(host_cupy.Device, "mem_info", (200_000, 2**33))
        assert_same_bits(whole, classic(20, chains=70, device="gpu"))
    assert len({snapshot.chains for _, snapshot in tasks}) == 3


def test_a_vectorized_function_runs_on_both_cards():
    def batched(x, shift):
        assert isinstance(x, host_cupy.ndarray)
        return ((x - shift) ** 2).sum(axis=0)

    keywords = {"func": batched, "vectorized": True, "fuse": False, "chains": 64, "maxfun": 400}
    with using("cupy-host"):
        assert_same_bits(search(device="gpu", **keywords), search(device=[0, 1], **keywords))


def test_a_missing_card_is_named():
    with using("cuda-host"), pytest.raises(RuntimeError, match=r"device=\[0, 2\].*sees 2"):
        classic(device=[0, 2])


@pytest.mark.parametrize("run", [search, classic, sweep])
def test_a_cluster_gives_the_same_bits(run, client):
    assert_same_bits(run(), run(client=client))


def test_short_tasks_give_the_same_bits(client, monkeypatch):
    monkeypatch.setattr(parallel, "_LONGEST_TASK_SECONDS", 0)
    keywords = {"args": ga.Each(SHIFTS[:2]), "steps": 10}
    assert_same_bits(classic(**keywords), classic(client=client, **keywords))


def test_a_traced_objective_travels_as_its_graph(client):
    lock = threading.Lock()

    def unpicklable(x, lock):
        total = x[0]
        for _ in range(600):
            total = 0.5 * total + np.abs(x[1] - total)
        return total

    with pytest.raises(TypeError):
        pickle.dumps(lock)
    keywords = {"func": unpicklable, "args": (lock,), "steps": 5}
    assert_same_bits(classic(**keywords), classic(client=client, **keywords))
    with pytest.raises(TypeError, match="pickle"):
        classic(client=client, trace=False, **keywords)


def test_a_black_box_spreads_over_processes_and_survives_the_death_of_one(client, tmp_path):
    def fatal_once(x, shift):
        (tmp_path / str(os.getpid())).touch()
        if x[0] > 4:
            try:
                (tmp_path / "killed").touch(exist_ok=False)
            except FileExistsError:
                pass
            else:
                os._exit(1)
        return rastrigin(x, shift)

    keywords = {"trace": False, "chains": 6, "steps": 100}
    result = classic(func=fatal_once, client=client, **keywords)
    assert_same_bits(classic(**keywords), result)
    names = os.listdir(tmp_path)
    assert "killed" in names
    assert str(os.getpid()) not in names
    assert len(names) >= 3


def test_a_cluster_gets_the_points_of_a_single_chain(client, tmp_path):
    def signed(x, shift):
        (tmp_path / str(os.getpid())).touch()
        time.sleep(0.002)
        return rastrigin(x, shift)

    keywords = {"trace": False, "chains": 1, "maxfun": 150}
    assert_same_bits(search(**keywords), search(func=signed, client=client, **keywords))
    assert len(os.listdir(tmp_path)) == 2


def test_an_error_on_a_worker_reaches_the_caller(client):
    with pytest.raises(KeyError) as caught:
        classic(func=lambda x, shift: {}["absent"], trace=False, client=client)
    assert "x = [" in "".join(caught.value.__notes__)


def test_a_run_on_a_cluster_resumes_without_it(client, tmp_path):
    stopped = search(client=client, out=tmp_path / "run.h5", callback=after(1))
    assert stopped.status == Status.CALLBACK
    assert_same_bits(search(), search(out=tmp_path / "run.h5", resume=True))


def test_maxtime_ends_a_run_on_a_cluster(client):
    result = classic(10**9, client=client, maxtime=0.2)
    assert result.status == Status.MAXTIME
    assert np.isfinite(result.fun)


def test_minus_infinity_stops_a_cell_that_runs_in_pieces(monkeypatch):
    limit_batches(monkeypatch, 30_000)
    result = classic(
        2000, func=lambda x, shift: np.log(max(rastrigin(x, shift) - 0.5, 0)), chains=300
    )
    assert (result.status, result.fun) == (Status.UNBOUNDED, -np.inf)
