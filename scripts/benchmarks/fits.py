"""Thousands of noisy data sets, fitted by one default call."""

import time

import numpy as np
from scipy.optimize import curve_fit, dual_annealing, least_squares

import gpu_anneal as ga

from . import peaks
from .options import Options
from .processes import in_parallel
from .tables import ratio

_POINTS = 100
_SETS_PER_JOB = 250
# A fit within this share of the reference is no worse than it.
_ROUNDING = 1e-6


def run(options: Options) -> None:
    sets, sample = (8, 2) if options.quick else (10_000, 10)
    data = peaks.simulate(sets, _POINTS)
    good_enough = _reference(data) * (1 + _ROUNDING)
    title = f"{sets:,} fits of a 5-parameter peak to {_POINTS} points"
    with options.table(title, "Method", "Fits run", "No worse", "Seconds for all") as table:
        result = options.minimize(peaks.misfit, peaks.BOUNDS, (data.t, ga.Each(data.y)), rng=0)
        table.add("ga.minimize", sets, f"{np.mean(result.fun <= good_enough):.2%}", result.seconds)

        bounds = dict(zip(peaks.NAMES, peaks.BOUNDS, strict=True))
        settings = {"device": options.device, "rng": 0, "disp": False}
        began = time.perf_counter()
        fits = ga.fit(peaks.curve, data.t, ga.Each(data.y), bounds, **settings)
        with_errors = time.perf_counter() - began - fits.compile_seconds
        share = np.mean(fits.fun <= good_enough)
        table.add("ga.fit, with errors", sets, f"{share:.2%}", with_errors)

        began = time.perf_counter()
        pairs = zip(data.y, data.truth, strict=True)
        found = [curve_fit(peaks.curve, data.t, y, truth)[0] for y, truth in pairs]
        from_truth = time.perf_counter() - began
        values = [peaks.misfit(p, data.t, y) for p, y in zip(found, data.y, strict=True)]
        share = np.mean(values <= good_enough)
        table.add("A loop of curve_fit from the truth", sets, f"{share:.2%}", from_truth)

        began = time.perf_counter()
        values = [
            dual_annealing(peaks.misfit, peaks.BOUNDS, (data.t, y), seed=0).fun
            for y in data.y[:sample]
        ]
        seconds = (time.perf_counter() - began) * sets / sample
        share = np.mean(values <= good_enough[:sample])
        table.add("A loop of dual_annealing", sample, f"{share:.2%}", seconds)

        table.note("No worse: than `least_squares` started at the true parameters.")
        table.note("The loops run on one core, and their times are scaled up to all fits.")
        table.note(
            f"Speed-up over dual_annealing: {ratio(seconds, result.seconds):,.1f}. "
            f"Compiling took {result.compile_seconds:.2f} s more."
        )


def _reference(data: peaks.DataSets) -> np.ndarray:
    parts = (slice(start, start + _SETS_PER_JOB) for start in range(0, len(data.y), _SETS_PER_JOB))
    jobs = {part.start: (data.t, data.y[part], data.truth[part]) for part in parts}
    return np.concatenate([job.result() for job in in_parallel(_fit_from_truth, jobs).values()])


def _fit_from_truth(t: np.ndarray, ys: np.ndarray, truths: np.ndarray) -> list[float]:
    box = np.transpose(peaks.BOUNDS)
    return [
        2 * least_squares(peaks.residuals, truth, bounds=box, args=(t, y)).cost
        for y, truth in zip(ys, truths, strict=True)
    ]
