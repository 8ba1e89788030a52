"""How chains are mapped onto threads or SIMD elements, and which axes of arrays become loops."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

WARP = 32
# The size of a SIMD vector: on any CPU, and on one with AVX-512.
VECTOR_BYTES, WIDE_VECTOR_BYTES = 32, 64
# A vector of this size holds one chain in double precision.
SCALAR_BYTES = 8

# Axes up to this length are unrolled in the source; longer ones become loops.
SHORT_AXIS = 4


@dataclass(frozen=True)
class Layout:
    """The arrangement of a block of chains on the hardware.

    On a GPU (`cuda`) a block is a warp, and each chain has `lanes` of its threads. On a CPU a block
    is a SIMD vector with one chain in each element. `real` is float64 or float32.

    A kernel that `is_narrowed` computes in float32 on a state that is stored in float64. On a CPU,
    its vector then holds two of the state's blocks.
    """

    cuda: bool
    real: np.dtype
    lanes: int = 1
    is_narrowed: bool = False
    vector_bytes: int = VECTOR_BYTES

    def narrowed(self) -> Layout:
        """The layout that computes in single precision on this one's state."""
        return replace(self, real=np.dtype(np.float32), is_narrowed=True)

    @property
    def stored(self) -> np.dtype:
        """The precision of the state and the recorded paths."""
        return np.dtype(np.float64) if self.is_narrowed else self.real

    @property
    def width(self) -> int:
        """The number of chains in a block."""
        return WARP // self.lanes if self.cuda else self.vector_bytes // self.real.itemsize


def long_axes(shape: tuple[int, ...]) -> list[int]:
    """The axes that become loops, outermost first.

    Arrays of one shape always nest their loops alike, which lets the loops be fused.
    """
    axes = (axis for axis, extent in enumerate(shape) if extent > SHORT_AXIS)
    return sorted(axes, key=lambda axis: -shape[axis])
