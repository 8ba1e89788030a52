"""Combining a run's final value with its early exits: returns in branches, and errors."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce as fold
from operator import or_

import numpy as np

from gpu_anneal.graph.node import (
    Node,
    apply,
    as_ramp,
    broadcast,
    data,
    in_order,
    ramp,
    reduce,
    reshape,
    rows,
    where,
)
from gpu_anneal.graph.operations import OPERATIONS, Kind, Op
from gpu_anneal.graph.shapes import concatenate, stack
from gpu_anneal.tracing.errors import Untraceable
from gpu_anneal.tracing.recording import NAN, EarlyExit
from gpu_anneal.tracing.values.memory import Placement

# These can give a number for an operand that is NaN.
_MAY_HIDE_NAN = frozenset({Op.WHERE, Op.POWER, Op.HYPOT, Op.COPYSIGN})
_MAX_NESTED_EXITS = 8
_LARGEST_FOLLOWED_GATHER = 64


def with_exits(value: Node, exits: Sequence[EarlyExit]) -> Node:
    """The value of the first exit whose condition holds, else `value`."""
    errors = list(itertools.takewhile(lambda each: each.value is NAN, reversed(exits)))[::-1]
    propagating = _nan_propagating(value) if errors else {}
    needed = [
        *exits[: len(exits) - len(errors)],
        *(f for f in errors if f.nan_result not in propagating),
    ]
    groups = [
        (fold(or_, (each.condition for each in group)), result)
        for result, group in itertools.groupby(needed, lambda each: each.value)
    ]
    *results, value = in_one_shape([*(result for _, result in groups), value])
    tests = [test for test, _ in groups]
    if len(tests) > _MAX_NESTED_EXITS:
        numbers = where(concatenate(tests), data(np.arange(len(tests))), float(len(tests)))
        return rows(stack([*results, value]), apply(Op.REAL_TO_INT, reduce(Op.MINIMUM, numbers)))
    for test, result in zip(reversed(tests), reversed(results), strict=True):
        value = where(test, result, value)
    return value


def in_one_shape(values: Sequence[Node]) -> list[Node]:
    """Reshape the results of a function's different paths to one common shape.

    They must have equally many elements, except for the NaN that marks an error, which is
    broadcast.
    """
    shaped = [value for value in values if value is not NAN]
    if len({value.size for value in shaped}) > 1:
        raise Untraceable("results of different lengths", "return as many values at every point")
    shape = (shaped or values)[0].shape
    return [(broadcast if value is NAN else reshape)(value, shape) for value in values]


def _nan_propagating(value: Node) -> dict[Node, int]:
    """For each node, a bit mask of the elements whose NaN is sure to make `value` NaN.

    An error whose result is such a node needs no test of its own.
    """
    propagating: dict[Node, int] = defaultdict(int, {value: 1} if value.size == 1 else {})
    for node in reversed(in_order([value])):
        if node in propagating and node.kind is Kind.REAL:
            for source, elements in _sources_of_nan(node, propagating[node]):
                if elements:
                    propagating[source] |= elements
    return propagating


def _sources_of_nan(node: Node, elements: int) -> Iterator[tuple[Node, int]]:
    """Yield operands of `node`, each with the elements that pass a NaN on to `elements`.

    Sets of elements are bit masks, in which bit k stands for flat position k.
    """
    if node.op in OPERATIONS and node.op not in _MAY_HIDE_NAN:
        yield from ((source, elements if source.shape else 1) for source in node.sources)
    elif node.op == Op.REDUCE and elements == _all_of(node):
        yield node.sources[0], _all_of(node.sources[0])
    elif node.op == Op.CONCATENATE:
        for part in node.sources:
            yield part, elements & _all_of(part)
            elements >>= part.size
    elif node.op == Op.GATHER and (regular := as_ramp(node.sources[1])) is not None:
        if node.sources[1] is ramp(node.shape):
            yield node.sources[0], elements
        elif node.size <= _LARGEST_FOLLOWED_GATHER:
            positions = enumerate(Placement(node.shape, *regular).positions().ravel().tolist())
            yield node.sources[0], sum({1 << at for k, at in positions if elements >> k & 1})


def _all_of(node: Node) -> int:
    """The bit mask of all elements of a node."""
    return (1 << node.size) - 1
