"""The result of `array[mask]` when the mask, and so the length, depends on the variables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from gpu_anneal.graph.node import Node
from gpu_anneal.tracing.recording import current

from .conversion import lift, refuse_variable_length
from .stand_in import Mutable, as_python_number, wrap


class Selection(Mutable):
    """The elements of `whole` where `mask`, which spans its first axes, is true.

    Elementwise operations work on `whole`. The mask is applied by a reduction or an assignment.
    """

    __slots__ = ("mask", "whole")

    def __init__(self, whole: Any, mask: Node):
        self.whole = whole
        self.mask = mask

    def overwrite(self, result: Any) -> None:
        """Replace the selected elements with `result`, which must have the same mask."""
        if not isinstance(result, Selection) or result.mask is not self.mask:
            refuse_variable_length()
        self.whole = np.where(wrap(current().guard), result.whole, self.whole)

    def broadcast_mask(self) -> Any:
        """The mask, shaped to broadcast against `whole`."""
        return wrap(self.mask).reshape(self.mask.shape + (1,) * self.row_rank)

    def length(self) -> Any:
        """What `len` would give."""
        return as_python_number(wrap(self.mask).sum())

    @property
    def row_rank(self) -> int:
        """The number of axes that the mask does not span."""
        return self.whole.ndim - len(self.mask.shape)

    @property
    def size(self) -> Any:
        return self.length() * (self.whole.size // self.mask.size)

    real = property(lambda self: np.real(self))
    imag = property(lambda self: np.imag(self))

    def __len__(self, *_: Any) -> NoReturn:
        refuse_variable_length()

    __getitem__ = __iter__ = __bool__ = __len__


class Positions(Selection):
    """The indices at which a vector is true, as `np.flatnonzero` gives them."""

    __slots__ = ()


def on_selections(function: Callable[..., Any], operands: Sequence[Any]) -> Selection:
    """Apply an elementwise function to selections by one mask, and to values that broadcast."""
    selections = [item for item in operands if isinstance(item, Selection)]
    others = (lift(item) for item in operands if not isinstance(item, Selection))
    kinds = {(item.mask, item.whole.ndim) for item in selections}
    if len(kinds) > 1 or any(other.ndim > selections[0].row_rank for other in others):
        refuse_variable_length()
    wholes = (item.whole if isinstance(item, Selection) else item for item in operands)
    return Selection(function(*wholes), selections[0].mask)


def any_selection(operands: Sequence[Any]) -> bool:
    """Whether any operand is a `Selection`."""
    return not {Selection, Positions}.isdisjoint(map(type, operands))
