"""The default method's test of success: enough independent chains have found the same minimum.

Repeated hits are the usual evidence in multi-start methods: Boender and Rinnooy Kan, "Bayesian
stopping rules for multistart global optimization methods" (1987).
"""

from __future__ import annotations

import math

import numpy as np

from gpu_anneal.methods.base import Algorithm, ChainView, agreeing
from gpu_anneal.methods.state import Chain
from gpu_anneal.methods.task import Task

from .polish import Polishing
from .temperature import Thermostat

# Two values agree within this share of their size, or so many units in the last place.
_RELATIVE_TOLERANCE, _LEAST_ULPS = 1e-10, 8
# These powers of the machine epsilon give: the rounding of a value near zero, as a share of the
# energy scale; the last step of a descent at a kink; and the most that such a step may explain.
_ROUNDING_POWER, _LAST_STEP_POWER, _UNFINISHED_POWER = 0.85, 0.45, 0.4
# The evaluations must have grown by this factor since the best value was first seen.
_GROWTH_FOR_ONE_PLACE, _GROWTH_FOR_MANY_PLACES = 4, 8
# A value with many places needs this many times the usual witnesses, or this share of all.
_WITNESS_FACTOR, _MOST_WITNESSES = 4, 0.75


def tolerance(task: Task, chains: ChainView) -> np.ndarray:
    """By cell, the difference of value that rounding and the end of a descent can account for."""
    epsilon = task.space.epsilon
    values, scales = chains.read(Chain.best_energy), np.sort(chains.read(Thermostat.energy_scale))
    best, scale = values.min(axis=1, keepdims=True), scales[:, [scales.shape[1] // 4]]
    relative = max(_RELATIVE_TOLERANCE, _LEAST_ULPS * epsilon)
    rounding = np.nan_to_num(relative * abs(best) + epsilon**_ROUNDING_POWER * scale, posinf=0)
    # At a kink the slope stays, and the last small step is worth this much.
    last_step = epsilon**_LAST_STEP_POWER * chains.read(Polishing.slope)
    unfinished = np.fmin(last_step, epsilon**_UNFINISHED_POWER * scale)
    gaps = values - best
    return np.where(gaps <= rounding + unfinished, gaps, 0).max(axis=1) + rounding[:, 0]


def is_convincing(algorithm: Algorithm, chains: ChainView, agree: np.ndarray) -> np.ndarray:
    """By cell, whether enough chains share a best value that has stood for long enough."""
    values, points = chains.read(Chain.best_energy), chains.read(Chain.best_x)
    allowed = tolerance(algorithm.task, chains)
    has_best_value = agreeing(values, allowed)
    leaders = points[np.arange(len(points)), values.argmin(axis=1)]
    is_near = algorithm.task.problem.box.is_near(points, leaders, chains.cells)
    by_value = algorithm.witnesses(has_best_value)
    by_place = algorithm.witnesses(has_best_value & is_near)
    growth = chains.evaluations / chains.evaluations_to_reach(values.min(axis=1) + allowed)

    one_place = (by_place >= agree) & (2 * by_place > by_value) & (growth >= _GROWTH_FOR_ONE_PLACE)
    # Symmetry gives one minimum many places. But many different runners-up can share a value too,
    # so this needs more evidence.
    needed = np.clip(math.ceil(_MOST_WITNESSES * algorithm.groups), agree, _WITNESS_FACTOR * agree)
    many_places = (by_value >= needed) & (growth >= _GROWTH_FOR_MANY_PLACES)
    return one_place | many_places
