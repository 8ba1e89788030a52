"""The reference interpreter, which defines what programs and graphs mean.

It runs on NumPy or CuPy arrays whose last axis is the chain. It raises `InvalidProgram` wherever a
compiled kernel's behaviour would be undefined. Like SIMD code, it evaluates both alternatives of a
`where`, and evaluates a branch for all chains as soon as one takes it.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from types import ModuleType
from typing import Any

import numpy as np

from .affine import view_positions, without_repeats
from .node import Node, Shape, as_ramp, in_order, is_swept, substitute
from .operations import OPERATIONS, Op
from .program import Assign, Log, Pin, Program, Repeat, Statement, Variable, When, expressions
from .verifier import InvalidProgram, verify

# A NumPy or CuPy array. Any axis, the chain's included, may have length 1 and stand for all.
Array = Any
Values = ChainMap[Node, Array]

_REDUCTIONS = {
    Op.ADD: "sum",
    Op.MULTIPLY: "prod",
    Op.MAXIMUM: "max",
    Op.MINIMUM: "min",
    Op.LOGICAL_AND: "all",
    Op.LOGICAL_OR: "any",
}

# NumPy in float32, and CuPy in any precision, miss exact results of these, such as log10(100).
_ROUNDED_WITH_CARE = {Op.LOG2, Op.LOG10, Op.CBRT, Op.POWER, Op.HYPOT, Op.GAMMA}
_NEARLY_ROUND = 16 * np.finfo(np.float64).eps


class Interpreter:
    """Executes statements for a batch of chains.

    The caller sets `variables` to their state, `cells` to the cell of the sweep that each belongs
    to, and `log` to the table of paths. `xp` is NumPy or CuPy, and `real` the type of reals.
    """

    def __init__(self, xp: ModuleType, real: np.dtype):
        self.xp = xp
        self.real = real
        self.variables: dict[Variable, Array] = {}
        self.cells = np.zeros(1, np.intp)
        self.log: Array = None
        # Arrays that no other variable refers to, whose rows may be written in place.
        self._owned: dict[Variable, Array] = {}
        self._cached_leaves: dict[Node, Array] = {}
        self._schedules: dict[tuple[Node, ...], list[tuple[Node, list[Node]]]] = {}

    def run(self, statements: Sequence[Statement], given: Mapping[Node, Array]) -> None:
        """Execute the statements of a verified program once. `given` has the `GIVEN` values."""
        with np.errstate(all="ignore"):
            self._block(statements, ChainMap(dict(given)), None)

    def _block(self, statements: Sequence[Statement], known: Values, mask: Array) -> bool:
        """Execute statements, storing only for the chains in `mask`, or for all if it is `None`.

        Returns whether a loop of these statements goes on.
        """
        for statement in statements:
            if isinstance(statement, Pin):
                known[statement.value] = self.variables[statement.value.arg[0]]
                continue
            values = self._evaluate(expressions(statement), known)
            match statement:
                case Assign(targets, _, row, masked):
                    for target, value in zip(targets, values, strict=False):
                        position = None if row is None else values[-1]
                        self._store(target, value, position, mask if masked else None)
                case Log(_, entries):
                    self._write_log(values[0], zip(values[1:], entries, strict=True), mask)
                case When(_, body, else_break):
                    inner = values[0] if mask is None else values[0] & mask
                    if inner.any():
                        self._block(body, known.new_child(), inner)
                    elif else_break:
                        return False
                case Repeat(counter, count, body):
                    for iteration in range(count):
                        given = {counter: self.xp.asarray([iteration], np.int32)}
                        if not self._block(body, known.new_child(given), mask):
                            break
        return True

    def _write_log(self, row: Array, entries: Iterable[tuple[Array, Node]], mask: Array) -> None:
        width = len(self.cells)
        chosen = self.xp.broadcast_to(mask, (width,))
        columns = self.xp.concatenate([self._flat(*entry, width)[:, chosen] for entry in entries])
        rows = self.xp.broadcast_to(row, (width,))[chosen]
        _check_range(rows, len(self.log), "the table of paths")
        self.log[rows] = columns.T

    def _store(self, target: Variable, value: Array, row: Array, mask: Array) -> None:
        array: Array = self.variables.get(target)
        if row is None:
            self.variables[target] = value if mask is None else self.xp.where(mask, value, array)
            self._owned = {v: own for v, own in self._owned.items() if own is not value}
            return
        if array is None or array is not self._owned.get(target):
            shape, dtype = (*target.shape, len(self.cells)), target.kind.dtype(self.real)
            whole = self.xp.zeros(shape, dtype)
            whole[...] = 0 if array is None else array
            array = self.variables[target] = self._owned[target] = whole
        if len(row) == 1:
            (position,) = row.tolist()
            _check_range(np.array(position), len(array), target.name)
            array[position] = value if mask is None else self.xp.where(mask, value, array[position])
            return
        _check_range(row, len(array), target.name)
        by_chain, own = self.xp.moveaxis(array, 0, -2), (..., row, self.xp.arange(len(row)))
        by_chain[own] = value if mask is None else self.xp.where(mask, value, by_chain[own])

    def _evaluate(self, roots: tuple[Node, ...], known: Values) -> list[Array]:
        if roots not in self._schedules:
            self._schedules[roots] = _schedule(roots)
        values: dict[Node, Array] = {}
        for node, finished in self._schedules[roots]:
            if node.sources:
                value = self._operation(node, [values[source] for source in node.sources])
                values[node] = value.astype(node.kind.dtype(self.real), copy=False)
                for source in finished:
                    del values[source]
            elif node.op is Op.GIVEN or (node.op is Op.READ and not node.shape):
                values[node] = known[node]
            elif node.op is Op.READ:
                values[node] = self.variables[node.arg[0]]
            else:
                values[node] = self._leaf(node)
        return [values[root] for root in roots]

    def _leaf(self, node: Node) -> Array:
        dtype = node.kind.dtype(self.real)
        if is_swept(node):
            return self.xp.asarray(np.moveaxis(node.arg.at(self.cells), 0, -1), dtype)
        if node not in self._cached_leaves:
            if node.op is Op.RAMP:
                value = view_positions(without_repeats(node.shape, node.arg[1]), *node.arg)
            else:
                value = node.arg.values if node.op is Op.DATA else node.arg
            self._cached_leaves[node] = self.xp.asarray(np.asarray(value, dtype)[..., None])
        return self._cached_leaves[node]

    def _operation(self, node: Node, operands: list[Array]) -> Array:
        if node.op in OPERATIONS:
            self._check_domain(node.op, operands)
            if node.op in _ROUNDED_WITH_CARE:
                return self._exact_where_round(OPERATIONS[node.op].numpy, operands)
            return OPERATIONS[node.op].numpy(*operands)
        if node.op is Op.REDUCE:
            op, axes = node.arg
            whole = self._broadcast(operands[0], node.sources[0].shape)
            return getattr(whole, _REDUCTIONS[op])(axes)
        if node.op is Op.GATHER:
            flat, positions = self._flat(operands[0], node.sources[0]), operands[1]
            if node.size == 0:
                return self.xp.zeros((*node.shape, 1), flat.dtype)
            self._check_positions(node.sources[1], positions, node.sources[0])
            if positions.shape[-1] == 1:
                return flat[positions[..., 0]]
            return flat[positions, self.xp.arange(flat.shape[-1])]
        width = max(operand.shape[-1] for operand in operands)
        if node.op is Op.CONCATENATE:
            pairs = zip(operands, node.sources, strict=True)
            return self.xp.concatenate([self._flat(*pair, width) for pair in pairs])
        sums = self.xp.zeros((node.size, width), self.real)
        for k in range(0, len(operands), 2):
            positions = self._flat(operands[k], node.sources[k])
            self._check_positions(node.sources[k], positions, node)
            self._add_at(sums, positions, self._flat(operands[k + 1], node.sources[k + 1]))
        return sums.reshape(*node.shape, width)

    def _exact_where_round(self, function: Callable[..., Array], operands: list[Array]) -> Array:
        """A function in float64, which on a GPU NumPy recomputes wherever it may be exact."""
        operands = [operand.astype(np.float64, copy=False) for operand in operands]
        result = function(*operands)
        if self.xp is np or self.real == np.float32:
            return result
        operands = [self.xp.broadcast_to(operand, result.shape) for operand in operands]
        stacked = self.xp.stack(operands)
        is_round = (stacked == stacked.astype(np.float32)) | (stacked == np.rint(stacked))
        nearly_round = abs(result - result.astype(np.float32)) < _NEARLY_ROUND * abs(result)
        again = nearly_round | is_round.all(0) | (stacked == 1.0).any(0)
        if again.any():
            result[again] = self.xp.asarray(function(*(each[again].get() for each in operands)))
        return result

    def _check_domain(self, op: Op, operands: list[Array]) -> None:
        domain = OPERATIONS[op].domain
        if domain is not None and (outside := ~domain.contains(*operands)).any():
            found = [self.xp.broadcast_to(o, outside.shape)[outside][0].item() for o in operands]
            raise InvalidProgram(f"{op} needs {domain.description}, but got {found}")

    def _check_positions(self, node: Node, positions: Array, array: Node) -> None:
        # The verifier has checked ramps.
        if as_ramp(node) is None:
            _check_range(positions, array.size, array)

    def _add_at(self, sums: Array, positions: Array, values: Array) -> None:
        """Like `np.add.at`, but deterministic on a GPU too."""
        if positions.shape[-1] == 1:
            for chosen in _collision_free_groups(tuple(positions[:, 0].tolist())):
                sums[positions[chosen, 0]] += values[chosen]
        else:
            for position, value in zip(positions, values, strict=True):
                sums[position, self.xp.arange(len(position))] += value

    def _broadcast(self, array: Array, shape: Shape, width: int = 1) -> Array:
        wanted = (*shape, max(width, array.shape[-1]))
        return array if array.shape == wanted else self.xp.broadcast_to(array, wanted)

    def _flat(self, array: Array, node: Node, width: int = 1) -> Array:
        """The value of `node` as a matrix, with a row for each element."""
        whole = self._broadcast(array, node.shape, width)
        return whole.reshape(node.size, whole.shape[-1])


def _check_range(indices: Array, size: int, array: Node | str) -> None:
    """Reject what C would read or write out of bounds. NumPy and CuPy would wrap it around."""
    outside = (indices < 0) | (indices >= size)
    if outside.any():
        index = int(indices[outside][0].item())
        raise InvalidProgram(f"index {index} is out of range for {array}, of length {size}")


@lru_cache(maxsize=256)
def _collision_free_groups(positions: tuple[int, ...]) -> list[np.ndarray]:
    """Split the indices of `positions` into groups, within which no position repeats."""
    order = np.argsort(positions, kind="stable")
    ranked = np.asarray(positions)[order]
    repeats = np.arange(len(order)) - np.searchsorted(ranked, ranked)
    return [order[repeats == repeat] for repeat in np.unique(repeats)]


def _schedule(roots: tuple[Node, ...]) -> list[tuple[Node, list[Node]]]:
    """The nodes in order of evaluation, each with the sources that can be freed after it."""
    order = in_order(roots)
    last_user = {source: node for node in order for source in node.sources if source not in roots}
    finished: dict[Node, list[Node]] = {node: [] for node in order}
    for source, user in last_user.items():
        finished[user].append(source)
    return list(finished.items())


def evaluate(
    roots: Sequence[Node], inputs: Mapping[Node, np.ndarray], cells: np.ndarray | None = None
) -> list[np.ndarray]:
    """Evaluate a graph in float64 for a batch of inputs.

    `inputs` has the values of each symbol, and the results those of `roots`, with the batch as the
    last axis. `cells` gives the cell of the sweep for each member of the batch.
    """
    program, interpreter = Program(), Interpreter(np, np.dtype(np.float64))
    width = max((values.shape[-1] for values in inputs.values()), default=1)
    interpreter.cells = np.zeros(width, np.intp) if cells is None else cells
    variables = {node: Variable("input", node.shape, node.kind) for node in inputs}
    interpreter.variables = {variables[node]: values for node, values in inputs.items()}
    reads = {node: program.read(variable) for node, variable in variables.items()}
    results = program.hold(*substitute(roots, reads))
    verify(program)
    interpreter.run(program.statements, {})
    return [
        np.broadcast_to(interpreter.variables[result.arg[0]], (*result.shape, width))
        for result in results
    ]
