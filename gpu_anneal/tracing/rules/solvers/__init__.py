"""Rules for SciPy's solvers, which take a function of the user's: ODEs, integrals and roots."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gpu_anneal.tracing.values.stand_in import name_of

from . import integrals, odes, roots

_BY_NAME: dict[str, Callable[..., Any]] = {
    "scipy.integrate.ivp.solve_ivp": odes.solve_ivp,
    "scipy.integrate.odeint": odes.odeint,
    "scipy.integrate.quad": integrals.quad,
    "scipy.integrate.dblquad": integrals.dblquad,
    "scipy.optimize.brentq": roots.brentq,
    "scipy.optimize.fsolve": roots.fsolve,
    "scipy.optimize.root": roots.root,
    "scipy.optimize.newton": roots.newton,
    "scipy.optimize.root_scalar": roots.root_scalar,
}


def solver_rule(function: Any) -> Callable[..., Any] | None:
    """The rule for a function of SciPy's, if it is a solver that has one."""
    return _BY_NAME.get(name_of(function))
