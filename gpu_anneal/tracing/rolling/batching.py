"""Vectorisation: many expressions of the same form become one expression over arrays.

The pass starts at a concatenation, and groups its parts by form. Each group is rebuilt as one
operation, whose operands are packed in the same way, until only loads and known values are left.
This is superword-level parallelism (Larsen and Amarasinghe, 2000), without a limit on the width.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from gpu_anneal.graph.affine import view_positions
from gpu_anneal.graph.node import (
    Node,
    apply,
    broadcast,
    data,
    gather,
    in_order,
    reduce,
    reshape,
    table,
)
from gpu_anneal.graph.operations import OPERATIONS, Kind, Op
from gpu_anneal.graph.rewriting import rewrite
from gpu_anneal.graph.shapes import concatenate

# The backends write out shorter arrays element by element anyway.
_SMALLEST_BATCH = 5
# Packing recurses, so deeper expressions are cut into layers.
_MAX_DEPTH = 120
_LARGEST_MEMBER = 4096
# For each node of the graph, the elements that one gather may move, and the members that may be
# packed. These keep the work in proportion to the graph, whatever the size of its arrays.
_MOVED_PER_NODE, _PACKED_PER_NODE = 1000, 20
# The form of nodes that are never batched.
_OPAQUE = 0

# For each element of a node: the number of the node that computes it, and its position there.
Origins = np.ndarray


def batch_expressions(roots: Sequence[Node]) -> list[Node]:
    """`roots` with their concatenations vectorised, if that makes the graph smaller."""
    order = in_order(roots)
    if not any(map(_is_batchable, order)):
        return list(roots)
    packed = rewrite(roots, _Batcher(order).replacement)
    return packed if len(in_order(packed)) < len(order) else list(roots)


def _is_batchable(node: Node) -> bool:
    """Whether a node is a concatenation of enough small parts to be worth vectorising."""
    if node.op is not Op.CONCATENATE:
        return False
    return len(node.sources) >= _SMALLEST_BATCH and node.size <= _LARGEST_MEMBER * len(node.sources)


class _Batcher:
    """The state of the pass over one graph, whose nodes are given with sources first."""

    def __init__(self, order: list[Node]):
        self.nodes = order
        self.numbers = {node: number for number, node in enumerate(order)}
        self.known_values: dict[Node, np.ndarray | None] = {}
        self.forms: dict[Node, int] = {}
        self.origins: dict[Node, Origins] = {}
        # The batch that already computes a node, and where in it.
        self.batch_of: dict[Node, tuple[Node, int]] = {}
        self.packs: dict[tuple[Hashable, ...], Node] = {}
        self.cut_off: set[Node] = set()
        self.largest_move = _MOVED_PER_NODE * len(order)
        self.budget = _PACKED_PER_NODE * len(order)
        self._classify()

    def _classify(self) -> None:
        """Give each node a number for its form, the structure of the expression under it.

        Nodes have the same form if they differ only in which elements they read and in known
        values.
        """
        numbers: dict[Hashable, int] = {None: _OPAQUE}
        depths: dict[Node, int] = {}
        for node in self.nodes:
            depths[node] = 1 + max(map(depths.__getitem__, node.sources)) if node.sources else 1
            if depths[node] > _MAX_DEPTH:
                self.cut_off.add(node)
            if self._only_moves(node):
                rearranged = node.sources if node.op is Op.CONCATENATE else node.sources[:1]
                forms = frozenset(self.forms[source] for source in rearranged)
                if len(forms) == 1:
                    (self.forms[node],) = forms
                    continue
                key: Hashable = forms
            elif node in self.cut_off or (key := self._key(node)) is None:
                key, depths[node] = None, 0
            self.forms[node] = numbers.setdefault(key, len(numbers))

    def _key(self, node: Node) -> Hashable:
        """What nodes must have in common to be batched, or None if this one cannot be."""
        if not node.sources or not 0 < node.size <= _LARGEST_MEMBER:
            return None
        operands = tuple([(self.forms[source], not source.shape) for source in node.sources])
        if node.op in OPERATIONS:
            return node.op, node.sources[-1].kind, len(node.shape), node.shape[1:], operands
        if node.op is Op.GATHER:
            return node.sources[0], node.shape, operands
        if node.op is Op.REDUCE and node.sources[0].size <= _LARGEST_MEMBER:
            shape = node.sources[0].shape
            return node.arg, shape if 0 in node.arg[1] else shape[1:], operands
        return None

    def _only_moves(self, node: Node) -> bool:
        """Whether a node only rearranges elements, in a way that is known now."""
        if node in self.cut_off:
            return False
        if node.op is Op.GATHER:
            return node.size <= self.largest_move and self._value(node.sources[1]) is not None
        return node.op is Op.CONCATENATE

    def _value(self, node: Node) -> Any:
        """The values of a constant, of unswept data or of known indices, and otherwise None."""
        if node not in self.known_values:
            self.known_values[node] = self._compute(node)
        return self.known_values[node]

    def _compute(self, node: Node) -> np.ndarray | None:
        if node.op is Op.CONSTANT:
            return np.asarray(node.arg)
        if node.op is Op.RAMP:
            return view_positions(node.shape, *node.arg)
        if node.op is Op.DATA:
            return node.arg.values if node.arg.rows is None else None
        if node.kind is not Kind.INT or node.op not in (Op.ADD, Op.MULTIPLY, Op.GATHER):
            return None
        first, second = map(self._value, node.sources)
        if first is None or second is None:
            return None
        if node.op is Op.GATHER:
            return np.ravel(first)[second]
        return OPERATIONS[node.op].numpy(first, second)

    def _origins(self, node: Node) -> Origins:
        """For each element of a node, the node that computes it and its position there."""
        if node not in self.origins:
            if not self._only_moves(node):
                found = np.empty((2, node.size), int)
                found[0], found[1] = self.numbers[node], np.arange(node.size)
            elif node.op is Op.CONCATENATE:
                found = np.concatenate([self._origins(part) for part in node.sources], 1)
            else:
                found = self._origins(node.sources[0])[:, np.ravel(self._value(node.sources[1]))]
            self.origins[node] = found
        return self.origins[node]

    def replacement(self, joined: Node) -> Node:
        """The vectorised form of a concatenation. Any other node is returned as it is."""
        if not _is_batchable(joined) or joined not in self.numbers:
            return joined
        packed = self.pack(joined.sources, [part.size for part in joined.sources], joined.shape)
        # A shared batch may need this very node, and small groups come back as they were.
        later = in_order([packed], lambda n: self.numbers.get(n, math.inf) < self.numbers[joined])
        return joined if any(_is_batchable(n) and n in self.numbers for n in later) else packed

    def pack(self, members: Sequence[Node], sizes: Sequence[int], shape: tuple[int, ...]) -> Node:
        """Return one array of `shape` that holds the elements of all `members`, in order.

        Members of the same form are computed by one array operation. `sizes` says how many elements
        each member takes up; a scalar is repeated to fill them.
        """
        first = members[0]
        if len(shape) > len(first.shape) and all(member is first for member in members):
            return broadcast(first, shape)
        key = (shape, *members, *sizes)
        if key not in self.packs:
            self.packs[key] = self._pack_anew(members, sizes, shape)
        return self.packs[key]

    def _pack_anew(
        self, members: Sequence[Node], sizes: Sequence[int], shape: tuple[int, ...]
    ) -> Node:
        self.budget -= len(members)
        moves = any(map(self._only_moves, members))
        whole = [member.size for member in members] == list(sizes)
        if whole and not moves:
            # A long loop has too many members to make an array for each.
            numbers = np.repeat([self.numbers[member] for member in members], sizes)
            positions = np.arange(len(numbers)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        else:
            pairs = zip(map(self._origins, members), sizes, strict=True)
            origins = [o if o.shape[1] == size else o.repeat(size, 1) for o, size in pairs]
            numbers, positions = np.concatenate(origins, 1)
        distinct, first_use, which = np.unique(numbers, return_index=True, return_inverse=True)
        bases = [self.nodes[number] for number in distinct]
        forms = {self.forms[base] for base in bases}
        # Equal data make a few members coincide. Computing those again keeps the batch regular.
        direct = not moves and len(forms) == 1 and _OPAQUE not in forms
        if direct and whole and len(members) > len(bases) > len(members) // 2 and self.budget > 0:
            return reshape(self._batch(members), shape)
        places = self._place([bases[k] for k in np.argsort(first_use)])
        arrays = list(dict.fromkeys(array for array, _ in places.values()))
        starts = dict(zip(arrays, np.cumsum([0, *(a.size for a in arrays)]), strict=False))
        offsets = np.array([starts[places[base][0]] + places[base][1] for base in bases])
        flat = (offsets[which] + positions).reshape(shape)
        if len(arrays) == 1 and len(bases) > 1 and (values := self._value(arrays[0])) is not None:
            return data(values.ravel()[flat], arrays[0].kind)
        return gather(concatenate(arrays) if len(arrays) > 1 else arrays[0], table(flat))

    def _place(self, bases: list[Node]) -> dict[Node, tuple[Node, int]]:
        """For each node, an array that holds its elements, and their offset in that array."""
        groups: dict[Hashable, list[Node]] = defaultdict(list)
        for base in bases:
            is_value = not base.sources and self._value(base) is not None
            groups["values" if is_value else self.forms[base]].append(base)
        places: dict[Node, tuple[Node, int]] = {}
        for form, group in groups.items():
            batch_of = {self.batch_of.get(base, (None,))[0] for base in group}
            if len(batch_of) == 1 and None not in batch_of and len(group) >= _SMALLEST_BATCH:
                places |= {base: self.batch_of[base] for base in group}
            elif form == "values" and len(group) > 1:
                values = np.concatenate([np.ravel(self._value(base)) for base in group])
                places |= _end_to_end(group, data(values, group[0].kind))
            elif form in ("values", _OPAQUE) or len(group) < _SMALLEST_BATCH or self.budget < 0:
                places |= {base: (base, 0) for base in group}
            else:
                places |= _end_to_end(group, self._batch(group))
        return places

    def _batch(self, group: Sequence[Node]) -> Node:
        """One node that computes all nodes of a group, which have the same form."""
        first = group[0]
        columns = list(zip(*(node.sources for node in group), strict=True))
        # The arrays of which the operands are packed: on a new first axis, or ragged along theirs.
        arrays = columns[0] if first.op is Op.REDUCE else group
        uniform = all(array.shape == arrays[0].shape for array in arrays)
        if uniform:
            shape = (len(group), *arrays[0].shape)
        else:
            shape = (sum(array.shape[0] for array in arrays), *arrays[0].shape[1:])
        sizes = [array.size for array in arrays]
        if first.op is Op.GATHER:
            batch = gather(first.sources[0], self.pack(columns[1], sizes, shape))
        elif first.op is Op.REDUCE:
            op, axes = first.arg
            batch = reduce(
                op, self.pack(columns[0], sizes, shape), [k + 1 for k in axes] if uniform else axes
            )
        else:
            batch = apply(first.op, *(self.pack(column, sizes, shape) for column in columns))
        self.batch_of |= _end_to_end(group, batch)
        return batch


def _end_to_end(group: Sequence[Node], array: Node) -> dict[Node, tuple[Node, int]]:
    """For each node of a group that `array` holds in order, that array and the node's offset."""
    starts = np.cumsum([0, *(node.size for node in group)]).tolist()
    return {node: (array, start) for node, start in zip(group, starts, strict=False)}
