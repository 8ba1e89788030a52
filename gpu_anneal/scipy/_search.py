"""What the functions with SciPy's signatures share: their arguments, and a search within limits."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import Bounds

from gpu_anneal.api import checked_call
from gpu_anneal.engine.attempts import solve
from gpu_anneal.engine.options import CallLimit
from gpu_anneal.objective import TracedObjective
from gpu_anneal.problem.bounds import refuse_discrete
from gpu_anneal.results.result import Result

_SEEDS = 2**63
_OPEN = (-np.inf, np.inf)


def search(
    func: Callable[..., Any],
    bounds: Any,
    args: Any,
    most_calls: int | None,
    is_drop_in: bool = True,
    **keywords: Any,
) -> Result:
    """`minimize`, but a black box is called `most_calls` times at most, and `nfev` counts all."""
    with np.errstate(all="ignore"):
        problem, method, options = checked_call(func, bounds, args, keywords)
        limit = None if most_calls is None else CallLimit(most_calls, problem.starts.shape[1])
        result = solve(problem, method, replace(options, call_limit=limit, is_drop_in=is_drop_in))
    if limit and not result.traced:
        result["nfev"] = result.nfev + limit.used
    return result


def traces(
    func: Callable[..., Any], bounds: Any, args: Any, limit: CallLimit, **keywords: Any
) -> bool:
    """Whether `minimize` would trace a problem. The calls that this takes count toward `limit`."""
    with np.errstate(all="ignore"):
        problem, _, _ = checked_call(func, bounds, args, keywords)
        try:
            TracedObjective.of(problem, lambda note: None, limit.count_call)
        # Apart from a refusal, the function may raise anything where SciPy would never call it.
        except Exception:
            return False
    return True


def arguments(args: Any) -> tuple[Any, ...]:
    """SciPy's `args`, which may be any sequence, or `None`."""
    return () if args is None else tuple(args)


def limits(bounds: Any) -> np.ndarray:
    """SciPy's bounds as (variable, side)."""
    refuse_discrete(bounds)
    if isinstance(bounds, Bounds):
        return np.column_stack(np.broadcast_arrays(bounds.lb, bounds.ub)).astype(float)
    pairs = np.array(list(bounds), object)
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise ValueError("bounds must be a Bounds, or a pair (min, max) for each variable")
    return np.where(np.vectorize(lambda side: side is None)(pairs), _OPEN, pairs).astype(float)


def one_seed(name: str, rng: Any, seed: Any) -> Any:
    """The `rng` of `minimize`. As in SciPy, `np.random.seed` decides if neither is given."""
    if rng is not None and seed is not None:
        raise TypeError(f"{name}() got both rng and seed, which are two names for one argument")
    given = seed if rng is None else rng
    if given is None or given is np.random:
        return int(np.random.randint(_SEEDS, dtype=np.int64))
    if isinstance(given, np.random.RandomState):
        return int(given.randint(_SEEDS, dtype=np.int64))
    return given if isinstance(given, int | np.integer) else np.random.default_rng(given)


def takes_result(callback: Callable[..., Any]) -> bool:
    """Whether SciPy would pass a callback an `OptimizeResult`, as its parameter's name asks."""
    try:
        return set(inspect.signature(callback).parameters) == {"intermediate_result"}
    except ValueError:  # compiled code
        return False
