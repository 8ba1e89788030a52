"""An ODE fit in diffrax, compiled by XLA for the CPU, with its Jacobian in forward mode."""

import diffrax
import numpy as np

from ...problems.peer_models import OdeFit
from .classic_rule import Array
from .jax_setup import jax, jnp
from .restarted_fits import ArrayFunction, Compiled


def compile_model(model: OdeFit) -> Compiled:
    def residuals(parameters: Array) -> Array:
        path = diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, y, p: jnp.array(model.rates(t, y, p))),
            diffrax.Kvaerno5() if model.is_stiff else diffrax.Tsit5(),
            t0=0.0,
            t1=float(model.times[-1]),
            dt0=None,
            y0=jnp.array(model.start(parameters), float),
            args=parameters,
            saveat=diffrax.SaveAt(ts=model.times),
            stepsize_controller=diffrax.PIDController(model.rtol, model.atol),
            adjoint=diffrax.ForwardMode(),
            throw=False,  # the times that were not reached get infinity
        )
        observed = jax.vmap(lambda y: jnp.array(model.observe(y, jnp)))(path.ys)
        return jnp.ravel(observed - model.measured)

    return _on_cpu(residuals, model), _on_cpu(jax.jacfwd(residuals), model)


def _on_cpu(function: ArrayFunction, model: OdeFit) -> ArrayFunction:
    with jax.default_device(jax.devices("cpu")[0]):
        compiled = jax.jit(function).lower(model.solution).compile()
    return lambda parameters: np.asarray(compiled(parameters))
