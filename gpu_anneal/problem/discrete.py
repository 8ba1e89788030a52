"""The discrete search spaces, which take the place of `bounds`: which points exist in each.

All of this answers on the host. `methods/discrete/moves.py` draws and moves points in a kernel.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from . import checks
from .space import MOST_VARIABLES, Box

# Single precision holds whole numbers up to this exactly.
_MOST_VALUES = 2**24


@dataclass(frozen=True)
class DiscreteSpace(ABC):
    """A finite set of integer vectors. Methods that take `points` take them along the last axis."""

    n: int
    # What a point consists of, for error messages. It may mention the fields and `last`.
    wording: ClassVar[str]
    has_distinct_values: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for field in fields(self):
            name = f"The {field.name} of {type(self).__name__}"
            value = checks.count(name, getattr(self, field.name), most=_MOST_VALUES)
            object.__setattr__(self, field.name, value)
        if self.size > MOST_VARIABLES:
            raise ValueError(f"{self} has more than the limit of {MOST_VARIABLES:,} variables")

    @property
    def size(self) -> int:
        """The number of variables."""
        return self.n

    @property
    @abstractmethod
    def values(self) -> range:
        """The values that a variable can take."""

    @property
    def log_count(self) -> float:
        """The natural logarithm of the number of points."""
        return self.size * math.log(len(self.values))

    def samples(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Uniformly random points."""
        return self.values.start + self.values.step * rng.integers(
            len(self.values), size=(count, self.size)
        )

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Whether each point belongs to the space."""
        places = (points - self.values.start) / self.values.step
        return ((places == np.rint(places)) & (places >= 0) & (places < len(self.values))).all(-1)

    @abstractmethod
    def canonical(self, point: np.ndarray) -> np.ndarray:
        """One form for all copies of a point under the symmetries that are usual in this space."""

    def described(self) -> dict[str, Any]:
        """The space in a form that JSON takes, and that `space_from` reads."""
        return {"kind": type(self).__name__, **vars(self)}


class _Distinct(DiscreteSpace):
    """A space whose points hold no value twice."""

    has_distinct_values = True

    @property
    def values(self) -> range:
        return range(self.n)

    def samples(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return np.array([rng.choice(self.n, self.size, replace=False) for _ in range(count)])

    def contains(self, points: np.ndarray) -> np.ndarray:
        return super().contains(points) & np.diff(np.sort(points)).all(-1)


@dataclass(frozen=True)
class Permutation(_Distinct):
    """The search space of all orders of 0 to `n - 1`, such as tours, schedules and assignments.

    Examples
    --------
    >>> minimize(lambda order: order @ np.arange(4), Permutation(4)).x
    array([3, 2, 1, 0])
    """

    wording = "each of 0 to {last} once"

    @property
    def log_count(self) -> float:
        return math.lgamma(self.n + 1)

    def canonical(self, point: np.ndarray) -> np.ndarray:
        """The same for a tour from any start, in either direction."""
        rest = np.roll(point, -point.argmin())[1:]
        return rest[::-1] if rest.size and rest[0] > rest[-1] else rest


@dataclass(frozen=True)
class Subset(_Distinct):
    """The search space of all choices of `k` different indices below `n`, in any order.

    Examples
    --------
    >>> weights = np.array([4, 1, 5, 2, 9])
    >>> np.sort(minimize(lambda chosen: weights[chosen].sum(), Subset(5, 2)).x)
    array([1, 3])
    """

    k: int
    wording = "{k} different whole numbers from 0 to {last}"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.k > self.n:
            raise ValueError(f"{self} is empty: Subset(n, k) chooses k of n, so k is at most n")

    @property
    def size(self) -> int:
        return self.k

    @property
    def log_count(self) -> float:
        # The function may tell the orders of one choice apart.
        return math.lgamma(self.n + 1) - math.lgamma(self.n - self.k + 1)

    def canonical(self, point: np.ndarray) -> np.ndarray:
        return np.sort(point)


class _Independent(DiscreteSpace):
    """A space whose variables each take any of the values."""

    def canonical(self, point: np.ndarray) -> np.ndarray:
        """The same however the values are renamed: each becomes the place where it first occurs."""
        _, firsts, numbers = np.unique(point, return_index=True, return_inverse=True)
        return firsts[numbers]


@dataclass(frozen=True)
class Binary(_Independent):
    """The search space of `n` variables that are each 0 or 1.

    Examples
    --------
    >>> minimize(lambda x: abs(x @ [3, 5, 7, 11] - 14), Binary(4)).x
    array([1, 0, 0, 1])
    """

    wording = "only 0 and 1"

    @property
    def values(self) -> range:
        return range(2)


@dataclass(frozen=True)
class Spins(_Independent):
    """The search space of `n` variables that are each -1 or 1.

    Examples
    --------
    >>> minimize(lambda s: s[:-1] @ s[1:] - s[0], Spins(4)).x
    array([ 1, -1,  1, -1])
    """

    wording = "only -1 and 1"

    @property
    def values(self) -> range:
        return range(-1, 2, 2)


@dataclass(frozen=True)
class Labels(_Independent):
    """The search space of `n` variables that each take one of the labels 0 to `k - 1`.

    Examples
    --------
    >>> cost = np.array([[3, 1, 2], [0, 4, 4]])
    >>> minimize(lambda labels: cost[[0, 1], labels].sum(), Labels(2, 3)).x
    array([1, 0])
    """

    k: int
    wording = "only whole numbers from 0 to {last}"

    @property
    def values(self) -> range:
        return range(self.k)


_KINDS = {kind.__name__: kind for kind in (Permutation, Subset, Binary, Spins, Labels)}


def space_from(settings: Mapping[str, Any]) -> DiscreteSpace | None:
    """The discrete space in the settings of a result, if it has one."""
    if (described := settings.get("space")) is None:
        return None
    return _KINDS[described["kind"]](**{k: v for k, v in described.items() if k != "kind"})


def as_points(points: np.ndarray, space: DiscreteSpace | None) -> np.ndarray:
    """Points as the user gets them: integers in a discrete space, unless some are missing."""
    if space is None or np.isnan(points).any():
        return points
    return points.astype(np.int64, copy=False)


@dataclass(frozen=True)
class DiscreteBox(Box):
    """The box around a discrete space, whose points it draws and compares as that space does."""

    space: DiscreteSpace

    @cached_property
    def origin(self) -> np.ndarray:
        return np.broadcast_to(self.samples(1), self.low.shape)

    def samples(self, count: int, cell: int = 0) -> np.ndarray:
        return self.space.samples(np.random.default_rng(0), count).astype(np.float64)

    def places(self, points: np.ndarray, cells: Any) -> np.ndarray:
        return points

    def on_bound(self, points: np.ndarray, cells: np.ndarray, real: np.dtype) -> np.ndarray:
        return np.zeros(points.shape, bool)

    def require_points(self, name: str, points: np.ndarray) -> None:
        """Raise an error that says what a point must be, unless all belong to the space."""
        if not (are_valid := self.space.contains(points)).all():
            wording = self.space.wording.format(last=self.space.values[-1], **vars(self.space))
            first = [
                int(value) if value.is_integer() else value
                for value in points[~are_valid][0].tolist()
            ]
            checks.refuse(name, first, f"a point of {self.space}, which holds {wording}")
