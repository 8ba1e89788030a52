"""A stand-in for CuPy with two cards, on which the `cuda` and `cupy` backends run without a GPU.

It refuses what CuPy refuses, as `test_host_cupy.py` checks. Its kernels are the real CUDA source:
NVRTC must accept it, and then it is built for the host behind `host_cuda.h`.

Within `tests.support.using`, a test can break a card, or see whether one was used:

    host_cupy.cards[0].full = True
    host_cupy.cards[0].launches_left = 3  # the fourth launch of a search's kernels fails
    assert not host_cupy.cards[1].used
"""

import atexit
import ctypes
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import threading
import types
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

__version__ = "host"
_HEADER = Path(__file__).with_name("host_cuda.h")
_FLAGS = ["-O1", "-march=native", "-ffp-contract=off", "-fno-strict-aliasing", "-fPIC"]
_MOST_THREADS = 1024
_SEQUENCES = (list, tuple)

_NOT_IN_CUPY = {"block", "errstate", "geomspace", "insert", "nanquantile", "seterr", "spacing"}
_NOT_IN_CUPY |= {"ctypes", "frompyfunc", "longdouble", "matvec", "ndenumerate", "unstack", "vecdot"}
# These work on an array of another card, and leave their result on the current one.
_COPIES = {"copy", "zeros_like", "ones_like", "empty_like", "full_like"}


class OutOfMemoryError(MemoryError):
    pass


class CUDARuntimeError(RuntimeError):
    pass


class CUDADriverError(RuntimeError):
    pass


@dataclass
class Card:
    full: bool = False
    # Of kernels other than the probe. As with CUDA, the card stays broken after a failure.
    launches_left: float = np.inf
    broken: bool = False
    used: bool = False


cards = [Card(), Card()]
_thread = threading.local()


def reset():
    cards[:] = Card(), Card()
    _thread.card = 0


def _current():
    return getattr(_thread, "card", 0)


def _working_card(number):
    if not 0 <= number < len(cards):
        raise CUDARuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
    if cards[number].broken:
        raise CUDARuntimeError("cudaErrorLaunchFailure: unspecified launch failure")
    cards[number].used = True
    return cards[number]


class Device:
    # Those of an RTX 3060.
    compute_capability = "86"
    attributes = types.MappingProxyType(
        {"MultiProcessorCount": 28, "ClockRate": 1_777_000, "SingleToDoublePrecisionPerfRatio": 64}
    )

    def __init__(self, number=None):
        self.id = _current() if number is None else number
        self._outer = []

    @property
    def mem_info(self):
        return 0 if _working_card(self.id).full else 2**32, 2**33

    def use(self):
        if not 0 <= self.id < len(cards):
            raise CUDARuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
        _thread.card = self.id
        cards[self.id].used = True

    def __enter__(self):
        outer = _current()
        self.use()
        self._outer.append(outer)
        return self

    def __exit__(self, *error):
        # Like CUDA, this starts a context on the card that it goes back to.
        Device(self._outer.pop()).use()


class ndarray(NDArrayOperatorsMixin):
    """An array on a card. Without `card`, it is newly allocated on the current one."""

    def __init__(self, array, card=None):
        if array.dtype.kind not in "biufc" or array.dtype in (np.longdouble, np.clongdouble):
            raise ValueError(f"Unsupported dtype {array.dtype}")
        if card is None and _working_card(_current()).full:
            raise OutOfMemoryError(f"Out of memory allocating {array.nbytes:,} bytes")
        self.array = array
        self.device = Device(card)

    def get(self):
        _working_card(self.device.id)
        return self.array.copy()

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def tobytes(self):
        return self.get().tobytes()

    def __array__(self, *args, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __array_ufunc__(self, ufunc, method, *operands, **options):
        if method == "reduce" and ufunc not in (np.add, np.multiply):
            raise NotImplementedError(f"`cupy_{ufunc.__name__}.reduce` is not supported yet")
        if any(isinstance(operand, _SEQUENCES) for operand in operands) and method == "__call__":
            raise TypeError("Unsupported type <class 'list'>")
        return _call(getattr(ufunc, method), method, *operands, **options)

    def __array_function__(self, function, kinds, operands, options):
        if function.__name__ in _NOT_IN_CUPY:
            return NotImplemented
        return _call(function, function.__name__, *operands, **options)

    def __getattr__(self, name):
        if name.startswith("__") or name in _NOT_IN_CUPY:
            raise AttributeError(name)
        found = getattr(vars(self)["array"], name)
        if callable(found):
            return partial(_call, getattr(np.ndarray, name), name, self)
        return ndarray(found, self.device.id) if isinstance(found, np.ndarray) else found

    def __getitem__(self, key):
        parts = key if isinstance(key, tuple) else (key,)
        if any(isinstance(part, ndarray | np.ndarray | list) for part in parts):
            _require_current([self, *parts])
            return ndarray(np.asarray(self.array[_unwrapped(key)]))
        return ndarray(np.asarray(self.array[key]), self.device.id)

    def __setitem__(self, key, value):
        if isinstance(value, list | np.ndarray) and np.ndim(value):
            raise ValueError("non-scalar numpy.ndarray cannot be used for fill")
        _require_current([self, key, value])
        self.array[_unwrapped(key)] = _unwrapped(value)

    def __len__(self):
        return len(self.array)

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())


def _leaves(values):
    found = []
    for value in values:
        if isinstance(value, _SEQUENCES):
            found += _leaves(value)
        else:
            found.append(value)
    return found


def _unwrapped(value):
    if isinstance(value, ndarray):
        return value.array
    return type(value)(map(_unwrapped, value)) if isinstance(value, _SEQUENCES) else value


def _require_current(values):
    current = _current()
    _working_card(current)
    for value in _leaves(values):
        if isinstance(value, ndarray) and value.device.id != current:
            raise ValueError(
                f"The device where the array resides ({value.device.id}) is different from the "
                f"current device ({current})"
            )


def _call(function, name, *operands, **options):
    """Run a NumPy function as CuPy runs its namesake."""
    given = _leaves([*operands, *options.values()])
    if any(isinstance(value, np.ndarray) for value in given):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if name == "where" and any(isinstance(operand, list) for operand in operands):
        raise TypeError("Unsupported type <class 'list'>")
    if unknown := options.keys() & {"where", "initial"}:
        raise TypeError(f"Wrong arguments {unknown}")
    with np.errstate(all="ignore"):
        named = {keyword: _unwrapped(value) for keyword, value in options.items()}
        result = function(*_unwrapped(operands), **named)
    first = operands[0] if operands else None
    if isinstance(first, ndarray) and _is_view(result, first.array) and "out" not in options:
        return ndarray(result, first.device.id)
    if name not in _COPIES:
        _require_current(given)
    return _wrapped(result)


def _is_view(result, array):
    return isinstance(result, np.ndarray) and np.may_share_memory(result, array)


def _wrapped(value):
    if isinstance(value, tuple):
        return tuple(map(_wrapped, value))
    return ndarray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def array(values, dtype=None, order=None):
    return ndarray(np.array(_unwrapped(values), dtype, order=order))


def asarray(values, dtype=None, order=None):
    if isinstance(values, ndarray) and values.device.id == _current():
        return _call(np.asarray, "asarray", values, dtype, order=order)
    return array(values, dtype, order)


def asnumpy(values):
    return values.get() if isinstance(values, ndarray) else np.asarray(values)


def empty(shape, dtype=float):
    return ndarray(np.full(shape, 12345).astype(dtype))


def __getattr__(name):
    if name.startswith("__") or name in _NOT_IN_CUPY:
        raise AttributeError(f"module 'cupy' has no attribute {name!r}")
    found = getattr(np, name)
    return partial(_call, found, name) if callable(found) and not isinstance(found, type) else found


def get_default_memory_pool():
    return types.SimpleNamespace(free_bytes=lambda: 0)


def _synchronize():
    _working_card(_current())


cuda = types.SimpleNamespace(
    Device=Device,
    get_current_stream=lambda: types.SimpleNamespace(synchronize=_synchronize),
    driver=types.SimpleNamespace(CUDADriverError=CUDADriverError),
    memory=types.SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
    runtime=types.SimpleNamespace(
        CUDARuntimeError=CUDARuntimeError,
        getDevice=_current,
        getDeviceCount=lambda: len(cards),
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


def _compile(*options, source=None):
    compiler = shlex.split(os.environ.get("CXX", "g++"))
    subprocess.run([*compiler, *_FLAGS, *options], input=source, text=True, check=True)


@cache
def _precompiled_header():
    """A precompiled copy of `host_cuda.h`, which takes longer to compile than most kernels."""
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    copy = shutil.copy(_HEADER, folder.name)
    _compile("-o", f"{copy}.gch", "-x", "c++-header", copy)
    return copy


@cache
def _built(source, name):
    entry = f"""
        extern "C" int launch(int grid, int threads, void** given, const int* sizes, int count) {{
          return launch_kernel({name}, grid, threads, given, sizes, count);
        }}"""
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/kernel.so"
        options = ["-shared", "-include", _precompiled_header(), "-o", library]
        _compile(*options, "-x", "c++", "-", source=source + entry)
        return ctypes.CDLL(library)


class RawKernel:
    def __init__(self, code, name, options=()):
        self.code, self.name, self.options = code, name, options

    def compile(self):
        nvrtc_report(self.code, self.options)
        return _built(self.code, self.name)

    def __call__(self, grid, block, arguments):
        _require_current(arguments)
        if not (grid[0] > 0 and 0 < block[0] <= _MOST_THREADS):
            raise CUDADriverError("CUDA_ERROR_INVALID_VALUE: invalid argument")
        card = cards[_current()]
        if self.name != "probe":
            card.launches_left -= 1
        if card.launches_left < 0:
            card.broken = True
            raise CUDADriverError("CUDA_ERROR_LAUNCH_FAILED: unspecified launch failure")
        cells = [_as_argument(argument) for argument in arguments]
        addresses = (ctypes.c_void_p * len(cells))(*(cell.ctypes.data for cell in cells))
        sizes = (ctypes.c_int * len(cells))(*(cell.itemsize for cell in cells))
        mismatch = self.compile().launch(grid[0], block[0], addresses, sizes, len(cells))
        assert not mismatch, "the arguments do not match the kernel's parameters"


def _as_argument(argument):
    if isinstance(argument, ndarray):
        assert argument.array.flags.c_contiguous
        return np.array(argument.array.ctypes.data, np.uintp)
    if not isinstance(argument, np.generic):
        raise TypeError(f"Unsupported type {type(argument)}")
    return np.array(argument)
