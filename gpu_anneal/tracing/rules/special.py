"""Rules for the special functions of NumPy and SciPy that are not ufuncs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gpu_anneal.graph.node import Node, broadcast, data
from gpu_anneal.numerics.complex_numbers import ZERO, Complex
from gpu_anneal.numerics.special import bessel, lambert
from gpu_anneal.tracing.recording import refuse
from gpu_anneal.tracing.values.conversion import lift
from gpu_anneal.tracing.values.narrow_types import range_of, refuse_narrow_floats
from gpu_anneal.tracing.values.selection import any_selection, on_selections
from gpu_anneal.tracing.values.stand_in import COMPLEX, StandIn, rule, wrap

from .arrays import as_ndarray
from .special_ufuncs import SPECIAL_RULES, bessel_orders, known_values

# SciPy's iteration for `lambertw` is cubic, so this tolerance still leaves only rounding.
_LOOSEST_TOLERANCE = 1e-5


def _elementwise(function: Callable[..., Iterable[Node]], *operands: Any) -> Any:
    """Apply a function that maps stand-ins to the parts of its result."""
    if any_selection(operands):
        return on_selections(lambda *whole: _elementwise(function, *whole), operands)
    values = [lift(operand) for operand in operands]
    if (narrow := values[-1].narrow_type) is not None:
        refuse_narrow_floats(narrow)
    shape = np.broadcast_shapes(*(value.shape for value in values))
    result = wrap(*(broadcast(part, shape) for part in function(*values)))
    result.labels = values[-1].labels
    return result


def _real_node(value: StandIn) -> Node:
    if value.dtype is COMPLEX:
        refuse("Bessel functions of complex numbers")
    return value.node


@rule(np.i0)
def _i0(x: Any) -> Any:
    return as_ndarray(_elementwise(lambda value: [SPECIAL_RULES["i0"](_real_node(value))], x))


@rule(np.real_if_close)
def _real_if_close(a: Any, tol: float = 100) -> Any:
    """The rule for values that are known to be real, as those of `lambertw` often are."""
    value = as_ndarray(a)
    if value.dtype is COMPLEX and value.parts[1] is not broadcast(ZERO, value.shape):
        refuse("np.real_if_close, whose type depends on the variables", "use np.real")
    return value.real


def lambertw(z: Any, k: Any = 0, tol: float = 1e-8) -> Any:
    """The rule for `scipy.special.lambertw`."""
    branches = known_values(lift(k).node, "a branch of lambertw")
    if branches.ndim:
        refuse("several branches of lambertw at once", "call it once for each")
    if tol > _LOOSEST_TOLERANCE:
        refuse("lambertw with so loose a tolerance", "leave out tol")
    branch = int(branches)

    def parts(value: StandIn) -> Complex:
        if value.dtype is COMPLEX:
            return lambert.complex_lambert(Complex(*value.parts), branch)
        if branch == 0 and range_of(value.node).low > lambert.BRANCH_POINT:
            return Complex(lambert.real_lambert(value.node), ZERO)
        return lambert.complex_lambert(Complex(value.node, ZERO), branch)

    return _elementwise(parts, z)


def spherical_bessel(kind: bessel.BesselKind, n: Any, z: Any, derivative: bool = False) -> Any:
    """The rule for `spherical_jn` and `spherical_yn`."""

    def parts(order: StandIn, value: StandIn) -> list[Node]:
        orders, x = np.trunc(bessel_orders(order.node)), _real_node(value)
        if (orders < 0).any():
            refuse("spherical Bessel functions of negative order")
        if not derivative:
            return [bessel.spherical(kind, orders, x)]
        below, above = (bessel.spherical(kind, abs(orders + step), x) for step in (-1, 1))
        share = data(orders / (2 * orders + 1))
        return [share * below + (share - 1.0) * above if orders.any() else -above]

    return _elementwise(parts, n, z)
