"""Show how long work is getting on: a bar on a terminal, and a line now and then elsewhere."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from mailfilter.errors import printable
from mailfilter.progress import Progress

# Seconds until something is first shown, so that short work shows nothing, and between updates.
_BAR_DELAY, _BAR_INTERVAL, _LINE_INTERVAL = 0.5, 0.1, 10


@contextmanager
def progress_bar() -> Iterator[Progress]:
    with ExitStack() as stack:
        yield _Display(stack).report


class _Display:
    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._on_terminal = sys.stderr.isatty()
        self._due = time.monotonic() + (_BAR_DELAY if self._on_terminal else _LINE_INTERVAL)
        self._shown = ""
        self._update_bar: Callable[..., None] | None = None

    def report(self, what: str, done: int, total: int | None) -> None:
        now = time.monotonic()
        # Work without a count reports once, and may then take long.
        is_news = what.startswith("Waiting") or (
            self._on_terminal and what != self._shown and not done
        )
        if now < self._due and not is_news:
            return
        self._due = now + (_BAR_INTERVAL if self._on_terminal else _LINE_INTERVAL)
        self._shown = what
        count = ""
        if total:
            count = f"{done}/{total}"
        elif done:
            count = f"{done} messages"
        if self._on_terminal:
            update = self._update_bar = self._update_bar or self._start_bar()
            update(description=printable(what), completed=done, total=total, count=count)
        else:
            print(f"{printable(what)}... {count}".rstrip(), file=sys.stderr)

    def _start_bar(self) -> Callable[..., None]:
        from rich import console, progress  # slow to import

        bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            "{task.fields[count]}",
            progress.TimeElapsedColumn(),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        task = self._stack.enter_context(bar).add_task("", total=None, count="")
        return lambda **fields: bar.update(task, **fields)
