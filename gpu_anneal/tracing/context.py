"""What all runs of one trace share, and what each leaves behind for the rolling of loops."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np

from gpu_anneal.graph.node import Node, data
from gpu_anneal.graph.operations import Kind

from .errors import SourceLine
from .external_float import ExternalFloat
from .ranges import Ranges

# Identifies a branch in the user's source.
Site = Hashable


@dataclass
class LoopRecord:
    """One execution of a Python loop, and the loops inside it.

    `boundaries` are the positions in `TraceContext.created` at which each iteration began, and at
    which the last one ended.
    """

    boundaries: list[int] = field(default_factory=list)
    inner: list[LoopRecord] = field(default_factory=list)


@dataclass
class TraceContext:
    """The state that all runs of one trace share."""

    # The module that rewritten code calls into. It is passed in, as it imports most of the tracer.
    hooks: ModuleType
    # Bounds on nodes, if the search box is known.
    ranges: Ranges | None
    # Whether a function without source gets stand-ins for its arrays, so that it can index them.
    lifts_arrays: bool = False
    # Whether explicit methods hand stiff ODEs over to the Rosenbrock method, and if there are any.
    hands_over: bool = False
    has_explicit_method: bool = False
    # Whether ODEs take the form with the least code, and if there are any.
    is_compact: bool = False
    has_ode: bool = False
    forking_sites: set[Site] = field(default_factory=set)
    # Every node that a stand-in was made for, in order.
    created: list[Node] = field(default_factory=list)
    loops: list[LoopRecord] = field(default_factory=list)
    steps: int = 0
    # By id: the floats and the iterators that the function can reach from outside.
    external_floats: dict[int, ExternalFloat] = field(default_factory=dict)
    outer_iterators: set[int] = field(default_factory=set)
    # The attributes and dict entries that it has read, by name.
    keys_read: set[str] = field(default_factory=set)
    # The powers that may be complex, with their lines, and the operands of `abs` and the like.
    complex_powers: dict[Node, SourceLine | None] = field(default_factory=dict)
    made_real: list[Node] = field(default_factory=list)
    # See `Traced`.
    solver_error: float = 0.0
    # Whether the function has been told where a root finder fails, and if it must not be.
    has_shown_failures: bool = False
    hides_failures: bool = False
    # The first line that prints or logs.
    output_line: SourceLine | None = None
    _data: dict[int, tuple[Any, Node]] = field(default_factory=dict)
    _numbers: dict[int, tuple[np.float64, Node]] = field(default_factory=dict)

    def number(self, value: np.float64) -> Node:
        """The data node of a NumPy scalar: a fast form of `data` for loops over arrays."""
        self.steps += 1
        if id(value) not in self._numbers:
            self._numbers[id(value)] = value, data(value)
        return self._numbers[id(value)][1]

    def data(self, source: Any, values: np.ndarray, kind: Kind) -> Node:
        """Return a node that passes `values` to the generated code as an argument.

        `source` is the user's object that holds them. Its node is reused while its values stay the
        same.
        """
        if id(source) in self._data:
            reference, node = self._data[id(source)]
            held = node.arg.values
            alike = reference() is source and node.kind is kind and node.shape == values.shape
            if alike and held.tobytes() == values.astype(held.dtype, copy=False).tobytes():
                return node
        self._data[id(source)] = reference_to(source), (node := data(values, kind))
        return node


def reference_to(target: Any) -> Callable[[], Any]:
    """A weak reference to an object, or a strong one if its type allows no other."""
    try:
        return weakref.ref(target)
    except TypeError:
        return lambda: target
