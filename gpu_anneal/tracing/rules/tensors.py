"""Conversion between stand-ins and the tensors on which `numerics` works, and its loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from gpu_anneal.numerics.routines import fold
from gpu_anneal.numerics.tensors import Tensor
from gpu_anneal.tracing.values.conversion import lift
from gpu_anneal.tracing.values.stand_in import wrap

from .arrays import in_double


def as_tensor(value: Any) -> Tensor:
    """An operand as floats or complex numbers."""
    return Tensor(*in_double(value).parts)


def stand_in_for(tensor: Tensor) -> Any:
    return wrap(*tensor.parts)


def fold_rows(
    step: Callable[..., tuple[Sequence[Any], Sequence[Any]]],
    state: Sequence[Any],
    arrays: Sequence[Any],
) -> tuple[list[Any], list[Any]]:
    """`fold` for stand-ins: `state, emitted = step(*state, *rows)` for each row of `arrays`.

    The state must keep its shapes, and is complex if an array is. Returns the last state, and the
    emitted values stacked along a new first axis.
    """

    def on_tensors(*tensors: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        updated, emitted = step(*map(stand_in_for, tensors))
        return _tensors(updated), _tensors(emitted)

    columns = _tensors(arrays)
    starts = [start.widened(start.shape, *columns) for start in _tensors(state)]
    ends, stacks = fold(on_tensors, starts, columns)
    return list(map(stand_in_for, ends)), list(map(stand_in_for, stacks))


def _tensors(values: Sequence[Any]) -> list[Tensor]:
    return [Tensor(*lift(value).parts) for value in values]
