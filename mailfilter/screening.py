"""Envelope and bytes to a verdict: the one entry for SMTP and the command line. Never raises."""

from dataclasses import dataclass

from mailfilter.config import Settings
from mailfilter.log import fault
from mailfilter.message.canonical import canonical
from mailfilter.message.features import features
from mailfilter.message.parse import parse
from mailfilter.model.scorer import Scorer, sigmoid
from mailfilter.policy import Action, Envelope, Verdict, decide

# In two halves, so that this file can be sent by mail.
GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*" + "GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
_CERTAIN = 100.0


@dataclass(frozen=True, slots=True)
class Screening:
    probability: float
    log_odds: float
    verdict: Verdict
    action: Action
    model: str
    reason: str | None = None  # set when the model did not decide
    failed: bool = False


def screen(raw: bytes, envelope: Envelope, scorer: Scorer, settings: Settings) -> Screening:
    model = scorer.version.id
    try:
        mail = parse(canonical(raw))
        if GTUBE in mail.plain or GTUBE in mail.text:
            return Screening(
                1.0, _CERTAIN, *decide(1.0, "trained", envelope, settings), model, "GTUBE"
            )
        log_odds = scorer.log_odds(features(mail))
        probability = sigmoid(log_odds)
        stage = scorer.version.stage(settings.stages)
        return Screening(
            probability, log_odds, *decide(probability, stage, envelope, settings), model
        )
    except Exception as error:  # promise: trouble in scoring lets the message through
        return Screening(0.5, 0.0, "unsure", "accept", model, fault(error), failed=True)
