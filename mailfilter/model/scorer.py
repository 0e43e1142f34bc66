"""The scoring formula, and the scorer that serves it from a version's plain arrays.

margin   = sum over the known features of strength * weight, times the message's scale
likeness = the same sum with the second opinion's weights, plus its intercept
log odds = margin + intercept, kept under the ceiling that doubt sets, unless a correction speaks
"""

from mmap import mmap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mailfilter.message.hashing import FACT, STRONG, Features, kinds, only_text, strengths
from mailfilter.model import doubt
from mailfilter.model.census import Census, Numbers, count_kinds, unit_scale
from mailfilter.model.corrections import RECORD, Corrections
from mailfilter.model.score import Score
from mailfilter.model.version import Calibration, Version
from mailfilter.model.vocabulary import Vocabulary

WEIGHTS_OF_FEATURE = 3


class Terms(NamedTuple):
    """One message as a vocabulary sees it."""

    found: Features  # those in the vocabulary
    columns: NDArray[np.intp]  # theirs
    census: Census  # of all its features


class Weighing(NamedTuple):
    """What the weights say of one message, or arrays with a row for each of many."""

    margin: Numbers
    likeness: Numbers  # without its intercept
    owed: Numbers  # what lone corrections add to the margin
    census: Census
    known: Census  # of the features that have a weight

    def doubts(self, calibration: Calibration) -> dict[str, Numbers]:
        likeness = self.likeness + calibration.likeness
        causes = doubt.by_cause(likeness, self.census, self.known, calibration)
        unaided = self.margin - self.owed + calibration.intercept
        return causes | {"one correction alone": doubt.for_correction(unaided, self.owed)}

    def log_odds_and_doubt(self, calibration: Calibration) -> tuple[Numbers, Numbers]:
        amount = np.maximum.reduce(list(self.doubts(calibration).values()))
        return doubt.under_ceiling(self.margin + calibration.intercept, amount), amount


def terms_of(features: Features, vocabulary: Vocabulary, text_only: bool) -> Terms:
    if text_only:
        features = only_text(features)
    columns, is_found = vocabulary.find(features)
    (found,) = is_found.nonzero()
    return Terms(features.take(found), columns.take(found), count_kinds(features))


def pack(vocabulary: Vocabulary, weights: NDArray[np.float32]) -> bytes:
    """The content of weights.bin, little-endian and end to end: the features, three weights for
    each (in the order of Weighing), and the index.
    """
    arrays = (
        vocabulary.features.astype("<u4"),
        weights.astype("<f4"),
        vocabulary.index.astype("<u4"),
    )
    return b"".join(array.tobytes() for array in arrays)


class Scorer:
    def __init__(self, version: Version, packed: bytes | mmap) -> None:
        """`packed` is weights.bin and then corrections.bin. Nothing is copied, so workers that map
        one file share one model.
        """
        size, width = version.features, 1 if version.format == 1 else WEIGHTS_OF_FEATURE
        self.version = version
        self._weights = np.frombuffer(packed, "<f4", size * width, 4 * size).reshape(size, width)
        end = len(packed) - version.corrections * RECORD.itemsize
        self._corrections = Corrections(np.frombuffer(packed, RECORD, version.corrections, end))
        index = np.frombuffer(packed, "<u4", end // 4)[size * (1 + width) :]
        self._vocabulary = Vocabulary(np.frombuffer(packed, "<u4", size), index)

    def terms(self, features: Features) -> Terms:
        text_only = self.version.calibration.text_only
        if self.version.format > 1 or text_only:
            return terms_of(features, self._vocabulary, text_only)
        is_fact = kinds(features) == FACT  # in format 1 they were of the kind STRONG
        columns, is_found = self._vocabulary.find(features - is_fact * np.uint32(FACT - STRONG))
        return Terms(features[is_found], columns[is_found], count_kinds(features))

    def shares(self, terms: Terms) -> NDArray[np.float64]:
        """What each feature in the vocabulary adds to the margin."""
        shares: NDArray[np.float64] = strengths(terms.found) * self._for_margin(terms)
        shares *= unit_scale(terms.census)
        return shares

    def _for_margin(self, terms: Terms) -> NDArray[np.float32]:
        """The first weight of each term; indexing by row and column would be slower."""
        return self._weights.take(terms.columns * self._weights.shape[1])

    def weigh(self, terms: Terms) -> Weighing:
        weights = self._weights.take(terms.columns, axis=0)
        sums = (strengths(terms.found).dot(weights) * unit_scale(terms.census)).tolist()
        margin, likeness, owed = (*sums, 0.0, 0.0)[:WEIGHTS_OF_FEATURE]  # format 1 has only one
        known = count_kinds(terms.found.compress(weights[:, 0] != 0))
        return Weighing(margin, likeness, owed, terms.census, known)

    def uncorrected(self, weighing: Weighing) -> Score:
        log_odds, amount = weighing.log_odds_and_doubt(self.version.calibration)
        return Score(float(log_odds), doubt.most_allowed(amount))

    def score(self, features: Features) -> Score:
        terms = self.terms(features)
        margin = strengths(terms.found).dot(self._for_margin(terms)) * unit_scale(terms.census)
        score = Score(float(margin) + self.version.calibration.intercept)
        if score.log_odds > 0:  # doubt only holds back spam, and every threshold is above 0.5
            score = self.uncorrected(self.weigh(terms))
        return self._corrections.apply(score, features)
