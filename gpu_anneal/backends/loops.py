"""Arranges scalar expressions into loops.

Each value is computed in the outermost loop that allows it, and loops over the same counter that
do not wait for each other become one. So an objective and all its derivatives take one pass over
the data.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from gpu_anneal.graph.cost import weight
from gpu_anneal.graph.node import Data, Node, constant, in_order
from gpu_anneal.graph.operations import IDENTITIES, Kind
from gpu_anneal.graph.program import CHAIN

from .accesses import Accesses
from .elements import Elements, Store
from .expressions import Value

_SYNC = "__syncwarp(team);"
# A GPU keeps an array in registers only if its loops are unrolled, but compiles slowly then.
_MOST_UNROLLED_TRIPS = 32
_MOST_UNROLLED_WORK = 1600
_MOST_INTERLEAVED_WORK = 7


class LoopWriter:
    """Writes lines of C, and knows which values are in scope."""

    def __init__(self, elements: Elements, accesses: Accesses, orders: Mapping[int, Data]):
        self.elements = elements
        self.accesses = accesses
        self.expressions = accesses.expressions
        self.layout = elements.layout
        self.orders = orders
        self.lines: list[str] = []
        self.known: dict[Node, Value] = {}
        self.mask: str | None = None
        self._names = itertools.count()
        self._live = ""
        self._work = 0  # of all that is written, with unrolled loops multiplied out

    def fresh(self, prefix: str) -> str:
        return f"{prefix}{next(self._names)}"

    @contextmanager
    def scope(self) -> Iterator[list[str]]:
        """Collect lines apart, and forget their values afterwards."""
        outer, count = self.lines, len(self.known)
        self.lines = []
        yield self.lines
        self.lines = outer
        while len(self.known) > count:
            self.known.popitem()

    def block(self, head: str, body: Sequence[str]) -> None:
        self.lines += [f"{head} {{".lstrip(), *(f"  {line}" for line in body), "}"]

    def value(self, node: Node) -> Value:
        self.write([], [node])
        return self.known[node]

    def write(
        self, stores: Sequence[Store], values: Sequence[Node] = (), inside: tuple[Node, ...] = ()
    ) -> None:
        """Perform stores and compute values, within the loops of the counters in `inside`."""
        open_counters = frozenset(inside)
        levels: dict[Node, int] = {}
        scalars: dict[int, list[Node]] = defaultdict(list)
        work: dict[int, list[Store | Node]] = defaultdict(list)

        def level_after(sources: Sequence[Node]) -> int:
            return max((levels.get(source, 0) for source in sources), default=0)

        roots = [*values, *(node for store in stores for node in store.needs)]
        for node in in_order(roots, self.known.__contains__):
            level = levels[node] = level_after(node.sources)
            if self.elements.free_counters(node) <= open_counters:
                scalars[level].append(node)
                if node.op in ("fold", "fill"):
                    work[level] += node.arg.stores if node.op == "fill" else [node]
                    levels[node] += 1
        for store in stores:
            work[level_after(store.needs)].append(store)
        for level in sorted({*scalars, *work}):
            for node in scalars[level]:
                self._define(node)
            loops: dict[Node | None, list[Store | Node]] = defaultdict(list)
            for task in work[level]:
                nest = task.nest[len(inside) :] if isinstance(task, Store) else task.arg[1:]
                loops[nest[0] if nest else None].append(task)
            for counter, tasks in loops.items():
                self._perform(counter, tasks, inside)

    def _define(self, node: Node) -> None:
        simd, line = self.accesses.simd, None
        if node.op == "constant":
            value = self.expressions.literal(node)
        elif node.op == "given":
            value = Value(node.arg, Kind.INT, simd and node is CHAIN)
        elif node.op == "fill":
            value = Value("", node.kind)
        elif node.op == "fold":
            value = Value(self.fresh("total"), node.kind, simd)
            start = self.expressions.literal(constant(IDENTITIES[node.arg[0]], node.kind))
            line = f"{value.type} {value.text} = {(start.widened() if simd else start).text};"
        elif node.op == "load":
            value, line = self.accesses.load(self.fresh("v"), node, self.known)
        else:
            operands = [self.known[source] for source in node.sources]
            value, line = self.expressions.define(self.fresh("v"), node, operands)
        self.known[node] = value
        self._work += max(weight(node), node.op == "load")
        self.lines += [line] if line else []

    def _perform(
        self, counter: Node | None, tasks: Sequence[Store | Node], inside: tuple[Node, ...]
    ) -> None:
        stores = [task for task in tasks if isinstance(task, Store)]
        folds = [task for task in tasks if isinstance(task, Node)]
        by_lanes = self.layout.lanes > 1 and not inside
        # Other lanes may still be reading what is stored here, or be about to.
        fence = [_SYNC] * (by_lanes and any(self.accesses.is_common(s.place.array) for s in stores))
        self.lines += fence
        if counter is None:
            for store in stores:
                self._store(store, inside)
        else:
            self._loop(counter, stores, folds, inside)
        self.lines += fence
        for node in folds if by_lanes else ():
            total = self.known[node]
            for step in range(self.layout.lanes.bit_length() - 1):
                other = total._replace(text=f"__shfl_xor_sync(team, {total.text}, {1 << step})")
                self._fold_in(node, total, other)

    def _loop(
        self, counter: Node, stores: list[Store], folds: list[Node], inside: tuple[Node, ...]
    ) -> None:
        trips, variable = counter.arg[0], self.fresh("i")
        by_lanes = self.layout.lanes > 1 and not inside
        work_before = self._work
        with self.scope() as body:
            self.known[counter] = Value(variable, Kind.INT)
            if by_lanes:
                trips, variable = self._share_out(trips, variable), "round"
            terms = [_factors(node) for node in folds]
            self.write(stores, [factor for term in terms for factor in term], (*inside, counter))
            once = self._work - work_before + len(stores) + len(folds)
            copies = self._copies(trips, once)
            # Each turn of a short loop would wait for the last one's sum, so several take turns.
            spares = range(copies - 1 if self.accesses.simd and len(folds) < 3 else 0)
            totals = {node: [self.known[node]] for node in folds}
            for (node, sums), term in zip(totals.items(), terms, strict=True):
                sums += [sums[0]._replace(text=f"{sums[0].text}_{k}") for k in spares]
                factors = [self.known[factor] for factor in term]
                op = "fma" if len(term) == 2 else node.arg[0]
                updated = self.expressions.operation(op, [*factors, sums[0]])
                passed = "".join(f"{a.text} = {b.text}; " for a, b in itertools.pairwise(sums))
                guard = self._live if by_lanes else ""
                passed += f"{sums[-1].text} = next;"
                body.append(f"{guard}{{ const {sums[0].type} next = {updated}; {passed} }}")
        self._work = work_before + copies * once
        for total, *others in totals.values():
            self.lines += [f"{total.type} {other.text} = {total.text};" for other in others]
        self.lines.append(f"#pragma {'GCC ' * self.accesses.simd}unroll {copies}")
        self.block(f"for (int {variable} = 0; {variable} < {trips}; ++{variable})", body)
        for node, (total, *others) in totals.items():
            for other in others:
                self._fold_in(node, total, other)

    def _fold_in(self, node: Node, total: Value, other: Value) -> None:
        self.lines.append(
            f"{total.text} = {self.expressions.operation(node.arg[0], [total, other])};"
        )

    def _copies(self, trips: int, work: int) -> int:
        """How often to write out the body of a loop."""
        if self.accesses.simd:
            return 4 if trips >= 16 and work <= _MOST_INTERLEAVED_WORK else 1
        if trips <= _MOST_UNROLLED_TRIPS and trips * work <= _MOST_UNROLLED_WORK:
            return trips
        return 2 if 8 * work <= _MOST_UNROLLED_WORK else 1

    def _share_out(self, extent: int, index: str) -> int:
        """Give this lane its iteration of a round, and return the number of rounds.

        A lane with none left repeats the first, so that it still meets the others, but stores
        nothing.
        """
        dealt, limit = "round * LANES + lane", f"dealt < {extent}"
        if extent in self.orders:
            dealt, limit = self.accesses.packer.element(self.orders[extent], dealt), "dealt >= 0"
        elif extent % self.layout.lanes == 0:
            limit = ""
        self._live = f"if ({limit}) " if limit else ""
        chosen = f"{limit} ? dealt : 0" if limit else "dealt"
        self.lines.append(f"const int dealt = {dealt}, {index} = {chosen};")
        return rounds(extent, self.layout.lanes, self.orders.get(extent))

    def _store(self, store: Store, inside: tuple[Node, ...]) -> None:
        mask = self.mask if store.masked else None
        line = self.accesses.store(store.place, self.known[store.value], store.op, mask, self.known)
        if self.layout.lanes == 1 or not self.accesses.is_common(store.place.array):
            self.lines.append(line)
        elif not inside:
            self.lines.append(f"if (lane == 0) {line}")
        else:
            self.lines += [self._live + line] + [_SYNC] * bool(store.op)


def rounds(extent: int, lanes: int, order: Data | None) -> int:
    """How many iterations each lane makes of a loop that the lanes share."""
    return -(-extent // lanes) if order is None else len(order.values)


def _factors(node: Node) -> tuple[Node, ...]:
    """A fold's term, or its two factors if it is a product that can be fused into the sum."""
    (term,) = node.sources
    return (
        term.sources
        if (node.arg[0], term.op, term.kind) == ("add", "multiply", Kind.REAL)
        else (term,)
    )
