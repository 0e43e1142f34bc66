"""Clients that keep sending numbered messages, and retry as an MTA does."""

import itertools
import threading
import time

from tests.support import HOST
from tests.support.mail import GTUBE, made_up
from tests.support.wire import Client, crlf


def numbered(number, with_spam=False):
    """Every 50th is too large to be held whole, so that it is streamed."""
    padding = b"the notes on the budget\n" * (60_000 if number % 50 == 49 else number % 200)
    return crlf(
        b"X-Number: %d\n" % number
        + made_up("ham", 1000 + number)
        + (GTUBE.encode() + b"\n" if with_spam and number % 7 == 0 else b"")
        + padding
        + b"the end of %d\n" % number
    )


class Load:
    """Runs until `count` messages are settled or, without a count, until the block ends."""

    def __init__(self, port, clients, count=None, source=HOST, with_spam=False):
        self.accepted, self.deferred, self.refused = set(), [], []
        self.rejected, self._with_spam = {}, with_spam  # the number, by the id in its 550
        self._port, self._source, self._count = port, source, count
        self._numbers, self._ending = itertools.count(), False
        self._threads = [threading.Thread(target=self._send, daemon=True) for _ in range(clients)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, failure, *_):
        self._ending = bool(failure) or self._count is None
        for thread in self._threads:
            thread.join(120)

    @property
    def running(self):
        return any(thread.is_alive() for thread in self._threads)

    def _send(self):
        for number in self._numbers:
            if self._ending or (self._count is not None and number >= self._count):
                return
            for _ in range(600):
                reply = self._try(numbered(number, self._with_spam))
                if self._with_spam and number % 7 == 0 and reply.startswith("550 5.7.1"):
                    self.rejected[reply.split()[-1]] = number
                    break
                if reply.startswith("250 2.0.0"):
                    self.accepted.add(number)
                    break
                (self.refused if reply.startswith("5") else self.deferred).append(reply)
                if reply.startswith("5") or self._ending:
                    break
                time.sleep(0.2)

    def _try(self, raw):
        try:
            with Client(self._port, self._source) as client:
                for reply, code in ((client.greeting, "220"), (client.offers, "250")):
                    if not reply.startswith(code):
                        return reply
                return client.send(raw)
        except OSError as error:
            return repr(error)

    def check_delivery(self, copies):
        """Return how many came twice, which SMTP allows when a 250 is lost on its way."""
        numbers = [int(copy.partition(b"X-Number: ")[2].partition(b"\n")[0]) for copy in copies]
        for number, copy in zip(numbers, copies, strict=True):
            assert crlf(copy).endswith(numbered(number, self._with_spam))
            assert copy.count(b"X-Spam-Probability") == 1
        assert not self.refused, self.refused
        assert self.accepted <= set(numbers), f"lost: {self.accepted - set(numbers)}"
        return len(numbers) - len(set(numbers))
