"""The command line as a process of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gpu_anneal.results.reading import load
from gpu_anneal.status import Status

ROOT = Path(__file__).parents[2]

MODEL_THAT_IS_TERMINATED = """
import itertools, os, signal

calls = itertools.count()
bounds = [(-1, 1)]

def objective(x):
    if next(calls) == 2000:
        os.kill(os.getpid(), signal.SIGTERM)
    return x[0] ** 2
"""


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "gpu_anneal", "--help"]
    outcome = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert "doctor" in outcome.stdout
    imported = {line.split("|")[-1].strip() for line in outcome.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numpy", "scipy", "h5py", "matplotlib", "rich"}


def test_a_plain_run_imports_neither_h5py_nor_matplotlib():
    script = (
        "import sys, gpu_anneal as ga\n"
        "ga.minimize(lambda x: x @ x, [(0, 1)], method='classic', chains=8, fuse=False).minima()\n"
        "print(*sys.modules)"
    )
    imported = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert "scipy" in imported
    assert not {"h5py", "matplotlib"} & set(imported)


@pytest.mark.skipif(os.name != "posix", reason="Windows has no such signals")
def test_sigterm_saves_and_exits_130(tmp_path):
    model, out = tmp_path / "model.py", tmp_path / "run.h5"
    model.write_text(MODEL_THAT_IS_TERMINATED)
    options = ["--method", "classic", "--chains", "64", "--no-trace", "--no-fuse", "--json"]
    command = [sys.executable, "-m", "gpu_anneal", "run", model, *options, "-o", out]
    outcome = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=60)
    assert outcome.returncode == 130, outcome.stderr
    assert load(out).status == Status.INTERRUPTED
    assert json.loads(outcome.stdout)["fun"] == load(out).fun
    assert sorted(os.listdir(tmp_path)) == ["model.py", "run.h5"]
