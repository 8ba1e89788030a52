"""The shape of the loops that run many chains."""

from dataclasses import dataclass

import numpy as np

WARP = 32
VECTOR_BYTES = 32

# Axes up to this length are written out; longer ones become loops.
SHORT_AXIS = 4


@dataclass(frozen=True)
class Layout:
    """How a block of chains shares the hardware.

    On a GPU a block is a warp, and `lanes` of its threads work on each chain. On a CPU a block
    is a SIMD vector with one chain in each element.
    """

    cuda: bool
    real: np.dtype
    lanes: int = 1

    @property
    def width(self) -> int:
        """Chains in a block."""
        return WARP // self.lanes if self.cuda else VECTOR_BYTES // self.real.itemsize


def long_axes(shape: tuple[int, ...]) -> list[int]:
    """The axes that become loops, outermost first.

    Arrays of one shape always nest their loops alike, which lets the loops be fused.
    """
    axes = (axis for axis, extent in enumerate(shape) if extent > SHORT_AXIS)
    return sorted(axes, key=lambda axis: -shape[axis])
