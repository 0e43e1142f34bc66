"""From what the model would do to what is done: rules, people we know, and proof of the sender.

Rules and taught facts are in memory. Disk and DNS are asked from other threads, and only when
their answer could change the action.
"""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

from mailfilter.config import Settings
from mailfilter.intake.spool import Spool
from mailfilter.log import fault, log
from mailfilter.policy import Decision, Envelope, thresholds
from mailfilter.policy.standing import STRANGER, Case, Cases, Proof, Standing
from mailfilter.screening import Screened
from mailfilter.senders import LOOK_UP_SECONDS, facts
from mailfilter.senders.acquaintance import Acquaintance, keys_wanted
from mailfilter.senders.rules import Rules
from mailfilter.senders.sightings import Sighting, Sightings
from mailfilter.shared_database import Unusable
from mailfilter.state import State

if TYPE_CHECKING:
    from mailfilter.senders.proof import Inquiry

Answer = TypeVar("Answer")

_INQUIRY_SECONDS = 30  # with the time to hash a large message
_INQUIRIES_AT_ONCE = 32


class Vetting:
    """A reload swaps `rules` and `taught`."""

    def __init__(self, state: State, rules: Rules, taught: facts.TaughtFacts) -> None:
        self.rules, self.taught = rules, taught
        self._sightings = Sightings(state)
        self._disk = ThreadPoolExecutor(1, "sightings")
        self._network = ThreadPoolExecutor(_INQUIRIES_AT_ONCE, "proof")

    async def decide(
        self, screened: Screened, envelope: Envelope, whole: Spool | None, settings: Settings
    ) -> Decision:
        if screened.decision.fault:
            return screened.decision
        standings = await self._standings(screened, envelope, settings)
        if all(standing == STRANGER for standing in standings.values()):  # as most mail is
            return screened.decision
        each = dict.fromkeys(Case(screened.by_recipient[to], standings[to]) for to in standings)
        # A list would take a rejection for a dead address, and end the subscription.
        may_block = not screened.heading.is_list_post and not thresholds.ban(envelope, settings)
        cases = Cases(each, may_block)
        of_author, of_envelope = cases.proof_that_matters()
        if not (of_author or of_envelope):
            return cases.decide(Proof())

        def prove(inquiry: "Inquiry") -> Proof:
            spf = inquiry.of_envelope if of_envelope else "unknown"
            return Proof(inquiry.of_author() if of_author else "unproven", spf)

        return cases.decide(await self._inquire(prove, screened, envelope, whole) or Proof())

    async def may_alter(self, screened: Screened, envelope: Envelope, whole: Spool | None) -> bool:
        """Not if the MTA's DMARC check, which comes after us, would then reject the message."""
        if b"dkim-signature:" not in screened.form[: 2**17].lower():
            return True
        return not await self._inquire(lambda i: i.needs_its_signature(), screened, envelope, whole)

    async def _standings(
        self, screened: Screened, envelope: Envelope, settings: Settings
    ) -> dict[str, Standing]:
        heading, author = screened.heading, screened.heading.author
        standings = {
            to: Standing(
                self.rules.matching(heading.authors, envelope.sender, to),
                junked=bool(self.taught and self.taught.times(facts.key("junked", to, author))),
            )
            for to in screened.by_recipient
        }
        doubtful = tuple(
            to
            for to, decision in screened.by_recipient.items()
            if decision.action != "accept" or standings[to].junked
        )
        if not doubtful or not author:
            return standings
        keys = keys_wanted(heading, doubtful)
        seen = await self._seen(keys) if settings.journal.days else {}
        if seen == {} and not any(map(self.taught.times, keys)):  # as with most spam
            return standings
        known = Acquaintance(self.taught, seen or {}, time.time())
        for to in doubtful:
            standing = known.added_to(standings[to], heading, to)
            standings[to] = standing._replace(unchecked=seen is None)
        return standings

    async def _seen(self, keys: set[int]) -> dict[int, Sighting] | None:
        try:
            async with asyncio.timeout(LOOK_UP_SECONDS):
                loop = asyncio.get_running_loop()
                return await loop.run_in_executor(self._disk, self._sightings.of, keys)
        except (Unusable, OSError):  # TimeoutError is one
            return None
        except Exception as error:  # a fault of ours must not defer the message
            log("journal_trouble", what="broken", cause=fault(error))
            return None

    async def _inquire(
        self,
        question: Callable[["Inquiry"], Answer],
        screened: Screened,
        envelope: Envelope,
        whole: Spool | None,
    ) -> Answer | None:
        deadline = time.monotonic() + LOOK_UP_SECONDS

        def ask() -> Answer:
            from mailfilter.senders.proof import Inquiry  # 10 MB, which many sites never need

            author, pieces = screened.heading.author, whole.pieces if whole else None
            return question(Inquiry(author, envelope, pieces, deadline))

        try:
            async with asyncio.timeout(_INQUIRY_SECONDS):
                return await asyncio.get_running_loop().run_in_executor(self._network, ask)
        except Exception as error:  # then nothing is proven, and nothing is forged
            log("proof_failed", cause=fault(error))
            return None
