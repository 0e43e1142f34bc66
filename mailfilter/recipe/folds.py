"""Split examples for cross-validation so that the held-out part is as new as tomorrow's mail."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from mailfilter.message.hashing import PAIR, Features, kinds
from mailfilter.recipe.messages import Messages, Positions

# Many examples calibrate well with few folds, and a correction should be live in seconds.
_FOLDS, _FOLDS_OF_MANY, _MANY = 5, 2, 5000
# MinHash: two messages are compared only if a whole band of their sketches agrees. More bands
# find more of the near-duplicates; longer ones make fewer comparisons.
_BANDS, _BAND_SIZE = 8, 3
_SKETCH_POINTS = np.linspace(0, 2**32, _BANDS * _BAND_SIZE, endpoint=False).astype(np.uint32)


class TimeFolds(BaseEstimator):  # type: ignore[misc]
    """A splitter. Each fold is one stretch of time of each label, and near-duplicates all go
    where the first of them went. Without `n_splits`, the number of messages decides.
    """

    def __init__(self, n_splits: int | None = None) -> None:
        self.n_splits = n_splits

    def get_n_splits(self, X: Any = (), y: Any = None, groups: Any = None) -> int:
        return self.n_splits or (_FOLDS if len(X) <= _MANY else _FOLDS_OF_MANY)

    def split(self, X: Any, y: Any, groups: Any = None) -> Iterator[tuple[Positions, Positions]]:
        messages, labels = Messages.of(X), np.asarray(y)
        features = messages.features_at(np.arange(len(messages)))
        count = self.get_n_splits(messages)
        folds = np.zeros(len(messages), np.intp)
        for label in np.unique(labels):
            by_time = np.flatnonzero(labels == label)
            by_time = by_time[np.argsort(messages.times[by_time], kind="stable")]
            folds[by_time] = _stretches([features[at] for at in by_time.tolist()], count)
        for fold in range(count):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)


def _stretches(by_time: Sequence[Features], count: int) -> NDArray[np.intp]:
    # Each group of near-duplicates counts once, at the time of its first member.
    ranks = np.unique(_leaders(by_time), return_inverse=True)[1]
    if ranks.max() < count:  # nearly all alike: better to leak than to have nothing to hold out
        ranks = np.arange(len(by_time))
    folds: NDArray[np.intp] = ranks * count // (ranks.max() + 1)
    return folds


def _leaders(messages: Sequence[Features]) -> list[int]:
    """For each message, the first that shares about half of its word pairs, or itself."""
    seen: dict[bytes, tuple[int, Features]] = {}
    leaders = []
    for number, features in enumerate(messages):
        sketch = _sketch(features)
        bands = [band.tobytes() for band in sketch.reshape(_BANDS, _BAND_SIZE)]
        candidates = (seen[band] for band in bands if band in seen)
        alike = (
            first
            for first, other in candidates
            if 2 * np.count_nonzero(sketch == other) >= len(sketch)
        )
        leaders.append(next(alike, number))
        if leaders[-1] == number:
            for band in bands:
                seen.setdefault(band, (number, sketch))
    return leaders


def _sketch(features: Features) -> Features:
    """The first word pair after each of some fixed points; alike messages share most of them."""
    pairs = features[kinds(features) == PAIR]
    if not len(pairs):
        return _SKETCH_POINTS
    sketch: Features = pairs.take(pairs.searchsorted(_SKETCH_POINTS), mode="wrap")
    return sketch
