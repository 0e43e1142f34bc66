"""One connection to one account: its first run, and the rounds that follow."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

from mailfilter.config import Settings
from mailfilter.config.settings import Account
from mailfilter.imap import Declined, Trouble, lessons
from mailfilter.imap.folders import INBOX, Folders, folders_of
from mailfilter.imap.ledger import Ledger, Stay
from mailfilter.imap.moving import Mover
from mailfilter.imap.noting import Noting
from mailfilter.imap.server import Extent, Server
from mailfilter.imap.stories import story_of
from mailfilter.intake.arrival import Arrival, Judgement
from mailfilter.intake.delivered import Source
from mailfilter.label import Label
from mailfilter.progress import Progress, silently
from mailfilter.senders.sightings import Sightings
from mailfilter.state import State

_SWEEP_SECONDS = 60  # between looks at all folders
# A mail client may copy a message, and then delete the original. After this, it was only a copy.
_LONGEST_MOVE_SECONDS = 300


class Report(Protocol):
    """Is told what happens."""

    def moved(self, arrival: Arrival, judgement: Judgement) -> None: ...
    def taught(self, label: Label, folder: str) -> None: ...
    def left(self, cause: str) -> None: ...


@dataclass
class Errand:
    account: Account
    settings: Callable[[], Settings]
    judge: Callable[[bytes, Source], tuple[Arrival, Judgement]]
    report: Report
    is_trial: bool = False  # nothing is moved, taught or recorded


class Visit:
    def __init__(self, errand: Errand, server: Server, ledger: Ledger) -> None:
        self._errand, self._server, self._ledger = errand, server, ledger
        settings = errand.settings()
        self._state = State(settings.state_dir)
        remembers = settings.journal.days and not errand.is_trial
        self._noting = Noting(server, ledger, Sightings(self._state) if remembers else None)
        self._teaches = settings.training and not errand.is_trial
        self._folders = self._list_folders()
        self._next_sweep = 0.0
        self._gone_from_junk: dict[str, int] = {}

    def begin(self, progress: Progress) -> None:
        """Do what is left of the first run. Its lesson may still have to be learned."""
        if not self._ledger.has("noted"):
            for folder, role in self._folders.roles.items():
                if role == "inbox":
                    self._noting.note(folder, role, progress)
                else:
                    self._look_at(folder, progress)
            self._ledger.mark("noted")
        if self._teaches and not self._ledger.has("learned"):
            lesson = lessons.first_lesson(self._state, self._errand.account)
            if not lesson.exists():
                lessons.hand_over_mailbox(
                    lesson, self._server, self._ledger, self._folders, progress
                )
            self._ledger.mark("learned")

    def round(self) -> None:
        """Deal with all that has happened. It ends with the Inbox open."""
        while True:
            self._look()
            if not self._errand.is_trial:
                self._finish_moves()
            has_moved = self._settle()
            if not self._noting.is_behind(INBOX, self._server.open(INBOX)) and not has_moved:
                return

    def _list_folders(self) -> Folders:
        return folders_of(self._server.own_folders(), self._errand.account.junk)

    def _look(self) -> None:
        """At Junk before the Inbox, so that we know of all that may have come from there."""
        is_due = time.monotonic() > self._next_sweep
        if is_due:
            self._folders = self._list_folders()
        roles = self._folders.roles
        for folder in (name for name, role in roles.items() if role == "junk"):
            now = self._look_at(folder)
            gone = now.next_uid - now.messages if now else -1
            is_due |= gone != self._gone_from_junk.get(folder)
            self._gone_from_junk[folder] = gone
        self._noting.note(INBOX, "inbox")
        if is_due:
            self._folders = self._list_folders()
            for folder, role in self._folders.roles.items():
                if role != "inbox" and roles.get(folder) != "junk":
                    self._look_at(folder)
            self._next_sweep = time.monotonic() + _SWEEP_SECONDS

    def _look_at(self, folder: str, progress: Progress = silently) -> Extent | None:
        """None if it has been deleted, or is closed to us."""
        role, now = self._folders.roles[folder], None
        try:
            now = self._server.status(folder)
            if self._noting.is_behind(folder, now):
                self._noting.note(folder, role, progress)
        except Declined:
            if now and role == "junk":  # we would not know what a person takes out of it
                raise
        return now

    def _finish_moves(self) -> None:
        """Those that a crash or a lost connection has cut short."""
        for stay in self._ledger.waiting_for("move"):
            if self._ledger.has("wary"):  # its copy may be what a person took out
                self._ledger.update(stay._replace(task=None))
                continue
            with self._leaving_if_declined(stay):
                self._mover().finish(stay)

    def _settle(self) -> bool:
        """Return whether anything was moved."""
        new_mail, crossings, done = [], [], []
        for stay in (*self._ledger.waiting_for("watch"), *self._ledger.waiting_for("settle")):
            story = story_of(stay, self._ledger.history(stay))
            if story.sources:
                crossings.append((stay, story.sources))
            elif story.kind == "new mail":
                new_mail.append(stay)
            else:
                done.append(stay._replace(task=None))
        self._ledger.update(*done)
        if self._ledger.has("wary"):
            self._leave_alone(new_mail)
            new_mail = []
        self._follow(crossings)
        moves = [self._filter(stay) for stay in new_mail]
        return any(moves)

    def _leave_alone(self, new_mail: list[Stay]) -> None:
        if new_mail:
            self._errand.report.left(
                f"{len(new_mail)} new in the Inbox were not judged: mail has passed through Junk "
                "unseen, so a person may have taken them out of there"
            )
        self._ledger.update(*(stay._replace(task=None) for stay in new_mail))
        self._ledger.unmark("wary")

    def _follow(self, crossings: list[tuple[Stay, tuple[Stay, ...]]]) -> None:
        is_there = self._whereabouts([source for _, sources in crossings for source in sources])
        for stay, sources in crossings:
            known = [is_there[source.id] for source in sources if source.id in is_there]
            if not known:  # the folder was renamed or rebuilt, which says nothing
                self._ledger.update(stay._replace(task=None))
            elif stay.task == "watch" and time.time() > stay.noted + _LONGEST_MOVE_SECONDS:
                self._ledger.update(stay._replace(role="aside", task=None))
            elif not all(known):
                with self._leaving_if_declined(stay):
                    self._teach(stay)
            elif stay.task != "watch":
                self._ledger.update(stay._replace(task="watch"))

    def _whereabouts(self, stays: list[Stay]) -> dict[int, bool]:
        """By id, whether each is still there; unless that cannot be told."""
        found: dict[int, bool] = {}
        for folder in {stay.folder for stay in stays}:
            with contextlib.suppress(Declined):
                place = folder, self._server.open(folder).validity
                own = [stay for stay in stays if (stay.folder, stay.validity) == place]
                present = self._server.present([stay.uid for stay in own])
                found |= {stay.id: stay.uid in present for stay in own}
        return found

    def _teach(self, stay: Stay) -> None:
        label: Label = "spam" if stay.role == "junk" else "ham"
        if raw := self._fetch(stay):
            if self._teaches:
                lessons.hand_over_move(self._state, self._errand.account, raw, label)
            self._errand.report.taught(label, stay.folder)
        self._ledger.update(stay._replace(task=None))

    def _filter(self, stay: Stay) -> bool:
        errand = self._errand
        if not (errand.is_trial or errand.settings().only_observes):
            self._mover()  # without a Junk folder, the mail waits unjudged
        with self._leaving_if_declined(stay):
            if raw := self._fetch(stay, unless_answered=True):
                source = Source("imap", errand.account.user, is_trial=errand.is_trial)
                arrival, judgement = errand.judge(raw, source)
                is_spam = judgement.decision.action != "accept" and not arrival.only_observed
                if is_spam and errand.is_trial:
                    errand.report.moved(arrival, judgement)
                elif is_spam:
                    if is_moved := self._mover().move(stay):
                        errand.report.moved(arrival, judgement)
                    return is_moved
            self._ledger.update(stay._replace(task=None))
        return False

    def _fetch(self, stay: Stay, unless_answered: bool = False) -> bytes | None:
        if stay.size > self._errand.settings().limits.message_size:
            raise Declined("it is larger than limits.message_size")
        if self._server.open(stay.folder).validity != stay.validity:
            return None
        return self._server.messages([stay.uid], unless_answered).get(stay.uid)

    def _mover(self) -> Mover:
        if not self._folders.junk:
            self._folders = self._list_folders()
        if not self._folders.junk:
            with contextlib.suppress(Declined):
                self._server.create(self._errand.account.junk or "Junk")
            self._folders = self._list_folders()
        if not self._folders.junk:
            raise Trouble("it has no Junk folder, and none could be made; name one under `junk`")
        return Mover(self._server, self._ledger, self._noting, self._folders.junk)

    @contextlib.contextmanager
    def _leaving_if_declined(self, stay: Stay) -> Iterator[None]:
        """One message must not hold up those behind it."""
        try:
            yield
        except Declined as error:
            role = "inbox" if stay.folder == INBOX else stay.role
            self._ledger.update(stay._replace(role=role, task=None, copy_from=None))
            self._errand.report.left(f"UID {stay.uid} in {stay.folder} is left as it is: {error}")
