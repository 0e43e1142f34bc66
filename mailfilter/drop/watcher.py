"""Watch the drop folder, and run the training process on what has stopped changing.

File events only wake a scan. Scans also run on a timer, since events miss what came while we were
down and stop when a folder is made anew.
"""

import asyncio
import contextlib
import pickle
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from watchdog.events import (
    FileCreatedEvent,
    FileMovedEvent,
    FileSystemEvent,
    FileSystemEventHandler,
)
from watchdog.observers import Observer

from mailfilter.config import Settings
from mailfilter.drop import folder
from mailfilter.errors import UserError
from mailfilter.examples import database, drops
from mailfilter.log import fault, log
from mailfilter.processes import python_module
from mailfilter.state import State
from mailfilter.training.trainer import is_stale, require_examples_of_model

SETTLE_SECONDS = 1.5
_IDLE_SECONDS, _BUSY_SECONDS = 2, 0.25  # between scans
# How long what is ready waits for the rest of its burst, so that there is one rebuild.
_BURST_SECONDS, _MOVES_BURST_SECONDS = 3, 60
_GROWTH_CHECK_SPACING = 100  # looking at filed inputs takes one part in so many of the time
_RETRY_SECONDS = (2, 2, 5, 10, 30, 60, 300)


class _Wake(FileSystemEventHandler):
    def __init__(self, event: asyncio.Event) -> None:
        self._loop, self._event = asyncio.get_running_loop(), event

    def on_any_event(self, event: FileSystemEvent) -> None:
        self._loop.call_soon_threadsafe(self._event.set)


class _Busy(Exception):
    """A command in a shell is training, and will publish by itself."""


class Watcher:
    def __init__(
        self,
        settings: Callable[[], Settings],
        problems: dict[str, str],
        on_trained: Callable[[], None],
    ) -> None:
        """`problems` is the daemon's list; ours goes under "training"."""
        self.results: Counter[str] = Counter()
        self.training = False
        self._settings = settings
        self._problems = problems
        self._on_trained = on_trained
        self._state = State(settings().state_dir)
        self._seen: dict[Path, tuple[folder.Extent, float]] = {}  # and since when
        self._filed: list[drops.Drop] = []
        self._grown: list[Path] = []
        self._next_growth_check = 0.0
        self._checked: object = None
        self._job: asyncio.subprocess.Process | None = None

    async def run(self) -> None:
        state, wake, observer = self._state, asyncio.Event(), Observer()
        with contextlib.suppress(OSError):  # out of inotify watches: the timer is enough
            for watched in state.watched:
                observer.schedule(
                    _Wake(wake), str(watched), event_filter=[FileCreatedEvent, FileMovedEvent]
                )
            observer.start()
        failures = 0
        try:
            while True:
                wake.clear()
                if problem := await self._round():
                    log("training_failed", cause=problem)
                    self.results["error"] += 1
                    self._problems["training"] = (
                        f"training failed and will be tried again: {problem}"
                    )
                    self._checked = None
                    await asyncio.sleep(_RETRY_SECONDS[min(failures, len(_RETRY_SECONDS) - 1)])
                    failures += 1
                    continue
                if not self._seen:
                    failures = 0
                    self._problems.pop("training", None)
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(wake.wait(), _IDLE_SECONDS)
                await asyncio.sleep(_BUSY_SECONDS if self._seen else _BUSY_SECONDS / 10)
        finally:
            observer.stop()
            await self._end_job()

    async def _round(self) -> str | None:
        try:
            ready, stale = await asyncio.to_thread(lambda: (self._scan(), self._model_is_stale()))
            if ready or stale:
                return await self._train(ready)
            # While a drop settles, the training process can be importing scikit-learn.
            await (self._start_job() if self._seen else self._end_job())
        except (OSError, UserError) as error:
            return str(error)
        except Exception as error:  # whatever goes wrong in learning, mail goes on
            return fault(error)
        return None

    def _scan(self) -> list[Path]:
        """What is ready to learn."""
        self._state.create()
        started = time.monotonic()
        if started > self._next_growth_check:  # a stalled copy goes on writing where we moved it
            self._grown = [
                entry.path for entry in self._filed if folder.extent(entry.path).size > entry.size
            ]
            self._next_growth_check = started + _GROWTH_CHECK_SPACING * (time.monotonic() - started)
        seen = {}
        for path in (*folder.waiting(self._state), *self._grown):
            extent, before = folder.extent(path), self._seen.get(path)
            seen[path] = before if before and before[0] == extent else (extent, time.monotonic())
        self._seen = seen
        quiet = {path: started - since - SETTLE_SECONDS for path, (_, since) in seen.items()}
        ready = [path for path in seen if quiet[path] > 0]
        overdue = (
            quiet[p] > (_MOVES_BURST_SECONDS if p.parent == self._state.moves else _BURST_SECONDS)
            for p in ready
        )
        return ready if len(ready) == len(seen) or any(overdue) else []

    def _model_is_stale(self) -> bool:
        """As after a crash between storing examples and publishing, an upgrade, or a restore."""
        files = (self._state.database, self._state.models, *self._state.models.glob("*/*"))
        inputs = (
            self._settings().stages,
            self._problems.get("model"),
            self._problems.get("people"),
            [p.exists() and p.stat().st_mtime_ns for p in files],
        )
        if inputs == self._checked:
            return False

        def busy() -> None:
            raise _Busy

        with contextlib.suppress(_Busy), self._state.lock("training", busy):
            require_examples_of_model(self._settings())
            if database.is_outdated(self._state):  # the training process migrates it
                return True
            with database.for_reading(self._state) as db:
                known = drops.open_by_path(db, self._state).values()
                self._filed = [drop for drop in known if drop.is_filed]
                self._checked = inputs
                return is_stale(db, self._settings())
        return False

    async def _train(self, paths: list[Path]) -> str | None:
        job = await self._start_job()
        self.training = True
        try:
            output, _ = await job.communicate(pickle.dumps((self._settings(), paths)))
        finally:
            self.training = False
        self._on_trained()
        self._filed, self._grown, self._checked, self._next_growth_check = [], [], None, 0.0
        if job.returncode:
            return (
                output.decode(errors="replace").strip()
                or f"its process ended with status {job.returncode}"
            )
        self.results.update(learned=len(paths) - int(output), failed=int(output))
        return None

    async def _start_job(self) -> asyncio.subprocess.Process:
        if self._job is None or self._job.returncode is not None:
            command, pipe = python_module("mailfilter.drop.job"), asyncio.subprocess.PIPE
            self._job = await asyncio.create_subprocess_exec(
                *command, stdin=pipe, stdout=pipe, process_group=0
            )
        return self._job

    async def _end_job(self) -> None:
        if self._job and self._job.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                self._job.kill()  # safe at any point
            await self._job.wait()
