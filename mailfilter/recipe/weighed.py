"""What the steps after the first hand on: a matrix, with weights for each of its features."""

from dataclasses import dataclass, field

import numpy as np

from mailfilter.recipe.block import Vector
from mailfilter.recipe.matrix import Matrix
from mailfilter.recipe.messages import Flags


@dataclass(frozen=True)
class Weighed:
    matrix: Matrix
    weights: Vector  # above 0 speaks for spam
    opinion: Vector = field(default_factory=lambda: np.zeros(0, np.float32))  # the second one's
    # Only while fitting. For each example in the order of the blocks: its relative leave-one-out
    # margin, and whether it is counted. For each fold: the same step's result without that fold.
    # If there are spam corrections that no other example bears out: its result without those.
    own_margins: Vector = field(default_factory=lambda: np.zeros(0, np.float32))
    counted: Flags = field(default_factory=lambda: np.zeros(0, bool))
    without_fold: dict[int, "Weighed"] = field(default_factory=dict)
    unaided: "Weighed | None" = None
