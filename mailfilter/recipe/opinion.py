"""The fourth step: a second opinion, which sets the site's spam against good mail at large.

The steps before it take whatever is unlike the site's ham for spam, such as the first newsletter
of a site that taught none. Here the ham is mostly the shipped knowledge's, so only what is like
spam scores high. It can hold a message back from being flagged, and never speaks for spam.
"""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from mailfilter.model.knowledge import weights_across_kinds
from mailfilter.recipe.block import Vector
from mailfilter.recipe.matrix import Matrix
from mailfilter.recipe.weighed import Weighed

_SHIPPED_SPAM = 10  # as so many examples, beside the site's own
_HARD_BELOW = 0.3  # a held-out margin, relative to the median of spam


class SecondOpinion(BaseEstimator):  # type: ignore[misc]
    """On the first day, it is that of the shipped knowledge alone.

    own_ham: the part of the ham that is the site's own. It cancels what all mail to the site has,
        such as its address. More lets whatever is unlike the site's ham pass for spam again.
    smoothing: added to each feature's share of a label. More keeps to the common features, so
        that a language is not spam for having come in a few spam messages.
    boost: how much more a spam counts that looks like good mail. More gives way sooner when the
        site teaches a kind of good mail as spam, and so also to wrong labels.
    """

    def __init__(self, own_ham: float = 0.1, smoothing: float = 1e-5, boost: float = 30) -> None:
        self.own_ham = own_ham
        self.smoothing = smoothing
        self.boost = boost

    def fit(self, X: Weighed, y: Any = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Weighed, y: Any = None) -> Weighed:
        matrix = X.matrix
        if matrix.is_first_day:
            self.weights_ = weights_across_kinds(matrix.vocabulary.features, matrix.knowledge)
            by_fold = dict.fromkeys(X.without_fold, self.weights_)
        else:
            emphasis = X.counted.astype(np.float32)
            _, by_fold = self._with_and_without_folds(matrix, emphasis)
            worth = {fold: matrix.strength * weights for fold, weights in by_fold.items()}
            margins = np.concatenate([block.margins(worth[block.fold]) for block in matrix.blocks])
            typical = max(float(np.median(margins[matrix.is_spam])), 1)
            shortfall = np.clip(_HARD_BELOW - margins / typical, 0, 2) * matrix.is_spam
            emphasis *= 1 + self.boost * shortfall**2
            self.weights_, by_fold = self._with_and_without_folds(matrix, emphasis)
        without_fold = {
            fold: replace(rest, opinion=by_fold[fold]) for fold, rest in X.without_fold.items()
        }
        return replace(self.transform(X), without_fold=without_fold)

    def transform(self, X: Weighed) -> Weighed:
        return replace(X, opinion=self.weights_)

    def _with_and_without_folds(
        self, matrix: Matrix, emphasis: Vector
    ) -> tuple[Vector, dict[int, Vector]]:
        sums = {fold: np.zeros_like(matrix.knowledge) for fold in matrix.counts}
        for block, each in zip(matrix.blocks, matrix.by_block(emphasis), strict=True):
            sums[block.fold][int(block.is_spam)] += block.sums(each * block.scale)
        total = np.sum(list(sums.values()), axis=0)
        return self._weights(matrix, total), {
            fold: self._weights(matrix, np.maximum(total - own, 0)) for fold, own in sums.items()
        }

    def _weights(self, matrix: Matrix, sums: NDArray[np.float32]) -> Vector:
        own = sums * matrix.strength
        own /= np.maximum(own.sum(axis=1, keepdims=True), 1e-9)
        spam = np.count_nonzero(matrix.is_spam)
        part = np.array([[self.own_ham], [spam / (spam + _SHIPPED_SPAM)]], np.float32)
        shares = part * own + (1 - part) * matrix.knowledge
        return weights_across_kinds(matrix.vocabulary.features, shares, self.smoothing)
