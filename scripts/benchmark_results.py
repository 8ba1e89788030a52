"""Time saving, loading and studying a large result. Needs about 2 GB of disk."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np

from gpu_anneal.results.reading import load
from gpu_anneal.results.records import Chains, History, Progress
from gpu_anneal.results.result import Result
from gpu_anneal.status import Status


def result_at(x):
    """Return a result whose chains ended at `x`, on the sphere function in a box of ±5."""
    fun = np.einsum("ij,ij->i", x, x)
    n, counters, none = x.shape[1], np.zeros(len(x), dtype=int), np.empty((0, 0))
    return Result(
        x=x[fun.argmin()],
        fun=fun.min(),
        hits=1,
        tolerance=1e-9,
        success=True,
        status=Status.STEPS_DONE,
        message="",
        nit=0,
        nfev=len(x),
        names=[f"x{i}" for i in range(n)],
        low=-5.0,
        high=5.0,
        on_bound=False,
        maximize=False,
        backend="numpy",
        device="cpu",
        traced=True,
        seed=0,
        seconds=0,
        compile_seconds=0,
        settings={"method": "classic", "chains": len(x)},
        chains=Chains(x, fun, x, fun, fun, fun, counters, counters),
        history=History(none, np.empty((0, 0, n)), none, none, np.empty(0)),
        progress=Progress(*[np.empty(0)] * 3, none, *[np.empty(0)] * 3),
    )


def timed(label, function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    click.echo(f"{label:<50} {time.perf_counter() - start:6.2f} s")


def command(*arguments):
    subprocess.run(
        [sys.executable, "-m", "gpu_anneal", *arguments], check=True, stdout=subprocess.DEVNULL
    )


@click.command(help=__doc__)
@click.option("--chains", default=1_000_000, show_default=True)
@click.option("--variables", default=30, show_default=True)
def main(chains, variables):
    noise = np.random.default_rng(0).standard_normal((chains, variables))
    for layout, x in (
        ("all at one minimum", 1e-9 * noise),
        ("unsettled around one minimum", 1e-2 * noise),
        ("on a lattice of minima", np.round(0.6 * noise) + 1e-9 * noise),
    ):
        result = result_at(x)
        timed(f"minima(), chains {layout}", result.minima)
    timed('minima("value")', result.minima, "value")

    with tempfile.TemporaryDirectory() as folder:
        # An installed package has bytecode; without it, start-up takes twice as long.
        os.environ.update(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=folder)
        small = Path(folder, "small.h5")
        result_at(noise[:10]).save(small)
        for warm_up in (["show"], ["plot", "-o", small.with_suffix(".png")], ["export"]):
            command(*warm_up, small)

        path = Path(folder, "run.h5")
        timed("save()", result.save, path)
        timed(f"load(), {path.stat().st_size / 1e6:,.0f} MB", load, path)
        timed("gpu-anneal show", command, "show", path)
        timed("gpu-anneal plot", command, "plot", path, "-o", path.with_suffix(".png"))
        timed("gpu-anneal export", command, "export", path, "-o", path.with_suffix(".csv"))


if __name__ == "__main__":
    main()
