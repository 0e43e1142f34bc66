"""What model.json says about one version of the model."""

from dataclasses import dataclass, field
from typing import Literal

from mailfilter.config import Stages

FORMAT = 2  # of a version's folder
FEATURE_VERSION = 3  # of `message/`; models and cached features of another are rebuilt
OLDEST_SERVED_FEATURES = 1  # from here on they are near enough to serve until that is done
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
    files: dict[str, int] = field(default_factory=dict)  # CRC-32 by name
    format: int = FORMAT
    feature_version: int = FEATURE_VERSION

    def stage(self, stages: Stages) -> Stage:
        return "starter" if self.id == STARTER else stage_of(self.examples, self.mail, stages)


def stage_of(examples: dict[str, int], mail: dict[str, int], stages: Stages) -> Stage:
    if min(examples.values()) < stages.learning:
        return "starter"
    return "trained" if min(mail.values()) >= stages.trained else "learning"
