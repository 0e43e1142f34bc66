"""Work that a request starts and does not wait for. Its notice shows its progress and result."""

import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor
from typing import NamedTuple

from mailfilter.errors import UserError
from mailfilter.log import fault, log

Work = Callable[["Task"], "Result"]


class Result(NamedTuple):
    lines: list[str]  # what was done
    failures: tuple[str, ...] = ()
    undo: Work | None = None
    receipt: str = ""
    undo_name: str = "Undo"


class Task:
    def __init__(self, title: str, work: Work, queue: Executor | None = None) -> None:
        """In a queue, it waits for those before it."""
        self.id, self.title = secrets.token_hex(6), title
        self.step, self.done, self.total = "", 0, 0
        self.result: Result | None = None
        self.first_shown: float | None = None  # with its result
        self._ended = threading.Event()
        if queue:
            queue.submit(self._run, work)
        else:
            threading.Thread(target=self._run, args=[work], daemon=True).start()

    def report(self, what: str, done: int, total: int | None) -> None:
        self.step, self.done, self.total = what, done, total or 0

    def wait(self, seconds: float | None) -> None:
        self._ended.wait(seconds)

    def note_shown(self) -> None:
        if self.result and not self.first_shown:
            self.first_shown = time.monotonic()

    def _run(self, work: Work) -> None:
        try:
            self.result = work(self)
        except Exception as error:
            self.result = Result([], (words_for(error),))
        self._ended.set()


def words_for(error: Exception) -> str:
    """A fault's own text could quote mail, so only its place is logged."""
    if isinstance(error, UserError | OSError):
        return str(error)
    log("web_error", cause=fault(error))
    return "that failed for a fault in mailfilter; its log says where"
