"""The default recipe, and what any recipe can be asked."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import Pipeline

from mailfilter.model.held_out import HeldOut
from mailfilter.model.knowledge import Knowledge
from mailfilter.recipe.bayes import BoostedNB
from mailfilter.recipe.calibration import Calibrator
from mailfilter.recipe.folds import Folds
from mailfilter.recipe.matrix import Vectorizer
from mailfilter.recipe.opinion import SecondOpinion
from mailfilter.recipe.svm import BlendedSVM


def default(knowledge: Knowledge, text_only: bool = False) -> Pipeline:
    """`fit` takes raw messages and their labels; of the two labels, the greater means spam."""
    return Pipeline(
        [
            ("features", Vectorizer(knowledge, Folds(), text_only=text_only)),
            ("bayes", BoostedNB()),
            ("svm", BlendedSVM()),
            ("opinion", SecondOpinion()),
            ("calibration", Calibrator()),
        ]
    )


def feature_weights(fitted: Pipeline) -> NDArray[np.float32]:
    """What the steps come to together, which is all that a worker needs of them."""
    weights: NDArray[np.float32] = fitted[-1].weights_of(fitted[:-1].transform([]))
    return weights


def log_odds(fitted: Pipeline, messages: Sequence[bytes]) -> NDArray[np.float64]:
    return _log_odds(fitted.predict_log_proba(messages))


def held_out(
    recipe: Pipeline, messages: Sequence[bytes], is_spam: NDArray[np.bool_]
) -> list[HeldOut]:
    """For each message, from a fit that had not seen it. Every recipe gets the same folds."""
    if isinstance(recipe[-1], Calibrator):  # fitting it is a cross-validation already
        fitted = clone(recipe).set_params(bayes__refit=False).fit(messages, is_spam * 1)
        return list(fitted[-1].held_out_)
    folds = list(Folds().split(messages, is_spam))
    rows = recipe[0].fit_transform(messages)  # it learns nothing, so it runs once for all folds
    found = cross_val_predict(recipe[1:], rows, is_spam, cv=folds, method="predict_log_proba")
    return [
        HeldOut(odds, spam, "reject", contradicted=False)
        for odds, spam in zip(_log_odds(found).tolist(), is_spam.tolist(), strict=True)
    ]


def _log_odds(log_probabilities: Any) -> NDArray[np.float64]:
    """Probabilities themselves would round to 0 and 1, and tie."""
    difference: NDArray[np.float64] = log_probabilities[:, 1] - log_probabilities[:, 0]
    return difference
