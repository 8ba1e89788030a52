"""Distinct minima among the chains, and how reliably the best one was found."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from scipy.special import betaincinv

from gpu_anneal.results.records import Floats, Integers, Record
from gpu_anneal.status import FEASIBLE

if TYPE_CHECKING:
    from gpu_anneal.results.result import Result


class HitRate(NamedTuple):
    """The share of chains that found the best minimum; arrays over the cells in a sweep.

    `low` and `high` bound its 95% Clopper-Pearson interval. At that share, `chains_needed` fresh
    chains find the minimum again with 99% probability.
    """

    share: Any
    low: Any
    high: Any
    chains_needed: Any

    @classmethod
    def of(cls, hits: ArrayLike, chains: int) -> Self:
        hits = np.asarray(hits)
        misses = chains - hits
        low = np.where(hits > 0, betaincinv(hits, misses + 1, 0.025), 0.0)
        high = np.where(misses > 0, betaincinv(hits + 1, misses, 0.975), 1.0)
        with np.errstate(divide="ignore", invalid="ignore"):
            share = hits / chains
            needed = np.where(hits > 0, np.ceil(np.log(0.01) / np.log1p(-share)), np.inf)
        fields = (share, low, high, np.maximum(needed, 1))
        return cls(*(field if hits.ndim else float(field) for field in fields))


class Minimum(NamedTuple):
    """One row of `Minima`."""

    x: Floats
    fun: float
    count: int  # type: ignore[assignment]  # hides tuple.count, which nobody wants here


@dataclass(frozen=True, repr=False, eq=False)
class Minima(Record):
    """Distinct minima, best first. Of `total` chains, `count` found each, and `chain` did best."""

    x: Annotated[Floats, "minimum variable"]
    fun: Annotated[Floats, "minimum"]
    count: Annotated[Integers, "minimum"]
    chain: Annotated[Integers, "minimum"]
    total: Annotated[int, ""]

    def hit_rate(self) -> HitRate:
        """Return the share of chains at the first minimum, and what it says about another run."""
        return HitRate.of(self.count[:1].sum(), self.total)

    def __len__(self) -> int:
        return len(self.fun)

    def __iter__(self) -> Iterator[Minimum]:
        return map(Minimum, self.x, self.fun.tolist(), self.count.tolist())

    def __getitem__(self, index: Any) -> Minimum | list[Minimum]:
        return list(self)[index]

    def __repr__(self) -> str:
        lines = [f"{len(self)} minima hold {self.count.sum()} of {self.total} chains"]
        with np.printoptions(threshold=6, edgeitems=2, precision=6, linewidth=200):
            lines += [f"fun={fun:<16.10g} count={n:<8} x={x}" for x, fun, n in islice(self, 10)]
        return "\n".join(lines + ["..."] * (len(self) > 10))


def find_minima(
    result: "Result", by: str, limit: int | None, radius: float, tolerance: float
) -> Minima:
    """Let the best chain not yet in a group found a new one, which takes all chains near it.

    This is leader clustering. Unlike single linkage, it cannot join two minima through a trail
    of chains that have not settled.
    """
    if by not in ("position", "value"):
        raise ValueError(f"by={by!r}: use 'position' or 'value'")
    if limit is not None and limit < 1:
        raise ValueError(f"limit={limit!r}: use 1 or more, or None for all minima")
    if radius < 0 or tolerance < 0:
        raise ValueError(f"radius={radius!r}, tolerance={tolerance!r}: neither can be negative")

    chains = result.chains
    cost = -chains.fun if result.maximize else chains.fun
    usable = cost < np.inf
    if chains.maxcv is not None:
        usable &= chains.maxcv <= np.fmax(FEASIBLE, result.maxcv)
    ranked = np.flatnonzero(usable)
    ranked = ranked[np.argsort(cost[ranked], kind="stable")]

    if by == "value":
        groups = _groups_by_value(cost[ranked], tolerance)
    else:
        points = chains.x[ranked].astype(float, copy=False)
        points /= np.where(result.high > result.low, result.high - result.low, 1.0)
        groups = _groups_by_position(points, radius)
    ranks, counts = np.array(list(islice(groups, limit)), dtype=np.int64).reshape(-1, 2).T
    leaders = ranked[ranks]
    return Minima(chains.x[leaders], chains.fun[leaders], counts, leaders, len(cost))


def _groups_by_value(costs: Floats, tolerance: float) -> Iterator[tuple[int, int]]:
    """Yield the first index and the size of each group of sorted costs."""
    first = 0
    while first < len(costs):
        end = int(np.searchsorted(costs, np.fmax(costs[first], costs[first] + tolerance), "right"))
        yield first, end - first
        first = end


def _groups_by_position(points: Floats, radius: float) -> Iterator[tuple[int, int]]:
    """Yield the first index and the size of each group of points.

    Near points cast near shadows on any line, so with the points sorted by their shadows, a group
    lies in one slice. A k-d tree is far slower here: minima often form a lattice, which it splits
    through the groups.
    """
    direction = np.random.default_rng(0).standard_normal((points.shape[1],))
    shadows = points @ direction
    rounding = 1e-12 * max(points.max(initial=0), -points.min(initial=0))
    reach = (radius + rounding) * np.abs(direction).sum()
    order = np.argsort(shadows)
    points, shadows = points[order], shadows[order]

    free = np.ones(len(points), dtype=bool)
    for first, place in enumerate(np.argsort(order)):
        if free[place]:
            start = np.searchsorted(shadows, shadows[place] - reach, "left")
            near = slice(start, np.searchsorted(shadows, shadows[place] + reach, "right"))
            joining = free[near] & (cdist(points[[place]], points[near], "chebyshev")[0] <= radius)
            free[near] &= ~joining
            yield first, int(np.count_nonzero(joining))
