"""Envelope and bytes to a decision: message, then model, then policy. Never raises."""

from mailfilter import policy
from mailfilter.config import Settings
from mailfilter.log import fault
from mailfilter.message.canonical import canonical
from mailfilter.message.features import features
from mailfilter.message.parse import parse
from mailfilter.model.scorer import Scorer
from mailfilter.policy import Decision, Envelope

# In two halves, so that this file can be sent by mail.
GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*" + "GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"


def screen(raw: bytes, envelope: Envelope, scorer: Scorer, settings: Settings) -> Decision:
    version = scorer.version
    try:
        mail = parse(canonical(raw))
        if GTUBE in mail.text:
            return policy.decide_test_string(version, envelope, settings)
        score = scorer.score(features(mail))
        return policy.decide(score, version, envelope, settings)
    except Exception as error:  # promise: trouble in scoring lets the message through
        return Decision(0.5, 0.0, "unsure", "accept", "error", version.id, fault(error))
