"""The scoring formula, and the scorer that serves it from a version's plain arrays.

margin   = sum over the known features of strength * weight, times the message's scale
log odds = margin + intercept, kept under the ceiling that doubt sets
"""

from mmap import mmap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mailfilter.message.hashing import Features, only_text, strengths
from mailfilter.model import doubt
from mailfilter.model.census import Census, Numbers, count_kinds, unit_scale
from mailfilter.model.score import Score
from mailfilter.model.version import Calibration, Version
from mailfilter.model.vocabulary import Vocabulary


class Terms(NamedTuple):
    """One message as a vocabulary sees it."""

    known: Features
    columns: NDArray[np.uint32]  # of the known features
    census: Census  # of all its features


def terms_of(features: Features, vocabulary: Vocabulary, text_only: bool) -> Terms:
    if text_only:
        features = only_text(features)
    columns, is_known = vocabulary.find(features)
    return Terms(features[is_known], columns[is_known], count_kinds(features))


def log_odds_and_doubt(
    margin: Numbers, census: Census, known: Census, calibration: Calibration
) -> tuple[Numbers, Numbers]:
    """For one message, or for arrays with a row for each."""
    amount = np.maximum.reduce(list(doubt.by_cause(census, known, calibration).values()))
    return doubt.under_ceiling(margin + calibration.intercept, amount), amount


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

    def terms(self, features: Features) -> Terms:
        return terms_of(features, self.vocabulary, self.version.calibration.text_only)

    def shares(self, terms: Terms) -> NDArray[np.float64]:
        """What each known feature adds to the margin."""
        shares: NDArray[np.float64] = strengths(terms.known) * self.weights.take(terms.columns)
        shares *= unit_scale(terms.census)
        return shares

    def score(self, features: Features) -> Score:
        terms = self.terms(features)
        log_odds, amount = log_odds_and_doubt(
            self.shares(terms).sum(),
            terms.census,
            count_kinds(terms.known),
            self.version.calibration,
        )
        return Score(float(log_odds), doubt.most_allowed(amount))
