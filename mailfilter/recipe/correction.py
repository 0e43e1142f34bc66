"""The third step: blend in a linear SVM on features scaled by the log ratios.

That is Wang and Manning's NBSVM. It takes back some of what Naive Bayes counts twice when
features come together.
"""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.sparse import vstack
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from mailfilter.message.hashing import AGAINST, kinds
from mailfilter.model.ramp import Ramp, value_at
from mailfilter.recipe.matrix import Vector
from mailfilter.recipe.weighed import Weighed

_SHARE_BY_EXAMPLES: Ramp = {200: 0.0, 600: 0.3}  # with few examples it does no good on the whole
_TOLERANCE, _ITERATIONS = 0.05, 30  # a rough correction is as good as an exact one, and quicker


class Correction(BaseEstimator):  # type: ignore[misc]
    """After it, the margins of typical ham and typical spam are one apart.

    share: the SVM's part in the blend; 0 leaves Naive Bayes as it is.
    hardest: how many examples of each label the SVM gets. Easy ones would only cost time.
    exponent: the power of its log ratio that scales a feature. Above 1, the SVM keeps to the
        features that Naive Bayes finds telling; at 0 it is on its own.
    C: the SVM's penalty for an example on the wrong side.
    """

    def __init__(
        self,
        share: Ramp | float = _SHARE_BY_EXAMPLES,
        hardest: int = 500,
        exponent: float = 1.25,
        C: float = 10,
    ) -> None:
        self.share = share
        self.hardest = hardest
        self.exponent = exponent
        self.C = C

    def fit(self, X: Weighed, y: Any = None) -> Self:
        share = float(value_at(self.share, X.matrix.size)) if X.weights.any() else 0.0
        self.bayes_factor_ = (1 - share) / X.matrix.gap(X.weights)
        svm = self._svm_weights(X) if share else np.zeros_like(X.weights)
        self.columns_ = np.flatnonzero(svm).astype(np.int32)
        self.coef_ = svm[self.columns_] * (share / X.matrix.gap(svm) if share else 0)
        return self

    def fit_transform(self, X: Weighed, y: Any = None) -> Weighed:
        without_fold = {
            fold: clone(self).fit(rest).transform(rest) for fold, rest in X.without_fold.items()
        }
        return replace(self.fit(X).transform(X), without_fold=without_fold)

    def transform(self, X: Weighed) -> Weighed:
        weights = X.weights * np.float32(self.bayes_factor_)
        weights[self.columns_] += self.coef_
        weights[(kinds(X.matrix.vocabulary.features) == AGAINST) & (weights < 0)] = 0
        return Weighed(X.matrix, weights)

    def _svm_weights(self, bayes: Weighed) -> Vector:
        matrix = bayes.matrix
        bars = [np.sort(each)[: self.hardest][-1] for each in matrix.by_label(bayes.own_margins)]
        chosen = [
            (block, np.flatnonzero(margins <= bars[block.is_spam]))
            for block, margins in zip(matrix.blocks, bayes.own_margins, strict=True)
        ]
        cells = vstack([block.present[some] for block, some in chosen], "csr")
        labels = np.concatenate([np.full(len(some), block.is_spam) for block, some in chosen])
        scales = np.concatenate([block.scale[some] for block, some in chosen])
        scaling = np.abs(bayes.weights) ** self.exponent
        scaling /= max(float(np.sqrt(np.mean(scaling.take(cells.indices) ** 2))), 1e-9)
        cells.data = (scaling * matrix.strength).take(cells.indices)
        cells.data *= np.repeat(scales, np.diff(cells.indptr))
        svm = LinearSVC(
            C=self.C,
            class_weight="balanced",
            dual=True,
            tol=_TOLERANCE,
            max_iter=_ITERATIONS,
            random_state=0,
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            weights: Vector = (svm.fit(cells, labels).coef_[0] * scaling).astype(np.float32)
        return weights
