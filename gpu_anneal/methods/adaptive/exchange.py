"""Cooperation between chains: poor ones go on from the best points of their group.

This is the resampling of Aldous and Vazirani, "Go with the winners algorithms" (1994). It stays
within small groups, so that the groups remain independent witnesses.
"""

import numpy as np

from gpu_anneal.methods.base import ChainView
from gpu_anneal.methods.state import Chain

GROUP_SIZE = 4
_REPLACED = 2


def resampled(chains: ChainView) -> np.ndarray:
    """The chains' current points, with the worst two of each group moved to its two best points."""
    points = chains.read(Chain.x)
    firsts = np.arange(points.shape[1] // GROUP_SIZE) * GROUP_SIZE

    def ranked(field: str) -> np.ndarray:
        """The numbers of the chains as (cell, group, rank), from the lowest value up."""
        groups = chains.read(field)[:, firsts[:, None] + np.arange(GROUP_SIZE)]
        return firsts[:, None] + groups.argsort(axis=2, kind="stable")

    cells = np.arange(len(points))[:, None, None]
    poor, good = ranked(Chain.energy)[..., -_REPLACED:], ranked(Chain.best_energy)[..., :_REPLACED]
    points[cells, poor] = chains.read(Chain.best_x)[cells, good]
    return points
