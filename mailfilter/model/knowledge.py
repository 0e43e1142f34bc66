"""What the product knows of mail when it ships: how common each feature is in ham and in spam."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mailfilter.message.hashing import FACT, WORD, Features, keep_one_sided, kinds, strengths
from mailfilter.model.vocabulary import Vocabulary

Shares = NDArray[np.float32]  # a row for ham and a row for spam; each adds up to 1

# Wording differs from one kind of good mail to the next, whereas how a message is made and sent
# carries over. So where the kind is not known, facts count this many times.
_WEIGHT_OF_FACTS = 4
_SMOOTHING = 2.5e-8  # as a share; more lets everyday words outvote the telling ones


@dataclass(frozen=True, eq=False, repr=False)
class Knowledge:
    features: Features  # sorted
    shares: Shares

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        """From knowledge.bin: the features, their shares of ham, and those of spam."""
        size = len(packed) // 12
        shares = np.frombuffer(packed, "<f4", offset=4 * size).reshape(2, size)
        return cls(np.frombuffer(packed, "<u4", size), shares)

    def pack(self) -> bytes:
        return self.features.astype("<u4").tobytes() + self.shares.astype("<f4").tobytes()

    def only_text(self) -> "Knowledge":
        is_text = kinds(self.features) <= WORD
        shares = self.shares[:, is_text]
        return Knowledge(self.features[is_text], shares / shares.sum(axis=1, keepdims=True))

    def shares_in(self, vocabulary: Vocabulary) -> Shares:
        columns, is_known = vocabulary.find(self.features)
        shares = np.zeros((2, len(vocabulary)), np.float32)
        shares[:, columns[is_known]] = self.shares[:, is_known]
        return shares


NOTHING = Knowledge(np.zeros(0, np.uint32), np.zeros((2, 0), np.float32))


def weights_across_kinds(
    features: Features, shares: Shares, smoothing: float = _SMOOTHING
) -> NDArray[np.float32]:
    """Naive Bayes's log ratios, for mail that may be of another kind than what was counted."""
    ham, spam = shares + (smoothing * strengths(features)).astype(np.float32)
    weights: NDArray[np.float32] = np.log(spam / ham)
    weights[kinds(features) == FACT] *= _WEIGHT_OF_FACTS
    keep_one_sided(features, weights)
    return weights
