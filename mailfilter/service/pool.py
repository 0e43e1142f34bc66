"""The worker processes: start them, keep them current, and replace any that dies or hangs."""

import contextlib
import os
import socket
import subprocess
import time
from dataclasses import dataclass

from mailfilter.config import Address
from mailfilter.counters import Counters
from mailfilter.errors import UserError, cause_of
from mailfilter.log import log
from mailfilter.processes import python_module
from mailfilter.service import BACKLOG
from mailfilter.service.live import Live

_HUNG_SECONDS = 60
_RESTART_SECONDS = 1  # at most one start in this time, for a worker that cannot run at all


def listen_on(address: Address, key: str) -> socket.socket:
    try:
        found = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)
        family, _, _, _, name = min(found, key=lambda entry: entry[0])  # IPv4 first
        return socket.create_server(
            name, family=family, backlog=BACKLOG, dualstack_ipv6=address.host == "::"
        )
    except PermissionError:
        raise UserError(
            f"{key}: port {address.port} needs privilege; run the systemd unit, "
            "or pick a port above 1023"
        ) from None
    except OSError as error:
        raise UserError(
            f"{key}: cannot listen on {address}: {cause_of(error)}; free the "
            f"port, or change `{key}`"
        ) from None


@dataclass
class _Worker:
    process: subprocess.Popen[bytes]
    channel: socket.socket
    started: float


class Pool:
    def __init__(self, live: Live) -> None:
        self.size = live.settings.workers or len(os.sched_getaffinity(0))
        self.counters = Counters.create(self.size)
        self._live = live
        self._listener = listen_on(live.settings.listen, "listen")
        self._banner_mark = os.urandom(4).hex()
        self._workers = [self._start(row) for row in range(self.size)]

    @property
    def serving(self) -> int:
        return sum(bool(self.counters.last_beat(row)) for row in range(self.size))

    @property
    def running(self) -> bool:
        return any(worker.process.poll() is None for worker in self._workers)

    def update(self) -> None:
        for worker in self._workers:
            self._send(worker)

    def tend(self) -> None:
        for row, worker in enumerate(self._workers):
            now = time.monotonic()
            if now - max(self.counters.last_beat(row), worker.started) > _HUNG_SECONDS:
                worker.process.kill()
            if worker.process.poll() is None:
                if self.counters.take_wish_for_snapshot(row):
                    self._send(worker)
                continue
            self.counters.release(row)
            if now - worker.started > _RESTART_SECONDS:
                log("worker_replaced", pid=worker.process.pid, status=worker.process.returncode)
                worker.channel.close()
                self._workers[row] = self._start(row)

    def stop(self) -> None:
        """Each worker takes the end of its channel as the word to finish."""
        self._listener.close()
        for worker in self._workers:
            worker.channel.close()

    def kill(self) -> None:
        for worker in self._workers:
            worker.process.kill()
            worker.process.wait()

    def _start(self, row: int) -> _Worker:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        ours.setblocking(False)
        with theirs:
            descriptors = (self._listener.fileno(), theirs.fileno(), self.counters.descriptor)
            command = [
                *python_module("mailfilter.service.worker"),
                *map(str, (*descriptors, row)),
                self._banner_mark,
            ]
            # In its own group, so that Ctrl-C reaches only the supervisor.
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, pass_fds=descriptors, process_group=0
            )
        worker = _Worker(process, ours, time.monotonic())
        self._send(worker)
        return worker

    def _send(self, worker: _Worker) -> None:
        descriptors = self._live.snapshot()
        with contextlib.suppress(OSError):  # dead or hung: its replacement gets the latest
            socket.send_fds(worker.channel, [b"."], descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
