"""`mailfilter export`: the examples as files that `learn` reads back to the same model."""

import argparse
import csv
import os
import time
from pathlib import Path

from mailfilter.cli.common import progress_bar, settings_of
from mailfilter.errors import UserError
from mailfilter.mailboxes import LABELS, mbox, table
from mailfilter.state import State
from mailfilter.training import database, dataset, history


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        type=Path,
        metavar="FOLDER",
        help="gets ham.mbox, spam.mbox and, if CSV rows were learned, rows.csv",
    )


def run(args: argparse.Namespace) -> int:
    folder: Path = args.folder
    paths = {label: folder / f"{label}.mbox" for label in LABELS} | {"rows": folder / "rows.csv"}
    if taken := [path for path in paths.values() if os.path.lexists(path)]:
        raise UserError(f"{taken[0]} exists; export into a new folder")
    os.umask(0o077)  # this is people's mail
    written = {}
    with (
        database.read_only(State(settings_of(args).state_dir)) as db,
        database.transaction(db),
        progress_bar() as progress,
    ):
        total = sum(history.counts(db).values())
        if not total:
            raise UserError("there are no examples to export")
        folder.mkdir(parents=True, exist_ok=True)
        for label in LABELS:
            if examples := db.execute(
                "SELECT id, sent FROM examples WHERE label = ? AND is_mail ORDER BY id", (label,)
            ).fetchall():
                with paths[label].open("xb") as file:
                    for done, (example, sent) in enumerate(examples):
                        file.write(
                            mbox.entry(
                                dataset.text_of(db, example), time.gmtime(min(max(sent, 0), 2**32))
                            )
                        )
                        progress(f"Writing {label}", done, len(examples))
                written[paths[label]] = len(examples)
        if rows := db.execute(
            "SELECT id, label FROM examples WHERE NOT is_mail ORDER BY id"
        ).fetchall():
            with paths["rows"].open("x", encoding="utf-8-sig", newline="") as text:
                writer = csv.writer(text, quoting=csv.QUOTE_ALL)
                writer.writerow(table.EXPORT_COLUMNS)
                writer.writerows(
                    table.as_row(label, dataset.text_of(db, example)) for example, label in rows
                )
            written[paths["rows"]] = len(rows)
    for path, count in written.items():
        print(f"{path}: {count} examples")
    return 0
