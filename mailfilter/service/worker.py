"""A worker process: serves the sockets, or the IMAP accounts, with what the supervisor sends it.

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
from mailfilter.garbage import collect_seldom
from mailfilter.intake import InForce, Intake
from mailfilter.memory import give_back_freed_memory, keep_one_heap
from mailfilter.model.scorer import Scorer
from mailfilter.senders.facts import TaughtFacts
from mailfilter.service import DRAIN_SECONDS
from mailfilter.service.doors import Doors
from mailfilter.service.tls import server_context
from mailfilter.smtp.proxy import Proxy

_FILES_OF_SNAPSHOT = 3
_BEATS_BETWEEN_TIDYING = 5  # tidying takes a millisecond or so


class Snapshot(NamedTuple):
    in_force: InForce
    tls: ssl.SSLContext | None
    listeners: dict[str, socket.socket]


def _receive(channel: socket.socket) -> Snapshot:
    """Raises EOFError if the supervisor is gone, and OSError if we are out of descriptors."""
    try:
        message, descriptors, _, _ = socket.recv_fds(channel, 100, 2 * _FILES_OF_SNAPSHOT)
    except ConnectionError:
        raise EOFError from None
    names = message.decode().split()[1:]  # of the listeners, which follow the files
    try:
        if not message:
            raise EOFError
        if len(descriptors) < _FILES_OF_SNAPSHOT + len(names):
            raise OSError("too many open files")
        files, sockets = descriptors[:_FILES_OF_SNAPSHOT], descriptors[_FILES_OF_SNAPSHOT:]
        flags = mmap.MAP_SHARED | mmap.MAP_POPULATE  # page by page would slow the first messages
        description, weights, people = (mmap.mmap(each, 0, flags, mmap.PROT_READ) for each in files)
        listeners = [socket.socket(fileno=os.dup(each)) for each in sockets]
    finally:
        for descriptor in descriptors:
            os.close(descriptor)
    settings, pem, version, rules = pickle.loads(description)
    in_force = InForce(settings, Scorer(version, weights), rules, TaughtFacts(people))
    tls = server_context(pem) if pem else None
    return Snapshot(in_force, tls, dict(zip(names, listeners, strict=True)))


class Worker:
    def __init__(self, channel: socket.socket, counters: Counters, banner_mark: str) -> None:
        first = _receive(channel)
        self._channel = channel
        self._counters = counters
        self._intake = Intake(first.in_force, counters)
        self._proxy = Proxy(self._intake, first.tls, banner_mark)
        self._doors = Doors(self._intake, self._proxy)
        self._listeners: asyncio.Queue[dict[str, socket.socket] | None] = asyncio.Queue()
        self._listeners.put_nowait(first.listeners)
        self._behind = False  # a snapshot could not be taken up
        self._beats = self._dropped_lines = 0

    async def serve(self, with_accounts: bool) -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, self._stop)
        loop.add_reader(self._channel, self._reload)
        if with_accounts:
            from mailfilter.imap.watching import watch_accounts  # other workers do without

            watch_accounts(self._intake)
        gc.freeze()
        self._beat()
        while (listeners := await self._listeners.get()) is not None:
            await self._doors.open(listeners)
        deadline = time.monotonic() + DRAIN_SECONDS
        await self._doors.wind_down()
        while self._doors.are_busy and time.monotonic() < deadline:
            await asyncio.sleep(0.02)

    def _stop(self) -> None:
        self._listeners.put_nowait(None)

    def _reload(self) -> None:
        try:
            snapshot = _receive(self._channel)
        except EOFError:
            asyncio.get_running_loop().remove_reader(self._channel)
            self._stop()
        except OSError as error:
            if not self._behind:
                log.log("reload_postponed", cause=str(error), note="the last one goes on serving")
            self._behind = True
            self._counters.ask_for_snapshot()
        else:
            self._behind = False
            self._intake.reload(snapshot.in_force)
            self._proxy.reload(snapshot.tls)
            self._listeners.put_nowait(snapshot.listeners)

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


def main() -> None:
    channel, counters, row = map(int, sys.argv[1:4])
    banner_mark, job = sys.argv[4:]
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    keep_one_heap()
    collect_seldom()
    log.take_over_logging()
    try:
        worker = Worker(socket.socket(fileno=channel), Counters(counters, row), banner_mark)
    except EOFError:
        return
    uvloop.run(worker.serve(with_accounts=job == "imap"))


if __name__ == "__main__":
    main()
