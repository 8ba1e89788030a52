"""Tells the files of Python and its numerical libraries from the user's."""

import importlib.util
import itertools
import sysconfig
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parents[1]

_OURS = tuple(PACKAGE / part for part in ("calling", "graph", "tracing"))
_NUMERICAL = tuple(
    Path(spec.origin).parent
    for spec in map(importlib.util.find_spec, ("numpy", "scipy", "pandas"))
    if spec is not None and spec.origin is not None
)
_INSTALLED = ("site-packages", "dist-packages")
_STANDARD = Path(sysconfig.get_path("stdlib"))


@cache
def is_library(filename: str) -> bool:
    """Whether a file belongs to Python, NumPy, SciPy, pandas or the tracer, and not to the user."""
    path = Path(filename)
    if filename.startswith("<frozen") or any(map(path.is_relative_to, _OURS + _NUMERICAL)):
        return True
    return path.is_relative_to(_STANDARD) and not installed_package(filename)


@cache
def installed_package(filename: str) -> str | None:
    """The name of the installed package that a file is part of, if any."""
    parts = Path(filename).with_suffix("").parts if Path(filename).name else ()
    names = [name for folder, name in itertools.pairwise(parts) if folder in _INSTALLED]
    return names[-1] if names else None
