"""A worker process: serves SMTP on the supervisor's socket, with what the supervisor sends it.

It opens no file. On SIGTERM, or when the supervisor is gone, it finishes its transactions and ends.
"""

import asyncio
import gc
import mmap
import os
import pickle
import signal
import socket
import sys
import time

import uvloop

from mailfilter.counters import Counters
from mailfilter.model.scorer import Scorer
from mailfilter.service import BACKLOG, DRAIN_SECONDS
from mailfilter.service.tls import server_context
from mailfilter.smtp.admission import Admission
from mailfilter.smtp.session import Session
from mailfilter.smtp.site import Site


def _receive(channel: socket.socket, site: Site) -> bool:
    """Take the next snapshot; return False if the supervisor is gone."""
    try:
        descriptors = socket.recv_fds(channel, 1, 2)[1]
    except ConnectionError:
        return False
    if not descriptors:
        return False
    description, weights = (
        mmap.mmap(descriptor, 0, prot=mmap.PROT_READ) for descriptor in descriptors
    )
    for descriptor in descriptors:
        os.close(descriptor)
    settings, pem, version = pickle.loads(description)
    site.configure(settings, Scorer(version, weights), server_context(pem) if pem else None)
    return True


async def _serve(listener: socket.socket, channel: socket.socket, site: Site) -> None:
    loop = asyncio.get_running_loop()
    stop = asyncio.Event()

    def on_message() -> None:
        if not _receive(channel, site):
            loop.remove_reader(channel)
            stop.set()

    def beat() -> None:
        site.counters.beat()
        loop.call_later(1, beat)

    sessions: set[Admission] = set()
    loop.add_signal_handler(signal.SIGTERM, stop.set)
    loop.add_reader(channel, on_message)
    server = await loop.create_server(
        lambda: Session(site, sessions), sock=listener, backlog=BACKLOG
    )
    gc.freeze()
    gc.set_threshold(10_000)  # one page of HTML makes more short-lived objects than the default
    beat()
    await stop.wait()
    server.close()
    site.stopping = True
    deadline = time.monotonic() + DRAIN_SECONDS
    await asyncio.sleep(0.01)  # lets connections that were just accepted begin
    for session in sessions:
        session.allow_silence()
    while sessions and time.monotonic() < deadline:
        await asyncio.sleep(0.02)


def main() -> None:
    listener, channel, counters, row = map(int, sys.argv[1:5])
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    site = Site(Counters(counters, row), banner_mark=sys.argv[5])
    supervisor = socket.socket(fileno=channel)
    if _receive(supervisor, site):
        uvloop.run(_serve(socket.socket(fileno=listener), supervisor, site))


if __name__ == "__main__":
    main()
