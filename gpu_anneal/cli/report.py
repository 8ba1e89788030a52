"""A result as text on the terminal."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import click
import numpy as np
from rich import box
from rich.console import Console
from rich.table import Column, Table

from gpu_anneal.results.export import summary, to_json
from gpu_anneal.results.layout import STORED_MINIMA
from gpu_anneal.results.minima import Minima
from gpu_anneal.results.records import Floats
from gpu_anneal.results.result import Result
from gpu_anneal.status import Status

MOST_CELLS = 40
MOST_VARIABLES = 12
MOST_VARIABLES_IN_A_ROW = 3


def report(result: Result, *, as_json: bool, saved: Path | None) -> None:
    """Print the outcome of a run that has just ended."""
    minima = None if result.axes else result.minima(limit=STORED_MINIMA)
    print_result(result, minima, as_json=as_json, file=saved)
    if saved:
        click.echo(f"Saved {saved}", err=as_json)


def print_result(
    result: Result, minima: Minima | None, *, as_json: bool, file: Path | None
) -> None:
    """Print the result without touching its large arrays."""
    if as_json:
        click.echo(to_json({"file": file and str(file), **summary(result, minima)}))
        return
    if result.axes:
        tables = [_facts(_sweep_facts(result) | _run_facts(result)), _cells(result)]
    else:
        tables = [_facts(_best_facts(result) | _run_facts(result)), _variables(result)]
    if minima is not None and len(minima) > 1:
        tables.append(_minima(minima, result.maximize))

    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 120
    for table in tables:
        console.print(table, "")


def _best_facts(result: Result) -> dict[str, str]:
    rate = result.hit_rate()
    facts = {"Status": result.message, "Best value": f"{result.fun:.12g}"}
    if result.maxcv is not None:
        facts["Violation"] = f"{result.maxcv:.3g}"
    facts["Hits"] = (
        f"{result.hits_text()}, {_percent(rate.share)} "
        f"(95% interval {_percent(rate.low)} to {_percent(rate.high)})"
    )
    if result.hits:
        facts["Chains needed"] = f"{rate.chains_needed:,.0f} to find it again with 99% probability"
    return facts


def _sweep_facts(result: Result) -> dict[str, str]:
    statuses = Counter(result.status.ravel().tolist()).most_common()
    return {
        "Sweep": " x ".join(f"{axis.name} ({len(axis):,})" for axis in result.axes),
        "Cells": f"{result.fun.size:,} of {result.chains.fun.shape[-1]:,} chains each",
        "Status": ", ".join(f"{Status(code).label} ({cells:,})" for code, cells in statuses),
    }


def _run_facts(result: Result) -> dict[str, str]:
    return {
        "Evaluations": f"{np.sum(result.nfev):,} in {result.seconds:.3g} s, "
        f"after {result.compile_seconds:.2g} s of compiling",
        "Backend": f"{result.backend} on {result.device}" + ("" if result.traced else ", untraced"),
        "Seed": str(result.seed),
    }


def _variables(result: Result) -> Table:
    table = _table("variable", "best", "low", "high", "")
    for index, name in enumerate(result.names[:MOST_VARIABLES]):
        bounds = (f"{edge[index]:.6g}" for edge in (result.low, result.high))
        note = "on a bound" if result.on_bound[index] else ""
        table.add_row(_printable(name), f"{result.x[index]:.10g}", *bounds, note)
    if len(result.names) > MOST_VARIABLES:
        table.caption = f"{len(result.names) - MOST_VARIABLES:,} more variables: see --json"
    return table


def _minima(minima: Minima, maximize: bool) -> Table:
    table = _table("maximum" if maximize else "minimum", "value", "chains", "point")
    for rank, (x, fun, count) in enumerate(minima, start=1):
        table.add_row(str(rank), f"{fun:.10g}", f"{count:,}", format_point(x))
    if others := minima.total - minima.count.sum():
        table.caption = f"{others:,} chains ended elsewhere"
    return table


def _cells(result: Result) -> Table:
    table = _table(*(axis.name for axis in result.axes), "best", "hits", "status", "point")
    cells = result.fun.size
    shown = [*range(cells)]
    if cells > MOST_CELLS:
        shown = shown[: MOST_CELLS // 2] + shown[-MOST_CELLS // 2 :]
        table.caption = f"{cells - MOST_CELLS:,} cells left out: see export --table best"
    for cell in zip(*np.unravel_index(shown, result.shape), strict=True):
        table.add_row(
            *(_printable(axis.label(at)) for axis, at in zip(result.axes, cell, strict=True)),
            f"{result.fun[cell]:.8g}",
            f"{result.hits[cell]:,}",
            Status(result.status[cell]).label,
            format_point(result.x[cell]),
            end_section=cells > MOST_CELLS and table.row_count + 1 == MOST_CELLS // 2,
        )
    return table


def format_point(x: Floats) -> str:
    shown = [f"{value:.6g}" for value in x[:MOST_VARIABLES_IN_A_ROW]]
    return f"({', '.join(shown + ['...'] * (len(x) > len(shown)))})"


def _facts(facts: dict[str, str]) -> Table:
    table = Table.grid(Column(style="bold", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for name, text in facts.items():
        table.add_row(name, _printable(text))
    return table


def _table(*headings: str) -> Table:
    # A number cut short would be a wrong number, so cells fold.
    columns: Iterable[Column] = (Column(_printable(text), overflow="fold") for text in headings)
    return Table(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, caption_justify="left"
    )


def _percent(share: float) -> str:
    # Close to 1, the digits that matter are those of the rest.
    digits = 3 if share in (0, 1) else 3 - min(0, int(np.log10(1 - share)) + 1)
    return f"{100 * share:.{digits}g}%"


def _printable(text: str) -> str:
    """Keep text from a file from sending commands to the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
