"""Checks of whether the GPU and the C compiler work, each made by running a tiny kernel."""

from __future__ import annotations

import importlib
import importlib.util
import os
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from types import ModuleType

from gpu_anneal import nvidia_driver

from .runtime.compiler import CompileError, compiler_command, load_library, target_description
from .speed import Card

_INSTALL_DRIVER = (
    f"Install the NVIDIA driver, version {nvidia_driver.OLDEST_DRIVER_FOR_CUDA_12} or later, "
    "and check that `nvidia-smi` lists a GPU."
)
_INSTALL_COMPILER = "Install gcc or clang (`apt install gcc`, `xcode-select --install`), or set CC."
_FREE_THE_CARD = "Wait for the programs that `nvidia-smi` lists on it, or choose another card."
_AVOID_FORK = 'Start processes with `multiprocessing.get_context("spawn")`.'
_CHECK_VISIBLE = "Check that `nvidia-smi` lists the card and CUDA_VISIBLE_DEVICES does not hide it."

# Failures that no installation mends, by the words of CuPy's and CUDA's messages.
_REMEDIES = {
    "Out of memory": _FREE_THE_CARD,
    "out of memory": _FREE_THE_CARD,
    "busy or unavailable": _FREE_THE_CARD,
    "initialization error": _AVOID_FORK,
    "cudaErrorNoDevice": _CHECK_VISIBLE,
}

# Compute capabilities whose multiprocessors have 64 units for float32. The others have 128.
_WITH_64_SINGLE_UNITS = ("60", "70", "72", "75", "80")

_LONGEST_GIST = 300
_PROBE_KERNEL = 'extern "C" __global__ void probe(int* flag) { *flag = 1; }'

# The id of the process that started CUDA. A forked child inherits it, and cannot use CUDA.
_cuda_process: int | None = None


@dataclass(frozen=True)
class Finding:
    """The outcome of a check: whether the part works, what was found, and how to fix a failure.

    `expected` marks a failure that deserves a warning, as the user has reason to count on the part.
    """

    works: bool
    detail: str
    remedy: str = ""
    expected: bool = False


def gpu_status(card: int | None = None) -> Finding:
    """Check that a kernel runs on one card, and touch no other.

    Nothing is remembered, since a full card may be free by the next call. Call this in each
    process before it uses CuPy, because it also keeps CuPy from an unwritable cache folder.

    Parameters
    ----------
    card : int, optional
        The card's number. By default, the calling thread's current card.
    """
    global _cuda_process
    try:
        cupy = _import_cupy()
    except Exception as error:  # here and below, CuPy's failures have no common class
        return _import_failure(error)
    if _cuda_process not in (None, os.getpid()):
        return Finding(False, "CUDA was started before this process was forked", _AVOID_FORK, True)

    try:
        card = cupy.cuda.runtime.getDevice() if card is None else card
        count = cupy.cuda.runtime.getDeviceCount()
    except Exception as error:
        return _cupy_failure("CuPy finds no GPU", error)
    _cuda_process = os.getpid()
    if not 0 <= card < count:
        detail = f"card {card} is not there: CuPy sees {count}, numbered from 0"
        return Finding(False, detail, _CHECK_VISIBLE, True)

    try:
        # Each thread has a current card. Switching the caller's back would start CUDA on that card.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(_run_probe_kernel, cupy, card).result()
        return Finding(True, f"{device_name(card)}, CuPy {cupy.__version__}")
    except Exception as error:
        return _cupy_failure(f"CuPy cannot run a kernel on card {card}", error)


def _run_probe_kernel(cupy: ModuleType, card: int) -> None:
    cupy.cuda.Device(card).use()
    flag = cupy.zeros(1, "int32")
    cupy.RawKernel(_PROBE_KERNEL, "probe")((1,), (1,), (flag,))
    flag.get()


def _import_cupy() -> ModuleType:
    """Import CuPy, which keeps its kernels in memory if its cache folder cannot be written."""
    installed = "cupy" in sys.modules or importlib.util.find_spec("cupy")
    folder = os.environ.get("CUPY_CACHE_DIR", os.path.expanduser("~/.cupy/kernel_cache"))
    if not installed or _can_write_in(folder):
        return importlib.import_module("cupy")
    os.environ["CUPY_CACHE_IN_MEMORY"] = "1"
    # The import fails unless the folder exists, even though nothing will be written there.
    with tempfile.TemporaryDirectory() as stand_in:
        os.environ["CUPY_CACHE_DIR"] = stand_in
        try:
            return importlib.import_module("cupy")
        finally:
            os.environ["CUPY_CACHE_DIR"] = folder


def _can_write_in(folder: str) -> bool:
    try:
        os.makedirs(folder, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as trial:
            trial.write(bytes(4096))  # a full disk still takes an empty file
    except OSError:
        return False
    return True


def _import_failure(error: Exception) -> Finding:
    if not (isinstance(error, ModuleNotFoundError) and error.name == "cupy"):
        return _cupy_failure("CuPy does not import", error)
    if shutil.which("nvidia-smi"):
        return Finding(False, "CuPy is not installed", _installation_advice(), True)
    return Finding(False, "no NVIDIA driver and no CuPy", _installation_advice())


def _cupy_failure(what: str, error: Exception) -> Finding:
    remedy = next((text for words, text in _REMEDIES.items() if words in str(error)), None)
    return Finding(False, f"{what}: {_gist(error)}", remedy or _installation_advice(), True)


@cache  # nvidia-smi can take a second
def _installation_advice() -> str:
    extra = nvidia_driver.cuda_extra()
    if extra is None:
        return f"{_INSTALL_DRIVER} `gpu-anneal doctor` then names the CuPy to install."
    return (
        f"In the gpu-anneal folder, run `pip install '.[{extra}]'`, "
        "in an environment that holds no other build of CuPy."
    )


def read_card(number: int | None) -> Card:
    """The properties of a working card, or of the current one for `None`."""
    device = importlib.import_module("cupy").cuda.Device(number)
    attributes = device.attributes
    single_units = 64 if device.compute_capability in _WITH_64_SINGLE_UNITS else 128
    double_units = single_units // attributes["SingleToDoublePrecisionPerfRatio"]
    return Card(attributes["MultiProcessorCount"], attributes["ClockRate"], double_units)


def device_name(number: int) -> str:
    cupy = importlib.import_module("cupy")
    return str(cupy.cuda.runtime.getDeviceProperties(number)["name"].decode())


def compiler_status() -> Finding:
    return _compiler_status(compiler_command())


@cache
def _compiler_status(command: tuple[str, ...]) -> Finding:
    try:
        load_library(command, "#include <math.h>\ndouble probe(double x) { return cos(x); }")
    except CompileError as error:
        return Finding(False, f"no C compiler: {_gist(error)}", _INSTALL_COMPILER, True)
    return Finding(True, shutil.which(command[0]) or command[0])


def has_wide_vectors() -> bool:
    """Whether the C compiler, which must work, can use AVX-512 on this CPU."""
    macros = target_description(compiler_command())
    return "__AVX512DQ__" in macros and "__clang__" not in macros


def _gist(error: Exception) -> str:
    return " ".join(str(error).split())[:_LONGEST_GIST]
