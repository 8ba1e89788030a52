"""Loop generation, with hoisting and fusion.

Each value is computed in the outermost loop that allows it. Loops with the same counter become
one unless one needs the other's result. So an objective and all its derivatives take one pass over
the data.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from gpu_anneal.backends.lowering.scalarize import Scalarizer, Store
from gpu_anneal.graph.cost import weight
from gpu_anneal.graph.node import Data, Node, constant, in_order
from gpu_anneal.graph.operations import IDENTITIES, OPERATIONS, Kind, Op
from gpu_anneal.graph.program import CHAIN

from .accesses import PATH, ROUND, AccessWriter
from .expressions import Value

_SYNC = "__syncwarp(team);"
# A GPU keeps an array in registers only if its loops are unrolled, but compiles slowly then.
_MOST_UNROLLED_TRIPS = 32
_MOST_UNROLLED_WORK = 1600
_MOST_WORK_UNROLLED_TWICE = 200
# On a CPU, a long loop with a short body alternates between accumulators, so that an iteration
# need not wait for the sum of the last one. A loop with more folds overlaps those instead.
_ACCUMULATORS = 4
_FEWEST_INTERLEAVED_TRIPS = 16
_MOST_INTERLEAVED_WORK = 7
_MOST_INTERLEAVED_FOLDS = 2
# CUDA's assembler takes quadratic time to schedule the statements between two barriers.
_MOST_STATEMENTS_BETWEEN_BARRIERS = 200


class LoopWriter:
    """Writes the lines of a kernel's body, and tracks in `known` which values are in scope.

    `orders` has the tables of `conflict_free_orders`. In SIMD code, `mask` names the vector of
    chains that take the enclosing branches.
    """

    def __init__(self, scalarizer: Scalarizer, accesses: AccessWriter, orders: Mapping[int, Data]):
        self.scalarizer = scalarizer
        self.accesses = accesses
        self.expressions = accesses.expressions
        self.layout = scalarizer.layout
        self.orders = orders
        self.lines: list[str] = []
        self.known: dict[Node, Value] = {}
        self.mask: str | None = None
        # How many of the things written so far must not run speculatively, in a branch that no
        # chain takes: loops, which are slow, and computed indices and divisors, which may be bad.
        self.unspeculable = 0
        self._definitions = 0
        self._names = itertools.count()
        self._idle_guard = ""
        self._work = 0  # of all that is written, counting each copy of an unrolled loop

    def new_name(self, prefix: str) -> str:
        return f"{prefix}{next(self._names)}"

    @contextmanager
    def scope(self) -> Iterator[list[str]]:
        """A C scope: collect the lines written within, and forget their values at its end."""
        outer, count = self.lines, len(self.known)
        self.lines = []
        yield self.lines
        self.lines = outer
        while len(self.known) > count:
            self.known.popitem()

    def block(self, head: str, body: Sequence[str]) -> None:
        """Write `head { body }`."""
        self.lines += [f"{head} {{".lstrip(), *(f"  {line}" for line in body), "}"]

    def for_loop(self, counter: str, count: int, body: Sequence[str]) -> None:
        self.unspeculable += 1
        self.block(f"for (int {counter} = 0; {counter} < {count}; ++{counter})", body)

    def value(self, node: Node) -> Value:
        """The C value of a scalar node, which is computed here unless it is in scope."""
        self.write([], [node])
        return self.known[node]

    def write(
        self, stores: Sequence[Store], values: Sequence[Node] = (), inside: tuple[Node, ...] = ()
    ) -> None:
        """Write stores and compute values, within the open loops whose counters are `inside`.

        A node's level is the number of loops that must finish before it. For each level, this
        writes its scalars, and then one loop for each counter of its stores and folds.
        """
        open_counters = frozenset(inside)
        levels: dict[Node, int] = {}
        scalars: dict[int, list[Node]] = defaultdict(list)
        work: dict[int, list[Store | Node]] = defaultdict(list)

        def level_after(sources: Sequence[Node]) -> int:
            return max((levels.get(source, 0) for source in sources), default=0)

        roots = [*values, *(node for store in stores for node in store.needs)]
        for node in in_order(roots, self.known.__contains__):
            level = levels[node] = level_after(node.sources)
            if self.scalarizer.free_counters(node) <= open_counters:
                scalars[level].append(node)
                if node.op in (Op.FOLD, Op.FILL):
                    work[level] += node.arg.stores if node.op is Op.FILL else [node]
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
                self._write_tasks(counter, tasks, inside)

    def _define(self, node: Node) -> None:
        """Bring one scalar into scope. A fold gets its initial value here, and its loop later."""
        simd, line = self.accesses.simd, None
        if node.op is Op.CONSTANT:
            value = self.expressions.literal(node)
        elif node.op is Op.GIVEN:
            value = Value(node.arg, Kind.INT, simd and node is CHAIN)
        elif node.op is Op.FILL:
            value = Value("", node.kind)
        elif node.op is Op.FOLD:
            value = Value(self.new_name("total"), node.kind, simd)
            start = self.expressions.literal(constant(IDENTITIES[node.arg[0]], node.kind))
            line = f"{value.type} {value.text} = {(start.as_vector() if simd else start).text};"
        elif node.op is Op.LOAD:
            value, line = self.accesses.load(self.new_name("v"), node, self.known)
            if node.arg[0].is_computed:
                self.unspeculable += 1
        else:
            operands = [self.known[source] for source in node.sources]
            value, line = self.expressions.define(self.new_name("v"), node, operands)
            if _may_fail(node) or self.expressions.lacks_vector_form(node.op, operands):
                self.unspeculable += 1
        self.known[node] = value
        self._work += 1 if node.op is Op.LOAD else weight(node)
        if line is not None:
            self.lines.append(line)
            self._definitions += 1
            if self._needs_barrier():
                self.lines.append(_SYNC)

    def _needs_barrier(self) -> bool:
        due = self._definitions % _MOST_STATEMENTS_BETWEEN_BARRIERS == 0
        return due and self.layout.cuda and self.expressions.compact

    def _write_tasks(
        self, counter: Node | None, tasks: Sequence[Store | Node], inside: tuple[Node, ...]
    ) -> None:
        """Write stores and folds in one loop over `counter`, or in none, between barriers."""
        stores = [task for task in tasks if isinstance(task, Store)]
        folds = [task for task in tasks if isinstance(task, Node)]
        by_lanes = self.layout.lanes > 1 and not inside
        # Other lanes may still be reading what is stored here, or be about to.
        shared = by_lanes and any(self.accesses.is_shared(s.address.array) for s in stores)
        fence = [_SYNC] if shared else []
        self.lines += fence
        if counter is None:
            for store in stores:
                self._store(store, inside)
        else:
            self._loop(counter, stores, folds, inside)
        self.lines += fence
        if not by_lanes:
            return
        # A butterfly of shuffles leaves the whole total in every lane.
        for node in folds:
            total = self.known[node]
            for step in range(self.layout.lanes.bit_length() - 1):
                other = total._replace(text=f"__shfl_xor_sync(team, {total.text}, {1 << step})")
                self._accumulate(node, total, other)

    def _loop(
        self, counter: Node, stores: list[Store], folds: list[Node], inside: tuple[Node, ...]
    ) -> None:
        """Write one loop, with its stores and the accumulation of its folds."""
        trips, variable = counter.arg[0], self.new_name("i")
        by_lanes = self.layout.lanes > 1 and not inside
        work_before = self._work
        with self.scope() as body:
            self.known[counter] = Value(variable, Kind.INT)
            if by_lanes:
                trips, variable = self._assign_iteration(trips, variable), ROUND
            self.write(
                stores, [factor for node in folds for factor in _factors(node)], (*inside, counter)
            )
            once = self._work - work_before + len(stores) + len(folds)
            unroll = self._unroll_factor(trips, once)
            interleaved = self.accesses.simd and len(folds) <= _MOST_INTERLEAVED_FOLDS
            guard = self._idle_guard if by_lanes else ""
            totals = {
                node: self._accumulators(node, unroll if interleaved else 1) for node in folds
            }
            body += [guard + self._add_term(node, totals[node]) for node in folds]
        self._work = work_before + unroll * once
        for total, *others in totals.values():
            self.lines += [f"{total.type} {other.text} = {total.text};" for other in others]
        pragma = "#pragma GCC unroll" if self.accesses.simd else "#pragma unroll"
        self.lines.append(f"{pragma} {unroll}")
        self.for_loop(variable, trips, body)
        for node, (total, *others) in totals.items():
            for other in others:
                self._accumulate(node, total, other)

    def _accumulators(self, fold: Node, count: int) -> list[Value]:
        first = self.known[fold]
        return [first, *(first._replace(text=f"{first.text}_{k}") for k in range(count - 1))]

    def _add_term(self, fold: Node, accumulators: Sequence[Value]) -> str:
        """The statement that adds a fold's term to the first accumulator, and rotates them."""
        first, last = accumulators[0], accumulators[-1]
        factors = [self.known[factor] for factor in _factors(fold)]
        op = Op.FMA if len(factors) == 2 else fold.arg[0]
        updated = self.expressions.operation(op, [*factors, first])
        rotate = "".join(f"{a.text} = {b.text}; " for a, b in itertools.pairwise(accumulators))
        return f"{{ const {first.type} next = {updated}; {rotate}{last.text} = next; }}"

    def _accumulate(self, node: Node, total: Value, other: Value) -> None:
        self.lines.append(
            f"{total.text} = {self.expressions.operation(node.arg[0], [total, other])};"
        )

    def _unroll_factor(self, trips: int, work: int) -> int:
        """The number of times to unroll a loop whose body costs `work`."""
        if self.accesses.simd:
            long_and_light = trips >= _FEWEST_INTERLEAVED_TRIPS and work <= _MOST_INTERLEAVED_WORK
            return _ACCUMULATORS if long_and_light else 1
        if self.expressions.compact:
            return 1
        if trips <= _MOST_UNROLLED_TRIPS and trips * work <= _MOST_UNROLLED_WORK:
            return trips
        return 2 if work <= _MOST_WORK_UNROLLED_TWICE else 1

    def _assign_iteration(self, extent: int, index: str) -> int:
        """Define `index` as this lane's iteration of the round, and return the number of rounds.

        An idle lane repeats iteration 0 so that it reaches every barrier, but it stores nothing.
        """
        assigned, limit = f"{ROUND} * LANES + lane", f"assigned < {extent}"
        if extent in self.orders:
            assigned = self.accesses.data_layout.element(self.orders[extent], assigned)
            limit = "assigned >= 0"
        elif extent % self.layout.lanes == 0:
            limit = ""
        self._idle_guard = f"if ({limit}) " if limit else ""
        chosen = f"{limit} ? assigned : 0" if limit else "assigned"
        self.lines.append(f"const int assigned = {assigned}, {index} = {chosen};")
        return rounds(extent, self.layout.lanes, self.orders.get(extent))

    def _store(self, store: Store, inside: tuple[Node, ...]) -> None:
        if store.address.is_computed or store.address.array is PATH:
            self.unspeculable += 1
        mask = self.mask if store.masked else None
        line = self.accesses.store(
            store.address, self.known[store.value], store.op, mask, self.known
        )
        if self.layout.lanes == 1 or not self.accesses.is_shared(store.address.array):
            self.lines.append(line)
        elif not inside:
            self.lines.append(f"if (lane == 0) {line}")
        else:
            self.lines.append(self._idle_guard + line)
            if store.op is not None:
                self.lines.append(_SYNC)


def rounds(extent: int, lanes: int, order: Data | None) -> int:
    """The number of iterations that each lane makes of a loop that the lanes share."""
    return math.ceil(extent / lanes) if order is None else len(order.values)


def _may_fail(node: Node) -> bool:
    """Whether an operation is a conversion or a division that C leaves undefined for some input."""
    return OPERATIONS[node.op].domain is not None and node.sources[-1].op is not Op.CONSTANT


def _factors(node: Node) -> tuple[Node, ...]:
    """A fold's term, or its two factors if it is a product that can be fused into the sum."""
    (term,) = node.sources
    fusable = node.arg[0] is Op.ADD and term.op is Op.MULTIPLY and term.kind is Kind.REAL
    return term.sources if fusable else (term,)
