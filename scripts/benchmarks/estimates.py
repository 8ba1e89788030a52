"""The estimates of `fit`: their digits, the coverage of their errors, and their cost in bulk."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from scipy.optimize import linear_sum_assignment

import gpu_anneal as ga

from . import nist, peaks
from .options import Options
from .tables import ratio

_DIGITS_OF_VALUES, _DIGITS_OF_ERRORS, _CERTIFIED_DIGITS = 6, 3, 11
_CONFIDENCE = 0.95
_EQUATION = "level = a*exp(-k*time) + c"
# A group has from 50 to 150 rows.
_MEAN_ROWS = 100
# A rate within so many standard errors of the truth counts as found.
_FOUND = 5


def run(options: Options) -> None:
    measures = {"nist": _certified_digits, "coverage": _coverage, "table": _growth}
    for measure in options.chosen(measures).values():
        measure(options)


def _certified_digits(options: Options) -> None:
    columns = (
        "Data set",
        "Runs right",
        "Successes",
        "Digits of values",
        "Digits of errors",
        "Seconds",
    )
    with options.table("NIST's fits with no guess and no bounds", *columns) as table:
        if options.nist is None:
            table.note_gap("NIST's fits need --nist, the folder of their files.")
            return
        for path in sorted(options.nist.glob("*.dat")):
            reference = nist.read(path)
            fits = [
                _fit(
                    options, *reference[:3], dict.fromkeys(reference.names, (None, None)), rng=seed
                )
                for seed in range(options.seeds)
            ]
            digits = np.array([digits_up_to_symmetry(fit.x, fit.stderr, reference) for fit in fits])
            right = (digits >= (_DIGITS_OF_VALUES, _DIGITS_OF_ERRORS)).all(axis=1).sum()
            successes, seconds = sum(f.success for f in fits), np.median([f.seconds for f in fits])
            table.add(path.stem, f"{right} of {len(fits)}", successes, *digits.min(axis=0), seconds)
        table.note(
            f"Right: {_DIGITS_OF_VALUES} digits of every certified value, and {_DIGITS_OF_ERRORS} "
            "of its standard deviation, up to signs, aliases and the order of like terms."
        )
        table.note("Digits are those of the worst parameter in the worst run.")


def digits_up_to_symmetry(
    values: np.ndarray, errors: np.ndarray, reference: nist.Reference
) -> tuple[float, float]:
    """The fewest digits that the sizes of the values and of the errors share with NIST's."""
    values, errors = reference.without_aliases(values, errors)
    misses = np.nan_to_num(abs(abs(values / reference.values[:, None]) - 1), nan=1).clip(max=1)
    _, order = linear_sum_assignment(misses)
    worst = misses[np.arange(len(order)), order], abs(errors[order] / reference.deviations - 1)
    limits = 10.0**-_CERTIFIED_DIGITS, 1
    return tuple(abs(np.log10(np.nan_to_num(miss, nan=1).max().clip(*limits))) for miss in worst)


def _coverage(options: Options) -> None:
    data = peaks.simulate(8 if options.quick else 1_000, _MEAN_ROWS)
    bounds = dict(zip(peaks.NAMES, peaks.BOUNDS, strict=True))
    fits = _fit(options, peaks.curve, data.t, ga.Each(data.y), bounds, rng=0)
    reach = stats.t.ppf((1 + _CONFIDENCE) / 2, fits.dof)[:, None] * fits.stderr
    covered = (abs(fits.x - data.truth) <= reach).mean(axis=0)
    title = f"{_CONFIDENCE:.0%} intervals on {len(data.y):,} simulated peaks"
    with options.table(title, "Parameter", "Covers the truth") as table:
        for name, share in zip(peaks.NAMES, covered, strict=True):
            table.add(name, f"{share:.1%}")
        table.note("An interval is the value, give or take Student's t times `stderr`.")


def _growth(options: Options) -> None:
    sizes = (2, 20) if options.quick else (1_000, 10_000)
    columns = "Groups", "Rows", "Rates found", "Seconds", "Peak MB"
    title = f"`gpu-anneal fit` of {_EQUATION}, from CSV to CSV"
    with options.table(title, *columns) as table, tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder, "levels.csv"), Path(folder, "fits.csv")
        for groups in sizes:
            rates, rows = _write_levels(source, groups)
            seconds, megabytes = _timed_command(source, out, options.device)
            fits = pd.read_csv(out)
            found = (abs(fits["k"] - rates) < _FOUND * fits["stderr.k"]) & fits["success"]
            table.add(groups, rows, f"{found.mean():.2%}", seconds, megabytes)
        time_ratio, memory_ratio = (ratio(*table.column(name)[::-1]) for name in columns[-2:])
        table.note(f"For ten times the data: time x {time_ratio:.1f}, memory x {memory_ratio:.1f}.")
        table.note("Each row is a whole process, with no bounds and with compiling.")


def _write_levels(path: Path, groups: int) -> tuple[np.ndarray, int]:
    """Write groups of unequal length. Returns the true rate of each, and the number of rows."""
    rng = np.random.default_rng(0)
    counts = rng.integers(_MEAN_ROWS // 2, _MEAN_ROWS * 3 // 2, groups, endpoint=True)
    subject = np.arange(groups).repeat(counts)
    a, k, c = rng.uniform([1, 0.3, -1], [10, 2, 1], (groups, 3)).T
    t = rng.uniform(0, 5, len(subject))
    level = rng.normal(a[subject] * np.exp(-k[subject] * t) + c[subject], 0.05)
    pd.DataFrame({"subject": subject, "time": t, "level": level}).to_csv(path, index=False)
    return k, len(subject)


def _timed_command(source: Path, out: Path, device: str) -> tuple[float, float]:
    """The seconds and the peak megabytes of a process that fits the table."""
    command = [sys.executable, "-m", "gpu_anneal", "fit", source, _EQUATION, "--by", "subject"]
    command += ["--seed", "0", "--device", device, "-o", out, "--overwrite", "--quiet"]
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"the command ended with {os.waitstatus_to_exitcode(status)}")
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def _fit(options: Options, *args: object, **keywords: object) -> ga.Fit:
    return ga.fit(*args, device=options.device, disp=False, **keywords)
