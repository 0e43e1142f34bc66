"""Take labelled messages into the examples, or out of them. A lesson counts whole or not at all."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from mailfilter.config import Settings
from mailfilter.cores import in_processes
from mailfilter.examples import Database, batches, drops, features, labels, people, texts
from mailfilter.examples.database import transaction
from mailfilter.label import Label
from mailfilter.message.canonical import canonical, identity
from mailfilter.message.excerpt import START_LIMIT
from mailfilter.progress import Progress, silently
from mailfilter.training.guard import harm_of
from mailfilter.training.tally import Tally

_NAMED_SOURCES = 3
_ONE_MOVE_SECONDS = 3600


class LabelledMessage(NamedTuple):
    raw: bytes
    label: Label
    is_mail: bool = True  # as opposed to a CSV row
    certain: bool = False  # its label outweighs that of other copies in the same lesson
    folder: str = ""  # for the tally
    facts: Sequence[people.Fact] = ()
    identity: bytes | None = None  # in place of `raw`, it is enough for forgetting

    def identified(self) -> bytes:
        return self.identity or identity(canonical(self.raw))


class LessonFailed(Exception):
    """Raised by a lesson's messages: that lesson counts for nothing, and the others go on."""


@dataclass
class Lesson:
    source: str
    messages: Iterable[LabelledMessage]
    place: int | None = None  # in the order of teaching; by default, after all others
    stalled_at: int | None = None  # the last example of an earlier reading, which may be cut short
    tally: Tally = field(default_factory=Tally)
    failed: bool = False


class Taught(NamedTuple):
    batch: int | None = None  # None if nothing changed
    refusal: str | None = None  # the harm that it would have done


class _RollBack(Exception):
    pass


def teach(
    db: Database,
    lessons: Sequence[Lesson],
    teacher: str,
    settings: Settings,
    progress: Progress = silently,
    *,
    kind: batches.Kind = "learn",
    force: bool = False,
    source: str | None = None,
    continues: int | None = None,
) -> Taught:
    """Make one batch of the lessons, or add them to the batch that this `continues`.

    Call with the training lock held. Each lesson gets its tally.
    """
    refusal = None
    with suppress(_RollBack), transaction(db):
        batch = continues or batches.start(db, kind, teacher)
        total = _take_all(db, batch, kind, lessons)
        taken = [lesson for lesson in lessons if not lesson.failed]
        changed = any(total.counts[outcome] for outcome in ("new", "relabelled", "forgotten"))
        if not taken:
            raise _RollBack
        guarded = kind == "learn" and changed and not force
        if guarded and (refusal := harm_of(db, _guarded_together(db, batch), settings, progress)):
            raise _RollBack
        drops.let_forgotten_lapse(db)
        if kind == "forget" and not changed and not continues:
            batches.discard(db, batch)
            return Taught()
        if changed or not continues:
            batches.finish(db, batch, source or _sources(taken), total.summary(kind))
        return Taught(batch)
    return Taught(refusal=refusal)


def _guarded_together(db: Database, batch: int) -> list[int]:
    """A mail client may move a large selection in pieces, each too small to be noticed."""
    return [batch, *batches.earlier_moves(db, batch, _ONE_MOVE_SECONDS)]


class _Change(NamedTuple):
    before: Label | None
    after: Label | None
    taught: Label

    @property
    def outcome(self) -> str:
        if self.before is None:
            return "new"
        return "duplicate" if self.before == self.after else "relabelled"


def _take_all(db: Database, batch: int, kind: batches.Kind, lessons: Sequence[Lesson]) -> Tally:
    """In the total, a message that several lessons speak of counts once, as it ends up."""
    total = Tally()
    changes: dict[int, _Change] = {}
    for lesson in lessons:
        place = lesson.place or labels.take_place(db)
        own: dict[int, _Change] = {}
        try:
            with transaction(db):
                if kind == "learn":
                    own = _learn(db, batch, place, lesson)
                else:
                    _forget(db, place, lesson)
        except LessonFailed:
            lesson.failed = True
            continue
        total.counts.update(lesson.tally.counts)
        for example, change in own.items():
            if first := changes.get(example):
                total.counts.subtract([first.outcome, first.taught, change.outcome])
                change = change._replace(before=first.before)
                total.counts[change.outcome] += 1
            changes[example] = change
    return total


def _forget(db: Database, place: int, lesson: Lesson) -> None:
    for message in lesson.messages:
        name = message.identified()
        lesson.tally.identities.add(name)
        gone = labels.forget(db, name, place)
        lesson.tally.counts["forgotten" if gone else "unknown"] += 1


def _learn(db: Database, batch: int, place: int, lesson: Lesson) -> dict[int, _Change]:
    """Return what its first copy of each message did."""
    tally, stalled = lesson.tally, _stalled_text(db, batch, lesson)
    certain: dict[int, Label] = {}
    changes: dict[int, _Change] = {}
    jobs = _with_new_forms(db, lesson.messages)
    for (message, form, name), reading in in_processes(features.reading_of, jobs):
        if labels.is_forgotten_after(db, name, place):
            tally.counts.update(["skipped", "forgotten since"])
            continue
        stored = texts.find(db, name)
        if stored is None:
            example = texts.add(db, name, message.raw, message.label, message.is_mail)
            features.cache(db, example, reading or features.reading_of(form))
        else:
            example = stored.id
            if message.is_mail and not stored.is_mail:
                texts.mark_as_mail(db, example)
            # Release 0.1.0 kept only the start of a large message.
            if len(message.raw) > START_LIMIT >= len(texts.text_of(db, example)):
                texts.replace_text(db, example, message.raw)
                features.cache(db, example, features.reading_of(form))
        if message.certain:
            certain[example] = message.label
        label = certain.get(example, message.label)
        after = labels.give(db, example, batch, place, label)
        people.note(db, example, batch, place, message.facts)
        change = _Change(stored.label if stored else None, after, label)
        changes.setdefault(example, change)
        tally.counts.update([change.outcome, label])
        tally.note(message.folder, label, example)
        if example == lesson.stalled_at:  # it was whole after all
            stalled = None
        elif lesson.stalled_at and stalled is not None and not stored and form.startswith(stalled):
            labels.retract(db, batch, [lesson.stalled_at])  # this is the whole of it
            stalled = None
    return changes


def _with_new_forms(
    db: Database, messages: Iterable[LabelledMessage]
) -> Iterator[tuple[tuple[LabelledMessage, bytes, bytes], bytes | None]]:
    """Each with its canonical form and identity; and that form again, unless it is stored."""
    for message in messages:
        form = canonical(message.raw)
        name = identity(form)
        yield (message, form, name), None if texts.find(db, name) else form


def _stalled_text(db: Database, batch: int, lesson: Lesson) -> bytes | None:
    """The canonical form of the message at which the copy stalled, less its unfinished line."""
    if not lesson.stalled_at or not labels.is_taught_by(db, lesson.stalled_at, batch):
        return None
    return canonical(texts.text_of(db, lesson.stalled_at).rpartition(b"\n")[0]).rstrip()


def _sources(lessons: list[Lesson]) -> str:
    names = ", ".join(lesson.source for lesson in lessons[:_NAMED_SOURCES])
    more = len(lessons) - _NAMED_SOURCES
    return f"{names} and {more} more" if more > 0 else names
