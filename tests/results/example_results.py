"""Results built from arrays, so that their tests know every number and need no run."""

import numpy as np

from gpu_anneal.results.records import Axis, Chains, History, Progress, Record, Surface
from gpu_anneal.results.result import Result
from gpu_anneal.status import Status

ODD_NAMES = ["=cmd", "a/b", "온도", "$x^$", "[bold]y", "fun"]
GRID = (Axis("cooling", np.array([0.8, 0.9, 0.99])), Axis("steps", np.array([10, 1000])))


def result_at(x, fun, *, axes=(), recorded=2, chain_maxcv=None, **fields):
    """Return the result of chains that ended at `x` (..., chain, variable) in a box of ±5."""
    x, fun = np.asarray(x, dtype=float), np.asarray(fun, dtype=float)
    *cells, _, n = x.shape
    cost = np.nan_to_num(-fun if fields.get("maximize") else fun, nan=np.inf)
    best = cost.argmin(axis=-1)[..., None]
    counters = np.arange(fun.size).reshape(fun.shape)
    defaults = {
        "x": np.take_along_axis(x, best[..., None], axis=-2)[..., 0, :],
        "fun": np.take_along_axis(fun, best, axis=-1)[..., 0],
        "success": True,
        "status": Status.STEPS_DONE,
        "message": "All steps done.",
        "nit": 299,
        "nfev": 2**40,
        "hits": (cost == cost.min(axis=-1, keepdims=True)).sum(axis=-1),
        "tolerance": 1e-9,
        "low": np.full(n, -5.0),
        "high": np.full(n, 5.0),
        "on_bound": np.arange(n) == 1,
        "names": [f"x{i}" for i in range(n)],
        "maximize": False,
        "backend": "numpy",
        "device": "cpu",
        "traced": True,
        "seed": 7,
        "seconds": 1.5,
        "compile_seconds": 0.25,
        "settings": {"method": "classic", "target": None, "steps": [1, 2]},
        "chains": Chains(
            x, fun, -x, fun + 1, fun * 2, fun / 2, counters % 5, counters, chain_maxcv
        ),
        "history": _history(cells, recorded, n),
        "progress": _progress(cells),
    }
    return Result(**defaults | fields, axes=axes)


def example(n=2, chains=50, axes=(), **fields):
    """Return a result with random chains on the sphere function, and a surface unless swept."""
    x = np.random.default_rng(0).uniform(-5, 5, (*map(len, axes), chains, n))
    line = np.linspace(-5, 5, 21)
    if n == 1:
        surface = Surface(np.array([0]), line[:, None] ** 2, line)
    else:
        surface = Surface(np.array([0, n - 1]), line[:, None] ** 2 + line[1:] ** 2, line, line[1:])
    fields.setdefault("surface", None if axes else surface)
    return result_at(x, (x**2).sum(axis=-1), axes=axes, **fields)


def _history(cells, recorded, n):
    """Chain c has 6 - c real moves."""
    length = np.broadcast_to(6 - np.arange(recorded), (*cells, recorded))
    real = np.arange(6) < length[..., None]
    x = np.where(real[..., None], np.random.default_rng(1).uniform(-5, 5, (*real.shape, n)), np.nan)
    temperature = np.where(real, 0.5 ** np.arange(6), np.nan)
    return History(np.where(real, 3 * np.arange(6), -1), x, (x**2).sum(-1), temperature, length, 3)


def _progress(cells):
    step = np.broadcast_to([0, 100, 299, -1], (*cells, 4))
    best = np.where(step >= 0, 300.0 - step, np.nan)
    levels = np.array([0.1, 0.5, 0.9])
    return Progress(step, step * 50, best, best[..., None] + levels, levels, best / 10, best / 300)


def assert_same_result(actual, expected):
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        if isinstance(value, Record):
            np.testing.assert_equal(list(actual[name].arrays()), list(value.arrays()))
        elif name == "axes":
            np.testing.assert_equal([vars(a) for a in actual.axes], [vars(a) for a in value])
        else:
            np.testing.assert_equal(actual[name], value, err_msg=name)
            assert type(actual[name]) is type(value), name
            assert np.asarray(actual[name]).dtype == np.asarray(value).dtype, name
