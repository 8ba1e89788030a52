"""Decides from the evidence which kinds of window the chains get. `magnitudes.py` draws them."""

from __future__ import annotations

import numpy as np

from gpu_anneal.methods.base import ChainView
from gpu_anneal.methods.state import Chain
from gpu_anneal.methods.task import Task
from gpu_anneal.methods.window import ChainWindow

from .budget import Budget
from .challenge import Challenge
from .evidence import Evidence
from .magnitudes import FEW, HALF, MOST, Centres, Magnitudes
from .temperature import Thermostat


def for_first_round(task: Task, cells: np.ndarray, chains: int) -> dict[str, np.ndarray]:
    """The first windows, as state fields. Given starts are a hint of the variables' sizes."""
    starts, hints = task.problem.starts[cells], None
    if starts.size:
        points = np.nan_to_num(starts[:, np.arange(chains) % starts.shape[1]])
        hints = Centres(points, are_own=np.zeros(points.shape[:2], bool))
    shares = np.where(task.problem.box.is_wide[cells], HALF, MOST)
    return Magnitudes(task, cells).for_round(0, chains, shares, hints)


def for_round(
    evidence: Evidence, budget: Budget, start: int, agree: np.ndarray, repeats: np.ndarray
) -> dict[str, np.ndarray]:
    """The windows of a later round. `repeats` marks the chains whose best point is ignored."""
    algorithm, chains = evidence.algorithm, evidence.chains
    shares, centres = _even_shares(evidence, budget), _centres(evidence, agree, repeats)
    magnitudes = Magnitudes(algorithm.task, chains.cells)
    fields = magnitudes.for_round(start, algorithm.chains, shares, centres)
    # The scale of the energy only holds for the window that it was measured in.
    is_same = chains.read(ChainWindow.is_whole) * fields[ChainWindow.is_whole]
    return fields | {Thermostat.energy_scale: is_same * chains.read(Thermostat.energy_scale)}


def for_polish(task: Task, chains: ChainView) -> dict[str, np.ndarray]:
    """The windows of a round's polish."""
    # Within tight bounds, a value that an even search left near 0 says nothing of its scale, and a
    # window of its size would only slow the descent.
    is_tight = ~task.problem.box.is_wide[chains.cells, None]
    stay_even = is_tight & (chains.read(ChainWindow.is_whole) > 0)
    return Magnitudes(task, chains.cells).for_polish(chains.read(Chain.best_x), stay_even)


def _even_shares(evidence: Evidence, budget: Budget) -> np.ndarray:
    """By cell, the share of the chains that are to search the whole box evenly."""
    is_too_coarse = evidence.needs_magnitudes & ~evidence.has_even_runner_up
    # Until the other windows have had a fair chance, an even search has proved nothing.
    is_early = evidence.chains.evaluations <= budget.for_magnitudes
    is_in_doubt = (
        evidence.needs_magnitudes | evidence.is_on_plateau | (evidence.has_wide_bounds & is_early)
    )
    return np.select([is_too_coarse, is_in_doubt], [FEW, HALF], MOST)


def _centres(evidence: Evidence, agree: np.ndarray, repeats: np.ndarray) -> Centres:
    """The point for each chain to zoom in on, without the variables in which it is flat.

    That is the chain's own best. But where the bounds do not tell the sizes of the variables, the
    chains that lag behind take them from the best point, until it has enough witnesses.
    """
    chains, values = evidence.chains, evidence.values
    has_point = (values < np.inf) & ~repeats
    own = np.where(has_point[..., None], evidence.points, 0.0)
    own[chains.read(Challenge.is_flat) > 0] = 0.0
    lacks_sizes = evidence.has_wide_bounds | evidence.needs_magnitudes
    needs_followers = lacks_sizes & ~evidence.has_many_witnesses(agree)
    follows = needs_followers[:, None] & ~evidence.has_best_value
    leaders = evidence.of_leader(own)[:, None]
    return Centres(np.where(follows[..., None], leaders, own), are_own=~follows)
