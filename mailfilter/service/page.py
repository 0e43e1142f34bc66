"""The review page's process, while `web` is set. Its trouble is reported, and stops nothing."""

import socket
import subprocess
import time

from mailfilter.config import Address
from mailfilter.errors import UserError
from mailfilter.log import log
from mailfilter.processes import python_module
from mailfilter.service.listening import listen_on
from mailfilter.service.live import Live

_RETRY_SECONDS = 3


class Page:
    def __init__(self, live: Live) -> None:
        self._live = live
        self._process: subprocess.Popen[bytes] | None = None
        self._wanted: Address | None = None
        self._next_start = 0.0

    def tend(self) -> None:
        if self._live.settings.web != self._wanted:
            self.stop()
            self._wanted, self._next_start = self._live.settings.web, 0.0
            self._live.problems.pop("web", None)
        if self._process and self._process.poll() is not None:
            log("web_replaced", pid=self._process.pid, status=self._process.returncode)
            self.stop()
        if self._wanted and not self._process and time.monotonic() > self._next_start:
            self._next_start = time.monotonic() + _RETRY_SECONDS
            try:
                with listen_on(self._wanted, "web") as listener:
                    self._start(listener)
                self._live.problems.pop("web", None)
            except UserError as error:
                self._live.report("web", str(error))

    def _start(self, listener: socket.socket) -> None:
        places = (self._live.settings.state_dir, self._live.path or "")
        self._process = subprocess.Popen(
            [
                *python_module("mailfilter.web.main"),
                str(listener.fileno()),
                *map(str, places),
            ],
            stdin=subprocess.PIPE,  # it ends when that does, also if we are killed
            pass_fds=[listener.fileno()],
            process_group=0,
        )

    def stop(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            process.communicate()
