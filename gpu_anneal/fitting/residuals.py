"""The functions that a fit minimises. They are plain NumPy, and are traced like any objective."""

import math
import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .correlation import Whitening
from .losses import Loss


@dataclass(frozen=True)
class Misfit:
    """The objective of a fit: the total loss of `residuals(p, *args)`, which may be complex.

    If `vectorized`, the last axis of `p` and of the residuals runs over many points of the search.
    `__wrapped__` is the user's own function, to which the tracer's warnings point.
    """

    residuals: Callable[..., Any]
    loss: Loss
    vectorized: bool
    __wrapped__: Callable[..., Any]

    def __call__(self, p: Any, *args: Any) -> Any:
        if self.vectorized:
            parts = _real_parts(self.residuals(p, *args))
            return sum(self.loss(part).reshape(-1, p.shape[1]).sum(axis=0) for part in parts)
        parts = _real_parts(_numbers(self.residuals(p, *args), "residual function"))
        return sum(np.sum(self.loss(part)) for part in parts)

    def flat_residuals(self, p: Any, *args: Any) -> Any:
        """The residuals at one point, as a real vector."""
        return _flattened(self.residuals(p[:, None] if self.vectorized else p, *args))


@dataclass(frozen=True)
class Model:
    """A user's `function(x, a, b, ...)`, called with a vector of parameters.

    A kernel's data are real, so a complex `x` or `y` arrives as its two parts, one above the other.
    """

    function: Callable[..., Any]
    has_complex_x: bool
    has_complex_y: bool
    whitening: Whitening | None = None

    def __call__(self, p: Any, x: Any) -> Any:
        if self.has_complex_x:
            x = x[0] + 1j * x[1]
        elif isinstance(x, np.ndarray):
            x = x.copy()  # the function may change it
        return self.function(x, *p)

    def residuals(self, p: Any, x: Any, y: Any, weights: Any) -> Any:
        """`(y - model) * weights`, whitened, in the shape of `y`. The weights may be `None`."""
        y = y[0] + 1j * y[1] if self.has_complex_y else y
        if p.ndim == 1:
            return self._weighted(y - self._shaped(self(p, x), y.shape), weights)
        values = self(p.reshape(*p.shape, *[1] * y.ndim), x)
        return np.moveaxis(self._weighted(y - values, weights), 0, -1)

    def flat_values(self, p: Any, x: Any) -> Any:
        """The model's values at one point, as a real vector."""
        return _flattened(self(p, x) + 0j if self.has_complex_y else self(p, x))

    def _weighted(self, differences: Any, weights: Any) -> Any:
        if weights is None:
            return differences
        # A complex product would mix the parts, and so turn an infinity into NaN.
        parts = [part * weights for part in _real_parts(differences)]
        if self.whitening is not None:
            parts = [self.whitening.applied(part) for part in parts]
        return parts[0] if len(parts) == 1 else parts[0] + 1j * parts[1]

    def _shaped(self, returned: Any, shape: tuple[int, ...]) -> Any:
        """The model's values in a shape that pairs each with its `y`, or an error."""
        values = _numbers(returned, "model")
        if np.iscomplexobj(values) and not self.has_complex_y:
            raise TypeError(
                "The model returns complex values, but y is real: return their real part or their "
                "size, or give a complex y"
            )
        if values.shape == shape[len(shape) - values.ndim :] or values.size == 1:
            return values
        lengths = [[n for n in each if n > 1] for each in (values.shape, shape)]
        is_same_order = lengths[0] == lengths[1] or min(map(len, lengths)) == 1
        if values.size != math.prod(shape) or not is_same_order:
            raise ValueError(
                f"The model returns the shape {values.shape}, but y has the shape {shape}: "
                "it must return one value for each y"
            )
        return values.reshape(shape)


def _real_parts(values: Any) -> list[Any]:
    """A real array as it is, or the two parts of a complex one."""
    return [values.real, values.imag] if np.iscomplexobj(values) else [values]


def _flattened(values: Any) -> Any:
    """A real vector of some values. All real parts come before the imaginary ones."""
    return np.concatenate([np.ravel(part) for part in _real_parts(np.asarray(values))])


def unflattened(rows: np.ndarray, is_complex: bool) -> np.ndarray:
    """Rows of real or complex values, from rows as `flat_residuals` or `flat_values` give them."""
    if not is_complex:
        return rows
    real, imaginary = np.split(rows, 2, axis=1)
    return real + 1j * imaginary


def _numbers(returned: Any, source: str) -> Any:
    values = np.asarray(returned)
    if values.dtype.kind not in "biufc":
        raise TypeError(f"The {source} must return numbers, not {reprlib.repr(returned)}")
    # Squares of narrow integers would overflow.
    return values if values.dtype.kind in "fc" else values.astype(float)
