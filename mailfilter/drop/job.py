"""The daemon's training process: learn what has settled, update the model, and file each input.

An input leaves the drop folder last, so a crash at any point only means that it is read again,
into the same batch and at the same place in the order of teaching.
"""

import contextlib
import importlib
import itertools
import os
import pickle
import sys
from collections import defaultdict
from pathlib import Path

from mailfilter.config import Settings
from mailfilter.cores import HelperKilled
from mailfilter.drop import folder
from mailfilter.drop.filing import file_away, file_refused_moves
from mailfilter.drop.process import OUT_OF_MEMORY, Order
from mailfilter.errors import UserError, printable
from mailfilter.examples import Database, DatabaseError, batches, database, drops
from mailfilter.examples.drops import Drop
from mailfilter.garbage import collect_seldom
from mailfilter.log import fault, log, take_over_logging
from mailfilter.mailboxes import read_path
from mailfilter.progress import Progress, silently
from mailfilter.state import State
from mailfilter.training.amending import amend_live
from mailfilter.training.inputs import teach_inputs
from mailfilter.training.receipt import Input, Intent, Receipt
from mailfilter.training.remarks import add_remarks
from mailfilter.training.trainer import publish_people, rebuild, rebuild_aside, training

_NICENESS = 5  # mail comes first, but on a busy host a lower priority would starve learning
_LABELS: dict[str, Intent] = {"ham": "ham", "spam": "spam"}
_INTENTS: dict[str, Intent] = {**_LABELS, "forget": "forget"}
_TOO_MUCH = "reading it was killed again and again, probably for want of memory; split it"


def run(order: Order, progress: Progress = silently) -> list[Receipt]:
    """A path in done/ or failed/ has grown since it was read."""
    settings, state = order.settings, State(order.settings.state_dir)
    if order.effort == "rebuild":
        rebuild_aside(settings)
        return []
    with training(settings, progress) as db:
        folder.give_places(db, state)
        known = drops.open_by_path(db, state)
        due = [_as_now(known[p]) for p in order.paths if p in known and os.path.lexists(p)]
        due.sort(key=lambda drop: drop.place)
        if order.effort == "give up":
            results = [(each, Receipt(_input(state, each), failure=_TOO_MUCH)) for each in due]
        else:
            groups = defaultdict(list)
            for drop in due:
                groups[_batch_key(state, drop, settings)].append(drop)
            results = [r for g in groups.values() for r in _teach(db, state, g, settings, progress)]
            _update_model(db, [receipt for _, receipt in results], order, progress)
        _file_all(db, state, results)
    return [receipt for _, receipt in results]


def _update_model(db: Database, receipts: list[Receipt], order: Order, progress: Progress) -> None:
    settings, moves = order.settings, State(order.settings.state_dir).moves
    taught = [receipt for receipt in receipts if receipt.batch]
    is_amended = amend_live(db, settings, is_behind=bool(taught) and order.effort != "full")
    can_wait = is_amended and all(
        each.input.path.parent == moves or batches.is_singly(db, each.batch or 0) for each in taught
    )
    if order.effort == "store" or (order.effort == "sparing" and can_wait):
        publish_people(db, settings)
    else:
        rebuild(db, settings, progress)
        add_remarks(db, receipts, settings)
    if any(receipt.tally.counts["forgotten"] for receipt in receipts):
        database.purge(db, lambda: log("forget_waits", cause="a command is still reading"))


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
    user = folder.mover_of(state, origin)
    return f"{batches.MOVER}:{user}" if user else batches.MOVER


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


def _input(state: State, drop: Drop) -> Input:
    return Input(
        drop.path,
        _intent(state, drop.origin),
        dropped=True,
        mover=folder.mover_of(state, drop.origin),
        place=drop.place,
        stalled_at=drop.last_example,
    )


def _receipts(
    db: Database, state: State, group: list[Drop], settings: Settings, progress: Progress
) -> list[Receipt]:
    first = group[0]
    inputs = [_input(state, drop) for drop in group]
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
    """Its order comes on stdin; stdout gets how many inputs failed, or the error."""
    os.nice(_NICENESS)
    take_over_logging()
    collect_seldom()
    if "--warm" in sys.argv:  # while the daemon waits for the drop
        importlib.import_module("mailfilter.training.building")
    if not (order := sys.stdin.buffer.read()):  # the daemon is gone
        return 0
    try:
        status, report = 0, str(sum(bool(each.failure) for each in run(pickle.loads(order))))
    except (MemoryError, HelperKilled):
        status, report = OUT_OF_MEMORY, "it ran out of memory"
    except (UserError, OSError) as error:
        status, report = 1, printable(error)
    except Exception as error:  # a traceback on stderr could block, and could quote mail
        status, report = 1, fault(error)
    with contextlib.suppress(BrokenPipeError):  # the daemon has been killed meanwhile
        os.write(sys.stdout.fileno(), report.encode())
    return status


if __name__ == "__main__":
    sys.exit(main())
