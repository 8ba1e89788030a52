"""Rules for SciPy's root finders."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from gpu_anneal.graph.node import Node, Shape, apply, broadcast, reshape, where
from gpu_anneal.graph.operations import Op
from gpu_anneal.numerics import roots
from gpu_anneal.numerics.equations import powell_hybrid
from gpu_anneal.tracing.control_flow.callbacks import Callback, traced_callback
from gpu_anneal.tracing.recording import ALWAYS, NAN, current, refuse
from gpu_anneal.tracing.values.conversion import as_array, lift
from gpu_anneal.tracing.values.stand_in import as_python_number, wrap
from gpu_anneal.tracing.values.text import TEXT

from .common import (
    Record,
    bound,
    number,
    overall_tolerance,
    python_float,
    require_no_other,
    require_varying,
)

_EPSILON = sys.float_info.epsilon
# How far the secant method's second point lies from the first: for a number, and for an array.
_OFFSET, _OFFSET_IN_ARRAY = 1e-4, _EPSILON**0.33
_EVALUATIONS_PER_UNKNOWN = 200
# The status of `fsolve` that stands for any failure.
_NO_PROGRESS = 5


def _elementwise(
    function: Any, args: Any, shape: Shape, stand_in: Callable[[Node], Any]
) -> Callback:
    call = bound(function, args)

    def value(x: Node) -> Node:
        result = call(stand_in(x))
        return broadcast(lift(result).node, shape) if shape else number(result)

    return traced_callback(value, shape)


def _outcome(found: roots.Root, tolerance: float, has_flag: bool) -> tuple[Node, Any]:
    """A root and whether the search has converged.

    A function that gets that flag may try another start, so only the root is NaN after a failure.
    Any other function has no value then.
    """
    recording = current()
    if not has_flag or recording.context.hides_failures:
        recording.note_solver(tolerance, ~found.has_converged)
        return found.x, True
    recording.note_solver(tolerance)
    recording.context.has_shown_failures = True
    return where(found.has_converged, found.x, NAN), as_python_number(wrap(found.has_converged))


def _result(
    found: roots.Root,
    stand_in: Callable[[Node], Any],
    tolerance: float,
    raises: bool,
    full_output: bool,
) -> Any:
    """What `brentq` and `newton` return."""
    if raises:
        current().raises((RuntimeError,), ~found.has_converged)
        found = found._replace(has_converged=ALWAYS)
    node, converged = _outcome(found, tolerance, full_output and not raises)
    x, flag = stand_in(node), "converged" if converged is True else TEXT
    return (x, Record(root=x, converged=converged, flag=flag)) if full_output else x


def brentq(
    f: Any,
    a: Any,
    b: Any,
    args: Any = (),
    xtol: float = 2e-12,
    rtol: float = 4 * _EPSILON,
    maxiter: int = 100,
    full_output: bool = False,
    disp: bool = True,
) -> Any:
    function, ends = _elementwise(f, args, (), python_float), (number(a), number(b))
    require_varying([function], a, b)
    found = roots.brent(function, *ends, roots.Stop(number(xtol), number(rtol), maxiter))
    current().raises((ValueError,), ~found.has_bracket)
    return _result(found, python_float, overall_tolerance(rtol, xtol), disp, full_output)


def newton(
    func: Any,
    x0: Any,
    fprime: Any = None,
    args: Any = (),
    tol: float = 1.48e-8,
    maxiter: int = 50,
    fprime2: Any = None,
    x1: Any = None,
    rtol: float = 0.0,
    full_output: bool = False,
    disp: bool = True,
) -> Any:
    is_array = np.size(x0) > 1
    if (is_array and full_output) or (np.ndim(x0) and not is_array):
        refuse("this call of newton", "pass a number, or leave out full_output")
    start = as_array(x0).node
    function, *slopes = (
        _elementwise(each, tuple(args), start.shape, wrap)
        for each in ((func,) if fprime is None else (func, fprime, fprime2))
        if each is not None
    )
    require_varying([function], x0, x1)
    stop = roots.Stop(number(tol), number(0.0 if is_array else rtol), maxiter)
    if slopes:
        found = roots.newton(function, start, stop, *slopes)
    else:
        offset = _OFFSET_IN_ARRAY if is_array else _OFFSET
        second = start * (1 + offset) + apply(Op.COPYSIGN, offset, start)
        found = roots.secant(
            function, start, second if x1 is None or is_array else number(x1), stop
        )
    tolerance = overall_tolerance(rtol, tol)
    return _result(found, wrap, tolerance, disp and not is_array, full_output)


def root_scalar(
    f: Any,
    args: Any = (),
    method: str | None = None,
    bracket: Any = None,
    fprime: Any = None,
    fprime2: Any = None,
    x0: Any = None,
    x1: Any = None,
    **limits: Any,
) -> Any:
    args = args if isinstance(args, tuple) else (args,)
    options = limits.pop("options", None) or {}
    options = {name: each for name, each in (options | limits).items() if each is not None}
    options |= {"full_output": True, "disp": False}
    if bracket is not None and method in (None, "brentq"):
        return brentq(f, bracket[0], bracket[1], args, **options)[1]
    if "xtol" in options:
        options["tol"] = options.pop("xtol")
    if method == "secant" or (method is None and fprime is None and x1 is not None):
        return newton(f, x0, None, args, x1=x1, **options)[1]
    if method not in (None, "newton", "halley") or not callable(fprime):
        refuse("this method of root_scalar", "give it a bracket, two starts or a derivative")
    curvature = None if method == "newton" else fprime2
    return newton(f, x0, fprime, args, fprime2=curvature, **options)[1]


def fsolve(
    func: Any,
    x0: Any,
    args: Any = (),
    fprime: Any = None,
    full_output: Any = 0,
    col_deriv: Any = 0,
    xtol: float = 1.49012e-8,
    maxfev: int = 0,
    band: Any = None,
    epsfcn: Any = None,
    factor: float = 100,
    diag: Any = None,
) -> Any:
    """The Jacobian comes from the graph, so the options that describe it have no effect."""
    require_no_other("fsolve", {"diag": diag})
    call, start = bound(func, args), as_array(x0).ravel().node
    function = traced_callback(lambda x: reshape(lift(call(wrap(x))).node, x.shape), start.shape)
    require_varying([function], x0)
    cap = maxfev or _EVALUATIONS_PER_UNKNOWN * (start.size + 1)
    found = powell_hybrid(function, start, xtol, factor, cap)
    x, converged = _outcome(found, xtol, full_output)
    status = _NO_PROGRESS + (1 - _NO_PROGRESS) * converged
    return (wrap(x), Record(fvec=wrap(function(x))), status, TEXT) if full_output else wrap(x)


def root(
    fun: Any,
    x0: Any,
    args: Any = (),
    method: str = "hybr",
    jac: Any = None,
    tol: float | None = None,
    callback: Any = None,
    options: Any = None,
) -> Record:
    if method.lower() != "hybr" or jac is True:
        refuse("this call of root", 'use method="hybr", and return only the values')
    settings: dict[str, Any] = ({} if tol is None else {"xtol": tol}) | (options or {})
    settings.pop("eps", None)
    x, details, status, message = fsolve(fun, x0, args, full_output=True, **settings)
    return Record(x=x, fun=details.fvec, success=status == 1, status=status, message=message)
