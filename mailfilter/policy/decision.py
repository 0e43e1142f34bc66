"""What is decided about a message, and the envelope that it is decided for."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address
from typing import Literal, NamedTuple

from mailfilter.model.score import Action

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
    "allowed",  # these two are rules
    "blocked",
    "reply",  # these six are what we know of the sender
    "junked",
    "correspondent",
    "regular",
    "known_sender",
    "unchecked",  # or could not find out in time
    "no_copy",  # the journal could not keep it, so rejecting would have left no way back
]
_MILDEST_FIRST = [("accept", "unsure"), ("accept", "ham"), ("flag", "spam"), ("reject", "spam")]


class Envelope(NamedTuple):
    sender: str = ""
    recipients: tuple[str, ...] = ()
    client: IPv4Address | IPv6Address | None = None
    queued: bool = False  # an MTA in front of us has accepted the message already
    helo: str = ""


class Decision(NamedTuple):
    probability: float
    log_odds: float
    verdict: Verdict
    action: Action
    reason: Reason
    model: str
    fault: str | None = None  # where scoring failed
    rule: int | None = None  # the number of the one that applied
    is_forged: bool = False  # as far as that was looked into


def mildest(decisions: Iterable[Decision]) -> Decision:
    """SMTP has one reply and one copy for all recipients."""
    return min(decisions, key=lambda each: _MILDEST_FIRST.index((each.action, each.verdict)))
