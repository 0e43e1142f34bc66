"""How sure the model may be about a message, whatever its weights say.

Calibration only speaks for mail like the examples. For other mail, doubt puts a soft ceiling on
the log odds: doubt is one over that ceiling, so 0 means none.
"""

from mailfilter.message.hashing import WORD
from mailfilter.model.census import Census, Numbers, known_share, known_share_of_letters
from mailfilter.model.ramp import Ramp, value_at
from mailfilter.model.score import Action
from mailfilter.model.version import Calibration

# Ceilings just under the default thresholds, whose log odds are 2.2 and 6.9.
NO_FLAG, NO_REJECT = 1 / 2.1, 1 / 6.5
_NO_OPINION = 1.0

# Moving a point of these to the right spares more strange ham, and misses more new spam.
_BY_DIFFERENT_WORDS: Ramp = {4: NO_FLAG, 12: 0}
# The rest go by how much of a message is known, relative to a typical held-out example.
_BY_KNOWN_LETTERS: Ramp = {0: _NO_OPINION, 0.28: NO_FLAG, 0.5: 0}
_BY_KNOWN_FEATURES: Ramp = {0.4: NO_FLAG, 0.5: NO_REJECT, 0.74: NO_REJECT, 0.84: 0}
_BY_KNOWN_FEATURES_OF_ROWS: Ramp = {0.68: NO_FLAG, 0.76: 0}  # CSV rows are seldom a site's own mail

# Higher leaves log odds below the ceiling more nearly alone; lower keeps those above it further
# apart. It is even, so that ham and spam are treated alike.
_SHARPNESS = 6


def by_cause(census: Census, known: Census, usual: Calibration) -> dict[str, Numbers]:
    letters = known_share_of_letters(census, known) / usual.usual_letters
    features = known_share(census, known) / usual.usual_known
    unlike = _BY_KNOWN_FEATURES_OF_ROWS if usual.text_only else _BY_KNOWN_FEATURES
    return {
        "almost no text": value_at(_BY_DIFFERENT_WORDS, census[..., WORD]),
        "an unfamiliar language": value_at(_BY_KNOWN_LETTERS, letters),
        "unlike the examples": value_at(unlike, features),
    }


def under_ceiling(log_odds: Numbers, doubt: Numbers) -> Numbers:
    """Stay below the ceiling, keep the order, and leave values well below it nearly alone."""
    return log_odds / (1 + (log_odds * doubt) ** _SHARPNESS) ** (1 / _SHARPNESS)


def most_allowed(doubt: float) -> Action:
    """Under the default thresholds the ceiling sees to this; lower ones must not undo it."""
    if doubt >= NO_FLAG:
        return "accept"
    return "flag" if doubt >= NO_REJECT else "reject"
