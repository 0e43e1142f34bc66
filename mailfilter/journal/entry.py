"""What the journal says of one message."""

import re
from typing import NamedTuple

ID = re.compile(r"[0-9a-f]{12}")


class Entry(NamedTuple):
    id: str
    time: float
    client: str | None
    helo: str
    sender: str  # of the envelope
    recipients: tuple[str, ...]
    size: int
    action: str  # accept, flag or reject; none if it ended before there was a decision
    reason: str
    failure: str | None = None  # the reply, if the message was neither passed on nor rejected
    author: str = ""  # the address in From
    subject: str = ""
    identity: bytes = b""  # as an example's; if it was not read, its id
    probability: float | None = None
    verdict: str | None = None
    model: str | None = None
    rule: int | None = None
    forged: bool = False
    observed: bool = False  # the action is only what would have been done
    other_flagged: bool = False  # by another filter, while we observed
    # These two come later.
    released: tuple[str, ...] = ()  # to these recipients
    copy_size: int | None = None

    @property
    def number(self) -> int:
        """Orders the entries. The id tells apart those of the same microsecond."""
        return number_at(self.time) | int(self.id, 16) % 1024

    @property
    def was_rejected(self) -> bool:
        return self.action == "reject" and not self.observed

    @property
    def awaits_release(self) -> bool:
        is_with_all = set(self.recipients) <= set(self.released)
        return self.was_rejected and self.copy_size is not None and not is_with_all

    @property
    def disagrees(self) -> bool:
        """With the other filter."""
        is_judged = self.observed and self.action != "none"
        return is_judged and self.other_flagged == (self.action == "accept")


def number_at(time: float) -> int:
    return int(max(time, 0) * 10**6) * 1024
