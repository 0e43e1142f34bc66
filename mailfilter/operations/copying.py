"""Copies of what was taught: a backup of the database, or files that `learn` reads back."""

import csv
import os
import time
from pathlib import Path

from mailfilter.config import Settings
from mailfilter.errors import UserError
from mailfilter.examples import Database, backup, database, texts
from mailfilter.label import LABELS
from mailfilter.mailboxes import mbox, require_paths, table
from mailfilter.progress import Progress, silently
from mailfilter.senders import rules
from mailfilter.state import State
from mailfilter.training.trainer import require_examples_of_model

_LAST_DATE = 2**32  # of an mbox's `From ` line; a Date header may say anything


def back_up(settings: Settings, target: Path) -> dict[str, int]:
    """Return how many examples of each label the backup holds."""
    require_paths([target.parent])
    require_examples_of_model(settings)
    state = State(settings.state_dir)
    backup.take_rules_from_restored(state)
    return backup.write(state, target, rules.load(state, settings.training).packed())


def export(settings: Settings, folder: Path, progress: Progress = silently) -> dict[Path, int]:
    """Return how many examples each file has got."""
    paths = {label: folder / f"{label}.mbox" for label in LABELS} | {"csv": folder / "rows.csv"}
    if taken := [path for path in paths.values() if os.path.lexists(path)]:
        raise UserError(f"{taken[0]} exists; export into a new folder")
    with database.for_reading(State(settings.state_dir)) as db, database.transaction(db):
        contents: dict[str, list[texts.Example]] = {name: [] for name in paths}
        for example in texts.in_order_of_storing(db):
            contents[example.label if example.is_mail else "csv"].append(example)
        if not any(contents.values()):
            raise UserError("there are no examples to export")
        folder.mkdir(0o700, parents=True, exist_ok=True)
        for label in LABELS:
            if contents[label]:
                _write_mbox(db, contents[label], paths[label], progress)
        if contents["csv"]:
            _write_table(db, contents["csv"], paths["csv"])
    return {paths[name]: len(examples) for name, examples in contents.items() if examples}


def _write_mbox(
    db: Database, examples: list[texts.Example], path: Path, progress: Progress
) -> None:
    with open(path, "xb", opener=_private) as file:
        for done, example in enumerate(examples):
            sent = time.gmtime(min(max(example.sent, 0), _LAST_DATE))
            file.write(mbox.entry(texts.text_of(db, example.id), sent))
            progress(f"Writing {path.name}", done, len(examples))


def _write_table(db: Database, examples: list[texts.Example], path: Path) -> None:
    with open(path, "x", encoding="utf-8-sig", newline="", opener=_private) as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(table.EXPORT_COLUMNS)
        writer.writerows(table.as_row(each.label, texts.text_of(db, each.id)) for each in examples)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)  # this is people's mail
