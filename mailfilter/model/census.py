"""How many features of each kind a message has, and what follows from that alone.

The functions take one message's census, or an array with a row for each message.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mailfilter.message.hashing import AGAINST, LETTERS, STRENGTHS, Features, kinds

Census = NDArray[np.signedinteger[Any]]
Numbers = Any  # a float for one message, an array for many

_SQUARES = STRENGTHS**2
_SQUARES[AGAINST] = 0


def count_kinds(features: Features) -> Census:
    return np.bincount(kinds(features), minlength=len(STRENGTHS))


def unit_scale(census: Census) -> Numbers:
    """Scales a message to unit length. Unknown features count, so they water down the known."""
    return np.maximum(census.dot(_SQUARES), 1) ** -0.5


def known_share(census: Census, known: Census) -> Numbers:
    return known.dot(_SQUARES) / np.maximum(census.dot(_SQUARES), 1)


def known_share_of_letters(census: Census, known: Census) -> Numbers:
    return known[..., LETTERS] / np.maximum(census[..., LETTERS], 1)
