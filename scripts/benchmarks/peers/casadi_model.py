"""An ODE fit in CasADi: CVODES, with forward sensitivities for the Jacobian.

The rates run in CasADi's virtual machine. With so few states, its option `jit` gains nothing.
"""

import casadi
import numpy as np

from ...problems.peer_models import OdeFit
from .restarted_fits import ArrayFunction, Compiled

_NOT_STIFF = {"linear_multistep_method": "adams", "nonlinear_solver_iteration": "functional"}
_QUIET = {"disable_internal_warnings": True, "show_eval_warnings": False}


def compile_model(model: OdeFit) -> Compiled:
    t, p = casadi.SX.sym("t"), casadi.SX.sym("p", len(model.solution))
    y = casadi.SX.sym("y", len(model.start(p)))
    ode = {"t": t, "x": y, "p": p, "ode": casadi.vertcat(*model.rates(t, y, p))}
    observe = casadi.Function("observe", [y], [casadi.vertcat(*model.observe(y, casadi))])
    settings = {"reltol": model.rtol, "abstol": model.atol} | _QUIET
    if not model.is_stiff:
        settings |= _NOT_STIFF

    solve = casadi.integrator("solve", "cvodes", ode, 0, model.times, settings)
    x = casadi.MX.sym("x", len(model.solution))
    path = solve(x0=casadi.vertcat(*model.start(x)), p=x)["xf"]
    residuals = casadi.vec(observe.map(len(model.times))(path) - model.measured.T)
    jacobian = casadi.jacobian(residuals, x, {"allow_reverse": False})
    values, slopes = _on_arrays(x, residuals), _on_arrays(x, jacobian)
    return lambda parameters: values(parameters).ravel(), slopes


def _on_arrays(x: casadi.MX, result: casadi.MX) -> ArrayFunction:
    function = casadi.Function("function", [x], [result])

    def evaluate(parameters: np.ndarray) -> np.ndarray:
        try:
            return function(parameters).full()
        except RuntimeError:
            return np.full(result.shape, np.inf)

    return evaluate
