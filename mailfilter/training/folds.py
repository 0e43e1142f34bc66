"""Split examples for cross-validation so that the held-out part is as new as tomorrow's mail.

Each fold is one stretch of time, and near-duplicates all go where the first of them went.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mailfilter.message.hashing import PAIR, Features, kinds

_BANDS, _BAND_SIZE = 8, 3
_SKETCH_POINTS = np.linspace(0, 2**32, _BANDS * _BAND_SIZE, endpoint=False).astype(np.uint32)


def fold_count(examples: int) -> int:
    """Many examples calibrate well with few folds, and a correction should be live in seconds."""
    return 5 if examples <= 5000 else 2


def assign_folds(
    features: Sequence[Features], is_spam: NDArray[np.bool_], times: NDArray[np.float64]
) -> NDArray[np.intp]:
    count = fold_count(len(features))
    folds = np.zeros(len(features), np.intp)
    for label in (False, True):
        rows = np.flatnonzero(is_spam == label)
        rows = rows[np.argsort(times[rows], kind="stable")]
        leaders = _leaders([features[row] for row in rows.tolist()])
        # Each group counts once, at the time of its first member.
        ranks = np.unique(leaders, return_inverse=True)[1]
        if ranks.max() < count:  # nearly all alike: better to leak than to have nothing to hold out
            ranks = np.arange(len(rows))
        folds[rows] = ranks * count // (ranks.max() + 1)
    return folds


def _leaders(messages: list[Features]) -> list[int]:
    """For each message, the first that shares about half of its word pairs (MinHash), or itself."""
    seen: dict[bytes, tuple[int, Features]] = {}
    leaders = []
    for number, features in enumerate(messages):
        pairs = features[kinds(features) == PAIR]
        sketch = (
            pairs.take(pairs.searchsorted(_SKETCH_POINTS), mode="wrap")
            if len(pairs)
            else _SKETCH_POINTS
        )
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
