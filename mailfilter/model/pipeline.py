"""The model as a scikit-learn Pipeline, whose `predict_proba` takes raw messages.

Each version stores one in pipeline.joblib, for notebooks. The daemon never unpickles it.
"""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import log_expit
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import Pipeline

from mailfilter.message.canonical import canonical
from mailfilter.message.features import features
from mailfilter.message.hashing import strengths
from mailfilter.message.parse import parse
from mailfilter.model.doubt import considered, count_kinds, doubt, limited, row_scale
from mailfilter.model.version import Calibration
from mailfilter.model.vocabulary import Vocabulary


class MessageVectorizer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Raw messages to rows of known features. The last column has no weight: it is the doubt."""

    def __init__(self, vocabulary: Vocabulary, calibration: Calibration) -> None:
        self.vocabulary = vocabulary
        self.calibration = calibration

    def fit(self, messages: object = None, labels: object = None) -> Self:
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def transform(self, messages: Iterable[bytes | str]) -> csr_array:
        values: list[NDArray[Any]] = []
        indices: list[NDArray[Any]] = []
        for raw in messages:
            found = features(
                parse(
                    canonical(raw.encode(errors="surrogateescape") if isinstance(raw, str) else raw)
                )
            )
            found = considered(found, self.calibration)
            columns, is_known = self.vocabulary.find(found)
            census, known = count_kinds(found), found[is_known]
            row = strengths(known) * row_scale(census)
            values.append(np.append(row, doubt(census, count_kinds(known), self.calibration)))
            indices.append(np.append(columns[is_known], len(self.vocabulary) - 1))
        starts = np.cumsum([0, *map(len, values)])
        return csr_array(
            (np.concatenate(values), np.concatenate(indices), starts),
            (len(values), len(self.vocabulary)),
        )


class CalibratedNB(MultinomialNB):  # type: ignore[misc]
    """MultinomialNB whose log ratios can be replaced by calibrated ones. Class 1 is spam."""

    def calibrate(self, weights: NDArray[np.float32], intercept: float) -> Self:
        self.feature_log_prob_[1] = self.feature_log_prob_[0] + weights
        self.class_log_prior_ = log_expit(np.array([-intercept, intercept]))
        return self

    def decision_function(self, rows: csr_array) -> NDArray[np.float64]:
        joint = self.predict_joint_log_proba(rows)
        log_odds: NDArray[np.float64] = limited(
            joint[:, 1] - joint[:, 0], rows[:, [-1]].toarray().ravel()
        )
        return log_odds

    def predict_log_proba(self, rows: csr_array) -> Any:
        return log_expit(np.outer(self.decision_function(rows), (-1, 1)))


def make_pipeline(
    vocabulary: Vocabulary, bayes: CalibratedNB, calibration: Calibration
) -> Pipeline:
    return Pipeline([("features", MessageVectorizer(vocabulary, calibration)), ("bayes", bayes)])
