"""A fit as a table for people to read: in plain text, or as HTML in a notebook."""

from __future__ import annotations

import html
import math
import textwrap
from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpu_anneal.results.fit_tables import marks, notes
from gpu_anneal.results.result_text import bounds_text
from gpu_anneal.results.text import one_line
from gpu_anneal.status import Status

if TYPE_CHECKING:
    from gpu_anneal.results.result import Result

MOST_ROWS = 20
_LINE_WIDTH = 100
# A value has at least so many digits, and more if the second digit of its error needs them.
_DIGITS, _DIGITS_IN_SWEEP, _MOST_DIGITS = 7, 4, 15


class Report(NamedTuple):
    """What is shown of a fit: a table whose first row has the headings, and facts by name."""

    rows: list[list[str]]
    facts: dict[str, str]


def report(fit: Result) -> Report:
    """Return the texts that describe a fit. Each is one line that is safe to print."""
    rows, facts = _of_sweep(fit) if fit.axes else _of_one(fit)
    safe_rows = [list(map(one_line, row)) for row in rows]
    return Report(safe_rows, {name: one_line(text) for name, text in facts.items()})


def as_text(fit: Result) -> str:
    rows, facts = report(fit)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    # Names and notes are set to the left, and the numbers between them to the right.
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:-1], widths[1:]), row[-1]])
        for row in rows
    ]
    indent = " " * (max(map(len, facts)) + 2)
    lines += [""] + [
        textwrap.fill(f"{name}: ".rjust(len(indent)) + text, _LINE_WIDTH, subsequent_indent=indent)
        for name, text in facts.items()
    ]
    return "\n".join(map(str.rstrip, lines))


def as_html(fit: Result) -> str:
    (headings, *rows), facts = report(fit)

    def row_of(tag: str, texts: list[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{html.escape(text)}</{tag}>' for text in texts)}</tr>"

    body = "\n".join(row_of("td", row) for row in rows)
    lines = "<br>\n".join(f"<b>{name}:</b> {html.escape(text)}" for name, text in facts.items())
    table = f"<table>\n<thead>{row_of('th', headings)}</thead>\n<tbody>\n{body}\n</tbody>\n</table>"
    return f"{table}\n<p>{lines}</p>"


def _of_one(fit: Result) -> Report:
    rows = [["name", "value", "stderr", "low", "high", ""]]
    for name, value, error, low, high, mark in zip(
        fit.names, fit.x, fit.stderr, fit.low, fit.high, marks(fit), strict=True
    ):
        shown = _value(value, error, _DIGITS), "-" if mark else f"{error:.3g}"
        rows.append([name, *shown, f"{low:.8g}", f"{high:.8g}", mark])
    loss = fit.settings["loss"]
    measure = "sum of squares" if loss == "linear" else f"{loss} loss"
    facts = {
        "success": str(fit.success),
        "message": fit.message,
        "fun": f"{fit.fun:.10g} ({measure})",
        "points": f"{fit.points:,} (degrees of freedom: {fit.dof:,})",
    }
    return Report(rows, facts)


def _of_sweep(fit: Result) -> Report:
    count, remarks = fit.fun.size, notes(fit)
    half = MOST_ROWS // 2
    shown = range(count) if count <= MOST_ROWS else [*range(half), *range(count - half, count)]
    rows = [[*(axis.name for axis in fit.axes), *fit.names, "fun", "points", ""]]
    for cell in zip(*np.unravel_index(shown, fit.shape), strict=True):
        failure = (
            "" if fit.success[cell] or not fit.points[cell] else Status(fit.status[cell]).label
        )
        rows.append(
            [
                *(axis.label(at) for axis, at in zip(fit.axes, cell, strict=True)),
                *map(_with_error, fit.x[cell], fit.stderr[cell]),
                f"{fit.fun[cell]:.4g}",
                f"{fit.points[cell]:,}",
                "; ".join(filter(None, (failure, remarks[cell]))),
            ]
        )
    if count > MOST_ROWS:
        rows.insert(1 + half, ["..."] * (len(rows[0]) - 1) + [""])

    facts = {"success": f"{np.count_nonzero(fit.success):,} of {count:,} fits"}
    if failures := Counter(fit.status[~fit.success].tolist()).most_common():
        facts["others"] = ", ".join(f"{Status(code).label} ({n:,})" for code, n in failures)
    if marked := np.count_nonzero(remarks):
        facts["notes"] = f"on {marked:,} of {count:,} fits"
    return Report(rows, facts | {"bounds": bounds_text(fit)})


def _with_error(value: float, error: float) -> str:
    text = _value(value, error, _DIGITS_IN_SWEEP)
    return f"{text} ± {error:.2g}" if 0 < error < math.inf else text


def _value(value: float, error: float, digits: int) -> str:
    if 0 < error < abs(value) < math.inf:
        needed = math.floor(math.log10(abs(value))) - math.floor(math.log10(error)) + 2
        digits = min(max(digits, needed), _MOST_DIGITS)
    return f"{value:.{digits}g}"
