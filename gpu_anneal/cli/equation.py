"""The EQUATION of `gpu-anneal fit`: which of its names are columns, and which parameters."""

import difflib
import keyword
import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from typing import Any

import click
import numpy as np

from gpu_anneal.cli.table_file import TableFile
from gpu_anneal.problem import checks
from gpu_anneal.problem.formula import CONSTANTS, formula_names, parse_formula

# A name that is this like a heading, by `difflib`, may be a misspelling of it.
_ALIKE = 0.66
_LISTED_WIDTH = 300


def fit_arguments(
    table: TableFile,
    equation: str,
    variables: dict[str, tuple[float, float]],
    sigma: str | None,
    by: Sequence[str],
) -> dict[str, Any]:
    """Return the arguments of `fit` that define the model and its data."""
    left, right = _sides(equation)
    declared = {_escaped(name): pair for name, pair in variables.items()}
    left_names, right_names = formula_names(left), formula_names(right)
    for name in declared:
        if name not in right_names:
            raise click.UsageError(f"--var {_unescaped(name)}: the right side has no such name")

    columns = _columns_of(table, [n for n in left_names + right_names if n not in declared])
    measured = [name for name in left_names if name in columns or name not in CONSTANTS]
    for name in measured or [left.strip()]:
        if name not in columns:
            raise _no_column(table, f"The left side has {_unescaped(name)}", name)
    predictors = [name for name in right_names if name in columns]
    parameters = [
        name
        for name in right_names
        if name in declared or not (name in columns or name in CONSTANTS)
    ]
    _refuse_misspelt(table, [name for name in parameters if name not in declared], columns.values())
    if not predictors:
        raise _no_column(table, f"The right side has only {', '.join(parameters) or 'numbers'}", "")
    if not parameters:
        raise click.UsageError("Every name in the equation is a column: mark parameters with --var")

    sigmas = [] if sigma is None else [_named_column(table, "--sigma", sigma)]
    labels = [_named_column(table, "--by", name) for name in by]
    frame = table.read([*columns.values(), *sigmas], labels)
    heading = {name: table.headings[position] for name, position in columns.items()}
    response = heading.get(left.strip(), left.strip())
    with np.errstate(all="ignore"):
        frame[response] = parse_formula(left, measured)([frame[heading[n]] for n in measured])
    model = _model(parse_formula(right, predictors + parameters), len(predictors))
    model.__name__ = equation.strip()
    return {
        "model": model,
        "x": [heading[name] for name in predictors],
        "y": response,
        "bounds": {_unescaped(name): declared.get(name, (None, None)) for name in parameters},
        "sigma": table.headings[sigmas[0]] if sigmas else None,
        "by": [table.headings[position] for position in labels] or None,
        "data": frame,
    }


def _model(formula: Callable[[Any], Any], predictors: int) -> Callable[..., Any]:
    def model(x: Any, *parameters: Any) -> Any:
        return formula([x[row] for row in range(predictors)] + list(parameters))

    return model


def _sides(equation: str) -> list[str]:
    sides = _escaped(equation).split("=")
    if len(sides) != 2 or not all(map(str.strip, sides)):
        raise click.UsageError(f'Write the equation like "y = a*exp(-k*x)", not "{equation}"')
    return sides


def _escaped(text: str) -> str:
    """Return the text with an underscore after each of Python's keywords, such as `yield`."""
    normal = unicodedata.normalize("NFKC", text)  # as Python's parser does
    return re.sub(rf"\b({'|'.join(keyword.kwlist)})\b", r"\1_", normal)


def _unescaped(name: str) -> str:
    return name[:-1] if keyword.iskeyword(name[:-1]) and name.endswith("_") else name


def _spelled(heading: str) -> str:
    """Return the name of a column in an equation, such as `Time_s` for "Time (s)"."""
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", heading)))


def _caseless(heading: str) -> str:
    return _spelled(heading).casefold()


def _position(table: TableFile, name: str) -> int | None:
    """Return the column of this name. Case and punctuation count only where columns need them."""
    ways: tuple[Callable[[str], str], ...] = str, _spelled, _caseless
    for spelled in ways:
        found = [k for k, heading in enumerate(table.headings) if spelled(heading) == spelled(name)]
        if len(found) > 1:
            numbers = " and ".join(str(position + 1) for position in found)
            raise click.UsageError(f"{name} could be column {numbers} of {table.path}: rename one")
        if found:
            return found[0]
    return None


def _columns_of(table: TableFile, names: Sequence[str]) -> dict[str, int]:
    """Return the position of each name that is a column."""
    columns: dict[str, int] = {}
    for name in dict.fromkeys(names):
        is_constant = name in CONSTANTS and name not in table.headings
        if is_constant or (position := _position(table, name)) is None:
            continue
        if others := [other for other in columns if columns[other] == position]:
            raise click.UsageError(
                f"Both {others[0]} and {name} could be the column {table.headings[position]}: "
                "spell them alike, or mark the one that is a parameter with --var"
            )
        columns[name] = position
    return columns


def _named_column(table: TableFile, option: str, name: str) -> int:
    if (position := _position(table, name)) is None:
        raise _no_column(table, f"{option} is {name}", name)
    return position


def _refuse_misspelt(table: TableFile, parameters: Sequence[str], used: Collection[int]) -> None:
    for name in parameters:
        for position, heading in enumerate(table.headings):
            if _resembles(_caseless(name), _caseless(heading), position in used):
                raise click.UsageError(
                    f"{_unescaped(name)} is no column of {table.path}. Did you mean "
                    f"{_spelled(heading)}? If it is a parameter, give --var {_unescaped(name)}"
                )


def _resembles(name: str, column: str, is_used: bool) -> bool:
    """Whether a name may be meant for a column, which the equation perhaps uses elsewhere."""
    if is_used and re.fullmatch(rf"{re.escape(column)}(_.+|\d+)", name):
        return False  # as in time - time0
    if min(len(name), len(column)) == 1:
        return False
    is_without_unit = column.startswith(f"{name}_")
    is_alike = difflib.SequenceMatcher(None, name, column).ratio() >= _ALIKE
    return is_without_unit or is_alike or sorted(name) == sorted(column)


def _no_column(table: TableFile, subject: str, name: str) -> click.UsageError:
    spelled = list(filter(None, map(_spelled, table.headings)))
    listed = checks.listed(spelled, _LISTED_WIDTH)
    hint = checks.suggestion(name, spelled) or "."
    return click.UsageError(f"{subject}, but the columns of {table.path} are {listed}{hint}")
