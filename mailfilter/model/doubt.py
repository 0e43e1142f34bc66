"""How sure the model may be about a message, whatever its weights say.

Calibration only speaks for mail like the examples. For other mail, doubt puts a soft ceiling on
the log odds. All functions take one message's counts, or an array with a row for each message.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mailfilter.message.hashing import LETTERS, STRENGTHS, WORD, Features, kinds, only_text
from mailfilter.model.score import Action
from mailfilter.model.version import Calibration

Census = NDArray[np.intp]  # how many features there are of each kind
Numbers = Any  # a float for one message, an array for many

_SQUARES = STRENGTHS**2
# Doubt is one over the ceiling. The default thresholds are at log odds 2.2 and 6.9.
_UNSURE, _NO_REJECT = 1 / 2.1, 1 / 6.5
# Points of a measure, and the doubt at each. Known shares are relative to what is usual.
_FEW_WORDS = (4, 12), (_UNSURE, 0)
_STRANGE_LETTERS = (0, 0.28, 0.5), (1, _UNSURE, 0)
_UNLIKE = (0.4, 0.5, 0.74, 0.84), (_UNSURE, _NO_REJECT, _NO_REJECT, 0)
_UNLIKE_ROWS = (0.68, 0.76), (_UNSURE, 0)  # CSV rows are seldom the site's own mail


def considered(features: Features, calibration: Calibration) -> Features:
    return only_text(features) if calibration.text_only else features


def count_kinds(features: Features) -> Census:
    return np.bincount(kinds(features), minlength=len(STRENGTHS))


def row_scale(census: Census) -> Numbers:
    """Scales a message to unit length. Unknown features count, so they water down the known."""
    return np.maximum(census @ _SQUARES, 1) ** -0.5


def familiarity(census: Census, known: Census) -> tuple[Numbers, Numbers]:
    """The known share of all features, and of the groups of letters."""
    return (
        (known @ _SQUARES) / np.maximum(census @ _SQUARES, 1),
        known[..., LETTERS] / np.maximum(census[..., LETTERS], 1),
    )


def doubts(census: Census, known: Census, usual: Calibration) -> dict[str, Numbers]:
    overall, letters = familiarity(census, known)
    unlike = _UNLIKE_ROWS if usual.text_only else _UNLIKE
    return {
        "almost no text": np.interp(census[..., WORD], *_FEW_WORDS),
        "an unfamiliar language": np.interp(letters / usual.usual_letters, *_STRANGE_LETTERS),
        "unlike the examples": np.interp(overall / usual.usual_known, *unlike),
    }


def doubt(census: Census, known: Census, usual: Calibration) -> Numbers:
    return np.maximum.reduce(list(doubts(census, known, usual).values()))


def most_allowed(doubt: float) -> Action:
    """Under the default thresholds the ceiling sees to this; lower ones must not undo it."""
    if doubt >= _UNSURE:
        return "accept"
    return "flag" if doubt >= _NO_REJECT else "reject"


def limited(log_odds: Numbers, doubt: Numbers) -> Numbers:
    """Stay below the ceiling, keep the order, and leave values well below it nearly alone."""
    return log_odds / (1 + (log_odds * doubt) ** 6) ** (1 / 6)
