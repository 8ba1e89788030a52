"""The acceptance rule and the rejection counter, which all methods share.

Metropolis, Rosenbluth, Rosenbluth, Teller and Teller, "Equation of state calculations by fast
computing machines" (1953).
"""

import math
from collections.abc import Callable

import numpy as np

from gpu_anneal.graph.node import Node, apply, equal, where
from gpu_anneal.graph.operations import Op

from .state import Chain


def accepts(chain: Chain, energy: Node, temperature: Node) -> Node:
    """Whether to move: always downhill, and uphill with probability exp(-rise / temperature).

    Comparing the rise with an exponential draw is the same test, and divides by nothing. A chain
    that stands on infinity, as NaN counts, takes any move.
    """
    return passes(energy, chain.energy, temperature * chain.random.standard_exponential())


def passes(energy: Node, current: Node, allowed_rise: Node) -> Node:
    """`accepts`, for a rise that has been drawn."""
    return (energy - current <= allowed_rise) | equal(current, math.inf)


def nan_as_infinity(value: Node) -> Node:
    """The value as the acceptance rule takes it, with infinity in place of NaN."""
    return apply(Op.SMALLER, value, math.inf)


def count_rejection(chain: Chain, limit: Node | int, cool: Callable[[], None]) -> None:
    """Add a rejection to the chain's counter, and cool when it is full.

    Acceptances leave the counter as it is, so a chain cools faster the more it rejects.
    """
    chain.rejections += 1
    with chain.when(chain.rejections >= limit):
        chain.rejections = 0
        cool()


def set_temperature(chain: Chain, temperature: Node) -> None:
    """Set the temperature, to zero rather than to a subnormal number, on which some CPUs crawl."""
    smallest = float(np.finfo(chain.task.real).tiny)
    chain.temperature = where(temperature >= smallest, temperature, 0.0)
