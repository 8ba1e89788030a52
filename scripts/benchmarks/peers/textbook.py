"""Compiles and launches `textbook.cu` with CuPy."""

from pathlib import Path

import numpy as np

from ..workloads import Workload
from .classic_rule import COLDEST, SETTINGS, Anneal

# Fewer chains than this run in blocks of one warp, so that they spread over the whole card.
_FEW_CHAINS = 32_768


def prepare(workload: Workload, chains: int, dtype: str, fast_math: bool = False) -> Anneal:
    import cupy

    options = ("--use_fast_math",) if fast_math else ()
    kernel = cupy.RawKernel(source(workload, dtype), "anneal", options)
    kernel.compile()
    data = cupy.asarray(workload.data(dtype))
    threads = 32 if chains < _FEW_CHAINS else 128

    def anneal(steps: int) -> np.ndarray:
        last, best = (cupy.empty((len(workload.bounds) + 1, chains), dtype) for _ in range(2))
        arguments = np.int32(chains), np.int32(steps), data, last, best
        kernel((-(-chains // threads),), (threads,), arguments)
        return last[0].get()

    return anneal


def source(workload: Workload, dtype: str) -> str:
    macros = {
        "OBJECTIVE": workload.objective,
        "SIZE": len(workload.bounds),
        "POINTS": workload.data(dtype).shape[1],
        "PROBES": SETTINGS.probes,
        "STEP_SIZE": SETTINGS.step_size,
        "REJECTIONS": SETTINGS.rejections,
        "COOLING": SETTINGS.cooling,
        "COLDEST": COLDEST,
    }
    for name, corner in zip(("LOW", "HIGH"), workload.box("float64").tolist(), strict=True):
        # Literals, as in a kernel that is written for one problem.
        exceptions = (f"k == {k} ? {end} : " for k, end in enumerate(corner) if end != corner[0])
        macros[f"{name}(k)"] = f"real({''.join(exceptions)}{corner[0]})"
    return "\n".join(
        [
            f"using real = {'double' if dtype == 'float64' else 'float'};",
            *(f"#define {name} {value}" for name, value in macros.items()),
            Path(__file__).with_suffix(".cu").read_text(),
        ]
    )
