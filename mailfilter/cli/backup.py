"""`mailfilter backup`: a checked copy of the database, also while the daemon runs."""

import argparse
from pathlib import Path

from mailfilter.cli.basics import settings_of
from mailfilter.operations.copying import back_up


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="an earlier backup is replaced")


def run(args: argparse.Namespace) -> int:
    counts = back_up(settings_of(args), args.file)
    print(f"{args.file}: {counts['ham']} ham and {counts['spam']} spam")
    return 0
