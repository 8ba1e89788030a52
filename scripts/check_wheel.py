#!/usr/bin/env python3
"""Build the wheel, install it outside the checkout with only its dependencies, and run the demo."""

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from environment import ROOT, pip, programs_of

DEMO_FILES = ("demo.h5", "demo-surface.png", "demo-path.png")

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    venv.create(folder / "venv", with_pip=True)
    programs = programs_of(folder / "venv")
    # Nothing of the checkout may be found in place of the installed package.
    variables = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}

    def call(*command):
        if subprocess.call(command, cwd=folder, env=variables):
            sys.exit(f"Failed: {' '.join(map(str, command))}")

    call(*pip(programs), "wheel", "--no-deps", ROOT)
    call(*pip(programs), "install", "--no-compile", *folder.glob("*.whl"))
    call(programs / "gpu-anneal", "demo")
    call(programs / "gpu-anneal", "compare", "demo.h5", "--target", "1")
    if missing := [file for file in DEMO_FILES if not (folder / file).exists()]:
        sys.exit(f"The demo did not write {', '.join(missing)}")
