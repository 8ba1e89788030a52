"""Rules for `quad` and `dblquad`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpu_anneal.graph.node import Node, constant
from gpu_anneal.graph.operations import Op
from gpu_anneal.numerics.quadrature import Integral, Integrand, integral, on_half_line
from gpu_anneal.tracing.control_flow.callbacks import traced_callback
from gpu_anneal.tracing.recording import current, refuse
from gpu_anneal.tracing.values.conversion import as_array, is_symbolic

from .common import (
    bound,
    number,
    overall_tolerance,
    python_float,
    require_no_other,
    require_varying,
)

_TOLERANCE = 1.49e-8
_INFINITIES = {constant(math.inf), constant(-math.inf)}


def quad(
    func: Any,
    a: Any,
    b: Any,
    args: Any = (),
    full_output: Any = 0,
    epsabs: float = _TOLERANCE,
    epsrel: float = _TOLERANCE,
    limit: int = 50,
    points: Any = None,
    *,
    complex_func: bool = False,
    **others: Any,
) -> tuple[Any, Any]:
    require_no_other("quad", others | {"full_output": full_output})
    call, settings = bound(func, args), (a, b, points, epsabs, epsrel)
    if not complex_func:
        return _integrated(call, *settings)
    real = _integrated(lambda x: np.real(call(x)), *settings, is_part=True)
    imaginary = _integrated(lambda x: np.imag(call(x)), *settings, is_part=True)
    return real[0] + 1j * imaginary[0], real[1] + 1j * imaginary[1]


def dblquad(
    func: Any,
    a: Any,
    b: Any,
    gfun: Any,
    hfun: Any,
    args: Any = (),
    epsabs: float = _TOLERANCE,
    epsrel: float = _TOLERANCE,
) -> tuple[Any, Any]:
    call = bound(func, tuple(args))

    def inner(x: Any) -> Any:
        low, high = (bound(each, ())(x) if callable(each) else each for each in (gfun, hfun))
        return _integrated(lambda y: call(y, x), low, high, None, epsabs, epsrel, is_part=True)[0]

    return _integrated(inner, a, b, None, epsabs, epsrel)


def _integrated(
    call: Callable[[Any], Any],
    a: Any,
    b: Any,
    points: Any,
    absolute: float,
    relative: float,
    is_part: bool = False,
) -> tuple[Any, Any]:
    """An integral and its error. One that `is_part` of another is traced even if it is constant."""
    integrand = traced_callback(lambda x: number(call(python_float(x))), ())
    if not is_part:
        require_varying([integrand], a, b, points)
    cuts: Any = [0.0] if _is_infinite(a) and _is_infinite(b) else []
    if points is not None:
        cuts = np.sort(np.clip(as_array(points), np.minimum(a, b), np.maximum(a, b)))
    ends = [a, *(cuts if len(cuts) < 2 or a <= b else cuts[::-1]), b]
    tolerances = number(absolute), number(relative)
    pieces = [_piece(integrand, *limits, *tolerances) for limits in itertools.pairwise(ends)]
    for piece in pieces:
        current().note_solver(overall_tolerance(relative, absolute), piece.has_failed)
    value, error = (sum((piece[k] for piece in pieces), constant(0.0)) for k in (0, 1))
    return python_float(value), python_float(error)


def _is_infinite(limit: Any) -> bool:
    if not is_symbolic(limit):
        return math.isinf(limit)
    if not _INFINITIES.isdisjoint(_alternatives(number(limit))):
        refuse(
            "a limit of an integral that is infinite only at some points", "call quad in each case"
        )
    return False


def _alternatives(value: Node) -> list[Node]:
    """The values among which a node chooses."""
    if value.op is not Op.WHERE:
        return [value]
    return [each for arm in value.sources[1:] for each in _alternatives(arm)]


def _piece(integrand: Integrand, low: Any, high: Any, *tolerances: Node) -> Integral:
    """The integral between two limits, of which one may be infinite."""
    if _is_infinite(low):
        backwards = _piece(integrand, high, low, *tolerances)
        return backwards._replace(value=-backwards.value)
    if not _is_infinite(high):
        return integral(integrand, number(low), number(high), *tolerances)
    mapped = on_half_line(integrand, number(low), math.copysign(1.0, high))
    return integral(mapped, constant(0.0), constant(1.0), *tolerances)
