"""Filter the accounts once, in this process: `imap --once`, `--dry-run`, and a first run."""

import asyncio
import contextlib
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from mailfilter.config import Settings
from mailfilter.config.settings import Account
from mailfilter.drop import folder, job
from mailfilter.drop.process import Order
from mailfilter.imap import lessons, place
from mailfilter.imap.ledger import Ledger
from mailfilter.imap.login import logged_in
from mailfilter.imap.visit import Errand, Visit
from mailfilter.imap.watching import cause_of_failure, errand_for, own_ledger
from mailfilter.intake import Intake
from mailfilter.intake.arrival import Arrival, Judgement
from mailfilter.label import Label
from mailfilter.operations.alone import become_owner, in_force, own_intake
from mailfilter.progress import Progress
from mailfilter.service.control import ask_daemon
from mailfilter.state import State
from mailfilter.training.receipt import Receipt

Purpose = Literal["first run", "filter", "trial"]


@dataclass
class Visited:
    """What was done with one account, or in a trial would have been."""

    account: Account
    moves: list[tuple[Arrival, Judgement]] = field(default_factory=list)
    lessons: list[tuple[Label, str]] = field(default_factory=list)  # and the folder
    remarks: list[str] = field(default_factory=list)
    first_lesson: Receipt | None = None
    failure: str | None = None

    def moved(self, arrival: Arrival, judgement: Judgement) -> None:
        self.moves.append((arrival, judgement))

    def taught(self, label: Label, folder: str) -> None:
        self.lessons.append((label, folder))

    def left(self, cause: str) -> None:
        self.remarks.append(cause)


def have_had_first_run(settings: Settings) -> bool:
    for account in settings.accounts:
        own = place.folder_of(State(settings.state_dir), account)
        with contextlib.closing(Ledger(own)) as ledger:
            if not ledger.has("learned" if settings.training else "noted"):
                return False
    return True


def visit_all(
    settings: Settings, accounts: Sequence[Account], purpose: Purpose, progress: Progress
) -> list[Visited]:
    """All at the same time. When it returns, what they have taught is learned."""
    state, visited = State(settings.state_dir), [Visited(account) for account in accounts]
    become_owner(state)
    turn = threading.Lock()

    def shared_progress(what: str, done: int, total: int | None) -> None:
        with turn:
            progress(what, done, total)

    async def run() -> None:
        intake = own_intake(settings)
        visits = (_Once(intake, each, purpose, shared_progress).run for each in visited)
        await asyncio.gather(*map(_in_thread, visits))

    asyncio.run(run())
    moves = [path for path in folder.waiting(state) if path.parent == state.moves]
    if moves and purpose != "trial" and settings.training and not ask_daemon(state):
        job.run(Order(settings, moves), progress)
    return visited


async def _in_thread(work: Callable[[], None]) -> None:
    """Unlike asyncio's own threads, this one does not hold up Ctrl-C."""
    done: Future[None] = Future()

    def run() -> None:
        work()
        done.set_result(None)

    threading.Thread(target=run, daemon=True).start()
    await asyncio.wrap_future(done)


class _Once:
    def __init__(self, intake: Intake, visited: Visited, purpose: Purpose, progress: Progress):
        self._intake, self._visited = intake, visited
        self._purpose, self._progress = purpose, progress
        self._state = State(intake.settings.state_dir)
        self._errand: Errand = errand_for(visited.account, intake, visited, purpose == "trial")

    def run(self) -> None:
        try:
            if self._purpose == "trial":
                self._try()
            else:
                self._filter()
        except Exception as error:  # the other accounts go on
            self._visited.failure = cause_of_failure(error)

    def _try(self) -> None:
        account = self._visited.account
        real = Ledger(place.folder_of(self._state, account))
        with tempfile.TemporaryDirectory() as scratch, logged_in(account) as server:
            if real.has("noted"):
                Visit(self._errand, server, real.copied_to(Path(scratch))).round()
            else:
                self._visited.left("its first run will learn the Inbox and Junk, and move nothing")

    def _filter(self) -> None:
        account = self._visited.account
        with (
            own_ledger(self._state, account) as ledger,
            self._noting_trouble(),
            logged_in(account) as server,
        ):
            visit = Visit(self._errand, server, ledger)
            visit.begin(self._progress)
            self._learn_first_lesson()
            if self._purpose == "filter":
                visit.round()

    @contextlib.contextmanager
    def _noting_trouble(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            place.note_trouble(self._state, self._visited.account, cause_of_failure(error))
            raise
        place.note_trouble(self._state, self._visited.account, None)

    def _learn_first_lesson(self) -> None:
        lesson = lessons.first_lesson(self._state, self._visited.account)
        if lesson.exists():
            receipts = job.run(Order(self._intake.settings, [lesson]), self._progress)
            self._visited.first_lesson = next(iter(receipts), None)
            self._intake.reload(in_force(self._intake.settings))
        lessons.discard_learned(self._state, lesson)
