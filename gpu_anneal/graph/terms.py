"""Splitting the elements of a node into terms, each of which reads a few known variables.

Products are multiplied out as far as needed: `x @ Q @ x` becomes the terms `Q[i, j] * x[i] * x[j]`.
All terms of one form are handled together, as arrays with an entry for each.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from .interpreter import evaluate
from .node import Node, apply, depending_on, gather, in_order, is_swept, symbol
from .operations import OPERATIONS, Kind, Op
from .reductions import terms_by_result

# A reduction up to this length is written out within a term.
_LONGEST_WRITTEN_OUT = 8
_MOST_FORMS, _MOST_SLOTS = 32, 16
# There may be so many terms for each element of the largest array and so many more, up to a limit
# over all cells of a sweep.
_TERMS_PER_ELEMENT, _FURTHER_TERMS, MOST_TERMS = 16, 2**20, 2**24


class Inseparable(Exception):
    """A node is no sum of terms that each read a few known variables, or has too many of them."""


class Terms(NamedTuple):
    """Terms of one form. Term `t` adds `weights[:, t] * formula` to the sum `owners[t]`.

    In the scalar `formula`, each symbol of `slots` stands for the variable with the index that its
    array gives, and each of `columns` for a known number. Those and the weights are (cell, term),
    with one row if all cells of a sweep share them.
    """

    formula: Node
    slots: dict[Node, np.ndarray]
    columns: dict[Node, np.ndarray]
    weights: np.ndarray
    owners: np.ndarray

    def picked(self, which: np.ndarray) -> Terms:
        slots = {slot: indices[which] for slot, indices in self.slots.items()}
        columns = {column: values[:, which] for column, values in self.columns.items()}
        return Terms(self.formula, slots, columns, self.weights[:, which], self.owners[which])


class _Factor(NamedTuple):
    """The elements of a node at some flat positions, one for each term."""

    node: Node
    positions: np.ndarray

    def of(self, source: Node) -> _Factor:
        """The elements of an operand that these are computed from."""
        return _Factor(source, self.positions if source.shape else 0 * self.positions)


class _Product(NamedTuple):
    """Terms that are each a weight times the factors."""

    factors: tuple[_Factor, ...]
    weights: np.ndarray
    owners: np.ndarray

    def picked(self, which: np.ndarray) -> _Product:
        factors = tuple(_Factor(node, positions[which]) for node, positions in self.factors)
        return _Product(factors, self.weights[:, which], self.owners[which])

    def times(self, *factors: _Factor, weight: np.ndarray | float = 1.0) -> _Product:
        return _Product((*self.factors, *factors), self.weights * weight, self.owners)


class _OfSeveralForms(Exception):
    """Some terms need different formulas. The argument tells them apart, with a number for each."""


class Splitter:
    """Splits nodes of the graph under `roots` into terms over the variables `point`.

    If it `multiplies_sums`, the square of a sum becomes a term for each pair.
    """

    def __init__(self, roots: Sequence[Node], point: Node, multiplies_sums: bool):
        order = in_order(roots)
        self.point, self.multiplies_sums = point, multiplies_sums
        self.varying = depending_on([point], order)
        swept = list(filter(is_swept, order))
        self.cells = len(swept[0].arg.rows) if swept else 1
        self._swept = depending_on(swept, order)
        longest = 1 if multiplies_sums else _LONGEST_WRITTEN_OUT
        sums = (node for node in self.varying if _summands(node) > longest)
        self._with_sums = depending_on(sums, order)
        usual = _TERMS_PER_ELEMENT * max(node.size for node in order) + _FURTHER_TERMS
        self._most_terms = min(usual, MOST_TERMS // self.cells)
        self._known: dict[Node, np.ndarray] = {}

    def split(self, node: Node) -> tuple[list[Terms], np.ndarray]:
        """The terms of a node's elements, which own them, and what is left as (cell, element)."""
        self._require_room(node.size)
        each = np.arange(node.size)
        waiting = [_Product((_Factor(node, each),), np.ones((1, node.size)), each)]
        found, rest = [], np.zeros((self.cells, node.size))
        while waiting:
            product = waiting.pop()
            if not product.weights.all():
                product = product.picked(np.flatnonzero(product.weights.any(axis=0)))
            if not product.owners.size:
                continue
            if not product.factors:
                rest += [np.bincount(product.owners, row, node.size) for row in product.weights]
            elif (parts := self._opened(product)) is not None:
                waiting += parts
            else:
                try:
                    found.append(_Formula(self).terms(product))
                except _OfSeveralForms as several:
                    (forms,) = several.args
                    waiting += [product.picked(forms == form) for form in np.unique(forms)]
            if len(found) > _MOST_FORMS:
                raise Inseparable
        return found, rest

    def known(self, factor: _Factor) -> np.ndarray:
        """As (cell, term), the elements of a node that does not depend on the variables."""
        node = factor.node
        if node not in self._known:
            cells = np.arange(self.cells if node in self._swept else 1)
            if node.size * len(cells) > MOST_TERMS:
                raise Inseparable
            (values,) = evaluate([node], {symbol(): 1.0 * cells}, cells)
            self._known[node] = values.reshape(node.size, -1).T
        return self._known[node][:, factor.positions]

    def is_fixed(self, node: Node) -> bool:
        """Whether a node is the same at all points and in all cells."""
        return node not in self.varying and node not in self._swept

    def _require_room(self, terms: float) -> None:
        if terms > self._most_terms:
            raise Inseparable

    def _opened(self, product: _Product) -> list[_Product] | None:
        """Simpler products with the same sum, if a factor can be taken apart."""
        for k, factor in enumerate(product.factors):
            others = product._replace(factors=product.factors[:k] + product.factors[k + 1 :])
            if factor.node not in self.varying:
                return [others.times(weight=self.known(factor))]
            if parts := list(self._parts(factor, others)):
                return parts
        return None

    def _parts(self, factor: _Factor, others: _Product) -> Iterator[_Product]:
        """Yield products that add up to `factor` times `others`, unless it is best left whole."""
        node, positions = factor
        operands = [factor.of(source) for source in node.sources if node.op in OPERATIONS]
        has_known = not self.varying.issuperset(node.sources)
        has_sums, is_alone = node in self._with_sums, not others.factors
        match node.op:
            case Op.NEGATIVE:
                yield others.times(*operands, weight=-1.0)
            case Op.MULTIPLY if has_known or has_sums:
                if self.multiplies_sums or not self._with_sums.issuperset(node.sources):
                    yield others.times(*operands)
            case Op.DIVIDE if node.sources[1] not in self.varying:
                yield others.times(operands[0], weight=1 / self.known(operands[1]))
            case Op.ADD | Op.SUBTRACT if has_sums or (is_alone and (has_known or not node.shape)):
                yield others.times(operands[0])
                yield others.times(operands[1], weight=1.0 if node.op is Op.ADD else -1.0)
            case Op.WHERE if self.is_fixed(node.sources[0]):
                (holds,) = self.known(operands[0])
                yield others.times(operands[1]).picked(holds)
                yield others.times(operands[2]).picked(~holds)
            case Op.GATHER if self.is_fixed(node.sources[1]):
                yield others.times(self.through_view(factor))
            case Op.CONCATENATE:
                numbers, within = _within_parts(factor)
                for number in np.unique(numbers):
                    part = _Factor(node.sources[number], within)
                    yield others.times(part).picked(numbers == number)
            case Op.REDUCE if node.arg[0] is Op.ADD and (has_sums or is_alone):
                self._require_room(len(positions) * _summands(node))
                summands = _reduced_positions(factor)
                repeated = others.picked(np.arange(len(positions)).repeat(summands.shape[1]))
                yield repeated.times(_Factor(node.sources[0], summands.ravel()))
            case Op.SCATTER if all(map(self.is_fixed, node.sources[::2])):
                for targets, values in zip(node.sources[::2], node.sources[1::2], strict=True):
                    (places,) = self.known(_Factor(targets, np.arange(targets.size)))
                    terms, entries = self._matches(positions, places)
                    yield others.picked(terms).times(_Factor(values, entries))

    def through_view(self, factor: _Factor) -> _Factor:
        """The same elements, in the array from which a gather at fixed positions takes them."""
        array, positions = factor.node.sources
        return _Factor(array, self.known(_Factor(positions, factor.positions))[0].astype(np.intp))

    def _matches(self, wanted: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """All pairs of an index into each array at which the two are equal."""
        order = np.argsort(places, kind="stable")
        firsts, ends = (np.searchsorted(places[order], wanted, side) for side in ("left", "right"))
        counts = ends - firsts
        self._require_room(counts.sum())
        offsets = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
        return np.arange(len(wanted)).repeat(counts), order[firsts.repeat(counts) + offsets]


class _Formula:
    """Builds the scalar formula of some terms, and collects its slots and columns."""

    def __init__(self, splitter: Splitter):
        self.splitter = splitter
        self.slots: dict[Node, np.ndarray] = {}
        self.columns: dict[Node, np.ndarray] = {}
        self._elements: dict[Node, list[tuple[np.ndarray, Node]]] = {}

    def terms(self, product: _Product) -> Terms:
        formula = reduce(partial(apply, Op.MULTIPLY), map(self._element, product.factors))
        return Terms(formula, self.slots, self.columns, product.weights, product.owners)

    def _element(self, factor: _Factor) -> Node:
        earlier = self._elements.setdefault(factor.node, [])
        for positions, element in earlier:
            if positions is factor.positions or np.array_equal(positions, factor.positions):
                return element
        if len(earlier) >= _MOST_SLOTS:
            raise Inseparable
        element = self._new_element(factor)
        earlier.append((factor.positions, element))
        return element

    def _new_element(self, factor: _Factor) -> Node:
        splitter, (node, positions) = self.splitter, factor
        if node is splitter.point:
            self.slots[slot := symbol()] = positions
            return slot
        if node not in splitter.varying:
            if not node.shape:
                return node
            self.columns[column := symbol(kind=node.kind)] = splitter.known(factor)
            return column
        if node.op in OPERATIONS:
            return apply(node.op, *(self._element(factor.of(source)) for source in node.sources))
        match node.op, node.sources:
            case Op.GATHER, (_, places) if splitter.is_fixed(places):
                return self._element(splitter.through_view(factor))
            case Op.GATHER, (array, places) if array not in splitter.varying:
                return gather(array, self._element(_Factor(places, positions)))
            case Op.CONCATENATE, parts:
                numbers, within = _within_parts(factor)
                if numbers.min() < numbers.max():
                    raise _OfSeveralForms(numbers)
                return self._element(_Factor(parts[numbers[0]], within))
            case Op.REDUCE, (array,) if array.size <= _LONGEST_WRITTEN_OUT * node.size:
                elements = (
                    self._element(_Factor(array, at)) for at in _reduced_positions(factor).T
                )
                return reduce(partial(apply, node.arg[0]), elements)
        raise Inseparable


def _summands(node: Node) -> float:
    """How many elements a node adds up to make one of its own."""
    if node.op is Op.REDUCE and node.arg[0] is Op.ADD and node.kind is Kind.REAL:
        return node.sources[0].size // node.size
    return math.inf if node.op is Op.SCATTER else 0


def _reduced_positions(factor: _Factor) -> np.ndarray:
    """As (term, element), the positions that each element of a reduction combines."""
    (array,) = factor.node.sources
    return terms_by_result(factor.node, np.arange(array.size))[factor.positions]


def _within_parts(factor: _Factor) -> tuple[np.ndarray, np.ndarray]:
    """For elements of a concatenation, the number of the part of each, and its position there."""
    starts = np.cumsum([0, *(part.size for part in factor.node.sources)])
    numbers = np.searchsorted(starts, factor.positions, side="right") - 1
    return numbers, factor.positions - starts[numbers]
