"""The features that a model knows, and a fast way from a feature to its column."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mailfilter.message.hashing import Features

END = np.uint32(2**32 - 1)  # closes the list, so that a search always lands on a column


@dataclass(frozen=True)
class Vocabulary:
    features: Features  # sorted, and END last
    index: NDArray[np.uint32]  # for each run of leading bits, the first column at or after it

    @classmethod
    def of(cls, features: Features) -> "Vocabulary":
        features = np.append(features[features != END], END)
        bits = len(features).bit_length() + 1
        lowest = np.arange(2**bits, dtype=np.uint32) << np.uint32(32 - bits)
        return cls(features, features.searchsorted(lowest).astype(np.uint32))

    def __reduce__(self) -> tuple[object, tuple[Features]]:
        """The index follows from the features, and is twice their size."""
        return Vocabulary.of, (self.features,)

    def __len__(self) -> int:
        return len(self.features)

    def find(self, features: Features) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """Return a column for each feature, and whether the feature is really the one there."""
        leading = features >> (33 - len(self.index).bit_length())
        columns = self.index.take(leading).astype(np.intp)  # or each `take` would convert them
        columns += self.features.take(columns) < features
        there = self.features.take(columns)
        (crowded,) = (there < features).nonzero()
        if len(crowded):
            columns[crowded] = self.features.searchsorted(features.take(crowded))
            there[crowded] = self.features.take(columns[crowded])
        return columns, (there == features) & (features != END)
