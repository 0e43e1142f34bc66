"""What model.json says about one version of the model."""

from dataclasses import dataclass, field
from typing import Literal

from mailfilter.config import Stages

FORMAT = 1  # of a version's folder
FEATURE_VERSION = 1  # of `message/`; models and cached features of another are rebuilt
STARTER = "starter"

Stage = Literal["starter", "learning", "trained"]


@dataclass(frozen=True)
class Calibration:
    intercept: float  # the slope is in the weights
    usual_known: float  # the median share of a held-out message's features that were known
    usual_letters: float  # the same for its groups of letters
    text_only: bool  # the examples were CSV rows, which say nothing about headers or markup


@dataclass(frozen=True)
class Version:
    id: str
    created: float
    examples: dict[str, int]
    mail: dict[str, int]  # the examples that are not CSV rows
    features: int
    calibration: Calibration
    # For each label, how many held-out examples reached each probability.
    held_out: dict[str, dict[str, int]]
    files: dict[str, int] = field(default_factory=dict)  # CRC-32 by name
    format: int = FORMAT
    feature_version: int = FEATURE_VERSION

    def held_out_at(self, threshold: float) -> dict[str, float]:
        """The share of each label that reached the nearest recorded threshold."""
        at = min(self.held_out["ham"], key=lambda recorded: abs(float(recorded) - threshold))
        shares = {label: self.held_out[label][at] / count for label, count in self.examples.items()}
        return {"threshold": float(at)} | shares

    def stage(self, stages: Stages) -> Stage:
        return "starter" if self.id == STARTER else stage_of(self.examples, self.mail, stages)


def stage_of(examples: dict[str, int], mail: dict[str, int], stages: Stages) -> Stage:
    if min(examples.values()) < stages.learning:
        return "starter"
    return "trained" if min(mail.values()) >= stages.trained else "learning"
