"""The command line: chooses the parts, shares out the time, and writes the JSON file."""

import importlib
import json
import math
import tempfile
import time
import traceback
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from gpu_anneal.backends import gpu_status

from . import machine
from .options import MODES, Options
from .processes import cache_variables, environment, process_pool
from .tables import Table, gist, shown

# The parts in order, each with its seconds in a whole run on a GPU, which so ends within 8 minutes.
# Time that a part leaves goes to the next. `default` times compiling, so it precedes `target`.
PARTS = {
    "latency": 25,
    "fits": 20,
    "hard": 35,
    "throughput": 140,
    "default": 60,
    "constraints": 20,
    "scaling": 25,
    "target": 125,
    "bbob": 0,
    "tuning": 0,
    "cooperation": 0,
    "tracing": 0,
    "workers": 0,
    "everyday": 0,
    "estimates": 0,
    "discrete": 0,
    "simulations": 0,
}
MODULE = click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path)


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option(
    "--cases",
    type=MODULE,
    default=Options.cases,
    help="A module with CASES, for `default`, `target` and `cooperation`.",
)
@click.option("--only", default="", metavar="NAME,...", help="Measure only the rows so named.")
@click.option("--seeds", type=click.IntRange(1), default=Options.seeds, show_default=True)
@click.option(
    "--peer-seconds",
    type=click.FloatRange(0, min_open=True),
    default=Options.peer_seconds,
    show_default=True,
    help="How long a peer may try for a target.",
)
@click.option(
    "--models",
    type=MODULE,
    default=Options.models,
    help="A module with MODELS, STYLES and generate, for `everyday`.",
)
@click.option(
    "--mode",
    "modes",
    type=click.Choice(MODES),
    multiple=True,
    default=Options.modes,
    help="How `everyday` poses its fits; repeat for several.  [default: all]",
)
@click.option(
    "--count",
    type=click.IntRange(1),
    default=Options.count,
    show_default=True,
    help="The single fits in each mode of `everyday`.",
)
@click.option(
    "--cells",
    type=click.IntRange(1),
    default=Options.cells,
    show_default=True,
    help="The fits in each sweep of `everyday`.",
)
@click.option(
    "--data-seed",
    type=click.IntRange(0),
    default=Options.data_seed,
    show_default=True,
    help="The seed from which `everyday` draws its fits.",
)
@click.option(
    "--nist",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="A folder of NIST's nonlinear regression files (*.dat), for `estimates`.",
)
@click.option("--instances", type=MODULE, help="A module with CASES, for `discrete`.")
@click.option(
    "--simulations",
    type=MODULE,
    default=Options.simulations,
    help="A module with CASES, for `simulations`.",
)
@click.option(
    "--peer-models",
    type=MODULE,
    help="A module with the RESIDUALS and ODE_FITS of those cases, if their own has none.",
)
@click.option("--quick", is_flag=True, help="Tiny sizes: checks the harness, measures nothing.")
@click.option(
    "--json",
    "json_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write the tables to this file.",
)
def main(parts: tuple[str, ...], only: str, json_path: Path | None, **settings: Any) -> None:
    """Measure gpu_anneal beside its peers. With no part, run all that apply to this machine."""
    deadline = time.time()
    # An empty cache makes compile times true, and leaves the user's own alone.
    with tempfile.TemporaryDirectory() as cache, environment(cache_variables(cache)):
        gpu = gpu_status()
        options = Options(only=tuple(filter(None, only.split(","))), gpu=gpu.works, **settings)
        rationed = options.gpu and not parts
        tables = {"machine": [machine.describe(options, gpu)]}
        failures: dict[str, str] = {}
        skipped: dict[str, str] = {}
        for name in (name for name in PARTS if name in (parts or PARTS)):
            deadline += PARTS[name] if rationed else math.inf
            if rationed and not PARTS[name]:
                skipped[name] = "Skipped, as it says little about a GPU. Name it to run it."
                continue
            tables[name], failure = _run_apart(name, replace(options, deadline=deadline, tables=[]))
            if failure:
                failures[name] = f"Stopped by {failure}"
            if json_path:
                _write_json(json_path, tables)

    gaps = [(name, gap) for name, part in tables.items() for table in part for gap in table.gaps]
    gaps += [*failures.items(), *skipped.items()]
    if gaps:
        with options.table("Not measured", "Part", "What and why") as table:
            for name, gap in gaps:
                table.add(name, gap)
        if json_path:
            _write_json(json_path, tables | {"not measured": [table]})
    if failures:
        raise click.exceptions.Exit(1)


def _run_apart(name: str, options: Options) -> tuple[list[Table], str | None]:
    """Run a part in a process of its own, so that a crash or a full GPU does not reach the next.

    Returns its tables, and the error that stopped it if there was one.
    """
    began = time.perf_counter()
    try:
        with process_pool(1) as pool:
            return pool.submit(_run, name, options).result()
    except Exception as error:
        return [], gist(error)
    finally:
        print(f"\n`{name}` took {time.perf_counter() - began:.0f} s.", flush=True)


def _run(name: str, options: Options) -> tuple[list[Table], str | None]:
    try:
        importlib.import_module(f".{name}", __package__).run(options)
    except Exception as error:
        print(f"\n`{name}` failed:\n\n```\n{traceback.format_exc()}```", flush=True)
        return options.tables, gist(error)
    return options.tables, None


def _write_json(path: Path, tables: dict[str, list[Table]]) -> None:
    content = {name: [_as_json(table) for table in part] for name, part in tables.items()}
    path.write_text(json.dumps(content, indent=1, default=lambda number: number.item()))


def _as_json(table: Table) -> dict[str, Any]:
    def plain(cell: Any) -> Any:
        return shown(cell) if isinstance(cell, float) and not math.isfinite(cell) else cell

    rows = [dict(zip(table.columns, map(plain, row), strict=False)) for row in table.rows]
    return {"title": table.title, "rows": rows, "notes": table.notes}
