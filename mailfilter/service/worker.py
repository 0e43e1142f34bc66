"""A worker process: serves SMTP on the supervisor's socket, with what the supervisor sends it.

On SIGTERM, or when the supervisor is gone, it finishes its transactions and ends.
"""

import asyncio
import gc
import mmap
import os
import pickle
import signal
import socket
import ssl
import sys
import time
from typing import NamedTuple

import uvloop

from mailfilter import log
from mailfilter.counters import Counters
from mailfilter.intake import InForce, Intake
from mailfilter.memory import give_back_freed_memory, keep_one_heap
from mailfilter.model.scorer import Scorer
from mailfilter.senders.facts import TaughtFacts
from mailfilter.service import BACKLOG, DRAIN_SECONDS
from mailfilter.service.tls import server_context
from mailfilter.smtp.proxy import Proxy
from mailfilter.smtp.session import Session

_FILES_OF_SNAPSHOT = 3
_BEATS_BETWEEN_TIDYING = 5  # tidying takes a millisecond or so
_OBJECTS_BETWEEN_COLLECTIONS = 10_000  # one page of HTML makes more than Python's default


class Snapshot(NamedTuple):
    in_force: InForce
    tls: ssl.SSLContext | None


def _receive(channel: socket.socket) -> Snapshot:
    """Raises EOFError if the supervisor is gone, and OSError if we are out of descriptors."""
    try:
        message, descriptors, _, _ = socket.recv_fds(channel, 1, _FILES_OF_SNAPSHOT)
    except ConnectionError:
        raise EOFError from None
    try:
        if not message:
            raise EOFError
        if len(descriptors) < _FILES_OF_SNAPSHOT:
            raise OSError("too many open files")
        description, weights, people = (
            mmap.mmap(each, 0, prot=mmap.PROT_READ) for each in descriptors
        )
    finally:
        for descriptor in descriptors:
            os.close(descriptor)
    settings, pem, version, rules = pickle.loads(description)
    in_force = InForce(settings, Scorer(version, weights), rules, TaughtFacts(people))
    return Snapshot(in_force, server_context(pem) if pem else None)


class Worker:
    def __init__(self, channel: socket.socket, counters: Counters, banner_mark: str) -> None:
        first = _receive(channel)
        self._channel = channel
        self._counters = counters
        self._intake = Intake(first.in_force, counters)
        self._proxy = Proxy(self._intake, first.tls, banner_mark)
        self._sessions: set[Session] = set()
        self._stop = asyncio.Event()
        self._behind = False  # a snapshot could not be taken up
        self._beats = self._dropped_lines = 0

    async def serve(self, listener: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, self._stop.set)
        loop.add_reader(self._channel, self._reload)
        server = await loop.create_server(
            lambda: Session(self._proxy, self._sessions), sock=listener, backlog=BACKLOG
        )
        gc.freeze()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        self._beat()
        await self._stop.wait()
        server.close()
        await self._drain()

    def _reload(self) -> None:
        try:
            snapshot = _receive(self._channel)
        except EOFError:
            asyncio.get_running_loop().remove_reader(self._channel)
            self._stop.set()
        except OSError as error:
            if not self._behind:
                log.log("reload_postponed", cause=str(error), note="the last one goes on serving")
            self._behind = True
            self._counters.ask_for_snapshot()
        else:
            self._behind = False
            self._intake.reload(snapshot.in_force)
            self._proxy.reload(snapshot.tls)

    def _beat(self) -> None:
        asyncio.get_running_loop().call_later(1, self._beat)
        self._counters.beat()
        dropped = log.dropped_lines()
        self._counters.add("dropped lines", dropped - self._dropped_lines)
        self._dropped_lines = dropped
        self._beats += 1
        if self._beats % _BEATS_BETWEEN_TIDYING == 0:
            gc.collect()
            give_back_freed_memory()

    async def _drain(self) -> None:
        self._proxy.stopping = True
        deadline = time.monotonic() + DRAIN_SECONDS
        await asyncio.sleep(0.01)  # lets connections that were just accepted begin
        for session in self._sessions:
            session.allow_silence()
        while self._sessions and time.monotonic() < deadline:
            await asyncio.sleep(0.02)


def main() -> None:
    listener, channel, counters, row = map(int, sys.argv[1:5])
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    keep_one_heap()
    log.take_over_logging()
    try:
        worker = Worker(socket.socket(fileno=channel), Counters(counters, row), sys.argv[5])
    except EOFError:
        return
    uvloop.run(worker.serve(socket.socket(fileno=listener)))


if __name__ == "__main__":
    main()
