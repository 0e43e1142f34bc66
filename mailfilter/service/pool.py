"""The worker processes: start them, keep them current, and replace any that dies or hangs."""

import contextlib
import os
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from mailfilter.config import Address
from mailfilter.counters import Counters
from mailfilter.errors import UserError
from mailfilter.log import log
from mailfilter.processes import python_module
from mailfilter.service.listening import listen_on
from mailfilter.service.live import Live
from mailfilter.state import State

_HUNG_SECONDS = 60
_RESTART_SECONDS = 1  # at most one start in this time, for a worker that cannot run at all


@dataclass
class _Worker:
    process: subprocess.Popen[bytes]
    channel: socket.socket
    started: float
    listens: bool


class Pool:
    """The last worker filters the IMAP accounts, if there are any. The others take connections."""

    def __init__(self, live: Live, with_smtp: bool) -> None:
        settings = live.settings
        self._live, self._with_smtp = live, with_smtp
        self._at_the_doors = (settings.workers or len(os.sched_getaffinity(0))) if with_smtp else 0
        self.size = self._at_the_doors + bool(settings.accounts)
        self.counters = Counters.create(self.size)
        self._listeners: dict[str, socket.socket] = {}
        self._milter: Address | Path | None = None
        if with_smtp:
            self._listeners["smtp"] = listen_on(settings.listen, "listen")
            self._move_milter()
        with State(settings.state_dir).socket_path("filter") as path:
            self._listeners["filter"] = listen_on(Path(path), "state_dir")
        self._banner_mark = os.urandom(4).hex()
        self._workers = [self._start(row) for row in range(self.size)]

    @property
    def serving(self) -> int:
        return sum(bool(self.counters.last_beat(row)) for row in range(self.size))

    @property
    def running(self) -> bool:
        return any(worker.process.poll() is None for worker in self._workers)

    def update(self) -> None:
        try:
            if self._with_smtp:
                self._move_milter()
            self._live.problems.pop("milter", None)
        except UserError as error:
            self._live.report("milter", str(error))
        for worker in self._workers:
            self._send(worker)

    def _move_milter(self) -> None:
        wanted = self._live.settings.milter
        if wanted != self._milter:
            new = {"milter": listen_on(wanted, "milter")} if wanted else {}
            if old := self._listeners.pop("milter", None):
                old.close()
            self._listeners |= new
            self._milter = wanted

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
        for listener in self._listeners.values():
            listener.close()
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
            descriptors = (theirs.fileno(), self.counters.descriptor)
            command = [
                *python_module("mailfilter.service.worker"),
                *map(str, (*descriptors, row)),
                self._banner_mark,
                "imap" if row == self._at_the_doors else "doors",
            ]
            # In its own group, so that Ctrl-C reaches only the supervisor.
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, pass_fds=descriptors, process_group=0
            )
        worker = _Worker(
            process, ours, time.monotonic(), row < self._at_the_doors or self.size == 1
        )
        self._send(worker)
        return worker

    def _send(self, worker: _Worker) -> None:
        listeners = self._listeners if worker.listens else {}
        descriptors = self._live.snapshot()
        names, sockets = (
            " ".join(["snapshot", *listeners]),
            [each.fileno() for each in listeners.values()],
        )
        with contextlib.suppress(OSError):  # dead or hung: its replacement gets the latest
            socket.send_fds(worker.channel, [names.encode()], descriptors + sockets)
        for descriptor in descriptors:
            os.close(descriptor)
