"""Find the examples whose labels are probably wrong, from margins that did not count on them.

A wrongly labelled example scores as the other label's examples do, so half of them lie beyond the
other label's median, where a merely hard one seldom gets. That gives their number, and so many of
the worst are taken: none of a clean store, however hard. This is Northcutt's rank pruning.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from mailfilter.model.ramp import Ramp, value_at
from mailfilter.recipe.messages import Flags

_FEWEST = 10  # examples of each label; the medians of fewer say too little
# How far the count is believed, by the mean of the labels' lower tertiles. Where that is near the
# border, the labels overlap, and their own tails reach beyond the other's median.
_BELIEF_BY_TERTILE: Ramp = {0.45: 0, 0.6: 1}
_BLUR = 0.15  # of the cut, in relative margins; an example near it may be of either sort


def relative(margins: NDArray[np.floating], is_spam: Flags) -> NDArray[np.float32]:
    """Given each example's margin for its own label: the same on a scale where a typical example
    has 1, one that is typical of the other label has -1, and the border is at 0.
    """
    typical = np.array(
        [np.median(margins[label]) if label.any() else 0 for label in (~is_spam, is_spam)]
    )
    unit = max(typical.mean(), 1e-3)
    scaled: NDArray[np.float32] = (1 + (margins - typical[is_spam * 1]) / unit).astype(np.float32)
    return scaled


def trust(margins: NDArray[np.float32], is_spam: Flags, wariness: float = 1) -> NDArray[np.float32]:
    """From `relative` margins, the chance that each label is right. Below 0.5 it is contradicted.

    wariness: how many examples are contradicted for each that is reckoned to be wrong.
    """
    chances = np.ones_like(margins)
    if np.bincount(is_spam, minlength=2).min() < _FEWEST or margins.min() > -1:
        return chances
    tertile = np.mean([np.quantile(margins[label], 1 / 3) for label in (~is_spam, is_spam)])
    for label in (~is_spam, is_spam):
        own = np.sort(margins[label])
        # One more, since a few may all fall short, and where one label has some, so has the other.
        wrong = (2 * np.count_nonzero(own <= -1) + 1) * value_at(_BELIEF_BY_TERTILE, tertile)
        against = np.count_nonzero(own < 0)
        if count := min(round(wariness * wrong), against):
            # A count is rough, so the widest gap that follows soon is the better place to cut.
            following = own[count - 1 : min(2 * count + 2, against) + 1]
            widest = np.diff(following).argmax()
            cut = following[widest : widest + 2].mean()
            chances[label] = expit((margins[label] - cut) / _BLUR)
    return chances
