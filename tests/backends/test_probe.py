"""The check of the GPU, against a CuPy whose cards, cache and driver can be made to fail."""

import multiprocessing
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from gpu_anneal.backends import gpu_status, probe

ROOT = Path(__file__).parents[2]

# As in CuPy 14, the import creates the cache folder, and compiling writes to it.
TWO_CARD_CUPY = """
import os, pathlib, threading, types

__version__ = "mock"
full, touched, thread = set(), set(), threading.local()
cache = pathlib.Path(os.environ["CUPY_CACHE_DIR"])
cache.mkdir(parents=True, exist_ok=True)

def current():
    return getattr(thread, "card", 0)

class Device:
    def __init__(self, card):
        self.card = card
    def use(self):
        thread.card = self.card
        touched.add(self.card)

def zeros(*_):
    touched.add(current())
    if current() in full:
        raise MemoryError("Out of memory allocating 512 bytes")
    return types.SimpleNamespace(get=lambda: 1)

def RawKernel(*_):
    if os.environ["CUPY_CACHE_IN_MEMORY"] != "1":
        (cache / "kernel").touch()
    return lambda *_: None

runtime = types.SimpleNamespace(
    getDevice=current, getDeviceCount=lambda: 2, getDeviceProperties=lambda k: {"name": b"#%d" % k}
)
cuda = types.SimpleNamespace(Device=Device, runtime=runtime)
"""


@pytest.fixture
def mock_cupy(tmp_path, monkeypatch):
    """Make `import cupy` find the mock, and return a function that does that import."""
    (tmp_path / "cupy.py").write_text(TWO_CARD_CUPY)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("CUPY_CACHE_IN_MEMORY", "0")
    monkeypatch.setattr(probe, "_cuda_process", None)
    monkeypatch.setitem(sys.modules, "cupy", None)  # so that the entry is restored afterwards
    del sys.modules["cupy"]
    return lambda: __import__("cupy")


def test_one_card_is_checked_without_touching_the_other(mock_cupy):
    cupy = mock_cupy()
    cupy.full.add(0)
    assert gpu_status(1) == probe.Finding(True, "#1, CuPy mock")
    assert (cupy.touched, cupy.current()) == ({1}, 0)


def test_the_default_is_the_callers_current_card(mock_cupy):
    mock_cupy().Device(1).use()
    assert gpu_status().detail.startswith("#1")


@pytest.mark.parametrize("card", [2, -1])
def test_a_card_that_is_not_there(mock_cupy, card):
    status = gpu_status(card)
    assert not status.works
    assert "CuPy sees 2, numbered from 0" in status.detail


def test_a_full_card_works_once_it_is_free(mock_cupy):
    mock_cupy().full.add(0)
    status = gpu_status()
    assert not status.works
    assert "choose another card" in status.remedy
    mock_cupy().full.clear()
    assert gpu_status().works


@pytest.mark.parametrize("imported_before", [False, True])
def test_unwritable_cache_folder(mock_cupy, tmp_path, imported_before):
    if imported_before:
        mock_cupy().cache.rmdir()
    (tmp_path / "cache").touch()
    assert gpu_status().works
    assert os.environ["CUPY_CACHE_DIR"] == str(tmp_path / "cache")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_does_not_count_on_its_parents_gpu(mock_cupy):
    assert gpu_status().works
    with multiprocessing.get_context("fork").Pool(1) as pool:
        status = pool.apply(gpu_status)
    assert not status.works
    assert "spawn" in status.remedy


@pytest.mark.gpu
def test_a_card_runs_without_a_cache_folder_and_its_fork_uses_the_cpu(tmp_path):
    if not gpu_status().works:
        pytest.skip("needs a GPU")
    (tmp_path / "file").touch()
    script = f"""
        import multiprocessing, os
        os.environ["CUPY_CACHE_DIR"] = {str(tmp_path / "file" / "cache")!r}
        import gpu_anneal as ga
        from gpu_anneal.engine import devices

        devices.GPU_START_SECONDS = -1e9

        def run(device):
            settings = dict(method=ga.Classic(steps=5), chains=32, device=device)
            print(ga.minimize(lambda x: x @ x, [(-1, 1)], **settings).backend, flush=True)

        run("gpu")
        multiprocessing.get_context("fork").Process(target=run, args=["auto"]).start()
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    parent, child = subprocess.check_output(command, cwd=ROOT, text=True).split()
    assert parent in ("cuda", "cupy")
    assert child in ("native", "numpy")
