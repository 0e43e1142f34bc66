"""The daemon's care of its accounts: a thread each, so that a bad one holds up no other."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Iterator

from mailfilter.config.settings import Account
from mailfilter.errors import UserError, printable
from mailfilter.imap import LoginRefused, Trouble, lessons, place
from mailfilter.imap.ledger import Ledger
from mailfilter.imap.login import logged_in
from mailfilter.imap.visit import Errand, Report, Visit
from mailfilter.intake import Intake
from mailfilter.intake.arrival import Arrival, Judgement
from mailfilter.intake.delivered import Source, in_pieces, judge_delivered
from mailfilter.label import Label
from mailfilter.log import fault, log
from mailfilter.progress import silently
from mailfilter.state import State

_RETRY_SECONDS = (1, 2, 5, 10, 30, 60)
_LOGIN_RETRY_SECONDS = (10, 30, 60, 300, 900)
_RELOAD_SECONDS = 1  # in which a model that has been published reaches us


def errand_for(account: Account, intake: Intake, report: Report, is_trial: bool = False) -> Errand:
    """Call on the event loop. The errand is for another thread."""
    loop = asyncio.get_running_loop()

    def judge(raw: bytes, source: Source) -> tuple[Arrival, Judgement]:
        judging = judge_delivered(intake, in_pieces(raw), source)
        return asyncio.run_coroutine_threadsafe(judging, loop).result()

    return Errand(account, lambda: intake.settings, judge, report, is_trial)


@contextlib.contextmanager
def own_ledger(state: State, account: Account) -> Iterator[Ledger]:
    """No other process filters that account meanwhile."""

    def busy() -> None:
        raise Trouble("another mailfilter is filtering it already; `mailfilter log` shows its work")

    folder = place.folder_of(state, account)
    state.accounts.mkdir(0o700, exist_ok=True)
    folder.mkdir(0o700, exist_ok=True)
    with State(folder).lock("account", busy), contextlib.closing(Ledger(folder)) as ledger:
        yield ledger


def cause_of_failure(error: Exception) -> str:
    return printable(error) if isinstance(error, UserError | OSError) else fault(error)


def watch_accounts(intake: Intake) -> None:
    """The threads end with the process, which is safe at any point."""
    for account in intake.settings.accounts:
        watch = _Watch(errand_for(account, intake, _Log(account)))
        threading.Thread(target=watch.run, name="account", daemon=True).start()


class _Watch:
    def __init__(self, errand: Errand) -> None:
        self._errand, self._account = errand, errand.account
        self._state = State(errand.settings().state_dir)
        self._failures = 0
        self._trouble: str | None = None

    def run(self) -> None:
        while True:
            try:
                self._visit()
            except Exception as error:
                self._fail(error)

    def _visit(self) -> None:
        lesson = lessons.first_lesson(self._state, self._account)
        with own_ledger(self._state, self._account) as ledger, logged_in(self._account) as server:
            visit = Visit(self._errand, server, ledger)
            if not ledger.has("noted"):
                log("account_first_run", account=self._account)
            visit.begin(silently)
            if lesson.exists():  # new mail waits for the model
                while lesson.exists():
                    time.sleep(_RELOAD_SECONDS / 4)
                time.sleep(_RELOAD_SECONDS)
            lessons.discard_learned(self._state, lesson)
            visit.round()
            place.note_trouble(self._state, self._account, None)
            log("account_ready", account=self._account)
            while True:
                server.wait_for_news()
                visit.round()
                self._failures, self._trouble = 0, None

    def _fail(self, error: Exception) -> None:
        trouble = cause_of_failure(error)
        if trouble != self._trouble:
            log("account_trouble", account=self._account, cause=trouble)
        place.note_trouble(self._state, self._account, trouble)
        pauses = _LOGIN_RETRY_SECONDS if isinstance(error, LoginRefused) else _RETRY_SECONDS
        time.sleep(pauses[min(self._failures, len(pauses) - 1)])
        self._failures, self._trouble = self._failures + 1, trouble


class _Log:
    def __init__(self, account: Account) -> None:
        self._account = account

    def moved(self, arrival: Arrival, judgement: Judgement) -> None:
        log("moved_to_junk", account=self._account, id=arrival.id)

    def taught(self, label: Label, folder: str) -> None:
        log("move_seen", account=self._account, label=label)

    def left(self, cause: str) -> None:
        log("mail_left", account=self._account, cause=cause)
