"""Workers change where a black box is called, and nothing else."""

import importlib
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
import psutil
import pytest

import gpu_anneal as ga
from gpu_anneal import Status
from tests.runs import SHIFTS, assert_same_bits, search


def black_box(**keywords):
    """A short run of a lambda, which only a pickler of closures can send."""
    func = lambda x, shift: ((x - shift) ** 2 - np.cos(6 * x)).sum()  # noqa: E731
    return search(**{"func": func, "trace": False, "chains": 3, "maxfun": 700, **keywords})


def live_workers():
    children = psutil.Process().children(recursive=True)
    living = [child for child in children if child.status() != psutil.STATUS_ZOMBIE]
    return [child for child in living if "popen_loky" in " ".join(child.cmdline())]


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture(autouse=True)
def no_worker_is_left():
    yield
    assert not live_workers()


@pytest.mark.parametrize(
    "run",
    [
        black_box,
        partial(black_box, args=ga.Each(SHIFTS[:3])),
        partial(black_box, constraints={"type": "ineq", "fun": lambda x: [x[0] - 1, 4 - x[1]]}),
    ],
    ids=["plain", "sweep", "constraints"],
)
def test_processes_give_the_same_bits(run):
    assert_same_bits(run(), run(workers=2))


def test_even_one_chain_is_spread_and_nothing_runs_here(tmp_path):
    def signed(x, shift):
        (tmp_path / str(os.getpid())).touch()
        return x @ x

    black_box(func=signed, chains=1, workers=2)
    assert len(set(os.listdir(tmp_path)) - {str(os.getpid())}) == len(os.listdir(tmp_path)) == 2


def test_any_map_gives_the_same_bits():
    alone, spawn = black_box(), multiprocessing.get_context("spawn")
    with ThreadPoolExecutor(2) as threads, ProcessPoolExecutor(1, spawn) as processes:
        for workers in (
            threads.map,
            lambda f, items: list(processes.map(f, items)),
            lambda f, items: map(f, reversed(items)),
        ):
            assert_same_bits(alone, black_box(workers=workers))


MODULE = """
import threading
class NoMesh(Exception): pass
level, lock = 0, threading.Lock()
def plain(x, shift): return level
def locked(x, shift):
    with lock: return 5
def failing(x, shift): raise NoMesh
"""


@pytest.fixture
def module(tmp_path, monkeypatch):
    (tmp_path / "simulator.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("simulator")
    del sys.modules["simulator"]


def test_workers_see_a_module_as_the_script_has_left_it(module):
    module.level = 3
    assert black_box(func=module.plain, maxfun=9, workers=2).fun == 3
    with pytest.raises(module.NoMesh):
        black_box(func=module.failing, workers=2)


def test_a_module_that_cannot_be_copied_is_imported(module):
    assert black_box(func=module.locked, maxfun=9, workers=2).fun == 5


def test_a_map_needs_no_pickling_unless_it_pickles():
    black_box(func=lambda x, lock: x @ x, args=(threading.Lock(),), workers=map)


def test_a_traced_objective_starts_no_process():
    assert search(workers=2, callback=lambda _: bool(live_workers())).status != Status.CALLBACK


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"workers": 0}, ValueError, "-1 for one on each core"),
        ({"workers": 2.5}, TypeError, "pool.map"),
        ({"workers": 2, "vectorized": True}, ValueError, "pick one"),
        ({"workers": lambda f, items: None}, TypeError, "as map does"),
        ({"workers": 2, "args": (threading.Lock(),)}, TypeError, "must be picklable"),
    ],
)
def test_misuse_is_explained(keywords, error, words):
    with pytest.raises(error, match=words):
        black_box(**keywords)


def test_an_error_arrives_with_its_point_and_the_result_so_far():
    calls = iter(range(50))
    with pytest.raises(KeyError, match=r"x = \[") as caught:
        black_box(func=lambda x, _: x @ x if next(calls, None) is not None else {}[1], workers=2)
    assert caught.value.result.nfev >= 50


def test_an_error_that_cannot_be_pickled_arrives_as_text():
    class SolverError(Exception):
        def __init__(self, code, detail):
            super().__init__(f"code {code}, {detail}")

    def failing(x, shift):
        raise SolverError(3, "no mesh")

    with pytest.raises(RuntimeError, match="SolverError: code 3, no mesh"):
        black_box(func=failing, workers=2)


def test_the_death_of_a_worker_changes_nothing(tmp_path):
    def fatal_once(x, shift):
        if x[0] > 4 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return x @ x

    with pytest.warns(UserWarning, match="A worker died"):
        spread = black_box(func=fatal_once, workers=2)
    assert_same_bits(black_box(func=fatal_once), spread)


@pytest.mark.filterwarnings("ignore:A worker died")
def test_a_point_that_kills_every_worker_is_named():
    with pytest.raises(RuntimeError, match=r"died while evaluating x = \[1.0, 2.0\]"):
        black_box(func=lambda x, _: os._exit(1) if x[0] == 1 else x @ x, x0=[1, 2], workers=2)


UNGUARDED_SCRIPT = """
import os, pathlib, time
import gpu_anneal as ga

def stuck_later(x):
    if x[0] != 1:
        pathlib.Path(f"{os.getpid()}.pid").touch()
        time.sleep(600)
    return 7.0

try:
    ga.minimize(stuck_later, [(0, 2)], x0=[1], chains=3, trace=False, workers=2)
except KeyboardInterrupt as interrupt:
    print(interrupt.result.fun, interrupt.result.nfev)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
@pytest.mark.parametrize("is_killed", [False, True], ids=["Ctrl-C", "kill -9"])
def test_busy_workers_end_with_their_script(is_killed, tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    as_in_a_terminal = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    command = [sys.executable, "script.py"]
    with subprocess.Popen(
        command, cwd=tmp_path, start_new_session=True, preexec_fn=as_in_a_terminal, **pipes
    ) as script:
        wait_for(lambda: len(list(tmp_path.glob("*.pid"))) == 2)
        if is_killed:
            script.kill()
        else:
            os.killpg(script.pid, signal.SIGINT)
        # The pipes close only when the workers, which share them, have ended.
        printed = script.communicate(timeout=60)
    assert is_killed or printed == ("7.0 1\n", "")
