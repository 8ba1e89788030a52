"""The public functions. They check the arguments and hand over to the engine."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection
from dataclasses import replace
from os import PathLike
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gpu_anneal.backends import Card
from gpu_anneal.engine.attempts import forecast, kernel_source, solve
from gpu_anneal.engine.options import Options
from gpu_anneal.methods.adaptive import Adaptive
from gpu_anneal.methods.base import Method
from gpu_anneal.methods.classic import Classic
from gpu_anneal.problem import checks
from gpu_anneal.problem.problem import Problem, make_problem
from gpu_anneal.problem.sweep import Each
from gpu_anneal.results.result import Result
from gpu_anneal.results.starts import earlier_bounds, earlier_starts

_METHODS: dict[str, Callable[[], Method]] = {"adaptive": Adaptive, "classic": Classic}

# Keywords of SciPy's optimisers, with what to write here.
_FROM_SCIPY = {
    "seed": "rng=",
    "maxiter": "maxfun= or maxtime=, or method=Classic(steps=...)",
    "popsize": "chains=",
    "init": "x0=, with a row for each chain",
    "initial_temp": "method=Classic(temperature=...)",
    "tol": "target=, or method=Adaptive(effort=...)",
    "atol": "target=, or method=Adaptive(effort=...)",
    "polish": "the default method, which polishes, or method='classic', which does not",
    "no_local_search": "method='classic'",
    "jac": "nothing: gradients come from the traced objective",
    "maxfev": "maxfun=",
}
_OF_SCIPY = {
    *_FROM_SCIPY,
    *("strategy", "mutation", "recombination", "updating"),
    *("minimizer_kwargs", "restart_temp_ratio", "visit", "accept"),
}


def minimize(
    func: Callable[..., Any],
    bounds: Any = None,
    args: Any = (),
    *,
    method: str | Method = "adaptive",
    chains: int | None = None,
    x0: ArrayLike | Each | Result | None = None,
    rng: int | np.random.Generator | None = None,
    target: float | None = None,
    maxtime: float | None = None,
    maxfun: int | None = None,
    device: str | list[int] = "auto",
    fuse: bool | None = None,
    trace: bool = True,
    vectorized: bool = False,
    dtype: DTypeLike = "float64",
    record: int = 4,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    resume: bool = False,
    callback: Callable[[Any], bool | None] | None = None,
    disp: bool | None = None,
    integrality: ArrayLike | None = None,
    constraints: Any = None,
    workers: int | Callable[..., Any] = 1,
    client: Any = None,
    **unknown: Any,
) -> Result:
    """Find the global minimum of a function.

    Parameters
    ----------
    func : callable
        ``func(x, *args)`` takes one point and returns one number.
    bounds : sequence of (low, high), scipy.optimize.Bounds, dict or space, optional
        The range of each variable, with None or infinity for no bound. A dict
        ``{name: (low, high)}`` also names the variables. With `x0`, it may be left out.
        With the space `Permutation`, `Binary`, `Spins`, `Labels` or `Subset`, `x` holds integers.
    args : tuple, optional
        Further arguments of `func`. Any may be an `Each`, which makes a sweep.
    method : {"adaptive", "classic"}, Adaptive or Classic
        The method, by its name or with settings.
    chains : int, optional
        The number of independent chains. By default it suits the problem and the device.
    x0 : array_like or Result, optional
        A start for the first chain, or a row for each of the first few. The default method also
        takes its sizes as a hint. An earlier result gives its best point, and any missing bounds.
    rng : int or numpy.random.Generator, optional
        The seed. ``rng=result.seed`` repeats a run.
    target : float, optional
        Stop when the value is this good.
    maxtime : float, optional
        Stop after these seconds of search. Compiling does not count.
    maxfun : int, optional
        Evaluate at most so many points, in each cell of a sweep.
    device : {"auto", "cpu", "gpu"} or list of int
        Where the chains run. A list gives the numbers of several GPUs.
    fuse : bool, optional
        True insists on one compiled kernel, and False runs on plain arrays.
    trace : bool
        False always calls `func` itself, instead of compiling it.
    vectorized : bool
        `func` takes `x` of shape (variables, points), and returns a value for each point.
    dtype : {"float64", "float32"}
        The precision of the search.
    record : int
        The number of chains whose accepted points are kept.
    out : path, optional
        An HDF5 file that the run saves itself to as it goes.
    overwrite, resume : bool
        Whether to replace that file if it exists, or to continue its run.
    callback : callable, optional
        Gets an object with the best `x` and `fun` so far, `nit`, `nfev`, a typical chain's
        `temperature` and the recent `acceptance` rate. It stops the search by returning True.
    disp : bool, optional
        Whether to show a progress bar. By default, on a terminal or in a notebook.
    integrality : array_like of bool, optional
        True for each variable that must be a whole number.
    constraints : LinearConstraint, NonlinearConstraint, Bounds, dict, or a list of them, optional
        Constraints, as SciPy takes them.
    workers : int or callable
        The processes that evaluate a function which is not traced: a number, -1 for one on each
        core, or a function like `map`. The result does not depend on it.
    client : dask.distributed.Client, optional
        A cluster whose workers share the chains, or the points of a function that is not traced.

    Returns
    -------
    Result
        The best point `x` and its value `fun`, whether the search was a `success`, and more.
        An exception that ends a search has the result so far as its attribute `result`.

    See Also
    --------
    maximize, load

    Examples
    --------
    >>> minimize(lambda x: (x[0] - 1) ** 2 + np.cos(9 * x[0]), [(-5, 5)]).x.round(3)
    array([1.046])
    """
    arguments = dict(locals())
    with np.errstate(all="ignore"):
        return solve(*_checked(maximize=False, **arguments))


def maximize(
    func: Callable[..., Any], bounds: Any = None, args: Any = (), **keywords: Any
) -> Result:
    """Find the global maximum of a function.

    Parameters
    ----------
    func, bounds, args, **keywords
        As for `minimize`, with `target` in the function's own sign.

    Returns
    -------
    Result
        As from `minimize`, with all values in the function's own sign.
    """
    with np.errstate(all="ignore"):
        return solve(*_checked(maximize=True, **_with_defaults(func, bounds, args, keywords)))


def source(
    func: Callable[..., Any],
    bounds: Any = None,
    args: Any = (),
    *,
    language: Literal["cuda", "c"] = "cuda",
    **keywords: Any,
) -> str:
    """Return the kernels that `minimize` would compile. This needs no GPU and no compiler.

    Parameters
    ----------
    func, bounds, args, **keywords
        As for `minimize`.
    language : {"cuda", "c"}
        The source for a GPU, or for a CPU.

    Returns
    -------
    str
        The source of each kernel, one after another.
    """
    cuda = checks.choice("language", language, ("cuda", "c")) == "cuda"
    arguments = _with_defaults(func, bounds, args, keywords | {"fuse": True})
    with np.errstate(all="ignore"):
        return kernel_source(*_checked(maximize=False, **arguments), cuda)


def estimated_seconds(func: Any, bounds: Any, args: Any, card: Card | None) -> float:
    """The time of a default call by which `device="auto"` chooses, for a card or for the CPU."""
    arguments = _with_defaults(func, bounds, args, {})
    with np.errstate(all="ignore"):
        return forecast(*_checked(maximize=False, **arguments), card).seconds


def checked_call(
    func: Any, bounds: Any, args: Any, keywords: dict[str, Any]
) -> tuple[Problem, Method, Options]:
    """The three things that the engine takes, for `minimize(func, bounds, args, **keywords)`."""
    return _checked(maximize=False, **_with_defaults(func, bounds, args, keywords))


def _with_defaults(func: Any, bounds: Any, args: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    """All arguments of `minimize`, by name."""
    arguments = inspect.signature(minimize).bind(func, bounds, args, **keywords)
    arguments.apply_defaults()
    return arguments.arguments


def _checked(maximize: bool, **given: Any) -> tuple[Problem, Method, Options]:
    """The three things that the engine takes, from the arguments of `minimize`."""
    if given["unknown"]:
        raise TypeError(_unknown_keywords(given["unknown"]))
    options, method = Options.checked(**given), given["method"]
    if not isinstance(method, Method):
        method = _METHODS[checks.choice("method", method, _METHODS)]()
    earlier = given["x0"] if isinstance(given["x0"], Result) else None
    if earlier is not None:
        given["x0"] = None
        if given["bounds"] is None:
            given["bounds"] = earlier_bounds(earlier)
    problem = make_problem(
        **{
            name: given[name]
            for name in ("func", "bounds", "args", "x0", "integrality", "constraints")
        },
        settings=vars(method),
        maximize=maximize,
        vectorized=options.vectorized,
    )
    if earlier is not None:
        problem = replace(problem, starts=earlier_starts(earlier, problem.box, problem.sweep))
    rows = problem.starts.shape[1]
    for name, limit in {"chains": options.chains, "maxfun": options.maxfun}.items():
        if limit is not None and rows > limit:
            raise ValueError(f"x0 has {rows} rows, but {name}={limit}: raise {name}")
    return problem, method, options


def _unknown_keywords(names: Collection[str]) -> str:
    lines = [f"There is no keyword {name!r}{_hint(name)}" for name in names]
    if not _OF_SCIPY.isdisjoint(names):
        lines.append(
            "To keep SciPy's keywords, import differential_evolution, dual_annealing or curve_fit "
            "from gpu_anneal.scipy"
        )
    return "\n".join(lines)


def _hint(name: str) -> str:
    for kind in (Adaptive, Classic):
        if name in kind.checks:
            return f"; use method={kind.__name__}({name}=...)"
    if name in _FROM_SCIPY:
        return f"; use {_FROM_SCIPY[name]}"
    if name in _OF_SCIPY:
        return "; it only steers SciPy's algorithm"
    return checks.suggestion(name, inspect.signature(minimize).parameters)
