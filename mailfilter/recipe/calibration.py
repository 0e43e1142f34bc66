"""The last step: margins to probabilities, by a sigmoid that is fitted on held-out margins."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression

from mailfilter.message.hashing import STRENGTHS, kinds
from mailfilter.model.census import Census, known_share, known_share_of_letters
from mailfilter.model.doubt import most_allowed
from mailfilter.model.ramp import Ramp, value_at
from mailfilter.model.score import Score
from mailfilter.model.scorer import log_odds_and_doubt
from mailfilter.model.version import Calibration
from mailfilter.recipe.matrix import Block, Matrix, Vector
from mailfilter.recipe.messages import Positions
from mailfilter.recipe.weighed import Weighed

_WRONG_LABELS_BY_EXAMPLES: Ramp = {25: 1.3, 100: 0.7, 200: 0.14, 400: 0.09, 1000: 0.06}
_MOST_WRONG = 0.25  # as a share of a label, for a handful of examples
_NO_GAP = 1e-3  # between the labels' mean margins; below it the model is no better than chance
_LEAST_KNOWN = 0.01  # the usual known share is divided by


class _Measured(NamedTuple):
    positions: Positions
    is_spam: NDArray[np.bool_]
    margins: NDArray[np.float64]
    census: Census
    known: Census


class Calibrator(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Platt scaling for equal amounts of ham and spam, and then doubt.

    wrong_labels: how many examples of each label are taken to be mislabelled, by the number of
        examples of the rarer label. More keeps a clean split of a few messages from passing for
        certainty, which spares ham and catches less spam.
    """

    def __init__(self, wrong_labels: Ramp | float = _WRONG_LABELS_BY_EXAMPLES) -> None:
        self.wrong_labels = wrong_labels

    def fit(self, X: Weighed, y: Any) -> Self:
        parts = []
        for fold, rest in X.without_fold.items():
            blocks = [block for block in X.matrix.blocks if block.fold == fold]
            seen = rest.matrix.examples_with_feature().any(axis=0)
            parts += _measure(X.matrix, blocks, rest.weights, seen)
        held_out = _joined(parts)
        self.classes_ = np.unique(y)
        self.slope_, intercept = self._fit_sigmoid(held_out.margins, held_out.is_spam)
        usual_known, usual_letters = (
            max(float(np.median(share(held_out.census, held_out.known))), _LEAST_KNOWN)
            for share in (known_share, known_share_of_letters)
        )
        self.calibration_ = Calibration(intercept, usual_known, usual_letters, X.matrix.text_only)
        log_odds, doubts = log_odds_and_doubt(
            self.slope_ * held_out.margins, held_out.census, held_out.known, self.calibration_
        )
        # For each distinct message in the order given, from weights that had not seen it.
        self.held_out_ = list(map(Score, log_odds.tolist(), map(most_allowed, doubts.tolist())))
        return self

    def weights_of(self, X: Weighed) -> Vector:
        """In log odds."""
        weights: Vector = (self.slope_ * X.weights).astype(np.float32)
        return weights

    def decision_function(self, X: Weighed) -> NDArray[np.float64]:
        weights = self.weights_of(X).astype(np.float64)
        new = _joined(_measure(X.matrix, X.matrix.blocks, weights, np.ones(len(weights), bool)))
        log_odds, _ = log_odds_and_doubt(new.margins, new.census, new.known, self.calibration_)
        return np.asarray(log_odds, np.float64)

    def predict_log_proba(self, X: Weighed) -> Any:
        return log_expit(np.outer(self.decision_function(X), (-1, 1)))

    def predict_proba(self, X: Weighed) -> Any:
        return expit(np.outer(self.decision_function(X), (-1, 1)))

    def predict(self, X: Weighed) -> Any:
        return self.classes_[(self.decision_function(X) > 0).astype(int)]

    def _fit_sigmoid(
        self, margins: NDArray[np.float64], is_spam: NDArray[np.bool_]
    ) -> tuple[float, float]:
        if margins[is_spam].mean() - margins[~is_spam].mean() < _NO_GAP:
            return 0.0, 0.0  # every message gets 0.5
        sizes, label = np.bincount(is_spam), is_spam.astype(int)
        # Laplace's rule of succession is the + 2.
        wrong = np.minimum(value_at(self.wrong_labels, sizes.min()) / (sizes + 2), _MOST_WRONG)
        # So great that the penalty vanishes; scikit-learn's versions name its setting differently.
        weight = 1e6 * len(margins) / sizes
        # Each example stands there twice: with its label, and faintly with the other.
        fit = LogisticRegression(tol=1e-8, max_iter=1000).fit(
            np.tile(margins, 2)[:, None],
            np.concatenate([is_spam, ~is_spam]),
            np.concatenate([(weight * (1 - wrong))[label], (weight * wrong)[label]]),
        )
        return max(float(fit.coef_[0, 0]), 0.0), float(fit.intercept_[0])

    def __getstate__(self) -> dict[str, Any]:
        """The held-out scores are not needed to predict, and a version has them in a file."""
        state = dict(super().__getstate__())
        state.pop("held_out_", None)
        return state


def _measure(
    matrix: Matrix, blocks: list[Block], weights: NDArray[Any], seen: Any
) -> list[_Measured]:
    """`seen` says of each feature whether the examples behind these weights had it."""
    is_of_kind = kinds(matrix.vocabulary.features)[:, None] == np.arange(len(STRENGTHS))
    seen_of_kind = (is_of_kind & seen[:, None]).astype(np.float32)
    return [
        _Measured(
            block.positions,
            np.full(len(block.positions), block.is_spam),
            block.margins(matrix.strength, weights).astype(np.float64),
            block.census,
            (block.present @ seen_of_kind).astype(np.intp),
        )
        for block in blocks
    ]


def _joined(parts: list[_Measured]) -> _Measured:
    """In the order in which the messages were given."""
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    order = np.argsort(columns[0])
    return _Measured(*(column[order] for column in columns))
