"""Nodes, and the constructors of leaves, elementwise operations and reductions.

| `op` | `sources` | `arg` | Meaning |
|---|---|---|---|
| `constant` | | the number | A scalar that is written into generated code |
| `data` | | `Data` | An array that is passed to generated code |
| `symbol` | | | A value that is supplied later |
| `ramp` | | offset, strides | Integers that grow evenly along each axis |
| a row of `OPERATIONS` | operands | | Operands are scalars or have the node's shape |
| `reduce` | array | operation, axes | |
| `gather` | array, index | | `array.flat[index]` |
| `scatter` | index, values, ... | | Zeros, then `np.add.at(out.flat, index, values)` per pair |
| `concatenate` | arrays | | The flattened arrays, end to end |
| `loop`, `output` | | | See `loops` |
| `read` | | variable, time | See `program` |
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn
from weakref import WeakValueDictionary

import numpy as np

from .operations import IDENTITIES, OPERATIONS, Kind, Op

Shape = tuple[int, ...]

# Larger literal powers lose more accuracy as products than they gain in speed.
_LARGEST_EXPANDED_POWER = 32
# Faster than calling `Op`.
_OPS: dict[str, Op] = {op: op for op in Op}


@dataclass(frozen=True, eq=False)
class Data:
    """An array that all chains share, or with `rows`, `values[rows[cell]]` for a sweep's cell."""

    values: np.ndarray
    rows: np.ndarray | None = None

    def at(self, cells: Any) -> np.ndarray:
        return self.values if self.rows is None else self.values[self.rows[cells]]


def _forward(op: str) -> Callable[[Node, Any], Node]:
    return lambda self, other: apply(op, self, other)


def _reflected(op: str) -> Callable[[Node, Any], Node]:
    return lambda self, other: apply(op, other, self)


class Node:
    """An immutable array expression. Equal expressions are the same object.

    Operators, the table's ufuncs and `np.where` build nodes. `==` is identity, so that nodes can
    be keys: compare values with `equal`.
    """

    __slots__ = ("__weakref__", "arg", "kind", "op", "shape", "sources")

    def __init__(self, op: str, kind: Kind, shape: Shape, sources: tuple[Node, ...], arg: Any):
        self.op = _OPS[op]
        self.kind = kind
        self.shape = shape
        self.sources = sources
        self.arg = arg

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    __add__, __radd__ = _forward("add"), _reflected("add")
    __sub__, __rsub__ = _forward("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _forward("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _forward("divide"), _reflected("divide")
    __pow__, __rpow__ = _forward("power"), _reflected("power")
    __floordiv__, __mod__ = _forward("quotient"), _forward("residue")
    __lt__, __le__ = _forward("less"), _forward("less_equal")
    __gt__, __ge__ = _forward("greater"), _forward("greater_equal")
    __and__, __or__ = _forward("logical_and"), _forward("logical_or")
    __xor__ = _forward("bitwise_xor")

    def __neg__(self) -> Node:
        return apply("negative", self)

    def __abs__(self) -> Node:
        return apply("absolute", self)

    def __invert__(self) -> Node:
        return apply("logical_not", self)

    def __getitem__(self, key: Any) -> Node:
        from .shapes import index

        return index(self, key)

    def sum(self, axis: int | None = None) -> Node:
        return reduce("add", self, axis)

    def max(self, axis: int | None = None) -> Node:
        return reduce("maximum", self, axis)

    def __matmul__(self, vector: Node) -> Node:
        return (self * vector).sum(-1)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.__name__ not in OPERATIONS:
            return NotImplemented
        return apply(ufunc.__name__, *operands)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        return apply("where", *operands) if function is np.where else NotImplemented

    def __bool__(self) -> NoReturn:
        raise TypeError("a node has no truth value until its graph runs")

    def __repr__(self) -> str:
        return f"<{self.op} {self.kind.value}{list(self.shape)}>"


_interned: WeakValueDictionary[tuple[Any, ...], Node] = WeakValueDictionary()


def make(
    op: str, kind: Kind, shape: Shape, sources: tuple[Node, ...] = (), arg: Any = None
) -> Node:
    """The one node with these fields, unsimplified."""
    # `repr` tells -0.0 from 0.0, and finds NaN again. A live node keeps its sources' ids alive.
    key = (op, kind, shape, repr(arg) if op == "constant" else arg, *map(id, sources))
    node = _interned.get(key)
    return _interned.setdefault(key, Node(op, kind, shape, sources, arg)) if node is None else node


def constant(value: Any, kind: Kind = Kind.REAL) -> Node:
    number = {Kind.REAL: float, Kind.BOOL: bool}.get(kind, int)(value)
    return make("constant", kind, (), arg=number)


def data(values: Any, kind: Kind = Kind.REAL, rows: np.ndarray | None = None) -> Node:
    """A copy of `values`, so that later changes to them do not reach the graph."""
    array = np.array(values, dtype=kind.dtype(np.dtype(np.float64)), order="C")
    shape = array.shape if rows is None else array.shape[1:]
    return make("data", kind, shape, arg=Data(array, rows))


def symbol(shape: Shape = (), kind: Kind = Kind.REAL) -> Node:
    return make("symbol", kind, shape, arg=object())


def where(condition: Any, if_true: Any, if_false: Any) -> Node:
    return apply("where", condition, if_true, if_false)


def equal(left: Any, right: Any) -> Node:
    return apply("equal", left, right)


def exp(exponent: Node) -> Node:
    return apply("exp", exponent)


def clamp(value: Node, low: Any, high: Any) -> Node:
    """Like `np.clip`, but faster, and NaN becomes `low`."""
    return apply("smaller", apply("larger", value, low), high)


def apply(op: str, *operands: Any) -> Node:
    """An elementwise operation, with NumPy's broadcasting but no change of kind.

    A Python number becomes a constant of the other operands' kind, and an array becomes data.
    """
    alike = operands[1:] if op == "where" else operands
    kinds = {operand.kind for operand in alike if isinstance(operand, Node)}
    if len(kinds) > 1:
        raise TypeError(f"{op} of mixed kinds: {alike}")
    kind = kinds.pop() if kinds else Kind.REAL
    nodes = [each if isinstance(each, Node) else _leaf(each, kind) for each in operands]
    shapes = {node.shape for node in nodes} - {()}
    if not shapes:
        return _simplified(op, kind, (), nodes)

    from .shapes import broadcast, unbroadcast_scalar

    shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    nodes = [unbroadcast_scalar(node) for node in nodes]
    nodes = [broadcast(node, shape) if node.shape else node for node in nodes]
    any_array = any(node.shape for node in nodes)
    return broadcast(_simplified(op, kind, shape if any_array else (), nodes), shape)


def _leaf(operand: Any, kind: Kind) -> Node:
    return data(operand, kind) if isinstance(operand, np.ndarray) else constant(operand, kind)


def _simplified(op: str, kind: Kind, shape: Shape, operands: list[Node]) -> Node:
    """Fold constants and drop operations that change nothing, NaN and infinity included."""
    row = OPERATIONS[op]
    literals = [operand.arg if operand.op == "constant" else None for operand in operands]
    if literals == [None, None]:
        return make(op, row.kind or kind, shape, tuple(operands))
    if None not in literals:
        double = np.dtype(np.float64)
        with np.errstate(all="ignore"):
            arrays = [np.array(operand.arg, operand.kind.dtype(double)) for operand in operands]
            return constant(row.numpy(*arrays), row.kind or kind)
    match op, *literals:
        case ("add", 0, None) | ("multiply", 1, None) | ("logical_and", True, None):
            return operands[1]
        case ("add" | "subtract", None, 0) | ("multiply" | "divide" | "quotient", None, 1):
            return operands[0]
        case ("logical_and", None, True) | ("logical_or", None, False):
            return operands[0]
        case ("logical_or", False, None):
            return operands[1]
        case ("multiply", -1, None):
            return -operands[1]
        case ("multiply", None, -1):
            return -operands[0]
        case ("negative" | "logical_not", None) if operands[0].op == op:
            return operands[0].sources[0]
        case ("where", True | False as taken, _, _):
            return operands[1 if taken else 2]
        case ("where", _, _, _) if operands[1] is operands[2]:
            return operands[1]
        case ("power", None, float(exponent)) if (2 * exponent).is_integer():
            if abs(exponent) <= _LARGEST_EXPANDED_POWER:
                return _expanded_power(operands[0], exponent)
    return make(op, row.kind or kind, shape, tuple(operands))


def _expanded_power(base: Node, exponent: float) -> Node:
    if not exponent.is_integer():
        return _expanded_power(apply("sqrt", base), 2 * exponent)
    if exponent < 0:
        return _expanded_power(1.0 / base, -exponent)
    if exponent <= 1:
        return base if exponent else constant(1.0)
    if exponent % 2:
        return _expanded_power(base, exponent - 1) * base
    root = _expanded_power(base, exponent / 2)
    return root * root


def reduce(op: str, array: Node, axis: int | Sequence[int] | None = None) -> Node:
    """Combine elements along axes with one of `IDENTITIES`."""
    from .shapes import broadcast, reshape

    rank = len(array.shape)
    chosen = range(rank) if axis is None else axis
    axes = tuple(sorted(np.lib.array_utils.normalize_axis_tuple(chosen, rank)))
    shape = tuple(extent for k, extent in enumerate(array.shape) if k not in axes)
    if array.size == 0:
        return broadcast(constant(IDENTITIES[op], array.kind), shape)
    if math.prod(shape) == array.size:
        return reshape(array, shape)
    return make("reduce", array.kind, shape, (array,), (op, axes))


def in_order(roots: Iterable[Node], stop: Callable[[Node], bool] | None = None) -> list[Node]:
    """The nodes under `roots`, each after its sources, leaving out what `stop` accepts."""
    order: list[Node] = []
    seen: set[Node] = set()
    # Not recursive: an unrolled loop is deeper than Python's stack.
    path: list[Node] = []
    waiting = [iter(roots)]
    while waiting:
        for node in waiting[-1]:
            if node not in seen:
                seen.add(node)
                if stop is None or not stop(node):
                    path.append(node)
                    waiting.append(iter(node.sources))
                    break
        else:
            waiting.pop()
            if path:
                order.append(path.pop())
    return order


def depending_on(leaves: Iterable[Node], order: Iterable[Node]) -> set[Node]:
    """`leaves`, and the nodes of `order` that are computed from them."""
    found = set(leaves)
    for node in order:
        if not found.isdisjoint(node.sources):
            found.add(node)
    return found


def rebuild(node: Node, sources: tuple[Node, ...]) -> Node:
    """`node` over other sources of the same shapes."""
    if sources == node.sources:
        return node
    if node.op in OPERATIONS:
        return apply(node.op, *sources)
    return make(node.op, node.kind, node.shape, sources, node.arg)


def substitute(roots: Sequence[Node], replacements: dict[Node, Node]) -> list[Node]:
    """`roots` with some of the nodes under them replaced."""
    new = dict(replacements)
    for node in in_order(roots, new.__contains__):
        new[node] = rebuild(node, tuple(new[source] for source in node.sources))
    return [new[root] for root in roots]
