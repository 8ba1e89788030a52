"""The comparison of the CPU with the GPU on a few examples, as estimated and as measured."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import click
import numpy as np

from gpu_anneal import api
from gpu_anneal.backends import Card
from gpu_anneal.engine.devices import GPU_START_SECONDS
from gpu_anneal.problem.builtins import BUILTINS
from gpu_anneal.problem.sweep import Each
from gpu_anneal.results.result import Result

# A slow machine gives each example no more than this.
_MOST_SECONDS = 15.0
# Two devices agree if their values differ by less than this, relative or absolute.
_TOLERANCE = 1e-7

_NAME_WIDTH, _COLUMN_WIDTH = 26, 12


class Example(NamedTuple):
    func: Callable[..., Any]
    bounds: list[tuple[float, float]]
    args: tuple[Any, ...] = ()


def examples() -> dict[str, Example]:
    return {
        "Rastrigin, 10 variables": _builtin("rastrigin", 10),
        "Rastrigin, 60 variables": _builtin("rastrigin", 60),
        "Cluster of 13 atoms": _builtin("lennard-jones", 39),
        "Fit to 1,000 points": _decay_fit(points=1_000),
        "Fit to 100,000 points": _decay_fit(points=100_000),
        "10,000 fits to 100 points": _decay_fit(points=100, sets=10_000),
    }


def _builtin(name: str, variables: int) -> Example:
    return Example(BUILTINS[name].function, BUILTINS[name].bounds(variables))


def _decay_fit(points: int, sets: int = 1) -> Example:
    """A fit of two exponential decays on a background, to simulated data."""
    t = np.linspace(0, 10, points)
    y = np.random.default_rng(0).normal(_decays([5, 2, 3, 0.4, 1], t), 0.05, (sets, points))
    return Example(_misfit, [(0, 10)] * 5, (t, Each(y) if sets > 1 else y[0]))


def _decays(p: Any, t: np.ndarray) -> np.ndarray:
    return p[0] * np.exp(-p[1] * t) + p[2] * np.exp(-p[3] * t) + p[4]


def _misfit(p: np.ndarray, t: np.ndarray, y: np.ndarray) -> float:
    return np.sum((_decays(p, t) - y) ** 2)


def print_choices(card: Card) -> None:
    """Print where `device="auto"` would begin each example, with the estimates that decide it."""
    click.echo(
        f"\nThe card has {card.multiprocessors} multiprocessors at {card.kilohertz / 1e6:.2f} GHz, "
        f"each with {card.double_units} units for double precision.\n"
        'With device="auto", a run begins where it should end sooner. These are estimated seconds; '
        f"the GPU's include {GPU_START_SECONDS:g} to start.\n"
    )
    _print_heading("CPU", "GPU", "Begins on")
    for name, example in examples().items():
        on_cpu, on_gpu = (api.estimated_seconds(*example, card=each) for each in (None, card))
        _print_row(name, f"{on_cpu:.2f}", f"{on_gpu:.2f}", "GPU" if on_gpu < on_cpu else "CPU")
    click.echo("\nA search that proves long on the CPU then moves to the GPU, if that is faster.")


def print_benchmark(devices: Sequence[str]) -> bool:
    """Solve each example on each device. Returns whether all agree with the first device."""
    click.echo("\nMeasured, with nothing set. A step is one point of one chain.\n")
    _print_heading("Device", "Chains", "Compile s", "Verdict s", "Steps per s", "Answer")
    all_agree = True
    for name, example in examples().items():
        reference = None
        for device in devices:
            result = api.minimize(*example, device=device, rng=0, maxtime=_MOST_SECONDS, disp=False)
            differs = reference is not None and _differ(result, reference)
            all_agree &= not differs
            answer = "found" if reference is None else "DIFFERS" if differs else "agrees"
            _print_row(
                name,
                result.backend,
                f"{result.settings['chains']:,}",
                f"{result.compile_seconds:.2f}",
                f"{result.seconds:.3f}",
                f"{np.sum(result.nfev) / result.seconds:.2g}",
                answer if differs or np.all(result.success) else "unfinished",
            )
            reference = reference or result
    return all_agree


def _differ(first: Result, second: Result) -> bool:
    """Whether two runs both claim success in some cell, with different values."""
    are_close = np.isclose(first.fun, second.fun, rtol=_TOLERANCE, atol=_TOLERANCE)
    return bool(np.any(first.success & second.success & ~are_close))


def _print_heading(*columns: str) -> None:
    """Begin a Markdown table, which reads well both in a terminal and in a bug report."""
    _print_row("Example", *columns)
    _print_row("-" * _NAME_WIDTH, *("-" * (_COLUMN_WIDTH - 1) + ":" for _ in columns))


def _print_row(name: str, *cells: str) -> None:
    padded = name.ljust(_NAME_WIDTH), *(cell.rjust(_COLUMN_WIDTH) for cell in cells)
    click.echo(f"| {' | '.join(padded)} |")
