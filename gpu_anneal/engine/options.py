"""The options of a run: the keywords of `minimize` that do not describe the problem."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np

from gpu_anneal.backends import usable_cores
from gpu_anneal.problem import checks
from gpu_anneal.tracing import Untraceable

_MOST_EVALUATIONS = 2**62
# Tracing may take this share of a limit on calls. With fewer than so many, it could not succeed.
_SHARE_FOR_TRACING, _FEWEST_FOR_TRACING = 0.25, 10


@dataclass
class CallLimit:
    """The `most` calls of a function that proves to be a black box, and those that tracing `used`.

    Tracing leaves at least `reserved` calls for the search.
    """

    most: int
    reserved: int
    used: int = 0

    def count_call(self) -> None:
        """Allow the tracer a call, or else refuse the function."""
        allowed = min(_SHARE_FOR_TRACING * self.most, self.most - self.reserved)
        if self.used + 1 > allowed or allowed < _FEWEST_FOR_TRACING:
            raise Untraceable(f"this function within a small share of {self.most} calls")
        self.used += 1


@dataclass(frozen=True)
class Options:
    """The validated keywords of `minimize`. `seed` comes from `rng`, and `real` from `dtype`."""

    chains: int | None
    seed: int | None
    target: float | None
    maxtime: float | None
    maxfun: int | None
    device: str | tuple[int, ...]
    fuse: bool | None
    trace: bool
    vectorized: bool
    real: np.dtype
    record: int
    out: str | PathLike[str] | None
    overwrite: bool
    resume: bool
    callback: Callable[..., Any] | None
    disp: bool | None
    client: Any
    workers: int | Callable[..., Any]
    # These two are for `gpu_anneal.scipy`. A drop-in for SciPy does not warn of a black box, and
    # calls back after each of its steps, with a way to read the chains.
    call_limit: CallLimit | None = None
    is_drop_in: bool = False

    def for_black_box(self) -> Options:
        """These options, with what tracing has left of any `call_limit` as `maxfun`."""
        if (limit := self.call_limit) is None:
            return self
        return replace(self, maxfun=min(limit.most - limit.used, self.maxfun or _MOST_EVALUATIONS))

    @property
    def has_limit(self) -> bool:
        """Whether `maxtime` or `maxfun` is set. Either replaces the method's default budget."""
        return self.maxtime is not None or self.maxfun is not None

    @classmethod
    def checked(cls, **given: Any) -> Options:
        """Validate the user's keywords and build `Options`. An error names the bad keyword."""

        def optional(name: str, check: Callable[..., Any], *more: Any) -> Any:
            return None if given[name] is None else check(name, given[name], *more)

        options = cls(
            chains=optional("chains", checks.count),
            seed=_seed(given["rng"]),
            target=optional("target", checks.real, "a number", lambda v: not math.isnan(v)),
            maxtime=optional("maxtime", checks.real, "seconds above 0", lambda v: v > 0),
            maxfun=optional("maxfun", checks.count, 1, _MOST_EVALUATIONS),
            device=_device(given["device"]),
            fuse=optional("fuse", checks.flag),
            trace=checks.flag("trace", given["trace"]),
            vectorized=checks.flag("vectorized", given["vectorized"]),
            real=_precision(given["dtype"]),
            record=checks.count("record", given["record"], least=0),
            out=given["out"],
            overwrite=checks.flag("overwrite", given["overwrite"]),
            resume=checks.flag("resume", given["resume"]),
            callback=given["callback"],
            disp=optional("disp", checks.flag),
            client=given["client"],
            workers=_workers(given["workers"]),
        )
        options._check_together()
        return options

    def _check_together(self) -> None:
        if self.callback is not None and not callable(self.callback):
            checks.refuse("callback", self.callback, "a function of one argument", TypeError)
        if self.out is not None and not isinstance(self.out, str | PathLike):
            checks.refuse("out", self.out, "the path of a file", TypeError)
        if self.client is not None and not hasattr(self.client, "get_executor"):
            checks.refuse("client", self.client, "a dask.distributed.Client", TypeError)
        if self.client is not None and isinstance(self.device, tuple):
            raise ValueError(
                f"device={list(self.device)} names GPUs of this machine, but with client= each "
                "worker uses its own: pass device='gpu'"
            )
        if self.workers != 1 and self.client is not None:
            raise ValueError("workers= and client= are two ways to spread the work: pick one")
        if self.workers != 1 and self.vectorized:
            raise ValueError(
                "workers= spreads calls of single points, and vectorized=True makes one call for "
                "all: pick one"
            )
        if self.resume and self.out is None:
            raise ValueError("resume=True needs the file to continue: give out= too")
        if self.resume and self.overwrite:
            raise ValueError(
                "resume=True continues the file and overwrite=True replaces it: pick one"
            )
        if self.fuse and (self.vectorized or not self.trace):
            cause = "vectorized=True" if self.vectorized else "trace=False"
            raise ValueError(f"fuse=True compiles the objective, which {cause} forbids: drop one")
        if self.chains and self.maxfun and self.maxfun < self.chains:
            raise ValueError(
                f"maxfun={self.maxfun} is less than one evaluation for each of {self.chains} "
                "chains: raise maxfun or lower chains"
            )


def _seed(rng: Any) -> int | None:
    if rng is None:
        return None
    if isinstance(rng, int | np.integer) and not isinstance(rng, bool):
        if rng < 0:
            checks.refuse("rng", rng, "0 or more")
        return int(rng)
    if not isinstance(rng, np.random.Generator | np.random.BitGenerator | np.random.SeedSequence):
        checks.refuse("rng", rng, "an integer or a numpy.random.Generator", TypeError)
    return int(np.random.default_rng(rng).integers(2**63))


def _workers(workers: Any) -> int | Callable[..., Any]:
    if callable(workers):
        return workers
    wanted = "a number of processes, -1 for one on each core, or a function such as pool.map"
    if not isinstance(workers, int | np.integer) or isinstance(workers, bool):
        checks.refuse("workers", workers, wanted, TypeError)
    if workers < 1 and workers != -1:
        checks.refuse("workers", workers, wanted)
    return usable_cores() if workers == -1 else int(workers)


def _device(device: Any) -> str | tuple[int, ...]:
    if isinstance(device, list | tuple | range) and device:
        return tuple(checks.count("Each GPU in device", number, least=0) for number in device)
    if not isinstance(device, str):
        checks.refuse("device", device, "'auto', 'cpu', 'gpu' or a list of GPU numbers")
    return checks.choice("device", device, ("auto", "cpu", "gpu"))


def _precision(dtype: Any) -> np.dtype:
    try:
        name = np.dtype(dtype).name
    except TypeError:
        name = dtype
    return np.dtype(checks.choice("dtype", name, ("float64", "float32")))
