"""The hardware and the versions that a set of figures belongs to."""

import importlib.metadata
import platform
import re
import shlex
import subprocess
import sys
from pathlib import Path

import gpu_anneal as ga
from gpu_anneal.backends import Finding, compiler_command, usable_cores

from .options import Options
from .tables import Table

_LIBRARIES = (
    "numpy",
    "scipy",
    "numba",
    "cma",
    "coco-experiment",
    "jax",
    "evosax",
    "casadi",
    "diffrax",
)


def describe(options: Options, gpu: Finding) -> Table:
    with options.table("Machine", "Item", "Value") as table:
        table.add("Command", f"`{shlex.join(['scripts/benchmark.py', *sys.argv[1:]])}`")
        table.add("CPU", f"{_processor()}, {usable_cores()} cores")
        table.add("GPU", gpu.detail if gpu.works else "none in use")
        table.add("C compiler", _compiler())
        table.add("Python", f"{platform.python_version()} on {platform.system()}")
        table.add("gpu_anneal", ga.__version__)
        table.add("Libraries", ", ".join(map(_version, _LIBRARIES)))
        if not gpu.works:
            table.note_gap(f"Nothing ran on a GPU: {gpu.detail}. {gpu.remedy}")
        if options.quick:
            table.note("`--quick` only checks the harness: do not quote these figures.")
    return table


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    found = listing.exists() and re.search(r"model name\s*: (.*)", listing.read_text())
    return found[1] if found else platform.machine()


def _compiler() -> str:
    try:
        banner = subprocess.check_output([*compiler_command(), "--version"], text=True)
    except (OSError, subprocess.CalledProcessError):
        return "none"
    return banner.partition("\n")[0]


def _version(library: str) -> str:
    try:
        return f"{library} {importlib.metadata.version(library)}"
    except importlib.metadata.PackageNotFoundError:
        return f"no {library}"
