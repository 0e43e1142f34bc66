"""Probability, stage and thresholds to a verdict and an action. No I/O."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address
from typing import Literal

from mailfilter.config import Settings, Thresholds
from mailfilter.model.version import Stage

Verdict = Literal["ham", "unsure", "spam"]
Action = Literal["accept", "flag", "reject"]


@dataclass(frozen=True, slots=True)
class Envelope:
    sender: str = ""
    recipients: tuple[str, ...] = ()
    client: IPv4Address | IPv6Address | None = None
    queued: bool = False  # an MTA in front of us has accepted the message already


def decide(
    probability: float, stage: Stage, envelope: Envelope, settings: Settings
) -> tuple[Verdict, Action]:
    """SMTP has one reply and one copy for all recipients, so the mildest of them decides."""
    if stage == "starter":
        return "unsure", "accept"
    each = [_thresholds(r, settings) for r in envelope.recipients] or [settings.thresholds]
    flag = max(thresholds.flag for thresholds in each)
    if probability < flag:
        return ("ham" if probability + flag <= 1 else "unsure"), "accept"
    sure = all(t.reject is not None and probability >= t.reject for t in each)
    rejected = sure and stage == "trained" and not _exempt(envelope, settings)
    return "spam", "reject" if rejected else "flag"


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


def _exempt(envelope: Envelope, settings: Settings) -> bool:
    never = settings.never_reject
    return (
        settings.after_queue  # the MTA would bounce to a sender who is probably forged
        or envelope.queued
        or any(_matches(envelope.sender, pattern) for pattern in never.senders)
        or any(_matches(r, pattern) for r in envelope.recipients for pattern in never.recipients)
        or (envelope.client is not None and any(envelope.client in net for net in never.clients))
    )


def _matches(address: str, pattern: str) -> bool:
    """Ignore case and quotes; `ann+lists@` is also `ann@`; RFC 5321 allows a bare `postmaster`."""
    address = address.lower().replace('"', "")
    local, _, domain = (address if "@" in address else address + "@").rpartition("@")
    return any(
        fnmatchcase(f"{name}@{domain}", pattern) for name in (local, local.partition("+")[0])
    )
