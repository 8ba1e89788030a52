"""The PROBLEM of `gpu-anneal run`: a built-in function, a formula or a Python model file."""

import difflib
import re
import runpy
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

from gpu_anneal.problem.bounds import named_pairs, unbounded_like
from gpu_anneal.problem.builtins import BUILTINS
from gpu_anneal.problem.checks import listed
from gpu_anneal.problem.discrete import DiscreteSpace
from gpu_anneal.problem.formula import parse_formula
from gpu_anneal.results.result import Result
from gpu_anneal.results.starts import earlier_bounds

Variables = dict[str, tuple[float, float]]
Start = list[float] | dict[str, float] | Result | None

# Besides its objective, a model file may define these arguments of `minimize`.
MODEL_ARGUMENTS = ("bounds", "args", "x0", "integrality", "constraints")


class NamedProblem(NamedTuple):
    """A name for output files, and the arguments of `minimize` that define the problem."""

    name: str
    arguments: dict[str, Any]


def read_problem(
    text: str,
    variables: Variables,
    dimension: int | None,
    integers: tuple[str, ...],
    x0: Start,
) -> NamedProblem:
    """Return the problem that `text` names, with the options that change it applied."""
    name, arguments = _named_problem(text, variables, dimension, x0)
    is_discrete = isinstance(arguments["bounds"], DiscreteSpace)
    if is_discrete and integers:
        raise click.UsageError(f"--integer does not go with {arguments['bounds']}")
    names = () if is_discrete else named_pairs(arguments["bounds"])[0]
    if integers:
        arguments["integrality"] = _with_integers(arguments.get("integrality"), integers, [*names])
    if isinstance(x0, list) and [name for name in names if name in variables] != [*variables]:
        raise click.UsageError(
            f"--var has another order than the model, {', '.join(names)}, so --x0 is ambiguous: "
            "give it as NAME=VALUE,..."
        )
    if x0 is not None:
        arguments["x0"] = x0
    return NamedProblem(name, arguments)


def _named_problem(
    text: str, variables: Variables, dimension: int | None, x0: Start
) -> NamedProblem:
    if dimension is not None and (variables or text not in BUILTINS):
        raise click.UsageError(f"--dim goes, without --var, with one of {', '.join(BUILTINS)}")
    if text in BUILTINS:
        builtin = BUILTINS[text]
        if isinstance(x0, Result):
            dimension = dimension or len(x0.names)
        bounds = builtin.bounds(len(variables) or dimension)
        return NamedProblem(text, {"func": builtin.function, "bounds": variables or bounds})
    if model := re.fullmatch(r"(.+\.py)(?::(\w+))?", text):
        return _read_model(Path(model[1]), model[2] or "objective", variables, x0)
    if isinstance(x0, Result):
        if set(x0.names) > variables.keys() and isinstance(bounds := earlier_bounds(x0), dict):
            variables = bounds | variables
    elif isinstance(x0, dict) and x0.keys() > variables.keys():
        variables = unbounded_like(x0) | variables
    if variables:
        function = parse_formula(text, list(variables))
        function.__name__ = text.strip()
        return NamedProblem("formula", {"func": function, "bounds": variables})

    if similar := difflib.get_close_matches(text, BUILTINS, n=1):
        raise click.UsageError(
            f"No built-in function is called {text!r}. Did you mean {similar[0]!r}?"
        )
    raise click.UsageError(
        "Give a formula with --var NAME=LOW:HIGH, --var NAME or --x0 NAME=VALUE for each variable, "
        f"a .py file, or one of {', '.join(BUILTINS)}"
    )


def _read_model(path: Path, function: str, variables: Variables, x0: Start) -> NamedProblem:
    path = path.resolve()
    if not path.is_file():
        raise click.UsageError(f"There is no file {path}")
    click.get_current_context().meta["model_file"] = path  # errors then name the user's line
    sys.path.insert(0, str(path.parent))  # as `python model.py` would, for its own imports
    defined = runpy.run_path(str(path))

    if not callable(defined.get(function)):
        raise click.UsageError(
            f"{path.name} defines no function {function!r}: define it, "
            f"or name one as {path.name}:NAME"
        )
    arguments = {key: defined[key] for key in MODEL_ARGUMENTS if key in defined}
    bounds = arguments.get("bounds")
    if isinstance(bounds, Iterator):  # zip(low, high) can be read only once
        bounds = list(bounds)
    elif bounds is None and isinstance(earlier := x0 or arguments.get("x0"), Result):
        bounds = earlier_bounds(earlier)
    elif bounds is None and arguments.get("x0") is not None:
        bounds = unbounded_like(arguments["x0"])
    elif bounds is None and x0 is not None and len(x0) > len(variables):
        bounds = unbounded_like(x0)
    if variables:
        bounds = _model_bounds(bounds, variables)
    if bounds is None:
        raise click.UsageError(
            f"{path.name} defines neither bounds nor x0: define one, or give --var or --x0"
        )
    # Most model files call their function `objective`, so a result names the file too.
    func = partial(defined[function])
    vars(func)["__name__"] = f"{path.name}:{function}"
    return NamedProblem(path.stem, {"func": func, **arguments, "bounds": bounds})


def _model_bounds(bounds: Any, variables: Variables) -> dict[str, Any]:
    """Return a model's bounds with those of `--var` in their place, matched by name.

    The model's order stays, since its objective, `x0`, `integrality` and constraints rely on it.
    Only where the model has no names for its variables does `--var` list them all, in order.
    """
    if isinstance(bounds, DiscreteSpace):
        raise click.UsageError(f"--var does not go with {bounds}")
    if isinstance(bounds, Mapping):
        own = {str(name): pair for name, pair in bounds.items()}
    elif bounds is not None and any(re.fullmatch(r"x\[\d+\]", name) for name in variables):
        names, pairs = named_pairs(bounds)
        if not isinstance(pairs, list):
            raise click.UsageError("--var cannot change a part of bounds that are swept as a whole")
        own = dict(zip(names, pairs, strict=True))
    else:
        return variables
    _check_names("--var", variables, [*own])
    return own | variables


def _with_integers(integrality: Any, integers: tuple[str, ...], names: list[str]) -> list[Any]:
    """Return a model's `integrality`, with the variables of `--integer` added to it."""
    _check_names("--integer", integers, names)
    try:
        flags = np.broadcast_to(False if integrality is None else integrality, len(names)).tolist()
    except ValueError:
        raise click.UsageError(
            f"The model's integrality must hold True or False for each of {len(names)} variables"
        ) from None
    return [name in integers or flag for name, flag in zip(names, flags, strict=True)]


def _check_names(option: str, given: Iterable[str], names: list[str]) -> None:
    for name in given:
        if name not in names:
            raise click.UsageError(
                f"{option} {name}: no such variable. The problem has {listed(names)}"
            )
