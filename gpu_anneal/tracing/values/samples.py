"""The samples of an ODE's solution, when their number depends on the variables."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

from gpu_anneal.graph.node import Shape
from gpu_anneal.tracing.recording import current, refuse

from .selection import Selection
from .stand_in import RULES, Symbolic, apply_rule

_REDUCTIONS = ("sum", "mean", "min", "max")


class Chords(NamedTuple):
    """The times of some samples, and a function that interpolates them linearly, with time last."""

    times: Samples
    at: Callable[[Any], Any]


@dataclass(eq=False, repr=False)
class Samples(Symbolic):
    """An array with a variable number of samples along its last axis, or else along its first.

    Attributes
    ----------
    item
        Gives the sample with an index, in the shape `item_shape`.
    count
        The number of samples, if it can be traced.
    padded
        If they are the first of a fixed number of samples, all of those.
    on_chords
        What serves `np.interp`, if anything does.
    """

    item: Callable[[int], Any]
    item_shape: Shape
    count: Any = None
    padded: Any = None
    are_last: bool = True
    on_chords: Chords | None = None

    def _counted(self) -> Any:
        return _refuse() if self.count is None else self.count

    @property
    def shape(self) -> tuple[Any, ...]:
        count = self._counted()
        return (*self.item_shape, count) if self.are_last else (count, *self.item_shape)

    @property
    def size(self) -> Any:
        return self._counted() * int(np.prod(self.item_shape))

    @property
    def ndim(self) -> int:
        return len(self.item_shape) + 1

    @property
    def T(self) -> Samples:
        padded = None if self.padded is None else self.padded.T
        return dataclasses.replace(self, padded=padded, are_last=not self.are_last)

    def length(self) -> Any:
        """What `len` would give."""
        return self.item_shape[0] if self.are_last and self.item_shape else self._counted()

    def __len__(self) -> int:
        return self.item_shape[0] if self.are_last and self.item_shape else _refuse()

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    def __bool__(self) -> NoReturn:
        _refuse()

    def __getitem__(self, key: Any) -> Any:
        parts = [slice(None) if part is ... else part for part in np.index_exp[key]]
        parts += [slice(None)] * (self.ndim - len(parts))
        which = parts.pop(-1 if self.are_last else 0)

        def item(index: int) -> Any:
            return self.item(index)[tuple(parts)] if parts else self.item(index)

        if isinstance(which, int | np.integer):
            if self.count is not None:
                needed = which + 1 if which >= 0 else -which
                current().raises((IndexError,), (self.count < needed).truth)
            return item(int(which))
        if not isinstance(which, slice) or which != slice(None):
            _refuse()
        shape = np.empty(self.item_shape)[tuple(parts)].shape
        padded = None if self.padded is None else self.padded[key]
        chords = self.on_chords
        picked = chords and Chords(chords.times, lambda t: chords.at(t)[tuple(parts)])
        return Samples(item, shape, self.count, padded, self.are_last, picked)

    def operate(self, ufunc: np.ufunc, *operands: Any) -> Any:
        return self.__array_ufunc__(ufunc, "__call__", *operands)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        """An elementwise operation. With an array of the full length, Python needs all samples."""
        alike = [each for each in operands if isinstance(each, Samples)]
        if method != "__call__" or options or len({id(each.count) for each in alike}) > 1:
            _refuse()

        def on(part: Callable[[Samples], Any]) -> Any:
            parts = (part(each) if isinstance(each, Samples) else each for each in operands)
            return RULES[np.ufunc](ufunc, method, *parts)

        padded = None if self.padded is None else on(lambda each: each.padded)
        arrays = [each for each in operands if not isinstance(each, Samples) and np.ndim(each)]
        if not arrays and len({(each.item_shape, each.are_last) for each in alike}) == 1:

            def item(index: int) -> Any:
                return on(lambda each: each.item(index))

            chords = _combined_chords(ufunc, operands)
            return Samples(item, self.item_shape, self.count, padded, self.are_last, chords)
        axis = -1 if self.are_last else -self.ndim
        lengths = [np.shape(array)[axis:][:1] for array in arrays]
        if padded is None or padded.shape[axis:][:1] not in lengths:
            _refuse()
        current().raises((ValueError,), (self.count < padded.shape[axis]).truth)
        return padded

    def __getattr__(self, name: str) -> Any:
        return (
            partial(getattr(np, name), self) if name in _REDUCTIONS else super().__getattr__(name)
        )

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        if function in (np.shape, np.size, np.ndim) and len(operands) == 1:
            return getattr(self, function.__name__)
        if function is np.interp and len(operands) == 3 and not options:
            chords = getattr(operands[2], "on_chords", None)
            if chords is not None and chords.times is operands[1]:
                return chords.at(operands[0])
        if self.padded is None or self.item_shape:
            _refuse()
        selection = Selection(self.padded, (np.arange(len(self.padded)) < self.count).truth)
        return apply_rule(function, *(selection if x is self else x for x in operands), **options)


def _combined_chords(ufunc: np.ufunc, operands: Sequence[Any]) -> Chords | None:
    """The chords of an operation on samples and numbers, if it keeps straight lines straight."""
    chords = [each.on_chords for each in operands if isinstance(each, Samples)]
    is_scaling = ufunc is np.multiply or (ufunc is np.divide and isinstance(operands[0], Samples))
    if not (ufunc in (np.add, np.subtract, np.negative) or (is_scaling and len(chords) == 1)):
        return None
    if (first := chords[0]) is None or any(c is None or c.times is not first.times for c in chords):
        return None

    def at(times: Any) -> Any:
        return ufunc(*(x.on_chords.at(times) if hasattr(x, "on_chords") else x for x in operands))

    return Chords(first.times, at)


def _refuse() -> NoReturn:
    refuse(
        "this use of a solution whose length depends on the variables",
        "pass t_eval, or take only its last point",
    )
