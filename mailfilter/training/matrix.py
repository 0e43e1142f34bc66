"""Examples as a sparse matrix, in blocks that cost four bytes a feature.

A cell's value is its row's scale times its column's strength, so only positions are stored.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from mailfilter.message.hashing import Features, strengths
from mailfilter.model.doubt import count_kinds, row_scale
from mailfilter.model.vocabulary import Vocabulary
from mailfilter.training.dataset import Reader
from mailfilter.training.folds import assign_folds

VOCABULARY_LIMIT = 2**20 - 2  # the most frequent features are kept
_BLOCK_ROWS = 500
_SORTED_AT_ONCE = 20_000_000

Vector = NDArray[np.float32]


@dataclass(frozen=True)
class Block:
    """Examples of one label and one fold."""

    is_spam: bool
    fold: int
    rows: NDArray[np.intp]  # their positions among all examples
    present: csr_array  # all ones
    scale: Vector
    census: NDArray[np.intp]  # how many features of each kind, known or not


@dataclass(frozen=True)
class Matrix:
    vocabulary: Vocabulary
    strength: Vector
    blocks: list[Block]
    size: int


def build_matrix(
    read: Reader, is_spam: NDArray[np.bool_], times: NDArray[np.float64], limit: int
) -> Matrix:
    """Reads the features twice, so that they and the matrix are never in memory together."""
    features = read(np.arange(len(is_spam)))
    folds, lengths = (
        assign_folds(features, is_spam, times),
        np.array([len(row) for row in features]),
    )
    vocabulary = Vocabulary.of(_most_frequent(features, limit))
    del features
    groups = []
    for fold in np.unique(folds):
        for label in (False, True):
            rows = np.flatnonzero((folds == fold) & (is_spam == label))
            groups += [
                rows[start : start + _BLOCK_ROWS] for start in range(0, len(rows), _BLOCK_ROWS)
            ]
    ones = np.ones(max(lengths[rows].sum() for rows in groups), np.float32)
    blocks = []
    for rows in groups:
        columns, census = [], []
        for message in read(rows):
            found, known = vocabulary.find(message)
            columns.append(found[known])
            census.append(count_kinds(message))
        present = csr_array((len(rows), len(vocabulary)), dtype=np.float32)
        # Set directly: the constructor would copy the ones for each block.
        present.indptr = np.cumsum([0, *map(len, columns)], dtype=np.int32)
        present.indices = np.concatenate(columns).view(np.int32)
        present.data = ones[: len(present.indices)]
        label, fold = bool(is_spam[rows[0]]), int(folds[rows[0]])
        counts = np.array(census)
        blocks.append(
            Block(label, fold, rows, present, row_scale(counts).astype(np.float32), counts)
        )
    return Matrix(
        vocabulary, strengths(vocabulary.features).astype(np.float32), blocks, len(is_spam)
    )


def _most_frequent(features: Sequence[Features], limit: int) -> Features:
    slices = 1 + sum(map(len, features)) // _SORTED_AT_ONCE
    edges = np.linspace(0, 2**32 - 1, slices + 1).astype(np.uint32)
    cuts = np.array([message.searchsorted(edges) for message in features])
    kept = []
    for number in range(slices):  # hashes are spread evenly, so each slice gets an equal share
        bounds = cuts[:, number : number + 2].tolist()
        found = np.concatenate(
            [message[low:high] for message, (low, high) in zip(features, bounds, strict=True)]
        )
        values, counts = np.unique(found, return_counts=True)
        if len(values) > limit // slices:
            values = values[np.sort(np.argsort(-counts, kind="stable")[: limit // slices])]
        kept.append(values)
    return np.concatenate(kept)


def column_sums(block: Block, row_weights: Vector) -> Vector:
    sums: Vector = row_weights @ block.present
    return sums
