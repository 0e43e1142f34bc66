"""How a sender stands with a recipient, by the facts that were taught and those seen in mail."""

from collections.abc import Mapping
from dataclasses import dataclass

from mailfilter.addresses import domain_of
from mailfilter.message.domains import registered_domain
from mailfilter.message.heading import Heading
from mailfilter.policy.standing import Standing
from mailfilter.senders.facts import ANYONE, TaughtFacts, key
from mailfilter.senders.sightings import DAY, LAPSE, Sighting

_FEWEST_MESSAGES, _SHORTEST_SPAN = 5, 14 * DAY  # of a frequent or regular sender
_REPLY_TIME = 30 * DAY


def keys_of_accepted(author: str, recipients: tuple[str, ...], as_ham: bool) -> set[int]:
    """The facts that a message shows by being accepted."""
    keys = {key("accepted", recipient, author) for recipient in (*recipients, ANYONE)}
    if as_ham:
        keys |= {key("ham", recipient, author) for recipient in recipients}
    return keys


def site_of(address: str) -> str:
    return f"@{registered_domain(domain_of(address))}"


def keys_wanted(heading: Heading, recipients: tuple[str, ...]) -> set[int]:
    """All facts that bear on a message."""
    author = heading.author
    keys = keys_of_accepted(author, recipients, as_ham=True) | {key("written to", author)}
    parties = (author, site_of(author)) if heading.answers else ()
    return keys | {key("sent", who, each) for who in parties for each in heading.answers}


@dataclass(frozen=True)
class Acquaintance:
    taught: TaughtFacts
    seen: Mapping[int, Sighting]  # of `keys_wanted`
    now: float

    def added_to(self, standing: Standing, heading: Heading, recipient: str) -> Standing:
        author = heading.author
        return standing._replace(
            answers_us=self._answers(heading, author, _REPLY_TIME),
            answers_for_domain=self._answers(heading, site_of(author), LAPSE),
            written_to=self._last(key("written to", author)) is not None,
            regular=self._is_steady(key("ham", recipient, author)),
            frequent=self._is_steady(key("accepted", recipient, author)),
            frequent_at_site=standing.junked and self._is_steady(key("accepted", ANYONE, author)),
        )

    def _answers(self, heading: Heading, who: str, within: float) -> bool:
        sent = (self._last(key("sent", who, each)) for each in heading.answers)
        return any(time is not None and time > self.now - within for time in sent)

    def _last(self, fact: int) -> float | None:
        seen = [self.seen[fact].last] if fact in self.seen else []
        return max([*self.taught.times(fact)[-1:], *seen], default=None)

    def _is_steady(self, fact: int) -> bool:
        times: list[float] = list(self.taught.times(fact))
        count = len(times)
        if seen := self.seen.get(fact):
            # What was taught after we began to see this mail has probably been counted already.
            earlier = sum(time < seen.first - DAY for time in times)
            count, times = max(count, earlier + seen.times), [*times, seen.first, seen.last]
        return (
            count >= _FEWEST_MESSAGES
            and max(times) - min(times) >= _SHORTEST_SPAN
            and max(times) > self.now - LAPSE
        )
