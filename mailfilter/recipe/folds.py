"""Split examples for cross-validation so that what is held out is new to the rest.

Folds are not stretches of time: one stretch may hold all mail of one kind, and holding that out
whole would flatten the calibration for every kind.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from mailfilter.message.hashing import PAIR, Features, kinds
from mailfilter.recipe.messages import Messages, Positions

# Many examples calibrate well with few folds, and a correction should be live in seconds.
_FOLDS, _FOLDS_OF_MANY, _MANY = 5, 2, 5000
_DRAWN_BY_LOT = 50  # groups of near-duplicates, at least
# MinHash: two messages are compared only if a whole band of their sketches agrees. More bands
# find more of the near-duplicates; longer ones make fewer comparisons.
_BANDS, _BAND_SIZE = 8, 3
_BAND_MIX = np.array([0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93, 0xA0761D6478BD642F], np.uint64)
_SKETCH_POINTS = np.linspace(0, 2**32, _BANDS * _BAND_SIZE, endpoint=False).astype(np.uint32)


class Folds(BaseEstimator):  # type: ignore[misc]
    """A splitter. Each message goes to a fold by its identity, and near-duplicates all go where
    the first of them went. Without `n_splits`, the number of messages decides.
    """

    def __init__(self, n_splits: int | None = None) -> None:
        self.n_splits = n_splits

    def get_n_splits(self, X: Any = (), y: Any = None, groups: Any = None) -> int:
        return self.n_splits or (_FOLDS if len(X) <= _MANY else _FOLDS_OF_MANY)

    def split(self, X: Any, y: Any, groups: Any = None) -> Iterator[tuple[Positions, Positions]]:
        messages, labels = Messages.of(X), np.asarray(y)
        sketches = _sketches(chain.from_iterable(messages.features_in_portions()))
        lots = np.array([int.from_bytes(name[:4]) for name in messages.identities])
        count = self.get_n_splits(messages)
        folds = np.zeros(len(messages), np.intp)
        for label in np.unique(labels):
            own = np.flatnonzero(labels == label)
            own = own[np.argsort(lots[own], kind="stable")]
            folds[own] = _deal(sketches[own], lots[own], count)
        for fold in range(count):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)


def _deal(sketches: Features, lots: Positions, count: int) -> NDArray[np.intp]:
    firsts = _leaders(sketches)
    groups, ranks = np.unique(firsts, return_inverse=True)
    if len(groups) < count:  # nearly all alike: better to leak than to have nothing to hold out
        return np.arange(len(sketches)) % count
    # By lot, one more example moves no other; but a few would not fill the folds evenly.
    folds: NDArray[np.intp] = (lots[firsts] if len(groups) >= _DRAWN_BY_LOT else ranks) % count
    return folds


def leaders(messages: Iterable[Features]) -> list[int]:
    """For each message, the first that shares about half of its word pairs, or itself."""
    return _leaders(_sketches(messages))


def _leaders(sketches: Features) -> list[int]:
    digests = sketches.reshape(-1, _BAND_SIZE) @ _BAND_MIX
    distinct = np.unique(digests)
    first_with_band = np.full(len(distinct), -1, np.int32)
    firsts = []
    for number, bands in enumerate(distinct.searchsorted(digests).reshape(-1, _BANDS)):
        sketch, candidates = sketches[number], first_with_band[bands]
        alike = (
            first
            for first in candidates.tolist()
            if first >= 0 and 2 * np.count_nonzero(sketch == sketches[first]) >= len(sketch)
        )
        firsts.append(next(alike, number))
        if firsts[-1] == number:
            first_with_band[bands[candidates < 0]] = number
    return firsts


def _sketches(messages: Iterable[Features]) -> Features:
    return np.fromiter(map(_sketch, messages), (np.uint32, len(_SKETCH_POINTS)))


def _sketch(features: Features) -> Features:
    """The first word pair after each of some fixed points; alike messages share most of them."""
    pairs = features[kinds(features) == PAIR]
    if not len(pairs):
        return _SKETCH_POINTS
    sketch: Features = pairs.take(pairs.searchsorted(_SKETCH_POINTS), mode="wrap")
    return sketch
