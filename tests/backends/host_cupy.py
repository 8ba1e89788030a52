"""Stands in for CuPy where there is no GPU, so that the `cuda` and `cupy` backends run as they are.

Its arrays refuse to mix with NumPy's, as CuPy's do. Its kernels are the real CUDA source: NVRTC
must accept it, and then it is built for the host behind `host_cuda.h`.
"""

import contextlib
import ctypes
import re
import subprocess
import tempfile
import types
from functools import cache
from pathlib import Path

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

__version__ = "host"
_HEADER = Path(__file__).with_name("host_cuda.h")


class ndarray(NDArrayOperatorsMixin):
    def __init__(self, array):
        self.array = array

    def get(self):
        return self.array.copy()

    def __array__(self, *args, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __array_ufunc__(self, ufunc, method, *operands, **options):
        return _on_device(getattr(ufunc, method))(*operands, **options)

    def __array_function__(self, function, kinds, operands, options):
        return _on_device(function)(*operands, **options)

    def __getattr__(self, name):
        found = getattr(vars(self)["array"], name)
        if name in ("tolist", "item"):
            return found
        if name.startswith("__") or name == "ctypes":
            raise AttributeError(name)
        return _on_device(found) if callable(found) else _wrapped(found)

    def __getitem__(self, key):
        return _wrapped(self.array[_unwrapped(key, strict=False)])

    def __setitem__(self, key, value):
        self.array[_unwrapped(key, strict=False)] = _unwrapped(value)

    def __len__(self):
        return len(self.array)

    def __bool__(self):
        return bool(self.array)

    def __float__(self):
        return float(self.array)


def _wrapped(value):
    return ndarray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def _unwrapped(value, strict=True):
    if isinstance(value, list | tuple):
        return type(value)(_unwrapped(item, strict) for item in value)
    if strict and isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    return value.array if isinstance(value, ndarray) else value


def _on_device(function):
    def call(*operands, **options):
        named = {name: _unwrapped(value) for name, value in options.items()}
        return _wrapped(function(*_unwrapped(operands), **named))

    return call


def asarray(values, dtype=None, order=None):
    copy = None if isinstance(values, ndarray) else True
    return ndarray(np.array(_unwrapped(values, strict=False), dtype, order=order, copy=copy))


def empty(shape, dtype=float):
    return ndarray(np.full(shape, 12345, dtype))


def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)
    return _on_device(getattr(np, name))


def get_default_memory_pool():
    return types.SimpleNamespace(free_bytes=lambda: 0)


class Device(contextlib.nullcontext):
    mem_info = (2**32, 2**33)

    def __init__(self, number=None):
        super().__init__()
        self.id = number or 0

    def use(self):
        pass


cuda = types.SimpleNamespace(
    Device=Device,
    get_current_stream=lambda: types.SimpleNamespace(synchronize=lambda: None),
    runtime=types.SimpleNamespace(
        getDevice=lambda: 0,
        getDeviceCount=lambda: 2,
        getDeviceProperties=lambda number: {"name": b"Host"},
    ),
)


@cache
def nvrtc_report(source, options=(), architecture="sm_75"):
    """Compile for a card, and return what the assembler says of registers and memory."""
    from cuda.bindings import nvrtc

    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    flags = [*options, "-ftz=true", f"-arch={architecture}", "--ptxas-options=-v"]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [flag.encode() for flag in flags])
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(program)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
    units = ("registers", "bytes spill stores", "bytes stack frame", "bytes smem")
    found = {unit: re.findall(rf"(\d+) {unit}", log.decode()) for unit in units}
    return {unit: max(map(int, numbers), default=0) for unit, numbers in found.items()}


@cache
def _built(source, name):
    entry = f"""
        extern "C" int launch(int grid, int threads, void** given, const int* sizes, int count) {{
          return launch_kernel({name}, grid, threads, given, sizes, count);
        }}"""
    flags = "-O1 -march=native -ffp-contract=off -fno-strict-aliasing -U_FORTIFY_SOURCE"
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/kernel.so"
        command = ["g++", *flags.split(), "-shared", "-fPIC", "-include", _HEADER, "-o", library]
        subprocess.run([*command, "-x", "c++", "-"], input=source + entry, text=True, check=True)
        return ctypes.CDLL(library)


class RawKernel:
    def __init__(self, code, name, options=()):
        self.code, self.name, self.options = code, name, options

    def compile(self):
        nvrtc_report(self.code, self.options)
        return _built(self.code, self.name)

    def __call__(self, grid, block, arguments):
        cells = [_as_argument(argument) for argument in arguments]
        addresses = (ctypes.c_void_p * len(cells))(*(cell.ctypes.data for cell in cells))
        sizes = (ctypes.c_int * len(cells))(*(cell.itemsize for cell in cells))
        mismatch = self.compile().launch(grid[0], block[0], addresses, sizes, len(cells))
        assert not mismatch, "the arguments do not match the kernel's parameters"


def _as_argument(argument):
    if isinstance(argument, ndarray):
        assert argument.array.flags.c_contiguous
        return np.array(argument.array.ctypes.data, np.uintp)
    assert isinstance(argument, np.generic)
    return np.array(argument)
