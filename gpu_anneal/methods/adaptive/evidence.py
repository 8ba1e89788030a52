"""The default method's test of success: enough independent chains have found the same minimum.

Repeated hits are the usual evidence in multi-start methods: Boender and Rinnooy Kan, "Bayesian
stopping rules for multistart global optimization methods" (1987). But chains also agree on a
plateau, where they could not have disagreed, so a plateau needs more.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from gpu_anneal.methods.base import Algorithm, ChainView, agreeing
from gpu_anneal.methods.state import Chain
from gpu_anneal.methods.task import Calling
from gpu_anneal.methods.window import ChainWindow
from gpu_anneal.problem.space import SAME_PLACE

from .challenge import RELATIVE_TOLERANCE, Challenge, Noise, is_rounded, noise_tolerance
from .magnitudes import Magnitudes
from .polish import Polishing
from .temperature import Thermostat

_LEAST_ULPS = 8
# "The best few" are so many chains.
_BEST_FEW = 3
# Of those, no more than this share of all chains count as runners-up.
_RUNNERS_UP = 1 / 5
# A descent may end this far from a kink, in widths of its window, as a power of epsilon.
_LAST_STEP_POWER = 0.33
# With one-sided finite differences, it may end this share of the value above the minimum.
_BIAS_OF_DIFFERENCES = 1e-7
# As a share of the energy scale, the most that the rest of such a descent can account for.
_MOST_UNFINISHED = 1e-4
# As shares of that scale, the noise that is more than rounding, and the most that counts as noise.
_LEAST_NOISE, _MOST_NOISE = 1e-12, 1e-2
# The evaluations must have grown by this factor since the best value was first seen.
_GROWTH_FOR_ONE_PLACE, _GROWTH_FOR_MANY_PLACES, _GROWTH_FOR_ANY_PLACES = 4, 8, 32
# A value with many places needs this many times the usual witnesses, or this share of all.
_WITNESS_FACTOR, _MOST_WITNESSES = 4, 0.75
# A clear best point is unanimous with this share of the chains, and any needs at least so many.
_MAJORITY, _FEWEST_UNANIMOUS = 0.5, 8
# As multiples of a minimum's size: how far above it a descent has missed it, and has missed by far.
_MISS, _FAR_MISS = 0.01, 9
# A variable is not determined if this share of the witnesses all differ in it, within limits.
_DISTINCT_SHARE, _FEWEST_DISTINCT, _MOST_DISTINCT = 0.7, 4, 16


class Evidence:
    """Statistics of the chains' best points, from which the search decides if it has succeeded.

    The first axis of every array is the cell.
    """

    def __init__(self, algorithm: Algorithm, chains: ChainView):
        self.algorithm, self.chains = algorithm, chains
        self.box = algorithm.task.problem.box
        self.is_black_box = algorithm.task.calling is not Calling.TRACED
        self.has_wide_bounds = self.box.is_wide[chains.cells]
        self.values = chains.read(Chain.best_energy)
        self.best = self.values.min(axis=1)

    @cached_property
    def points(self) -> np.ndarray:
        return self.chains.read(Chain.best_x)

    @cached_property
    def leaders(self) -> np.ndarray:
        """The best point of each cell, as (cell, variable)."""
        return self.of_leader(self.points)

    @cached_property
    def energy_scale(self) -> np.ndarray:
        """The median of the chains' energy scales."""
        scales = np.sort(self.chains.read(Thermostat.energy_scale))
        return scales[:, scales.shape[1] // 2]

    @cached_property
    def is_near(self) -> np.ndarray:
        """A mask (cell, chain) of the chains whose best point is close to the cell's best."""
        return self.box.is_near(self.points, self.leaders[:, None], self.chains.cells)

    @cached_property
    def noise(self) -> np.ndarray:
        """The noise level of the objective: the median of what the best few chains measured.

        A level too large to be noise, compared with the energy scale, counts as 0.
        """
        levels = self.of_best_few(Noise.level)
        levels = np.sort(np.where(levels <= _MOST_NOISE * self.energy_scale[:, None], levels, 0))
        return levels[:, levels.shape[1] // 2]

    @cached_property
    def is_noisy(self) -> np.ndarray:
        """Whether the noise is too large for finite differences to polish a point."""
        if not self.is_black_box:
            return np.zeros(len(self.best), bool)
        least = np.maximum(RELATIVE_TOLERANCE * abs(self.best), _LEAST_NOISE * self.energy_scale)
        return (self.noise > least) | is_rounded(self.of_best_few(Noise.dead_zone)).any(axis=1)

    @cached_property
    def tolerance(self) -> np.ndarray:
        """How far above the best value a chain may be and still count as having found it.

        It allows for noise, rounding, a solver's tolerance and a descent that stopped just short.
        """
        epsilon, size = self.algorithm.task.space.epsilon, np.nan_to_num(abs(self.best), posinf=0)
        noise = np.maximum(noise_tolerance(size, self.noise), _LEAST_ULPS * epsilon * size)
        # At a kink the slope stays, and the last small step is worth this much. But far from the
        # leader, a steep slope may also mean that a chain is stuck.
        last_step = epsilon**_LAST_STEP_POWER * self.chains.read(Polishing.slope)
        if self.is_black_box:
            last_step += np.where(self.is_near, _BIAS_OF_DIFFERENCES * size[:, None], 0.0)
        most = np.where(
            self.is_near, self.energy_scale[:, None], np.minimum(self.energy_scale, size)[:, None]
        )
        unfinished = np.fmin(last_step, _MOST_UNFINISHED * most)
        # A solver's choice of steps makes the objective rough.
        unfinished += np.where(self.is_near, self.algorithm.task.solver_error * size[:, None], 0.0)
        gaps = self.values - self.best[:, None]
        return np.where(gaps <= noise[:, None] + unfinished, gaps, 0).max(axis=1) + noise

    @cached_property
    def has_best_value(self) -> np.ndarray:
        """A mask (cell, chain) of the chains that reached the best value, within the tolerance."""
        return agreeing(self.values, self.tolerance)

    @cached_property
    def witnesses(self) -> np.ndarray:
        """The number of independent chains that reached the best value."""
        return self.algorithm.witnesses(self.chains, self.has_best_value)

    @cached_property
    def is_far_twin(self) -> np.ndarray:
        """A mask (cell, chain) of the witnesses that lie apart from the one most like `x0`."""
        cells, points = self.chains.cells, self.points
        start = self.algorithm.task.problem.starts[cells, :1]
        distances = np.nansum(abs(points - start) / (abs(points) + abs(start)), axis=2)
        distances[~self.has_best_value] = np.inf
        nearest = points[np.arange(len(cells)), distances.argmin(axis=1)]
        return self.has_best_value & ~self.box.is_near(points, nearest[:, None], cells)

    @cached_property
    def is_small(self) -> np.ndarray:
        """Whether the best point is tiny compared with the bounds, or a bound is infinite."""
        magnitudes = Magnitudes(self.algorithm.task, self.chains.cells)
        return magnitudes.is_small(self.leaders[:, None])[:, 0]

    @cached_property
    def needs_magnitudes(self) -> np.ndarray:
        """Whether the search needs windows on a log scale.

        It does if nothing has been found, or if the best point is tiny compared with the bounds and
        no chain that sampled the whole box uniformly has found it.
        """
        found_evenly = self.has_best_value & (self.chains.read(ChainWindow.is_whole) > 0)
        return (self.is_small & ~found_evenly.any(axis=1)) | (self.best == np.inf)

    @cached_property
    def has_even_runner_up(self) -> np.ndarray:
        """Whether one of the best few chains has searched the whole box evenly."""
        count = max(1, int(_RUNNERS_UP * self.algorithm.chains))
        is_whole = self.of_best_few(ChainWindow.is_whole)[:, :count]
        return is_whole.any(axis=1) & (self.best < np.inf)

    @cached_property
    def is_on_plateau(self) -> np.ndarray:
        return np.asarray(self.is_flat.any(axis=1))

    @cached_property
    def is_dubious(self) -> np.ndarray:
        """Whether, within wide bounds, a chain dissents or a variable is undetermined.

        Most of a wide box leads to such points, as where a fitted peak lies far outside the data.
        """
        is_undetermined = self.is_undetermined.any(axis=1)
        has_dissent = self.has_wide_bounds & ~self.has_best_value.all(axis=1)
        return has_dissent | ((self.has_wide_bounds | self.is_small) & is_undetermined)

    @cached_property
    def is_shallow(self) -> np.ndarray:
        """Whether, within wide bounds, the first descents that missed the best value came close.

        A broad false minimum of a misfit explains only a part of the data, and can draw every chain
        while the narrow true one draws none. A noisy fit looks the same, which only costs time.
        """
        depths = self.chains.read(Polishing.first_energy) - self.best[:, None]
        size = abs(self.best)[:, None]
        has_missed = (depths > _MISS * size + self.tolerance[:, None]) & (depths < np.inf)
        is_close = has_missed & (depths < _FAR_MISS * size)
        is_typical = 2 * is_close.sum(axis=1) >= has_missed.sum(axis=1)
        return self.has_wide_bounds & is_close.any(axis=1) & is_typical

    @cached_property
    def is_unclear(self) -> np.ndarray:
        """Whether the best point needs a longer search: it is badly scaled, flat or noisy."""
        return self.needs_magnitudes | self.is_on_plateau | self.is_noisy

    @cached_property
    def is_at_infinity(self) -> np.ndarray:
        """A mask (cell, variable) of the best point's variables that ran off to infinity."""
        at_wall = self.box.is_at_infinity(self.leaders, self.chains.cells)
        return at_wall & ~self.is_flat & (self.best < np.inf)[:, None]

    @cached_property
    def is_flat(self) -> np.ndarray:
        """A mask (cell, variable) of the variables in which the objective is flat at its best.

        A chain with the best value changed the variable by a tenth or more, and got the same value.
        """
        return self._seen_by_witness(Challenge.is_flat)

    @cached_property
    def has_no_effect(self) -> np.ndarray:
        """A mask (cell, variable) of the variables for which no tested change altered the value."""
        return self.is_flat & ~self._seen_by_witness(Challenge.has_effect)

    @cached_property
    def is_undetermined(self) -> np.ndarray:
        """A mask (cell, variable) of the variables for which many values are equally good."""
        count = self.has_best_value.sum(axis=1, keepdims=True)
        cells = self.chains.cells
        is_zero = abs(self.points) < self.box.near_zero[cells, None]
        places = self.box.places(np.where(is_zero, 0.0, self.points), cells)
        places = np.sort(np.where(self.has_best_value[..., None], places, np.nan), axis=1)
        distinct = 1 + (np.diff(places, axis=1) > SAME_PLACE).sum(axis=1)
        enough = np.clip(_DISTINCT_SHARE * count, _FEWEST_DISTINCT, _MOST_DISTINCT)
        return self.is_flat | (distinct >= enough)

    @cached_property
    def has_varied(self) -> np.ndarray:
        """Whether the objective was seen not to be constant, or the bounds fix every variable."""
        cells = self.chains.cells
        return (
            (self.values > self.best[:, None]).any(axis=1)
            | self.chains.read(Thermostat.energy_scale).any(axis=1)
            | self.chains.read(Challenge.has_effect).any(axis=(1, 2))
            | (self.box.low[cells] == self.box.high[cells]).all(axis=1)
        )

    @cached_property
    def is_unanimous(self) -> np.ndarray:
        """Whether most chains have the best value, at a fit that determines every variable.

        It must also leave nothing but noise. What a model misses may be what a narrow basin fits.
        """
        explains_data = self.algorithm.task.explains_data
        assert explains_data is not None
        share = np.where(self.is_unclear, _MOST_WITNESSES, _MAJORITY)
        is_common = self.witnesses >= np.maximum(share * self.algorithm.groups, _FEWEST_UNANIMOUS)
        is_firm = is_common & ~self.is_undetermined.any(axis=1)
        return is_firm & explains_data(self.leaders, self.chains.cells)

    def has_many_witnesses(self, agree: np.ndarray) -> np.ndarray:
        """Whether so many chains have the best value that more could add nothing to the verdict."""
        most = math.ceil(_MOST_WITNESSES * self.algorithm.groups)
        return self.witnesses >= np.clip(most, agree, _WITNESS_FACTOR * agree)

    def is_convincing(self, agree: np.ndarray, most_credit: Any = 1.0) -> np.ndarray:
        """Whether enough chains share a best value that has stood for long enough.

        Surplus witnesses count as time, up to the factor `most_credit`. Many chains need that, as
        they have made many evaluations before a value can first be seen.
        """
        algorithm, chains = self.algorithm, self.chains
        by_value = self.witnesses
        by_place = algorithm.witnesses(chains, self.has_best_value & self.is_near)
        growth = chains.evaluations / chains.evaluations_to_reach(self.best + self.tolerance)
        growth *= np.clip(by_value / agree, 1, np.maximum(most_credit, 1))

        one_place = (by_place >= agree) & (2 * by_place > by_value)
        # Symmetry gives one minimum many places. But many different runners-up can share a value
        # too, so this needs more witnesses, or far more time.
        many_places = self.has_many_witnesses(agree)
        return self.has_varied & (
            (one_place & (growth >= _GROWTH_FOR_ONE_PLACE))
            | ((by_value >= agree) & (growth >= _GROWTH_FOR_ANY_PLACES))
            | (many_places & (growth >= _GROWTH_FOR_MANY_PLACES))
        )

    @cached_property
    def _best_few(self) -> np.ndarray:
        return self.values.argsort(axis=1, kind="stable")[:, :_BEST_FEW]

    def of_leader(self, by_chain: np.ndarray) -> np.ndarray:
        """The entries of each cell's best chain, from an array (cell, chain, ...)."""
        return by_chain[np.arange(len(self.best)), self.values.argmin(axis=1)]

    def of_best_few(self, field: str) -> np.ndarray:
        """A field of the best few chains, as (cell, rank)."""
        return np.take_along_axis(self.chains.read(field), self._best_few, axis=1)

    def _seen_by_witness(self, field: str) -> np.ndarray:
        """A mask (cell, variable) of where a chain with the best value set a `Challenge` flag."""
        tested = self.chains.read(Challenge.energy_tested)
        counts = self.has_best_value & (tested <= (self.best + 2 * self.tolerance)[:, None])
        return ((self.chains.read(field) > 0) & counts[..., None]).any(axis=1)
