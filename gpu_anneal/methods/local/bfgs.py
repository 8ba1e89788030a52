"""Estimates of the inverse Hessian, which a descent learns from its own steps.

Both follow Nocedal and Wright, "Numerical Optimization" (2006), sections 6.1 and 7.2.
"""

from __future__ import annotations

from abc import ABC, abstractmethod

from gpu_anneal.graph.node import Node, clamp, equal, ramp, rows, where
from gpu_anneal.graph.program import STEP
from gpu_anneal.graph.shapes import full
from gpu_anneal.methods.state import Chain, Component, Field

# Up to this many variables the whole matrix is cheap, and far better at kinks than a few pairs.
_MOST_DENSE_VARIABLES = 32
# L-BFGS remembers so many steps.
_PAIRS = 8
# One update scales the whole matrix up by no more than this.
_MOST_GROWTH = 10.0


class InverseHessian(Component, ABC):
    """An approximate inverse Hessian, which turns a gradient into a quasi-Newton step."""

    # The number of steps that it has learnt from. Setting this to 0 forgets them.
    updates = Field()

    def begin_step(self) -> None:
        """A hook that the descent calls at every step, before `update` and `times`.

        L-BFGS uses it to clear its history once `updates` is reset to 0.
        """

    @abstractmethod
    def update(self, step: Node, change: Node, curvature: Node) -> None:
        """Update the estimate from a `step` and the `change` of the gradient over it.

        `curvature` is their dot product.
        """

    @abstractmethod
    def times(self, vector: Node) -> Node:
        """The product of the estimate with a vector."""


class Bfgs(InverseHessian):
    """BFGS: the inverse Hessian as a dense matrix, for problems with few variables."""

    matrix = Field("variable", "variable")

    def update(self, step: Node, change: Node, curvature: Node) -> None:
        with self.when(self.updates < 1.0):
            diagonal = equal(ramp(step.shape)[:, None], ramp(step.shape))
            self.matrix = where(diagonal, curvature / (change @ change), 0.0)
        image = self.hold(self.matrix @ change * (1.0 / curvature))
        # BFGS soon corrects a matrix that is too large, but takes long over one that is too small:
        # Oren and Luenberger, "Self-scaling variable metric algorithms" (1974).
        growth = self.hold(clamp(1.0 / (image @ change), 1.0, _MOST_GROWTH))
        image = self.hold(growth * image)
        along = self.hold(step * ((1.0 + image @ change) / (2.0 * curvature)) - image)
        self.matrix = growth * self.matrix + step[:, None] * along + along[:, None] * step
        self.updates += 1.0

    def times(self, vector: Node) -> Node:
        return self.matrix @ vector


class LimitedBfgs(InverseHessian):
    """L-BFGS: the inverse Hessian as the last few steps and gradient changes, in a ring buffer.

    The ring turns with `STEP`, so that all chains use the same slots at the same time. A pair of
    weight 0 has no effect.
    """

    steps = Field(_PAIRS, "variable")
    changes = Field(_PAIRS, "variable")
    weights = Field(_PAIRS)
    scale = Field()

    def begin_step(self) -> None:
        with self.when(self.updates < 1.0):
            self.weights = 0.0

    def update(self, step: Node, change: Node, curvature: Node) -> None:
        for name, value in (("steps", step), ("changes", change), ("weights", 1.0 / curvature)):
            self.program.assign(self.variable(name), value, row=STEP % _PAIRS)
        self.scale = curvature / (change @ change)
        self.updates += 1.0

    def times(self, vector: Node) -> Node:
        """The product with a vector, by the two-loop recursion."""
        program = self.program
        result, shares = program.local(vector), program.local(full((_PAIRS,), 0.0))
        with program.repeat(_PAIRS) as age:
            slot, step, change, weight = self._pair(age)
            share = self.hold(weight * (step @ program.read(result)))
            program.assign(shares, share, row=slot)
            program.assign(result, program.read(result) - share * change)
        program.assign(result, program.read(result) * self.scale)
        with program.repeat(_PAIRS) as turn:
            slot, step, change, weight = self._pair(_PAIRS - 1 - turn)
            correction = weight * (change @ program.read(result))
            share = self.hold(rows(program.read(shares), slot) - correction)
            program.assign(result, program.read(result) + share * step)
        return program.read(result)

    def _pair(self, age: Node) -> tuple[Node, ...]:
        """The slot that was written `age` steps ago, and its step, change and weight."""
        slot = (STEP + _PAIRS - age) % _PAIRS
        return slot, *(rows(array, slot) for array in (self.steps, self.changes, self.weights))


def numbers_kept(variables: int) -> int:
    """About how many numbers a chain's inverse Hessian takes."""
    return variables * (variables if variables <= _MOST_DENSE_VARIABLES else 2 * _PAIRS)


def inverse_hessian(chain: Chain) -> InverseHessian:
    """Choose dense BFGS for few variables, and L-BFGS for many."""
    return Bfgs(chain) if chain.task.size <= _MOST_DENSE_VARIABLES else LimitedBfgs(chain)
