"""What the command line asks of each part."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import gpu_anneal as ga

from .tables import Table

PROBLEMS = Path(__file__).parents[1] / "problems"
# The ways in which the part `everyday` poses its fits.
MODES = ("traced", "black-box", "no-bounds", "sweeps")

Item = TypeVar("Item")


@dataclass(frozen=True)
class Options:
    cases: Path = PROBLEMS / "holdout.py"  # a module with `CASES`
    only: tuple[str, ...] = ()  # names of rows; none means all
    seeds: int = 3
    models: Path = PROBLEMS / "unseen_fits.py"  # a module with `MODELS`, `STYLES` and `generate`
    modes: tuple[str, ...] = MODES
    count: int = 200  # fits in each mode but "sweeps"
    cells: int = 500  # fits in each sweep
    data_seed: int = 0
    simulations: Path = PROBLEMS / "simulations.py"  # a module with `CASES`
    peer_models: Path | None = None  # a module with their `RESIDUALS` and `ODE_FITS`
    nist: Path | None = None  # a folder of NIST's nonlinear regression files
    instances: Path | None = None  # a module with the `CASES` of `discrete`
    quick: bool = False  # tiny sizes, which check the harness and measure nothing
    peer_seconds: float = 3.0
    gpu: bool = False
    deadline: float = math.inf  # by `time.time`, which processes share
    tables: list[Table] = field(default_factory=list)

    @property
    def device(self) -> str:
        """Never "auto", which could put a CPU's figures under the name of a GPU."""
        return "gpu" if self.gpu else "cpu"

    def minimize(self, *args: Any, **keywords: Any) -> ga.Result:
        """`ga.minimize` without a progress bar, on the device that the report names."""
        result = ga.minimize(*args, device=self.device, disp=False, **keywords)
        if self.gpu and result.backend not in ("cuda", "cupy"):
            raise RuntimeError(f"the run left the GPU for the {result.backend} backend")
        return result

    def table(self, title: str, *columns: str) -> Table:
        """A new table, for a `with` block. It also goes into the JSON file."""
        self.tables.append(Table(title, columns))
        return self.tables[-1]

    def chosen(self, named: Mapping[str, Item]) -> dict[str, Item]:
        return {name: item for name, item in named.items() if name in (self.only or named)}

    def in_time(self, named: Mapping[str, Item], table: Table) -> Iterator[tuple[str, Item]]:
        """The items until the deadline. A note under `table` names those that are left."""
        for position, pair in enumerate(named.items()):
            if time.time() > self.deadline:
                left = ", ".join(list(named)[position:])
                table.note_gap(f"Skipped for lack of time, so run this part alone: {left}.")
                return
            yield pair
