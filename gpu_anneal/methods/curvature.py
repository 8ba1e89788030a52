"""The inverse Hessian that a quench learns from its steps, in two sizes."""

from __future__ import annotations

from gpu_anneal.graph.node import Node, equal, where
from gpu_anneal.graph.program import STEP, Variable
from gpu_anneal.graph.shapes import full, ramp, rows

from .chain import Chain, Field

# Up to this many variables the whole matrix is cheap, and far better at kinks than a few pairs.
_MOST_DENSE = 32
_PAIRS = 8


class CurvatureChain(Chain):
    inverse_hessian = Field("dense", "dense")
    past_steps = Field("pair", "limited")
    past_changes = Field("pair", "limited")
    pair_weights = Field("pair")
    pair_scale = Field()
    # How many steps the curvature has learnt from. Setting it to 0 forgets them.
    lessons = Field()


class Dense:
    """BFGS."""

    def __init__(self, size: int):
        self.sizes = {"dense": size, "limited": 0, "pair": 0}

    def age(self, chain: CurvatureChain) -> None:
        """Called in every tick."""

    def learn(self, chain: CurvatureChain, step: Node, change: Node, product: Node) -> None:
        """`change` is that of the gradient over `step`, and `product` their dot product."""
        with chain.when(chain.lessons < 1.0):
            diagonal = equal(ramp(step.shape)[:, None], ramp(step.shape))
            chain.inverse_hessian = where(diagonal, product / (change @ change), 0.0)
        image = chain.hold(chain.inverse_hessian @ change * (1.0 / product))
        along = chain.hold(step * ((1.0 + image @ change) / (2.0 * product)) - image)
        chain.inverse_hessian = (
            chain.inverse_hessian + step[:, None] * along + along[:, None] * step
        )

    def times(self, chain: CurvatureChain, vector: Node) -> Node:
        return chain.inverse_hessian @ vector


class Limited:
    """L-BFGS. The ring turns with the ticks, so all chains use the same slots at the same time."""

    def __init__(self, size: int):
        self.sizes = {"dense": 0, "limited": size, "pair": _PAIRS}

    def age(self, chain: CurvatureChain) -> None:
        with chain.when(chain.lessons < 1.0):
            chain.pair_weights = 0.0

    def learn(self, chain: CurvatureChain, step: Node, change: Node, product: Node) -> None:
        entries = {"past_steps": step, "past_changes": change, "pair_weights": 1.0 / product}
        for name, value in entries.items():
            chain.program.assign(chain.variables[name], value, row=STEP % _PAIRS)
        chain.pair_scale = product / (change @ change)

    def times(self, chain: CurvatureChain, vector: Node) -> Node:
        """The two-loop recursion. A pair of weight 0 changes nothing."""
        program = chain.program
        result: Variable = program.local(vector)
        shares = program.local(full((_PAIRS,), 0.0))

        def pair(back: Node) -> tuple[Node, ...]:
            slot = (STEP + _PAIRS - back) % _PAIRS
            ring = chain.past_steps, chain.past_changes, chain.pair_weights
            return slot, *(rows(array, slot) for array in ring)

        with program.repeat(_PAIRS) as turn:
            slot, step, change, weight = pair(turn)
            share = chain.hold(weight * (step @ program.read(result)))
            program.assign(shares, share, row=slot)
            program.assign(result, program.read(result) - share * change)
        program.assign(result, program.read(result) * chain.pair_scale)
        with program.repeat(_PAIRS) as turn:
            slot, step, change, weight = pair(_PAIRS - 1 - turn)
            share = chain.hold(
                rows(program.read(shares), slot) - weight * (change @ program.read(result))
            )
            program.assign(result, program.read(result) + share * step)
        return program.read(result)


def curvature_for(size: int) -> Dense | Limited:
    return Dense(size) if size <= _MOST_DENSE else Limited(size)
