"""Printing of a result, as tables or as JSON."""

import shlex
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import click
import numpy as np
from rich import box
from rich.console import Console
from rich.table import Column, Table

from gpu_anneal.cli.paths import announce_saved
from gpu_anneal.results.export import summary, to_json
from gpu_anneal.results.file_format import STORED_MINIMA
from gpu_anneal.results.fit import Fit
from gpu_anneal.results.minima import Minima
from gpu_anneal.results.reading import load_summary
from gpu_anneal.results.records import Floats
from gpu_anneal.results.result import Result
from gpu_anneal.results.result_text import hits_text
from gpu_anneal.results.settings import chosen_settings
from gpu_anneal.results.text import one_line, printable
from gpu_anneal.status import UNFINISHED, Status

MOST_CELLS = 40
MOST_VARIABLES = 12
MOST_VARIABLES_IN_A_ROW = 3
WIDTH_WITHOUT_TERMINAL = 120
UNLIMITED_WIDTH = 10_000


def print_outcome(result: Result, *, as_json: bool, saved: Path | None) -> None:
    """Print the result of a run that has just ended, and where it was saved."""
    lists_minima = not result.axes and (as_json or not isinstance(result, Fit))
    minima = result.minima(limit=STORED_MINIMA) if lists_minima else None
    print_result(result, minima, as_json=as_json, file=saved)
    if saved:
        announce_saved(saved, on_stderr=as_json)


def print_partial_outcome(result: Result, *, as_json: bool, out: Path | None) -> None:
    """Print what a run had found when an exception ended it, and whether `out` holds that."""
    is_saved = out is not None and _file_holds(out, result)
    print_outcome(result, as_json=as_json, saved=out if is_saved else None)
    if out is None:
        return
    if not is_saved:
        click.echo(f"This result could not be saved in {printable(out)}.", err=True)
    elif np.isin(result.status, UNFINISHED).any():
        options = printable(shlex.join(["-o", str(out), "--resume"]))
        click.echo(f"To continue it, run with {options}", err=True)


def _file_holds(path: Path, result: Result) -> bool:
    """Whether the file at `path` holds this result, and not an older checkpoint or nothing."""
    try:
        stored, _ = load_summary(path)
    except (OSError, ValueError):
        return False
    return all(np.array_equal(stored[name], result[name]) for name in ("seed", "status", "nfev"))


def print_result(
    result: Result, minima: Minima | None, *, as_json: bool, file: Path | None
) -> None:
    """Print a result and its minima, as tables or as JSON.

    It reads no values from the large arrays, so the result may come from `load_summary`. `file` is
    the path that the JSON reports.
    """
    if as_json:
        click.echo(to_json({"file": file and str(file), **summary(result, minima)}))
        return
    if isinstance(result, Fit):
        click.echo(f"{result!r}\n")
        tables = [_facts_table(_run_facts(result))]
    elif result.axes:
        tables = [_facts_table(_sweep_facts(result) | _run_facts(result)), _cells_table(result)]
    else:
        tables = [_facts_table(_best_facts(result) | _run_facts(result)), _variables_table(result)]
    if minima is not None and len(minima) > 1:
        tables.append(_minima_table(minima, result.maximize))
    print_tables(tables)


def print_tables(tables: Iterable[Table], folds: bool = True) -> None:
    """Print tables. Unless a table `folds` its cells to fit, each row is one line, however long."""
    console = Console(markup=False, emoji=False, highlight=False)
    if not folds:
        console.width = UNLIMITED_WIDTH
    elif not console.is_terminal:
        console.width = WIDTH_WITHOUT_TERMINAL
    for table in tables:
        console.print(table, "")


def _best_facts(result: Result) -> dict[str, str]:
    rate = result.hit_rate()
    facts = {"Status": result.message, "Best value": f"{result.fun:.12g}"}
    if result.maxcv is not None:
        facts["Violation"] = f"{result.maxcv:.3g}"
    facts["Hits"] = (
        f"{hits_text(result)}, {percent(rate.share)} "
        f"(95% interval {percent(rate.low)} to {percent(rate.high)})"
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
        **({"Objective": result.objective} if result.objective else {}),
        "Method": _method_text(result.settings),
        "Evaluations": f"{np.sum(result.nfev):,} in {result.seconds:.3g} s, "
        f"after {result.compile_seconds:.2g} s of compiling",
        "Backend": f"{result.backend} on {result.device}" + ("" if result.traced else ", untraced"),
        "Seed": str(result.seed),
    }


def _method_text(settings: Mapping[str, Any]) -> str:
    """Return the method with its settings and limits. Those of a sweep show no values."""
    shown = (
        f"{name}={'swept' if isinstance(value, list) else value}"
        for name, value in chosen_settings(settings).items()
        if name != "method" and value is not None
    )
    return f"{settings['method']}, with {', '.join(shown)}"


def _variables_table(result: Result) -> Table:
    table = plain_table("variable", "best", "low", "high", "")
    for index, name in enumerate(result.names[:MOST_VARIABLES]):
        bounds = (f"{edge[index]:.6g}" for edge in (result.low, result.high))
        note = "on a bound" if result.on_bound[index] else ""
        table.add_row(one_line(name), f"{result.x[index]:.10g}", *bounds, note)
    if len(result.names) > MOST_VARIABLES:
        table.caption = f"{len(result.names) - MOST_VARIABLES:,} more variables: see --json"
    return table


def _minima_table(minima: Minima, maximize: bool) -> Table:
    table = plain_table("maximum" if maximize else "minimum", "value", "chains", "point")
    for rank, (x, fun, count) in enumerate(minima, start=1):
        table.add_row(str(rank), f"{fun:.10g}", f"{count:,}", format_point(x))
    if others := minima.total - minima.count.sum():
        table.caption = f"{others:,} chains ended elsewhere"
    return table


def _cells_table(result: Result) -> Table:
    table = plain_table(*(axis.name for axis in result.axes), "best", "hits", "status", "point")
    cells = result.fun.size
    shown = [*range(cells)]
    if cells > MOST_CELLS:
        shown = shown[: MOST_CELLS // 2] + shown[-MOST_CELLS // 2 :]
        table.caption = f"{cells - MOST_CELLS:,} cells left out: see export --table best"
    for cell in zip(*np.unravel_index(shown, result.shape), strict=True):
        table.add_row(
            *(one_line(axis.label(at)) for axis, at in zip(result.axes, cell, strict=True)),
            f"{result.fun[cell]:.8g}",
            f"{result.hits[cell]:,}",
            Status(result.status[cell]).label,
            format_point(result.x[cell]),
            end_section=cells > MOST_CELLS and table.row_count + 1 == MOST_CELLS // 2,
        )
    return table


def format_point(x: Floats) -> str:
    """Return a point's first few coordinates as text."""
    shown = [f"{value:.6g}" for value in x[:MOST_VARIABLES_IN_A_ROW]]
    if len(x) > len(shown):
        shown.append("...")
    return f"({', '.join(shown)})"


def _facts_table(facts: dict[str, str]) -> Table:
    table = Table.grid(Column(style="bold", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for name, text in facts.items():
        table.add_row(name, one_line(text))
    return table


def plain_table(*headings: str) -> Table:
    # A number cut short would be a wrong number, so cells fold.
    columns: Iterable[Column] = (Column(one_line(text), overflow="fold") for text in headings)
    return Table(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, caption_justify="left"
    )


def percent(share: float) -> str:
    """Return a share with three digits, and more near 100%, so that 99.996% is not rounded up."""
    leading_nines = 0 if share == 1 else int(-np.log10(1 - share))
    digits = 3 + max(0, leading_nines - 1)
    return f"{100 * share:.{digits}g}%"
