"""The chains' chance to reach a target that is chosen after the run, and what it costs."""

from __future__ import annotations

import reprlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, DTypeLike

from gpu_anneal.problem import checks
from gpu_anneal.results.minima import HitRate, chain_costs, lowest_share, sign_of, trials_needed
from gpu_anneal.results.records import Floats, Integers

if TYPE_CHECKING:
    from gpu_anneal.results.result import Result

# A value within this share of a target reaches it, as the same tour may be summed in any order.
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class TimeToSolution(NDArrayOperatorsMixin):
    """The evaluations that independent chains need to reach a target with 99% probability [1]_.

    Each attribute is a float, or in a sweep an array over the cells. In arithmetic, indexing and
    NumPy's functions, the object itself stands for its `evaluations`.

    Attributes
    ----------
    evaluations : float or ndarray
        The estimate. Infinite if no chain reached the target.
    low, high : float or ndarray
        Its 95% confidence interval.
    steps : float or ndarray
        The length of the chains. NaN if none reached the target.
    chains : float or ndarray
        The number of such chains that are needed, unrounded but at least 1.

    References
    ----------
    .. [1] T. F. Rønnow et al., "Defining and detecting quantum speedup", Science 345 (2014),
       420-424.
    """

    evaluations: Any
    low: Any
    high: Any
    steps: Any
    chains: Any

    def __float__(self) -> float:
        return float(self.evaluations)

    def __format__(self, specification: str) -> str:
        return format(self.evaluations if specification else repr(self), specification)

    def __getitem__(self, cell: Any) -> Any:
        return self.evaluations[cell]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Floats:
        return np.array(self.evaluations, dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **keywords: Any) -> Any:
        return getattr(ufunc, method)(*map(np.asarray, inputs), **keywords)


@dataclass(frozen=True, eq=False)
class RunLengths:
    """The run-length distribution: the share of chains that have reached a target, over time.

    The arrays have the shape (sample,), after the axes of a sweep. A cell's last sample is the end
    of its run, and any after that are NaN.

    Attributes
    ----------
    step, nfev : ndarray
        The steps so far, and the mean number of evaluations that a chain has made.
    share : ndarray
        The share of chains that have reached the target by then.
    low, high : ndarray
        The 95% confidence interval of `share`, at each sample on its own.
    group_size : int
        The number of chains that cooperate. Such a group counts as one chain in the arrays.
    """

    step: Floats
    nfev: Floats
    share: Floats
    low: Floats
    high: Floats
    group_size: int = 1

    def time_to_solution(self) -> TimeToSolution:
        """Return the time to solution for chains that end at each sample."""
        usual, fewest, most = map(trials_needed, (self.share, self.high, self.low))
        with np.errstate(invalid="ignore"):  # a cell that has not begun
            estimate, low, high = (self.nfev * trials for trials in (usual, fewest, most))
        # Where one chain may be more than enough, so may any length since the sample before.
        shorter = np.insert(self.nfev[..., :-1], 0, 0.0, axis=-1)
        low = np.where(fewest == 1, shorter, low)
        return TimeToSolution(estimate, low, high, self.step, self.group_size * usual)


def final_hit_rate(result: Result, target: ArrayLike) -> HitRate:
    """Return the share of all chains, or of their groups, that have reached `target`."""
    reached = chain_costs(result) <= _highest_cost(result, target)[..., None]
    firsts = np.arange(0, reached.shape[-1], result.group_size)
    return HitRate.of(np.logical_or.reduceat(reached, firsts, axis=-1).sum(axis=-1), len(firsts))


def run_lengths(result: Result, target: ArrayLike) -> RunLengths:
    """Return the distribution from the record `attainment`, and at the end from all chains."""
    record, final = result.attainment, final_hit_rate(result, target)
    fewest, most, trials = _hits_by_sample(result, target)
    with np.errstate(invalid="ignore"):  # cells without samples have no trials
        share = (fewest + most) / (2 * trials)
    low, high = lowest_share(fewest, trials), 1 - lowest_share(trials - most, trials)

    is_early = (record.nfev >= 0) & (record.nfev < np.asarray(result.nfev)[..., None])
    ends = is_early.sum(axis=-1, keepdims=True)
    samples = np.arange(ends.max() + 1)

    def joined(early: ArrayLike, last: ArrayLike) -> Floats:
        padded = np.append(np.where(is_early, early, np.nan), np.full(ends.shape, np.nan), axis=-1)
        return np.where(samples == ends, np.asarray(last)[..., None], padded[..., samples])

    return RunLengths(
        step=joined(record.step, result.progress.step.max(axis=-1, initial=0)),
        nfev=joined(record.nfev, result.nfev) / result.trials,
        share=joined(share, final.share),
        low=joined(low, final.low),
        high=joined(high, final.high),
        group_size=result.group_size,
    )


def at_best_length(lengths: RunLengths) -> TimeToSolution:
    """Return each cell's time to solution at the length whose interval ends lowest.

    The lowest estimate would favour a few lucky early hits. Without a hit, it is the full length.
    """
    by_length = lengths.time_to_solution()
    upper = np.where(np.isnan(by_length.high), np.inf, by_length.high)
    has_hit = (upper < np.inf).any(axis=-1)
    last = np.count_nonzero(lengths.step >= 0, axis=-1) - 1
    best = np.where(has_hit, upper.argmin(axis=-1), last)[..., None]
    fields = {
        name: np.take_along_axis(values, best, axis=-1)[..., 0]
        for name, values in vars(by_length).items()
    }
    fields["steps"] = np.where(has_hit, fields["steps"], np.nan)
    return TimeToSolution(**{name: a if a.ndim else a.item() for name, a in fields.items()})


def _hits_by_sample(result: Result, target: ArrayLike) -> tuple[Integers, Integers, Integers]:
    """The fewest and the most hits that agree with the ranks of each sample, and the trials."""
    record = result.attainment
    costs = sign_of(result) * record.fun
    reached = (costs <= _highest_cost(result, target)[..., None, None]).sum(axis=-1)
    trials = record.ranks.max(axis=-1, keepdims=True, initial=0)
    # The hits lie between the last rank that reached the target and the next one.
    ranks = np.where(record.ranks > 0, record.ranks, trials + 1)
    edges = np.concatenate([np.zeros_like(trials), ranks, trials + 1], axis=-1)
    below, above = (np.take_along_axis(edges, reached + k, axis=-1) for k in (0, 1))
    return below, above - 1, trials


def _highest_cost(result: Result, target: Any) -> Floats:
    """The checked target of each cell, in the sign that is minimised."""
    targets = np.asarray(target)
    if targets.dtype.kind not in "iuf":
        checks.refuse("target", target, "a number, or in a sweep one for each cell", TypeError)
    # A cell of a sweep may lack a value, from which its target was computed.
    if np.isinf(targets).any() or np.isnan(targets).all():
        checks.refuse("target", target, "finite")
    if targets.ndim not in (0, len(result.shape)) or any(
        given not in (1, cells) for given, cells in zip(targets.shape, result.shape, strict=False)
    ):
        raise ValueError(
            f"target must be one number, or have the shape {result.shape} of the result's cells, "
            f"not {reprlib.repr(target)}"
        )
    costs = sign_of(result) * targets
    return np.broadcast_to(costs + _ROUNDING * abs(costs), result.shape)
