"""Kills runs with SIGKILL at random moments, resumes them, and compares them with unbroken ones.

Checkpoints are made to follow each other closely, so that many kills land in a write.
"""

import argparse
import itertools
import multiprocessing
import os
import random
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import gpu_anneal as ga
from gpu_anneal.engine import checkpoint, plan
from gpu_anneal.results.records import CELL_FIELDS

RUNS: dict[str, dict[str, Any]] = {
    "one cell": {"args": 0.5, "maxfun": 100_000, "target": -1.0},
    "batches": {"args": ga.Each(np.linspace(-2, 2, 7)), "maxfun": 30_000},
    "black box": {"args": 0.5, "method": ga.Classic(steps=600), "trace": False},
}
LONGEST_LIFE_SECONDS = 0.25


def rastrigin(x: np.ndarray, shift: float) -> float:
    z = x - shift
    return (z * z + 10 - 10 * np.cos(2 * np.pi * z)).sum()


def run(name: str, **keywords: Any) -> ga.Result:
    bounds = [(-5.0, 5.5)] * 2
    return ga.minimize(rastrigin, bounds, chains=22, rng=1, device="cpu", **RUNS[name], **keywords)


def victim(name: str, out: Path, searching: Any) -> None:
    checkpoint.FIRST_SECONDS = checkpoint.LONGEST_GAP_SECONDS = checkpoint.GAP_PER_COST = 0
    run(name, out=out, resume=True, callback=lambda _: searching.send_bytes(b""))


def is_killed(name: str, out: Path) -> bool:
    """Start or resume a run, and kill it unless it ends first."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=victim, args=(name, out, sender))
    process.start()
    while process.is_alive() and not receiver.poll(0.01):
        pass
    time.sleep(random.uniform(0, LONGEST_LIFE_SECONDS))
    process.kill()
    process.join()
    assert process.exitcode is not None
    assert process.exitcode <= 0, "the run failed"
    return process.exitcode < 0


def compare(expected: ga.Result, found: ga.Result) -> None:
    for name in CELL_FIELDS:
        np.testing.assert_array_equal(found[name], expected[name], err_msg=name)
    for record in ("chains", "history", "progress", "attainment"):
        for name, array, _ in expected[record].arrays():
            np.testing.assert_array_equal(getattr(found[record], name), array, err_msg=name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    wanted = parser.parse_args().kills
    plan.BATCH_BYTES_ON_CPU = 500_000
    unbroken = {name: run(name) for name in RUNS}
    kills = in_writes = 0
    for name in itertools.cycle(RUNS):
        with tempfile.TemporaryDirectory() as folder:
            out, most = Path(folder, "run.h5"), kills + -(-wanted // len(RUNS))
            while kills < most and is_killed(name, out):
                kills += 1
                in_writes += any(Path(folder).rglob("*.tmp"))
                if out.exists():
                    ga.load(out)
            compare(unbroken[name], run(name, out=out, resume=True))
            compare(unbroken[name], ga.load(out))
            assert os.listdir(folder) == ["run.h5"], os.listdir(folder)
        if kills >= wanted:
            break
    print(f"{kills} kills, {in_writes} of them during a write: every run resumed to the same bits")


if __name__ == "__main__":
    main()
