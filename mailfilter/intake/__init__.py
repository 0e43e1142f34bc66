"""One message from any front end: its id, its decision, the counts and its line in the log."""

import random
from dataclasses import dataclass, field

from mailfilter.config import Settings
from mailfilter.counters import Counters
from mailfilter.intake.lane import Lane
from mailfilter.log import log
from mailfilter.model.scorer import Scorer
from mailfilter.policy import Decision, Envelope
from mailfilter.screening import screen

_SMALL = 16 * 1024  # bytes; no message of this size takes long to score


@dataclass(frozen=True, slots=True)
class Arrival:
    """What is known of a message besides its bytes."""

    envelope: Envelope
    id: str = field(default_factory=lambda: f"{random.getrandbits(48):012x}")


@dataclass(frozen=True, slots=True)
class Outcome:
    """How the front end's part ended."""

    size: int
    seconds: float  # from the end of the message to the reply
    carried_out: bool  # the MTA took it, or we rejected it; otherwise it may come again
    reply: str
    reply_by: str | None


class Intake:
    """A reload swaps `settings` and `scorer`."""

    def __init__(self, settings: Settings, scorer: Scorer, counters: Counters) -> None:
        self.settings = settings
        self.scorer = scorer
        self.counters = counters
        self.lane = Lane()

    async def decide(self, raw: bytes, arrival: Arrival) -> Decision:
        """`raw` is the message or its excerpt. Never raises."""

        def work() -> Decision:
            return screen(raw, arrival.envelope, self.scorer, self.settings)

        return work() if len(raw) <= _SMALL else await self.lane.run(work)

    def record(self, arrival: Arrival, decision: Decision | None, outcome: Outcome) -> None:
        """Call once for each message, however it ended, even before there was a decision."""
        if decision and outcome.carried_out:
            self.counters.add(decision.action)
            self.counters.observe("probability", decision.probability)
            self.counters.observe("latency", outcome.seconds)
        if decision and decision.fault:
            self.counters.add("scoring")
        log(
            "message",
            id=arrival.id,
            client=arrival.envelope.client,
            sender=arrival.envelope.sender,
            recipients=len(arrival.envelope.recipients),
            size=outcome.size,
            probability=decision and f"{decision.probability:.4f}",
            action=decision.action if decision else "none",
            reason=decision.reason if decision and decision.reason != "model" else None,
            cause=decision and decision.fault,
            model=decision and decision.model,
            time_ms=f"{1000 * outcome.seconds:.1f}",
            reply=outcome.reply,
            reply_by=outcome.reply_by,
        )
