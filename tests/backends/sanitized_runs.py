"""Searches for `test_sanitizers.py`, which runs this module in a process with the sanitisers.

Usage: python -m tests.backends.sanitized_runs {searches,overrun} BACKEND
"""

import sys

import numpy as np

import gpu_anneal as ga
from gpu_anneal.graph.node import apply, rows, symbol
from gpu_anneal.graph.operations import Op
from gpu_anneal.methods.adaptive import traced_budget
from tests.backends import host_cupy
from tests.support import evaluate_on, using


def bowl(x):
    return x @ x


def with_lookup(x):
    """Gathers at computed and at irregular positions, whose gradients are scatters."""
    shuffled = x[np.random.default_rng(0).integers(0, len(x), len(x) + 3)]
    return np.interp(x[0], np.linspace(0, 1, 9), np.arange(9.0) % 3) + (shuffled**2).sum()


def fit(x):
    times = np.linspace(0, 1, 17)
    return ((np.polyval(x[1:], times) * np.exp(-x[0] * times) - times) ** 2).sum()


EQUALITY = {"type": "eq", "fun": lambda x: x.sum() - 1}
INEQUALITIES = {"type": "ineq", "fun": lambda x: x[1:] - x[:-1]}

# Loops begin at 5 elements, and arrays leave registers at 33 and a warp's shared memory later.
RUNS = {
    "native": [
        (4, with_lookup, {"integrality": [True, False, False, True], "dtype": "float32"}),
        (5, bowl, {"constraints": INEQUALITIES, "trace": False}),
        (5, fit, {"chains": 35}),
        (32, with_lookup, {"method": "classic", "integrality": [True, False] * 16}),
        (33, bowl, {"constraints": EQUALITY}),
        (33, with_lookup, {"method": "classic", "trace": False}),
        (257, with_lookup, {}),
        (257, bowl, {"constraints": INEQUALITIES}),
    ],
    "cuda-host": [
        (4, bowl, {"method": "classic", "trace": False}),
        (5, with_lookup, {"method": "classic", "integrality": [True] * 5, "dtype": "float32"}),
        (5, fit, {}),
        (32, with_lookup, {"integrality": [True, False] * 16}),
        (33, bowl, {"constraints": EQUALITY}),
        (257, bowl, {"method": "classic", "constraints": INEQUALITIES}),
    ],
}
EVALUATIONS = {"native": 20_000, "cuda-host": 2000}


def searches(backend):
    with using(backend) as keywords:
        for size, function, options in RUNS[backend]:
            print(size, function.__name__, *options, flush=True)
            # Seven chains fill no block.
            settings = {"chains": 7, "maxfun": EVALUATIONS[backend], "rng": 0} | options
            result = ga.minimize(function, [(0, 1)] * size, device=keywords["device"], **settings)
            assert result.backend == backend.removesuffix("-host")


def overrun(backend):
    """Read the last element of an array, and then the one after it."""
    x, position = symbol((200,)), symbol()
    element = rows(x, apply(Op.REAL_TO_INT, position))
    for index in (199.0, 200.0):
        evaluate_on(backend, [element], {x: np.ones((200, 1)), position: np.array([index])})
        print("read", index, flush=True)


if __name__ == "__main__":
    # NVRTC does not load beside the sanitiser, and other tests ask it.
    host_cupy.nvrtc_report = lambda source, options: None
    # Even these small runs are to take rough stages.
    traced_budget._ROUGH_COMPILE_SECONDS = 0.0
    {"searches": searches, "overrun": overrun}[sys.argv[1]](sys.argv[2])
