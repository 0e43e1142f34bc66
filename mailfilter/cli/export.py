"""`mailfilter export`: the examples as files that `learn` reads back to the same model."""

import argparse
from pathlib import Path

from mailfilter.cli.basics import settings_of
from mailfilter.cli.progress import progress_bar
from mailfilter.operations.copying import export


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        type=Path,
        metavar="FOLDER",
        help="gets ham.mbox, spam.mbox and, if CSV rows were learned, rows.csv",
    )


def run(args: argparse.Namespace) -> int:
    with progress_bar() as progress:
        written = export(settings_of(args), args.folder, progress)
    for path, count in written.items():
        print(f"{path}: {count} examples")
    return 0
