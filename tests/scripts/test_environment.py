"""What the scripts install, and `doctor` advises, for each driver and card."""

import os
import runpy
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import pytest

from gpu_anneal.backends import gpu_status, probe

ROOT = Path(__file__).parents[2]
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the mock nvidia-smi is a shell script")


@pytest.fixture
def install_driver(tmp_path, monkeypatch):
    """Return a function that puts an nvidia-smi on an otherwise empty PATH."""
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(driver, capabilities="8.6"):
        (tmp_path / "nvidia-smi").write_text(
            f"#!/bin/sh\nfor card in {capabilities}; do\n"
            f'case "$1" in *driver_version) echo {driver};; *compute_cap) echo $card;; esac\ndone\n'
        )
        (tmp_path / "nvidia-smi").chmod(0o755)

    return install


@pytest.fixture
def run_script(tmp_path, monkeypatch):
    """Return a function that runs a script with pip mocked, and gives the extras it installed."""
    monkeypatch.syspath_prepend(ROOT / "scripts")
    monkeypatch.setattr("environment.ROOT", tmp_path)
    (tmp_path / "pyproject.toml").touch()
    monkeypatch.setattr(venv, "create", lambda folder, **_: folder.mkdir())
    monkeypatch.setattr(os, "execv", lambda *_: None)

    def run(name, broken=None):
        installed = set()

        def call(command, **_):
            if "pip" in command:
                extras = str(command[-1]).partition("[")[2].rstrip("]").split(",")
                if broken in extras:
                    return 1
                installed.update(filter(None, extras))
            return 0

        monkeypatch.setattr(subprocess, "call", call)
        try:
            runpy.run_path(str(ROOT / "scripts" / name))
        except SystemExit as end:
            if end.code:
                raise
        return installed

    return run


@pytest.mark.parametrize(
    ("driver", "capabilities", "extras"),
    [
        ("580.65.06", "8.6 12.0", {"cuda13"}),
        ("580.65.06", "7.5", {"cuda13"}),
        ("580.65.06", "7.0", {"cuda12"}),
        ("580.65.06", "9.0 6.1", {"cuda12"}),
        ("550.54.15", "9.0", {"cuda12"}),
        ("470.256.02", "7.0", set()),
        ("No devices were found", "none", set()),
        (None, None, set()),
    ],
)
def test_cupy_suits_the_driver_and_the_oldest_card(
    install_driver, run_script, driver, capabilities, extras
):
    if driver:
        install_driver(driver, capabilities)
    assert run_script("run") == extras


def test_the_advice_for_a_v100_is_cuda_12(install_driver, monkeypatch):
    install_driver("580.65.06", "7.0")
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(probe, "_installation_advice", probe._installation_advice.__wrapped__)
    assert "pip install '.[cuda12]'" in gpu_status().remedy


@pytest.mark.parametrize(("driver", "own_nvrtc"), [("550.54.15", False), (None, True)])
def test_the_tests_bring_an_nvrtc_only_where_cupy_does_not(
    install_driver, run_script, driver, own_nvrtc
):
    if driver:
        install_driver(driver)
    requirements = " ".join(line for extra in run_script("test") for line in EXTRAS[extra])
    assert ("nvrtc" in requirements, "cuda-bindings" in requirements) == (own_nvrtc, own_nvrtc)


def test_the_benchmark_installs_the_peers_that_it_can(install_driver, run_script, capsys):
    install_driver("550.54.15")
    installed = run_script("benchmark.py", broken="benchmark")
    assert installed == {"cuda12", "cluster", "benchmark-cuda12"} < set(EXTRAS)
    assert "without `benchmark`" in capsys.readouterr().err


def test_gpu_tests_fail_on_a_card_that_is_unusable(install_driver, monkeypatch):
    install_driver("580.65.06")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    tests = next(ROOT.glob("tests/**/test_probe.py"))
    command = [sys.executable, "-m", "pytest", "-m", "gpu", "-p", "no:cacheprovider", tests]
    outcome = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert outcome.returncode == pytest.ExitCode.TESTS_FAILED
    assert "The GPU is unusable" in outcome.stdout
