"""Move an input that has been read into done/ or failed/, beside its receipt."""

import errno
import itertools
import os
import time
from pathlib import Path

from mailfilter.examples import Database, drops
from mailfilter.examples.database import transaction
from mailfilter.log import log
from mailfilter.state import State, replace_file
from mailfilter.training.receipt import Receipt

RECEIPT = ".receipt.txt"
_STEM_BYTES, _ENDING_BYTES = 150, 60  # a file name has 255, with our additions
# Another file system, or a folder that belongs to root: moving one needs the right to write to it.
_CANNOT_MOVE = (errno.EXDEV, errno.EACCES, errno.EPERM)


def file_away(db: Database, state: State, drop: drops.Drop, receipt: Receipt) -> None:
    if drop.path.parent == state.moves and not receipt.failure:
        drop.path.unlink()  # only a copy: the message itself is still in its user's mailbox
        drops.strike(db, state, drop.path)
        return
    folder = state.failed if receipt.failure else state.done
    target = drop.path if drop.path.parent == folder else _free_name(folder, drop.origin.name)
    note = folder / f"{target.name}{RECEIPT}"
    try:
        _move(db, state, drop, receipt, target, note)
    except OSError as error:
        if error.errno not in _CANNOT_MOVE:
            raise
        drops.strike(db, state, target)
        target = drop.path  # it stays in its folder, under a dot-name, which is ignored
        if not target.name.startswith(f".{folder.name}-"):
            target = _free_name(target.parent, f".{folder.name}-{drop.origin.name}")
        _move(db, state, drop, receipt, target, note)
    if receipt.failure:
        log("drop_failed", file=target, cause=receipt.problem(target))
    else:
        log("drop_done", file=target, batch=receipt.batch, result=receipt.summary())


def file_refused_moves(
    db: Database, state: State, moves: list[drops.Drop], receipt: Receipt
) -> None:
    """In one folder with one receipt, as if a user's move had been a dropped mailbox."""
    name = f"moves-of-{receipt.input.mover or 'a-user'}"
    folder = _free_name(state.failed, name)
    folder.mkdir(0o700)
    whole = moves[0]._replace(
        path=folder,
        origin=state.drop / str(receipt.input.intent) / name,
        size=sum(drop.size for drop in moves),
    )
    file_away(db, state, whole, receipt)
    with transaction(db):
        for drop in moves:
            drop.path.rename(folder / drop.path.name)
            drops.strike(db, state, drop.path)


def _move(
    db: Database, state: State, drop: drops.Drop, receipt: Receipt, target: Path, note: Path
) -> None:
    # Without this row a copy that goes on would be missed, so it is written before the move.
    filed = drop._replace(path=target, time=time.time(), failure=receipt.problem(target))
    drops.record(db, state, filed)
    replace_file(note, "\n".join([*receipt.lines(target), ""]).encode())
    if target != drop.path:
        drop.path.rename(target)
        drops.strike(db, state, drop.path)
        if drop.path.parent in (state.done, state.failed):
            drop.path.with_name(drop.path.name + RECEIPT).unlink(missing_ok=True)


def _free_name(folder: Path, name: str) -> Path:
    """The name keeps its words and its ending, which may say what the file is."""
    stem, dot, ending = name[1:].partition(".")
    stem = os.fsdecode(os.fsencode(name[0] + stem)[:_STEM_BYTES])
    ending = os.fsdecode(os.fsencode(ending)[-_ENDING_BYTES:])
    suffixes = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    candidates = (folder / f"{stem}{suffix}{dot}{ending}" for suffix in suffixes)
    return next(
        path
        for path in candidates
        if not os.path.lexists(path) and not os.path.lexists(f"{path}{RECEIPT}")
    )
