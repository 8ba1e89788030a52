"""The files that commands take and write: their options, default names and announcement."""

from itertools import count
from pathlib import Path

import click

from gpu_anneal.results.text import printable

FILE = click.Path(dir_okay=False, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

overwrite_option = click.option("--overwrite", is_flag=True, help="Replace the output file.")


def unused_path(stem: str, suffix: str) -> Path:
    """Return the first of `stem.h5`, `stem-2.h5` and so on that does not exist."""
    names = (f"{stem}-{number}{suffix}" if number > 1 else stem + suffix for number in count(1))
    return next(path for path in map(Path, names) if not path.exists())


def announce_saved(path: Path, *, on_stderr: bool = False) -> None:
    click.echo(f"Saved {printable(path)}", err=on_stderr)
