"""Find the features that most messages have, in memory that hardly grows with their number.

Each portion of messages is counted by itself. The counts are then added up one range of features
at a time. A feature and its count are the two halves of one number, so one sort serves both.
"""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from mailfilter.message.hashing import Features
from mailfilter.recipe.messages import Shelf, Shelved

Counted = NDArray[np.uint64]

_RANGES = 64  # hashes are spread evenly, so each has an equal share
_EDGES = np.arange(_RANGES, dtype=np.uint64) << np.uint64(58)
_HALF, _COUNT = np.uint64(32), np.uint64(2**32 - 1)


def most_frequent(portions: Iterable[list[Features]], limit: int, shelf: Shelf) -> Features:
    """Sorted. Of equally frequent ones, the lowest are taken."""
    by_range: list[list[Shelved]] = [[] for _ in _EDGES]
    for portion in portions:
        features, counts = np.unique(np.concatenate(portion), return_counts=True)
        counted = features.astype(np.uint64) << _HALF | counts.astype(np.uint64)
        cuts = pairwise([*counted.searchsorted(_EDGES), len(counted)])
        for parts, (start, end) in zip(by_range, cuts, strict=True):
            parts.append(shelf(counted[start:end].copy()))
    totals = [shelf(_added_up(parts)) for parts in by_range]
    least, of_least = _border(totals, limit)
    kept = []
    for total in totals:
        counted = total()
        is_kept = counted & _COUNT > least
        ties = np.flatnonzero(counted & _COUNT == least)[:of_least]
        is_kept[ties], of_least = True, of_least - len(ties)
        kept.append((counted[is_kept] >> _HALF).astype(np.uint32))
    return np.concatenate(kept)


def _added_up(parts: list[Shelved]) -> Counted:
    counted: Counted = np.concatenate([part().copy() for part in parts])
    if not len(counted):
        return counted
    counted.sort()
    features = counted >> _HALF
    firsts = np.flatnonzero(np.append(True, features[1:] != features[:-1]))
    total: Counted = np.add.reduceat(counted & _COUNT, firsts)
    total |= features[firsts] << _HALF
    return total


def _border(totals: list[Shelved], limit: int) -> tuple[int, int]:
    """The count at which the limit is reached, and how many features with just that count fit."""
    highest = max(int((total() & _COUNT).max(initial=0)) for total in totals)
    having = np.zeros(highest + 1, np.intp)
    for total in totals:
        having += np.bincount((total() & _COUNT).astype(np.intp), minlength=highest + 1)
    above = having[::-1].cumsum()[::-1] - having
    least = int(np.argmax(above <= limit))
    return least, limit - int(above[least])
