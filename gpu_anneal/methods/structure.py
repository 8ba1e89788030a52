"""The structure of a traced objective, from which a method learns what a move changes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from gpu_anneal.graph.node import Node
from gpu_anneal.graph.sums import Sums, as_sums
from gpu_anneal.problem.discrete import DiscreteSpace, Permutation

from .forms import Distances, PairSum, Quadratic, as_distances, as_pair_sum, as_quadratic

# Each form of term is a loop of its own in a kernel.
_MOST_FORMS = 12


@dataclass(frozen=True, eq=False)
class Structure:
    """The graphs over `point` of the value to minimise and of any constraints, as `roots`.

    Each form is worked out when first asked for, and is `None` if the graphs do not have it.
    """

    point: Node
    roots: tuple[Node, ...]
    space: DiscreteSpace | None

    @cached_property
    def multiplied_out(self) -> Sums | None:
        return as_sums(self.roots, self.point, multiplies_sums=True)

    @cached_property
    def sums(self) -> Sums | None:
        """The sums that follow a change of one variable with the least work."""
        tried = as_sums(self.roots, self.point, False), self.multiplied_out if self.space else None
        found = (sums for sums in tried if sums and 0 < len(sums.terms) <= _MOST_FORMS)
        return min(found, key=lambda sums: sums.work_per_change(self.point.size), default=None)

    @property
    def _of_pairs(self) -> Sums | None:
        """The objective as one sum of terms in one or two variables."""
        sums = self.multiplied_out if len(self.roots) == 1 else None
        is_of_pairs = sums and sums.is_one_sum and all(len(t.slots) <= 2 for t in sums.terms)
        return sums if is_of_pairs else None

    @cached_property
    def quadratic(self) -> Quadratic | None:
        if self.space is None or self.space.has_distinct_values or len(self.space.values) != 2:
            return None
        return self._of_pairs and as_quadratic(self._of_pairs, self.point.size, self.space.values)

    @cached_property
    def pair_sum(self) -> PairSum | None:
        if not isinstance(self.space, Permutation):
            return None
        return self._of_pairs and as_pair_sum(self._of_pairs, self.point.size)

    @cached_property
    def distances(self) -> Distances | None:
        return self.pair_sum and as_distances(self.pair_sum)
