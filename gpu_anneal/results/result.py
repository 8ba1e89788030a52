"""The class `Result`, which a run returns."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult

from gpu_anneal.problem.discrete import as_points, space_from
from gpu_anneal.results import result_text, study
from gpu_anneal.results.minima import HitRate, Minima, find_minima
from gpu_anneal.results.output import claim_output
from gpu_anneal.results.records import (
    CELL_FIELDS,
    RECORDS,
    Attainment,
    Axis,
    Chains,
    History,
    NamedArray,
    Progress,
    Surface,
)
from gpu_anneal.results.settings import settings_of_cell
from gpu_anneal.results.tables import to_dataframe
from gpu_anneal.status import Status

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame


class Result(OptimizeResult):
    """The outcome of a run: SciPy's `OptimizeResult`, with more fields and a few methods.

    Values are in the objective's own sign, also after `maximize`. In a sweep, the fields from `x`
    to `maxcv` are arrays with the sweep's axes in front; the constructor repeats a value that is
    given without them for every cell.

    Attributes
    ----------
    x : ndarray, shape (variable,)
        The best point that any chain saw. In a discrete space it holds integers.
    fun : float
        The objective's value at `x`.
    success : bool
        Whether the run met its stop rule.
    status : Status
        Why the run ended.
    message : str
        The same in words, with advice.
    nit, nfev : int
        The number of steps taken, and of points evaluated.
    hits : int
        The number of chains that reached the best minimum independently.
    tolerance : float
        The largest difference in value that counts as the same minimum.
    low, high : ndarray, shape (variable,)
        The bounds; infinite where there is none.
    on_bound : ndarray of bool, shape (variable,)
        Whether `x` lies on a bound.
    maxcv : float or None
        The largest violation of a constraint at `x`. None without constraints.
    radius : float
        The largest difference in each variable that counts as the same minimum, as a share of its
        range. For the default method it is at most that share of about ten times the value.
    objective : str
        The name of the function, or the text of a lambda or formula. Empty in a file of version 1.
    names : tuple of str
        The names of the variables.
    maximize : bool
        Whether the run looked for the largest value.
    seed : int
        The value of `rng` that repeats the run.
    settings : dict
        The method and its settings.
    backend, device : str
        What ran the chains, and on which processor.
    traced : bool
        Whether the objective was traced, rather than called as a black box.
    seconds, compile_seconds : float
        The time spent searching, and compiling.
    chains : Chains
        The final state of every chain.
    history : History
        The paths of the recorded chains.
    progress : Progress
        Statistics of all chains over the run.
    attainment : Attainment
        The chains' best values over the run, from which `run_lengths` answers.
    surface : Surface or None
        The objective on a grid through `x`.
    axes : tuple of Axis
        The axes of a sweep. Empty for a plain run.

    See Also
    --------
    gpu_anneal.load : Read a result from its file.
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
        attainment: Attainment | None = None,
        objective: str = "",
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
            objective=objective,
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
            attainment=attainment or Attainment.empty(tuple(map(len, axes))),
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
        if space := space_from(settings):
            self["x"] = as_points(self["x"], space)
            best, last = (as_points(points, space) for points in (chains.x, chains.last_x))
            self["chains"] = replace(chains, x=best, last_x=last)

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of cells along each axis of the sweep; `()` for a plain run."""
        return tuple(len(axis) for axis in self.axes)

    def cell(self, *index: int | str) -> Result:
        """Return one cell of a sweep as a plain result.

        Parameters
        ----------
        *index : int or str
            For each axis, the cell's position, counted from 0, or its label as text.

        Returns
        -------
        Result

        Raises
        ------
        IndexError
            If the sweep has no such cell.
        """
        if len(index) != len(self.axes):
            names = [axis.name for axis in self.axes]
            raise IndexError(f"cell() takes one position for each axis of {names}, not {index}")
        pairs = zip(self.axes, index, strict=True)
        at = tuple(axis.position(item) if isinstance(item, str) else item for axis, item in pairs)
        return type(self)(**{**self, **self._fields_of_cell(at), "axes": ()})

    def _fields_of_cell(self, at: tuple[int, ...]) -> dict[str, Any]:
        fields = {name: values[at] for name, values, _ in self.cell_arrays()}
        fields["settings"] = settings_of_cell(self.settings, self.axes, at)
        return fields | {name: self[name].cell(at) for name in RECORDS if self[name] is not None}

    def groups(self) -> dict[str, list[NamedArray]]:
        """Return the arrays of the result, by the group that holds them in the HDF5 file."""
        records = {name: list(self[name].arrays()) for name in RECORDS if self[name] is not None}
        return records | {"best": list(self.cell_arrays())}

    def cell_arrays(self) -> Iterator[NamedArray]:
        """Yield the fields from `x` to `maxcv` that are not None, as a record yields its arrays."""
        for name, dimensions in CELL_FIELDS.items():
            if self[name] is not None:
                yield NamedArray(name, np.asarray(self[name]), dimensions)

    def hit_rate(self, target: ArrayLike | None = None) -> HitRate:
        """Return the share of chains that reached a target, or else found the best minimum.

        Parameters
        ----------
        target : float or array_like, optional
            A value of the objective. In a sweep, there may be one for each cell.

        Returns
        -------
        HitRate
            The share, its confidence interval, and the chains that another run would need.
        """
        if target is None:
            rate = HitRate.of(self.hits, self.trials)
        else:
            rate = study.final_hit_rate(self, target)
        return rate._replace(chains_needed=rate.chains_needed * self.group_size)

    def run_lengths(self, target: ArrayLike) -> study.RunLengths:
        """Return the share of chains that have reached a target, as they grow longer.

        Parameters
        ----------
        target : float or array_like
            As for `hit_rate`.

        Returns
        -------
        RunLengths
            The share with its confidence interval, at steps and evaluations from start to end.
        """
        return study.run_lengths(self, target)

    def time_to_solution(self, target: ArrayLike) -> study.TimeToSolution:
        """Return the evaluations that reach a target with 99% probability, at the best length.

        Many short chains may cost less than a few long ones. This weighs all lengths up to the
        run's own.

        Parameters
        ----------
        target : float or array_like
            As for `hit_rate`.

        Returns
        -------
        TimeToSolution
            The evaluations with their confidence interval, and the steps and chains to use.
        """
        return study.at_best_length(self.run_lengths(target))

    @property
    def group_size(self) -> int:
        """The number of chains that cooperate; 1 if all are independent."""
        return int(self.settings.get("group", 1))

    @property
    def trials(self) -> int:
        """The number of independent searches. Chains that cooperate in a group count as one."""
        return math.ceil(self.chains.fun.shape[-1] / self.group_size)

    def minima(
        self,
        by: Literal["position", "value"] = "position",
        *,
        limit: int | None = 100,
        radius: float | None = None,
        tolerance: float | None = None,
    ) -> Minima:
        """Cluster the chains' best points into distinct minima.

        Parameters
        ----------
        by : {"position", "value"}
            What makes two points the same minimum. "value" suits problems whose symmetry gives
            one minimum many positions. In a discrete space, "position" joins the copies of a point
            that have its value: a tour from another start or backwards, renamed labels, flipped
            bits or spins, and a subset in another order.
        limit : int or None
            The number of minima to find, from the best down. None finds all.
        radius : float, optional
            By position, the largest difference within one minimum, as a share of each variable's
            range, or of about ten times its value where the range is infinite. By default, points
            are grouped as the method itself does; see the attribute `radius`.
        tolerance : float, optional
            By value, the largest difference within one minimum. By default the result's own.

        Returns
        -------
        Minima
            The minima, best first. Chains that saw no finite, feasible value are left out.

        Raises
        ------
        ValueError
            For a sweep: pick a `cell` first.
        """
        if self.axes:
            raise ValueError("Each cell of a sweep has its own minima: use cell(...).minima()")
        tolerance = self.tolerance if tolerance is None else tolerance
        return find_minima(self, by, limit, radius, tolerance)

    def plot(
        self,
        kind: str = "overview",
        *,
        ax: Axes | None = None,
        target: ArrayLike | None = None,
        chain: int = 0,
        variables: Sequence[str | int] | str | int | None = None,
        func: Callable[..., Any] | None = None,
        args: Any = None,
        where: Mapping[str, Any] | None = None,
    ) -> Figure:
        """Draw the result.

        Parameters
        ----------
        kind : str
            For a plain run, "surface", "path", "progress", "distribution", "waterfall", "minima",
            "ecdf" or "tts". For a sweep, "fun", "median", "hits", "tts", "length", "steps", "ecdf",
            "waterfall", "success", "nfev" or "params". "overview" shows those that inform.
        ax : matplotlib.axes.Axes, optional
            Where to draw. A figure of several panels shares out the room of these axes.
        target : float or array_like, optional
            The value to reach, for "ecdf", "tts", "length", "steps" and "hits". The title names it.
        chain : int
            The recorded chain that "surface" and "path" follow.
        variables : sequence of str or int, optional
            One or two variables for "surface" and "minima", or any for "params".
        func : callable, optional
            The objective, from which "surface" computes a fresh slice through the best point.
        args : tuple, optional
            Further arguments of `func`.
        where : dict, optional
            For some axes of a sweep, by name, the value or the values to draw.

        Returns
        -------
        matplotlib.figure.Figure

        Raises
        ------
        ValueError
            If the result lacks what this kind shows, or the kind has no use for a keyword.
        """
        from gpu_anneal.results.plots import Request, plot  # Matplotlib is slow to import

        return plot(self, kind, Request(chain, target, variables, func, args, where), ax)

    def to_dataframe(self, table: str = "best") -> DataFrame:
        """Return one of the tables of `gpu-anneal export`, indexed by the axes of a sweep.

        Parameters
        ----------
        table : {"best", "chains", "minima", "history", "progress"}
            The table. "best" has a row for each cell.

        Returns
        -------
        pandas.DataFrame
        """
        return to_dataframe(self, table)

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Write the result to an HDF5 file, which appears whole or not at all.

        Parameters
        ----------
        path : str or path-like
            The file, in a folder that exists.
        overwrite : bool
            Whether to replace a file that exists.

        Raises
        ------
        OSError
            If the file exists, another run is writing it, or it cannot be written.
        """
        from gpu_anneal.results.writing import write_result  # h5py is slow to import

        with claim_output(path, overwrite=overwrite) as claimed:
            write_result(claimed, self)

    def __dir__(self) -> list[str]:
        own = {*vars(Result), *vars(type(self))}
        return [*self, *(name for name in own if not name.startswith("_"))]

    def __repr__(self) -> str:
        return result_text.as_text(self)
