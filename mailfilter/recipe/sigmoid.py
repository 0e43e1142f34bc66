"""The line from margins to log odds, for equal amounts of ham and spam."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from mailfilter.recipe.messages import Flags

_MOST_WRONG = 0.25  # as a share of a label, for a handful of examples
_NO_GAP = 1e-3  # between the labels' mean margins; below it the model is no better than chance
# Without spam to fit on: the log odds at the mean of ham, and what each standard deviation adds.
# That puts the default for flagging 1.8 deviations out.
_AT_TYPICAL_HAM, _PER_DEVIATION = -3.2, 3.0


class Line(NamedTuple):
    slope: float
    intercept: float


def between_labels(margins: NDArray[np.float64], is_spam: Flags, wrong_labels: float) -> Line:
    """Platt scaling. So many examples of each label are taken to be mislabelled."""
    if margins[is_spam].mean() - margins[~is_spam].mean() < _NO_GAP:
        return Line(0.0, 0.0)  # every message gets 0.5
    sizes = np.bincount(is_spam)[is_spam * 1]  # of each example's label
    # Laplace's rule of succession is the + 2.
    wrong = np.minimum(wrong_labels / (sizes + 2), _MOST_WRONG)
    # So great that the penalty vanishes; scikit-learn's versions name its setting differently.
    weights = 1e6 * len(margins) / sizes
    # Each example stands there twice: with its label, and faintly with the other.
    fit = LogisticRegression(tol=1e-8, max_iter=1000).fit(
        np.tile(margins, 2)[:, None],
        np.concatenate([is_spam, ~is_spam]),
        np.concatenate([weights * (1 - wrong), weights * wrong]),
    )
    slope = float(fit.coef_[0, 0])
    return Line(slope, float(fit.intercept_[0])) if slope > 0 else Line(0.0, 0.0)


def beyond_ham(margins: NDArray[np.float64]) -> Line:
    """From the margins of ham alone."""
    slope = _PER_DEVIATION / max(float(margins.std()), _NO_GAP)
    return Line(slope, _AT_TYPICAL_HAM - slope * float(margins.mean()))
