"""Turns array expressions into scalar expressions over loop counters.

Three kinds of node appear only here:

| `op` | `sources` | `arg` | Meaning |
|---|---|---|---|
| `counter` | | extent, depth | The index of a loop. Loops that share one can be fused |
| `load` | what it waits for | `Place`, time | One element of a variable or of data |
| `fold` | term | operation, counter | A reduction over one loop |
| `fill` | what it waits for | `Fill` | Stores that complete a stored array |
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from functools import reduce as fold
from typing import NamedTuple, cast

from gpu_anneal.graph.affine import Affine, Term, combine, row_major, unflatten
from gpu_anneal.graph.node import (
    Data,
    Node,
    Shape,
    apply,
    constant,
    in_order,
    make,
    part_containing,
)
from gpu_anneal.graph.operations import IDENTITIES, OPERATIONS, Kind
from gpu_anneal.graph.program import Variable

from .layout import Layout, long_axes
from .storing import stored_arrays

Nest = tuple[Node, ...]
# A rule asks for the elements that it needs by yielding, so that depth costs no Python stack.
Rule = Generator[tuple[Node, Affine], Node, Node]

FIRST = Affine(0)


class Place(NamedTuple):
    array: Variable | Data
    position: Affine

    @property
    def unknowns(self) -> tuple[Node, ...]:
        return tuple(cast(Node, term.unknown) for term in self.position.terms)


class Store(NamedTuple):
    """For every value of the counters in `nest`, put `value` in `place` or fold it in by `op`."""

    nest: Nest
    place: Place
    value: Node
    op: str | None = None
    masked: bool = False

    @property
    def needs(self) -> tuple[Node, ...]:
        return (*self.place.unknowns, self.value)


@dataclass(frozen=True, eq=False)
class Fill:
    stores: tuple[Store, ...]


class Elements:
    """The scalar expressions of one program, and a record of the memory that they touch."""

    def __init__(self, order: Sequence[Node], layout: Layout):
        self.layout = layout
        self.stored = stored_arrays(order, layout)
        self.touched: dict[Variable, list[Affine]] = defaultdict(list)
        self.stored_in_loops: set[Variable] = set()
        self._elements: dict[tuple[Node, Affine], Node] = {}
        self._filled: dict[Node, tuple[Variable, Node]] = {}
        self._numbers = itertools.count()
        self._free: dict[Node, frozenset[Node]] = {}

    def at(self, node: Node, position: Affine = FIRST) -> Node:
        """The element of `node` at a flat position."""
        return self._drive(self._request(node, position))

    def assignment(
        self, target: Variable, value: Node, start: Affine = FIRST, masked: bool = False
    ) -> list[Store]:
        """Stores that copy `value` into `target`, from a flat position on."""
        nest, positions = _every_position(value.shape)
        return [
            self._store(nest, target, _shifted(start, position), self.at(value, position))._replace(
                masked=masked
            )
            for position in positions
        ]

    def free_counters(self, root: Node) -> frozenset[Node]:
        """The counters whose loops must be open for a scalar to be computed."""
        if root not in self._free:
            for node in in_order([root], self._free.__contains__):
                free = frozenset().union(*(self._free[source] for source in node.sources))
                if node.op == "counter":
                    free = frozenset([node])
                elif node.op == "fold":
                    free -= {node.arg[1]}
                self._free[node] = frozenset() if node.op == "fill" else free
        return self._free[root]

    def _drive(self, first: Rule) -> Node:
        rules: list[tuple[tuple[Node, Affine] | None, Rule]] = [(None, first)]
        answer: Node | None = None
        while True:
            key, rule = rules[-1]
            try:
                request = rule.send(cast(Node, answer))
            except StopIteration as finished:
                rules.pop()
                if key is None:
                    return finished.value
                answer = self._elements[key] = finished.value
            else:
                if (answer := self._elements.get(request)) is None:
                    rules.append((request, self._element(*request)))

    def _request(self, node: Node, position: Affine) -> Rule:
        return (yield node, position)

    def _element(self, node: Node, position: Affine) -> Rule:
        if node not in self.stored:
            if node.op != "concatenate":
                return (yield from self._computed(node, position))
            if (found := part_containing(node, position)) is not None:
                return (yield found[0], _shifted(position, Affine(-found[1])))
        if node not in self._filled:
            variable = Variable(f"stored{next(self._numbers)}", node.shape, node.kind)
            self._filled[node] = variable, (yield from self._fill(node, variable))
        variable, filled = self._filled[node]
        return self._load(Place(variable, position), node.kind, 0, filled)

    def _computed(self, node: Node, position: Affine) -> Rule:
        if node.op in OPERATIONS:
            operands = []
            for source in node.sources:
                operands.append((yield source, position if source.shape else FIRST))
            return _contracted(node, operands)
        match node.op:
            case "data":
                return self._load(Place(node.arg, position), node.kind, 0)
            case "read":
                return self._load(Place(node.arg[0], position), node.kind, node.arg[1])
            case "ramp":
                indices = _indices(position, node.shape)
                return _as_scalar(combine(node.arg[0], zip(node.arg[1], indices, strict=True)))
            case "gather":
                picked = yield node.sources[1], position
                return (yield node.sources[0], as_affine(picked))
            case "reduce":
                return (yield from self._reduction(node, position))
        return node

    def _reduction(self, node: Node, position: Affine) -> Rule:
        (array,), (op, axes) = node.sources, node.arg
        strides = row_major(array.shape)
        kept = [stride for axis, stride in enumerate(strides) if axis not in axes]
        start = combine(0, zip(kept, _indices(position, node.shape), strict=True))
        outer = self.free_counters(_as_scalar(position))
        depth = max((counter.arg[1] + 1 for counter in outer), default=0)
        reduced = tuple(extent if axis in axes else 1 for axis, extent in enumerate(array.shape))
        nest, offsets = _every_position(reduced, strides, depth)
        terms = []
        for offset in offsets:
            terms.append((yield array, _shifted(start, offset)))
        total = fold(partial(_combined, op), terms)
        for counter in reversed(nest):
            total = make("fold", node.kind, (), (total,), (op, counter))
        return total

    def _fill(self, node: Node, variable: Variable) -> Rule:
        stores, op = [], None
        if node.op == "concatenate":
            starts = itertools.accumulate((part.size for part in node.sources), initial=0)
            for part, start in zip(node.sources, starts, strict=False):
                nest, positions = _every_position(part.shape)
                for position in positions:
                    place = _shifted(position, Affine(start))
                    stores.append(self._store(nest, variable, place, (yield part, position)))
        elif node.op == "scatter":
            op = "add"
            for targets, values in zip(node.sources[::2], node.sources[1::2], strict=True):
                nest, positions = _every_position(targets.shape)
                for position in positions:
                    place = as_affine((yield targets, position))
                    stores.append(self._store(nest, variable, place, (yield values, position), op))
        elif node.op == "reduce" and self.layout.lanes == 1 and _keeps_inner_axis(node):
            # Walk the operand in its own order, so that this shares a loop with its other users.
            (array,), (op, axes) = node.sources, node.arg
            kept = iter(row_major(node.shape))
            strides = [0 if axis in axes else next(kept) for axis in range(len(array.shape))]
            nest, positions = _every_position(array.shape)
            places = _every_position(array.shape, strides)[1]
            for position, place in zip(positions, places, strict=True):
                stores.append(self._store(nest, variable, place, (yield array, position), op))
        else:
            nest, positions = _every_position(node.shape)
            for position in positions:
                value = yield from self._computed(node, position)
                stores.append(self._store(nest, variable, position, value))
        if op is None:
            return _fill_node(stores)
        nest, positions = _every_position(node.shape)
        start_value = constant(IDENTITIES[op], node.kind)
        cleared = _fill_node([self._store(nest, variable, p, start_value) for p in positions])
        return _fill_node(stores, cleared)

    def _store(
        self, nest: Nest, target: Variable, position: Affine, value: Node, op: str | None = None
    ) -> Store:
        self.touched[target].append(position)
        if nest:
            self.stored_in_loops.add(target)
        return Store(nest, Place(target, position), value, op)

    def _load(self, place: Place, kind: Kind, time: int, *after: Node) -> Node:
        if isinstance(place.array, Variable):
            self.touched[place.array].append(place.position)
        return make("load", kind, (), (*place.unknowns, *after), (place, time))


def _keeps_inner_axis(node: Node) -> bool:
    return long_axes(node.sources[0].shape)[0] in node.arg[1]


def _fill_node(stores: Sequence[Store], *after: Node) -> Node:
    needs = (node for store in stores for node in store.needs)
    return make("fill", Kind.REAL, (), (*after, *needs), Fill(tuple(stores)))


def _every_position(
    shape: Shape, strides: Sequence[int] | None = None, depth: int = 0
) -> tuple[Nest, Iterator[Affine]]:
    """Counters for the long axes, and a flat position for each element of the short ones."""
    steps = row_major(shape) if strides is None else strides
    looped = long_axes(shape)
    nest = tuple(
        make("counter", Kind.INT, (), arg=(shape[axis], depth + level))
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
    """The index along each axis, by division where nothing simpler is exact."""
    if (indices := unflatten(position, shape)) is not None:
        return indices
    flat = _as_scalar(position)
    return [
        as_affine(flat // stride % extent)
        for stride, extent in zip(row_major(shape), shape, strict=True)
    ]


def as_affine(integer: Node) -> Affine:
    match integer.op, integer.sources:
        case "constant", _:
            return Affine(integer.arg)
        case "counter", _:
            return Affine(0, (Term(integer, integer.arg[0], 1),))
        case "add", (left, right):
            return _shifted(as_affine(left), as_affine(right))
        case "multiply", (left, right) if right.op == "constant":
            return combine(0, [(right.arg, as_affine(left))])
        case "negative", (operand,):
            return combine(0, [(-1, as_affine(operand))])
    return Affine(0, (Term(integer, math.inf, 1),))


def _as_scalar(position: Affine) -> Node:
    products = (cast(Node, term.unknown) * term.factor for term in position.terms)
    return sum(products, constant(position.offset, Kind.INT))


def _contracted(node: Node, operands: list[Node]) -> Node:
    if node.op in ("add", "subtract"):
        return _combined(node.op, *operands)
    if node.op in ("sin", "cos") and (turns := _in_turns(operands[0])) is not None:
        return apply(f"{node.op}_turns", turns)
    return apply(node.op, *operands)


def _in_turns(angle: Node) -> Node | None:
    """The angle over 2 pi, if it is a product with a literal multiple of pi, as in `2 * pi * x`.

    Leaving pi out changes the angle by no more than its own rounding.
    """
    for factor, other in itertools.permutations(angle.sources) if angle.op == "multiply" else ():
        turns = factor.arg / math.tau if factor.op == "constant" else math.nan
        if 0 < abs(turns) < 1024 and (1024 * turns).is_integer():
            return turns * other
    return None


def _combined(op: str, left: Node, right: Node) -> Node:
    """Fuse multiplications into additions.

    Left to the compiler, one expression could round differently in two loops. A difference of
    two products stays as it is, so that equal products still cancel exactly.
    """
    products = left.op == "multiply", right.op == "multiply"
    if left.kind is Kind.REAL:
        match op, *products:
            case "add", _, True:
                return apply("fma", *right.sources, left)
            case "add", True, _:
                return apply("fma", *left.sources, right)
            case "subtract", True, False:
                return apply("fma", *left.sources, -right)
            case "subtract", False, True:
                return apply("fma", -right.sources[0], right.sources[1], left)
    return apply(op, left, right)
