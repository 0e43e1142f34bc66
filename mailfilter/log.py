"""The daemon's log: one line of key=value pairs an event, on stderr, where journald collects it.

Logging never waits. A thread does the writing, and lines that it cannot get rid of are dropped
and counted.
"""

import atexit
import contextlib
import json
import logging
import os
import re
import select
import threading
import time
import traceback
from collections import deque
from collections.abc import Iterator
from functools import cache

_PLAIN = re.compile(r"[!#-<>-\[\]-~]+")
_VALUE_LIMIT = 900  # a line under the size of a pipe's buffer is never mixed with another's
_WAITING_LIMIT = 2000  # lines: enough for a burst, and under 8 MB
_PAUSE_SECONDS = 0.05  # between writes; waking the thread for each line would cost a busy worker 5%
_EXIT_SECONDS = 1  # how long the last lines may hold up the end of the process
_silence = threading.Event()


class _Writer:
    def __init__(self) -> None:
        self.turned_away = 0  # counted by the callers
        self.unwritten = 0  # counted by the thread
        self._lines: deque[bytes] = deque()
        self._news = threading.Event()
        self._ending = False
        self._thread = threading.Thread(target=self._run, name="log", daemon=True)
        self._thread.start()
        atexit.register(self._finish)

    def put(self, line: bytes) -> None:
        if len(self._lines) < _WAITING_LIMIT:
            self._lines.append(line)
            self._news.set()
        else:
            self.turned_away += 1

    def _run(self) -> None:
        reported = 0
        while self._lines or not self._ending:
            self._news.wait()
            self._news.clear()
            while self._lines:
                self._write_some()
            if (dropped := self.turned_away + self.unwritten) > reported:
                with contextlib.suppress(OSError):
                    os.write(2, _line("log_dropped", {"lines": dropped - reported}))
                    reported = dropped
            time.sleep(_PAUSE_SECONDS)

    def _write_some(self) -> None:
        """As many lines as a pipe keeps together."""
        data = self._lines.popleft()
        while self._lines and len(data) + len(self._lines[0]) <= select.PIPE_BUF:
            data += self._lines.popleft()
        try:
            os.write(2, data)
        except OSError:  # a full disk, or a reader that is gone
            self.unwritten += data.count(b"\n")

    def _finish(self) -> None:
        self._ending = True
        self._news.set()
        self._thread.join(_EXIT_SECONDS)


@cache
def _writer() -> _Writer:
    return _Writer()


def log(event: str, **fields: object) -> None:
    if not _silence.is_set():
        _writer().put(_line(event, fields))


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """For a command that does some of the daemon's work, and tells of it in its own words."""
    _silence.set()
    try:
        yield
    finally:
        _silence.clear()


def dropped_lines() -> int:
    """How many lines this process has lost."""
    return _writer().turned_away + _writer().unwritten


def fault(error: BaseException) -> str:
    """Name a bug by its type and place. Its text is left out, because that may quote mail."""
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    places = (f"{os.path.basename(frame.filename)}:{frame.lineno}" for frame in reversed(frames))
    return f"{type(error).__name__} at {' < '.join(places)}"


def take_over_logging() -> None:
    """Libraries write their warnings straight to stderr, which could block."""
    logging.basicConfig(handlers=[_FromLibraries()], force=True)
    logging.captureWarnings(True)


class _FromLibraries(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        cause = fault(error) if error else record.getMessage().partition("\n")[0]
        log("library_warning", library=record.name, cause=cause)


def _line(event: str, fields: dict[str, object]) -> bytes:
    line = f"event={event}"
    for name, value in fields.items():
        if value is not None:
            text = str(value)[:_VALUE_LIMIT]
            line += f" {name}={text if _PLAIN.fullmatch(text) else json.dumps(text)}"
    return f"{line}\n".encode()
