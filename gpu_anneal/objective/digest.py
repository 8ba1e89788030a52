"""SHA-256 hashes of data and graphs, used to check that a resumed run has the same problem."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gpu_anneal.graph.loops import Body
from gpu_anneal.graph.node import Data, Node, in_order
from gpu_anneal.graph.operations import Op
from gpu_anneal.problem.sweep import Each

DIGEST_PREFIX = "sha256:"


def digest(value: Any) -> str:
    """Hash nested numbers, arrays, data frames and strings. Other objects are ignored."""
    found, pending = hashlib.sha256(), [value]
    # By their ids, as a container may hold itself.
    containers: dict[int, Any] = {}
    while pending:
        item = pending.pop()
        if isinstance(item, list | Mapping):
            if id(item) in containers:
                continue
            containers[id(item)] = item
        if isinstance(item, Each):
            pending.append(item.values)
        elif isinstance(item, tuple | list):
            pending += item
        elif isinstance(item, Mapping):
            pending += item.items()
        elif isinstance(item, str):
            found.update(item.encode(errors="replace") + b"\0")
        elif isinstance(item, np.ndarray | np.generic | float | int | bytes):
            array = np.asarray(item)
            if array.dtype.kind in "biufcSU":
                found.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
        elif hasattr(type(item), "to_numpy"):
            columns = dict(item.items()) if item.ndim == 2 else item.to_numpy()
            pending.append(columns)
    return DIGEST_PREFIX + found.hexdigest()


def graph_digests(roots: Sequence[Node]) -> tuple[str, str]:
    """Digests of a graph's operations, and of its data."""
    arrays: list[Any] = []
    return digest(_structure(roots, arrays)), digest(arrays)


def _structure(roots: Sequence[Node], arrays: list[Any], inputs: Sequence[Node] = ()) -> str:
    """Serialise a graph's operations as text, and append its data arrays to `arrays`."""
    numbers = {node: k for k, node in enumerate(in_order([*inputs, *roots]))}
    lines: list[Any] = [[numbers[root] for root in roots]]
    for node in numbers:
        arg = None if node.op == Op.SYMBOL else node.arg
        if isinstance(arg, Data):
            arrays.append((arg.values, arg.rows))
            arg = None
        elif isinstance(arg, Body):
            # A search may have raised a limit.
            arg = arg.is_limit or arg.length, _structure(arg.results, arrays, arg.inputs)
        lines.append((node.op, node.kind.value, node.shape, arg, *map(numbers.get, node.sources)))
    return repr(lines)
