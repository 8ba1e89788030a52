"""The command `run`, which optimises a problem and saves the result."""

import difflib
import inspect
import re
from pathlib import Path
from typing import Any

import click

import gpu_anneal as ga
from gpu_anneal.cli import options
from gpu_anneal.cli.paths import FILE, unused_path
from gpu_anneal.cli.searching import exit_unless_found, search_options, searched

TARGET_MISSED_EXIT_CODE = 3


class FormulaCommand(click.Command):
    """A command whose first argument may be a formula that looks like options, such as -cos(x)."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and re.match(r"-(?!-|o|[hq]$)", args[0]):
            args = [" " + args[0], *args[1:]]
        return super().parse_args(ctx, args)


@click.command(cls=FormulaCommand)
@click.argument("problem")
@click.option("--dim", type=int, help="Number of variables of a built-in function.")
@click.option(
    "--var",
    "variables",
    multiple=True,
    metavar="NAME=LOW:HIGH",
    callback=options.variables,
    help="A variable and its bounds; repeat for each. NAME=0: has no upper bound, and NAME alone "
    "has none. A model file's are matched by name.",
)
@click.option("--integer", multiple=True, metavar="NAME", help="Keep this variable whole.")
@click.option("--maximize", is_flag=True, help="Look for the largest value.")
@click.option(
    "--method", type=click.Choice(["adaptive", "classic"]), default="adaptive", show_default=True
)
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    callback=options.settings,
    help="A setting of the method.",
)
@click.option(
    "--sweep",
    multiple=True,
    metavar="NAME=A,B,...",
    callback=options.sweeps,
    help="Values of a setting to try; several sweeps form a grid.",
)
@click.option(
    "--x0",
    type=options.start,
    metavar="[NAME=]A,...|FILE",
    help="Start of the first chain, or an earlier result whose best point that is.",
)
@click.option("--target", type=float, help="Stop at this value; exit with 3 if it is missed.")
@click.option("--fuse/--no-fuse", default=None, help="Insist on one kernel, or on plain arrays.")
@click.option("--trace/--no-trace", default=None, help="With --no-trace, call the function itself.")
@click.option("--vectorized", is_flag=True, help="The function takes (variables, chains).")
@click.option("--record", type=options.count, help="Number of chains whose paths are kept.")
@click.option("-o", "--out", type=FILE, help="The HDF5 file.  [default: a new name]")
@search_options
def run(
    problem: str,
    dim: int | None,
    variables: dict[str, tuple[float, float]],
    integer: tuple[str, ...],
    x0: Any,
    maximize: bool,
    method: str,
    settings: dict[str, Any],
    sweep: dict[str, list[Any]],
    out: Path | None,
    as_json: bool,
    **keywords: Any,
) -> None:
    """Optimise PROBLEM and save the result.

    PROBLEM is a built-in function, a formula, or a Python file that defines `objective`,
    `bounds` or `x0`, and perhaps `args`:

    \b
      gpu-anneal run rastrigin --dim 30
      gpu-anneal run "x^2 + 10*sin(y)" --var x=-5:5 --var y=0:7
      gpu-anneal run model.py[:function] -o fit.h5 --resume
    """
    import numpy as np

    from gpu_anneal.cli.problems import read_problem
    from gpu_anneal.cli.report import print_outcome

    if keywords["resume"] and out is None:
        raise click.UsageError("--resume needs -o, the file to continue")
    name, arguments = read_problem(problem, variables, dim, integer, x0)
    out = out or unused_path(name, ".h5")
    arguments |= {key: value for key, value in keywords.items() if value is not None}
    arguments |= {"method": _method(method, settings, sweep), "out": out}
    result = searched(ga.maximize if maximize else ga.minimize, arguments, as_json)
    print_outcome(result, as_json=as_json, saved=out)
    exit_unless_found(result)
    if keywords["target"] is not None and not np.all(result.success):
        raise click.exceptions.Exit(TARGET_MISSED_EXIT_CODE)


def _method(name: str, settings: dict[str, Any], sweep: dict[str, list[Any]]) -> Any:
    """Return the method that `--method` names, with `--set` and `--sweep` applied."""
    kind: Any = ga.Classic if name == "classic" else ga.Adaptive
    known = inspect.signature(kind).parameters
    for setting in (*settings, *sweep):
        if setting not in known:
            similar = difflib.get_close_matches(setting, known, n=1)
            hint = f"Did you mean {similar[0]!r}?" if similar else f"It has {', '.join(known)}."
            raise click.UsageError(f"The {name} method has no setting {setting!r}. {hint}")
        if setting in settings and setting in sweep:
            raise click.UsageError(f"Give {setting!r} to --set or to --sweep, not both")
    return kind(**settings, **{key: ga.Each(values, key) for key, values in sweep.items()})
