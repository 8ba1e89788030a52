"""Compiled kernels under the address and undefined-behaviour sanitisers."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import using

FLAGS = [
    "-fsanitize=address,undefined,float-cast-overflow",
    "-fno-sanitize-recover=all",
    "-DCHECK_INDICES",
    # The lanes' coroutines switch stacks. `undefined` still checks the bounds of local arrays.
    "--param=asan-stack=0",
    # These make compiling several times faster.
    "--param=asan-instrumentation-with-call-threshold=0",
    "-fno-sanitize=null,pointer-overflow",
    "-O0",
]


def with_flags(compiler):
    """A command that puts `FLAGS` last, where they override the caller's."""
    return shlex.join(["sh", "-c", f'{compiler} "$@" {shlex.join(FLAGS)}', compiler])


@pytest.fixture
def sanitized(tmp_path):
    """A function that runs `sanitized_runs.py` in a process whose kernels are sanitised."""
    with using("cuda-host"):
        libraries = [
            subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
            for name in ("libasan.so", "libstdc++.so")
        ]
    if not os.path.isabs(libraries[0]):
        pytest.skip("needs gcc's sanitisers")
    environment = os.environ | {
        "CC": with_flags("gcc"),
        "CXX": with_flags("g++"),
        "LD_PRELOAD": " ".join(libraries),
        "ASAN_OPTIONS": "detect_leaks=0:handle_sigill=1:handle_sigtrap=1",
        "XDG_CACHE_HOME": str(tmp_path),
    }
    return lambda *arguments: subprocess.run(
        [sys.executable, "-m", "tests.backends.sanitized_runs", *arguments],
        env=environment,
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("backend", ["native", "cuda-host"])
def test_searches_have_no_undefined_behaviour(sanitized, backend):
    done = sanitized("searches", backend)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("backend", ["native", "cuda-host"])
def test_an_overrun_into_the_next_array_is_caught(sanitized, backend):
    done = sanitized("overrun", backend)
    assert done.stdout == "read 199.0\n"
    assert "AddressSanitizer" in done.stderr
