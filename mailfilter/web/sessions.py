"""Who is logged in. Sessions are only in memory, so a restart ends them all."""

import hashlib
import secrets
import time
from dataclasses import dataclass, field

from mailfilter.web.tasks import Task

IDLE_SECONDS, LONGEST_SECONDS = 3600, 12 * 3600


@dataclass
class Session:
    person: str  # as a teacher
    form_token: str = field(default_factory=secrets.token_urlsafe)  # which no other site can know
    started: float = field(default_factory=time.time)
    used: float = field(default_factory=time.time)
    tasks: dict[str, Task] = field(default_factory=dict)  # those that are still shown, by id
    deeds: list[Task] = field(default_factory=list)  # the latest that are not undone, oldest first

    @property
    def has_ended(self) -> bool:
        return time.time() > min(self.used + IDLE_SECONDS, self.started + LONGEST_SECONDS)


class Sessions:
    def __init__(self) -> None:
        self._by_digest: dict[bytes, Session] = {}

    def begin(self, person: str) -> str:
        """Return the cookie."""
        self._by_digest = {key: each for key, each in self._by_digest.items() if not each.has_ended}
        cookie = secrets.token_urlsafe()
        self._by_digest[_digest(cookie)] = Session(person)
        return cookie

    def find(self, cookie: str) -> Session | None:
        session = self._by_digest.get(_digest(cookie))
        return session if session and not session.has_ended else None

    def end(self, cookie: str) -> None:
        self._by_digest.pop(_digest(cookie), None)


def _digest(cookie: str) -> bytes:
    """So that the time of a look-up says nothing of a cookie."""
    return hashlib.sha256(cookie.encode(errors="replace")).digest()
