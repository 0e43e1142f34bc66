"""The line from margins to log odds, for equal amounts of ham and spam."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from mailfilter.recipe.messages import Flags

_MOST_WRONG = 0.25  # as a share of a label, for a handful of examples
_REFITS = 6  # the line has settled by then
_NO_GAP = 1e-3  # between the labels' mean margins; below it the model is no better than chance
# Without spam to fit on: the log odds at the mean of ham, and what each standard deviation adds.
# That puts the default for flagging 1.8 deviations out.
_AT_TYPICAL_HAM, _PER_DEVIATION = -3.2, 3.0


class Line(NamedTuple):
    slope: float
    intercept: float


def between_labels(
    margins: NDArray[np.float64], is_spam: Flags, contradicted: Flags, smoothing: float
) -> tuple[Line, Flags]:
    """Also return which examples are contradicted in the light of the line.

    Cutting off the worst would leave a cleaner split than there is, for hard examples would go with
    the wrong ones. So that is only the start, and then each example counts by the chance that its
    label is right: a wrong one is unlikely where the other label itself is rare.
    """
    label = is_spam.astype(int)
    right = np.where(contradicted, 0.0, 1.0)
    line = _platt(margins, is_spam, right, smoothing)
    for _ in range(_REFITS if contradicted.any() else 0):
        odds_of_wrong = (np.bincount(label, 1 - right) / np.bincount(label, right))[label]
        against = np.where(is_spam, -1, 1) * (line.slope * margins + line.intercept)
        right = 1 / (1 + odds_of_wrong * np.exp(np.minimum(against, 50)))
        line = _platt(margins, is_spam, right, smoothing)
    return line, right < 0.5


def _platt(
    margins: NDArray[np.float64], is_spam: Flags, weights: NDArray[np.float64], smoothing: float
) -> Line:
    """`smoothing` examples of each label are taken to have the other."""
    if margins[is_spam].mean() - margins[~is_spam].mean() < _NO_GAP:
        return Line(0.0, 0.0)  # every message gets 0.5
    sizes = np.bincount(is_spam, weights)[is_spam * 1]  # of each example's label
    # Laplace's rule of succession is the + 2.
    wrong = np.minimum(smoothing / (sizes + 2), _MOST_WRONG)
    # So great that the penalty vanishes; scikit-learn's versions name its setting differently.
    weights = 1e6 * len(margins) * weights / sizes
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
