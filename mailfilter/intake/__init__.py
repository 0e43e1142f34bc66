"""One message from any front end: its decision, the counts, its line in the log and its entry."""

import asyncio
import time
from typing import NamedTuple

from mailfilter.config import Settings
from mailfilter.counters import Counters
from mailfilter.intake.arrival import Arrival, Judgement, Outcome, entry_of
from mailfilter.intake.lane import Lane
from mailfilter.intake.recorder import Recorder
from mailfilter.intake.spool import Spool
from mailfilter.intake.vetting import Vetting
from mailfilter.journal import releases
from mailfilter.journal.writing import Record
from mailfilter.log import log
from mailfilter.message.canonical import canonical, identity
from mailfilter.message.heading import all_fields, is_flagged_by_other_filter
from mailfilter.message.stamping import ForgeryFilter
from mailfilter.model.scorer import Scorer
from mailfilter.policy import Envelope, thresholds
from mailfilter.screening import Screened, screen
from mailfilter.senders.acquaintance import keys_of_accepted
from mailfilter.senders.facts import TaughtFacts
from mailfilter.senders.outgoing import has_come_in, keys_of_sent
from mailfilter.senders.rules import Rules
from mailfilter.shared_database import Unusable
from mailfilter.state import State

_SMALL = 16 * 1024  # bytes; no message of this size takes long to score
_LOGGED_RECIPIENTS = 5


class InForce(NamedTuple):
    """All that a reload replaces."""

    settings: Settings
    scorer: Scorer
    rules: Rules
    taught: TaughtFacts


class Intake:
    def __init__(self, in_force: InForce, counters: Counters) -> None:
        settings = in_force.settings
        self.counters = counters
        self.lane = Lane()
        self._recorder = Recorder(settings, counters)
        self._vetting = Vetting(State(settings.state_dir), in_force.rules, in_force.taught)
        self.reload(in_force)

    def reload(self, in_force: InForce) -> None:
        self.settings, self._scorer, self._vetting.rules, self._vetting.taught = in_force
        self._recorder.settings = self.settings

    async def judge(self, raw: bytes, arrival: Arrival, whole: Spool | None) -> Judgement:
        """`raw` is the message or its excerpt; `whole` is None if there was no room to hold it."""
        settings, envelope = self.settings, arrival.envelope

        def work() -> Screened:
            as_stamped = ForgeryFilter().feed(raw, last=True) if arrival.only_observed else raw
            return screen(as_stamped, envelope, self._scorer, settings)

        screened = work() if len(raw) <= _SMALL else await self.lane.run(work)
        judgement = Judgement(
            await self._vetting.decide(screened, envelope, whole, settings),
            screened.heading,
            identity(screened.form) if screened.form and settings.journal.days else b"",
            other_flagged=arrival.only_observed and is_flagged_by_other_filter(raw),
        )
        if self._is_worth_a_copy(judgement):
            judgement = judgement._replace(copy=whole)
            if judgement.decision.action == "reject" and not arrival.only_observed:
                judgement = await self._with_way_back(arrival, judgement)
        if judgement.decision.action == "flag" and not arrival.only_observed:
            own = (thresholds.settings_for(to, settings) for to in screened.by_recipient)
            tags = [each.subject_tag for each in own]
            is_safe = arrival.is_past_dmarc or envelope.queued
            if all(tags) and (is_safe or await self._vetting.may_alter(screened, envelope, whole)):
                judgement = judgement._replace(subject_tag=tags[0])
        return judgement

    def _is_worth_a_copy(self, judgement: Judgement) -> bool:
        journal, verdict = self.settings.journal, judgement.decision.verdict
        if not journal.keeps_copies:
            return False
        if journal.copies == "all" or verdict == "spam" or judgement.other_flagged:
            return True
        return verdict == "unsure" and self._scorer.version.stage(self.settings.stages) != "starter"

    async def _with_way_back(self, arrival: Arrival, judgement: Judgement) -> Judgement:
        """A message is rejected only once its copy is safe."""
        if copy := judgement.copy:
            entry = entry_of(arrival, judgement, copy.size, failure=None)
            if await self._recorder.keep(Record(entry, copy)):
                return judgement._replace(copy=None, is_recorded=True)
        else:
            self._recorder.report("full", "there is no room for a large message while it waits")
        flagged = judgement.decision._replace(action="flag", reason="no_copy")
        return judgement._replace(decision=flagged)

    def record(self, arrival: Arrival, judgement: Judgement | None, outcome: Outcome) -> None:
        """Call once for each message, however it ended, even before there was a decision."""
        done = judgement if outcome.carried_out else None
        if done:
            self.counters.add(done.decision.action)
            self.counters.observe("probability", done.decision.probability)
            self.counters.observe("latency", outcome.seconds)
            self._remember(arrival, done)
        if judgement and judgement.decision.fault:
            self.counters.add("scoring")
        if self.settings.journal.days and not (done and done.is_recorded):
            entry = entry_of(arrival, judgement, outcome.size, None if done else outcome.reply)
            self._recorder.add(Record(entry, done.copy if done else None))
        _log(arrival, judgement, outcome)

    def finish(self) -> None:
        self._recorder.finish()

    def note_outgoing(self, header: bytes, recipients: list[str]) -> None:
        """Of a message that one of our users sends."""
        fields = all_fields(header)
        if self.settings.journal.days and not has_come_in(fields):
            self._recorder.note(keys_of_sent(fields, recipients), None, time.time())

    async def is_being_released(self, entry_id: str, raw: bytes, envelope: Envelope) -> bool:
        """Whether the journal bears out a header that says so: its sender knows the id too."""
        try:
            state = State(self.settings.state_dir)
            entry = await asyncio.to_thread(releases.in_progress, state, entry_id)
        except (Unusable, OSError):
            return False
        return (
            entry is not None
            and set(envelope.recipients) <= set(entry.released)
            and entry.identity == identity(canonical(raw))
        )

    def _remember(self, arrival: Arrival, judgement: Judgement) -> None:
        decision, author = judgement.decision, judgement.heading.author
        facts: set[int] = set()
        is_taken = decision.action == "accept" and not decision.is_forged
        if is_taken and author and arrival.is_trusted and self.settings.journal.days:
            as_ham = decision.verdict == "ham" and decision.reason in ("model", "correction")
            facts = keys_of_accepted(author, arrival.envelope.recipients, as_ham)
        self._recorder.note(facts, self._vetting.rules.key_of(decision.rule), arrival.time)


def _log(arrival: Arrival, judgement: Judgement | None, outcome: Outcome) -> None:
    decision, envelope = judgement.decision if judgement else None, arrival.envelope
    log(
        "message",
        id=arrival.id,
        client=envelope.client,
        sender=envelope.sender,
        recipients=len(envelope.recipients),
        to=",".join(envelope.recipients[:_LOGGED_RECIPIENTS]),
        size=outcome.size,
        probability=decision and f"{decision.probability:.4f}",
        action=decision.action if decision else "none",
        reason=decision.reason if decision and decision.reason != "model" else None,
        mode="observe" if arrival.only_observed else None,
        cause=decision and decision.fault,
        model=decision and decision.model,
        time_ms=f"{1000 * outcome.seconds:.1f}",
        reply=outcome.reply,
        reply_by=outcome.reply_by,
    )
