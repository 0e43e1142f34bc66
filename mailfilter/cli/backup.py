"""`mailfilter backup`: a consistent copy of the database, also while the daemon runs."""

import argparse
import os
import sqlite3
from contextlib import closing
from pathlib import Path

from mailfilter.cli.common import require, settings_of
from mailfilter.errors import UserError
from mailfilter.state import State, sync_folder
from mailfilter.training import database, history


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="an earlier backup is replaced")


def run(args: argparse.Namespace) -> int:
    state, target = State(settings_of(args).state_dir), args.file
    if not state.database.exists():
        raise UserError(f"there is nothing to back up: {state.database} does not exist")
    if target.exists() and (target.samefile(state.database) or not _is_database(target)):
        raise UserError(f"{target} exists and is not a backup; name another file")
    require([target.parent])
    os.umask(0o077)  # this is people's mail
    draft = target.with_name(f".{target.name}.tmp")
    draft.unlink(missing_ok=True)
    draft.touch(exist_ok=False)
    try:
        with database.connect(state) as db, closing(sqlite3.connect(draft)) as copy:
            db.backup(copy)
            counts = history.counts(copy)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(target.parent)
    print(f"{target}: {counts['ham']} ham and {counts['spam']} spam")
    return 0


def _is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(15) in (b"SQLite format 3", b"")
