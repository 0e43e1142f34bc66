"""The evaluation as the review page keeps it: plain data, to be used without scikit-learn."""

import dataclasses
import time
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from mailfilter.config import Settings
from mailfilter.examples import database, texts
from mailfilter.progress import Progress
from mailfilter.state import State


class Doubted(NamedTuple):
    identity: bytes
    label: str
    probability: float
    message: str


class Price(NamedTuple):
    """What a threshold would catch of the held-out examples."""

    threshold: float
    ham: int
    spam: int


@dataclasses.dataclass(frozen=True)
class Appraisal:
    time: float
    html: str  # the report, without its suspects
    ham: Sequence[float]  # the probabilities, in rising order
    spam: Sequence[float]
    suspects: list[Doubted]

    def price(self, threshold: float) -> Price:
        ham, spam = (len(each) - bisect_left(each, threshold) for each in (self.ham, self.spam))
        return Price(threshold, ham, spam)


def appraise(settings: Settings, progress: Progress) -> Appraisal:
    from scipy.special import expit  # these take a second and 100 MB

    from mailfilter.evaluation import report
    from mailfilter.operations.evaluating import evaluate

    with database.for_reading(State(settings.state_dir)) as db:
        ((trial, summary),) = evaluate(settings, progress=progress).results
        suspects = [
            Doubted(identity, each.label, each.probability, each.message)
            for each in summary.suspects
            if each.example and (identity := texts.identity_of(db, each.example))
        ]
    html = report.section(trial, dataclasses.replace(summary, suspects=[]))
    ham, spam = (sorted(expit(trial.log_odds[trial.is_spam == n]).tolist()) for n in (0, 1))
    return Appraisal(time.time(), html, ham, spam, suspects)
