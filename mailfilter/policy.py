"""A score, the stage and the thresholds to a decision with its reason. No I/O."""

from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address
from typing import Literal

from mailfilter.config import Settings, Thresholds
from mailfilter.label import LABELS
from mailfilter.model.score import Action, Score
from mailfilter.model.version import MOST_HAM, Version

Verdict = Literal["ham", "unsure", "spam"]
Reason = Literal[
    "model",  # the probability and the thresholds alone
    "correction",  # it is a near copy of a message that was taught singly
    "stage",  # these five name what made the action milder than the thresholds would
    "held_back",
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


def decide(score: Score, model: Version, envelope: Envelope, settings: Settings) -> Decision:
    """SMTP has one reply and one copy for all recipients, so the mildest of them decides."""
    probability, stage = score.probability, model.stage(settings.stages)
    cause: Reason = "correction" if score.corrected else "model"

    def decision(verdict: Verdict, action: Action, reason: Reason) -> Decision:
        return Decision(probability, score.log_odds, verdict, action, reason, model.id)

    each = [_thresholds(r, settings) for r in envelope.recipients] or [settings.thresholds]
    flag = max(thresholds.flag for thresholds in each)
    if probability < flag:
        is_ham = probability + flag <= 1 and stage != "starter"
        return decision("ham" if is_ham else "unsure", "accept", cause)
    if stage == "starter":
        return decision("unsure", "accept", "stage")
    if score.at_most == "accept":
        return decision("unsure", "accept", "doubt")
    if "flag" in model.unsafe and not score.corrected:
        return decision("unsure", "accept", "held_back")
    if not all(t.reject is not None and probability >= t.reject for t in each):
        return decision("spam", "flag", cause)
    if obstacle := _against_rejecting(score, model, envelope, settings):
        return decision("spam", "flag", obstacle)
    return decision("spam", "reject", "model")


def decide_test_string(model: Version, envelope: Envelope, settings: Settings) -> Decision:
    """It is certain spam, whatever the model has been taught."""
    enough: dict[str, int] = dict.fromkeys(LABELS, settings.stages.trained)
    trusted = replace(model, id="", examples=enough, mail=enough, unsafe={})
    return replace(decide(_CERTAIN, trusted, envelope, settings), reason="gtube", model=model.id)


def held_back(model: Version, settings: Settings) -> str | None:
    """Say which threshold is kept from working, if any, and why."""
    stage = model.stage(settings.stages)
    if stage == "starter":
        return f"nothing is flagged or rejected until there are {settings.stages.learning} ham"
    if stage == "learning" and may_reject(settings) and "flag" not in model.unsafe:
        return (
            f"nothing is rejected until there are {settings.stages.trained} examples of each "
            "label, not counting CSV rows"
        )
    return danger(model, settings)


def danger(model: Version, settings: Settings) -> str | None:
    """Say which action is held back because it would hit too much ham, if any."""
    if "flag" in model.unsafe:
        action, effect = "flag", "only corrections are flagged, and nothing is rejected"
    elif model.unsafe and may_reject(settings) and model.stage(settings.stages) == "trained":
        action, effect = "reject", "nothing is rejected"
    else:
        return None
    return (
        f"{effect}, because this model would {action} {model.unsafe[action]:.1%} of the held-out "
        f"ham, where {MOST_HAM[action]:.1%} is the limit"
    )


def may_reject(settings: Settings) -> bool:
    rejects = [settings.thresholds.reject, *(rule.reject for rule in settings.recipients)]
    return not settings.after_queue and any(reject is not None for reject in rejects)


def _thresholds(recipient: str, settings: Settings) -> Thresholds:
    for rule in settings.recipients:
        if _matches(recipient, rule.match):
            return Thresholds(rule.flag, rule.reject)
    return settings.thresholds


def _against_rejecting(
    score: Score, model: Version, envelope: Envelope, settings: Settings
) -> Reason | None:
    never = settings.never_reject
    if score.corrected:
        return "correction"
    if model.stage(settings.stages) != "trained":
        return "stage"
    if score.at_most != "reject":
        return "doubt"
    if model.unsafe:
        return "held_back"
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
