"""A score, the stage and the thresholds to a decision with its reason. No I/O."""

from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address
from typing import Literal

from mailfilter.config import Settings, Thresholds
from mailfilter.model.score import Action, Score
from mailfilter.model.version import Stage

Verdict = Literal["ham", "unsure", "spam"]
Reason = Literal[
    "model",  # the probability and the thresholds alone
    "stage",  # the rest name what made the action milder than that
    "doubt",
    "after_queue",
    "never_reject",
    "gtube",  # the test string
    "error",  # scoring failed
]
_CERTAIN = Score(log_odds=100.0)


@dataclass(frozen=True, slots=True)
class Envelope:
    sender: str = ""
    recipients: tuple[str, ...] = ()
    client: IPv4Address | IPv6Address | None = None
    queued: bool = False  # an MTA in front of us has accepted the message already


@dataclass(frozen=True, slots=True)
class Decision:
    probability: float
    log_odds: float
    verdict: Verdict
    action: Action
    reason: Reason
    model: str
    fault: str | None = None  # where scoring failed


def decide(
    score: Score, model: str, stage: Stage, envelope: Envelope, settings: Settings
) -> Decision:
    """SMTP has one reply and one copy for all recipients, so the mildest of them decides."""
    probability = score.probability

    def decision(verdict: Verdict, action: Action, reason: Reason) -> Decision:
        return Decision(probability, score.log_odds, verdict, action, reason, model)

    each = [_thresholds(r, settings) for r in envelope.recipients] or [settings.thresholds]
    flag = max(thresholds.flag for thresholds in each)
    if probability < flag:
        is_ham = probability + flag <= 1 and stage != "starter"
        return decision("ham" if is_ham else "unsure", "accept", "model")
    if stage == "starter":
        return decision("unsure", "accept", "stage")
    if score.at_most == "accept":
        return decision("unsure", "accept", "doubt")
    if not all(t.reject is not None and probability >= t.reject for t in each):
        return decision("spam", "flag", "model")
    if obstacle := _against_rejecting(score, stage, envelope, settings):
        return decision("spam", "flag", obstacle)
    return decision("spam", "reject", "model")


def decide_test_string(model: str, envelope: Envelope, settings: Settings) -> Decision:
    """It is certain spam at any stage."""
    return replace(decide(_CERTAIN, model, "trained", envelope, settings), reason="gtube")


def held_back(stage: Stage, settings: Settings) -> str | None:
    """Say which threshold the stage keeps from working, if any."""
    if stage == "starter":
        return (
            "nothing is flagged or rejected until there are "
            f"{settings.stages.learning} examples of each label"
        )
    if stage == "learning" and may_reject(settings):
        return (
            f"nothing is rejected until there are {settings.stages.trained} examples of each "
            "label, not counting CSV rows"
        )
    return None


def may_reject(settings: Settings) -> bool:
    rejects = [settings.thresholds.reject, *(rule.reject for rule in settings.recipients)]
    return not settings.after_queue and any(reject is not None for reject in rejects)


def _thresholds(recipient: str, settings: Settings) -> Thresholds:
    for rule in settings.recipients:
        if _matches(recipient, rule.match):
            return Thresholds(rule.flag, rule.reject)
    return settings.thresholds


def _against_rejecting(
    score: Score, stage: Stage, envelope: Envelope, settings: Settings
) -> Reason | None:
    never = settings.never_reject
    if stage != "trained":
        return "stage"
    if score.at_most != "reject":
        return "doubt"
    if settings.after_queue or envelope.queued:  # the MTA would bounce to a forged sender
        return "after_queue"
    if (
        any(_matches(envelope.sender, pattern) for pattern in never.senders)
        or any(_matches(r, pattern) for r in envelope.recipients for pattern in never.recipients)
        or (envelope.client is not None and any(envelope.client in net for net in never.clients))
    ):
        return "never_reject"
    return None


def _matches(address: str, pattern: str) -> bool:
    """Ignore case and quotes; `ann+lists@` is also `ann@`; RFC 5321 allows a bare `postmaster`."""
    address = address.lower().replace('"', "")
    local, _, domain = (address if "@" in address else address + "@").rpartition("@")
    return any(
        fnmatchcase(f"{name}@{domain}", pattern) for name in (local, local.partition("+")[0])
    )
