"""The default recipe, and what any recipe can be asked."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import Pipeline

from mailfilter.recipe.bayes import BoostedNB
from mailfilter.recipe.calibration import Calibrator
from mailfilter.recipe.correction import Correction
from mailfilter.recipe.folds import TimeFolds
from mailfilter.recipe.matrix import Vectorizer


def default(text_only: bool = False) -> Pipeline:
    """`fit` takes raw messages and their labels; of the two labels, the greater means spam."""
    return Pipeline(
        [
            ("features", Vectorizer(folds=TimeFolds(), text_only=text_only)),
            ("bayes", BoostedNB()),
            ("correction", Correction()),
            ("calibration", Calibrator()),
        ]
    )


def feature_weights(fitted: Pipeline) -> NDArray[np.float32]:
    """What the steps come to together, which is all that a worker needs of them."""
    weights: NDArray[np.float32] = fitted[-1].weights_of(fitted[:-1].transform([]))
    return weights


def log_odds(fitted: Pipeline, messages: Sequence[bytes]) -> NDArray[np.float64]:
    return _log_odds(fitted.predict_log_proba(messages))


def held_out_log_odds(
    recipe: Pipeline, messages: Sequence[bytes], is_spam: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """For each message, from a fit that had not seen it. Every recipe gets the same folds."""
    if isinstance(recipe[-1], Calibrator):  # fitting it is a cross-validation already
        scores = clone(recipe).set_params(bayes__refit=False).fit(messages, is_spam)[-1].held_out_
        return np.array([score.log_odds for score in scores])
    folds = list(TimeFolds().split(messages, is_spam))
    rows = recipe[0].fit_transform(messages)  # it learns nothing, so it runs once for all folds
    return _log_odds(
        cross_val_predict(recipe[1:], rows, is_spam, cv=folds, method="predict_log_proba")
    )


def _log_odds(log_probabilities: Any) -> NDArray[np.float64]:
    """Probabilities themselves would round to 0 and 1, and tie."""
    difference: NDArray[np.float64] = log_probabilities[:, 1] - log_probabilities[:, 0]
    return difference
