"""JAX, in double precision and sharing the card with CuPy. The peers import it from here."""

import os

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import jax.numpy as jnp

jax.config.update("jax_enable_x64", True)

__all__ = ["jax", "jnp", "require_gpu"]


def require_gpu() -> None:
    """JAX falls back to the CPU, whose times must not pass for a GPU's."""
    if jax.default_backend() == "cpu":
        raise RuntimeError("JAX finds no GPU")
