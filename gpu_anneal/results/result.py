"""What a run returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult

from gpu_anneal.results.minima import HitRate, Minima, find_minima
from gpu_anneal.results.records import Axis, Chains, History, Progress, Surface
from gpu_anneal.status import Status

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The fields that every cell of a sweep has for itself, with their dimensions in one cell.
CELL_FIELDS: dict[str, tuple[str, ...]] = {
    "x": ("variable",),
    "fun": (),
    "success": (),
    "status": (),
    "message": (),
    "nit": (),
    "nfev": (),
    "hits": (),
    "tolerance": (),
    "low": ("variable",),
    "high": ("variable",),
    "on_bound": ("variable",),
    "maxcv": (),
}


class Result(OptimizeResult):
    """The outcome of a run. Values are in the user's sign, also with `maximize`.

    Two chains share a minimum by value if they differ by at most `tolerance`, and by position if
    every variable differs by at most `radius` times its range.

    In a sweep, the fields in `CELL_FIELDS` have the sweep's `axes` in front; a value given
    without them is repeated for every cell.
    """

    def __init__(
        self,
        *,
        x: ArrayLike,
        fun: ArrayLike,
        success: ArrayLike,
        status: ArrayLike,
        message: ArrayLike,
        nit: ArrayLike,
        nfev: ArrayLike,
        hits: ArrayLike,
        tolerance: ArrayLike,
        low: ArrayLike,
        high: ArrayLike,
        on_bound: ArrayLike,
        names: Sequence[str],
        maximize: bool,
        backend: str,
        device: str,
        traced: bool,
        seed: int,
        seconds: float,
        compile_seconds: float,
        settings: Mapping[str, Any],
        chains: Chains,
        history: History,
        progress: Progress,
        maxcv: ArrayLike | None = None,
        radius: float = 1e-3,
        surface: Surface | None = None,
        axes: Sequence[Axis] = (),
    ) -> None:
        super().__init__(
            x=x,
            fun=fun,
            success=success,
            status=status,
            message=message,
            nit=nit,
            nfev=nfev,
            hits=hits,
            tolerance=tolerance,
            low=low,
            high=high,
            on_bound=on_bound,
            maxcv=maxcv,
            radius=float(radius),
            names=tuple(names),
            maximize=bool(maximize),
            backend=backend,
            device=device,
            traced=bool(traced),
            seed=int(seed),
            seconds=float(seconds),
            compile_seconds=float(compile_seconds),
            settings=dict(settings),
            chains=chains,
            history=history,
            progress=progress,
            surface=surface,
            axes=tuple(axes),
        )
        for name, dimensions in CELL_FIELDS.items():
            if self[name] is not None:
                shape = self.shape + (len(names),) * len(dimensions)
                array = np.broadcast_to(self[name], shape).copy()
                self[name] = array if shape else array.item()
        if not self.axes:
            self["status"] = Status(self["status"])

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of cells along each axis of the sweep; `()` for a plain run."""
        return tuple(len(axis) for axis in self.axes)

    def cell(self, *index: int) -> Result:
        """Return one cell of a sweep as a plain result; give one position per axis."""
        if len(index) != len(self.axes):
            names = [axis.name for axis in self.axes]
            raise IndexError(f"cell() takes one position for each axis of {names}, not {index}")
        own = {
            name: np.asarray(self[name])[index] for name in CELL_FIELDS if self[name] is not None
        }
        for name in ("chains", "history", "progress", "surface"):
            if self[name] is not None:
                own[name] = self[name].cell(index)
        return Result(**{**self, **own, "axes": ()})

    def hit_rate(self) -> HitRate:
        """Return the share of chains among `hits`, and what it says about another run."""
        rate = HitRate.of(self.hits, self.witnesses())
        return rate._replace(chains_needed=rate.chains_needed * self.settings.get("group", 1))

    def witnesses(self) -> int:
        """Return how many hits there could be: the chains, or their groups if they cooperate."""
        return int(-(-self.chains.fun.shape[-1] // self.settings.get("group", 1)))

    def hits_text(self) -> str:
        unit = "chains" if self.witnesses() == self.chains.fun.shape[-1] else "groups of chains"
        return f"{self.hits:,} of {self.witnesses():,} {unit}"

    def minima(
        self,
        by: Literal["position", "value"] = "position",
        *,
        limit: int | None = 100,
        radius: float | None = None,
        tolerance: float | None = None,
    ) -> Minima:
        """Group the chains' best points into distinct minima, and return the `limit` best.

        Group by value where symmetry makes many points the same minimum. `radius` and
        `tolerance` replace the result's own. Infeasible chains and NaN are left out.
        """
        if self.axes:
            raise ValueError("Each cell of a sweep has its own minima: use cell(...).minima()")
        radius = self.radius if radius is None else radius
        tolerance = self.tolerance if tolerance is None else tolerance
        return find_minima(self, by, limit, radius, tolerance)

    def plot(self, kind: str = "overview", *, chain: int = 0) -> Figure:
        """Return a Matplotlib figure, in which `chain` is the recorded chain to follow.

        A plain run has the kinds "surface", "path", "progress", "distribution" and "minima"; a
        sweep has "fun", "median", "hits", "success" and "nfev". "overview" shows them all.
        """
        from gpu_anneal.results.plots import plot

        return plot(self, kind, chain)

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Write an HDF5 file that `load` reads back. It appears whole or not at all."""
        from gpu_anneal.results.output import claim_output
        from gpu_anneal.results.writing import write_result

        with claim_output(path, overwrite=overwrite) as claimed:
            write_result(claimed, self)

    def __dir__(self) -> list[str]:
        return [*self, *(name for name in vars(Result) if not name.startswith("_"))]

    def __repr__(self) -> str:
        if self.axes:
            shown = {
                "sweep": " x ".join(f"{axis.name} ({len(axis)})" for axis in self.axes),
                "success": f"{np.count_nonzero(self.success)} of {self.success.size} cells",
                "fun": self.fun,
                "x": f"array of shape {self.x.shape}",
                "nfev": int(self.nfev.sum()),
            }
        else:
            names = ("message", "success", "fun", "x", "maxcv", "hits", "nfev")
            shown = {name: self[name] for name in names if self[name] is not None}
            shown["hits"] = self.hits_text()
        shown |= {"backend": self.backend, "seed": self.seed, "seconds": f"{self.seconds:.3g}"}
        with np.printoptions(threshold=12, edgeitems=3, linewidth=88):
            lines = [f"{name:>8}: {value}" for name, value in shown.items()]
        return "\n".join(line.replace("\n", "\n" + " " * 10) for line in lines)
