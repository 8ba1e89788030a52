"""Clustering of the chains into distinct minima, and the rate at which they found the best."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from scipy.special import betaincinv

from gpu_anneal.problem.discrete import DiscreteSpace, space_from
from gpu_anneal.problem.space import Box
from gpu_anneal.results.records import Floats, Integers, Record
from gpu_anneal.status import FEASIBLE

if TYPE_CHECKING:
    from gpu_anneal.results.result import Result

# The probability on each side of the 95% confidence interval.
_INTERVAL_TAIL = 0.025
# The probability that `chains_needed` chains all miss the minimum.
_RISK_OF_MISSING = 0.01
_MINIMA_IN_REPR = 10
# A projection on a line is exact to this share of the largest coordinate.
_ROUNDING = 1e-12


class HitRate(NamedTuple):
    """The share of chains that found the best minimum or reached a target, with its uncertainty.

    Each attribute is a float, or in a sweep an array over the cells.

    Attributes
    ----------
    share : float or ndarray
        The share of chains that found it; of groups, if the chains cooperate.
    low, high : float or ndarray
        The exact 95% confidence interval of `share` [1]_.
    chains_needed : float or ndarray
        The number of fresh chains that, at that share, find the minimum again with 99%
        probability. Infinite if there was no hit.

    References
    ----------
    .. [1] C. J. Clopper and E. S. Pearson, "The use of confidence or fiducial limits illustrated
       in the case of the binomial", Biometrika 26 (1934), 404-413.
    """

    share: Any
    low: Any
    high: Any
    chains_needed: Any

    @classmethod
    def of(cls, hits: ArrayLike, trials: Any) -> Self:
        """Return the rate for so many `hits` in so many independent `trials`."""
        hits = np.asarray(hits)
        low, high = lowest_share(hits, trials), 1 - lowest_share(trials - hits, trials)
        with np.errstate(divide="ignore", invalid="ignore"):
            share = hits / trials
        fields = (share, low, high, np.ceil(trials_needed(share)))
        return cls(*fields) if hits.ndim else cls(*map(float, fields))


def lowest_share(hits: Integers, trials: Any) -> Floats:
    """Return the lower end of the confidence interval. For the upper end, count the misses."""
    # The beta quantile is slow, and a large sweep repeats few counts.
    base = np.max(trials, initial=0) + 1
    keys, positions = np.unique(hits * base + trials, return_inverse=True)
    distinct, of = np.divmod(keys, base)
    shares = np.where(distinct > 0, betaincinv(distinct, of - distinct + 1, _INTERVAL_TAIL), 0.0)
    return shares[positions].reshape(np.shape(hits))


def trials_needed(share: Floats) -> Floats:
    """Return how many trials give a hit with 99% probability, unrounded but at least 1."""
    with np.errstate(divide="ignore"):
        return np.maximum(abs(np.log(_RISK_OF_MISSING) / np.log1p(-share)), 1)


class Minimum(NamedTuple):
    """One of the `Minima`: its best point `x`, the value `fun` there, and its `count` of chains."""

    x: Floats
    fun: float
    count: int  # type: ignore[assignment]  # hides tuple.count, which nobody wants here


@dataclass(frozen=True, repr=False, eq=False)
class Minima(Record):
    """The distinct minima that the chains found, best first.

    It is also a sequence of `Minimum`, so it has a length and can be indexed and iterated over.

    Attributes
    ----------
    x : ndarray, shape (minimum, variable)
        The best point found in each minimum.
    fun : ndarray, shape (minimum,)
        The objective's value at `x`.
    count : ndarray, shape (minimum,)
        The number of chains whose best point lies in the minimum.
    chain : ndarray, shape (minimum,)
        The index of the chain that found `x`.
    total : int
        The number of chains in the run, including those in no listed minimum.
    """

    x: Annotated[Floats, "minimum variable"]
    fun: Annotated[Floats, "minimum"]
    count: Annotated[Integers, "minimum"]
    chain: Annotated[Integers, "minimum"]
    total: Annotated[int, ""]

    def hit_rate(self) -> HitRate:
        """Return the share of chains in the first minimum, with its uncertainty."""
        return HitRate.of(self.count[0] if len(self) else 0, self.total)

    def __len__(self) -> int:
        return len(self.fun)

    def __iter__(self) -> Iterator[Minimum]:
        return map(Minimum, self.x, self.fun.tolist(), self.count.tolist())

    def __getitem__(self, index: Any) -> Minimum | list[Minimum]:
        return list(self)[index]

    def __repr__(self) -> str:
        lines = [f"{len(self)} minima hold {self.count.sum()} of {self.total} chains"]
        with np.printoptions(threshold=6, edgeitems=2, precision=6, linewidth=200):
            for x, fun, count in islice(self, _MINIMA_IN_REPR):
                lines.append(f"fun={fun:<16.10g} count={count:<8} x={x}")
        if len(self) > _MINIMA_IN_REPR:
            lines.append("...")
        return "\n".join(lines)


def sign_of(result: "Result") -> float:
    """Return the factor that turns a result's values into costs, of which lower is better."""
    return -1.0 if result.maximize else 1.0


def chain_costs(result: "Result", most_violation: float = FEASIBLE) -> Floats:
    """Return the chains' best values in the sign that is minimised; infinite where infeasible."""
    chains = result.chains
    costs = sign_of(result) * chains.fun
    if chains.maxcv is None:
        return costs
    return np.where(chains.maxcv <= most_violation, costs, np.inf)


def find_minima(
    result: "Result", by: str, limit: int | None, radius: float | None, tolerance: float
) -> Minima:
    """Cluster the chains' best points; `Result.minima` describes the arguments.

    This is leader clustering (J. A. Hartigan, Clustering Algorithms, 1975): the best chain not yet
    in a cluster starts a new one, which takes all free chains near it. Unlike single linkage, it
    cannot join two minima through a trail of chains that have not converged.
    """
    if by not in ("position", "value"):
        raise ValueError(f"by={by!r}: use 'position' or 'value'")
    if limit is not None and limit < 1:
        raise ValueError(f"limit={limit!r}: use 1 or more, or None for all minima")
    if (radius is not None and radius < 0) or tolerance < 0:
        raise ValueError(f"radius={radius!r}, tolerance={tolerance!r}: neither can be negative")

    chains, cost = result.chains, chain_costs(result, np.fmax(FEASIBLE, result.maxcv or 0.0))
    ranked = np.flatnonzero(cost < np.inf)
    ranked = ranked[np.argsort(cost[ranked], kind="stable")]

    if by == "value":
        clusters = _clusters_by_value(cost[ranked], tolerance)
    elif space := space_from(result.settings):
        clusters = _clusters_of_copies(space, chains.x[ranked], cost[ranked], tolerance)
    else:
        by_range = radius is not None or result.settings.get("method") != "adaptive"
        points = positions(result, chains.x[ranked], by_range=by_range)
        clusters = _clusters_by_position(points, result.radius if radius is None else radius)
    ranks, counts = np.array(list(islice(clusters, limit)), dtype=np.int64).reshape(-1, 2).T
    leaders = ranked[ranks]
    return Minima(chains.x[leaders], chains.fun[leaders], counts, leaders, len(cost))


def positions(result: "Result", points: Floats, *, by_range: bool = False) -> Floats:
    """Rescale points, of shape (point, variable), for measuring distances between them.

    A distance of 1 is then far in any variable. The scale is the default method's, which depends on
    the size of a value as well as on its bounds. With `by_range`, a variable with finite bounds is
    just divided by their width.
    """
    points = points.astype(float, copy=False)
    with np.errstate(all="ignore"):  # a range may be 0, or overflow
        width = result.high - result.low
        has_range = by_range & np.isfinite(width)
        shares = points / np.where(width > 0, width, 1.0)
        if has_range.all():
            return shares
        return np.where(has_range, shares, result_box(result).places(points[None], slice(None))[0])


def result_box(result: "Result") -> Box:
    """Return the bounds of a plain result as a box. A result does not say what was an integer."""
    return Box(result.names, result.low[None], result.high[None], np.zeros(len(result.names), bool))


def _clusters_by_value(costs: Floats, tolerance: float) -> Iterator[tuple[int, int]]:
    """Yield the leader's index and the size of each cluster of sorted costs."""
    first = 0
    while first < len(costs):
        end = int(np.searchsorted(costs, np.fmax(costs[first], costs[first] + tolerance), "right"))
        yield first, end - first
        first = end


def _clusters_of_copies(
    space: DiscreteSpace, points: np.ndarray, costs: Floats, tolerance: float
) -> Iterator[tuple[int, int]]:
    """Yield the leader's index and the size of each set of symmetric copies, from the best down."""
    for first, count in _clusters_by_value(costs, tolerance):
        copies: dict[bytes, list[int]] = {}
        for rank in range(first, first + count):
            copies.setdefault(space.canonical(points[rank]).tobytes(), []).append(rank)
        yield from ((ranks[0], len(ranks)) for ranks in copies.values())


def _clusters_by_position(points: Floats, radius: float) -> Iterator[tuple[int, int]]:
    """Yield the leader's index and the size of each cluster of points, which come best first.

    The points are sorted by their projections on a random line. Near points have near projections,
    so each cluster lies within one slice. A k-d tree is far slower here: minima often form a
    lattice, and its cuts then pass through the clusters.
    """
    direction = np.random.default_rng(0).standard_normal((points.shape[1],))
    projections = points @ direction
    rounding = _ROUNDING * max(points.max(initial=0), -points.min(initial=0))
    half_width = (radius + rounding) * np.abs(direction).sum()
    order = np.argsort(projections)
    points, projections = points[order], projections[order]

    free = np.ones(len(points), dtype=bool)
    for rank, leader in enumerate(np.argsort(order)):
        if not free[leader]:
            continue
        start = np.searchsorted(projections, projections[leader] - half_width, "left")
        stop = np.searchsorted(projections, projections[leader] + half_width, "right")
        distances = cdist(points[[leader]], points[start:stop], "chebyshev")[0]
        members = free[start:stop] & (distances <= radius)
        free[start:stop] &= ~members
        yield rank, int(np.count_nonzero(members))
