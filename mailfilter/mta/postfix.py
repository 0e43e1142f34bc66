"""The site's Postfix as its own tools show it. $MAIL_CONFIG names another instance."""

import contextlib
import os
import re
import signal
import time
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from mailfilter.errors import UserError
from mailfilter.mta import program, run, services
from mailfilter.mta.services import Service

_GRACE_SECONDS = 10  # for a session that began under the old lines
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\}|\((\w+)\))")


@dataclass(frozen=True)
class Postfix:
    parameters: dict[str, str]  # of main.cf or by default, expanded
    main_cf: dict[str, str]  # what that file sets, as it is written
    services: list[Service]

    @classmethod
    def read(cls) -> "Postfix | None":
        """None if it is not installed. Raises UserError if its settings cannot be read."""
        if not program("postconf"):
            return None
        return cls(
            _parameters(run("postconf", "-x")),
            _parameters(run("postconf", "-n")),
            services.parse(run("postconf", "-M")),
        )

    @property
    def master_cf(self) -> Path:
        return Path(self.parameters["config_directory"], "master.cf")

    @property
    def queue(self) -> Path:
        return Path(self.parameters["queue_directory"])

    def value(self, service: Service, name: str) -> str:
        """What a parameter comes to for one service."""
        if name not in service.options:
            return self.parameters.get(name, "")
        return self.expanded(service.options[name])

    def expanded(self, text: str) -> str:
        return _VARIABLE.sub(lambda name: self.parameters.get(name[name.lastindex or 0], ""), text)

    def master(self) -> int | None:
        """The process id of its master, if that runs."""
        with contextlib.suppress(OSError, ValueError):
            pid = int((self.queue / "pid/master.pid").read_text())
            if Path(f"/proc/{pid}/comm").read_text() == "master\n" and _is_alive(pid):
                return pid
        return None

    def reload(self, changed: set[str]) -> None:
        """Return once no smtpd of the services with those keys runs under their old lines."""
        old = self._processes(changed)
        run("postfix", "reload")
        deadline = time.monotonic() + _GRACE_SECONDS
        while any(map(_is_alive, old)) and time.monotonic() < deadline:
            time.sleep(0.1)
        for pid in filter(_is_alive, old):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)  # as `postfix stop` does; its client tries again
        time.sleep(0.5)  # the master has no way to say that it has read the file
        if not self.master():
            raise UserError("Postfix stopped on reading the new lines; its log says why")

    def _processes(self, keys: set[str]) -> list[int]:
        found, master = [], str(self.master())
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if _status(int(process.name))[1] == master:
                    command, *rest = (process / "cmdline").read_text("latin-1").split("\0")
                    given = dict(pairwise(rest))
                    key = f"{given.get('-n', command)}/{given.get('-t')}"
                    if command in ("smtpd", "postscreen") and key in keys:
                        found.append(int(process.name))
        return found


def _parameters(text: str) -> dict[str, str]:
    pairs = (line.partition("=") for line in text.splitlines())
    return {name.strip(): value.strip() for name, _, value in pairs}


def _status(pid: int) -> list[str]:
    """Its state, its parent, and so on (proc(5))."""
    return Path(f"/proc/{pid}/stat").read_text("latin-1").rpartition(")")[2].split()


def _is_alive(pid: int) -> bool:
    try:
        return _status(pid)[0] != "Z"
    except OSError:
        return False
