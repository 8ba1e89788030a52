"""Problems and comparisons that the engine's tests share, so that few kernels are compiled."""

import numpy as np

import gpu_anneal as ga
from gpu_anneal.backends import Card
from gpu_anneal.results.result import CELL_FIELDS

BOUNDS = [(-5.0, 5.5)] * 2
SHIFTS = np.linspace(-2, 2, 7)
RTX_3060, H100 = Card(28, 1_777_000, 2), Card(132, 1_980_000, 64)


def rastrigin(x, shift):
    z = x - shift
    return (z * z + 10 - 10 * np.cos(2 * np.pi * z)).sum()


def search(**keywords):
    """A short seeded run of the default method."""
    defaults = {"args": (0.5,), "chains": 22, "rng": 1, "maxfun": 60_000, "device": "cpu"}
    return ga.minimize(**{"func": rastrigin, "bounds": BOUNDS, **defaults, **keywords})


def sweep(**keywords):
    return search(**{"args": (ga.Each(SHIFTS, "shift"),), **keywords})


def classic(steps=1500, **keywords):
    return search(**{"method": ga.Classic(steps=steps), "maxfun": None, **keywords})


def after(calls, action=lambda: True):
    """A callback that does something on its nth call."""
    seen = iter(range(1, 10**9))
    return lambda intermediate: next(seen) == calls and action()


def assert_same_bits(first, second):
    for name in CELL_FIELDS:
        np.testing.assert_array_equal(first[name], second[name], err_msg=name)
    for record in ("chains", "history", "progress", "attainment"):
        for name, array, _ in first[record].arrays():
            other = getattr(second[record], name)
            np.testing.assert_array_equal(array, other, err_msg=f"{record}.{name}", strict=True)


def limit_batches(monkeypatch, size):
    """Make the CPU a device that holds only so many bytes of state."""
    monkeypatch.setattr("gpu_anneal.engine.plan.BATCH_BYTES_ON_CPU", size)


def use_clock(monkeypatch, clock):
    for module in ("run", "batch", "local"):
        monkeypatch.setattr(f"gpu_anneal.engine.{module}.perf_counter", clock)
