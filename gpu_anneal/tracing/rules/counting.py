"""The rule for `np.bincount`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpu_anneal.graph.node import apply, table
from gpu_anneal.graph.operations import Op
from gpu_anneal.graph.shapes import full, scatter
from gpu_anneal.tracing.ranges import Interval
from gpu_anneal.tracing.recording import current, refuse
from gpu_anneal.tracing.values.conversion import is_symbolic
from gpu_anneal.tracing.values.narrow_types import range_of
from gpu_anneal.tracing.values.selection import Selection
from gpu_anneal.tracing.values.stand_in import FLOAT, INT, rule, wrap

from .arrays import as_ndarray, in_double
from .ufuncs import select

# Up to this many bins, a masked sum for each beats adding at positions that differ between chains.
_MOST_MASKED_BINS = 16
_MOST_BINS = 2**16


@rule(np.bincount)
def _bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    if not is_symbolic(x):
        shape, terms = np.bincount(x, minlength=minlength).shape, _terms(weights, np.shape(x))
        return wrap(scatter(shape, [(table(np.asarray(x, int)), terms.node)]))
    if isinstance(x, Selection):
        return _count_selected(x, weights, minlength)
    bins = as_ndarray(x)
    return _count(bins, _terms(weights, bins.shape), minlength, weights is None)


def _count_selected(x: Selection, weights: Any, minlength: int) -> Any:
    """`np.bincount(bins[mask], weights[mask])`. What is masked out adds 0 to the first bin."""
    is_alike = isinstance(weights, Selection) and weights.mask is x.mask
    if x.row_rank or not minlength or not (weights is None or is_alike):
        refuse("np.bincount of an array whose length depends on the variables", "give minlength")
    mask, terms = wrap(x.mask), 1.0 if weights is None else weights.whole
    bins, terms = (select(mask, each, 0).ravel() for each in (x.whole, terms))
    return _count(bins, in_double(terms), minlength, weights is None)


def _terms(weights: Any, shape: tuple[int, ...]) -> Any:
    """What each element adds to its bin."""
    terms = wrap(full(shape, 1.0)) if weights is None else in_double(weights)
    if terms.shape != shape or len(shape) != 1:
        raise ValueError("np.bincount needs a vector, and as many weights")
    return terms


def _count(bins: Any, terms: Any, minlength: int, counts: bool) -> Any:
    """The totals in bins that depend on the variables. So may their number, beyond `minlength`."""
    if bins.dtype.kind not in "bi":
        raise TypeError("np.bincount needs integers")
    highest = range_of(bins.node).high
    if highest >= max(minlength, _MOST_BINS):
        refuse("np.bincount with no limit on the bins", "limit them with np.clip")
    length = max(minlength, math.floor(max(highest, 0)) + 1)
    inside = (bins >= 0) & (bins < length)
    current().raises((ValueError,), (~inside).any().truth)
    if length <= _MOST_MASKED_BINS:
        node = select(bins == np.arange(length)[:, None], terms, 0.0).sum(-1).node
    else:
        positions = apply(Op.REAL_TO_INT, select(inside, bins, 0).node)
        node = scatter((length,), [(positions, terms.node)])
    if counts and (ranges := current().context.ranges) is not None:
        ranges.declare(node, Interval(0, bins.size))
    totals = wrap(node, dtype=INT if counts else FLOAT)
    if length == minlength:
        return totals
    return Selection(totals, (np.arange(length) <= np.maximum(bins.max(), minlength - 1)).truth)
