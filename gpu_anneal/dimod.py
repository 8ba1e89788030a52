"""A sampler for D-Wave's Ocean tools. It needs the extra `dimod`."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from gpu_anneal.api import minimize
from gpu_anneal.problem import checks
from gpu_anneal.problem.discrete import Binary, Spins

try:
    import dimod
except ModuleNotFoundError as error:
    error.add_note("Install it with: pip install 'gpu-anneal[dimod]'")
    raise

__all__ = ["AnnealingSampler"]

# These keywords of `minimize` are passed on as they are.
_PASSED_ON = ("method", "chains", "target", "maxtime", "maxfun", "device", "dtype", "disp")
# No device runs fewer chains by default, unless `maxfun` is small.
_FEWEST_USUAL_CHAINS = 16


class AnnealingSampler(dimod.Sampler):
    """A `dimod.Sampler` that searches for the ground state, with nothing to tune.

    Examples
    --------
    >>> AnnealingSampler().sample_ising({"a": 1}, {("a", "b"): -1}).first.energy.item()
    -2.0
    """

    @property
    def parameters(self) -> dict[str, list[str]]:
        return {name: [] for name in ("num_reads", "seed", "initial_states", *_PASSED_ON)}

    @property
    def properties(self) -> dict[str, Any]:
        return {}

    def sample(
        self,
        bqm: dimod.BinaryQuadraticModel,
        *,
        num_reads: int | None = None,
        seed: int | np.random.Generator | None = None,
        initial_states: Any = None,
        **keywords: Any,
    ) -> dimod.SampleSet:
        """Anneal a binary quadratic model.

        Parameters
        ----------
        bqm : dimod.BinaryQuadraticModel
            The model.
        num_reads : int, optional
            The number of samples. By default there is one for each chain.
        seed : int or numpy.random.Generator, optional
            The `rng` of `minimize`.
        initial_states : samples-like, optional
            Starts for the first chains.
        **keywords
            `method`, `chains`, `target`, `maxtime`, `maxfun`, `device`, `dtype` and `disp`, as for
            `minimize`. Others, such as another sampler's schedule, are ignored with a warning.

        Returns
        -------
        dimod.SampleSet
            The best point of each chain, from the lowest energy up. They follow no Boltzmann
            distribution. Its `info` has the search's `success`, `message`, `nfev` and `seed`.
        """
        keywords, variables = self.remove_unknown_kwargs(**keywords), list(bqm.variables)
        if num_reads is not None:
            num_reads = checks.count("num_reads", num_reads)
            if num_reads > _FEWEST_USUAL_CHAINS or keywords.keys() & {"chains", "maxfun"}:
                keywords["chains"] = max(num_reads, keywords.get("chains") or 1)
        if not variables:
            return dimod.SampleSet.from_samples_bqm((np.empty((num_reads or 1, 0)), []), bqm)
        linear, (first, second, biases), offset, *_ = bqm.to_numpy_vectors(variables)
        couplings = sparse.csr_array((biases, (first, second)), (len(variables),) * 2, np.float64)
        result = minimize(
            _energy,
            (Spins if bqm.vartype is dimod.SPIN else Binary)(len(variables)),
            (linear.astype(np.float64), couplings, float(offset)),
            x0=None if initial_states is None else _in_order(initial_states, bqm),
            rng=seed,
            record=0,
            **keywords,
        )
        points = result.chains.x[result.chains.fun.argsort(kind="stable")[:num_reads]]
        info = {name: result[name] for name in ("success", "message", "nfev", "seed")}
        return dimod.SampleSet.from_samples_bqm((points.astype(np.int8), variables), bqm, info=info)


def _energy(x: np.ndarray, linear: np.ndarray, couplings: sparse.csr_array, offset: float) -> float:
    return x @ (couplings @ x + linear) + offset


def _in_order(states: Any, bqm: dimod.BinaryQuadraticModel) -> np.ndarray:
    """Samples in any of dimod's forms, as rows in the order of a model's variables."""
    if isinstance(states, dimod.SampleSet):
        states = states.change_vartype(bqm.vartype, inplace=False)
    values, labels = dimod.as_samples(states)
    columns = {label: k for k, label in enumerate(labels)}
    if missing := [variable for variable in bqm.variables if variable not in columns]:
        raise ValueError(f"initial_states has no value for the variable {missing[0]!r}")
    return values[:, [columns[variable] for variable in bqm.variables]]
