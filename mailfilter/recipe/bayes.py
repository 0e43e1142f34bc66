"""The second step: MultinomialNB counts the examples, the hard ones with more weight.

Naive Bayes lets a thousand easy examples outvote one hard one. So each round gives more weight
to the examples that the others would get wrong, which for Naive Bayes has a closed form. The
hardest of all have wrong labels, so those that the rest contradict are not counted.
"""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn import config_context
from sklearn.base import clone
from sklearn.naive_bayes import MultinomialNB

from mailfilter.cores import in_threads
from mailfilter.memory import give_back_freed_memory
from mailfilter.model.ramp import Ramp, value_at
from mailfilter.recipe.block import Block, Vector
from mailfilter.recipe.contradiction import relative, trust
from mailfilter.recipe.matrix import Matrix
from mailfilter.recipe.messages import Flags
from mailfilter.recipe.weighed import Weighed

_BOOST_BY_EXAMPLES: Ramp = {200: 1.8, 1000: 3.0}  # with few, margins are noisy
# Ham alone leans on it most. It fades, because its languages are unevenly spread over the labels.
_KNOWLEDGE_BY_EXAMPLES: Ramp = {0: 100, 5: 10, 100: 10, 200: 0}
_WARINESS = 1.25  # a wrong label that is boosted does more harm than a right one that is dropped
_BORNE_OUT = 1.25  # the margin from which the other examples would reject a spam by themselves
_NOTHING = 1e-300  # as a sample weight, which may not be 0


class BoostedNB(MultinomialNB):  # type: ignore[misc]
    """`fit` takes a Matrix, and `transform` adds the log ratios to one.

    alpha: what is added to each count. Less trusts rare features more.
    rounds: of boosting; 0 is plain Naive Bayes with both labels weighted equally.
    boost: the most that the first round adds to an example's weight, as a share of it. More
        follows hard examples further, and undetected wrong labels with them.
    decay: what each round adds, relative to the last. Near 1, rounds swing between the labels.
    hard_below: the leave-one-out margin, relative to a typical one, at which half is added.
    steepness: how quickly the boost sets in around that margin.
    knowledge: as how many examples of each label the shipped knowledge counts, by the number of
        examples of the rarer label.
    refit: False fits only the folds, which is enough for held-out scores.
    """

    feature_count_: NDArray[np.float64]

    def __init__(
        self,
        *,
        alpha: float = 0.004,
        rounds: int = 5,
        boost: Ramp | float = _BOOST_BY_EXAMPLES,
        decay: float = 0.6,
        hard_below: float = 0.25,
        steepness: float = 6,
        knowledge: Ramp | float = _KNOWLEDGE_BY_EXAMPLES,
        refit: bool = True,
    ) -> None:
        super().__init__(alpha=alpha)
        self.rounds = rounds
        self.boost = boost
        self.decay = decay
        self.hard_below = hard_below
        self.steepness = steepness
        self.knowledge = knowledge
        self.refit = refit

    def fit(self, X: Matrix, y: Any = None) -> Self:
        self._fit(X)
        self._recompute_from_rounded_counts()
        return self

    def fit_transform(self, X: Matrix, y: Any = None) -> Weighed:
        without_fold = {fold: clone(self)._fit(X.without(fold)) for fold in X.counts}
        if not self.refit:
            counted = np.ones(X.size, bool)
            return Weighed(X, np.zeros_like(X.strength), counted=counted, without_fold=without_fold)
        fitted, unaided = self._fit(X), None
        lone = X.singly & X.is_spam & (fitted.own_margins < _BORNE_OUT)
        if lone.any() and not X.is_first_day:
            unaided = clone(self)._fit(X, ignored=lone)
        self._recompute_from_rounded_counts()
        weights = self.transform(X).weights
        return replace(fitted, weights=weights, without_fold=without_fold, unaided=unaided)

    def transform(self, X: Matrix) -> Weighed:
        ham, spam = self.feature_log_prob_
        counted = self.feature_count_.any(axis=0)
        return Weighed(X, np.where(counted, spam - ham, 0).astype(np.float32))

    def _fit(self, matrix: Matrix, ignored: Flags | None = None) -> Weighed:
        shipped = float(value_at(self.knowledge, matrix.rarer_label)) * matrix.knowledge.any()
        balance = _Balance(matrix, shipped)
        emphasis = margins = trusted = np.ones(matrix.size, np.float32)
        for boost in self._boosts(matrix):
            weights = balance.weights(emphasis * trusted)
            margins = leave_one_out(matrix, weights, balance.prior, self.alpha)
            margins = relative(margins, matrix.is_spam)
            trusted = trust(margins, matrix.is_spam, _WARINESS)
            hardness = expit(self.steepness * (self.hard_below - margins))
            # A correction looks just like a wrong label, and counts all the same. But boosting a
            # spam that reads like ham would flag the good mail around it, such as replies to it.
            hardness[matrix.singly & matrix.is_spam & (margins < 0)] = 0
            trusted[matrix.singly] = 1
            if ignored is not None:
                trusted[ignored] = 0
            emphasis = emphasis * (1 + boost * hardness)
        give_back_freed_memory()  # of many small arrays, before a few large ones
        self._count_examples(matrix, balance.weights(emphasis * trusted), balance.prior)
        return replace(self.transform(matrix), own_margins=margins, counted=trusted >= 0.5)

    def _boosts(self, matrix: Matrix) -> list[float]:
        """For each pass over the examples. The first only looks for wrong labels."""
        first = float(value_at(self.boost, matrix.size))
        boosts = [first * self.decay**number for number in range(self.rounds)]
        return [0, *boosts] if boosts else []

    def _count_examples(self, matrix: Matrix, weights: Vector, prior: Vector) -> None:
        """Counts only add up, so all examples of a label can be given as one row."""
        rows = _add_sums(np.zeros(prior.shape), matrix, weights)
        rows *= matrix.strength
        rows += prior
        with config_context(assume_finite=True):
            super().fit(rows, [0, 1])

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


class _Balance:
    """Both labels add the same to the counts, each from its examples and the shipped knowledge."""

    def __init__(self, matrix: Matrix, shipped: float) -> None:
        """The knowledge counts as `shipped` examples of each label."""
        self._label = matrix.is_spam.astype(int)
        self._scale = np.concatenate([block.scale for block in matrix.blocks])
        self._mass = matrix.margins(np.ones_like(matrix.strength))
        total = float(self._mass.sum() / 2 + shipped * self._mass.mean())
        examples = np.bincount(self._label, minlength=2)
        self._from_examples = total * examples / np.maximum(examples + shipped, 1e-9)
        from_knowledge = (total - self._from_examples) * (shipped > 0)
        self.prior: Vector = matrix.knowledge * from_knowledge[:, None].astype(np.float32)

    def weights(self, emphasis: Vector) -> Vector:
        """Sample weights, with each message's scale in them."""
        added = np.bincount(self._label, emphasis * self._mass, minlength=2)
        factors = (self._from_examples / np.maximum(added, 1e-9)).astype(np.float32)
        weights: Vector = emphasis * self._scale * factors[self._label]
        return weights


def _add_sums(counts: NDArray[Any], matrix: Matrix, weights: Vector) -> NDArray[Any]:
    """Add each example's weight to its label's row, at each of its features."""
    by_block = zip(matrix.blocks, matrix.by_block(weights), strict=True)
    sums = in_threads(lambda pair: pair[0].sums(pair[1]), by_block)
    for block, own in zip(matrix.blocks, sums, strict=True):
        counts[int(block.is_spam)] += own
    return counts


def leave_one_out(matrix: Matrix, weights: Vector, prior: Vector, alpha: float) -> Vector:
    """Each example's margin for its own label, had it alone not been counted.

    The labels' totals are taken to stay equal. Counts are kept divided by the feature's strength,
    which cancels in each log ratio.
    """
    counts = _add_sums((alpha + prior) / matrix.strength, matrix, weights)
    # A feature that only this example has would be unknown.
    strength = matrix.strength * (matrix.is_shared | prior.any(axis=0))
    against = strength * np.log(counts[::-1])

    def margins_of(pair: tuple[Block, Vector]) -> Vector:
        block, weight = pair
        label, present = int(block.is_spam), block.present
        rest = counts[label].take(present.indices, mode="clip")  # the quickest mode
        rest -= np.repeat(weight, np.diff(present.indptr))
        np.maximum(rest, alpha / 2, out=rest)  # rounding may have taken it below its smoothing
        in_favour = block.with_values(present.indices, np.log(rest, out=rest)) @ strength
        margins: Vector = block.scale * (in_favour - present @ against[label])
        return margins

    by_block = zip(matrix.blocks, matrix.by_block(weights), strict=True)
    return np.concatenate(list(in_threads(margins_of, by_block)))
