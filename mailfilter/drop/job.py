"""The daemon's training process: learn what has settled, rebuild once, then file each input.

An input leaves the drop folder last, so a crash at any point only means that it is read again,
into the same batch and at the same place in the order of teaching.
"""

import contextlib
import importlib
import itertools
import os
import pickle
import re
import sys
from collections import defaultdict
from pathlib import Path

from mailfilter.config import Settings
from mailfilter.drop import folder
from mailfilter.drop.filing import file_away, file_refused_moves
from mailfilter.errors import UserError, printable
from mailfilter.examples import Database, DatabaseError, batches, database, drops
from mailfilter.examples.drops import Drop
from mailfilter.log import fault, log, take_over_logging
from mailfilter.mailboxes import read_path
from mailfilter.progress import Progress, silently
from mailfilter.state import State
from mailfilter.training.inputs import teach_inputs
from mailfilter.training.receipt import Input, Intent, Receipt
from mailfilter.training.remarks import add_remarks
from mailfilter.training.trainer import rebuild, training

_NICENESS = 5  # mail comes first, but on a busy host a lower priority would starve learning
_LABELS: dict[str, Intent] = {"ham": "ham", "spam": "spam"}
_INTENTS: dict[str, Intent] = {**_LABELS, "forget": "forget"}
# As the Dovecot hook names its files: TIME-RANDOM-USER.LABEL.eml.
_USER_OF_MOVE = re.compile(r"\d+-\w+-(.+)\.\w+\.eml")


def run(settings: Settings, paths: list[Path], progress: Progress = silently) -> list[Receipt]:
    """A path in done/ or failed/ has grown since it was read."""
    state = State(settings.state_dir)
    with training(settings, progress) as db:
        folder.give_places(db, state)
        known = drops.open_by_path(db, state)
        due = [_as_now(known[path]) for path in paths if path in known and os.path.lexists(path)]
        due.sort(key=lambda drop: drop.place)
        groups = defaultdict(list)
        for drop in due:
            groups[_batch_key(state, drop, settings)].append(drop)
        results = []
        for group in groups.values():
            results += _teach(db, state, group, settings, progress)
        rebuild(db, settings, progress)
        add_remarks(db, [receipt for _, receipt in results], settings)
        if any(receipt.tally.counts["forgotten"] for _, receipt in results):
            database.purge(db, lambda: log("forget_waits", cause="a command is still reading"))
        _file_all(db, state, results)
    return [receipt for _, receipt in results]


def _as_now(drop: Drop) -> Drop:
    now = folder.extent(drop.path)
    return drop._replace(size=now.size, inode=now.inode, modified=now.modified)


def _intent(state: State, origin: Path) -> Intent:
    if origin.parent == state.moves:
        return _LABELS.get(Path(origin.stem).suffix[1:])
    return _INTENTS.get(origin.parent.name) if origin.parent != state.drop else None


def _teacher(state: State, origin: Path) -> str:
    if origin.parent != state.moves:
        return "drop"
    user = _mover(state, origin)
    return f"{batches.MOVER}:{user}" if user else batches.MOVER


def _mover(state: State, origin: Path) -> str | None:
    named = _USER_OF_MOVE.fullmatch(origin.name)
    return printable(named[1]) if named and origin.parent == state.moves else None


def _batch_key(state: State, drop: Drop, settings: Settings) -> object:
    """Single messages that come together are one batch; a mailbox is a batch of its own."""
    if drop.batch:
        return drop.batch
    with contextlib.suppress(Exception):  # `_teach` meets the same fault, and reports it
        items = read_path(drop.path, settings.limits.unpacked_size, follow_links=False)
        if len(list(itertools.islice(items, 2))) < 2:
            return drop.origin.parent, _teacher(state, drop.origin)
    return drop.path


def _teach(
    db: Database, state: State, group: list[Drop], settings: Settings, progress: Progress
) -> list[tuple[Drop, Receipt]]:
    """The ledger learns of the batch in the same transaction, so a retry knows of it."""
    with database.transaction(db):
        results = []
        for drop, receipt in zip(
            group, _receipts(db, state, group, settings, progress), strict=True
        ):
            if receipt.batch:
                drop = drop._replace(batch=receipt.batch, last_example=receipt.tally.last_example)
                if not drop.is_filed:  # a filed one must count as grown until it is filed again
                    drops.record(db, state, drop)
            results.append((drop, receipt))
        return results


def _receipts(
    db: Database, state: State, group: list[Drop], settings: Settings, progress: Progress
) -> list[Receipt]:
    first = group[0]
    inputs = [
        Input(
            drop.path,
            _intent(state, drop.origin),
            dropped=True,
            mover=_mover(state, drop.origin),
            place=drop.place,
            stalled_at=drop.last_example,
        )
        for drop in group
    ]
    if first.batch and batches.is_undone(db, first.batch):
        failure = f"its batch, {first.batch}, was undone; to learn it after all, drop it again"
        return [Receipt(given, failure=failure) for given in inputs]
    source = "moves in a mail client" if first.origin.parent == state.moves else None
    teacher = _teacher(state, first.origin)
    try:
        return teach_inputs(
            db, inputs, teacher, settings, progress, source=source, continues=first.batch
        )
    except (DatabaseError, OSError, MemoryError, UserError):
        raise  # the machine's trouble, not the input's: it stays and is tried again
    except Exception as error:  # one input must not block the folder for good
        failure = f"a fault in mailfilter: {fault(error)}"
        return [Receipt(given, failure=failure) for given in inputs]


def _file_all(db: Database, state: State, results: list[tuple[Drop, Receipt]]) -> None:
    stuck, refused_moves = None, defaultdict(list)
    for drop, receipt in results:
        if drop.path.parent == state.moves and receipt.remedy == "force":
            refused_moves[receipt.input.mover, receipt.input.intent].append((drop, receipt))
        # One that was replaced meanwhile stays for the next round; growth is noticed later.
        elif folder.is_same_input(drop, folder.extent(drop.path)):
            try:
                file_away(db, state, drop, receipt)
            except OSError as error:
                stuck = error
    for moves in refused_moves.values():
        file_refused_moves(db, state, [drop for drop, _ in moves], moves[0][1])
    if stuck:
        raise stuck


def main() -> int:
    """Settings and paths come on stdin; stdout gets how many failed, or the error."""
    os.nice(_NICENESS)
    take_over_logging()
    importlib.import_module("mailfilter.training.building")  # while the daemon waits for the drop
    if not (order := sys.stdin.buffer.read()):  # the daemon is gone
        return 0
    settings, paths = pickle.loads(order)
    try:
        status, report = 0, str(sum(bool(receipt.failure) for receipt in run(settings, paths)))
    except (UserError, OSError) as error:
        status, report = 1, printable(error)
    except Exception as error:  # a traceback on stderr could block, and could quote mail
        status, report = 1, fault(error)
    with contextlib.suppress(BrokenPipeError):  # the daemon has been killed meanwhile
        os.write(sys.stdout.fileno(), report.encode())
    return status


if __name__ == "__main__":
    sys.exit(main())
