"""Scalarization: array expressions become scalar expressions over loop counters.

It introduces four kinds of node:

| `op` | `sources` | `arg` | Meaning |
|---|---|---|---|
| `COUNTER` | | extent, depth | The index of a loop. Loops with the same counter can be fused |
| `LOAD` | its dependencies | `Address`, time | One element of a variable or of data |
| `FOLD` | term | operation, counter | A reduction over one loop |
| `FILL` | its dependencies | `Fill` | The stores that compute a materialized array |
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple, cast

from gpu_anneal.backends.layout import Layout, long_axes
from gpu_anneal.graph.affine import Affine, Term, combine, row_major, unflatten
from gpu_anneal.graph.node import (
    Data,
    Node,
    Shape,
    apply,
    as_extreme,
    constant,
    in_order,
    make,
    part_containing,
)
from gpu_anneal.graph.operations import IDENTITIES, OPERATIONS, Kind, Op
from gpu_anneal.graph.program import Variable

from .materialize import materialized_arrays

# The counters of nested loops, outermost first.
Nest = tuple[Node, ...]
# A generator that builds one scalar. It yields (array, position) to get an element that it needs,
# where a recursive call would overflow Python's stack on a deep graph.
Expansion = Generator[tuple[Node, Affine], Node, Node]

ORIGIN = Affine(0)
# A literal counts as a multiple of pi if it is 2 pi n / 1024, and less than 1024 turns.
_TURN_DIVISIONS = 1024


class Address(NamedTuple):
    """One element in memory: an array, and a flat position in it."""

    array: Variable | Data
    position: Affine

    @property
    def unknowns(self) -> tuple[Node, ...]:
        """The scalar nodes that the position depends on."""
        return tuple(cast(Node, term.unknown) for term in self.position.terms)

    @property
    def is_computed(self) -> bool:
        """Whether the position depends on more than loop counters, and so could be out of range."""
        return any(unknown.op is not Op.COUNTER for unknown in self.unknowns)


class Store(NamedTuple):
    """A write of `value` to `address`, for every value of the counters in `nest`.

    With an `op`, the value is combined with the old one, as in `+=`. If `masked`, chains that do
    not take the enclosing branches keep the old one.
    """

    nest: Nest
    address: Address
    value: Node
    op: Op | None = None
    masked: bool = False

    @property
    def needs(self) -> tuple[Node, ...]:
        """The scalars that must be computed before the store."""
        return (*self.address.unknowns, self.value)


@dataclass(frozen=True, eq=False)
class Fill:
    """The stores that compute a materialized array. Its loads depend on them."""

    stores: tuple[Store, ...]


class Scalarizer:
    """Builds the scalar expressions of one program, and records the memory that they access.

    `order` has the program's nodes in topological order. Afterwards, `accessed` has every position
    at which each variable is read or written, from which `memory.py` decides where it lives.
    """

    def __init__(self, order: Sequence[Node], layout: Layout):
        self.layout = layout
        self.materialized = materialized_arrays(order, layout)
        self.accessed: dict[Variable, list[Affine]] = defaultdict(list)
        self.written_in_loops: set[Variable] = set()
        self._elements: dict[tuple[Node, Affine], Node] = {}
        self._filled: dict[Node, tuple[Variable, Node]] = {}
        self._numbers = itertools.count()
        self._free: dict[Node, frozenset[Node]] = {}

    def at(self, node: Node, position: Affine = ORIGIN) -> Node:
        """The scalar expression for the element of `node` at a flat position."""
        return self._run(self._ask(node, position))

    def assignment(
        self, target: Variable, value: Node, start: Affine = ORIGIN, masked: bool = False
    ) -> list[Store]:
        """The stores that copy `value` into `target`, beginning at the flat position `start`."""
        nest, positions = _loop_nest(value.shape)
        stores = [
            self._store(nest, target, _shifted(start, position), self.at(value, position))
            for position in positions
        ]
        return [store._replace(masked=masked) for store in stores]

    def free_counters(self, root: Node) -> frozenset[Node]:
        """The loop counters that a scalar depends on. It must be computed inside their loops."""
        if root not in self._free:
            for node in in_order([root], self._free.__contains__):
                free = frozenset().union(*(self._free[source] for source in node.sources))
                if node.op is Op.COUNTER:
                    free = frozenset([node])
                elif node.op is Op.FOLD:
                    free -= {node.arg[1]}
                self._free[node] = frozenset() if node.op is Op.FILL else free
        return self._free[root]

    def _run(self, first: Expansion) -> Node:
        """Run an expansion, and those that it asks for, on an explicit stack with a cache."""
        stack: list[tuple[tuple[Node, Affine] | None, Expansion]] = [(None, first)]
        answer: Node | None = None
        while True:
            key, expansion = stack[-1]
            try:
                request = expansion.send(cast(Node, answer))
            except StopIteration as finished:
                stack.pop()
                if key is None:
                    return finished.value
                answer = self._elements[key] = finished.value
            else:
                if (answer := self._elements.get(request)) is None:
                    stack.append((request, self._element(*request)))

    def _ask(self, node: Node, position: Affine) -> Expansion:
        return (yield node, position)

    def _element(self, node: Node, position: Affine) -> Expansion:
        """An element of `node`: loaded if the array is materialized, and otherwise computed."""
        if node not in self.materialized:
            if node.op is not Op.CONCATENATE:
                return (yield from self._computed(node, position))
            if (found := part_containing(node, position)) is not None:
                return (yield found[0], _shifted(position, Affine(-found[1])))
        if node not in self._filled:
            variable = Variable(f"stored{next(self._numbers)}", node.shape, node.kind)
            self._filled[node] = variable, (yield from self._fill(node, variable))
        variable, filled = self._filled[node]
        return self._load(Address(variable, position), node.kind, 0, filled)

    def _computed(self, node: Node, position: Affine) -> Expansion:
        """An element of `node` as an expression of its sources' elements."""
        if node.op in OPERATIONS:
            operands = []
            for source in node.sources:
                operands.append((yield source, position if source.shape else ORIGIN))
            return _scalar_operation(node, operands)
        match node.op:
            case Op.DATA:
                return self._load(Address(node.arg, position), node.kind, 0)
            case Op.READ:
                return self._load(Address(node.arg[0], position), node.kind, node.arg[1])
            case Op.RAMP:
                indices = _indices(position, node.shape)
                return _as_scalar(combine(node.arg[0], zip(node.arg[1], indices, strict=True)))
            case Op.GATHER:
                picked = yield node.sources[1], position
                return (yield node.sources[0], as_affine(picked))
            case Op.REDUCE:
                return (yield from self._reduction(node, position))
        return node

    def _reduction(self, node: Node, position: Affine) -> Expansion:
        (array,), (op, axes) = node.sources, node.arg
        strides = row_major(array.shape)
        kept = [stride for axis, stride in enumerate(strides) if axis not in axes]
        start = combine(0, zip(kept, _indices(position, node.shape), strict=True))
        outer = self.free_counters(_as_scalar(position))
        depth = max((counter.arg[1] + 1 for counter in outer), default=0)
        reduced = tuple(extent if axis in axes else 1 for axis, extent in enumerate(array.shape))
        nest, offsets = _loop_nest(reduced, strides, depth)
        terms = []
        for offset in offsets:
            terms.append((yield array, _shifted(start, offset)))
        total = reduce(partial(_fused, op), terms)
        for counter in reversed(nest):
            total = make(Op.FOLD, node.kind, (), (total,), (op, counter))
        return total

    def _fill(self, node: Node, variable: Variable) -> Expansion:
        """The `FILL` node that writes every element of `node` into `variable`."""
        stores, op = [], None
        if node.op is Op.CONCATENATE:
            starts = itertools.accumulate((part.size for part in node.sources), initial=0)
            for part, start in zip(node.sources, starts, strict=False):
                nest, positions = _loop_nest(part.shape)
                for position in positions:
                    address = _shifted(position, Affine(start))
                    stores.append(self._store(nest, variable, address, (yield part, position)))
        elif node.op is Op.SCATTER:
            op = Op.ADD
            for targets, values in zip(node.sources[::2], node.sources[1::2], strict=True):
                nest, positions = _loop_nest(targets.shape)
                for position in positions:
                    address = as_affine((yield targets, position))
                    stores.append(
                        self._store(nest, variable, address, (yield values, position), op)
                    )
        elif node.op is Op.REDUCE and self.layout.lanes == 1 and _reduces_outermost_loop(node):
            # Accumulate in the operand's own loop order, so that its other users share the loop.
            (array,), (op, axes) = node.sources, node.arg
            kept = iter(row_major(node.shape))
            strides = [0 if axis in axes else next(kept) for axis in range(len(array.shape))]
            nest, positions = _loop_nest(array.shape)
            places = _loop_nest(array.shape, strides)[1]
            for position, address in zip(positions, places, strict=True):
                stores.append(self._store(nest, variable, address, (yield array, position), op))
        else:
            nest, positions = _loop_nest(node.shape)
            for position in positions:
                value = yield from self._computed(node, position)
                stores.append(self._store(nest, variable, position, value))
        if op is None:
            return _fill_node(stores)
        nest, positions = _loop_nest(node.shape)
        start_value = constant(IDENTITIES[op], node.kind)
        cleared = _fill_node([self._store(nest, variable, p, start_value) for p in positions])
        return _fill_node(stores, cleared)

    def _store(
        self, nest: Nest, target: Variable, position: Affine, value: Node, op: Op | None = None
    ) -> Store:
        self.accessed[target].append(position)
        if nest:
            self.written_in_loops.add(target)
        return Store(nest, Address(target, position), value, op)

    def _load(self, address: Address, kind: Kind, time: int, *after: Node) -> Node:
        if isinstance(address.array, Variable):
            self.accessed[address.array].append(address.position)
        return make(Op.LOAD, kind, (), (*address.unknowns, *after), (address, time))


def _reduces_outermost_loop(node: Node) -> bool:
    return long_axes(node.sources[0].shape)[0] in node.arg[1]


def _fill_node(stores: Sequence[Store], *after: Node) -> Node:
    needs = (node for store in stores for node in store.needs)
    return make(Op.FILL, Kind.REAL, (), (*after, *needs), Fill(tuple(stores)))


def _loop_nest(
    shape: Shape, strides: Sequence[int] | None = None, depth: int = 0
) -> tuple[Nest, Iterator[Affine]]:
    """The loops over a shape: a counter for each long axis, and the positions in their body.

    The body has one flat position for each element of the short axes.
    """
    steps = row_major(shape) if strides is None else strides
    looped = long_axes(shape)
    nest = tuple(
        make(Op.COUNTER, Kind.INT, (), arg=(shape[axis], depth + level))
        for level, axis in enumerate(looped)
    )
    terms = _sorted(
        Term(counter, shape[axis], steps[axis])
        for counter, axis in zip(nest, looped, strict=True)
        if steps[axis]
    )
    short = (
        [k * steps[axis] for k in range(extent)]
        for axis, extent in enumerate(shape)
        if axis not in looped
    )
    return nest, (Affine(sum(offsets), terms) for offsets in itertools.product(*short))


def _sorted(terms: Iterable[Term]) -> tuple[Term, ...]:
    return tuple(sorted(terms, key=lambda term: -abs(term.factor)))


def _shifted(position: Affine, by: Affine) -> Affine:
    total = combine(0, [(1, position), (1, by)])
    return Affine(total.offset, _sorted(total.terms))


def _indices(position: Affine, shape: Shape) -> list[Affine]:
    """The index along each axis of a flat position, with integer division only if needed."""
    if (indices := unflatten(position, shape)) is not None:
        return indices
    flat = _as_scalar(position)
    return [
        as_affine(flat // stride % extent)
        for stride, extent in zip(row_major(shape), shape, strict=True)
    ]


def as_affine(integer: Node) -> Affine:
    """An integer scalar as an affine expression. Any part that is not affine is an unknown."""
    match integer.op, integer.sources:
        case Op.CONSTANT, _:
            return Affine(integer.arg)
        case Op.COUNTER, _:
            return Affine(0, (Term(integer, integer.arg[0], 1),))
        case Op.ADD, (left, right):
            return _shifted(as_affine(left), as_affine(right))
        case Op.MULTIPLY, (left, right) if right.op is Op.CONSTANT:
            return combine(0, [(right.arg, as_affine(left))])
        case Op.NEGATIVE, (operand,):
            return combine(0, [(-1, as_affine(operand))])
    return Affine(0, (Term(integer, math.inf, 1),))


def _as_scalar(position: Affine) -> Node:
    products = (cast(Node, term.unknown) * term.factor for term in position.terms)
    return sum(products, constant(position.offset, Kind.INT))


def _scalar_operation(node: Node, operands: list[Node]) -> Node:
    """The operation of `node` on scalar operands, in its fastest form."""
    if node.op in (Op.ADD, Op.SUBTRACT):
        return _fused(node.op, *operands)
    if node.op in (Op.SIN, Op.COS) and (turns := _in_turns(operands[0])) is not None:
        return apply(Op.SIN_TURNS if node.op is Op.SIN else Op.COS_TURNS, turns)
    if node.op is Op.WHERE and node.kind is Kind.REAL and (extreme := as_extreme(*operands)):
        return apply(extreme, *operands[1:])
    return apply(node.op, *operands)


def _in_turns(angle: Node) -> Node | None:
    """The angle over 2 pi, if it is a product with a literal multiple of pi, as in `2 * pi * x`.

    Leaving pi out changes the angle by no more than its own rounding.
    """
    if angle.op is not Op.MULTIPLY:
        return None
    for factor, other in itertools.permutations(angle.sources):
        turns = factor.arg / math.tau if factor.op is Op.CONSTANT else math.nan
        if 0 < abs(turns) < _TURN_DIVISIONS and (_TURN_DIVISIONS * turns).is_integer():
            return turns * other
    return None


def _fused(op: Op, left: Node, right: Node) -> Node:
    """A binary operation, as a fused multiply-add where it adds a product.

    Left to the compiler, one expression could round differently in two loops. A difference of
    two products stays as it is, so that equal products still cancel exactly.
    """
    products = left.op is Op.MULTIPLY, right.op is Op.MULTIPLY
    if left.kind is Kind.REAL:
        match op, *products:
            case Op.ADD, _, True:
                return apply(Op.FMA, *right.sources, left)
            case Op.ADD, True, _:
                return apply(Op.FMA, *left.sources, right)
            case Op.SUBTRACT, True, False:
                return apply(Op.FMA, *left.sources, -right)
            case Op.SUBTRACT, False, True:
                return apply(Op.FMA, -right.sources[0], right.sources[1], left)
    return apply(op, left, right)
