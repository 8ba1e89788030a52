"""The moves of the classic method. A user's own are written the same way.

A move gets the chain's point, the `reach` of each variable (`step_size` times its range), the
temperature and a random generator. It returns the proposal, which is then clamped to the box.
"""

from typing import Any


def uniform(x: Any, reach: Any, temperature: Any, rng: Any) -> Any:
    return x + reach * rng.uniform(-1.0, 1.0, x.shape)


def gaussian(x: Any, reach: Any, temperature: Any, rng: Any) -> Any:
    return x + reach * rng.standard_normal(x.shape)


def cauchy(x: Any, reach: Any, temperature: Any, rng: Any) -> Any:
    """Mostly short steps, and a few very long ones: Szu and Hartley, "Fast simulated annealing"."""
    return x + reach * rng.standard_cauchy(x.shape)


MOVES = {move.__name__: move for move in (uniform, gaussian, cauchy)}
