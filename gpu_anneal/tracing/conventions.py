"""What LAPACK decides by convention: the signs and phases of eigenvectors, and their directions
where eigenvalues are equal. A graph decides otherwise, so its value must not depend on them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gpu_anneal.graph.node import Node, constant, in_order, substitute, symbol

from .errors import Untraceable

# Each value of this symbol makes all those decisions anew. A finished graph has 0 in its place.
SALT = symbol()
_TRIED_SALTS = (1.0, 2.0, 3.0)
_TOLERANCE = 1e-6


def with_salt(value: Node, salt: float = 0.0) -> Node:
    return substitute([value], {SALT: constant(salt)})[0] if SALT in in_order([value]) else value


def require_no_convention(value: Node, sample: Callable[[list[Node]], list[np.ndarray]]) -> None:
    """Raise `Untraceable` if the salt changes `value` at the points that `sample` takes."""
    if (plain := with_salt(value)) is value:
        return
    found = sample([plain, *(with_salt(value, salt) for salt in _TRIED_SALTS)])
    first, *others = (np.nan_to_num(each.reshape(value.size, -1)) for each in found)
    if any((abs(other - first) > _TOLERANCE * abs(first).max(0)).any() for other in others):
        raise Untraceable(
            "a value that depends on the sign or phase of an eigenvector, or on which ones are "
            "chosen for equal eigenvalues",
            "fix each sign, as by `v * np.sign(v[0])`",
        )
