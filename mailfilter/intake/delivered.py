"""Judge a message that has been delivered already, as `filter` and IMAP get it.

Its envelope is what the header says, there is no client to check, and nothing can be rejected.
"""

import time
from collections.abc import AsyncIterator
from typing import NamedTuple

from mailfilter.intake import Intake
from mailfilter.intake.arrival import Arrival, Judgement, Outcome
from mailfilter.intake.holding import Holding
from mailfilter.message.heading import addresses_in, all_fields, first
from mailfilter.policy import Envelope
from mailfilter.senders.recipients import delivered_to, of_user

PIECE = 128 * 1024


class Source(NamedTuple):
    name: str  # for the journal and the log
    user: str | None = None  # whose mail it is: an address or a login
    is_trusted: bool = True  # if not, it could be making the message up, so nothing is remembered
    is_trial: bool = False  # it leaves no trace


async def judge_delivered(
    intake: Intake, pieces: AsyncIterator[bytes], source: Source
) -> tuple[Arrival, Judgement]:
    """Line ends are CRLF, and the first piece holds the header."""
    started, start = time.perf_counter(), await anext(pieces, b"")
    holding = Holding(intake.settings.only_observes)
    await holding.add(start, last=False)
    async for piece in pieces:
        turn = time.process_time()
        await holding.add(piece, last=False)
        await intake.lane.pause_upload(time.process_time() - turn)
    await holding.add(b"", last=True)
    arrival = Arrival(
        _envelope(start, source), intake.settings.only_observes, is_trusted=source.is_trusted
    )
    judgement = await holding.judge(intake, arrival)
    if not source.is_trial:
        outcome = Outcome(holding.size, time.perf_counter() - started, True, None, source.name)
        intake.record(arrival, judgement, outcome)
    return arrival, judgement


async def in_pieces(raw: bytes) -> AsyncIterator[bytes]:
    for start in range(0, len(raw), PIECE):
        yield raw[start : start + PIECE]


def _envelope(start: bytes, source: Source) -> Envelope:
    fields = all_fields(start)
    sender = next(iter(addresses_in(first(fields, "return-path"))), "")
    recipients = of_user(source.user, fields) if source.user else delivered_to(fields)
    return Envelope(sender, recipients[:1], queued=True, helo=source.name)
