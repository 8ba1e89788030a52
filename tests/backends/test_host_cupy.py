"""The stand-in for CuPy refuses what CuPy refuses. On a GPU, the same tests run on CuPy itself."""

import importlib
import operator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gpu_anneal.backends import gpu_status
from tests.backends import host_cupy
from tests.support import using

SOURCE = 'extern "C" __global__ void run(double* x) { x[0] = 1; }'


@pytest.fixture(params=["cupy-host", pytest.param("cupy", marks=pytest.mark.gpu)])
def cupy(request):
    with using(request.param):
        yield importlib.import_module("cupy")


@pytest.mark.parametrize(
    ("misuse", "error"),
    [
        (lambda cupy, a: a + np.ones(4), TypeError),
        (lambda cupy, a: np.ones(4) + a, TypeError),
        (lambda cupy, a: operator.add(a, [1, 2, 3, 4]), TypeError),
        (lambda cupy, a: cupy.where(a > 0, [1, 2, 3, 4], a), TypeError),
        (lambda cupy, a: np.asarray(a), TypeError),
        (lambda cupy, a: range(cupy.asarray(2)), TypeError),
        (lambda cupy, a: a.sum(initial=1), TypeError),
        (lambda cupy, a: operator.setitem(a, slice(None), np.ones(4)), ValueError),
        (lambda cupy, a: cupy.asarray(["text"]), ValueError),
        (lambda cupy, a: np.maximum.reduce(a), NotImplementedError),
        (lambda cupy, a: cupy.errstate, AttributeError),
        (lambda cupy, a: a.ctypes, AttributeError),
        (lambda cupy, a: cupy.cuda.Device(99).use(), RuntimeError),
        (lambda cupy, a: cupy.RawKernel(SOURCE, "run")((1,), (2048,), (a,)), RuntimeError),
        (lambda cupy, a: cupy.RawKernel(SOURCE, "run")((1,), (1,), (np.ones(4),)), TypeError),
    ],
)
def test_misuse_is_refused(cupy, misuse, error):
    with pytest.raises(error):
        misuse(cupy, cupy.arange(4.0))


def test_an_array_belongs_to_a_card(cupy):
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two cards")
    if cupy is not host_cupy and cupy.cuda.runtime.deviceCanAccessPeer(0, 1):
        pytest.skip("needs cards without peer access")
    with cupy.cuda.Device(1), ThreadPoolExecutor(1) as thread:
        other = cupy.arange(4.0)
        assert thread.submit(cupy.cuda.runtime.getDevice).result() == 0
    assert cupy.cuda.runtime.getDevice() == 0
    assert other[1:].reshape(3, 1).T.device.id == 1
    assert other.copy().device.id == cupy.asarray(other).device.id == 0
    assert other.get().tolist() == [0, 1, 2, 3]
    for compute in (lambda: other + 1, other.sum, lambda: other[[0]], lambda: other.astype("f")):
        with pytest.raises(ValueError, match="different from the current device"):
            compute()


def test_a_card_can_be_full():
    with using("cuda-host"):
        host_cupy.cards[0].full = True
        assert "Out of memory" in gpu_status(0).detail
        assert gpu_status(1).works


def test_a_failed_launch_breaks_its_card():
    with using("cuda-host"):
        kernel, x = host_cupy.RawKernel(SOURCE, "run"), host_cupy.zeros(1)
        host_cupy.cards[0].launches_left = 1
        kernel((1,), (1,), (x,))
        for fails in (lambda: kernel((1,), (1,), (x,)), x.get):
            with pytest.raises(RuntimeError, match="launch failure"):
                fails()
        assert not host_cupy.cards[1].used
