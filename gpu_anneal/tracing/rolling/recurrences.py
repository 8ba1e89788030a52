"""Turning iterations that depend on each other into one loop node.

The nodes that one iteration hands to the next are its *cut*. The nodes between two cuts become a
template, which is matched against earlier iterations for as long as it fits. Matching is exact, so
the boundaries recorded from the Python loop only suggest where to look.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from gpu_anneal.graph.loops import output, scan
from gpu_anneal.graph.node import Node, in_order, rebuild
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.rewriting import rewrite
from gpu_anneal.graph.shapes import stack
from gpu_anneal.tracing.context import LoopRecord
from gpu_anneal.tracing.recording import CreationTimes

# A loop is worth rolling with so many iterations, of which so many must match one template.
_MIN_ITERATIONS, _MIN_MATCHES = 6, 4
# A node counts as loop state once it depends on a chain through this many iterations.
_DEPTH_OF_STATE = 3
# State may be read so many iterations later, and a template may span so many.
_LONGEST_LAG = 64
_LONGEST_PERIOD = 12

Replacements = dict[Node, Callable[[], Node]]


def with_scans(
    roots: Sequence[Node], created_at: CreationTimes, loops: Sequence[LoopRecord]
) -> list[Node]:
    """`roots`, with recurrences as loop nodes. Outer loops are rolled before inner ones."""
    while loops := list(_long_enough(loops)):
        order = in_order(roots)
        timed = sorted((node for node in order if node in created_at), key=created_at.__getitem__)
        times = [created_at[node] for node in timed]
        ranges: list[_MatchedRange] = []
        for loop in loops:
            start, end = (bisect_right(times, loop.boundaries[k] - 1) for k in (0, -1))
            ranges += _Unrolled(loop, timed[start:end], created_at).ranges()
        if ranges:
            for matched_range in ranges:
                matched_range.include_outputs(order, created_at)
            matched = {
                node
                for matched_range in ranges
                for match in matched_range.matches
                for node in match.inner
            }
            needed = {s for node in order if node not in matched for s in node.sources}
            found: Replacements = {}
            for matched_range in ranges:
                found |= matched_range.replacements(needed.union(roots), created_at)
            roots = rewrite(roots, partial(_replace, found), created_at)
        loops = [inner for loop in loops for inner in loop.inner]
    return list(roots)


def _replace(found: Replacements, node: Node) -> Node:
    return found[node]() if node in found else node


def _long_enough(loops: Sequence[LoopRecord]) -> Iterator[LoopRecord]:
    """The outermost of these loops, and of those inside them, that are worth rolling."""
    for loop in loops:
        yield from [loop] if len(loop.boundaries) > _MIN_ITERATIONS else _long_enough(loop.inner)


@dataclass
class _Match:
    """One iteration that fits a template: its incoming state, own nodes and outside operands."""

    carries: list[Node]
    inner: list[Node]
    operands: list[Node]


class _Template:
    """The pattern of one iteration, which computes the state `after` from the state `before`.

    It consists of the nodes that `is_inner` accepts. Their other sources are its operands.
    """

    def __init__(self, before: list[Node], after: list[Node], is_inner: Callable[[Node], bool]):
        while True:
            self.inner = in_order(after, lambda node: not is_inner(node))
            used = {source for node in self.inner for source in node.sources}.union(after)
            if used.issuperset(before):
                break
            # What the next iteration only observes is not state.
            kept = [k for k, carry in enumerate(before) if carry in used]
            before, after = [before[k] for k in kept], [after[k] for k in kept]
        self.before, self.after = before, after
        self.own = {*self.inner, *before}

    def match(self, results: Sequence[Node], may_match: Callable[[Node], bool]) -> _Match | None:
        """Match the pattern against the nodes that compute `results`, or return None.

        `results` is the state at the end of an iteration. `may_match` says which nodes belong to
        the loop.
        """
        bound: dict[Node, Node] = {}

        def bind(pattern: Node, node: Node) -> bool:
            return bound.setdefault(pattern, node) is node and _same_type(pattern, node)

        if not self.own.issuperset(self.after) or not all(map(bind, self.after, results)):
            return None
        operands = []
        for pattern in reversed(self.inner):
            node = bound[pattern]
            if not _same_operation(pattern, node) or not may_match(node):
                return None
            for expected, source in zip(pattern.sources[::-1], node.sources[::-1], strict=True):
                if expected in self.own:
                    fits = bind(expected, source)
                else:
                    fits = _same_type(expected, source) and (
                        expected.op is not Op.LOOP or expected is source
                    )
                    operands.append(source)
                if not fits:
                    return None
        return _Match(
            [bound[n] for n in self.before], [bound[n] for n in self.inner], operands[::-1]
        )

    def instance(self, carries: Sequence[Node], operands: Iterator[Node]) -> dict[Node, Node]:
        """A copy of the pattern over new state and operands, as a map from old nodes to new."""
        new = dict(zip(self.before, carries, strict=True))
        for node in self.inner:
            sources = (new[s] if s in self.own else next(operands) for s in node.sources)
            new[node] = rebuild(node, tuple(sources))
        return new


def _same_operation(first: Node, second: Node) -> bool:
    has_same_arity = len(first.sources) == len(second.sources)
    return first.op is second.op and first.arg == second.arg and has_same_arity


def _same_type(first: Node, second: Node) -> bool:
    return first.shape == second.shape and first.kind is second.kind


@dataclass
class _MatchedRange:
    """Consecutive iterations that match one template, in order."""

    template: _Template
    matches: list[_Match]
    inner_loops: list[LoopRecord]

    def include_outputs(self, order: Sequence[Node], created_at: CreationTimes) -> None:
        """Make each output of a matched loop node part of its iteration, even if it is no state."""
        inner = self.template.inner
        places = {
            n: k for each in self.matches for k, n in enumerate(each.inner) if n.op is Op.LOOP
        }
        used = (n for n in order if n.op is Op.OUTPUT and n.sources[0] in places)
        for k, place in dict.fromkeys((places[node.sources[0]], node.arg) for node in used):
            if output(inner[k], *place) not in inner:
                for nodes in (inner, *(match.inner for match in self.matches)):
                    nodes.append(output(nodes[k], *place))
                    created_at.setdefault(nodes[-1], created_at[nodes[k]])

    def replacements(self, needed: set[Node], created_at: CreationTimes) -> Replacements:
        """Build one loop node that does the work of all these iterations.

        `needed` holds the nodes that the rest of the graph uses. The result maps those that the
        loop computes to functions that build their replacements from its outputs.
        """
        template, initial, last = self.template, self.matches[0].carries, len(self.matches) - 1
        columns = list(zip(*(match.operands for match in self.matches), strict=True))
        varying = list(dict.fromkeys(column for column in columns if len(set(column)) > 1))
        # A node that the loop itself needs cannot come from it.
        start = min(created_at[node] for node in self.matches[0].inner)
        inputs = {*initial, *(node for column in columns for node in column)}
        kept = set(in_order(inputs, lambda node: created_at.get(node, start) < start))
        places = {
            node: (iteration, k)
            for iteration, match in enumerate(self.matches)
            for k, node in enumerate(match.inner)
            if node not in kept and created_at[node] >= start
        }
        finals = {
            template.inner.index(n): k for k, n in enumerate(template.after) if n in template.inner
        }
        needed = needed | {s for node in kept for s in node.sources}
        places = {node: place for node, place in places.items() if node in needed}
        emitted = sorted(
            {k for iteration, k in places.values() if iteration < last or k not in finals}
        )

        def step(carries: list[Node], rows: list[Node]) -> tuple[list[Node], list[Node]]:
            row_of = dict(zip(varying, rows, strict=True))
            new = template.instance(carries, (row_of.get(c, c[0]) for c in columns))
            results = [
                new[node] for node in (*template.after, *(template.inner[k] for k in emitted))
            ]
            own_times = {new[node]: created_at[node] for node in template.inner}
            results = with_scans(results, own_times, self.inner_loops)
            return results[: len(carries)], results[len(carries) :]

        ends, stacks = scan(step, initial, [stack(column) for column in varying], last + 1)

        def fetch(iteration: int, k: int) -> Node:
            return (
                ends[finals[k]]
                if iteration == last and k in finals
                else stacks[emitted.index(k)][iteration]
            )

        return {node: partial(fetch, *place) for node, place in places.items()}


class _Unrolled:
    """The nodes that one Python loop computed, with their iterations and the cuts between them."""

    def __init__(self, loop: LoopRecord, nodes: list[Node], created_at: CreationTimes):
        self.loop = loop
        self.iterations = {
            node: bisect_right(loop.boundaries, created_at[node]) - 1 for node in nodes
        }
        depths: dict[Node, int] = {}
        last_use: dict[Node, int] = {}
        for node, iteration in self.iterations.items():
            depths[node] = 0
            for source in node.sources:
                if source in depths:
                    lag = iteration - self.iterations[source]
                    depths[node] = max(depths[node], depths[source] + (lag > 0))
                    if lag <= _LONGEST_LAG:
                        last_use[source] = iteration
        self.state = {node for node, depth in depths.items() if depth >= _DEPTH_OF_STATE}
        self.cuts: dict[int, list[Node]] = defaultdict(list)
        for node, iteration in self.iterations.items():
            if node in self.state:
                for crossed in range(iteration, last_use.get(node, iteration)):
                    self.cuts[crossed].append(node)

    def ranges(self) -> Iterator[_MatchedRange]:
        """The ranges of iterations that can be rolled, from the last to the first."""
        end = max(self.cuts, default=0)
        while end >= _MIN_MATCHES:
            attempts = (self._range_ending(end, period) for period in range(1, _LONGEST_PERIOD + 1))
            if (matched_range := next(filter(None, attempts), None)) is None:
                end -= 1
                continue
            yield matched_range
            end = min(self.iterations[node] for node in matched_range.matches[0].inner) - 1

    def _range_ending(self, end: int, period: int) -> _MatchedRange | None:
        """The range up to iteration `end` that repeats every `period` iterations, if any."""
        before, after = self.cuts[end - period], self.cuts[end]
        if len(before) != len(after) or not all(map(_same_type, before, after)):
            return None
        template = _Template(
            before, after, lambda n: n in self.state and self.iterations[n] > end - period
        )
        matches: list[_Match] = []
        results = template.after
        while template.inner and len(matches) <= end:
            if (match := template.match(results, self.iterations.__contains__)) is None:
                break
            matches.append(match)
            results = match.carries
        if len(matches) < _MIN_MATCHES:
            return None
        first, last = self.loop.boundaries[end - period + 1], self.loop.boundaries[end + 1]
        inside = [inner for inner in self.loop.inner if first <= inner.boundaries[0] < last]
        return _MatchedRange(template, matches[::-1], inside)
