"""Conversion of results to JSON."""

import json
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from gpu_anneal.results.minima import Minima
from gpu_anneal.results.records import CELL_FIELDS, FIT_FIELDS, is_fit, status_labels

if TYPE_CHECKING:
    from gpu_anneal.results.result import Result


def to_json(value: Any) -> str:
    """Return strict JSON, in which NaN and infinity are null."""
    return json.dumps(_to_builtins(value), allow_nan=False)


def _to_builtins(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _to_builtins(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_builtins(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def summary(result: "Result", minima: Minima | None) -> dict[str, Any]:
    """Return the dictionary that `--json` prints: the result and `minima`, without records."""
    run_fields = ("names", "maximize", "backend", "device", "traced", "seconds", "compile_seconds")
    of_fit = ("params", *FIT_FIELDS) if is_fit(result) else ()
    return {
        **{name: getattr(result, name) for name in of_fit},
        **{name: result[name] for name in (*CELL_FIELDS, *run_fields, "settings")},
        "objective": result.objective,
        "status": status_labels(result.status),
        "seed": str(result.seed),  # most JSON readers round integers beyond 2**53
        "chains": result.chains.fun.shape[-1],
        "hit_rate": result.hit_rate()._asdict(),
        "axes": [{"name": axis.name, "values": axis.values} for axis in result.axes],
        "minima": None if minima is None else [minimum._asdict() for minimum in minima],
    }
