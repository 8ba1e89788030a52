"""The choice of CuPy build that `scripts/run` and `scripts/test` make."""

import os
import runpy
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "environment.py"


@pytest.mark.skipif(os.name != "posix", reason="the stand-in nvidia-smi is a shell script")
@pytest.mark.parametrize(
    ("nvidia_smi", "extras"),
    [
        ("echo 580.65.06; echo 580.65.06", ["cuda13"]),
        ("echo 550.54.15", ["cuda12"]),
        ("echo 470.256.02", []),
        ("echo No devices were found; exit 6", []),
        (None, []),
    ],
)
def test_extra_suits_the_driver(tmp_path, monkeypatch, nvidia_smi, extras):
    if nvidia_smi:
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{nvidia_smi}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert runpy.run_path(str(SCRIPT))["cupy_extras"]() == extras
