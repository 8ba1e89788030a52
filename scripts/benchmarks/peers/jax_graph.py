"""A NumPy objective as a JAX function, by way of its traced graph: none is ported by hand."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from gpu_anneal.graph.cost import walk
from gpu_anneal.graph.loops import Body
from gpu_anneal.graph.node import Node, in_order
from gpu_anneal.tracing import trace

from ...problems.case import Case
from .classic_rule import Array
from .jax_setup import jax, jnp

# XLA takes minutes over larger graphs, and cannot be interrupted.
_MOST_NODES = 1_500
_DOUBLE = np.dtype(np.float64)

_REDUCTIONS = {
    "add": jnp.sum,
    "multiply": jnp.prod,
    "maximum": jnp.max,
    "minimum": jnp.min,
    "logical_and": jnp.all,
    "logical_or": jnp.any,
}


@jax.custom_jvp
def _surrogate(value: Array, stand_in: Array) -> Array:
    """`value`, with the derivatives of `stand_in`."""
    return value


_surrogate.defjvp(lambda operands, tangents: (operands[0], tangents[1]))

# The operations that `jax.numpy` lacks or names otherwise.
_OPERATIONS = {
    "erf": jax.lax.erf,
    "erfc": jax.lax.erfc,
    "gamma": jax.scipy.special.gamma,
    "gammaln": jax.lax.lgamma,
    "surrogate": lambda *operands: _surrogate(*jnp.broadcast_arrays(*operands)),
    "fma": lambda a, b, c: a * b + c,
    "larger": lambda a, b: jnp.where(a > b, a, b),
    "smaller": lambda a, b: jnp.where(a < b, a, b),
    "quotient": jnp.floor_divide,
    "residue": jnp.remainder,
    "int_to_real": jnp.asarray,
    "real_to_int": jnp.asarray,
}


@cache
def jax_objective(case: Case) -> Callable[[Array], Array]:
    traced = trace(case.fun, *np.transpose(case.bounds), case.args)
    if (nodes := sum(1 for _ in walk([traced.value]))) > _MOST_NODES:
        raise ValueError(f"{nodes:,} operations are too many to compile with XLA in good time")
    if any(node.op == "loop" and node.arg.is_conditional for node, _ in walk([traced.value])):
        raise ValueError("JAX cannot differentiate a loop with a condition in reverse mode")
    return lambda x: _evaluate([traced.value], {traced.point: x})[0]


def _evaluate(roots: Sequence[Node], given: dict[Node, Array]) -> list[Array]:
    values = dict(given)
    for node in in_order(roots, given.__contains__):
        operands = [values[source] for source in node.sources]
        if node.op == "loop":
            values[node] = _loop(node.arg, operands)
        elif node.sources:
            values[node] = _operation(node, operands).astype(node.kind.dtype(_DOUBLE))
        else:
            values[node] = np.asarray(_leaf(node), node.kind.dtype(_DOUBLE))
    return [jnp.asarray(values[root]) for root in roots]


def _leaf(node: Node) -> Any:
    if node.op == "ramp":
        offset, strides = node.arg
        return offset + np.tensordot(strides, np.indices(node.shape), 1)
    return node.arg.values if node.op == "data" else node.arg


def _operation(node: Node, operands: list[Array]) -> Array:
    match node.op:
        case "reduce":
            return _REDUCTIONS[node.arg[0]](operands[0], node.arg[1])
        case "gather":
            return _gather(*operands)
        case "concatenate":
            return jnp.concatenate([jnp.ravel(part) for part in operands]).reshape(node.shape)
        case "scatter":
            sums = jnp.zeros(node.size)
            for index, addends in zip(operands[::2], operands[1::2], strict=True):
                sums = sums.at[jnp.ravel(index)].add(jnp.ravel(addends))
            return sums.reshape(node.shape)
        case "output":
            role, number = node.arg
            return operands[0][role][number]
    return (_OPERATIONS.get(node.op) or getattr(jnp, node.op))(*operands)


def _gather(array: Array, index: Array) -> Array:
    """Slices and broadcasts are spelled as such, since XLA differentiates a gather slowly."""
    flat = jnp.ravel(array)
    if not isinstance(index, np.ndarray) or index.size == 0:
        return flat[index]
    distinct = index
    for axis in range(index.ndim):
        if (distinct == (first := distinct.take([0], axis))).all():
            distinct = first
    positions = distinct.ravel()
    start, stop = int(positions[0]), int(positions[-1]) + 1
    stride = max(1, int(positions[1]) - start) if len(positions) > 1 else 1
    is_slice = np.array_equal(positions, np.arange(start, stop, stride))
    taken = flat[start:stop:stride] if is_slice else flat[positions]
    return jnp.broadcast_to(taken.reshape(distinct.shape), index.shape)


def _loop(body: Body, operands: list[Array]) -> dict[str, list[Array]]:
    initial, arrays, captured = body.split(operands)
    step = partial(_iteration, body, captured)
    final, (tape, emitted) = jax.lax.scan(step, list(initial), list(arrays), body.length)
    return {"final": final, "tape": tape, "emitted": emitted}


def _iteration(body: Body, captured: Sequence[Array], carries: list, rows: list) -> tuple:
    symbols = (*body.carries, *body.rows, *body.captures)
    given = dict(zip(symbols, (*carries, *rows, *captured), strict=True))
    results = _evaluate([*body.updated, *body.emitted], given)
    return results[: len(carries)], (carries, results[len(carries) :])
