"""The command `compare`, which sets the results in several files side by side."""

import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import gpu_anneal as ga
from gpu_anneal.cli import options
from gpu_anneal.cli.paths import EXISTING_FILE
from gpu_anneal.results.text import one_line

if TYPE_CHECKING:
    from pandas import DataFrame
    from rich.table import Table

MOST_ROWS = 100
PROBLEM_COLUMNS = ("objective", "maximize", "variables", "bounds", "constrained")


@click.command()
@click.argument("files", nargs=-1, required=True, type=EXISTING_FILE)
@click.option(
    "--target",
    multiple=True,
    metavar="[NAME=]VALUE",
    callback=options.targets,
    help="The value that counts as a hit; repeat it with the name of each objective or file.",
)
@click.option("--csv", "as_csv", is_flag=True, help="Print all columns as CSV.")
@click.option("--json", "as_json", is_flag=True, help="Print them as JSON.")
def compare(files: tuple[Path, ...], target: Any, as_csv: bool, as_json: bool) -> None:
    """Print a row for each cell of the FILES, with what differs between them.

    With --target, the rows are ranked by their time to solution: the evaluations that reach it
    with 99% probability, when chains have the best length.
    """
    from gpu_anneal.results.export import to_json
    from gpu_anneal.results.tables import write_frame

    if as_csv and as_json:
        raise click.UsageError("Give --csv or --json, not both")
    frame = ga.compare(files, target)
    if as_csv:
        write_frame(frame, sys.stdout)
    elif as_json:
        click.echo(to_json(frame.to_dict("records")))
    else:
        _print_by_problem(frame)


def _print_by_problem(frame: "DataFrame") -> None:
    """Print a table for each problem, as only its own cells compete."""
    from gpu_anneal.cli.report import print_tables

    names = [name for name in PROBLEM_COLUMNS if name in frame]
    problems = frame.groupby(names, sort=False, dropna=False) if names else [((), frame)]
    for values, rows in problems:
        pairs = zip(names, map(_text, values), strict=True)
        if heading := ", ".join(f"{name}: {text}" for name, text in pairs if text):
            click.echo(heading)
        print_tables([_table(rows)], folds=False)
    click.echo("In brackets are 95% intervals.")


def _table(rows: "DataFrame") -> "Table":
    from gpu_anneal.cli.report import percent, plain_table
    from gpu_anneal.results.comparison import OUTCOMES, differs

    # A run's name stands for its seed, whose many digits say little to a reader.
    differing = (name for name in rows if name not in OUTCOMES and differs(rows, name))
    conditions = [name for name in differing if name not in ("run", "seed")]
    has_target = "tts" in rows
    headings = (
        ["time to solution", "by chains x steps"] if has_target else ["status", "evaluations"]
    )
    table = plain_table("run", *conditions, "best", "hit rate", *headings)
    if has_target:
        rows = rows.sort_values(["tts", "tts_low"], kind="stable")
    for row in rows.head(MOST_ROWS).to_dict("records"):
        share, low, high = (percent(row[f"hit_rate{end}"]) for end in ("", "_low", "_high"))
        table.add_row(
            *(_text(row[name]) for name in ("run", *conditions, "fun")),
            f"{share} ({low} to {high})",
            *(_time_to_solution(row) if has_target else (row["status"], f"{row['nfev']:,}")),
        )
    if len(rows) > MOST_ROWS:
        table.caption = f"{len(rows) - MOST_ROWS:,} more rows: see --csv"
    return table


def _time_to_solution(row: dict[str, Any]) -> tuple[str, str]:
    estimate, low, high = (_rounded(row[name]) for name in ("tts", "tts_low", "tts_high"))
    if not math.isfinite(row["tts"]):
        return f"over {low}" if row["tts_low"] > 0 else "", ""
    return (
        f"{estimate} ({low} to {high})",
        f"{_rounded(row['tts_chains'])} x {row['tts_steps']:,.0f}",
    )


def _rounded(count: float) -> str:
    """Return a count with three significant digits."""
    return f"{float(f'{count:.3g}'):,.15g}"


def _text(value: Any) -> str:
    import pandas as pd

    if pd.isna(value):
        return ""
    return f"{value:.8g}" if isinstance(value, float) else one_line(value)
