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

from mailfilter.memory import give_back_freed_memory
from mailfilter.message.hashing import keep_one_sided
from mailfilter.recipe.block import Vector
from mailfilter.recipe.weighed import Weighed

_FEWEST = 10  # examples of each label
_TOLERANCE, _ITERATIONS = 0.05, 30  # a rough fit is as good as an exact one, and quicker


class BlendedSVM(BaseEstimator):  # type: ignore[misc]
    """After it, the margins of typical ham and typical spam are one apart.

    share: the SVM's part in the blend; 0 leaves Naive Bayes as it is.
    hardest: how many examples of each label the SVM gets. Easy ones would only cost time.
    exponent: the power of its log ratio that scales a feature. Above 1, the SVM keeps to the
        features that Naive Bayes finds telling; at 0 it is on its own.
    C: the SVM's penalty for an example on the wrong side.
    """

    def __init__(
        self,
        share: float = 0.4,
        hardest: int = 500,
        exponent: float = 1.25,
        C: float = 10,
    ) -> None:
        self.share = share
        self.hardest = hardest
        self.exponent = exponent
        self.C = C

    def fit(self, X: Weighed, y: Any = None) -> Self:
        has_both = np.bincount(X.matrix.is_spam[X.counted], minlength=2).all()
        share = (
            self.share if X.matrix.rarer_label >= _FEWEST and has_both and X.weights.any() else 0
        )
        self.bayes_factor_ = (1 - share) / _gap(X, X.weights)
        svm = self._svm_weights(X) if share else np.zeros_like(X.weights)
        give_back_freed_memory()  # of liblinear's copy of the cells
        self.columns_ = np.flatnonzero(svm).astype(np.int32)
        self.coef_ = svm[self.columns_] * (share / _gap(X, svm) if share else 0)
        return self

    def fit_transform(self, X: Weighed, y: Any = None) -> Weighed:
        def blended(rest: Weighed) -> Weighed:
            result: Weighed = clone(self).fit(rest).transform(rest)
            return result

        without_fold = {fold: blended(rest) for fold, rest in X.without_fold.items()}
        unaided = X.unaided and blended(X.unaided)
        return replace(self.fit(X).transform(X), without_fold=without_fold, unaided=unaided)

    def transform(self, X: Weighed) -> Weighed:
        weights = X.weights * np.float32(self.bayes_factor_)
        weights[self.columns_] += self.coef_
        keep_one_sided(X.matrix.vocabulary.features, weights)
        return replace(X, weights=weights)

    def _svm_weights(self, bayes: Weighed) -> Vector:
        matrix = bayes.matrix
        is_hard = np.zeros_like(bayes.counted)
        for label in (~matrix.is_spam, matrix.is_spam):
            rows = np.flatnonzero(label & bayes.counted)
            is_hard[rows[np.argsort(bayes.own_margins[rows], kind="stable")[: self.hardest]]] = True
        chosen = list(
            zip(matrix.blocks, map(np.flatnonzero, matrix.by_block(is_hard)), strict=True)
        )
        cells = vstack([block.present[some] for block, some in chosen], "csr")
        labels = matrix.is_spam[is_hard]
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


def _gap(examples: Weighed, weights: Vector) -> float:
    """Between the mean margins of spam and of ham. Dividing by it gives weights one unit."""
    margins = examples.matrix.margins(weights)[examples.counted]
    is_spam = examples.matrix.is_spam[examples.counted]
    if examples.matrix.is_first_day or not is_spam.any() or is_spam.all():
        return max(2 * float(np.abs(margins).mean()), 1e-3)
    return max(float(margins[is_spam].mean() - margins[~is_spam].mean()), 1e-3)
