"""Conversion between stand-ins and the tensors on which `numerics` works."""

from __future__ import annotations

from typing import Any

from gpu_anneal.numerics.tensors import Tensor
from gpu_anneal.tracing.values.stand_in import wrap

from .arrays import in_double


def as_tensor(value: Any) -> Tensor:
    """An operand as floats or complex numbers."""
    return Tensor(*in_double(value).parts)


def stand_in_for(tensor: Tensor) -> Any:
    return wrap(*tensor.parts)
