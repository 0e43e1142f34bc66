"""Envelope and bytes to what the model would do: message, then model, then policy. Never raises."""

from typing import NamedTuple

from mailfilter.config import Settings
from mailfilter.log import fault
from mailfilter.message.canonical import canonical
from mailfilter.message.features import features
from mailfilter.message.heading import Heading, heading_of
from mailfilter.message.parse import parse
from mailfilter.model.scorer import Scorer
from mailfilter.policy import Decision, Envelope, thresholds
from mailfilter.policy.decision import mildest

# In two halves, so that this file can be sent by mail.
GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*" + "GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"


class Screened(NamedTuple):
    form: bytes  # the canonical one
    heading: Heading
    by_recipient: dict[str, Decision]
    decision: Decision  # the mildest of those


def screen(raw: bytes, envelope: Envelope, scorer: Scorer, settings: Settings) -> Screened:
    version, form, heading = scorer.version, b"", Heading()
    own = {each: thresholds.settings_for(each, settings) for each in envelope.recipients or [""]}
    try:
        form = canonical(raw)
        mail = parse(form)
        heading = heading_of(mail)
        score = None if GTUBE in mail.text else scorer.score(features(mail))
        decisions = {
            rule: thresholds.decide(score, version, rule, envelope, settings)
            if score
            else thresholds.decide_test_string(version, rule, envelope, settings)
            for rule in set(own.values())
        }
        by_recipient = {each: decisions[rule] for each, rule in own.items()}
        return Screened(form, heading, by_recipient, mildest(by_recipient.values()))
    except Exception as error:  # promise: trouble in scoring lets the message through
        unsure = Decision(0.5, 0.0, "unsure", "accept", "error", version.id, fault(error))
        return Screened(form, heading, dict.fromkeys(own, unsure), unsure)
