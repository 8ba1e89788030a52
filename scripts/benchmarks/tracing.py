"""Seconds from a Python function to its graph, and to compiled kernels, for long data and loops."""

import math
import time
from typing import Any

import numpy as np

from gpu_anneal.tracing import trace

from . import peaks
from .cases import AT_ONCE
from .options import Options


def robust_fit(p: np.ndarray, times: np.ndarray, observed: np.ndarray) -> float:
    total = 0.0
    for t, y in zip(times, observed, strict=True):
        miss = y - p[0] * math.exp(-0.5 * ((t - p[1]) / p[2]) ** 2) - p[3] - p[4] * t
        total += 0.5 * miss * miss if abs(miss) < 1 else abs(miss) - 0.5
    return total


def oscillator(p: np.ndarray, steps: int) -> float:
    def rate(u: np.ndarray) -> np.ndarray:
        return np.array([u[1], p[1] - p[0] * np.sin(u[0]) - p[2] * u[1]])

    u, dt = p[3:], 1 / steps
    for _ in range(steps):
        k1 = rate(u)
        k2 = rate(u + dt / 2 * k1)
        k3 = rate(u + dt / 2 * k2)
        u = u + dt / 6 * (k1 + 2 * k2 + 2 * k3 + rate(u + dt * k3))
    return u @ u


def run(options: Options) -> None:
    scale = 100 if options.quick else 1
    rows: dict[str, Any] = {
        f"A fit in array style, {points // scale:,} points": (peaks.misfit, _data(points // scale))
        for points in (1_000, 100_000, 1_000_000)
    }
    points, steps = 10_000 // scale, 1_000 // scale
    rows[f"A `for` with an `if` over {points:,} points"] = robust_fit, _data(points)
    rows[f"{steps:,} Runge-Kutta steps"] = oscillator, (steps,)
    low, high = np.transpose(peaks.BOUNDS)
    trace(peaks.misfit, low, high, _data(10))  # loads what the tracer imports late
    with options.table("Tracing", "Objective", "Tracing s", "With compiling s") as table:
        for name, (func, args) in options.in_time(rows, table):
            began = time.perf_counter()
            trace(func, low, high, args)
            seconds = time.perf_counter() - began
            result = options.minimize(func, peaks.BOUNDS, args, maxtime=AT_ONCE, fuse=True)
            table.add(name, seconds, result.compile_seconds)
        table.note("Tracing includes the calls of the function that check its graph.")


def _data(points: int) -> tuple[np.ndarray, np.ndarray]:
    t, (y,), _ = peaks.simulate(1, points)
    return t, y
