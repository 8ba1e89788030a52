"""Arrays of nodes that may be real or complex, so that one routine serves both.

They are for linear algebra. Elementwise formulas, such as a complex logarithm, use `Complex`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from gpu_anneal.graph.affine import row_major
from gpu_anneal.graph.node import (
    Node,
    Shape,
    apply,
    broadcast,
    data,
    differentiated_as,
    equal,
    frozen,
    gather,
    ramp,
    rearrange,
    reduce,
    where,
)
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.shapes import full, moved


@dataclass(frozen=True, eq=False)
class Tensor:
    """An array as the nodes of its real and imaginary parts. A real array has no `imag`.

    The right operand of an operator may also be a node or a number. A matrix lies on the last two
    axes, and any others make a stack of matrices.
    """

    real: Node
    imag: Node | None = None

    @classmethod
    def known(cls, values: np.ndarray) -> Tensor:
        """The data nodes for an array of numbers."""
        return cls(data(values.real), data(values.imag) if np.iscomplexobj(values) else None)

    @property
    def parts(self) -> tuple[Node, ...]:
        return (self.real,) if self.imag is None else (self.real, self.imag)

    @property
    def shape(self) -> Shape:
        return self.real.shape

    def map(self, function: Callable[[Node], Node]) -> Tensor:
        """Apply a function that treats both parts alike, as every real linear one does."""
        return Tensor(*map(function, self.parts))

    def widened(self, shape: Shape, *others: Tensor) -> Tensor:
        """This array, broadcast to `shape`, and complex if any of `others` is."""
        wide = self.map(lambda part: broadcast(part, shape))
        needs_imag = wide.imag is None and any(other.imag is not None for other in others)
        return Tensor(wide.real, full(shape, 0.0)) if needs_imag else wide

    def __getitem__(self, key: Any) -> Tensor:
        return self.map(lambda part: part[key])

    def __neg__(self) -> Tensor:
        return self.map(Node.__neg__)

    def __add__(self, other: Any) -> Tensor:
        return _combined(Node.__add__, self, other)

    def __sub__(self, other: Any) -> Tensor:
        return _combined(Node.__sub__, self, other)

    def __mul__(self, other: Any) -> Tensor:
        if not isinstance(other, Tensor):
            return self.map(lambda part: part * other)
        if other.imag is None:
            return self * other.real
        if self.imag is None:
            return other * self.real
        # As a sum of two products, each part takes one fused multiply-add.
        return Tensor(
            self.real * other.real + self.imag * -other.imag,
            self.real * other.imag + self.imag * other.real,
        )

    def __matmul__(self, other: Tensor) -> Tensor:
        return (self[..., :, None, :] * other.transposed()[..., None, :, :]).sum(-1)

    def __abs__(self) -> Node:
        return abs(self.real) if self.imag is None else apply(Op.HYPOT, self.real, self.imag)

    def magnitude(self) -> Node:
        """The sum of the absolute values of the parts: a cheap measure of size."""
        return abs(self.real) if self.imag is None else abs(self.real) + abs(self.imag)

    def squared_modulus(self) -> Node:
        square = self.real * self.real
        return square if self.imag is None else square + self.imag * self.imag

    def reciprocal(self) -> Tensor:
        if self.imag is None:
            return Tensor(1.0 / self.real)
        # The square of the modulus itself could overflow.
        scale = 1.0 / self.magnitude()
        unit = self * scale
        return unit.conj() * (scale / unit.squared_modulus())

    def conj(self) -> Tensor:
        return self if self.imag is None else Tensor(self.real, -self.imag)

    def transposed(self) -> Tensor:
        return self.map(lambda part: moved(part, -1, -2))

    def adjoint(self) -> Tensor:
        return self.transposed().conj()

    def diagonal(self) -> Tensor:
        return self.map(lambda part: rearrange(part, lambda a: a.diagonal(0, -2, -1)))

    def sum(self, axis: int | Sequence[int]) -> Tensor:
        return self.map(lambda part: reduce(Op.ADD, part, axis))

    def masked(self, mask: Node) -> Tensor:
        """This array where `mask` holds, and 0 elsewhere."""
        return self.map(lambda part: where(mask, part, 0.0))

    def at(self, index: Node, axis: int) -> Tensor:
        """The elements at an integer node along an axis, which is kept with length 1."""
        return self.map(lambda part: along(part, index, axis))

    def frozen(self) -> Tensor:
        return self.map(frozen)

    def differentiated_as(self, surrogate: Tensor) -> Tensor:
        return _combined(differentiated_as, self, surrogate.widened(self.shape))


def _combined(function: Callable[[Node, Node], Node], left: Tensor, right: Any) -> Tensor:
    """Apply a function to the real parts of two arrays, and to their imaginary parts."""
    if not isinstance(right, Tensor):
        right = Tensor(right if isinstance(right, Node) else full((), right))
    real = function(left.real, right.real)
    if left.imag is None and right.imag is None:
        return Tensor(real)
    first, second = (full((), 0.0) if side.imag is None else side.imag for side in (left, right))
    return Tensor(real, broadcast(function(first, second), real.shape))


def choose(condition: Node, if_true: Tensor, if_false: Any) -> Tensor:
    """`where` for tensors."""
    return _combined(lambda first, second: where(condition, first, second), if_true, if_false)


def along(array: Node, indices: Node, axis: int) -> Node:
    """`np.take_along_axis` with broadcasting, for valid indices and a negative `axis`."""
    shape, strides = list(array.shape), list(row_major(array.shape))
    stride, shape[axis], strides[axis] = strides[axis], 1, 0
    return gather(array, indices * stride + ramp(tuple(shape), 0, strides))


def grid(size: int) -> tuple[Node, Node]:
    """The numbers of the rows of a square matrix, as a column, and those of its columns."""
    return ramp((size, 1)), ramp((size,))


def counting(shape: Shape, start: int = 0) -> Node:
    """The whole numbers from `start` on, as reals."""
    return apply(Op.INT_TO_REAL, ramp(shape, start))


def identity(size: int) -> Tensor:
    return Tensor(where(equal(*grid(size)), 1.0, 0.0))


@cache
def machine_epsilon() -> Node:
    """The spacing of reals at 1, in whichever precision the graph runs. The trick is Kahan's."""
    return abs((data(4 / 3) - 1.0) * 3.0 - 1.0)
