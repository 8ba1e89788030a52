"""The `settings` of a result: which of them a user chose, and which vary over a sweep."""

from collections.abc import Mapping, Sequence
from typing import Any

from gpu_anneal.results.records import Axis

# The settings that follow from others or from the machine, or that change no search.
_INCIDENTAL = {
    *("swept", "space", "group", "record", "lanes", "block_width"),
    *("least_squares", "mixed_precision", "predictors", "response"),
}


def chosen_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that shape a search and that a user can choose."""
    return {name: value for name, value in settings.items() if name not in _INCIDENTAL}


def swept_settings(settings: Mapping[str, Any], axes: Sequence[Axis]) -> dict[str, int]:
    """Return for each setting that is swept the number of its axis."""
    if "swept" in settings:
        numbers = {axis.name: k for k, axis in enumerate(axes)}
        return {name: numbers[axis] for name, axis in settings["swept"].items() if axis in numbers}
    # A file of version 1 does not say, but an axis usually has the name and values of its setting.
    return {
        axis.name: k
        for k, axis in enumerate(axes)
        if settings.get(axis.name) == axis.values.tolist()
    }


def settings_of_cell(
    settings: Mapping[str, Any], axes: Sequence[Axis], at: Sequence[int]
) -> dict[str, Any]:
    """Return the settings with which one cell of a sweep ran."""
    own = {name: settings[name][at[k]] for name, k in swept_settings(settings, axes).items()}
    return {name: value for name, value in settings.items() if name != "swept"} | own
