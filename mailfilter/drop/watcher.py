"""Watch the drop folder, and run the training process on what has stopped changing.

File events only wake a scan. Scans also run on a timer, since events miss what came while we were
down and stop when a folder is made anew.
"""

import asyncio
import contextlib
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
from mailfilter.drop.process import Effort, Job, Order, pause_after
from mailfilter.drop.rebuilder import Rebuilder
from mailfilter.drop.turns import Turns
from mailfilter.errors import UserError
from mailfilter.examples import database, drops
from mailfilter.log import fault, log
from mailfilter.model.version import Version
from mailfilter.state import Busy, State
from mailfilter.training.trainer import is_stale, require_examples_of_model

_IDLE_SECONDS, _BUSY_SECONDS = 2, 0.1  # between scans
_GROWTH_CHECK_SPACING = 100  # looking at filed inputs takes one part in so many of the time
# After so many deaths, an input is only stored; after twice as many, it is given up.
_DEATHS_OF_AN_EFFORT = 4


class _Wake(FileSystemEventHandler):
    def __init__(self, event: asyncio.Event) -> None:
        self._loop, self._event = asyncio.get_running_loop(), event

    def on_any_event(self, event: FileSystemEvent) -> None:
        self._loop.call_soon_threadsafe(self._event.set)


class Watcher:
    def __init__(
        self,
        settings: Callable[[], Settings],
        version: Callable[[], Version],
        problems: dict[str, str],
    ) -> None:
        """`problems` is the daemon's list; ours goes under "training"."""
        self.results: Counter[str] = Counter()
        self.rebuilder = Rebuilder(settings, version, problems)
        self._is_teaching = False
        self._settings, self._version, self._problems = settings, version, problems
        self._state = State(settings().state_dir)
        self._turns = Turns(self._state)
        self._filed: list[drops.Drop] = []
        self._grown: list[Path] = []
        self._next_growth_check = 0.0
        self._checked: object = None
        self._job = Job()

    @property
    def training(self) -> bool:
        return self._is_teaching or self.rebuilder.is_running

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
                    self._report(problem)
                    await asyncio.sleep(pause_after(failures))
                    failures += 1
                    continue
                if not self._turns:
                    failures = 0
                    self._problems.pop("training", None)
                if not self._turns.is_near:
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(wake.wait(), _IDLE_SECONDS)
                await asyncio.sleep(_BUSY_SECONDS if self._turns.is_near else _BUSY_SECONDS / 10)
        finally:
            observer.stop()
            await self._job.end()

    def _report(self, problem: str) -> None:
        log("training_failed", cause=problem)
        self.results["error"] += 1
        self._problems["training"] = f"training failed and will be tried again: {problem}"
        self._checked = None

    async def _round(self) -> str | None:
        try:
            if ready := await asyncio.to_thread(self._scan):
                return await self._train(ready)
            if self._turns.is_near:
                await self._job.prepare(will_rebuild=self.rebuilder.allows_brief_rebuild())
            else:
                await self._job.end()
            if (is_stale := await asyncio.to_thread(self._model_is_stale)) is not None:
                self.rebuilder.take_note(is_stale)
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
        paths = (*folder.waiting(self._state), *self._grown)
        self._turns.see({path: folder.extent(path) for path in paths})
        return self._turns.ready(started)

    def _model_is_stale(self) -> bool | None:
        """None if nothing has changed since the last look, or something is changing."""
        files = (self._state.database, self._state.models, *self._state.models.glob("*/*"))
        inputs = (
            self._settings().stages,
            self._problems.get("model"),
            self._problems.get("people"),
            [p.exists() and p.stat().st_mtime_ns for p in files],
        )
        if inputs == self._checked or self.rebuilder.is_running:
            return None

        # A command in a shell that is training will publish by itself.
        with contextlib.suppress(Busy), self._state.lock("training"):
            require_examples_of_model(self._settings())
            if database.is_outdated(self._state):  # the training process migrates it
                self._checked = inputs
                return True
            with database.for_reading(self._state) as db:
                known = drops.open_by_path(db, self._state).values()
                self._filed = [drop for drop in known if drop.is_filed]
                self._checked = inputs
                return is_stale(db, self._settings())
        return None

    def _effort(self, paths: list[Path]) -> Effort:
        if (deaths := self._turns.deaths(paths)) >= _DEATHS_OF_AN_EFFORT:
            return "give up" if deaths >= 2 * _DEATHS_OF_AN_EFFORT else "store"
        return "full" if self.rebuilder.allows_brief_rebuild() else "sparing"

    async def _train(self, paths: list[Path]) -> str | None:
        """Return a problem that other inputs would meet too."""
        effort, self._is_teaching = self._effort(paths), True
        try:
            outcome = await self._job.carry_out(Order(self._settings(), paths, effort))
        finally:
            self._is_teaching = False
        self._version()
        self._filed, self._grown, self._checked, self._next_growth_check = [], [], None, 0.0
        if effort == "full":
            self.rebuilder.spend()
        if not outcome.problem:
            failed = outcome.failed_inputs
            self.results.update(learned=len(paths) - failed, failed=failed)
        elif outcome.has_died:
            self._turns.note_death(paths)
            self._report(outcome.problem)
            return None
        return outcome.problem
