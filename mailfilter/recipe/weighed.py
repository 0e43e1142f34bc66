"""What the steps after the first hand on: a matrix, with a weight for each of its features."""

from dataclasses import dataclass, field

from mailfilter.recipe.matrix import Matrix, Vector


@dataclass(frozen=True)
class Weighed:
    matrix: Matrix
    weights: Vector  # above 0 speaks for spam
    # Only while fitting: each example's leave-one-out margin, block by block, and for each fold
    # the same step's result without that fold.
    own_margins: list[Vector] = field(default_factory=list)
    without_fold: dict[int, "Weighed"] = field(default_factory=dict)
