"""How sure the model may be about a message, whatever its weights say.

Calibration only speaks for mail like the examples. For other mail, doubt puts a soft ceiling on
the log odds: doubt is one over that ceiling, so 0 means none.

Likeness is the second opinion, which sets spam against the good mail of the world at large. It is
0 for the least spam-like of the site's spam, and 1 for a typical one.
"""

import numpy as np

from mailfilter.message.hashing import WORD
from mailfilter.model.census import Census, Numbers, known_share, known_share_of_letters
from mailfilter.model.ramp import Ramp, value_at
from mailfilter.model.score import Action
from mailfilter.model.version import Calibration

# Ceilings just under the default thresholds, whose log odds are 2.2 and 6.9.
NO_FLAG, NO_REJECT = 1 / 2.1, 1 / 6.5
_NO_OPINION = 1.0
_REJECTING = 7.0  # log odds
_NEGLIGIBLE = 1e-3

# Moving a point of these to the right spares more strange ham, and misses more new spam.
_BY_LIKENESS: Ramp = {0: NO_FLAG, 0.03: NO_REJECT, 0.35: NO_REJECT, 0.45: 0}
_BY_DIFFERENT_WORDS: Ramp = {4: NO_FLAG, 12: 0}
_WITHOUT_TEXT_BY_LIKENESS: Ramp = {0.8: NO_FLAG, 1: NO_REJECT}  # the most doubt for few words
# The rest go by how much of a message is known, relative to a typical held-out example.
_BY_KNOWN_LETTERS: Ramp = {0: _NO_OPINION, 0.28: NO_FLAG, 0.5: 0}
_BY_KNOWN_FEATURES: Ramp = {0.74: NO_REJECT, 0.84: 0}
_BY_KNOWN_FEATURES_OF_ROWS: Ramp = {0.68: NO_FLAG, 0.76: 0}  # CSV rows are seldom a site's own mail

# Higher leaves log odds below the ceiling more nearly alone; lower keeps those above it further
# apart.
_SHARPNESS = 6


def by_cause(
    likeness: Numbers, census: Census, known: Census, usual: Calibration
) -> dict[str, Numbers]:
    letters = known_share_of_letters(census, known) / usual.usual_letters
    features = known_share(census, known) / usual.usual_known
    unlike = _BY_KNOWN_FEATURES_OF_ROWS if usual.text_only else _BY_KNOWN_FEATURES
    return {
        "almost no text": np.minimum(
            value_at(_BY_DIFFERENT_WORDS, census[..., WORD]),
            value_at(_WITHOUT_TEXT_BY_LIKENESS, likeness),
        ),
        "an unfamiliar language": value_at(_BY_KNOWN_LETTERS, letters),
        "like ordinary good mail": value_at(_BY_LIKENESS, likeness),
        "unlike the examples": value_at(unlike, features),
    }


def for_correction(unaided: Numbers, owed: Numbers) -> Numbers:
    """One correction alone rejects nothing: `unaided` are the log odds without what it adds."""
    return NO_REJECT * ((owed > _NEGLIGIBLE) & (unaided < _REJECTING))


def under_ceiling(log_odds: Numbers, doubt: Numbers) -> Numbers:
    """Stay below the ceiling, keep the order, and leave values well below it nearly alone."""
    return log_odds / (1 + (np.maximum(log_odds, 0) * doubt) ** _SHARPNESS) ** (1 / _SHARPNESS)


def most_allowed(doubt: float) -> Action:
    """Under the default thresholds the ceiling sees to this; lower ones must not undo it."""
    if doubt >= NO_FLAG:
        return "accept"
    return "flag" if doubt >= NO_REJECT else "reject"
