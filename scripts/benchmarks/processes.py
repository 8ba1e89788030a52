"""Worker processes, and what they inherit."""

import multiprocessing
import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ProcessPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, TypeVar
from unittest import mock

from gpu_anneal.backends import usable_cores

Key = TypeVar("Key")

_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    with mock.patch.dict(os.environ, variables):
        yield


def cache_variables(folder: str) -> dict[str, str]:
    """Send every kernel that gpu_anneal, CuPy or the driver keeps to `folder`."""
    names = ("XDG_CACHE_HOME", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH")
    return {name: os.path.join(folder, name.lower()) for name in names}


def process_pool(workers: int) -> ProcessPoolExecutor:
    # A forked process cannot use CUDA.
    return ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))


def in_parallel(
    function: Callable[..., Any], jobs: Mapping[Key, tuple[Any, ...]]
) -> dict[Key, Future]:
    """Finished calls of `function`, each on a core. Some cores idle, so that timings stay fair."""
    with environment(_ONE_THREAD), process_pool(max(1, usable_cores() * 3 // 4)) as pool:
        futures = {key: pool.submit(function, *arguments) for key, arguments in jobs.items()}
        wait(futures.values())
    return futures
