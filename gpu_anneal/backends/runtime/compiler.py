"""The C compiler: from source to a loaded shared library, with a cache on disk."""

from __future__ import annotations

import ctypes
import hashlib
import os
import shlex
import subprocess
import tempfile
import warnings
from functools import cache, lru_cache
from pathlib import Path

_FLAGS = (
    "-march=native",
    "-ffp-contract=off",  # the renderer decides what is fused, so that results are repeatable
    "-fno-math-errno",  # lets sqrt be one instruction
    "-fno-tree-vectorize",  # the source is vectorised already
    "-fPIC",
    "-shared",
)


# Long source is mostly straight-line arithmetic, on which -O2 spends twice the time in vain.
_FEWEST_LINES_FOR_LEVEL_ONE = 2000
_LONGEST_MESSAGE = 2000


class CompileError(RuntimeError):
    """The C compiler is missing, or it failed."""


def compiler_command() -> tuple[str, ...]:
    """The command that runs the C compiler: `$CC`, or `cc`."""
    return tuple(shlex.split(os.environ.get("CC") or "cc"))


def _compile(command: tuple[str, ...], source: str, *options: str) -> str:
    try:
        done = subprocess.run(
            [*command, *_FLAGS, "-x", "c", "-", *options],
            input=source,
            capture_output=True,
            text=True,
        )
    except OSError as error:
        raise CompileError(f"`{shlex.join(command)}` does not run: {error.strerror}") from None
    if done.returncode:
        raise CompileError(
            f"`{shlex.join(command)}` failed: {done.stderr.strip()[:_LONGEST_MESSAGE]}"
        )
    return done.stdout


@cache
def target_description(command: tuple[str, ...]) -> str:
    """The compiler's version and this CPU's features, as several machines may share a cache."""
    return _compile(command, "", "-E", "-dM")


def _optimization(command: tuple[str, ...], source: str) -> list[str]:
    """The flags that say how hard the compiler works on a source."""
    if source.count("\n") < _FEWEST_LINES_FOR_LEVEL_ONE:
        return ["-O2"]
    if "__clang__" in target_description(command):
        return ["-O1"]
    # To allocate registers loop by loop takes gcc a quarter of its time, and gains nothing here.
    return ["-O1", "-fira-region=one"]


@lru_cache(maxsize=256)
def load_library(command: tuple[str, ...], source: str) -> ctypes.CDLL:
    """The shared library for a source, from the cache or newly compiled."""
    flags = _optimization(command, source)
    key = _digest("\n".join([target_description(command), *flags, *_FLAGS, source]).encode())
    folder = _cache_folder() / key
    # A file is named after its contents, since loading a damaged one can crash the process.
    for path in folder.glob("*.so") if os.access(folder, os.R_OK | os.X_OK) else ():
        try:
            if path.stem == _digest(path.read_bytes()):
                return ctypes.CDLL(str(path))
        except OSError:
            continue
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        built = Path(temporary, f"{key}.so")
        _compile(command, source, *flags, "-o", str(built), "-lm")
        _save_in_cache(built.read_bytes(), folder)
        try:
            return ctypes.CDLL(str(built))
        except OSError as error:
            raise CompileError(f"the compiled kernel does not load: {error}") from None


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "gpu-anneal")


def _save_in_cache(library: bytes, folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as partial:
            partial.write(library)
        os.replace(partial.name, folder / f"{_digest(library)}.so")
    except OSError:
        _warn_of_cache(folder.parent)


@cache
def _warn_of_cache(folder: Path) -> None:
    warnings.warn(
        f"Cannot write to {folder}, so each process compiles its kernels again, which is slower. "
        "Set XDG_CACHE_HOME to a writable folder.",
        stacklevel=2,
    )


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
