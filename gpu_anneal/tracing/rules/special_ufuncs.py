"""The ufuncs of `scipy.special` that `numerics.special` computes, for real nodes and by name."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from gpu_anneal.graph.node import Node, apply, constant, frozen, where
from gpu_anneal.graph.operations import Op
from gpu_anneal.numerics.special import bessel, faddeeva, incomplete, modified_bessel, normal
from gpu_anneal.numerics.special.exponential_integrals import e1, ei
from gpu_anneal.tracing.recording import refuse

# The limit of Amos's routines, which SciPy calls: half of the largest 32-bit integer.
_LARGEST_FOR_SCALED = (2**31 - 1) / 2


def known_values(node: Node, what: str) -> np.ndarray:
    """The values of a constant or of data that all cells share. Any other node is refused."""
    if node.op is Op.CONSTANT:
        return np.asarray(node.arg)
    if node.op is not Op.DATA or node.arg.rows is not None:
        refuse(f"{what} that depends on the variables or is swept")
    return node.arg.values


def bessel_orders(order: Node) -> np.ndarray:
    """The known orders of a Bessel function of the first or second kind."""
    orders = known_values(order, "the order of a Bessel function J or Y")
    if not (orders.size and (abs(orders) <= bessel.HIGHEST_ORDER).all()):
        refuse(f"Bessel functions J and Y without an order up to {bessel.HIGHEST_ORDER:,}")
    return orders


def _bessel(kind: bessel.BesselKind, order: Node, x: Node, whole: bool = False) -> Node:
    orders = np.trunc(bessel_orders(order)) if whole else bessel_orders(order)
    if (obstacle := bessel.obstacle(kind, orders)) is not None:
        refuse(f"Bessel functions of {obstacle}")
    return bessel.cylindrical(kind, orders, x)


def _modified(kind: modified_bessel.BesselKind, scaled: bool, order: Node, x: Node) -> Node:
    if order.op is Op.CONSTANT and order.arg in (0, 1):
        return modified_bessel.of_low_order(x, kind=kind, order=int(order.arg), scaled=scaled)
    return modified_bessel.of_any_order(order, x, kind=kind, scaled=scaled)


def _scaled(kind: modified_bessel.BesselKind, order: Node, x: Node) -> Node:
    """`ive` or `kve`, which SciPy leaves undefined for huge arguments."""
    is_huge = frozen(apply(Op.LARGER, abs(order), abs(x))) > _LARGEST_FOR_SCALED
    return where(is_huge, math.nan, _modified(kind, True, order, x))


def _gamma_tail(upper: bool, a: Node, x: Node) -> Node:
    return incomplete.gamma_tail(a, x, upper=upper)


def _beta_tail(upper: bool, a: Node, b: Node, x: Node) -> Node:
    return incomplete.beta_tail(a, b, x, upper=upper)


def _poisson_tail(upper: bool, count: Node, mean: Node) -> Node:
    tail = _gamma_tail(not upper, apply(Op.FLOOR, count) + 1.0, mean)
    return where(count < 0.0, math.nan, tail)


_ZERO, _ONE = constant(0.0), constant(1.0)

SPECIAL_RULES: dict[str, Callable[..., Node]] = {
    "ndtr": normal.normal_cdf,
    "log_ndtr": normal.log_normal_cdf,
    "ndtri": normal.normal_quantile,
    "erfcx": faddeeva.erfcx,
    "erfi": faddeeva.erfi,
    "dawsn": faddeeva.dawson,
    "voigt_profile": faddeeva.voigt_profile,
    "j0": partial(_bessel, "J", _ZERO),
    "j1": partial(_bessel, "J", _ONE),
    "jv": partial(_bessel, "J"),
    "y0": partial(_bessel, "Y", _ZERO),
    "y1": partial(_bessel, "Y", _ONE),
    "yv": partial(_bessel, "Y"),
    "yn": partial(_bessel, "Y", whole=True),
    "i0": partial(_modified, "I", False, _ZERO),
    "i1": partial(_modified, "I", False, _ONE),
    "iv": partial(_modified, "I", False),
    "i0e": partial(_modified, "I", True, _ZERO),
    "i1e": partial(_modified, "I", True, _ONE),
    "ive": partial(_scaled, "I"),
    "k0": partial(_modified, "K", False, _ZERO),
    "k1": partial(_modified, "K", False, _ONE),
    "kv": partial(_modified, "K", False),
    "kn": lambda order, x: _modified("K", False, apply(Op.TRUNC, order), x),
    "k0e": partial(_modified, "K", True, _ZERO),
    "k1e": partial(_modified, "K", True, _ONE),
    "kve": partial(_scaled, "K"),
    "exp1": e1,
    "expi": ei,
    "gammainc": partial(_gamma_tail, False),
    "gammaincc": partial(_gamma_tail, True),
    "betaln": incomplete.log_beta,
    "betainc": partial(_beta_tail, False),
    "betaincc": partial(_beta_tail, True),
    "chdtr": lambda degrees, x: _gamma_tail(False, 0.5 * degrees, 0.5 * x),
    "chdtrc": lambda degrees, x: _gamma_tail(True, 0.5 * degrees, 0.5 * x),
    "pdtr": partial(_poisson_tail, False),
    "pdtrc": partial(_poisson_tail, True),
    "stdtr": incomplete.student_cdf,
}
