"""The daemon's training process: learn what has settled, rebuild once, then file each input.

An input leaves the drop folder last, so a crash at any point only means that it is read again.
"""

import contextlib
import importlib
import itertools
import os
import pickle
import sqlite3
import sys
import time
from pathlib import Path

from mailfilter.config import Settings
from mailfilter.errors import UserError, printable
from mailfilter.log import fault, log
from mailfilter.mailboxes import read_path
from mailfilter.state import State, replace_file
from mailfilter.training import drops
from mailfilter.training.progress import silently
from mailfilter.training.receipt import Intent, Lesson, Receipt
from mailfilter.training.teaching import teach
from mailfilter.training.trainer import rebuild, training

RECEIPT = ".receipt.txt"
_LABELS: dict[str, Intent] = {"ham": "ham", "spam": "spam"}
_INTENTS: dict[str, Intent] = {**_LABELS, "forget": "forget"}


def run(settings: Settings, paths: list[Path]) -> list[Receipt]:
    """`paths` are in order of arrival. One in done/ or failed/ has grown since it was read."""
    state = State(settings.state_dir)
    with training(settings, silently) as db:
        earlier = {entry.path: entry for entry in drops.resumable(db, state)}
        origins = {
            path: earlier[path].origin if path in earlier else path
            for path in paths
            if os.path.lexists(path)
        }
        extents = {path: drops.extent(path) for path in origins}
        lessons = [
            Lesson(path, _intent(state, origin), True, *_resumption(earlier.get(path)))
            for path, origin in origins.items()
        ]
        receipts = []
        for _, group in itertools.groupby(lessons, lambda lesson: _batch_key(lesson, settings)):
            receipts += _teach(db, state, list(group), settings)
        rebuild(db, settings, silently)
        for receipt in receipts:
            path = receipt.lesson.path
            # One that was replaced meanwhile stays for the next round; growth is noticed later.
            before, now = extents[path], drops.extent(path)
            if now == before or (now.inode == before.inode and now.size > before.size):
                _file(db, state, receipt, origins[path], before.size)
    return receipts


def _resumption(earlier: drops.Filed | None) -> tuple[int | None, int | None]:
    return (earlier.batch, earlier.last_example) if earlier else (None, None)


def _intent(state: State, origin: Path) -> Intent:
    if origin.parent.name == state.moves.name:  # the hook names its files TIME.LABEL.eml
        return _LABELS.get(Path(origin.stem).suffix[1:])
    return _INTENTS.get(origin.parent.name) if origin.parent != state.drop else None


def _batch_key(lesson: Lesson, settings: Settings) -> object:
    """Single messages that come together are one batch; a mailbox is a batch of its own."""
    with contextlib.suppress(Exception):  # `_teach` meets the same fault, and reports it
        items = read_path(lesson.path, settings.limits.unpacked_size, follow_links=False)
        if not lesson.resumes and len(list(itertools.islice(items, 2))) < 2:
            return lesson.path.parent, lesson.intent == "forget"
    return lesson.path


def _teach(
    db: sqlite3.Connection, state: State, lessons: list[Lesson], settings: Settings
) -> list[Receipt]:
    source = "moves in a mail client" if lessons[0].path.parent == state.moves else None
    try:
        return teach(db, lessons, settings, silently, source=source)
    except (sqlite3.Error, OSError, MemoryError, UserError):
        raise  # the machine's trouble, not the input's: it stays and is tried again
    except Exception as error:  # one input must not block the folder for good
        return [
            Receipt(lesson, failure=f"a fault in mailfilter: {fault(error)}") for lesson in lessons
        ]


def _file(db: sqlite3.Connection, state: State, receipt: Receipt, origin: Path, size: int) -> None:
    path = receipt.lesson.path
    if path.parent == state.moves and not receipt.failure:
        path.unlink()  # only a copy: the message itself is still in its user's mailbox
        return
    folder = state.failed if receipt.failure else state.done
    target = path if path.parent == folder else _free_name(folder, origin.name)
    note = folder / f"{target.name}{RECEIPT}"
    if target != path and path.is_dir() and not path.is_symlink() and not os.access(path, os.W_OK):
        # Moving a folder elsewhere needs the right to write to it. A dot-name is ignored.
        target = _free_name(path.parent, f".{folder.name}-{origin.name}")
    # Without this row a copy that goes on would be missed, so it is written before the move.
    read = (
        (receipt.batch, receipt.last_example)
        if receipt.batch
        else (receipt.lesson.resumes, receipt.lesson.stalled_at)
    )
    drops.record(
        db, state, drops.Filed(target, origin, time.time(), size, *read, receipt.problem(target))
    )
    replace_file(note, "\n".join([*receipt.lines(target), ""]).encode())
    if target != path:
        path.rename(target)
        drops.strike(db, state, path)
        if path.parent in (state.done, state.failed):
            path.with_name(path.name + RECEIPT).unlink(missing_ok=True)
    if receipt.failure:
        log("drop_failed", file=target, cause=receipt.problem(target))
    else:
        log("drop_done", file=target, batch=receipt.batch, result=receipt.summary())


def _free_name(folder: Path, name: str) -> Path:
    """The name keeps its words and its ending, which may say what the file is."""
    stem, dot, ending = name[1:].partition(".")
    stem = os.fsdecode(os.fsencode(name[0] + stem)[:150])
    ending = os.fsdecode(os.fsencode(ending)[-60:])
    candidates = (folder / f"{stem}{f'-{n}' * (n > 1)}{dot}{ending}" for n in itertools.count(1))
    return next(
        p for p in candidates if not os.path.lexists(p) and not os.path.lexists(f"{p}{RECEIPT}")
    )


def main() -> int:
    """Settings and paths come on stdin; stdout gets how many failed, or the error."""
    os.nice(5)  # mail comes first, but on a busy host a lower priority would starve learning
    importlib.import_module("mailfilter.training.recipe")  # while the daemon waits for the drop
    if not (order := sys.stdin.buffer.read()):  # the daemon is gone
        return 0
    settings, paths = pickle.loads(order)
    try:
        status, report = 0, str(sum(bool(receipt.failure) for receipt in run(settings, paths)))
    except (UserError, OSError) as error:
        status, report = 1, printable(error)
    with contextlib.suppress(BrokenPipeError):  # the daemon has been killed meanwhile
        os.write(sys.stdout.fileno(), report.encode())
    return status


if __name__ == "__main__":
    sys.exit(main())
