"""What a front end knows of a message besides its bytes, and what it is told to do with it."""

import random
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from mailfilter.intake.spool import Spool
from mailfilter.journal.entry import Entry
from mailfilter.message.heading import Heading
from mailfilter.message.stamping import observation, stamp
from mailfilter.message.tagging import with_note
from mailfilter.policy import Decision, Envelope


@dataclass(frozen=True, slots=True)
class Arrival:
    envelope: Envelope
    only_observed: bool = False  # whatever is decided, it passes unchanged
    is_past_dmarc: bool = False  # no check of its signature comes after us
    is_trusted: bool = True  # it is real mail, so its sender may be remembered
    id: str = field(default_factory=lambda: f"{random.getrandbits(48):012x}")
    time: float = field(default_factory=time.time)


class Judgement(NamedTuple):
    decision: Decision
    heading: Heading
    identity: bytes
    other_flagged: bool = False
    subject_tag: str | None = None  # to be put in
    copy: Spool | None = None  # to be kept, once the message has been passed on
    is_recorded: bool = False  # the journal has it already

    def stamp(self, arrival: Arrival, tag_note: str | None) -> bytes:
        """Our header lines."""
        decision = self.decision
        reason = None if decision.reason == "model" else decision.reason
        details = {"model": decision.model, "id": arrival.id, "reason": reason}
        if arrival.only_observed:
            probability = f"{decision.probability:.4f}"
            return observation(decision.action, probability=probability, **details)
        return with_note(stamp(decision.probability, decision.verdict, **details), tag_note)


class Outcome(NamedTuple):
    """How the front end's part ended."""

    size: int
    seconds: float  # from the end of the message to the reply
    carried_out: bool  # the MTA took it, or we rejected it; otherwise it may come again
    reply: str | None
    reply_by: str | None


def entry_of(
    arrival: Arrival, judgement: Judgement | None, size: int, failure: str | None
) -> Entry:
    envelope = arrival.envelope
    client = str(envelope.client) if envelope.client else None
    start = (arrival.id, arrival.time, client, envelope.helo, envelope.sender, envelope.recipients)
    if judgement is None:
        unread = Entry(*start, size, "none", "unfinished", failure, identity=arrival.id.encode())
        return unread._replace(observed=arrival.only_observed)
    decision = judgement.decision
    return Entry(
        *start,
        size,
        decision.action,
        decision.reason,
        failure,
        author=next(iter(judgement.heading.authors), ""),
        subject=judgement.heading.subject,
        identity=judgement.identity or arrival.id.encode(),
        probability=decision.probability,
        verdict=decision.verdict,
        model=decision.model,
        rule=decision.rule,
        forged=decision.is_forged,
        observed=arrival.only_observed,
        other_flagged=judgement.other_flagged,
    )
