"""Sharing the code of loops that are alike, as those of a solver that is called many times.

First they get one body, in which the constants that differ have become captures. Then they become
the iterations of one outer loop.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from gpu_anneal.graph.loops import Body, closed_loop, output, scan
from gpu_anneal.graph.node import Node, in_order, make, ramp, rebuild, rows, substitute, symbol
from gpu_anneal.graph.operations import Kind, Op
from gpu_anneal.graph.rewriting import replaced, rewrite
from gpu_anneal.graph.shapes import full, stack
from gpu_anneal.tracing.recording import CreationTimes

# Each iteration computes what lies between all calls that feed each other, so there may be few.
_MOST_CHAINED = 16


def with_shared_bodies(roots: Sequence[Node], created_at: CreationTimes) -> list[Node]:
    """`roots`, in which loops have one body if theirs differ only in real constants."""
    groups: dict[Hashable, dict[Body, list[Node]]] = defaultdict(dict)
    for body in dict.fromkeys(node.arg for node in in_order(roots) if node.op is Op.LOOP):
        constants: list[Node] = []
        groups[_form(body, constants)][body] = constants
    shared: dict[Body, tuple[Body, list[Node]]] = {}
    for group in (group for group in groups.values() if len(group) > 1):
        columns = list(zip(*group.values(), strict=True))
        symbols = {column: symbol() for column in columns if len(set(column)) > 1}
        general = _with_constants(next(iter(group)), (symbols.get(c, c[0]) for c in columns))
        general = replace(general, captures=(*general.captures, *symbols.values()))
        shared |= {body: (general, [c[k] for c in symbols]) for k, body in enumerate(group)}

    def sharing(node: Node) -> Node:
        if node.op is not Op.LOOP or node.arg not in shared:
            return node
        body, constants = shared[node.arg]
        return make(node.op, node.kind, (), (*node.sources, *constants), body)

    return rewrite(roots, sharing, created_at) if shared else list(roots)


def _is_real_constant(node: Node) -> bool:
    return node.op is Op.CONSTANT and node.kind is Kind.REAL


def _form(body: Body, constants: list[Node]) -> Hashable:
    """The structure of a body. Each use of a real constant is added to `constants` instead."""
    numbers = {node: k for k, node in enumerate(body.inputs)}
    parts: list[Hashable] = [(node.kind, node.shape) for node in body.inputs]

    def operands(nodes: Sequence[Node]) -> Hashable:
        constants.extend(filter(_is_real_constant, nodes))
        return tuple(map(numbers.get, nodes))

    for node in in_order(body.results, lambda n: n in numbers or _is_real_constant(n)):
        sources, numbers[node] = operands(node.sources), len(numbers)
        detail = _form(node.arg, constants) if node.op is Op.LOOP else node.arg
        parts.append((node.op, node.kind, node.shape, detail, sources))
    sizes = body.length, body.typical_length, body.is_limit, len(body.carries), len(body.rows)
    return sizes, tuple(parts), operands(body.results)


def _with_constants(body: Body, constants: Iterator[Node]) -> Body:
    """A body with other nodes for the constants that `_form` lists. They are not yet captured."""
    new = {node: node for node in body.inputs}

    def operands(nodes: Sequence[Node]) -> tuple[Node, ...]:
        return tuple(next(constants) if _is_real_constant(n) else new[n] for n in nodes)

    for node in in_order(body.results, lambda n: n in body.inputs or _is_real_constant(n)):
        sources = operands(node.sources)
        if node.op is Op.LOOP:
            new[node] = closed_loop(_with_constants(node.arg, constants), sources)
        else:
            new[node] = rebuild(node, sources)
    return replace(body.with_results(operands(body.results)), extends=None)


def with_repeats_folded(
    roots: Sequence[Node], created_at: CreationTimes, only_whole: bool = False
) -> list[Node]:
    """`roots`, in which the loops that have one body are the iterations of a few outer loops.

    With `only_whole`, those that need more than one outer loop stay as they are.
    """
    bodies = [node.arg for node in in_order(roots) if node.op is Op.LOOP]
    for body in (body for body in dict.fromkeys(bodies) if bodies.count(body) > 1):
        runs = _runs(order := in_order(roots), body)
        if only_whole and len(runs) > 1:
            continue
        outputs: dict[Node, list[Node]] = defaultdict(list)
        for node in (node for node in order if node.op is Op.OUTPUT):
            outputs[node.sources[0]].append(node)
        found: dict[Node, Node] = {}
        for run in (run for run in runs if len(run) > 1):
            found |= _folded(run, outputs)
        roots = replaced(roots, found, created_at)
    return list(roots)


def _runs(order: Sequence[Node], body: Body) -> list[dict[Node, bool]]:
    """Divide the loops with a body into runs, and note of each if it needs the one before it.

    It needs no other loop of its run, except through that one, and no other loop lies between them.
    """
    runs: list[dict[Node, bool]] = [{}]
    # As bit masks of the loops' numbers: those that a node is computed from without another loop
    # between, and those that reach it through a loop with another body.
    direct: dict[Node, int] = {}
    indirect: dict[Node, int] = {}
    count = in_run = last = 0
    for node in order:
        near = far = 0
        for source in node.sources:
            near, far = near | direct[source], far | indirect[source]
        if node.op is Op.LOOP and node.arg is body:
            is_chained = bool(near & in_run)
            is_long = len(runs[-1]) >= _MOST_CHAINED and (is_chained or any(runs[-1].values()))
            needs_others = (far | (near & ~last)) & in_run
            if is_long or needs_others:
                runs.append({})
                in_run, is_chained = 0, False
            runs[-1][node] = is_chained
            last, count = 1 << count, count + 1
            near, far, in_run = last, 0, in_run | last
        elif node.op is Op.LOOP:
            near, far = 0, near | far
        direct[node], indirect[node] = near, far
    return runs


def _folded(run: dict[Node, bool], outputs: dict[Node, list[Node]]) -> dict[Node, Node]:
    """For the outputs of the loops in a run, those of one outer loop that does the work of all."""
    loops = list(run)
    wanted = list(dict.fromkeys(each.arg for loop in loops for each in outputs[loop]))
    likes = {place: output(loops[0], *place) for place in wanted}
    latest = {place: symbol(like.shape, like.kind) for place, like in likes.items()}
    # The sources of each loop, over symbols for the outputs of the one before.
    by_loop = [
        substitute(loop.sources, {each: latest[each.arg] for each in outputs[before]})
        if run[loop]
        else loop.sources
        for before, loop in zip([loops[0], *loops], loops, strict=False)
    ]
    columns = list(zip(*by_loop, strict=True))
    chained = [sources for sources, loop in zip(by_loop, loops, strict=True) if run[loop]]
    read = set(in_order(source for sources in chained for source in sources))
    carried = [place for place in wanted if latest[place] in read]

    def step(carries: list[Node], number: list[Node]) -> tuple[list[Node], list[Node]]:
        sources = [c[0] if len(set(c)) == 1 else rows(stack(c), number[0]) for c in columns]
        if carried:
            symbols = (latest[place] for place in carried)
            sources = substitute(sources, dict(zip(symbols, carries, strict=True)))
        loop = rebuild(loops[0], tuple(sources))
        return [output(loop, *place) for place in carried], [output(loop, *p) for p in wanted]

    unused = [full(likes[place].shape, 0, likes[place].kind) for place in carried]
    _, stacks = scan(step, unused, [ramp((len(loops),))], len(loops))
    return {
        each: stacks[wanted.index(each.arg)][k]
        for k, loop in enumerate(loops)
        for each in outputs[loop]
    }
