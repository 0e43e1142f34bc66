"""The first step: messages to a sparse matrix, in blocks."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.model_selection import check_cv

from mailfilter.cores import in_threads
from mailfilter.label import LABELS
from mailfilter.message.hashing import distinct as distinct_features
from mailfilter.message.hashing import only_text, strengths
from mailfilter.model.census import unit_scale
from mailfilter.model.knowledge import NOTHING, Knowledge, Shares
from mailfilter.model.scorer import terms_of
from mailfilter.model.vocabulary import Vocabulary
from mailfilter.recipe.block import Block, Cells, Vector
from mailfilter.recipe.folds import Folds
from mailfilter.recipe.frequent import most_frequent
from mailfilter.recipe.messages import Flags, Messages, Positions

_FIRST_DAY_BELOW = 5  # examples of spam; fewer cannot show where spam lies
_BLOCK_SIZE = 500  # messages; what is computed for a block then stays in the CPU's cache


@dataclass(frozen=True)
class Matrix:
    vocabulary: Vocabulary
    strength: Vector  # of each feature
    blocks: list[Block]
    text_only: bool
    messages: Messages
    # The rest is only there while fitting.
    classes: NDArray[Any] = field(default_factory=lambda: np.arange(2))  # the labels, as given
    knowledge: Shares = field(default_factory=lambda: NOTHING.shares)
    rarer_label: int = 0  # how many examples it has, in all folds together
    is_first_day: bool = False
    # For each fold, how many of its ham and of its spam have each feature.
    counts: dict[int, Vector] = field(default_factory=dict)

    def without(self, fold: int) -> "Matrix":
        blocks = [block for block in self.blocks if block.fold != fold]
        counts = {other: each for other, each in self.counts.items() if other != fold}
        return replace(self, blocks=blocks, counts=counts)

    @cached_property
    def size(self) -> int:
        return sum(len(block.positions) for block in self.blocks)

    @cached_property
    def is_spam(self) -> Flags:
        """This and other arrays with a value for each example are in the order of the blocks."""
        return np.concatenate([np.full(len(b.positions), b.is_spam) for b in self.blocks])

    @cached_property
    def singly(self) -> Flags:
        positions: Positions = np.concatenate([block.positions for block in self.blocks])
        return self.messages.singly[positions]

    @cached_property
    def is_shared(self) -> Flags:
        """For each feature, whether several examples have it."""
        shared: Flags = self.examples_with_feature().sum(axis=0) > 1
        return shared

    def examples_with_feature(self) -> Vector:
        """A row for ham and a row for spam."""
        total: Vector = sum(self.counts.values(), np.zeros((2, len(self.vocabulary)), np.float32))
        return total

    def by_block(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        return np.split(values, np.cumsum([len(block.positions) for block in self.blocks[:-1]]))

    def margins(self, weights: Vector) -> Vector:
        worth = self.strength * weights
        return np.concatenate(list(in_threads(lambda block: block.margins(worth), self.blocks)))


class Vectorizer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Raw messages to a Matrix. A message that is given twice counts once, with its last label.

    knowledge: what is known of mail before any example; with it, ham alone is enough to fit.
    folds: a splitter for the calibration; Folds by default.
    max_features: the most frequent are kept. More cost memory in every worker.
    text_only: read only subject and body, as for examples that have nothing else.
    """

    def __init__(
        self,
        knowledge: Knowledge = NOTHING,
        folds: Any = None,
        max_features: int = 2**20 - 2,
        text_only: bool = False,
    ) -> None:
        self.knowledge = knowledge
        self.folds = folds
        self.max_features = max_features
        self.text_only = text_only

    def fit(self, X: Iterable[bytes | str], y: Any) -> Self:
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Iterable[bytes | str], y: Any = None, **_: Any) -> Matrix:
        messages, labels = Messages.of(X), np.asarray(y)
        classes = np.unique(labels)
        if len(self.knowledge.features) and classes.tolist() in ([0], ["ham"]):
            classes = np.array([0, 1] if classes[0] == 0 else LABELS)
        if labels.shape != (len(messages),) or len(classes) != 2:
            raise ValueError("give one label for each message, with some ham and some spam")
        distinct = messages.distinct()
        is_spam = labels == classes[1]
        knowledge = self.knowledge.only_text() if self.text_only else self.knowledge
        folds = self._survey(messages.take(distinct), is_spam[distinct], knowledge)
        groups = []
        for fold, held_out in enumerate(folds):
            for label in (False, True):
                positions = distinct[held_out][is_spam[distinct[held_out]] == label]
                groups += [(some, label, fold) for some in _in_blocks(positions)]
        blocks = self._blocks(messages, groups)
        counts = {block.fold: np.zeros((2, len(self.vocabulary_)), np.float32) for block in blocks}
        for block in blocks:
            counts[block.fold][int(block.is_spam)] += block.sums(np.ones_like(block.scale))
        ham, spam = np.bincount(is_spam[distinct], minlength=2).tolist()
        matrix = replace(
            self._matrix(messages, blocks),
            classes=classes,
            knowledge=knowledge.shares_in(self.vocabulary_),
            rarer_label=min(ham, spam),
            is_first_day=spam < _FIRST_DAY_BELOW,
            counts=counts,
        )
        # For `explain`. It is not needed to predict, so it is left out of a pickle.
        self.examples_with_feature_ = matrix.examples_with_feature()
        return matrix

    def transform(self, X: Iterable[bytes | str]) -> Matrix:
        messages = Messages.of(X)
        groups = [(some, False, 0) for some in _in_blocks(np.arange(len(messages)))]
        return self._matrix(messages, self._blocks(messages, groups))

    def _survey(self, messages: Messages, is_spam: Flags, knowledge: Knowledge) -> list[Positions]:
        """Choose the vocabulary, and return what each fold holds out."""
        portions = messages.features_in_portions()
        if self.text_only:
            portions = (list(map(only_text, portion)) for portion in portions)
        room = self.max_features - len(knowledge.features)
        own = most_frequent(portions, room, messages.new_shelf())
        self.vocabulary_ = Vocabulary.of(distinct_features(np.append(own, knowledge.features)))
        splitter = check_cv(self.folds or Folds(), is_spam, classifier=True)
        return [held_out for _, held_out in splitter.split(messages, is_spam)]

    def _blocks(self, messages: Messages, groups: list[tuple[Positions, bool, int]]) -> list[Block]:
        blocks, shelf = [], messages.new_shelf()
        for positions, is_spam, fold in groups:
            portion = messages.features_at(positions)
            found = [terms_of(features, self.vocabulary_, self.text_only) for features in portion]
            cells = Cells(
                shelf(np.concatenate([each.columns for each in found], dtype=np.int32)),
                np.cumsum([0, *(len(each.columns) for each in found)], dtype=np.int32),
                len(self.vocabulary_),
            )
            census = np.array([each.census for each in found], np.int32)
            scale = unit_scale(census).astype(np.float32)
            blocks.append(Block(positions, cells, scale, census, is_spam, fold))
        return blocks

    def _matrix(self, messages: Messages, blocks: list[Block]) -> Matrix:
        strength = strengths(self.vocabulary_.features).astype(np.float32)
        return Matrix(self.vocabulary_, strength, blocks, self.text_only, messages)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        state.pop("examples_with_feature_", None)
        return state


def _in_blocks(positions: Positions) -> list[Positions]:
    return [positions[at : at + _BLOCK_SIZE] for at in range(0, len(positions), _BLOCK_SIZE)]
