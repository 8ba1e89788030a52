"""The nodes of an expression graph, their constructors, and functions that traverse a graph.

| `op` | `sources` | `arg` | Meaning |
|---|---|---|---|
| `CONSTANT` | | the number | A scalar that is written into generated code |
| `DATA` | | `Data` | An array that is passed to generated code |
| `SYMBOL` | | | A placeholder for a value that is supplied later |
| `RAMP` | | offset, strides | Integers that are evenly spaced along each axis |
| a key of `OPERATIONS` | operands | | Operands are scalars or have the node's shape |
| `REDUCE` | array | operation, axes | A sum, product or the like along axes |
| `GATHER` | array, positions | | `array.flat[positions]` |
| `SCATTER` | positions, values, ... | | Zeros, then `np.add.at(out.flat, *pair)` for each pair |
| `CONCATENATE` | arrays | | The flattened arrays, end to end |
| `LOOP`, `OUTPUT` | | | A loop and one of its results: see `loops.py` |
| `READ` | | variable, time | The value of a variable: see `program.py` |
| `GIVEN` | | name | An integer that the kernel supplies, such as the step |
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NoReturn
from weakref import WeakValueDictionary

import numpy as np

from .affine import Affine, combine, row_major, unflatten, view_position
from .operations import IDENTITIES, OPERATIONS, Kind, Op

Shape = tuple[int, ...]

# Constant powers up to this become products. Larger ones would lose too much accuracy.
_LARGEST_EXPANDED_POWER = 32


@dataclass(frozen=True, eq=False)
class Data:
    """The array of a `DATA` node.

    All chains share `values`, unless there are `rows`: then a cell of a sweep has
    `values[rows[cell]]`.
    """

    values: np.ndarray
    rows: np.ndarray | None = None

    def at(self, cells: Any) -> np.ndarray:
        """The values for a cell, or for an array of cells."""
        return self.values if self.rows is None else self.values[self.rows[cells]]


def _forward(op: Op) -> Callable[[Node, Any], Node]:
    return lambda self, other: apply(op, self, other)


def _reflected(op: Op) -> Callable[[Node, Any], Node]:
    return lambda self, other: apply(op, other, self)


class Node:
    """An immutable array expression. Nodes are interned: equal expressions are the same object.

    Operators, the ufuncs in `OPERATIONS` and `np.where` build new nodes. `==` tests identity, so
    that nodes can be dictionary keys. To compare values, use `equal`.
    """

    __slots__ = ("__weakref__", "arg", "kind", "op", "shape", "sources")

    def __init__(self, op: Op, kind: Kind, shape: Shape, sources: tuple[Node, ...], arg: Any):
        self.op = op
        self.kind = kind
        self.shape = shape
        self.sources = sources
        self.arg = arg

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    __add__, __radd__ = _forward(Op.ADD), _reflected(Op.ADD)
    __sub__, __rsub__ = _forward(Op.SUBTRACT), _reflected(Op.SUBTRACT)
    __mul__, __rmul__ = _forward(Op.MULTIPLY), _reflected(Op.MULTIPLY)
    __truediv__, __rtruediv__ = _forward(Op.DIVIDE), _reflected(Op.DIVIDE)
    __pow__, __rpow__ = _forward(Op.POWER), _reflected(Op.POWER)
    __floordiv__, __mod__ = _forward(Op.QUOTIENT), _forward(Op.RESIDUE)
    __lt__, __le__ = _forward(Op.LESS), _forward(Op.LESS_EQUAL)
    __gt__, __ge__ = _forward(Op.GREATER), _forward(Op.GREATER_EQUAL)
    __and__, __or__ = _forward(Op.LOGICAL_AND), _forward(Op.LOGICAL_OR)
    __xor__ = _forward(Op.BITWISE_XOR)

    def __neg__(self) -> Node:
        return apply(Op.NEGATIVE, self)

    def __abs__(self) -> Node:
        return apply(Op.ABSOLUTE, self)

    def __invert__(self) -> Node:
        return apply(Op.LOGICAL_NOT, self)

    def __getitem__(self, key: Any) -> Node:
        return _index(self, key)

    def sum(self, axis: int | None = None) -> Node:
        return reduce(Op.ADD, self, axis)

    def max(self, axis: int | None = None) -> Node:
        return reduce(Op.MAXIMUM, self, axis)

    def __matmul__(self, vector: Node) -> Node:
        return (self * vector).sum(-1)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.__name__ not in OPERATIONS:
            return NotImplemented
        return apply(Op(ufunc.__name__), *operands)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        return apply(Op.WHERE, *operands) if function is np.where else NotImplemented

    def __bool__(self) -> NoReturn:
        raise TypeError("a node has no truth value until its graph runs")

    def __repr__(self) -> str:
        return f"<{self.op} {self.kind.value}{list(self.shape)}>"


_interned: WeakValueDictionary[tuple[Any, ...], Node] = WeakValueDictionary()


def make(op: Op, kind: Kind, shape: Shape, sources: tuple[Node, ...] = (), arg: Any = None) -> Node:
    """The interned node with these fields, neither simplified nor checked."""
    # `repr` tells -0.0 from 0.0, and finds NaN again. A live node keeps its sources' ids alive.
    key = (op, kind, shape, repr(arg) if op is Op.CONSTANT else arg, *map(id, sources))
    node = _interned.get(key)
    return _interned.setdefault(key, Node(op, kind, shape, sources, arg)) if node is None else node


# Leaves.


def constant(value: Any, kind: Kind = Kind.REAL) -> Node:
    """A scalar that is written into generated code, so that another value needs another kernel."""
    number = {Kind.REAL: float, Kind.BOOL: bool}.get(kind, int)(value)
    return make(Op.CONSTANT, kind, (), arg=number)


def data(values: Any, kind: Kind = Kind.REAL, rows: np.ndarray | None = None) -> Node:
    """An array that is passed to generated code. It is copied, so later changes have no effect."""
    array = np.array(values, dtype=kind.dtype(np.dtype(np.float64)), order="C")
    shape = array.shape if rows is None else array.shape[1:]
    return make(Op.DATA, kind, shape, arg=Data(array, rows))


def symbol(shape: Shape = (), kind: Kind = Kind.REAL) -> Node:
    """A new placeholder, to be replaced by `substitute` or given a value by `evaluate`."""
    return make(Op.SYMBOL, kind, shape, arg=object())


def is_swept(node: Node) -> bool:
    """Whether a node is data that differ between the cells of a sweep."""
    return node.op is Op.DATA and node.arg.rows is not None


# Elementwise operations and reductions.


def where(condition: Any, if_true: Any, if_false: Any) -> Node:
    """`np.where` for nodes. Both alternatives are computed."""
    return apply(Op.WHERE, condition, if_true, if_false)


def equal(left: Any, right: Any) -> Node:
    """Elementwise `==`."""
    return apply(Op.EQUAL, left, right)


def exp(exponent: Node) -> Node:
    return apply(Op.EXP, exponent)


def clamp(value: Node, low: Any, high: Any) -> Node:
    """Like `np.clip`, but faster, and NaN becomes `low`."""
    return apply(Op.SMALLER, apply(Op.LARGER, value, low), high)


def as_extreme(condition: Node, *arms: Node) -> Op | None:
    """`LARGER` or `SMALLER`, if `where(condition, *arms)` spells Python's `max` or `min`."""
    if condition.op not in (Op.GREATER, Op.LESS) or condition.sources not in (arms, arms[::-1]):
        return None
    return Op.LARGER if (condition.op is Op.GREATER) == (condition.sources == arms) else Op.SMALLER


def differentiated_as(value: Node, surrogate: Any) -> Node:
    """The value of one node with the derivatives of another, whose own value is never used.

    This gives the result of an iteration the derivatives of the equation that it solves.
    """
    return apply(Op.SURROGATE, value, surrogate)


def frozen(value: Node) -> Node:
    """The same value, but with derivatives of 0."""
    return differentiated_as(value, 0.0) if value.kind is Kind.REAL else value


def apply(op: Op, *operands: Any) -> Node:
    """An elementwise operation, with NumPy's broadcasting but no conversion between kinds.

    A Python number becomes a constant of the other operands' kind, and an array becomes data.
    """
    same_kind = operands[1:] if op is Op.WHERE else operands
    kinds = {operand.kind for operand in same_kind if isinstance(operand, Node)}
    if len(kinds) > 1:
        raise TypeError(f"{op} of mixed kinds: {same_kind}")
    kind = kinds.pop() if kinds else Kind.REAL
    nodes = [each if isinstance(each, Node) else _leaf(each, kind) for each in operands]
    shapes = {node.shape for node in nodes} - {()}
    if not shapes:
        return _simplified(op, kind, (), nodes)

    shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    nodes = [_unbroadcast(node) for node in nodes]
    nodes = [broadcast(node, shape) if node.shape else node for node in nodes]
    any_array = any(node.shape for node in nodes)
    return broadcast(_simplified(op, kind, shape if any_array else (), nodes), shape)


def _leaf(operand: Any, kind: Kind) -> Node:
    return data(operand, kind) if isinstance(operand, np.ndarray) else constant(operand, kind)


def _simplified(op: Op, kind: Kind, shape: Shape, operands: list[Node]) -> Node:
    """The node for an operation, after constant folding and identities that hold even for NaN."""
    row = OPERATIONS[op]
    literals = [operand.arg if operand.op is Op.CONSTANT else None for operand in operands]
    if literals == [None, None]:
        return make(op, row.kind or kind, shape, tuple(operands))
    if None not in literals:
        double = np.dtype(np.float64)
        with np.errstate(all="ignore"):
            arrays = [np.array(operand.arg, operand.kind.dtype(double)) for operand in operands]
            return constant(row.numpy(*arrays), row.kind or kind)
    match op, *literals:
        case (Op.ADD, 0, None) | (Op.MULTIPLY, 1, None) | (Op.LOGICAL_AND, True, None):
            return operands[1]
        case (Op.ADD | Op.SUBTRACT, None, 0) | (Op.MULTIPLY | Op.DIVIDE | Op.QUOTIENT, None, 1):
            return operands[0]
        case (Op.LOGICAL_AND, None, True) | (Op.LOGICAL_OR, None, False):
            return operands[0]
        case (Op.LOGICAL_OR, False, None):
            return operands[1]
        case (Op.MULTIPLY, -1, None):
            return -operands[1]
        case (Op.MULTIPLY, None, -1):
            return -operands[0]
        case (Op.NEGATIVE | Op.LOGICAL_NOT, None) if operands[0].op is op:
            return operands[0].sources[0]
        case (Op.WHERE, True | False as taken, _, _):
            return operands[1 if taken else 2]
        case (Op.WHERE, _, _, _) if operands[1] is operands[2]:
            return operands[1]
        case (Op.POWER, None, float(exponent)) if (2 * exponent).is_integer():
            if abs(exponent) <= _LARGEST_EXPANDED_POWER:
                return _expanded_power(operands[0], exponent)
    return make(op, row.kind or kind, shape, tuple(operands))


def _expanded_power(base: Node, exponent: float) -> Node:
    """A whole or half power as multiplications, by repeated squaring."""
    if not exponent.is_integer():
        return _expanded_power(apply(Op.SQRT, base), 2 * exponent)
    if exponent < 0:
        return _expanded_power(1.0 / base, -exponent)
    if exponent <= 1:
        return base if exponent else constant(1.0)
    if exponent % 2:
        return _expanded_power(base, exponent - 1) * base
    root = _expanded_power(base, exponent / 2)
    return root * root


def reduce(op: Op, array: Node, axis: int | Sequence[int] | None = None) -> Node:
    """Combine the elements along some axes, or along all, by an operation in `IDENTITIES`."""
    rank = len(array.shape)
    chosen = range(rank) if axis is None else axis
    axes = tuple(sorted(np.lib.array_utils.normalize_axis_tuple(chosen, rank)))
    shape = tuple(extent for k, extent in enumerate(array.shape) if k not in axes)
    if array.size == 0:
        return broadcast(constant(IDENTITIES[op], array.kind), shape)
    if math.prod(shape) == array.size:
        return reshape(array, shape)
    return make(Op.REDUCE, array.kind, shape, (array,), (op, axes))


# Views: every one is a gather.


def ramp(shape: Shape, offset: int = 0, strides: Sequence[int] | None = None) -> Node:
    """An integer array with `offset + strides @ index` at each index; by default, 0, 1, 2, ..."""
    if not shape:
        return constant(offset, Kind.INT)
    steps = row_major(shape) if strides is None else strides
    canonical = tuple(int(step) * (extent > 1) for step, extent in zip(steps, shape, strict=True))
    return make(Op.RAMP, Kind.INT, shape, arg=(int(offset), canonical))


def as_ramp(node: Node) -> tuple[int, tuple[int, ...]] | None:
    """The offset and strides of a ramp or a constant; `None` for any other node."""
    if node.op is Op.CONSTANT:
        return node.arg, ()
    return node.arg if node.op is Op.RAMP else None


def table(positions: np.ndarray) -> Node:
    """A node for known flat positions: a ramp as far as they are evenly spaced, plus data."""
    shape, strides = positions.shape, [0] * positions.ndim
    if positions.size == 0:
        return ramp(shape)
    for axis in range(positions.ndim):
        steps = np.diff(positions, axis=axis)
        if steps.size and (steps == steps.flat[0]).all():
            strides[axis] = int(steps.flat[0])
            positions = positions.take([0], axis)
    offset = int(positions.flat[0])
    if positions.size == 1:
        return ramp(shape, offset, strides)
    # A common factor shows that whole rows are picked.
    unit = int(np.gcd.reduce(positions - offset, axis=None))
    return data(positions // unit, Kind.INT) * unit + ramp(shape, offset % unit, strides)


def gather(array: Node, positions: Node) -> Node:
    """`array.flat[positions]`. The positions must lie inside the array."""
    strided = as_ramp(positions)
    if array.size == 1 and strided is None:
        return broadcast(reshape(array, ()), positions.shape)
    if strided is not None:
        if positions is ramp(array.shape):
            return array
        if (shortcut := _simplified_view(array, positions.shape, *strided)) is not None:
            return shortcut
    return make(Op.GATHER, array.kind, positions.shape, (array, positions))


def _simplified_view(array: Node, shape: Shape, offset: int, strides: Shape) -> Node | None:
    """A strided view of a ramp, a view or a concatenation, taken from its source if possible."""
    if 0 in shape or 0 in array.shape:
        return None
    flat = view_position(shape, offset, strides)
    if array.op is Op.RAMP and (indices := unflatten(flat, array.shape)) is not None:
        composed = combine(array.arg[0], zip(array.arg[1], indices, strict=True))
        factors = {term.unknown: term.factor for term in composed.terms}
        return ramp(shape, composed.offset, [factors.get(axis, 0) for axis in range(len(shape))])
    if array.op is Op.GATHER and (inner := as_ramp(array.sources[1])) is not None:
        if not any(inner[1]):
            return gather(array.sources[0], ramp(shape, inner[0], [0] * len(shape)))
        if (positions := _simplified_view(array.sources[1], shape, offset, strides)) is not None:
            return gather(array.sources[0], positions)
    if array.op is Op.CONCATENATE and (found := part_containing(array, flat)) is not None:
        return gather(found[0], ramp(shape, offset - found[1], strides))
    return None


def part_containing(joined: Node, flat: Affine) -> tuple[Node, int] | None:
    """The part of a concatenation that holds all values of an index, and the part's offset."""
    least, greatest = flat.span()
    start = 0
    for part in joined.sources:
        end = start + part.size
        if least < end:
            return (part, start) if least >= start and greatest < end else None
        start = end
    return None


def rearrange(array: Node, move: Callable[[np.ndarray], Any]) -> Node:
    """Apply a NumPy function that only moves elements, such as `np.transpose`, to a node.

    It is applied to the elements' positions. If it gives a view, that takes no time or memory.
    """
    probe = np.empty(array.shape, np.int8)
    moved = move(probe)
    if isinstance(moved, np.ndarray) and (moved is probe or moved.base is probe):
        offset = moved.ctypes.data - probe.ctypes.data
        return gather(array, ramp(moved.shape, offset, moved.strides))
    return gather(array, table(np.asarray(move(np.arange(array.size).reshape(array.shape)))))


def _index(array: Node, key: Any) -> Node:
    """`array[key]` for any key that NumPy takes. A node of integers is clamped into range."""
    if isinstance(key, Node):
        last = array.shape[0] - 1
        return rows(array, where(key < 0, 0, where(key > last, last, key)))
    parts = key if isinstance(key, tuple) else (key,)
    # With an ellipsis, NumPy gives a view even of a single element.
    parts = parts if any(part is ... for part in parts) else (*parts, ...)
    return rearrange(array, lambda positions: positions[parts])


def rows(array: Node, which: Node) -> Node:
    """`array[which]` for a node of integers, which must be in range: they are not clamped."""
    row = array.shape[1:]
    starts = reshape(which, which.shape + (1,) * len(row)) if which.shape else which
    return gather(array, starts * math.prod(row) + ramp(row))


def reshape(array: Node, shape: Shape) -> Node:
    """The same elements in another shape of the same size."""
    return gather(array, ramp(shape))


def broadcast(array: Node, shape: Shape) -> Node:
    """`np.broadcast_to` for nodes."""
    if array.shape == shape:
        return array
    return rearrange(array, lambda positions: np.broadcast_to(positions, shape))


def _unbroadcast(array: Node) -> Node:
    """The scalar that `array` is a broadcast of, if it is one; otherwise `array`."""
    strided = array.op is Op.GATHER and array.size and as_ramp(array.sources[1])
    if strided and not any(strided[1]):
        return gather(array.sources[0], ramp((), strided[0]))
    return array


# Traversal.


def in_order(
    roots: Iterable[Node],
    stop: Callable[[Node], bool] | None = None,
    sources_of: Callable[[Node], Iterable[Node]] = attrgetter("sources"),
) -> list[Node]:
    """The nodes that `roots` are computed from, in topological order: each after its sources.

    A node for which `stop` is true is left out, and its sources are not visited through it.
    """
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
                    waiting.append(iter(sources_of(node)))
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
    """A node like `node`, but with other sources of the same shapes."""
    if sources == node.sources:
        return node
    if node.op in OPERATIONS:
        return apply(node.op, *sources)
    return make(node.op, node.kind, node.shape, sources, node.arg)


def substitute(roots: Sequence[Node], replacements: dict[Node, Node]) -> list[Node]:
    """Copies of `roots` in which each key of `replacements` is replaced by its value."""
    new = dict(replacements)
    for node in in_order(roots, new.__contains__):
        new[node] = rebuild(node, tuple(new[source] for source in node.sources))
    return [new[root] for root in roots]
