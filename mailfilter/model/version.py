"""What model.json says about one version of the model."""

from dataclasses import dataclass, field
from typing import Literal

from mailfilter.config import Stages

FORMAT = 2  # of a version's folder
FEATURE_VERSION = 5  # of `message/`; models and cached features of another are rebuilt
SERVED_FEATURES = (1, FEATURE_VERSION)  # 1 is near enough to serve until that is done
STARTER = "starter"
MOST_HAM = {"flag": 0.02, "reject": 0.002}  # an action that would hit more is held back

Stage = Literal["starter", "learning", "trained"]


@dataclass(frozen=True)
class Calibration:
    intercept: float  # the slope is in the weights
    usual_known: float  # the median share of a held-out message's features that were known
    usual_letters: float  # the same for its groups of letters
    text_only: bool  # the examples were CSV rows, which say nothing about headers or markup
    likeness: float = 0.5  # the second opinion's intercept; alone, this value changes nothing


@dataclass(frozen=True)
class Version:
    id: str
    created: float
    examples: dict[str, int]
    mail: dict[str, int]  # the examples that are not CSV rows
    features: int
    calibration: Calibration
    corrections: int = 0  # examples that were taught singly
    contradicted: int = 0  # examples taught in bulk that the rest speak against
    # The actions that would hit too much ham, with the share of held-out ham that each hit.
    unsafe: dict[str, float] = field(default_factory=dict)
    # If only the corrections are new: the version that all else is from, until the next rebuild.
    base: str | None = None
    files: dict[str, int] = field(default_factory=dict)  # CRC-32 by name
    format: int = FORMAT
    feature_version: int = FEATURE_VERSION

    def stage(self, stages: Stages) -> Stage:
        return "starter" if self.id == STARTER else stage_of(self.examples, self.mail, stages)


def stage_of(examples: dict[str, int], mail: dict[str, int], stages: Stages) -> Stage:
    if examples["ham"] < stages.learning:
        return "starter"
    return "trained" if min(mail.values()) >= stages.trained else "learning"
