"""The second step: MultinomialNB counts the examples, the hard ones with more weight.

Naive Bayes lets a thousand easy examples outvote one hard one. So each round gives more weight
to the examples that the others would get wrong, which for Naive Bayes has a closed form.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn import config_context
from sklearn.base import clone
from sklearn.naive_bayes import MultinomialNB

from mailfilter.model.ramp import Ramp, value_at
from mailfilter.recipe.matrix import Block, Matrix, Vector
from mailfilter.recipe.weighed import Weighed

_BOOST_BY_EXAMPLES: Ramp = {200: 1.8, 1000: 3.0}  # with few, margins are noisy
_NOTHING = 1e-300  # as a sample weight, which may not be 0
_CELLS_AT_ONCE = 5_000_000  # more take memory; each call of MultinomialNB passes the vocabulary


class BoostedNB(MultinomialNB):  # type: ignore[misc]
    """`fit` takes a Matrix, and `transform` adds the log ratios to one.

    alpha: what is added to each count. Less trusts rare features more.
    rounds: of boosting; 0 is plain Naive Bayes with both labels weighted equally.
    boost: the most that the first round adds to an example's weight, as a share of it. More
        follows hard examples further, and wrong labels with them.
    decay: what each round adds, relative to the last. Near 1, rounds swing between the labels.
    hard_below: the leave-one-out margin, relative to a typical one, at which half is added.
    steepness: how quickly the boost sets in around that margin.
    refit: False fits only the folds, which is enough for held-out scores.
    """

    feature_count_: NDArray[np.float64]

    def __init__(
        self,
        *,
        alpha: float = 0.004,
        rounds: int = 4,
        boost: Ramp | float = _BOOST_BY_EXAMPLES,
        decay: float = 0.6,
        hard_below: float = 0.25,
        steepness: float = 6,
        refit: bool = True,
    ) -> None:
        super().__init__(alpha=alpha)
        self.rounds = rounds
        self.boost = boost
        self.decay = decay
        self.hard_below = hard_below
        self.steepness = steepness
        self.refit = refit

    def fit(self, X: Matrix, y: Any = None) -> Self:
        self._fit(X)
        self._recompute_from_rounded_counts()
        return self

    def fit_transform(self, X: Matrix, y: Any = None) -> Weighed:
        without_fold = {fold: clone(self)._fit(X.without(fold)) for fold in X.counts}
        if not self.refit:
            return Weighed(X, np.zeros_like(X.strength), without_fold=without_fold)
        margins = self._fit(X).own_margins
        self._recompute_from_rounded_counts()
        return replace(self.transform(X), own_margins=margins, without_fold=without_fold)

    def transform(self, X: Matrix) -> Weighed:
        ham, spam = self.feature_log_prob_
        counted = self.feature_count_.any(axis=0)
        return Weighed(X, np.where(counted, spam - ham, 0).astype(np.float32))

    def _fit(self, matrix: Matrix) -> Weighed:
        masses = [block.scale * (block.present @ matrix.strength) for block in matrix.blocks]
        emphasis = [np.ones_like(block.scale) for block in matrix.blocks]
        margins = emphasis
        boost = float(value_at(self.boost, matrix.size))
        for number in range(self.rounds):
            weights = _balanced(matrix, emphasis, masses)
            margins = _relative(matrix, leave_one_out(matrix, weights, self.alpha))
            most = boost * self.decay**number
            emphasis = [
                old * (1 + most * expit(self.steepness * (self.hard_below - margin)))
                for old, margin in zip(emphasis, margins, strict=True)
            ]
        self._count_examples(matrix, _balanced(matrix, emphasis, masses))
        return replace(self.transform(matrix), own_margins=margins)

    def _count_examples(self, matrix: Matrix, weights: list[Vector]) -> None:
        self.__dict__.pop("classes_", None)  # so that counting starts afresh
        with config_context(assume_finite=True):
            for cells, labels, weight in _portions(matrix, weights):
                self.partial_fit(cells, labels, classes=[0, 1], sample_weight=weight)

    def __getstate__(self) -> dict[str, Any]:
        """The log probabilities follow from the counts, and would be most of a pickle."""
        state = dict(super().__getstate__())
        if state.pop("feature_log_prob_", None) is not None:
            state["feature_count_"] = self.feature_count_.astype(np.float32)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if hasattr(self, "feature_count_"):
            self._recompute_from_rounded_counts()

    def _recompute_from_rounded_counts(self) -> None:
        """Counts as a pickle holds them, so that it predicts exactly what the workers serve."""
        self.feature_count_ = self.feature_count_.astype(np.float32).astype(np.float64)
        self.partial_fit(csr_array((1, self.n_features_in_)), [0], sample_weight=[_NOTHING])


def _portions(
    matrix: Matrix, weights: list[Vector]
) -> Iterator[tuple[csr_array, NDArray[np.intp], Vector]]:
    """Cells, labels and sample weights, in as few pieces as memory allows."""
    strength = matrix.strength.astype(np.float64)  # or MultinomialNB would copy the cells
    portion: list[tuple[Block, Vector]] = []
    for block, weight in zip(matrix.blocks, weights, strict=True):
        portion.append((block, weight))
        if block is matrix.blocks[-1] or sum(b.present.nnz for b, _ in portion) > _CELLS_AT_ONCE:
            blocks = [each for each, _ in portion]
            columns = np.concatenate([each.present.indices for each in blocks])
            lengths = np.concatenate([[0], *(np.diff(each.present.indptr) for each in blocks)])
            starts = lengths.cumsum(dtype=np.int32)
            values = strength[columns]
            yield (
                csr_array((values, columns, starts), (len(starts) - 1, len(matrix.vocabulary))),
                np.concatenate([np.full(len(b.positions), int(b.is_spam)) for b in blocks]),
                np.concatenate([each for _, each in portion]),
            )
            portion = []


def _balanced(matrix: Matrix, emphasis: list[Vector], masses: list[Vector]) -> list[Vector]:
    """Sample weights, with each message's scale in them, such that both labels add the same."""
    half = sum(float(mass.sum()) for mass in masses) / 2
    added = matrix.by_label([each * mass for each, mass in zip(emphasis, masses, strict=True)])
    factors = [half / max(float(label.sum()), 1e-9) for label in added]
    return [
        each * block.scale * factors[block.is_spam]
        for block, each in zip(matrix.blocks, emphasis, strict=True)
    ]


def leave_one_out(matrix: Matrix, weights: list[Vector], alpha: float) -> list[Vector]:
    """Each example's margin for its own label, had it alone not been counted.

    The labels' totals are taken to stay equal. Counts are kept divided by the feature's strength,
    which cancels in each log ratio.
    """
    counts = [alpha / matrix.strength, alpha / matrix.strength]
    for block, weight in zip(matrix.blocks, weights, strict=True):
        counts[block.is_spam] += block.sums(weight)
    # A feature that only this example has would be unknown.
    strength = matrix.strength * (matrix.examples_with_feature().sum(axis=0) > 1)
    against = [strength * np.log(other) for other in reversed(counts)]
    margins = []
    for block, weight in zip(matrix.blocks, weights, strict=True):
        rest = counts[block.is_spam].take(block.present.indices, mode="clip")  # the quickest mode
        rest -= np.repeat(weight, np.diff(block.present.indptr))
        np.maximum(rest, alpha / 2, out=rest)  # rounding may have taken it below its smoothing
        in_favour = block.with_values(np.log(rest, out=rest)) @ strength
        margins.append(block.scale * (in_favour - block.present @ against[block.is_spam]))
    return margins


def _relative(matrix: Matrix, margins: list[Vector]) -> list[Vector]:
    """On a scale where a typical example of either label has 1, and the border is at 0."""
    typical = [float(np.median(label)) for label in matrix.by_label(margins)]
    unit = max(sum(typical) / 2, 1e-3)
    return [
        1 + (margin - typical[block.is_spam]) / unit
        for block, margin in zip(matrix.blocks, margins, strict=True)
    ]
