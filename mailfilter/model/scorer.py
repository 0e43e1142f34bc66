"""Score from a version's plain arrays. A test holds this equal to the scikit-learn pipeline."""

import math
from mmap import mmap

import numpy as np
from numpy.typing import NDArray

from mailfilter.message.hashing import Features, strengths
from mailfilter.model.doubt import considered, count_kinds, doubt, limited, most_allowed, row_scale
from mailfilter.model.score import Score
from mailfilter.model.version import Version
from mailfilter.model.vocabulary import Vocabulary


def sigmoid(log_odds: float) -> float:
    return math.exp(min(log_odds, 0)) / (1 + math.exp(-abs(log_odds)))


def pack(vocabulary: Vocabulary, weights: NDArray[np.float32]) -> bytes:
    """The content of weights.bin: features, weights and index, little-endian, end to end."""
    arrays = (
        vocabulary.features.astype("<u4"),
        weights.astype("<f4"),
        vocabulary.index.astype("<u4"),
    )
    return b"".join(array.tobytes() for array in arrays)


class Scorer:
    def __init__(self, version: Version, packed: bytes | mmap) -> None:
        """Nothing is copied, so workers that map one file share one model."""
        size = version.features
        self.version = version
        self.weights = np.frombuffer(packed, "<f4", size, 4 * size)
        self.vocabulary = Vocabulary(
            np.frombuffer(packed, "<u4", size), np.frombuffer(packed, "<u4", -1, 8 * size)
        )

    def log_odds(self, features: Features) -> float:
        return self.score(features).log_odds

    def score(self, features: Features) -> Score:
        features = considered(features, self.version.calibration)
        columns, is_known = self.vocabulary.find(features)
        known = features[is_known]
        census, calibration = count_kinds(features), self.version.calibration
        total = (strengths(known) * self.weights.take(columns[is_known])).sum()
        plain = total * row_scale(census) + calibration.intercept
        unsureness = float(doubt(census, count_kinds(known), calibration))
        return Score(float(limited(plain, unsureness)), most_allowed(unsureness))
