"""Results as JSON."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpu_anneal.results.minima import Minima
from gpu_anneal.results.result import CELL_FIELDS, Result
from gpu_anneal.status import Status


def to_json(value: Any) -> str:
    """Return strict JSON, in which NaN and infinity are null."""
    return json.dumps(_plain(value), allow_nan=False)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def summary(result: Result, minima: Minima | None) -> dict[str, Any]:
    """Return all that a result says apart from its large arrays, ready for `to_json`."""
    labels = np.array([status.label for status in Status])
    run = ("names", "maximize", "backend", "device", "traced", "seconds", "compile_seconds")
    return {
        **{name: result[name] for name in (*CELL_FIELDS, *run, "settings")},
        "status": labels[result.status],
        "seed": str(result.seed),  # most JSON readers round integers beyond 2**53
        "chains": result.chains.fun.shape[-1],
        "hit_rate": result.hit_rate()._asdict(),
        "axes": [{"name": axis.name, "values": axis.values} for axis in result.axes],
        "minima": None if minima is None else [minimum._asdict() for minimum in minima],
    }
