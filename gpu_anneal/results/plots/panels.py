"""The cells of a sweep, arranged in panels that share their scales."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D

from gpu_anneal.problem.checks import listed
from gpu_anneal.results.plots.charts import (
    SHARED_GAPS,
    legend_beside,
    make_room_beside,
    set_title,
    split,
)
from gpu_anneal.results.plots.scales import drawable, is_round, plain_label
from gpu_anneal.results.records import Axis, Floats, Integers

if TYPE_CHECKING:
    from gpu_anneal.results.result import Result

MOST_PANELS, MOST_COLUMNS = 12, 4
MOST_CURVES = 8
# More points than this are small dots, which no line joins.
MOST_JOINED_POINTS = 100
# The bars of a curve are drawn as so many paths at most.
MOST_PATHS = 1000
# The opacity of one band, and the power of their number by which several fade.
BAND_ALPHA, FADING = 0.28, 0.6
# The end of the colour map is too pale for a line.
PALEST = 0.85


@dataclass(frozen=True)
class Cells:
    """Some cells of a sweep: their `numbers` in row-major order, as an array over `axes`.

    `fixed` names the place of them all along the sweep's other axes.
    """

    axes: tuple[Axis, ...]
    numbers: Integers
    fixed: tuple[str, ...] = ()

    @classmethod
    def of(cls, result: Result, where: Mapping[str, Any] | None) -> Self:
        """Return the cells that `where` chooses. An axis with just one value left is fixed."""
        names, where = [axis.name for axis in result.axes], where or {}
        for name in where:
            if name not in names:
                raise ValueError(f"where: there is no axis {name!r}, only {listed(names)}")
        numbers = np.arange(math.prod(result.shape)).reshape(result.shape)
        cells = cls(result.axes, numbers)
        for k, axis in reversed(list(enumerate(result.axes))):
            if axis.name in where:
                labels = np.ravel(np.array(where[axis.name], dtype=object))
                cells = cells.taken(k, [_position(axis, label) for label in labels])
            if len(cells.axes[k]) == 1 and len(cells.axes) > 1:
                fixed = (describe(cells.axes[k], 0), *cells.fixed)
                others = cells.axes[:k] + cells.axes[k + 1 :]
                cells = cls(others, cells.numbers.squeeze(k), fixed)
        return cells

    def taken(self, k: int, positions: Sequence[int]) -> Self:
        """Return the cells at some positions along one axis."""
        if not len(positions):
            raise ValueError(f"where: give at least one value of {self.axes[k].name!r}")
        axes = list(self.axes)
        axes[k] = Axis(axes[k].name, axes[k].values[list(positions)])
        return type(self)(tuple(axes), self.numbers.take(positions, k), self.fixed)

    def pick(self, by_cell: Any) -> np.ndarray:
        """Return the entries of these cells, from an array over the whole sweep."""
        return np.ravel(by_cell)[self.numbers]


@dataclass(frozen=True)
class Panels:
    """Cells in panels. Each has a title, and the numbers of its cells as an array over `inner`."""

    inner: tuple[Axis, ...]
    titles: list[str]
    numbers: Integers
    columns: int
    notes: list[str]
    is_complete: bool

    @classmethod
    def of(cls, cells: Cells, inner: Sequence[int], has_data: Any) -> Self:
        """Return a panel with the `inner` axes for each place along the others, or for a few.

        `has_data` is by cell, over the whole sweep. A panel needs at least one such cell.
        """
        outer = [k for k in range(len(cells.axes)) if k not in inner]
        shape = [len(cells.axes[k]) for k in outer]
        count = math.prod(shape)
        numbers = cells.numbers.transpose(*outer, *inner)
        numbers = numbers.reshape(count, *numbers.shape[len(outer) :])
        filled = np.flatnonzero(np.ravel(has_data)[numbers].reshape(count, -1).any(axis=1))
        shown = filled[evenly_spaced(len(filled), MOST_PANELS)]
        titles = [
            ", ".join(describe(cells.axes[k], int(at)) for k, at in zip(outer, place, strict=True))
            for place in (np.unravel_index(panel, shape) for panel in shown)
        ]
        notes, is_complete = list(cells.fixed), len(shown) == len(filled)
        if len(shown) == 1 and outer:
            notes += titles
        if len(shown) < count:
            reason = " have data" if is_complete else ""
            notes.append(f"{len(shown)} of {count:,} panels{reason}")
        columns = _columns(len(shown), shape[-1] if shape and len(shown) == count else 1)
        axes = tuple(cells.axes[k] for k in inner)
        return cls(axes, titles, numbers[shown], columns, notes, is_complete)

    @property
    def shape(self) -> tuple[int, int]:
        return math.ceil(len(self.titles) / self.columns), self.columns

    def draw(
        self,
        axes: Axes,
        title: str,
        draw_panel: Callable[[Axes, Integers], None],
        legend: Sequence[Line2D] = (),
        legend_title: str = "",
    ) -> list[Axes]:
        """Split the axes into the panels, and call a function with each and its cells' numbers."""
        if legend:
            make_room_beside(axes, legend, legend_title)
        parts = split(axes, len(self.titles), self.columns, SHARED_GAPS)
        if legend:
            legend_beside(parts[self.columns - 1], legend, legend_title)
        for part in parts[1:]:
            part.sharex(axes)
            part.sharey(axes)
        for k, (part, numbers) in enumerate(zip(parts, self.numbers, strict=True)):
            draw_panel(part, numbers)
            if k % self.columns:
                part.set_ylabel("")
                part.tick_params(axis="y", which="both", labelleft=False)
            if k + self.columns < len(parts):
                part.set_xlabel("")
                part.tick_params(axis="x", which="both", labelbottom=False)

        notes = plain_label(", ".join(self.notes))
        if len(parts) == 1:
            set_title(axes, "\n".join(filter(None, [title, notes])))
            return parts
        for part, own in zip(parts, self.titles, strict=True):
            part.set_title(plain_label(own), fontsize="small", y=1)
        # The heading of all panels starts above the first, and may run on above the others.
        heading = "; ".join(filter(None, [title, notes]))
        axes.set_title(f"{heading}\n", loc="left", fontsize="medium", linespacing=1.6, y=1)
        return parts


def _columns(count: int, last_length: int) -> int:
    """Return the columns for some panels: one for each value of the last axis, if that suits."""
    if count > MOST_COLUMNS and 1 < last_length <= MOST_COLUMNS:
        return last_length if count <= last_length * MOST_COLUMNS else MOST_COLUMNS
    return math.ceil(count / math.ceil(count / MOST_COLUMNS))


def draw_interval(axes: Axes, line: Line2D, band: Sequence[Floats], curves: int) -> None:
    """Draw an interval as a band along a curve, and as a bar at any point that stands alone.

    The more `curves` share the axes, the fainter their bands.
    """
    x, y = np.transpose(line.get_xydata())
    colour, is_joined = line.get_color(), line.get_linestyle() != "None"
    low, high = (np.where(np.isfinite(y), drawable(end), np.nan) for end in band)
    has_interval = np.isfinite(low + high)
    in_band = np.pad(has_interval & is_joined, 1)
    if in_band.any():
        alpha = BAND_ALPHA / curves**FADING
        axes.fill_between(x, low, high, color=colour, alpha=alpha, linewidth=0)
    is_alone = has_interval & ~(in_band[:-2] | in_band[2:])
    if is_alone.any():
        if len(x) > MOST_JOINED_POINTS:
            # Many bars would hide their points, even if they were transparent.
            colour = 1 - BAND_ALPHA * (1 - np.array(to_rgb(colour)))
        _draw_bars(axes, x[is_alone], low[is_alone], high[is_alone], colour)


def _draw_bars(axes: Axes, x: Floats, low: Floats, high: Floats, colour: Any) -> None:
    """Draw vertical bars. Each path costs Matplotlib time, so many bars share one, with gaps."""
    if len(x) <= MOST_PATHS:
        axes.vlines(x, low, high, color=colour, zorder=1)
        return
    ends_and_gaps = np.column_stack([x, low, x, high, x, np.full(len(x), np.nan)])
    paths = [part.reshape(-1, 2) for part in np.array_split(ends_and_gaps, MOST_PATHS)]
    axes.add_collection(LineCollection(paths, color=colour, zorder=1), autolim=False)
    axes.update_datalim(ends_and_gaps.reshape(-1, 2))
    axes.autoscale_view()


def is_numeric(axis: Axis) -> bool:
    """Whether an axis has numbers, which a line may join, rather than categories."""
    return axis.values.dtype.kind in "iuf" and bool(np.isfinite(axis.values).all())


def styles_along(axis: Axis) -> list[dict[str, Any]]:
    """Return a label and a colour for each position: in order for numbers, or else distinct."""
    colours: list[Any] = [f"C{position}" for position in range(len(axis))]
    if is_numeric(axis):
        ranks = np.argsort(np.argsort(axis.values))
        colours = list(colormaps["viridis"](PALEST * ranks / max(len(axis) - 1, 1)))
    pairs = zip(colours, labels_along(axis), strict=True)
    return [{"color": colour, "label": plain_label(label)} for colour, label in pairs]


def labels_along(axis: Axis) -> list[str]:
    """Return the label of each position. Computed numbers, as of `np.geomspace`, are cut short."""
    labels = [axis.label(position) for position in range(len(axis))]
    if axis.values.dtype.kind == "f" and not all(map(is_round, axis.values)):
        short = [f"{value:.3g}" for value in axis.values]
        if len(set(short)) == len(short):
            return short
    return labels


def evenly_spaced(count: int, most: int) -> list[int]:
    """Return all positions below `count`, or so many that are evenly spaced over them."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def describe(axis: Axis, position: int) -> str:
    return f"{axis.name} = {labels_along(axis)[position]}"


def _position(axis: Axis, label: Any) -> int:
    """Return the position that has a value, or whose value is written so."""
    if label in (values := axis.values.tolist()):
        return values.index(label)
    texts = labels_along(axis)
    for position, text in enumerate(texts):
        if str(label) in (text, axis.label(position)):
            return position
    raise ValueError(f"where: {axis.name!r} has no value {label!r}, only {listed(texts)}")
