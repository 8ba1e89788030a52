"""The commands `show`, `plot` and `export`, which read a result's file."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

import gpu_anneal as ga
from gpu_anneal.cli.paths import EXISTING_FILE, FILE, announce_saved, overwrite_option, unused_path

if TYPE_CHECKING:
    from gpu_anneal.results.minima import Minima
    from gpu_anneal.results.result import Result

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
    from gpu_anneal.results.layout import STORED_MINIMA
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
    help="surface, path, progress, distribution or minima; for a sweep fun, median, hits, "
    "success or nfev; overview for all of those; for a fit also fit or params.  "
    "[default: overview, or fit]",
)
@click.option("--chain", default=0, show_default=True, help="The recorded chain to follow.")
@click.option("-o", "--out", type=FILE, help="A .png, .pdf or .svg file.  [default: a new name]")
@overwrite_option
def plot(
    file: Path, cell: str | None, kind: str | None, chain: int, out: Path | None, overwrite: bool
) -> None:
    """Draw the result in FILE."""
    out = out or unused_path(file.stem, ".png")
    result = _load(file, cell)
    kind = kind or ("fit" if isinstance(result, ga.Fit) else "overview")
    save_figure(result, kind, out, chain=chain, overwrite=overwrite)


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
    result: "Result", kind: str, out: Path, *, chain: int = 0, overwrite: bool = False
) -> None:
    """Draw one kind of figure, in the format that the suffix of `out` names."""
    from matplotlib import pyplot

    pyplot.switch_backend("agg")  # a window would need a display, and is never shown
    with _saving(out, overwrite) as path:
        figure = result.plot(kind, chain=chain)
        figure.savefig(path, format=out.suffix[1:] or "png", dpi=120)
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
    from gpu_anneal.results.reading import load

    result = load(file)
    if cell is None:
        if needs_cell and result.axes:
            raise click.UsageError("Each cell of a sweep has its own minima: give --cell")
        return result
    items = cell.split(",") if len(result.axes) > 1 else [cell]
    index = [int(item) if re.fullmatch(r" *-?\d+ *", item) else item for item in items]
    try:
        return result.cell(*index)
    except (IndexError, ValueError):
        cells = f"its cells have the shape {result.shape}" if result.axes else "it is no sweep"
        raise click.UsageError(f"{file} has no cell {cell}: {cells}") from None
