"""Markdown tables that are printed row by row, so that an interrupted run still shows something."""

import math
import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

Outcome = TypeVar("Outcome")


@dataclass
class Table:
    """In a cell, `None` is what was not measured and infinity is a target that was not reached."""

    title: str
    columns: tuple[str, ...]
    rows: list[tuple[Any, ...]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)  # those notes that say what was not measured

    def __enter__(self) -> Self:
        print(f"\n### {self.title}\n")
        _print_row(self.columns)
        _print_row(["---"] + ["---:"] * (len(self.columns) - 1))
        return self

    def __exit__(self, *exception: object) -> None:
        print("".join(f"\n- {note}" for note in self.notes), flush=True)

    def add(self, *cells: Any) -> None:
        self.rows.append(cells)
        _print_row(map(shown, cells))

    def column(self, name: str) -> list[Any]:
        return [row[self.columns.index(name)] for row in self.rows]

    def note(self, text: str) -> None:
        """Say something under the table, once."""
        if text not in self.notes:
            self.notes.append(text)

    def note_gap(self, text: str) -> None:
        """Say what could not be measured, under the table and again at the end of the report."""
        if text not in self.notes:
            self.notes.append(text)
            self.gaps.append(text)

    def attempt(
        self, who: str, measure: Callable[..., Outcome], *args: Any, **keywords: Any
    ) -> Outcome | None:
        """`measure(...)`, or `None` and a note, so that one failure never stops the others."""
        try:
            return measure(*args, **keywords)
        except ModuleNotFoundError as error:
            self.note_gap(f"`{error.name}` is not installed, so what needs it is skipped.")
        except Exception as error:
            self.note_gap(f"{who} failed: {gist(error)}")
        return None

    def note_ratios(self, what: str, ratios: Iterable[float | None]) -> None:
        """Sum up ratios in which more than 1 is a win."""
        if known := [value for value in ratios if value is not None]:
            self.note(
                f"{what}: geometric mean {shown(statistics.geometric_mean(known))}, "
                f"least {shown(min(known))}, "
                f"losses {sum(value < 1 for value in known)} of {len(known)}."
            )


def gist(error: Exception) -> str:
    """The error's type and message, on one short line."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def ratio(top: float | None, bottom: float | None) -> float | None:
    if top and bottom and math.isfinite(top) and math.isfinite(bottom):
        return top / bottom
    return None


def shown(cell: Any) -> str:
    if cell is None:
        return "-"
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, int):
        return f"{cell:,}"
    if isinstance(cell, float):
        if cell == math.inf:
            return "unsolved"
        return f"{cell:,.0f}" if 999 < abs(cell) < 1e6 else f"{cell:.3g}"
    return str(cell)


def _print_row(cells: Iterable[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)
