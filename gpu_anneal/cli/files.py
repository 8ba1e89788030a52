"""The commands `show`, `plot` and `export`, which read a result's file."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

import gpu_anneal as ga
from gpu_anneal.cli import options
from gpu_anneal.cli.paths import EXISTING_FILE, FILE, announce_saved, overwrite_option, unused_path

if TYPE_CHECKING:
    from gpu_anneal.results.minima import Minima
    from gpu_anneal.results.result import Result

DOTS_PER_INCH = 150

file_argument = click.argument("file", type=EXISTING_FILE)
cell_option = click.option(
    "--cell", metavar="I,J,...", help="One cell of a sweep, counted from 0, or by its labels."
)


@click.command()
@file_argument
@cell_option
@click.option("--by", type=click.Choice(["position", "value"]), help="How to group the minima.")
@click.option("--minima", "limit", type=click.IntRange(min=1), help="How many minima to list.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def show(
    file: Path,
    cell: str | None,
    by: Literal["position", "value"] | None,
    limit: int | None,
    as_json: bool,
) -> None:
    """Print the result in FILE, finished or not."""
    from gpu_anneal.cli.report import print_result
    from gpu_anneal.results.file_format import STORED_MINIMA
    from gpu_anneal.results.reading import load_summary

    if cell or by or limit:
        result = _load(file, cell, needs_cell=True)
        minima: Minima | None = result.minima(by or "position", limit=limit or STORED_MINIMA)
    else:
        result, minima = load_summary(file)
    if isinstance(result, ga.Fit) and not (by or limit or as_json):
        minima = None
    print_result(result, minima, as_json=as_json, file=file)


@click.command()
@file_argument
@cell_option
@click.option(
    "--kind",
    help="surface, path, progress, distribution, minima, waterfall, ecdf or tts; for a sweep fun, "
    "median, hits, tts, length, steps, ecdf, waterfall, success, nfev or params; overview for "
    "those that inform; for a fit also fit.  [default: overview, or fit]",
)
@click.option("--chain", default=0, show_default=True, help="The recorded chain to follow.")
@click.option("--target", type=float, help="The value to reach, for hits, ecdf, tts and the like.")
@click.option(
    "--variables",
    metavar="A,B",
    help="The variables of surface, minima or params: names or indices.",
)
@click.option(
    "--problem",
    metavar="PROBLEM",
    help="The PROBLEM of `run`, from which surface computes a fresh slice.",
)
@click.option(
    "--where",
    multiple=True,
    metavar="AXIS=A,B,...",
    callback=options.texts_by_name,
    help="Draw only these values of a sweep's axis; repeat for each.",
)
@click.option("-o", "--out", type=FILE, help="A .png, .pdf or .svg file.  [default: a new name]")
@overwrite_option
def plot(
    file: Path,
    cell: str | None,
    kind: str | None,
    variables: str | None,
    problem: str | None,
    where: dict[str, list[str]],
    out: Path | None,
    overwrite: bool,
    **keywords: Any,
) -> None:
    """Draw the result in FILE."""
    out = out or unused_path(file.stem, ".png")
    whole = ga.load(file)
    at = _cell_index(whole, cell, file)
    result = whole.cell(*at) if at else whole
    if variables is not None:
        items = [item.strip() for item in variables.split(",")]
        keywords["variables"] = [
            item if item in result.names else _index_or_text(item) for item in items
        ]
    if problem is not None:
        if result.axes:
            raise click.UsageError("Each cell of a sweep has its own slice: give --cell")
        keywords |= _objective(problem, whole, at)
    kind = kind or ("fit" if isinstance(result, ga.Fit) else "overview")
    if where:
        keywords["where"] = {name: _labels(result, name, texts) for name, texts in where.items()}
    save_figure(result, kind, out, overwrite=overwrite, **keywords)


def _labels(result: "Result", name: str, texts: list[str]) -> list[Any]:
    """Return the labels that `--where` gives for an axis. On an axis of texts, 007 is not 7."""
    is_of_texts = any(axis.name == name and axis.values.dtype.kind == "U" for axis in result.axes)
    return texts if is_of_texts else list(map(options.setting_value, texts))


def _objective(problem: str, result: "Result", at: tuple[int, ...]) -> dict[str, Any]:
    """Return the `func` of a PROBLEM, and the `args` that it has in one cell of a result."""
    from gpu_anneal.cli.problems import read_problem
    from gpu_anneal.problem.constraints import as_arguments
    from gpu_anneal.problem.discrete import space_from

    if space_from(result.settings):
        raise click.UsageError("A discrete space has no slices: leave out --problem")
    bounds = dict(zip(result.names, zip(result.low[at], result.high[at], strict=True), strict=True))
    arguments = read_problem(problem, bounds, None, (), None).arguments
    positions = {axis.name: position for axis, position in zip(result.axes, at, strict=True)}
    args = list(as_arguments(arguments.get("args", ())))
    for k, item in enumerate(args):
        if isinstance(item, ga.Each):
            if (name := item.name or f"args[{k}]") not in positions:
                raise click.UsageError(f"{problem} sweeps {name!r}, which the file does not")
            args[k] = item.values[positions[name]]
    return {"func": arguments["func"], "args": tuple(args)}


@click.command()
@file_argument
@cell_option
@click.option(
    "--table",
    type=click.Choice(["chains", "best", "minima", "history", "progress", "params", "data"]),
    help="params and data are a fit's.  [default: chains, or params]",
)
@click.option("-o", "--out", type=FILE, help="The CSV file.  [default: standard output]")
@overwrite_option
def export(
    file: Path, cell: str | None, table: str | None, out: Path | None, overwrite: bool
) -> None:
    """Write a table of the result in FILE as CSV."""
    result = _load(file, cell, needs_cell=table == "minima")
    save_table(
        result, table or ("params" if isinstance(result, ga.Fit) else "chains"), out, overwrite
    )


def save_table(
    result: "Result", table: str, out: Path | None, overwrite: bool, on_stderr: bool = False
) -> None:
    """Write one table as CSV, to a file or else to standard output."""
    from gpu_anneal.results.tables import write_csv

    if out is None:
        write_csv(result, table, sys.stdout)
        return
    with (
        _saving(out, overwrite, on_stderr) as path,
        path.open("w", encoding="utf-8", newline="") as stream,
    ):
        write_csv(result, table, stream)


def save_figure(
    result: "Result", kind: str, out: Path, *, overwrite: bool = False, **keywords: Any
) -> None:
    """Save `result.plot(kind, **keywords)`, in the format that the suffix of `out` names."""
    from matplotlib import pyplot

    pyplot.switch_backend("agg")  # a window would need a display, and is never shown
    with _saving(out, overwrite) as path:
        figure = result.plot(kind, **keywords)
        figure.savefig(path, format=out.suffix[1:] or "png", dpi=DOTS_PER_INCH)
        pyplot.close(figure)


@contextmanager
def _saving(out: Path, overwrite: bool, on_stderr: bool = False) -> Iterator[Path]:
    """Yield a temporary path to write to, which then becomes `out`."""
    from gpu_anneal.results.output import claim_output, replacing

    with claim_output(out, overwrite=overwrite) as claimed, replacing(claimed) as temporary:
        yield temporary
    announce_saved(out, on_stderr=on_stderr)


def _load(file: Path, cell: str | None, needs_cell: bool = False) -> "Result":
    """Load the result in `file`, or only the cell of a sweep that `cell` names.

    `cell` is the text of `--cell`, such as "0,2" or a label. Set `needs_cell` if the command lists
    minima: each cell has its own, so a sweep without `--cell` is then a usage error.
    """
    result = ga.load(file)
    if cell is None and needs_cell and result.axes:
        raise click.UsageError("Each cell of a sweep has its own minima: give --cell")
    at = _cell_index(result, cell, file)
    return result.cell(*at) if at else result


def _cell_index(result: "Result", cell: str | None, file: Path) -> tuple[int, ...]:
    """Return the position along each axis that the text of `--cell` names; none without it."""
    if cell is None:
        return ()
    items = map(_index_or_text, cell.split(",") if len(result.axes) > 1 else [cell])
    try:
        return tuple(
            axis.position(item) if isinstance(item, str) else range(len(axis))[item]
            for axis, item in zip(result.axes, items, strict=True)
        )
    except (IndexError, ValueError):
        cells = f"its cells have the shape {result.shape}" if result.axes else "it is no sweep"
        raise click.UsageError(f"{file} has no cell {cell}: {cells}") from None


def _index_or_text(item: str) -> int | str:
    return int(item) if re.fullmatch(r" *-?\d+ *", item) else item
