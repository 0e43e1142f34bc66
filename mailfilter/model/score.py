"""What the model says of one message. No NumPy, so that the supervisor and `status` can use it."""

import math
from typing import Literal, NamedTuple

Action = Literal["accept", "flag", "reject"]


class Score(NamedTuple):
    log_odds: float
    at_most: Action = "reject"  # what doubt allows, whatever the thresholds are
    corrected: bool = False  # a correction has set it

    @property
    def probability(self) -> float:
        return math.exp(min(self.log_odds, 0)) / (1 + math.exp(-abs(self.log_odds)))
